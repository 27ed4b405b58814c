//! Finds priors that are written out by hand, such as `target += -tau * sum((a[i] - a[j])^2) / 2`.

use rustc_hash::FxHashMap as Map;

use super::{LocationScale, Monomial, Spread};
use crate::model::{
    Enclosing, ExprId, Measure, Model, Observation, Op, Reduction, Scalar, Size, Stage,
};

/// A shared expression is looked at once for each use, so the search of a term is cut off here.
const MOST_STEPS: usize = 200;

pub fn in_targets(model: &Model) -> Vec<LocationScale> {
    let densities = model.observations.iter().filter(|taken| taken.measure == Measure::Density);
    let densities = densities.map(|taken| (taken.result, taken)).collect();
    let terms = model.terms.iter().enumerate().filter(|(_, term)| term.tilde.is_none());
    let priors = terms.flat_map(|(place, term)| {
        let (within, shape) = (term.within.clone(), model[term.value].shape.clone());
        let mut search = Search { model, densities: &densities, term: place, steps: 0 };
        search.addend(term.value, Context { within, shape, weight: Monomial::ONE })
    });
    priors.collect()
}

struct Search<'a> {
    model: &'a Model,
    densities: &'a Map<ExprId, &'a Observation>,
    term: usize,
    steps: usize,
}

/// How an expression enters the log density: over which loops and elements, and times what.
#[derive(Clone)]
struct Context {
    within: Vec<Enclosing>,
    shape: Vec<Size>,
    weight: Monomial,
}

impl Context {
    fn times(&self, factor: ExprId, power: i32) -> Context {
        Context { weight: self.weight.clone().times(factor, power), ..self.clone() }
    }
}

impl Search<'_> {
    fn addend(&mut self, id: ExprId, mut context: Context) -> Vec<LocationScale> {
        let model = self.model;
        self.steps += 1;
        if model[id].stage != Stage::Parameter || self.steps > MOST_STEPS {
            return Vec::new();
        }
        if let Some(taken) = self.densities.get(&id) {
            return Vec::from_iter(LocationScale::of(model, self.term, &context.within, taken));
        }
        let is_weight_scalar = context.weight.factors().all(|id| model[id].shape.is_empty());
        let is_two = |id: ExprId| [Op::Int(2), Op::Real(2f64.to_bits())].contains(&model[id].op);
        match &model[id].op {
            // Only the size of a precision is used, so signs are not followed.
            Op::Apply(Scalar::Add | Scalar::Subtract | Scalar::Negate, sides) => {
                sides.iter().flat_map(|&side| self.addend(side, context.clone())).collect()
            }
            Op::Apply(Scalar::Power, sides) if is_two(sides[1]) => self.square(sides[0], context),
            Op::Apply(Scalar::Multiply, sides) if sides[0] == sides[1] => {
                self.square(sides[0], context)
            }
            Op::Apply(Scalar::Multiply, sides) => {
                let [left, right] =
                    [0, 1].map(|at| self.addend(sides[at], context.times(sides[1 - at], 1)));
                let rank = |found: &[LocationScale]| {
                    found.iter().map(|one| model[one.value].shape.len()).max()
                };
                if rank(&left) > rank(&right) { left } else { right }
            }
            Op::Apply(Scalar::Divide, sides) => self.addend(sides[0], context.times(sides[1], -1)),
            &Op::Product(a, b) if a == b && model[a].shape.len() == 1 && is_weight_scalar => {
                self.square(a, Context { shape: model[a].shape.clone(), ..context })
            }
            &Op::Reduce { reduction: Reduction::Sum, array, .. } if is_weight_scalar => {
                self.addend(array, Context { shape: model[array].shape.clone(), ..context })
            }
            &Op::Comprehension { over, body } if is_weight_scalar => {
                context.within.push(Enclosing::Loop(over));
                self.addend(body, Context { shape: model[body].shape.clone(), ..context })
            }
            _ => Vec::new(),
        }
    }

    fn square(&self, mut residual: ExprId, mut context: Context) -> Vec<LocationScale> {
        let model = self.model;
        // Any scale is taken out, as in `((x - mu) / s)^2`.
        while !is_linear(model, residual) {
            let (inner, scale, power) = match &model[residual].op {
                Op::Apply(Scalar::Divide, sides) => (sides[0], sides[1], -2),
                Op::Apply(Scalar::Multiply, sides) => {
                    let at = usize::from(is_linear(model, sides[1]));
                    (sides[at], sides[1 - at], 2)
                }
                _ => return Vec::new(),
            };
            (residual, context) = (inner, context.times(scale, power));
        }
        let Context { within, shape, weight } = context;
        let spread = Spread::Precision(Monomial { coefficient: 2.0, ..weight });
        let (term, value) = (self.term, residual);
        vec![LocationScale {
            term,
            within,
            shape,
            value,
            is_logarithmic: false,
            location: None,
            spread,
        }]
    }
}

/// Whether it is made of unbounded parameters by sums and subscripts, and of no observations.
fn is_linear(model: &Model, residual: ExprId) -> bool {
    let varies = |id: &ExprId| model[*id].stage > Stage::Data;
    let is_step = |id: ExprId| match &model[id].op {
        Op::Param(param) => model[*param].log_jacobian.is_none(),
        Op::Apply(Scalar::Add | Scalar::Subtract | Scalar::Negate, _) => true,
        Op::Apply(Scalar::Multiply, sides) => !sides.iter().all(varies),
        Op::Apply(Scalar::Divide, sides) => !varies(&sides[1]),
        Op::Reduce { reduction, .. } => *reduction == Reduction::Sum,
        Op::Index { .. } | Op::Comprehension { .. } | Op::Concat(_) | Op::Stack(_) => true,
        _ => false,
    };
    varies(&residual)
        && model.ingredients([residual]).iter().filter(varies).all(is_step)
        && !model.holds_data(residual)
}
