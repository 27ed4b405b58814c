//! Runs any [`Method`] into any [`Store`], with checkpoints, cancelling and several processes.
//!
//! The processes work in *turns*. After each, they report to process 0, which stores their rows and
//! decides what all do next. So a full disk, a signal to one process or a failure of the model
//! reaches every process at the same point. A process that is alone needs no turns: its threads
//! append to the store directly, and pause only for a checkpoint.

use std::sync::{Mutex, OnceLock};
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
pub struct Limits {
    pub checkpoint_every: Duration,
    pub deadline: Option<Instant>,
    /// Counted from the start of the run.
    pub stop_after: Option<u64>,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { checkpoint_every: Duration::from_secs(60), deadline: None, stop_after: None }
    }
}

/// What process 0 hears of a run in progress.
#[derive(Clone, Copy, Debug)]
pub enum RunEvent<'a> {
    /// It goes on from a checkpoint, in which every stream has at least this many steps.
    Resumed(u64),
    /// Sent many times a second, with an entry for each stream.
    Progress(&'a [Progress]),
    /// The last checkpoint is saved. What is left, resuming would do too.
    Summarising,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome<T> {
    /// Only process 0 has the results.
    Finished(Option<T>),
    /// There is a checkpoint, in which every stream has at least this many steps.
    Stopped { reason: Stop, steps: u64 },
}

impl<T> Outcome<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Outcome<U> {
        match self {
            Outcome::Finished(results) => Outcome::Finished(results.map(convert)),
            Outcome::Stopped { reason, steps } => Outcome::Stopped { reason, steps },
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
    pub limits: Limits,
    pub notify: &'a dyn Fn(RunEvent),
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// What a process tells process 0 after its start and after each turn.
#[derive(Serialize, Deserialize)]
struct Report<F> {
    outcome: Result<bool, F>,
    progress: Vec<Progress>,
    rows: Vec<(usize, Vec<u64>)>,
    is_cancelled: bool,
}

/// What process 0 decides.
#[derive(Serialize, Deserialize)]
enum Order<F> {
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
    ) -> Fallible<Outcome<S::Results>, M, S> {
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
        let mut run = Run {
            driver: self,
            method,
            store,
            goal: all.min(self.limits.stop_after.unwrap_or(u64::MAX)),
            has_begun: false,
            progress: Vec::new(),
            saved_at: Instant::now(),
        };
        let (mut order, working) =
            (run.confer(started, Recorded::default(), None)?, Instant::now());
        loop {
            order = match order {
                Order::Work(turn) => run.take_turn(turn)?,
                Order::Save(steps, stop) => {
                    run.save(earlier_seconds + working.elapsed().as_secs_f64())?;
                    match stop {
                        Some(reason) => {
                            return self.end::<M, S>(run.store, steps >= all, steps, reason);
                        }
                        None => {
                            Order::Work(self.world.broadcast_value(run.next_turn(Duration::ZERO)))
                        }
                    }
                }
                Order::GiveUp => {
                    return Ok(Outcome::Stopped { reason: Stop::CancelledBeforeStart, steps: 0 });
                }
                Order::Fail(failure) => return Err(RunError::Method(failure)),
            };
        }
    }

    fn end<M: Method, S: Store<M::Settings>>(
        &self,
        store: &mut S,
        is_finished: bool,
        steps: u64,
        reason: Stop,
    ) -> Fallible<Outcome<S::Results>, M, S> {
        if !is_finished {
            return Ok(Outcome::Stopped { reason, steps });
        }
        self.tell(RunEvent::Summarising);
        let mut results = None;
        self.decide(|| store.finish().map(|own| results = Some(own)).map_err(RunError::Store))?;
        Ok(Outcome::Finished(results))
    }

    fn tell(&self, event: RunEvent) {
        if self.world.rank() == 0 {
            (self.notify)(event);
        }
    }

    /// What process 0 comes up with, for all.
    fn decide<T: Serialize + DeserializeOwned, F, E>(
        &self,
        work: impl FnOnce() -> Result<T, RunError<F, E>>,
    ) -> Result<T, RunError<F, E>> {
        let (value, error) = match (self.world.rank() == 0).then(work) {
            Some(Ok(value)) => (Some(value), None),
            outcome => (None, outcome.and_then(Result::err)),
        };
        self.world.broadcast_value(value).ok_or(error.unwrap_or(RunError::Elsewhere))
    }
}

/// What became of the rows of one turn.
struct Recorded<E> {
    /// Those that wait for process 0, or for its store to begin.
    waiting: Mutex<Vec<(usize, Vec<u64>)>>,
    error: OnceLock<Mutex<E>>,
}

impl<E> Default for Recorded<E> {
    fn default() -> Self {
        Recorded { waiting: Mutex::default(), error: OnceLock::new() }
    }
}

const UNPOISONED: &str = "nothing panics while it holds the lock";

struct Run<'a, M, S> {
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

impl<M: Method, S: Store<M::Settings>> Run<'_, M, S> {
    fn take_turn(&mut self, turn: Duration) -> Fallible<Order<M::Failure>, M, S> {
        let (driver, began, recorded) = (self.driver, Instant::now(), Recorded::default());
        let is_alone = driver.world.size() == 1;
        let direct = (is_alone && self.has_begun).then_some(&*self.store);
        let record = |stream: usize, rows: &[u64]| match direct {
            Some(store) => {
                drop(store.append(stream, rows).map_err(|e| recorded.error.set(e.into())))
            }
            None => recorded.waiting.lock().expect(UNPOISONED).push((stream, rows.into())),
        };
        let mut should_pause = |own: &[Progress]| {
            if driver.world.rank() == 0 && !own.is_empty() {
                update(&mut self.progress, own);
                (driver.notify)(RunEvent::Progress(&self.progress));
            }
            let must_begin = is_alone && !recorded.waiting.lock().expect(UNPOISONED).is_empty();
            let has_failed = recorded.error.get().is_some();
            must_begin || has_failed || began.elapsed() >= turn || (driver.is_cancelled)()
        };
        let outcome = self.method.advance(self.goal, &record, &mut should_pause);
        self.confer(outcome.map(|()| true), recorded, Some((began, turn)))
    }

    /// `last_turn` is when that began and how long it was meant to be, unless this follows the start.
    fn confer(
        &mut self,
        outcome: Result<bool, M::Failure>,
        recorded: Recorded<S::Error>,
        last_turn: Option<(Instant, Duration)>,
    ) -> Fallible<Order<M::Failure>, M, S> {
        let outcome = match outcome {
            Err(failure) if !failure.is_due_to_model() => return Err(RunError::Method(failure)),
            outcome => outcome,
        };
        let driver = self.driver;
        let reports = driver.world.gather_values(Report {
            outcome,
            progress: self.method.progress(),
            rows: recorded.waiting.into_inner().expect(UNPOISONED),
            is_cancelled: (driver.is_cancelled)(),
        });
        driver.decide(|| match recorded.error.into_inner() {
            Some(error) => Err(RunError::Store(error.into_inner().expect(UNPOISONED))),
            None => self.next_order(reports, last_turn).map_err(RunError::Store),
        })
    }

    fn next_order(
        &mut self,
        reports: Vec<Report<M::Failure>>,
        last_turn: Option<(Instant, Duration)>,
    ) -> Result<Order<M::Failure>, S::Error> {
        let (mut failures, mut has_started, mut is_cancelled) = (Vec::new(), true, false);
        for report in reports {
            update(&mut self.progress, &report.progress);
            for (stream, rows) in report.rows {
                self.begin()?.append(stream, &rows)?;
            }
            has_started &= report.outcome.map_err(|failure| failures.push(failure)) == Ok(true);
            is_cancelled |= report.is_cancelled;
        }
        if let Some(failure) = failures.into_iter().min_by_key(Failure::stream) {
            self.store.abandon(failure.to_string());
            return Ok(Order::Fail(failure));
        }
        let Some((began, turn)) = last_turn else {
            if has_started && M::START_TESTS_MODEL {
                self.begin()?;
            }
            return Ok(if has_started {
                Order::Work(self.next_turn(Duration::ZERO))
            } else {
                Order::GiveUp
            });
        };
        (self.driver.notify)(RunEvent::Progress(&self.progress));
        let Limits { checkpoint_every, deadline, .. } = self.driver.limits;
        let steps = self.progress.iter().map(|stream| stream.steps).min().unwrap_or(0);
        let stops = [
            (Stop::Cancelled, is_cancelled),
            (Stop::Deadline, deadline.is_some_and(|deadline| Instant::now() >= deadline)),
            (Stop::StopAfter, steps >= self.goal),
        ];
        let stop = stops.into_iter().find_map(|(stop, holds)| holds.then_some(stop));
        Ok(match stop.is_some() || self.saved_at.elapsed() >= checkpoint_every {
            true => Order::Save(steps, stop),
            false => Order::Work(self.next_turn(began.elapsed().saturating_sub(turn))),
        })
    }

    /// `wait` is what the last change of turns took.
    fn next_turn(&self, wait: Duration) -> Duration {
        let Limits { checkpoint_every, deadline, .. } = self.driver.limits;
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
        let (driver, state) = (self.driver, self.method.save());
        driver.decide(|| {
            let state = state.map_err(RunError::Method)?.expect("process 0 gets the state");
            let saved = self.begin().and_then(|store| store.save(Checkpoint { seconds, state }));
            self.saved_at = Instant::now();
            saved.map_err(RunError::Store)
        })
    }
}

fn update(all: &mut Vec<Progress>, some: &[Progress]) {
    for one in some {
        all.resize(all.len().max(one.stream + 1), Progress::default());
        all[one.stream] = one.clone();
    }
}
