//! The thread pool that runs the CPU devices among which one chain's rows are shared.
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

/// The calling thread is the pool's first.
pub struct ThreadPool {
    pub(super) devices: usize,
    /// How many chains may take turns at each tile of rows.
    pub(super) lanes: usize,
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    /// Goes up when there is a new job. A null one means that the pool is shutting down.
    round: AtomicUsize,
    job: AtomicPtr<Job<'static>>,
    unfinished: AtomicUsize,
}

impl ThreadPool {
    pub fn serial() -> ThreadPool {
        ThreadPool { devices: 1, lanes: 1, shared: Arc::default(), workers: Vec::new() }
    }

    /// If the system refuses a thread, the pool makes do with fewer.
    pub fn new(devices: usize, threads: usize) -> ThreadPool {
        let mut pool = ThreadPool::serial();
        pool.devices = devices.max(1);
        for thread in 1..threads.min(devices) {
            let shared = Arc::clone(&pool.shared);
            let Ok(worker) = thread::Builder::new().spawn(move || shared.serve(thread)) else {
                break;
            };
            pool.workers.push(worker);
        }
        pool
    }

    /// Has up to `lanes` chains read the rows together.
    pub fn shared_by(mut self, lanes: usize) -> ThreadPool {
        self.lanes = lanes.max(1);
        self
    }

    /// Runs `work` on each item, with its place, and waits for all. `work` must not panic.
    pub fn each<T: Send>(&mut self, items: &mut [T], work: impl Fn(usize, &mut T) + Sync) {
        let (first, count, threads) =
            (AtomicPtr::new(items.as_mut_ptr()), items.len(), self.workers.len() + 1);
        let job = |thread: usize| {
            for place in count * thread / threads..count * (thread + 1) / threads {
                // SAFETY: the threads' ranges lie within `items`, and do not overlap.
                work(place, unsafe { &mut *first.load(Relaxed).add(place) });
            }
        };
        let job: Job = &job;
        self.post((&raw const job).cast_mut().cast());
        job(0);
        wait_until(|| self.shared.unfinished.load(Acquire) == 0, thread::yield_now);
    }

    fn post(&self, job: *mut Job<'static>) {
        self.shared.job.store(job, Relaxed);
        self.shared.unfinished.store(self.workers.len(), Relaxed);
        self.shared.round.fetch_add(1, Release);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.post(std::ptr::null_mut());
        for worker in self.workers.drain(..) {
            worker.join().expect("work does not panic");
        }
    }
}

impl Shared {
    fn serve(&self, thread: usize) {
        for round in 1.. {
            wait_until(|| self.round.load(Acquire) == round, thread::park);
            // SAFETY: `each` keeps the job alive until every worker has counted itself finished.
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
