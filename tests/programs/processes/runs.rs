//! Whole runs: the same files from any process groups, resuming on others, stopping and failing together.

use std::path::{Path, PathBuf};

use forge_compiler::compile::Compiled;
use forge_engine::Silent;
use forge_engine::store::{FolderOptions, FolderStore, HandOver, IfExists, Manifest, Provenance};
use forge_inference::density::Density;
use forge_inference::driver::{Driver, RunError, RunLimits, RunOutcome, Stop};
use forge_inference::nuts::{MetricKind, Nuts, NutsSettings, ProcessGroups, Tuning};
use forge_runtime::cluster::on_threads;
use forge_runtime::execute::Peers;

use super::{ONE_ROUND, TWO_ROUNDS, case};
use crate::case::Case;

const CHAINS: usize = 3;

struct Job {
    case: Case,
    compiled: Compiled,
    folder: tempfile::TempDir,
    if_exists: IfExists,
    stop_after: Option<u64>,
    keep: Vec<String>,
    warmup: u64,
    /// The process that has had a signal.
    interrupted: Option<usize>,
    /// If present, the checkpoint goes through this.
    hand_over: Option<HandOver>,
}

impl Job {
    fn new(statements: &str) -> Job {
        let (case, folder) = (case(statements), tempfile::tempdir().unwrap());
        let (compiled, if_exists) = (case.compile(true), IfExists::Resume);
        Job {
            case,
            compiled,
            folder,
            if_exists,
            stop_after: None,
            keep: Vec::new(),
            warmup: 30,
            interrupted: None,
            hand_over: None,
        }
    }

    fn path(&self, out: &str) -> PathBuf {
        self.folder.path().join(out)
    }

    /// How the run ends for each process.
    fn run(
        &self,
        out: &str,
        (processes, group): (usize, usize),
    ) -> Vec<Result<RunOutcome<()>, String>> {
        let tuning = Tuning {
            seed: 7,
            warmup: self.warmup,
            target_accept: 0.8,
            max_depth: 4,
            metric: MetricKind::Auto,
        };
        let settings =
            NutsSettings { chains: CHAINS, draws: 6, thin: 1, keep: self.keep.clone(), tuning };
        on_threads(processes, |world| {
            let peers = (group > 1).then(|| Peers::new(world.split(world.rank() / group)));
            let groups = ProcessGroups { world, peers: peers.as_ref() };
            let driver = Driver {
                world,
                limits: RunLimits { stop_after: self.stop_after, ..RunLimits::default() },
                notify: &|_| (),
                is_cancelled: &|| self.interrupted == Some(world.rank()),
            };
            let options = FolderOptions {
                path: &self.path(out),
                if_exists: self.if_exists,
                stop_after: self.stop_after,
                hand_over: self.hand_over.as_ref(),
                copies: Default::default(),
                report: &Default::default(),
                threads: 1,
                observer: &Silent,
            };
            let outcome = self.case.among(&self.compiled, peers.as_ref(), |posterior| {
                let mut posterior = posterior.unwrap();
                posterior.load_guides(&self.case.sources).unwrap();
                let data_hash = format!("{:?}", posterior.bound.data_hash());
                let provenance = Provenance { data_hash, ..Provenance::default() };
                let manifest = Manifest::new(
                    &settings,
                    posterior.dimension(),
                    posterior.variables(),
                    &provenance,
                );
                let mut nuts = Nuts::new(&posterior, &settings, groups, 1);
                driver.run(&mut nuts, &mut FolderStore::new(manifest, options))
            });
            match outcome {
                Ok(RunOutcome::Finished(run)) => {
                    assert_eq!(run.is_some(), world.rank() == 0);
                    Ok(RunOutcome::Finished(None))
                }
                Ok(stopped) => Ok(stopped.map(drop)),
                Err(RunError::Method(failure)) => Err(failure.to_string()),
                Err(RunError::Store(error)) => Err(error.message.unwrap()),
                Err(RunError::Elsewhere) => Err("elsewhere".into()),
            }
        })
    }

    /// The chains, and what the summary makes of them.
    fn finish(&self, out: &str, layout: (usize, usize)) -> Vec<String> {
        assert_eq!(self.run(out, layout), vec![Ok(RunOutcome::Finished(None)); layout.0]);
        let read = |name: &Path| std::fs::read_to_string(self.path(out).join(name)).unwrap();
        let summary = read("summary.json".as_ref());
        let summary = summary.lines().filter(|line| !line.contains("seconds")).collect();
        let chains = (1..=CHAINS).map(|chain| read(format!("chain-{chain}.csv").as_ref()));
        chains.chain([summary]).collect()
    }
}

#[test]
fn any_process_groups_write_the_same_files() {
    let by_row = "y ~ normal(b * x, 1)\noutput again = draw(normal(b * x, 1))\n";
    let all = [(2, 2), (3, 3), (4, 4), (4, 2), (2, 1), (3, 1), (4, 1)];
    for (statements, layouts) in
        [(ONE_ROUND, &all[..]), (TWO_ROUNDS, &all[..4]), (by_row, &all[2..4])]
    {
        let job = Job::new(statements);
        let alone = job.finish("alone", (1, 1));
        for &layout in layouts {
            assert!(
                job.finish(&format!("{layout:?}"), layout) == alone,
                "{layout:?}\n{statements}"
            );
        }
    }
}

/// The prior of `a` reads rows that other processes hold.
#[test]
fn so_do_they_where_the_chains_recentre() {
    let statements = "param tau ~ half_normal(1)\nparam a: real[J] ~ normal(segment_sum(x, g) / 50, tau)\n\
        y ~ student_t(5, a[g] / 100 + b * x, 1)\n";
    let job = Job { warmup: 90, ..Job::new(statements) };
    let alone = job.finish("alone", (1, 1));
    let checkpoint = std::fs::read(job.path("alone/checkpoint")).unwrap();
    assert!(checkpoint.windows(9).any(|word| word == b"curvature"));
    for layout in [(3, 3), (4, 2), (2, 1)] {
        assert!(job.finish(&format!("{layout:?}"), layout) == alone, "{layout:?}");
    }
}

#[test]
fn a_run_resumes_on_any_number_of_processes_with_or_without_a_file() {
    let mut job = Job::new(ONE_ROUND);
    let unbroken = job.finish("unbroken", (1, 1));
    for (out, hand_over) in [("file", None), ("memory", Some(HandOver::default()))] {
        job.hand_over = hand_over;
        for (iteration, layout) in [(0, (2, 1)), (9, (1, 1)), (20, (4, 2)), (33, (3, 3))] {
            job.stop_after = Some(iteration);
            let stopped = Ok(RunOutcome::Stopped { reason: Stop::StopAfter, steps: iteration });
            assert_eq!(job.run(out, layout), vec![stopped; layout.0]);
            assert_eq!(job.path(out).join("checkpoint").exists(), out == "file");
        }
        job.stop_after = None;
        assert!(job.finish(out, (2, 2)) == unbroken);
    }
}

#[test]
fn a_signal_to_one_process_stops_them_all() {
    let mut job = Job::new(ONE_ROUND);
    let unbroken = job.finish("unbroken", (1, 1));
    job.interrupted = Some(3);
    let endings = job.run("parts", (4, 2));
    assert!(matches!(endings[0], Ok(RunOutcome::Stopped { reason: Stop::Cancelled, .. })));
    assert_eq!(endings, vec![endings[0].clone(); 4]);
    job.interrupted = None;
    assert!(job.finish("parts", (3, 1)) == unbroken);
}

#[test]
fn every_process_hears_of_an_error() {
    let mut job = Job::new("y ~ normal(b, x * exp(b))\n");
    let no_start = job.run("fit", (1, 1)).remove(0);
    assert!(no_start.as_ref().is_err_and(|error| error.starts_with("chain 1 found no start")));
    assert_eq!(job.run("fit", (4, 2)), vec![no_start; 4]);
    assert!(!job.path("fit").exists());

    job = Job::new(ONE_ROUND);
    job.finish("fit", (1, 1));
    job.if_exists = IfExists::Refuse;
    let endings = job.run("fit", (3, 3));
    assert!(endings[0].as_ref().is_err_and(|error| error.ends_with("already holds a run")));
    assert_eq!(endings[1..], [Err("elsewhere".into()), Err("elsewhere".into())]);
}

#[test]
fn what_is_known_of_unkept_parameters_moves_with_the_chains() {
    let mut job = Job::new(ONE_ROUND);
    job.keep = vec!["b".into()];
    let whole = job.finish("whole", (1, 1));
    assert!(whole[CHAINS].contains("unkept"));
    job.hand_over = Some(HandOver::default());
    for (stop, layout) in [(32, (2, 1)), (34, (2, 2))] {
        job.stop_after = Some(stop);
        assert!(job.run("parts", layout).iter().all(Result::is_ok));
    }
    job.stop_after = None;
    assert_eq!(job.finish("parts", (3, 1)), whole);
}
