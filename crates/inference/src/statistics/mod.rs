//! Estimates and convergence checks, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
//!
//! A figure that cannot be estimated is NaN, never a number that looks good.

mod autocorrelation;
mod batches;
mod estimates;
mod ranks;
mod summary;
mod warning;

#[cfg(test)]
mod tests;

pub use batches::{BatchEstimator, BatchMeans};
pub use estimates::{Estimates, Estimator, energy_bfmi};
pub use summary::{
    ChainSummary, Summary, Totals, VariableSummary, json_array, json_number, variable_of,
};
pub use warning::{MAX_R_HAT, MIN_E_BFMI, MIN_ESS_PER_CHAIN, Warning, WarningCode};

/// The interval with equal tails that holds a share `width` of the draws.
pub fn interval(draws: &[f64], width: f64) -> [f64; 2] {
    if draws.is_empty() || draws.iter().any(|draw| draw.is_nan()) {
        return [f64::NAN; 2];
    }
    let mut sorted = Vec::new();
    ranks::sort(draws, &mut sorted);
    [1.0 - width, 1.0 + width].map(|twice| ranks::quantile(&sorted, twice / 2.0))
}

/// The finite values, in order.
pub fn sorted_finite(values: &[f64]) -> Vec<f64> {
    let mut finite: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
    finite.sort_unstable_by(f64::total_cmp);
    finite
}

/// The nearest of the `sorted` values, or NaN if there is none.
pub fn nearest_quantile(sorted: &[f64], probability: f64) -> f64 {
    let place = (probability * (sorted.len() as f64 - 1.0)).round();
    sorted.get(place as usize).copied().unwrap_or(f64::NAN)
}

/// The sum of `term(a[i], b[i])`, in an order that vectorises.
#[inline(always)]
pub fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let (a_groups, a_rest) = a.as_chunks::<8>();
    let (b_groups, b_rest) = b[..a.len()].as_chunks::<8>();
    let mut totals = [0.0; 8];
    for (a, b) in a_groups.iter().zip(b_groups) {
        for lane in 0..8 {
            totals[lane] += term(a[lane], b[lane]);
        }
    }
    totals.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f64>()
}

/// Exact for constant values, since it adds up differences from the first.
pub fn mean(values: &[f64]) -> f64 {
    let origin = values.first().copied().filter(|first| first.is_finite()).unwrap_or(0.0);
    origin + sum_pairs(values, values, |value, _| value - origin) / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    sum_pairs(values, values, |value, _| (value - mean) * (value - mean))
        / (values.len() as f64 - 1.0)
}

pub fn is_constant(values: &[f64]) -> bool {
    values.iter().all(|&value| value == values[0])
}
