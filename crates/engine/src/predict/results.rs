//! Predictions as arrays in memory, and as a CSV file.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use forge_front::transform::Outcome;
use forge_inference::columns::Column;
use forge_inference::density::Variable;
use forge_runtime::temporary::{PLAIN, Pending};

use super::evaluation::{CompiledOutcomes, Draw, OutcomeEvaluator};
use super::prediction::Prediction;
use super::{Fit, NewRows};
use crate::data::DataSource;
use crate::{Error, Observer};

/// Says how many of each variable's first elements to keep in memory, given how many each has and
/// the number of draws. It may refuse, and then nothing is drawn.
pub type Retain<'a> = dyn Fn(Vec<usize>, usize) -> Result<Vec<usize>, Error> + 'a;

#[derive(Default)]
pub struct PredictOptions<'a> {
    /// Rows that need not have the outcome. If there are none, the fit's own are predicted.
    pub new_rows: DataSource,
    /// Use only so many of the fit's draws, evenly spaced.
    pub draws: Option<usize>,
    /// By default, the fit's.
    pub seed: Option<u64>,
    /// A CSV file to write every element to.
    pub file: Option<&'a Path>,
    /// By default, all are kept.
    pub retain: Option<&'a Retain<'a>>,
}

pub struct Predictions {
    pub draws: usize,
    pub seed: u64,
    /// What is observed, then the outputs.
    pub variables: Vec<Predicted>,
}

pub struct Predicted {
    pub variable: Variable,
    /// What the data calls each value, from 1, where those are positions among labels.
    pub categories: Option<Vec<String>>,
    /// Those that the model gives a value, in the order of a chain file: first index fastest.
    pub elements: Vec<PredictedElement>,
}

pub struct PredictedElement {
    /// Its row-major offset in the variable.
    pub offset: usize,
    pub observed: Option<f64>,
    /// Empty unless it was retained.
    pub draws: Vec<f64>,
    /// Its place among a `Draw`'s values.
    place: usize,
}

impl Predicted {
    /// By draw, then in row-major order. An element that has no draws is NaN.
    pub fn to_array(&self, draws: usize) -> Vec<f64> {
        let width = self.variable.elements();
        let mut array = vec![f64::NAN; draws * width];
        for element in &self.elements {
            let places = array.iter_mut().skip(element.offset).step_by(width);
            places.zip(&element.draws).for_each(|(place, &value)| *place = value);
        }
        array
    }

    /// What a value stands for, if the variable is categorical.
    pub fn label(&self, value: f64) -> Option<&str> {
        let position = (value.round() as usize).checked_sub(1)?;
        self.categories.as_ref()?.get(position).map(String::as_str)
    }
}

/// Draws whatever the model observes, and computes its outputs, at each draw of the fit.
pub fn predict(
    fit: &Fit,
    options: &PredictOptions,
    observer: &dyn Observer,
) -> Result<Predictions, Error> {
    with_predictions(fit, options, observer, |evaluator| collect(fit, evaluator, options, observer))
}

/// The evaluator lasts only for the call of `then`.
pub(super) fn with_predictions<T>(
    fit: &Fit,
    options: &PredictOptions,
    observer: &dyn Observer,
    then: impl FnOnce(&OutcomeEvaluator) -> Result<T, Error>,
) -> Result<T, Error> {
    let has_new_rows = !options.new_rows.is_empty();
    let rows = has_new_rows.then(|| NewRows::load(fit, &options.new_rows, observer)).transpose()?;
    let prediction = match &rows {
        Some(rows) => Prediction::on_new_rows(fit, rows)?,
        None => Prediction::new(fit)?,
    };
    let (evaluator, warnings) = prediction.start(options.seed.unwrap_or(fit.seed()))?;
    observer.show(&warnings, &fit.sources);
    if evaluator.width() == 0 {
        let message =
            "there is nothing to predict: no row can be drawn, and no `output` has a value";
        return Err(Error::of(message));
    }
    then(&evaluator)
}

fn collect(
    fit: &Fit,
    evaluator: &OutcomeEvaluator,
    options: &PredictOptions,
    observer: &dyn Observer,
) -> Result<Predictions, Error> {
    let seed = options.seed.unwrap_or(fit.seed());
    let draws = options.draws.unwrap_or(usize::MAX).min(fit.draw_count());
    let mut variables = variables(evaluator);
    let lengths: Vec<usize> = variables.iter().map(|one| one.elements.len()).collect();
    let retained = options.retain.unwrap_or(&retain_all)(lengths, draws)?;
    let mut file = options.file.map(|path| CsvFile::create(path, &variables)).transpose()?;
    evaluator.each_batch(draws, observer, |batch| {
        for (variable, &count) in variables.iter_mut().zip(&retained) {
            for element in variable.elements.iter_mut().take(count) {
                element.draws.reserve_exact(draws - element.draws.len());
                element.draws.extend(batch.iter().map(|draw| draw.values[element.place]));
            }
        }
        file.as_mut().map_or(Ok(()), |file| file.append(batch, &variables))
    })?;
    file.map(CsvFile::finish).transpose()?;
    Ok(Predictions { draws, seed, variables })
}

fn retain_all(lengths: Vec<usize>, draws: usize) -> Result<Vec<usize>, Error> {
    let bytes = lengths.iter().sum::<usize>().saturating_mul(draws * size_of::<f64>());
    let room =
        crate::bind::require_memory(bytes as u64, "holding the predictions", "use fewer ⟨draws⟩");
    room.map(|()| lengths).map_err(|error| Error::diagnosed(&[error], &Default::default()))
}

/// With no draws yet.
fn variables(evaluator: &OutcomeEvaluator) -> Vec<Predicted> {
    let mut places = 0..;
    let variables = evaluator.quantities.iter().map(|quantity| {
        let mut columns: Vec<_> = quantity.columns().zip(&mut places).collect();
        columns.sort_by_key(|(column, _)| column.element);
        let elements = columns.into_iter().map(|(Column { slot, .. }, place)| {
            let observed = quantity.observed.as_ref().map(|observed| observed[slot]);
            PredictedElement { offset: slot, observed, draws: Vec::new(), place }
        });
        let (variable, categories) = (quantity.variable.clone(), quantity.categories.clone());
        Predicted { variable, categories, elements: elements.collect() }
    });
    variables.collect()
}

/// The last output of `fit.model`, whether or not the run recorded it, and the draws of its first
/// `most` elements in row-major order.
pub fn last_output(
    fit: &Fit,
    most: usize,
    observer: &dyn Observer,
) -> Result<(Variable, Vec<Vec<f64>>), Error> {
    let output = fit.model.outputs.last().expect("the model has an output");
    let outcome = Outcome::whole(&fit.model, &output.name, output.span, output.value);
    let program = CompiledOutcomes::new(fit.model.clone(), Vec::new(), vec![outcome])?;
    let evaluator = program.start(fit, &fit.dataset, fit.seed())?;
    let mut draws = vec![Vec::new(); evaluator.width().min(most)];
    evaluator.each_batch(usize::MAX, observer, |batch| {
        for draw in batch {
            draws.iter_mut().zip(&draw.values).for_each(|(draws, &value)| draws.push(value));
        }
        Ok(())
    })?;
    Ok((evaluator.quantities[0].variable.clone(), draws))
}

struct CsvFile<'a> {
    path: &'a Path,
    writer: csv::Writer<Pending>,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum CsvCell<'a> {
    Label(Cow<'a, str>),
    Int(i64),
    Real(f64),
}

impl<'a> CsvFile<'a> {
    fn create(path: &'a Path, variables: &[Predicted]) -> Result<Self, Error> {
        let pending = Pending::new(path, PLAIN).map_err(|cause| Error::unwritable(path, cause))?;
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(pending);
        let headings = variables.iter().flat_map(|Predicted { variable, elements, .. }| {
            elements.iter().map(|element| Column::at(variable, element.offset).heading())
        });
        let headings = headings.map(|heading| spreadsheet_text(&heading).into_owned());
        let written =
            writer.write_record(["chain__".into(), "draw__".into()].into_iter().chain(headings));
        written.map_err(|cause| Error::unwritable(path, cause))?;
        Ok(Self { path, writer })
    }

    fn append(&mut self, batch: &[Draw], variables: &[Predicted]) -> Result<(), Error> {
        for draw in batch {
            let cells = variables.iter().flat_map(|predicted| {
                predicted.elements.iter().map(|element| {
                    let value = draw.values[element.place];
                    match predicted.label(value) {
                        Some(label) => CsvCell::Label(spreadsheet_text(label)),
                        None if predicted.variable.is_int => CsvCell::Int(value as i64),
                        None => CsvCell::Real(value),
                    }
                })
            });
            let written = self.writer.serialize((draw.chain, draw.number, Vec::from_iter(cells)));
            written.map_err(|cause| Error::unwritable(self.path, cause))?;
        }
        Ok(())
    }

    fn finish(self) -> Result<(), Error> {
        let pending: io::Result<_> = self.writer.into_inner().map_err(|error| error.into_error());
        pending.and_then(Pending::finish).map_err(|cause| Error::unwritable(self.path, cause))
    }
}

/// A label or heading for a CSV file. What a spreadsheet would run as a formula gains a `'` in
/// front. So does the same after any `'`s of its own, which keeps different labels apart.
pub fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    let bare = text.trim_start_matches(['\'', ' ']);
    let is_formula = bare.starts_with(['=', '+', '-', '@', '\t', '\r', '\n']);
    let is_number = bare.parse().is_ok_and(f64::is_finite);
    if is_formula && !is_number { format!("'{text}").into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_run_is_marked_as_text() {
        for formula in ["=1+1", "@SUM(A1)", "+A1", "-", "-1+2", "-inf", "\tx", "\rx", " =1", "'=1"]
        {
            assert_eq!(spreadsheet_text(formula), format!("'{formula}"));
        }
        for plain in ["", "a=b", "A+", "-1", "+2.5", "-1e-3", "'s-Hertogenbosch", "007"] {
            assert_eq!(spreadsheet_text(plain), plain);
        }
    }
}
