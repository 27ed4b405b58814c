//! The devices that share one chain's rows.
//!
//! A gradient may take microseconds, so waiting threads spin before they sleep. There are never
//! more threads than the caller has cores for: with more devices than that, a thread takes several.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::thread::{self, JoinHandle};

/// How often to poll before offering the core to another thread, and before sleeping.
const SPINS: u32 = 2_000;
const YIELDS: u32 = 2_000;

/// Takes a thread's number.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// The calling thread is the team's first.
pub struct Team {
    devices: usize,
    /// How many chains may take turns at each tile of rows.
    pub(super) lanes: usize,
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Board {
    /// Goes up when there is a new job. A null one means that the team is breaking up.
    round: AtomicUsize,
    job: AtomicPtr<Job<'static>>,
    unfinished: AtomicUsize,
}

impl Team {
    pub fn solo() -> Team {
        Team { devices: 1, lanes: 1, board: Arc::default(), helpers: Vec::new() }
    }

    /// If the system refuses a thread, the team makes do with fewer.
    pub fn new(devices: usize, threads: usize) -> Team {
        let mut team = Team::solo();
        team.devices = devices.max(1);
        for thread in 1..threads.min(devices) {
            let board = Arc::clone(&team.board);
            let Ok(helper) = thread::Builder::new().spawn(move || board.serve(thread)) else {
                break;
            };
            team.helpers.push(helper);
        }
        team
    }

    /// Has up to `lanes` chains read the rows together.
    pub fn shared_by(mut self, lanes: usize) -> Team {
        self.lanes = lanes.max(1);
        self
    }

    pub fn devices(&self) -> usize {
        self.devices
    }

    /// Runs `work` on each item, with its place, and waits for all. `work` must not panic.
    pub fn each<T: Send>(&mut self, items: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
        let (first, count, threads) =
            (AtomicPtr::new(items.as_mut_ptr()), items.len(), self.helpers.len() + 1);
        let job = |thread: usize| {
            for place in count * thread / threads..count * (thread + 1) / threads {
                // SAFETY: the threads' ranges lie within `items`, and do not overlap.
                work(place, unsafe { &mut *first.load(Relaxed).add(place) });
            }
        };
        let job: Job = &job;
        self.post((&raw const job).cast_mut().cast());
        job(0);
        wait_until(|| self.board.unfinished.load(Acquire) == 0, thread::yield_now);
    }

    fn post(&self, job: *mut Job<'static>) {
        self.board.job.store(job, Relaxed);
        self.board.unfinished.store(self.helpers.len(), Relaxed);
        self.board.round.fetch_add(1, Release);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.post(std::ptr::null_mut());
        for helper in self.helpers.drain(..) {
            helper.join().expect("work does not panic");
        }
    }
}

impl Board {
    fn serve(&self, thread: usize) {
        for round in 1.. {
            wait_until(|| self.round.load(Acquire) == round, thread::park);
            // SAFETY: `each` keeps the job alive until every helper has counted itself finished.
            let Some(job) = (unsafe { self.job.load(Relaxed).as_ref() }) else { return };
            job(thread);
            self.unfinished.fetch_sub(1, Release);
        }
    }
}

fn wait_until(is_ready: impl Fn() -> bool, rest: fn()) {
    let mut polls = 0u32;
    while !is_ready() {
        match polls {
            ..SPINS => std::hint::spin_loop(),
            _ if polls < SPINS + YIELDS => thread::yield_now(),
            _ => rest(),
        }
        polls = polls.saturating_add(1);
    }
}
