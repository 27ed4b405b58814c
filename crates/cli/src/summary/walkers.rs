//! A walker run's results, for people.

use forge_engine::Error;
use forge_engine::store::WalkerRun;
use forge_inference::columns::Column;
use forge_inference::method::Settings;
use itertools::Itertools;

use super::warn;
use crate::flags::Format;
use crate::output::print;
use crate::reporter::note;
use crate::table::LONG_ARRAY;
use crate::text::{printable, rounded, with_error};

/// A long array shows only this many elements, unless all are asked for.
const FIRST_FEW: usize = 3;

/// `forge summary`.
pub fn summary(report: &WalkerRun, format: Format, all: bool) -> Result<(), Error> {
    if let Some(failure) = &report.manifest.failure {
        note(format_args!("warning: this run failed: {}", printable(failure)));
    }
    if !report.is_finished() {
        let (steps, all) = (report.history.len(), report.manifest.settings.total_steps());
        let last = report.history.last().map(|step| step.energy);
        let last = last.map_or(String::new(), |last| format!("; its last energy was {last:.6}"));
        note(format_args!("note: the run is unfinished, after {steps} of {all} steps{last}"));
    }
    match format {
        Format::Json => print(serde_json::to_string_pretty(&report.json())?),
        Format::Text => show(report, all),
    }
}

/// Prints the results, and then to standard error the warnings.
pub fn show(report: &WalkerRun, all: bool) -> Result<(), Error> {
    let energy = report.summary.energy;
    let mut groups = vec![vec![
        ("energy".into(), with_error(energy.average) + " hartree"),
        ("variance".into(), rounded(energy.variance, 0.0)),
    ]];
    let parameters = report.parameters.iter().map(|(variable, values)| {
        let element = |(at, &value)| (Column::at(variable, at).name(), rounded(value, 0.0));
        values.iter().enumerate().map(element).collect()
    });
    groups.push(abridged(parameters, all));
    let is_one_array = |a: &str, b: &str| a.split('[').next() == b.split('[').next();
    let outputs = report.outputs.chunk_by(|a, b| is_one_array(&a.0, &b.0));
    let outputs = outputs
        .map(|array| array.iter().map(|(name, mean)| (name.clone(), with_error(*mean))).collect());
    groups.push(abridged(outputs, all));

    let names = groups.iter().flatten().map(|(name, _)| printable(name));
    let width = names.map(|name| name.chars().count()).fold(0, usize::max);
    let line = |(name, text): &(String, String)| {
        let sign = if text.starts_with('-') { "" } else { " " };
        format!("{:width$}  {sign}{text}", printable(name))
    };
    let groups = groups.iter().filter(|group| !group.is_empty());
    let status = print(groups.map(|group| group.iter().map(line).join("\n")).join("\n\n"));
    if let rejected @ 1.. = report.summary.rejected {
        note(format_args!(
            "note: {rejected} moves were rejected, as log|ψ| or the local energy was not finite"
        ));
    }
    warn(&report.summary.warnings);
    status
}

fn abridged(
    arrays: impl Iterator<Item = Vec<(String, String)>>,
    all: bool,
) -> Vec<(String, String)> {
    let arrays = arrays.flat_map(|mut lines| {
        if lines.len() > LONG_ARRAY && !all {
            let hidden = lines.split_off(FIRST_FEW).len();
            lines.push(("  …".into(), format!("and {hidden} more")));
        }
        lines
    });
    arrays.collect()
}
