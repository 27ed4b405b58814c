//! A model that has no errors, with its code.

use std::path::Path;

use forge_compiler::compile::{Compiled, Options, Purpose, compile};
use forge_front::check::Analysis;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::Model;
use forge_front::source::Sources;
use forge_runtime::kernels::Kernels;

use crate::bind::{self, BoundModel};
use crate::data::{DataSource, Dataset};
use crate::environment::Environment;
use crate::posterior::Posterior;
use crate::wavefunction::TrialWavefunction;
use crate::{Error, Observer, model_file};

pub struct Program {
    pub sources: Sources,
    pub model: Model,
    pub compiled: Compiled,
}

impl Program {
    /// Reads and compiles a model, showing its warnings.
    pub fn open(path: &Path, purpose: Purpose, observer: &dyn Observer) -> Result<Program, Error> {
        Self::open_with(path, Options::new(purpose), observer)
    }

    pub(crate) fn open_with(
        path: &Path,
        options: Options,
        observer: &dyn Observer,
    ) -> Result<Program, Error> {
        let (analysis, supply) = model_file::read(path, observer)?;
        let (model, sources) = accepted(analysis, observer)?;
        Ok(Program { compiled: supply.compiled(&model, options)?, sources, model })
    }

    /// The same, for a model that has been checked.
    pub fn compile(
        analysis: Analysis,
        purpose: Purpose,
        observer: &dyn Observer,
    ) -> Result<Program, Error> {
        let (model, sources) = accepted(analysis, observer)?;
        Ok(Program { compiled: compile(&model, Options::new(purpose))?, sources, model })
    }

    /// Another model from the same sources, such as a transform of this one.
    pub fn recompile(&self, model: Model, purpose: Purpose) -> Result<Program, Error> {
        let compiled = compile(&model, Options::new(purpose))?;
        Ok(Program { sources: self.sources.clone(), model, compiled })
    }

    pub fn fail(&self, errors: &[Diagnostic]) -> Error {
        Error::diagnosed(errors, &self.sources)
    }

    pub fn load(
        &self,
        source: &DataSource,
        kernels: Kernels,
        observer: &dyn Observer,
    ) -> Result<Dataset, Error> {
        let dataset =
            bind::load_data(&self.model, source, kernels).map_err(|errors| self.fail(&errors))?;
        observer.show(&dataset.warnings, &self.sources);
        Ok(dataset)
    }

    pub fn bind<'a>(
        &'a self,
        dataset: &'a Dataset,
        kernels: Kernels,
    ) -> Result<BoundModel<'a>, Error> {
        BoundModel::new(Environment::new(&self.model, dataset, kernels), &self.compiled)
            .map_err(|error| self.fail(&[error]))
    }

    pub fn wavefunction<'a>(&self, bound: BoundModel<'a>) -> Result<TrialWavefunction<'a>, Error> {
        TrialWavefunction::new(bound).map_err(|error| self.fail(&[error]))
    }

    pub fn posterior<'a>(
        &'a self,
        env: Environment<'a>,
        for_gpus: bool,
    ) -> Result<Posterior<'a>, Error> {
        let load = if for_gpus { Posterior::for_gpus } else { Posterior::new };
        load(env, &self.compiled).map_err(|error| self.fail(&[error]))
    }
}

/// The model, unless it has errors. Its warnings are shown.
pub(crate) fn accepted(
    analysis: Analysis,
    observer: &dyn Observer,
) -> Result<(Model, Sources), Error> {
    let Analysis { sources, diagnostics, model } = analysis;
    let model = model.ok_or_else(|| Error::diagnosed(&diagnostics, &sources))?;
    observer.show(&diagnostics, &sources);
    Ok((model, sources))
}
