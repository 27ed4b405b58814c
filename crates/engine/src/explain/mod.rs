//! What forge makes of a model: where its work runs, what is slow, and each stage of compiling it.

mod fallback;
mod shard_plan;
mod speed;
mod walkers;

use std::path::Path;

use forge_compiler::compile::{Generated, Listing, Options, Purpose};
use forge_compiler::lengths::Lengths;
use forge_compiler::regroup::Choice;
use forge_runtime::cuda::nvrtc;
use forge_runtime::execute::walkers::Quantity;
use forge_runtime::kernels::TILE;
use forge_runtime::options::Spelling;
pub use shard_plan::{shard_plan, shortened};
pub use speed::{Finding, Line, Speed};

use crate::data::{DataSource, PointSource};
use crate::environment::Environment;
use crate::evaluate::free_position;
use crate::posterior::Posterior;
use crate::{Error, Job, Observer, Program};

#[derive(Clone, Copy)]
pub enum Representation {
    Ir,
    Loops,
    Clif,
    Asm,
    Cuda,
    Ptx,
    Registers,
}

impl Representation {
    /// Each as users name it, and what it means.
    pub const CHOICES: [(&str, Self, &str); 7] = [
        ("ir", Self::Ir, "The optimised graph, with its derivatives"),
        ("loops", Self::Loops, "The same, in the loops that will run"),
        ("clif", Self::Clif, "What is handed to Cranelift"),
        ("asm", Self::Asm, "The machine code for this processor"),
        ("cuda", Self::Cuda, "The passes over the rows, as CUDA C++"),
        ("ptx", Self::Ptx, "The same, compiled by NVRTC"),
        ("registers", Self::Registers, "The registers and spills of each kernel"),
    ];
}

pub struct ListingOptions<'a> {
    pub representation: Representation,
    /// Whether to list the fallback gradient, and not the fast path.
    pub is_fallback: bool,
    /// What NVRTC compiles for, such as `sm_90`.
    pub architecture: &'a str,
}

pub struct Explanation {
    /// How the model is sharded, what becomes of any data's rows, and what would run on GPUs.
    pub plan: String,
    pub speed: Speed,
}

/// Whether the fast path answers is tried at `point`, or without one, where a sampler might start.
pub fn explain(
    path: &Path,
    data: &DataSource,
    point: Option<PointSource>,
    spelling: Spelling,
    observer: &dyn Observer,
) -> Result<Explanation, Error> {
    let options = Options { listing: Some(Listing::Profile), ..Options::new(Purpose::Sample) };
    let program = Program::open_with(path, options, observer)?;
    let (Program { model, sources, compiled }, kernels) = (&program, Job::ALONE.kernels()?);
    if model.vmc.is_some() && point.is_some() {
        return Err(Error::usage("⟨at⟩ does not apply to a walker model, which has no fallback"));
    }
    let has_data = !data.is_empty() || model.data.is_empty() || point.is_some();
    let dataset = has_data.then(|| program.load(data, kernels, observer)).transpose()?;
    let env = dataset.as_ref().map(|dataset| Environment::new(model, dataset, kernels));
    let with_gpus = format!("With {}", spelling("backend", Some("cuda")));
    if model.vmc.is_some() {
        let (on_devices, on_gpus) = (walkers::on_devices(model), walkers::on_gpus(&program)?);
        let module = compiled.walkers(model, Quantity::Observables, false)?;
        let speed = Speed::of(&program, module, env.map(|env| env.of_batch(TILE)));
        return Ok(Explanation { plan: format!("{on_devices}\n\n{with_gpus}\n{on_gpus}"), speed });
    }
    let (speed, on_cpus) = match env {
        None => (Speed::of(&program, compiled.fast_path(model, Choice::default())?, None), None),
        Some(env) => {
            let mut posterior = program.posterior(env, false)?;
            let at =
                point.map(|point| free_position(&program, &mut posterior, point)).transpose()?;
            let mut speed = Speed::of(&program, posterior.module(), Some(posterior.environment()));
            speed.findings.splice(..0, fallback::findings(&program, &posterior, at)?);
            (speed, (!data.is_empty()).then(|| on_cpus(&posterior)))
        }
    };
    let kernels = compiled.for_gpus(model, true)?.kernels.as_ref();
    let on_gpus = on_gpus(kernels.expect("it was compiled for GPUs"));
    let (plan, on_cpus) = (shard_plan(model, sources, spelling), on_cpus.unwrap_or_default());
    Ok(Explanation { plan: format!("{plan}\n\n{on_cpus}{with_gpus}\n{on_gpus}"), speed })
}

/// Each of the model's programs. With data, the gradient is the one that the data chooses.
pub fn listing(
    path: &Path,
    data: &DataSource,
    &ListingOptions { representation, is_fallback, architecture }: &ListingOptions,
    observer: &dyn Observer,
) -> Result<String, Error> {
    let listing = match representation {
        Representation::Ir => Some(Listing::Ir),
        Representation::Loops => Some(Listing::Loops),
        Representation::Clif => Some(Listing::Clif),
        Representation::Asm => Some(Listing::Assembly),
        Representation::Cuda | Representation::Ptx | Representation::Registers => None,
    };
    let options = Options { listing, ..Options::new(Purpose::Sample) };
    let program = Program::open_with(path, options, observer)?;
    let (Program { model, compiled, .. }, for_gpus) = (&program, listing.is_none());
    with_posterior(&program, data, observer, |posterior| {
        let quantities = compiled.quantities(model).iter();
        let batched = quantities.map(|&quantity| compiled.walkers(model, quantity, for_gpus));
        let mut modules = batched.collect::<Result<Vec<_>, _>>()?;
        modules.extend(match posterior {
            _ if model.vmc.is_some() => None,
            _ if for_gpus => Some(compiled.for_gpus(model, !is_fallback)?),
            _ if is_fallback => Some(compiled.fallback(model)?),
            Some(posterior) => Some(posterior.module()),
            None => Some(compiled.fast_path(model, Choice::default())?),
        });
        if !for_gpus {
            modules.extend(compiled.record.iter().chain([&compiled.checks]));
            return Ok(modules.iter().map(|module| &module.listing[..]).collect());
        }
        let texts = modules.iter().flat_map(|module| &module.kernels).map(|kernels| {
            let nvrtc = || nvrtc::compile(&kernels.source, architecture);
            Ok(match representation {
                Representation::Ptx => nvrtc()?.ptx,
                Representation::Registers => nvrtc()?.log,
                _ => kernels.source.clone(),
            })
        });
        texts.collect()
    })
}

/// There is none without data, or for a walker model.
fn with_posterior<T>(
    program: &Program,
    data: &DataSource,
    observer: &dyn Observer,
    work: impl FnOnce(Option<&Posterior>) -> Result<T, Error>,
) -> Result<T, Error> {
    if data.is_empty() || program.model.vmc.is_some() {
        return work(None);
    }
    let kernels = Job::ALONE.kernels()?;
    let dataset = program.load(data, kernels, observer)?;
    work(Some(&program.posterior(Environment::new(&program.model, &dataset, kernels), false)?))
}

fn on_cpus(posterior: &Posterior) -> String {
    let done = posterior.regroupings().iter().map(|what| format!("  {what}\n"));
    let undone = posterior.obstacles().iter();
    let undone = undone.map(|why| format!("  rows are not {}, since {why}\n", why.prevents()));
    let lengths = match posterior.lengths() {
        Lengths::AsWritten => None,
        Lengths::Fixed(size) => Some(format!("  short loops are compiled for a size of {size}\n")),
        Lengths::Padded(size) => Some(format!("  sizes that differ by row are padded to {size}\n")),
    };
    let lines: String = lengths.into_iter().chain(done).chain(undone).collect();
    format!("With this data, on the CPU\n{lines}\n")
}

fn on_gpus(kernels: &Generated) -> String {
    let passes = (1..).zip(&kernels.on_host).map(|(number, why)| match why {
        None => format!("  pass {number} over the rows runs on the GPUs\n"),
        Some(why) => format!("  pass {number} over the rows stays on the host, since {why}\n"),
    });
    let rest = match kernels.on_host[..] {
        [] => "no work is by row, so all of it stays",
        _ => "all other work stays",
    };
    format!("{}  {rest} on the host", passes.collect::<String>())
}
