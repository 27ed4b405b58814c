//! `forge summary`, and the summary that `forge run` ends with.

pub mod walkers;

use std::path::{Path, PathBuf};

use clap::Args;
use forge_engine::Error;
use forge_engine::fit::Run;
use forge_engine::store::PosteriorRun;
use forge_inference::statistics::{Summary, VariableSummary, Warning};
use itertools::Itertools;

use super::flags::Format;
use super::output::print;
use super::reporter::note;
use super::table::table;
use super::text::{printable, shell_words};

#[derive(Args)]
pub struct SummaryArgs {
    /// A run's folder; the run may be unfinished
    #[arg(value_name = "RUN")]
    folder: PathBuf,

    /// A table for people, or the fields of summary.json for scripts
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Show only these variables or elements, in full, such as 'sigma,L[2,1]'
    #[arg(long, value_name = "NAMES")]
    only: Vec<String>,

    /// Show every element of long arrays
    #[arg(long)]
    all: bool,
}

pub fn summary(args: &SummaryArgs) -> Result<(), Error> {
    let PosteriorRun { manifest, mut summary, .. } = match Run::open(&args.folder)? {
        Run::Posterior(run) => *run,
        Run::Walkers(run) if args.only.is_empty() => {
            return walkers::summary(&run, args.format, args.all);
        }
        Run::Walkers(_) => {
            return Err(Error::of("--only is for posteriors, and this is a run of a walker model"));
        }
    };
    if !args.only.is_empty() {
        select(&mut summary.variables, &args.only)?;
    }
    if let Some(failure) = &manifest.failure {
        note(format_args!("warning: this run failed: {}", printable(failure)));
    }
    if manifest.prior {
        note("note: these are draws of the prior alone");
    }
    if !summary.finished {
        let (draws, all, chains) =
            (summary.draws_per_chain, manifest.settings.rows(), summary.chains.len());
        note(match draws {
            0 => "note: the run is unfinished, and has no draws yet".into(),
            _ => format!(
                "note: the run is unfinished: these are {draws} of {all} draws in each of {chains} chains"
            ),
        });
    }
    match args.format {
        Format::Json => print(serde_json::to_string_pretty(&summary)?),
        Format::Text if summary.draws_per_chain == 0 => Ok(()),
        Format::Text => show(&summary, &args.folder, !args.all && args.only.is_empty()),
    }
}

/// Prints the table, and then to standard error the warnings.
pub fn show(summary: &Summary, folder: &Path, abridge: bool) -> Result<(), Error> {
    let table = table(&summary.variables, abridge);
    let status = print(table.text.trim_end());
    if table.hidden > 0 {
        let command = shell_words(&["forge", "summary", &folder.display().to_string(), "--all"]);
        note(format_args!("note: {} rows are left out; `{command}` shows them", table.hidden));
    }
    if !summary.unchecked.is_empty() {
        let names = printable(&summary.unchecked.join(", "));
        note(format_args!("note: the run has no record of {names}, so no warning covers them"));
    }
    warn(&summary.warnings);
    status
}

pub fn warn(warnings: &[Warning]) {
    for warning in warnings {
        note(format_args!("warning: {}\n  help: {}", printable(&warning.message), warning.help));
    }
}

pub fn select(elements: &mut Vec<VariableSummary>, lists: &[String]) -> Result<(), Error> {
    let is_known = |name: &str| elements.iter().any(|element| element.is_called(name));
    // A label may hold brackets of its own.
    let names = lists.iter().flat_map(|list| match is_known(list) {
        true => vec![list.as_str()],
        false => split_names(list).collect(),
    });
    let names: Vec<&str> = names.collect();
    if let Some(name) = names.iter().find(|name| !is_known(name)) {
        let known = elements.iter().map(VariableSummary::variable).dedup().join(", ");
        let help = format!("It has: {known}.");
        return Err(Error::with_help(format!("the run has no `{name}`"), help));
    }
    elements.retain(|element| names.iter().any(|name| element.is_called(name)));
    Ok(())
}

/// Splits at the commas that are outside brackets.
fn split_names(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separates = move |c| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ',' && depth == 0
    };
    list.split(separates).map(str::trim)
}
