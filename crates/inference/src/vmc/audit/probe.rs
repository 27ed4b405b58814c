//! The audit's own sample of |ψ|², and log|ψ| on paths through its points.

use forge_runtime::kernels::Kernels;
use forge_runtime::random::Stream;

use super::Defect;
use crate::vmc::block::{self, Sweep, WalkerBlock};
use crate::vmc::{BLOCK, FailureCause, Quantity, Result, WalkerEvaluator, WalkerFailure, row};

/// Sweeps of one move. They separate walkers that are copies of one another or have had no burn-in.
const FIRST_SWEEPS: usize = 24;
const LATER_SWEEPS: usize = 4;

pub struct PsiProbe<'a> {
    evaluator: Box<dyn WalkerEvaluator + 'a>,
    walkers: WalkerBlock,
    sweep: Sweep<'a>,
    kernels: Kernels,
    /// How many of the walkers have been handed out since they last moved.
    taken: usize,
    random: Stream,
}

impl<'a> PsiProbe<'a> {
    pub fn new(
        evaluator: Box<dyn WalkerEvaluator + 'a>,
        walkers: &WalkerBlock,
        sweep: Sweep<'a>,
        kernels: Kernels,
    ) -> Result<Self> {
        let records: Vec<f64> =
            (0..BLOCK).flat_map(|lane| walkers.site(&[], lane % walkers.walkers.len())).collect();
        let mut probe = PsiProbe {
            evaluator,
            walkers: WalkerBlock::new(0..BLOCK, &records, 0),
            sweep: Sweep { seed: !sweep.seed, number: 0, moves: 1, quantity: None, ..sweep },
            kernels,
            taken: 0,
            random: Stream::new(!sweep.seed, BLOCK as u64, 0, 0),
        };
        probe.walk(FIRST_SWEEPS)?;
        Ok(probe)
    }

    fn walk(&mut self, sweeps: usize) -> Result<()> {
        for _ in 0..sweeps {
            let blocks = std::slice::from_mut(&mut self.walkers);
            block::sweep(blocks, &mut *self.evaluator, &self.sweep, self.kernels)?;
            self.sweep.number += 1;
            self.sweep.width = block::adapted_width(
                self.sweep.width,
                self.walkers.counts.accepted as f64 / BLOCK as f64,
            );
        }
        self.taken = 0;
        Ok(())
    }

    pub fn coordinates(&self) -> usize {
        self.walkers.positions.len()
    }

    /// How far a Metropolis move goes.
    pub fn width(&self) -> f64 {
        self.sweep.width
    }

    pub fn normal(&mut self) -> f64 {
        self.random.normal()
    }

    pub fn next_walker(&mut self) -> Result<Vec<f64>> {
        if self.taken == BLOCK {
            self.walk(LATER_SWEEPS)?;
        }
        self.taken += 1;
        Ok(self.walkers.site(&[], self.taken - 1))
    }

    /// log|ψ| at each of `times` on a path. `place(time, k)` is the coordinate `moving[k]`, and the
    /// others stay as in `walker`. Where ψ is zero or not defined, the result is `-inf`.
    pub fn along(
        &mut self,
        walker: &[f64],
        moving: &[usize],
        times: &[f64],
        place: impl Fn(f64, usize) -> f64,
    ) -> Result<Vec<f64>> {
        let mut rows: Vec<_> = walker.iter().map(|&coordinate| [coordinate; BLOCK]).collect();
        let mut values = Vec::with_capacity(times.len());
        for times in times.chunks(BLOCK) {
            for (k, &coordinate) in moving.iter().enumerate() {
                rows[coordinate].iter_mut().zip(times).for_each(|(at, &time)| *at = place(time, k));
            }
            let mut blocks = [rows.as_flattened()].into_iter();
            let results = (self.evaluator).evaluate(
                Quantity::Amplitude,
                self.sweep.parameters,
                &mut blocks,
            )?;
            values.extend((0..times.len()).map(|lane| {
                let [failures, log_psi] =
                    [row::FAILURES, row::LOG_PSI].map(|row| results[row * BLOCK + lane]);
                if failures == 0.0 && log_psi.is_finite() { log_psi } else { f64::NEG_INFINITY }
            }));
        }
        Ok(values)
    }

    pub fn local_energy(&mut self, walker: &[f64]) -> Result<f64> {
        let block: Vec<f64> = walker.iter().flat_map(|&coordinate| [coordinate; BLOCK]).collect();
        let results = (self.evaluator).evaluate(
            Quantity::Observables,
            self.sweep.parameters,
            &mut [&block[..]].into_iter(),
        )?;
        Ok(results[row::ENERGY * BLOCK])
    }

    pub fn refusal(&self, defect: Defect, walker: &[f64]) -> WalkerFailure {
        WalkerFailure {
            cause: FailureCause::Defect(defect),
            position: [self.sweep.parameters, walker].concat(),
        }
    }
}
