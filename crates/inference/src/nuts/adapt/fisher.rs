//! Metrics that minimise the Fisher divergence from a standard normal (arXiv 2603.18845).
//!
//! The best scale for a coordinate is `sqrt(sd(draws) / sd(gradients))`. On a normal posterior a few
//! draws give it exactly, mixed or not, so windows start early and short.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::directions::{self, RankRule};
use super::skew;
use crate::nuts::metric::Metric;
use crate::nuts::moments::RunningVariance;
use crate::nuts::trajectory::Point;
use crate::nuts::vector::Vector;
use crate::nuts::{MetricKind, Tuning};

const FIRST_WINDOW: u64 = 5;

/// Up to this dimension `auto` looks at every direction from the start.
const SMALL_DIMENSION: usize = 32;

/// And up to this one once a low rank has proved too little. Beyond it, applying a dense metric
/// tends to cost more than the gradient.
const MAX_DENSE_DIMENSION: usize = 128;

const MAX_RANK: usize = 24;

/// Bounds the coordinates that one window stores, and so the size of a checkpoint.
const MAX_STORED_COORDINATES: usize = 1 << 20;

/// How far a scale may exceed the spread of the draws. It does not in equilibrium, and a gradient
/// that has hardly varied yet would otherwise throw the chain far away.
const MAX_EXTRAPOLATION: f64 = 100.0;

/// Tempering raises the mean potential energy by about this much, and at most doubles it.
const TEMPERING_ENERGY: f64 = 4.0;

/// A chain this far below its best log density is not tempered: that density may be improper.
const MAX_DESCENT: f64 = 15.0;

/// Each estimate uses the window that has just ended and the one before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FisherWindows {
    /// The current window holds the iterations after `start`, up to and including `end`.
    start: u64,
    end: u64,
    last_end: u64,
    windows_finished: u32,
    last_two: WindowMoments,
    current: WindowMoments,
    /// Evenly spaced draws of both windows, oldest first, and how many are from the earlier one.
    draws: Vec<Point>,
    draws_from_previous: usize,
    /// The directions that the last estimate corrected most.
    leading_directions: Vec<Vector>,
    /// Whether an estimate has needed most of the directions that a low rank allows.
    outgrew_low_rank: bool,
    highest_log_density: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct WindowMoments {
    positions: RunningVariance,
    gradients: RunningVariance,
    lowest_log_density: f64,
}

impl WindowMoments {
    fn new(dimension: usize) -> WindowMoments {
        WindowMoments {
            positions: RunningVariance::new(dimension),
            gradients: RunningVariance::new(dimension),
            lowest_log_density: f64::MAX,
        }
    }

    fn add(&mut self, draw: &Point) {
        self.positions.add(&draw.position);
        self.gradients.add(&draw.gradient);
        self.lowest_log_density = self.lowest_log_density.min(draw.log_density);
    }

    fn scale(&self, coordinate: usize) -> Option<f64> {
        let spread = self.positions.variance(coordinate).sqrt();
        let steepness = self.gradients.variance(coordinate).sqrt();
        let scale = if steepness == 0.0 {
            spread
        } else {
            (spread / steepness).sqrt().min(MAX_EXTRAPOLATION * spread)
        };
        scale.is_normal().then_some(scale)
    }
}

/// The metric before any draws. One unit from its mean, a normal's gradient is 1 / variance.
pub fn first_guess(gradient: &Vector) -> Vector {
    Vector::from_fn(gradient.dimension(), |i| match gradient.values()[i].abs() {
        0.0 => 1.0,
        slope => (1.0 / slope.sqrt()).clamp(1e-10, 1e6),
    })
}

impl FisherWindows {
    /// The first window follows iteration `start`.
    pub fn new(tuning: &Tuning, start: u64, dimension: usize) -> FisherWindows {
        FisherWindows {
            start,
            end: start + FIRST_WINDOW,
            // The rest of warm-up tunes the step size for the final metric.
            last_end: tuning.warmup - (tuning.warmup * 15 / 100).max(10),
            windows_finished: 0,
            last_two: WindowMoments::new(dimension),
            current: WindowMoments::new(dimension),
            draws: Vec::new(),
            draws_from_previous: 0,
            leading_directions: Vec::new(),
            outgrew_low_rank: false,
            highest_log_density: f64::MIN,
        }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        let mut moments = [&self.last_two, &self.current].into_iter();
        moments.all(|spread| spread.positions.fits(dimension) && spread.gradients.fits(dimension))
            && self.draws.iter().all(|draw| draw.fits(dimension))
            && self.leading_directions.iter().all(|direction| direction.dimension() == dimension)
            && self.draws_from_previous <= self.draws.len()
    }

    /// Early trees are kept shallow: a better metric is near, and costs less than long trajectories.
    pub fn depth_limit(&self) -> u32 {
        if self.end == self.last_end { u32::MAX } else { self.windows_finished.max(5) }
    }

    /// A good metric makes trajectories short, and so slow to leave a minor mode. Tempering widens
    /// a normal's draws and gradients alike, so it changes neither the scales nor the step size.
    pub fn temperature(&self, from: &Point) -> f64 {
        let usual_energy = 0.5 * from.position.dimension() as f64;
        let is_tempered = from.log_density > self.highest_log_density - MAX_DESCENT;
        if is_tempered { 1.0 + (TEMPERING_ENERGY / usual_energy).min(1.0) } else { 1.0 }
    }

    pub fn is_learning(&self) -> bool {
        self.start < self.end
    }

    /// Of the last window, once it has ended.
    pub fn draws(&self) -> &[Point] {
        &self.draws
    }

    /// Starts again from those draws in other coordinates, and gives the metric for them.
    pub fn replace_draws(&mut self, kind: MetricKind, draws: Vec<Point>) -> Metric {
        let dimension = draws[0].position.dimension();
        self.last_two = WindowMoments::new(dimension);
        draws.iter().for_each(|draw| self.last_two.add(draw));
        self.highest_log_density =
            draws.iter().map(|draw| draw.log_density).fold(f64::MIN, f64::max);
        (self.draws, self.leading_directions, self.outgrew_low_rank) = (draws, Vec::new(), false);
        self.estimate(kind, &Vector::from_fn(dimension, |_| 1.0), self.rank_rule(kind, dimension))
    }

    /// `draw` is `None` where the chain stayed put, which says nothing new.
    pub fn learn(
        &mut self,
        tuning: &Tuning,
        iteration: u64,
        draw: Option<&Point>,
        old: &Metric,
    ) -> Option<Metric> {
        if iteration > self.end {
            return None;
        }
        let dimension = old.scale().dimension();
        let rank_rule = self.rank_rule(tuning.metric, dimension);
        if let Some(draw) = draw {
            self.highest_log_density = self.highest_log_density.max(draw.log_density);
            self.last_two.add(draw);
            self.current.add(draw);
            let capacity = rank_rule.map_or(0, |rank_rule| capacity(rank_rule, dimension));
            if capacity > 0 && iteration.is_multiple_of((self.end - self.start).div_ceil(capacity))
            {
                self.draws.push(draw.clone());
            }
        }
        if iteration < self.end {
            return None;
        }
        // Drop the earlier window if the chain had not yet reached the typical set in it.
        let climb = self.current.lowest_log_density - self.last_two.lowest_log_density;
        if climb > 10.0 + dimension as f64 {
            self.last_two = self.current.clone();
            self.draws.drain(..std::mem::take(&mut self.draws_from_previous));
        }
        let metric = (self.last_two.positions.count() >= 3.0)
            .then(|| self.estimate(tuning.metric, old.scale(), rank_rule));
        self.open_next_window(dimension);
        metric
    }

    fn estimate(
        &mut self,
        kind: MetricKind,
        old_scale: &Vector,
        rank_rule: Option<RankRule>,
    ) -> Metric {
        let dimension = old_scale.dimension();
        let mut marginal =
            Vector::from_fn(dimension, |i| self.last_two.scale(i).unwrap_or(old_scale.values()[i]));
        let Some(rank_rule) = rank_rule else { return Metric::diagonal(marginal) };
        let (mut points, mut skews) = (Cow::from(&self.draws), Vec::new());
        if kind == MetricKind::Auto {
            for (skew, scale) in skew::find(&self.draws) {
                let i = skew.coordinate;
                for Point { position, gradient, .. } in points.to_mut() {
                    let unskewed = skew.unskew(position.values()[i], gradient.values()[i]);
                    position.values_mut()[i] = unskewed.position;
                    gradient.values_mut()[i] = unskewed.gradient;
                }
                marginal.values_mut()[i] = scale;
                skews.push(skew);
            }
        }
        let scale = directions::scale_apart_from(&self.leading_directions, &points, old_scale)
            .unwrap_or_else(|| marginal.clone());
        let found = directions::find(&points, &scale, rank_rule);
        self.outgrew_low_rank |= 3 * found.len() > 2 * MAX_RANK;
        let leading = found.iter().take(MAX_RANK.min(dimension / 4));
        self.leading_directions = leading.map(|eigenpair| eigenpair.vector.clone()).collect();
        Metric::new(if found.is_empty() { marginal } else { scale }, found, skews)
    }

    fn open_next_window(&mut self, dimension: usize) {
        // Short windows are cheap, and grow slowly while the chain may still be on its way.
        let length = self.end - self.start;
        let length = length + if length < 12 { 2 } else { length / 2 };
        self.start = self.end;
        let is_last = self.start + 2 * length > self.last_end;
        self.end = if is_last { self.last_end } else { self.start + length };
        self.windows_finished += 1;
        self.last_two = std::mem::replace(&mut self.current, WindowMoments::new(dimension));
        let outdated =
            if self.start == self.end { self.draws.len() } else { self.draws_from_previous };
        self.draws.drain(..outdated);
        self.draws_from_previous = self.draws.len();
    }

    fn rank_rule(&self, kind: MetricKind, dimension: usize) -> Option<RankRule> {
        let max_dense = if self.outgrew_low_rank { MAX_DENSE_DIMENSION } else { SMALL_DIMENSION };
        match kind {
            _ if dimension < 2 => None,
            MetricKind::Stan | MetricKind::Diagonal => None,
            MetricKind::Dense => Some(RankRule::All),
            MetricKind::Auto if dimension <= max_dense => {
                Some(RankRule::Confirmed { max_rank: dimension })
            }
            MetricKind::Auto | MetricKind::LowRank => {
                Some(RankRule::Confirmed { max_rank: MAX_RANK.min(dimension - 1) })
            }
        }
    }
}

/// How many draws a window stores.
fn capacity(rank_rule: RankRule, dimension: usize) -> u64 {
    match rank_rule {
        RankRule::All => (4 * dimension).max(256) as u64,
        RankRule::Confirmed { max_rank } => {
            (4 * max_rank).max(128).min(MAX_STORED_COORDINATES / dimension) as u64
        }
    }
}
