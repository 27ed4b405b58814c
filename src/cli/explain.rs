//! `forge explain`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::print;
use super::session::{Failure, ModelArgs, Session};
use crate::compile::{Listing, Options, Purpose};

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// The stage whose output to show
    #[arg(long, value_enum, value_name = "STAGE", default_value = "loops")]
    emit: Stage,
}

#[derive(Clone, Copy, ValueEnum)]
enum Stage {
    /// The optimised graph, with its derivatives
    Ir,
    /// The same, in the loops that will run
    Loops,
    /// What is handed to Cranelift
    Clif,
    #[value(hide = true)]
    Cuda,
    #[value(hide = true)]
    Ptx,
}

pub fn explain(args: &ExplainArgs) -> Result<ExitCode, Failure> {
    let listing = Some(match args.emit {
        Stage::Ir => Listing::Ir,
        Stage::Loops => Listing::Loops,
        Stage::Clif => Listing::Clif,
        Stage::Cuda | Stage::Ptx => {
            return Err(Failure::Message("the CUDA back end is not supported yet".into()));
        }
    });
    let session =
        Session::open(&args.model.path, Options { listing, ..Options::new(Purpose::Sample) })?;
    print(session.compiled.listing.trim_end())
}
