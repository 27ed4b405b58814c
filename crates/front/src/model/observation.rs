//! The uses of distributions in a model, as they were written.

use serde::{Deserialize, Serialize};

use super::{ExprId, Origin};
use crate::source::Span;

/// A `~`, `logpdf`, `log_cdf` or `log_ccdf` in a user's file.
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
    /// Whether `value` is a parameter whose bounds leave a part of the distribution's mass that
    /// changes with other parameters, and this statement does not renormalise it.
    pub is_cut: bool,
    /// For a `~` on data, where `check::analyse_to_predict` made the model: a draw with the shape of
    /// `value`, or why there can be none.
    pub replica: Option<Result<ExprId, String>>,
}

/// A `dist` or a combinator, with its arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distribution {
    pub name: String,
    pub span: Span,
    /// In the order of its definition, without `inner` and any that were left out.
    pub arguments: Vec<ExprId>,
    /// What a combinator is applied to.
    pub inner: Option<Box<Distribution>>,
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

impl Distribution {
    /// This one and those inside it, outermost first.
    pub fn nested(&self) -> impl Iterator<Item = &Distribution> {
        std::iter::successors(Some(self), |outer| outer.inner.as_deref())
    }

    pub fn all_arguments(&self) -> impl Iterator<Item = ExprId> + '_ {
        self.nested().flat_map(|part| part.arguments.iter().copied())
    }
}
