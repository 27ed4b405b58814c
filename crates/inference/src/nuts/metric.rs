//! The metric (the inverse mass matrix), held as a change of variables.
//!
//! With `position = skew(scale * (covariance_root @ y))`, the posterior of `y` is roughly a
//! standard normal. Momenta live in that space, where the mass matrix is the identity.

use serde::{Deserialize, Serialize};

use super::skew::SkewTransform;
use super::trajectory::Point;
use super::vector::{F64x8, Vector, add_rows, add_scaled, dot_rows};

/// Jacobians are multiplied in groups of this many, to save logarithms without overflowing.
const JACOBIANS_IN_A_PRODUCT: usize = 256;

/// Directions are taken this many at a time, so that each is used twice for one fetch from memory.
const GROUP: usize = 4;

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

/// A momentum or a force, with its component along each direction of a low-rank metric. Those are
/// carried along, which saves one product with the directions in each step.
#[derive(Default)]
pub struct Projected {
    pub vector: Vector,
    pub components: Vec<f64>,
}

impl Projected {
    pub fn zeros(dimension: usize) -> Projected {
        Projected { vector: Vector::zeros(dimension), components: Vec::new() }
    }

    #[inline(always)]
    pub fn copy_from(&mut self, other: &Projected) {
        self.vector.copy_from(&other.vector);
        self.components.clone_from(&other.components);
    }

    /// Gives the squared length of the sum.
    #[inline(always)]
    pub fn add_scaled(&mut self, factor: f64, term: &Projected) -> f64 {
        for (total, term) in self.components.iter_mut().zip(&term.components) {
            *total += factor * term;
        }
        let mut squares = F64x8::ZERO;
        for (total, &term) in self.vector.iter_mut().zip(&*term.vector) {
            *total += term * factor;
            squares += *total * *total;
        }
        squares.sum()
    }
}

/// Room for the intermediate results of applying a metric.
#[derive(Default)]
pub struct MetricScratch {
    scaled: Vector,
}

impl MetricScratch {
    pub fn new(dimension: usize) -> MetricScratch {
        MetricScratch { scaled: Vector::zeros(dimension) }
    }
}

impl Metric {
    pub fn diagonal(scale: Vector) -> Metric {
        Metric { scale, covariance_root: CovarianceRoot::Identity, skew_transforms: Vec::new() }
    }

    /// The directions must be orthonormal.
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

    /// Sets the components, given the vector.
    #[inline(always)]
    pub fn project(&self, Projected { vector, components }: &mut Projected) {
        components.clear();
        if let CovarianceRoot::LowRank { directions, .. } = &self.covariance_root {
            components.resize(directions.len(), 0.0);
            dot_rows(components, directions, vector);
        }
    }

    /// Sets `force` to the gradient of the log density in `y`, and returns the potential energy.
    #[inline(always)]
    pub fn force(&self, point: &Point, force: &mut Projected, scratch: &mut MetricScratch) -> f64 {
        let Point { position, gradient, log_density } = point;
        let (Projected { vector: force, components }, scaled) = (force, &mut scratch.scaled);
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
        match &self.covariance_root {
            CovarianceRoot::Identity => {}
            CovarianceRoot::Dense { rows } => {
                scaled.copy_from(force);
                add_rows(force, scaled.values(), rows);
            }
            CovarianceRoot::LowRank { directions, stretches } => {
                scaled.copy_from(force);
                components.resize(directions.len(), 0.0);
                let groups = directions.chunks(GROUP).zip(stretches.chunks(GROUP));
                for ((rows, stretches), components) in groups.zip(components.chunks_mut(GROUP)) {
                    dot_rows(components, rows, scaled);
                    let weights = stretched(components, stretches);
                    add_rows(force, &weights, rows);
                    components.iter_mut().zip(weights).for_each(|(total, added)| *total += added);
                }
            }
        }
        potential
    }

    /// The leapfrog's position update, for a time `step`.
    #[inline(always)]
    pub fn drift(
        &self,
        position: &mut Vector,
        step: f64,
        Projected { vector: momentum, components }: &Projected,
        scratch: &mut MetricScratch,
    ) {
        let velocity = match &self.covariance_root {
            CovarianceRoot::Identity => momentum,
            CovarianceRoot::Dense { rows } => {
                scratch.scaled.copy_from(momentum);
                add_rows(&mut scratch.scaled, momentum.values(), rows);
                &scratch.scaled
            }
            CovarianceRoot::LowRank { directions, stretches } => {
                scratch.scaled.copy_from(momentum);
                // Backward, since the last of them are still in the cache.
                let groups = directions.chunks(GROUP).zip(stretches.chunks(GROUP));
                for ((rows, stretches), components) in groups.zip(components.chunks(GROUP)).rev() {
                    add_rows(&mut scratch.scaled, &stretched(components, stretches), rows);
                }
                &scratch.scaled
            }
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

/// The weights of one group of directions.
#[inline(always)]
fn stretched(components: &[f64], stretches: &[f64]) -> [f64; GROUP] {
    let mut weights = [0.0; GROUP];
    for ((weight, component), stretch) in weights.iter_mut().zip(components).zip(stretches) {
        *weight = component * stretch;
    }
    weights
}
