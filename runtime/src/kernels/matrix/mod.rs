//! Operations on whole matrices. Those that fit in the cache have kernels of our own, and the rest
//! go through faer.

mod arrange;
mod blocked;
mod direct;
pub(super) mod small;
#[cfg(test)]
mod tests;

use std::f64::consts::LN_2;

use arrange::{Arrangement, Layout};
use small::{Entries, LANES, Strided, Task};

use super::{Kernels, Matrix};

/// Up to these, faer's overhead costs more than its speed saves.
const DIRECT_FACTOR_SIZE: usize = 24;
const DIRECT_SUBSTITUTION_TERMS: usize = 1024;
const SMALL_CHOLESKY_SIZE: usize = 64;
const SMALL_TERMS: usize = 1 << 18;
const SMALL_WORDS: usize = 1 << 13;
/// Up to these, a matrix is not worth padding to whole vectors.
const UNPADDED_TERMS: usize = 36;
const UNPADDED_SIZE: usize = 4;

/// Working memory for [`Matrix::apply`]. It allocates only to grow.
pub struct MatrixScratch {
    factors: Aligned,
    /// Row `i` of the factors comes from row `rows[i]` of the matrix.
    rows: Vec<usize>,
    intermediate: Aligned,
    operands: Operands,
    blocked: blocked::FaerScratch,
}

impl MatrixScratch {
    pub fn new(kernels: Kernels) -> Self {
        let (factors, rows, intermediate, right, result, blocked) = Default::default();
        Self { factors, rows, intermediate, operands: Operands { kernels, right, result }, blocked }
    }
}

/// Room for the operands of a small kernel, where they must be padded or transposed.
struct Operands {
    kernels: Kernels,
    right: Aligned,
    result: Aligned,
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

/// How a factor of a product is read.
#[derive(Clone, Copy, PartialEq)]
enum Factor {
    Plain,
    Transposed,
    /// Of a square that is zero above its diagonal. Only the product's lower triangle is wanted.
    LowerTransposed,
}

impl Matrix {
    /// `a` is `[n, k]` and `b` is `[k, m]` or empty, once any transposing is done. `Order` writes the
    /// bits of `i64`s.
    pub fn apply(
        self,
        sizes @ [n, _, m]: [usize; 3],
        a: &[f64],
        b: &[f64],
        out: &mut [f64],
        scratch: &mut MatrixScratch,
    ) {
        use Factor::{Plain, Transposed};
        if out.is_empty() {
            return;
        }
        let operands = &mut scratch.operands;
        let outcome = match self {
            Self::Multiply => return operands.multiply(sizes, (a, Plain), (b, Plain), out),
            Self::MultiplyTransposed => {
                return operands.multiply(sizes, (a, Plain), (b, Transposed), out);
            }
            Self::TransposedMultiply => {
                return operands.multiply(sizes, (a, Transposed), (b, Plain), out);
            }
            Self::Cholesky => cholesky(n, a, out, scratch),
            Self::CholeskyAdjoint => {
                invertible(n, a).map(|l| cholesky_adjoint(n, l, b, out, scratch))
            }
            Self::Solve => factor(n, a, scratch).and_then(|_| solve(n, m, b, out, scratch)),
            Self::SolveLower => invertible(n, a)
                .map(|a| operands.substitute(Triangle::Lower, [n, m], a, b, (out, Entries::All))),
            Self::SolveLowerTransposed => invertible(n, a).map(|a| {
                operands.substitute(Triangle::LowerTransposed, [n, m], a, b, (out, Entries::All))
            }),
            Self::Determinant => determinant(n, a, scratch).map(|pair| out.copy_from_slice(&pair)),
            Self::Order => return order(a, out),
        };
        if outcome.is_none() {
            out.fill(f64::NAN);
        }
    }
}

fn is_small([n, k, m]: [usize; 3]) -> bool {
    let words = k * m.max(LANES);
    words <= SMALL_WORDS && n * words <= SMALL_TERMS
}

impl Operands {
    fn multiply(
        &mut self,
        sizes @ [n, k, m]: [usize; 3],
        (values, left): (&[f64], Factor),
        (b, right): (&[f64], Factor),
        out: &mut [f64],
    ) {
        let is_transposed = [left, right].map(|factor| factor != Factor::Plain);
        if !is_small(sizes) {
            return blocked::multiply(sizes, is_transposed, values, b, out);
        }
        let (down, across) = if is_transposed[0] { (1, n) } else { (k, 1) };
        let (a, is_upper) = (Strided { values, down, across }, left == Factor::LowerTransposed);
        if n * k * m <= UNPADDED_TERMS {
            let (down, across) = if is_transposed[1] { (1, k) } else { (m, 1) };
            return direct::multiply(sizes, a, Strided { values: b, down, across }, out);
        }
        let wanted = if is_upper { Entries::Lower } else { Entries::All };
        self.run_small(sizes, (b, right), out, |b| Task::Multiply { a, k, is_upper, b, wanted });
    }

    /// Sets `out` to the solution of a triangular system.
    fn substitute(
        &mut self,
        triangle: Triangle,
        [n, m]: [usize; 2],
        values: &[f64],
        b: &[f64],
        (out, wanted): (&mut [f64], Entries),
    ) {
        if n * n * m <= UNPADDED_TERMS || !is_small([n, n, m]) {
            out.copy_from_slice(b);
            return substitute(triangle, n, m, values, out);
        }
        let is_upper = triangle == Triangle::LowerTransposed;
        let (down, across) = if is_upper { (1, n) } else { (n, 1) };
        let a = Strided { values, down, across };
        self.run_small([n, n, m], (b, Factor::Plain), out, |b| Task::Solve {
            a,
            is_upper,
            b,
            wanted,
        });
    }

    /// Hands a task its right operand, `[k, m]`, in rows that are wide enough.
    fn run_small<'a>(
        &'a mut self,
        [n, k, m]: [usize; 3],
        (b, right): (&'a [f64], Factor),
        out: &mut [f64],
        task: impl FnOnce(&'a [f64]) -> Task<'a>,
    ) {
        let width = m.max(LANES);
        let task = if right == Factor::Plain && m == width {
            task(b)
        } else {
            let copy = self.right.get(k * width);
            if m < width {
                copy.fill(0.0);
            }
            let (how, from_width) = match right {
                Factor::Plain => (Arrangement::COPY, m),
                _ => (Arrangement::TRANSPOSE, k),
            };
            how.apply(Layout { sides: [k, m], from_width, to_width: width }, b, copy);
            task(copy)
        };
        if m == width {
            return self.kernels.small_matrix(&task, n, width, out);
        }
        let padded = self.result.get(n * width);
        self.kernels.small_matrix(&task, n, width, padded);
        let layout = Layout { sides: [n, m], from_width: width, to_width: m };
        Arrangement::COPY.apply(layout, padded, out);
    }
}

fn cholesky(n: usize, a: &[f64], out: &mut [f64], scratch: &mut MatrixScratch) -> Option<()> {
    let (kernels, width) = (scratch.operands.kernels, n.next_multiple_of(LANES));
    let square = |from_width, to_width| Layout { sides: [n, n], from_width, to_width };
    Arrangement::TRANSPOSE.apply(square(n, n), a, out);
    let is_exact =
        a.iter().zip(&*out).fold(true, |all, (entry, mirrored)| all & (entry == mirrored));
    let is_finite = (0..n).all(|i| a[i * n + i].is_finite());
    (is_finite && (is_exact || is_nearly_symmetric(n, a, &mut out[..n]))).then_some(())?;
    if n <= UNPADDED_SIZE {
        return direct::cholesky(n, a, out);
    }
    let upper = scratch.factors.get(n * width);
    if n < width {
        upper.fill(0.0);
    }
    Arrangement::LOWER_TO_UPPER.apply(square(n, width), a, upper);
    if n <= SMALL_CHOLESKY_SIZE {
        kernels.small_matrix(&Task::Cholesky, n, width, upper);
        (upper[(n - 1) * width + n - 1] > 0.0).then_some(())?;
    } else {
        blocked::cholesky(n, width, upper, &mut scratch.blocked)?;
    }
    Arrangement::UPPER_TO_LOWER.apply(square(width, n), upper, out);
    Some(())
}

/// An entry is measured against its diagonal, since one that should be zero may be all rounding.
fn is_nearly_symmetric(n: usize, a: &[f64], scales: &mut [f64]) -> bool {
    (0..n).all(|i| {
        scales[i] = 1e-4 * a[i * n + i].sqrt();
        (0..i).all(|j| (a[i * n + j] - a[j * n + i]).abs() <= scales[i] * scales[j])
    })
}

/// With A = LLᵀ and Φ the lower triangle with half the diagonal, dL = L Φ(L⁻¹ dA L⁻ᵀ). So where `g` is the
/// adjoint of L, that of A is L⁻ᵀ Φ(Lᵀg) L⁻¹, made symmetric.
fn cholesky_adjoint(n: usize, l: &[f64], g: &[f64], out: &mut [f64], scratch: &mut MatrixScratch) {
    if n <= UNPADDED_SIZE {
        return direct::cholesky_adjoint(n, l, g, out);
    }
    // Rows are padded once, rather than by each step.
    let (operands, width) = (&mut scratch.operands, n.next_multiple_of(LANES));
    let (x, y) = (scratch.factors.get(n * width), scratch.intermediate.get(n * width));
    let square = |from_width, to_width| Layout { sides: [n, n], from_width, to_width };
    if n < width {
        x.fill(0.0);
    }
    Arrangement::LOWER.apply(square(n, width), g, x);
    operands.multiply([n, n, width], (l, Factor::LowerTransposed), (x, Factor::Plain), y);
    let halved = Arrangement { scale: 0.5, ..Arrangement::MIRROR_LOWER };
    halved.apply(square(width, width), y, x);
    operands.substitute(Triangle::LowerTransposed, [n, width], l, x, (y, Entries::All));
    Arrangement::TRANSPOSE.apply(square(width, width), y, x);
    operands.substitute(Triangle::LowerTransposed, [n, width], l, x, (y, Entries::Lower));
    Arrangement::MIRROR_LOWER.apply(square(width, n), y, out);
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
    if n * n * m <= DIRECT_SUBSTITUTION_TERMS {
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
