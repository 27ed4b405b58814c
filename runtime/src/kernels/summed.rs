//! Logarithms that are only going to be added up, of which one can serve for sixteen rows.

use super::elementary::{Elementary, Log, Log1p};
use super::vector::Vector;
use super::{TILE, tile};

const _: () = assert!(TILE == 16 * 8, "a tile folds into one vector of eight");

/// A function for which `f(a) + f(b) = f(join(a, b))`.
pub trait Additive: Elementary {
    /// Sixteen arguments above this can be joined with no more harm than rounding each would do,
    /// unless they overflow.
    const FLOOR: f64;

    fn join<V: Vector>(a: V, b: V) -> V;
}

impl Additive for Log {
    const FLOOR: f64 = 1e-19;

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
    if n == TILE {
        let Folded { joined, least } = fold::<F, Eight>(&input[..TILE], &mut output[..TILE]);
        // NaN may slip past `least`, but not past a join.
        if Eight::all(Eight::both(least.above(F::FLOOR), F::is_plain(joined))) {
            // The logarithms take long to come, so they go where they are read last.
            return F::finish_plainly(joined, F::reduce(joined))
                .store(&mut output[TILE - Eight::LANES..]);
        }
    }
    tile::map::<F, Group, Eight>(input, output, n);
}

/// What is known of some arguments, lane by lane.
#[derive(Clone, Copy)]
struct Folded<V> {
    joined: V,
    least: V,
}

/// It also clears `output`, since stores cost nothing among the arithmetic.
#[inline(always)]
fn fold<F: Additive, V: Vector>(tile: &[f64], output: &mut [f64]) -> Folded<V> {
    let blank = [Folded { joined: V::splat(0.0), least: V::splat(0.0) }; 4];
    let mut quarters = blank;
    for (place, quarter) in quarters.iter_mut().enumerate() {
        let mut four = blank;
        for (step, one) in four.iter_mut().enumerate() {
            let row = (4 * place + step) * V::LANES;
            let x = V::load(&tile[row..]);
            *one = Folded { joined: x, least: x };
            V::splat(0.0).store(&mut output[row..]);
        }
        *quarter = fold_four::<F, V>(four);
    }
    fold_four::<F, V>(quarters)
}

#[inline(always)]
fn fold_four<F: Additive, V: Vector>([a, b, c, d]: [Folded<V>; 4]) -> Folded<V> {
    Folded {
        joined: F::join(F::join(a.joined, b.joined), F::join(c.joined, d.joined)),
        least: a.least.min(b.least).min(c.least.min(d.least)),
    }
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
        let positive = [
            1e-310, 1e-300, 1e-39, 1e-36, 1e-20, 1e-17, 1e-15, 1e-3, 1.0, 1e18, 1e19, 1e20, 1e30,
            1e39, 1e200,
        ];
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
