//! Figures of how the chains behaved. Draws come chain after chain.

use forge_inference::statistics::{nearest_quantile, sorted_finite};
use forge_runtime::random::mix;
use itertools::Itertools;

use super::figure::Side;
use super::{Figure, Grid, Scale};

/// Later chains are in the pooled density and the ranks, and are not drawn on their own.
pub const MOST_CHAINS: usize = 8;
const HEIGHT: f64 = 128.0;
const TRACE_POINTS: usize = 400;
const SCATTER_POINTS: usize = 1500;
const RANK_BINS: usize = 20;

fn each_chain<T>(draws: &[T], chains: usize) -> impl Iterator<Item = (usize, &[T])> {
    draws.chunks(draws.len() / chains).take(MOST_CHAINS).enumerate()
}

/// Up to `most` of `0..count`, evenly spaced.
pub fn spaced(count: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    let taken = count.min(most);
    (0..taken).map(move |at| at * (count - 1) / (taken - 1).max(1))
}

pub fn density(draws: &[f64], chains: usize) -> Figure {
    let grid = Grid::covering(draws);
    let own: Vec<_> = each_chain(draws, chains).map(|(_, chain)| grid.outline(chain)).collect();
    let pooled = grid.outline(draws);
    let heights = own.iter().flatten().chain(&pooled).map(|point| point.1).chain([0.0]);
    let mut figure =
        Figure::new([280.0, HEIGHT], [grid.scale, Scale::around(heights)], ["", ""], Side::Nothing);
    figure.keep_ticks_across(|label| !(grid.is_discrete && label.ends_with(".5")));
    figure.area("pooled", &pooled);
    for (chain, outline) in own.into_iter().enumerate() {
        figure.line(&format!("curve c{chain}"), outline);
    }
    figure
}

/// Divergent draws are marked along the bottom.
pub fn trace(draws: &[f64], divergent: &[bool], chains: usize) -> Figure {
    let length = draws.len() / chains;
    let shown = spaced(length, TRACE_POINTS);
    let heights = each_chain(draws, chains).flat_map(|(_, own)| shown.clone().map(|at| own[at]));
    let (across, up) = (Scale::around([0.0, length as f64]), Scale::around(heights).widened(0.07));
    let mut figure = Figure::new([440.0, HEIGHT], [across, up], ["", ""], Side::Numbers);
    for (chain, own) in each_chain(draws, chains) {
        figure.line(&format!("trace c{chain}"), shown.clone().map(|at| (at as f64 + 1.0, own[at])));
    }
    let marked = divergent.iter().positions(|&is| is).map(|at| at % length * TRACE_POINTS / length);
    let places = marked.sorted().dedup().map(|at| (at * length) as f64 / TRACE_POINTS as f64 + 1.0);
    figure.segments("rug", places.map(|x| [(x, up.low), (x, up.at(0.07))]));
    figure
}

/// Each draw's place among all, from 0 to 1. Ties are broken at random, so that they look mixed.
fn ranks(draws: &[f64]) -> Vec<f64> {
    let lot = |at: usize| mix(0, at as u64);
    let compare =
        |&a: &usize, &b: &usize| draws[a].total_cmp(&draws[b]).then_with(|| lot(a).cmp(&lot(b)));
    let mut ranks = vec![0.0; draws.len()];
    for (rank, at) in (0..draws.len()).sorted_unstable_by(compare).enumerate() {
        ranks[at] = (rank as f64 + 0.5) / draws.len() as f64;
    }
    ranks
}

/// A histogram for each chain of its draws' ranks. They are all flat if the chains agree.
pub fn rank_histograms(draws: &[f64], chains: usize) -> Figure {
    let counted = |(_, ranks): (usize, &[f64])| {
        let mut counts = [0.0; RANK_BINS];
        let weight = RANK_BINS as f64 / ranks.len() as f64;
        ranks.iter().for_each(|rank| counts[(rank * RANK_BINS as f64) as usize] += weight);
        counts
    };
    let counts: Vec<_> = each_chain(&ranks(draws), chains).map(counted).collect();
    let unit = 0.92 / counts.iter().flatten().copied().fold(1.5, f64::max);
    let scales = [Scale::around([0.0, 1.0]), Scale::around([0.0, counts.len() as f64])];
    let mut figure = Figure::new([260.0, HEIGHT], scales, ["", ""], Side::Nothing);
    for (chain, own) in counts.iter().enumerate() {
        let floor = (counts.len() - 1 - chain) as f64;
        let edge = |bin: usize, part: f64| (bin as f64 + part) / RANK_BINS as f64;
        let bars = own.iter().enumerate().map(|(bin, count)| {
            [(edge(bin, 0.06), floor), (edge(bin, 0.94), floor + unit * count)]
        });
        figure.boxes(&format!("bars c{chain}"), bars);
        figure.level("guide", floor + unit);
    }
    figure
}

/// How far the divergent draws lie from where the others do: 0 if they are spread alike.
pub fn divergence_shift(draws: &[f64], divergent: &[bool]) -> f64 {
    let ranks = ranks(draws);
    let own =
        sorted_finite(&divergent.iter().positions(|&is| is).map(|at| ranks[at]).collect_vec());
    let gap = |(at, rank): (usize, &f64)| (rank - (at as f64 + 0.5) / own.len() as f64).abs();
    own.iter().enumerate().map(gap).fold(0.0, f64::max)
}

/// One element against another, with the divergent draws picked out.
pub fn pair(axes: [(&str, &[f64]); 2], divergent: &[bool]) -> Figure {
    // A funnel's neck can be seen only on the logarithm of its scale.
    let [(x_title, x), (y_title, y)] = axes.map(|(name, draws)| {
        let sorted = sorted_finite(draws);
        let [least, most] = [0.0, 1.0].map(|share| nearest_quantile(&sorted, share));
        match least > 0.0 && most > 20.0 * least {
            true => (format!("log({name})"), draws.iter().map(|draw| draw.ln()).collect()),
            false => (name.to_owned(), draws.to_vec()),
        }
    });
    let [ordinary, diverged] = [false, true].map(|wanted| {
        let places = divergent.iter().positions(|&is| is == wanted).collect_vec();
        spaced(places.len(), SCATTER_POINTS).map(|at| (x[places[at]], y[places[at]])).collect_vec()
    });
    let all = || ordinary.iter().chain(&diverged);
    let across = Scale::around(all().map(|point| point.0)).widened(0.04);
    let up = Scale::around(all().map(|point| point.1)).widened(0.04);
    let mut figure = Figure::new([326.0, 270.0], [across, up], [&x_title, &y_title], Side::Numbers);
    // One path is painted once where it crosses itself, so density shows only between several.
    ordinary.chunks(50).for_each(|points| figure.dots("draw", points.iter().copied()));
    figure.dots("divergent", diverged);
    figure
}
