//! A world that keeps the time spent in it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::World;

pub struct Timed {
    inner: Box<dyn World>,
    nanoseconds: Arc<AtomicU64>,
}

impl Timed {
    pub fn new(inner: Box<dyn World>) -> Self {
        Self { inner, nanoseconds: Arc::default() }
    }

    /// How long this process has spent in collectives, those of worlds split from this one included.
    pub fn waited(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }

    fn time<T>(&self, collective: impl FnOnce(&dyn World) -> T) -> T {
        let began = Instant::now();
        let result = collective(&*self.inner);
        self.nanoseconds.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
        result
    }
}

impl World for Timed {
    fn rank(&self) -> usize {
        self.inner.rank()
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn all_gather(&self, mine: &[u64], counts: &[usize], all: &mut [u64]) {
        self.time(|world| world.all_gather(mine, counts, all));
    }

    fn gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        self.time(|world| world.gather(mine))
    }

    fn broadcast(&self, root: usize, bytes: Vec<u8>) -> Vec<u8> {
        self.time(|world| world.broadcast(root, bytes))
    }

    fn split(&self, group: usize) -> Box<dyn World> {
        let inner = self.time(|world| world.split(group));
        Box::new(Timed { inner, nanoseconds: Arc::clone(&self.nanoseconds) })
    }
}
