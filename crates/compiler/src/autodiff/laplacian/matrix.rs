//! Gradients and Laplacians of whole-matrix operations.
//!
//! Each is defined by a bilinear equation, such as A X = B. Its Laplacian is then its derivative
//! along the operands' Laplacians, once twice the products of first derivatives are taken in.

use std::collections::BTreeSet;

use forge_runtime::kernels::Matrix;

use super::{Forward, Gradient};
use crate::autodiff::matrix::{apply, entries, inverse, lower, times_transposed, transpose};
use crate::ir::{Fill, Graph, Id, Kind, Part, Scope};

/// `x = op(a, b)`. A determinant has its inverse for `b`, which every direction shares.
#[derive(Clone, Copy)]
struct Equation {
    x: Id,
    op: Matrix,
    a: Id,
    b: Id,
}

impl Forward<'_> {
    fn equation(&mut self, x: Id, op: Matrix, arguments: &[Id]) -> Equation {
        let (a, mut b) = (arguments[0], arguments[arguments.len() - 1]);
        if op == Matrix::Determinant {
            b = *self.inverses.entry(a).or_insert_with(|| inverse(self.graph, a));
        }
        Equation { x, op, a, b }
    }

    pub(super) fn gradient_of_matrix(&mut self, id: Id, op: Matrix, arguments: &[Id]) -> Gradient {
        let equation = self.equation(id, op, arguments);
        let (of_a, of_b) =
            (self.gradient(equation.a), self.gradient(arguments[arguments.len() - 1]));
        let directions: BTreeSet<usize> = of_a.keys().chain(of_b.keys()).copied().collect();
        let derivatives = directions.into_iter().map(|direction| {
            let changes = [&of_a, &of_b].map(|gradient| gradient.get(&direction).copied());
            (direction, derivative(self.graph, equation, changes, Vec::new()))
        });
        derivatives.collect()
    }

    pub(super) fn laplacian_of_matrix(
        &mut self,
        id: Id,
        op: Matrix,
        arguments: &[Id],
    ) -> Option<Id> {
        let equation @ Equation { a, b, .. } = self.equation(id, op, arguments);
        let changes = [a, arguments[arguments.len() - 1]].map(|operand| self.laplacian(operand));
        let of_a = self.gradient(a);
        let other = self.gradient(if op == Matrix::Multiply { b } else { id });
        let graph = &mut *self.graph;
        let pairs = of_a.iter().filter_map(|(direction, &da)| Some((da, *other.get(direction)?)));
        let crossed = pairs.map(|(da, other)| match op {
            Matrix::Multiply => (2.0, apply(graph, op, [da, other])),
            Matrix::Cholesky => (-2.0, times_transposed(graph, other, other)),
            Matrix::Determinant => {
                let relative = apply(graph, Matrix::Multiply, [b, da]);
                (-1.0, apply(graph, Matrix::Multiply, [relative, relative]))
            }
            _ => (-2.0, times_system(graph, op, da, other)),
        });
        let crossed = crossed.collect();
        Some(derivative(graph, equation, changes, crossed))
    }
}

/// The change in `x`, given those in the operands and further weighted terms.
fn derivative(
    graph: &mut Graph,
    Equation { x, op, a, b }: Equation,
    [da, db]: [Option<Id>; 2],
    mut terms: Vec<(f64, Id)>,
) -> Id {
    match op {
        Matrix::Multiply => {
            terms.extend(da.map(|da| (1.0, apply(graph, op, [da, b]))));
            terms.extend(db.map(|db| (1.0, apply(graph, op, [a, db]))));
            combination(graph, x, &terms)
        }
        Matrix::Solve | Matrix::SolveLower | Matrix::SolveLowerTransposed => {
            terms.extend(da.map(|da| (-1.0, times_system(graph, op, da, x))));
            terms.extend(db.map(|db| (1.0, db)));
            let right = combination(graph, x, &terms);
            apply(graph, op, [a, right])
        }
        // dL = L Φ(L⁻¹ dA L⁻ᵀ), where Φ keeps the lower triangle and half the diagonal.
        Matrix::Cholesky => {
            terms.extend(da.map(|da| (1.0, da)));
            let change = combination(graph, x, &terms);
            let once = apply(graph, Matrix::SolveLower, [x, change]);
            let once = transpose(graph, once);
            let twice = apply(graph, Matrix::SolveLower, [x, once]);
            let phi = entries(graph, x, |graph, i, j| {
                let (entry, half) = (graph.load(twice, &[i, j]), graph.real(0.5));
                let (is_diagonal, halved) = (graph.equal(i, j), graph.times(entry, half));
                let entry = graph.select(is_diagonal, halved, entry);
                lower(graph, i, j, entry)
            });
            apply(graph, Matrix::Multiply, [x, phi])
        }
        // The logarithm changes by tr(A⁻¹ dA), and the sign not at all.
        Matrix::Determinant => {
            terms.extend(da.map(|da| (1.0, apply(graph, Matrix::Multiply, [b, da]))));
            let sum = combination(graph, a, &terms);
            let i = graph.counter(graph.shape(a)[0]);
            let (value, first, two) = (graph.load(sum, &[i, i]), graph.int(0), graph.int(2));
            let trace = Part { scopes: vec![Scope::Loop(i)], at: vec![first], value };
            graph.collect(Kind::Real, &[two], Fill::SUM, vec![trace])
        }
        Matrix::Order => unreachable!("ints have no derivative"),
        Matrix::MultiplyTransposed | Matrix::TransposedMultiply | Matrix::CholeskyAdjoint => {
            unreachable!("these come after all derivatives")
        }
    }
}

/// The part of `matrix` that a solve reads, times `x`.
fn times_system(graph: &mut Graph, op: Matrix, matrix: Id, x: Id) -> Id {
    let read = entries(graph, matrix, |graph, i, j| {
        let (i, j) = if op == Matrix::SolveLowerTransposed { (j, i) } else { (i, j) };
        let entry = graph.load(matrix, &[i, j]);
        if op == Matrix::Solve { entry } else { lower(graph, i, j, entry) }
    });
    apply(graph, Matrix::Multiply, [read, x])
}

fn combination(graph: &mut Graph, like: Id, terms: &[(f64, Id)]) -> Id {
    entries(graph, like, |graph, i, j| {
        let zero = graph.real(0.0);
        terms.iter().fold(zero, |total, &(weight, matrix)| {
            let (weight, entry) = (graph.real(weight), graph.load(matrix, &[i, j]));
            let term = graph.times(entry, weight);
            graph.plus(total, term)
        })
    })
}
