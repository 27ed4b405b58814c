//! The force F = cov(O, local energy), which is half the energy's gradient. O is the derivatives of
//! log|ψ| in the parameters.

use std::iter::once;

use super::block::{PerWalker, WalkerBlock};
use super::{BLOCK, Ensemble, Quantity, Result, WalkerEvaluator};

/// With fewer parameters, keeping each walker's derivatives costs less than a second pass.
pub const FEWEST_TO_SUM: usize = 256;

/// How the local energies are shifted and clipped. Clipping moves the optimum, so by default it only
/// keeps one walker from outweighing the standard error of all.
#[derive(Clone, Copy)]
pub struct Clipping {
    median: f64,
    reach: f64,
}

impl Clipping {
    /// `energies` are those of the walkers that count.
    pub fn new(energies: &mut [f64], clip: Option<f64>) -> Clipping {
        let median = *energies.select_nth_unstable_by(energies.len() / 2, f64::total_cmp).1;
        let deviations: f64 = energies.iter().map(|energy| (energy - median).abs()).sum();
        let count = energies.len() as f64;
        Clipping { median, reach: clip.unwrap_or(count.sqrt()) * deviations / count }
    }

    /// `max` and `min` drop a NaN.
    pub fn apply(self, energy: f64) -> f64 {
        (energy - self.median).max(-self.reach).min(self.reach)
    }
}

/// The force by backpropagation through each block of walkers, with no array of walkers × parameters.
/// `None` if it is not finite, or no walker counts: each walker's own derivatives then show why.
pub fn summed(
    ensemble: &mut Ensemble,
    parameters: &[f64],
    energies: &[f64],
    clip: Option<f64>,
) -> Result<Option<Vec<f64>>> {
    let mut energies: Vec<f64> = energies.iter().copied().filter(|e| !e.is_nan()).collect();
    if energies.is_empty() {
        return Ok(None);
    }
    let (clipping, count) = (Clipping::new(&mut energies, clip), energies.len() as f64);
    let mean = energies.iter().map(|&energy| clipping.apply(energy)).sum::<f64>() / count;
    let force = ensemble.try_sum(parameters.len(), |block, evaluator, force| {
        let weight = |energy: f64| (clipping.apply(energy) - mean) / count;
        add_block(block, evaluator, parameters, weight, force)
    })?;
    Ok(force.iter().all(|component| component.is_finite()).then_some(force))
}

fn add_block(
    block: &WalkerBlock,
    evaluator: &mut dyn WalkerEvaluator,
    parameters: &[f64],
    weight: impl Fn(f64) -> f64,
    force: &mut [f64],
) -> Result<()> {
    let energies = &block.results[0];
    let Some(counted) = energies.iter().position(|energy| !energy.is_nan()) else { return Ok(()) };
    // A weight of zero would not hide a NaN, so a walker that counts stands in for those that do not.
    let lanes: [usize; BLOCK] =
        std::array::from_fn(|lane| if energies[lane].is_nan() { counted } else { lane });
    let weights = energies.map(|energy| if energy.is_nan() { 0.0 } else { weight(energy) });
    let positions = block.positions.iter().map(|row| lanes.map(|lane| row[lane]));
    let rows: Vec<PerWalker> = positions.chain([weights]).collect();
    let sums = evaluator.evaluate(Quantity::Force, parameters, &mut once(rows.as_flattened()))?;
    force.copy_from_slice(sums);
    Ok(())
}
