//! A world of threads, so that distributed code can be tested without MPI.

use std::sync::{Arc, Barrier, Mutex};

use super::World;

/// Runs `work` as each of `size` processes, and gives the results in rank order.
pub fn on_threads<T: Send>(size: usize, work: impl Fn(&dyn World) -> T + Sync) -> Vec<T> {
    let (mailboxes, work) = (Mailboxes::new(size), &work);
    std::thread::scope(|scope| {
        let ranks = (0..size).map(|rank| ThreadRank { rank, mailboxes: Arc::clone(&mailboxes) });
        let threads: Vec<_> = ranks.map(|rank| scope.spawn(move || work(&rank))).collect();
        threads.into_iter().map(|thread| thread.join().expect("the work does not panic")).collect()
    })
}

struct ThreadRank {
    rank: usize,
    mailboxes: Arc<Mailboxes>,
}

struct Mailboxes {
    barrier: Barrier,
    bytes: Mutex<Vec<Vec<u8>>>,
    splits: Mutex<Vec<Option<Arc<Mailboxes>>>>,
}

impl Mailboxes {
    fn new(size: usize) -> Arc<Mailboxes> {
        Arc::new(Mailboxes {
            barrier: Barrier::new(size),
            bytes: Mutex::new(vec![Vec::new(); size]),
            splits: Mutex::new(vec![None; size]),
        })
    }
}

impl ThreadRank {
    /// An all-gather through shared memory.
    fn exchange<T: Clone>(&self, items: &Mutex<Vec<T>>, mine: T) -> Vec<T> {
        let items = || items.lock().expect("no thread panics with the lock");
        items()[self.rank] = mine;
        self.mailboxes.barrier.wait();
        let all = items().clone();
        self.mailboxes.barrier.wait();
        all
    }

    fn share(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        self.exchange(&self.mailboxes.bytes, mine.to_vec())
    }
}

impl World for ThreadRank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.mailboxes.bytes.lock().expect("no thread panics with the lock").len()
    }

    fn all_gather(&self, mine: &[u64], counts: &[usize], all: &mut [u64]) {
        assert_eq!(mine.len(), counts[self.rank]);
        let bytes = self.share(bytemuck::cast_slice(mine)).concat();
        bytemuck::cast_slice_mut(all).copy_from_slice(&bytes);
    }

    fn gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        Some(self.share(mine)).filter(|_| self.rank == 0).unwrap_or_default()
    }

    fn broadcast(&self, root: usize, bytes: Vec<u8>) -> Vec<u8> {
        self.share(&bytes).swap_remove(root)
    }

    fn split(&self, group: usize) -> Box<dyn World> {
        let groups = self.share(&group.to_le_bytes());
        let peers: Vec<usize> =
            (0..groups.len()).filter(|&rank| groups[rank] == groups[self.rank]).collect();
        let offered = self.exchange(&self.mailboxes.splits, Some(Mailboxes::new(peers.len())));
        let mailboxes = offered[peers[0]].clone().expect("every thread offers mailboxes");
        Box::new(ThreadRank { rank: peers.partition_point(|&peer| peer < self.rank), mailboxes })
    }
}
