//! The prior alone: a model without its likelihood.

use crate::diagnostic::Diagnostic;
use crate::model::{Model, Size};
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
    let mut model = model.clone();
    make_outcomes_optional(&mut model);
    Ok(Prior { model: Model { terms, ..model }, left_out })
}

/// Lets the data lack what only the likelihood observes, and drops the checks of it.
pub fn make_outcomes_optional(model: &mut Model) {
    let roles = Roles::new(model);
    let mut observed = model.ingredients(roles.likelihoods().map(|taken| taken.value)).data();
    let priors = roles.terms.iter().filter(|(_, role)| matches!(role, Role::Prior(_)));
    let priors = priors.flat_map(|(term, _)| [vec![term.value], model.controls(&term.within)]);
    let given = roles.likelihoods().flat_map(|taken| taken.distribution.all_arguments());
    let params = model.params.iter().flat_map(|one| [one.constrained].into_iter().chain(one.start));
    let sizes = model.data.iter().flat_map(|data| &data.shape).flat_map(Size::atoms);
    let outputs = model.outputs.iter().map(|output| output.value);
    // A flag of censoring may well be made from the outcome, and no draw reads one.
    let flags = roles.likelihoods().flat_map(|taken| taken.distribution.flags());
    let (flags, roots) = (Vec::from_iter(flags), priors.flatten().chain(params).chain(sizes));
    let roots = roots.chain(outputs).chain(given.filter(|id| !flags.contains(id)));
    let needed = model.dependencies(roots).data();
    observed.extend(model.ingredients(flags).data());
    observed.retain(|data| !needed.contains(data));

    let mut checks = std::mem::take(&mut model.checks);
    checks.retain(|check| {
        let read = model.dependencies(model.check_roots(check)).data();
        observed.iter().all(|data| !read.contains(data))
    });
    model.checks = checks;
    observed.iter().for_each(|data| model.data[data.0].is_optional = true);
}

fn unclear(span: Span, reason: &str) -> Diagnostic {
    Diagnostic::error("prior::unclear", "this may be a prior or a likelihood").label(span, reason)
}
