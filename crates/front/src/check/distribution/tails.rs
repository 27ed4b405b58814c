//! Log probabilities of tails and intervals. Each tail comes from the same tail of the parts.

use super::density::LogDensity;
use super::{Defined, Distribution, Form, Guards, Limits};
use crate::check::call::clause;
use crate::check::constraint::Kind;
use crate::check::{Checked, Checker, Operand};
use crate::model::{ExprId, Scalar};

/// One side of a cut through the line at some value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tail {
    upper: bool,
    /// Whether the value itself lies above the cut, which matters where it has mass of its own.
    cut_before: bool,
}

impl Tail {
    pub const AT_MOST: Self = Self { upper: false, cut_before: false };
    pub const ABOVE: Self = Self { upper: true, cut_before: false };
    pub const BELOW: Self = Self { upper: false, cut_before: true };
    pub const AT_LEAST: Self = Self { upper: true, cut_before: true };

    fn other_side(self) -> Self {
        Self { upper: !self.upper, ..self }
    }
}

impl Checker {
    pub(super) fn tail(
        &mut self,
        distribution: &Distribution,
        at: Operand,
        tail: Tail,
        position: &[ExprId],
    ) -> Checked<ExprId> {
        self.within(distribution, |checker| {
            let body = match &distribution.form {
                Form::Defined(defined) => {
                    return checker.defined_tail(distribution, defined, at, tail, position);
                }
                Form::Truncated(inner, limits) | Form::Censored(inner, limits) => {
                    let limits = checker.limits_at(*limits, position);
                    let before =
                        limits.lower.map(|lower| checker.is_above_cut(lower.id, at.id, tail));
                    let after =
                        limits.upper.map(|upper| checker.is_below_cut(upper.id, at.id, tail));
                    checker.unless_past_an_end(before, after, tail, |checker| match distribution
                        .form
                    {
                        Form::Truncated(..) => {
                            checker.truncated_tail(inner, limits, at, tail, position)
                        }
                        _ => checker.tail(inner, at, tail, position),
                    })?
                }
                Form::ZeroInflated(inner, chance) => {
                    let chance = checker.element(chance.id, 0, position);
                    let rest = checker.tail(inner, at, tail, position)?;
                    let zero = checker.int(0);
                    let side = if tail.upper { Self::is_above_cut } else { Self::is_below_cut };
                    let holds_zero = side(checker, zero, at.id, tail);
                    checker.helper("_with_atom", &[holds_zero, chance, rest])?
                }
                Form::Mixture(inner, weights) => {
                    let mixed = checker.mixture(*weights, position, |checker, position| {
                        Ok(LogDensity {
                            log: checker.tail(inner, at, tail, position)?,
                            is_mass: None,
                        })
                    });
                    mixed?.log
                }
            };
            let domain = checker.combinator_domain(distribution, position)?;
            Ok(checker.guard_domain(body, domain, Guards::Selected))
        })
    }

    fn defined_tail(
        &mut self,
        distribution: &Distribution,
        defined: &Defined,
        at: Operand,
        tail: Tail,
        position: &[ExprId],
    ) -> Checked<ExprId> {
        let name = if tail.upper { "log_ccdf" } else { "log_cdf" };
        let Some(block) = clause(&defined.function.definition, name) else {
            return self.lacks(distribution, &format!("has no `{name}`"));
        };
        let discrete = distribution.value_kind().is_int();
        let mut point = at.id;
        if discrete && tail.cut_before {
            if !self.is_int(point) {
                point = self.apply(Scalar::Ceil, &[point]);
            }
            point = self.apply_number(point, Scalar::Subtract, 1.0);
        }
        let value = if discrete { self.floored(point) } else { point };
        let opened = self.open(defined, Operand { id: value, ..at }, position)?;

        let support = opened.support;
        let default_lower = if support.kind == Kind::Positive { 0.0 } else { f64::NEG_INFINITY };
        let before = match support.lower {
            Some(lower) if discrete => Some(self.apply(Scalar::Less, &[point, lower.id])),
            Some(lower) => Some(self.apply(Scalar::LessEqual, &[point, lower.id])),
            None if self.is_int(point) && default_lower < 0.0 => None,
            None => Some(self.apply_number(point, Scalar::LessEqual, default_lower)),
        };
        let after = match support.upper {
            Some(upper) => Some(self.apply(Scalar::LessEqual, &[upper.id, point])),
            None if self.is_int(point) => None,
            None => Some(self.number_apply(f64::INFINITY, Scalar::LessEqual, point)),
        };
        let body =
            self.unless_past_an_end(before, after, tail, |checker| checker.scalar_block(block))?;
        Ok(self.guard_domain(body, opened.domain, Guards::Selected))
    }

    /// `inside`, unless the cut is `before` all the mass or `after` it.
    fn unless_past_an_end(
        &mut self,
        before: Option<ExprId>,
        after: Option<ExprId>,
        tail: Tail,
        inside: impl FnOnce(&mut Self) -> Checked<ExprId>,
    ) -> Checked<ExprId> {
        let [before, after] = [before, after].map(|end| end.unwrap_or_else(|| self.int(0)));
        let past = self.apply(Scalar::Or, &[before, after]);
        let body = self.in_branch(past, false, inside)?;
        let (nothing, everything) = if tail.upper { (after, before) } else { (before, after) };
        let (never, always) = (self.real(f64::NEG_INFINITY), self.real(0.0));
        let body = self.select(everything, always, body);
        Ok(self.select(nothing, never, body))
    }

    fn is_above_cut(&mut self, point: ExprId, at: ExprId, tail: Tail) -> ExprId {
        self.apply(if tail.cut_before { Scalar::LessEqual } else { Scalar::Less }, &[at, point])
    }

    fn is_below_cut(&mut self, point: ExprId, at: ExprId, tail: Tail) -> ExprId {
        self.apply(if tail.cut_before { Scalar::Less } else { Scalar::LessEqual }, &[point, at])
    }

    fn truncated_tail(
        &mut self,
        inner: &Distribution,
        limits: Limits,
        at: Operand,
        tail: Tail,
        position: &[ExprId],
    ) -> Checked<ExprId> {
        let cut = Some((at, tail));
        let part = if tail.upper {
            self.mass_between(
                inner,
                cut,
                limits.upper.map(|upper| (upper, Tail::AT_MOST)),
                position,
            )?
        } else {
            self.mass_between(
                inner,
                limits.lower.map(|lower| (lower, Tail::AT_LEAST)),
                cut,
                position,
            )?
        };
        let whole = self.mass_within(inner, limits, position)?;
        self.helper("_renormalised", &[part, whole])
    }

    /// log P(lower ≤ X ≤ upper).
    pub(super) fn mass_within(
        &mut self,
        distribution: &Distribution,
        limits: Limits,
        position: &[ExprId],
    ) -> Checked<ExprId> {
        let from = limits.lower.map(|lower| (lower, Tail::AT_LEAST));
        let to = limits.upper.map(|upper| (upper, Tail::AT_MOST));
        self.mass_between(distribution, from, to, position)
    }

    /// The log probability of lying in both an upper tail and a lower one.
    fn mass_between(
        &mut self,
        distribution: &Distribution,
        from: Option<(Operand, Tail)>,
        to: Option<(Operand, Tail)>,
        position: &[ExprId],
    ) -> Checked<ExprId> {
        match (from, to) {
            (Some((from, upward)), Some((to, downward))) => {
                let mut tails = Vec::new();
                for (at, tail) in [
                    (from, upward.other_side()),
                    (from, upward),
                    (to, downward),
                    (to, downward.other_side()),
                ] {
                    tails.push(self.tail(distribution, at, tail, position)?);
                }
                self.helper("_log_between", &tails)
            }
            (Some((at, tail)), None) | (None, Some((at, tail))) => {
                self.tail(distribution, at, tail, position)
            }
            (None, None) => Ok(self.real(0.0)),
        }
    }
}
