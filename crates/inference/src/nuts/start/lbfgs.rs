//! Climbs a log density by L-BFGS (Nocedal 1980), with the diagonal scaling of Gilbert and Lemaréchal.

use std::collections::VecDeque;

use super::{FAR_OUT, Objective, Searched};
use crate::nuts::trajectory::Point;
use crate::nuts::vector::{Vector, add_scaled, dot};

/// The most steps that are remembered, and the most numbers in them.
const MEMORY: usize = 20;
const MOST_NUMBERS: usize = 1 << 21;

const MOST_TRIALS: usize = 12;

/// A step must gain this share of what its slope promises.
const SUFFICIENT: f64 = 1e-4;

/// A step is lengthened while the slope keeps this share of what it was. Far below the posterior the
/// density tends to be exponential, where Newton's steps are much too short.
const STILL_STEEP: f64 = 0.9;
const STILL_STEEP_FAR_OUT: f64 = 1e-9;

pub struct Lbfgs {
    pub point: Point,
    /// An estimate of each coordinate's variance. It is 0 for one that is held fixed.
    pub variances: Vector,
    /// The units in which a step's length is limited, and that limit.
    units: Vector,
    reach: f64,
    history: VecDeque<Step>,
}

struct Step {
    moved: Vector,
    /// By which the gradient fell.
    fall: Vector,
    product: f64,
}

impl Lbfgs {
    /// `units` are a first guess at the standard deviations.
    pub fn new(point: Point, units: Vector) -> Lbfgs {
        let variances =
            Vector::from_fn(units.dimension(), |i| units.values()[i] * units.values()[i]);
        Lbfgs { point, variances, units, reach: 1.0, history: VecDeque::new() }
    }

    /// Gives the gain that Newton's step promised, or `None` if no step gains anything.
    pub fn step(&mut self, objective: &mut Objective) -> Searched<Option<f64>> {
        let mut direction = self.direction();
        let lengths = direction.values().iter().zip(self.units.values());
        let length = lengths.map(|(along, unit)| (along / unit).abs()).fold(0.0, f64::max);
        if !length.is_normal() {
            return Ok(None);
        }
        let promised = 0.5 * dot(&direction, &self.point.gradient);
        direction.values_mut().iter_mut().for_each(|along| *along /= length);
        let Some((distance, next)) =
            self.line_search(&direction, length.min(self.reach), objective)?
        else {
            return Ok(None);
        };
        self.reach = (3.0 * distance).max(1.0);
        self.learn(&next);
        self.point = next;
        Ok(Some(promised))
    }

    fn direction(&self) -> Vector {
        let (mut direction, mut weights) = (self.point.gradient.clone(), Vec::new());
        for Step { moved, fall, product } in self.history.iter().rev() {
            let weight = *weights.push_mut(dot(moved, &direction) / product);
            add_scaled(&mut direction, -weight, fall);
        }
        direction
            .iter_mut()
            .zip(&*self.variances)
            .for_each(|(along, &variance)| *along = *along * variance);
        for (Step { moved, fall, product }, weight) in self.history.iter().zip(weights.iter().rev())
        {
            let correction = weight - dot(fall, &direction) / product;
            add_scaled(&mut direction, correction, moved);
        }
        direction
    }

    fn line_search(
        &self,
        direction: &Vector,
        mut distance: f64,
        objective: &mut Objective,
    ) -> Searched<Option<(f64, Point)>> {
        let (height, slope) = (self.point.log_density, dot(direction, &self.point.gradient));
        let steep = slope * if height < -FAR_OUT { STILL_STEEP_FAR_OUT } else { STILL_STEEP };
        let (mut best, mut has_shrunk) = (None::<(f64, Point)>, false);
        for _ in 0..MOST_TRIALS {
            let mut position = self.point.position.clone();
            add_scaled(&mut position, distance, direction);
            let trial = objective.at(position)?;
            let gain = trial.log_density - height;
            if let Some((_, best)) = &best
                && trial.log_density <= best.log_density
            {
                break;
            }
            // The slope overstates the gain of a long step down an exponential.
            if gain > SUFFICIENT * (slope * distance).min(height.abs()) && gain > 0.0 {
                let is_steep = dot(direction, &trial.gradient) > steep;
                best = Some((distance, trial));
                if has_shrunk || !is_steep {
                    break;
                }
                distance *= 3.0;
            } else {
                let parabola = 0.5 * slope * distance / (slope * distance - gain);
                distance *= if parabola.is_nan() { 0.1 } else { parabola.clamp(0.1, 0.5) };
                has_shrunk = true;
            }
        }
        Ok(best)
    }

    fn learn(&mut self, next: &Point) {
        let (mut moved, mut fall) = (next.position.clone(), self.point.gradient.clone());
        add_scaled(&mut moved, -1.0, &self.point.position);
        add_scaled(&mut fall, -1.0, &next.gradient);
        let product = dot(&moved, &fall);
        let each = || {
            let all = self.variances.values().iter().zip(moved.values()).zip(fall.values());
            all.map(|((&variance, &moved), &fall)| (variance, moved, fall))
        };
        let falls: f64 = each().map(|(variance, _, fall)| variance * fall * fall).sum();
        let free = each().filter(|&(variance, ..)| variance > 0.0);
        let moves: f64 = free.map(|(variance, moved, _)| moved * moved / variance).sum();
        if !(product > 1e-12 * falls.sqrt() * moves.sqrt() && product.is_finite()) {
            return;
        }
        let updated = each().map(|(variance, moved, fall)| {
            let kept = falls / variance * (1.0 - moved * moved / (variance * moves)).max(0.0);
            Some(product / (kept + fall * fall)).filter(|new| new.is_normal()).unwrap_or(variance)
        });
        self.variances = Vec::from_iter(updated).into();
        if self.history.len() >= MEMORY.min(MOST_NUMBERS / moved.dimension()) {
            self.history.pop_front();
        }
        self.history.push_back(Step { moved, fall, product });
    }
}
