//! Small dense matrices, as lists of rows.
//!
//! A tuned library picks its blocking from the processor's caches, and so would make the draws
//! differ between machines. These routines add in one order everywhere.

use crate::nuts::vector::{Vector, add_rows, add_scaled, dot, dot_rows, simd};

/// `a @ b`, where `b` has at least one row or `a` has none.
pub fn product(a: &[Vector], b: &[Vector]) -> Vec<Vector> {
    let row = |weights: &Vector| {
        let mut row = Vector::zeros(b[0].dimension());
        simd!(add_rows(&mut row, weights.values(), b));
        row
    };
    a.iter().map(row).collect()
}

/// `a @ transpose(b)`.
pub fn product_transposed(a: &[Vector], b: &[Vector]) -> Vec<Vector> {
    let row = |vector: &Vector| {
        let mut row = Vector::zeros(b.len());
        simd!(dot_rows(row.values_mut(), b, vector));
        row
    };
    a.iter().map(row).collect()
}

pub fn transpose(rows: &[Vector]) -> Vec<Vector> {
    let columns = rows.first().map_or(0, Vector::dimension);
    (0..columns)
        .map(|column| Vector::from_fn(rows.len(), |row| rows[row].values()[column]))
        .collect()
}

/// The mean outer product of centred rows, with `ridge` added to its diagonal.
pub fn covariance(rows: &[Vector], ridge: f64) -> Vec<Vector> {
    let mut matrix = product(&transpose(rows), rows);
    for (index, row) in matrix.iter_mut().enumerate() {
        multiply(row, 1.0 / rows.len() as f64);
        row.values_mut()[index] += ridge;
    }
    matrix
}

/// Projects each row onto the orthogonal complement of an orthonormal basis.
pub fn remove_components(rows: &mut [Vector], basis: &[Vector]) {
    let mut weights = vec![0.0; basis.len()];
    for row in rows {
        simd!({
            dot_rows(&mut weights, basis, row);
            weights.iter_mut().for_each(|weight| *weight = -*weight);
            add_rows(row, &weights, basis);
        });
    }
}

/// Gram-Schmidt with one reorthogonalisation. Rows that add nothing to the span are dropped.
pub fn orthonormalise(rows: Vec<Vector>) -> Vec<Vector> {
    let mut basis = Vec::new();
    for mut row in rows {
        let before = dot(&row, &row);
        for _ in 0..2 {
            remove_components(std::slice::from_mut(&mut row), &basis);
        }
        let after = dot(&row, &row);
        if after.is_normal() && after > 1e-26 * before {
            multiply(&mut row, 1.0 / after.sqrt());
            basis.push(row);
        }
    }
    basis
}

#[inline(always)]
fn multiply(vector: &mut Vector, factor: f64) {
    for lanes in vector.iter_mut() {
        *lanes = *lanes * factor;
    }
}

/// The eigenvalues of a symmetric matrix, in no order, and its eigenvectors as rows.
pub struct Eigen {
    pub values: Vec<f64>,
    pub vectors: Vec<Vector>,
}

impl Eigen {
    /// Fails on a matrix that is not finite.
    pub fn of(matrix: Vec<Vector>) -> Option<Eigen> {
        simd!(Tridiagonal::of(matrix).diagonalise())
    }

    /// The matrix with the same eigenvectors and other eigenvalues.
    pub fn map(&self, function: impl Fn(f64) -> f64) -> Vec<Vector> {
        let mut scaled = self.vectors.clone();
        for (vector, &value) in scaled.iter_mut().zip(&self.values) {
            multiply(vector, function(value));
        }
        product(&transpose(&self.vectors), &scaled)
    }
}

/// A symmetric matrix as `transpose(basis) @ tridiagonal @ basis`.
struct Tridiagonal {
    diagonal: Vec<f64>,
    /// Element `i` couples rows `i` and `i + 1`.
    off_diagonal: Vec<f64>,
    basis: Vec<Vector>,
}

impl Tridiagonal {
    /// Clears one column at a time with a Householder reflection `I - v v'`.
    #[inline(always)]
    fn of(mut matrix: Vec<Vector>) -> Tridiagonal {
        let size = matrix.len();
        let mut basis: Vec<_> =
            (0..size).map(|row| Vector::from_fn(size, |i| f64::from(i == row))).collect();
        let mut off_diagonal = vec![0.0; size];
        let mut image = Vector::zeros(size);
        for next in 1..size {
            let mut v = matrix[next - 1].clone();
            v.values_mut()[..next].fill(0.0);
            let (norm, lead) = (dot(&v, &v).sqrt(), v.values()[next]);
            if norm < 1e-150 {
                continue;
            }
            off_diagonal[next - 1] = -norm.copysign(lead);
            v.values_mut()[next] += norm.copysign(lead);
            multiply(&mut v, 1.0 / (norm * (norm + lead.abs())).sqrt());
            let weights = &v.values()[next..];

            image.values_mut().fill(0.0);
            add_rows(&mut image, weights, &matrix[next..]);
            let overlap = dot(&image, &v);
            add_scaled(&mut image, -0.5 * overlap, &v);
            for (index, row) in matrix.iter_mut().enumerate().skip(next) {
                add_scaled(row, -v.values()[index], &image);
                add_scaled(row, -image.values()[index], &v);
            }

            image.values_mut().fill(0.0);
            add_rows(&mut image, weights, &basis[next..]);
            for (row, weight) in basis[next..].iter_mut().zip(weights) {
                add_scaled(row, -weight, &image);
            }
        }
        let diagonal = matrix.iter().enumerate().map(|(i, row)| row.values()[i]).collect();
        Tridiagonal { diagonal, off_diagonal, basis }
    }

    /// Splits off eigenvalues from the bottom by implicit QR steps.
    #[inline(always)]
    fn diagonalise(mut self) -> Option<Eigen> {
        let mut steps_left = 30 * self.diagonal.len();
        for last in (1..self.diagonal.len()).rev() {
            while !self.is_split_after(last - 1) {
                steps_left = steps_left.checked_sub(1)?;
                let first = (1..last).rev().find(|&row| self.is_split_after(row - 1)).unwrap_or(0);
                self.qr_step(first, last);
            }
        }
        let finite = self.diagonal.iter().all(|value| value.is_finite());
        finite.then_some(Eigen { values: self.diagonal, vectors: self.basis })
    }

    #[inline(always)]
    fn is_split_after(&self, row: usize) -> bool {
        self.off_diagonal[row].abs()
            <= f64::EPSILON * (self.diagonal[row].abs() + self.diagonal[row + 1].abs())
    }

    /// Rotates by Wilkinson's shift, then chases the resulting bulge down the block.
    #[inline(always)]
    fn qr_step(&mut self, first: usize, last: usize) {
        let Tridiagonal { diagonal, off_diagonal, basis } = self;
        let gap = 0.5 * (diagonal[last - 1] - diagonal[last]);
        let coupling = off_diagonal[last - 1] * off_diagonal[last - 1];
        let shift = diagonal[last] - coupling / (gap + (gap * gap + coupling).sqrt().copysign(gap));
        let (mut kept, mut bulge) = (diagonal[first] - shift, off_diagonal[first]);
        for row in first..last {
            let length = (kept * kept + bulge * bulge).sqrt();
            let (cos, sin) =
                if length == 0.0 { (1.0, 0.0) } else { (kept / length, bulge / length) };
            if row > first {
                off_diagonal[row - 1] = length;
            }
            let (upper, lower, between) = (diagonal[row], diagonal[row + 1], off_diagonal[row]);
            diagonal[row] = cos * cos * upper + 2.0 * cos * sin * between + sin * sin * lower;
            diagonal[row + 1] = sin * sin * upper - 2.0 * cos * sin * between + cos * cos * lower;
            off_diagonal[row] = cos * sin * (lower - upper) + (cos * cos - sin * sin) * between;
            if row + 1 < last {
                (kept, bulge) = (off_diagonal[row], sin * off_diagonal[row + 1]);
                off_diagonal[row + 1] *= cos;
            }
            let (above, below) = basis.split_at_mut(row + 1);
            for (a, b) in above[row].iter_mut().zip(&mut *below[0]) {
                (*a, *b) = (*a * cos + *b * sin, *b * cos - *a * sin);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use forge_runtime::random::Stream;

    use super::*;

    fn assert_close(a: &[Vector], b: &[Vector]) {
        for (a, b) in a.iter().flat_map(Vector::values).zip(b.iter().flat_map(Vector::values)) {
            assert!((a - b).abs() < 1e-12, "{a} is not {b}");
        }
    }

    #[test]
    fn eigenvectors_are_orthonormal_and_rebuild_the_matrix() {
        let mut random = Stream::new(1, 0, 0, 0);
        for (size, rank) in [(1, 1), (2, 5), (3, 1), (7, 20), (33, 10), (40, 80)] {
            let rows: Vec<_> =
                (0..rank).map(|_| Vector::from_fn(size, |_| random.normal())).collect();
            let matrix = covariance(&rows, 1e-6);
            let eigen = Eigen::of(matrix.clone()).unwrap();
            let identity: Vec<_> =
                (0..size).map(|row| Vector::from_fn(size, |i| f64::from(i == row))).collect();
            assert_close(&eigen.map(|value| value), &matrix);
            assert_close(&eigen.map(|_| 1.0), &identity);
        }
    }

    #[test]
    fn a_matrix_that_is_not_finite_has_no_eigenvalues() {
        assert!(Eigen::of(vec![vec![1.0, f64::NAN].into(), vec![f64::NAN, 1.0].into()]).is_none());
    }
}
