//! How the processes on one node share out its cores and GPUs.

use std::num::NonZeroUsize;
use std::ops::Range;

use super::World;

/// A process's place among those that can use the same cores, or the same GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Portion {
    pub place: usize,
    pub among: usize,
}

impl Portion {
    pub const WHOLE: Portion = Portion { place: 0, among: 1 };

    /// This process's run of `count` things. If they are too few, processes take them in turn.
    pub fn of(self, count: usize) -> Range<usize> {
        match count {
            0 => 0..0,
            _ if count < self.among => self.place % count..self.place % count + 1,
            _ => self.place * count / self.among..(self.place + 1) * count / self.among,
        }
    }

    /// `node` has the processes on this one's node. Rivals are those whose bit sets meet.
    fn with_rivals(node: &dyn World, mine: &[u64], meet: fn(&[u64], &[u64]) -> bool) -> Portion {
        let all = node.as_many_from_each(mine);
        let rivals = |all: &[u64]| all.chunks(mine.len()).filter(|other| meet(mine, other)).count();
        Portion { place: rivals(&all[..mine.len() * node.rank()]), among: rivals(&all) }
    }
}

/// What a process may use of its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// Of the cores that it is bound to.
    pub cores: Portion,
    /// Of the GPUs that it can see.
    pub gpus: Portion,
}

impl Allowance {
    pub const WHOLE: Allowance = Allowance { cores: Portion::WHOLE, gpus: Portion::WHOLE };

    pub(super) fn on(node: &dyn World) -> Allowance {
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_default();
        let visible: [u64; 4] = bytemuck::cast(*blake3::hash(visible.as_bytes()).as_bytes());
        Allowance {
            cores: Portion::with_rivals(node, &affinity(), overlap),
            gpus: Portion::with_rivals(node, &visible, |mine, other| mine == other),
        }
    }

    pub fn core_count(self) -> usize {
        self.cores.of(bound_cores()).len()
    }

    pub(super) fn is_crowded(self) -> bool {
        self.cores.among > bound_cores()
    }
}

fn bound_cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

fn overlap(mine: &[u64], other: &[u64]) -> bool {
    mine.iter().zip(other).any(|(mine, other)| mine & other != 0)
}

/// A bit for each core that this thread may run on; all of them, where the system does not say.
fn affinity() -> [u64; 64] {
    let mut mask = [u64::MAX; 64];
    #[cfg(target_os = "linux")]
    // SAFETY: it writes at most the size given.
    unsafe {
        libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast());
    }
    mask
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::on_threads;

    #[test]
    fn things_are_shared_out_whole_or_else_in_turn() {
        let runs = |count| [0, 1, 2].map(|place| Portion { place, among: 3 }.of(count));
        assert_eq!(runs(8), [0..2, 2..5, 5..8]);
        assert_eq!(runs(2), [0..1, 1..2, 0..1]);
        assert_eq!(runs(0), [0..0, 0..0, 0..0]);
    }

    #[test]
    fn only_processes_bound_to_the_same_cores_share_them() {
        let masks = [0x0f, 0xf0, 0x0f, 0x100];
        let shares =
            on_threads(4, |node| Portion::with_rivals(node, &[masks[node.rank()]], overlap));
        let share = |place, among| Portion { place, among };
        assert_eq!(shares, [share(0, 2), share(0, 1), share(1, 2), share(0, 1)]);
    }
}
