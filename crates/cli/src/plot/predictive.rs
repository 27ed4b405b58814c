//! Figures of what was observed, against what the fit would have drawn in its place.

use forge_inference::statistics::{nearest_quantile, sorted_finite};

use super::chains::spaced;
use super::figure::Side;
use super::{Figure, Grid, Scale};

const MOST_CURVES: usize = 40;
/// How many of the drawn values, about, help to choose the range that is shown.
const SURVEYED: usize = 20_000;

/// The distribution of the observed values, over those of the replicates.
pub fn overlay(name: &str, observed: &[f64], replicates: &[Vec<f64>]) -> Figure {
    let surveyed = replicates.iter().take((SURVEYED / observed.len()).max(1)).flatten();
    let grid = Grid::covering(&surveyed.chain(observed).copied().collect::<Vec<_>>());
    let start = |heights: Vec<f64>, side, title| {
        let up = Scale::around(heights.iter().map(|height| 1.04 * height).chain([0.0]));
        Figure::new([560.0, 260.0], [grid.scale, up], [name, title], side)
    };
    if !grid.is_discrete {
        let own = grid.outline(observed);
        let curves: Vec<_> =
            spaced(replicates.len(), MOST_CURVES).map(|at| grid.outline(&replicates[at])).collect();
        let heights = curves.iter().flatten().chain(&own).map(|point| point.1);
        let mut figure = start(heights.collect(), Side::Nothing, "");
        curves.into_iter().for_each(|curve| figure.line("replicate", curve));
        figure.line("observed", own);
        return figure;
    }
    let own = grid.shares(observed);
    let drawn: Vec<_> = replicates.iter().map(|replicate| grid.shares(replicate)).collect();
    let band = |(bin, x): (usize, f64)| {
        let sorted = sorted_finite(&drawn.iter().map(|shares| shares[bin]).collect::<Vec<_>>());
        [(x - 0.4, nearest_quantile(&sorted, 0.05)), (x + 0.4, nearest_quantile(&sorted, 0.95))]
    };
    let bands: Vec<_> = grid.centres().enumerate().map(band).collect();
    let heights = bands.iter().map(|band| band[1].1).chain(own.iter().copied());
    let mut figure = start(heights.collect(), Side::Numbers, "share of the values");
    figure.keep_ticks_across(|label| label.parse().is_ok_and(|value: f64| value.fract() == 0.0));
    figure.boxes("band", bands);
    figure.segments("observed", grid.centres().zip(own).map(|(x, y)| [(x - 0.4, y), (x + 0.4, y)]));
    figure
}
