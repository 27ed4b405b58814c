//! The `~` statements of a model and its other uses of distributions, as they were written.

use serde::{Deserialize, Serialize};

use super::{ExprId, Model, ObservationId, Origin, Term};
use crate::source::Span;

/// A statement `value ~ distribution`. Its term has the loops and branches around it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tilde {
    /// Its value and its distribution.
    pub observation: ObservationId,
    /// Whether the value is a parameter whose bounds truncate the distribution to a mass that changes
    /// with other parameters, and this statement does not renormalise it.
    pub is_truncated_by_bounds: bool,
    /// For data, after `transform::with_replicas`: a posterior predictive draw with the shape of the
    /// value, or why there can be none.
    pub replica: Option<Result<ExprId, String>>,
}

/// A distribution applied to a value: a `~`, `logpdf`, `log_cdf` or `log_ccdf` in a user's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation {
    pub value: ExprId,
    pub origin: Origin,
    pub distribution: Distribution,
    /// How many of the last axes of `value` make one value of the distribution.
    pub event_rank: usize,
    /// The log density or log probability that is taken.
    pub result: ExprId,
    pub measure: Measure,
    /// Whether it is a `~`, even one that has no term because a constant condition rules it out.
    pub is_tilde: bool,
}

/// A `dist` or a combinator, with its arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distribution {
    pub name: String,
    pub span: Span,
    /// Whether it is the standard library's, and not a user's of the same name.
    pub built_in: bool,
    /// In the order of its definition, without `inner` and any that were left out.
    pub arguments: Vec<Argument>,
    /// What a combinator is applied to.
    pub inner: Option<Box<Distribution>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Argument {
    /// As the definition names it, such as `sigma`.
    pub name: String,
    pub value: ExprId,
    pub span: Span,
}

/// What an observation's result is the logarithm of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Measure {
    Density,
    /// The probability of one value of a discrete distribution.
    Mass,
    /// A mass where this int is nonzero, since the value lies on a point mass, and elsewhere a
    /// density. It has the shape of the result.
    Mixed(ExprId),
    /// The probability of all values to one side.
    Tail,
}

impl Model {
    /// What a term's `~` states, if it has one.
    pub fn stated(&self, term: &Term) -> Option<&Observation> {
        term.tilde.as_ref().map(|tilde| &self[tilde.observation])
    }
}

impl Distribution {
    /// This one and those inside it, outermost first.
    pub fn nested(&self) -> impl Iterator<Item = &Distribution> {
        std::iter::successors(Some(self), |outer| outer.inner.as_deref())
    }

    fn row_arguments(&self, names: &[&str]) -> Vec<ExprId> {
        let combinators = self.nested().filter(|part| part.built_in && part.inner.is_some());
        let arguments = combinators.flat_map(|part| &part.arguments);
        arguments.filter(|one| names.contains(&&*one.name)).map(|one| one.value).collect()
    }

    /// What says which values are censored, where bounds do not.
    pub fn flags(&self) -> Vec<ExprId> {
        self.row_arguments(&["right", "left"])
    }

    pub fn weight(&self) -> Option<ExprId> {
        self.row_arguments(&["weight"]).pop()
    }

    pub fn all_arguments(&self) -> impl Iterator<Item = ExprId> + '_ {
        self.nested().flat_map(|part| part.arguments.iter().map(|argument| argument.value))
    }
}
