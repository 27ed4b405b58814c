//! Predictions and log likelihoods as ArviZ's groups.

use forge_inference::columns::Column;
use forge_inference::density::{Axis, Variable};
use itertools::Itertools;

use super::evaluation::{Draw, OutcomeArray, OutcomeEvaluator};
use super::loo::{by_observation, with_likelihoods};
use super::results::with_predictions;
use super::{Fit, PredictOptions};
use crate::store::arviz::{Group, GroupArray, Kind, TakeRow};
use crate::{Error, Observer};

/// What to do with some groups, which last only for the call.
pub trait TakeGroups<T>: FnOnce(&[Group]) -> Result<T, Error> {}
impl<T, F: FnOnce(&[Group]) -> Result<T, Error>> TakeGroups<T> for F {}

/// The group `log_likelihood`, of the variables in `only` or else of all.
pub fn log_likelihood<T>(
    fit: &Fit,
    only: &[String],
    observer: &dyn Observer,
    take: impl TakeGroups<T>,
) -> Result<T, Error> {
    with_likelihoods(fit, only, |evaluator, _, _| {
        let arrays = evaluator.quantities.iter().map(|quantity| {
            let (variable, elements) = by_observation(quantity);
            GroupArray::of(&Variable { is_int: false, ..part_of(&variable, &elements) })
        });
        let each_row = Box::new(|take: &mut TakeRow| {
            let each = |batch: &[_]| batch.iter().try_for_each(|draw: &Draw| take(&draw.values));
            evaluator.each_batch(usize::MAX, observer, each)
        });
        let (samples, arrays) = (Some(fit.run.samples()), arrays.collect());
        take(&[Group { name: "log_likelihood", samples, arrays, each_row }])
    })
}

/// The predictive draws of the fit's own rows, and then `observed_data`. `warned` hears what
/// [`predict`](super::predict) would say of them.
pub fn predictive_check<T>(
    fit: &Fit,
    seed: Option<u64>,
    warned: &dyn Observer,
    observer: &dyn Observer,
    take: impl TakeGroups<T>,
) -> Result<T, Error> {
    let options = PredictOptions { seed, ..PredictOptions::default() };
    with_predictions(fit, &options, warned, |evaluator| {
        let count = evaluator.quantities.len() - fit.model.outputs.len();
        let (quantities, is_prior) = (&evaluator.quantities[..count], fit.run.manifest.prior);
        let name = if is_prior { "prior_predictive" } else { "posterior_predictive" };
        let drawn = drawn(name, fit, evaluator, quantities, usize::MAX, observer);
        let observed =
            quantities.iter().filter(|one| one.observed.is_some()).flat_map(|quantity| {
                let (numbers, all) = (Numbers::of(quantity), quantity.observed.as_deref());
                let all = all.unwrap_or_default();
                quantity.elements.iter().map(move |&slot| numbers.value(all[slot]))
            });
        let arrays = drawn.arrays.iter().zip(quantities).filter(|(_, one)| one.observed.is_some());
        let (observed, arrays) =
            (observed.collect_vec(), arrays.map(|pair| pair.0.clone()).collect());
        let each_row = Box::new(|take: &mut TakeRow| take(&observed));
        take(&[drawn, Group { name: "observed_data", samples: None, arrays, each_row }])
    })
}

/// What [`predict`](super::predict) draws, as one group. Fewer draws than the fit's make one chain.
pub fn predictions<T>(
    fit: &Fit,
    options: &PredictOptions,
    observer: &dyn Observer,
    take: impl TakeGroups<T>,
) -> Result<T, Error> {
    with_predictions(fit, options, observer, |evaluator| {
        let most = options.draws.unwrap_or(usize::MAX);
        take(&[drawn("predictions", fit, evaluator, &evaluator.quantities, most, observer)])
    })
}

/// The `quantities` are the evaluator's first.
fn drawn<'a>(
    name: &'static str,
    fit: &Fit,
    evaluator: &'a OutcomeEvaluator,
    quantities: &'a [OutcomeArray],
    most: usize,
    observer: &'a dyn Observer,
) -> Group<'a> {
    let numbers = quantities.iter().map(Numbers::of).collect_vec();
    let arrays = quantities.iter().zip(&numbers).map(|(quantity, numbers)| {
        let array = GroupArray::of(&part_of(&quantity.variable, &quantity.elements));
        match &numbers.0 {
            None => GroupArray { categories: quantity.categories.clone(), ..array },
            Some(all) if all.iter().all(|number| number.fract() == 0.0) => array,
            Some(_) => GroupArray { kind: Kind::Real, ..array },
        }
    });
    let arrays = arrays.collect();
    let each_row = Box::new(move |take: &mut TakeRow| {
        evaluator.each_batch(most, observer, |batch| {
            batch.iter().try_for_each(|draw| {
                let owners = (quantities.iter().zip(&numbers))
                    .flat_map(|(one, numbers)| one.elements.iter().map(move |_| numbers));
                take(&owners.zip(&draw.values).map(|(own, &value)| own.value(value)).collect_vec())
            })
        })
    });
    let samples = if most < fit.draw_count() { [1, most] } else { fit.run.samples() };
    Group { name, samples: Some(samples), arrays, each_row }
}

/// The numbers that a quantity's categories spell, if it has any and all do. A position in their
/// place would pass for one of them.
struct Numbers(Option<Vec<f64>>);

impl Numbers {
    fn of(quantity: &OutcomeArray) -> Numbers {
        let number = |label: &String| {
            let is_exact = |number: &f64| number.abs() < 1e15 && number.to_string() == *label;
            label.parse().ok().filter(is_exact)
        };
        Numbers(quantity.categories.as_ref().and_then(|all| all.iter().map(number).collect()))
    }

    fn value(&self, value: f64) -> f64 {
        let number = |all: &Vec<f64>| all.get((value as usize).checked_sub(1)?).copied();
        self.0.as_ref().map_or(value, |all| number(all).unwrap_or(f64::NAN))
    }
}

/// The variable, unless these are only some of its elements. Those lie along one axis, with their
/// subscripts as labels: ArviZ takes no array with holes.
fn part_of(variable: &Variable, elements: &[usize]) -> Variable {
    if elements.len() == variable.elements() {
        return variable.clone();
    }
    let subscripts = |&slot: &usize| {
        let name = Column::at(variable, slot).name();
        name[variable.name.len() + 1..name.len() - 1].to_owned()
    };
    let labels = Some(elements.iter().map(subscripts).collect());
    Variable { axes: vec![Axis { name: None, length: elements.len(), labels }], ..variable.clone() }
}
