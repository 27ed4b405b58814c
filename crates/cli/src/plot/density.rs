//! Density estimates on a grid.

use forge_inference::statistics::{nearest_quantile, sorted_finite};

use super::Scale;

/// How many points a smooth density has.
const POINTS: usize = 96;
/// Whole numbers that span no more than this get a bar each.
const MOST_BARS: f64 = 60.0;

/// Bins that several samples share, so that their densities can be compared.
pub struct Grid {
    /// From the start of the first bin to the end of the last.
    pub scale: Scale,
    /// Whether each bin is one whole number, and so is not smoothed.
    pub is_discrete: bool,
    bins: usize,
}

impl Grid {
    /// Covers the bulk of `values`. A heavy tail is cut off, since it would leave no room for that.
    pub fn covering(values: &[f64]) -> Grid {
        let sorted = sorted_finite(values);
        let [least, q5, q95, most] = [0.0, 0.05, 0.95, 1.0].map(|p| nearest_quantile(&sorted, p));
        let reach = if q95 > q5 { q95 - q5 } else { f64::INFINITY };
        let is_whole = most.abs() < 1e15 && sorted.iter().all(|value| value.fract() == 0.0);
        let (low, high) = (least.max(q5 - reach), most.min(q95 + reach));
        let (low, high) =
            if is_whole && most - least < MOST_BARS { (least, most) } else { (low, high) };
        if is_whole && high - low < MOST_BARS {
            let scale = Scale { low: low - 0.5, high: high + 0.5 };
            return Grid { scale, is_discrete: true, bins: (high - low) as usize + 1 };
        }
        Grid { scale: Scale::around([low, high]), is_discrete: false, bins: POINTS }
    }

    /// The density as a curve, or as steps where it is discrete.
    pub fn outline(&self, values: &[f64]) -> Vec<(f64, f64)> {
        let sides: &[f64] = if self.is_discrete { &[-0.5, 0.5] } else { &[0.0] };
        let points = self.centres().zip(self.shares(values));
        points.flat_map(|(x, share)| sides.iter().map(move |side| (x + side, share))).collect()
    }

    pub fn centres(&self) -> impl Iterator<Item = f64> {
        (0..self.bins).map(|bin| self.scale.at((bin as f64 + 0.5) / self.bins as f64))
    }

    /// Each bin's share of `values`. Unless they are discrete it is smoothed with a normal kernel
    /// of Silverman's width, which reflects at the ends so that a bound stays sharp.
    pub fn shares(&self, values: &[f64]) -> Vec<f64> {
        let mut shares = vec![0.0; self.bins];
        let places = values.iter().map(|&value| self.scale.fraction(value));
        let places: Vec<f64> = places.filter(|place| (0.0..=1.0).contains(place)).collect();
        for place in &places {
            shares[((place * self.bins as f64) as usize).min(self.bins - 1)] +=
                1.0 / values.len() as f64;
        }
        if self.is_discrete || places.is_empty() {
            return shares;
        }
        let count = places.len() as f64;
        let mean = places.iter().sum::<f64>() / count;
        let sd = (places.iter().map(|place| (place - mean).powi(2)).sum::<f64>() / count).sqrt();
        let width = (0.9 * sd * count.powf(-0.2) * self.bins as f64).max(0.8);
        let weights: Vec<f64> =
            (0..2 * self.bins).map(|gap| (-0.5 * (gap as f64 / width).powi(2)).exp()).collect();
        let total = 2.0 * weights.iter().sum::<f64>() - 1.0;
        let smoothed = |at: usize| {
            let from = |(bin, share): (usize, &f64)| {
                let gaps = [at.abs_diff(bin), at + bin + 1, 2 * self.bins - 1 - at - bin];
                share * gaps.iter().map(|&gap| weights[gap]).sum::<f64>()
            };
            shares.iter().enumerate().map(from).sum::<f64>() / total
        };
        (0..self.bins).map(smoothed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_density_keeps_its_height_at_a_bound() {
        let quantiles = (0..20_000).map(|at| -(1.0 - (f64::from(at) + 0.5) / 20_000.0).ln());
        let exponential: Vec<f64> = quantiles.collect();
        let grid = Grid::covering(&exponential);
        let width = (grid.scale.high - grid.scale.low) / POINTS as f64;
        for (x, share) in grid.centres().zip(grid.shares(&exponential)).take(POINTS / 2) {
            assert!((share / width / (-x).exp() - 1.0).abs() < 0.08, "{x}: {}", share / width);
        }
    }

    #[test]
    fn whole_numbers_get_a_bar_each_and_nothing_gets_none() {
        let grid = Grid::covering(&[2.0, 4.0, 4.0, 4.0]);
        assert_eq!(grid.shares(&[2.0, 4.0, 4.0, 9.0]), [0.25, 0.0, 0.5]);
        assert!(Grid::covering(&[f64::NAN]).shares(&[f64::NAN]).iter().all(|&share| share == 0.0));
    }
}
