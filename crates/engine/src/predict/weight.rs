//! The weight of each observation in the log likelihood, on the fit's data.

use forge_front::transform::Weights;

use super::Fit;
use super::evaluation::CompiledOutcomes;
use crate::{Error, Silent};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    /// Single precision, so that two ways to compute one weight agree. A masked row has 0.
    pub factor: f32,
    pub is_probability: bool,
}

/// For each outcome, the weight of each element that is observed.
pub fn evaluate(fit: &Fit, Weights { model, arrays }: Weights) -> Result<Vec<Vec<Weight>>, Error> {
    let program = CompiledOutcomes::new(model, arrays, Vec::new())?;
    let evaluator = program.start(fit, &fit.dataset, 0)?;
    let mut found = Vec::new();
    evaluator.each_batch(1, &Silent, |batch| {
        let mut rest = &batch[0].values[..];
        for pair in evaluator.quantities.chunks(2) {
            let (all, of_probabilities);
            (all, rest) = rest.split_at(pair[0].elements.len());
            (of_probabilities, rest) = rest.split_at(all.len());
            // A density times a probability, as under competing risks, is a density.
            let weight = |(&all, &part): (&f64, &f64)| {
                let is_probability = all == part;
                let factor = if is_probability { all } else { all - part } as f32;
                Weight { factor, is_probability }
            };
            found.push(all.iter().zip(of_probabilities).map(weight).collect());
        }
        Ok(())
    })?;
    Ok(found)
}
