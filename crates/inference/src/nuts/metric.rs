//! The metric, held as a change of variables.
//!
//! With `position = bends(scale * (shape @ y))` the posterior of `y` is roughly a standard normal. Momenta
//! live in that space, where mass is the identity and a momentum is its own velocity.

use serde::{Deserialize, Serialize};

use super::bend::Bend;
use super::trajectory::Point;
use super::vector::{Lanes, Vector, add_rows, add_scaled, dot_rows};

/// So many that one logarithm serves, and so few that the product stays in range.
const JACOBIANS_IN_A_PRODUCT: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    scale: Vector,
    shape: Shape,
    bends: Vec<Bend>,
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
        Metric { scale, shape: Shape::Identity, bends: Vec::new() }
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
        Metric { scale, shape, bends: Vec::new() }
    }

    pub fn with_bends(self, bends: Vec<Bend>) -> Metric {
        Metric { bends, ..self }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        let (vectors, count) = match &self.shape {
            Shape::Identity => (&[][..], 0),
            Shape::LowRank { directions, stretches } => (&directions[..], stretches.len()),
            Shape::Dense { rows } => (&rows[..], dimension),
        };
        (vectors.len() == count && count <= dimension)
            && vectors.iter().chain([&self.scale]).all(|vector| vector.dimension() == dimension)
            && self.bends.iter().all(|bend| bend.coordinate < dimension)
    }

    pub fn scale(&self) -> &Vector {
        &self.scale
    }

    /// Sets the force on the momentum at a point, and returns the potential energy there.
    #[inline(always)]
    pub fn force(&self, point: &Point, force: &mut Vector, workspace: &mut Workspace) -> f64 {
        let Point { position, gradient, log_density } = point;
        for ((force, &gradient), &scale) in force.iter_mut().zip(&**gradient).zip(&*self.scale) {
            *force = gradient * scale;
        }
        let mut potential = -log_density;
        for bends in self.bends.chunks(JACOBIANS_IN_A_PRODUCT) {
            let mut jacobian = 1.0;
            for bend in bends {
                let i = bend.coordinate;
                let straight = bend.straighten(position.values()[i], gradient.values()[i]);
                force.values_mut()[i] = straight.gradient * self.scale.values()[i];
                jacobian *= straight.jacobian;
            }
            potential -= libm::log(jacobian);
        }
        if !matches!(self.shape, Shape::Identity) {
            workspace.scaled.copy_from(force);
            self.shape.add_difference(force, &workspace.scaled, &mut workspace.weights);
        }
        potential
    }

    /// Moves `position` for a time `step`.
    #[inline(always)]
    pub fn drift(
        &self,
        position: &mut Vector,
        step: f64,
        momentum: &Vector,
        workspace: &mut Workspace,
    ) {
        let velocity = if matches!(self.shape, Shape::Identity) {
            momentum
        } else {
            workspace.scaled.copy_from(momentum);
            self.shape.add_difference(&mut workspace.scaled, momentum, &mut workspace.weights);
            &workspace.scaled
        };
        for bend in &self.bends {
            let position = &mut position.values_mut()[bend.coordinate];
            *position = bend.straighten(*position, 0.0).position;
        }
        for ((position, &velocity), &scale) in
            position.iter_mut().zip(&**velocity).zip(&*self.scale)
        {
            *position += velocity * (scale * step);
        }
        for bend in &self.bends {
            let position = &mut position.values_mut()[bend.coordinate];
            *position = bend.apply(*position);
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
