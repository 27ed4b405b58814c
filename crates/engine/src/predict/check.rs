//! The posterior predictive check: could the fitted model have produced data like that observed?

use forge_front::diagnostic::Diagnostic;
use forge_inference::statistics::{nearest_quantile, sorted_finite};

use super::Fit;
use super::prediction::Prediction;
use crate::{Error, Observer};

const MOST_REPLICATES: usize = 400;
/// Large data has fewer replicates, so that they hold about 256 MiB.
const MOST_NUMBERS: usize = 1 << 25;
/// An observed statistic with a smaller tail probability among the replicates' is a misfit.
const EXTREME: f64 = 0.005;

const STATISTICS: [&str; 5] = ["mean", "standard deviation", "least", "median", "greatest"];

/// The predictive draws of an observed variable, beside what was observed.
pub struct Replicated {
    pub name: String,
    pub is_int: bool,
    pub observed: Vec<f64>,
    /// Each is as long as `observed`.
    pub draws: Vec<Vec<f64>>,
}

/// A test statistic of the data, and its central 90% interval among the replicates.
pub struct TestStatistic {
    pub name: &'static str,
    pub observed: f64,
    pub interval: [f64; 2],
    pub is_extreme: bool,
}

/// Evenly spaced draws of each observed variable that can be compared with them, and a warning for
/// each that cannot.
pub fn replicate(
    fit: &Fit,
    observer: &dyn Observer,
) -> Result<(Vec<Replicated>, Vec<Diagnostic>), Error> {
    let longest = fit.dataset.arrays.iter().flatten().map(|array| array.words.len()).max();
    let most = (MOST_NUMBERS / longest.unwrap_or(0).max(1)).clamp(2, MOST_REPLICATES);
    let prediction = Prediction::comparable(fit)?;
    let (evaluator, warnings) = prediction.start(fit.seed())?;
    let variables = evaluator.quantities.iter().map(|quantity| {
        let observed = quantity.observed.as_deref().unwrap_or_default();
        Replicated {
            name: quantity.variable.name.clone(),
            is_int: quantity.variable.is_int,
            observed: quantity.elements.iter().map(|&slot| observed[slot]).collect(),
            draws: Vec::new(),
        }
    });
    let mut variables: Vec<_> = variables.filter(|one| !one.observed.is_empty()).collect();
    evaluator.each_batch(most, observer, |batch| {
        for draw in batch {
            let mut values = draw.values.iter().copied();
            for Replicated { observed, draws, .. } in &mut variables {
                draws.push(values.by_ref().take(observed.len()).collect());
            }
        }
        Ok(())
    })?;
    Ok((variables, warnings))
}

impl Replicated {
    /// The mean, the standard deviation and three order statistics. A single value has only its mean.
    pub fn statistics(&self) -> Vec<TestStatistic> {
        let drawn: Vec<_> = self.draws.iter().map(|replicate| statistics(replicate)).collect();
        let count = if self.observed.len() > 1 { STATISTICS.len() } else { 1 };
        let compared = statistics(&self.observed).into_iter().enumerate().map(|(at, observed)| {
            let sorted = sorted_finite(&Vec::from_iter(drawn.iter().map(|all| all[at])));
            let as_low = sorted.partition_point(|&value| value <= observed);
            let as_high = sorted.len() - sorted.partition_point(|&value| value < observed);
            TestStatistic {
                name: STATISTICS[at],
                observed,
                interval: [0.05, 0.95].map(|probability| nearest_quantile(&sorted, probability)),
                is_extreme: (as_low.min(as_high) + 1) as f64 <= EXTREME * sorted.len() as f64,
            }
        });
        compared.take(count).collect()
    }

    /// The share of the observed values that lie in their own central 90% predictive interval.
    pub fn coverage(&self) -> f64 {
        let Replicated { observed, draws, .. } = self;
        let is_covered = |&(at, &value): &(usize, &f64)| {
            let as_low = draws.iter().filter(|replicate| replicate[at] <= value).count();
            let as_high = draws.iter().filter(|replicate| replicate[at] >= value).count();
            20 * as_low.min(as_high) >= draws.len()
        };
        observed.iter().enumerate().filter(is_covered).count() as f64 / observed.len() as f64
    }
}

fn statistics(values: &[f64]) -> [f64; STATISTICS.len()] {
    let (sorted, count) = (sorted_finite(values), values.len() as f64);
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let [least, median, greatest] = [0.0, 0.5, 1.0].map(|share| nearest_quantile(&sorted, share));
    [mean, variance.sqrt(), least, median, greatest]
}
