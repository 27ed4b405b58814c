//! The metric, held as a change of variables.
//!
//! With `position = scale * (shape @ y)` the posterior of `y` is roughly a standard normal. Momenta
//! live in that space, where mass is the identity and a momentum is its own velocity.

use serde::{Deserialize, Serialize};

use super::vector::{Lanes, Vector, add_rows, add_scaled, dot_rows};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    scale: Vector,
    shape: Shape,
}

/// A symmetric matrix, as its difference from the identity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Identity,
    LowRank { directions: Vec<Vector>, stretches: Vec<f64> },
    Dense { rows: Vec<Vector> },
}

/// A unit vector, and the posterior's variance along it once each coordinate has been scaled.
pub struct Direction {
    pub vector: Vector,
    pub variance: f64,
}

/// Room for the intermediate results of applying a metric.
pub struct Workspace {
    scaled: Vector,
    weights: Vec<f64>,
}

impl Workspace {
    pub fn new(dimension: usize) -> Workspace {
        Workspace { scaled: Vector::zeros(dimension), weights: vec![0.0; dimension] }
    }
}

impl Metric {
    pub fn diagonal(scale: Vector) -> Metric {
        Metric { scale, shape: Shape::Identity }
    }

    /// The directions must be orthogonal.
    pub fn new(scale: Vector, directions: Vec<Direction>) -> Metric {
        let dimension = scale.dimension();
        let (directions, stretches): (Vec<_>, Vec<_>) =
            directions.into_iter().map(|d| (d.vector, d.variance.sqrt() - 1.0)).unzip();
        let shape = if directions.is_empty() {
            Shape::Identity
        } else if 2 * directions.len() < dimension {
            Shape::LowRank { directions, stretches }
        } else {
            let mut rows = vec![Vector::zeros(dimension); dimension];
            for (direction, stretch) in directions.iter().zip(stretches) {
                for (row, element) in rows.iter_mut().zip(direction.values()) {
                    add_scaled(row, stretch * element, direction);
                }
            }
            Shape::Dense { rows }
        };
        Metric { scale, shape }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        let (vectors, count) = match &self.shape {
            Shape::Identity => (&[][..], 0),
            Shape::LowRank { directions, stretches } => (&directions[..], stretches.len()),
            Shape::Dense { rows } => (&rows[..], dimension),
        };
        (vectors.len() == count && count <= dimension)
            && vectors.iter().chain([&self.scale]).all(|vector| vector.dimension() == dimension)
    }

    pub fn scale(&self) -> &Vector {
        &self.scale
    }

    /// The force that a gradient exerts on the momentum.
    #[inline(always)]
    pub fn force(&self, gradient: &[Lanes], force: &mut Vector, workspace: &mut Workspace) {
        for ((force, &gradient), &scale) in force.iter_mut().zip(gradient).zip(&*self.scale) {
            *force = gradient * scale;
        }
        if !matches!(self.shape, Shape::Identity) {
            workspace.scaled.copy_from_slice(force);
            self.shape.add_difference(force, &workspace.scaled, &mut workspace.weights);
        }
    }

    /// Moves `position` for a time `step`.
    #[inline(always)]
    pub fn drift(
        &self,
        position: &mut [Lanes],
        step: f64,
        momentum: &Vector,
        workspace: &mut Workspace,
    ) {
        let velocity = if matches!(self.shape, Shape::Identity) {
            momentum
        } else {
            workspace.scaled.copy_from_slice(momentum);
            self.shape.add_difference(&mut workspace.scaled, momentum, &mut workspace.weights);
            &workspace.scaled
        };
        for ((position, &velocity), &scale) in
            position.iter_mut().zip(&**velocity).zip(&*self.scale)
        {
            *position += velocity * (scale * step);
        }
    }
}

impl Shape {
    #[inline(always)]
    fn add_difference(&self, total: &mut [Lanes], vector: &Vector, weights: &mut [f64]) {
        match self {
            Shape::Identity => {}
            Shape::Dense { rows } => add_rows(total, vector.values(), rows),
            Shape::LowRank { directions, stretches } => {
                dot_rows(weights, directions, vector);
                for (weight, stretch) in weights.iter_mut().zip(stretches) {
                    *weight *= stretch;
                }
                add_rows(total, weights, directions);
            }
        }
    }
}
