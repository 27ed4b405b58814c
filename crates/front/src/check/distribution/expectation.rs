//! The mean of a distribution, or the probabilities of its categories.

use super::{Distribution, Form, Guards, Member};
use crate::check::call::clause;
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Reduction, Scalar, Size};

pub enum Expectation {
    /// In the shape of the value.
    Mean(ExprId),
    /// With one more axis, over the categories.
    Probabilities(ExprId),
}

impl Checker {
    /// For each element of `value`, which is not read.
    pub fn expectation(&mut self, of: &Distribution, value: ExprId) -> Checked<Expectation> {
        let observations = self.model.observations.len();
        let shape = self.shape(value).to_vec();
        let (batch, event) = shape.split_at(shape.len() - of.event_rank());
        self.place.in_output = true;
        let result = match self.count_categories(of).filter(|_| !of.has_mean()) {
            Some(count) => self.probabilities(of, batch, count).map(Expectation::Probabilities),
            None => (self.map(batch, |checker, position| checker.mean(of.at(position), event)))
                .map(Expectation::Mean),
        };
        self.model.observations.truncate(observations);
        result
    }

    fn probabilities(&mut self, of: &Distribution, batch: &[Size], count: Size) -> Checked<ExprId> {
        let of = of.population();
        self.map(&[batch, &[count]].concat(), |checker, position| {
            let (&id, position) = position.split_last().expect("the categories are an axis");
            let category = Operand { id, span: of.span };
            let log = checker.density(of.at(position), category, Guards::Selected)?.log;
            checker.helper("exp", &[log])
        })
    }

    fn mean(&mut self, member: Member, event: &[Size]) -> Checked<ExprId> {
        self.within(member.of, |checker| match member.of.form {
            Form::Defined(_) => checker.defined_mean(member, event),
            Form::Weighted | Form::Flagged => checker.mean(member.inner(), event),
            Form::Truncated | Form::Censored => checker.lacks(member.of, "has no `mean`"),
            Form::ZeroInflated => {
                let zero = checker.probability(member, 0).id;
                let factors = [
                    checker.number_apply(1.0, Scalar::Subtract, zero),
                    checker.mean(member.inner(), event)?,
                ];
                Ok(checker.apply(Scalar::Scale, &factors))
            }
            Form::Mixture => {
                let (term, over) = checker.each_component(member, |checker, component| {
                    let weight = checker.probability(Member { of: member.of, ..component }, 0).id;
                    let mean = checker.mean(component, event)?;
                    Ok(checker.apply(Scalar::Scale, &[weight, mean]))
                });
                let terms = checker.comprehension(over, term?);
                Ok(checker.reduce(Reduction::Sum, terms, Some(0)))
            }
        })
    }

    fn defined_mean(&mut self, member: Member, event: &[Size]) -> Checked<ExprId> {
        let Some(block) = clause(member.of.definition(), "mean") else {
            return self.lacks(member.of, "has no `mean`");
        };
        let value = self.placeholder(member.of, event);
        let opened = self.open(member, value)?;
        self.check_domain(opened.domain);
        let mean = self.block_operand(block)?;
        if self.shape(mean.id) != event {
            let message = format!("`mean` must give one value, which {}", self.shape_phrase(event));
            return self.fail_with_shapes(Diagnostic::error("shape::mismatch", message), &[mean]);
        }
        Ok(self.real_of(mean.id))
    }
}

impl Distribution {
    fn has_mean(&self) -> bool {
        clause(self.definition(), "mean").is_some()
    }

    /// Without the weights and flags, which say how rows were observed.
    fn population(&self) -> &Distribution {
        let mut parts = self.nested();
        parts.find(|part| !matches!(part.form, Form::Weighted | Form::Flagged)).unwrap_or(self)
    }
}
