//! Which of a model's terms are its prior, and which its likelihood.
//!
//! A `~` says which: it is a likelihood if its left side is data. Only a `target +=` has to be told
//! from its arithmetic, which `target` does.

mod target;

use std::cell::LazyCell;

use target::Classifier;

use crate::model::{Enclosing, ExprId, Measure, Model, Observation, Op, Stage, Term};

pub enum Role<'m> {
    /// It concerns the parameters alone. These are what it gives a density to.
    Prior(Vec<ExprId>),
    /// It takes densities or probabilities of data, at least one.
    Likelihood(Vec<&'m Observation>),
    /// It adds a number that no parameter changes.
    Constant,
    /// It seems to be the normalising constant of a truncated likelihood in another statement.
    Normaliser,
    /// A clause that says why.
    Unclear(&'static str),
}

/// What to do about a statement whose role is unclear.
pub(crate) const CLARIFY: &str = "write a likelihood as `DATA ~ …` or with `logpdf(…, DATA)`, and a \
                                  prior as `PARAMETERS ~ …`, each in a statement of its own";

pub(crate) const NORMALISES: &str = "this `target +=` seems to normalise another statement";
pub(crate) const TRUNCATE: &str = "say it in that statement, as in `y ~ truncated(poisson(rate), \
                                   lower = 1)`, or define a `dist`";

const READS_DATA: &str = "this `target +=` reads data, but takes no `logpdf` of it";
const MAY_BE_CENSORED: &str = "it may be a prior, or stand for observations that are censored";
const DATA_AND_PARAMETERS: &str = "its value is made of both data and parameters";
const ZERO: &str = "its 0 may be an observation or a constraint";

/// A model, with the role of each term.
pub struct Roles<'m> {
    pub model: &'m Model,
    pub terms: Vec<(&'m Term, Role<'m>)>,
}

impl<'m> Roles<'m> {
    pub fn new(model: &'m Model) -> Self {
        let classifier = LazyCell::new(|| Classifier::new(model));
        let role = |term: &'m Term| match &term.tilde {
            Some(tilde)
                if tilde.is_truncated_by_bounds
                    && classifier.imputes_censored(term, &model[tilde.observation]) =>
            {
                Role::Unclear(MAY_BE_CENSORED)
            }
            Some(tilde) => role_of_tilde(model, &model[tilde.observation], &term.within),
            None => classifier.role(term.value, &term.within),
        };
        Self { model, terms: model.terms.iter().map(|term| (term, role(term))).collect() }
    }

    /// Each density or probability of data in the likelihood.
    pub fn likelihoods(&self) -> impl Iterator<Item = &'m Observation> + '_ {
        self.terms.iter().flat_map(|(_, role)| match role {
            Role::Likelihood(observations) => observations.clone(),
            _ => Vec::new(),
        })
    }

    /// The terms that may censor, truncate or otherwise select what other statements observe.
    pub fn selections(&self) -> impl Iterator<Item = &'m Term> + '_ {
        let selections = self.terms.iter().filter(|(term, role)| match role {
            Role::Likelihood(taken) => taken.iter().any(|taken| {
                taken.measure == Measure::Tail || !taken.distribution.flags().is_empty()
            }),
            // Data that only picks parameters, as a map's neighbours do, selects nothing.
            Role::Unclear(READS_DATA) => {
                term.within.iter().any(Enclosing::is_branch)
                    || !self.model.ingredients([term.value]).data().is_empty()
            }
            Role::Normaliser | Role::Unclear(_) => true,
            Role::Prior(_) | Role::Constant => false,
        });
        selections.map(|(term, _)| *term)
    }
}

fn role_of_tilde<'m>(model: &Model, stated: &'m Observation, within: &[Enclosing]) -> Role<'m> {
    match model[stated.value].stage {
        _ if is_of_zero(model, stated) => Role::Unclear(ZERO),
        Stage::Constant | Stage::Data => Role::Likelihood(vec![stated]),
        _ if model.holds_data(stated.value) => Role::Unclear(DATA_AND_PARAMETERS),
        _ if is_constant(model, stated.result, within) => Role::Constant,
        _ => Role::Prior(vec![stated.value]),
    }
}

fn is_of_zero(model: &Model, observation: &Observation) -> bool {
    matches!(model[observation.value].op, Op::Int(0) | Op::Real(0))
}

/// Whether no parameter changes a term, or how often it counts.
fn is_constant(model: &Model, value: ExprId, within: &[Enclosing]) -> bool {
    model.controls(within).into_iter().chain([value]).all(|id| model[id].stage <= Stage::Data)
}
