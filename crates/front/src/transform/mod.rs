//! Model-to-model transforms. Each pass is a function of a typed model, and needs no data.
//!
//! A pass reads the `~` statements in `Model::terms`, their `Roles`, and the dependence analysis. It
//! rewrites the graph with `Model::push` and `Model::redefine`, or with an `Editor` where it needs
//! types to be inferred or a distribution to be inlined.

mod expected;
mod hierarchy;
mod new_rows;
mod outcome;
mod pointwise;
mod predictive;
mod prior;
mod prior_draws;
mod weights;

pub use expected::with_expectations;
pub use hierarchy::{Hierarchy, Latent, LocationScale, Monomial, Spread, hierarchy};
pub use new_rows::{MixedReductions, RowChange};
pub use outcome::{Outcome, Outcomes};
pub use pointwise::{PointwiseError, pointwise, unsplittable};
pub use predictive::{analyse_to_predict, outputs, predictive, skipped, with_replicas};
pub use prior::{Prior, make_outcomes_optional, prior};
pub use prior_draws::{PriorDraws, prior_draws};
pub use weights::{Weights, weights};

pub use crate::check::Editor;
