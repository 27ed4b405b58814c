//! The triangle `R` of `D = Q R`, a row of `D` at a time.
//!
//! Rotations keep each column accurate relative to its own length, however nearly dependent the
//! columns are. Sums of products, the usual sufficient statistics, would lose twice the digits.

/// Rows go into a triangle of their own this many at a time, so that rounding errors grow slowly.
const BATCH: usize = 1024;
/// The square of anything smaller could underflow.
const NEGLIGIBLE: f64 = 1e-140;

#[derive(Clone, Default)]
pub struct Triangle {
    /// What is taken from each row, so that a large mean costs no digits of a small spread.
    origin: Vec<f64>,
    /// Square and row-major.
    recent: Vec<f64>,
    earlier: Vec<f64>,
    rows: usize,
}

/// Whether a number is far enough from overflow and underflow to be rotated.
pub fn is_moderate(x: f64) -> bool {
    x == 0.0 || (1e-100..1e100).contains(&x.abs())
}

impl Triangle {
    /// With an intercept, each row starts with 1. The row is used up.
    pub fn add(&mut self, row: &mut [f64], has_intercept: bool) {
        if self.rows == 0 {
            self.recent = vec![0.0; row.len() * row.len()];
            self.origin = vec![0.0; row.len()];
            if has_intercept {
                self.origin[1..].copy_from_slice(&row[1..]);
            }
        }
        row.iter_mut().zip(&self.origin).for_each(|(x, origin)| *x -= origin);
        rotate_in(&mut self.recent, row);
        self.rows += 1;
        if self.rows.is_multiple_of(BATCH) {
            self.earlier.resize(self.recent.len(), 0.0);
            merge(&mut self.earlier, &mut self.recent, row.len());
        }
    }

    /// Its rows that are not zero, or else one that is.
    pub fn finish(mut self) -> Vec<Vec<f64>> {
        let width = self.origin.len();
        if width == 0 {
            return vec![Vec::new()];
        }
        merge(&mut self.recent, &mut self.earlier, width);
        let ones = self.recent[0];
        self.recent.iter_mut().zip(&self.origin).for_each(|(x, origin)| *x += ones * origin);
        let rows = self.recent.chunks(width).enumerate();
        let rows = rows.filter(|&(at, row)| row[at] != 0.0).map(|(_, row)| row.to_vec());
        Some(rows.collect::<Vec<_>>()).filter(|rows| !rows.is_empty()).unwrap_or(vec![self.origin])
    }
}

/// Leaves `from` as zeros.
fn merge(into: &mut [f64], from: &mut [f64], width: usize) {
    from.chunks_mut(width.max(1)).for_each(|row| rotate_in(into, row));
}

/// Leaves the row as zeros.
fn rotate_in(triangle: &mut [f64], row: &mut [f64]) {
    let width = row.len();
    for at in 0..width {
        let (kept, entry) = (&mut triangle[at * width..][at..width], std::mem::take(&mut row[at]));
        if entry.abs() < NEGLIGIBLE {
            continue;
        }
        let length = (kept[0] * kept[0] + entry * entry).sqrt();
        let (cosine, sine) = (kept[0] / length, entry / length);
        kept[0] = length;
        for (above, below) in kept[1..].iter_mut().zip(&mut row[at + 1..]) {
            (*above, *below) = (cosine * *above + sine * *below, cosine * *below - sine * *above);
        }
    }
}
