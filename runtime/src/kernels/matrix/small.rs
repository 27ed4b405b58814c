//! Row-major matrices that fit in the cache, eight columns to an instruction. An entry's terms are
//! added in an order that no vector width changes, so every instruction set gives the same bits.
//!
//! Rows are at least [`LANES`] wide. The last vector of a row overlaps the one before it, and
//! gives the shared columns the same values again.

use std::ops::Range;

use crate::kernels::vector::Vector;

pub const LANES: usize = 8;

/// A left factor or a triangle, whose entry (i, j) is `values[i * down + j * across]`. One stride is 1.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub values: &'a [f64],
    pub down: usize,
    pub across: usize,
}

impl Strided<'_> {
    pub fn entry(self, i: usize, j: usize) -> f64 {
        self.values[i * self.down + j * self.across]
    }
}

/// `b` and `out` have rows of `width` values, and `out` has `n` of them.
pub enum Task<'a> {
    /// `out = a b`, where `a` has `k` columns. With `is_upper`, it is zero below the diagonal.
    Multiply { a: Strided<'a>, k: usize, is_upper: bool, b: &'a [f64], wanted: Entries },
    /// `out = a⁻¹ b`, reading only one triangle of `a`. A lower one needs all entries of `out`.
    Solve { a: Strided<'a>, is_upper: bool, b: &'a [f64], wanted: Entries },
    /// Replaces the upper triangle of `out` by `U`, where `UᵀU` is the matrix. `width` is a multiple
    /// of [`LANES`]. If the matrix is not positive definite, the last pivot is not positive.
    Cholesky,
}

/// Which entries of a result are wanted. The others may be left as they were.
#[derive(Clone, Copy, PartialEq)]
pub enum Entries {
    All,
    Lower,
}

/// Where one call's rows lie in the result.
#[derive(Clone, Copy)]
struct Block {
    first: usize,
    n: usize,
    width: usize,
}

/// `V` has [`LANES`] lanes, and `Wide` a multiple of that.
#[inline(always)]
pub fn run<V: Vector, Wide: Vector>(task: &Task, n: usize, width: usize, out: &mut [f64]) {
    assert!(V::LANES == LANES && width >= LANES);
    let is_backward = matches!(task, Task::Solve { is_upper: true, .. });
    let mut done = 0;
    while done < n {
        // Six rows of sums fill the registers of AVX2.
        let count = match n - done {
            left @ (1 | 2 | 4) => left,
            3 => 2,
            5 | 7 | 8 => 4,
            _ if matches!(task, Task::Cholesky) => 4,
            _ => 6,
        };
        let block = Block { first: if is_backward { n - done - count } else { done }, n, width };
        match count {
            1 => rows::<V, Wide, 1>(task, block, out),
            2 => rows::<V, Wide, 2>(task, block, out),
            4 => rows::<V, Wide, 4>(task, block, out),
            _ => rows::<V, Wide, 6>(task, block, out),
        }
        if matches!(task, Task::Cholesky) && !factorise_rows::<V>(block, count, out) {
            out[(n - 1) * width + n - 1] = f64::NAN;
            return;
        }
        done += count;
    }
}

#[inline(always)]
fn rows<V: Vector, Wide: Vector, const R: usize>(task: &Task, block: Block, out: &mut [f64]) {
    let Block { first, width, .. } = block;
    let Range { start: mut column, end } = match *task {
        Task::Cholesky if first == 0 => return,
        Task::Cholesky => first / LANES * LANES..width,
        Task::Multiply { wanted: Entries::Lower, .. }
        | Task::Solve { wanted: Entries::Lower, .. } => {
            0..(first + R).next_multiple_of(LANES).min(width)
        }
        _ => 0..width,
    };
    let mut scales = [0.0; R];
    if let Task::Solve { a, .. } = task {
        for (r, scale) in scales.iter_mut().enumerate() {
            *scale = -1.0 / a.values[(first + r) * (a.down + a.across)];
        }
    }
    // A factorisation works in place, so its vectors must not overlap.
    let least = if matches!(task, Task::Cholesky) { Wide::LANES } else { LANES + 1 };
    while Wide::LANES > LANES && end >= Wide::LANES && column + least <= end {
        entries::<Wide, R>(task, block, column.min(end - Wide::LANES), &scales, out);
        column += Wide::LANES;
    }
    while column < end {
        entries::<V, R>(task, block, column.min(end - LANES), &scales, out);
        column += LANES;
    }
}

/// One vector in each of `R` rows. Sums that subtract are kept negated, so that each term is one
/// fused multiplication and addition. `scales` has the negated reciprocals of a solve's pivots.
#[inline(always)]
fn entries<V: Vector, const R: usize>(
    task: &Task,
    Block { first: i, n, width }: Block,
    column: usize,
    scales: &[f64; R],
    out: &mut [f64],
) {
    let (mut sums, place) = ([V::splat(0.0); R], i * width + column);
    match *task {
        Task::Multiply { a, k, is_upper, b, .. } => {
            sums = add_terms(sums, a, i, if is_upper { i..k } else { 0..k }, b, width, column);
        }
        Task::Solve { a, is_upper, b, .. } => {
            let (solved, given) =
                (if is_upper { i + R..n } else { 0..i }, load(&b[place..], width));
            sums = add_terms(negated(given), a, i, solved, out, width, column);
            let triangle = Strided { values: &a.values[i * (a.down + a.across)..], ..a };
            sums = match is_upper {
                true => substitute::<V, R, true>(sums, triangle, scales),
                false => substitute::<V, R, false>(sums, triangle, scales),
            };
        }
        Task::Cholesky => {
            let (above, given) = (Strided { values: out, down: 1, across: width }, &out[place..]);
            let given = negated(load(given, width));
            sums = negated(add_terms(given, above, i, 0..i, out, width, column));
        }
    }
    for (r, sum) in sums.into_iter().enumerate() {
        sum.store(&mut out[place + r * width..]);
    }
}

#[inline(always)]
fn load<V: Vector, const R: usize>(from: &[f64], width: usize) -> [V; R] {
    let mut rows = [V::splat(0.0); R];
    for (r, row) in rows.iter_mut().enumerate() {
        *row = V::load(&from[r * width..]);
    }
    rows
}

#[inline(always)]
fn negated<V: Vector, const R: usize>(mut rows: [V; R]) -> [V; R] {
    for row in &mut rows {
        *row = *row ^ V::splat(-0.0);
    }
    rows
}

#[inline(always)]
fn substitute<V: Vector, const R: usize, const IS_UPPER: bool>(
    mut sums: [V; R],
    triangle: Strided,
    scales: &[f64; R],
) -> [V; R] {
    let Strided { values, down, across } = triangle;
    assert!((R - 1) * (down + across) < values.len());
    for step in 0..R {
        let c = if IS_UPPER { R - 1 - step } else { step };
        sums[c] = sums[c] * V::splat(scales[c]);
        let unknown = sums[c];
        for (r, sum) in sums.iter_mut().enumerate() {
            if r != c && (r < c) == IS_UPPER {
                // SAFETY: the last entry of the diagonal lies furthest, and was checked.
                let entry = unsafe { *values.get_unchecked(r * down + c * across) };
                *sum = V::splat(entry).mul_add(unknown, *sum);
            }
        }
    }
    sums
}

/// Adds to sum `r` each term `a(i + r, l) × b[l, column..]`, in order of `l`.
#[inline(always)]
fn add_terms<V: Vector, const R: usize>(
    mut sums: [V; R],
    a: Strided,
    i: usize,
    terms: Range<usize>,
    b: &[f64],
    width: usize,
    column: usize,
) -> [V; R] {
    if terms.is_empty() {
        return sums;
    }
    let last = terms.end - 1;
    assert!((i + R - 1) * a.down + last * a.across < a.values.len());
    assert!(last * width + column + V::LANES <= b.len());
    // One of the strides is 1, and each case has code of its own, with next to no arithmetic on addresses.
    let mut row = b[terms.start * width + column..].as_ptr();
    let first = a.values[i * a.down + terms.start * a.across..].as_ptr();
    if a.across == 1 {
        for l in 0..terms.len() {
            // SAFETY: the last term reads furthest, and was checked.
            sums = unsafe { add_term(sums, first.add(l), a.down, row) };
            row = row.wrapping_add(width);
        }
    } else {
        assert!(a.down == 1);
        let mut factors = first;
        for _ in terms {
            // SAFETY: likewise.
            sums = unsafe { add_term(sums, factors, 1, row) };
            (factors, row) = (factors.wrapping_add(a.across), row.wrapping_add(width));
        }
    }
    sums
}

/// # Safety
/// A vector can be read at `row`, and `R` values that lie `down` apart at `factors`.
#[inline(always)]
unsafe fn add_term<V: Vector, const R: usize>(
    mut sums: [V; R],
    factors: *const f64,
    down: usize,
    row: *const f64,
) -> [V; R] {
    // SAFETY: the caller's promise.
    let row = unsafe { V::read(row) };
    for (r, sum) in sums.iter_mut().enumerate() {
        // SAFETY: likewise.
        *sum = V::splat(unsafe { *factors.add(r * down) }).mul_add(row, *sum);
    }
    sums
}

/// Finishes `count` rows of a Cholesky factor, from which the rows above them have been taken out.
/// Gives false at a pivot that is not positive.
#[inline(always)]
fn factorise_rows<V: Vector>(
    Block { first, width, .. }: Block,
    count: usize,
    u: &mut [f64],
) -> bool {
    for j in first..first + count {
        let (row, below) = u[j * width..].split_at_mut(width);
        // The next pivot waits for this division, but not for the square root.
        let (inverse, pivot) = (-1.0 / row[j], row[j].sqrt());
        if pivot == 0.0 || pivot.is_nan() {
            return false;
        }
        let mut factors = [0.0; 3];
        let factors = &mut factors[..first + count - j - 1];
        for (i, factor) in factors.iter_mut().enumerate() {
            *factor = row[j + 1 + i] * inverse;
        }
        let (mut column, scale) = (j / LANES * LANES, V::splat(1.0 / pivot));
        while column < width {
            let entries = V::load(&row[column..]);
            for (i, &factor) in factors.iter().enumerate() {
                let lower = &mut below[i * width + column..];
                V::splat(factor).mul_add(entries, V::load(lower)).store(lower);
            }
            (entries * scale).store(&mut row[column..]);
            column += LANES;
        }
        row[j] = pivot;
    }
    true
}
