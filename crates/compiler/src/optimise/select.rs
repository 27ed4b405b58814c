//! Picks from a row's own small array with selects, where the data gives the index. The array then
//! need not be stored, and the pick is part of a wide loop.

use crate::ir::{Fill, Graph, Id, Kind, Node, rewrite};

const MOST_ELEMENTS: usize = 10;

pub fn pick_by_selects(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| match node {
        Node::Load(array, ref at) if let [index] = at[..] => {
            pick(graph, array, index).unwrap_or_else(|| graph.add(node))
        }
        _ => graph.add(node),
    });
}

fn pick(graph: &mut Graph, array: Id, index: Id) -> Option<Id> {
    let Node::Collect(collect) = &graph[array] else { return None };
    let suits = (collect.kind, collect.fill) == (Kind::Real, Fill::Set)
        && collect.parts.len() <= MOST_ELEMENTS
        && graph.uses_parameters(array)
        && !graph.uses_parameters(index)
        && !graph.free(index).is_empty()
        && graph.uses_only(index, graph.free(array))
        && collect
            .parts
            .iter()
            .all(|part| part.scopes.is_empty() && graph.as_int(part.at[0]).is_some());
    let mut parts = suits.then(|| collect.parts.clone())?.into_iter();
    let first = parts.next()?.value;
    Some(parts.fold(first, |otherwise, part| {
        let is_here = graph.equal(index, part.at[0]);
        graph.select(is_here, part.value, otherwise)
    }))
}
