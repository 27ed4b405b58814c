//! The logarithm of the gamma function.
//!
//! Near its zeros below -2, only the absolute error is small.

use super::{Elementary, Log, Vector};

const STIRLING_FROM: f64 = 7.0;

/// The ratio is `lgamma(x) / ((x - 1)(x - 2))`, from ½ to 7. Taking out the zeros keeps the
/// relative error small near them, and no terms cancel.
const NUMERATOR: [f64; 11] = [
    2.820005925690541,
    139.78385558417483,
    1545.2877258653857,
    6105.616458575941,
    10323.209461655275,
    8055.722276543005,
    2970.413077073432,
    505.8539315886967,
    36.72951723915718,
    0.9469990252125011,
    0.005399578469796368,
];
const DENOMINATOR: [f64; 12] = [
    1.0,
    79.50520130706445,
    1251.435335745327,
    6772.0868808837195,
    15516.032675023185,
    16604.626089577992,
    8689.252467594064,
    2231.4641600384944,
    270.59653063261567,
    14.069543421592046,
    0.25427610657228644,
    0.0009174447686980486,
];

/// `x` times what Stirling's formula leaves out, in `1 / x²`.
const REMAINDER: [f64; 5] = [
    0.08333333333313038,
    -0.0027777776546146775,
    0.0007936252070909711,
    -0.0005928359078521143,
    0.000735480498549611,
];

/// `(ln 2π - 1) / 2`.
const STIRLING_CONSTANT: f64 = 0.4189385332046727;

pub struct Lgamma;

impl Elementary for Lgamma {
    /// `lgamma(x)` from ½ to 7, and `lgamma(x + 1)` below that.
    type Reduced<V: Vector> = V;
    const FALLBACK: fn(f64) -> f64 = libm::lgamma;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        V::both(x.above(f64::MIN_POSITIVE), x.below(1e150))
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> V {
        if V::all(x.above(STIRLING_FROM)) {
            return V::splat(0.0);
        }
        let shift = V::select(x.below(0.5), V::splat(1.0), V::splat(0.0));
        let (less_one, less_two) = (x - (V::splat(1.0) - shift), x - (V::splat(2.0) - shift));
        // Adding zero makes the result at 1 positive zero.
        let zeros = less_one.mul_add(less_two, V::splat(0.0));
        zeros * (x + shift).polynomial(&NUMERATOR) / (x + shift).polynomial(&DENOMINATOR)
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, moderate: V) -> V {
        if V::all(V::both(x.above(0.5), x.below(STIRLING_FROM))) {
            return moderate;
        }
        let (one, log) = (V::splat(1.0), Log::finish_plainly(x, Log::reduce(x)));
        let inverse = one / x;
        let rest = inverse
            .mul_add((inverse * inverse).polynomial(&REMAINDER), V::splat(STIRLING_CONSTANT));
        let stirling = (x - V::splat(0.5)).mul_add(log - one, rest);
        V::select(
            x.above(STIRLING_FROM),
            stirling,
            V::select(x.below(0.5), moderate - log, moderate),
        )
    }
}
