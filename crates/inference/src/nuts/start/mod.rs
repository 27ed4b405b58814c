//! The search for starts: several short climbs from scattered points.
//!
//! It depends on the model and the seed alone, so every process makes the same one. Each chain starts
//! part of the way up a climb of its own, further out than the posterior's draws, so that R-hat still
//! compares chains that began apart. A climb that ends far below the best is not used.
//!
//! The height of a multilevel model's density says little of its mass: it rises without limit into a
//! funnel. So there each climb leaves the group scales where they began, and seeks no mode.

mod findings;
mod laplace;
mod lbfgs;

pub use findings::Findings;
use forge_runtime::random::Stream;
use laplace::{Curvature, Laplace};
use lbfgs::Lbfgs;
use serde::{Deserialize, Serialize};

use super::trajectory::Point;
use super::vector::Vector;
use super::{Activity, Tuning};
use crate::columns;
use crate::density::{Density, Evaluator, Fault};

/// There are this many climbs, or up to the second number until one reaches a mode.
const CLIMBS: usize = 16;
const MOST_CLIMBS: usize = 48;
const GRADIENTS_IN_A_CLIMB: u64 = 200;

/// So many climbs are enough if all have reached one mode, and have taken so many gradients.
const FEWEST_CLIMBS: usize = 6;
const GRADIENTS_IF_AGREED: u64 = 800;

/// For the highest climb, if it has not converged by then.
const FURTHER_GRADIENTS: u64 = 600;

/// Starts that are drawn around a mode are this many times as far out as the posterior.
const OVERDISPERSION: f64 = 2.0;

/// A climb begins at the better of the first two candidates that are not far out. After the first few,
/// each is this much nearer to zero, where fewer models overflow.
const MOST_CANDIDATES: u64 = 24;
const WIDE_CANDIDATES: u64 = 4;
const CLOSER: f64 = 0.3;

/// A log density below the negative of this is likely to lie on an exponential wall.
const FAR_OUT: f64 = 1e9;

/// A group scale is not drawn from a prior so vague that five draws span this much.
const VAGUE: f64 = 8.0;

/// A group scale's first step. It stays nearly still until its effects have settled, which would
/// otherwise push it out of the mode that it began in.
const NEARLY_HELD: f64 = 1e-4;

/// Up to this dimension a climb goes on to its mode, whose mass is then estimated.
const MOST_FOR_MODES: usize = 64;

/// Bounds what a climb keeps of its way.
const MOST_NUMBERS: usize = 1 << 18;

/// No chain starts in a mode whose log mass is this far below the greatest.
const NEGLIGIBLE_MODE: f64 = 4.0;

/// The gain that is left when a climb has converged.
const CONVERGED: f64 = 1e-4;

/// A climb has settled when so many steps gain less than the margin. The density of a centred model
/// goes on rising into its funnel, where no chain should start.
const SETTLING_STEPS: usize = 5;

/// So a climb that reaches no mode is followed only to within this many margins of the best, or of zero.
const MARGINS_SHORT: f64 = 20.0;

/// Where a chain starts, and a first guess at the posterior's standard deviations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub point: Point,
    pub scale: Vector,
}

/// Where a chain starts again, if warm-up finds it below a log density.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub below: f64,
    pub from: Start,
}

#[derive(Default)]
pub struct Survey {
    /// Empty if no candidate had a finite density.
    pub starts: Vec<Start>,
    pub restart: Option<Restart>,
    pub findings: Findings,
    pub gradients: u64,
}

pub enum Interruption {
    GaveUp,
    Fault { fault: Fault, position: Vec<f64>, activity: Activity },
}

type Searched<T> = Result<T, Interruption>;

struct Objective<'a> {
    model: &'a mut dyn Evaluator,
    should_give_up: &'a dyn Fn() -> bool,
    gradients: u64,
}

struct Climb {
    /// Some of the points on the way, lowest first.
    points: Vec<Point>,
    scale: Vector,
    /// The log density where it settled, and where it ended.
    settled: f64,
    highest: f64,
    /// Its place among the modes, if it reached one.
    mode: Option<usize>,
}

struct Search<'a> {
    objective: Objective<'a>,
    seed: u64,
    dimension: usize,
    /// A difference in log density that the draws of one mode do not span.
    margin: f64,
    seeks_modes: bool,
    /// The group scales that are not drawn from their priors.
    vague: Vec<usize>,
    modes: Vec<Laplace>,
    ridge: Vec<usize>,
}

/// A short warm-up gets a short search.
pub fn survey(
    model: &mut dyn Evaluator,
    density: &dyn Density,
    tuning: &Tuning,
    should_give_up: &dyn Fn() -> bool,
) -> Searched<Survey> {
    let dimension = density.dimension();
    let seeks_modes = dimension <= MOST_FOR_MODES && model.multilevel().group_scales().is_empty();
    let objective = Objective { model, should_give_up, gradients: 0 };
    let (seed, margin) = (tuning.seed, 10.0 + dimension as f64);
    let (vague, modes, ridge) = Default::default();
    let mut search =
        Search { objective, seed, dimension, margin, seeks_modes, vague, modes, ridge };
    let Some(units) = search.units()? else { return Ok(Survey::default()) };
    let climbs =
        search.climbs(&units, |most| most.min(tuning.warmup.saturating_mul(most) / 500))?;
    let (starts, restart) = search.choose(climbs)?;
    let Search { objective: Objective { model, gradients, .. }, modes, ridge, .. } = search;
    let findings = Findings::new(&modes, &ridge, &mut |position, at| {
        columns::moved_by(at, position, density, model)
    });
    Ok(Survey { starts, restart, findings, gradients })
}

impl Objective<'_> {
    /// A point that a chain could not start from has a log density of `-inf`.
    fn at(&mut self, position: Vector) -> Searched<Point> {
        if (self.should_give_up)() {
            return Err(Interruption::GaveUp);
        }
        self.gradients += 1;
        let mut gradient = Vector::zeros(position.dimension());
        let log_density = match self.model.gradient(position.values(), gradient.values_mut()) {
            // A chain reports it, if one ever comes this way.
            Err(Fault::Check) => f64::NAN,
            answer => answer.map_err(|fault| interruption(fault, &position, Activity::Gradient))?,
        };
        let point = Point { position, gradient, log_density };
        Ok(if point.is_finite() {
            point
        } else {
            Point { log_density: f64::NEG_INFINITY, ..point }
        })
    }
}

fn interruption(fault: Fault, position: &Vector, activity: Activity) -> Interruption {
    Interruption::Fault { fault, position: position.values().to_vec(), activity }
}

impl Search<'_> {
    /// Uniform in (-2, 2), but for what is drawn from the prior. Now and then what has no prior is
    /// spread ten times as far, to find modes there.
    fn scattered(&mut self, climb: u64, attempt: u64, is_from_prior: bool) -> Searched<Vector> {
        // No chain has this lane.
        let mut random = Stream::new(self.seed, u64::MAX, climb, attempt);
        let is_wide = is_from_prior && self.seeks_modes && climb % 8 == 3;
        let radius = if is_wide { 20.0 } else { 2.0 };
        let uniform = Vector::from_fn(self.dimension, |_| radius * (2.0 * random.uniform() - 1.0));
        let mut position = uniform.clone();
        if is_from_prior {
            let outcome =
                self.objective.model.draw_from_prior(position.values_mut(), random.next_u64());
            outcome.map_err(|fault| interruption(fault, &position, Activity::Start))?;
            self.vague.iter().for_each(|&at| position.values_mut()[at] = uniform.values()[at]);
        }
        Ok(position)
    }

    /// About 1 for each coordinate, unless its prior is far narrower or wider, and 0 for a group scale.
    /// `None` if the user has given any start, since the others would be fitted to that.
    fn units(&mut self) -> Searched<Option<Vector>> {
        let uniform = self.scattered(u64::MAX, 0, false)?;
        let mut given = uniform.clone();
        let outcome = self.objective.model.start(given.values_mut());
        outcome.map_err(|fault| interruption(fault, &given, Activity::Start))?;
        if given != uniform || self.dimension == 0 {
            return Ok(None);
        }
        let draws = (0..5).map(|attempt| self.scattered(u64::MAX, attempt, true));
        let draws = draws.collect::<Searched<Vec<_>>>()?;
        let span = |i: usize, low: usize, high: usize| {
            let mut values: [f64; 5] = std::array::from_fn(|draw| draws[draw].values()[i]);
            values.sort_unstable_by(f64::total_cmp);
            values[high] - values[low]
        };
        let mut units = Vector::from_fn(self.dimension, |i| match span(i, 1, 3) {
            spread if spread.is_normal() => (30.0 * spread).min(1.0).max(spread / 300.0),
            _ => 1.0,
        });
        for &at in self.objective.model.multilevel().group_scales() {
            units.values_mut()[at] = 0.0;
            self.vague.extend((span(at, 0, 4) > VAGUE).then_some(at));
        }
        Ok(Some(units))
    }

    fn climbs(&mut self, units: &Vector, budget: impl Fn(u64) -> u64) -> Searched<Vec<Climb>> {
        let mut climbs: Vec<Climb> = Vec::new();
        for index in 0..MOST_CLIMBS {
            if index >= CLIMBS && !(self.seeks_modes && self.modes.is_empty() && !climbs.is_empty())
            {
                break;
            }
            let is_agreed =
                climbs.len() >= FEWEST_CLIMBS && climbs.iter().all(|climb| climb.mode == Some(0));
            if is_agreed && self.objective.gradients >= GRADIENTS_IF_AGREED {
                break;
            }
            if let Some(candidate) = self.candidate(index as u64)? {
                climbs.push(self.climb(candidate, units, budget(GRADIENTS_IN_A_CLIMB))?);
            }
        }
        let highest = climbs.iter_mut().max_by(|a, b| a.highest.total_cmp(&b.highest));
        if let Some(climb) = highest.filter(|climb| climb.mode.is_none() && self.seeks_modes) {
            let end = climb.points.last().expect("it has its end").clone();
            let rest = self.climb(end, units, budget(FURTHER_GRADIENTS))?;
            if rest.mode.is_some() {
                *climb = Climb {
                    points: [std::mem::take(&mut climb.points), rest.points].concat(),
                    ..rest
                };
            }
        }
        Ok(climbs)
    }

    fn candidate(&mut self, climb: u64) -> Searched<Option<Point>> {
        let (mut best, mut moderate) = (None::<Point>, 0);
        for attempt in 0..MOST_CANDIDATES {
            let closer = attempt.saturating_sub(WIDE_CANDIDATES);
            let mut position = self.scattered(climb, attempt, climb % 2 == 1 && closer == 0)?;
            position
                .iter_mut()
                .for_each(|lanes| *lanes = *lanes * libm::pow(CLOSER, closer as f64));
            let point = self.objective.at(position)?;
            moderate += usize::from(point.log_density > -FAR_OUT);
            // Nearer to zero there is less variety, so that must gain an order of magnitude.
            let is_better = |other: &Point| match closer {
                0 => point.log_density > other.log_density,
                _ => point.log_density > other.log_density / 10.0 && other.log_density < -FAR_OUT,
            };
            if point.is_finite() && best.as_ref().is_none_or(is_better) {
                best = Some(point);
            }
            if moderate == 2 || (moderate == 1 && attempt >= WIDE_CANDIDATES) {
                break;
            }
        }
        Ok(best)
    }

    fn climb(&mut self, from: Point, units: &Vector, budget: u64) -> Searched<Climb> {
        let (end, margin) = (self.objective.gradients + budget, self.margin);
        let (mut heights, mut points) = (vec![from.log_density], vec![from.clone()]);
        let (mut optimiser, mut settled, mut mode) = (Lbfgs::new(from, units.clone()), None, None);
        while mode.is_none() && self.objective.gradients < end {
            let promised = optimiser.step(&mut self.objective)?;
            let height = *heights.push_mut(optimiser.point.log_density);
            if points.last().is_none_or(|last| height > last.log_density + margin / 2.0) {
                points.push(optimiser.point.clone());
            }
            points.retain(|point| {
                point.log_density >= settled.unwrap_or(height).min(0.0) - MARGINS_SHORT * margin
            });
            points.truncate(MOST_NUMBERS / self.dimension + 1);
            if heights
                .iter()
                .nth_back(SETTLING_STEPS)
                .is_some_and(|earlier| height - earlier < margin)
            {
                settled.get_or_insert(height);
            }
            mode = self.modes.iter().position(|mode| mode.attracts(&optimiser.point));
            if !self.seeks_modes {
                if settled.is_some() || promised.is_none() {
                    break;
                }
            } else if mode.is_none() && promised.is_none_or(|gain| gain < CONVERGED) {
                mode = self.examine(&optimiser)?;
                break;
            }
        }
        let Lbfgs { point, variances, .. } = optimiser;
        let scale = Vector::from_fn(self.dimension, |i| match variances.values()[i] {
            0.0 => NEARLY_HELD,
            variance => variance.sqrt(),
        });
        let highest = points.push_mut(point).log_density;
        Ok(Climb { points, scale, settled: settled.unwrap_or(highest), highest, mode })
    }

    fn examine(&mut self, Lbfgs { point, variances, .. }: &Lbfgs) -> Searched<Option<usize>> {
        let Curvature { laplace, ridge } = laplace::examine(point, variances, &mut self.objective)?;
        if self.modes.is_empty() && (laplace.is_some() || !ridge.is_empty()) {
            self.ridge = ridge;
        }
        Ok(laplace.map(|mode| {
            self.modes.push(mode);
            self.modes.len() - 1
        }))
    }

    fn choose(&mut self, mut climbs: Vec<Climb>) -> Searched<(Vec<Start>, Option<Restart>)> {
        let (modes, margin) = (&self.modes, self.margin);
        let heaviest = modes.iter().map(|mode| mode.log_mass).fold(f64::MIN, f64::max);
        climbs.retain(|climb| {
            climb.mode.is_none_or(|at| modes[at].log_mass > heaviest - NEGLIGIBLE_MODE)
        });
        let level = |climb: &Climb| climb.mode.map_or(climb.settled, |at| modes[at].log_density);
        let best = climbs.iter().map(level).fold(f64::MIN, f64::max);
        let without_mode = best.min(0.0) - MARGINS_SHORT * margin;
        // A wide mode may be lower than a narrow one and yet hold more.
        let has_best_mode =
            climbs.iter().any(|climb| climb.mode.is_some() && level(climb) > best - 3.0 * margin);
        climbs.retain(|climb| match climb.mode {
            _ if !has_best_mode => climb.highest > without_mode,
            Some(_) => true,
            None => climb.settled > best - margin,
        });
        let (mut starts, mut main) = (Vec::new(), None);
        for climb in climbs {
            let least = if has_best_mode { climb.highest.min(best) - margin } else { without_mode };
            let main_mode =
                climb.mode.filter(|&at| has_best_mode && self.modes[at].log_mass == heaviest);
            let point = climb.points.into_iter().find(|point| point.log_density >= least);
            let point = point.expect("its end is high enough");
            main = main.or(main_mode.map(|mode| (starts.len(), mode)));
            starts.push(Start { point, scale: climb.scale });
        }
        let Some(from) = starts.get(main.map_or(0, |(place, _)| place)).cloned() else {
            return Ok((starts, None));
        };
        // Where few climbs are left, the chains would otherwise start together.
        for place in starts.len()..CLIMBS {
            let mut random = Stream::new(self.seed, u64::MAX, place as u64, MOST_CANDIDATES);
            let (near, scale) = (from.point.position.values(), from.scale.values());
            let position = match main {
                Some((_, mode)) => self.modes[mode].draw(|| OVERDISPERSION * random.normal()),
                None => Vector::from_fn(near.len(), |i| near[i] + scale[i] * random.normal()),
            };
            let point = self.objective.at(position)?;
            let is_near = point.log_density > from.point.log_density - 3.0 * margin;
            starts.extend(is_near.then(|| Start { point, scale: from.scale.clone() }));
        }
        let lowest = starts.iter().map(|start| start.point.log_density).fold(f64::MAX, f64::min);
        Ok((starts, Some(Restart { below: lowest - margin, from })))
    }
}
