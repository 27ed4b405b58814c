//! Work on several threads, each with room for the compiler's recursion.

use std::{io, panic, thread};

use crate::compile::STACK_BYTES;

/// Gives each share a thread, and the results in order.
pub fn in_parallel<S: Send, T: Send>(
    shares: impl Iterator<Item = S>,
    work: impl Fn(S) -> T + Sync,
) -> io::Result<Vec<T>> {
    let work = &work;
    thread::scope(|scope| {
        let spawn = |share| {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || work(share))
        };
        let workers: Vec<_> = shares.map(spawn).collect::<Result<_, _>>()?;
        let results = workers.into_iter().map(|worker| worker.join());
        Ok(results
            .map(|result| result.unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect())
    })
}
