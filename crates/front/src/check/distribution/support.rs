//! Where a distribution puts its mass: the bounds that a prior gives a parameter, and the data that
//! no part of a combinator can produce.

use super::{Distribution, Form, Limits, Member};
use crate::check::constraint::{Condition, Kind};
use crate::check::{Checked, Checker, Operand};
use crate::model::{ExprId, Reduction, Scalar, Size, Stage};

type Ends = [Option<ExprId>; 2];

impl Checker {
    /// Bounds that broadcast against `value`.
    pub fn support_of(&mut self, value: ExprId, distribution: &Distribution) -> Checked<Limits> {
        let event = &self.shape(value)[self.rank(value) - distribution.event_rank()..].to_vec();
        let checks = self.model.checks.len();
        let (ends, loops) = self.at_each(&distribution.batch, |checker, position| {
            checker.ends(distribution.at(position), event)
        });
        // The density raises the same checks again.
        self.model.checks.truncate(checks);
        let [lower, upper] = ends?.map(|end| {
            let mut end = end?;
            if loops.iter().any(|&over| self.known.reads(end, over)) {
                end = self.stretch(end, event);
                end = self.gather(&loops, end);
            }
            Some(Operand { id: end, span: distribution.span })
        });
        Ok(Limits { lower, upper })
    }

    fn ends(&mut self, member: Member, event: &[Size]) -> Checked<Ends> {
        self.within(member.of, |checker| match member.of.form {
            Form::Defined(_) => {
                let value = checker.placeholder(member.of, event);
                let support = checker.open(member, value)?.support;
                let zero = (support.kind == Kind::Positive).then(|| checker.real(0.0));
                Ok([support.lower.map(|end| end.id).or(zero), support.upper.map(|end| end.id)])
            }
            Form::Flagged | Form::Weighted => checker.ends(member.inner(), event),
            Form::Truncated | Form::Censored => {
                let [low, high] = checker.ends(member.inner(), event)?;
                let Limits { lower, upper } = checker.limits(member);
                let [lower, upper] = [lower, upper].map(|limit| Some(limit?.id));
                let mut tighter = |choose, end: Option<ExprId>, limit| match (end, limit) {
                    (Some(end), Some(limit)) => checker.helper(choose, &[end, limit]).map(Some),
                    _ => Ok(end.or(limit)),
                };
                Ok([tighter("_max2", low, lower)?, tighter("_min2", high, upper)?])
            }
            Form::ZeroInflated => {
                let [low, high] = checker.ends(member.inner(), event)?;
                let zero = checker.real(0.0);
                let mut widen = |name, end: Option<_>| {
                    end.map(|end| checker.helper(name, &[end, zero])).transpose()
                };
                Ok([widen("_min2", low)?, widen("_max2", high)?])
            }
            Form::Mixture => {
                let (ends, over) =
                    checker.each_component(member, |checker, one| checker.ends(one, event));
                let [low, high] = ends?;
                Ok([(low, Reduction::Min), (high, Reduction::Max)].map(|(end, widest)| {
                    let end = end?;
                    if !checker.known.reads(end, over) {
                        return Some(end);
                    }
                    let each = checker.comprehension(over, end);
                    Some(checker.reduce(widest, each, Some(0)))
                }))
            }
        })
    }

    pub(super) fn check_possible(&mut self, member: Member, value: Operand) -> Checked<()> {
        if self.stage(value.id) <= Stage::Data && self.rank(value.id) == 0 {
            let holds = self.possible(member, value)?;
            let subject = self.value_subject(value);
            let message =
                format!("{subject} is {{0}}, which no part of this `{}` can give", member.of.name);
            self.check_condition("data::support", Condition::on(value, holds, message));
        }
        Ok(())
    }

    /// False only where data alone rules `value` out.
    fn possible(&mut self, member: Member, value: Operand) -> Checked<ExprId> {
        self.within(member.of, |checker| match member.of.form {
            Form::Defined(_) => {
                let checks = checker.model.checks.len();
                let opened = checker.open(member, value)?;
                let conditions = checker.support_conditions(&opened)?;
                checker.model.checks.truncate(checks);
                Ok(checker.as_far_as_known(conditions.iter().map(|one| one.holds)))
            }
            Form::Weighted => checker.possible(member.inner(), value),
            Form::Flagged => {
                let ways = [checker.is_flagged(member), checker.possible(member.inner(), value)?];
                Ok(checker.apply(Scalar::Or, &ways))
            }
            Form::Truncated | Form::Censored => {
                let limits = checker.limits(member);
                let mut from_inner = checker.possible(member.inner(), value)?;
                if let Form::Censored = member.of.form {
                    for bound in limits.iter() {
                        let at_bound = checker.apply(Scalar::Equal, &[value.id, bound.id]);
                        let at_bound = checker.as_far_as_known([at_bound]);
                        from_inner = checker.apply(Scalar::Or, &[from_inner, at_bound]);
                    }
                }
                let conditions = checker.limit_conditions(limits, value);
                let inside = checker.as_far_as_known(conditions.iter().map(|one| one.holds));
                Ok(checker.conjunction(&[inside, from_inner]))
            }
            Form::ZeroInflated => {
                let from_inner = checker.possible(member.inner(), value)?;
                let is_zero = checker.apply_number(value.id, Scalar::Equal, 0.0);
                Ok(checker.apply(Scalar::Or, &[is_zero, from_inner]))
            }
            Form::Mixture => {
                let (holds, over) =
                    checker.each_component(member, |checker, one| checker.possible(one, value));
                let each = checker.comprehension(over, holds?);
                Ok(checker.any(each, None))
            }
        })
    }

    /// Whether all those tests hold that depend on data alone.
    fn as_far_as_known(&mut self, tests: impl IntoIterator<Item = ExprId>) -> ExprId {
        let known: Vec<_> = tests.into_iter().filter(|&id| self.stage(id) <= Stage::Data).collect();
        self.conjunction(&known)
    }
}
