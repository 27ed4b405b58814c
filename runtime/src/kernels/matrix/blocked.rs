//! Large row-major matrices, through faer on one thread.
//!
//! faer picks its own instructions, so its bits follow the processor and not `FORGE_ISA`.

use std::mem::MaybeUninit;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting::factor as lu;
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve as triangular;
use faer::{Accum, MatMut, MatRef, Par};

use super::Triangle;

#[derive(Default)]
pub struct FaerScratch {
    stack: Vec<MaybeUninit<u8>>,
    inverse_rows: Vec<usize>,
}

fn stack(bytes: &mut Vec<MaybeUninit<u8>>, need: StackReq) -> &mut MemStack {
    bytes.resize(need.unaligned_bytes_required(), MaybeUninit::uninit());
    MemStack::new(bytes)
}

/// `a` is `[n, k]` and `b` is `[k, m]`, once any transposing is done.
pub fn multiply(
    [n, k, m]: [usize; 3],
    is_transposed: [bool; 2],
    a: &[f64],
    b: &[f64],
    out: &mut [f64],
) {
    // faer prefers columns, and a row-major matrix is its transpose by columns.
    let transpose = |values, rows, columns, is_transposed| match is_transposed {
        true => MatRef::from_row_major_slice(values, columns, rows),
        false => MatRef::from_column_major_slice(values, columns, rows),
    };
    let (a, b) = (transpose(a, n, k, is_transposed[0]), transpose(b, k, m, is_transposed[1]));
    matmul(MatMut::from_column_major_slice_mut(out, m, n), Accum::Replace, b, a, 1.0, Par::Seq);
}

/// Replaces an upper triangle, whose rows start `width` values apart, by the transposed factor.
pub fn cholesky(
    n: usize,
    width: usize,
    upper: &mut [f64],
    scratch: &mut FaerScratch,
) -> Option<()> {
    let need = llt::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default());
    let outcome = llt::cholesky_in_place(
        MatMut::from_column_major_slice_with_stride_mut(upper, n, n, width),
        Default::default(),
        Par::Seq,
        stack(&mut scratch.stack, need),
        Default::default(),
    );
    outcome.ok().map(drop)
}

/// LU with partial pivoting, in place. Sets `rows` to the order of the rows, and counts the swaps.
pub fn factor(a: &mut [f64], rows: &mut [usize], scratch: &mut FaerScratch) -> usize {
    let n = rows.len();
    scratch.inverse_rows.resize(n, 0);
    let need = lu::lu_in_place_scratch::<usize, f64>(n, n, Par::Seq, Default::default());
    let (outcome, _) = lu::lu_in_place(
        MatMut::from_row_major_slice_mut(a, n, n),
        rows,
        &mut scratch.inverse_rows,
        Par::Seq,
        stack(&mut scratch.stack, need),
        Default::default(),
    );
    outcome.transposition_count
}

/// Replaces `b` by the solution.
pub fn substitute(triangle: Triangle, n: usize, m: usize, a: &[f64], b: &mut [f64]) {
    let a = MatRef::from_row_major_slice(a, n, n);
    let b = MatMut::from_row_major_slice_mut(b, n, m);
    match triangle {
        Triangle::Lower => triangular::solve_lower_triangular_in_place(a, b, Par::Seq),
        Triangle::LowerTransposed => {
            triangular::solve_upper_triangular_in_place(a.transpose(), b, Par::Seq)
        }
        Triangle::UnitLower => triangular::solve_unit_lower_triangular_in_place(a, b, Par::Seq),
        Triangle::Upper => triangular::solve_upper_triangular_in_place(a, b, Par::Seq),
    }
}
