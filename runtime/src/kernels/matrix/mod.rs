//! Operations on whole matrices: plain loops for small ones, and faer for the rest.

mod blocked;
mod direct;
#[cfg(test)]
mod tests;

use std::f64::consts::LN_2;

use super::Matrix;

/// Up to these, faer's overhead costs more than its speed saves.
const DIRECT_FACTOR_SIZE: usize = 24;
const DIRECT_PRODUCT_TERMS: usize = 64;
const DIRECT_SOLVE_TERMS: usize = 1024;

/// Working memory for [`Matrix::apply`]. It allocates only to grow.
#[derive(Default)]
pub struct MatrixScratch {
    factors: Aligned,
    /// Row `i` of the factors comes from row `rows[i]` of the matrix.
    rows: Vec<usize>,
    blocked: blocked::FaerScratch,
}

/// faer splits some loops by address, so what it works on always starts at the same alignment.
#[derive(Default)]
struct Aligned(Vec<f64>);

impl Aligned {
    const BYTES: usize = 128;

    /// The same length gives the same values back.
    fn get(&mut self, length: usize) -> &mut [f64] {
        let room = length + Self::BYTES / size_of::<f64>();
        if self.0.len() < room {
            self.0.resize(room, 0.0);
        }
        let start = self.0.as_ptr().addr().wrapping_neg() % Self::BYTES / size_of::<f64>();
        &mut self.0[start..][..length]
    }
}

/// Which triangle of a row-major square to solve with.
#[derive(Clone, Copy, PartialEq)]
enum Triangle {
    Lower,
    LowerTransposed,
    /// With ones in place of the diagonal.
    UnitLower,
    Upper,
}

impl Matrix {
    /// `a` is `[n, k]` and `b` is `[k, m]` or empty. `Order` writes the bits of `i64`s.
    pub fn apply(
        self,
        [n, k, m]: [usize; 3],
        a: &[f64],
        b: &[f64],
        out: &mut [f64],
        scratch: &mut MatrixScratch,
    ) {
        if out.is_empty() {
            return;
        }
        let outcome = match self {
            Self::Multiply => return multiply([n, k, m], a, b, out),
            Self::Cholesky => cholesky(n, a, out, scratch),
            Self::Solve => factor(n, a, scratch).and_then(|_| solve(n, m, b, out, scratch)),
            Self::SolveLower | Self::SolveLowerTransposed => {
                let triangle = if self == Self::SolveLower {
                    Triangle::Lower
                } else {
                    Triangle::LowerTransposed
                };
                out.copy_from_slice(b);
                invertible(n, a).map(|a| substitute(triangle, n, m, a, out))
            }
            Self::Determinant => determinant(n, a, scratch).map(|pair| out.copy_from_slice(&pair)),
            Self::Order => return order(a, out),
        };
        if outcome.is_none() {
            out.fill(f64::NAN);
        }
    }
}

fn multiply([n, k, m]: [usize; 3], a: &[f64], b: &[f64], out: &mut [f64]) {
    if n * k * m <= DIRECT_PRODUCT_TERMS {
        direct::multiply(k, m, a, b, out);
    } else {
        blocked::multiply([n, k, m], a, b, out);
    }
}

fn cholesky(n: usize, a: &[f64], out: &mut [f64], scratch: &mut MatrixScratch) -> Option<()> {
    // An entry is measured against its diagonal, since one that should be zero may be all rounding.
    let scales = &mut out[..n];
    for i in 0..n {
        scales[i] = 1e-4 * a[i * n + i].sqrt();
        let symmetric =
            (0..i).all(|j| (a[i * n + j] - a[j * n + i]).abs() <= scales[i] * scales[j]);
        if !(symmetric && scales[i].is_finite()) {
            return None;
        }
    }
    if n <= DIRECT_FACTOR_SIZE {
        direct::cholesky(n, a, out)
    } else {
        blocked::cholesky(n, a, out, scratch.factors.get(n * n), &mut scratch.blocked)
    }
}

/// Leaves the LU factors in `scratch`, and gives the number of row swaps. After the first zero on
/// their diagonal, the factors are meaningless.
fn factor(n: usize, a: &[f64], scratch: &mut MatrixScratch) -> Option<usize> {
    if !a.iter().all(|x| x.is_finite()) {
        return None;
    }
    let factors = scratch.factors.get(n * n);
    factors.copy_from_slice(a);
    scratch.rows.clear();
    scratch.rows.extend(0..n);
    Some(if n <= DIRECT_FACTOR_SIZE {
        direct::factor(factors, &mut scratch.rows)
    } else {
        blocked::factor(factors, &mut scratch.rows, &mut scratch.blocked)
    })
}

/// With the factors that `factor` has left.
fn solve(
    n: usize,
    m: usize,
    b: &[f64],
    out: &mut [f64],
    scratch: &mut MatrixScratch,
) -> Option<()> {
    let factors = invertible(n, scratch.factors.get(n * n))?;
    for (row, &source) in out.chunks_exact_mut(m).zip(&scratch.rows) {
        row.copy_from_slice(&b[source * m..][..m]);
    }
    substitute(Triangle::UnitLower, n, m, factors, out);
    substitute(Triangle::Upper, n, m, factors, out);
    Some(())
}

fn invertible(n: usize, triangle: &[f64]) -> Option<&[f64]> {
    triangle.iter().step_by(n + 1).all(|pivot| pivot.abs() > 0.0).then_some(triangle)
}

fn substitute(triangle: Triangle, n: usize, m: usize, a: &[f64], b: &mut [f64]) {
    if n * n * m <= DIRECT_SOLVE_TERMS {
        direct::substitute(triangle, n, m, a, b);
    } else {
        blocked::substitute(triangle, n, m, a, b);
    }
}

fn determinant(n: usize, a: &[f64], scratch: &mut MatrixScratch) -> Option<[f64; 2]> {
    let swaps = factor(n, a, scratch)?;
    // The product keeps its exponent apart, so that it cannot overflow.
    let mut fraction = if swaps.is_multiple_of(2) { 1.0 } else { -1.0 };
    let mut exponent = 0.0;
    for &pivot in scratch.factors.get(n * n).iter().step_by(n + 1) {
        if pivot == 0.0 {
            return Some([f64::NEG_INFINITY, 0.0]);
        }
        let (pivot, scale) = libm::frexp(pivot);
        let (product, carry) = libm::frexp(fraction * pivot);
        fraction = product;
        exponent += f64::from(scale + carry);
    }
    // Centring the fraction on 1 keeps the two terms from cancelling.
    if fraction.abs() < 0.75 {
        (fraction, exponent) = (2.0 * fraction, exponent - 1.0);
    }
    fraction.is_finite().then(|| [libm::log(fraction.abs()) + exponent * LN_2, fraction.signum()])
}

fn order(values: &[f64], out: &mut [f64]) {
    for (index, slot) in (0..).zip(out.iter_mut()) {
        *slot = f64::from_bits(index);
    }
    // Breaking ties by position makes the sort that does not allocate stable.
    out.sort_unstable_by(|left, right| {
        let (i, j) = (left.to_bits() as usize, right.to_bits() as usize);
        let (x, y) = (values[i], values[j]);
        x.partial_cmp(&y).unwrap_or_else(|| x.is_nan().cmp(&y.is_nan())).then(i.cmp(&j))
    });
}
