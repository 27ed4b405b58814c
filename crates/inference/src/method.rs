//! What the driver needs of an inference method, and of the place where its results go.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::density::Variable;

/// A method at work on a model, as one of a job's processes. All of them make the same calls.
///
/// Its work is counted in *steps*, and its results are rows that it adds to numbered *streams*, such
/// as one for each chain. Neither may depend on the layout, or on where the work is paused.
pub trait Method {
    type Settings: Settings;
    type Failure: Failure;

    /// Whether `start` shows that the model works. If not, the store is left alone until the first
    /// row, so that a model which fails early replaces no earlier run.
    const START_TESTS_MODEL: bool;

    fn settings(&self) -> &Self::Settings;

    /// Takes up a saved state, or else makes the first one. Gives false if it gave up.
    fn start(
        &mut self,
        saved: Option<State<Self>>,
        should_give_up: &dyn Fn() -> bool,
    ) -> Result<bool, Self::Failure>;

    /// Works until it has taken `goal` steps, or soon after `should_pause`. It asks that many times
    /// a second, with any progress that it has at hand.
    fn advance(
        &mut self,
        goal: u64,
        record: &Record,
        should_pause: &mut dyn FnMut(&[Progress]) -> bool,
    ) -> Result<(), Self::Failure>;

    /// Of the streams that this process records.
    fn progress(&self) -> Vec<Progress>;

    /// Gives process 0 the state of all, and the others nothing.
    fn save(&mut self) -> Result<Option<State<Self>>, Self::Failure>;
}

pub type State<M> = <<M as Method>::Settings as Settings>::State;

/// Takes whole rows for a stream, as the bits of `f64`s and `i64`s, on any thread.
pub type Record<'a> = dyn Fn(usize, &[u64]) + Sync + 'a;

/// All that the user chooses which decides a method's results.
pub trait Settings: Clone + PartialEq + Serialize + DeserializeOwned + Sync {
    /// All that decides the steps to come. It says nothing of the layout, so any can go on from it.
    /// Its field names are a stored format.
    type State: Serialize + DeserializeOwned + Sync + Send;
    /// What it calls its steps, such as "iterations".
    const UNIT: &str;

    /// Why nothing can be run with these.
    fn fault(&self) -> Option<&'static str>;

    fn total_steps(&self) -> u64;

    /// The option that may lengthen or shorten a run when it resumes, and its value.
    fn length(&self) -> (&'static str, u64);

    /// The options that cannot change while a run lasts. A checkpoint holds a hash of these words,
    /// so a new option is listed only where it departs from what earlier releases did.
    fn fixed(&self) -> Vec<(&'static str, String)>;

    /// The steps that the slowest and the fastest stream have taken.
    fn steps_taken(state: &Self::State) -> RangeInclusive<u64>;

    /// Whether a state that was read from a file has the sizes and counts of such a run.
    fn fits(&self, state: &Self::State, dimension: usize, variables: &[Variable]) -> bool;
}

/// Why a method cannot go on.
pub trait Failure: Display + Serialize + DeserializeOwned {
    /// Whether it would happen again on any machine. Every process then hears of it. After any
    /// other failure the processes may be out of step, so the caller must end the job.
    fn is_due_to_model(&self) -> bool;

    /// Of several failures, the one in the lowest stream is reported.
    fn stream(&self) -> usize {
        0
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub stream: usize,
    pub steps: u64,
    pub divergences: u64,
    /// For people, such as "warming up".
    pub status: Cow<'static, str>,
}

/// Where a run's rows and checkpoints go. Only process 0 calls it.
pub trait Store<S: Settings>: Sync {
    type Results;
    type Error: Send;

    /// Finds any checkpoint to go on from, and changes nothing.
    fn open(&mut self) -> Result<Opening<S::State>, Self::Error>;

    /// Becomes this run's store, in place of any earlier run's.
    fn begin(&mut self) -> Result<(), Self::Error>;

    fn append(&self, stream: usize, rows: &[u64]) -> Result<(), Self::Error>;

    /// Every row so far has been appended.
    fn save(&mut self, checkpoint: Checkpoint<S::State>) -> Result<(), Self::Error>;

    /// Summarises the run, whose last checkpoint has all its steps.
    fn finish(&mut self) -> Result<Self::Results, Self::Error>;

    /// The model has failed, and would fail again on resuming.
    fn abandon(&mut self, _reason: String) {}
}

#[derive(Serialize, Deserialize)]
pub enum Opening<T> {
    Afresh,
    Resume(Checkpoint<T>),
    /// The run has taken this many steps and is where it was asked to be, so nothing may change.
    Idle(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint<T> {
    /// Spent on the run so far, by all the jobs that have worked on it.
    pub seconds: f64,
    pub state: T,
}
