//! `forge summary`, and the summary that `forge run` ends with.

pub mod walkers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use forge_engine::Error;
use forge_engine::fit::Run;
use forge_engine::store::PosteriorRun;
use forge_engine::summary::{self, Row};
use forge_inference::statistics::{Summary, VariableSummary, Warning, variable_of};
use itertools::Itertools;
use serde_json::{Value, json};

use super::fit::QuestionArgs;
use super::flags::{Format, TableFormat, probability};
use super::output::{print, print_csv};
use super::reporter::{Terminal, note};
use super::table::{SummaryTable, table, with_intervals};
use super::text::{printable, shell_words};

#[derive(Args)]
pub struct SummaryArgs {
    /// A run's folder; the run may be unfinished
    #[arg(value_name = "RUN")]
    folder: PathBuf,

    /// A table for people, the fields of summary.json for scripts, or the table in full as CSV
    #[arg(long, value_enum, default_value_t)]
    format: TableFormat,

    /// Show only these variables or elements, in full, such as 'sigma,L[2,1]'
    #[arg(long, value_name = "NAMES")]
    only: Vec<String>,

    /// Show every element of long arrays
    #[arg(long)]
    all: bool,

    /// Give the lower and upper end of the central interval with this probability, such as 0.95
    #[arg(long, value_name = "P", value_parser = probability)]
    interval: Option<f64>,

    #[command(flatten)]
    questions: QuestionArgs,
}

pub fn summary(args: &SummaryArgs) -> Result<(), Error> {
    let run = match Run::open(&args.folder)? {
        Run::Posterior(run) => Arc::from(run),
        Run::Walkers(run) => return walkers::summary(&run, args.format_for_walkers()?, args.all),
    };
    let asked = args.questions.ask(&args.folder, &run)?;
    let mut rows = summary::rows(&run, asked.as_ref(), args.interval, &Terminal)?;
    if !args.only.is_empty() {
        let is_wanted =
            selection(&Vec::from_iter(rows.iter().map(|row| &row.element.name[..])), &args.only)?;
        rows.retain(|row| is_wanted(&row.element.name));
    }
    note_state(&run);
    let named = || rows.iter().map(|row: &Row| (row.element.name.clone(), row.json()));
    match args.format {
        TableFormat::Json => {
            let mut all = json!(run.summary);
            all["variables"] = Value::from_iter(named());
            print(serde_json::to_string_pretty(&all)?)
        }
        TableFormat::Csv => {
            print_csv(&Vec::from_iter(named())).map(|()| warn(&run.summary.warnings))
        }
        TableFormat::Text if run.summary.draws_per_chain == 0 => Ok(()),
        TableFormat::Text => show_table(
            with_intervals(&rows, !args.all && args.only.is_empty()),
            &run.summary,
            &args.folder,
        ),
    }
}

impl SummaryArgs {
    fn format_for_walkers(&self) -> Result<Format, Error> {
        let flag = match self.format {
            _ if !self.only.is_empty() => "--only",
            _ if !self.questions.expr.is_empty() => "--expr",
            _ if self.interval.is_some() => "--interval",
            TableFormat::Csv => "--format csv",
            TableFormat::Json => return Ok(Format::Json),
            TableFormat::Text => return Ok(Format::Text),
        };
        Err(Error::of(format!("{flag} is for posteriors, and this is a run of a walker model")))
    }
}

/// Says so if these are not all the draws of a posterior.
pub fn note_state(PosteriorRun { manifest, summary, .. }: &PosteriorRun) {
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
}

/// Prints the table, and then to standard error the warnings.
pub fn show(summary: &Summary, folder: &Path) -> Result<(), Error> {
    show_table(table(&summary.variables, true), summary, folder)
}

fn show_table(table: SummaryTable, summary: &Summary, folder: &Path) -> Result<(), Error> {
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
    let is_wanted = selection(&Vec::from_iter(elements.iter().map(|one| &one.name[..])), lists)?;
    elements.retain(|element| is_wanted(&element.name));
    Ok(())
}

/// The test for the elements that `lists` name, by themselves or by their variables.
pub fn selection(
    elements: &[&str],
    lists: &[String],
) -> Result<impl Fn(&str) -> bool + use<>, Error> {
    let is_called = |element: &str, name: &str| element == name || variable_of(element) == name;
    let is_known = |name: &str| elements.iter().any(|element| is_called(element, name));
    // A label may hold brackets of its own.
    let names = lists.iter().flat_map(|list| match is_known(list) {
        true => vec![list.as_str()],
        false => split_names(list).collect(),
    });
    let names = Vec::from_iter(names.map(String::from));
    if let Some(name) = names.iter().find(|name| !is_known(name)) {
        let known = elements.iter().map(|element| variable_of(element)).dedup().join(", ");
        let help = format!("It has: {known}.");
        return Err(Error::with_help(format!("the run has no `{name}`"), help));
    }
    Ok(move |element: &str| names.iter().any(|name| is_called(element, name)))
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
