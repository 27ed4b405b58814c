//! Predictive draws of whatever the model observes, and its outputs.

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{DataId, ExprId, Model, Op, Size};
use forge_front::role::Roles;
use forge_front::transform::{MixedReductions, Outcome, Outcomes, outputs, predictive, skipped};

use super::evaluation::{CompiledOutcomes, OutcomeEvaluator};
use super::fitted::Varying;
use super::questions::own_warnings;
use super::{Fit, NewRows};
use crate::Error;
use crate::data::Dataset;

/// A fit's predictions, compiled.
pub struct Prediction<'f> {
    fit: &'f Fit,
    dataset: &'f Dataset,
    /// The variables of which the data has no values.
    unobserved: Vec<String>,
    program: CompiledOutcomes,
    /// What is not drawn, and what is drawn in a way that may surprise.
    warnings: Vec<Diagnostic>,
}

impl<'f> Prediction<'f> {
    /// Of each observed variable that can be compared with its draws.
    pub fn comparable(fit: &'f Fit) -> Result<Self, Error> {
        let (model, roles) = (&fit.model, Roles::new(&fit.model));
        let Outcomes { found: mut outcomes, mut warnings } = predictive(&roles, &fit.sources);
        outcomes.retain(|one| !one.data(model).iter().any(|id| fit.dataset.absent.contains(id)));
        for term in roles.selections() {
            let selected =
                outcomes.extract_if(.., |outcome| outcome.shares_parameters(model, term));
            warnings.extend(selected.map(|Outcome { name, .. }| {
                let message = format!("`{name}` is not compared with its draws");
                Diagnostic::warning("predict::skipped", message)
                    .label(term.span, "this may censor or truncate it, and the draws would not be")
            }));
        }
        Self::of(fit, None, outcomes, Vec::new(), warnings)
    }

    /// On the fit's own rows.
    pub fn new(fit: &'f Fit) -> Result<Self, Error> {
        let Outcomes { found: outcomes, warnings } =
            predictive(&Roles::new(&fit.model), &fit.sources);
        let outputs = outputs(&fit.model, &outcomes);
        Self::of(fit, None, outcomes, outputs, warnings)
    }

    pub fn on_new_rows(fit: &'f Fit, rows: &'f NewRows) -> Result<Self, Error> {
        let (Outcomes { found: mut outcomes, mut warnings }, model) =
            (rows.predictive.clone(), &rows.model);
        let mut outputs = outputs(model, &outcomes);
        let observed: Vec<_> = outcomes.iter().flat_map(|outcome| outcome.data(model)).collect();
        // What was asked for in so many words must not be passed over.
        let is_asked = |output: &&Outcome| {
            fit.questions == Some(output.span.file)
                || model.terms.iter().any(|term| term.span == output.span)
        };
        let needed = outcomes
            .iter()
            .filter(|_| fit.questions.is_none())
            .chain(outputs.iter().filter(is_asked));
        let mut predictors: Vec<_> = needed.flat_map(|outcome| outcome.needs(model)).collect();
        predictors.retain(|data| !observed.contains(data));
        let lacking = rows.absent.iter().filter(|(data, _)| predictors.contains(data));
        if lacking.clone().next().is_some() {
            return Err(fit.fail(lacking.map(|(_, error)| error.clone())));
        }

        let absent: Vec<_> = rows.absent.iter().map(|absent| absent.0).collect();
        let computed =
            outputs.iter().filter(|output| rows.first_absent(&output.needs(model)).is_none());
        let errors = computed.filter_map(|output| {
            let value = output.values.parts[0].value;
            let reductions = rows.change.mixed_reductions_in(&fit.model, value, &absent)?;
            Some(mixed(&fit.model, output, reductions))
        });
        let errors: Vec<_> = errors.collect();
        if !errors.is_empty() {
            return Err(fit.fail(errors));
        }

        let mut is_computable = |outcome: &Outcome, joins_rows: Option<ExprId>| {
            if let Some(&(data, _)) = rows.first_absent(&outcome.needs(model)) {
                let reason = format!("it reads `{}`, which the new data lacks", model[data].name);
                warnings.push(skipped(outcome.span, reason));
                return false;
            }
            warnings.extend(joins_rows.map(|id| sees_new_rows_alone(model, outcome, id)));
            true
        };
        outcomes
            .retain(|one| is_computable(one, rows.change.first_joining(model, one.roots(model))));
        outputs
            .retain(|one| is_computable(one, rows.change.first_stepping(model, one.roots(model))));
        Self::of(fit, Some(rows), outcomes, outputs, warnings)
    }

    fn of(
        fit: &'f Fit,
        rows: Option<&'f NewRows>,
        mut outcomes: Vec<Outcome>,
        mut outputs: Vec<Outcome>,
        mut warnings: Vec<Diagnostic>,
    ) -> Result<Self, Error> {
        let (model, dataset) =
            rows.map_or((&fit.model, &fit.dataset), |rows| (&rows.model, &rows.dataset));
        if let Some(questions) = fit.questions {
            outcomes.clear();
            outputs.retain(|output| output.span.file == questions);
            warnings = own_warnings(&warnings, questions);
        }
        warnings.extend(conditions(model, &outcomes));
        let is_absent = |outcome: &&Outcome| {
            let data = outcome.data(model);
            rows.is_some_and(|rows| rows.first_absent(&data).is_some())
                || data.iter().any(|data| dataset.absent.contains(data))
        };
        let unobserved =
            outcomes.iter().filter(is_absent).map(|outcome| outcome.name.clone()).collect();
        let mut program = CompiledOutcomes::new(model.clone(), outcomes, outputs)?;
        if let Some(rows) = rows.filter(|rows| !rows.varying.outputs.is_empty()) {
            let Varying { model, outputs } = rows.varying.clone();
            program.feeder = Some(CompiledOutcomes::new(model, Vec::new(), outputs)?.into());
        }
        Ok(Self { fit, dataset, unobserved, program, warnings })
    }

    /// The draws, and the warnings about them.
    pub fn start(&self, seed: u64) -> Result<(OutcomeEvaluator<'_>, Vec<Diagnostic>), Error> {
        let mut evaluator = self.program.start(self.fit, self.dataset, seed)?;
        for quantity in &mut evaluator.quantities {
            quantity.observed.take_if(|_| self.unobserved.contains(&quantity.variable.name));
        }
        let repeated = evaluator.repeated.iter().map(|(span, why)| skipped(*span, why.clone()));
        let warnings = self.warnings.iter().cloned().chain(repeated).collect();
        Ok((evaluator, warnings))
    }
}

fn sees_new_rows_alone(model: &Model, outcome: &Outcome, culprit: ExprId) -> Diagnostic {
    let span = model.written(model[culprit].origin).span;
    let message = format!("`{}` sees the new rows alone, without the fit's", outcome.name);
    Diagnostic::warning("predict::rows", message)
        .label(span, "this depends on their number, their order or each other")
        .help("to go on from the fit's rows, as in a forecast, write an `output`")
}

fn mixed(model: &Model, output: &Outcome, reductions: MixedReductions) -> Diagnostic {
    let written = |id: ExprId| model.written(model[id].origin).span;
    let message = format!("`{}` would mix the fit's rows with the new ones", output.name);
    Diagnostic::error("predict::mixed", message)
        .label(
            written(reductions.fitted),
            "the log density uses this, so it keeps its fitted value",
        )
        .label(written(reductions.new), "but this is over the new rows")
        .help("in the log density, write that value as a number or read it as data; then fit again")
}

/// Warns of each outcome whose distribution reads what was observed.
fn conditions(model: &Model, outcomes: &[Outcome]) -> Vec<Diagnostic> {
    let observed: Vec<_> = outcomes.iter().flat_map(|outcome| outcome.data(model)).collect();
    let warnings = outcomes.iter().filter_map(|outcome @ Outcome { name, span, .. }| {
        let given = outcome.needs(model).into_iter().find(|data| observed.contains(data))?;
        let given = &model[given].name;
        let message = format!("`{name}` is drawn given the observed `{given}`, not a drawn one");
        let warning = Diagnostic::warning("predict::conditional", message)
            .label(*span, format!("this depends on `{given}`"));
        Some(warning.help("in a time series, each draw looks one step ahead"))
    });
    warnings.collect()
}

/// Warns where an element of `scored` stays in the fit even without its own term. `readers` are
/// the predictive draws.
pub fn still_read(model: &Model, readers: &[Outcome], scored: &[Outcome]) -> Vec<Diagnostic> {
    let warnings = readers.iter().filter_map(|reader| {
        // A row's own term is left out whole, with whatever it reads of that row.
        let informs = |&data: &DataId| {
            let mut holders = scored.iter().filter(|other| other.data(model).contains(&data));
            holders.any(|other| other.name != reader.name || reads_other_rows(model, reader, data))
        };
        let given = &model[reader.needs(model).into_iter().find(informs)?].name;
        let message = format!("an observation of `{given}` that is left out still informs the fit");
        let warning = Diagnostic::warning("loo::dependent", message)
            .label(reader.span, format!("this depends on `{given}`"));
        Some(warning.help("in a time series, the score may be better than forecasts would be"))
    });
    warnings.collect()
}

fn reads_other_rows(model: &Model, reader: &Outcome, data: DataId) -> bool {
    let read = model.dependencies(reader.roots(model));
    let is_rows = |size: &Size| model[data].shape.contains(size);
    let mut carriers = read.downstream_of(|id| model[id].op == Op::Data(data)).into_iter();
    carriers.any(|id| model.mixes_rows(id, is_rows))
}
