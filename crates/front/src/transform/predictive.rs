//! The posterior predictive model: a draw for each `~` on data.

use rustc_hash::FxHashMap as Map;

use super::Editor;
use super::outcome::{Collector, Outcome, Outcomes, distinct};
use crate::check::{self, Analysis, Reader};
use crate::diagnostic::Diagnostic;
use crate::model::{Enclosing, Model, ObservationId, Stage, Term, Tilde};
use crate::role::{CLARIFY, NORMALISES, Role, Roles, TRUNCATE};
use crate::source::{File, Sources, Span};

/// Checks a run's model, with any `questions` about it, and gives it its replicas.
pub fn analyse_to_predict(
    name: &str,
    text: String,
    questions: Option<File>,
    read: Reader,
) -> Analysis {
    let mut analysis = check::analyse_priors_as_written(name, text, questions, read);
    match analysis.model.take().map(|model| with_replicas(model, &analysis.sources)).transpose() {
        Ok(model) => analysis.model = model,
        Err(errors) => analysis.diagnostics = errors,
    }
    analysis
}

/// Gives each `~` on data its `replica`.
pub fn with_replicas(model: Model, sources: &Sources) -> Result<Model, Vec<Diagnostic>> {
    let mut terms = model.terms.clone();
    let mut of_data: Vec<_> = (0..).map(ObservationId).zip(model.observations.clone()).collect();
    of_data.retain(|(_, one)| one.is_tilde && model[one.value].stage <= Stage::Data);
    let stated = terms.iter_mut().filter_map(|term| Some((term.tilde.as_ref()?.observation, term)));
    let mut stated = Map::from_iter(stated);
    let mut editor = Editor::new(model, sources);
    let never = Enclosing::Branch(editor.real(0.0), true);
    for (id, one) in of_data {
        // A statement that a constant switches off has no term. It keeps its random streams, so that
        // the others draw the same either way.
        let mut off = Term { within: vec![never], ..Term::target(one.origin.span, one.result) };
        let term = stated.remove(&id).unwrap_or(&mut off);
        let replica = editor.draw(id, term).map_err(|error| error.message);
        if let Some(tilde) = &mut term.tilde {
            tilde.replica = Some(replica);
        }
    }
    Ok(Model { terms, ..editor.finish()? })
}

/// The replicas of each observed array, and a warning for each part of the likelihood that has none.
pub fn predictive(roles: &Roles, sources: &Sources) -> Outcomes {
    let (model, mut outcomes) = (roles.model, Collector::new(roles.model, sources));
    let mut add = |term: &Term| match &term.tilde {
        Some(Tilde { observation, replica: Some(replica), .. }) => {
            let value = *replica.as_ref().map_err(|reason| skipped(term.span, reason))?;
            let added = outcomes.add(Term { value, ..term.clone() }, &model[*observation]);
            added.map_err(|reason| skipped(term.span, reason))
        }
        _ => Err(skipped(term.span, "`target +=` does not say how to draw")
            .help("write it with `~`, or add an `output` that uses `draw`")),
    };
    let warnings = roles.terms.iter().filter_map(|(term, role)| match role {
        // Its probabilities stand in for it.
        _ if model.outputs.iter().any(|output| output.span == term.span) => None,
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
