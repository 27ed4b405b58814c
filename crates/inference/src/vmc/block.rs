//! A block of walkers in structure-of-arrays form, and its random-walk Metropolis moves.

use std::ops::Range;

use forge_runtime::kernels::{Function, Kernels};
use forge_runtime::random::Stream;

use super::{
    BLOCK, FailureCause, IDENTITIES, Quantity, Result, WalkerEvaluator, WalkerFailure, row,
};
use crate::density::Fault;

/// Where every move is accepted, as in a periodic gas, the width stops growing here.
pub const MAX_WIDTH: f64 = 1e4;
const TARGET_ACCEPTANCE: f64 = 0.5;

/// One number for each walker of a block.
pub type PerWalker = [f64; BLOCK];

/// The lanes of the last block that have no walker move like the others, and count for nothing.
pub struct WalkerBlock {
    pub walkers: Range<usize>,
    /// A row for each coordinate.
    pub positions: Vec<PerWalker>,
    /// The rows of the last evaluation from `row::ENERGY` on. A walker that does not count has an
    /// energy of NaN, and zeros below it.
    pub results: Vec<PerWalker>,
    /// Each walker's running totals, while the energy is measured.
    pub sums: Vec<PerWalker>,
    pub counts: MoveCounts,
    /// Where the walkers were when the step began.
    before: Vec<PerWalker>,
    /// `-inf` wherever it is not finite.
    log_psi: PerWalker,
    proposals: Vec<PerWalker>,
    /// The logarithms of the uniform numbers that decide the proposals.
    thresholds: PerWalker,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MoveCounts {
    pub accepted: u64,
    /// Moves to where log|ψ| is not finite.
    pub rejected: u64,
    /// Walkers whose whole sweep was undone, since their local energy was not finite.
    pub reverted: u64,
}

/// The settings of one sweep: some Metropolis moves of every walker, and then a measurement.
#[derive(Clone, Copy)]
pub struct Sweep<'a> {
    pub parameters: &'a [f64],
    pub seed: u64,
    /// With the seed, the walker and the move, this keys the random numbers.
    pub number: u64,
    /// With none, the last sweep is only measured again.
    pub moves: u32,
    /// Each coordinate moves by up to this much either way.
    pub width: f64,
    /// What to evaluate after the moves. Burn-in evaluates nothing.
    pub quantity: Option<Quantity>,
}

/// The proposal width after a sweep with this acceptance rate.
pub fn adapted_width(width: f64, acceptance: f64) -> f64 {
    (width * libm::exp(acceptance - TARGET_ACCEPTANCE)).min(MAX_WIDTH)
}

impl WalkerBlock {
    /// `records` has each walker's coordinates and then its `sums` totals.
    pub fn new(walkers: Range<usize>, records: &[f64], sums: usize) -> WalkerBlock {
        let width = records.len() / walkers.len();
        let column =
            |place| std::array::from_fn(|lane| records[lane % walkers.len() * width + place]);
        let mut positions: Vec<PerWalker> = (0..width).map(column).collect();
        let sums = positions.split_off(width - sums);
        WalkerBlock {
            walkers,
            results: Vec::new(),
            sums,
            counts: MoveCounts::default(),
            before: positions.clone(),
            log_psi: [0.0; BLOCK],
            proposals: positions.clone(),
            positions,
            thresholds: [0.0; BLOCK],
        }
    }

    /// What `new` takes.
    pub fn records(&self) -> impl Iterator<Item = f64> {
        let rows = || self.positions.iter().chain(&self.sums);
        (0..self.walkers.len()).flat_map(move |lane| rows().map(move |row| row[lane]))
    }

    pub fn energies(&self) -> &[f64] {
        &self.results[0][..self.walkers.len()]
    }

    /// 1 for each walker that counts, and 0 for the other lanes.
    pub fn counted(&self) -> PerWalker {
        self.results[0].map(|energy| f64::from(!energy.is_nan()))
    }

    /// The parameters' coordinates, then those of one walker.
    pub fn site(&self, parameters: &[f64], lane: usize) -> Vec<f64> {
        site(parameters, &self.positions, lane)
    }

    /// Proposals are uniform, which mixes as well as normal and is cheaper: one Philox block gives
    /// 8.
    fn propose(&mut self, sweep: &Sweep, number: u32, kernels: Kernels) {
        const UNIT: f64 = 1.0 / (1_u64 << 32) as f64;
        let mut uniforms = [0.0; BLOCK];
        for lane in 0..BLOCK {
            let walker = (self.walkers.start + lane) as u64;
            let stream = Stream::new(sweep.seed, walker, sweep.number, number.into());
            let mut rows = [&mut uniforms].into_iter().chain(&mut self.proposals);
            for count in 0..(1 + self.positions.len() as u64).div_ceil(8) {
                for (half, row) in stream.halves(count).into_iter().zip(rows.by_ref()) {
                    row[lane] = (f64::from(half) + 0.5) * UNIT;
                }
            }
        }
        for (proposals, positions) in self.proposals.iter_mut().zip(&self.positions) {
            for (proposal, position) in proposals.iter_mut().zip(positions) {
                *proposal = position + (2.0 * *proposal - 1.0) * sweep.width;
            }
        }
        // SAFETY: both are whole tiles, and they are distinct.
        unsafe {
            kernels.tile(Function::Log)(uniforms.as_ptr(), self.thresholds.as_mut_ptr(), BLOCK)
        };
    }

    fn accept_or_reject(&mut self, proposed: &PerWalker) {
        // All bits or none, so that choosing takes no branch.
        let mut takes = [0_u64; BLOCK];
        for lane in 0..BLOCK {
            let (new, old) = (proposed[lane], self.log_psi[lane]);
            let is_taken = new.is_finite() & (2.0 * (new - old) > self.thresholds[lane]);
            takes[lane] = u64::from(is_taken).wrapping_neg();
        }
        let olds = self.positions.iter_mut().chain([&mut self.log_psi]);
        for (olds, news) in olds.zip(self.proposals.iter().chain([proposed])) {
            for ((old, new), take) in olds.iter_mut().zip(news).zip(&takes) {
                *old = f64::from_bits(new.to_bits() & take | old.to_bits() & !take);
            }
        }
        let live = self.walkers.len();
        self.counts.accepted += takes[..live].iter().map(|take| take & 1).sum::<u64>();
        self.counts.rejected +=
            proposed[..live].iter().filter(|new| !new.is_finite()).count() as u64;
    }

    /// Stores an evaluation's results, and returns the walkers whose results are not finite.
    fn store_results(
        &mut self,
        results: &BlockResults,
        lane: usize,
        quantity: Quantity,
    ) -> Vec<usize> {
        self.results.clear();
        self.results.extend((row::ENERGY..results.rows()).map(|row| results.row(row, lane)));
        // An output may be NaN, and then its mean says so.
        let needed =
            if quantity == Quantity::Observables { 1 + IDENTITIES } else { self.results.len() };
        let mut probe = results.row(row::LOG_PSI, lane).map(|value| value * 0.0);
        for row in &self.results[..needed] {
            probe.iter_mut().zip(row).for_each(|(probe, value)| *probe += value * 0.0);
        }
        let live = self.walkers.len();
        let mut unusable: Vec<usize> =
            (0..BLOCK).filter(|&at| at >= live || probe[at] != 0.0).collect();
        for &at in &unusable {
            self.results.iter_mut().for_each(|row| row[at] = 0.0);
            self.results[0][at] = f64::NAN;
        }
        unusable.retain(|&at| at < live);
        unusable
    }
}

fn site(parameters: &[f64], positions: &[PerWalker], lane: usize) -> Vec<f64> {
    parameters.iter().copied().chain(positions.iter().map(|row| row[lane])).collect()
}

struct BlockResults<'a> {
    tiles: &'a [PerWalker],
    lanes: usize,
}

impl BlockResults<'_> {
    fn rows(&self) -> usize {
        self.tiles.len() / self.lanes
    }

    fn row(&self, row: usize, lane: usize) -> &PerWalker {
        &self.tiles[row * self.lanes + lane]
    }
}

fn evaluate<'e>(
    evaluator: &'e mut dyn WalkerEvaluator,
    quantity: Quantity,
    parameters: &[f64],
    blocks: &[WalkerBlock],
    at: impl Fn(&WalkerBlock) -> &[PerWalker],
) -> Result<BlockResults<'e>> {
    let (lanes, mut positions) =
        (evaluator.lanes(), blocks.iter().map(|block| at(block).as_flattened()));
    let numbers = evaluator.evaluate(quantity, parameters, &mut positions)?;
    let results = BlockResults { tiles: numbers.as_chunks().0, lanes };
    for (lane, block) in blocks.iter().enumerate() {
        let failures = &results.row(row::FAILURES, lane)[..block.walkers.len()];
        if failures.iter().fold(0, |bits, count| bits | count.to_bits()) != 0 {
            let walker = failures.iter().position(|&count| count != 0.0).unwrap_or(0);
            let position = site(parameters, at(block), walker);
            return Err(WalkerFailure { cause: FailureCause::Fault(Fault::Check), position });
        }
    }
    Ok(results)
}

/// Takes one step with no more blocks than the evaluator has lanes.
pub fn sweep(
    blocks: &mut [WalkerBlock],
    evaluator: &mut dyn WalkerEvaluator,
    sweep: &Sweep,
    kernels: Kernels,
) -> Result<()> {
    if sweep.moves > 0 {
        make_moves(blocks, evaluator, sweep, kernels)?;
    }
    sweep.quantity.map_or(Ok(()), |quantity| measure(blocks, evaluator, sweep.parameters, quantity))
}

fn make_moves(
    blocks: &mut [WalkerBlock],
    evaluator: &mut dyn WalkerEvaluator,
    sweep: &Sweep,
    kernels: Kernels,
) -> Result<()> {
    let (amplitude, parameters) = (Quantity::Amplitude, sweep.parameters);
    let results = evaluate(evaluator, amplitude, parameters, blocks, |block| &block.positions)?;
    for (lane, block) in blocks.iter_mut().enumerate() {
        let or_zero = |log: f64| if log.is_finite() { log } else { f64::NEG_INFINITY };
        block.log_psi = results.row(row::LOG_PSI, lane).map(or_zero);
        block.before.copy_from_slice(&block.positions);
        block.counts = MoveCounts::default();
    }
    for number in 0..sweep.moves {
        blocks.iter_mut().for_each(|block| block.propose(sweep, number, kernels));
        let results = evaluate(evaluator, amplitude, parameters, blocks, |block| &block.proposals)?;
        for (lane, block) in blocks.iter_mut().enumerate() {
            block.accept_or_reject(results.row(row::LOG_PSI, lane));
        }
    }
    Ok(())
}

fn measure(
    blocks: &mut [WalkerBlock],
    evaluator: &mut dyn WalkerEvaluator,
    parameters: &[f64],
    quantity: Quantity,
) -> Result<()> {
    // The sweep as a whole satisfies detailed balance, so undoing it is an ordinary rejection.
    for may_revert in [true, false] {
        let results = evaluate(evaluator, quantity, parameters, blocks, |block| &block.positions)?;
        let mut has_reverted = false;
        for (lane, block) in blocks.iter_mut().enumerate() {
            for walker in
                block.store_results(&results, lane, quantity).into_iter().filter(|_| may_revert)
            {
                for (position, before) in block.positions.iter_mut().zip(&block.before) {
                    position[walker] = before[walker];
                }
                block.counts.reverted += 1;
                has_reverted = true;
            }
        }
        if !has_reverted {
            break;
        }
    }
    Ok(())
}
