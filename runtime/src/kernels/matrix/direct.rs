//! Plain loops over tiny row-major matrices.

use super::Triangle;
use super::small::Strided;

pub fn multiply([n, k, m]: [usize; 3], a: Strided, b: Strided, out: &mut [f64]) {
    for i in 0..n {
        for (j, entry) in out[i * m..][..m].iter_mut().enumerate() {
            *entry = (0..k).fold(0.0, |sum, l| sum + a.entry(i, l) * b.entry(l, j));
        }
    }
}

pub fn cholesky(n: usize, a: &[f64], out: &mut [f64]) -> Option<()> {
    for i in 0..n {
        for j in 0..=i {
            let rest = (0..j).fold(a[i * n + j], |rest, l| rest - out[i * n + l] * out[j * n + l]);
            out[j * n + i] = 0.0;
            out[i * n + j] = if i == j { rest.sqrt() } else { rest / out[j * n + j] };
        }
        (out[i * n + i] > 0.0).then_some(())?;
    }
    Some(())
}

/// Undoes each step of `cholesky` in turn. `g` is the adjoint of the factor `l`.
pub fn cholesky_adjoint(n: usize, l: &[f64], g: &[f64], out: &mut [f64]) {
    out.copy_from_slice(g);
    for i in (0..n).rev() {
        for j in (0..=i).rev() {
            let rest = out[i * n + j] / l[j * n + j] * if i == j { 0.5 } else { 1.0 };
            for k in 0..j {
                out[i * n + k] -= rest * l[j * n + k];
                out[j * n + k] -= rest * l[i * n + k];
            }
            if i == j {
                out[i * n + i] = rest;
            } else {
                out[j * n + j] -= rest * l[i * n + j];
                (out[i * n + j], out[j * n + i]) = (0.5 * rest, 0.5 * rest);
            }
        }
    }
}

/// LU with partial pivoting, in place. Swaps `rows` along with the rows, and counts the swaps.
pub fn factor(a: &mut [f64], rows: &mut [usize]) -> usize {
    let n = rows.len();
    let mut swaps = 0;
    for j in 0..n {
        let size = |i: usize| a[i * n + j].abs();
        let best = (j + 1..n).fold(j, |best, i| if size(i) > size(best) { i } else { best });
        let (row, below) = a[j * n..].split_at_mut(n);
        if best != j {
            row.swap_with_slice(&mut below[(best - j - 1) * n..][..n]);
            rows.swap(j, best);
            swaps += 1;
        }
        for other in below.chunks_mut(n) {
            let multiple = other[j] / row[j];
            other[j] = multiple;
            for (entry, above) in other[j + 1..].iter_mut().zip(&row[j + 1..]) {
                *entry -= multiple * above;
            }
        }
    }
    swaps
}

/// Replaces `b` by the solution.
pub fn substitute(triangle: Triangle, n: usize, m: usize, a: &[f64], b: &mut [f64]) {
    let forward = matches!(triangle, Triangle::Lower | Triangle::UnitLower);
    let (down, across) = if triangle == Triangle::LowerTransposed { (1, n) } else { (n, 1) };
    for step in 0..n {
        let i = if forward { step } else { n - 1 - step };
        let pivot = if triangle == Triangle::UnitLower { 1.0 } else { a[i * n + i] };
        for column in 0..m {
            let subtract =
                |rest: f64, j: usize| rest - a[i * down + j * across] * b[j * m + column];
            let given = b[i * m + column];
            // The newest unknown comes last, so that the other terms need not wait for it.
            let rest = if forward {
                (0..i).fold(given, subtract)
            } else {
                (i + 1..n).rfold(given, subtract)
            };
            b[i * m + column] = rest / pivot;
        }
    }
}
