//! The metric (the inverse mass matrix), held as a change of variables.
//!
//! With `position = skew(scale * (covariance_root @ y))`, the posterior of `y` is roughly a
//! standard normal. Momenta live in that space, where the mass matrix is the identity.

use serde::{Deserialize, Serialize};

use super::skew::SkewTransform;
use super::trajectory::Point;
use super::vector::{F64x4, Vector, add_rows, add_scaled, dot_rows};

/// Jacobians are multiplied in groups of this many, to save logarithms without overflowing.
const JACOBIANS_IN_A_PRODUCT: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    scale: Vector,
    covariance_root: CovarianceRoot,
    skew_transforms: Vec<SkewTransform>,
}

/// The symmetric square root of the scaled covariance, stored as its difference from the identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum CovarianceRoot {
    Identity,
    LowRank { directions: Vec<Vector>, stretches: Vec<f64> },
    Dense { rows: Vec<Vector> },
}

/// A unit vector, and the posterior's variance along it once each coordinate has been scaled.
pub struct Eigenpair {
    pub vector: Vector,
    pub variance: f64,
}

/// Room for the intermediate results of applying a metric.
#[derive(Default)]
pub struct MetricScratch {
    scaled: Vector,
    weights: Vec<f64>,
}

impl MetricScratch {
    pub fn new(dimension: usize) -> MetricScratch {
        MetricScratch { scaled: Vector::zeros(dimension), weights: vec![0.0; dimension] }
    }
}

impl Metric {
    pub fn diagonal(scale: Vector) -> Metric {
        Metric { scale, covariance_root: CovarianceRoot::Identity, skew_transforms: Vec::new() }
    }

    /// The directions must be orthogonal.
    pub fn new(scale: Vector, directions: Vec<Eigenpair>, skews: Vec<SkewTransform>) -> Metric {
        let dimension = scale.dimension();
        let (directions, stretches): (Vec<_>, Vec<_>) =
            directions.into_iter().map(|d| (d.vector, d.variance.sqrt() - 1.0)).unzip();
        let covariance_root = if directions.is_empty() {
            CovarianceRoot::Identity
        } else if 2 * directions.len() < dimension {
            CovarianceRoot::LowRank { directions, stretches }
        } else {
            let mut rows = vec![Vector::zeros(dimension); dimension];
            for (direction, stretch) in directions.iter().zip(stretches) {
                for (row, element) in rows.iter_mut().zip(direction.values()) {
                    add_scaled(row, stretch * element, direction);
                }
            }
            CovarianceRoot::Dense { rows }
        };
        Metric { scale, covariance_root, skew_transforms: skews }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        let (vectors, count) = match &self.covariance_root {
            CovarianceRoot::Identity => (&[][..], 0),
            CovarianceRoot::LowRank { directions, stretches } => (&directions[..], stretches.len()),
            CovarianceRoot::Dense { rows } => (&rows[..], dimension),
        };
        (vectors.len() == count && count <= dimension)
            && vectors.iter().chain([&self.scale]).all(|vector| vector.dimension() == dimension)
            && self.skew_transforms.iter().all(|skew| skew.coordinate < dimension)
    }

    pub fn scale(&self) -> &Vector {
        &self.scale
    }

    /// Sets `force` to the gradient of the log density in `y`, and returns the potential energy.
    #[inline(always)]
    pub fn force(&self, point: &Point, force: &mut Vector, scratch: &mut MetricScratch) -> f64 {
        let Point { position, gradient, log_density } = point;
        for ((force, &gradient), &scale) in force.iter_mut().zip(&**gradient).zip(&*self.scale) {
            *force = gradient * scale;
        }
        let mut potential = -log_density;
        for skew_transforms in self.skew_transforms.chunks(JACOBIANS_IN_A_PRODUCT) {
            let mut jacobian = 1.0;
            for skew in skew_transforms {
                let i = skew.coordinate;
                let unskewed = skew.unskew(position.values()[i], gradient.values()[i]);
                force.values_mut()[i] = unskewed.gradient * self.scale.values()[i];
                jacobian *= unskewed.jacobian;
            }
            potential -= libm::log(jacobian);
        }
        if !matches!(self.covariance_root, CovarianceRoot::Identity) {
            scratch.scaled.copy_from(force);
            self.covariance_root.add_difference(force, &scratch.scaled, &mut scratch.weights);
        }
        potential
    }

    /// The leapfrog's position update, for a time `step`.
    #[inline(always)]
    pub fn drift(
        &self,
        position: &mut Vector,
        step: f64,
        momentum: &Vector,
        scratch: &mut MetricScratch,
    ) {
        let velocity = if matches!(self.covariance_root, CovarianceRoot::Identity) {
            momentum
        } else {
            scratch.scaled.copy_from(momentum);
            self.covariance_root.add_difference(
                &mut scratch.scaled,
                momentum,
                &mut scratch.weights,
            );
            &scratch.scaled
        };
        for skew in &self.skew_transforms {
            let position = &mut position.values_mut()[skew.coordinate];
            *position = skew.unskew(*position, 0.0).position;
        }
        for ((position, &velocity), &scale) in
            position.iter_mut().zip(&**velocity).zip(&*self.scale)
        {
            *position += velocity * (scale * step);
        }
        for skew in &self.skew_transforms {
            let position = &mut position.values_mut()[skew.coordinate];
            *position = skew.apply(*position);
        }
    }
}

impl CovarianceRoot {
    #[inline(always)]
    fn add_difference(&self, total: &mut [F64x4], vector: &Vector, weights: &mut [f64]) {
        match self {
            CovarianceRoot::Identity => {}
            CovarianceRoot::Dense { rows } => add_rows(total, vector.values(), rows),
            CovarianceRoot::LowRank { directions, stretches } => {
                dot_rows(weights, directions, vector);
                for (weight, stretch) in weights.iter_mut().zip(stretches) {
                    *weight *= stretch;
                }
                add_rows(total, weights, directions);
            }
        }
    }
}
