//! Whether to believe a fit, in plain words.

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
    let (level, headline, text) = match () {
        _ if let Some(failure) = &manifest.failure => ("bad", "This run failed", format!("It ended early, because {failure}.")),
        _ if has(WarningCode::Stuck) || highest_r_hat(summary) > GRAVE_R_HAT => (
            "bad",
            "Do not rely on this fit",
            "The chains do not agree with one another, so these estimates may be far from the model's answer.".into(),
        ),
        _ if totals.divergences as f64 > GRAVE_DIVERGENT_SHARE * totals.transitions as f64 => (
            "bad",
            "Do not rely on this fit",
            "The sampler often failed to follow the posterior, so it may have missed a part of it.".into(),
        ),
        _ if !summary.warnings.is_empty() => (
            "doubtful",
            "Use this fit with care",
            "Some checks did not pass. Mend these before you quote the estimates.".into(),
        ),
        _ if !summary.unchecked.is_empty() => (
            "doubtful",
            "This fit cannot be checked",
            format!("It has no record of {}, so their chains may not agree.", summary.unchecked.join(", ")),
        ),
        _ if manifest.dimension > 0 && highest_r_hat(summary).is_nan() => (
            "doubtful",
            "This fit cannot be checked",
            "It has too few draws to tell whether the chains agree.".into(),
        ),
        _ if !summary.finished => ("doubtful", "This run is unfinished", "The draws so far pass every check.".into()),
        _ => (
            "good",
            "The sampling looks sound",
            format!(
                "{}, there are enough effective draws of everything, and no step diverged.",
                if summary.chains.len() > 1 { "The chains agree" } else { "The two halves of the one chain agree" }
            ),
        ),
    };
    let aside = (!misfits.is_empty()).then(|| {
        format!(
            "The model does not reproduce some features of {}. See the predictive check.",
            misfits.join(" and ")
        )
    });
    json!({ "level": level, "headline": headline, "text": text, "aside": aside, "warnings": summary.warnings })
}

/// The four figures that the verdict rests on.
pub fn tiles(summary: &Summary) -> Value {
    let (r_hat, needed, totals) = (highest_r_hat(summary), needed_ess(summary), summary.totals);
    let ess =
        summary.checked().map(|element| element.estimates.least_ess()).fold(f64::NAN, f64::min);
    let e_bfmi = summary.chains.iter().map(|chain| chain.e_bfmi).fold(f64::NAN, f64::min);
    let tiles = [
        (
            "Highest R-hat",
            fixed(r_hat, 3),
            format!("should be {MAX_R_HAT} or less"),
            r_hat > MAX_R_HAT,
        ),
        (
            "Lowest effective size",
            grouped(fixed(ess, 0)),
            format!("should be {} or more", grouped(needed)),
            ess < needed,
        ),
        (
            "Divergences",
            grouped(totals.divergences),
            format!("in {} iterations", grouped(totals.transitions)),
            totals.divergences > 0,
        ),
        (
            "Lowest E-BFMI",
            fixed(e_bfmi, 2),
            format!("should be {MIN_E_BFMI} or more"),
            e_bfmi < MIN_E_BFMI,
        ),
    ];
    Value::from_iter(tiles.map(|(name, value, remark, is_poor)| json!({ "name": name, "value": value, "remark": remark, "is_poor": is_poor })))
}
