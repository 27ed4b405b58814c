//! Log densities, with the guards that let a `dist` assume valid input.

use super::tails::Tail;
use super::{Defined, Distribution, Form, Limits, Opened};
use crate::check::constraint::{Condition, Constraint, Kind};
use crate::check::formals::Domain;
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Scalar, Stage};

/// How a density treats a value outside the support. An argument outside its domain always adds
/// NaN, in a term of its own so that it can move out of a loop over rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::check) enum Guards {
    /// Like `Added`, but what data alone decides is tested once, at load.
    Checked,
    /// Adds `-inf`. The sum may be NaN, which in a term of the model means the same.
    Added,
    /// Gives exactly `-inf`.
    Selected,
}

impl Checker {
    pub(super) fn density(
        &mut self,
        distribution: &Distribution,
        value: Operand,
        position: &[ExprId],
        guards: Guards,
    ) -> Checked<ExprId> {
        self.within(distribution, |checker| {
            let (body, support) = match &distribution.form {
                Form::Defined(defined) => {
                    return checker.defined_density(defined, value, position, guards);
                }
                Form::Truncated(inner, limits) => {
                    let limits = checker.limits_at(*limits, position);
                    let body = checker.density(inner, value, position, guards)?;
                    let mass = checker.mass_within(inner, limits, position)?;
                    (
                        checker.helper("_renormalised", &[body, mass])?,
                        checker.limit_conditions(limits, value),
                    )
                }
                Form::Censored(inner, limits) => {
                    let limits = checker.limits_at(*limits, position);
                    let body = checker.censored_density(inner, limits, value, position)?;
                    (body, checker.limit_conditions(limits, value))
                }
                Form::ZeroInflated(inner, chance) => {
                    let chance = checker.element(chance.id, 0, position);
                    let rest = checker.density(inner, value, position, Guards::Selected)?;
                    let name = if inner.value_kind().is_int() {
                        "_zero_inflated_count"
                    } else {
                        "_hurdle"
                    };
                    (checker.helper(name, &[value.id, chance, rest])?, Vec::new())
                }
                Form::Mixture(inner, weights) => {
                    let body = checker.mixed(*weights, position, |checker, position| {
                        checker.density(inner, value, position, Guards::Selected)
                    });
                    (body?, Vec::new())
                }
            };
            let domain = checker.combinator_domain(distribution, position)?;
            let body = checker.guard_domain(body, domain, guards);
            let body = checker.guard_support(support, value, guards, |_| Ok(body))?;
            if guards == Guards::Checked && !matches!(distribution.form, Form::Truncated(..)) {
                checker.require_possible(distribution, value, position)?;
            }
            Ok(body)
        })
    }

    fn defined_density(
        &mut self,
        defined: &Defined,
        value: Operand,
        position: &[ExprId],
        guards: Guards,
    ) -> Checked<ExprId> {
        let opened = self.open(defined, value, position)?;
        let support = self.support_conditions(&opened)?;
        let zero = self.real(0.0);
        // Arguments are tested first, since a bad one can make any value look impossible.
        let penalty = self.guard_domain(zero, opened.domain, guards);
        let block = &defined.function.definition.body;
        let body = self
            .guard_support(support, opened.value, guards, |checker| checker.scalar_block(block))?;
        Ok(self.plus(body, penalty))
    }

    pub(super) fn support_conditions(&mut self, opened: &Opened) -> Checked<Vec<Condition>> {
        let Opened { support, value, .. } = *opened;
        let subject = self.value_subject(value);
        let mut conditions = self.conditions(&support, value, &subject)?;
        let is_finite = |bound: Option<Operand>| {
            bound.and_then(|bound| self.literal(bound.id)).is_some_and(f64::is_finite)
        };
        let unbounded = match support.kind {
            Kind::Real | Kind::Number => !is_finite(support.lower) || !is_finite(support.upper),
            kind => matches!(kind, Kind::Ordered | Kind::PositiveOrdered),
        };
        if unbounded {
            conditions.extend(self.conditions(&Constraint::of(Kind::Finite), value, &subject)?);
        }
        Ok(self.for_distribution(conditions))
    }

    pub(super) fn limit_conditions(&mut self, limits: Limits, value: Operand) -> Vec<Condition> {
        let conditions =
            self.bound_conditions(limits.lower, limits.upper, value, &self.value_subject(value));
        self.for_distribution(conditions)
    }

    pub(super) fn value_subject(&self, value: Operand) -> String {
        self.quoted(value.span, "the value")
    }

    fn for_distribution(&self, mut conditions: Vec<Condition>) -> Vec<Condition> {
        let ending = format!(" under `{}`", self.callee());
        conditions.iter_mut().for_each(|condition| condition.message += &ending);
        conditions
    }

    fn censored_density(
        &mut self,
        inner: &Distribution,
        limits: Limits,
        value: Operand,
        position: &[ExprId],
    ) -> Checked<ExprId> {
        let mut body = self.density(inner, value, position, Guards::Selected)?;
        let mut at_both = Vec::new();
        for (bound, tail) in [(limits.lower, Tail::AT_MOST), (limits.upper, Tail::AT_LEAST)] {
            let Some(bound) = bound else { continue };
            let at_bound = self.apply(Scalar::Equal, &[value.id, bound.id]);
            let mass = self
                .in_branch(at_bound, true, |checker| checker.tail(inner, bound, tail, position))?;
            body = self.select(at_bound, mass, body);
            at_both.push(at_bound);
        }
        if let [_, _] = at_both[..] {
            let (certain, zero) = (self.conjunction(&at_both), self.real(0.0));
            body = self.select(certain, zero, body);
        }
        Ok(body)
    }

    pub(in crate::check) fn require_condition(&mut self, code: &'static str, condition: Condition) {
        let label = if code == "data::support" { "impossible here" } else { "out of range" };
        let error = Diagnostic::error(code, condition.message).label(condition.span, label);
        self.require(condition.holds, error, condition.values);
    }

    /// Whether all the conditions hold that are not left to a check at load.
    fn remaining(
        &mut self,
        conditions: Vec<Condition>,
        code: &'static str,
        guards: Guards,
    ) -> ExprId {
        let mut tests = Vec::new();
        for condition in conditions {
            if guards == Guards::Checked && self.stage(condition.holds) <= Stage::Data {
                self.require_condition(code, condition);
            } else if !condition.only_at_load {
                tests.push(self.all(condition.holds));
            }
        }
        self.conjunction(&tests)
    }

    pub(in crate::check) fn guard_domain(
        &mut self,
        body: ExprId,
        domain: Domain,
        guards: Guards,
    ) -> ExprId {
        let mut total = self.real(0.0);
        for conditions in domain {
            let valid = self.remaining(conditions, "data::domain", guards);
            let penalty = self.penalty(valid, f64::NAN);
            total = self.plus(total, penalty);
        }
        self.plus(body, total)
    }

    fn guard_support(
        &mut self,
        conditions: Vec<Condition>,
        value: Operand,
        guards: Guards,
        body: impl FnOnce(&mut Self) -> Checked<ExprId>,
    ) -> Checked<ExprId> {
        let inside = self.remaining(conditions, "data::support", guards);
        let body = self.in_branch(inside, true, body)?;
        if guards != Guards::Selected {
            let penalty = self.penalty(inside, f64::NEG_INFINITY);
            return Ok(self.plus(body, penalty));
        }
        let mut outside = self.real(f64::NEG_INFINITY);
        if !self.is_int(value.id) {
            let numbers = self.apply(Scalar::Equal, &[value.id, value.id]);
            let is_number = self.all(numbers);
            outside = self.select_or(is_number, outside, f64::NAN);
        }
        Ok(self.select(inside, body, outside))
    }

    fn penalty(&mut self, fine: ExprId, otherwise: f64) -> ExprId {
        let zero = self.real(0.0);
        self.select_or(fine, zero, otherwise)
    }

    /// A sum that leaves out a literal zero.
    fn plus(&mut self, left: ExprId, right: ExprId) -> ExprId {
        match (self.literal(left), self.literal(right)) {
            (_, Some(0.0)) => left,
            (Some(0.0), _) => right,
            _ => self.apply(Scalar::Add, &[left, right]),
        }
    }
}
