//! `forge bench`: the time of a gradient, through the same evaluators that `forge run` uses.

mod walkers;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use forge_compiler::compile::{Options, Purpose};
use forge_engine::Error;
use forge_engine::Program;
use forge_inference::density::{Density, Evaluator, Fault, Query};
use forge_runtime::random::Stream;
use serde_json::json;

use super::cluster::{Cluster, ClusterArgs, Given};
use super::flags::{Format, ModelArgs};
use super::layout::{LayoutArgs, least};
use super::output::print;
use super::voice::Terminal;
use super::walk_flags::StepArgs;

/// The time that is reported is the median of this many batches.
const BATCHES: usize = 21;
const BATCH: Duration = Duration::from_millis(25);
/// Each chain goes round this many different positions.
const POSITIONS: u64 = 8;

#[derive(Args)]
pub struct BenchArgs {
    #[command(flatten)]
    given: Given,

    #[command(flatten)]
    model: ModelArgs,

    /// How many chains ask for gradients [default: 1]
    #[arg(long, value_name = "N")]
    chains: Option<NonZeroUsize>,

    /// Text for people, or JSON for scripts
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    layout: LayoutArgs,

    #[command(flatten)]
    walk: StepArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// One thread's share of the chains.
struct Worker<'a> {
    evaluator: Box<dyn Evaluator + 'a>,
    /// By chain, then by turn.
    positions: Vec<Vec<Vec<f64>>>,
    gradients: Vec<Vec<f64>>,
}

pub fn bench(args: &BenchArgs) -> Result<ExitCode, Error> {
    args.cluster.join(&args.given, None, |cluster| bench_on(cluster, args))
}

fn bench_on(cluster: &Cluster, args: &BenchArgs) -> Result<ExitCode, Error> {
    let (kernels, began) = (cluster.kernels()?, Instant::now());
    let program = Program::open(&args.model.path, Options::new(Purpose::Sample), &Terminal)?;
    let compile_seconds = began.elapsed().as_secs_f64();
    cluster.agree_on_model(&program)?;
    args.walk.demand_kind(&program, args.chains.map(|_| "chains"));
    if program.model.vmc.is_some() {
        let dataset = program.load(&args.model.data.source(), kernels, &Terminal)?;
        let wavefunction = program.wavefunction(program.bind(&dataset, kernels)?)?;
        let on = (args.layout.for_walkers()?, cluster, kernels);
        return walkers::bench(
            &program,
            wavefunction,
            (&args.walk, on),
            (args.format, compile_seconds),
        );
    }
    let chains = args.chains.map_or(1, NonZeroUsize::get);
    let mut request = args.layout.request(&program)?;
    let seat = request.seat(cluster, (&program, &args.model.data, kernels), chains)?;
    let mut posterior = seat.posterior(&program)?;
    let compile_seconds = compile_seconds + program.compiled.time_on_gradients().as_secs_f64();
    let layout = request.apply((cluster.world, &program), &mut posterior, chains)?;
    layout.backend.warn();
    let regroupings: Vec<String> =
        posterior.regroupings().iter().map(ToString::to_string).collect();

    let dimension = posterior.dimension();
    let own: Vec<usize> = seat.crews(&layout).chains(chains).collect();
    let threads = own.len().min(layout.mesh.groups());
    let workers = (0..threads).map(|thread| Worker {
        evaluator: posterior.evaluator(),
        positions: (own[thread..].iter())
            .step_by(threads)
            .map(|&chain| positions(chain as u64, dimension))
            .collect(),
        gradients: vec![vec![0.0; dimension]; own.len().div_ceil(threads)],
    });
    let mut workers: Vec<Worker> = workers.collect();
    let mut time = |turns| {
        let own = time(&mut workers, turns).map_err(|(fault, position)| {
            program.fail(&[posterior.explain_fault(fault, &position, None)])
        })?;
        // A batch takes as long as its slowest process.
        let [spare] = least(cluster.world, [usize::MAX - own.as_nanos() as usize]);
        Ok::<_, Error>(Duration::from_nanos((usize::MAX - spare) as u64))
    };
    // Finding the batch's length also warms up the caches.
    let mut turns = 1;
    while time(turns)? < BATCH {
        turns *= 2;
    }
    let mut batches = (0..BATCHES).map(|_| time(turns)).collect::<Result<Vec<_>, _>>()?;
    batches.sort();
    let seconds = batches[BATCHES / 2].as_secs_f64() / (turns * chains) as f64;
    match args.format {
        Format::Json => print(json!({
            "seconds_per_gradient": seconds,
            "compile_seconds": compile_seconds,
            "backend": layout.report.backend,
            "backend_reason": layout.report.backend_reason,
            "processes": layout.mesh.processes,
            "shards": layout.mesh.shards,
            "instruction_set": kernels.isa().name(),
            "regroupings": regroupings,
        })),
        Format::Text => print(format_args!(
            "{}\ngradient  {:.3} µs for each chain, with {} kernels\ncompile   {:.1} ms{}",
            layout.describe(chains),
            seconds * 1e6,
            kernels.isa().name(),
            compile_seconds * 1e3,
            regroupings.iter().map(|what| format!("\nrows      {what}")).collect::<String>()
        )),
    }
}

/// Points such as a sampler starts from.
fn positions(chain: u64, dimension: usize) -> Vec<Vec<f64>> {
    let position = |turn| {
        let mut stream = Stream::new(0, chain, turn, 0);
        (0..dimension).map(|_| 2.0 * stream.uniform() - 1.0).collect()
    };
    (0..POSITIONS).map(position).collect()
}

/// The wall time for every chain to take `turns` gradients.
fn time(workers: &mut [Worker], turns: usize) -> Result<Duration, (Fault, Vec<f64>)> {
    let began = Instant::now();
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            workers.iter_mut().map(|worker| scope.spawn(move || worker.work(turns))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("evaluation does not panic"))
    })?;
    Ok(began.elapsed())
}

impl Worker<'_> {
    fn work(&mut self, turns: usize) -> Result<(), (Fault, Vec<f64>)> {
        for turn in 0..turns {
            let chains = self
                .positions
                .iter()
                .map(|chain| &chain[turn % POSITIONS as usize])
                .zip(&mut self.gradients);
            if self.evaluator.lanes() == 1 {
                for (position, gradient) in chains {
                    self.evaluator
                        .gradient(position, gradient)
                        .map_err(|fault| (fault, position.clone()))?;
                }
                continue;
            }
            let mut queries: Vec<Query> =
                chains.map(|(position, gradient)| Query::new(position, gradient)).collect();
            self.evaluator.gradients(&mut queries);
            for query in queries {
                query.answer.map_err(|fault| (fault, query.position.to_vec()))?;
            }
        }
        Ok(())
    }
}
