//! Derivatives of whole-matrix operations, by matrix calculus. `G` is the result's adjoint.

use forge_runtime::kernels::Matrix;

use super::StrongZeros;
use super::pullback::{Adjoint, Pullback};
use crate::ir::{Graph, Id, Node, Part, Scope};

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
            Matrix::Cholesky => vec![(a, of_cholesky(graph, id, g))],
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
        };
        // A failed operation is all NaN, which must not get out when nothing uses it.
        let size = graph.sum_of(g, Graph::abs);
        let is_used = graph.is_nonzero(size);
        let scopes = [&adjoint.scopes[..], &[Scope::When(is_used)]].concat();
        for (argument, array) in adjoints {
            let shape = self.graph.shape(argument).to_vec();
            let at = self.graph.counters(&shape);
            let value = self.graph.load(array, &at);
            self.seed(argument, Part { scopes: Scope::loops(&at), at, value }.within(&scopes));
        }
    }
}

/// With A = LLᵀ and Φ the lower triangle with half the diagonal, dL = L Φ(L⁻¹ dA L⁻ᵀ). So the
/// adjoint of A is L⁻ᵀ Φ(LᵀG) L⁻¹, made symmetric.
fn of_cholesky(graph: &mut Graph, l: Id, g: Id) -> Id {
    let lt = transpose(graph, l);
    let g = entries(graph, l, |graph, i, j| {
        let entry = graph.load(g, &[i, j]);
        lower(graph, i, j, entry)
    });
    let product = apply(graph, Matrix::Multiply, [lt, g]);
    let symmetric = entries(graph, l, |graph, i, j| {
        let (is_upper, half) = (graph.less(i, j), graph.real(0.5));
        let (own, mirrored) = (graph.load(product, &[i, j]), graph.load(product, &[j, i]));
        let entry = graph.select(is_upper, mirrored, own);
        graph.times(entry, half)
    });
    let once = apply(graph, Matrix::SolveLowerTransposed, [l, symmetric]);
    let once = transpose(graph, once);
    apply(graph, Matrix::SolveLowerTransposed, [l, once])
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
