//! One scalar's mean, quantiles, rank-normalised split R-hat, and bulk and tail effective sizes.

use super::autocorrelation::effective_size;
use super::ranks::{self, Ranked, Scores};
use super::{is_constant, mean, sum_pairs, variance};

/// Shorter chains get no convergence checks.
pub(super) const MIN_DRAWS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Estimates {
    pub mean: f64,
    pub sd: f64,
    /// At 5, 25, 50, 75 and 95 per cent.
    pub quantiles: [f64; 5],
    pub mcse_mean: f64,
    pub ess_bulk: f64,
    pub ess_tail: f64,
    pub r_hat: f64,
}

impl Estimates {
    /// About standard normal for draws that are picked at random. It goes by their quantiles alone.
    pub fn score(&self, picked: impl ExactSizeIterator<Item = f64>) -> f64 {
        // The mean of a standard normal between each two of those quantiles.
        const SCORES: [f64; 6] = [-2.06, -1.07, -0.32, 0.32, 1.07, 2.06];
        let (count, [first, .., last]) = (picked.len() as f64, self.quantiles);
        let scores = picked.map(|draw| SCORES[self.quantiles.partition_point(|&at| at < draw)]);
        if first < last && count > 0.0 { scores.sum::<f64>() / count.sqrt() } else { 0.0 }
    }

    pub(super) const UNKNOWN: Estimates = Estimates {
        mean: f64::NAN,
        sd: f64::NAN,
        quantiles: [f64::NAN; 5],
        mcse_mean: f64::NAN,
        ess_bulk: f64::NAN,
        ess_tail: f64::NAN,
        r_hat: f64::NAN,
    };

    pub fn least_ess(&self) -> f64 {
        self.ess_bulk.min(self.ess_tail)
    }
}

/// Summarises one scalar after another, for chains of one shape.
#[derive(Default)]
pub struct Estimator {
    length: usize,
    scores: Scores,
    /// Both halves of each chain, without the middle draw of an odd length.
    halves: Vec<f64>,
    transformed: Vec<f64>,
    sorted: Vec<Ranked>,
    folded: Vec<Ranked>,
}

impl Estimator {
    pub fn new(chains: usize, length: usize) -> Estimator {
        let size = chains * (length / 2 * 2);
        let (scores, transformed) = (Scores::new(size), vec![0.0; size]);
        Estimator { length, scores, transformed, ..Estimator::default() }
    }

    /// `draws` holds the chains end to end.
    pub fn estimate(&mut self, draws: &[f64]) -> Estimates {
        let mut estimates = Estimates { mean: mean(draws), ..Estimates::UNKNOWN };
        if draws.is_empty() || draws.iter().any(|draw| draw.is_nan()) {
            return estimates;
        }
        estimates.sd = variance(draws).sqrt();
        ranks::sort(draws, &mut self.sorted);
        estimates.quantiles =
            [0.05, 0.25, 0.5, 0.75, 0.95].map(|p| ranks::quantile(&self.sorted, p));
        let finite = self.sorted[0].0.is_finite() && self.sorted[draws.len() - 1].0.is_finite();
        if finite && self.length >= MIN_DRAWS && !is_constant(draws) {
            self.check_convergence(draws, &mut estimates);
        }
        estimates
    }

    fn check_convergence(&mut self, draws: &[f64], estimates: &mut Estimates) {
        let half = self.length / 2;
        self.halves.clear();
        for chain in draws.chunks(self.length) {
            self.halves.extend_from_slice(&chain[..half]);
            self.halves.extend_from_slice(&chain[self.length - half..]);
        }
        if self.halves.len() < draws.len() {
            ranks::sort(&self.halves, &mut self.sorted);
        }

        self.scores.assign(&self.sorted, &mut self.transformed);
        let location = r_hat(&self.transformed, half);
        estimates.ess_bulk = effective_size(&mut self.transformed, half);

        // `max` and `min` pass over a NaN, which here is a transform that came out constant.
        ranks::fold(&self.sorted, &mut self.folded);
        self.scores.assign(&self.folded, &mut self.transformed);
        estimates.r_hat = location.max(r_hat(&self.transformed, half));

        for cut in [estimates.quantiles[0], estimates.quantiles[4]] {
            for (below, &draw) in self.transformed.iter_mut().zip(&self.halves) {
                *below = f64::from(draw <= cut);
            }
            estimates.ess_tail =
                estimates.ess_tail.min(effective_size(&mut self.transformed, half));
        }
        estimates.mcse_mean = estimates.sd / effective_size(&mut self.halves, half).sqrt();
    }
}

/// Infinite for chains that are each constant, but apart.
fn r_hat(chains: &[f64], length: usize) -> f64 {
    let (means, variances): (Vec<_>, Vec<_>) =
        chains.chunks(length).map(|c| (mean(c), variance(c))).unzip();
    (variance(&means) / mean(&variances) + 1.0 - 1.0 / length as f64).sqrt()
}

/// E-BFMI (Betancourt 2016): how much of the variance of the energy one iteration covers.
pub fn energy_bfmi(energies: &[f64]) -> f64 {
    if energies.len() < MIN_DRAWS {
        return f64::NAN;
    }
    let jumps =
        sum_pairs(&energies[1..], energies, |after, before| (after - before) * (after - before));
    jumps / (energies.len() - 1) as f64 / variance(energies)
}
