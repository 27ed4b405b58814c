//! Finds what is wrong with a model and its data, without running it.

use std::path::Path;

use forge_compiler::compile::{Options, Purpose};
use forge_front::check::Analysis;
use forge_front::model::Model;
use forge_front::shard;
use forge_front::source::Sources;

use crate::bind::{BoundModel, load_data};
use crate::data::{DataSource, Dataset};
use crate::environment::Environment;
use crate::{Error, Job, Observer, model_file};

/// The diagnostics are those of the model, of sharding it if it `must_shard`, and of any data.
pub fn check(
    path: &Path,
    data: &DataSource,
    must_shard: bool,
    observer: &dyn Observer,
) -> Result<Analysis, Error> {
    let (mut analysis, supply) = model_file::read(path, observer)?;
    let Analysis { sources, diagnostics, model: Some(model) } = &mut analysis else {
        return Ok(analysis);
    };
    if must_shard {
        let plan = shard::analyse(model, sources);
        diagnostics.splice(..0, plan.faults);
        diagnostics.extend(plan.warnings);
    }
    // A model that declares no data can be checked in full without any.
    if !data.is_empty() || model.data.is_empty() {
        let compiled = supply.compiled(model, Options::new(Purpose::Check))?;
        let kernels = Job::ALONE.kernels()?;
        match load_data(model, data, kernels) {
            Ok(dataset) => {
                let env = Environment::new(model, &dataset, kernels);
                diagnostics.extend(BoundModel::new(env, &compiled).err());
                diagnostics.extend(dataset.warnings);
            }
            Err(errors) => diagnostics.extend(errors),
        }
    }
    Ok(analysis)
}

/// Reads the data that a model declares, and checks its shapes but not its values.
pub fn read_data(model: &Model, sources: &Sources, data: &DataSource) -> Result<Dataset, Error> {
    load_data(model, data, Job::ALONE.kernels()?)
        .map_err(|errors| Error::diagnosed(&errors, sources))
}
