//! What a run's figures mean, and what to try.

use forge_runtime::options;
use serde::Serialize;

use super::{Estimates, Summary, Totals, VariableSummary};
use crate::nuts::{MetricKind, Tuning};

pub const MAX_R_HAT: f64 = 1.01;
pub const MIN_ESS_PER_CHAIN: f64 = 100.0;
pub const MIN_E_BFMI: f64 = 0.3;

/// How many offenders a warning names.
const NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    Stuck,
    Divergences,
    RHat,
    LowEss,
    TreeDepth,
    EBfmi,
    FailedSolves,
    NotFinite,
    Kink,
    Unbound,
    Unsettled,
    Worse,
    StillFalling,
    FewWalkers,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
    #[serde(serialize_with = "with_flags")]
    pub help: String,
}

fn with_flags<S: serde::Serializer>(help: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&options::spell(help, options::flag))
}

/// The gravest come first.
pub fn warnings(summary: &Summary, tuning: &Tuning) -> Vec<Warning> {
    let found = [
        (WarningCode::Stuck, stuck(summary)),
        (WarningCode::Divergences, divergences(summary.totals, tuning)),
        (WarningCode::RHat, disagreement(summary)),
        (WarningCode::LowEss, low_ess(summary)),
        (WarningCode::TreeDepth, tree_depth(summary.totals, tuning)),
        (WarningCode::EBfmi, low_e_bfmi(summary)),
        (WarningCode::FailedSolves, failed_solves(summary.totals)),
        (WarningCode::NotFinite, not_finite(summary)),
    ];
    let warning =
        |(code, found): (_, Finding)| found.map(|(message, help)| Warning { code, message, help });
    found.into_iter().filter_map(warning).collect()
}

/// A message and its help.
type Finding = Option<(String, String)>;

fn stuck(summary: &Summary) -> Finding {
    let chains =
        list(summary.chains.iter().filter(|c| c.stuck).map(|c| format!("chain {}", c.chain)))?;
    let help = "Do not use these draws. Look for a jump or a hard edge in the density, such as a bound that is \
                missing from a parameter's type, or try a longer ⟨warmup⟩ or ⟨init⟩.";
    Some((format!("{chains} never moved"), help.into()))
}

fn divergences(totals: Totals, tuning: &Tuning) -> Finding {
    (totals.divergences > 0).then(|| {
        let share = share(totals.divergences, totals);
        let remedy = "hierarchical effects as `scale * z` with `z ~ normal(0, 1)`, tighten vague priors, and \
                      declare every bound in the parameter's type.";
        let help = match [0.95, 0.99].into_iter().find(|&higher| higher > tuning.target_accept) {
            Some(higher) => format!("Try ⟨target-accept {higher}⟩. If they remain, write {remedy}"),
            None => format!("Write {remedy}"),
        };
        (format!("{share} diverged: part of the posterior may be missing, which biases estimates"), help)
    })
}

fn disagreement(summary: &Summary) -> Finding {
    let unmixed = worst_first(summary, |e| (e.r_hat > MAX_R_HAT).then_some(-e.r_hat));
    let names = list(unmixed.iter().map(|v| format!("{} ({:.3})", v.name, v.estimates.r_hat)))?;
    let help = "Try more ⟨warmup⟩ and ⟨draws⟩. If that does not help, the posterior may have several modes, or \
                be improper, with parameters that the data and priors do not pin down.";
    Some((
        format!("the chains have not converged: R-hat is above {MAX_R_HAT} for {names}"),
        help.into(),
    ))
}

fn low_ess(summary: &Summary) -> Finding {
    let needed = MIN_ESS_PER_CHAIN * summary.chains.len() as f64;
    let least = Estimates::least_ess;
    let scarce = worst_first(summary, |e| Some(least(e)).filter(|&ess| ess < needed));
    let names =
        list(scarce.iter().map(|v| format!("{} ({:.0})", v.name, least(&v.estimates).floor())))?;
    let help = "Means, quantiles and R-hat itself are imprecise. Add ⟨resume⟩ and a larger ⟨draws⟩ to extend the run.";
    Some((format!("the effective sample size is below {needed} for {names}"), help.into()))
}

fn tree_depth(totals: Totals, tuning: &Tuning) -> Finding {
    (totals.max_depth_hits > 0).then(|| {
        let (share, depth) = (share(totals.max_depth_hits, totals), tuning.max_depth);
        let metric = match tuning.metric {
            MetricKind::Stan | MetricKind::Diagonal => " or ⟨metric auto⟩",
            _ => "",
        };
        let help = format!(
            "This costs time but adds no bias. Try a larger ⟨max-depth⟩{metric}, and look for parameters that \
             the data and priors hardly constrain."
        );
        (format!("{share} reached the maximum tree depth of {depth}"), help)
    })
}

fn low_e_bfmi(summary: &Summary) -> Finding {
    let low = summary.chains.iter().filter(|chain| chain.e_bfmi < MIN_E_BFMI);
    let chains = list(low.map(|chain| format!("chain {} ({:.2})", chain.chain, chain.e_bfmi)))?;
    let help = "Heavy tails and funnels cause this. Try lighter-tailed priors, or write hierarchical effects as \
                `scale * z`.";
    Some((
        format!("the tails may be poorly explored: E-BFMI is below {MIN_E_BFMI} in {chains}"),
        help.into(),
    ))
}

fn failed_solves(totals: Totals) -> Finding {
    (totals.failed_solves > 0).then(|| {
        let message = format!("the ODE solver gave up {} times after warm-up", totals.failed_solves);
        let help = "Such points are rejected, so part of the posterior may be missing. Use priors that rule out \
                    stiff or exploding solutions, and smooth any switch that a solution slides along.";
        (message, help.into())
    })
}

fn not_finite(summary: &Summary) -> Finding {
    let affected =
        summary.checked().filter(|v| summary.draws_per_chain > 0 && !v.estimates.mean.is_finite());
    let names = list(affected.map(|variable| variable.name.clone()))?;
    let help = "Look for an overflow, a division by zero or a function outside its domain.";
    Some((format!("some draws are infinite or NaN in {names}"), help.into()))
}

/// The elements that have a score, lowest first.
fn worst_first(
    summary: &Summary,
    score: impl Fn(&Estimates) -> Option<f64>,
) -> Vec<&VariableSummary> {
    let mut scored: Vec<_> =
        summary.checked().filter_map(|v| Some((score(&v.estimates)?, v))).collect();
    scored.sort_by(|a, b| a.0.total_cmp(&b.0));
    scored.into_iter().map(|(_, variable)| variable).collect()
}

fn list(mut items: impl Iterator<Item = String>) -> Option<String> {
    let mut named: Vec<_> = items.by_ref().take(NAMED).collect();
    let last = match items.count() {
        0 => named.pop()?,
        more => format!("{more} more"),
    };
    Some(if named.is_empty() { last } else { format!("{} and {last}", named.join(", ")) })
}

fn share(count: u64, totals: Totals) -> String {
    format!("{count} of {} iterations after warm-up", totals.transitions)
}
