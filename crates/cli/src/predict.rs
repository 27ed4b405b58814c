//! `forge predict`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use forge_engine::data::{DataSource, Missing, first_few};
use forge_engine::predict::{
    self, PredictOptions, Predicted, PredictedElement, Predictions, groups,
};
use forge_engine::store::arviz::Group;
use forge_engine::store::{self, PREDICTIONS};
use forge_engine::{Error, Silent};
use forge_front::source;
use forge_inference::columns::Column;
use forge_inference::statistics::{Estimates, Estimator, interval, json_number};
use serde_json::{Value, json};

use super::fit::{FitArgs, note_if_not_stored};
use super::flags::{TableFormat, probability};
use super::output::{self, print, print_csv};
use super::reporter::{Terminal, note};
use super::table::{FIRST_FEW, LONG_ARRAY, LONG_TABLE, aligned, spread};
use super::text::{fixed, printable, rounded};

/// The most draws of single elements that the table may rest on: 512 MiB of them.
const MOST_HELD: usize = 1 << 26;

#[derive(Args)]
pub struct PredictArgs {
    /// A run's folder
    #[arg(value_name = "RUN")]
    folder: PathBuf,

    /// A file of new rows to predict, which need not have the outcome; may be repeated
    #[arg(long, value_name = "FILE")]
    data: Vec<PathBuf>,

    /// A file of more `data`, `let` and `output` lines, whose outputs are predicted
    #[arg(long, value_name = "FILE")]
    with: Option<PathBuf>,

    /// Give each outcome's mean in place of a draw
    #[arg(long)]
    expected: bool,

    /// Give the lower and upper end of the central interval with this probability, such as 0.95
    #[arg(long, value_name = "P", value_parser = probability)]
    interval: Option<f64>,

    /// Leave out each new row in which a predictor is missing, and say how many
    #[arg(long, requires = "data")]
    drop_missing: bool,

    /// The CSV file to write the draws to [default: predictions.csv in the run's folder]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Replace the file in --out
    #[arg(long, requires = "out")]
    force: bool,

    /// Use only this many of the run's draws, evenly spaced [default: all]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    draws: Option<usize>,

    /// The same seed gives the same predictions [default: the run's]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Show every element of long arrays
    #[arg(long)]
    all: bool,

    /// A table for people, or every element for scripts
    #[arg(long, value_enum, default_value_t)]
    format: TableFormat,

    /// From `forge repl`: a model with the run's density and data, whose outputs are wanted
    #[arg(long, hide = true)]
    outputs_of: Option<PathBuf>,

    #[command(flatten)]
    fit: FitArgs,
}

/// A row of the table.
struct Shown<'a> {
    name: String,
    of: &'a Predicted,
    observed: Option<f64>,
    estimates: Estimates,
    interval: Option<[f64; 2]>,
}

pub fn predict(args: &PredictArgs) -> Result<(), Error> {
    output::check_free(args.out.as_deref(), args.force)?;
    let mut fit = args.fit.open(&args.folder)?;
    if let Some(path) = &args.outputs_of {
        fit = fit.with_model_in(path)?;
    }
    let read =
        |path: &PathBuf| source::read(path).map_err(|cause| Error::cannot("read", path, cause));
    let name = args.with.as_ref().map(|path| path.display().to_string());
    let questions = name.as_deref().zip(args.with.as_ref().map(read).transpose()?);
    let data = DataSource::files(&args.data, Missing::dropped_if(args.drop_missing));
    let (fit, new_rows) = fit.ask(questions, args.expected, data, &Terminal)?;
    let out = args.out.clone().unwrap_or_else(|| args.folder.join(PREDICTIONS));
    let is_replaced = args.out.is_none() && out.exists();
    let options = PredictOptions {
        new_rows,
        draws: args.draws,
        seed: args.seed,
        file: Some(&out),
        retain: Some(&|lengths, draws| shown(args, lengths, draws)),
    };
    let Predictions { draws, seed, variables } = predict::predict(&fit, &options, &Terminal)?;
    if is_replaced {
        note(format_args!("note: replacing {}; --out keeps several", out.display()));
    }

    let mut estimator = Estimator::new(1, draws);
    let elements = variables.iter().flat_map(|of| of.elements.iter().map(move |one| (of, one)));
    let (held, hidden): (Vec<_>, Vec<_>) = elements.partition(|(_, one)| !one.draws.is_empty());
    let rows = held.into_iter().map(|(of, PredictedElement { offset, observed, draws, .. })| {
        let name = Column::at(&of.variable, *offset).name();
        let interval = args.interval.map(|width| interval(draws, width));
        Shown { name, of, observed: *observed, estimates: estimator.estimate(draws), interval }
    });
    let labelled = || {
        variables.iter().filter_map(|one| Some((&one.variable.name, one.categories.as_deref()?)))
    };
    let status = match args.format {
        TableFormat::Text => print(to_text(&Vec::from_iter(rows)).trim_end()),
        TableFormat::Csv => print_csv(&Vec::from_iter(rows.map(to_json))),
        TableFormat::Json => {
            let variables = Value::from_iter(rows.map(to_json));
            let labels = Value::from_iter(labelled());
            let all =
                json!({ "draws": draws, "seed": seed, "variables": variables, "labels": labels });
            print(serde_json::to_string_pretty(&all)?)
        }
    };
    for (name, labels) in labelled() {
        let pairs = labels.iter().zip(1..).map(|(label, at)| format!("{at} is {label}"));
        note(format_args!("note: in `{name}`, {}", printable(&first_few(pairs, LONG_ARRAY))));
    }
    if !hidden.is_empty() {
        note(format_args!("note: {} rows are left out; --all shows them", hidden.len()));
    }
    let is_plain = args.outputs_of.is_none() && args.with.is_none() && !args.expected;
    if is_plain && args.data.is_empty() && draws == fit.draw_count() {
        let add = |groups: &[Group]| store::add_groups(&args.folder, &fit.run, groups);
        let stored = groups::predictive_check(&fit, args.seed, &Silent, &Terminal, add);
        note_if_not_stored("the predictions", stored);
    }
    let kind = if fit.run.manifest.prior { "prior" } else { "posterior" };
    let out = out.display();
    let what = if args.expected { "draws of expected values" } else { "predictive draws" };
    note(format_args!("{draws} {kind} {what} with seed {seed}, saved in {out}"));
    status
}

/// How many elements of each variable the table has.
fn shown(args: &PredictArgs, mut lengths: Vec<usize>, draws: usize) -> Result<Vec<usize>, Error> {
    if !args.all && args.format == TableFormat::Text && lengths.iter().sum::<usize>() > LONG_TABLE {
        lengths.iter_mut().filter(|n| **n > LONG_ARRAY).for_each(|n| *n = FIRST_FEW);
    }
    match lengths.iter().sum::<usize>() {
        shown if shown.saturating_mul(draws) <= MOST_HELD => Ok(lengths),
        shown => Err(Error::with_help(
            format_args!("{draws} draws of {shown} elements are too many to summarise"),
            "Use fewer --draws, or leave out --all and --format and read the file of draws.",
        )),
    }
}

fn to_text(rows: &[Shown]) -> String {
    let columns = if rows.iter().any(|row| row.observed.is_some()) { 7 } else { 6 };
    let has_intervals = rows.iter().any(|row| row.interval.is_some());
    let [lower, upper] = if has_intervals { ["lower", "upper"] } else { ["5%", "95%"] };
    let rows = rows.iter().map(|Shown { name, of, observed, estimates, interval }| {
        let Estimates { mean, sd, quantiles: [q5, _, q50, _, q95], .. } = *estimates;
        let [lower, upper] = interval.unwrap_or([q5, q95]);
        let spread = spread(estimates);
        let value = |value| match of.label(value) {
            Some(label) => printable(label),
            None if of.variable.is_int => fixed(value, 0),
            None => rounded(value, spread),
        };
        let moments = [mean, sd].map(|moment| rounded(moment, spread));
        let values = [lower, q50, upper].into_iter().chain(*observed).map(value);
        [name.clone()].into_iter().chain(moments).chain(values).collect()
    });
    aligned(["", "mean", "sd", lower, "50%", upper, "observed"].into_iter().take(columns), rows)
}

fn to_json(Shown { name, observed, estimates, interval, .. }: Shown) -> (String, Value) {
    let Estimates { mean, sd, quantiles, .. } = estimates;
    let quantiles = ["q5", "q25", "q50", "q75", "q95"].into_iter().zip(quantiles);
    let ends = ["lower", "upper"].into_iter().zip(interval.into_iter().flatten());
    let observed = observed.map(|observed| ("observed", observed));
    let fields =
        [("mean", mean), ("sd", sd)].into_iter().chain(quantiles).chain(ends).chain(observed);
    (name, fields.map(|(key, value)| (key, json_number(value))).collect())
}
