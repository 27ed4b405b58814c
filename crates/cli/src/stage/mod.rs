//! The stages of an elastic run, each on its own number of processes.

mod course;
mod policy;

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

pub use course::{Course, News, Role};
use forge_engine::Error;
use forge_engine::run::Stop;
use forge_runtime::cluster::{self, OwnedRange, Timed, World};
pub use policy::{Bounds, Policy};

use super::voice::note;

/// A checkpoint that passes from one stage to the next in memory.
pub type HandOver = Cell<Option<Vec<u8>>>;

/// What a run has to do with its stage.
pub struct Stage<'a> {
    world: &'a Timed,
    course: RefCell<Course>,
    pub hand_over: Option<&'a HandOver>,
    /// Why no other stage follows, even if this one reaches its end.
    last_by: Option<Stop>,
    /// When the work began, and how long this process had waited by then.
    began: Cell<(Instant, Duration)>,
    paused_at: Cell<Option<u64>>,
}

impl<'a> Stage<'a> {
    pub fn new(
        world: &'a Timed,
        course: Course,
        hand_over: Option<&'a HandOver>,
        last_by: Option<Stop>,
    ) -> Self {
        let (began, paused_at) = (Cell::new((Instant::now(), Duration::ZERO)), Cell::default());
        Stage { world, course: course.into(), hand_over, last_by, began, paused_at }
    }

    /// Verifies that each `crew` of processes holds everything once, and that it is what the last
    /// stage held. Every process calls it.
    pub fn verify(&self, crew: usize, holdings: &[OwnedRange]) -> Result<Vec<OwnedRange>, Error> {
        let fail = |fault: String| Error::of(format!("after a change of processes, {fault}"));
        let held = cluster::check_ownership(self.world, crew, holdings).map_err(|axis| {
            fail(format!("they do not hold each of {axis} exactly once, so forge has a bug"))
        })?;
        let earlier = std::mem::replace(&mut self.course.borrow_mut().held, held.clone());
        if let Some((whole, _)) = held.iter().zip(&earlier).find(|(now, then)| now != then) {
            return Err(fail(format!("the values along {} are not what they were", whole.axis)));
        }
        Ok(held)
    }

    /// Every process calls it just before the work, with what has been verified.
    pub fn begin(&self, held: &[OwnedRange]) {
        for OwnedRange { axis, length, checksum, .. } in held {
            note(format_args!("{axis}: each of {length} is held exactly once ({checksum:016x})"));
        }
        self.began.set((Instant::now(), self.world.waited()));
    }

    /// On process 0, takes note of a stop. Gives its real reason, or none for a pause between stages.
    pub fn stopped(&self, reason: Stop, iteration: u64) -> Option<Stop> {
        let reason = if reason == Stop::StopAfter { self.last_by } else { Some(reason) };
        self.paused_at.set(reason.is_none().then_some(iteration));
        reason
    }

    /// On process 0, the stage that follows this one, if one does. Every process calls it.
    pub fn next(&self) -> Option<Course> {
        let (began, waited) = self.began.get();
        let waiting = (self.world.waited() - waited).div_duration_f64(began.elapsed());
        let (size, all) = (self.world.size(), self.world.all_gather_word(waiting.to_bits()));
        let computing = 1.0 - all.into_iter().map(f64::from_bits).sum::<f64>() / size as f64;
        let iteration = self.paused_at.get()?;
        let next = self.course.borrow().next(iteration, computing);
        note(format_args!(
            "after {iteration}: {:.0}% of the time went to computing; processes: {size} → {}",
            100.0 * computing,
            next.processes
        ));
        Some(next)
    }
}
