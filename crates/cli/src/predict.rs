//! `forge predict`.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use forge_engine::Error as Failure;
use forge_engine::data::Missing;
use forge_engine::predict::{Draw, Error, Evaluation, Fit, NewRows, Prediction};
use forge_engine::run::{self, Column, PREDICTIONS};
use forge_front::check::{self, Analysis};
use forge_front::source;
use forge_inference::statistics::{Estimates, Estimator, json_number};
use serde_json::{Value, json};

use super::fit::{FitArgs, failure};
use super::flags::Format;
use super::output::{self, PLAIN, Pending, print};
use super::table::{FIRST_FEW, LONG_ARRAY, LONG_TABLE, aligned, spread};
use super::text::{fixed, printable, rounded, spreadsheet_text};
use super::voice::{note, show};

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

    /// A table for people, or JSON with every element for scripts
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// From `forge repl`: a model with the run's density and data, whose outputs are wanted
    #[arg(long, hide = true)]
    outputs_of: Option<PathBuf>,

    #[command(flatten)]
    fit: FitArgs,
}

/// One element that is predicted.
struct Element<'a> {
    column: Column<'a>,
    /// Its place among a draw's values.
    place: usize,
    observed: Option<f64>,
    /// What its values, from 1, are called, if it is a category.
    categories: Option<&'a [String]>,
}

impl Element<'_> {
    fn label(&self, value: f64) -> Option<&str> {
        self.categories?.get((value.round() as usize).checked_sub(1)?).map(String::as_str)
    }
}

/// Keeps the two kinds of failure apart until they are reported.
enum Stopped {
    Predicting(Error),
    Writing(io::Error),
}

pub fn predict(args: &PredictArgs) -> Result<ExitCode, Failure> {
    output::check_free(args.out.as_deref(), args.force)?;
    let mut fit = args.fit.open(&args.folder)?;
    if let Some(path) = &args.outputs_of {
        fit = with_model(fit, path)?;
    }
    let rows = (!args.data.is_empty()).then(|| new_rows(args, &fit)).transpose()?;
    let prediction = match &rows {
        Some(rows) => Prediction::on_new_rows(&fit, rows),
        None => Prediction::new(&fit),
    };
    let prediction = prediction.map_err(failure)?;
    let seed = args.seed.unwrap_or(fit.manifest.settings.tuning.seed);
    let (evaluation, warnings) = prediction.start(seed).map_err(failure)?;
    show(&warnings, &fit.sources);
    if evaluation.width() == 0 {
        return Err(Failure::of(
            "there is nothing to predict: no row can be drawn, and no `output` has a value",
        ));
    }

    let draws = args.draws.map_or(fit.draws(), |draws| draws.min(fit.draws()));
    let arrays = elements(&evaluation);
    let abridge = !args.all && args.format == Format::Text && evaluation.width() > LONG_TABLE;
    let few = |array: &[Element]| {
        if abridge && array.len() > LONG_ARRAY { FIRST_FEW } else { array.len() }
    };
    let shown: Vec<&Element> = arrays.iter().flat_map(|array| &array[..few(array)]).collect();
    if shown.len().saturating_mul(draws) > MOST_HELD {
        return Err(Failure::with_help(
            format_args!("{draws} draws of {} elements are too many to summarise", shown.len()),
            "Use fewer --draws, or leave out --all and --format and read the file of draws.",
        ));
    }

    let out = args.out.clone().unwrap_or_else(|| args.folder.join(PREDICTIONS));
    if args.out.is_none() && out.exists() {
        note(format_args!("note: replacing {}; --out keeps several", out.display()));
    }
    let mut held = vec![Vec::with_capacity(draws); shown.len()];
    let hold = |draw: &Draw| {
        held.iter_mut()
            .zip(&shown)
            .for_each(|(held, element)| held.push(draw.values[element.place]));
    };
    write(&out, &evaluation, &arrays, draws, hold).map_err(|stopped| match stopped {
        Stopped::Predicting(error) => failure(error),
        Stopped::Writing(cause) => output::unwritable(&out, cause),
    })?;

    let mut estimator = Estimator::new(1, draws);
    let rows =
        shown.iter().zip(&held).map(|(&element, draws)| (element, estimator.estimate(draws)));
    let status = match args.format {
        Format::Text => print(to_text(rows).trim_end()),
        Format::Json => {
            let (variables, labels) = (to_json(rows), Value::from_iter(labelled(&evaluation)));
            let all =
                json!({ "draws": draws, "seed": seed, "variables": variables, "labels": labels });
            print(serde_json::to_string_pretty(&all)?)
        }
    };
    for (name, labels) in labelled(&evaluation) {
        let pairs =
            labels.iter().zip(1..).map(|(label, position)| format!("{position} is {label}"));
        let pairs = pairs.take(LONG_ARRAY).chain((labels.len() > LONG_ARRAY).then(|| "…".into()));
        note(format_args!(
            "note: in `{name}`, {}",
            printable(&pairs.collect::<Vec<_>>().join(", "))
        ));
    }
    if let hidden @ 1.. = evaluation.width() - shown.len() {
        note(format_args!("note: {hidden} rows are left out; --all shows them"));
    }
    let kind = if fit.manifest.prior { "prior" } else { "posterior" };
    note(format_args!(
        "{draws} {kind} predictive draws with seed {seed}, saved in {}",
        out.display()
    ));
    status
}

fn with_model(fit: Fit, path: &Path) -> Result<Fit, Failure> {
    let text = source::read(path).map_err(|cause| Failure::cannot("read", path, cause))?;
    let Analysis { sources, diagnostics, model } =
        check::analyse_to_predict(&path.display().to_string(), text, &mut source::read);
    let model = model.ok_or_else(|| Failure::diagnosed(&diagnostics, &sources))?;
    Ok(Fit { model, sources, ..fit })
}

fn new_rows(args: &PredictArgs, fit: &Fit) -> Result<NewRows, Failure> {
    let missing = Missing::dropped_if(args.drop_missing);
    let rows = NewRows::load(fit, &args.data, missing).map_err(failure)?;
    show(&rows.dataset.warnings, &fit.sources);
    if !rows.kept.is_empty() {
        note(format_args!(
            "note: not in the new data, and so as in the fit: {}",
            rows.kept.join(", ")
        ));
    }
    Ok(rows)
}

/// The quantities whose values are positions among labels.
fn labelled<'a>(evaluation: &'a Evaluation) -> impl Iterator<Item = (&'a str, &'a [String])> {
    let quantities = evaluation.quantities.iter();
    quantities.filter_map(|one| Some((one.variable.name.as_str(), one.categories.as_deref()?)))
}

/// Each quantity's elements, in the order of a chain file: first index fastest.
fn elements<'a>(evaluation: &'a Evaluation) -> Vec<Vec<Element<'a>>> {
    let mut places = 0..;
    let arrays = evaluation.quantities.iter().map(|quantity| {
        let elements = quantity.columns().zip(&mut places).map(|(column, place)| {
            let observed = quantity.observed.as_ref().map(|observed| observed[column.slot]);
            Element { column, place, observed, categories: quantity.categories.as_deref() }
        });
        let mut elements: Vec<_> = elements.collect();
        elements.sort_by_key(|element| element.column.element);
        elements
    });
    arrays.collect()
}

fn write(
    out: &Path,
    evaluation: &Evaluation,
    arrays: &[Vec<Element>],
    draws: usize,
    mut observe: impl FnMut(&Draw),
) -> Result<(), Stopped> {
    let pending = Pending::new(out, PLAIN)?;
    let mut file = csv::WriterBuilder::new().has_headers(false).from_writer(pending.file());
    let headings = arrays.iter().flatten().map(|element| element.column.heading());
    let headings = headings.map(|heading| spreadsheet_text(&heading).into_owned());
    file.write_record(["chain__".into(), "draw__".into()].into_iter().chain(headings))?;
    evaluation.each_batch(draws, |batch| {
        for draw in batch {
            observe(draw);
            let cells = arrays.iter().flatten().map(|element| {
                let value = draw.values[element.place];
                match element.label(value) {
                    Some(label) => Cell::Label(spreadsheet_text(label)),
                    None if element.column.variable.is_int => Cell::Int(value as i64),
                    None => Cell::Real(value),
                }
            });
            file.serialize((draw.chain, draw.number, cells.collect::<Vec<_>>()))?;
        }
        Ok::<_, Stopped>(())
    })?;
    file.flush()?;
    drop(file);
    Ok(pending.finish()?)
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Cell<'a> {
    Label(Cow<'a, str>),
    Int(i64),
    Real(f64),
}

fn to_text<'a>(rows: impl Iterator<Item = (&'a Element<'a>, Estimates)>) -> String {
    let rows: Vec<_> = rows.collect();
    let columns = if rows.iter().any(|(element, _)| element.observed.is_some()) { 7 } else { 6 };
    let rows = rows.iter().map(|(element, estimates)| {
        let Estimates { mean, sd, quantiles: [q5, _, q50, _, q95], .. } = *estimates;
        let spread = spread(estimates);
        let value = |value| match element.label(value) {
            Some(label) => printable(label),
            None if element.column.variable.is_int => fixed(value, 0),
            None => rounded(value, spread),
        };
        let moments = [mean, sd].map(|moment| rounded(moment, spread));
        let values = [q5, q50, q95].into_iter().chain(element.observed).map(value);
        [element.column.name()].into_iter().chain(moments).chain(values).collect()
    });
    aligned(["", "mean", "sd", "5%", "50%", "95%", "observed"].into_iter().take(columns), rows)
}

fn to_json<'a>(rows: impl Iterator<Item = (&'a Element<'a>, Estimates)>) -> Value {
    let variables = rows.map(|(element, Estimates { mean, sd, quantiles, .. })| {
        let quantiles = ["q5", "q25", "q50", "q75", "q95"].into_iter().zip(quantiles);
        let observed = element.observed.map(|observed| ("observed", observed));
        let fields = [("mean", mean), ("sd", sd)].into_iter().chain(quantiles).chain(observed);
        (
            element.column.name(),
            Value::from_iter(fields.map(|(key, value)| (key, json_number(value)))),
        )
    });
    variables.collect()
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Stopped::Predicting(error)
    }
}

impl From<run::Error> for Stopped {
    fn from(error: run::Error) -> Self {
        Stopped::Predicting(error.into())
    }
}

impl From<io::Error> for Stopped {
    fn from(error: io::Error) -> Self {
        Stopped::Writing(error)
    }
}

impl From<csv::Error> for Stopped {
    fn from(error: csv::Error) -> Self {
        Stopped::Writing(error.into())
    }
}
