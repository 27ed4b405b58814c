//! Times a gradient, or a walker model's step, through the same evaluators that a fit uses.

use std::time::{Duration, Instant};

use forge_inference::density::{Density, Evaluator, Fault, Query};
use forge_inference::nuts::NutsSettings;
use forge_inference::vmc::{Ensemble, VmcSettings, VmcState};
use forge_runtime::random::Stream;

use crate::data::{DataSource, PointSource};
use crate::evaluate::free_position;
use crate::fit::{Overrides, override_nuts, override_vmc};
use crate::layout::{ChainPlanner, LayoutOptions, WalkerLayout, WalkerPlanner};
use crate::store::ShardReport;
use crate::{Error, Job, Observer, Program};

/// The time of a gradient is the median of this many batches.
const BATCHES: usize = 21;
const BATCH: Duration = Duration::from_millis(25);
/// Each chain goes round this many different positions.
const POSITIONS: u64 = 8;

/// The time of a step is the median of about this many seconds of steps, within these counts.
const SECONDS: f64 = 1.0;
const COUNTS: [usize; 2] = [11, 2000];
/// Steps that fill the caches, the last of which shows how many to time.
const UNTIMED: u64 = 3;
const BURN_IN: u64 = 20;

pub struct Timing {
    /// For one gradient of one chain, or one step that optimises.
    pub seconds: f64,
    /// On code that the data chose.
    pub compiling: Duration,
    pub report: ShardReport,
    pub description: String,
    pub instruction_set: &'static str,
    pub regroupings: Vec<String>,
}

/// One thread's share of the chains.
struct Worker<'a> {
    evaluator: Box<dyn Evaluator + 'a>,
    /// By chain, then by turn.
    positions: Vec<Vec<Vec<f64>>>,
    gradients: Vec<Vec<f64>>,
}

/// Every process of the job makes this call. There is one chain, unless the settings give more. Without
/// a `point`, gradients are taken at positions such as a sampler starts from.
pub fn time(
    program: &Program,
    data: &DataSource,
    point: Option<PointSource>,
    given: &Overrides,
    options: LayoutOptions,
    job: Job,
    observer: &dyn Observer,
) -> Result<Timing, Error> {
    job.require_same_model(program)?;
    if program.model.vmc.is_none() {
        let chains =
            override_nuts(given, Some(NutsSettings { chains: 1, ..NutsSettings::new(0) }))?.chains;
        return time_gradient(
            program,
            data,
            point,
            chains,
            ChainPlanner::new(program, options, job, observer)?,
            job,
            observer,
        );
    }
    if point.is_some() {
        return Err(Error::usage(
            "⟨at⟩ does not apply to a walker model, whose step moves all of its walkers and parameters",
        ));
    }
    let brief = VmcSettings { burn_in: BURN_IN, ..VmcSettings::new(0) };
    let settings =
        VmcSettings { steps: u32::MAX.into(), ..override_vmc(given, Some(brief), &program.model)? };
    let (planner, kernels) = (WalkerPlanner::new(program, options, job, observer)?, job.kernels()?);
    let dataset = program.load(data, kernels, observer)?;
    let mut wavefunction = program.wavefunction(program.bind(&dataset, kernels)?)?;
    let WalkerLayout { placement, report, description } =
        planner.apply(&mut wavefunction, kernels, settings.walkers, None)?;
    let explain = |failure| program.fail(&[wavefunction.explain(&failure)]);
    let mut ensemble =
        Ensemble::new(&wavefunction, settings.walkers, placement).map_err(explain)?;
    let mut state = VmcState::new(&mut ensemble, &settings).map_err(explain)?;
    let mut step = |_| {
        let began = Instant::now();
        state.advance(&mut ensemble, &settings).map(|_| began.elapsed()).map_err(explain)
    };
    let last = (0..BURN_IN + UNTIMED).try_fold(Duration::ZERO, |_, number| step(number))?;
    let [count] = job.least([(SECONDS / last.as_secs_f64()) as usize]);
    let count = count.clamp(COUNTS[0], COUNTS[1]);
    let mut times = (0..count as u64).map(step).collect::<Result<Vec<_>, _>>()?;
    Ok(Timing {
        seconds: times.select_nth_unstable(count / 2).1.as_secs_f64(),
        compiling: program.compiled.time_on_gradients(),
        report,
        description,
        instruction_set: kernels.isa().name(),
        regroupings: Vec::new(),
    })
}

fn time_gradient(
    program: &Program,
    data: &DataSource,
    point: Option<PointSource>,
    chains: usize,
    mut planner: ChainPlanner,
    job: Job,
    observer: &dyn Observer,
) -> Result<Timing, Error> {
    let shard = planner.read(data, chains)?;
    let mut posterior = shard.posterior()?;
    let compiling = program.compiled.time_on_gradients();
    let at = point.map(|point| free_position(program, &mut posterior, point)).transpose()?;
    let layout = planner.apply(&mut posterior, chains, None)?;
    let dimension = posterior.dimension();
    if let Some(at) = &at
        && posterior.evaluator().gradient(at, &mut vec![0.0; dimension]) == Ok(f64::NEG_INFINITY)
    {
        observer.note("the log density is -inf at this point, so this may not be the time of a usual gradient");
    }
    let own: Vec<usize> = shard.process_groups().chains(chains).collect();
    let threads = own.len().min(layout.mesh.groups());
    let workers = (0..threads).map(|thread| Worker {
        evaluator: posterior.evaluator(),
        positions: (own[thread..].iter())
            .step_by(threads)
            .map(|&chain| {
                at.clone().map_or_else(|| positions(chain as u64, dimension), |at| vec![at])
            })
            .collect(),
        gradients: vec![vec![0.0; dimension]; own.len().div_ceil(threads)],
    });
    let mut workers: Vec<Worker> = workers.collect();
    let mut time = |turns| {
        let own = time_batch(&mut workers, turns).map_err(|(fault, position)| {
            program.fail(&[posterior.explain_fault(fault, &position, None)])
        })?;
        // A batch takes as long as its slowest process.
        let [spare] = job.least([usize::MAX - own.as_nanos() as usize]);
        Ok::<_, Error>(Duration::from_nanos((usize::MAX - spare) as u64))
    };
    // Finding the batch's length also warms up the caches.
    let mut turns = 1;
    while time(turns)? < BATCH {
        turns *= 2;
    }
    let mut batches = (0..BATCHES).map(|_| time(turns)).collect::<Result<Vec<_>, _>>()?;
    batches.sort();
    Ok(Timing {
        seconds: batches[BATCHES / 2].as_secs_f64() / (turns * chains) as f64,
        compiling,
        report: layout.report,
        description: layout.description,
        instruction_set: posterior.bound.kernels().isa().name(),
        regroupings: posterior.regroupings().iter().map(ToString::to_string).collect(),
    })
}

/// Points such as a sampler starts from.
pub(crate) fn positions(chain: u64, dimension: usize) -> Vec<Vec<f64>> {
    let position = |turn| {
        let mut stream = Stream::new(0, chain, turn, 0);
        (0..dimension).map(|_| 2.0 * stream.uniform() - 1.0).collect()
    };
    (0..POSITIONS).map(position).collect()
}

/// The wall time for every chain to take `turns` gradients.
fn time_batch(workers: &mut [Worker], turns: usize) -> Result<Duration, (Fault, Vec<f64>)> {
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
                .map(|chain| &chain[turn % chain.len()])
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
