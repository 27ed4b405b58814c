//! One chain as a state machine: it finds a start and a step size, warms up, and draws.

use std::mem::swap;

use forge_runtime::random::Stream;
use serde::{Deserialize, Serialize};

use super::adapt::{Adaptation, StepSearch};
use super::metric::Metric;
use super::trajectory::{Dynamics, Point, Trajectory};
use super::vector::{Vector, simd};
use super::{ChainFailure, Transition, Tuning};

pub const START_ATTEMPTS: u64 = 100;

/// Attempts that draw from (-2, 2). Later ones shrink towards zero, where fewer models overflow.
const WIDE_ATTEMPTS: u64 = 40;

/// No position or step size of a proper posterior gets this large.
const RUNAWAY: f64 = 1e50;

/// The same limit for a coordinate whose gradient is constant and does not point back to zero.
const RUNAWAY_ON_SLOPE: f64 = 1e15;

/// Separates the random streams of one iteration.
#[derive(Clone, Copy)]
enum StreamKind {
    Transition,
    Start,
    Search,
    Outputs,
}

/// All that determines a chain's next draw. It changes only between trajectories: one in flight is
/// a function of this value, and is taken again after a restart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChainState {
    tuning: Tuning,
    index: u64,
    iteration: u64,
    gradients: u64,
    phase: ChainPhase,
    point: Point,
    step_size: f64,
    metric: Metric,
    /// Present during warm-up.
    adaptation: Option<Adaptation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum ChainPhase {
    Start { attempt: u64 },
    StepSearch(StepSearch),
    Transition,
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
        }
    }

    /// Whether this stored state can belong to a chain with these settings and this dimension.
    pub fn fits(&self, tuning: &Tuning, index: usize, dimension: usize) -> bool {
        (&self.tuning, self.index) == (tuning, index as u64)
            && self.point.fits(dimension)
            && self.metric.fits(dimension)
            && self.adaptation.as_ref().is_none_or(|adaptation| adaptation.fits(dimension))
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
        self.point.position.values()
    }

    /// At `position`, Jacobians included.
    pub fn log_density(&self) -> f64 {
        self.point.log_density
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.phase, ChainPhase::Start { .. })
    }

    /// Seeds the model's own random draws at the current position.
    pub fn output_key(&self) -> u64 {
        self.stream(StreamKind::Outputs, 0).next_u64()
    }

    fn stream(&self, purpose: StreamKind, attempt: u64) -> Stream {
        Stream::new(self.tuning.seed, self.index, self.iteration, attempt << 8 | purpose as u64)
    }
}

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
}

impl Chain {
    pub fn new(state: ChainState) -> Chain {
        let trajectory = Trajectory::new(state.position().len(), state.tuning.max_depth);
        let mut chain = Chain { state, trajectory };
        chain.prepare_request();
        chain
    }

    pub fn state(&self) -> &ChainState {
        &self.state
    }

    #[inline]
    pub fn request(&mut self) -> GradientRequest<'_> {
        let Point { position, gradient, .. } = self.trajectory.head();
        GradientRequest {
            is_start: !self.state.has_started(),
            position: position.values_mut(),
            gradient: gradient.values_mut(),
        }
    }

    /// Answers the request, whose gradient has been filled in. Returns the iteration that this
    /// finishes, if any; the draw is then the state's position.
    #[inline]
    pub fn feed(&mut self, log_density: f64) -> Result<Option<Transition>, ChainFailure> {
        self.trajectory.head().log_density = log_density;
        let phase = self.state.phase;
        let finished = match phase {
            ChainPhase::Start { attempt } => self.check_start(attempt).map(|()| None),
            _ if self.state.position().is_empty() => Ok(Some(self.empty_iteration())),
            _ if !simd!(self.trajectory.advance(&self.state.metric)) => return Ok(None),
            ChainPhase::StepSearch(search) => self.continue_step_search(search).map(|()| None),
            ChainPhase::Transition => self.finish_iteration().map(Some),
        }?;
        self.prepare_request();
        Ok(finished)
    }

    /// Sets the first position to evaluate in the current phase.
    fn prepare_request(&mut self) {
        let state = &self.state;
        let (max_depth, random) = match state.phase {
            ChainPhase::Start { attempt } => {
                let radius = 2.0 * libm::pow(0.75, attempt.saturating_sub(WIDE_ATTEMPTS) as f64);
                let mut random = state.stream(StreamKind::Start, attempt);
                for coordinate in self.trajectory.head().position.values_mut() {
                    *coordinate = radius * (2.0 * random.uniform() - 1.0);
                }
                return;
            }
            ChainPhase::StepSearch(search) => (1, state.stream(StreamKind::Search, search.trials)),
            ChainPhase::Transition => {
                let limit = state.adaptation.as_ref().map_or(u32::MAX, Adaptation::depth_limit);
                (limit.min(state.tuning.max_depth), state.stream(StreamKind::Transition, 0))
            }
        };
        let temperature = (state.adaptation.as_ref()).map_or(1.0, |adaptation| {
            adaptation.temperature(&state.tuning, state.iteration, &state.point)
        });
        let may_climb = state.phase == ChainPhase::Transition
            && state.adaptation.as_ref().is_some_and(Adaptation::may_climb);
        let dynamics = Dynamics { step_size: state.step_size, max_depth, temperature, may_climb };
        simd!(self.trajectory.begin(&state.point, &state.metric, dynamics, random));
    }

    fn check_start(&mut self, attempt: u64) -> Result<(), ChainFailure> {
        let state = &mut self.state;
        state.gradients += 1;
        state.point.copy_from(self.trajectory.head());
        let Point { position, gradient, log_density } = &state.point;
        let mut numbers = position.values().iter().chain(gradient.values()).chain([log_density]);
        state.phase = if !numbers.all(|number| number.is_finite()) {
            if attempt + 1 == START_ATTEMPTS {
                return Err(ChainFailure::NoStart);
            }
            ChainPhase::Start { attempt: attempt + 1 }
        } else if position.is_empty() {
            ChainPhase::Transition
        } else {
            if state.tuning.warmup > 0 {
                state.adaptation =
                    Some(Adaptation::new(&state.tuning, &state.point, &mut state.metric));
            }
            ChainPhase::StepSearch(StepSearch::default())
        };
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

    fn finish_iteration(&mut self) -> Result<Transition, ChainFailure> {
        let state = &mut self.state;
        let transition = self.trajectory.transition();
        let destination = self.trajectory.destination();
        let moved = destination.is_some();
        if let Some(destination) = destination {
            if let Some(coordinate) = runaway(&state.point, destination) {
                return Err(ChainFailure::Runaway { coordinate });
            }
            swap(&mut state.point, destination);
        }
        state.iteration += 1;
        state.gradients += transition.leapfrogs;
        if let Some(adaptation) = &mut state.adaptation {
            state.step_size = adaptation.next_step_size(
                &state.tuning,
                state.iteration,
                transition.accept_stat,
                self.trajectory.nearly_diverged(),
            );
            if state.iteration == state.tuning.warmup {
                state.step_size = adaptation.final_step_size();
                state.adaptation = None;
            } else if adaptation.learn(
                &state.tuning,
                state.iteration,
                &state.point,
                moved,
                &mut state.metric,
            ) {
                state.phase = ChainPhase::StepSearch(StepSearch::default());
            }
        }
        Ok(transition)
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
