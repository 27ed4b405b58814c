//! How the processes on one node share out its cores and GPUs.

use std::num::NonZeroUsize;
use std::ops::Range;

use super::World;

/// A process's index among those that share the same cores, or the same GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeShare {
    pub index: usize,
    pub sharers: usize,
}

impl NodeShare {
    pub const WHOLE: NodeShare = NodeShare { index: 0, sharers: 1 };

    /// This process's run of `count` things. If they are too few, processes take them in turn.
    pub fn of(self, count: usize) -> Range<usize> {
        match count {
            0 => 0..0,
            _ if count < self.sharers => self.index % count..self.index % count + 1,
            _ => self.index * count / self.sharers..(self.index + 1) * count / self.sharers,
        }
    }

    /// `node` has the processes on this node. Two of them share if `meet` holds of their bit sets.
    fn among_sharers(
        node: &dyn World,
        mine: &[u64],
        meet: fn(&[u64], &[u64]) -> bool,
    ) -> NodeShare {
        let all = node.all_gather_equal(mine);
        let sharers =
            |all: &[u64]| all.chunks(mine.len()).filter(|other| meet(mine, other)).count();
        NodeShare { index: sharers(&all[..mine.len() * node.rank()]), sharers: sharers(&all) }
    }
}

/// What a process may use of its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeResources {
    /// Of the cores that it is bound to.
    pub cores: NodeShare,
    /// Of the GPUs that it can see.
    pub gpus: NodeShare,
}

impl NodeResources {
    pub const WHOLE: NodeResources =
        NodeResources { cores: NodeShare::WHOLE, gpus: NodeShare::WHOLE };

    pub(super) fn on(node: &dyn World) -> NodeResources {
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_default();
        let visible: [u64; 4] = bytemuck::cast(*blake3::hash(visible.as_bytes()).as_bytes());
        NodeResources {
            cores: NodeShare::among_sharers(node, &affinity(), overlap),
            gpus: NodeShare::among_sharers(node, &visible, |mine, other| mine == other),
        }
    }

    pub fn core_count(self) -> usize {
        self.cores.of(bound_cores()).len()
    }

    pub(super) fn is_oversubscribed(self) -> bool {
        self.cores.sharers > bound_cores()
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
        let runs = |count| [0, 1, 2].map(|index| NodeShare { index, sharers: 3 }.of(count));
        assert_eq!(runs(8), [0..2, 2..5, 5..8]);
        assert_eq!(runs(2), [0..1, 1..2, 0..1]);
        assert_eq!(runs(0), [0..0, 0..0, 0..0]);
    }

    #[test]
    fn only_processes_bound_to_the_same_cores_share_them() {
        let masks = [0x0f, 0xf0, 0x0f, 0x100];
        let shares =
            on_threads(4, |node| NodeShare::among_sharers(node, &[masks[node.rank()]], overlap));
        let share = |index, sharers| NodeShare { index, sharers };
        assert_eq!(shares, [share(0, 2), share(0, 1), share(1, 2), share(0, 1)]);
    }
}
