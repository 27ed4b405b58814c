//! Recognises an inner loop as a product of a data matrix with a vector, which has wide kernels.

use super::uniformity::Uniformity;
use crate::ir::{Binary, Fill, Graph, Id, Kind, Node};
use crate::schedule::{Loop, Order, Statement, Write};

/// `column += matrix × vector`, or if it is transposed, `vector += matrixᵀ × column`.
pub struct Product {
    pub matrix: Id,
    /// An array whose last axis, at `vector_at`, is the vector.
    pub vector: Id,
    pub vector_at: Vec<Id>,
    pub column: Id,
    pub is_transposed: bool,
}

/// The products that do all that the loop does. They may come with a condition on the data: a
/// kernel cannot skip a zero weight, which matters if the matrix is not finite.
pub fn recognise(
    graph: &mut Graph,
    uniformity: &Uniformity,
    repeat: &Loop,
) -> Option<(Vec<Product>, Option<Id>)> {
    let (mut products, mut condition) = (Vec::new(), None);
    for statement in &repeat.body {
        match statement {
            Statement::Compute(_) => {}
            Statement::Write(write) if repeat.order == Order::Any => {
                let product = product(graph, uniformity, repeat.counter, write)?;
                if let Node::Binary(Binary::Scale, ..) = graph[write.value] {
                    let is_finite = is_finite(graph, product.matrix);
                    condition =
                        Some(condition.map_or(is_finite, |earlier| graph.and(earlier, is_finite)));
                }
                products.push(product);
            }
            _ => return None,
        }
    }
    Some((products, condition))
}

fn product(graph: &Graph, uniformity: &Uniformity, counter: Id, write: &Write) -> Option<Product> {
    let Node::Binary(op @ (Binary::Multiply | Binary::Scale), a, b) = graph[write.value] else {
        return None;
    };
    let (entry, other) =
        if uniformity.is_tiled(b) && graph.uses(b, counter) { (b, a) } else { (a, b) };
    let Node::Load(matrix, ref at) = graph[entry] else { return None };
    let is_whole_row = uniformity.is_tiled(entry)
        && at[1..] == [counter]
        && graph.shape(matrix)[1] == graph.extent(counter);
    if !is_whole_row || write.to.fill != Fill::SUM || graph.kind(entry) != Kind::Real {
        return None;
    }
    let is_transposed = !write.at.is_empty();
    let (vector, at, column) = match &graph[other] {
        _ if is_transposed && (op == Binary::Multiply || other == a) => {
            (write.to.array, &write.at, other)
        }
        Node::Load(vector, at) if !is_transposed && op == Binary::Multiply => {
            (*vector, at, write.to.array)
        }
        _ => return None,
    };
    let (&last, vector_at) = at.split_last()?;
    let is_fixed = |&id: &Id| !uniformity.varies(graph, id) && !graph.uses(id, counter);
    let fits = last == counter
        && vector_at.iter().chain([&vector]).all(is_fixed)
        && uniformity.varies(graph, column)
        && !graph.uses(column, counter);
    fits.then(|| Product { matrix, vector, vector_at: vector_at.to_vec(), column, is_transposed })
}

/// A difference `x - x` is 0, or NaN where `x` is not finite.
fn is_finite(graph: &mut Graph, matrix: Id) -> Id {
    let total = graph.sum_of(matrix, |graph, entry| graph.minus(entry, entry));
    graph.is_zero(total)
}
