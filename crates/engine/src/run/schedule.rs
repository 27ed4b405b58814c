//! Which thread runs which chain. Draws never depend on it.
//!
//! Chains wait in one queue and run for a turn each, so all of them advance together and no thread
//! is idle while a chain waits.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use super::job::{Device, Job, Plan};
use super::{Error, Progress};

pub const TURN: Duration = Duration::from_millis(20);

/// Generated code keeps its temporaries on the stack.
const STACK_BYTES: usize = 16 << 20;

struct Queue<'a> {
    waiting: VecDeque<&'a mut Job>,
    progress: Vec<Progress>,
    failure: Option<Error>,
}

struct Round<'a> {
    queue: Mutex<Queue<'a>>,
    turn: AtomicU64,
    paused: AtomicBool,
}

/// Runs the jobs to the plan's goal, or until `should_pause`, which is asked after every turn.
/// A pause takes effect within one gradient and loses nothing.
pub fn run(
    jobs: &mut [Job],
    plan: &Plan,
    devices: &mut [Device],
    mut should_pause: impl FnMut(&[Progress]) -> bool,
) -> Result<(), Error> {
    let mut progress = vec![Progress::default(); plan.settings.chains];
    jobs.iter().for_each(|job| progress[job.index] = job.progress());
    // Those behind go first, or frequent pauses would starve the back of the queue.
    let mut waiting: Vec<_> = jobs.iter_mut().collect();
    waiting.sort_by_key(|job| job.iteration());
    let queue = Mutex::new(Queue { waiting: waiting.into(), progress, failure: None });
    let round = &Round { queue, turn: AtomicU64::new(0), paused: AtomicBool::new(false) };
    thread::scope(|scope| {
        // Nothing is sent: the channel closes when the last thread ends.
        let (working, all_ended) = mpsc::channel::<()>();
        for device in devices {
            let working = working.clone();
            let spawned =
                thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                    round.work(plan, device);
                    drop(working);
                });
            if let Err(cause) = spawned {
                round.fail(Error::Thread(cause));
                break;
            }
        }
        drop(working);
        while all_ended.recv_timeout(TURN) == Err(RecvTimeoutError::Timeout) {
            let progress = round.queue().progress.clone();
            round.paused.fetch_or(should_pause(&progress), Relaxed);
            round.turn.fetch_add(1, Relaxed);
        }
    });
    round.queue().failure.take().map_or(Ok(()), Err)
}

impl<'a> Round<'a> {
    fn queue(&self) -> MutexGuard<'_, Queue<'a>> {
        self.queue.lock().expect("nothing panics while it holds the queue")
    }

    fn work(&self, plan: &Plan, device: &mut Device) {
        let lanes = device.lanes();
        let take = |queue: &mut Queue<'a>| -> Vec<&'a mut Job> {
            queue.waiting.drain(..lanes.min(queue.waiting.len())).collect()
        };
        let mut jobs = take(&mut self.queue());
        while !jobs.is_empty() {
            let turn = self.turn.load(Relaxed);
            if let Err(error) =
                Job::advance(&mut jobs, plan, device, || self.turn.load(Relaxed) != turn)
            {
                return self.fail(error);
            }
            let mut queue = self.queue();
            for job in jobs {
                queue.progress[job.index] = job.progress();
                if job.iteration() < plan.goal {
                    queue.waiting.push_back(job);
                }
            }
            jobs = if self.paused.load(Relaxed) { Vec::new() } else { take(&mut queue) };
        }
    }

    fn fail(&self, error: Error) {
        self.queue().failure.get_or_insert(error);
        self.paused.store(true, Relaxed);
        self.turn.fetch_add(1, Relaxed);
    }
}
