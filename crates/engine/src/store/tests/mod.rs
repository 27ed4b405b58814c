//! Whole runs of a toy model.

mod files;
mod resuming;
mod store;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use forge_inference::density::{Axis, Density, Evaluator, Fault, Variable};
use forge_inference::driver::{Driver, RunError, RunLimits, RunOutcome, Stop};
use forge_inference::nuts::{MetricKind, Nuts, NutsFailure, ProcessGroups, Tuning};
use forge_inference::statistics::{Summary, WarningCode};
use forge_runtime::cluster::SingleProcess;
use forge_runtime::options::{flag, spell};
use forge_runtime::random::Stream;

use super::*;
use crate::Event;

/// Parameters `mu[county]` with two counties, and outputs `grid[2, 3]` and `count`.
struct Toy {
    variables: Vec<Variable>,
    dimension: usize,
    density: fn(&[f64], &mut [f64]) -> Result<f64, Fault>,
    gradients: AtomicU64,
    /// The gradient at which the interrupt is raised, and that from which the model fails.
    interrupt_at: u64,
    fail_from: u64,
    interrupt: AtomicBool,
}

impl Default for Toy {
    fn default() -> Toy {
        let axis = |length| Axis { name: None, length, labels: None };
        let county = Axis {
            name: Some("county".into()),
            length: 2,
            labels: Some(vec!["AITKIN".into(), "ANOKA".into()]),
        };
        let variable = |name: &str, is_parameter, is_int, axes| Variable {
            name: name.into(),
            is_parameter,
            is_int,
            axes,
        };
        Toy {
            variables: vec![
                variable("mu", true, false, vec![county]),
                variable("grid", false, false, vec![axis(2), axis(3)]),
                variable("count", false, true, vec![]),
            ],
            dimension: 2,
            density: |x, gradient| {
                let gap = 4.0 * (x[1] - x[0]);
                gradient.copy_from_slice(&[4.0 * gap - x[0], -4.0 * gap]);
                Ok(-0.5 * (x[0] * x[0] + gap * gap))
            },
            gradients: AtomicU64::new(0),
            interrupt_at: u64::MAX,
            fail_from: u64::MAX,
            interrupt: AtomicBool::new(false),
        }
    }
}

impl Density for Toy {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn variables(&self) -> &[Variable] {
        &self.variables
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        Box::new(ToyEvaluator { toy: self, failed_solves: 0 })
    }
}

struct ToyEvaluator<'a> {
    toy: &'a Toy,
    failed_solves: u64,
}

impl Evaluator for ToyEvaluator<'_> {
    fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        let count = self.toy.gradients.fetch_add(1, Ordering::Relaxed);
        if count >= self.toy.interrupt_at {
            self.toy.interrupt.store(true, Ordering::Relaxed);
            // Slow enough that the run is noticed to be interrupted before it ends.
            std::thread::sleep(Duration::from_millis(2));
        }
        self.failed_solves += u64::from(position.first().is_some_and(|&x| x > 2.5));
        if count >= self.toy.fail_from {
            Err(Fault::Check)
        } else {
            (self.toy.density)(position, gradient)
        }
    }

    fn record(&mut self, position: &[f64], key: u64, row: &mut [u64]) -> Result<(), Fault> {
        let reals = position.iter().copied().chain([
            1.1,
            1.2,
            f64::INFINITY,
            2.1,
            f64::NAN,
            f64::NEG_INFINITY,
        ]);
        let count = (Stream::new(key, 0, 0, 0).next_u64() % 7) as i64 - 3;
        row.copy_from_slice(&reals.map(f64::to_bits).chain([count as u64]).collect::<Vec<_>>());
        Ok(())
    }

    fn start(&mut self, _: &mut [f64]) -> Result<(), Fault> {
        Ok(())
    }

    fn failed_solves(&self) -> u64 {
        self.failed_solves
    }
}

/// One invocation, with a scratch folder of its own.
struct Trial {
    _scratch: tempfile::TempDir,
    out: PathBuf,
    toy: Toy,
    settings: NutsSettings,
    provenance: Provenance,
    devices: usize,
    stop_after: Option<u64>,
    notes: Notes,
}

#[derive(Default)]
struct Notes(Mutex<Vec<String>>);

impl Observer for Notes {
    fn notify(&self, event: Event) {
        if let Event::Message(_, text) = event {
            self.0.lock().unwrap().push(text.into());
        }
    }
}

fn message(error: RunError<NutsFailure, Error>) -> String {
    match error {
        RunError::Method(failure) => failure.to_string(),
        RunError::Store(error) => spell(&error.message.unwrap(), flag),
        RunError::Elsewhere => unreachable!(),
    }
}

impl Trial {
    fn new() -> Trial {
        let scratch = tempfile::tempdir().unwrap();
        let tuning = Tuning {
            seed: u64::MAX,
            warmup: 100,
            target_accept: 0.8,
            max_depth: 10,
            metric: MetricKind::Auto,
        };
        Trial {
            out: scratch.path().join("fit"),
            _scratch: scratch,
            toy: Toy::default(),
            settings: NutsSettings { chains: 3, draws: 200, thin: 1, keep: Vec::new(), tuning },
            provenance: Provenance {
                prior: false,
                data_files: Default::default(),
                sources: vec![Source { name: "../toy.bfm".into(), text: "# toy\n".into() }],
                data_hash: "data".into(),
                init_hash: None,
                platform: Platform {
                    forge_version: "0.1.0".into(),
                    build: String::new(),
                    backend: "cpu".into(),
                    instruction_set: "avx2".into(),
                },
            },
            devices: 2,
            stop_after: None,
            notes: Notes::default(),
        }
    }

    fn run(
        &mut self,
        if_exists: IfExists,
    ) -> Result<RunOutcome<PosteriorRun>, RunError<NutsFailure, Error>> {
        let (stop_after, toy, world) = (self.stop_after.take(), &self.toy, &SingleProcess);
        let options = FolderOptions {
            path: &self.out,
            if_exists,
            stop_after,
            hand_over: None,
            copies: Copies { sources: &self.provenance.sources, data: &[] },
            report: &Default::default(),
            threads: self.devices,
            observer: &self.notes,
        };
        let manifest =
            Manifest::new(&self.settings, toy.dimension, &toy.variables, &self.provenance);
        let driver = Driver {
            world,
            limits: RunLimits { stop_after, ..RunLimits::default() },
            notify: &|_| (),
            is_cancelled: &|| toy.interrupt.load(Ordering::Relaxed),
        };
        let mut nuts =
            Nuts::new(toy, &self.settings, ProcessGroups { world, peers: None }, self.devices);
        driver.run(&mut nuts, &mut FolderStore::new(manifest, options))
    }

    /// Those since this was last asked.
    fn notes(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.0.lock().unwrap())
    }

    fn finish(&mut self, if_exists: IfExists) -> Summary {
        match self.run(if_exists).unwrap() {
            RunOutcome::Finished(Some(run)) => run.summary,
            stopped => panic!("{stopped:?}"),
        }
    }

    fn stop_at(&mut self, iteration: u64) {
        self.stop_after = Some(iteration);
        let outcome = self.run(IfExists::Resume).unwrap();
        assert!(
            matches!(outcome, RunOutcome::Stopped { reason: Stop::StopAfter, steps: at } if at == iteration)
        );
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.out.join(name)).unwrap()
    }

    fn chain_files(&self) -> Vec<String> {
        (0..self.settings.chains).map(|index| self.text(&folder::chain_file(index))).collect()
    }

    /// The first chain's lines, without comments.
    fn lines(&self) -> Vec<String> {
        self.text("chain-1.csv")
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(String::from)
            .collect()
    }

    fn contents(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = fs::read_dir(&self.out).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    /// Returns the message of a refusal that leaves the folder as it was.
    fn refusal(&mut self, if_exists: IfExists) -> String {
        let before = self.contents();
        let message = message(self.run(if_exists).unwrap_err());
        assert!(self.contents() == before, "the folder changed");
        message
    }
}

fn concerns(summary: &Summary) -> Vec<WarningCode> {
    summary.warnings.iter().map(|warning| warning.code).collect()
}
