//! log|ψ|, the local energy and all else that is found for a walker, on each GPU and on the CPU.

use std::iter::repeat_n;

use forge_inference::density::Fault;
use forge_inference::vmc::{BLOCK, Quantity, WalkerEvaluator, WalkerFailure, Wavefunction, row};

use super::TrialWavefunction;
use super::batches::Batches;
use crate::gpu_check::{Expected, GpuError, lock, noise, nudged};

/// How far the parameters are moved from their starts, where a zero may hide a whole layer.
const SHAKE: f64 = 0.01;

/// The parameters, and one block of walkers.
struct TestWalkers {
    parameters: Vec<f64>,
    block: Vec<f64>,
}

impl TrialWavefunction<'_> {
    /// Checks every GPU on the walker at the `given` position, or else on a block of starting ones.
    pub fn check_gpus(&self, given: Option<&[f64]>) -> Result<(), GpuError> {
        let failed = |fault| match lock(&self.failure).take() {
            Some(failure) => GpuError::Device(failure),
            None if fault == Fault::Check => GpuError::Unchecked,
            None => self.explain(&WalkerFailure::from(fault)).into(),
        };
        let sample = self.sample(given).map_err(failed)?;
        // Each gives its GPU back when it is dropped.
        let idle = std::mem::take(&mut *lock(&self.gpus));
        let mut gpus = Vec::from_iter(idle.into_iter().map(|gpu| Batches::on_gpu(self, gpu)));
        for quantity in Quantity::ESSENTIAL {
            if gpus.iter().all(|gpu| gpu.names(quantity).is_none()) {
                continue;
            }
            let expected = self.expected(quantity, &sample).map_err(failed)?;
            if expected.iter().all(Option::is_none) {
                return Err(GpuError::Unchecked);
            }
            for gpu in &mut gpus {
                let (lanes, names) = (gpu.lanes(), gpu.names(quantity).unwrap_or_default());
                let blocks = &mut repeat_n(&sample.block[..], lanes);
                let rows = gpu.evaluate(quantity, &sample.parameters, blocks).map_err(failed)?;
                let mismatch = (0..lanes * BLOCK).find_map(|walker| {
                    let found = rows[walker..].iter().step_by(lanes * BLOCK).copied();
                    expected[walker % BLOCK].as_ref()?.mismatch(found)
                });
                if let Some((row, found, expected)) = mismatch {
                    let quantity = name_of(row, quantity).into();
                    return Err(GpuError::Mismatch { gpus: names, quantity, found, expected });
                }
            }
        }
        Ok(())
    }

    fn sample(&self, given: Option<&[f64]>) -> Result<TestWalkers, Fault> {
        if let Some(position) = given {
            let (parameters, walker) = position.split_at(self.dimension());
            let block = walker.iter().flat_map(|&coordinate| [coordinate; BLOCK]).collect();
            return Ok(TestWalkers { parameters: parameters.into(), block });
        }
        let parameters = self.first_parameters(0)?.into_iter().zip(noise(0));
        let (starts, width) =
            (self.first_walkers(&Vec::from_iter(0..BLOCK as u64))?, self.coordinates());
        Ok(TestWalkers {
            parameters: parameters.map(|(start, noise)| start + SHAKE * noise).collect(),
            block: (0..width).flat_map(|at| starts[at..].iter().step_by(width).copied()).collect(),
        })
    }

    /// By walker. One that a run would reject has nothing to compare.
    fn expected(
        &self,
        quantity: Quantity,
        sample: &TestWalkers,
    ) -> Result<Vec<Option<Expected>>, Fault> {
        let mut cpu = Batches::on_cpu(self);
        let mut evaluate = |parameters: &[f64], block: &[f64]| {
            cpu.evaluate(quantity, parameters, &mut repeat_n(block, 1)).map(<[f64]>::to_vec)
        };
        let values = evaluate(&sample.parameters, &sample.block)?;
        let nearby = evaluate(&nudged(&sample.parameters), &nudged(&sample.block))?;
        let of_walker = |walker: usize| {
            let [values, nearby] = [&values, &nearby]
                .map(|rows| Vec::from_iter(rows[walker..].iter().step_by(BLOCK).copied()));
            let is_defined = values.iter().take(row::ENERGY + 1).all(|value| value.is_finite());
            (is_defined && values[row::FAILURES] == 0.0).then(|| Expected::new(values, &nearby))
        };
        Ok((0..BLOCK).map(of_walker).collect())
    }
}

fn name_of(row: usize, quantity: Quantity) -> &'static str {
    match row {
        row::FAILURES => "the number of failed checks",
        row::LOG_PSI => "log|ψ|",
        row::ENERGY => "the local energy",
        _ if quantity == Quantity::Derivatives => "a derivative of log|ψ|",
        _ => "a measured value",
    }
}
