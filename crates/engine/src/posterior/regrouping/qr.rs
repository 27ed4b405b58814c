//! The R factor of a QR decomposition, updated a row at a time by Givens rotations.
//!
//! That keeps each column accurate relative to its own length, however nearly collinear the columns
//! are. Forming XᵀX, the usual sufficient statistic, would lose twice as many digits.

/// As in blocked summation, this many rows are factored on their own and then merged in, so that
/// rounding errors grow slowly.
const BATCH: usize = 1024;
/// The square of anything smaller could underflow.
const NEGLIGIBLE: f64 = 1e-140;

/// The most by which rounding in a factor may move the posterior, in standard deviations.
const MOST_SHIFT: f64 = 1e-7;
/// A column that the earlier ones explain to within this share of its length is collinear.
const REDUNDANT: f64 = 32.0 * f64::EPSILON;
/// With no more rows than this beyond its width, a factor is as accurate as the rows.
const FEW_SPARE_ROWS: usize = 8;

#[derive(Clone, Default)]
pub struct RFactor {
    /// It is subtracted from each row, so that a large mean costs no digits of a small spread.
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

impl RFactor {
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

    /// Its rows that are not zero, or else one that is. `None` if they are less accurate than those
    /// that they would replace.
    pub fn finish(mut self) -> Option<Vec<Vec<f64>>> {
        let width = self.origin.len();
        if width == 0 {
            return Some(vec![Vec::new()]);
        }
        merge(&mut self.recent, &mut self.earlier, width);
        let ones = self.recent[0];
        self.recent.iter_mut().zip(&self.origin).for_each(|(x, origin)| *x += ones * origin);
        let is_short = self.rows <= width + FEW_SPARE_ROWS;
        (is_short || shift(&self.recent, width, self.rows) <= MOST_SHIFT).then_some(())?;
        let rows = self.recent.chunks(width).enumerate();
        let rows = rows.filter(|&(at, row)| row[at] != 0.0).map(|(_, row)| row.to_vec());
        let rows: Vec<_> = rows.collect();
        Some(if rows.is_empty() { vec![self.origin] } else { rows })
    }
}

/// About how far the rounding of a factor's entries can move the posterior, in standard deviations.
///
/// The rows' own rounding errors average out, but an entry here stands for all of them. Its error
/// goes by its column's length, and counts against the noise: the part of a column that the others
/// do not explain. With columns of length 1, those parts are the reciprocal lengths of `R⁻¹`'s rows.
fn shift(factor: &[f64], width: usize, rows: usize) -> f64 {
    let entry = |row: usize, column: usize| factor[row * width + column];
    let length = |column| (0..=column).map(|row| entry(row, column).powi(2)).sum::<f64>().sqrt();
    let lengths: Vec<f64> = (0..width).map(length).collect();
    let (kept, redundant): (Vec<usize>, Vec<usize>) =
        (0..width).partition(|&at| entry(at, at) > REDUNDANT * lengths[at]);
    // An exact relation shows no noise, so it is taken to be 1, as it is in a row weighted by errors.
    let mut worst = redundant.iter().map(|&at| lengths[at]).fold(0.0, f64::max);
    let mut inverse = Vec::new();
    for (first, &row) in kept.iter().enumerate() {
        inverse.clear();
        for &column in &kept[first..] {
            let known: f64 =
                kept[first..].iter().zip(&inverse).map(|(&at, x)| x * entry(at, column)).sum();
            let wanted = if column == row { lengths[row] } else { 0.0 };
            inverse.push((wanted - known) / entry(column, column));
        }
        let square: f64 = inverse.iter().map(|x| x * x).sum();
        worst = worst.max((rows as f64 * square).sqrt());
    }
    worst * f64::EPSILON / 2.0
}

/// Leaves `from` as zeros.
fn merge(into: &mut [f64], from: &mut [f64], width: usize) {
    from.chunks_mut(width.max(1)).for_each(|row| rotate_in(into, row));
}

/// Leaves the row as zeros.
fn rotate_in(factor: &mut [f64], row: &mut [f64]) {
    let width = row.len();
    for at in 0..width {
        let (kept, entry) = (&mut factor[at * width..][at..width], std::mem::take(&mut row[at]));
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
