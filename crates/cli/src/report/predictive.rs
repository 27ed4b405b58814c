//! The cards of the posterior predictive check.

use forge_engine::Error;
use forge_engine::predict::{self, Fit, TestStatistic};
use forge_front::diagnostic::Label;
use serde_json::{Value, json};

use super::grouped;
use crate::plot::predictive;
use crate::reporter::Terminal;
use crate::text::rounded;

const MOST_VARIABLES: usize = 8;

#[derive(Default)]
pub struct Checks {
    pub cards: Vec<Value>,
    /// Why something is not checked, or how it is.
    pub remarks: Vec<String>,
    pub misfits: Vec<String>,
}

pub fn checks(fit: &Fit) -> Result<Checks, Error> {
    let (variables, warnings) = predict::replicate(fit, &Terminal)?;
    let remarks = warnings.iter().map(|warning| match warning.labels.first() {
        Some(Label { span, text }) => {
            format!("Line {}: {} ({text}).", fit.sources.position(*span).0, warning.message)
        }
        None => warning.message.clone(),
    });
    let mut checks = Checks { remarks: remarks.collect(), ..Checks::default() };
    let mut variables = variables.iter();
    for variable in variables.by_ref().take(MOST_VARIABLES) {
        let statistics = variable.statistics();
        let is_misfit = statistics.iter().any(|statistic| statistic.is_extreme);
        let rows = statistics.iter().enumerate().map(|(at, statistic)| {
            let &TestStatistic { name, observed, interval: [low, high], is_extreme } = statistic;
            // The order statistics of ints are whole numbers.
            let spread = if variable.is_int && at > 1 { 10.0 } else { high - low };
            let cells = [observed, low, high].map(|value| rounded(value, spread));
            json!({ "name": name, "cells": cells, "is_poor": is_extreme })
        });
        if is_misfit && !fit.run.manifest.prior {
            checks.misfits.push(variable.name.clone());
        }
        checks.cards.push(json!({
            "name": variable.name,
            "figure": predictive::overlay(&variable.name, &variable.observed, &variable.draws),
            "rows": Value::from_iter(rows),
            "values": grouped(variable.observed.len()),
            "replicates": variable.draws.len(),
            "covered": format!("{:.0}%", 100.0 * variable.coverage()),
        }));
    }
    checks.remarks.extend(variables.map(|one| format!("There is no room for {}.", one.name)));
    Ok(checks)
}
