//! `forge explain`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use forge_runtime::cuda::nvrtc;

use super::session::{Failure, ModelArgs, Session};
use super::{plan, print};
use crate::compile::{Listing, Options, Purpose};
use crate::cuda::Generated;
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

    /// The GPU architecture for `ptx` and `registers`
    #[arg(long, value_name = "ARCH", default_value = "sm_90")]
    cuda_arch: String,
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
    /// The passes over the rows, as CUDA C++
    Cuda,
    /// The same, compiled by NVRTC
    Ptx,
    /// The registers and spills of each kernel
    Registers,
}

pub fn explain(args: &ExplainArgs) -> Result<ExitCode, Failure> {
    let listing = match args.emit {
        Some(Stage::Ir) => Some(Listing::Ir),
        Some(Stage::Loops) => Some(Listing::Loops),
        Some(Stage::Clif) => Some(Listing::Code(cpu::Listing::Clif)),
        Some(Stage::Asm) => Some(Listing::Code(cpu::Listing::Assembly)),
        _ => None,
    };
    let session =
        Session::open(&args.model.path, Options { listing, ..Options::new(Purpose::Sample) })?;
    let Session { model, sources, compiled } = &session;
    if listing.is_some() {
        let gradient =
            if args.careful { Some(compiled.careful(model)?) } else { compiled.ordinary.as_ref() };
        let modules = gradient.into_iter().chain(&compiled.record).chain([&compiled.checks]);
        return print(modules.map(|module| &module.listing[..]).collect::<String>().trim_end());
    }
    let kernels =
        compiled.for_gpus(model, !args.careful)?.kernels.as_ref().expect("it has kernels");
    let nvrtc = || nvrtc::compile(&kernels.source, &args.cuda_arch);
    match args.emit {
        Some(Stage::Cuda) => print(kernels.source.trim_end()),
        Some(Stage::Ptx) => print(nvrtc()?.ptx.trim_end()),
        Some(_) => print(nvrtc()?.log.trim_end()),
        None => print(format_args!(
            "{}\n\n{}",
            plan::describe(model, sources, &shard::analyse(model, sources)),
            on_gpus(kernels)
        )),
    }
}

fn on_gpus(kernels: &Generated) -> String {
    let passes = (1..).zip(&kernels.on_host).map(|(number, why)| match why {
        None => format!("  pass {number} over the rows runs on the GPUs\n"),
        Some(why) => format!("  pass {number} over the rows stays on the host, since {why}\n"),
    });
    let rest = if kernels.on_host.is_empty() {
        "no work is by row, so all of it stays"
    } else {
        "all other work stays"
    };
    format!("With --backend cuda\n{}  {rest} on the host", passes.collect::<String>())
}
