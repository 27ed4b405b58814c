//! The predictive check: could the fitted model have produced data like that which was observed?

use forge_engine::predict::{self, Error, Fit, Replicated};
use serde_json::{Value, json};

use super::grouped;
use crate::plot::{predictive, quantile, sorted};
use crate::text::rounded;

const MOST_REPLICATES: usize = 400;
/// Large data has fewer replicates, so that they hold about 256 MiB.
const MOST_NUMBERS: usize = 1 << 25;
const MOST_VARIABLES: usize = 8;
/// An observed statistic this far into a tail of the replicates' is a misfit.
const EXTREME: f64 = 0.005;

#[derive(Default)]
pub struct Checks {
    pub cards: Vec<Value>,
    /// Why something is not checked, or how it is.
    pub remarks: Vec<String>,
    pub misfits: Vec<String>,
}

pub fn checks(fit: &Fit) -> Result<Checks, Error> {
    let longest = fit.dataset.arrays.iter().flatten().map(|array| array.words.len()).max();
    let most = (MOST_NUMBERS / longest.unwrap_or(0).max(1)).clamp(2, MOST_REPLICATES);
    let replicates = predict::replicate(fit, most, fit.manifest.settings.tuning.seed)?;
    let remarks = replicates.warnings.iter().map(|warning| match warning.labels.first() {
        Some(label) => format!(
            "Line {}: {} ({}).",
            fit.sources.position(label.span).0,
            warning.message,
            label.text
        ),
        None => warning.message.clone(),
    });
    let mut checks = Checks { remarks: remarks.collect(), ..Checks::default() };
    let mut variables =
        replicates.variables.iter().filter(|variable| !variable.observed.is_empty());
    for variable in variables.by_ref().take(MOST_VARIABLES) {
        let (rows, is_misfit) = statistics(variable);
        checks.misfits.extend((is_misfit && !fit.manifest.prior).then(|| variable.name.clone()));
        checks.cards.push(json!({
            "name": variable.name,
            "figure": predictive::overlay(&variable.name, &variable.observed, &variable.draws),
            "rows": rows,
            "values": grouped(variable.observed.len()),
            "replicates": variable.draws.len(),
            "covered": format!("{:.0}%", 100.0 * coverage(variable)),
        }));
    }
    checks
        .remarks
        .extend(variables.map(|variable| format!("There is no room for {}.", variable.name)));
    Ok(checks)
}

fn describe(values: &[f64]) -> [f64; 5] {
    let (sorted, count) = (sorted(values), values.len() as f64);
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    [mean, variance.sqrt(), quantile(&sorted, 0.0), quantile(&sorted, 0.5), quantile(&sorted, 1.0)]
}

/// A row for each statistic, and whether any is a misfit.
fn statistics(variable: &Replicated) -> (Vec<Value>, bool) {
    let names = ["mean", "standard deviation", "least", "median", "greatest"];
    let drawn: Vec<_> = variable.draws.iter().map(|replicate| describe(replicate)).collect();
    let shown = if variable.observed.len() > 1 { names.len() } else { 1 };
    let row = |(at, observed): (usize, f64)| {
        let sorted = sorted(&drawn.iter().map(|statistics| statistics[at]).collect::<Vec<_>>());
        let [low, high] = [0.05, 0.95].map(|probability| quantile(&sorted, probability));
        let as_low = sorted.partition_point(|&value| value <= observed);
        let as_high = sorted.len() - sorted.partition_point(|&value| value < observed);
        let is_poor = (as_low.min(as_high) + 1) as f64 <= EXTREME * sorted.len() as f64;
        let spread = if variable.is_int && at > 1 { 10.0 } else { high - low };
        let cells = [observed, low, high].map(|value| rounded(value, spread));
        (json!({ "name": names[at], "cells": cells, "is_poor": is_poor }), is_poor)
    };
    let (rows, poor): (Vec<_>, Vec<_>) =
        describe(&variable.observed).into_iter().enumerate().take(shown).map(row).unzip();
    (rows, poor.contains(&true))
}

/// The share of the observed values that lie in their own central 90% predictive interval.
fn coverage(Replicated { observed, draws, .. }: &Replicated) -> f64 {
    let is_covered = |&(at, &value): &(usize, &f64)| {
        let as_low = draws.iter().filter(|replicate| replicate[at] <= value).count();
        let as_high = draws.iter().filter(|replicate| replicate[at] >= value).count();
        20 * as_low.min(as_high) >= draws.len()
    };
    observed.iter().enumerate().filter(is_covered).count() as f64 / observed.len() as f64
}
