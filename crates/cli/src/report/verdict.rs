//! A fit's verdict, and the figures that it rests on.

use std::fmt::Display;

use forge_engine::store::{PosteriorRun, Verdict};
use forge_inference::statistics::{MAX_R_HAT, MIN_E_BFMI, MIN_ESS_PER_CHAIN, Summary};
use serde_json::{Value, json};

use super::grouped;
use crate::text::fixed;

pub fn needed_ess(summary: &Summary) -> f64 {
    MIN_ESS_PER_CHAIN * summary.chains.len() as f64
}

/// `misfits` are the observed variables that the model does not reproduce.
pub fn verdict(run: &PosteriorRun, misfits: &[String]) -> Value {
    let Verdict { level, headline, text } = run.verdict();
    let aside = (!misfits.is_empty()).then(|| {
        let names = misfits.join(" and ");
        format!("The model does not reproduce some features of {names}. See the predictive check.")
    });
    json!({ "level": level, "headline": headline, "text": text, "aside": aside, "warnings": run.summary.warnings })
}

/// The four figures that the verdict rests on.
pub fn tiles(summary: &Summary) -> Value {
    let (r_hat, needed, totals) = (summary.highest_r_hat(), needed_ess(summary), summary.totals);
    let ess =
        summary.checked().map(|element| element.estimates.least_ess()).fold(f64::NAN, f64::min);
    let e_bfmi = summary.chains.iter().map(|chain| chain.e_bfmi).fold(f64::NAN, f64::min);
    let (divergences, iterations) = (totals.divergences, grouped(totals.transitions));
    let at_least = |limit: &dyn Display| format!("should be {limit} or more");
    let at_most = |limit: f64| format!("should be {limit} or less");
    let tile = |name: &str, value: String, remark: String, is_poor: bool| json!({ "name": name, "value": value, "remark": remark, "is_poor": is_poor });
    json!([
        tile("Highest R-hat", fixed(r_hat, 3), at_most(MAX_R_HAT), r_hat > MAX_R_HAT),
        tile(
            "Lowest effective size",
            grouped(fixed(ess, 0)),
            at_least(&grouped(needed)),
            ess < needed
        ),
        tile(
            "Divergences",
            grouped(divergences),
            format!("in {iterations} iterations"),
            divergences > 0
        ),
        tile("Lowest E-BFMI", fixed(e_bfmi, 2), at_least(&MIN_E_BFMI), e_bfmi < MIN_E_BFMI),
    ])
}
