//! Lays chains and rows out on devices. The layout decides how fast a run is, and nothing else.

use forge_runtime::execute::Blocks;

/// Nanoseconds to start a pass on other devices and hear back, and to fetch one word from one.
const ROUND_TRIP: f64 = 1500.0;
const WORD: f64 = 1.0;
/// Nanoseconds for a round of a pass on a GPU, and how many cores' work a GPU does. Both are
/// cautious guesses, not measurements.
const GPU_ROUND: f64 = 40_000.0;
const GPU_CORES: f64 = 40.0;
/// Sharding, or a GPU, must promise this much, since the estimates are rough.
const WORTHWHILE: f64 = 0.85;

/// What one gradient takes, on this data.
pub struct Cost {
    /// Nanoseconds that no sharding shortens.
    pub serial: f64,
    /// By row axis.
    pub axes: Vec<AxisCost>,
}

pub struct AxisCost {
    pub blocks: Blocks,
    /// The words that each device hands back from a pass.
    pub words: usize,
    pub passes: f64,
    pub time: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mesh {
    pub devices: usize,
    /// How many devices share one chain's rows.
    pub shards: usize,
}

impl Mesh {
    /// How many chains can run at once.
    pub fn groups(self) -> usize {
        self.devices / self.shards
    }

    /// How many threads each group gets, so that together they have no more than the cores.
    pub fn threads_per_group(self, chains: usize, cores: usize) -> usize {
        (cores / self.groups().min(chains)).clamp(1, self.shards)
    }

    /// The rows of an axis that each device works on.
    pub fn rows_per_device(self, blocks: Blocks) -> Vec<usize> {
        let rows = |device| match device / self.shards < self.groups() {
            true => blocks.rows_of(blocks.share(device % self.shards, self.shards)).len(),
            false => 0,
        };
        (0..self.devices).map(rows).collect()
    }
}

impl Cost {
    fn gradient(&self, shards: usize) -> f64 {
        let axis = |axis: &AxisCost| {
            let (blocks, busy) = (axis.blocks.count(), shards.min(axis.blocks.count()));
            if busy <= 1 {
                return axis.time;
            }
            let longest_share = blocks.div_ceil(shards) as f64 / blocks as f64;
            axis.time * longest_share
                + axis.passes * (ROUND_TRIP + WORD * (busy * axis.words) as f64)
        };
        self.serial + self.axes.iter().map(axis).sum::<f64>()
    }

    /// The nanoseconds for `chains` chains to take a gradient each, on `gpus` GPUs that share rows.
    fn on_gpus(&self, chains: usize, gpus: usize) -> f64 {
        let (chains, gpus) = (chains as f64, gpus as f64);
        let axis = |axis: &AxisCost| {
            let round = GPU_ROUND + WORD * chains * axis.words as f64;
            axis.passes * gpus * round + chains * axis.time / (GPU_CORES * gpus)
        };
        chains * self.serial + self.axes.iter().map(axis).sum::<f64>()
    }

    pub fn is_faster_on_a_gpu(&self, chains: usize, cores: usize) -> bool {
        let on_cores = self.gradient(1) * chains as f64
            / cores.min(chains) as f64
            / self.best_shards(chains, cores).1;
        self.on_gpus(chains, 1) < WORTHWHILE * on_cores
    }

    /// Like `best_shards`, on GPUs, each of which runs all of its chains at once.
    pub fn best_gpu_shards(&self, chains: usize, gpus: usize) -> (usize, f64) {
        best(gpus, |shards| self.on_gpus(chains.div_ceil(gpus / shards), shards))
    }

    /// The number of shards with which `chains` chains finish soonest on `cores` cores, and the
    /// estimated speed-up over not sharding.
    pub fn best_shards(&self, chains: usize, cores: usize) -> (usize, f64) {
        // Chains take turns, so every group stays busy for as long as there are chains to spare.
        best(cores, |shards| self.gradient(shards) / (cores / shards).min(chains) as f64)
    }
}

fn best(devices: usize, time: impl Fn(usize) -> f64) -> (usize, f64) {
    let better = |best, shards| if time(shards) < WORTHWHILE * time(best) { shards } else { best };
    let best = (2..=devices).fold(1, better);
    (best, time(1) / time(best))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(rows: usize) -> Cost {
        let axis =
            AxisCost { blocks: Blocks::new(rows, 4), words: 4, passes: 1.0, time: rows as f64 };
        Cost { serial: 100.0, axes: vec![axis] }
    }

    #[test]
    fn only_cores_that_chains_leave_idle_go_to_shards() {
        assert_eq!(cost(1_000_000).best_shards(4, 4).0, 1);
        assert_eq!(cost(1_000_000).best_shards(1, 2).0, 2);
        assert_eq!(cost(1_000_000).best_shards(4, 16).0, 4);
    }

    #[test]
    fn a_small_model_is_not_sharded_however_many_cores_there_are() {
        for rows in [0, 8, 1000, 2000] {
            assert_eq!(cost(rows).best_shards(1, 64), (1, 1.0), "{rows} rows");
        }
    }

    #[test]
    fn only_much_work_goes_to_a_gpu_and_only_very_much_to_several() {
        assert!(!cost(10_000).is_faster_on_a_gpu(4, 4) && cost(1_000_000).is_faster_on_a_gpu(4, 4));
        assert_eq!(cost(1_000_000).best_gpu_shards(1, 4).0, 1);
        assert_eq!(cost(1_000_000_000).best_gpu_shards(1, 4).0, 4);
    }

    #[test]
    fn each_group_holds_every_row_once() {
        let blocks = Blocks::new(10_007, 5);
        assert_eq!(
            Mesh { devices: 4, shards: 4 }.rows_per_device(blocks),
            [2560, 2560, 2560, 2327]
        );
        assert_eq!(
            Mesh { devices: 5, shards: 2 }.rows_per_device(blocks),
            [5120, 4887, 5120, 4887, 0]
        );
        assert_eq!(Mesh { devices: 3, shards: 3 }.rows_per_device(Blocks::new(2, 5)), [0, 0, 2]);
    }
}
