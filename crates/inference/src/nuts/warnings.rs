//! The warnings about a run of NUTS, each with advice.

use super::{MetricKind, Tuning};
use crate::statistics::{
    Estimates, MAX_R_HAT, MIN_E_BFMI, MIN_ESS_PER_CHAIN, Summary, Totals, VariableSummary, Warning,
    WarningCode,
};

/// How many offenders a warning names.
const NAMED: usize = 3;

/// The gravest come first.
pub fn warnings(summary: &Summary, tuning: &Tuning) -> Vec<Warning> {
    let found = [
        stuck(summary),
        divergences(summary.totals, tuning),
        disagreement(summary),
        low_ess(summary),
        tree_depth(summary.totals, tuning),
        low_e_bfmi(summary),
        failed_solves(summary.totals),
        not_finite(summary),
    ];
    found.into_iter().flatten().collect()
}

fn stuck(summary: &Summary) -> Option<Warning> {
    let chains =
        list(summary.chains.iter().filter(|c| c.stuck).map(|c| format!("chain {}", c.chain)))?;
    let help = "Do not use these draws. Look for a jump or a hard edge in the density, such as a bound that is \
                missing from a parameter's type, or try a longer ⟨warmup⟩ or ⟨init⟩.";
    Some(WarningCode::Stuck.warn(format!("{chains} never moved"), help))
}

fn divergences(totals: Totals, tuning: &Tuning) -> Option<Warning> {
    (totals.divergences > 0).then(|| {
        let share = share(totals.divergences, totals);
        let remedy = "hierarchical effects as `scale * z` with `z ~ normal(0, 1)`, tighten vague priors, and \
                      declare every bound in the parameter's type.";
        let help = match [0.95, 0.99].into_iter().find(|&higher| higher > tuning.target_accept) {
            Some(higher) => format!("Try ⟨target-accept {higher}⟩. If they remain, write {remedy}"),
            None => format!("Write {remedy}"),
        };
        let message = format!("{share} diverged: part of the posterior may be missing, which biases estimates");
        WarningCode::Divergences.warn(message, help)
    })
}

fn disagreement(summary: &Summary) -> Option<Warning> {
    let unmixed = worst_first(summary, |e| (e.r_hat > MAX_R_HAT).then_some(-e.r_hat));
    let names = list(unmixed.iter().map(|v| format!("{} ({:.3})", v.name, v.estimates.r_hat)))?;
    let help = "Try more ⟨warmup⟩ and ⟨draws⟩. If that does not help, the posterior may have several modes, or \
                be improper, with parameters that the data and priors do not pin down.";
    let message = format!("the chains have not converged: R-hat is above {MAX_R_HAT} for {names}");
    Some(WarningCode::RHat.warn(message, help))
}

fn low_ess(summary: &Summary) -> Option<Warning> {
    let needed = MIN_ESS_PER_CHAIN * summary.chains.len() as f64;
    let least = Estimates::least_ess;
    let scarce = worst_first(summary, |e| Some(least(e)).filter(|&ess| ess < needed));
    let names =
        list(scarce.iter().map(|v| format!("{} ({:.0})", v.name, least(&v.estimates).floor())))?;
    let help = "Means, quantiles and R-hat itself are imprecise. Add ⟨resume⟩ and a larger ⟨draws⟩ to extend the run.";
    let message = format!("the effective sample size is below {needed} for {names}");
    Some(WarningCode::LowEss.warn(message, help))
}

fn tree_depth(totals: Totals, tuning: &Tuning) -> Option<Warning> {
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
        let message = format!("{share} reached the maximum tree depth of {depth}");
        WarningCode::TreeDepth.warn(message, help)
    })
}

fn low_e_bfmi(summary: &Summary) -> Option<Warning> {
    let low = summary.chains.iter().filter(|chain| chain.e_bfmi < MIN_E_BFMI);
    let chains = list(low.map(|chain| format!("chain {} ({:.2})", chain.chain, chain.e_bfmi)))?;
    let help = "Heavy tails and funnels cause this. Try lighter-tailed priors, or write hierarchical effects as \
                `scale * z`.";
    let message =
        format!("the tails may be poorly explored: E-BFMI is below {MIN_E_BFMI} in {chains}");
    Some(WarningCode::EBfmi.warn(message, help))
}

fn failed_solves(totals: Totals) -> Option<Warning> {
    (totals.failed_solves > 0).then(|| {
        let message = format!("the ODE solver gave up {} times after warm-up", totals.failed_solves);
        let help = "Such points are rejected, so part of the posterior may be missing. Use priors that rule out \
                    stiff or exploding solutions, and smooth any switch that a solution slides along.";
        WarningCode::FailedSolves.warn(message, help)
    })
}

fn not_finite(summary: &Summary) -> Option<Warning> {
    let affected =
        summary.checked().filter(|v| summary.draws_per_chain > 0 && !v.estimates.mean.is_finite());
    let names = list(affected.map(|variable| variable.name.clone()))?;
    let help = "Look for an overflow, a division by zero or a function outside its domain.";
    Some(WarningCode::NotFinite.warn(format!("some draws are infinite or NaN in {names}"), help))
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
