//! The warnings about a run of NUTS, each with advice.

use std::collections::{BTreeMap, BTreeSet};

use super::{Findings, MetricKind, Tuning};
use crate::statistics::{
    Estimates, MAX_R_HAT, MIN_E_BFMI, MIN_ESS_PER_CHAIN, Summary, Totals, VariableSummary, Warning,
    WarningCode,
};

/// How many offenders a warning names.
const NAMED: usize = 3;

/// Divergences are blamed on a parameter if they lie this many standard errors to one side of it.
const BLAMED: f64 = 3.0;

/// An R-hat that a ridge may be blamed for.
const ADRIFT: f64 = 1.05;

/// Where each parameter is declared.
type Lines = BTreeMap<String, usize>;

/// The gravest come first.
pub fn warnings(
    summary: &Summary,
    tuning: &Tuning,
    findings: &[&Findings],
    lines: &Lines,
) -> Vec<Warning> {
    let found = [
        stuck(summary),
        divergences(summary, tuning, lines),
        missed_mode(summary, findings, lines),
        ridge(summary, findings, lines),
        disagreement(summary, lines),
        low_ess(summary, lines),
        tree_depth(summary.totals, tuning),
        low_e_bfmi(summary, tuning),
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

fn divergences(summary: &Summary, tuning: &Tuning, lines: &Lines) -> Option<Warning> {
    let totals = Some(summary.totals).filter(|totals| totals.divergences > 0)?;
    let share = share(totals.divergences, totals);
    let mut message =
        format!("{share} diverged: part of the posterior may be missing, which biases estimates");
    let parameters = summary.variables.iter().filter(|element| element.is_parameter);
    let blamed =
        parameters.max_by(|a, b| a.divergence_score.abs().total_cmp(&b.divergence_score.abs()));
    if let Some(VariableSummary { name, divergence_score, .. }) =
        blamed.filter(|one| one.divergence_score.abs() > BLAMED)
    {
        let side = if *divergence_score < 0.0 { "low" } else { "high" };
        message += &format!("; they gather where {name} is {side}{}", see(lines, [&**name]));
    }
    let help = match tuning.metric {
        MetricKind::Stan => {
            "Try ⟨metric auto⟩, which recentres hierarchical effects and shortens its steps where it must."
        }
        _ => {
            "Shorter steps did not help, so the density ends there or is all but singular. Declare every bound in \
              the parameter's type, and keep each argument inside its domain. Give a scale that falls to zero \
              a prior that vanishes there, such as `gamma(2, rate)`."
        }
    };
    Some(WarningCode::Divergences.warn(message, help))
}

fn missed_mode(summary: &Summary, findings: &[&Findings], lines: &Lines) -> Option<Warning> {
    let mode = Findings::missed(findings).filter(|_| summary.finished)?;
    let message = format!(
        "no chain visited a mode where {} is near {}, which holds about {:.0}% of the posterior{}",
        mode.parameter,
        to_three_digits(mode.value),
        100.0 * mode.share,
        see(lines, [mode.parameter])
    );
    let help = "The draws describe only the other modes. If the modes are one answer under other labels, as in \
                a mixture, declare a parameter `ordered`. Otherwise fit each mode apart with ⟨init⟩, or rule \
                one out in the priors.";
    Some(WarningCode::MissedMode.warn(message, help))
}

/// A ridge is no fault in itself, so it is named only as the cause of poor mixing.
fn ridge(summary: &Summary, findings: &[&Findings], lines: &Lines) -> Option<Warning> {
    let ridge = &findings.first()?.ridge;
    let mut on_ridge = summary.checked().filter(|element| ridge.contains(&element.name));
    on_ridge.any(|element| element.estimates.r_hat > ADRIFT).then_some(())?;
    let help = "The data determine only a combination of them. Remove one, or give them priors that tell them \
                apart; for effects beside an intercept, declare the effects `sum_to_zero`.";
    Some(
        WarningCode::Ridge
            .warn(ridge_clause(ridge)? + &see(lines, ridge.iter().map(String::as_str)), help),
    )
}

pub(super) fn ridge_clause(ridge: &[String]) -> Option<String> {
    let names = list(ridge.iter().cloned()).filter(|_| ridge.len() > 1)?;
    Some(format!("the density is nearly flat along a ridge, on which {names} change together"))
}

fn disagreement(summary: &Summary, lines: &Lines) -> Option<Warning> {
    let unmixed = worst_first(summary, |e| (e.r_hat > MAX_R_HAT).then_some(-e.r_hat));
    let names = list(unmixed.iter().map(|v| format!("{} ({:.3})", v.name, v.estimates.r_hat)))?;
    let help = "Try more ⟨warmup⟩ and ⟨draws⟩. If that does not help, the posterior may have several modes, or \
                be improper, with parameters that the data and priors do not pin down.";
    let see = see(lines, unmixed.iter().map(|element| &*element.name));
    let message =
        format!("the chains have not converged: R-hat is above {MAX_R_HAT} for {names}{see}");
    Some(WarningCode::RHat.warn(message, help))
}

fn low_ess(summary: &Summary, lines: &Lines) -> Option<Warning> {
    let needed = MIN_ESS_PER_CHAIN * summary.chains.len() as f64;
    let least = Estimates::least_ess;
    let scarce = worst_first(summary, |e| Some(least(e)).filter(|&ess| ess < needed));
    let names =
        list(scarce.iter().map(|v| format!("{} ({:.0})", v.name, least(&v.estimates).floor())))?;
    let help = "Means, quantiles and R-hat itself are imprecise. Add ⟨resume⟩ and a larger ⟨draws⟩ to extend the run.";
    let see = see(lines, scarce.iter().map(|element| &*element.name));
    let message = format!("the effective sample size is below {needed} for {names}{see}");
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

fn low_e_bfmi(summary: &Summary, tuning: &Tuning) -> Option<Warning> {
    let low = summary.chains.iter().filter(|chain| chain.e_bfmi < MIN_E_BFMI);
    let chains = list(low.map(|chain| format!("chain {} ({:.2})", chain.chain, chain.e_bfmi)))?;
    let help = match tuning.metric {
        MetricKind::Auto => {
            "Heavy tails and funnels cause this. Try lighter-tailed priors, or write hierarchical effects as `scale * z`."
        }
        _ => "Heavy tails and funnels cause this. Try ⟨metric auto⟩, or lighter-tailed priors.",
    };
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

/// A clause that points to the declarations of the first few elements, if those are known.
fn see<'a>(lines: &Lines, elements: impl IntoIterator<Item = &'a str>) -> String {
    let line = |element: &str| lines.get(element.split('[').next()?);
    let found = BTreeSet::from_iter(elements.into_iter().take(NAMED).filter_map(line));
    let noun = if found.len() > 1 { "lines" } else { "line" };
    list(found.iter().map(|line| line.to_string()))
        .map_or(String::new(), |all| format!("; see {noun} {all}"))
}

fn to_three_digits(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    format!("{rounded:?}")
}

fn share(count: u64, totals: Totals) -> String {
    format!("{count} of {} iterations after warm-up", totals.transitions)
}
