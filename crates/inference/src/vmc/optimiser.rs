//! The parameter update: stochastic reconfiguration in a trust region, or Adam.

use serde::{Deserialize, Serialize};

use super::reconfiguration::{EnergyGradient, dot};
use super::{OptimiserKind, VmcSettings};

/// The first step in imaginary time, in inverse hartrees.
const FIRST_TIME_STEP: f64 = 0.05;
/// The time step grows while successive steps have a cosine above this, and shrinks below it.
const TARGET_COSINE: f64 = -0.15;
const ADAPTATION: f64 = 0.3;
/// No step changes the normalised wavefunction by more than this,
const TRUST_RADIUS: f64 = 0.1;
/// nor a coordinate by more than this, or this share of itself.
const MAX_COORDINATE_STEP: f64 = 0.3;

const ADAM_RATE: f64 = 0.03;
const ADAM_BETAS: [f64; 2] = [0.9, 0.99];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OptimiserState {
    Reconfiguration {
        time_step: f64,
        /// The last natural gradient, normalised in the metric S; or zeros.
        last_direction: Vec<f64>,
    },
    /// Kingma and Ba (2015): running means of the force and of its square.
    Adam { first_moment: Vec<f64>, second_moment: Vec<f64> },
}

impl OptimiserState {
    pub fn new(settings: &VmcSettings, dimension: usize) -> OptimiserState {
        let zeros = vec![0.0; dimension];
        match settings.optimiser {
            OptimiserKind::Sr => {
                Self::Reconfiguration { time_step: FIRST_TIME_STEP, last_direction: zeros }
            }
            OptimiserKind::Adam => Self::Adam { first_moment: zeros.clone(), second_moment: zeros },
        }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        match self {
            Self::Reconfiguration { last_direction, .. } => last_direction.len() == dimension,
            Self::Adam { first_moment, second_moment } => {
                [first_moment.len(), second_moment.len()] == [dimension; 2]
            }
        }
    }

    /// Whether it needs the force alone, and not each walker's derivatives.
    pub fn needs_only_the_force(&self) -> bool {
        matches!(self, Self::Adam { .. })
    }

    /// Takes step number `step`, from 0.
    pub fn update(
        &mut self,
        parameters: &mut [f64],
        mut gradient: EnergyGradient,
        settings: &VmcSettings,
        step: u64,
    ) {
        match self {
            Self::Reconfiguration { time_step, last_direction } => {
                let natural = gradient.natural(parameters);
                let length = dot(&gradient.force, &natural).sqrt();
                // The gradient is zero for an exact wavefunction.
                if !length.is_normal() {
                    return;
                }
                // Successive steps point alike if the time step is too short, and oscillate if it
                // is too long. This test does not depend on the scale of the energy.
                let cosine = (dot(&gradient.force, last_direction) / length).clamp(-1.0, 1.0);
                *last_direction = natural.iter().map(|component| component / length).collect();
                let adapted = *time_step * libm::exp(ADAPTATION * (cosine - TARGET_COSINE));
                let limits = parameters
                    .iter()
                    .zip(&natural)
                    .map(|(at, by)| MAX_COORDINATE_STEP * at.abs().max(1.0) / by.abs());
                let limit = limits.fold(TRUST_RADIUS / length, f64::min);
                // It may stay past the limit, since one outlier must not shorten the steps after it.
                *time_step = if adapted > limit { adapted.min(*time_step) } else { adapted };
                let taken = settings.learning_rate.unwrap_or(adapted).min(limit);
                parameters.iter_mut().zip(&natural).for_each(|(at, by)| *at -= taken * by);
            }
            Self::Adam { .. } if !dot(&gradient.force, &gradient.force).is_finite() => {}
            Self::Adam { first_moment: means, second_moment: squares } => {
                let unbiased = ADAM_BETAS.map(|memory| 1.0 - libm::pow(memory, step as f64 + 1.0));
                let left = 1.0 - step as f64 / settings.steps as f64;
                let rate = settings.learning_rate.unwrap_or(ADAM_RATE) * (2.0 * left).min(1.0);
                for (k, force) in gradient.force.iter().enumerate() {
                    means[k] += (1.0 - ADAM_BETAS[0]) * (force - means[k]);
                    squares[k] += (1.0 - ADAM_BETAS[1]) * (force * force - squares[k]);
                    let spread = (squares[k] / unbiased[1]).sqrt() + 1e-10;
                    parameters[k] -= rate * means[k] / unbiased[0] / spread;
                }
            }
        }
    }
}
