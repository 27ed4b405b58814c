//! Warm-up: tuning the step size at every iteration and the metric at the end of each window.

mod directions;
mod fisher;
mod matrix;
mod moments;
mod skew;
mod stan;
mod step_size;

use fisher::FisherWindows;
use serde::{Deserialize, Serialize};
use stan::StanWindows;
use step_size::DualAveraging;
pub use step_size::StepSearch;

use super::metric::Metric;
use super::trajectory::Point;
use super::{MetricKind, Tuning};

/// A shorter warm-up tunes the step size alone.
const MIN_METRIC_WARMUP: u64 = 20;

/// Each near-divergence adds 1 to a divisor of the target rejection rate, up to this limit.
const MAX_REJECTION_DIVISOR: u64 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adaptation {
    dual_averaging: DualAveraging,
    windows: Windows,
    /// Late iterations that diverged or came near to it, at a step size like the final one.
    near_divergences: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Windows {
    None,
    Stan(StanWindows),
    Fisher(Box<FisherWindows>),
}

impl Adaptation {
    /// Also makes a first guess at the metric, where the scheme has one.
    pub fn new(tuning: &Tuning, start: &Point, metric: &mut Metric) -> Adaptation {
        let dimension = start.position.dimension();
        let windows = if tuning.warmup < MIN_METRIC_WARMUP {
            Windows::None
        } else if tuning.metric == MetricKind::Stan {
            Windows::Stan(StanWindows::new(tuning.warmup, dimension))
        } else {
            *metric = fisher::first_guess(&start.gradient);
            Windows::Fisher(Box::new(FisherWindows::new(tuning, dimension)))
        };
        let dual_averaging = DualAveraging::steady(1.0, tuning.target_accept);
        Adaptation { dual_averaging, windows, near_divergences: 0 }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        match &self.windows {
            Windows::None => true,
            Windows::Stan(windows) => windows.fits(dimension),
            Windows::Fisher(windows) => windows.fits(dimension),
        }
    }

    /// Begins tuning anew, from a step size that suits the current metric.
    pub fn restart_from(&mut self, tuning: &Tuning, step_size: f64) {
        self.dual_averaging = match self.windows {
            Windows::Stan(_) => DualAveraging::stan(step_size),
            _ => DualAveraging::steady(step_size, tuning.target_accept),
        };
    }

    /// See `Dynamics::may_climb`.
    pub fn may_climb(&self) -> bool {
        matches!(&self.windows, Windows::Fisher(windows) if windows.is_learning())
    }

    /// The first quarter of warm-up is tempered, which helps a chain out of a minor mode.
    pub fn temperature(&self, tuning: &Tuning, iteration: u64, from: &Point) -> f64 {
        match &self.windows {
            Windows::Fisher(windows) if 4 * iteration < tuning.warmup => windows.temperature(from),
            _ => 1.0,
        }
    }

    pub fn depth_limit(&self) -> u32 {
        match &self.windows {
            Windows::Fisher(windows) => windows.depth_limit(),
            _ => u32::MAX,
        }
    }

    /// One update of dual averaging. Near-divergences in the second half of warm-up raise the
    /// target acceptance, since the same curvature would give divergences among the draws.
    pub fn next_step_size(
        &mut self,
        tuning: &Tuning,
        iteration: u64,
        accept_stat: f64,
        nearly_diverged: bool,
    ) -> f64 {
        if tuning.metric != MetricKind::Stan
            && 2 * iteration > tuning.warmup
            && self.dual_averaging.has_settled()
            && !self.dual_averaging.is_above_average()
        {
            self.near_divergences += u64::from(nearly_diverged);
        }
        let divisor = (1 + self.near_divergences.min(MAX_REJECTION_DIVISOR - 1)) as f64;
        self.dual_averaging.update(1.0 - (1.0 - tuning.target_accept) / divisor - accept_stat)
    }

    pub fn final_step_size(&self) -> f64 {
        self.dual_averaging.average()
    }

    /// Takes in the draw of `iteration`, counted from 1. Returns whether the metric changed.
    pub fn learn(
        &mut self,
        tuning: &Tuning,
        iteration: u64,
        draw: &Point,
        moved: bool,
        metric: &mut Metric,
    ) -> bool {
        let learned = match &mut self.windows {
            Windows::None => None,
            Windows::Stan(windows) => windows.learn(iteration, &draw.position),
            Windows::Fisher(windows) => {
                windows.learn(tuning, iteration, moved.then_some(draw), metric)
            }
        };
        learned.map(|learned| *metric = learned).is_some()
    }
}
