//! `forge explain`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::session::{self, Failure, ModelArgs, Session};
use super::{plan, print};
use crate::check::Analysis;
use crate::compile::{Listing, Options, Purpose};
use crate::{cpu, shard};

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// The stage whose output to show, in place of the shard plan
    #[arg(long, value_enum, value_name = "STAGE")]
    emit: Option<Stage>,

    /// Show the gradient that handles extreme arguments, in place of the one for ordinary ones
    #[arg(long, requires = "emit")]
    careful: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Stage {
    /// The optimised graph, with its derivatives
    Ir,
    /// The same, in the loops that will run
    Loops,
    /// What is handed to Cranelift
    Clif,
    /// The machine code for this processor
    Asm,
    #[value(hide = true)]
    Cuda,
    #[value(hide = true)]
    Ptx,
}

pub fn explain(args: &ExplainArgs) -> Result<ExitCode, Failure> {
    if let Some(stage) = args.emit {
        return emit(args, stage);
    }
    let Analysis { sources, diagnostics, model } = session::analyse(&args.model.path)?;
    session::show(&diagnostics, &sources);
    let model = model.ok_or(Failure::Reported)?;
    print(plan::describe(&model, &sources, &shard::analyse(&model, &sources)))
}

fn emit(args: &ExplainArgs, stage: Stage) -> Result<ExitCode, Failure> {
    let listing = Some(match stage {
        Stage::Ir => Listing::Ir,
        Stage::Loops => Listing::Loops,
        Stage::Clif => Listing::Code(cpu::Listing::Clif),
        Stage::Asm => Listing::Code(cpu::Listing::Assembly),
        Stage::Cuda | Stage::Ptx => {
            return Err(Failure::Message("the CUDA back end is not supported yet".into()));
        }
    });
    let session =
        Session::open(&args.model.path, Options { listing, ..Options::new(Purpose::Sample) })?;
    let compiled = &session.compiled;
    let gradient = if args.careful {
        Some(compiled.careful(&session.model)?)
    } else {
        compiled.ordinary.as_ref()
    };
    let modules = gradient.into_iter().chain(&compiled.record).chain([&compiled.checks]);
    print(modules.map(|module| &module.listing[..]).collect::<String>().trim_end())
}
