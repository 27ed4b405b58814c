//! Which of a model's statements are its prior, and which its likelihood.

use super::graph::{data_among, ingredients};
use crate::ir::Map;
use crate::model::{Enclosing, Expr, ExprId, Model, Observation, Op, Scalar, Stage, Term, search};

pub enum Role<'m> {
    /// It concerns the parameters alone. These are what it gives a density to.
    Prior(Vec<ExprId>),
    /// It takes densities or probabilities of data, at least one.
    Likelihood(Vec<&'m Observation>),
    /// It adds a number that no parameter changes.
    Constant,
    /// A clause that says why.
    Unclear(&'static str),
}

/// What to do about a statement whose role is unclear.
pub const CLARIFY: &str = "write a likelihood as `DATA ~ …` or with `logpdf(…, DATA)`, and a prior \
                           as `PARAMETERS ~ …`, each in a statement of its own";

pub const NORMALISES: &str = "it seems to normalise another statement, as `truncated` would";

/// Each term, with its role.
pub fn roles(model: &Model) -> Vec<(&Term, Role<'_>)> {
    // A `dist` that is defined by `logpdf` may share its result, and the outer use stands first.
    let results = model.observations.iter().rev().map(|taken| (taken.result, taken)).collect();
    let reader = Reader { model, results };
    model.terms.iter().map(|term| (term, reader.role(term.value, &term.within))).collect()
}

struct Reader<'m> {
    model: &'m Model,
    results: Map<ExprId, &'m Observation>,
}

impl<'m> Reader<'m> {
    fn role(&self, value: ExprId, within: &[Enclosing]) -> Role<'m> {
        let (model, is_taken) = (self.model, |id: &ExprId| self.results.contains_key(id));
        let around = search([value], |id| if is_taken(&id) { vec![] } else { model.inputs(id) });
        let taken = around.iter().filter_map(|id| self.results.get(id).copied());
        let (of_data, of_parameters): (Vec<_>, Vec<_>) =
            taken.partition(|taken| model[taken.value].stage <= Stage::Data);

        if of_parameters.iter().any(|taken| self.holds_data(taken.value)) {
            return Role::Unclear("its value is made of both data and parameters");
        }
        let is_zero =
            |taken: &&Observation| matches!(model[taken.value].op, Op::Int(0) | Op::Real(0));
        if of_data.iter().any(is_zero) {
            return Role::Unclear("its 0 may be an observation or a constraint");
        }
        if !of_data.is_empty() {
            if !of_parameters.is_empty() || self.adds_other_roles(value, within) {
                return Role::Unclear("it adds a density of data to something else");
            }
            let is_lone = |taken: &&Observation| {
                let Expr { op, shape, stage, .. } = &model[taken.value];
                shape.is_empty()
                    && taken.result != value
                    && (*stage == Stage::Constant || matches!(op, Op::Data(_)))
            };
            if of_data.iter().all(is_lone) {
                return Role::Unclear(NORMALISES);
            }
            return Role::Likelihood(of_data);
        }

        let controls = model.reached(model.controls(within));
        if controls.iter().chain([&value]).all(|&id| model[id].stage <= Stage::Data) {
            return Role::Constant;
        }
        let is_chosen_by_data =
            of_parameters.is_empty() && !data_among(model, &controls).is_empty();
        if is_chosen_by_data || !data_among(model, &around).is_empty() {
            return Role::Unclear("it reads data, but takes no `logpdf` of it");
        }
        Role::Prior(match of_parameters[..] {
            [] => vec![value],
            _ => of_parameters.iter().map(|taken| taken.value).collect(),
        })
    }

    /// A summary such as `sd(x)` only sets a scale, and does not count.
    fn holds_data(&self, value: ExprId) -> bool {
        let model = self.model;
        let is_summary = |id: ExprId| {
            matches!(model[id].op, Op::Reduce { .. }) && model[id].stage <= Stage::Data
        };
        !data_among(model, &ingredients(model, [value], |id| !is_summary(id))).is_empty()
    }

    /// Whether a total over the whole data has a part that is no likelihood.
    fn adds_other_roles(&self, value: ExprId, within: &[Enclosing]) -> bool {
        let expr = &self.model[value];
        let Op::Apply(Scalar::Add | Scalar::Subtract, sides) = &expr.op else { return false };
        let is_other = |&side: &ExprId| {
            !matches!(
                self.role(side, within),
                Role::Likelihood(_) | Role::Constant | Role::Unclear(NORMALISES)
            )
        };
        let is_total = expr.shape.is_empty()
            && within.iter().all(|level| matches!(level, Enclosing::Branch(..)));
        is_total
            && self.model.built_in_around(value).is_none()
            && !self.results.contains_key(&value)
            && sides.iter().any(is_other)
    }
}
