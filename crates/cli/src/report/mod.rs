//! `forge report`: a run as one HTML page that needs nothing else, and runs no script.
//!
//! The modules here gather texts and figures, and `page.html` lays them out. The template escapes
//! every value, so that a label from the data stays text.

mod posterior;
mod predictive;
mod verdict;
mod walkers;

use std::path::{Path, PathBuf};

use clap::Args;
use forge_engine::explain::shard_plan;
use forge_engine::fit::Run;
use forge_engine::store::{REPORT, ShardReport, Source};
use forge_engine::{Error, Observer, predict};
use forge_front::syntax::fragment;
use forge_runtime::options::flag;
use forge_runtime::temporary;
use itertools::Itertools;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use super::fit::FitArgs;
use super::output::{self, print};
use crate::reporter::Terminal;

#[derive(Args)]
pub struct ReportArgs {
    /// A run's folder; the run may be unfinished
    #[arg(value_name = "RUN")]
    folder: PathBuf,

    /// The file to write [default: report.html in the run's folder]
    #[arg(long, value_name = "FILE", short)]
    out: Option<PathBuf>,

    /// Replace the file in --out
    #[arg(long, requires = "out")]
    force: bool,

    /// Draw the chains of these variables or elements, such as 'sigma,L[2,1]' [default: some of each]
    #[arg(long, value_name = "NAMES")]
    plot: Vec<String>,

    #[command(flatten)]
    fit: FitArgs,
}

pub fn report(args: &ReportArgs) -> Result<(), Error> {
    output::check_free(args.out.as_deref(), args.force)?;
    let page = match Run::open(&args.folder)? {
        Run::Walkers(run) => walkers::page(&args.folder, &run)?,
        Run::Posterior(run) => posterior::page(args, run.into())?,
    };
    // A predictive check that was cut short must not replace a whole report.
    <dyn Observer>::require_not_cancelled(&Terminal)?;
    let mut templates = Environment::new();
    templates.add_template("style.css", include_str!("style.css"))?;
    templates.add_template("page.html", include_str!("page.html"))?;
    let html = templates.get_template("page.html")?.render(Serde(page))?;
    let out = args.out.clone().unwrap_or_else(|| args.folder.join(REPORT));
    output::write(&out, &html).map_err(|cause| Error::unwritable(&out, cause))?;
    print(out.display())
}

/// What a page says of any kind of run: its name, layout and source.
fn setting(folder: &Path, sources: &[Source]) -> Value {
    let name = sources.first().map_or("", |own| &own.name);
    let listing = |source: &Source| {
        let line = |line| {
            let pieces = fragment::classify(line).into_iter().filter(|piece| !piece.1.is_empty());
            let name = |class| format!("{class:?}").to_lowercase();
            Value::from_iter(pieces.map(|(class, text)| json!([name(class), text])))
        };
        json!({ "name": source.name, "lines": Value::from_iter(source.text.lines().map(line)) })
    };
    let analysis = predict::analyse(sources);
    let sampled = analysis.model.as_ref().filter(|model| model.vmc.is_none());
    let plan = sampled.map(|model| shard_plan(model, &analysis.sources, flag));
    json!({
        "name": name,
        "title": title(Path::new(name)),
        "folder": folder.display().to_string(),
        "version": env!("CARGO_PKG_VERSION"),
        "layout": ShardReport::read(folder),
        "plan": plan,
        "sources": Value::from_iter(sources.iter().map(listing)),
    })
}

/// The file's stem, or its folder's name where that says more.
fn title(model: &Path) -> String {
    let folder = model.parent().and_then(Path::file_name).filter(|_| model.ends_with("model.bfm"));
    let folder = folder.filter(|folder| !folder.to_string_lossy().starts_with(temporary::PREFIX));
    folder.or(model.file_stem()).unwrap_or_default().to_string_lossy().into()
}

/// With commas between the thousands.
fn grouped(count: impl ToString) -> String {
    let digits: Vec<char> = count.to_string().chars().collect();
    digits.rchunks(3).rev().map(String::from_iter).join(",")
}

fn duration(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{seconds:.2} s"),
        ..6000.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
