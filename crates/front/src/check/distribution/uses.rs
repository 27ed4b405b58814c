//! A distribution applied to a value: `~`, `logpdf`, `log_cdf` and `log_ccdf`.

use super::tails::Tail;
use super::{Distribution, Guards};
use crate::check::arguments::Unchecked;
use crate::check::scope::Value;
use crate::check::shapes::{Batch, joint_shape, stretches_to};
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Measure, Observation, ObservationId, Origin, Size, Stage, Term, Tilde};

pub fn function_of(checker: &mut Checker, name: &str, written: &Unchecked) -> Checked<ExprId> {
    let (distribution, value) =
        (checker.distribution_argument(written.at(0)), checker.operand(written.at(1)));
    let (distribution, value) = (distribution?, value?);
    let value = checker.variate(value, &distribution, name != "logpdf")?;
    let observation = checker.model.observations.len();
    let own = checker.observe(&distribution, value)?;
    let mut batches = checker.argument_batches(&distribution);
    batches.push(own);
    let shape = checker.broadcast_batches(&batches)?;

    let (result, measure) = checker.in_call(name, true, checker.place.span, |checker| {
        let tail = match name {
            "logpdf" => return checker.densities(&distribution, value, &shape, Guards::Selected),
            "log_cdf" => Tail::AT_MOST,
            _ => Tail::ABOVE,
        };
        let tails = checker.map(&shape, |checker, position| {
            let value = checker.part(value, distribution.event_rank(), position);
            checker.tail(distribution.at(position), value, tail)
        });
        Ok((tails?, Measure::Tail))
    })?;
    // The library's own uses are not recorded.
    if let Some(observation) = checker.model.observations.get_mut(observation) {
        (observation.result, observation.measure) = (result, measure);
    }
    Ok(result)
}

impl Checker {
    /// Adds the term for `value ~ distribution`.
    pub fn add_density(&mut self, value: Operand, distribution: &Distribution) -> Checked<()> {
        let observation = self.model.observations.len();
        let own = self.observe(distribution, value)?;
        for batch in self.argument_batches(distribution) {
            self.require_unstretched(&own, &batch)?;
        }
        // Under a condition on parameters, an impossible value only rules out that branch.
        let guards =
            if self.place.branch_stage <= Stage::Data { Guards::Checked } else { Guards::Added };
        let (density, measure) = self.densities(distribution, value, &own.shape, guards)?;

        let taken = &mut self.model.observations[observation];
        (taken.result, taken.measure, taken.is_tilde) = (density, measure, true);

        let is_number = |text: &&str| text.parse::<f64>().is_ok();
        let name = self.excerpt(value.span).filter(|text| !is_number(text)).unwrap_or("value");
        let named = [(name, value)].into_iter().chain(distribution.arguments());
        let whole_arrays = self.argument_batches(distribution).into_iter().chain([own]);
        let elementwise: Vec<_> =
            whole_arrays.filter(|batch| batch.shape == self.shape(batch.operand.id)).collect();
        let shown =
            named.filter(|(_, shown)| elementwise.iter().any(|batch| batch.operand.id == shown.id));
        let shown = shown.map(|(name, shown)| (name.into(), shown.id)).collect();
        let observation = ObservationId(observation);
        let tilde = Some(Tilde { observation, is_truncated_by_bounds: false, replica: None });
        self.add_term(Term { shown, tilde, ..Term::target(self.place.span, density) })
    }

    /// The log density at each position within `shape`.
    fn densities(
        &mut self,
        distribution: &Distribution,
        value: Operand,
        shape: &[Size],
        guards: Guards,
    ) -> Checked<(ExprId, Measure)> {
        let arrays = self.map_value(shape, |checker, position| {
            let value = checker.part(value, distribution.event_rank(), position);
            let density = checker.density(distribution.at(position), value, guards)?;
            Ok(Value::from_parts([density.log].into_iter().chain(density.is_mass).collect()))
        })?;
        let measure = match arrays.parts() {
            _ if distribution.value_kind().is_int() => Measure::Mass,
            &[_, is_mass] => Measure::Mixed(is_mass),
            _ => Measure::Density,
        };
        Ok((arrays.parts()[0], measure))
    }

    fn require_unstretched(&mut self, value: &Batch, argument: &Batch) -> Checked<()> {
        if stretches_to(&argument.shape, &value.shape)
            || joint_shape(&argument.shape, &value.shape).is_none()
        {
            return self.broadcast_batches(&[value.clone(), argument.clone()]).map(drop);
        }
        let subject = self.value_subject(value.operand);
        let message = format!("{subject} would be counted more than once, to match an argument");
        let error = Diagnostic::error("shape::stretched", message).help(
            "the left of `~` never stretches; give it the shape of the arguments, or index them",
        );
        self.fail_with_shapes(error, &[value.operand, argument.operand])
    }

    /// Checks the type of `value`, records it, and gives its leading axes.
    fn observe(&mut self, distribution: &Distribution, value: Operand) -> Checked<Batch> {
        let role = format!("a value of `{}`", distribution.definition().name.text);
        self.require_axes(value, distribution.event_rank(), &role)?;
        if distribution.value_kind().is_int() {
            self.require_int(value, &role)?;
        }
        if !self.place.in_library {
            let origin = Origin { span: value.span, call: self.place.call };
            self.model.observations.push(Observation {
                value: value.id,
                origin,
                distribution: distribution.node(),
                event_rank: distribution.event_rank(),
                result: value.id,
                measure: Measure::Density,
                is_tilde: false,
            });
        }
        Ok(self.batch(value, distribution.event_rank()))
    }
}
