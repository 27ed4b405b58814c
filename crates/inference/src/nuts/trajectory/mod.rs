//! One multinomial NUTS transition (Betancourt 2017), taken one leapfrog step at a time.
//!
//! The tree is built iteratively, as in NumPyro. Each doubling grows a new subtree from one end.
//! Its finished parts wait on a stack with one slot for each height, and the trailing zeros of the
//! step count say how many of them the latest step merges.

mod refine;

use std::mem::swap;

use forge_runtime::random::Stream;
use refine::{Attempt, Refinement, TOLERANCE};
use serde::{Deserialize, Serialize};

use super::Transition;
use super::metric::{Metric, MetricScratch, Projected};
use super::vector::{F64x8, Vector, dot};

/// The energy error that counts as a divergence, as in Stan.
const DIVERGENCE: f64 = 1000.0;

/// Keeps sums of weights finite. A chain in equilibrium never meets a weight this large.
const MAX_LOG_WEIGHT: f64 = 600.0;

/// A position with its log density and gradient.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub position: Vector,
    pub gradient: Vector,
    pub log_density: f64,
}

impl Point {
    pub fn origin(dimension: usize) -> Point {
        let zeros = Vector::zeros(dimension);
        Point { position: zeros.clone(), gradient: zeros, log_density: 0.0 }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        [self.position.dimension(), self.gradient.dimension()] == [dimension; 2]
    }

    pub fn is_finite(&self) -> bool {
        let numbers = self.position.values().iter().chain(self.gradient.values());
        numbers.chain([&self.log_density]).all(|number| number.is_finite())
    }

    #[inline(always)]
    pub fn copy_from(&mut self, other: &Point) {
        self.position.copy_from(&other.position);
        self.gradient.copy_from(&other.gradient);
        self.log_density = other.log_density;
    }
}

/// One end of the trajectory.
#[derive(Default)]
struct End {
    point: Point,
    momentum: Projected,
    force: Projected,
    energy: f64,
}

impl End {
    #[inline(always)]
    fn copy_from(&mut self, other: &End) {
        self.point.copy_from(&other.point);
        self.momentum.copy_from(&other.momentum);
        self.force.copy_from(&other.force);
        self.energy = other.energy;
    }
}

/// What the U-turn checks need of consecutive steps: their first, last and summed momenta.
#[derive(Clone, Default)]
struct Subtree {
    first: Vector,
    last: Vector,
    sum: Vector,
}

/// A multinomial sample from some steps, each weighted by `exp(-energy)`.
#[derive(Default)]
struct Proposal {
    point: Point,
    energy: f64,
    total_weight: f64,
}

/// How one transition is to move.
pub struct Dynamics {
    pub step_size: f64,
    pub max_depth: u32,
    /// The transition keeps the posterior to the power `1 / temperature` invariant.
    pub temperature: f64,
    /// For warm-up only. A trajectory that gains more log density than any could in equilibrium
    /// then stops at its highest point, since its momentum would carry it far past the posterior.
    pub may_climb: bool,
    /// Whether a step with a large energy error is taken again in parts.
    pub may_refine: bool,
}

#[derive(Default)]
pub struct Trajectory {
    /// The end that is growing, and the other one.
    head: End,
    tail: End,
    /// If steps may be refined: where the current attempt began, and that attempt unless it is the
    /// first.
    origin: End,
    attempt: Option<Attempt>,
    may_refine: bool,
    /// The head's momentum before this doubling, and the sum of all momenta until then.
    junction: Vector,
    momentum_sum: Vector,
    /// The part of the subtree that ends at the head, and earlier parts by height.
    newest: Subtree,
    waiting: Vec<Subtree>,
    chosen: Proposal,
    candidate: Proposal,
    /// The subtree's weight at which the candidate is next replaced.
    replace_at: f64,
    scratch: MetricScratch,
    random: Stream,
    /// Negative when the head moves back in time.
    step: f64,
    /// The time that the leapfrog under way spans.
    part: f64,
    initial_energy: f64,
    inverse_temperature: f64,
    depth: u32,
    max_depth: u32,
    subtree_steps: u64,
    leapfrogs: u64,
    steps: u64,
    accept_sum: f64,
    /// While `climbing`, the highest log density so far. Before that, the one at which climbing
    /// begins.
    climb_above: f64,
    climbing: bool,
    divergent: bool,
    moved: bool,
}

impl Trajectory {
    pub fn new(dimension: usize, max_depth: u32) -> Trajectory {
        let zeros = || Vector::zeros(dimension);
        let end = || {
            let [momentum, force] = [dimension; 2].map(Projected::zeros);
            End { point: Point::origin(dimension), momentum, force, energy: 0.0 }
        };
        let choice =
            || Proposal { point: Point::origin(dimension), energy: 0.0, total_weight: 0.0 };
        let subtree = Subtree { first: zeros(), last: zeros(), sum: zeros() };
        Trajectory {
            head: end(),
            tail: end(),
            origin: end(),
            junction: zeros(),
            momentum_sum: zeros(),
            waiting: vec![subtree.clone(); max_depth as usize],
            newest: subtree,
            chosen: choice(),
            candidate: choice(),
            scratch: MetricScratch::new(dimension),
            // `begin` sets the rest.
            ..Trajectory::default()
        }
    }

    /// Where the next gradient is wanted.
    #[inline(always)]
    pub fn head(&mut self) -> &mut Point {
        &mut self.head.point
    }

    /// Draws a momentum and begins the first leapfrog step from `from`.
    #[inline(always)]
    pub fn begin(&mut self, from: &Point, metric: &Metric, dynamics: Dynamics, random: Stream) {
        let Dynamics { step_size, max_depth, temperature, may_climb, may_refine } = dynamics;
        (self.may_refine, self.attempt) = (may_refine, None);
        (self.random, self.inverse_temperature) = (random, temperature.recip());
        let speed = temperature.sqrt();
        // An overflow in the last trajectory may have reached the padding.
        if let Some(last) = self.head.momentum.vector.last_mut() {
            *last = F64x8::ZERO;
        }
        for momentum in self.head.momentum.vector.values_mut() {
            *momentum = speed * self.random.normal();
        }
        metric.project(&mut self.head.momentum);
        let potential = metric.force(from, &mut self.head.force, &mut self.scratch);
        self.head.point.position.copy_from(&from.position);
        self.tail.point.position.copy_from(&from.position);
        self.tail.momentum.copy_from(&self.head.momentum);
        self.tail.force.copy_from(&self.head.force);
        self.momentum_sum.copy_from(&self.head.momentum.vector);
        self.initial_energy = 0.5 * dot(&self.momentum_sum, &self.momentum_sum) + potential;
        (self.head.energy, self.tail.energy) = (self.initial_energy, self.initial_energy);
        (self.chosen.energy, self.chosen.total_weight) = (self.initial_energy, 1.0);
        self.chosen.point.log_density = from.log_density;
        (self.step, self.max_depth) = (step_size, max_depth);
        (self.depth, self.leapfrogs, self.steps, self.accept_sum) = (0, 0, 0, 0.0);
        (self.divergent, self.moved) = (false, false);
        let far_above = from.log_density + 50.0 + 5.0 * from.position.dimension() as f64;
        (self.climb_above, self.climbing) =
            (if may_climb { far_above } else { f64::INFINITY }, false);
        self.begin_subtree();
        self.begin_step(metric);
    }

    /// Takes in the gradient at the head. Returns whether the transition is over.
    #[inline(always)]
    pub fn advance(&mut self, metric: &Metric) -> bool {
        let mut energy = self.finish_part(metric);
        self.leapfrogs += 1;
        let is_accurate = self.attempt.is_none() && (energy - self.head.energy).abs() <= TOLERANCE;
        let is_refined = self.may_refine && !is_accurate;
        if is_refined {
            match self.refine(energy, metric) {
                Refinement::UnderWay => return false,
                Refinement::Taken(refined) => energy = refined,
                Refinement::Irreversible => return true,
            }
        }
        self.head.energy = energy;
        // A gradient that is not finite shows up here, through the momentum.
        if !energy.is_finite() || energy - self.initial_energy > DIVERGENCE {
            self.divergent = true;
            return true;
        }
        if self.climbing || self.head.point.log_density > self.climb_above {
            return self.climb(metric);
        }
        let weight = self.weigh_head(energy);
        // The step size is tuned to the steps as they are first tried, or it would grow without end.
        self.accept_sum += if is_refined { 0.0 } else { weight.min(1.0) };
        self.subtree_steps += 1;
        if !self.merge_within_subtree() {
            return true;
        }
        if self.subtree_steps == 1 << self.depth {
            if !self.merge_into_trajectory() || self.depth == self.max_depth {
                return true;
            }
            self.begin_subtree();
        }
        self.begin_step(metric);
        false
    }

    /// How the finished transition went.
    pub fn transition(&self) -> Transition {
        Transition {
            log_density: self.chosen.point.log_density,
            accept_stat: self.accept_sum / self.steps as f64,
            step_size: self.step.abs(),
            depth: self.depth,
            leapfrogs: self.leapfrogs,
            divergent: self.divergent,
            energy: self.chosen.energy,
        }
    }

    /// Where the finished transition leads, unless it stays put.
    pub fn destination(&mut self) -> Option<&mut Point> {
        self.moved.then_some(&mut self.chosen.point)
    }

    /// Returns whether the climb is over.
    #[cold]
    fn climb(&mut self, metric: &Metric) -> bool {
        self.accept_sum += 1.0;
        if self.head.point.log_density <= self.climb_above {
            return true;
        }
        self.chosen.point.copy_from(&self.head.point);
        (self.climb_above, self.climbing, self.moved) = (self.head.point.log_density, true, true);
        self.may_refine = false;
        if self.steps + 1 >= 1 << self.max_depth {
            return true;
        }
        self.begin_step(metric);
        false
    }

    #[inline(always)]
    fn begin_subtree(&mut self) {
        if self.random.next_u64() >> 63 == 1 {
            swap(&mut self.head, &mut self.tail);
            self.step = -self.step;
        }
        self.junction.copy_from(&self.head.momentum.vector);
        (self.subtree_steps, self.candidate.total_weight, self.replace_at) = (0, 0.0, 0.0);
    }

    #[inline(always)]
    fn begin_step(&mut self, metric: &Metric) {
        if self.may_refine {
            self.origin.point.position.copy_from(&self.head.point.position);
            self.origin.momentum.copy_from(&self.head.momentum);
            self.origin.force.copy_from(&self.head.force);
            self.origin.energy = self.head.energy;
        }
        (self.part, self.steps) = (self.step, self.steps + 1);
        self.begin_part(metric);
    }

    #[inline(always)]
    fn begin_part(&mut self, metric: &Metric) {
        let End { point, momentum, force, .. } = &mut self.head;
        momentum.add_scaled(0.5 * self.part, force);
        metric.drift(&mut point.position, self.part, momentum, &mut self.scratch);
    }

    /// Returns the energy at the head.
    #[inline(always)]
    fn finish_part(&mut self, metric: &Metric) -> f64 {
        let End { point, momentum, force, .. } = &mut self.head;
        let potential = metric.force(point, force, &mut self.scratch);
        0.5 * momentum.add_scaled(0.5 * self.part, force) + potential
    }

    /// Weighted reservoir sampling with skips: a candidate chosen at total weight `w` survives
    /// until `v` with probability `w / v`, so one random number settles when it is replaced.
    #[inline(always)]
    fn weigh_head(&mut self, energy: f64) -> f64 {
        let weight = libm::exp(
            ((self.initial_energy - energy) * self.inverse_temperature).min(MAX_LOG_WEIGHT),
        );
        self.candidate.total_weight += weight;
        if self.candidate.total_weight > self.replace_at {
            self.candidate.point.copy_from(&self.head.point);
            self.candidate.energy = energy;
            self.replace_at = self.candidate.total_weight / self.random.uniform();
        }
        weight
    }

    /// Merges every pair of sibling subtrees that the last step completed. Returns false at a
    /// U-turn.
    #[inline(always)]
    fn merge_within_subtree(&mut self) -> bool {
        let momentum = &self.head.momentum.vector;
        let height = self.subtree_steps.trailing_zeros() as usize;
        if self.depth == 0 {
            self.newest.first.copy_from(momentum);
            self.newest.sum.copy_from(momentum);
        } else if height == 0 {
            self.newest.first.copy_from(momentum);
        } else {
            if !merge_steps(&mut self.newest, momentum) {
                return false;
            }
            for Subtree { first, last, sum } in &mut self.waiting[1..height] {
                if !merge_subtrees([first, last, sum], &mut self.newest, momentum) {
                    return false;
                }
                swap(first, &mut self.newest.first);
            }
            if height < self.depth as usize {
                self.newest.last.copy_from(momentum);
                swap(&mut self.waiting[height], &mut self.newest);
            }
        }
        true
    }

    /// Adds the finished subtree to the trajectory. Returns false at a U-turn.
    #[inline(always)]
    fn merge_into_trajectory(&mut self) -> bool {
        self.depth += 1;
        // Biased progressive sampling: favouring the new half is still exact, and moves further.
        if self.candidate.total_weight > self.chosen.total_weight * self.random.uniform() {
            swap(&mut self.chosen.point, &mut self.candidate.point);
            self.chosen.energy = self.candidate.energy;
            self.moved = true;
        }
        self.chosen.total_weight += self.candidate.total_weight;
        let earlier = [&self.tail.momentum.vector, &self.junction, &self.momentum_sum];
        let onward = merge_subtrees(earlier, &mut self.newest, &self.head.momentum.vector);
        swap(&mut self.momentum_sum, &mut self.newest.sum);
        onward
    }
}

/// Extends a subtree of one step by a second. Returns false if the two make a U-turn.
#[inline(always)]
fn merge_steps(subtree: &mut Subtree, last: &[F64x8]) -> bool {
    let mut products = [F64x8::ZERO; 2];
    for ((sum, &first), &last) in subtree.sum.iter_mut().zip(&*subtree.first).zip(last) {
        *sum = first + last;
        products[0] += *sum * first;
        products[1] += *sum * last;
    }
    all_positive(products)
}

/// Adds the earlier subtree's summed momentum to the later one's, and makes Stan's three U-turn
/// checks: of the whole, and of each half with the nearest step of the other. Returns false at a
/// U-turn. `earlier` is the first, last and summed momentum.
#[inline(always)]
fn merge_subtrees(earlier: [&Vector; 3], later: &mut Subtree, later_last: &[F64x8]) -> bool {
    let length = later.sum.len();
    let [first, last, sum] = earlier.map(|vector| &vector[..length]);
    let (later_first, later_last) = (&later.first[..length], &later_last[..length]);
    let mut products = [F64x8::ZERO; 6];
    for (i, later_sum) in later.sum.iter_mut().enumerate() {
        let (whole, left, right) =
            (sum[i] + *later_sum, sum[i] + later_first[i], last[i] + *later_sum);
        products[0] += whole * first[i];
        products[1] += whole * later_last[i];
        products[2] += left * first[i];
        products[3] += left * later_first[i];
        products[4] += right * last[i];
        products[5] += right * later_last[i];
        *later_sum = whole;
    }
    all_positive(products)
}

#[inline(always)]
fn all_positive<const N: usize>(products: [F64x8; N]) -> bool {
    products.iter().all(|product| product.sum() > 0.0)
}
