//! Has a matrix product read a transposed factor where it lies, instead of from a copy.

use forge_runtime::kernels::Matrix;

use crate::ir::{Graph, Id, Node, rewrite};

pub fn absorb(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| {
        let Node::Matrix(Matrix::Multiply, ref factors) = node else { return graph.add(node) };
        let (a, b) = (factors[0], factors[1]);
        graph.add(match (untransposed(graph, a), untransposed(graph, b)) {
            (Some(a), _) => Node::Matrix(Matrix::TransposedMultiply, vec![a, b]),
            (_, Some(b)) => Node::Matrix(Matrix::MultiplyTransposed, vec![a, b]),
            _ => node,
        })
    });
}

/// The matrix that `copy` is the transpose of. Data is better transposed once, at load.
fn untransposed(graph: &Graph, copy: Id) -> Option<Id> {
    let part = graph.as_map(copy).filter(|_| graph.uses_parameters(copy))?;
    let Node::Load(source, ref at) = graph[part.value] else { return None };
    let is_transpose = at.iter().eq(part.at.iter().rev())
        && graph.shape(source).iter().eq(graph.shape(copy).iter().rev())
        && !graph.uses_any(source, at);
    is_transpose.then_some(source)
}
