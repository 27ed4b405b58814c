//! Pareto smoothed importance sampling for one observation, from one pass over its log likelihoods.
//!
//! After Vehtari, Simpson, Gelman, Yao and Gabry (2024). Only the largest importance ratios are
//! smoothed, so only those are kept: any other draw's ratio times its likelihood is exactly 1.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The estimates for one observation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PointwiseScore {
    /// Its log predictive density, had it been left out.
    pub elpd_loo: f64,
    /// Its log predictive density under the fit.
    pub lppd: f64,
    /// The variance of its log likelihood.
    pub p_waic: f64,
    /// NaN where the largest ratios are too alike to fit, and `-inf` where all the ratios are equal.
    pub pareto_k: f64,
}

pub struct PsisAccumulator {
    /// The bits of the largest log ratios, in an order that sorts: the tail, and one more.
    largest: BinaryHeap<Reverse<i64>>,
    tail: usize,
    other_ratios: LogSum,
    likelihoods: LogSum,
    count: usize,
    mean: f64,
    squares: f64,
}

/// The fewest ratios to which a tail can be fitted.
pub const SHORTEST_TAIL: usize = 5;

/// How many ratios are smoothed, given the draws' effective size as a share of their number.
pub fn tail_length(draws: usize, efficiency: f64) -> usize {
    let draws = draws as f64;
    (draws / 5.0).min(3.0 * (draws / efficiency).sqrt()) as usize
}

impl PsisAccumulator {
    pub fn new(tail: usize) -> Self {
        Self {
            largest: BinaryHeap::with_capacity(tail + 1),
            tail,
            other_ratios: LogSum::EMPTY,
            likelihoods: LogSum::EMPTY,
            count: 0,
            mean: 0.0,
            squares: 0.0,
        }
    }

    /// `log_likelihood` is finite.
    pub fn add(&mut self, log_likelihood: f64) {
        self.likelihoods.add(log_likelihood);
        self.count += 1;
        // Welford's update.
        let step = log_likelihood - self.mean;
        self.mean += step / self.count as f64;
        self.squares += step * (log_likelihood - self.mean);

        let mut ratio = sortable((-log_likelihood).to_bits() as i64);
        if self.largest.len() <= self.tail {
            return self.largest.push(Reverse(ratio));
        }
        if let Some(mut least) = self.largest.peek_mut().filter(|least| least.0 < ratio) {
            std::mem::swap(&mut least.0, &mut ratio);
        }
        self.other_ratios.add(real(ratio));
    }

    /// There have been more draws than the tail holds.
    pub fn finish(&mut self) -> PointwiseScore {
        let sorted = std::mem::take(&mut self.largest).into_sorted_vec();
        let ratios: Vec<f64> = sorted.iter().rev().map(|ratio| real(ratio.0)).collect();
        let (pareto_k, smoothed) = smooth(&ratios);
        let (mut weights, mut weighted) = (self.other_ratios, LogSum::EMPTY);
        weights.add(ratios[0]);
        weighted.add(((self.count - self.tail) as f64).ln());
        for (weight, ratio) in smoothed.iter().zip(&ratios[1..]) {
            weights.add(*weight);
            weighted.add(weight - ratio);
        }
        PointwiseScore {
            elpd_loo: weighted.log() - weights.log(),
            lppd: self.likelihoods.log() - (self.count as f64).ln(),
            p_waic: self.squares / (self.count - 1) as f64,
            pareto_k: if self.squares == 0.0 { f64::NEG_INFINITY } else { pareto_k },
        }
    }
}

/// Takes the log ratio at the cut and then the tail's, ascending. Gives the shape of the tail, and
/// the tail replaced by quantiles of the fitted distribution, none above the largest ratio.
fn smooth(ratios: &[f64]) -> (f64, Vec<f64>) {
    let (tail, top) = (&ratios[1..], ratios[ratios.len() - 1]);
    let cut = (ratios[0] - top).exp();
    let excesses: Vec<f64> = tail.iter().map(|ratio| (ratio - top).exp() - cut).collect();
    let (shape, scale) = fit_pareto(&excesses);
    if !shape.is_finite() {
        return (shape, tail.to_vec());
    }
    let quantile = |rank: usize| {
        let depth = -(-(rank as f64 + 0.5) / tail.len() as f64).ln_1p();
        let excess = if shape == 0.0 { depth } else { (shape * depth).exp_m1() / shape };
        (cut + scale * excess).ln().min(0.0) + top
    };
    (shape, (0..tail.len()).map(quantile).collect())
}

/// The shape and scale of a generalised Pareto distribution for ascending values, by Zhang and
/// Stephens (2009): a posterior mean over a grid of θ = -shape / scale.
fn fit_pareto(values: &[f64]) -> (f64, f64) {
    let n = values.len() as f64;
    let quartile = values[(n / 4.0 + 0.5) as usize - 1];
    if quartile <= values[0] {
        return (f64::NAN, f64::NAN);
    }
    let shape_at = |theta: f64| values.iter().map(|x| (-theta * x).ln_1p()).sum::<f64>() / n;
    let points = 30 + n.sqrt() as usize;
    let grid = (0..points).map(|point| {
        let spread = 1.0 - (points as f64 / (point as f64 + 0.5)).sqrt();
        let theta = 1.0 / values[values.len() - 1] + spread / (3.0 * quartile);
        let shape = shape_at(theta);
        (theta, n * ((-theta / shape).ln() - shape - 1.0))
    });
    let (grid, mut total) = (grid.collect::<Vec<_>>(), LogSum::EMPTY);
    grid.iter().for_each(|&(_, profile)| total.add(profile));
    let theta: f64 =
        grid.iter().map(|(theta, profile)| theta * (profile - total.log()).exp()).sum();
    let shape = shape_at(theta);
    // A weak prior, worth ten values, draws the shape towards a half.
    let drawn = (n * shape + 10.0 * 0.5) / (n + 10.0);
    (if drawn.is_nan() { f64::INFINITY } else { drawn }, -shape / theta)
}

/// Maps the bits of reals to ints that sort as the reals do, and back.
fn sortable(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn real(key: i64) -> f64 {
    f64::from_bits(sortable(key) as u64)
}

/// A running log-sum-exp.
#[derive(Clone, Copy)]
struct LogSum {
    peak: f64,
    scaled: f64,
}

impl LogSum {
    const EMPTY: LogSum = LogSum { peak: f64::NEG_INFINITY, scaled: 0.0 };

    fn add(&mut self, log: f64) {
        if log <= self.peak {
            self.scaled += (log - self.peak).exp();
        } else {
            *self = LogSum { peak: log, scaled: self.scaled * (self.peak - log).exp() + 1.0 };
        }
    }

    fn log(self) -> f64 {
        self.peak + self.scaled.ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(draws: usize, efficiency: f64, log_likelihood: impl Fn(f64) -> f64) -> PointwiseScore {
        let mut accumulator = PsisAccumulator::new(tail_length(draws, efficiency));
        for draw in 0..draws {
            accumulator.add(log_likelihood(((draw * 37 % draws) as f64 + 0.5) / draws as f64));
        }
        accumulator.finish()
    }

    /// The references are from arviz-stats 1.3.3, and NumPy for the variance.
    #[test]
    fn the_figures_are_those_of_arviz() {
        let cases = [
            (
                1000,
                0.5,
                1.0,
                [-0.21915501628248, 0.41171862755012, 0.04802648538925, 0.04584869435588],
            ),
            (
                1000,
                3.0,
                0.4,
                [-5.37431045617111, 0.75056845673102, 1.34457582813063, 1.19403868697612],
            ),
            (
                4000,
                6.0,
                1.3,
                [-22.2119007452575, 1.34212743112641, 6.79021422766078, 4.74690500054597],
            ),
            (
                100,
                2.0,
                1.0,
                [-2.36983416248154, 0.52620789257836, 0.53465940322364, 0.52702017942661],
            ),
        ];
        for (draws, y, efficiency, expected) in cases {
            let PointwiseScore { elpd_loo, lppd, p_waic, pareto_k } =
                point(draws, efficiency, |u| -0.5 * (y - 0.2 * (u / (1.0 - u)).ln()).powi(2));
            for (found, expected) in
                [elpd_loo, pareto_k, lppd - elpd_loo, p_waic].iter().zip(expected)
            {
                assert!((found - expected).abs() < 1e-10, "{found} is not {expected}");
            }
        }
    }

    #[test]
    fn ratios_with_no_tail_are_left_as_they_are() {
        let constant = point(100, 1.0, |_| -3.0);
        assert!((constant.elpd_loo + 3.0).abs() < 1e-14 && constant.pareto_k == f64::NEG_INFINITY);
        let stepped = point(100, 1.0, |u| if u < 0.5 { 0.25_f64.ln() } else { 0.0 });
        assert!((stepped.elpd_loo - 0.4_f64.ln()).abs() < 1e-14 && stepped.pareto_k.is_nan());
    }
}
