//! Which thread runs which chain. Draws never depend on it.
//!
//! Chains wait in one queue and run for a time slice each, so all of them advance together and no thread
//! is idle while a chain waits.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use super::task::{ChainTask, ChainWorker, Plan};
use super::{NutsFailure, Result};
use crate::method::Progress;

const TIME_SLICE: Duration = Duration::from_millis(20);

/// Generated code keeps its temporaries on the stack.
const STACK_BYTES: usize = 16 << 20;

struct Queue<'a> {
    waiting: VecDeque<&'a mut ChainTask>,
    /// Since `should_pause` was last asked.
    progress: Vec<Progress>,
    failure: Option<NutsFailure>,
}

struct Round<'a> {
    queue: Mutex<Queue<'a>>,
    slice: AtomicU64,
    paused: AtomicBool,
}

/// Runs the tasks to the plan's goal, or until `should_pause`, which is asked after every slice.
/// A pause takes effect within one gradient and loses nothing.
pub fn run(
    tasks: &mut [ChainTask],
    plan: &Plan,
    workers: &mut [ChainWorker],
    mut should_pause: impl FnMut(&[Progress]) -> bool,
) -> Result<()> {
    // Those behind go first, or frequent pauses would starve the back of the queue.
    let mut waiting: Vec<_> = tasks.iter_mut().collect();
    waiting.sort_by_key(|task| task.iteration());
    let queue = Mutex::new(Queue { waiting: waiting.into(), progress: Vec::new(), failure: None });
    let round = &Round { queue, slice: AtomicU64::new(0), paused: AtomicBool::new(false) };
    thread::scope(|scope| {
        // Nothing is sent: the channel closes when the last thread ends.
        let (working, all_ended) = mpsc::channel::<()>();
        for worker in workers {
            let working = working.clone();
            let spawned =
                thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                    round.work(plan, worker);
                    drop(working);
                });
            if let Err(cause) = spawned {
                round.fail(NutsFailure::Thread(cause.to_string()));
                break;
            }
        }
        drop(working);
        while all_ended.recv_timeout(TIME_SLICE) == Err(RecvTimeoutError::Timeout) {
            let progress = std::mem::take(&mut round.queue().progress);
            round.paused.fetch_or(should_pause(&progress), Relaxed);
            round.slice.fetch_add(1, Relaxed);
        }
    });
    round.queue().failure.take().map_or(Ok(()), Err)
}

impl<'a> Round<'a> {
    fn queue(&self) -> MutexGuard<'_, Queue<'a>> {
        self.queue.lock().expect("nothing panics while it holds the queue")
    }

    fn work(&self, plan: &Plan, worker: &mut ChainWorker) {
        let lanes = worker.lanes();
        let take = |queue: &mut Queue<'a>| -> Vec<&'a mut ChainTask> {
            queue.waiting.drain(..lanes.min(queue.waiting.len())).collect()
        };
        let mut tasks = take(&mut self.queue());
        while !tasks.is_empty() {
            let slice = self.slice.load(Relaxed);
            if let Err(error) =
                ChainTask::advance(&mut tasks, plan, worker, || self.slice.load(Relaxed) != slice)
            {
                return self.fail(error);
            }
            let mut queue = self.queue();
            for task in tasks {
                queue.progress.push(task.progress(plan.settings));
                if task.iteration() < plan.goal {
                    queue.waiting.push_back(task);
                }
            }
            tasks = if self.paused.load(Relaxed) { Vec::new() } else { take(&mut queue) };
        }
    }

    fn fail(&self, error: NutsFailure) {
        self.queue().failure.get_or_insert(error);
        self.paused.store(true, Relaxed);
        self.slice.fetch_add(1, Relaxed);
    }
}
