//! Finds the logarithms that a loop only adds up, so that one can serve for several rows.

use forge_runtime::kernels::Function;

use super::variation::Variation;
use crate::ir::{Binary, Fill, Graph, Id, Node, Set, Unary};
use crate::schedule::{Statement, walk};

/// The `log1p`s of which nothing matters but their sum over the rows.
pub fn logarithms(graph: &Graph, variation: &Variation, body: &[Statement]) -> Set<Id> {
    // What is needed row by row. Users come later, so going backward settles them first.
    let (mut by_row, mut summed) = (Set::default(), Set::default());
    for statement in body.iter().rev() {
        let only_adds = match *statement {
            Statement::Write(ref write) => {
                write.to.fill == Fill::SUM
                    && write.at.is_empty()
                    && !variation.varies(graph, write.to.array)
            }
            Statement::Compute(id) if !by_row.contains(&id) => {
                if let Node::Unary(Unary::Function(Function::Log1p), _) = graph[id] {
                    summed.insert(id);
                }
                matches!(
                    graph[id],
                    Node::Binary(Binary::Add | Binary::Subtract, ..)
                        | Node::Unary(Unary::Negate, _)
                )
            }
            _ => false,
        };
        if !only_adds {
            by_row
                .extend(walk(std::slice::from_ref(statement)).flat_map(|inner| inner.reads(graph)));
        }
    }
    // A branch may compute the same node for itself, and would then need it by row.
    for statement in body.iter().flat_map(|statement| walk(statement.body())) {
        if let Statement::Compute(id) = statement {
            summed.remove(id);
        }
    }
    summed
}
