//! A model whose replicas are expected values, and not draws.

use super::Editor;
use crate::check::Expectation;
use crate::diagnostic::Diagnostic;
use crate::model::{Model, Op, Output};
use crate::source::Sources;

/// Gives each `~` on data its mean as its replica. One over categories gains an output of their
/// probabilities instead.
pub fn with_expectations(model: Model, sources: &Sources) -> Result<Model, Vec<Diagnostic>> {
    let (mut terms, mut outputs, mut errors) = (model.terms.clone(), Vec::new(), Vec::new());
    let names = Vec::from_iter(model.observations.iter().map(|taken| {
        match model[model.without_subscripts(taken.value)].op {
            Op::Data(data) => model[data].name.clone(),
            _ => sources.text(taken.origin.span).into(),
        }
    }));
    let mut editor = Editor::new(model, sources);
    for term in &mut terms {
        let Some(tilde) = term.tilde.as_ref().filter(|tilde| tilde.replica.is_some()) else {
            continue;
        };
        let (observation, span) = (tilde.observation, term.span);
        let refuse = |reason: String| {
            Diagnostic::error("predict::expected", "this has no expected value")
                .label(span, reason)
                .help("leave out ⟨expected⟩, and take the mean of the draws")
        };
        match editor.expectation(observation, term) {
            Ok(Expectation::Mean(mean)) => {
                term.tilde.iter_mut().for_each(|tilde| tilde.replica = Some(Ok(mean)));
            }
            Ok(Expectation::Probabilities(value)) if term.within.is_empty() => {
                outputs.push(Output { name: names[observation.0].clone(), span, value });
            }
            Ok(_) => errors.push(refuse("its categories are in a loop or a branch".into())),
            Err(error) => errors.push(refuse(error.message)),
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    let model = editor.finish()?;
    outputs.extend(model.outputs.iter().cloned());
    Ok(Model { terms, outputs, ..model })
}
