//! `forge explain`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use forge_engine::Error;
use forge_engine::explain::{self, ListingOptions, Representation};
use forge_runtime::options::flag;

use super::flags::ModelArgs;
use super::output::print;
use super::reporter::Terminal;

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// The stage whose output to show, in place of the shard plan
    #[arg(long, value_enum, value_name = "STAGE")]
    emit: Option<Emit>,

    /// Show the fallback gradient, which handles extreme arguments, in place of the fast path
    #[arg(long, requires = "emit")]
    careful: bool,

    /// The GPU architecture for `ptx` and `registers`
    #[arg(long, value_name = "ARCH", default_value = "sm_90")]
    cuda_arch: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// The optimised graph, with its derivatives
    Ir,
    /// The same, in the loops that will run
    Loops,
    /// What is handed to Cranelift
    Clif,
    /// The machine code for this processor
    Asm,
    /// The passes over the rows, as CUDA C++
    Cuda,
    /// The same, compiled by NVRTC
    Ptx,
    /// The registers and spills of each kernel
    Registers,
}

pub fn explain(args: &ExplainArgs) -> Result<ExitCode, Error> {
    let (path, data) = (&args.model.path, &args.model.data.source());
    let representation = match args.emit {
        None => return print(explain::plan(path, data, flag, &Terminal)?),
        Some(Emit::Ir) => Representation::Ir,
        Some(Emit::Loops) => Representation::Loops,
        Some(Emit::Clif) => Representation::Clif,
        Some(Emit::Asm) => Representation::Assembly,
        Some(Emit::Cuda) => Representation::Cuda,
        Some(Emit::Ptx) => Representation::Ptx,
        Some(Emit::Registers) => Representation::Registers,
    };
    let options =
        ListingOptions { representation, is_fallback: args.careful, architecture: &args.cuda_arch };
    print(explain::listing(path, data, &options, &Terminal)?.trim_end())
}
