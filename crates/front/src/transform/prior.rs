//! The prior alone: a model without its likelihood.

use crate::diagnostic::Diagnostic;
use crate::model::Model;
use crate::role::{CLARIFY, NORMALISES, Role, Roles, TRUNCATE};
use crate::source::Span;

pub struct Prior {
    /// It has the same data, parameters and outputs.
    pub model: Model,
    /// The statements that were the likelihood.
    pub left_out: Vec<Span>,
}

pub fn prior(model: &Model) -> Result<Prior, Vec<Diagnostic>> {
    let (mut terms, mut left_out, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let mut with_priors = Vec::new();
    for (term, role) in Roles::new(model).terms {
        match role {
            Role::Prior(values) => {
                terms.push(term.clone());
                with_priors.extend(values);
            }
            Role::Likelihood(_) => left_out.push(term.span),
            Role::Constant => {}
            Role::Normaliser => errors.push(unclear(term.span, NORMALISES).help(TRUNCATE)),
            Role::Unclear(reason) => errors.push(unclear(term.span, reason).help(CLARIFY)),
        }
    }
    if errors.is_empty() {
        let covered = model.ingredients(with_priors);
        let unbounded = model.params.iter().filter(|param| !param.has_finite_volume);
        let flat = unbounded.filter(|param| !covered.contains(param.value));
        errors.extend(flat.map(|param| {
            let message = format!("`{}` has a flat prior, which cannot be sampled", param.name);
            Diagnostic::error("prior::flat", message)
                .label(param.span, "only the data holds this in")
                .help("give it a proper prior, or bound it on both sides")
        }));
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    Ok(Prior { model: Model { terms, ..model.clone() }, left_out })
}

fn unclear(span: Span, reason: &str) -> Diagnostic {
    Diagnostic::error("prior::unclear", "this may be a prior or a likelihood").label(span, reason)
}
