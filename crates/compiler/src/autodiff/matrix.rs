//! Derivatives of whole-matrix operations, by matrix calculus. `G` is the result's adjoint.

use forge_runtime::kernels::Matrix;

use super::StrongZeros;
use super::pullback::{Adjoint, Pullback};
use crate::ir::{Graph, Id, Node, Scope};

impl Pullback<'_> {
    pub fn through_matrix(&mut self, id: Id, op: Matrix, arguments: &[Id], adjoint: &Adjoint) {
        let graph = &mut *self.graph;
        let (a, b, g) = (arguments[0], arguments[arguments.len() - 1], adjoint.value);
        // If the density is finite, an entry that is not finite meets only zeros in `G`. The kernels
        // would still make NaN of those.
        let factor = |graph: &mut Graph, matrix| match self.strong_zeros {
            StrongZeros::Everywhere => finite_entries(graph, matrix),
            StrongZeros::InBranches => matrix,
        };
        let adjoints = match op {
            Matrix::Multiply => {
                let (left, right) = (factor(graph, a), factor(graph, b));
                let at = transpose(graph, left);
                vec![(a, times_transposed(graph, g, right)), (b, apply(graph, op, [at, g]))]
            }
            // For X = A⁻¹B, the adjoints are B̄ = A⁻ᵀG and Ā = -B̄Xᵀ.
            Matrix::Solve | Matrix::SolveLower | Matrix::SolveLowerTransposed => {
                let (system, x) = (factor(graph, a), factor(graph, id));
                let to_b = match op {
                    Matrix::SolveLower => apply(graph, Matrix::SolveLowerTransposed, [system, g]),
                    Matrix::SolveLowerTransposed => apply(graph, Matrix::SolveLower, [system, g]),
                    _ => {
                        let at = transpose(graph, system);
                        apply(graph, op, [at, g])
                    }
                };
                let (left, right) =
                    if op == Matrix::SolveLowerTransposed { (x, to_b) } else { (to_b, x) };
                let product = times_transposed(graph, left, right);
                let to_a = entries(graph, a, |graph, i, j| {
                    let entry = graph.load(product, &[i, j]);
                    let entry = graph.negate(entry);
                    if op == Matrix::Solve { entry } else { lower(graph, i, j, entry) }
                });
                vec![(a, to_a), (b, to_b)]
            }
            Matrix::Cholesky => vec![(a, apply(graph, Matrix::CholeskyAdjoint, [id, g]))],
            Matrix::Determinant => {
                let (inverse, first) = (inverse(graph, a), graph.int(0));
                let weight = graph.load(g, &[first]);
                let to_a = entries(graph, a, |graph, i, j| {
                    let entry = graph.load(inverse, &[j, i]);
                    graph.times(weight, entry)
                });
                vec![(a, to_a)]
            }
            Matrix::Order => Vec::new(),
            Matrix::MultiplyTransposed | Matrix::TransposedMultiply | Matrix::CholeskyAdjoint => {
                unreachable!("these come after all derivatives")
            }
        };
        // A failed operation is all NaN, which must not get out when nothing uses it.
        let mut scopes = adjoint.scopes.clone();
        if adjoint.is_strong {
            let size = graph.sum_of(g, Graph::abs);
            scopes.push(Scope::When(graph.is_nonzero(size)));
        }
        for (argument, array) in adjoints {
            // An adjoint that is made entry by entry is added as it is made.
            let graph = &mut *self.graph;
            let part = graph.as_map(array).cloned().unwrap_or_else(|| graph.copy_of(array, &[]));
            self.seed(argument, part.within(&scopes));
        }
    }
}

pub fn inverse(graph: &mut Graph, a: Id) -> Id {
    let identity = entries(graph, a, |graph, i, j| {
        let is_diagonal = graph.equal(i, j);
        graph.indicator(is_diagonal)
    });
    apply(graph, Matrix::Solve, [a, identity])
}

pub fn apply(graph: &mut Graph, op: Matrix, arguments: [Id; 2]) -> Id {
    graph.add(Node::Matrix(op, arguments.to_vec()))
}

pub fn entries(graph: &mut Graph, like: Id, entry: impl FnOnce(&mut Graph, Id, Id) -> Id) -> Id {
    graph.build_like(like, |graph, at| entry(graph, at[0], at[1]))
}

pub fn lower(graph: &mut Graph, i: Id, j: Id, entry: Id) -> Id {
    let (is_upper, zero) = (graph.less(i, j), graph.real(0.0));
    graph.select(is_upper, zero, entry)
}

pub fn transpose(graph: &mut Graph, a: Id) -> Id {
    let shape = [graph.shape(a)[1], graph.shape(a)[0]];
    graph.build(&shape, |graph, at| graph.load(a, &[at[1], at[0]]))
}

pub fn times_transposed(graph: &mut Graph, a: Id, b: Id) -> Id {
    let bt = transpose(graph, b);
    apply(graph, Matrix::Multiply, [a, bt])
}

/// The matrix with 0 in place of each NaN and infinity.
fn finite_entries(graph: &mut Graph, matrix: Id) -> Id {
    entries(graph, matrix, |graph, i, j| {
        let entry = graph.load(matrix, &[i, j]);
        let is_finite = graph.is_finite(entry);
        graph.masked(is_finite, entry)
    })
}
