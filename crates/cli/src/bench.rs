//! `forge bench`: the time of a gradient, or of a walker model's step.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Args;
use forge_engine::bench::Timing;
use forge_engine::data::PointSource;
use forge_engine::fit::Overrides;
use forge_engine::{Error, Job, Program, Purpose};
use serde_json::json;

use super::cluster::{ClusterArgs, Given};
use super::flags::{Format, LayoutArgs, ModelArgs};
use super::output::print;
use super::reporter::Terminal;
use super::walk_flags::StepArgs;

#[derive(Args)]
pub struct BenchArgs {
    #[command(flatten)]
    given: Given,

    #[command(flatten)]
    model: ModelArgs,

    /// A JSON file with a value for each parameter, on its declared scale [default: random points]
    #[arg(long, value_name = "POINT.json")]
    at: Option<PathBuf>,

    /// How many chains ask for gradients [default: 1]
    #[arg(long, value_name = "N")]
    chains: Option<NonZeroUsize>,

    /// Text for people, or JSON for scripts
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    layout: LayoutArgs,

    #[command(flatten)]
    walk: StepArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn bench(args: &BenchArgs) -> Result<ExitCode, Error> {
    args.cluster.join(&args.given, None, |job| bench_on(job, args).map(|()| ExitCode::SUCCESS))
}

fn bench_on(job: Job, args: &BenchArgs) -> Result<(), Error> {
    let began = Instant::now();
    let program = Program::open(&args.model.path, Purpose::Sample, &Terminal)?;
    let (opening, is_vmc) = (began.elapsed(), program.model.vmc.is_some());
    let settings = args.walk.add_to(Overrides::default().with("chains", args.chains));
    let (data, layout) = (args.model.data.source(), args.layout.options());
    let point = args.at.as_deref().map(PointSource::File);
    let Timing { seconds, compiling, report, description, instruction_set, regroupings } =
        forge_engine::bench::time(&program, &data, point, &settings, layout, job, &Terminal)?;
    let compile_seconds = (opening + compiling).as_secs_f64();
    let mut json = json!({
        "seconds_per_gradient": seconds,
        "compile_seconds": compile_seconds,
        "backend": report.backend,
        "backend_reason": report.backend_reason,
        "processes": report.n_processes,
        "instruction_set": instruction_set,
    });
    let time = if is_vmc {
        json["seconds_per_step"] = seconds.into();
        format!("step      {:.3} ms", seconds * 1e3)
    } else {
        (json["shards"], json["regroupings"]) = (report.n_shards.into(), json!(regroupings));
        format!("gradient  {:.3} µs for each chain", seconds * 1e6)
    };
    match args.format {
        Format::Json => print(json),
        Format::Text => print(format_args!(
            "{description}\n{time}, with {instruction_set} kernels\ncompile   {:.1} ms{}",
            compile_seconds * 1e3,
            regroupings.iter().map(|what| format!("\nrows      {what}")).collect::<String>()
        )),
    }
}
