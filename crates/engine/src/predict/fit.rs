//! A model, its data and draws of its parameters, wherever those are kept.

use std::sync::Arc;

use forge_front::diagnostic::Diagnostic;
use forge_front::model::Model;
use forge_front::source::Sources;
use forge_inference::density::Variable;
use forge_inference::statistics::Summary;
use forge_runtime::kernels::Kernels;

use crate::Error;
use crate::data::Dataset;
use crate::store::PosteriorRun;

/// All that prediction and cross-validation need. [`Fit::open`] reads one from a run's folder.
#[derive(Clone)]
pub struct Fit {
    /// What messages call it, such as its folder.
    pub name: String,
    /// The whole model, also where the draws are of its prior.
    pub model: Model,
    pub sources: Sources,
    pub dataset: Dataset,
    /// As they were sampled.
    pub parameters: Vec<Variable>,
    pub run: Arc<PosteriorRun>,
    /// It also says which draws are used: equally many from each chain that has any.
    pub summary: Summary,
    pub seed: u64,
    pub is_prior: bool,
    pub kernels: Kernels,
    pub threads: usize,
}

impl Fit {
    /// How many draws there are, in all chains together.
    pub fn draw_count(&self) -> usize {
        self.summary.chains.len() * self.summary.draws_per_chain
    }

    pub(super) fn fail(&self, errors: impl IntoIterator<Item = Diagnostic>) -> Error {
        Error::diagnosed(&Vec::from_iter(errors), &self.sources)
    }
}
