//! Finds the logarithms that a loop only adds up, so that one can serve for several rows.

use super::uniformity::Uniformity;
use crate::ir::{Binary, Fill, Graph, Id, Node, Set, Unary};
use crate::schedule::Statement;

/// The values that are needed row by row. Of the rest, nothing matters but their sum over the rows.
pub fn needed_by_row(graph: &Graph, uniformity: &Uniformity, body: &[Statement]) -> Set<Id> {
    let mut by_row = Set::default();
    mark(graph, uniformity, body, &mut by_row);
    by_row
}

/// Users come later, so going backward settles them first.
fn mark(graph: &Graph, uniformity: &Uniformity, body: &[Statement], by_row: &mut Set<Id>) {
    for statement in body.iter().rev() {
        let only_adds = match *statement {
            Statement::Write(ref write) if uniformity.varies(graph, write.to.array) => {
                write.to.fill == Fill::SUM
                    && write.at.is_empty()
                    && !by_row.contains(&write.to.array)
            }
            Statement::Write(ref write) => {
                write.to.fill == Fill::SUM && !uniformity.any_varies(graph, &write.at)
            }
            Statement::Compute(id) => {
                let adds = matches!(
                    graph[id],
                    Node::Binary(Binary::Add | Binary::Subtract, ..)
                        | Node::Unary(Unary::Negate, _)
                );
                adds && !by_row.contains(&id)
            }
            Statement::Loop(ref inner) => {
                mark(graph, uniformity, &inner.body, by_row);
                true
            }
            Statement::When { condition, ref body } if !uniformity.varies(graph, condition) => {
                mark(graph, uniformity, body, by_row);
                true
            }
            _ => false,
        };
        if !only_adds {
            by_row.extend(statement.walk().flat_map(|inner| inner.reads(graph)));
        }
    }
}
