//! What follows from a fit and its model file: predictions, the prior alone, and cross-validation.

mod check;
mod compare;
mod evaluation;
mod fit;
mod fitted;
mod folder;
mod given;
mod graph;
mod loo;
mod new_rows;
mod outcome;
mod pointwise;
mod prediction;
mod prior;
mod psis;
mod reductions;
mod results;
mod role;
mod weight;

pub use check::{Replicated, TestStatistic, replicate};
pub use compare::{Ranked, compare};
pub use fit::{DrawsInMemory, Fit, ParameterDraws, Visit};
pub use folder::analyse;
pub use loo::{Loo, Observed, RATIOS_IN_MEMORY, Total, loo};
use new_rows::NewRows;
pub use prior::{Prior, prior};
pub use psis::Point;
pub use results::{PredictOptions, Predicted, PredictedElement, Predictions, last_output, predict};
