//! Priors. One on a parameter's own line is that parameter's whole distribution, so where the type
//! truncates it, it is renormalised: divided by the mass that is left. A constant mass is left out.

use std::f64::consts::TAU;

use rustc_hash::FxHashSet;

use super::{Distribution, Form, Limits};
use crate::check::call::clause;
use crate::check::constraint::{Constraint, Kind};
use crate::check::shapes::is_one;
use crate::check::{Checked, Checker, Operand, library};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Measure, Model, Op, Scalar, Stage};

/// The built-in distributions of `mu + sigma * z`, where `z` is symmetric about 0.
const SYMMETRIC: [&str; 5] = ["normal", "student_t", "cauchy", "laplace", "logistic"];
/// Those where it is not.
const SKEWED: [&str; 2] = ["gumbel", "skew_normal"];

impl Distribution {
    fn is_built_in(&self, names: &[&str]) -> bool {
        self.is_in_library() && self.inner.is_none() && names.contains(&self.name.as_str())
    }

    /// Whether the elements along the last axis are independent, with one distribution.
    fn is_exchangeable(&self) -> bool {
        self.event_rank() == 0 && self.batch.last().is_none_or(is_one)
    }

    /// An argument of one of the library's location-scale families.
    fn given(&self, name: &str) -> ExprId {
        self.argument(name).expect("the library's definition has this argument").id
    }
}

impl Checker {
    /// Adds the term for the prior on a parameter's own line. Gives whether it was renormalised.
    pub fn add_prior(
        &mut self,
        value: Operand,
        declared: &Constraint,
        prior: &Distribution,
    ) -> Checked<bool> {
        self.add_density(value, prior)?;
        if self.priors_as_written {
            return Ok(false);
        }
        let Some(log_mass) = self.log_mass_left(value, declared, prior)? else { return Ok(false) };
        let last = self.model.terms.len() - 1;
        let density = self.model.terms[last].value;
        self.model.terms[last].value = self.helper("_renormalised", &[density, log_mass])?;
        Ok(true)
    }

    /// The log normalising constant for each element of the prior's term, unless no parameter changes it.
    fn log_mass_left(
        &mut self,
        value: Operand,
        declared: &Constraint,
        prior: &Distribution,
    ) -> Checked<Option<ExprId>> {
        let (kind, own) = (declared.kind, prior.value_kind());
        if kind.core_rank() == 0 && own.core_rank() == 0 {
            return self.within_bounds(value, declared.limits(), prior);
        }
        let is_kept = kind == own || (kind, own) == (Kind::Ordered, Kind::PositiveOrdered);
        // A prior on simplexes or the like gives a plain parameter its own kind.
        if kind.core_rank() == 0 || is_kept || self.varying_argument(prior).is_none() {
            return Ok(None);
        }
        // One order of K exchangeable values has 1 / K! of their mass, whatever their distribution.
        match kind {
            Kind::Ordered if prior.is_exchangeable() => Ok(None),
            Kind::PositiveOrdered if prior.is_exchangeable() => {
                let lower = Some(Operand { id: self.real(0.0), ..value });
                self.within_bounds(value, Limits { lower, upper: None }, prior)
            }
            Kind::SumToZero => self.at_zero_sum(value, prior).map(Some),
            _ => self.unknown_mass(value, prior, &format!("`{}`", kind.name())),
        }
    }

    /// Notes where the latest `~` gives a parameter a distribution that its bounds truncate.
    pub fn note_truncation(&mut self, value: Operand, prior: &Distribution) -> Checked<()> {
        let whole = self.model.without_subscripts(value.id);
        let Op::Param(param) = self.model[whole].op else { return Ok(()) };
        let Some(own) = self.usage.constraints.get(&param) else { return Ok(()) };
        if let Some(truncating) = self.truncating(value, own.limits(), prior)? {
            let tilde = self.model.terms.last_mut().and_then(|term| term.tilde.as_mut());
            tilde.expect("the statement has its term").is_truncated_by_bounds = true;
            self.lint_cut_prior(value, truncating, prior);
        }
        Ok(())
    }

    /// Those of the bounds that truncate the prior, if the mass that they leave changes with parameters.
    fn truncating(
        &mut self,
        value: Operand,
        declared: Limits,
        prior: &Distribution,
    ) -> Checked<Option<Limits>> {
        let varies = |checker: &Self, limits: Limits| {
            let mut bounds = limits.iter();
            bounds.clone().next().is_some()
                && (checker.varying_argument(prior).is_some()
                    || bounds.any(|bound| checker.stage(bound.id) == Stage::Parameter))
        };
        if !varies(self, declared) {
            return Ok(None);
        }
        let support = self.support_of(value.id, prior)?;
        let limits = Limits {
            lower: declared.lower.filter(|&bound| self.may_truncate(bound, support.lower, -1.0)),
            upper: declared.upper.filter(|&bound| self.may_truncate(bound, support.upper, 1.0)),
        };
        Ok((varies(self, limits) && !self.leaves_constant_mass(limits, prior)).then_some(limits))
    }

    fn within_bounds(
        &mut self,
        value: Operand,
        declared: Limits,
        prior: &Distribution,
    ) -> Checked<Option<ExprId>> {
        let Some(limits) = self.truncating(value, declared, prior)? else { return Ok(None) };
        let definition = prior.definition();
        let lacks =
            |bound: Option<Operand>, tail| bound.is_some() && clause(definition, tail).is_none();
        let lacks_tail = lacks(limits.lower, "log_ccdf") || lacks(limits.upper, "log_cdf");
        if prior.event_rank() > 0 || lacks_tail {
            return self.unknown_mass(value, prior, "a bound");
        }
        let shape = self.shape(value.id).to_vec();
        let mass = self.in_call(&prior.name, true, prior.span, |checker| {
            checker.map(&shape, |checker, position| {
                let limits = checker.limits_at(limits, position);
                let mass = checker.mass_within(prior.at(position), limits)?;
                // Data can put the bound at the centre, where the mass is a constant too.
                let Some(ends) = checker.centre_and_bound(limits, prior) else { return Ok(mass) };
                if ends.iter().any(|&end| checker.stage(end) > Stage::Data) || prior.inner.is_some()
                {
                    return Ok(mass);
                }
                let centre = checker.element(ends[0], 0, position);
                let is_off_centre = checker.apply(Scalar::NotEqual, &[centre, ends[1]]);
                Ok(checker.select_or(is_off_centre, mass, 0.0))
            })
        });
        mass.map(Some)
    }

    /// Whether a bound can lie inside the `end` of a support, on the side with the sign `outward`.
    fn may_truncate(&self, bound: Operand, end: Option<Operand>, outward: f64) -> bool {
        let reach = end.map_or(Some(f64::INFINITY), |end| Some(self.literal(end.id)? * outward));
        match (self.literal(bound.id), reach) {
            (Some(bound), _) if bound * outward == f64::INFINITY => false,
            (Some(bound), Some(reach)) => bound * outward < reach,
            _ => end.is_none_or(|end| self.distance(end.id, bound.id) != Some(0.0)),
        }
    }

    /// Half of a distribution that is truncated at its centre, or whole turns of an angle.
    fn leaves_constant_mass(&self, limits: Limits, prior: &Distribution) -> bool {
        if let (Some(lower), Some(upper)) = (limits.lower, limits.upper) {
            let turns = self.distance(lower.id, upper.id).map(|width| width / TAU);
            // Pi is often typed with a few digits.
            let is_whole = |turns: f64| turns > 0.5 && (turns - turns.round()).abs() < 1e-3;
            return prior.is_built_in(&["von_mises"]) && turns.is_some_and(is_whole);
        }
        let ends = self.centre_and_bound(limits, prior);
        ends.is_some_and(|[centre, bound]| self.distance(centre, bound) == Some(0.0))
    }

    /// The `mu` and the one bound, if the prior's mass on each side of `mu` is constant.
    fn centre_and_bound(&self, limits: Limits, prior: &Distribution) -> Option<[ExprId; 2]> {
        let bound = limits.lower.xor(limits.upper)?;
        let mut part = prior;
        while let (Form::Mixture, Some(inner)) = (&part.form, &part.inner) {
            part = inner;
        }
        let is_fixed = part.is_built_in(&SYMMETRIC)
            || (prior.is_built_in(&SKEWED) && self.has_fixed_shape(prior));
        is_fixed.then(|| [part.given("mu"), bound.id])
    }

    /// `to - from`, where the text shows that to be one number.
    fn distance(&self, from: ExprId, to: ExprId) -> Option<f64> {
        match (self.split_number(from), self.split_number(to)) {
            ((None, from), (None, to)) => Some(to - from),
            ((Some(a), from), (Some(b), to)) if self.same(a, b) => Some(to - from),
            _ => None,
        }
    }

    /// An expression as the sum of a rest and a number, whatever its shape.
    fn split_number(&self, id: ExprId) -> (Option<ExprId>, f64) {
        let number = |id| self.literal(id);
        match &self.model[id].op {
            _ if let Some(number) = number(id) => (None, number),
            Op::Apply(Scalar::ToReal, inner) => self.split_number(inner[0]),
            Op::Apply(sign @ (Scalar::Add | Scalar::Subtract), sides)
                if let Some(by) = number(sides[1]) =>
            {
                (Some(sides[0]), if *sign == Scalar::Add { by } else { -by })
            }
            Op::Comprehension { body, .. } if number(*body).is_some() => self.split_number(*body),
            Op::Stack(items) if items.iter().all(|&item| number(item) == number(items[0])) => {
                number(items[0]).map_or((Some(id), 0.0), |number| (None, number))
            }
            _ => (Some(id), 0.0),
        }
    }

    /// The log density at 0 of the sum along the last axis over √K, which is the coordinate that
    /// `sum_to_zero` takes away.
    fn at_zero_sum(&mut self, value: Operand, prior: &Distribution) -> Checked<ExprId> {
        let shape = self.shape(value.id).to_vec();
        let closed_form = format!("_{}_at_zero_sum", prior.name);
        let log_mass = if prior.is_built_in(&[&prior.name]) && library::find(&closed_form).is_some()
        {
            let arguments = prior.arguments().map(|(name, argument)| {
                let is_by_element = prior.event_rank() == 0 || name == "mu";
                if is_by_element { self.stretch(argument.id, &shape) } else { argument.id }
            });
            let arguments: Vec<_> = arguments.collect();
            self.helper(&closed_form, &arguments)?
        } else if (prior.is_built_in(&SYMMETRIC) || prior.is_built_in(&SKEWED))
            && prior.is_exchangeable()
            && self.has_fixed_shape(prior)
            && self.split_number(prior.given("mu")) == (None, 0.0)
        {
            let scale = self.stretch(prior.given("sigma"), &shape);
            self.helper("_scaled_at_zero_sum", &[scale])?
        } else {
            return self.unknown_mass(value, prior, "`sum_to_zero`");
        };
        if prior.event_rank() > 0 {
            return Ok(log_mass);
        }
        let count = self.size_value(&shape[shape.len() - 1]);
        let share = self.apply(Scalar::Divide, &[log_mass, count]);
        Ok(self.tabulate(&shape, |checker, position| {
            checker.element(share, 0, &position[..position.len() - 1])
        }))
    }

    /// Whether parameters change only the location and the scale.
    fn has_fixed_shape(&self, prior: &Distribution) -> bool {
        prior.arguments().all(|(name, argument)| {
            matches!(name, "mu" | "sigma") || self.stage(argument.id) < Stage::Parameter
        })
    }

    fn varying_argument(&self, prior: &Distribution) -> Option<Operand> {
        let mut arguments = prior.arguments().map(|argument| argument.1);
        arguments.find(|argument| self.stage(argument.id) == Stage::Parameter)
    }

    fn unknown_mass<T>(&mut self, value: Operand, prior: &Distribution, cut: &str) -> Checked<T> {
        let (name, inner) = (self.sources.text(value.span), prior.innermost().0);
        let message =
            format!("{cut} cuts the prior of `{name}`, and the mass that is left is not known");
        let clauses = if inner.built_in || prior.event_rank() > 0 {
            String::new()
        } else {
            format!("give `{}` its `log_cdf` and `log_ccdf`; or ", inner.definition.name.text)
        };
        let help = format!(
            "{clauses}to use this density as it stands, with no renormalising, write it as a \
             statement of its own: `{name} ~ {}(…)`",
            prior.name
        );
        let error = Diagnostic::error("param::cut_prior", message)
            .label(prior.span, "that mass changes with other parameters");
        self.fail(error.help(help))
    }

    /// Hamiltonian Monte Carlo never lands on a point mass, so the posterior would silently lose it.
    pub fn refuse_point_mass_priors(&mut self) {
        let model = &self.model;
        let mixed =
            model.observations.iter().filter(|taken| matches!(taken.measure, Measure::Mixed(_)));
        let mut suspects = mixed.filter(|taken| has_free_element(model, taken.value)).peekable();
        if self.priors_as_written || suspects.peek().is_none() {
            return;
        }
        let density = model.in_terms();
        let mut errors = Vec::new();
        let mut refused = FxHashSet::default();
        for taken in suspects.filter(|taken| density.contains(taken.result)) {
            // A `dist` that is defined by `logpdf` repeats the use, and the outer one stands first.
            let mut calls = model.calls_from(taken.origin.call);
            if calls.any(|call| refused.contains(&model[call].site.span)) {
                continue;
            }
            refused.insert(taken.distribution.span);
            let is_cause = |name: &str| matches!(name, "zero_inflated" | "censored");
            let cause = taken.distribution.nested().find(|part| is_cause(&part.name));
            let cause = cause.unwrap_or(&taken.distribution);
            let message = format!("`{}` gives a parameter a point mass", cause.name);
            let help = "for a spike and slab, use a narrow spike: `mixture([p, 1 - p], normal(0, \
                        [0.01, 5]))`; for a censored value, sample it uncensored and clamp it \
                        with `min` or `max` in a `let`";
            let error = Diagnostic::error("param::point_mass", message).help(help);
            errors.push(error.label(cause.span, "the sampler can never land on it"));
        }
        errors.into_iter().for_each(|error| self.report(error));
    }
}

/// Whether some element is made of parameters alone, or is a multiple of one that is. `y - mu` and
/// `y / s` can lie on a point mass.
fn has_free_element(model: &Model, value: ExprId) -> bool {
    let parts = |id: ExprId| match &model[id].op {
        Op::Index { base: inner, .. } | Op::Comprehension { body: inner, .. } => vec![*inner],
        Op::Stack(items) | Op::Concat(items) => items.clone(),
        Op::If { then, otherwise, .. } => vec![*then, *otherwise],
        Op::Apply(Scalar::Multiply, factors) => factors.clone(),
        Op::Apply(Scalar::Divide, sides) => vec![sides[0]],
        _ => Vec::new(),
    };
    model.search([value], parts).iter().any(|id| {
        model[id].stage == Stage::Parameter && parts(id).is_empty() && !model.holds_data(id)
    })
}
