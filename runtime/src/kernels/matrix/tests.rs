use super::*;
use crate::kernels::Isa;
use crate::random::Stream;

/// On both sides of a vector's width, of every switch to faer, and of faer's own block sizes.
const SIZES: [usize; 16] = [1, 2, 3, 4, 5, 7, 8, 9, 11, 16, 24, 25, 33, 64, 65, 140];

fn out_length(operation: Matrix, [n, _, m]: [usize; 3]) -> usize {
    match operation {
        Matrix::Cholesky | Matrix::CholeskyAdjoint => n * n,
        Matrix::Determinant => 2,
        Matrix::Order => n,
        _ => n * m,
    }
}

fn scratch() -> MatrixScratch {
    MatrixScratch::new(Kernels::new(Isa::detect().unwrap()).unwrap())
}

fn run(operation: Matrix, sizes: [usize; 3], a: &[f64], b: &[f64]) -> Vec<f64> {
    let mut out = vec![77.0; out_length(operation, sizes)];
    operation.apply(sizes, a, b, &mut out, &mut scratch());
    out
}

fn normals(count: usize, key: u64) -> Vec<f64> {
    let mut stream = Stream::new(3, key, 0, 0);
    (0..count).map(|_| stream.normal()).collect()
}

fn product([n, k, m]: [usize; 3], a: &[f64], b: &[f64]) -> Vec<f64> {
    (0..n * m).map(|at| (0..k).map(|l| a[at / m * k + l] * b[l * m + at % m]).sum()).collect()
}

/// Of a matrix with `n` rows.
fn transpose(n: usize, a: &[f64]) -> Vec<f64> {
    (0..a.len()).map(|at| a[at % n * (a.len() / n) + at / n]).collect()
}

/// Well conditioned, with `i + 1` at place `i` of the diagonal.
fn lower(n: usize, above: f64) -> Vec<f64> {
    let mut entries = normals(n * n, 9);
    for (i, row) in entries.chunks_mut(n).enumerate() {
        row[i] = (i + 1) as f64;
        row[i + 1..].fill(above);
    }
    entries
}

fn covariance(n: usize) -> Vec<f64> {
    product([n; 3], &lower(n, 0.0), &transpose(n, &lower(n, 0.0)))
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (x, y) in found.iter().zip(expected) {
        assert!((x - y).abs() <= 1e-10 * (1.0 + y.abs()), "{x} is not {y}");
    }
}

fn failed(result: &[f64]) -> bool {
    result.iter().all(|x| x.is_nan())
}

#[test]
fn products_match_the_definition() {
    let sizes = [0, 1, 2, 5, 17, 70];
    for sizes @ [n, k, m] in (0..216).map(|i| [sizes[i / 36], sizes[i / 6 % 6], sizes[i % 6]]) {
        let (a, b) = (normals(n * k, 0), normals(k * m, 1));
        let expected = product(sizes, &a, &b);
        assert_near(&run(Matrix::Multiply, sizes, &a, &b), &expected);
        assert_near(&run(Matrix::TransposedMultiply, sizes, &transpose(n, &a), &b), &expected);
        assert_near(&run(Matrix::MultiplyTransposed, sizes, &a, &transpose(k, &b)), &expected);
    }
}

#[test]
fn arrangements_put_each_entry_in_its_place() {
    use arrange::Source;
    let all = [
        Arrangement::COPY,
        Arrangement::TRANSPOSE,
        Arrangement::LOWER,
        Arrangement { scale: 0.5, ..Arrangement::MIRROR_LOWER },
        Arrangement::LOWER_TO_UPPER,
        Arrangement::UPPER_TO_LOWER,
    ];
    let from = normals(31 * 31, 0);
    for how in all {
        for sides @ [n, m] in [[0, 3], [1, 1], [7, 9], [8, 8], [9, 9], [13, 30], [30, 13], [24, 24]]
        {
            if n != m && how.lower != how.upper {
                continue;
            }
            let (mut to, layout) =
                (vec![7.0; n * 33], Layout { sides, from_width: 31, to_width: 33 });
            how.apply(layout, &from, &mut to);
            for (at, &entry) in to.iter().enumerate() {
                let (i, j) = (at / 33, at % 33);
                let is_lower = j < i || (j == i && how.lower != Source::Zero);
                let expected = match if is_lower { how.lower } else { how.upper } {
                    _ if j >= m => 7.0,
                    Source::Same => how.scale * from[i * 31 + j],
                    Source::Transposed => how.scale * from[j * 31 + i],
                    Source::Zero => 0.0,
                };
                assert_eq!(entry, expected, "({i}, {j}) of {sides:?}");
            }
        }
    }
}

#[test]
fn cholesky_recovers_the_factor() {
    for n in SIZES {
        assert_near(&run(Matrix::Cholesky, [n, n, 0], &covariance(n), &[]), &lower(n, 0.0));
    }
    let noisy = [4.0, 1e-17, -1e-17, 9.0];
    assert_near(&run(Matrix::Cholesky, [2, 2, 0], &noisy, &[]), &[2.0, 0.0, 0.0, 3.0]);
}

/// A change `D` in the factor changes the matrix by `D Lᵀ + L Dᵀ`, so the adjoint `Ā` must have
/// `2 Ā L` equal to the factor's adjoint, on and below the diagonal.
#[test]
fn the_cholesky_adjoint_is_symmetric_and_undoes_the_product_rule() {
    for n in SIZES {
        let (factor, given) = (lower(n, 0.0), lower(n, f64::NAN));
        let adjoint = run(Matrix::CholeskyAdjoint, [n; 3], &factor, &given);
        assert_near(&adjoint, &transpose(n, &adjoint));
        let back = product([n; 3], &adjoint, &factor);
        let back = (0..n * n).map(|at| if at % n <= at / n { 2.0 * back[at] } else { 0.0 });
        assert_near(&back.collect::<Vec<_>>(), &factor);
    }
}

#[test]
fn instruction_sets_that_fuse_give_the_same_bits() {
    for n in SIZES {
        let (a, b) = (covariance(n), normals(n * n, 4));
        for operation in Matrix::ALL.into_iter().filter(|&op| op != Matrix::Order) {
            let expected = run(operation, [n; 3], &a, &b);
            for isa in Isa::supported() {
                let mut scratch = MatrixScratch::new(Kernels::new(isa).unwrap());
                let mut out = vec![0.0; expected.len()];
                operation.apply([n; 3], &a, &b, &mut out, &mut scratch);
                if [isa, Isa::detect().unwrap()].contains(&Isa::Portable) {
                    assert_near(&out, &expected);
                } else {
                    assert!(out == expected, "{operation:?} of {n} on {isa:?}");
                }
            }
        }
    }
}

#[test]
fn cholesky_refuses_what_is_not_a_covariance() {
    for n in SIZES.into_iter().skip(1) {
        let (last, corner) = (n * n - 1, n - 1);
        let skewed = covariance(n)[corner] + 1e-7 * n as f64;
        let faults =
            [(last, -1.0), (last, 0.0), (last, 1e-9), (last, f64::INFINITY), (0, f64::NAN)];
        for (at, value) in faults.into_iter().chain([(corner, skewed), (corner, f64::NAN)]) {
            let mut a = covariance(n);
            a[at] = value;
            assert!(failed(&run(Matrix::Cholesky, [n, n, 0], &a, &[])), "{n}: {value} at {at}");
        }
    }
}

#[test]
fn solves_undo_products() {
    for n in SIZES {
        for m in [1, 3, 40] {
            let (sizes, x) = ([n, n, m], normals(n * m, 1));
            let (general, factor) = (normals(n * n, 2), lower(n, 0.0));
            for (operation, given, meant) in [
                (Matrix::Solve, &general, &general),
                (Matrix::SolveLower, &lower(n, f64::NAN), &factor),
                (Matrix::SolveLowerTransposed, &lower(n, f64::NAN), &transpose(n, &factor)),
            ] {
                assert_near(&run(operation, sizes, given, &product(sizes, meant, &x)), &x);
            }
        }
    }
}

#[test]
fn determinants_have_the_right_size_and_sign() {
    for n in SIZES {
        let log_size = 2.0 * libm::lgamma(n as f64 + 1.0);
        let reversed: Vec<f64> = covariance(n).rchunks(n).flatten().map(|x| x * 1e200).collect();
        let sign = if (n / 2).is_multiple_of(2) { 1.0 } else { -1.0 };
        let expected = [log_size + n as f64 * libm::log(1e200), sign];
        assert_near(&run(Matrix::Determinant, [n, n, 0], &reversed, &[]), &expected);
    }
    assert_eq!(run(Matrix::Determinant, [1, 1, 0], &[-1.0], &[]), [0.0, -1.0]);
    assert!(failed(&run(Matrix::Determinant, [2, 2, 0], &[0.0, 1.0, 0.0, f64::NAN], &[])));
}

#[test]
fn singular_matrices_fail() {
    for n in SIZES {
        let mut a = lower(n, 0.0);
        a.iter_mut().skip(n / 2).step_by(n).for_each(|x| *x = 0.0);
        for operation in [Matrix::Solve, Matrix::SolveLower, Matrix::SolveLowerTransposed] {
            assert!(failed(&run(operation, [n, n, 1], &a, &normals(n, 0))));
        }
        assert_eq!(run(Matrix::Determinant, [n, n, 0], &a, &[]), [f64::NEG_INFINITY, 0.0]);
    }
}

#[test]
fn empty_matrices_work() {
    for operation in Matrix::ALL {
        let expected: &[f64] = if operation == Matrix::Determinant { &[0.0, 1.0] } else { &[] };
        assert_eq!(run(operation, [0, 0, 3], &[], &[]), expected);
    }
}

#[test]
fn order_is_stable_with_nan_last() {
    let values = [f64::NAN, 2.0, 0.0, -f64::NAN, -0.0, f64::INFINITY, 2.0, -5.0];
    let order = run(Matrix::Order, [8, 1, 0], &values, &[]);
    assert!(order.iter().map(|x| x.to_bits()).eq([7, 2, 4, 1, 6, 5, 0, 3]));
}

#[test]
fn neither_alignment_nor_earlier_calls_change_the_bits() {
    let mut scratch = scratch();
    let shifted = |values: &[f64], by: usize| [&vec![0.0; by], values].concat();
    for n in SIZES.into_iter().rev() {
        let a = covariance(n);
        for (&operation, m) in Matrix::ALL.iter().flat_map(|op| [(op, 1), (op, 2), (op, 21)]) {
            let m = if operation == Matrix::CholeskyAdjoint { n } else { m };
            let (k, b) = (if operation == Matrix::Order { 1 } else { n }, normals(n * m, 4));
            let expected = run(operation, [n, k, m], &a[..n * k], &b);
            for by in 1..8 {
                let (a, b) = (shifted(&a[..n * k], by), shifted(&b, 3 * by));
                let mut out = vec![f64::NAN; expected.len() + 5 * by];
                let out = &mut out[5 * by..];
                operation.apply([n, k, m], &a[by..], &b[3 * by..], out, &mut scratch);
                assert!(out == expected, "{operation:?}, {n} by {m}");
            }
        }
    }
}
