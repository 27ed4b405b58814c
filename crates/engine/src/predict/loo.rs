//! Leave-one-out cross-validation and WAIC, after Vehtari, Gelman and Gabry (2017).

use std::ops::Range;

use forge_front::deep_stack::in_parallel;
use forge_front::diagnostic::{Diagnostic, count};
use forge_front::role::Roles;
use forge_front::transform::{self, Outcomes, PointwiseError, unsplittable};
use forge_inference::columns::Column;
use forge_inference::density::Variable;
use forge_inference::statistics::{Summary, VariableSummary};
use itertools::Itertools;

use super::Fit;
use super::evaluation::{CompiledOutcomes, OutcomeArray, OutcomeEvaluator};
use super::prediction::still_read;
use super::psis::{PointwiseScore, PsisAccumulator, SHORTEST_TAIL, tail_length};
use super::weight::{self, Weight};
use crate::{Error, Observer};

/// Above this variance of one observation's log likelihood, WAIC is unreliable.
const WAIC_LIMIT: f64 = 0.4;

/// How many importance ratios are held at once: 256 MiB of them.
pub const RATIOS_IN_MEMORY: usize = 1 << 25;

pub struct Loo {
    /// The fit's.
    pub name: String,
    pub variables: Vec<ScoredVariable>,
    pub draws: usize,
    /// The rows that were left out for missing values.
    pub dropped: std::collections::BTreeSet<usize>,
    pub warnings: Vec<Diagnostic>,
}

/// The observations of one variable, in the order of the data.
pub struct ScoredVariable {
    /// It has no axes along which a single observation runs.
    pub variable: Variable,
    /// Row-major offsets into `variable`.
    pub elements: Vec<usize>,
    pub points: Vec<PointwiseScore>,
    pub weights: Vec<Weight>,
    /// Of the values that were observed.
    pub hash: [u8; 32],
}

/// A sum over the observations, with its standard error.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    pub value: f64,
    pub se: f64,
}

impl Total {
    pub fn of(terms: impl Iterator<Item = f64> + Clone) -> Total {
        let (value, count) = (terms.clone().sum::<f64>(), terms.clone().count() as f64);
        let squares: f64 = terms.map(|term| (term - value / count).powi(2)).sum();
        Total { value, se: (squares * count / (count - 1.0)).sqrt() }
    }
}

/// Scores the variables named in `only`, or all if it is empty. Where their importance ratios would
/// come to more than `room`, it goes through the draws once for each share of the observations.
pub fn loo(fit: &Fit, only: &[String], room: usize, observer: &dyn Observer) -> Result<Loo, Error> {
    with_likelihoods(fit, only, |evaluator, weights, warnings| {
        let (name, draws) = (&fit.name, fit.draw_count());
        let tail = tail_length(draws, efficiency(&fit.run.summary));
        if tail < SHORTEST_TAIL {
            let message = format!("{name} has only {draws} draws, too few for importance sampling");
            let help = "Extend it with ⟨resume⟩ and more ⟨draws⟩.";
            return Err(Error::with_help(message, help));
        }
        let width = evaluator.width();
        if width < 2 {
            let count = if width == 0 { "no observations" } else { "a single observation" };
            return Err(Error::with_help(
                format!("the model has {count}, so none can be left out"),
                "Each value of a multivariate distribution is one observation, however long it is.",
            ));
        }

        let (share, mut points) = ((room / (tail + 1)).max(1), Vec::new());
        while points.len() < width {
            let count = share.min(width - points.len());
            points.extend(score(
                fit,
                &evaluator,
                points.len()..points.len() + count,
                tail,
                observer,
            )?);
        }
        let mut points = points.into_iter();
        let variables = evaluator.quantities.into_iter().zip(weights).map(|(quantity, weights)| {
            let points = points.by_ref().take(quantity.elements.len()).collect();
            ScoredVariable::new(quantity, points, weights)
        });
        let variables = variables.collect();
        Ok(Loo {
            name: fit.name.clone(),
            variables,
            draws,
            dropped: fit.dataset.dropped(),
            warnings,
        })
    })
}

/// Hands over the log likelihood of each observation, the weights and any warnings.
pub(super) fn with_likelihoods<T>(
    fit: &Fit,
    only: &[String],
    then: impl FnOnce(OutcomeEvaluator, Vec<Vec<Weight>>, Vec<Diagnostic>) -> Result<T, Error>,
) -> Result<T, Error> {
    let name = &fit.name;
    if fit.run.manifest.prior {
        let message = format!("{name} is a run of the prior, which has seen no observation");
        return Err(Error::with_help(message, "Run the model without ⟨prior⟩."));
    }
    let mut model = fit.model.clone();
    // The run has passed them all.
    model.checks.clear();
    let roles = Roles::new(&model);
    let Outcomes { found: outcomes, mut warnings } =
        transform::pointwise(&roles, &fit.sources, only).map_err(|error| match error {
            PointwiseError::Model(errors) => fit.fail(errors),
            PointwiseError::Unobserved { name, observed } => Error::with_help(
                format!("the model does not observe `{name}`"),
                format!("It observes: {}.", observed.join(", ")),
            ),
        })?;
    let readers = transform::predictive(&roles, &fit.sources).found;
    warnings.extend(still_read(&model, &readers, &outcomes));
    let program = CompiledOutcomes::new(model.clone(), outcomes.clone(), Vec::new())?;
    let mut evaluator = program.start(fit, &fit.dataset, 0)?;
    if let Some((span, reason)) = evaluator.repeated.first().cloned() {
        return Err(fit.fail([unsplittable(span, reason)]));
    }
    let mut weights = weight::evaluate(fit, transform::weights(&roles, &outcomes))?;
    evaluator.quantities.iter_mut().zip(&mut weights).for_each(|(one, own)| unmask(one, own));
    then(evaluator, weights, warnings)
}

/// An element that a weight of 0 or an `if` expression masks is no observation.
fn unmask(OutcomeArray { elements, observed, .. }: &mut OutcomeArray, weights: &mut Vec<Weight>) {
    let observed = observed.as_deref_mut().unwrap_or_default();
    for (at, _) in weights.iter().enumerate().filter(|(_, weight)| weight.factor == 0.0) {
        let end = elements.get(at + 1).copied().unwrap_or(observed.len());
        observed[elements[at]..end].fill(0.0);
    }
    let mut factors = weights.iter().map(|weight| weight.factor);
    elements.retain(|_| factors.next() != Some(0.0));
    weights.retain(|weight| weight.factor != 0.0);
}

/// The mean effective size of the run's variables, as a share of its draws. As in ArviZ, a lone
/// chain and a constant count as independent draws.
fn efficiency(summary: &Summary) -> f64 {
    if summary.chains.len() == 1 || summary.variables.is_empty() {
        return 1.0;
    }
    let draws = (summary.chains.len() * summary.draws_per_chain) as f64;
    let share = |VariableSummary { estimates, .. }: &VariableSummary| {
        let size = (estimates.sd / estimates.mcse_mean).powi(2);
        if size.is_finite() { size / draws } else { 1.0 }
    };
    summary.variables.iter().map(share).sum::<f64>() / summary.variables.len() as f64
}

/// One pass over the draws, for some of the observations.
fn score(
    fit: &Fit,
    evaluator: &OutcomeEvaluator,
    observations: Range<usize>,
    tail: usize,
    observer: &dyn Observer,
) -> Result<Vec<PointwiseScore>, Error> {
    let mut accumulators: Vec<_> =
        observations.clone().map(|_| PsisAccumulator::new(tail)).collect();
    let share = observations.len().div_ceil(fit.threads);
    evaluator.each_batch(usize::MAX, observer, |batch| {
        for draw in batch {
            if let Some((at, value)) = draw.values.iter().find_position(|value| !value.is_finite())
            {
                let mut columns = evaluator.quantities.iter().flat_map(OutcomeArray::columns);
                let name = columns.nth(at).map(|column| column.name()).unwrap_or_default();
                let at = format!("at draw {} of chain {}", draw.number, draw.chain);
                let message = format!("the log likelihood of {name} is {value} {at}");
                let help = "Look for a bound of its distribution that the draws press against.";
                return Err(Error::with_help(message, help));
            }
        }
        let shares = accumulators.chunks_mut(share).zip(observations.clone().step_by(share));
        in_parallel(shares, |(share, first)| {
            for (accumulator, at) in share.iter_mut().zip(first..) {
                batch.iter().for_each(|draw| accumulator.add(draw.values[at]));
            }
        })?;
        Ok(())
    })?;
    let finish = |all: &mut [PsisAccumulator]| all.iter_mut().map(|one| one.finish()).collect_vec();
    Ok(in_parallel(accumulators.chunks_mut(share), finish)?.concat())
}

/// The variable and its elements, without the axes along which a single observation runs.
pub(super) fn by_observation(quantity: &OutcomeArray) -> (Variable, Vec<usize>) {
    let (mut variable, mut elements) = (quantity.variable.clone(), quantity.elements.clone());
    while let [_, .., last] = &variable.axes[..]
        && last.length > 0
        && elements.iter().all(|slot| slot % last.length == 0)
    {
        elements.iter_mut().for_each(|slot| *slot /= last.length);
        variable.axes.pop();
    }
    (variable, elements)
}

impl ScoredVariable {
    fn new(quantity: OutcomeArray, points: Vec<PointwiseScore>, weights: Vec<Weight>) -> Self {
        let (variable, by_observation) = by_observation(&quantity);
        let OutcomeArray { elements, observed, .. } = quantity;
        // An element that is not observed is 0, and how many there are makes no difference.
        let observed = observed.unwrap_or_default();
        let leading = elements.iter().map(|&slot| observed[slot] + 0.0);
        let mut hasher = blake3::Hasher::new();
        for value in leading.chain(observed.iter().copied().filter(|&value| value != 0.0)) {
            hasher.update(&value.to_le_bytes());
        }
        Self { variable, elements: by_observation, points, weights, hash: hasher.finalize().into() }
    }

    /// Such as `y[3]`, for each point.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.elements.iter().map(|&slot| Column::at(&self.variable, slot).name())
    }
}

impl Loo {
    pub fn points(&self) -> impl Iterator<Item = &PointwiseScore> + Clone {
        self.variables.iter().flat_map(|variable| &variable.points)
    }

    /// Each with its name, such as `y[3]`.
    pub fn named_points(&self) -> impl Iterator<Item = (String, &PointwiseScore)> {
        self.variables.iter().flat_map(|variable| variable.names().zip(&variable.points))
    }

    pub fn elpd_loo(&self) -> Total {
        Total::of(self.points().map(|point| point.elpd_loo))
    }

    /// The effective number of parameters.
    pub fn p_loo(&self) -> Total {
        Total::of(self.points().map(|point| point.lppd - point.elpd_loo))
    }

    pub fn elpd_waic(&self) -> Total {
        Total::of(self.points().map(|point| point.lppd - point.p_waic))
    }

    pub fn p_waic(&self) -> Total {
        Total::of(self.points().map(|point| point.p_waic))
    }

    /// The largest Pareto k at which this many draws give a reliable estimate.
    pub fn good_k(&self) -> f64 {
        (1.0 - 1.0 / (self.draws as f64).log10()).min(0.7)
    }

    pub fn is_reliable(&self, point: &PointwiseScore) -> bool {
        point.pareto_k <= self.good_k()
    }

    /// How many observations have no reliable estimate.
    pub fn unreliable(&self) -> usize {
        self.points().filter(|point| !self.is_reliable(point)).count()
    }

    pub fn unreliable_for_waic(&self) -> usize {
        self.points().filter(|point| point.p_waic > WAIC_LIMIT).count()
    }

    /// Such as "10 observations of `y` and 1 observation of `z`".
    pub fn describe_observations(&self) -> String {
        let each = |ScoredVariable { variable, points, .. }: &ScoredVariable| {
            format!("{} of `{}`", count(points.len(), "observation"), variable.name)
        };
        self.variables.iter().map(each).join(" and ")
    }
}
