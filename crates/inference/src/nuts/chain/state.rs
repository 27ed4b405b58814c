//! What a checkpoint holds of a chain.

use forge_runtime::random::Stream;
use serde::{Deserialize, Serialize};

use crate::hierarchy::Hierarchy;
use crate::nuts::adapt::{Adaptation, Pace, StepSearch};
use crate::nuts::metric::Metric;
use crate::nuts::recentre::Recentring;
use crate::nuts::start::{Restart, Start};
use crate::nuts::trajectory::Point;
use crate::nuts::vector::Vector;
use crate::nuts::{Transition, Tuning};

/// Separates the random streams of one iteration.
#[derive(Clone, Copy)]
pub(super) enum StreamKind {
    Transition,
    Start,
    Search,
    Outputs,
}

/// All that determines a chain's next draw. It changes only between trajectories: one in flight is
/// a function of this value, and is taken again after a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChainState {
    pub(super) tuning: Tuning,
    pub(super) index: u64,
    pub(super) iteration: u64,
    pub(super) gradients: u64,
    pub(super) phase: ChainPhase,
    /// In the sampler's coordinates, like the metric.
    pub(super) point: Point,
    pub(super) step_size: f64,
    pub(super) metric: Metric,
    /// Present during warm-up.
    pub(super) adaptation: Option<Adaptation>,
    /// Absent where the sampler's coordinates are the model's.
    #[serde(default)]
    pub(super) recentred: Option<Box<Recentred>>,
    #[serde(default)]
    pub(super) pace: Pace,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Recentred {
    pub(super) recentring: Recentring,
    /// The chain's point as the model has it.
    pub(super) position: Vec<f64>,
    pub(super) log_density: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum ChainPhase {
    Start {
        attempt: u64,
    },
    StepSearch(StepSearch),
    Transition,
    /// Measuring a recentring.
    Probe,
    /// Within an iteration of several trajectories, after so many.
    Further {
        taken: u32,
        so_far: Transition,
    },
}

impl ChainState {
    /// Chain number `index`, from 0, before it has a start.
    pub fn new(tuning: Tuning, index: usize, dimension: usize) -> ChainState {
        ChainState {
            tuning,
            index: index as u64,
            iteration: 0,
            gradients: 0,
            phase: ChainPhase::Start { attempt: 0 },
            point: Point::origin(dimension),
            step_size: 1.0,
            metric: Metric::diagonal(Vector::from_fn(dimension, |_| 1.0)),
            adaptation: None,
            recentred: None,
            pace: Pace::default(),
        }
    }

    /// Gives a chain the start that a search has found, in place of its own attempts.
    pub(in crate::nuts) fn start_from(&mut self, start: &Start, restart: Option<Restart>) {
        (self.point, self.recentred) = (start.point.clone(), None);
        self.begin_warmup(Some(&start.scale));
        self.adaptation = self.adaptation.take().map(|adaptation| adaptation.with_restart(restart));
    }

    pub(super) fn begin_warmup(&mut self, scale: Option<&Vector>) {
        let ChainState { tuning, iteration, point, metric, .. } = self;
        self.adaptation =
            (tuning.warmup > 0).then(|| Adaptation::new(tuning, *iteration, point, scale, metric));
        (self.phase, self.step_size) = (ChainPhase::StepSearch(StepSearch::default()), 1.0);
    }

    pub(in crate::nuts) fn count_gradients(&mut self, more: u64) {
        self.gradients += more;
    }

    /// Whether it can go on in a model that has this hierarchy.
    pub(in crate::nuts) fn suits(&self, hierarchy: Option<&Hierarchy>) -> bool {
        let recentring = self.recentred.as_ref().map(|recentred| &recentred.recentring);
        recentring.is_none_or(|own| Some(&own.hierarchy) == hierarchy)
            && (self.phase != ChainPhase::Probe || hierarchy.is_some())
    }

    /// Whether this stored state can belong to a chain with these settings and this dimension.
    pub fn fits(&self, tuning: &Tuning, index: usize, dimension: usize) -> bool {
        (&self.tuning, self.index) == (tuning, index as u64)
            && self.point.fits(dimension)
            && self.metric.fits(dimension)
            && self.adaptation.as_ref().is_none_or(|adaptation| adaptation.fits(dimension))
            && (self.phase != ChainPhase::Probe || !self.warmup_draws().is_empty())
            && self.position().len() == dimension
            && self.pace.fits()
            && !matches!(self.phase, ChainPhase::Further { taken, .. } if taken > self.pace.further_trajectories)
            && self.recentred.as_ref().is_none_or(|own| own.recentring.fits(dimension))
    }

    pub(super) fn warmup_draws(&self) -> &[Point] {
        self.adaptation.as_ref().map_or(&[], Adaptation::draws)
    }

    /// Finished iterations, warm-up included.
    pub fn iteration(&self) -> u64 {
        self.iteration
    }

    /// Gradient evaluations so far, warm-up included.
    pub fn gradients(&self) -> u64 {
        self.gradients
    }

    /// The latest draw, or the latest attempt at a start.
    pub fn position(&self) -> &[f64] {
        self.recentred.as_ref().map_or(self.point.position.values(), |own| &own.position)
    }

    /// At `position`, Jacobians included.
    pub fn log_density(&self) -> f64 {
        self.recentred.as_ref().map_or(self.point.log_density, |own| own.log_density)
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.phase, ChainPhase::Start { .. })
    }

    /// Seeds the model's own random draws at the current position.
    pub fn output_key(&self) -> u64 {
        self.stream(StreamKind::Outputs, 0).next_u64()
    }

    pub(super) fn stream(&self, purpose: StreamKind, attempt: u64) -> Stream {
        Stream::new(self.tuning.seed, self.index, self.iteration, attempt << 8 | purpose as u64)
    }
}
