//! Whether to believe a fit, in plain words.

use std::fmt::Display;

use forge_engine::store::Manifest;
use forge_inference::statistics::{MAX_R_HAT, MIN_E_BFMI, MIN_ESS_PER_CHAIN, Summary, WarningCode};
use serde_json::{Value, json};

use super::grouped;
use crate::text::fixed;

/// Beyond these, a warning is no longer a matter of polish.
const GRAVE_R_HAT: f64 = 1.05;
const GRAVE_DIVERGENT_SHARE: f64 = 0.005;

pub fn needed_ess(summary: &Summary) -> f64 {
    MIN_ESS_PER_CHAIN * summary.chains.len() as f64
}

fn highest_r_hat(summary: &Summary) -> f64 {
    summary.checked().map(|element| element.estimates.r_hat).fold(f64::NAN, f64::max)
}

/// `misfits` are the observed variables that the model does not reproduce.
pub fn verdict(manifest: &Manifest, summary: &Summary, misfits: &[String]) -> Value {
    let has = |concern| summary.warnings.iter().any(|warning| warning.code == concern);
    let totals = summary.totals;
    let unreliable = |text: &str| ("bad", "Do not rely on this fit", text.into());
    let unchecked = |text: &str| ("doubtful", "This fit cannot be checked", text.into());
    let (level, headline, text) = if let Some(failure) = &manifest.failure {
        ("bad", "This run failed", format!("It ended early, because {failure}."))
    } else if has(WarningCode::Stuck) || highest_r_hat(summary) > GRAVE_R_HAT {
        unreliable(
            "The chains do not agree with one another, so these estimates may be far from the \
             model's answer.",
        )
    } else if totals.divergences as f64 > GRAVE_DIVERGENT_SHARE * totals.transitions as f64 {
        unreliable(
            "The sampler often failed to follow the posterior, so it may have missed a part of it.",
        )
    } else if !summary.warnings.is_empty() {
        let text = "Some checks did not pass. Mend these before you quote the estimates.";
        ("doubtful", "Use this fit with care", text.into())
    } else if !summary.unchecked.is_empty() {
        let names = summary.unchecked.join(", ");
        unchecked(&format!("It has no record of {names}, so their chains may not agree."))
    } else if manifest.dimension > 0 && highest_r_hat(summary).is_nan() {
        unchecked("It has too few draws to tell whether the chains agree.")
    } else if !summary.finished {
        ("doubtful", "This run is unfinished", "The draws so far pass every check.".into())
    } else {
        let who = if summary.chains.len() > 1 { "chains" } else { "two halves of the one chain" };
        let rest = "there are enough effective draws of everything, and no step diverged";
        ("good", "The sampling looks sound", format!("The {who} agree, {rest}."))
    };
    let aside = (!misfits.is_empty()).then(|| {
        let names = misfits.join(" and ");
        format!("The model does not reproduce some features of {names}. See the predictive check.")
    });
    json!({ "level": level, "headline": headline, "text": text, "aside": aside, "warnings": summary.warnings })
}

/// The four figures that the verdict rests on.
pub fn tiles(summary: &Summary) -> Value {
    let (r_hat, needed, totals) = (highest_r_hat(summary), needed_ess(summary), summary.totals);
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
