//! Where a distribution puts its mass: the bounds that a prior gives a parameter, and the data that
//! no part of a combinator can produce.

use super::{Distribution, Form, Limits};
use crate::check::constraint::{Condition, Kind};
use crate::check::{Checked, Checker, Operand};
use crate::model::{ExprId, Reduction, Scalar, Size, Stage};

type Ends = [Option<ExprId>; 2];

impl Checker {
    /// Bounds that broadcast against values whose last axes are `event`.
    pub(in crate::check) fn support(
        &mut self,
        distribution: &Distribution,
        event: &[Size],
    ) -> Checked<Limits> {
        let checks = self.model.checks.len();
        let (ends, loops) = self.at_each(&distribution.batch, |checker, position| {
            checker.ends(distribution, event, position)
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

    fn ends(
        &mut self,
        distribution: &Distribution,
        event: &[Size],
        position: &[ExprId],
    ) -> Checked<Ends> {
        self.within(distribution, |checker| match &distribution.form {
            Form::Defined(defined) => {
                let value = checker.stand_in(distribution, event);
                let support = checker.open(defined, value, position)?.support;
                let zero = (support.kind == Kind::Positive).then(|| checker.real(0.0));
                Ok([support.lower.map(|end| end.id).or(zero), support.upper.map(|end| end.id)])
            }
            Form::Truncated(inner, limits) | Form::Censored(inner, limits) => {
                let [low, high] = checker.ends(inner, event, position)?;
                let Limits { lower, upper } = checker.limits_at(*limits, position);
                Ok([checker.tighter("_max2", low, lower)?, checker.tighter("_min2", high, upper)?])
            }
            Form::ZeroInflated(inner, _) => {
                let [low, high] = checker.ends(inner, event, position)?;
                let zero = checker.real(0.0);
                let mut widen = |name, end: Option<_>| {
                    end.map(|end| checker.helper(name, &[end, zero])).transpose()
                };
                Ok([widen("_min2", low)?, widen("_max2", high)?])
            }
            Form::Mixture(inner, weights) => {
                let count = checker.shape(weights.id)[checker.rank(weights.id) - 1..].to_vec();
                let (ends, loops) = checker.at_each(&count, |checker, component| {
                    checker.ends(inner, event, &[position, component].concat())
                });
                let [low, high] = ends?;
                Ok([(low, Reduction::Min), (high, Reduction::Max)].map(|(end, widest)| {
                    let end = end?;
                    if !checker.known.reads(end, loops[0]) {
                        return Some(end);
                    }
                    let each = checker.comprehension(loops[0], end);
                    Some(checker.reduce(widest, each, Some(0)))
                }))
            }
        })
    }

    fn tighter(
        &mut self,
        choose: &str,
        end: Option<ExprId>,
        limit: Option<Operand>,
    ) -> Checked<Option<ExprId>> {
        match (end, limit) {
            (Some(end), Some(limit)) => self.helper(choose, &[end, limit.id]).map(Some),
            _ => Ok(end.or(limit.map(|limit| limit.id))),
        }
    }

    pub(super) fn check_possible(
        &mut self,
        distribution: &Distribution,
        value: Operand,
        position: &[ExprId],
    ) -> Checked<()> {
        if self.stage(value.id) <= Stage::Data && self.rank(value.id) == 0 {
            let holds = self.possible(distribution, value, position)?;
            let subject = self.value_subject(value);
            let message = format!(
                "{subject} is {{0}}, which no part of this `{}` can give",
                distribution.name
            );
            self.check_condition("data::support", Condition::on(value, holds, message));
        }
        Ok(())
    }

    /// False only where data alone rules `value` out.
    fn possible(
        &mut self,
        distribution: &Distribution,
        value: Operand,
        position: &[ExprId],
    ) -> Checked<ExprId> {
        self.within(distribution, |checker| match &distribution.form {
            Form::Defined(defined) => {
                let checks = checker.model.checks.len();
                let opened = checker.open(defined, value, position)?;
                let conditions = checker.support_conditions(&opened)?;
                checker.model.checks.truncate(checks);
                Ok(checker.as_far_as_known(conditions))
            }
            Form::Truncated(inner, limits) | Form::Censored(inner, limits) => {
                let limits = checker.limits_at(*limits, position);
                let mut from_inner = checker.possible(inner, value, position)?;
                if let Form::Censored(..) = distribution.form {
                    for bound in limits.lower.into_iter().chain(limits.upper) {
                        let at_bound = checker.apply(Scalar::Equal, &[value.id, bound.id]);
                        let at_bound = checker.as_far_as_known(vec![Condition::on(
                            value,
                            at_bound,
                            String::new(),
                        )]);
                        from_inner = checker.apply(Scalar::Or, &[from_inner, at_bound]);
                    }
                }
                let conditions = checker.limit_conditions(limits, value);
                let inside = checker.as_far_as_known(conditions);
                Ok(checker.conjunction(&[inside, from_inner]))
            }
            Form::ZeroInflated(inner, _) => {
                let from_inner = checker.possible(inner, value, position)?;
                let is_zero = checker.apply_number(value.id, Scalar::Equal, 0.0);
                Ok(checker.apply(Scalar::Or, &[is_zero, from_inner]))
            }
            Form::Mixture(inner, weights) => {
                let each = checker.components(*weights, position, |checker, position| {
                    checker.possible(inner, value, position)
                })?;
                Ok(checker.any(each, None))
            }
        })
    }

    /// Whether all those conditions hold that depend on data alone.
    fn as_far_as_known(&mut self, conditions: Vec<Condition>) -> ExprId {
        let tests = conditions.iter().map(|condition| condition.holds);
        let known: Vec<_> = tests.filter(|&holds| self.stage(holds) <= Stage::Data).collect();
        self.conjunction(&known)
    }
}
