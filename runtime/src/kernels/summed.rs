//! Logarithms that are only going to be added up, of which one can serve for eight rows.

use super::TILE;
use super::elementary::{Elementary, Log, Log1p};
use super::tile;
use super::vector::Vector;

/// A whole tile is folded into this many values.
const FOLDED: usize = TILE / 8;

/// A function for which `f(a) + f(b) = f(join(a, b))`.
pub trait Additive: Elementary {
    /// Eight arguments above this can be joined with no more harm than rounding each would do,
    /// unless they overflow.
    const FLOOR: f64;

    fn join<V: Vector>(a: V, b: V) -> V;
}

impl Additive for Log {
    const FLOOR: f64 = 1e-38;

    #[inline(always)]
    fn join<V: Vector>(a: V, b: V) -> V {
        a * b
    }
}

impl Additive for Log1p {
    const FLOOR: f64 = 0.0_f64.next_down();

    /// `(1 + a)(1 + b) - 1`, in a form that cannot cancel while nothing is negative.
    #[inline(always)]
    fn join<V: Vector>(a: V, b: V) -> V {
        a.mul_add(b, a + b)
    }
}

/// Like `tile::map`, but only the sum of the results is right. A tile that is short, or cannot be
/// folded safely, is done row by row.
#[inline(always)]
pub fn map<F: Additive, Group: Vector, Eight: Vector>(input: &[f64], output: &mut [f64], n: usize) {
    let mut folded = [0.0; FOLDED];
    let (input, n) = if n == TILE && fold::<F, Eight>(input, &mut folded) {
        output[FOLDED..TILE].fill(0.0);
        (&folded[..], FOLDED)
    } else {
        (input, n)
    };
    tile::map::<F, Group, Eight>(input, output, n);
}

/// Gives whether that was safe.
#[inline(always)]
fn fold<F: Additive, V: Vector>(tile: &[f64], folded: &mut [f64; FOLDED]) -> bool {
    let mut is_safe = V::splat(0.0).below(1.0);
    for place in (0..FOLDED).step_by(V::LANES) {
        let mut rows = [V::splat(0.0); 8];
        for (row, value) in rows.iter_mut().enumerate() {
            *value = V::load(&tile[row * FOLDED + place..]);
            is_safe = V::both(is_safe, value.above(F::FLOOR));
        }
        let [a, b, c, d, e, f, g, h] = rows;
        let halves = [F::join(F::join(a, b), F::join(c, d)), F::join(F::join(e, f), F::join(g, h))];
        let joined = F::join(halves[0], halves[1]);
        is_safe = V::both(is_safe, joined.below(f64::INFINITY));
        joined.store(&mut folded[place..]);
    }
    V::all(is_safe)
}

#[cfg(test)]
mod tests {
    use crate::kernels::{Function, Isa, Kernels, TILE};
    use crate::random::Stream;

    /// For each instruction set and some lengths, the sum that the kernel gives and the true one.
    fn sums(function: Function, input: [f64; TILE]) -> Vec<(f64, f64)> {
        let reference = if function == Function::Log { libm::log } else { libm::log1p };
        let cases =
            Isa::supported().into_iter().flat_map(|isa| [TILE, TILE - 1, 3].map(|n| (isa, n)));
        let sums = cases.map(|(isa, n)| {
            let mut output = [f64::NAN; TILE];
            let kernel = Kernels::new(isa).unwrap().tile_summed(function);
            // SAFETY: both buffers hold a whole tile.
            unsafe { kernel(input.as_ptr(), output.as_mut_ptr(), n) };
            (output[..n].iter().sum(), input[..n].iter().map(|&x| reference(x)).sum())
        });
        sums.collect()
    }

    #[test]
    fn the_sum_keeps_its_relative_accuracy_at_any_scale_sign_and_length() {
        let mut stream = Stream::new(1, 0, 0, 0);
        let positive = [1e-310, 1e-300, 1e-39, 1e-36, 1e-17, 1e-3, 1.0, 1e30, 1e39, 1e200];
        let negative = [-0.9, -1e-20];
        let cases = [
            (Function::Log, &positive[..]),
            (Function::Log1p, &positive),
            (Function::Log1p, &negative),
        ];
        for (function, scales) in cases {
            for scale in scales {
                for (sum, expected) in sums(function, [0; TILE].map(|_| scale * stream.uniform())) {
                    let error = (sum / expected - 1.0).abs();
                    assert!(error < 4e-15, "{function:?} at {scale}: {sum}, not {expected}");
                }
            }
        }
    }

    #[test]
    fn arguments_that_are_joined_cannot_hide_one_another() {
        let inf = f64::INFINITY;
        for pair in
            [[-2.0, -3.0], [0.0, 1e30], [0.0, inf], [inf, 1.0], [f64::NAN, 1.0], [1e-170, 1e-150]]
        {
            let mut input = [2.0; TILE];
            [input[0], input[16]] = pair;
            for (sum, expected) in [Function::Log, Function::Log1p].map(|f| sums(f, input)).concat()
            {
                let is_same = sum == expected || (sum.is_nan() && expected.is_nan());
                assert!(
                    is_same || (sum / expected - 1.0).abs() < 4e-15,
                    "{pair:?}: {sum}, not {expected}"
                );
            }
        }
    }
}
