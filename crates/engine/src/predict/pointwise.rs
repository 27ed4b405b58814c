//! A model's likelihood as one log density for each observation.

use forge_compiler::ir::Set;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{
    Enclosing, ExprId, Model, Observation, Op, Reduction, Scalar, Size, Term, search,
};
use forge_front::source::Span;

use super::Fit;
use super::graph::mixes_rows;
use super::outcome::{Outcome, Outcomes};
use super::role::{CLARIFY, NORMALISES, Role, TRUNCATE, roles};
use crate::Error;

pub fn unclear(span: Span, reason: impl Into<String>) -> Diagnostic {
    Diagnostic::error("loo::unclear", "this cannot be split into one term for each observation")
        .label(span, reason)
}

/// The log likelihoods of the variables named in `only`, or of all if it is empty, with a warning
/// for each statement that is passed over.
pub fn pointwise(fit: &Fit, only: &[String]) -> Result<(Vec<Outcome>, Vec<Diagnostic>), Error> {
    let (model, mut outcomes) = (&fit.model, Outcomes::new(&fit.model, &fit.sources));
    let (mut errors, mut warnings, mut names) = (Vec::new(), Vec::new(), Vec::new());
    let passed_over = |term: &Term, reason| {
        Diagnostic::warning("loo::passed_over", "this is in no observation's log likelihood")
            .label(term.span, reason)
    };
    let mut normalisers = Vec::new();
    for (term, role) in roles(model) {
        match role {
            Role::Normaliser => normalisers.push(term),
            Role::Likelihood(taken) => {
                let own: Vec<_> = taken.iter().map(|taken| outcomes.locate(taken).0).collect();
                if only.is_empty() || own.iter().any(|name| only.contains(name)) {
                    let added = split(fit, term, &taken).and_then(|(within, value)| {
                        outcomes.add((term.span, &within), taken[0], value)
                    });
                    errors.extend(added.err().map(|reason| unclear(term.span, reason)));
                }
                names.extend(own);
            }
            Role::Unclear(reason) if only.is_empty() => {
                errors.push(unclear(term.span, reason).help(format!(
                    "{CLARIFY}; or if this is a prior, name what is observed with ⟨only⟩"
                )))
            }
            Role::Unclear(reason) => warnings.push(passed_over(term, reason)),
            Role::Constant => warnings.push(passed_over(term, "no parameter changes it")),
            Role::Prior(_) => {}
        }
    }
    if let Some(name) = only.iter().find(|name| !names.contains(name)) {
        names.dedup();
        let help = format!("It observes: {}.", names.join(", "));
        return Err(Error::with_help(format!("the model does not observe `{name}`"), help));
    }
    for term in normalisers {
        if outcomes.found.iter().any(|outcome| outcome.shares_parameters(model, term)) {
            errors.push(unclear(term.span, NORMALISES).help(TRUNCATE));
        }
    }
    if errors.is_empty() { Ok((outcomes.found, warnings)) } else { Err(fit.fail(errors)) }
}

/// The loops and the array over which a term has one element for each observation.
fn split(
    fit: &Fit,
    term: &Term,
    taken: &[&Observation],
) -> Result<(Vec<Enclosing>, ExprId), &'static str> {
    let (model, first) = (&fit.model, taken[0]);
    let (mut within, mut value) = (term.within.clone(), term.value);
    while taken.iter().all(|taken| taken.result != value) {
        value = match model[value].op {
            Op::Reduce { reduction: Reduction::Sum, array, .. } => array,
            Op::Comprehension { over, body } if model[over].name.is_some() => {
                within.push(Enclosing::Loop(over));
                body
            }
            _ => break,
        };
    }
    if term.tilde.is_some() {
        return Ok((within, value));
    }

    let is_same = |other: &&Observation| {
        let [ours, theirs] =
            [first, other].map(|one| (fit.sources.text(one.origin.span), one.origin.call));
        model[other.value].op == model[first.value].op || ours == theirs
    };
    if !taken.iter().all(is_same) {
        return Err("it takes the densities of several different values");
    }
    let (shape, subject) = (&model[value].shape, &model[first.value].shape);
    let Some(rest) = subject[..subject.len() - first.event_rank].strip_prefix(&shape[..]) else {
        return Err("it has several terms for one observation");
    };
    let between = between(model, value, taken);
    let is_rows = |size: &Size| size.as_constant() != Some(1) && shape.contains(size);
    if rest.iter().any(|size| size.as_constant() != Some(1))
        || between.iter().any(|&id| mixes_rows(model, id, &is_rows))
    {
        return Err("it joins several observations in one term");
    }
    let is_subtracted = |&id: &ExprId| match &model[id].op {
        Op::Apply(Scalar::Negate | Scalar::Subtract, operands) => {
            let last = operands[operands.len() - 1];
            model.built_in_around(id).is_none()
                && (between.contains(&last) || taken.iter().any(|one| one.result == last))
        }
        _ => false,
    };
    if between.iter().any(is_subtracted) {
        return Err("it subtracts the density of an observation");
    }
    Ok((within, value))
}

/// The expressions on the way from the densities that are taken to `value`.
fn between(model: &Model, value: ExprId, taken: &[&Observation]) -> Vec<ExprId> {
    let mut carriers: Set<ExprId> = taken.iter().map(|taken| taken.result).collect();
    let mut around =
        search([value], |id| if carriers.contains(&id) { vec![] } else { model.inputs(id) });
    around.sort_unstable();
    around.retain(|&id| {
        model.inputs(id).iter().any(|input| carriers.contains(input)) && carriers.insert(id)
    });
    around
}
