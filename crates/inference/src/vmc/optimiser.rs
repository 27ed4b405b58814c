//! How far the parameters move in a step.

use serde::{Deserialize, Serialize};

use super::reconfiguration::{Sample, dot};
use super::{Method, Settings};

/// The first step in imaginary time, in inverse hartrees.
const FIRST_TIME_STEP: f64 = 0.05;
/// The time step grows while successive steps have a cosine above this, and shrinks below it.
const AIMED_COSINE: f64 = -0.15;
const ADAPTATION: f64 = 0.3;
/// No step changes the normalised wavefunction by more than this,
const TRUST: f64 = 0.1;
/// nor a coordinate by more than this, or this share of itself.
const LONGEST: f64 = 0.3;

const ADAM_RATE: f64 = 0.03;
const ADAM_MEMORY: [f64; 2] = [0.9, 0.99];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Optimiser {
    Reconfiguration {
        time_step: f64,
        /// The last natural gradient, of length 1 as S measures it; or zeros.
        heading: Vec<f64>,
    },
    /// Kingma and Ba (2015): running means of the force and of its square.
    Adam([Vec<f64>; 2]),
}

impl Optimiser {
    pub fn new(settings: &Settings, dimension: usize) -> Optimiser {
        let zeros = vec![0.0; dimension];
        match settings.optimiser {
            Method::Sr => Optimiser::Reconfiguration { time_step: FIRST_TIME_STEP, heading: zeros },
            Method::Adam => Optimiser::Adam([zeros.clone(), zeros]),
        }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        match self {
            Optimiser::Reconfiguration { heading, .. } => heading.len() == dimension,
            Optimiser::Adam(moments) => moments.iter().all(|moment| moment.len() == dimension),
        }
    }

    /// Takes step number `step`, from 0.
    pub fn update(
        &mut self,
        parameters: &mut [f64],
        mut sample: Sample,
        settings: &Settings,
        step: u64,
    ) {
        match self {
            Optimiser::Reconfiguration { time_step, heading } => {
                let natural = sample.natural(parameters);
                let length = dot(&sample.force, &natural).sqrt();
                // An exact wavefunction feels no force.
                if !length.is_normal() {
                    return;
                }
                // A time step is too short if steps agree and too long if they swing, whatever the
                // system's scale of energy.
                let cosine = (dot(&sample.force, heading) / length).clamp(-1.0, 1.0);
                *heading = natural.iter().map(|component| component / length).collect();
                let adapted = *time_step * libm::exp(ADAPTATION * (cosine - AIMED_COSINE));
                let limits = parameters
                    .iter()
                    .zip(&natural)
                    .map(|(at, by)| LONGEST * at.abs().max(1.0) / by.abs());
                let limit = limits.fold(TRUST / length, f64::min);
                // It may stay past the limit, since one outlier must not shorten the steps after it.
                *time_step = if adapted > limit { adapted.min(*time_step) } else { adapted };
                let taken = settings.learning_rate.unwrap_or(adapted).min(limit);
                parameters.iter_mut().zip(&natural).for_each(|(at, by)| *at -= taken * by);
            }
            Optimiser::Adam(_) if !dot(&sample.force, &sample.force).is_finite() => {}
            Optimiser::Adam([means, squares]) => {
                let unbiased = ADAM_MEMORY.map(|memory| 1.0 - libm::pow(memory, step as f64 + 1.0));
                let left = 1.0 - step as f64 / settings.steps as f64;
                let rate = settings.learning_rate.unwrap_or(ADAM_RATE) * (2.0 * left).min(1.0);
                for (k, force) in sample.force.iter().enumerate() {
                    means[k] += (1.0 - ADAM_MEMORY[0]) * (force - means[k]);
                    squares[k] += (1.0 - ADAM_MEMORY[1]) * (force * force - squares[k]);
                    let spread = (squares[k] / unbiased[1]).sqrt() + 1e-10;
                    parameters[k] -= rate * means[k] / unbiased[0] / spread;
                }
            }
        }
    }
}
