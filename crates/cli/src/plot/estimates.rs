//! Figures of a run's summary.

use forge_inference::statistics::{Estimates, MAX_R_HAT, VariableSummary};

use super::chains::spaced;
use super::figure::Side;
use super::{Figure, Scale};

const WIDTH: f64 = 490.0;
const ROW: f64 = 20.0;
const LONGEST_NAME: usize = 28;
const MOST_STROKES: usize = 220;

/// The medians with their central 50% and 90% intervals, a named row each.
pub fn forest(rows: &[(String, Estimates)], longest_name: usize) -> Figure {
    let ends = rows.iter().flat_map(|(_, estimates)| estimates.quantiles);
    let scales =
        [Scale::around(ends).widened(0.06), Scale { low: -0.6, high: rows.len() as f64 - 0.4 }];
    let names = rows.iter().rev().map(|(name, _)| name.clone()).collect();
    let names = Side::Names(names, longest_name.clamp(2, LONGEST_NAME));
    let mut figure = Figure::new([WIDTH, 32.0 + ROW * rows.len() as f64], scales, ["", ""], names);
    let placed = || rows.iter().rev().map(|row| row.1.quantiles).zip((0..).map(f64::from));
    figure.upright("guide", 0.0);
    figure.segments("outer", placed().map(|(q, y)| [(q[0], y), (q[4], y)]));
    figure.segments("inner", placed().map(|(q, y)| [(q[1], y), (q[3], y)]));
    figure.dots("median", placed().map(|(q, y)| (q[2], y)));
    figure
}

/// The same for elements that are too many to name, and come in the order of their medians.
pub fn caterpillar(ordered: &[&VariableSummary]) -> Figure {
    let shown = spaced(ordered.len(), MOST_STROKES)
        .map(|at| (at as f64 + 1.0, ordered[at].estimates.quantiles));
    let up = Scale::around(shown.clone().flat_map(|(_, quantiles)| quantiles)).widened(0.04);
    let across = Scale::around([0.0, ordered.len() as f64 + 1.0]);
    let titles = ["elements, in order of median", ""];
    let mut figure = Figure::new([WIDTH, 240.0], [across, up], titles, Side::Numbers);
    figure.level("guide", 0.0);
    figure.segments("outer dense", shown.clone().map(|(x, q)| [(x, q[0]), (x, q[4])]));
    figure.segments("inner dense", shown.clone().map(|(x, q)| [(x, q[1]), (x, q[3])]));
    figure.line("middle", shown.map(|(x, q)| (x, q[2])));
    figure
}

/// Every element's R-hat against its effective sample size, so that none of thousands can hide.
pub fn convergence(elements: &[VariableSummary], needed_ess: f64) -> Figure {
    let points = elements.iter().map(|one| (one.estimates.least_ess(), one.estimates.r_hat));
    let across = Scale::around(points.clone().map(|point| point.0).chain([0.0, needed_ess]));
    let up = Scale::around(points.clone().map(|point| point.1).chain([1.0, MAX_R_HAT]));
    let scales = [across.widened(0.02), up.widened(0.08)];
    let titles = ["effective sample size", "R-hat"];
    let mut figure = Figure::new([1000.0, 240.0], scales, titles, Side::Numbers);
    figure.level("guide", MAX_R_HAT);
    figure.upright("guide", needed_ess);
    let (poor, good): (Vec<_>, Vec<_>) =
        points.partition(|&(ess, r_hat)| ess < needed_ess || r_hat > MAX_R_HAT);
    let [poor, good] =
        [poor, good].map(|all| spaced(all.len(), 10_000).map(|at| all[at]).collect::<Vec<_>>());
    good.chunks(good.len().div_ceil(40).max(1))
        .for_each(|points| figure.dots("draw", points.iter().copied()));
    figure.dots("divergent", poor);
    figure
}
