//! What follows from a fit and its model file: predictions, the prior alone, and cross-validation.
//! It reads a run's folder and its data, and never touches the terminal.

mod compare;
mod evaluation;
mod fit;
mod fitted;
mod given;
mod graph;
mod loo;
mod new_rows;
mod outcome;
mod output;
mod pointwise;
mod prediction;
mod prior;
mod psis;
mod reductions;
mod role;
mod weight;

pub use compare::{Difference, Mismatch, Ranked, compare};
pub use evaluation::{Draw, Evaluation, Quantity};
pub use fit::{Fit, analyse};
use forge_compiler::compile::Bug;
use forge_front::diagnostic::{Diagnostic, render};
use forge_front::source::Sources;
pub use loo::{Loo, Observed, RATIOS_IN_MEMORY, Total, loo};
pub use new_rows::NewRows;
pub use output::last_output;
pub use prediction::{Prediction, Replicated, Replicates, replicate};
pub use prior::{Prior, prior};
pub use psis::Point;

use crate::run;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Run(#[from] run::Error),
    #[error(transparent)]
    Bug(#[from] Bug),
    /// Faults that point into the model, with its text.
    #[error("{}", .0.iter().map(|error| render(error, .1, false)).collect::<String>())]
    Model(Vec<Diagnostic>, Sources),
    #[error("{message}\n  help: {help}")]
    Refused { message: String, help: String },
}

impl Error {
    fn refused(message: impl Into<String>, help: impl Into<String>) -> Self {
        Error::Refused { message: message.into(), help: help.into() }
    }
}
