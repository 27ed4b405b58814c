//! What follows from a fit and its model file: predictions, the prior alone, and cross-validation.

mod advice;
mod check;
mod compare;
mod evaluation;
mod figures;
mod fit;
mod fitted;
mod folder;
mod given;
pub mod groups;
mod loo;
mod new_rows;
mod prediction;
mod psis;
mod questions;
mod results;
mod weight;

pub use advice::{advise_on_comparison, verdict};
pub use check::{Replicated, TestStatistic, replicate};
pub use compare::{RankedModel, compare};
pub use fit::Fit;
pub use folder::analyse;
pub(crate) use folder::require_same_meaning;
pub use loo::{Loo, RATIOS_IN_MEMORY, ScoredVariable, Total, loo};
use new_rows::NewRows;
pub use psis::PointwiseScore;
pub use results::{
    PredictOptions, Predicted, PredictedElement, Predictions, last_output, predict,
    spreadsheet_text,
};
