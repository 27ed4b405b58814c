//! Stan's diagonal metric: the variances of the draws in windows that double.

use serde::{Deserialize, Serialize};

use crate::nuts::metric::Metric;
use crate::nuts::moments::RunningVariance;
use crate::nuts::vector::Vector;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StanWindows {
    /// The current window holds the iterations after `start`, up to and including `end`.
    start: u64,
    end: u64,
    last_end: u64,
    draws: RunningVariance,
}

impl StanWindows {
    pub fn new(warmup: u64, dimension: usize) -> StanWindows {
        let (start, end, last_end) = if warmup >= 150 {
            (75, 100, warmup - 50)
        } else {
            (warmup * 15 / 100, warmup - warmup / 10, warmup - warmup / 10)
        };
        StanWindows { start, end, last_end, draws: RunningVariance::new(dimension) }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        self.draws.fits(dimension)
    }

    pub fn learn(&mut self, iteration: u64, position: &Vector) -> Option<Metric> {
        if iteration <= self.start || iteration > self.end {
            return None;
        }
        self.draws.add(position);
        if iteration < self.end {
            return None;
        }
        let length = 2 * (self.end - self.start);
        self.start = self.end;
        // A window takes the rest if the one after it would not fit.
        let is_last = self.start + 3 * length > self.last_end;
        self.end = if is_last { self.last_end } else { self.start + length };
        let draws = std::mem::replace(&mut self.draws, RunningVariance::new(position.dimension()));
        let count = draws.count();
        Some(Metric::diagonal(Vector::from_fn(position.dimension(), |i| {
            ((count * draws.variance(i) + 5e-3) / (count + 5.0)).sqrt()
        })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn updates(warmup: u64) -> Vec<u64> {
        let mut windows = StanWindows::new(warmup, 1);
        (1..=warmup).filter(|&i| windows.learn(i, &vec![i as f64].into()).is_some()).collect()
    }

    #[test]
    fn windows_end_where_stans_do() {
        assert_eq!(updates(1000), [100, 150, 250, 450, 950]);
        assert_eq!(updates(150), [100]);
        assert_eq!(updates(100), [90]);
    }
}
