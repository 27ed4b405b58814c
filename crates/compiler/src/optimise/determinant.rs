//! Writes out small determinants as straight-line code, so that they vectorise across walkers.

use forge_runtime::kernels::{Function, Matrix};

use crate::ir::{Fill, Graph, Id, Kind, Node, Part, rewrite};

/// The code for the Laplacian grows as the fourth power of this.
const LARGEST: i64 = 6;
/// Up to this size, cofactors are cheaper than elimination, and mix fewer particles.
const BY_COFACTORS: usize = 3;

pub fn expand(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| match node {
        Node::Matrix(Matrix::Determinant, ref arguments) => {
            expanded(graph, arguments[0]).unwrap_or_else(|| graph.add(node))
        }
        _ => graph.add(node),
    });
}

fn expanded(graph: &mut Graph, matrix: Id) -> Option<Id> {
    let size = graph.as_int(graph.shape(matrix)[0]).filter(|size| (1..=LARGEST).contains(size))?;
    let indices: Vec<Id> = (0..size).map(|index| graph.int(index)).collect();
    let row = |&i: &Id| indices.iter().map(|&j| graph.load(matrix, &[i, j])).collect();
    let rows: Vec<Vec<Id>> = indices.iter().map(row).collect();
    let factors = if rows.len() <= BY_COFACTORS {
        vec![cofactors(graph, &rows)]
    } else {
        pivots(graph, rows)
    };

    let (mut log, mut sign) = (graph.real(0.0), graph.real(1.0));
    for factor in factors {
        let magnitude = graph.abs(factor);
        let (own_log, own_sign) = (graph.call(Function::Log, magnitude), sign_of(graph, factor));
        (log, sign) = (graph.plus(log, own_log), graph.times(sign, own_sign));
    }
    let parts = (0..).zip([log, sign]);
    let parts = parts.map(|(at, value)| Part { scopes: vec![], at: vec![graph.int(at)], value });
    let (parts, two) = (parts.collect(), graph.int(2));
    Some(graph.collect(Kind::Real, &[two], Fill::Set, parts))
}

/// Zero and NaN stay as they are.
fn sign_of(graph: &mut Graph, x: Id) -> Id {
    let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(|value| graph.real(value));
    let (is_positive, is_negative, x) =
        (graph.less(zero, x), graph.less(x, zero), graph.stop_gradient(x));
    let otherwise = graph.select(is_negative, minus_one, x);
    graph.select(is_positive, one, otherwise)
}

fn cofactors(graph: &mut Graph, rows: &[Vec<Id>]) -> Id {
    let Some((top, below)) = rows.split_first() else { return graph.real(1.0) };
    let zero = graph.real(0.0);
    top.iter().enumerate().fold(zero, |total, (column, &entry)| {
        let without = |row: &Vec<Id>| [&row[..column], &row[column + 1..]].concat();
        let minor = cofactors(graph, &below.iter().map(without).collect::<Vec<_>>());
        let term = graph.times(entry, minor);
        if column % 2 == 0 { graph.plus(total, term) } else { graph.minus(total, term) }
    })
}

/// Factors whose product is the determinant, by elimination with partial pivoting. Rows are
/// exchanged by selects, and the one that moves down is negated, which keeps the sign.
fn pivots(graph: &mut Graph, mut rows: Vec<Vec<Id>>) -> Vec<Id> {
    let mut pivots = Vec::new();
    while !rows.is_empty() {
        let mut top = rows.remove(0);
        for row in &mut rows {
            let [held, offered] = [top[0], row[0]].map(|entry| graph.abs(entry));
            let is_better = graph.less(held, offered);
            for (upper, lower) in top.iter_mut().zip(row) {
                let sunk = graph.negate(*upper);
                (*upper, *lower) = (
                    graph.select(is_better, *lower, *upper),
                    graph.select(is_better, sunk, *lower),
                );
            }
        }
        // Under a pivot of zero all is zero, and must not become NaN.
        let (one, is_singular) = (graph.real(1.0), graph.is_zero(top[0]));
        let divisor = graph.select(is_singular, one, top[0]);
        for row in &mut rows {
            let factor = graph.over(row.remove(0), divisor);
            for (entry, &above) in row.iter_mut().zip(&top[1..]) {
                let share = graph.times(factor, above);
                *entry = graph.minus(*entry, share);
            }
        }
        pivots.push(top[0]);
    }
    pivots
}
