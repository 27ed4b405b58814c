//! Random variates, as pure functions of a key.
//!
//! `rand_distr` would do for moderate arguments, but it takes its logarithms from the system's C
//! library, and its acceptance tests cancel for huge counts.

#[cfg(test)]
mod tests;

use std::f64::consts::TAU;

use libm::{exp, floor, lgamma, log, log1p};

use super::Variate;
use crate::random::Stream;

/// No chain or walker has this lane.
const LANE: u64 = u64::MAX;

/// Counts with a smaller mean are drawn by inversion.
const REJECTION_FROM: f64 = 10.0;

impl Variate {
    /// Arguments beyond the variate's arity are ignored.
    pub fn draw(self, seed: u64, key: u64, a: f64, b: f64) -> f64 {
        let stream = &mut Stream::new(seed, LANE, key, self as u64);
        let size = a >= 0.0 && a.is_finite();
        match self {
            Self::Uniform => stream.uniform(),
            Self::Normal => stream.normal(),
            Self::LogGamma if size && a > 0.0 => log_gamma(stream, a),
            Self::Poisson if size => poisson(stream, a),
            Self::Binomial if size && floor(a) == a && (0.0..=1.0).contains(&b) => {
                if b > 0.5 {
                    a - binomial(stream, a, 1.0 - b)
                } else {
                    binomial(stream, a, b)
                }
            }
            Self::LogGamma | Self::Poisson | Self::Binomial => f64::NAN,
        }
    }
}

/// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
fn log_gamma(stream: &mut Stream, shape: f64) -> f64 {
    if shape < 1.0 {
        return (log_gamma(stream, shape + 1.0) + log(stream.uniform()) / shape).max(f64::MIN);
    }
    let d = shape - 1.0 / 3.0;
    loop {
        let x = stream.normal();
        let t = x / (3.0 * d.sqrt());
        if t <= -1.0 {
            continue;
        }
        // This is the paper's x²/2 + d (1 - v + log v) for v = (1 + t)³, with no large terms.
        let u = stream.uniform();
        if u < 1.0 - 0.0331 * (x * x) * (x * x)
            || log(u) < x * x * (1.0 / 6.0 - t / 9.0) + d * (3.0 * log1p_minus(t))
        {
            return log(d) + 3.0 * log1p(t);
        }
    }
}

/// Hörmann's PTRS, from "The transformed rejection method for generating Poisson random variables"
/// (1993).
fn poisson(stream: &mut Stream, rate: f64) -> f64 {
    if rate < REJECTION_FROM {
        return invert(stream, exp(-rate), |count| rate / (count + 1.0));
    }
    let b = 0.931 + 2.53 * rate.sqrt();
    let hat = Hat {
        a: -0.059 + 0.02483 * b,
        b,
        shift: 0.43,
        height: 1.1239 + 1.1328 / (b - 3.4),
        squeeze: 0.9277 - 3.6224 / (b - 2.0),
    };
    hat.draw(stream, rate, f64::INFINITY, |count, excess| log_poisson(rate, count, excess))
}

/// Hörmann's BTRS, from "The generation of binomial random variates" (1993). `p` is at most ½.
fn binomial(stream: &mut Stream, trials: f64, p: f64) -> f64 {
    let mean = trials * p;
    if mean < REJECTION_FROM {
        let odds = p / (1.0 - p);
        let none = exp(trials * log1p(-p));
        return invert(stream, none, |count| (trials - count) * odds / (count + 1.0));
    }
    let spread = (mean * (1.0 - p)).sqrt();
    let b = 1.15 + 2.53 * spread;
    let hat = Hat {
        a: -0.0873 + 0.0248 * b + 0.01 * p,
        b,
        shift: 0.5,
        height: (2.83 + 5.1 / b) * spread,
        squeeze: 0.92 - 4.2 / b,
    };
    // Successes and failures are Poisson counts with a given sum.
    let log_weight = |count: f64, excess: f64| {
        log_poisson(mean, count, excess) + log_poisson(trials - mean, trials - count, -excess)
    };
    let mode = floor(mean + p);
    hat.draw(stream, mean, trials, |count, excess| {
        log_weight(count, excess) - log_weight(mode, mode - mean)
    })
}

/// Walks up from 0, given its chance and the ratio of the next count's chance to each count's.
fn invert(stream: &mut Stream, chance_of_zero: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    // Rounding can leave the chances just short of the uniform, which is then drawn again.
    loop {
        let (mut left, mut chance, mut count) = (stream.uniform(), chance_of_zero, 0.0);
        while chance > 0.0 {
            if left <= chance {
                return count;
            }
            left -= chance;
            chance *= ratio(count);
            count += 1.0;
        }
    }
}

/// The envelope of transformed rejection. `a` and `b` are as in Hörmann's papers.
struct Hat {
    a: f64,
    b: f64,
    shift: f64,
    height: f64,
    squeeze: f64,
}

impl Hat {
    /// `log_chance` takes a count and its excess over the mean, which stays exact when the count is
    /// too large to be.
    fn draw(
        &self,
        stream: &mut Stream,
        mean: f64,
        most: f64,
        log_chance: impl Fn(f64, f64) -> f64,
    ) -> f64 {
        let whole = floor(mean);
        let fraction = mean - whole;
        loop {
            let (u, v) = (stream.uniform() - 0.5, stream.uniform());
            let edge = 0.5 - u.abs();
            let offset = floor((2.0 * self.a / edge + self.b) * u + fraction + self.shift);
            let count = whole + offset;
            if !(0.0..=most).contains(&count) {
                continue;
            }
            if edge >= 0.07 && v <= self.squeeze {
                return count;
            }
            let slope = self.a / (edge * edge) + self.b;
            if log(v * self.height / slope) <= log_chance(count, offset - fraction) {
                return count;
            }
        }
    }
}

/// The log of the Poisson chance of `count`, which is `rate + excess`.
fn log_poisson(rate: f64, count: f64, excess: f64) -> f64 {
    if count < 100.0 {
        return count * log(rate) - rate - lgamma(count + 1.0);
    }
    // Stirling's series, arranged so that no large terms cancel.
    let z = 1.0 / (count * count);
    let remainder = (1.0 / 12.0 - z * (1.0 / 360.0 - z / 1260.0)) / count;
    count * log1p_minus(-excess / count) - 0.5 * (log(TAU) + log(count)) - remainder
}

/// `log(1 + t) - t`.
fn log1p_minus(t: f64) -> f64 {
    if t.abs() > 0.01 {
        return log1p(t) - t;
    }
    -t * t * (2..10).rev().fold(0.0, |sum, power| 1.0 / f64::from(power) - t * sum)
}
