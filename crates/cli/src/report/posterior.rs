//! The page of a sampled model. However large the model, only its folded table grows.

use std::sync::Arc;

use forge_engine::Error;
use forge_engine::predict::Fit;
use forge_engine::store::{Manifest, PosteriorRun};
use forge_inference::statistics::{MAX_R_HAT, Summary, VariableSummary};
use itertools::Itertools;
use serde_json::{Value, json};

use super::predictive::{self, Checks};
use super::verdict::{self, needed_ess};
use super::{ReportArgs, duration, grouped, setting};
use crate::plot::{chains, estimates, representatives};
use crate::reporter::note;
use crate::summary::select;
use crate::table::cells;
use crate::text::{fixed, printable, with_flags};

const OPEN_ROWS: usize = 24;
const FOLDED_ROWS: usize = 20_000;
/// How many elements have their chains drawn, unasked and at most.
const PLOTTED: usize = 10;
const MOST_PLOTTED: usize = 60;
/// How many parameters are searched for where the divergences gather.
const SEARCHED: usize = 100;
const MOST_ARRAYS: usize = 12;
const MOST_SCALARS: usize = 12;
const LONGEST_FOREST: usize = 30;

pub fn page(args: &ReportArgs, run: Arc<PosteriorRun>) -> Result<Value, Error> {
    let folder = &args.folder;
    let PosteriorRun { manifest, summary, .. } = &*run;
    if summary.draws_per_chain == 0 {
        return Err(Error::of(format!("the run in {} has no draws yet", folder.display())));
    }
    // All but the predictive check can be had without the data.
    let fit = Fit::in_folder(folder, run.clone(), &args.fit.data());
    let checks = fit.and_then(|fit| predictive::checks(&fit));
    let Checks { cards, remarks, misfits } = checks.unwrap_or_else(|error| {
        let reason = reason(error);
        note(format_args!("warning: there is no predictive check: {}", printable(&reason)));
        let remarks = vec![format!("There is no check, because {reason}")];
        Checks { remarks, ..Checks::default() }
    });
    let (plotted, searched) = (plotted(summary, &args.plot)?, searched(summary));
    let traces = run.traces(&[&plotted[..], &searched].concat())?;
    let (own, others) = traces.elements.split_at(plotted.len());
    let row = |(&at, draws): (_, &Vec<_>)| chain_row(summary, at, draws, &traces.divergent);
    let names = searched.iter().map(|&at| &summary.variables[at].name[..]);
    let searched = names.zip(others.iter().map(Vec::as_slice));
    let is_large = summary.variables.len() > OPEN_ROWS;
    Ok(json!({
        "run": setting(folder, &manifest.read_sources(folder)?),
        "kind": if manifest.prior { "Prior" } else { "Posterior" },
        "facts": facts(manifest, summary),
        "verdict": verdict::verdict(&run, &misfits),
        "tiles": verdict::tiles(summary),
        "table": table(summary),
        "convergence": is_large.then(|| estimates::convergence(&summary.variables, needed_ess(summary))),
        "intervals": intervals(&summary.variables),
        "chains": {
            "rows": Value::from_iter(plotted.iter().zip(own).map(row)),
            "of": grouped(summary.variables.len()),
            "is_all": plotted.len() == summary.variables.len(),
            "numbers": Value::from_iter(summary.chains.iter().map(|chain| chain.chain).take(chains::MOST_CHAINS)),
            "count": summary.chains.len(),
        },
        "divergences": {
            "count": summary.totals.divergences,
            "pairs": pairs(searched.collect(), &traces.divergent),
        },
        "predictive": { "cards": cards, "remarks": remarks },
    }))
}

fn reason(Error { diagnostics, message, help, .. }: Error) -> String {
    let message = diagnostics.into_iter().map(|first| first.message).chain(message).next();
    with_flags(format!("{}. {}", message.unwrap_or_default(), help.unwrap_or_default()).trim_end())
}

fn facts(manifest: &Manifest, summary: &Summary) -> Value {
    let settings = &manifest.settings;
    let parameters = manifest.variables.iter().filter(|variable| variable.is_parameter);
    let unfinished =
        if summary.finished { String::new() } else { format!(" of {}", grouped(settings.rows())) };
    let draws = format!("{} × {}", summary.chains.len(), grouped(summary.draws_per_chain));
    json!([
        ["Parameters", grouped(parameters.map(|variable| variable.elements()).sum::<usize>())],
        ["Draws", draws + &unfinished],
        ["Warm-up", grouped(settings.tuning.warmup)],
        ["Time", duration(summary.sampling_seconds)],
        ["Seed", settings.tuning.seed.to_string()],
    ])
}

fn plotted(summary: &Summary, names: &[String]) -> Result<Vec<usize>, Error> {
    if names.is_empty() {
        // A constant has no chains to speak of, unless they are stuck.
        let varies = |element: &VariableSummary| {
            element.estimates.sd != 0.0 || summary.chains.iter().any(|chain| chain.stuck)
        };
        return Ok(representatives(&summary.variables, varies, PLOTTED));
    }
    let mut named = summary.variables.clone();
    select(&mut named, names)?;
    let named: std::collections::HashSet<_> = named.iter().map(|element| &element.name).collect();
    Ok(representatives(&summary.variables, |element| named.contains(&element.name), MOST_PLOTTED))
}

fn searched(summary: &Summary) -> Vec<usize> {
    let most = if summary.totals.divergences > 0 { SEARCHED } else { 4 };
    let varies = |element: &VariableSummary| element.is_parameter && element.estimates.sd > 0.0;
    representatives(&summary.variables, varies, most)
}

fn table(summary: &Summary) -> Value {
    let (elements, needed) = (&summary.variables, needed_ess(summary));
    let row = |element: &VariableSummary| {
        let estimates = element.estimates;
        let poor =
            [estimates.ess_bulk < needed, estimates.ess_tail < needed, estimates.r_hat > MAX_R_HAT];
        json!({ "cells": cells(element), "poor": poor })
    };
    let open = representatives(elements, |_| true, OPEN_ROWS);
    let folded = elements.iter().take(if open.len() < elements.len() { FOLDED_ROWS } else { 0 });
    json!({
        "open": Value::from_iter(open.iter().map(|&at| row(&elements[at]))),
        "folded": Value::from_iter(folded.clone().map(row)),
        "folded_count": grouped(folded.len()),
        "count": grouped(elements.len()),
    })
}

fn intervals(elements: &[VariableSummary]) -> Value {
    let variables = elements.chunk_by(|a, b| a.variable() == b.variable());
    let (scalars, arrays): (Vec<_>, Vec<_>) = variables.partition(|array| array.len() == 1);
    let card = |array: &&[VariableSummary]| {
        let name = array[0].variable();
        if array.len() <= LONGEST_FOREST {
            let label = |element: &VariableSummary| {
                printable(&element.name[name.len() + 1..element.name.len() - 1])
            };
            let rows = array.iter().map(|one| (label(one), one.estimates)).collect_vec();
            let longest = rows.iter().map(|row| row.0.chars().count()).fold(0, usize::max);
            return json!({ "name": name, "figures": [estimates::forest(&rows, longest)] });
        }
        let mut ordered: Vec<_> = array.iter().collect();
        ordered.sort_by(|a, b| a.estimates.quantiles[2].total_cmp(&b.estimates.quantiles[2]));
        let [lowest, highest] = [0, array.len() - 1].map(|at| printable(&ordered[at].name));
        let remark = format!("{} elements, from {lowest} to {highest}", grouped(array.len()));
        json!({ "name": name, "remark": remark, "figures": [estimates::caterpillar(&ordered)] })
    };
    let longest = scalars.iter().map(|one| one[0].name.chars().count()).fold(0, usize::max);
    let forest = |one: &VariableSummary| {
        estimates::forest(&[(printable(&one.name), one.estimates)], longest)
    };
    let figures = scalars.iter().take(MOST_SCALARS).map(|one| forest(&one[0])).collect_vec();
    let remark = "Scalars, each on its own scale";
    let alone = (!figures.is_empty()).then(|| json!({ "remark": remark, "figures": figures }));
    json!({
        "cards": Value::from_iter(alone.into_iter().chain(arrays.iter().take(MOST_ARRAYS).map(card))),
        "left_out": scalars.len().saturating_sub(MOST_SCALARS) + arrays.len().saturating_sub(MOST_ARRAYS),
    })
}

fn chain_row(summary: &Summary, at: usize, draws: &[f64], divergent: &[bool]) -> Value {
    let (VariableSummary { name, estimates, .. }, count) =
        (&summary.variables[at], summary.chains.len());
    json!({
        "name": printable(name),
        "remark": format!("R-hat {} · effective size {}", fixed(estimates.r_hat, 3), grouped(fixed(estimates.least_ess(), 0))),
        "is_poor": estimates.r_hat > MAX_R_HAT || estimates.least_ess() < needed_ess(summary),
        "density": chains::density(draws, count),
        "trace": chains::trace(draws, divergent, count),
        "ranks": chains::rank_histograms(draws, count),
    })
}

/// The parameter along which the divergences gather most, against each of the next three.
fn pairs(mut parameters: Vec<(&str, &[f64])>, divergent: &[bool]) -> Value {
    parameters.sort_by_cached_key(|(_, draws)| {
        std::cmp::Reverse(chains::divergence_shift(draws, divergent).to_bits())
    });
    let Some((&first, others)) = parameters.split_first() else { return json!([]) };
    let order: Vec<f64> = (0..divergent.len()).map(|draw| draw as f64).collect();
    let others = if others.is_empty() { &[("draw", &order[..])][..] } else { others };
    json!(others.iter().take(3).map(|&other| chains::pair([other, first], divergent)).collect_vec())
}
