//! Lays chains and rows out on devices, which decides how fast a run is and nothing else, and
//! estimates which back end is faster.

use forge_runtime::cuda::A100_RATE;
use forge_runtime::execute::Blocks;

/// Nanoseconds to start a pass on other devices and hear back, and to fetch one word from one.
const ROUND_TRIP: f64 = 1500.0;
const WORD: f64 = 1.0;
/// Nanoseconds for a round of a pass on a GPU, and how many cores' work an A100 does. Both are
/// cautious guesses, not measurements.
const GPU_ROUND: f64 = 40_000.0;
const GPU_CORES: f64 = 40.0;
/// A GPU has to beat this many cores, however many there are, since the back end changes the draws.
const RIVAL_CORES: usize = 8;
/// Each move of the walkers goes to a GPU and back, which pays only if it would take those cores
/// this many nanoseconds.
const WORTH_A_TRIP: f64 = 2e6;
/// A warp takes 128 walkers, so fewer than this leave most of a GPU idle.
const FILLING_A_GPU: usize = 1 << 16;
/// Nanoseconds for a collective among processes: for each doubling of their number, and for each
/// word that every one of them ends up with. docs/clusters.md says what these rest on.
const HOP: f64 = 5000.0;
const GATHERED_WORD: f64 = 4.0;
/// With this many rows it is worth a little time to have each process hold only its own.
const BULKY: usize = 1_000_000;
/// Sharding, or a GPU, must promise this much, since the estimates are rough.
const WORTHWHILE: f64 = 0.85;

/// What one gradient takes, on this data.
pub struct Cost {
    /// Nanoseconds that no sharding shortens.
    pub serial: f64,
    /// By row axis.
    pub axes: Vec<AxisCost>,
}

#[derive(Clone, Copy)]
pub struct AxisCost {
    pub blocks: Blocks,
    /// The words that each device hands back from a pass.
    pub words: usize,
    pub passes: f64,
    pub time: f64,
    /// The words that the passes fill by row, of which every process needs all.
    pub filled: f64,
}

/// What a job has to compute on.
#[derive(Clone, Copy)]
pub struct Resources {
    pub processes: usize,
    /// The cores or GPUs of each.
    pub devices: usize,
    pub are_gpus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mesh {
    pub processes: usize,
    /// In each process.
    pub devices: usize,
    /// How many devices share one chain's rows: some of one process's, or all of several.
    pub shards: usize,
}

impl Mesh {
    /// How many processes share one chain's rows.
    pub fn process_group(self) -> usize {
        self.shards.div_ceil(self.devices)
    }

    /// How many of a process's devices do.
    pub fn local_shards(self) -> usize {
        self.shards.min(self.devices)
    }

    /// How many evaluators a process can run at once.
    pub fn groups(self) -> usize {
        self.devices / self.local_shards()
    }

    /// The most of `chains` that fall to one process.
    pub fn local_chains(self, chains: usize) -> usize {
        chains.div_ceil(self.processes / self.process_group())
    }

    /// How many threads each group gets, so that together they have no more than the cores.
    pub fn threads_per_group(self, chains: usize, cores: usize) -> usize {
        (cores / self.groups().min(self.local_chains(chains))).clamp(1, self.local_shards())
    }

    /// The rows of an axis that each device works on, process by process.
    pub fn rows_per_device(self, blocks: Blocks) -> Vec<usize> {
        let group = self.process_group() * self.devices;
        let rows = |device| match device / self.shards < self.groups() {
            true => blocks.rows_of(blocks.share(device % self.shards, self.shards)).len(),
            false => 0,
        };
        (0..self.processes * self.devices).map(|device| rows(device % group)).collect()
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
        self.on_gpus_of(A100_RATE, chains, gpus)
    }

    fn on_gpus_of(&self, float64_rate: f64, chains: usize, gpus: usize) -> f64 {
        let (chains, gpus) = (chains as f64, gpus as f64);
        let axis = |axis: &AxisCost| {
            let round = GPU_ROUND + WORD * chains * axis.words as f64;
            axis.passes * gpus * round + chains * axis.time / (cores_worth(float64_rate) * gpus)
        };
        chains * self.serial + self.axes.iter().map(axis).sum::<f64>()
    }

    /// The same on `cores` cores, sharded as suits them.
    fn on_cores(&self, chains: usize, cores: usize) -> f64 {
        let (_, gain) = self.best_shards(chains, cores);
        self.gradient(1) * chains as f64 / cores.min(chains) as f64 / gain
    }

    /// Whether the fastest of GPUs could beat this, the CPU's cost.
    pub fn could_lose_to_a_gpu(&self, chains: usize) -> bool {
        GPU_ROUND + chains as f64 * self.serial < WORTHWHILE * self.on_cores(chains, RIVAL_CORES)
    }

    /// Whether a GPU beats this, the CPU's cost. It has a cost of its own, since it merges no rows.
    pub fn loses_to_a_gpu(&self, on_gpu: &Cost, float64_rate: f64, chains: usize) -> bool {
        on_gpu.on_gpus_of(float64_rate, chains, 1) < WORTHWHILE * self.on_cores(chains, RIVAL_CORES)
    }

    /// Like `best_shards`, on GPUs, each of which runs all of its chains at once.
    pub fn best_gpu_shards(&self, chains: usize, gpus: usize) -> (usize, f64) {
        best(2..=gpus, |shards| self.on_gpus(chains.div_ceil(gpus / shards), shards))
    }

    /// The number of shards with which `chains` chains finish soonest on `cores` cores, and the
    /// estimated speed-up over not sharding.
    pub fn best_shards(&self, chains: usize, cores: usize) -> (usize, f64) {
        // Chains take turns, so every group stays busy for as long as there are chains to spare.
        best(2..=cores, |shards| self.gradient(shards) / (cores / shards).min(chains) as f64)
    }

    /// The part of it that falls to the busiest of `group` processes.
    fn part(&self, group: usize) -> Cost {
        let axes = self.axes.iter().map(|&axis| {
            let blocks = axis.blocks.count().div_ceil(group);
            let rows = axis.blocks.rows_of(0..blocks).len();
            let time = axis.time * rows as f64 / axis.blocks.rows.max(1) as f64;
            AxisCost { blocks: Blocks { rows, ..axis.blocks }, time, ..axis }
        });
        Cost { serial: self.serial, axes: axes.collect() }
    }

    /// The nanoseconds that `group` processes spend in collectives, for a gradient of each of `chains`.
    fn collectives(&self, chains: usize, group: usize) -> f64 {
        let axis = |axis: &AxisCost| {
            let nodes = (0..group).flat_map(|place| Blocks::nodes(axis.blocks.share(place, group)));
            let words = axis.passes * (nodes.count() * axis.words) as f64 + axis.filled;
            axis.passes * HOP * (group as f64).log2().ceil() + GATHERED_WORD * chains as f64 * words
        };
        self.axes.iter().filter(|axis| !axis.blocks.is_single()).map(axis).sum()
    }

    /// The nanoseconds for `chains` chains to take a gradient each, in groups of `group` processes.
    fn in_groups(&self, chains: usize, job: Resources, group: usize) -> f64 {
        let (chains, devices) = (chains.div_ceil(job.processes / group), job.devices);
        let collectives = || self.collectives(chains, group);
        match (group, job.are_gpus) {
            (1, false) => self.on_cores(chains, devices),
            (1, true) => {
                self.on_gpus(chains.div_ceil(devices), 1) / self.best_gpu_shards(chains, devices).1
            }
            (_, false) => self.part(group).gradient(devices) * chains as f64 + collectives(),
            (_, true) => self.part(group).on_gpus(chains, devices) + collectives(),
        }
    }

    /// How many processes should share a chain's rows, and the estimated speed-up over none doing so.
    pub fn best_process_group(&self, chains: usize, job: Resources) -> (usize, f64) {
        let time = |group| self.in_groups(chains, job, group);
        let groups = (2..=job.processes).filter(|&group| job.processes.is_multiple_of(group));
        let (fastest, _) = best(groups.clone(), time);
        let is_bulky = self.axes.iter().any(|axis| axis.blocks.rows >= BULKY);
        let leanest =
            groups.rev().find(|&group| is_bulky && WORTHWHILE * time(group) < time(fastest));
        let group = leanest.unwrap_or(fastest);
        (group, time(1) / time(group))
    }
}

/// How many cores' work a GPU does.
fn cores_worth(float64_rate: f64) -> f64 {
    GPU_CORES * float64_rate / A100_RATE
}

/// Whether a GPU is faster for walkers that each take a core so many `nanoseconds`.
pub fn walkers_gain_from_a_gpu(walkers: usize, nanoseconds: f64, float64_rate: f64) -> bool {
    let cores = RIVAL_CORES as f64;
    walkers >= FILLING_A_GPU
        && nanoseconds * walkers as f64 / cores >= WORTH_A_TRIP
        && cores < WORTHWHILE * cores_worth(float64_rate)
}

/// The best of 1 and the `others`, and how many times as fast as 1 it is.
fn best(others: impl Iterator<Item = usize>, time: impl Fn(usize) -> f64) -> (usize, f64) {
    let better = |best, shards| if time(shards) < WORTHWHILE * time(best) { shards } else { best };
    let best = others.fold(1, better);
    (best, time(1) / time(best))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(rows: usize) -> Cost {
        let axis = AxisCost {
            blocks: Blocks::new(rows, 1, 4),
            words: 4,
            passes: 1.0,
            time: rows as f64,
            filled: 0.0,
        };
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
        assert!(!cost(10_000).could_lose_to_a_gpu(4) && cost(1_000_000).could_lose_to_a_gpu(4));
        assert_eq!(cost(1_000_000).best_gpu_shards(1, 4).0, 1);
        assert_eq!(cost(1_000_000_000).best_gpu_shards(1, 4).0, 4);
    }

    #[test]
    fn a_gpu_is_priced_by_its_own_rows_and_rate() {
        let (all, merged, gaming) = (cost(100_000_000), cost(1_000_000), A100_RATE / 8.0);
        assert!(all.loses_to_a_gpu(&all, A100_RATE, 4));
        assert!(!merged.loses_to_a_gpu(&all, A100_RATE, 4) && !all.loses_to_a_gpu(&all, gaming, 4));
        assert!(walkers_gain_from_a_gpu(1 << 16, 1e3, A100_RATE));
        assert!(!walkers_gain_from_a_gpu(1 << 16, 1e3, gaming));
    }

    #[test]
    fn processes_share_rows_where_that_is_faster_or_the_rows_are_many() {
        let group = |rows, chains, processes| {
            cost(rows)
                .best_process_group(chains, Resources { processes, devices: 1, are_gpus: false })
                .0
        };
        assert_eq!([group(200_000, 4, 4), group(200_000, 4, 8), group(200_000, 1, 3)], [1, 2, 3]);
        assert_eq!([group(2000, 1, 4), group(10_000_000, 4, 4)], [1, 4]);
        assert!(group(200_000, 1, 1000) < 50);
    }

    #[test]
    fn each_group_holds_every_row_once() {
        let blocks = Blocks::new(10_007, 1, 5);
        assert_eq!(
            Mesh { processes: 1, devices: 4, shards: 4 }.rows_per_device(blocks),
            [2560, 2560, 2560, 2327]
        );
        assert_eq!(
            Mesh { processes: 1, devices: 5, shards: 2 }.rows_per_device(blocks),
            [5120, 4887, 5120, 4887, 0]
        );
        let across =
            |devices, shards| Mesh { processes: 2, devices, shards }.rows_per_device(blocks);
        assert_eq!(across(2, 4), [2560, 2560, 2560, 2327]);
        assert_eq!(across(3, 2), [5120, 4887, 0, 5120, 4887, 0]);
        assert_eq!(
            Mesh { processes: 1, devices: 3, shards: 3 }.rows_per_device(Blocks::new(2, 1, 5)),
            [0, 0, 2]
        );
    }
}
