//! Whether to believe a run, in plain words.

use forge_inference::method::Settings;
use forge_inference::statistics::WarningCode;

use super::{PosteriorRun, WalkerRun};

/// Beyond these, a warning is no longer a matter of polish.
const GRAVE_R_HAT: f64 = 1.05;
const GRAVE_DIVERGENT_SHARE: f64 = 0.005;

pub struct Verdict {
    /// "good", "doubtful" or "bad".
    pub level: &'static str,
    pub headline: &'static str,
    pub text: String,
}

impl PosteriorRun {
    pub fn verdict(&self) -> Verdict {
        let PosteriorRun { manifest, summary, .. } = self;
        let has = |concern| summary.warnings.iter().any(|warning| warning.code == concern);
        let totals = summary.totals;
        let unreliable = |text: &str| ("bad", "Do not rely on this fit", text.into());
        let unchecked = |text: &str| ("doubtful", "This fit cannot be checked", text.into());
        let (level, headline, text) = if let Some(failure) = &manifest.failure {
            ("bad", "This run failed", format!("It ended early, because {failure}."))
        } else if has(WarningCode::Stuck) || summary.highest_r_hat() > GRAVE_R_HAT {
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
        } else if manifest.dimension > 0 && summary.highest_r_hat().is_nan() {
            unchecked("It has too few draws to tell whether the chains agree.")
        } else if !summary.finished {
            ("doubtful", "This run is unfinished", "The draws so far pass every check.".into())
        } else {
            let who =
                if summary.chains.len() > 1 { "chains" } else { "two halves of the one chain" };
            let rest = "there are enough effective draws of everything, and no step diverged";
            ("good", "The sampling looks sound", format!("The {who} agree, {rest}."))
        };
        Verdict { level, headline, text }
    }
}

impl WalkerRun {
    pub fn verdict(&self) -> Verdict {
        let warnings = &self.summary.warnings;
        let is_grave =
            warnings.iter().any(|one| matches!(one.code, WarningCode::Kink | WarningCode::Unbound));
        let (level, headline, text) = if let Some(failure) = &self.manifest.failure {
            ("bad", "This run failed", format!("It ended early: {failure}."))
        } else if is_grave {
            ("bad", "Do not rely on this energy", "It need not bound the true one.".into())
        } else if !self.is_finished() {
            let (done, all) = (self.history.len(), self.manifest.settings.total_steps());
            (
                "doubtful",
                "This run is unfinished",
                format!("It has done {done} of its {all} steps."),
            )
        } else if !warnings.is_empty() {
            ("doubtful", "Use this energy with care", "Some checks did not pass.".into())
        } else {
            let text =
                "It passes every check. The ground state lies at or below it, to within its error.";
            ("good", "The energy looks sound", text.into())
        };
        Verdict { level, headline, text }
    }
}
