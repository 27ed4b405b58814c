//! `forge explain`.

use std::path::PathBuf;

use clap::Args;
use forge_engine::Error;
use forge_engine::data::PointSource;
use forge_engine::explain::{
    self, Explanation, Finding, Line, ListingOptions, Representation, Speed, shortened,
};
use forge_runtime::options::flag;
use serde_json::{Value, json};

use super::flags::{Format, ModelArgs, one_of};
use super::output::print;
use super::reporter::Terminal;

/// Lines with less of the time than this are not listed.
const SMALLEST_SHARE: f64 = 0.01;
/// The most characters of a line that are shown.
const WIDEST: usize = 72;

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// A JSON file with the parameters' values at which to try the fast path [default: random points]
    #[arg(long, value_name = "POINT.json", conflicts_with = "emit")]
    at: Option<PathBuf>,

    /// Text for people, or JSON with what is slow, for scripts
    #[arg(long, value_enum, default_value_t, conflicts_with = "emit")]
    format: Format,

    /// The stage whose output to show, in place of the shard plan and what is slow
    #[arg(long, value_name = "STAGE", value_parser = one_of(Representation::CHOICES))]
    emit: Option<Representation>,

    /// Show the fallback gradient, which handles extreme arguments, in place of the fast path
    #[arg(long, requires = "emit")]
    careful: bool,

    /// The GPU architecture for `ptx` and `registers`
    #[arg(long, value_name = "ARCH", default_value = "sm_90")]
    cuda_arch: String,
}

pub fn explain(args: &ExplainArgs) -> Result<(), Error> {
    let (path, data) = (&args.model.path, &args.model.data.source());
    let Some(representation) = args.emit else {
        let point = args.at.as_deref().map(PointSource::File);
        let Explanation { plan, speed } = explain::explain(path, data, point, flag, &Terminal)?;
        return match args.format {
            Format::Json => print(as_json(&speed)),
            Format::Text => {
                print(format_args!("{plan}\n\n{}\n\n{}", shares(&speed), findings(&speed)))
            }
        };
    };
    let options =
        ListingOptions { representation, is_fallback: args.careful, architecture: &args.cuda_arch };
    print(explain::listing(path, data, &options, &Terminal)?.trim_end())
}

fn place(Line { is_elsewhere, file, number, .. }: &Line) -> String {
    if *is_elsewhere { format!("line {number} of {file}") } else { format!("line {number}") }
}

fn shares(speed: &Speed) -> String {
    let Some(shares) = &speed.shares else {
        return "Time by line\n  this depends on the sizes, so give --data".into();
    };
    let shown = || shares.iter().filter(|(_, share)| *share >= SMALLEST_SHARE);
    let width = shown().map(|(line, _)| place(line).chars().count()).max().unwrap_or(0);
    let rows = shown().map(|(line, share)| {
        format!(
            "\n  {:3.0}%  {:width$}  {}",
            100.0 * share,
            place(line),
            shortened(&line.text, WIDEST)
        )
    });
    let rows = Some(rows.collect::<String>()).filter(|rows| !rows.is_empty());
    format!(
        "Time by line, estimated from the compiled code{}",
        rows.as_deref().unwrap_or("\n  no line stands out")
    )
}

fn findings(speed: &Speed) -> String {
    let rows = speed.findings.iter().map(|Finding { line, share, message, help, .. }| {
        let share = share.map(|share| format!("{:.0}% of the time", 100.0 * share));
        let heading = Vec::from_iter(line.iter().map(place).chain(share)).join(", ");
        let colon = if heading.is_empty() { "" } else { ": " };
        format!("\n  {heading}{colon}{message}\n    help: {help}")
    });
    let rows = if speed.findings.is_empty() {
        "\n  nothing was found".into()
    } else {
        rows.collect::<String>()
    };
    format!("What is slow{rows}")
}

fn as_json(speed: &Speed) -> Value {
    let share = |(line, share): &(Line, f64)| json!({ "file": line.file, "line": line.number, "share": share });
    let cause = |Finding { code, line, share, message, help }: &Finding| {
        let (file, line) = line.as_ref().map(|line| (&line.file, line.number)).unzip();
        json!({ "code": code, "file": file, "line": line, "share": share, "message": message, "help": help })
    };
    json!({
        "basis": "cost_model",
        "lines": speed.shares.as_ref().map(|shares| Value::from_iter(shares.iter().map(share))),
        "causes": Value::from_iter(speed.findings.iter().map(cause)),
    })
}
