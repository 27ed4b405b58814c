//! How each observation enters the log likelihood: its weight, and whether what is weighed is a
//! density or a probability. Scores compare only where both agree.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap as Map, FxHashSet as Set};

use super::Outcome;
use crate::model::{Element, ExprId, Measure, Model, Observation, Op, Placed, Scalar, Stage};
use crate::role::Roles;

pub struct Weights {
    /// It has gained the expressions for the weights.
    pub model: Model,
    /// Two for each outcome: the whole weight of each element, and the part that is on probabilities.
    pub arrays: Vec<Outcome>,
}

/// `outcomes` are pointwise log likelihoods.
pub fn weights(roles: &Roles, outcomes: &[Outcome]) -> Weights {
    let (mut weigher, mut arrays) = (Weigher::new(roles), Vec::new());
    for outcome in outcomes {
        for only_probabilities in [false, true] {
            let mut weighed = outcome.clone();
            for Placed { value, .. } in &mut weighed.values.parts {
                *value = weigher.weight(*value, only_probabilities);
            }
            arrays.push(weighed);
        }
    }
    Weights { model: weigher.model, arrays }
}

/// The densities and tails of one value that a user's `dist` is made of. It may weigh them, or
/// choose between them.
fn wrapped<'m>(model: &'m Model, outer: &Observation) -> Option<Vec<&'m Observation>> {
    let is_inside = |inner: &&Observation| {
        let mut calls = model.calls_from(inner.origin.call);
        calls.any(|call| model[call].site.span == outer.distribution.span)
    };
    let beneath = LazyCell::new(|| model.dependencies([outer.result]));
    let inner = model.observations.iter().filter(is_inside);
    let inner: Vec<_> = inner.filter(|one| beneath.contains(one.result)).collect();
    let mut densities = inner.iter().filter(|one| one.measure != Measure::Tail);
    let density = densities.next().filter(|_| densities.next().is_none())?;
    let is_alike = (density.measure, density.event_rank) == (outer.measure, outer.event_rank);
    let is_of_one_value = inner.iter().all(|one| one.value == density.value);
    (is_alike && is_of_one_value && outer.distribution.inner.is_none()).then_some(inner)
}

struct Weigher {
    model: Model,
    measures: Map<ExprId, Measure>,
    /// Of the densities that are `weighted`.
    factors: Map<ExprId, ExprId>,
    /// The expressions that a density or probability of data goes into.
    carriers: Set<ExprId>,
}

impl Weigher {
    fn new(roles: &Roles) -> Self {
        let model = roles.model;
        let taken =
            roles.likelihoods().flat_map(|taken| wrapped(model, taken).unwrap_or(vec![taken]));
        let measures: Map<_, _> = taken.map(|taken| (taken.result, taken.measure)).collect();
        let carriers = model.in_terms().downstream_of(|id| measures.contains_key(&id));
        let factor = |taken: &Observation| Some((taken.result, taken.distribution.weight()?));
        let factors = model.observations.iter().filter_map(factor).collect();
        Self { model: model.clone(), measures, factors, carriers }
    }

    /// The sum of the factors on the log densities and log probabilities in `id`, with its shape.
    fn weight(&mut self, id: ExprId, only_probabilities: bool) -> ExprId {
        let carries = |id: &ExprId| self.carriers.contains(id);
        let is_written =
            !self.measures.contains_key(&id) && self.model.built_in_around(id).is_none();
        let op = match self.model[id].op.clone() {
            // A branch that takes no density is a mask, or else a probability written by hand.
            _ if !carries(&id) => self.flag(self.model[id].stage > Stage::Data, id),
            Op::Apply(
                scalar @ (Scalar::Multiply | Scalar::Divide | Scalar::Negate),
                mut operands,
            ) if is_written && operands.iter().filter(|id| carries(id)).count() == 1 => {
                let at = operands.iter().position(carries).expect("one operand carries");
                operands[at] = self.weight(operands[at], only_probabilities);
                Op::Apply(scalar, operands)
            }
            Op::Apply(scalar @ (Scalar::Add | Scalar::Subtract), operands) if is_written => {
                let weights =
                    operands.iter().map(|&operand| match self.carriers.contains(&operand) {
                        true => self.weight(operand, only_probabilities),
                        false => self.model.push(Op::Real(0), Element::Real, Vec::new(), id),
                    });
                Op::Apply(scalar, weights.collect())
            }
            Op::Comprehension { over, body } if !self.measures.contains_key(&id) => {
                Op::Comprehension { over, body: self.weight(body, only_probabilities) }
            }
            Op::If { condition, then, otherwise } if is_written => Op::If {
                condition,
                then: self.weight(then, only_probabilities),
                otherwise: self.weight(otherwise, only_probabilities),
            },
            _ if !only_probabilities => self.flag(true, id),
            _ => self.is_probability(id),
        };
        let shape = self.model[id].shape.clone();
        let weight = self.model.push(op, Element::Real, shape.clone(), id);
        let Some(&factor) = self.factors.get(&id) else { return weight };
        self.model.push(Op::Apply(Scalar::Multiply, vec![weight, factor]), Element::Real, shape, id)
    }

    /// For a density that is taken, or for what combines several, as a mixture written by hand does.
    fn is_probability(&mut self, id: ExprId) -> Op {
        let measures: Vec<Measure> = match self.measures.get(&id) {
            Some(&Measure::Mixed(is_mass)) => return Op::Apply(Scalar::ToReal, vec![is_mass]),
            Some(&measure) => vec![measure],
            None => {
                let beneath = self.model.dependencies([id]);
                beneath.iter().filter_map(|id| self.measures.get(&id).copied()).collect()
            }
        };
        let is_probability = |measure: &Measure| matches!(measure, Measure::Mass | Measure::Tail);
        self.flag(measures.iter().all(is_probability), id)
    }

    /// 1 or 0 in every element.
    fn flag(&mut self, is_set: bool, like: ExprId) -> Op {
        let number = self.model.push(Op::Int(is_set.into()), Element::Int, Vec::new(), like);
        Op::Apply(Scalar::ToReal, vec![number])
    }
}
