//! An elastic run is a series of *epochs*, each of which resumes the last on its own number of
//! processes. The caller launches those processes, and carries the plan from one epoch to the next.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use forge_front::deep_stack::on_deep_stack;
use forge_inference::driver::RunOutcome;
use forge_runtime::cluster::{self, OwnedRange, Timed, World};
use serde::{Deserialize, Serialize};

use super::{Destination, FitOptions, FitOutcome, Fitting, Policy, Stop};
use crate::data::DataSource;
use crate::store::{HandOver, IfExists};
use crate::{Error, Observer, Program};

/// One epoch, with all that decides the later ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EpochPlan {
    pub processes: usize,
    /// The step at which the epoch ends.
    until: u64,
    every: u64,
    policy: Policy,
    pub folder: PathBuf,
    /// Whether an earlier epoch has taken the folder.
    pub is_resumed: bool,
    /// What the last epoch's processes held between them.
    held: Vec<OwnedRange>,
    deadline: Option<SystemTime>,
}

impl EpochPlan {
    /// Each epoch takes `every` steps.
    pub fn first(
        policy: Policy,
        every: u64,
        folder: PathBuf,
        time_limit: Option<Duration>,
    ) -> Self {
        let deadline = time_limit.and_then(|limit| SystemTime::now().checked_add(limit));
        let (processes, held) = (policy.first(), Vec::new());
        EpochPlan {
            processes,
            until: every,
            every,
            policy,
            folder,
            is_resumed: false,
            held,
            deadline,
        }
    }

    /// `computing` is the share of this epoch's time that did not go to waiting.
    fn next(mut self, steps: u64, computing: f64) -> EpochPlan {
        // A resumed run may have been past this epoch already, and then has done nothing in it.
        if steps == self.until {
            self.processes = self.policy.next(self.processes, computing);
        }
        let until = (steps / self.every + 1).saturating_mul(self.every);
        EpochPlan { until, is_resumed: true, ..self }
    }
}

/// Like [`fit`](super::fit), for one epoch. It also gives the plan of the next, if the run goes on.
/// With a `hand_over`, the checkpoint stays in memory.
pub fn fit_epoch(
    program: &Program,
    data: &DataSource,
    mut options: FitOptions,
    plan: &EpochPlan,
    hand_over: Option<&HandOver>,
    observer: &dyn Observer,
) -> Result<(FitOutcome, Option<EpochPlan>), Error> {
    let size = options.job.world.size();
    if size != plan.processes {
        return Err(Error::with_help(
            format!("this epoch needs {} processes, and its world has {size}", plan.processes),
            "Unset FORGE_MPI=off, and use a ⟨launcher⟩ that takes -n.",
        ));
    }
    let world = &Timed::new(options.job.world.split(0));
    let if_exists = match options.destination {
        _ if plan.is_resumed => IfExists::Resume,
        Destination::Folder(_, if_exists) => if_exists,
        _ => IfExists::Refuse,
    };
    options.destination = Destination::Folder(plan.folder.clone(), if_exists);
    let last_step = options.limits.stop_after.unwrap_or(u64::MAX);
    options.limits.stop_after = Some(last_step.min(plan.until));
    let left = plan.deadline.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default());
    options.limits.deadline = left.and_then(|left| Instant::now().checked_add(left));
    let options = &FitOptions { job: crate::Job { world, ..options.job }, ..options };

    let (outcome, epoch) = on_deep_stack(|| {
        let began = Cell::new((Instant::now(), Duration::ZERO));
        let epoch = Epoch { world, hand_over, held: plan.held.clone().into(), began };
        let outcome = Fitting { program, data, options, observer, epoch: Some(&epoch) }.fit();
        outcome.map(|outcome| (outcome, epoch))
    })??;
    let steps = match outcome {
        RunOutcome::Stopped { reason: Stop::StopAfter, steps } if plan.until < last_step => steps,
        _ => return Ok((outcome, None)),
    };
    let computing = epoch.share_of_computing();
    let next = EpochPlan { held: epoch.held.take(), ..plan.clone() }.next(steps, computing);
    observer.status(format_args!(
        "after {steps}: {:.0}% of the time went to computing; processes: {size} → {}",
        100.0 * computing,
        next.processes
    ));
    Ok((outcome, Some(next)))
}

/// An epoch under way. Every process calls each of its methods.
pub(super) struct Epoch<'a> {
    world: &'a Timed,
    pub hand_over: Option<&'a HandOver>,
    held: RefCell<Vec<OwnedRange>>,
    /// When the work began, and how long this process had waited by then.
    began: Cell<(Instant, Duration)>,
}

impl Epoch<'_> {
    /// Verifies that each process group of this size holds every row once, and that those are what
    /// the last epoch held. Then it begins.
    pub fn verify_rows(
        &self,
        group: usize,
        own: &[OwnedRange],
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let fail = |fault: String| Error::of(format!("after a change of processes, {fault}"));
        let held = cluster::check_ownership(self.world, group, own).map_err(|axis| {
            fail(format!("they do not hold each of {axis} exactly once, so forge has a bug"))
        })?;
        let earlier = self.held.replace(held.clone());
        if let Some((whole, _)) = held.iter().zip(&earlier).find(|(now, then)| now != then) {
            return Err(fail(format!("the values along {} are not what they were", whole.axis)));
        }
        self.begin(&held, observer);
        Ok(())
    }

    /// Reports what has been verified, and starts the clock.
    pub fn begin(&self, held: &[OwnedRange], observer: &dyn Observer) {
        for OwnedRange { axis, length, checksum, .. } in held {
            observer.status(format_args!(
                "{axis}: each of {length} is held exactly once ({checksum:016x})"
            ));
        }
        self.began.set((Instant::now(), self.world.waited()));
    }

    fn share_of_computing(&self) -> f64 {
        let (began, waited) = self.began.get();
        let waiting = (self.world.waited() - waited).div_duration_f64(began.elapsed());
        let all = self.world.all_gather_word(waiting.to_bits());
        1.0 - all.into_iter().map(f64::from_bits).sum::<f64>() / self.world.size() as f64
    }
}
