//! Metrics that minimise the Fisher divergence from a standard normal (arXiv 2603.18845).
//!
//! The best scale for a coordinate is `sqrt(sd(draws) / sd(gradients))`. On a normal posterior a few
//! draws give it exactly, mixed or not, so windows start early and short.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::bends;
use super::directions::{self, Selection};
use super::moments::Moments;
use crate::nuts::metric::Metric;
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

/// Heat raises the potential energy by about this much, and at most doubles it.
const HEAT: f64 = 4.0;

/// A chain this far below its best log density is not heated, since the hot density may be improper.
const MAX_DESCENT: f64 = 15.0;

/// Each estimate uses the window that has just ended and the one before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FisherWindows {
    /// The current window holds the iterations after `start`, up to and including `end`.
    start: u64,
    end: u64,
    last_end: u64,
    finished: u32,
    both: Spread,
    current: Spread,
    /// Evenly spaced draws of both windows, oldest first, and how many are from the earlier one.
    stored: Vec<Point>,
    stored_earlier: usize,
    /// The directions that the last estimate corrected most.
    worst: Vec<Vector>,
    /// Whether an estimate has needed most of the directions that a low rank allows.
    outgrew_low_rank: bool,
    highest_log_density: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Spread {
    positions: Moments,
    gradients: Moments,
    lowest_log_density: f64,
}

impl Spread {
    fn new(dimension: usize) -> Spread {
        Spread {
            positions: Moments::new(dimension),
            gradients: Moments::new(dimension),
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

/// A normal's gradient at a distance of about one is about one over its variance.
pub fn first_guess(gradient: &Vector) -> Metric {
    Metric::diagonal(Vector::from_fn(gradient.dimension(), |i| match gradient.values()[i].abs() {
        0.0 => 1.0,
        slope => (1.0 / slope.sqrt()).clamp(1e-10, 1e6),
    }))
}

impl FisherWindows {
    pub fn new(tuning: &Tuning, dimension: usize) -> FisherWindows {
        FisherWindows {
            start: 0,
            end: FIRST_WINDOW,
            // The rest of warm-up tunes the step size for the final metric.
            last_end: tuning.warmup - (tuning.warmup * 15 / 100).max(10),
            finished: 0,
            both: Spread::new(dimension),
            current: Spread::new(dimension),
            stored: Vec::new(),
            stored_earlier: 0,
            worst: Vec::new(),
            outgrew_low_rank: false,
            highest_log_density: f64::MIN,
        }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        let mut moments = [&self.both, &self.current].into_iter();
        moments.all(|spread| spread.positions.fits(dimension) && spread.gradients.fits(dimension))
            && self.stored.iter().all(|draw| draw.fits(dimension))
            && self.worst.iter().all(|direction| direction.dimension() == dimension)
            && self.stored_earlier <= self.stored.len()
    }

    /// Early trees are kept shallow: a better metric is near, and costs less than long trajectories.
    pub fn depth_limit(&self) -> u32 {
        if self.end == self.last_end { u32::MAX } else { self.finished.max(5) }
    }

    /// A good metric makes trajectories short, and those would be slow to leave a minor mode. Heat
    /// widens a normal's draws and gradients alike, so it changes neither scales nor step size.
    pub fn temperature(&self, from: &Point) -> f64 {
        let usual_energy = 0.5 * from.position.dimension() as f64;
        let is_hot = from.log_density > self.highest_log_density - MAX_DESCENT;
        if is_hot { 1.0 + (HEAT / usual_energy).min(1.0) } else { 1.0 }
    }

    pub fn is_learning(&self) -> bool {
        self.start < self.end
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
        let selection = self.selection(tuning.metric, dimension);
        if let Some(draw) = draw {
            self.highest_log_density = self.highest_log_density.max(draw.log_density);
            self.both.add(draw);
            self.current.add(draw);
            let room = selection.map_or(0, |selection| room(selection, dimension));
            if room > 0 && iteration.is_multiple_of((self.end - self.start).div_ceil(room)) {
                self.stored.push(draw.clone());
            }
        }
        if iteration < self.end {
            return None;
        }
        // Draws from the climb towards the posterior's bulk say little about its shape.
        let climb = self.current.lowest_log_density - self.both.lowest_log_density;
        if climb > 10.0 + dimension as f64 {
            self.both = self.current.clone();
            self.stored.drain(..std::mem::take(&mut self.stored_earlier));
        }
        let metric = (self.both.positions.count() >= 3.0)
            .then(|| self.estimate(tuning.metric, old.scale(), selection));
        self.open_next_window(dimension);
        metric
    }

    fn estimate(
        &mut self,
        kind: MetricKind,
        old_scale: &Vector,
        selection: Option<Selection>,
    ) -> Metric {
        let dimension = old_scale.dimension();
        let mut alone =
            Vector::from_fn(dimension, |i| self.both.scale(i).unwrap_or(old_scale.values()[i]));
        let Some(selection) = selection else { return Metric::diagonal(alone) };
        let (mut points, mut bends) = (Cow::from(&self.stored), Vec::new());
        if kind == MetricKind::Auto {
            for (bend, scale) in bends::find(&self.stored) {
                let i = bend.coordinate;
                for Point { position, gradient, .. } in points.to_mut() {
                    let straight = bend.straighten(position.values()[i], gradient.values()[i]);
                    position.values_mut()[i] = straight.position;
                    gradient.values_mut()[i] = straight.gradient;
                }
                alone.values_mut()[i] = scale;
                bends.push(bend);
            }
        }
        let scale = directions::scale_apart_from(&self.worst, &points, old_scale)
            .unwrap_or_else(|| alone.clone());
        let found = directions::find(&points, &scale, selection);
        self.outgrew_low_rank |= 3 * found.len() > 2 * MAX_RANK;
        self.worst = found
            .iter()
            .take(MAX_RANK.min(dimension / 4))
            .map(|worst| worst.vector.clone())
            .collect();
        Metric::new(if found.is_empty() { alone } else { scale }, found).with_bends(bends)
    }

    fn open_next_window(&mut self, dimension: usize) {
        // Short windows are cheap, and grow slowly while the chain may still be on its way.
        let length = self.end - self.start;
        let length = length + if length < 12 { 2 } else { length / 2 };
        self.start = self.end;
        self.end = if self.start + 2 * length > self.last_end {
            self.last_end
        } else {
            self.start + length
        };
        self.finished += 1;
        self.both = std::mem::replace(&mut self.current, Spread::new(dimension));
        let outdated = if self.start == self.end { self.stored.len() } else { self.stored_earlier };
        self.stored.drain(..outdated);
        self.stored_earlier = self.stored.len();
    }

    fn selection(&self, kind: MetricKind, dimension: usize) -> Option<Selection> {
        match kind {
            _ if dimension < 2 => None,
            MetricKind::Stan | MetricKind::Diagonal => None,
            MetricKind::Dense => Some(Selection::All),
            MetricKind::Auto
                if dimension
                    <= if self.outgrew_low_rank {
                        MAX_DENSE_DIMENSION
                    } else {
                        SMALL_DIMENSION
                    } =>
            {
                Some(Selection::Confirmed { max_rank: dimension })
            }
            MetricKind::Auto | MetricKind::LowRank => {
                Some(Selection::Confirmed { max_rank: MAX_RANK.min(dimension - 1) })
            }
        }
    }
}

/// How many draws a window stores.
fn room(selection: Selection, dimension: usize) -> u64 {
    match selection {
        Selection::All => (4 * dimension).max(256) as u64,
        Selection::Confirmed { max_rank } => {
            (4 * max_rank).max(128).min(MAX_STORED_COORDINATES / dimension) as u64
        }
    }
}
