//! Powers, as `exp(y log x)` with the logarithm carried in two parts.
//!
//! The error is barely over half an ulp, so a power that is exactly a double, like 10³, is exact.
//! Nothing is fused, so every processor gives the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::{LN_2, ROUNDER, Vector};
use crate::kernels::vector::Lane;

/// The knots are the multiples of 1/256 from just under √½ to just over √2.
const FIRST_KNOT: usize = 180;

/// The logarithm of each knot in two parts, split like `LN_2`.
static KNOT_LOGS: [[f64; 2]; 184] = {
    const ONE: i128 = 1 << 100;
    let mut logs = [[0.0; 2]; 184];
    let mut index = 0;
    while index < logs.len() {
        // The series of 2 atanh(p / q), in fixed point.
        let knot = (FIRST_KNOT + index) as i128;
        let (p, q) = (knot - 256, knot + 256);
        let (mut power, mut divisor, mut log) = (2 * ONE * p / q, 1, 0);
        while power != 0 {
            log += power / divisor;
            power = power * p * p / (q * q);
            divisor += 2;
        }
        let low = log % (ONE >> 32);
        logs[index] = [(log - low) as f64 / ONE as f64, low as f64 / ONE as f64];
        index += 1;
    }
    logs
};

/// As in C.
pub extern "C" fn pow(base: f64, exponent: f64) -> f64 {
    if exponent == 2.0 {
        return base * base;
    }
    if base > 0.0 && base.is_normal() {
        let [high, low] = log(base);
        // Further out, the logarithm's error would show.
        if (exponent * high).abs() < 64.0 {
            let leading = leading_bits(exponent);
            return exp(leading * high, (exponent - leading) * high + exponent * low);
        }
    }
    libm::pow(base, exponent)
}

/// The product of two of these is exact.
fn leading_bits(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & (u64::MAX << 27))
}

/// Takes a number times 256. Gives the nearest knot and its logarithm.
fn nearest_knot(scaled: f64) -> (f64, [f64; 2]) {
    let rounded = scaled + ROUNDER;
    ((rounded - ROUNDER) / 256.0, KNOT_LOGS[rounded.to_bits() as u32 as usize - FIRST_KNOT])
}

/// The first part has only leading bits.
fn log(x: f64) -> [f64; 2] {
    let k = (x.to_bits() as i64 - FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let fraction = f64::from_bits(x.to_bits().wrapping_sub((k << 52) as u64));
    let (knot, [knot_high, knot_low]) = nearest_knot(256.0 / fraction);
    // This is fraction * knot - 1, with no rounding.
    let leading = leading_bits(fraction);
    let r = (leading * knot - 1.0) + (fraction - leading) * knot;

    let whole = k as f64 * LN_2[0] - knot_high;
    let high = leading_bits(whole + r);
    let series = [-1.0 / 2.0, 1.0 / 3.0, -1.0 / 4.0, 1.0 / 5.0, -1.0 / 6.0, 1.0 / 7.0];
    let curve = r * r * Lane::<false>::splat(r).polynomial(&series).sum();
    [high, ((whole - high) + r) + (k as f64 * LN_2[1] - knot_low) + curve]
}

/// `low` is small beside `high`.
fn exp(high: f64, low: f64) -> f64 {
    let rounded = (high + low) * LOG2_E + ROUNDER;
    let k = rounded - ROUNDER;
    let (high, low) = (high - k * LN_2[0], low - k * LN_2[1]);
    // A rough exponential finds the knot, which is exact and leaves little to round.
    let r = high + low;
    let (knot, [knot_high, knot_low]) =
        nearest_knot((256.0 + 256.0 * r) + r * r * (129.3 + 43.0 * r));
    let r = (high - knot_high) + (low - knot_low);
    let series = [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0];
    let growth = r + r * r * Lane::<false>::splat(r).polynomial(&series).sum();
    f64::from_bits((knot + knot * growth).to_bits().wrapping_add(rounded.to_bits() << 52))
}
