//! The error function and its complement.

use super::exp::Split;
use super::{Elementary, Vector};

/// `erf(x) / x - 1`, in `x²`, for `|x| ≤ 1`.
const CENTRE: [f64; 12] = [
    0.12837916709551256,
    -0.3761263890318347,
    0.11283791670943219,
    -0.026866170643026575,
    0.005223977605729029,
    -0.000854832591965114,
    0.0001205529346521502,
    -1.4924712509522804e-05,
    1.6447154868122808e-06,
    -1.6206608356867929e-07,
    1.3712628814674872e-08,
    -7.783072047256754e-10,
];

/// The ratio is `exp(x²) erfc(x)`, from ½ to 27.
const NUMERATOR: [f64; 10] = [
    0.9999999999702937,
    2.2695388450204996,
    2.5418868589712043,
    1.8100547525569561,
    0.895674501283296,
    0.31852189396476477,
    0.08152568085694377,
    0.014564610811045134,
    0.0016669981912281753,
    9.54186805298065e-05,
];
const DENOMINATOR: [f64; 11] = [
    1.0,
    3.3979180116473953,
    5.37602675829031,
    5.230586098549959,
    3.477825445912945,
    1.6583146095024937,
    0.5773883463440554,
    0.1459778456258392,
    0.025899663123745323,
    0.0029546773634823993,
    0.00016912520775345848,
];

/// Beyond this, `erfc` nears the subnormal range.
const LIMIT: f64 = 26.5;

/// `erf(x)` for `|x| ≤ 1`.
#[inline(always)]
fn centre<V: Vector>(x: V) -> V {
    x.mul_add((x * x).polynomial(&CENTRE), x)
}

/// `erfc(x)` from ½ to `LIMIT`.
#[inline(always)]
fn tail<V: Vector>(x: V) -> V {
    // The exponential magnifies the rounding of x², so that is found exactly and taken out.
    let negated = x.negated();
    let square = x * x;
    let excess = if V::FUSED {
        x.mul_add(negated, square)
    } else {
        let high = x & V::splat_bits(u64::MAX << 27);
        (square - high * high) - (x - high) * (x + high)
    };
    let ratio = x.polynomial(&NUMERATOR) / x.polynomial(&DENOMINATOR);
    Split::new(x * negated).exp() * ratio.mul_add(excess, ratio)
}

pub struct Erf;

impl Elementary for Erf {
    /// The result if the argument is near zero.
    type Reduced<V: Vector> = V;
    const FALLBACK: fn(f64) -> f64 = libm::erf;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.below(f64::INFINITY)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> V {
        centre(x)
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, inner: V) -> V {
        let size = x.abs().at_most(6.0);
        let near = size.below(1.0);
        if V::all(near) {
            return inner;
        }
        V::select(near, inner, (V::splat(1.0) - tail(size)) | x.sign_bit())
    }
}

pub struct Erfc;

impl Elementary for Erfc {
    /// The result if the argument is near zero.
    type Reduced<V: Vector> = V;
    const FALLBACK: fn(f64) -> f64 = libm::erfc;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.below(LIMIT)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> V {
        V::splat(1.0) - centre(x)
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, inner: V) -> V {
        let size = x.abs().at_most(LIMIT);
        let near = size.below(0.5);
        if V::all(near) {
            return inner;
        }
        let outer = tail(size);
        V::select(near, inner, V::select(x.below(0.0), V::splat(2.0) - outer, outer))
    }
}
