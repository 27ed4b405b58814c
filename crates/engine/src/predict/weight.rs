//! How each observation enters the log likelihood: its weight, and whether what is weighed is a
//! density or a probability. Scores compare only where both agree.

use std::cell::LazyCell;

use forge_compiler::ir::{Map, Set};
use forge_compiler::lower::Placed;
use forge_front::model::{Element, Expr, ExprId, Measure, Model, Observation, Op, Scalar, Stage};

use super::Fit;
use super::evaluation::Program;
use super::outcome::Outcome;
use super::role::{Role, roles};
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    /// Single precision, so that two ways to compute one weight agree. A masked row has 0.
    pub factor: f32,
    pub is_probability: bool,
}

/// For each of `outcomes`, the weight of each element that is observed.
pub fn weights(fit: &Fit, model: &Model, outcomes: &[Outcome]) -> Result<Vec<Vec<Weight>>, Error> {
    let mut weigher = Weigher::new(model);
    let mut arrays = Vec::new();
    for outcome in outcomes {
        for only_probabilities in [false, true] {
            let mut weighed = outcome.clone();
            for Placed { value, .. } in &mut weighed.values.parts {
                *value = weigher.weight(*value, only_probabilities);
            }
            arrays.push(weighed);
        }
    }
    let program = Program::new(weigher.model, arrays, Vec::new())?;
    let evaluation = program.start(fit, &fit.dataset, 0)?;
    let mut found = Vec::new();
    evaluation.each_batch(1, |batch| {
        let mut rest = &batch[0].values[..];
        for pair in evaluation.quantities.chunks(2) {
            let (all, of_probabilities);
            (all, rest) = rest.split_at(pair[0].elements.len());
            (of_probabilities, rest) = rest.split_at(all.len());
            // A density times a probability, as under competing risks, is a density.
            let weight = |(&all, &part): (&f64, &f64)| {
                let is_probability = all == part;
                Weight {
                    factor: if is_probability { all } else { all - part } as f32,
                    is_probability,
                }
            };
            found.push(all.iter().zip(of_probabilities).map(weight).collect());
        }
        Ok(())
    })?;
    Ok(found)
}

/// The densities and tails of one value that a user's `dist` is made of. It may weigh them, or
/// choose between them.
fn wrapped<'m>(model: &'m Model, outer: &Observation) -> Option<Vec<&'m Observation>> {
    let is_inside = |inner: &&Observation| {
        let mut calls = model.calls_from(inner.origin.call);
        calls.any(|call| model[call].site.span == outer.distribution.span)
    };
    let beneath = LazyCell::new(|| Set::from_iter(model.reached([outer.result])));
    let inner = model.observations.iter().filter(is_inside);
    let inner: Vec<_> = inner.filter(|one| beneath.contains(&one.result)).collect();
    let mut densities = inner.iter().filter(|one| one.measure != Measure::Tail);
    let density = densities.next().filter(|_| densities.next().is_none())?;
    let is_alike = (density.measure, density.event_rank) == (outer.measure, outer.event_rank);
    let is_of_one_value = inner.iter().all(|one| one.value == density.value);
    (is_alike && is_of_one_value && outer.distribution.inner.is_none()).then_some(inner)
}

struct Weigher {
    /// It gains the expressions for the weights.
    model: Model,
    measures: Map<ExprId, Measure>,
    /// The expressions that a density or probability of data goes into.
    carriers: Set<ExprId>,
}

impl Weigher {
    fn new(model: &Model) -> Self {
        let taken = roles(model).into_iter().flat_map(|(_, role)| match role {
            Role::Likelihood(taken) => taken,
            _ => Vec::new(),
        });
        let taken = taken.flat_map(|taken| wrapped(model, taken).unwrap_or(vec![taken]));
        let measures: Map<_, _> = taken.map(|taken| (taken.result, taken.measure)).collect();
        let mut carriers = Set::from_iter(measures.keys().copied());
        for id in (0..model.exprs.len()).map(ExprId) {
            if model.operands(&model[id].op).iter().any(|operand| carriers.contains(operand)) {
                carriers.insert(id);
            }
        }
        Self { model: model.clone(), measures, carriers }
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
                        false => self.push(Op::Real(0), None),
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
        self.push(op, Some(id))
    }

    /// For a density that is taken, or for what combines several, as a mixture written by hand does.
    fn is_probability(&mut self, id: ExprId) -> Op {
        let measures: Vec<Measure> = match self.measures.get(&id) {
            Some(&Measure::Mixed(is_mass)) => return Op::Apply(Scalar::ToReal, vec![is_mass]),
            Some(&measure) => vec![measure],
            None => {
                let beneath = self.model.reached([id]);
                beneath.iter().filter_map(|id| self.measures.get(id).copied()).collect()
            }
        };
        self.flag(
            measures.iter().all(|measure| matches!(measure, Measure::Mass | Measure::Tail)),
            id,
        )
    }

    /// 1 or 0 in every element.
    fn flag(&mut self, is_set: bool, like: ExprId) -> Op {
        let op = Op::Int(is_set.into());
        let number =
            Expr { op, element: Element::Int, shape: Vec::new(), ..self.model[like].clone() };
        self.model.exprs.push(number);
        Op::Apply(Scalar::ToReal, vec![ExprId(self.model.exprs.len() - 1)])
    }

    /// A real with the shape of `like`, or a scalar.
    fn push(&mut self, op: Op, like: Option<ExprId>) -> ExprId {
        let shape = like.map_or(Vec::new(), |like| self.model[like].shape.clone());
        let Expr { stage, origin, .. } = self.model[like.unwrap_or(ExprId(0))];
        self.model.exprs.push(Expr { op, element: Element::Real, shape, stage, origin });
        ExprId(self.model.exprs.len() - 1)
    }
}
