//! Several processes, which are threads here, against one.

mod faulty;
mod new_method;
mod rows;
mod runs;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use forge_compiler::compile::{Compiled, Module};
use forge_engine::bind::ShardReader;
use forge_engine::data::{DataSource, Dataset, Missing};
use forge_engine::environment::Environment;
use forge_engine::posterior::Posterior;
use forge_front::diagnostic::Diagnostic;
use forge_inference::density::{Density, Fault, Query};
use forge_runtime::cluster::{World, on_threads};
use forge_runtime::cuda::open_emulated;
use forge_runtime::execute::{Peers, Share};
use forge_runtime::random::Stream;
use serde_json::{Value, json};

use crate::case::{Case, evaluate, for_each_seed};
use crate::regrouped;
use crate::tools::has_program;

const DATA: &str =
    "data x: real[N]\ndata y: real[N]\ndata g: index(J)[N]\nparam b ~ normal(0, 1)\n";
const ONE_ROUND: &str =
    "param a: real[J] ~ normal(0, 1)\ny ~ student_t(5, a[g] + b * (x - mean(x)) / sd(x), 1)\n";
const TWO_ROUNDS: &str = "let w = exp(b * x)\ny ~ normal(w / mean(w), 1)\n";

fn data(rows: usize) -> Value {
    let mut random = Stream::new(2, 0, 0, 0);
    let [x, y] = [0, 1].map(|_| (0..rows).map(|_| random.normal()).collect::<Vec<_>>());
    // Some labels are in only one process's rows.
    let g: Vec<String> = (0..rows).map(|row| format!("g{}", (rows - row) / 1500)).collect();
    json!({ "x": x, "y": y, "g": g })
}

fn case(statements: &str) -> Case {
    Case::of(&format!("{DATA}{statements}"), &data(5500))
}

/// What one of the processes that share the rows reads.
fn read_share(
    files: ShardReader,
    compiled: &Compiled,
    guides: &[&Module],
    share: Share,
) -> Result<Dataset, Vec<Diagnostic>> {
    let survey = files.survey(compiled.fast_path(files.model, Default::default()).unwrap())?;
    let modules = [&compiled.modules(files.model, true).unwrap(), guides].concat();
    files.read_share(&survey, &modules, share)
}

impl Case {
    /// Does `work` as a process that shares the rows with any `peers`.
    fn among<T>(
        &self,
        compiled: &Compiled,
        peers: Option<&Peers>,
        work: impl FnOnce(Result<Posterior, Diagnostic>) -> T,
    ) -> T {
        let (model, kernels, paths) = (&self.model, self.kernels, &[self.file.path().into()]);
        let files =
            ShardReader { model, source: &DataSource::files(paths, Missing::Refuse), kernels };
        let guides = || compiled.guides(model, &self.sources).unwrap();
        let own = peers.map(|peers| read_share(files, compiled, &guides(), peers.share()).unwrap());
        let env = Environment::new(model, own.as_ref().unwrap_or(&self.dataset), kernels);
        work(Posterior::new(Environment { peers, ..env }, compiled))
    }

    /// Checks that each of some processes makes the same of its posterior as one does alone.
    fn assert_alike(&self, processes: usize, work: impl Fn(Posterior) -> String + Sync) {
        let compiled = self.compile(true);
        let outcome = |peers: Option<&Peers>| {
            self.among(&compiled, peers, |made| made.map_or_else(|error| error.message, &work))
        };
        let alone = outcome(None);
        for shared in on_threads(processes, |world| outcome(Some(&Peers::new(world.split(0))))) {
            assert!(shared == alone, "{shared:.300}\nis not\n{alone:.300}");
        }
    }
}

fn results(posterior: &Posterior) -> String {
    let mut random = Stream::new(1, 0, 0, 0);
    let position: Vec<f64> = (0..posterior.dimension()).map(|_| random.uniform() - 0.5).collect();
    format!("{:?} {:?}", posterior.bound.data_hash(), evaluate(posterior, &position))
}

#[test]
fn random_models_give_the_same_bits_on_any_number_of_processes() {
    for_each_seed(24, |seed| {
        let case = Case::random(5_000_000 + seed, seed % 4 == 0, &[3, 1281, 3900, 9000]);
        case.assert_alike(2 + seed as usize % 3, |mut posterior| {
            posterior.shard(1 + seed as usize % 2, 1);
            if seed % 5 == 0 {
                posterior.use_fallback();
            }
            results(&posterior)
        });
    });
}

#[test]
fn so_does_a_size_that_depends_on_rounding() {
    let text =
        format!("{DATA}param c: real[sum(x > mean(x))] ~ normal(b, 1)\ny ~ normal(b * x, 1)\n");
    for value in [0.1, 0.7] {
        let mut data = data(5500);
        data["x"] = json!(vec![value; 5500]);
        Case::of(&text, &data).assert_alike(3, |posterior| results(&posterior));
    }
}

#[test]
fn so_do_regrouped_rows() {
    let cases = [
        ("y ~ normal(a[g] + X @ beta, s)", 9000),
        ("hit ~ bernoulli_logit(a[g] + c[h] + b * round(9 * y))", 30_000),
        ("hit ~ poisson_log(a[g] + t[g] * x) \n z ~ normal(b, s)", 30_000),
        ("y ~ student_t(4, a[g] / w, s)", 2100),
    ];
    for (statements, rows) in cases {
        let case = Case::of(&format!("{}{statements}\n", regrouped::DATA), &regrouped::data(rows));
        case.assert_alike(3, |posterior| {
            assert!(!posterior.regroupings().is_empty(), "{statements}");
            format!("{:?} {}", posterior.regroupings(), results(&posterior))
        });
    }
    regrouped::crossed().assert_alike(3, |posterior| results(&posterior));
}

#[test]
fn so_do_they_on_gpus() {
    for_each_seed(if has_program("c++") { 3 } else { 0 }, |seed| {
        let case = match seed {
            0 => case(ONE_ROUND),
            1 => case(TWO_ROUNDS),
            _ => Case::random(6_000_000 + seed, false, &[33, 3900]),
        };
        case.assert_alike(2, |mut posterior| {
            posterior.accelerate(vec![open_emulated("2", 2).unwrap()], 1).unwrap();
            results(&posterior)
        });
    });
}

/// The gradient's blocks are sized for its many coefficients, and those at load are not.
#[test]
fn rows_are_prepared_for_blocks_of_every_size() {
    let model = "data X: real[N, K]\ndata y: real[N]\ndata g: index(J)[N]\nparam a: real[J]\n\
        param b: real[K]\ny ~ normal(a[g] + (X - mean(y)) @ b, exp(sin(y)))\noutput m = max(y * b[1])\n";
    let mut data = data(20_000);
    data["g"] = (0..20_000).map(|row| row * 7 % 300).collect();
    data["X"] = (0..20_000).map(|row| json!([row % 5, row % 3])).collect();
    let case = Case::of(model, &data);
    for processes in [3, 11] {
        case.assert_alike(processes, |posterior| results(&posterior));
    }
}

#[test]
fn an_extreme_in_one_process_takes_all_to_the_fallback_gradient() {
    let mut data = data(5500);
    data["y"][5000] = json!(1e200);
    let case = Case::of(&format!("{DATA}y ~ student_t(1, b * x, 1)\n"), &data);
    case.assert_alike(3, |posterior| results(&posterior));
}

#[test]
fn each_chain_is_told_of_its_own_failed_solves() {
    // The solution explodes before time 1 in the rows where b × x exceeds 1.
    let case = case(
        "fn slope(t, u, rate) { rate * u^2 }\n\
        for i in 1:N { y[i] ~ normal(ode(slope, [1], 0, [1], b * (x[i] > 3))[1, 1], 1) }\n",
    );
    case.assert_alike(2, |mut posterior| {
        posterior.share_passes(3);
        let (positions, mut gradients) = ([[0.5], [2.0], [-1.0]], [[0.0]; 3]);
        let queries = positions.iter().zip(&mut gradients).map(|(at, slope)| Query::new(at, slope));
        let mut queries: Vec<Query> = queries.collect();
        posterior.evaluator().gradients(&mut queries);
        let failed: Vec<u64> = queries.iter().map(|query| query.failed_solves).collect();
        assert!(failed[0] == 0 && failed[1] > 0 && failed[2] == 0, "{failed:?}");
        format!("{failed:?}")
    });
}

#[test]
fn processes_whose_positions_differ_by_a_bit_refuse_to_go_on() {
    let case = case(TWO_ROUNDS);
    let compiled = case.compile(true);
    let answers = on_threads(3, |world| {
        let position = [if world.rank() == 1 { 0.3_f64.next_up() } else { 0.3 }];
        case.among(&compiled, Some(&Peers::new(world.split(0))), |posterior| {
            posterior.unwrap().evaluator().gradient(&position, &mut [0.0])
        })
    });
    assert_eq!(answers, [Err(Fault::Astray); 3]);
}

struct Counted(Box<dyn World>, Arc<AtomicUsize>);

impl World for Counted {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn all_gather(&self, mine: &[u64], counts: &[usize], all: &mut [u64]) {
        self.1.fetch_add(1, Relaxed);
        self.0.all_gather(mine, counts, all);
    }

    fn gather(&self, _: &[u8]) -> Vec<Vec<u8>> {
        unreachable!("peers only gather to all")
    }

    fn broadcast(&self, _: usize, _: Vec<u8>) -> Vec<u8> {
        unreachable!("peers only gather to all")
    }

    fn split(&self, _: usize) -> Box<dyn World> {
        unreachable!("peers stay together")
    }
}

#[test]
fn a_gradient_takes_one_collective_a_round_for_all_chains_and_a_wish_to_pause() {
    // The mean, the likelihood, and what the mean's derivative gives each row.
    for (statements, rounds) in [(ONE_ROUND, 1), (TWO_ROUNDS, 3)] {
        let case = case(statements);
        let compiled = case.compile(true);
        let seen = on_threads(3, |world| {
            let count = Arc::default();
            let peers = Peers::new(Box::new(Counted(world.split(0), Arc::clone(&count))));
            case.among(&compiled, Some(&peers), |posterior| {
                let posterior = posterior.unwrap();
                let position = vec![0.1; posterior.dimension()];
                let mut gradients = vec![position.clone(); 5];
                let mut queries: Vec<Query> =
                    gradients.iter_mut().map(|gradient| Query::new(&position, gradient)).collect();
                let (mut evaluator, before) = (posterior.evaluator(), count.load(Relaxed));
                let pauses = [0; 3].map(|_| {
                    evaluator.gradients(&mut queries);
                    peers.should_pause(world.rank() == 2)
                });
                (pauses, count.load(Relaxed) - before)
            })
        });
        assert_eq!(seen, [([false, true, false], 3 * rounds); 3]);
    }
}
