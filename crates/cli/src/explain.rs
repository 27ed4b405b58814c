//! `forge explain`.

mod walkers;

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use forge_compiler::compile::{Listing, Options, Purpose};
use forge_compiler::cpu;
use forge_compiler::cuda::Generated;
use forge_compiler::regroup::Choice;
use forge_engine::Error;
use forge_engine::Program;
use forge_engine::environment::Environment;
use forge_engine::posterior::Posterior;
use forge_front::shard;
use forge_runtime::cuda::nvrtc;

use super::flags::ModelArgs;
use super::machine::kernels;
use super::output::print;
use super::plan;
use super::voice::Terminal;

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// The stage whose output to show, in place of the shard plan
    #[arg(long, value_enum, value_name = "STAGE")]
    emit: Option<Stage>,

    /// Show the fallback gradient, which handles extreme arguments, in place of the fast path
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

pub fn explain(args: &ExplainArgs) -> Result<ExitCode, Error> {
    let listing = match args.emit {
        Some(Stage::Ir) => Some(Listing::Ir),
        Some(Stage::Loops) => Some(Listing::Loops),
        Some(Stage::Clif) => Some(Listing::Code(cpu::Listing::Clif)),
        Some(Stage::Asm) => Some(Listing::Code(cpu::Listing::Assembly)),
        _ => None,
    };
    let program = Program::open(
        &args.model.path,
        Options { listing, ..Options::new(Purpose::Sample) },
        &Terminal,
    )?;
    let Program { model, sources, compiled } = &program;
    let (is_walkers, quantities) = (model.vmc.is_some(), compiled.quantities(model).iter());
    let (data, kernels) = (&args.model.data, kernels()?);
    let has_rows = !is_walkers && !data.files.is_empty();
    let dataset = has_rows.then(|| program.load(&data.source(), kernels, &Terminal)).transpose()?;
    let env = dataset.as_ref().map(|dataset| Environment::new(model, dataset, kernels));
    let posterior = env.map(|env| program.posterior(env, false)).transpose()?;
    if listing.is_some() {
        let gradient = match &posterior {
            _ if is_walkers => None,
            _ if args.careful => Some(compiled.fallback(model)?),
            Some(posterior) => Some(posterior.module()),
            None => Some(compiled.fast_path(model, Choice::default())?),
        };
        let batched = quantities.map(|&quantity| compiled.walkers(model, quantity, false));
        let modules = batched.collect::<Result<Vec<_>, _>>()?.into_iter().chain(gradient);
        let modules = modules.chain(&compiled.record).chain([&compiled.checks]);
        return print(modules.map(|module| &module.listing[..]).collect::<String>().trim_end());
    }
    let modules: Vec<_> = match is_walkers {
        true => quantities
            .map(|&quantity| compiled.walkers(model, quantity, true))
            .collect::<Result<_, _>>()?,
        false => vec![compiled.for_gpus(model, !args.careful)?],
    };
    let texts = modules.into_iter().flat_map(|module| &module.kernels).map(|kernels| {
        let nvrtc = || nvrtc::compile(&kernels.source, &args.cuda_arch);
        Ok(match args.emit {
            Some(Stage::Cuda) => kernels.source.clone(),
            Some(Stage::Ptx) => nvrtc()?.ptx,
            Some(_) => nvrtc()?.log,
            None => {
                let plan = plan::describe(model, sources, &shard::analyse(model, sources));
                let on_cpus = posterior.as_ref().map(on_cpus).unwrap_or_default();
                format!("{plan}\n\n{on_cpus}{}", on_gpus(kernels))
            }
        })
    });
    match args.emit {
        None if is_walkers => print(walkers::plan(&program)?),
        _ => print(texts.collect::<Result<String, Error>>()?.trim_end()),
    }
}

fn on_cpus(posterior: &Posterior) -> String {
    let done = posterior.regroupings().iter().map(|what| format!("  {what}\n"));
    let undone = posterior.obstacles().iter();
    let undone = undone.map(|why| format!("  rows are not {}, since {why}\n", why.prevents()));
    let lines: String = done.chain(undone).collect();
    format!("With this data, on the CPU\n{lines}\n")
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
