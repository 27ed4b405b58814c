//! Warm-up: tuning the step size at every iteration and the metric at the end of each window.

mod directions;
mod fisher;
mod pace;
mod skew;
mod stan;
mod step_size;

use fisher::FisherWindows;
use pace::Autocorrelation;
pub use pace::Pace;
use serde::{Deserialize, Serialize};
use stan::StanWindows;
use step_size::DualAveraging;
pub use step_size::StepSearch;

use super::metric::Metric;
use super::start::{Restart, Start};
use super::trajectory::Point;
use super::vector::Vector;
use super::{MetricKind, Tuning};

/// A shorter warm-up tunes the step size alone.
const MIN_METRIC_WARMUP: u64 = 20;

/// The first recentring waits for this many iterations, and each later one for 2.5 times as many.
const FIRST_RECENTRING: u64 = 40;
const FEWEST_DRAWS_TO_RECENTRE: usize = 5;

/// A chain is left behind if it stays low for so many iterations, in the first half of warm-up.
const PATIENCE: u64 = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adaptation {
    dual_averaging: DualAveraging,
    windows: Windows,
    /// Until it has been used.
    #[serde(default)]
    restart: Option<Restart>,
    /// The latest iterations in a row that have been below its limit.
    #[serde(default)]
    low_iterations: u64,
    #[serde(default)]
    recentred_at: u64,
    #[serde(default)]
    autocorrelation: Option<Autocorrelation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Windows {
    None,
    Stan(StanWindows),
    Fisher(Box<FisherWindows>),
}

impl Adaptation {
    /// For a chain at `start` after `iteration`. Also makes a first guess at the metric, where the scheme
    /// has one.
    pub fn new(
        tuning: &Tuning,
        iteration: u64,
        start: &Point,
        scale: Option<&Vector>,
        metric: &mut Metric,
    ) -> Adaptation {
        let dimension = start.position.dimension();
        let windows = if tuning.warmup < MIN_METRIC_WARMUP {
            Windows::None
        } else if tuning.metric == MetricKind::Stan {
            Windows::Stan(StanWindows::new(tuning.warmup, dimension))
        } else {
            *metric = Metric::diagonal(
                scale.cloned().unwrap_or_else(|| fisher::first_guess(&start.gradient)),
            );
            Windows::Fisher(Box::new(FisherWindows::new(tuning, iteration, dimension)))
        };
        let dual_averaging = DualAveraging::steady(1.0, tuning.target_accept);
        Adaptation {
            dual_averaging,
            windows,
            restart: None,
            low_iterations: 0,
            recentred_at: 0,
            autocorrelation: None,
        }
    }

    pub fn with_restart(self, restart: Option<Restart>) -> Adaptation {
        Adaptation { restart, ..self }
    }

    /// Takes in a draw's log density. Gives a new start if the chain has been left behind.
    pub fn restart_after(
        &mut self,
        tuning: &Tuning,
        iteration: u64,
        log_density: f64,
    ) -> Option<Start> {
        let is_low = log_density < self.restart.as_ref()?.below;
        self.low_iterations = if is_low { self.low_iterations.saturating_add(1) } else { 0 };
        let is_late = 2 * iteration > tuning.warmup;
        let restart = self.restart.take_if(|_| is_late || self.low_iterations >= PATIENCE)?;
        (!is_late).then_some(restart.from)
    }

    /// At the end of a window, whether to measure a recentring from its `draws`.
    pub fn is_recentring_due(&self, tuning: &Tuning, iteration: u64) -> bool {
        tuning.metric == MetricKind::Auto
            && iteration >= FIRST_RECENTRING.max(self.recentred_at.saturating_mul(5) / 2)
            && self.draws().len() >= FEWEST_DRAWS_TO_RECENTRE
    }

    pub fn draws(&self) -> &[Point] {
        if let Windows::Fisher(windows) = &self.windows { windows.draws() } else { &[] }
    }

    /// Takes `draws` in any new coordinates.
    pub fn recentred(
        &mut self,
        tuning: &Tuning,
        iteration: u64,
        draws: Option<Vec<Point>>,
        metric: &mut Metric,
    ) {
        self.recentred_at = iteration;
        if let (Windows::Fisher(windows), Some(draws)) = (&mut self.windows, draws) {
            (*metric, self.autocorrelation) = (windows.replace_draws(tuning.metric, draws), None);
        }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        let windows_fit = match &self.windows {
            Windows::None => true,
            Windows::Stan(windows) => windows.fits(dimension),
            Windows::Fisher(windows) => windows.fits(dimension),
        };
        let mut starts = self.restart.iter().map(|restart| &restart.from);
        windows_fit
            && self.autocorrelation.as_ref().is_none_or(|own| own.fits(dimension))
            && starts
                .all(|start| start.point.fits(dimension) && start.scale.dimension() == dimension)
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

    /// One update of dual averaging.
    pub fn next_step_size(&mut self, tuning: &Tuning, accept_stat: f64) -> f64 {
        self.dual_averaging.update(tuning.target_accept - accept_stat)
    }

    /// The step size and the pace for the draws.
    pub fn finish(&self, tuning: &Tuning) -> (f64, Pace) {
        let mut step_size = self.dual_averaging.average();
        let pace =
            self.autocorrelation.as_ref().map(|own| own.pace(&mut step_size, tuning.max_depth));
        (step_size, pace.unwrap_or_default())
    }

    /// Takes in the draw of `iteration`, counted from 1. Returns whether the metric changed.
    pub fn learn(
        &mut self,
        tuning: &Tuning,
        iteration: u64,
        draw: &Point,
        moved: bool,
        leapfrogs: u64,
        metric: &mut Metric,
    ) -> bool {
        if tuning.metric == MetricKind::Auto && 2 * iteration > tuning.warmup {
            let new = || Autocorrelation::new(draw.position.dimension());
            self.autocorrelation.get_or_insert_with(new).add(&draw.position, leapfrogs);
        }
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
