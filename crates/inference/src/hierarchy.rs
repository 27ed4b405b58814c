//! What a sampler can know of a multilevel model's structure.

use forge_runtime::execute::Fault;
use serde::{Deserialize, Serialize};

/// Near any point, the log density is roughly a quadratic in the *latent* coordinates:
///
/// ```text
/// -residualsᵀ precisions residuals / 2  +  noise × quadratic(factors × latents)
/// ```
///
/// The *scales* are all four of those arrays end to end: the priors' residuals, their precisions, the
/// factors, and the one number `noise`. Only the residuals should depend on the latents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hierarchy {
    pub latents: Vec<usize>,
    /// The first so many latents have a factor.
    pub factors: usize,
    pub priors: Vec<PriorShape>,
}

/// Each of `events` has `size` residuals, and a square matrix of precisions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PriorShape {
    pub events: usize,
    pub size: usize,
}

impl Hierarchy {
    /// Each fit of a recentring takes a gradient for each latent.
    const MOST_LATENTS: usize = 4096;
    const MOST_PRECISIONS: usize = 1 << 18;

    pub fn residuals(&self) -> usize {
        self.priors.iter().map(|prior| prior.events * prior.size).sum()
    }

    /// Where the factors start among the scales.
    pub fn first_factor(&self) -> usize {
        let precisions = self.priors.iter().map(|prior| prior.events * prior.size * prior.size);
        self.residuals() + precisions.sum::<usize>()
    }

    pub fn scales(&self) -> usize {
        self.first_factor() + self.factors + 1
    }

    /// Whether it is small enough to be used, and can belong to a model of this dimension.
    pub fn fits(&self, dimension: usize) -> bool {
        let precisions = self.priors.iter().map(|&PriorShape { events, size }| {
            events.max(1).saturating_mul(size.max(1)).saturating_mul(size.max(1))
        });
        (self.factors.max(1)..=Self::MOST_LATENTS).contains(&self.latents.len())
            && self.latents.iter().all(|&coordinate| coordinate < dimension)
            && precisions.fold(0, usize::saturating_add) <= Self::MOST_PRECISIONS
    }
}

/// The cheap part of a model that a `Hierarchy` describes. The rest is asked only of one that has one.
pub trait Multilevel {
    fn hierarchy(&self) -> Option<&Hierarchy> {
        None
    }

    /// The coordinates that set the priors' spreads, even if the hierarchy is too large to be used.
    fn group_scales(&self) -> &[usize] {
        &[]
    }

    /// A rough time for the whole model's gradient, from counts alone. On one back end it is the same
    /// on any machine and layout.
    fn gradient_nanoseconds(&self) -> f64 {
        0.0
    }

    fn scales(&mut self, _position: &[f64], _scales: &mut [f64]) -> Result<(), Fault> {
        Err(Fault::Compiler)
    }

    /// The gradient of the scales' sum, with these weights.
    fn pull_back(
        &mut self,
        _position: &[f64],
        _weights: &[f64],
        _gradient: &mut [f64],
    ) -> Result<(), Fault> {
        Err(Fault::Compiler)
    }

    /// The priors' share of the log density's gradient.
    fn prior_gradient(&mut self, _position: &[f64], _gradient: &mut [f64]) -> Result<(), Fault> {
        Err(Fault::Compiler)
    }
}

impl Multilevel for () {}
