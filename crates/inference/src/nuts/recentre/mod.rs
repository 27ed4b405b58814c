//! Recentring: a change of variables that removes the funnels of a multilevel model.
//!
//! Given the other parameters, the latents `w` are roughly normal. Their precision `P` is that of their
//! priors, which the model states, plus that of the likelihood, which warm-up measures. The sampler moves
//! in the standardised `y`, where
//!
//! ```text
//! w = mean + L⁻ᵀ y,    L Lᵀ = P.
//! ```
//!
//! So an effect is non-centred where the data says little of it and centred where it says much, whichever
//! way the model is written. This is the transport map of Osmundsen, Kleppe and Liesenfeld (2021), with a
//! fixed quadratic for the likelihood. The map is one to one and its Jacobian is counted, so a poor fit
//! costs speed and adds no bias.

mod choice;
mod cholesky;
mod map;
mod probe;
#[cfg(test)]
mod tests;

pub use choice::{Choice, choose};
pub use map::TransportMap;
pub use probe::Probe;
use serde::{Deserialize, Serialize};

use crate::hierarchy::Hierarchy;

/// A model's hierarchy, with what warm-up has measured around one point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recentring {
    pub hierarchy: Hierarchy,
    /// The latents there, or 0 for one that is near it.
    centre: Vec<f64>,
    /// The factors there, and the noise's precision.
    factors: Vec<f64>,
    /// Of each residual in each latent.
    jacobian: Vec<Entry>,
    /// The gradient in the latents of all but their priors, and the lower triangle of its negated
    /// Hessian, made positive semidefinite.
    slope: Vec<f64>,
    curvature: Vec<Entry>,
    /// A little precision for each latent, which keeps `P` regular.
    ridge: Vec<f64>,
    /// For each residual, the precision beyond which rounding would swamp it. The map follows none
    /// further, and so stays one to one.
    greatest_precisions: Vec<f64>,
}

/// A row, a column and a value.
type Entry = (usize, usize, f64);

impl Recentring {
    pub fn fits(&self, dimension: usize) -> bool {
        let (hierarchy, latents) = (&self.hierarchy, self.hierarchy.latents.len());
        let are_within =
            |entries: &[Entry], rows| entries.iter().all(|e| e.0 < rows && e.1 < latents);
        hierarchy.fits(dimension)
            && [&self.centre, &self.slope, &self.ridge].iter().all(|all| all.len() == latents)
            && self.greatest_precisions.len() == hierarchy.residuals()
            && self.factors.len() == hierarchy.factors + 1
            && are_within(&self.jacobian, hierarchy.residuals())
            && are_within(&self.curvature, latents)
            && self.pattern().is_some()
    }
}
