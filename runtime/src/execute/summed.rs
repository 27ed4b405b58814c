//! Logarithms that are only going to be added up.

use crate::kernels::{TILE, TileKernel};

/// A whole tile is folded into this many values, each standing for 8 rows.
const FOLDED: usize = TILE / 8;

/// Fills `output` with values whose sum is that of `log1p` over `input`, taking one logarithm for
/// every 8 rows: `(1 + a)(1 + b) = 1 + (a + b + ab)`, which cannot cancel while nothing is negative.
/// A tile with a negative value, or whose products overflow, is done row by row.
///
/// # Safety
/// As for a `TileKernel`.
pub unsafe extern "C" fn log1p_summed(
    log1p: TileKernel,
    input: *const f64,
    output: *mut f64,
    n: usize,
) {
    // SAFETY: a whole tile has `TILE` values.
    let folded = (n == TILE).then(|| fold(unsafe { &*input.cast() })).flatten();
    // SAFETY: the caller's promise; `FOLDED` is a multiple of 8, and less than `n`.
    unsafe {
        match folded {
            Some(folded) => {
                output.add(FOLDED).write_bytes(0, TILE - FOLDED);
                log1p(folded.as_ptr(), output, FOLDED);
            }
            None => log1p(input, output, n),
        }
    }
}

fn fold(tile: &[f64; TILE]) -> Option<[f64; FOLDED]> {
    let join = |a: f64, b: f64| a + b + a * b;
    let (mut folded, mut signs) = ([0.0; FOLDED], [0u64; FOLDED]);
    for place in 0..FOLDED {
        let [a, b, c, d, e, f, g, h] = std::array::from_fn(|row| tile[row * FOLDED + place]);
        signs[place] = [a, b, c, d, e, f, g, h].iter().fold(0, |bits, x| bits | x.to_bits());
        folded[place] = join(join(join(a, b), join(c, d)), join(join(e, f), join(g, h)));
    }
    let has_negative = signs.iter().fold(0, |all, bits| all | bits) >> 63 == 1;
    let is_finite = folded.iter().fold(true, |all, x| all & (*x < f64::INFINITY));
    (is_finite && !has_negative).then_some(folded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::{Function, Isa, Kernels};
    use crate::random::Stream;

    #[test]
    fn the_sum_keeps_its_relative_accuracy_at_any_scale_sign_and_length() {
        let (kernels, mut stream) =
            (Kernels::new(Isa::detect().unwrap()).unwrap(), Stream::new(1, 0, 0, 0));
        for scale in [1e-300, 1e-17, 1e-3, 1.0, 1e30, 1e200, -0.9, -1e-20] {
            for n in [TILE, TILE - 1, 3] {
                let (input, mut output) =
                    ([0; TILE].map(|_| scale * stream.uniform()), [f64::NAN; TILE]);
                // SAFETY: both buffers hold a whole tile.
                unsafe {
                    log1p_summed(
                        kernels.tile(Function::Log1p),
                        input.as_ptr(),
                        output.as_mut_ptr(),
                        n,
                    )
                };
                let expected: f64 = input[..n].iter().map(|&x| libm::log1p(x)).sum();
                let sum: f64 = output[..n].iter().sum();
                assert!(
                    (sum / expected - 1.0).abs() < 4e-15,
                    "{scale}, {n} rows: {sum}, not {expected}"
                );
            }
        }
    }
}
