//! All the walkers of a run, divided among processes and their devices.

use std::ops::Range;

use forge_runtime::cluster::{OwnedRange, World};
use forge_runtime::execute::{Blocks, ThreadPool, Tree};
use forge_runtime::kernels::Kernels;
use forge_runtime::random::mix;

use super::block::{self, MoveCounts, Sweep, WalkerBlock};
use super::{BLOCK, Result, WalkerEvaluator, Wavefunction, totals_of};

/// Where walkers run. None of it changes a result, but for the last bits of the kernels.
#[derive(Clone, Copy)]
pub struct WalkerPlacement<'a> {
    pub world: &'a dyn World,
    /// In this process.
    pub devices: usize,
    pub threads: usize,
    pub kernels: Kernels,
}

pub struct Ensemble<'a> {
    pub(super) wavefunction: &'a dyn Wavefunction,
    pub(super) kernels: Kernels,
    world: &'a dyn World,
    partition: Blocks,
    devices: Vec<DeviceWalkers<'a>>,
    pool: ThreadPool,
    total: Tree,
}

/// Aligned so that no two devices write to one cache line.
#[repr(align(128))]
struct DeviceWalkers<'a> {
    evaluator: Box<dyn WalkerEvaluator + 'a>,
    run: Range<usize>,
    blocks: Vec<WalkerBlock>,
    tree: Tree,
    result: Result<()>,
}

pub(super) trait BlockSum:
    Fn(&mut WalkerBlock, &mut dyn WalkerEvaluator, &mut [f64]) -> Result<()> + Sync
{
}

impl<F> BlockSum for F where
    F: Fn(&mut WalkerBlock, &mut dyn WalkerEvaluator, &mut [f64]) -> Result<()> + Sync
{
}

impl WalkerPlacement<'_> {
    /// How many walkers each device of this process holds.
    pub fn shares(&self, walkers: usize) -> Vec<usize> {
        let partition = Blocks { rows: walkers, size: BLOCK };
        self.runs(partition).map(|run| partition.rows_of(run).len()).collect()
    }

    fn runs(&self, partition: Blocks) -> impl Iterator<Item = Range<usize>> {
        let (rank, devices) = (self.world.rank(), self.devices);
        let all = devices * self.world.size();
        (0..devices).map(move |device| partition.share(rank * devices + device, all))
    }
}

impl<'a> Ensemble<'a> {
    /// It has no walkers until they are scattered or restored. Every process calls each method.
    pub fn new(
        wavefunction: &'a dyn Wavefunction,
        walkers: usize,
        placement: WalkerPlacement<'a>,
    ) -> Result<Self> {
        let WalkerPlacement { world, kernels, threads, .. } = placement;
        let partition = Blocks { rows: walkers, size: BLOCK };
        let runs = placement.runs(partition).filter(|run| !run.is_empty());
        let devices = runs.map(|run| {
            let evaluator = wavefunction.evaluator(run.len())?;
            let (blocks, tree) = Default::default();
            Ok(DeviceWalkers { evaluator, run, blocks, tree, result: Ok(()) })
        });
        let devices: Vec<DeviceWalkers> = agree(world, devices.collect())?;
        let pool = ThreadPool::new(devices.len(), threads);
        Ok(Self { wavefunction, kernels, world, partition, devices, pool, total: Tree::default() })
    }

    /// How many numbers `records` has for each walker.
    fn record_width(&self) -> usize {
        self.wavefunction.coordinates() + totals_of(self.wavefunction.variables())
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &WalkerBlock> {
        self.devices.iter().flat_map(|device| &device.blocks)
    }

    fn walkers_of(&self, rank: usize) -> Range<usize> {
        self.partition.rows_of(self.partition.share(rank, self.world.size()))
    }

    /// The walkers that this process's devices have in memory.
    pub fn owned_range(&self) -> OwnedRange {
        let own: Vec<f64> = self.blocks().flat_map(WalkerBlock::records).collect();
        let first = self.walkers_of(self.world.rank()).start;
        OwnedRange {
            axis: "walkers".into(),
            length: self.partition.rows,
            rows: first..first + own.len() / self.record_width(),
            checksum: self.checksum(first, &own),
        }
    }

    /// Of the records of some walkers, from number `first` on.
    pub fn checksum(&self, first: usize, records: &[f64]) -> u64 {
        let places = (first * self.record_width()) as u64..;
        places.zip(records).fold(0, |sum, (place, x)| sum.wrapping_add(mix(place, x.to_bits())))
    }

    /// Puts each walker where the model starts it.
    pub(super) fn scatter(&mut self, seed: u64) -> Result<()> {
        let (wavefunction, sums) =
            (self.wavefunction, vec![0.0; totals_of(self.wavefunction.variables())]);
        self.fill(|walkers| {
            let keys: Vec<u64> = walkers.map(|walker| mix(seed, walker as u64)).collect();
            let starts = wavefunction.first_walkers(&keys)?;
            let starts = starts.chunks(wavefunction.coordinates());
            Ok(starts.flat_map(|start| start.iter().chain(&sums)).copied().collect())
        })
    }

    /// Takes its own walkers from the `records` of all.
    pub fn restore(&mut self, records: &[f64]) {
        let width = self.record_width();
        let own =
            |walkers: Range<usize>| Ok(records[walkers.start * width..walkers.end * width].into());
        self.fill(own).expect("copying does not fail");
    }

    fn fill(&mut self, records: impl Fn(Range<usize>) -> Result<Vec<f64>> + Sync) -> Result<()> {
        let (partition, sums) = (self.partition, totals_of(self.wavefunction.variables()));
        self.on_each(|device| {
            let walkers = device.run.clone().map(|block| partition.rows_of(block..block + 1));
            let blocks = walkers
                .map(|walkers| Ok(WalkerBlock::new(walkers.clone(), &records(walkers)?, sums)));
            blocks.collect::<Result<_, _>>().map(|blocks| device.blocks = blocks)
        });
        agree(self.world, self.result())
    }

    /// Gives process 0 each walker's coordinates and totals, and the others nothing.
    pub fn records(&self) -> Vec<f64> {
        let own: Vec<f64> = self.blocks().flat_map(WalkerBlock::records).collect();
        let bytes = self.world.gather(bytemuck::cast_slice(&own)).concat();
        bytes.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect()
    }

    fn on_each(&mut self, work: impl Fn(&mut DeviceWalkers) -> Result<()> + Sync) {
        self.pool.each(&mut self.devices, |_, device| device.result = work(device));
    }

    fn result(&self) -> Result<()> {
        self.devices.iter().try_for_each(|device| device.result.clone())
    }

    /// Moves every walker. Gives the counts of all and, if they were found, their local energies.
    pub(super) fn sweep(&mut self, sweep: &Sweep) -> Result<(MoveCounts, Vec<f64>)> {
        let (kernels, world) = (self.kernels, self.world);
        self.on_each(|DeviceWalkers { evaluator, blocks, .. }| {
            let mut together = blocks.chunks_mut(evaluator.lanes());
            together.try_for_each(|blocks| block::sweep(blocks, &mut **evaluator, sweep, kernels))
        });
        let result = self.result();
        // Each process sends whether it failed, its three counts, and then its local energies.
        let walkers = |rank| self.walkers_of(rank).len();
        let lengths = (0..world.size()).map(|rank| 4 + sweep.quantity.map_or(0, |_| walkers(rank)));
        let lengths: Vec<usize> = lengths.collect();

        let count = |of: fn(&MoveCounts) -> u64| self.blocks().map(|block| of(&block.counts)).sum();
        let mut mine = vec![
            result.is_err().into(),
            count(|c| c.accepted),
            count(|c| c.rejected),
            count(|c| c.reverted),
        ];
        for block in self.blocks().filter(|_| result.is_ok() && sweep.quantity.is_some()) {
            mine.extend_from_slice(bytemuck::cast_slice(block.energies()));
        }
        mine.resize(lengths[world.rank()], 0);
        let mut all = vec![0; lengths.iter().sum()];
        world.all_gather(&mine, &lengths, &mut all);

        let (mut counts, mut energies, mut rest) = (MoveCounts::default(), Vec::new(), &all[..]);
        for length in lengths {
            let theirs = rest.split_off(..length).expect("these lengths were gathered");
            if theirs[0] != 0 {
                agree(world, result.clone())?;
            }
            counts.accepted += theirs[1];
            counts.rejected += theirs[2];
            counts.reverted += theirs[3];
            energies.extend_from_slice(bytemuck::cast_slice(&theirs[4..]));
        }
        Ok((counts, energies))
    }

    pub(super) fn each_block(&mut self, work: impl Fn(&mut WalkerBlock) + Sync) {
        self.pool.each(&mut self.devices, |_, device| device.blocks.iter_mut().for_each(&work));
    }

    /// An all-reduce in the fixed tree order, of the `words` numbers that `of_block` adds to zeros.
    pub(super) fn sum(
        &mut self,
        words: usize,
        of_block: impl Fn(&mut WalkerBlock, &mut [f64]) + Sync,
    ) -> Vec<f64> {
        self.reduce(words, |block, _, sums| {
            of_block(block, sums);
            Ok(())
        })
    }

    /// Like `sum`, for work that needs an evaluator and may fail.
    pub(super) fn try_sum(&mut self, words: usize, of_block: impl BlockSum) -> Result<Vec<f64>> {
        let sums = self.reduce(words, of_block);
        self.agree(self.result()).map(|()| sums)
    }

    fn reduce(&mut self, words: usize, of_block: impl BlockSum) -> Vec<f64> {
        let (kernels, world) = (self.kernels, self.world);
        let add = move |into: &mut [u64], from: &[u64]| {
            kernels.add(bytemuck::cast_slice_mut(into), bytemuck::cast_slice(from));
        };
        self.on_each(|DeviceWalkers { evaluator, run, blocks, tree, .. }| {
            tree.clear();
            let mut result = Ok(());
            for (number, block) in run.clone().zip(blocks) {
                let mut partial = tree.spare();
                partial.resize(words, 0);
                let sums = bytemuck::cast_slice_mut(&mut partial);
                // The other processes expect a result for every block.
                result = result.and_then(|()| of_block(block, &mut **evaluator, sums));
                tree.push(number..number + 1, partial, add);
            }
            result
        });
        self.total.merge(self.devices.iter().flat_map(|device| device.tree.results()), add);
        let nodes = |rank| Blocks::nodes(self.partition.share(rank, world.size()));
        let lengths: Vec<usize> =
            (0..world.size()).map(|rank| nodes(rank).count() * words).collect();
        let mine: Vec<u64> =
            self.total.results().flat_map(|(_, partial)| partial).copied().collect();
        let mut all = vec![0; lengths.iter().sum()];
        world.all_gather(&mine, &lengths, &mut all);
        let results = (0..world.size()).flat_map(nodes).zip(all.chunks(words.max(1)));
        self.total.total(results, add).map_or(Vec::new(), |sum| bytemuck::cast_slice(sum).to_vec())
    }

    /// Gives every process the failure of the lowest rank that has one.
    pub(super) fn agree(&self, result: Result<()>) -> Result<()> {
        agree(self.world, result)
    }
}

fn agree<T>(world: &dyn World, result: Result<T>) -> Result<T> {
    let first = world.gather_values(result.as_ref().err().cloned()).into_iter().flatten().next();
    world.broadcast_value(first).map_or(result, Err)
}
