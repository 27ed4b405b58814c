//! A method that forge does not have, whole in one file. The driver and the stores give it a folder,
//! checkpoints, resuming, extending and several processes.

use std::ops::RangeInclusive;
use std::path::Path;

use forge_engine::store::{
    CheckpointFile, Draws, Durability, Folder, FolderOptions, FolderStore, IfExists, Manifest,
    MemoryStore, Provenance, StoredMethod, Streams,
};
use forge_engine::{Error, Observer, Silent};
use forge_inference::density::{Density, Evaluator, Fault, Variable};
use forge_inference::driver::{Driver, RunLimits, RunOutcome, Stop};
use forge_inference::method::{Failure, Method, Progress, Record, Settings};
use forge_runtime::cluster::{SingleProcess, World, on_threads};
use serde::{Deserialize, Serialize};

use super::case;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct AscentSettings {
    steps: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct AscentState {
    steps: u64,
    position: Vec<f64>,
}

/// Gradient ascent with a fixed step. Every process takes each step.
struct Ascent<'a> {
    settings: &'a AscentSettings,
    world: &'a dyn World,
    evaluator: Box<dyn Evaluator + 'a>,
    state: AscentState,
}

#[derive(Debug, Serialize, Deserialize)]
struct AscentFailure(Fault);

impl std::fmt::Display for AscentFailure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Failure for AscentFailure {
    fn is_due_to_model(&self) -> bool {
        self.0 == Fault::Check
    }
}

impl Method for Ascent<'_> {
    type Settings = AscentSettings;
    type Failure = AscentFailure;
    const START_TESTS_MODEL: bool = false;

    fn settings(&self) -> &AscentSettings {
        self.settings
    }

    fn start(
        &mut self,
        saved: Option<AscentState>,
        _: &dyn Fn() -> bool,
    ) -> Result<bool, AscentFailure> {
        self.state = saved.unwrap_or_else(|| self.state.clone());
        Ok(true)
    }

    fn advance(
        &mut self,
        goal: u64,
        record: &Record,
        should_pause: &mut dyn FnMut(&[Progress]) -> bool,
    ) -> Result<(), AscentFailure> {
        let AscentState { steps, position } = &mut self.state;
        let mut gradient = position.clone();
        while *steps < goal {
            let value = self.evaluator.gradient(position, &mut gradient).map_err(AscentFailure)?;
            position.iter_mut().zip(&gradient).for_each(|(at, slope)| *at += 0.2 * slope);
            *steps += 1;
            if self.world.rank() == 0 {
                record(0, &[*steps, value.to_bits()]);
            }
            if self.world.all_gather_word(should_pause(&[]).into()).contains(&1) {
                break;
            }
        }
        Ok(())
    }

    fn progress(&self) -> Vec<Progress> {
        vec![Progress { steps: self.state.steps, ..Progress::default() }]
    }

    fn save(&mut self) -> Result<Option<AscentState>, AscentFailure> {
        Ok(Some(self.state.clone()))
    }
}

impl Settings for AscentSettings {
    type State = AscentState;
    const UNIT: &str = "steps";

    fn fault(&self) -> Option<&'static str> {
        None
    }

    fn total_steps(&self) -> u64 {
        self.steps
    }

    fn length(&self) -> (&'static str, u64) {
        ("steps", self.steps)
    }

    fn fixed(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn steps_taken(state: &AscentState) -> RangeInclusive<u64> {
        state.steps..=state.steps
    }

    fn fits(&self, state: &AscentState, dimension: usize, _: &[Variable]) -> bool {
        state.position.len() == dimension
    }
}

impl StoredMethod for AscentSettings {
    const FORMAT: &str = "forge ascent";
    const SIGNATURE: &[u8] = b"forge ascent checkpoint";
    const RESULTS: &[&str] = &["summary.json"];
    type Results = Vec<f64>;

    fn stream_files(&self) -> Vec<String> {
        vec!["path.csv".into()]
    }

    fn streams(_: &Manifest<Self>) -> Result<Streams, Error> {
        Ok(Streams { preambles: vec!["step,value\n".into()], is_int: vec![true, false], rows: 0 })
    }

    fn summarise(
        _: &Manifest<Self>,
        last: CheckpointFile<AscentState>,
        _: Draws,
        _: usize,
    ) -> Result<Vec<f64>, Error> {
        Ok(last.state.position.clone())
    }

    fn write_results(
        mode: &Vec<f64>,
        folder: &Folder,
        durability: Durability,
        _: &dyn Observer,
    ) -> Result<(), Error> {
        folder.write_json("summary.json", mode, durability)
    }
}

/// Without a `folder`, it is in memory.
fn ascend(
    density: &dyn Density,
    steps: u64,
    world: &dyn World,
    folder: Option<&Path>,
    stop_after: Option<u64>,
) -> RunOutcome<Vec<f64>> {
    let (settings, dimension) = (&AscentSettings { steps }, density.dimension());
    let state = AscentState { steps: 0, position: vec![0.0; dimension] };
    let method = &mut Ascent { settings, world, evaluator: density.evaluator(), state };
    let manifest = Manifest::new(settings, dimension, density.variables(), &Provenance::default());
    let limits = RunLimits { stop_after, ..RunLimits::default() };
    let driver = Driver { world, limits, notify: &|_| (), is_cancelled: &|| false };
    let Some(path) = folder else {
        return driver.run(method, &mut MemoryStore::new(manifest, 1).unwrap()).unwrap();
    };
    let options = FolderOptions {
        path,
        if_exists: IfExists::Resume,
        stop_after,
        hand_over: None,
        copies: Default::default(),
        report: &Default::default(),
        threads: 1,
        observer: &Silent,
    };
    driver.run(method, &mut FolderStore::new(manifest, options)).unwrap()
}

#[test]
fn it_is_stopped_resumed_and_extended_on_any_number_of_processes() {
    let case = case("param m ~ normal(3, 1)\n");
    let (compiled, scratch) = (case.compile(true), tempfile::tempdir().unwrap());
    case.among(&compiled, None, |density| {
        let (density, folder) = (&density.unwrap(), Some(scratch.path()));
        let RunOutcome::Finished(Some(mode)) = ascend(density, 200, &SingleProcess, None, None)
        else {
            panic!("it has no limit");
        };
        assert!((mode.last().unwrap() - 3.0).abs() < 1e-9, "{mode:?}");

        let stopped = on_threads(3, |world| ascend(density, 20, world, folder, Some(7)));
        assert_eq!(stopped, vec![RunOutcome::Stopped { reason: Stop::StopAfter, steps: 7 }; 3]);
        assert_ne!(
            ascend(density, 20, &SingleProcess, folder, None),
            RunOutcome::Finished(Some(mode.clone()))
        );
        let extended = on_threads(2, |world| ascend(density, 200, world, folder, None));
        assert_eq!(extended, [RunOutcome::Finished(Some(mode)), RunOutcome::Finished(None)]);
    });
    let path = std::fs::read_to_string(scratch.path().join("path.csv")).unwrap();
    let steps =
        path.lines().skip(1).map(|line| line.split(',').next().unwrap().parse::<u64>().unwrap());
    assert!(steps.eq(1..=200));
}
