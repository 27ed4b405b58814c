//! Predictive draws of whatever the model observes, and its outputs.

use super::evaluation::{Evaluation, Program};
use super::graph::{controls, data_among, reached};
use super::outcome::{Outcome, Outcomes, distinct};
use super::role::{CLARIFY, Role, roles};
use super::{Error, Fit};
use crate::diagnostic::Diagnostic;
use crate::model::{DataId, Model, Observation, Term};
use crate::source::Span;

/// A fit's predictions, compiled.
pub struct Prediction<'f> {
    fit: &'f Fit,
    program: Program,
    /// What is not drawn, and what is drawn in a way that may surprise.
    warnings: Vec<Diagnostic>,
}

/// The predictive draws of an observed variable, beside what was observed.
pub struct Replicated {
    pub name: String,
    pub is_int: bool,
    pub observed: Vec<f64>,
    /// Each is as long as `observed`.
    pub draws: Vec<Vec<f64>>,
}

pub struct Replicates {
    /// It is empty where nothing can be drawn.
    pub variables: Vec<Replicated>,
    pub warnings: Vec<Diagnostic>,
}

/// Up to `most` evenly spaced draws of each observed variable, on the fit's own rows.
pub fn replicate(fit: &Fit, most: usize, seed: u64) -> Result<Replicates, Error> {
    let (outcomes, mut warnings) = drawn(fit);
    warnings.extend(conditions(&fit.model, &outcomes));
    let program = Program::new(fit.model.clone(), outcomes, Vec::new())?;
    let prediction = Prediction { fit, program, warnings };
    let (evaluation, warnings) = prediction.start(seed)?;
    let variables = evaluation.quantities.iter().map(|quantity| {
        let observed = quantity.observed.as_deref().unwrap_or_default();
        Replicated {
            name: quantity.variable.name.clone(),
            is_int: quantity.variable.is_int,
            observed: quantity.elements.iter().map(|&slot| observed[slot]).collect(),
            draws: Vec::new(),
        }
    });
    let mut variables: Vec<_> = variables.collect();
    evaluation.each_batch(most, |batch| {
        for draw in batch {
            let mut values = draw.values.iter().copied();
            for Replicated { observed, draws, .. } in &mut variables {
                draws.push(values.by_ref().take(observed.len()).collect());
            }
        }
        Ok::<_, Error>(())
    })?;
    Ok(Replicates { variables, warnings })
}

impl<'f> Prediction<'f> {
    /// On the fit's own rows.
    pub fn new(fit: &'f Fit) -> Result<Self, Error> {
        let (outcomes, mut warnings) = drawn(fit);
        warnings.extend(conditions(&fit.model, &outcomes));
        let outputs = outputs(&fit.model, &outcomes);
        Ok(Self { fit, program: Program::new(fit.model.clone(), outcomes, outputs)?, warnings })
    }

    /// The draws, and the warnings about them.
    pub fn start(&self, seed: u64) -> Result<(Evaluation<'_>, Vec<Diagnostic>), Error> {
        let evaluation = self.program.start(self.fit, &self.fit.dataset, seed)?;
        let repeated = evaluation.repeated.iter().map(|(name, span)| {
            skipped(*span, format!("an element of `{name}` is observed more than once"))
        });
        let warnings = self.warnings.iter().cloned().chain(repeated).collect();
        Ok((evaluation, warnings))
    }
}

fn skipped(span: Span, reason: impl Into<String>) -> Diagnostic {
    Diagnostic::warning("predict::skipped", "this is not predicted").label(span, reason)
}

/// The draws for each `~` on data, and a warning for each part of the likelihood that has none.
fn drawn(fit: &Fit) -> (Vec<Outcome>, Vec<Diagnostic>) {
    let mut outcomes = Outcomes::new(&fit.model, &fit.sources);
    let mut add = |term: &Term, taken: &Observation| match &taken.replica {
        Some(Ok(replica)) => outcomes
            .add((term.span, &term.within), taken, *replica)
            .map_err(|reason| skipped(term.span, reason)),
        Some(Err(reason)) => Err(skipped(term.span, reason)),
        None => Err(skipped(term.span, "`target +=` does not say how to draw")
            .help("write it with `~`, or add an `output` that uses `draw`")),
    };
    let warnings = roles(&fit.model).into_iter().filter_map(|(term, role)| match role {
        Role::Likelihood(taken) => add(term, taken[0]).err(),
        Role::Unclear(reason) => Some(skipped(term.span, reason).help(CLARIFY)),
        Role::Prior(_) | Role::Constant => None,
    });
    let warnings = warnings.collect();
    (outcomes.found, warnings)
}

fn outputs(model: &Model, outcomes: &[Outcome]) -> Vec<Outcome> {
    let outputs = model.outputs.iter().map(|output| {
        Outcome::whole(model, &distinct(output.name.clone(), outcomes), output.span, output.value)
    });
    outputs.collect()
}

/// The data that it takes to draw an outcome.
fn needed_data(model: &Model, outcome: &Outcome) -> Vec<DataId> {
    let parts = outcome.values.parts.iter();
    let roots = parts.flat_map(|part| [controls(model, &part.within), vec![part.value]].concat());
    data_among(model, &reached(model, roots))
}

/// Warns of each outcome whose distribution reads what was observed.
fn conditions(model: &Model, outcomes: &[Outcome]) -> Vec<Diagnostic> {
    let observed: Vec<_> = outcomes.iter().flat_map(|outcome| outcome.data(model)).collect();
    let warnings = outcomes.iter().filter_map(|outcome| {
        let given = needed_data(model, outcome).into_iter().find(|data| observed.contains(data))?;
        let (name, given) = (&outcome.name, &model[given].name);
        let message = format!("`{name}` is drawn given the observed `{given}`, not a drawn one");
        let warning = Diagnostic::warning("predict::conditional", message)
            .label(outcome.span, format!("this distribution reads `{given}`"));
        Some(warning.help("in a time series, each draw looks one step ahead"))
    });
    warnings.collect()
}
