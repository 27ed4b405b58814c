//! `forge check`.

use std::process::ExitCode;

use clap::Args;
use forge_compiler::compile::{Options, Purpose};
use forge_engine::Error;
use forge_engine::bind::{BoundModel, load_data};
use forge_engine::environment::Environment;
use forge_engine::model_file::{self, Supply};
use forge_front::check::Analysis;
use forge_front::diagnostic::{Diagnostic, to_json};
use forge_front::model::Model;
use forge_front::shard;
use forge_runtime::options::flag;

use super::flags::{Format, ModelArgs, ShardArgs, ShardMode};
use super::machine::kernels;
use super::output::print;
use super::voice::Terminal;
use super::voice::{note, show};

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    model: ModelArgs,

    #[command(flatten)]
    shard: ShardArgs,

    /// With `json`, the diagnostics go to standard output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn check(args: &CheckArgs) -> Result<ExitCode, Error> {
    let (Analysis { sources, mut diagnostics, model }, supply) =
        model_file::read(&args.model.path, &Terminal)?;
    if let Some(model) = model.as_ref().filter(|_| args.shard.shard == ShardMode::On) {
        let plan = shard::analyse(model, &sources);
        diagnostics.splice(..0, plan.faults);
        diagnostics.extend(plan.warnings);
    }
    // A model that declares no data can be checked in full without any.
    if let Some(model) =
        model.filter(|model| !args.model.data.files.is_empty() || model.data.is_empty())
    {
        diagnostics.extend(check_data(&model, &supply, &args.model)?);
    }
    let has_errors = diagnostics.iter().any(Diagnostic::is_error);
    match args.format {
        Format::Json => drop(print(to_json(
            &Vec::from_iter(diagnostics.iter().map(|found| found.spelt(flag))),
            &sources,
        ))?),
        Format::Text if diagnostics.is_empty() => {
            note(format_args!("{}: no problems", args.model.path.display()))
        }
        Format::Text => show(&diagnostics, &sources),
    }
    if has_errors { Err(Error::reported()) } else { Ok(ExitCode::SUCCESS) }
}

fn check_data(model: &Model, supply: &Supply, args: &ModelArgs) -> Result<Vec<Diagnostic>, Error> {
    let (compiled, kernels) = (supply.compiled(model, Options::new(Purpose::Check))?, kernels()?);
    Ok(match load_data(model, &args.data.source(), kernels) {
        Ok(dataset) => {
            let error =
                BoundModel::new(Environment::new(model, &dataset, kernels), &compiled).err();
            error.into_iter().chain(dataset.warnings).collect()
        }
        Err(errors) => errors,
    })
}
