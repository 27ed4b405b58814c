//! A model, its data and draws of its parameters, wherever those are kept.

use std::sync::Arc;

use forge_front::diagnostic::Diagnostic;
use forge_front::model::Model;
use forge_front::source::{FileId, Sources};
use forge_runtime::kernels::Kernels;

use crate::Error;
use crate::data::{DataSource, Dataset};
use crate::store::PosteriorRun;

/// All that prediction and cross-validation need. [`Fit::open`] reads one from a run's folder.
#[derive(Clone)]
pub struct Fit {
    /// What messages call it, such as its folder.
    pub name: String,
    /// The whole model, also where the draws are of its prior.
    pub model: Model,
    pub sources: Sources,
    /// Where the `dataset` was read.
    pub data: DataSource,
    pub dataset: Dataset,
    /// The file whose outputs alone are to be predicted, if there is one.
    pub questions: Option<FileId>,
    pub run: Arc<PosteriorRun>,
    pub kernels: Kernels,
    pub threads: usize,
}

impl Fit {
    pub fn seed(&self) -> u64 {
        self.run.manifest.settings.tuning.seed
    }

    /// How many draws there are, in all chains together.
    pub fn draw_count(&self) -> usize {
        self.run.summary.chains.len() * self.run.summary.draws_per_chain
    }

    pub(super) fn fail(&self, errors: impl IntoIterator<Item = Diagnostic>) -> Error {
        Error::diagnosed(&Vec::from_iter(errors), &self.sources)
    }
}
