//! The posterior predictive model: a draw for each `~` on data.

use rustc_hash::FxHashMap as Map;

use super::Editor;
use super::outcome::{Collector, Outcome, Outcomes, distinct};
use crate::check::{self, Analysis, Reader};
use crate::diagnostic::Diagnostic;
use crate::model::{Enclosing, Model, ObservationId, Stage, Term};
use crate::role::{CLARIFY, NORMALISES, Role, Roles, TRUNCATE};
use crate::source::{Sources, Span};

/// Checks a run's model, and gives it its replicas.
pub fn analyse_to_predict(name: &str, text: String, read: Reader) -> Analysis {
    let mut analysis = check::analyse_priors_as_written(name, text, read);
    match analysis.model.take().map(|model| with_replicas(model, &analysis.sources)).transpose() {
        Ok(model) => analysis.model = model,
        Err(errors) => analysis.diagnostics = errors,
    }
    analysis
}

/// Gives each `~` on data its `replica`.
pub fn with_replicas(model: Model, sources: &Sources) -> Result<Model, Vec<Diagnostic>> {
    let observations = model.observations.iter().enumerate();
    let of_data =
        observations.filter(|(_, one)| one.is_tilde && model[one.value].stage <= Stage::Data);
    let of_data: Vec<_> = of_data.map(|(at, one)| (ObservationId(at), one.origin.span)).collect();
    let mut terms = model.terms.clone();
    let tildes = terms
        .iter_mut()
        .filter_map(|Term { span, within, tilde, .. }| Some((*span, within, tilde.as_mut()?)));
    let mut tildes: Map<_, _> = tildes.map(|found| (found.2.observation, found)).collect();

    let mut editor = Editor::new(model, sources);
    let never = [Enclosing::Branch(editor.real(0.0), true)];
    for (observation, span) in of_data {
        match tildes.remove(&observation) {
            Some((span, within, tilde)) => {
                tilde.replica =
                    Some(editor.draw(observation, span, within).map_err(|error| error.message));
            }
            // A statement that a constant switches off keeps its random streams, so that the others
            // draw the same either way.
            None => drop(editor.draw(observation, span, &never)),
        }
    }
    Ok(Model { terms, ..editor.finish()? })
}

/// The replicas of each observed array, and a warning for each part of the likelihood that has none.
pub fn predictive(roles: &Roles, sources: &Sources) -> Outcomes {
    let (model, mut outcomes) = (roles.model, Collector::new(roles.model, sources));
    let mut add = |term: &Term| match term
        .tilde
        .as_ref()
        .and_then(|tilde| tilde.replica.as_ref())
        .zip(model.stated(term))
    {
        Some((Ok(replica), stated)) => outcomes
            .add(term.span, &term.within, stated, *replica)
            .map_err(|reason| skipped(term.span, reason)),
        Some((Err(reason), _)) => Err(skipped(term.span, reason)),
        None => Err(skipped(term.span, "`target +=` does not say how to draw")
            .help("write it with `~`, or add an `output` that uses `draw`")),
    };
    let warnings = roles.terms.iter().filter_map(|(term, role)| match role {
        Role::Likelihood(_) => add(term).err(),
        Role::Unclear(reason) => Some(skipped(term.span, *reason).help(CLARIFY)),
        Role::Prior(_) | Role::Constant | Role::Normaliser => None,
    });
    let mut warnings: Vec<_> = warnings.collect();
    // Draws from the distribution as it is written would be of another model.
    for (term, _) in roles.terms.iter().filter(|(_, role)| matches!(role, Role::Normaliser)) {
        let changed =
            outcomes.found.extract_if(.., |outcome| outcome.shares_parameters(model, term));
        warnings.extend(changed.map(|Outcome { name, .. }| {
            Diagnostic::warning("predict::skipped", format!("`{name}` is not predicted"))
                .label(term.span, NORMALISES)
                .help(TRUNCATE)
        }));
    }
    Outcomes { found: outcomes.found, warnings }
}

/// The model's outputs, under names that none of `outcomes` has.
pub fn outputs(model: &Model, outcomes: &[Outcome]) -> Vec<Outcome> {
    let outputs = model.outputs.iter().map(|output| {
        Outcome::whole(model, &distinct(output.name.clone(), outcomes), output.span, output.value)
    });
    outputs.collect()
}

pub fn skipped(span: Span, reason: impl Into<String>) -> Diagnostic {
    Diagnostic::warning("predict::skipped", "this is not predicted").label(span, reason)
}
