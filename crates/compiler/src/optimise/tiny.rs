//! Writes out the Cholesky factors and triangular solves of tiny matrices of known size as arithmetic on
//! scalars. That costs less than a call, and lets rows that each have a matrix go in step.

use forge_runtime::kernels::Matrix;

use crate::ir::{Fill, Graph, Id, Kind, Node, Part, Unary, rewrite};

const LONGEST_SIDE: i64 = 4;

type Entries = Vec<Vec<Id>>;

pub fn write_out(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| {
        let Node::Matrix(op @ (Matrix::Cholesky | Matrix::SolveLower), ref operands) = node else {
            return graph.add(node);
        };
        let given: Option<Vec<Entries>> = operands.iter().map(|&id| entries(graph, id)).collect();
        let Some(given) = given else { return graph.add(node) };
        let (result, conditions) = match op {
            Matrix::Cholesky => cholesky(graph, &given[0]),
            _ => forward_substitution(graph, &given[0], &given[1]),
        };
        // An operation fails as a whole.
        let (always, nan) = (graph.boolean(true), graph.real(f64::NAN));
        let is_sound = conditions.into_iter().fold(always, |all, one| graph.and(all, one));
        let mut parts = Vec::new();
        for (i, row) in (0..).zip(result) {
            for (j, entry) in (0..).zip(row) {
                let (at, value) =
                    (vec![graph.int(i), graph.int(j)], graph.select(is_sound, entry, nan));
                parts.push(Part { scopes: Vec::new(), at, value });
            }
        }
        let shape = graph.shape(operands[operands.len() - 1]).to_vec();
        graph.collect(Kind::Real, &shape, Fill::Set, parts)
    });
}

/// `None` unless the matrix is tiny.
fn entries(graph: &mut Graph, matrix: Id) -> Option<Entries> {
    let side = |axis: usize| {
        graph.as_int(graph.shape(matrix)[axis]).filter(|side| (1..=LONGEST_SIDE).contains(side))
    };
    let (rows, columns) = (side(0)?, side(1)?);
    let mut entry = |i, j| {
        let at = [graph.int(i), graph.int(j)];
        graph.load(matrix, &at)
    };
    Some((0..rows).map(|i| (0..columns).map(|j| entry(i, j)).collect()).collect())
}

/// `first`, less each product.
fn less_products(graph: &mut Graph, first: Id, pairs: impl Iterator<Item = (Id, Id)>) -> Id {
    pairs.fold(first, |rest, (a, b)| {
        let product = graph.times(a, b);
        graph.minus(rest, product)
    })
}

/// The factor, and the conditions on which it exists.
fn cholesky(graph: &mut Graph, a: &Entries) -> (Entries, Vec<Id>) {
    let (zero, half) = (graph.real(0.0), graph.real(0.5));
    let (mut l, mut conditions) = (vec![vec![zero; a.len()]; a.len()], Vec::new());
    for i in 0..a.len() {
        for j in 0..=i {
            let (mut entry, mirrored) = (a[i][j], a[j][i]);
            if entry != mirrored {
                conditions.push(is_symmetric(graph, a, i, j));
                // Their mean has the two share the derivative, as they do in the kernel.
                let halves = [entry, mirrored].map(|entry| graph.times(entry, half));
                entry = graph.plus(halves[0], halves[1]);
            }
            let rest = less_products(graph, entry, (0..j).map(|k| (l[i][k], l[j][k])));
            l[i][j] =
                if i == j { graph.unary(Unary::Sqrt, rest) } else { graph.ratio(rest, l[j][j]) };
        }
        conditions.extend([graph.less(zero, l[i][i]), graph.is_finite(a[i][i])]);
    }
    (l, conditions)
}

/// To within 1e-8 of the geometric mean of the two entries on the diagonal.
fn is_symmetric(graph: &mut Graph, a: &Entries, i: usize, j: usize) -> Id {
    let [first, second] = [i, j].map(|k| {
        let (root, share) = (graph.unary(Unary::Sqrt, a[k][k]), graph.real(1e-4));
        graph.times(root, share)
    });
    let (gap, tolerance) = (graph.minus(a[i][j], a[j][i]), graph.times(first, second));
    let gap = graph.abs(gap);
    graph.at_most(gap, tolerance)
}

/// `L⁻¹ B`, and the conditions on which it exists.
fn forward_substitution(graph: &mut Graph, l: &Entries, b: &Entries) -> (Entries, Vec<Id>) {
    let (mut x, mut conditions) = (Entries::new(), Vec::new());
    for (i, (row, given)) in l.iter().zip(b).enumerate() {
        let unknowns = given.iter().enumerate().map(|(column, &entry)| {
            let rest = less_products(graph, entry, (0..i).map(|j| (row[j], x[j][column])));
            graph.ratio(rest, row[i])
        });
        let unknowns = unknowns.collect();
        x.push(unknowns);
        let (zero, size) = (graph.real(0.0), graph.abs(row[i]));
        conditions.push(graph.less(zero, size));
    }
    (x, conditions)
}
