//! A model that a command works on: its text, its code and its data.

use std::path::Path;

use forge_compiler::compile::{Compiled, Options};
use forge_engine::data::Dataset;
use forge_engine::posterior::{self, Ansatz, Joined, Posterior, Reference};
use forge_front::check::Analysis;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::Model;
use forge_front::source::Sources;
use forge_runtime::kernels::Kernels;

use super::failure::Failure;
use super::flags::DataArgs;
use super::input;
use super::voice::show;

/// A model that has no errors, and its code.
pub struct Session {
    pub sources: Sources,
    pub model: Model,
    pub compiled: Compiled,
}

impl Session {
    /// Reads and compiles a model, showing its warnings.
    pub fn open(path: &Path, options: Options) -> Result<Session, Failure> {
        let (Analysis { sources, diagnostics, model }, supply) = input::read(path)?;
        show(&diagnostics, &sources);
        let model = model.ok_or(Failure::Reported)?;
        let compiled = supply.compiled(&model, options)?;
        Ok(Session { sources, model, compiled })
    }

    pub fn fail(&self, errors: &[Diagnostic]) -> Failure {
        Failure::shown(errors, &self.sources)
    }

    pub fn load(&self, data: &DataArgs, kernels: Kernels) -> Result<Dataset, Failure> {
        let dataset = posterior::load_data(&self.model, &data.files, data.missing(), kernels)
            .map_err(|errors| self.fail(&errors))?;
        show(&dataset.warnings, &self.sources);
        Ok(dataset)
    }

    pub fn join<'a>(
        &'a self,
        dataset: &'a Dataset,
        kernels: Kernels,
    ) -> Result<Joined<'a>, Failure> {
        Joined::new(Reference::new(&self.model, dataset, kernels), &self.compiled)
            .map_err(|error| self.fail(&[error]))
    }

    pub fn ansatz<'a>(&self, joined: Joined<'a>) -> Result<Ansatz<'a>, Failure> {
        Ansatz::new(joined).map_err(|error| self.fail(&[error]))
    }

    pub fn posterior<'a>(
        &'a self,
        reference: Reference<'a>,
        for_gpus: bool,
    ) -> Result<Posterior<'a>, Failure> {
        let load = if for_gpus { Posterior::for_gpus } else { Posterior::of };
        load(reference, &self.compiled).map_err(|error| self.fail(&[error]))
    }
}
