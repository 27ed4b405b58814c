//! One chain as a state machine: it finds a start and a step size, warms up, and draws.

mod probing;
mod state;

use std::mem::swap;

use probing::Probing;
pub use state::ChainState;
use state::{ChainPhase, StreamKind};

use super::adapt::{Adaptation, StepSearch};
use super::recentre::TransportMap;
use super::trajectory::{Dynamics, Point, Trajectory};
use super::vector::simd;
use super::{ChainFailure, MetricKind, Transition};
use crate::density::Fault;
use crate::hierarchy::Multilevel;

pub const START_ATTEMPTS: u64 = 100;

/// Attempts that draw from (-2, 2). Later ones shrink towards zero, where fewer models overflow.
const WIDE_ATTEMPTS: u64 = 40;

/// No position or step size of a proper posterior gets this large.
const RUNAWAY: f64 = 1e50;

/// The same limit for a coordinate whose gradient is constant and does not point back to zero.
const RUNAWAY_ON_SLOPE: f64 = 1e15;

/// The evaluation that a chain is waiting for.
pub struct GradientRequest<'a> {
    /// Whether this is an attempt at a start, over which given starting values are to be written.
    /// Otherwise the position must be left as it is.
    pub is_start: bool,
    pub position: &'a mut [f64],
    pub gradient: &'a mut [f64],
}

pub struct Chain {
    state: ChainState,
    trajectory: Trajectory,
    map: Option<TransportMap>,
    /// With a map, the trajectory's head as the model has it, and the log Jacobian there. Or else where
    /// a probe is.
    original: Point,
    log_jacobian: f64,
    probing: Option<Probing>,
}

impl Chain {
    /// The state suits the model.
    pub fn new(state: ChainState, model: &mut dyn Multilevel) -> Result<Chain, Fault> {
        let dimension = state.position().len();
        let mut chain = Chain {
            trajectory: Trajectory::new(dimension, state.tuning.max_depth),
            map: state.recentred.as_ref().map(|own| TransportMap::new(&own.recentring, dimension)),
            original: Point::origin(model.hierarchy().map_or(0, |_| dimension)),
            log_jacobian: 0.0,
            probing: None,
            state,
        };
        chain.prepare_request(model)?;
        Ok(chain)
    }

    pub fn state(&self) -> &ChainState {
        &self.state
    }

    pub fn is_probing(&self) -> bool {
        self.probing.is_some()
    }

    #[inline]
    pub fn request(&mut self) -> GradientRequest<'_> {
        let is_head = self.map.is_none() && self.probing.is_none();
        let Point { position, gradient, .. } =
            if is_head { self.trajectory.head() } else { &mut self.original };
        GradientRequest {
            is_start: !self.state.has_started(),
            position: position.values_mut(),
            gradient: gradient.values_mut(),
        }
    }

    /// Answers the request, whose gradient has been filled in. Returns the iteration that this
    /// finishes, if any; the draw is then the state's position.
    #[inline]
    pub fn feed(
        &mut self,
        log_density: f64,
        model: &mut dyn Multilevel,
    ) -> Result<Option<Transition>, ChainFailure> {
        let finished = match self.state.phase {
            ChainPhase::Probe => self.continue_probe(log_density, model).map(|()| None)?,
            ChainPhase::Start { attempt } => {
                self.check_start(attempt, log_density).map(|()| None)?
            }
            _ if self.state.position().is_empty() => Some(self.empty_iteration()),
            phase => {
                if !self.advance(log_density, model)? {
                    self.map_head(model)?;
                    return Ok(None);
                }
                match phase {
                    ChainPhase::StepSearch(search) => {
                        self.continue_step_search(search).map(|()| None)?
                    }
                    _ => self.finish_trajectory(model)?,
                }
            }
        };
        self.prepare_request(model)?;
        Ok(finished)
    }

    /// Gives whether the trajectory is over.
    #[inline]
    fn advance(&mut self, log_density: f64, model: &mut dyn Multilevel) -> Result<bool, Fault> {
        let head = self.trajectory.head();
        head.log_density = log_density;
        if let Some(map) = &mut self.map {
            head.log_density += self.log_jacobian;
            swap(&mut head.gradient, &mut self.original.gradient);
            map.pull_back(head.gradient.values_mut(), model)?;
        }
        Ok(simd!(self.trajectory.advance(&self.state.metric)))
    }

    #[inline]
    fn map_head(&mut self, model: &mut dyn Multilevel) -> Result<(), Fault> {
        if let Some(map) = &mut self.map {
            let (head, original) = (&self.trajectory.head().position, &mut self.original.position);
            self.log_jacobian = map.forward(head.values(), original.values_mut(), model)?;
        }
        Ok(())
    }

    /// Sets the first position to evaluate in the current phase.
    fn prepare_request(&mut self, model: &mut dyn Multilevel) -> Result<(), Fault> {
        let state = &self.state;
        let (max_depth, random) = match state.phase {
            ChainPhase::Start { attempt } => {
                let radius = 2.0 * libm::pow(0.75, attempt.saturating_sub(WIDE_ATTEMPTS) as f64);
                let mut random = state.stream(StreamKind::Start, attempt);
                for coordinate in self.trajectory.head().position.values_mut() {
                    *coordinate = radius * (2.0 * random.uniform() - 1.0);
                }
                return Ok(());
            }
            ChainPhase::Probe => return self.place_probe(model),
            ChainPhase::StepSearch(search) => (1, state.stream(StreamKind::Search, search.trials)),
            ChainPhase::Transition => {
                let limit = state
                    .adaptation
                    .as_ref()
                    .map(Adaptation::depth_limit)
                    .or(state.pace.depth_limit);
                (
                    limit.unwrap_or(u32::MAX).min(state.tuning.max_depth),
                    state.stream(StreamKind::Transition, 0),
                )
            }
            ChainPhase::Further { taken, .. } => {
                (state.tuning.max_depth, state.stream(StreamKind::Transition, taken.into()))
            }
        };
        let temperature = (state.adaptation.as_ref()).map_or(1.0, |adaptation| {
            adaptation.temperature(&state.tuning, state.iteration, &state.point)
        });
        let may_climb = state.phase == ChainPhase::Transition
            && state.adaptation.as_ref().is_some_and(Adaptation::may_climb);
        // Before that, a large error is more likely the fault of the metric.
        let may_refine = !matches!(state.phase, ChainPhase::StepSearch(_))
            && state.tuning.metric != MetricKind::Stan
            && state.iteration >= state.tuning.warmup / 4;
        let dynamics =
            Dynamics { step_size: state.step_size, max_depth, temperature, may_climb, may_refine };
        simd!(self.trajectory.begin(&state.point, &state.metric, dynamics, random));
        self.map_head(model)
    }

    fn check_start(&mut self, attempt: u64, log_density: f64) -> Result<(), ChainFailure> {
        let state = &mut self.state;
        state.gradients += 1;
        state.point.copy_from(self.trajectory.head());
        state.point.log_density = log_density;
        if !state.point.is_finite() {
            if attempt + 1 == START_ATTEMPTS {
                return Err(ChainFailure::NoStart);
            }
            state.phase = ChainPhase::Start { attempt: attempt + 1 };
        } else if state.position().is_empty() {
            state.phase = ChainPhase::Transition;
        } else {
            state.begin_warmup(None);
        }
        Ok(())
    }

    fn continue_step_search(&mut self, search: StepSearch) -> Result<(), ChainFailure> {
        let state = &mut self.state;
        state.gradients += 1;
        let accept_stat = self.trajectory.transition().accept_stat;
        state.phase = match search.next(accept_stat, &mut state.step_size) {
            Some(search) => ChainPhase::StepSearch(search),
            None => {
                if let Some(adaptation) = &mut state.adaptation {
                    adaptation.restart_from(&state.tuning, state.step_size);
                }
                ChainPhase::Transition
            }
        };
        // Every coordinate is flat if steps this long are accepted.
        if state.step_size > RUNAWAY {
            Err(ChainFailure::Runaway { coordinate: 0 })
        } else {
            Ok(())
        }
    }

    fn finish_trajectory(
        &mut self,
        model: &mut dyn Multilevel,
    ) -> Result<Option<Transition>, ChainFailure> {
        let state = &mut self.state;
        let transition = self.trajectory.transition();
        let destination = self.trajectory.destination();
        let moved = destination.is_some();
        if let Some(destination) = destination {
            if let Some(coordinate) = runaway(&state.point, destination) {
                return Err(ChainFailure::Runaway { coordinate });
            }
            swap(&mut state.point, destination);
            if let (Some(map), Some(own)) = (&mut self.map, &mut state.recentred) {
                let log_jacobian =
                    map.forward(state.point.position.values(), &mut own.position, model)?;
                own.log_density = state.point.log_density - log_jacobian;
            }
        }
        state.gradients += transition.leapfrogs;
        let transition = Transition { log_density: state.log_density(), ..transition };
        let (earlier, so_far) = match state.phase {
            ChainPhase::Further { taken, so_far } => (taken, transition.after(so_far, taken)),
            _ => (0, transition),
        };
        if earlier < state.pace.further_trajectories {
            state.phase = ChainPhase::Further { taken: earlier + 1, so_far };
            return Ok(None);
        }
        (state.iteration, state.phase) = (state.iteration + 1, ChainPhase::Transition);
        self.adapt(&so_far, moved, model.hierarchy().is_some());
        Ok(Some(so_far))
    }

    fn adapt(&mut self, transition: &Transition, moved: bool, has_hierarchy: bool) {
        let (tuning, iteration, state) = (self.state.tuning, self.state.iteration, &mut self.state);
        let Some(adaptation) = &mut state.adaptation else { return };
        state.step_size = adaptation.next_step_size(&tuning, transition.accept_stat);
        if iteration == tuning.warmup {
            (state.step_size, state.pace) = adaptation.finish(&tuning);
            state.adaptation = None;
        } else if let Some(start) =
            adaptation.restart_after(&tuning, iteration, transition.log_density)
        {
            state.start_from(&start, None);
            self.map = None;
        } else if adaptation.learn(
            &tuning,
            iteration,
            &state.point,
            moved,
            transition.leapfrogs,
            &mut state.metric,
        ) {
            state.phase = match has_hierarchy && adaptation.is_recentring_due(&tuning, iteration) {
                true => ChainPhase::Probe,
                false => ChainPhase::StepSearch(StepSearch::default()),
            };
        }
    }

    /// An iteration of a model without parameters.
    fn empty_iteration(&mut self) -> Transition {
        self.state.iteration += 1;
        Transition { log_density: self.state.point.log_density, ..Transition::default() }
    }
}

/// A coordinate that is on its way to infinity.
fn runaway(from: &Point, to: &Point) -> Option<usize> {
    to.position.values().iter().enumerate().position(|(i, &position)| {
        if position.abs() <= RUNAWAY_ON_SLOPE {
            return false;
        }
        // A tiny constant gradient may belong to a proper posterior with a very large scale.
        let slope = to.gradient.values()[i];
        let is_endless =
            slope == from.gradient.values()[i] && (slope == 0.0 || slope * position > 1.0);
        is_endless || position.is_nan() || position.abs() > RUNAWAY
    })
}
