//! Log probabilities of tails and intervals. A combinator's tail is made from the same tail of its
//! parts, never from the complement, which would lose the small probabilities.

use super::density::LogDensity;
use super::{Form, Guards, Limits, Member};
use crate::check::call::clause;
use crate::check::constraint::Kind;
use crate::check::{Checked, Checker, Operand};
use crate::model::{ExprId, Scalar};

/// One side of a cut through the line at some value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tail {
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

/// The intersection of an upper tail and a lower one, either of which may be left out.
type Interval = [Option<(Operand, Tail)>; 2];

impl Limits {
    fn tails(self) -> Interval {
        [self.lower.zip(Some(Tail::AT_LEAST)), self.upper.zip(Some(Tail::AT_MOST))]
    }
}

impl Checker {
    pub(super) fn tail(&mut self, member: Member, at: Operand, tail: Tail) -> Checked<ExprId> {
        self.within(member.of, |checker| {
            let body = match member.of.form {
                Form::Defined(_) => return checker.defined_tail(member, at, tail),
                Form::Flagged | Form::Weighted => {
                    return checker
                        .lacks(member.of, "says how rows were observed, and has no tails");
                }
                Form::Truncated | Form::Censored => {
                    let limits = checker.limits(member);
                    let before =
                        limits.lower.map(|lower| checker.is_above_cut(lower.id, at.id, tail));
                    let after =
                        limits.upper.map(|upper| checker.is_below_cut(upper.id, at.id, tail));
                    let inside = |checker: &mut Self| match member.of.form {
                        Form::Truncated => checker.truncated_tail(member.inner(), limits, at, tail),
                        _ => checker.tail(member.inner(), at, tail),
                    };
                    checker.unless_past_an_end(before, after, tail, inside)?
                }
                Form::ZeroInflated => {
                    let chance = checker.probability(member, 0).id;
                    let rest = checker.tail(member.inner(), at, tail)?;
                    let zero = checker.int(0);
                    let side = if tail.upper { Self::is_above_cut } else { Self::is_below_cut };
                    let holds_zero = side(checker, zero, at.id, tail);
                    checker.helper("_with_atom", &[holds_zero, chance, rest])?
                }
                Form::Mixture => {
                    let mixed = checker.mixture(member, |checker, component| {
                        Ok(LogDensity { log: checker.tail(component, at, tail)?, is_mass: None })
                    });
                    mixed?.log
                }
            };
            let domain = checker.combinator_domain(member)?;
            Ok(checker.guard_domain(body, domain, Guards::Selected))
        })
    }

    fn defined_tail(&mut self, member: Member, at: Operand, tail: Tail) -> Checked<ExprId> {
        let name = if tail.upper { "log_ccdf" } else { "log_cdf" };
        let Some(block) = clause(member.of.definition(), name) else {
            return self.lacks(member.of, &format!("has no `{name}`"));
        };
        let discrete = member.of.value_kind().is_int();
        let mut point = at.id;
        if discrete && tail.cut_before {
            if !self.is_int(point) {
                point = self.apply(Scalar::Ceil, &[point]);
            }
            point = self.apply_number(point, Scalar::Subtract, 1.0);
        }
        let value = if discrete { self.floored(point) } else { point };
        let opened = self.open(member, Operand { id: value, ..at })?;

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
        inner: Member,
        limits: Limits,
        at: Operand,
        tail: Tail,
    ) -> Checked<ExprId> {
        let [from, to] = limits.tails();
        let cut = Some((at, tail));
        let part = self.mass_between(inner, if tail.upper { [cut, to] } else { [from, cut] })?;
        let whole = self.mass_within(inner, limits)?;
        self.helper("_renormalised", &[part, whole])
    }

    /// log P(lower ≤ X ≤ upper).
    pub(super) fn mass_within(&mut self, member: Member, limits: Limits) -> Checked<ExprId> {
        self.mass_between(member, limits.tails())
    }

    fn mass_between(&mut self, member: Member, interval: Interval) -> Checked<ExprId> {
        match interval {
            [Some((from, up)), Some((to, down))] => {
                let ends =
                    [(from, up.other_side()), (from, up), (to, down), (to, down.other_side())];
                let tails = ends.into_iter().map(|(at, tail)| self.tail(member, at, tail));
                let tails = tails.collect::<Checked<Vec<_>>>()?;
                self.helper("_log_between", &tails)
            }
            [Some((at, tail)), None] | [None, Some((at, tail))] => self.tail(member, at, tail),
            [None, None] => Ok(self.real(0.0)),
        }
    }
}
