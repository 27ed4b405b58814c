//! Runs any [`Method`] into any [`Store`], with checkpoints, cancelling and several processes.
//!
//! The processes work in *turns*. After each, they report to process 0, which stores their rows and
//! decides what all do next. So a full disk, a signal to one process or a failure of the model
//! reaches every process at the same point. A process that is alone needs no turns: its threads
//! append to the store directly, and pause only for a checkpoint.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use forge_runtime::cluster::World;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::method::{Checkpoint, Failure, Method, Opening, Progress, Settings, Store};

/// A turn is long enough for the change of turns to cost a twentieth of it, within these limits.
const TURNS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];
const WORK_PER_WAIT: u32 = 20;
/// Even a turn before a checkpoint that is due makes some progress.
const SHORTEST_TURN: Duration = Duration::from_millis(20);
/// Cancelling lets the start take this long, so that a quick one ends in a checkpoint.
const QUICK_START: Duration = Duration::from_secs(1);

/// When to save and when to stop. None of it changes the results.
#[derive(Clone, Copy, Debug)]
pub struct RunLimits {
    pub checkpoint_every: Duration,
    pub deadline: Option<Instant>,
    /// Counted from the start of the run.
    pub stop_after: Option<u64>,
}

impl Default for RunLimits {
    fn default() -> RunLimits {
        RunLimits { checkpoint_every: Duration::from_secs(60), deadline: None, stop_after: None }
    }
}

/// What process 0 hears of a run in progress.
#[derive(Clone, Copy, Debug)]
pub enum RunEvent<'a> {
    /// It goes on from a checkpoint, in which every stream has at least this many steps.
    Resumed(u64),
    /// Sent many times a second, with an entry for each stream.
    Progress(&'a [Progress]),
    /// The last checkpoint is saved. If the process ends now, resuming writes the summary.
    Summarising,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunOutcome<T> {
    /// Only process 0 has the results.
    Finished(Option<T>),
    /// There is a checkpoint, in which every stream has at least this many steps.
    Stopped { reason: Stop, steps: u64 },
}

impl<T> RunOutcome<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> RunOutcome<U> {
        match self {
            RunOutcome::Finished(results) => RunOutcome::Finished(results.map(convert)),
            RunOutcome::Stopped { reason, steps } => RunOutcome::Stopped { reason, steps },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Cancelled,
    /// So there is no checkpoint, and nothing was stored.
    CancelledBeforeStart,
    Deadline,
    StopAfter,
}

#[derive(Debug)]
pub enum RunError<F, E> {
    Method(F),
    Store(E),
    /// Process 0 has the cause.
    Elsewhere,
}

pub struct Driver<'a> {
    pub world: &'a dyn World,
    pub limits: RunLimits,
    pub notify: &'a dyn Fn(RunEvent),
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// Rows that wait for process 0 or for its store to begin, each run of them with its stream.
type WaitingRows = Vec<(usize, Vec<u64>)>;

/// What a process tells process 0 after its start and after each turn.
#[derive(Serialize, Deserialize)]
struct TurnReport<F> {
    outcome: Result<bool, F>,
    progress: Vec<Progress>,
    rows: WaitingRows,
    is_cancelled: bool,
}

/// What process 0 decides.
#[derive(Serialize, Deserialize)]
enum Command<F> {
    Work(Duration),
    /// With the steps that every stream has taken, and any reason to end there.
    Save(u64, Option<Stop>),
    GiveUp,
    Fail(F),
}

type Fallible<T, M, S> =
    Result<T, RunError<<M as Method>::Failure, <S as Store<<M as Method>::Settings>>::Error>>;

impl Driver<'_> {
    /// Every process of the job calls this. A refusal or a failed start changes nothing in the store.
    pub fn run<M: Method, S: Store<M::Settings>>(
        &self,
        method: &mut M,
        store: &mut S,
    ) -> Fallible<RunOutcome<S::Results>, M, S> {
        let (all, began) = (method.settings().total_steps(), Instant::now());
        let (saved, earlier_seconds) =
            match self.decide(|| store.open().map_err(RunError::Store))? {
                Opening::Afresh => (None, 0.0),
                Opening::Resume(Checkpoint { seconds, state }) => {
                    self.tell(RunEvent::Resumed(*M::Settings::steps_taken(&state).start()));
                    (Some(state), seconds)
                }
                Opening::Idle(steps) => {
                    self.tell(RunEvent::Resumed(steps));
                    return self.end::<M, S>(store, steps >= all, steps, Stop::StopAfter);
                }
            };
        let started =
            method.start(saved, &|| (self.is_cancelled)() && began.elapsed() >= QUICK_START);
        let mut run = ActiveRun {
            driver: self,
            method,
            store,
            goal: all.min(self.limits.stop_after.unwrap_or(u64::MAX)),
            has_begun: false,
            progress: Vec::new(),
            saved_at: Instant::now(),
        };
        let (mut command, working) =
            (run.synchronise(started, Ok(WaitingRows::new()), None)?, Instant::now());
        loop {
            command = match command {
                Command::Work(turn) => run.take_turn(turn)?,
                Command::Save(steps, stop) => {
                    run.save(earlier_seconds + working.elapsed().as_secs_f64())?;
                    match stop {
                        Some(reason) => {
                            return self.end::<M, S>(run.store, steps >= all, steps, reason);
                        }
                        None => {
                            Command::Work(self.world.broadcast_value(run.next_turn(Duration::ZERO)))
                        }
                    }
                }
                Command::GiveUp => {
                    return Ok(RunOutcome::Stopped {
                        reason: Stop::CancelledBeforeStart,
                        steps: 0,
                    });
                }
                Command::Fail(failure) => return Err(RunError::Method(failure)),
            };
        }
    }

    fn end<M: Method, S: Store<M::Settings>>(
        &self,
        store: &mut S,
        is_finished: bool,
        steps: u64,
        reason: Stop,
    ) -> Fallible<RunOutcome<S::Results>, M, S> {
        if !is_finished {
            return Ok(RunOutcome::Stopped { reason, steps });
        }
        self.tell(RunEvent::Summarising);
        let mut results = None;
        self.decide(|| store.finish().map(|own| results = Some(own)).map_err(RunError::Store))?;
        Ok(RunOutcome::Finished(results))
    }

    fn tell(&self, event: RunEvent) {
        if self.world.rank() == 0 {
            (self.notify)(event);
        }
    }

    fn decide<T: Serialize + DeserializeOwned, F, E>(
        &self,
        work: impl FnOnce() -> Result<T, RunError<F, E>>,
    ) -> Result<T, RunError<F, E>> {
        self.world.broadcast_result(work).map_err(|error| error.unwrap_or(RunError::Elsewhere))
    }
}

const UNPOISONED: &str = "nothing panics while it holds the lock";

struct ActiveRun<'a, M, S> {
    driver: &'a Driver<'a>,
    method: &'a mut M,
    store: &'a mut S,
    goal: u64,
    // Only process 0 keeps the rest up to date.
    has_begun: bool,
    /// By stream.
    progress: Vec<Progress>,
    saved_at: Instant,
}

impl<M: Method, S: Store<M::Settings>> ActiveRun<'_, M, S> {
    fn take_turn(&mut self, turn: Duration) -> Fallible<Command<M::Failure>, M, S> {
        let (driver, began) = (self.driver, Instant::now());
        let (waiting, store_error) = (Mutex::new(WaitingRows::new()), Mutex::new(None));
        let is_alone = driver.world.size() == 1;
        let direct = (is_alone && self.has_begun).then_some(&*self.store);
        let record = |stream: usize, rows: &[u64]| match direct {
            Some(store) => {
                if let Err(error) = store.append(stream, rows) {
                    store_error.lock().expect(UNPOISONED).get_or_insert(error);
                }
            }
            None => waiting.lock().expect(UNPOISONED).push((stream, rows.into())),
        };
        let mut should_pause = |own: &[Progress]| {
            if driver.world.rank() == 0 && !own.is_empty() {
                update(&mut self.progress, own);
                (driver.notify)(RunEvent::Progress(&self.progress));
            }
            let must_begin = is_alone && !waiting.lock().expect(UNPOISONED).is_empty();
            let has_failed = store_error.lock().expect(UNPOISONED).is_some();
            must_begin || has_failed || began.elapsed() >= turn || (driver.is_cancelled)()
        };
        let outcome = self.method.advance(self.goal, &record, &mut should_pause);
        let waiting = waiting.into_inner().expect(UNPOISONED);
        let rows = store_error.into_inner().expect(UNPOISONED).map_or(Ok(waiting), Err);
        self.synchronise(outcome.map(|()| true), rows, Some((began, turn)))
    }

    /// `last_turn` is when that began and how long it was meant to be, unless this follows the start.
    fn synchronise(
        &mut self,
        outcome: Result<bool, M::Failure>,
        rows: Result<WaitingRows, S::Error>,
        last_turn: Option<(Instant, Duration)>,
    ) -> Fallible<Command<M::Failure>, M, S> {
        let outcome = match outcome {
            Err(failure) if !failure.is_due_to_model() => return Err(RunError::Method(failure)),
            outcome => outcome,
        };
        let driver = self.driver;
        let reports = driver.world.gather_values(TurnReport {
            outcome,
            progress: self.method.progress(),
            // Only a process that is alone can have met an error here, so none is left waiting.
            rows: rows.map_err(RunError::Store)?,
            is_cancelled: (driver.is_cancelled)(),
        });
        driver.decide(|| self.next_command(reports, last_turn).map_err(RunError::Store))
    }

    fn next_command(
        &mut self,
        reports: Vec<TurnReport<M::Failure>>,
        last_turn: Option<(Instant, Duration)>,
    ) -> Result<Command<M::Failure>, S::Error> {
        let (mut failures, mut has_started, mut is_cancelled) = (Vec::new(), true, false);
        for report in reports {
            update(&mut self.progress, &report.progress);
            for (stream, rows) in report.rows {
                self.begin()?.append(stream, &rows)?;
            }
            has_started &= report.outcome.map_err(|failure| failures.push(failure)) == Ok(true);
            is_cancelled |= report.is_cancelled;
        }
        if let Some(failure) = self.first_failure(failures) {
            return Ok(Command::Fail(failure));
        }
        let Some((began, turn)) = last_turn else {
            if has_started && M::START_TESTS_MODEL {
                self.begin()?;
            }
            return Ok(if has_started {
                Command::Work(self.next_turn(Duration::ZERO))
            } else {
                Command::GiveUp
            });
        };
        (self.driver.notify)(RunEvent::Progress(&self.progress));
        let RunLimits { checkpoint_every, deadline, .. } = self.driver.limits;
        let steps = self.progress.iter().map(|stream| stream.steps).min().unwrap_or(0);
        let stops = [
            (Stop::Cancelled, is_cancelled),
            (Stop::Deadline, deadline.is_some_and(|deadline| Instant::now() >= deadline)),
            (Stop::StopAfter, steps >= self.goal),
        ];
        let stop = stops.into_iter().find_map(|(stop, holds)| holds.then_some(stop));
        Ok(match stop.is_some() || self.saved_at.elapsed() >= checkpoint_every {
            true => Command::Save(steps, stop),
            false => Command::Work(self.next_turn(began.elapsed().saturating_sub(turn))),
        })
    }

    /// `wait` is what the last change of turns took.
    fn next_turn(&self, wait: Duration) -> Duration {
        let RunLimits { checkpoint_every, deadline, .. } = self.driver.limits;
        let to_deadline = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let due = checkpoint_every.saturating_sub(self.saved_at.elapsed());
        let due = due.min(to_deadline.unwrap_or(Duration::MAX));
        match self.driver.world.size() {
            1 => due,
            _ => (wait * WORK_PER_WAIT).clamp(TURNS[0], TURNS[1]).min(due).max(SHORTEST_TURN),
        }
    }

    fn begin(&mut self) -> Result<&mut S, S::Error> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.store.begin()?;
        }
        Ok(self.store)
    }

    fn save(&mut self, seconds: f64) -> Fallible<(), M, S> {
        let (driver, mut state) = (self.driver, None);
        let failure = match self.method.save() {
            Err(failure) if !failure.is_due_to_model() => return Err(RunError::Method(failure)),
            saved => saved.map(|saved| state = saved).err(),
        };
        let failures = driver.world.gather_values(failure);
        let failure = driver.decide(|| {
            if let Some(failure) = self.first_failure(failures.into_iter().flatten()) {
                return Ok(Some(failure));
            }
            let checkpoint =
                Checkpoint { seconds, state: state.expect("process 0 gets the state") };
            self.begin().and_then(|store| store.save(checkpoint)).map_err(RunError::Store)?;
            self.saved_at = Instant::now();
            Ok(None)
        })?;
        failure.map_or(Ok(()), |failure| Err(RunError::Method(failure)))
    }

    /// The failure to report, if there is any. The store hears of it.
    fn first_failure(&mut self, all: impl IntoIterator<Item = M::Failure>) -> Option<M::Failure> {
        all.into_iter()
            .min_by_key(Failure::stream)
            .inspect(|first| self.store.abandon(first.to_string()))
    }
}

fn update(all: &mut Vec<Progress>, some: &[Progress]) {
    for one in some {
        all.resize(all.len().max(one.stream + 1), Progress::default());
        all[one.stream] = one.clone();
    }
}
