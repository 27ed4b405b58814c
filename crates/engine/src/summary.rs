//! A run's summary with more in it: intervals of any width, and variables that it did not record.

use forge_inference::columns::Column;
use forge_inference::statistics::{Estimator, VariableSummary, interval, json_number};
use serde_json::{Value, json};

use crate::predict::{Fit, PredictOptions, groups};
use crate::store::PosteriorRun;
use crate::store::arviz::Group;
use crate::{Error, Observer};

/// Intervals are found for as many columns at once as hold about so many numbers.
const IN_HAND: usize = 1 << 24;

pub struct Row {
    pub element: VariableSummary,
    /// With equal tails.
    pub interval: Option<[f64; 2]>,
}

impl Row {
    /// The fields of `summary.json`, and then `lower` and `upper`.
    pub fn json(&self) -> Value {
        let mut fields = json!(self.element.estimates);
        for (name, end) in ["lower", "upper"].into_iter().zip(self.interval.into_iter().flatten()) {
            fields[name] = json_number(end);
        }
        fields
    }
}

/// The run's own elements, and then those of the outputs that `asked` predicts. `width` is the
/// probability within an interval.
pub fn rows(
    run: &PosteriorRun,
    asked: Option<&Fit>,
    width: Option<f64>,
    observer: &dyn Observer,
) -> Result<Vec<Row>, Error> {
    if width.is_some_and(|width| !(width > 0.0 && width < 1.0)) {
        return Err(Error::usage("⟨interval⟩ is a probability between 0 and 1, such as 0.95"));
    }
    let [chains, draws] = run.samples();
    let width = width.filter(|_| draws > 0);
    let own = run
        .summary
        .variables
        .iter()
        .map(|element| Row { element: element.clone(), interval: None });
    let mut rows = Vec::from_iter(own);
    if let Some(width) = width {
        for places in
            Vec::from_iter(0..rows.len()).chunks((IN_HAND / (chains * draws).max(1)).max(1))
        {
            for (&at, draws) in places.iter().zip(run.traces(places)?.elements) {
                rows[at].interval = Some(interval(&draws, width));
            }
        }
    }
    let Some(fit) = asked else { return Ok(rows) };
    groups::predictions(fit, &PredictOptions::default(), observer, |groups: &[Group]| {
        let mut estimator = Estimator::new(chains, draws);
        for (array, values) in groups[0].arrays.iter().zip(groups[0].collect()?) {
            let count = array.variable.elements();
            for slot in 0..count {
                let draws = Vec::from_iter(values.iter().copied().skip(slot).step_by(count));
                let (name, estimates) =
                    (Column::at(&array.variable, slot).name(), estimator.estimate(&draws));
                let element =
                    VariableSummary { name, is_parameter: false, estimates, divergence_score: 0.0 };
                rows.push(Row { element, interval: width.map(|width| interval(&draws, width)) });
            }
        }
        Ok(rows)
    })
}
