//! Threads with room for the compiler's recursion.

use std::cell::Cell;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::{io, panic};

/// The compiler recurses over the model, which may be thousands of statements deep.
const STACK_BYTES: usize = 1 << 28;

thread_local! {
    static IS_DEEP: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on a thread with a deep stack: the current one if it has that, or else a new one.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    if IS_DEEP.get() { Ok(work()) } else { thread::scope(|scope| spawn(scope, work).map(join)) }
}

/// Runs `work` on each share, each on a deep stack of its own. The results keep their order.
pub fn in_parallel<S: Send, T: Send>(
    shares: impl Iterator<Item = S>,
    work: impl Fn(S) -> T + Sync,
) -> io::Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let workers = shares.map(|share| spawn(scope, move || work(share)));
        Ok(workers.collect::<io::Result<Vec<_>>>()?.into_iter().map(join).collect())
    })
}

fn spawn<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    work: impl FnOnce() -> T + Send + 's,
) -> io::Result<ScopedJoinHandle<'s, T>> {
    let spawned = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
        IS_DEEP.set(true);
        work()
    });
    spawned.map_err(|cause| io::Error::other(format!("no room for a thread's stack: {cause}")))
}

fn join<T>(worker: ScopedJoinHandle<T>) -> T {
    worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
}
