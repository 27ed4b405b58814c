//! The processes of one job, and the few collective operations that forge needs between them.

mod error;
mod job;
mod launcher;
mod manual;
mod mpi;
mod node;
mod ownership;
mod spawner;
mod threads;
mod timed;
mod values;
mod watchdog;

pub use error::Error;
use error::Result;
pub use job::{MpiJob, Supervision};
pub use launcher::Launcher;
pub use manual::{ManualLaunch, Secret};
pub use node::{NodeResources, NodeShare};
pub use ownership::{OwnedRange, check_ownership};
pub use spawner::Spawner;
pub use threads::on_threads;
pub use timed::Timed;
pub use values::{decode, encode};

/// Ends the process at once. Exit handlers are skipped, since MPI's may wait for lost peers.
pub fn exit(status: u8) -> ! {
    // SAFETY: it does not return.
    unsafe { libc::_exit(status.into()) }
}

/// A set of processes. All of them make the same calls in the same order, one at a time.
///
/// No operation returns an error: where one fails, a peer is lost, and the job ends with a message.
pub trait World: Send + Sync {
    /// From 0.
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Fills `all` with each process's words in rank order. Process `r` gives `counts[r]` of them.
    fn all_gather(&self, mine: &[u64], counts: &[usize], all: &mut [u64]);

    /// Equally many words from each process, in rank order.
    fn all_gather_equal(&self, mine: &[u64]) -> Vec<u64> {
        let mut all = vec![0; mine.len() * self.size()];
        self.all_gather(mine, &vec![mine.len(); self.size()], &mut all);
        all
    }

    fn all_gather_word(&self, mine: u64) -> Vec<u64> {
        self.all_gather_equal(&[mine])
    }

    /// Fills every process's `words` with the first of those that `holder` has as `mine`.
    fn broadcast_words(&self, holder: usize, mine: &[u64], words: &mut [u64]) {
        let mut counts = vec![0; self.size()];
        counts[holder] = words.len();
        self.all_gather(&mine[..counts[self.rank()]], &counts, words);
    }

    /// Gives process 0 each process's bytes in rank order, and the others nothing.
    fn gather(&self, mine: &[u8]) -> Vec<Vec<u8>>;

    /// Gives every process the bytes of `root`. What the others pass is ignored.
    fn broadcast(&self, root: usize, bytes: Vec<u8>) -> Vec<u8>;

    /// The processes that pass the same `group`, in their order here.
    fn split(&self, group: usize) -> Box<dyn World>;
}

/// A job of one process.
pub struct SingleProcess;

impl World for SingleProcess {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn all_gather(&self, mine: &[u64], _: &[usize], all: &mut [u64]) {
        all.copy_from_slice(mine);
    }

    fn gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        vec![mine.to_vec()]
    }

    fn broadcast(&self, _: usize, bytes: Vec<u8>) -> Vec<u8> {
        bytes
    }

    fn split(&self, _: usize) -> Box<dyn World> {
        Box::new(SingleProcess)
    }
}
