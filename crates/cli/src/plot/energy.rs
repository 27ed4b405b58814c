//! Figures of a walker run's steps.

use forge_inference::vmc::{TraceRow, VmcPhase};

use super::chains::spaced;
use super::figure::Side;
use super::{Figure, Scale};

const MOST_POINTS: usize = 2000;
const HALF: [f64; 2] = [490.0, 220.0];

pub fn trace(history: &[TraceRow]) -> Figure {
    steps([1000.0, 280.0], history, 0, "energy", |step| step.energy)
}

/// Without the first half of the optimisation, whose fall hides the rest.
pub fn late(history: &[TraceRow], measured: f64) -> Figure {
    let first = history.iter().filter(|step| step.phase == VmcPhase::Optimise).count() / 2;
    let mut figure = steps(HALF, history, first, "energy", |step| step.energy);
    figure.level("guide", measured);
    figure
}

pub fn variance(history: &[TraceRow]) -> Figure {
    steps(HALF, history, 0, "log10(variance)", |step| step.variance.log10())
}

fn steps(
    size: [f64; 2],
    history: &[TraceRow],
    first: usize,
    title: &str,
    of: fn(&TraceRow) -> f64,
) -> Figure {
    let shown = spaced(history.len() - first, MOST_POINTS).map(|at| first + at);
    let across = Scale::around([first as f64, history.len() as f64]);
    let up = Scale::around(shown.clone().map(|at| of(&history[at]))).widened(0.06);
    let mut figure = Figure::new(size, [across, up], ["step", title], Side::Numbers);
    for (phase, class) in [(VmcPhase::Optimise, "curve c0"), (VmcPhase::Measure, "curve c1")] {
        let own = shown.clone().filter(|&at| history[at].phase == phase);
        figure.line(class, own.map(|at| (at as f64 + 1.0, of(&history[at]))));
    }
    figure
}
