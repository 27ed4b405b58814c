//! The pointwise log likelihood: one log density for each observation.

use rustc_hash::FxHashSet as Set;

use super::outcome::{Collector, Outcomes};
use crate::diagnostic::Diagnostic;
use crate::model::{Enclosing, ExprId, Model, Observation, Op, Reduction, Scalar, Size, Term};
use crate::role::{CLARIFY, NORMALISES, Role, Roles, TRUNCATE};
use crate::source::{Sources, Span};

pub enum PointwiseError {
    /// A name was asked for that is not among those that the model observes.
    Unobserved { name: String, observed: Vec<String> },
    /// Some statements cannot be split by observation.
    Model(Vec<Diagnostic>),
}

pub fn unsplittable(span: Span, reason: impl Into<String>) -> Diagnostic {
    Diagnostic::error("loo::unclear", "this cannot be split into one term for each observation")
        .label(span, reason)
}

/// The log likelihoods of the variables named in `only`, or of all if it is empty, with a warning
/// for each statement that is passed over.
pub fn pointwise(
    roles: &Roles,
    sources: &Sources,
    only: &[String],
) -> Result<Outcomes, PointwiseError> {
    let (model, mut outcomes) = (roles.model, Collector::new(roles.model, sources));
    let (mut errors, mut warnings, mut names) = (Vec::new(), Vec::new(), Vec::new());
    let passed_over = |term: &Term, reason| {
        Diagnostic::warning("loo::passed_over", "this is in no observation's log likelihood")
            .label(term.span, reason)
    };
    let mut normalisers = Vec::new();
    for (term, role) in &roles.terms {
        match *role {
            Role::Normaliser => normalisers.push(term),
            Role::Likelihood(ref taken) => {
                let own: Vec<_> = taken.iter().map(|taken| outcomes.locate(taken).0).collect();
                if only.is_empty() || own.iter().any(|name| only.contains(name)) {
                    let split = split(model, sources, term, taken);
                    let added = split.and_then(|term| outcomes.add(term, taken[0]));
                    errors.extend(added.err().map(|reason| unsplittable(term.span, reason)));
                }
                names.extend(own);
            }
            Role::Unclear(reason) if only.is_empty() => {
                errors.push(unsplittable(term.span, reason).help(format!(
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
        return Err(PointwiseError::Unobserved { name: name.clone(), observed: names });
    }
    for term in normalisers {
        if outcomes.found.iter().any(|outcome| outcome.shares_parameters(model, term)) {
            errors.push(unsplittable(term.span, NORMALISES).help(TRUNCATE));
        }
    }
    if errors.is_empty() {
        Ok(Outcomes { found: outcomes.found, warnings })
    } else {
        Err(PointwiseError::Model(errors))
    }
}

/// The same term without its sums, so that it has one element for each observation.
fn split(
    model: &Model,
    sources: &Sources,
    term: &Term,
    taken: &[&Observation],
) -> Result<Term, &'static str> {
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
    let split = Term { within, value, ..term.clone() };
    if term.tilde.is_some() {
        return Ok(split);
    }

    let first = taken[0];
    let is_same = |other: &&Observation| {
        let [ours, theirs] =
            [first, other].map(|one| (sources.text(one.origin.span), one.origin.call));
        model[other.value].op == model[first.value].op || ours == theirs
    };
    if !taken.iter().all(is_same) {
        return Err("it takes the densities of several different values");
    }
    let (shape, subject) = (&model[value].shape, &model[first.value].shape);
    let Some(rest) = subject[..subject.len() - first.event_rank].strip_prefix(&shape[..]) else {
        return Err("it has several terms for one observation");
    };
    // The expressions on the way from the densities that are taken to `value`.
    let results = Set::from_iter(taken.iter().map(|taken| taken.result));
    let is_result = |id| results.contains(&id);
    let downstream = model.dependencies_until([value], is_result).downstream_of(is_result);
    let between = &downstream - &results;
    let is_rows = |size: &Size| size.as_constant() != Some(1) && shape.contains(size);
    if rest.iter().any(|size| size.as_constant() != Some(1))
        || between.iter().any(|&id| model.mixes_rows(id, is_rows))
    {
        return Err("it joins several observations in one term");
    }
    let is_subtracted = |&id: &ExprId| match &model[id].op {
        Op::Apply(Scalar::Negate | Scalar::Subtract, operands) => {
            model.built_in_around(id).is_none()
                && downstream.contains(&operands[operands.len() - 1])
        }
        _ => false,
    };
    if between.iter().any(is_subtracted) {
        return Err("it subtracts the density of an observation");
    }
    Ok(split)
}
