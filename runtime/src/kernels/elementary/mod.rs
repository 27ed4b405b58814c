//! Functions of one or two reals, each written once for every vector width.
//!
//! Polynomials and ratios are weighted least-squares fits at Chebyshev nodes, made in 60 digits and
//! rounded one coefficient at a time.

mod arc;
mod erf;
mod exp;
mod gamma;
mod log;
mod pow;
#[cfg(test)]
mod tests;
mod trig;
mod twofold;

pub use arc::{Acos, Asin, Atan, Atan2};
pub use erf::{Erf, Erfc};
pub use exp::{Cosh, Exp, Expm1, Sinh, Tanh};
pub use gamma::Lgamma;
pub use log::{Log, Log1p};
pub use pow::Power;
pub use trig::{Cos, Sin, Tan};
pub use twofold::Twofold;

use super::vector::Vector;

/// A function with a wide algorithm for ordinary arguments, and `libm` for the rest.
///
/// The algorithm has two halves, and a tile takes a pass for each. Their shorter chains of
/// dependent instructions overlap better, and their constants fit in registers.
pub trait Elementary {
    type Reduced<V: Vector>: Copy;
    /// For the arguments that it does not cover.
    const FALLBACK: fn(f64) -> f64;

    /// Where the algorithm is right. It includes 1.
    fn covers<V: Vector>(x: V) -> V::Mask;
    fn reduce<V: Vector>(x: V) -> Self::Reduced<V>;
    /// A branch may skip work that no lane needs, but never changes the bits of a lane.
    fn finish<V: Vector>(x: V, reduced: Self::Reduced<V>) -> V;

    /// Where, within what it covers, `finish_plainly` gives the same bits as `finish`. It excludes NaN.
    #[inline(always)]
    fn is_plain<V: Vector>(x: V) -> V::Mask {
        Self::covers(x)
    }

    #[inline(always)]
    fn finish_plainly<V: Vector>(x: V, reduced: Self::Reduced<V>) -> V {
        Self::finish(x, reduced)
    }
}

/// `V` has one lane.
#[inline(always)]
pub fn scalar<F: Elementary, V: Vector>(x: f64) -> f64 {
    let lane = V::splat(x);
    if V::all(F::is_plain(lane)) {
        return F::finish_plainly(lane, F::reduce(lane)).sum();
    }
    if V::all(F::covers(lane)) { F::finish(lane, F::reduce(lane)).sum() } else { F::FALLBACK(x) }
}

/// Like [`Elementary`], for a function of two reals. The first half of the algorithm needs only the
/// first argument, so it is done once where all rows share that.
pub trait Bivariate {
    const FALLBACK: fn(f64, f64) -> f64;

    fn prepare<V: Vector>(first: V) -> Twofold<V>;
    /// NaN for the arguments that it does not cover.
    fn finish<V: Vector>(first: V, prepared: Twofold<V>, second: V) -> V;
}

/// `V` has one lane.
#[inline(always)]
pub fn scalar_of_two<F: Bivariate, V: Vector>(first: f64, second: f64) -> f64 {
    let lane = V::splat(first);
    let result = F::finish(lane, F::prepare(lane), V::splat(second)).sum();
    if result.is_nan() { F::FALLBACK(first, second) } else { result }
}

/// Adding this rounds a small number to a whole one, and leaves that in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
const LN_2: [f64; 2] = [0.6931471803691238, 1.9082149292705877e-10];
