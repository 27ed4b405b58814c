//! Log densities, with the guards that let a `dist` assume valid input. A continuous distribution with
//! point masses has its density with respect to Lebesgue plus counting measure: at a point mass, that
//! mass alone.

use super::tails::Tail;
use super::{Form, Limits, Member, Opened};
use crate::check::constraint::{Condition, Constraint, Kind};
use crate::check::formals::Domain;
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::{Diagnostic, Literal};
use crate::model::{ExprId, Measure, Scalar, Stage};

/// How a density treats a value outside the support. An argument outside its domain always adds
/// NaN, in a term of its own so that it can move out of a loop over rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guards {
    /// Like `Added`, but what data alone decides is tested once, at load.
    Checked,
    /// Adds `-inf`. The sum may be NaN, which in a term of the model means the same.
    Added,
    /// Gives exactly `-inf`.
    Selected,
}

#[derive(Clone, Copy)]
pub struct LogDensity {
    pub log: ExprId,
    /// Whether the value lies on a point mass, if the distribution is continuous and has any.
    pub is_mass: Option<ExprId>,
}

impl Checker {
    pub(super) fn density(
        &mut self,
        member: Member,
        value: Operand,
        guards: Guards,
    ) -> Checked<LogDensity> {
        self.within(member.of, |checker| {
            let (LogDensity { log: body, is_mass }, support) = match member.of.form {
                Form::Defined(_) => return checker.defined_density(member, value, guards),
                Form::Truncated => {
                    let limits = checker.limits(member);
                    let whole = checker.density(member.inner(), value, guards)?;
                    let mass = checker.mass_within(member.inner(), limits)?;
                    let log = checker.helper("_renormalised", &[whole.log, mass])?;
                    (LogDensity { log, ..whole }, checker.limit_conditions(limits, value))
                }
                Form::Censored => {
                    let limits = checker.limits(member);
                    let density = checker.censored_density(member.inner(), limits, value)?;
                    (density, checker.limit_conditions(limits, value))
                }
                Form::Flagged => (checker.flagged_density(member, value)?, Vec::new()),
                Form::Weighted => (checker.weighted_density(member, value, guards)?, Vec::new()),
                Form::ZeroInflated => (checker.inflated_density(member, value)?, Vec::new()),
                Form::Mixture => {
                    let each = |checker: &mut Self, one: Member| {
                        checker.density(one, value, Guards::Selected)
                    };
                    (checker.mixture(member, each)?, Vec::new())
                }
            };
            let domain = checker.combinator_domain(member)?;
            let body = checker.guard_domain(body, domain, guards);
            let is_mass = is_mass.map(|is_mass| {
                let inside = support.iter().map(|condition| condition.holds);
                checker.conjunction(&Vec::from_iter(inside.chain([is_mass])))
            });
            let log = checker.guard_support(support, value, guards, |_| Ok(body))?;
            if guards == Guards::Checked
                && !matches!(member.of.form, Form::Truncated | Form::Weighted)
            {
                checker.check_possible(member, value)?;
            }
            Ok(LogDensity { log, is_mass })
        })
    }

    fn defined_density(
        &mut self,
        member: Member,
        value: Operand,
        guards: Guards,
    ) -> Checked<LogDensity> {
        let opened = self.open(member, value)?;
        let support = self.support_conditions(&opened)?;
        let zero = self.real(0.0);
        // Arguments are tested first, since a bad one can make any value look impossible.
        let penalty = self.guard_domain(zero, opened.domain, guards);
        let block = &member.of.definition().body;
        let earlier = self.model.observations.len();
        let body = self
            .guard_support(support, opened.value, guards, |checker| checker.scalar_block(block))?;
        let is_mass = self.inherited_masses(opened.value.id, earlier);
        Ok(LogDensity { log: self.plus(body, penalty), is_mass })
    }

    /// A `dist` that takes the `logpdf` of its own value has the point masses of that distribution.
    fn inherited_masses(&mut self, value: ExprId, earlier: usize) -> Option<ExprId> {
        let is_outside = |id| self.known.loops.of(id).iter().all(|over| self.loops.contains(over));
        let masses = self.model.observations[earlier..].iter().filter(|taken| taken.value == value);
        let masses = masses.filter_map(|taken| match taken.measure {
            Measure::Mixed(is_mass) if is_outside(is_mass) => Some(is_mass),
            _ => None,
        });
        let mut masses: Vec<_> = masses.collect();
        masses.iter_mut().for_each(|is_mass| *is_mass = self.any(*is_mass, None));
        self.disjunction(masses)
    }

    fn disjunction(&mut self, items: impl IntoIterator<Item = ExprId>) -> Option<ExprId> {
        items.into_iter().reduce(|any, item| self.apply(Scalar::Or, &[any, item]))
    }

    fn inflated_density(&mut self, member: Member, value: Operand) -> Checked<LogDensity> {
        let chance = self.probability(member, 0).id;
        let rest = self.density(member.inner(), value, Guards::Selected)?;
        let arguments = [value.id, chance, rest.log];
        if member.of.value_kind().is_int() {
            let log = self.helper("_with_zero_mass", &arguments)?;
            return Ok(LogDensity { log, is_mass: None });
        }
        let mut log = self.helper("_hurdle", &arguments)?;
        if let Some(is_mass) = rest.is_mass {
            let both = self.helper("_with_zero_mass", &arguments)?;
            log = self.select(is_mass, both, log);
        }
        let is_zero = self.apply_number(value.id, Scalar::Equal, 0.0);
        Ok(LogDensity { log, is_mass: self.disjunction(rest.is_mass.into_iter().chain([is_zero])) })
    }

    /// log Σ weight × exp(`each`), over the components.
    pub(super) fn mixture(
        &mut self,
        member: Member,
        each: impl FnOnce(&mut Self, Member) -> Checked<LogDensity>,
    ) -> Checked<LogDensity> {
        let (found, over) = self.each_component(member, |checker, component| {
            let weight = checker.probability(Member { of: member.of, ..component }, 0).id;
            let LogDensity { log, is_mass } = each(checker, component)?;
            Ok((checker.helper("_weighted", &[weight, log])?, is_mass, weight))
        });
        let (term, mut is_mass, weight) = found?;
        let mut terms = self.comprehension(over, term);
        if let Some(mut own) = is_mass.filter(|&own| self.known.reads(own, over)) {
            // A component that the data rules out brings no point mass.
            if self.stage(weight) <= Stage::Data {
                own = self.apply(Scalar::And, &[own, weight]);
            }
            let each = self.comprehension(over, own);
            terms = self.helper("_masses_first", &[terms, each])?;
            is_mass = Some(self.any(each, None));
        }
        let everything = self.int(0);
        Ok(LogDensity { log: self.helper("_logsumexp_along", &[terms, everything])?, is_mass })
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

    pub fn limit_conditions(&mut self, limits: Limits, value: Operand) -> Vec<Condition> {
        let conditions = self.bound_conditions(limits, value, &self.value_subject(value));
        self.for_distribution(conditions)
    }

    pub fn value_subject(&self, value: Operand) -> String {
        self.quoted(value.span, "the value")
    }

    fn for_distribution(&self, mut conditions: Vec<Condition>) -> Vec<Condition> {
        let ending = format!(" under `{}`", self.callee());
        conditions.iter_mut().for_each(|condition| condition.message += &ending);
        conditions
    }

    fn censored_density(
        &mut self,
        inner: Member,
        limits: Limits,
        value: Operand,
    ) -> Checked<LogDensity> {
        let LogDensity { log: mut body, is_mass } = self.density(inner, value, Guards::Selected)?;
        let mut at_both = Vec::new();
        for (bound, tail) in [(limits.lower, Tail::AT_MOST), (limits.upper, Tail::AT_LEAST)] {
            let Some(bound) = bound else { continue };
            let at_bound = self.apply(Scalar::Equal, &[value.id, bound.id]);
            let mass =
                self.in_branch(at_bound, true, |checker| checker.tail(inner, bound, tail))?;
            body = self.select(at_bound, mass, body);
            at_both.push(at_bound);
        }
        if let [_, _] = at_both[..] {
            let (certain, zero) = (self.conjunction(&at_both), self.real(0.0));
            body = self.select(certain, zero, body);
        }
        if inner.of.value_kind().is_int() {
            return Ok(LogDensity { log: body, is_mass: None });
        }
        Ok(LogDensity { log: body, is_mass: self.disjunction(at_both.into_iter().chain(is_mass)) })
    }

    pub fn check_condition(&mut self, code: &'static str, condition: Condition) {
        let label = if code == "data::support" { "impossible here" } else { "out of range" };
        let error = Diagnostic::error(code, condition.message).label(condition.span, label);
        self.add_check(condition.holds, error, condition.values);
    }

    /// Whether all the conditions hold that are not left to a check at load.
    fn remaining(&mut self, conditions: Vec<Condition>, code: Literal, guards: Guards) -> ExprId {
        let mut tests = Vec::new();
        for condition in conditions {
            if guards == Guards::Checked && self.stage(condition.holds) <= Stage::Data {
                self.check_condition(code, condition);
            } else if !condition.only_at_load {
                tests.push(self.all(condition.holds));
            }
        }
        self.conjunction(&tests)
    }

    pub fn guard_domain(&mut self, body: ExprId, domain: Domain, guards: Guards) -> ExprId {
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
