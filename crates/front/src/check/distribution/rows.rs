//! The combinators that say how each row was observed: its weight, and whether it is censored.

use super::density::LogDensity;
use super::tails::Tail;
use super::{Distribution, Form, Guards, Limits, Member, operand};
use crate::check::constraint::{Condition, Constraint, Kind};
use crate::check::{Checked, Checker, Operand};
use crate::model::{ExprId, Scalar};

/// The flags of a `censored`, with the tail that each stands for.
const SIDES: [(&str, Tail); 2] = [("right", Tail::ABOVE), ("left", Tail::AT_MOST)];

impl Distribution {
    pub(super) fn has_flags(&self) -> bool {
        SIDES.iter().any(|(side, _)| self.argument(side).is_some())
    }
}

impl Checker {
    /// Neither gives a distribution, so only `weighted` can go around the other.
    pub(super) fn require_sound_rows(&mut self, made: &Distribution) -> Checked<()> {
        match (&made.form, made.inner.as_deref()) {
            (_, Some(inner @ Distribution { form: Form::Weighted, .. })) => {
                return self.lacks(inner, &format!("must stand outside `{}`", made.name));
            }
            (Form::Weighted, _) => {}
            (_, Some(inner @ Distribution { form: Form::Flagged, .. })) => {
                return self
                    .lacks(inner, &format!("with flags must stand outside `{}`", made.name));
            }
            (Form::Flagged, _) if ["lower", "upper"].iter().any(|n| made.argument(n).is_some()) => {
                return self.lacks(made, "takes bounds or flags, and not both");
            }
            (Form::Flagged, _) => {}
            _ => return Ok(()),
        }
        let checked = self.each(&made.arguments, |checker, given| {
            checker.require_data(operand(given), &format!("`{}` in `{}`", given.name, made.name))
        });
        checked.map(drop)
    }

    fn flags(&mut self, member: Member) -> Vec<(&'static str, Operand, Tail)> {
        let given = SIDES.iter().filter_map(|&(side, tail)| {
            Some((side, self.part(member.of.argument(side)?, 0, member.position), tail))
        });
        given.collect()
    }

    pub(super) fn is_flagged(&mut self, member: Member) -> ExprId {
        let none = self.int(0);
        let flags = self.flags(member).into_iter();
        flags.fold(none, |any, (_, flag, _)| self.apply(Scalar::Or, &[any, flag.id]))
    }

    pub(super) fn row_conditions(&mut self, member: Member) -> Checked<Vec<Condition>> {
        if let Form::Weighted = member.of.form {
            let (weight, role) = (self.probability(member, 0), "`weight` in `weighted`");
            let lower = Some(Operand { id: self.real(0.0), ..weight });
            let mut conditions = self.bound_conditions(Limits { lower, upper: None }, weight, role);
            conditions.extend(self.conditions(&Constraint::of(Kind::Finite), weight, role)?);
            return Ok(conditions);
        }
        let (flags, mut conditions) = (self.flags(member), Vec::new());
        for &(side, flag, _) in &flags {
            let values = [0.0, 1.0].map(|value| self.apply_number(flag.id, Scalar::Equal, value));
            let message = format!("`{side}` in `censored` is {{0}}, but must be 0 or 1");
            conditions.push(Condition::on(flag, self.apply(Scalar::Or, &values), message));
        }
        if let [(_, right, _), (_, left, _)] = flags[..] {
            let both = self.apply(Scalar::And, &[right.id, left.id]);
            let message = "a value is censored on the right and on the left".into();
            conditions.push(Condition::on(right, self.not(both), message));
        }
        Ok(conditions)
    }

    pub(super) fn weighted_density(
        &mut self,
        member: Member,
        value: Operand,
        guards: Guards,
    ) -> Checked<LogDensity> {
        let weight = self.probability(member, 0).id;
        let whole = self.density(member.inner(), value, guards)?;
        Ok(LogDensity { log: self.apply(Scalar::Scale, &[weight, whole.log]), ..whole })
    }

    pub(super) fn flagged_density(
        &mut self,
        member: Member,
        value: Operand,
    ) -> Checked<LogDensity> {
        let (inner, is_flagged) = (member.inner(), self.is_flagged(member));
        let exact = |checker: &mut Self| checker.density(inner, value, Guards::Selected);
        let LogDensity { mut log, is_mass } = self.in_branch(is_flagged, false, exact)?;
        for (_, flag, tail) in self.flags(member) {
            let beyond =
                self.in_branch(flag.id, true, |checker| checker.tail(inner, value, tail))?;
            log = self.select(flag.id, beyond, log);
        }
        let is_mass = is_mass.map_or(is_flagged, |own| self.apply(Scalar::Or, &[own, is_flagged]));
        Ok(LogDensity { log, is_mass: (!inner.of.value_kind().is_int()).then_some(is_mass) })
    }
}
