//! Splits an array along the axes on which it is only written and read at known indices. Each
//! particle's features then are an array of their own, which depends on that particle alone.

use crate::ir::{Graph, Id, Node, Part, rewrite};

pub fn slice(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| match &node {
        Node::Load(array, at) => {
            load_from_slice(graph, *array, at).unwrap_or_else(|| graph.add(node))
        }
        _ => graph.add(node),
    });
}

fn load_from_slice(graph: &mut Graph, array: Id, at: &[Id]) -> Option<Id> {
    let Node::Collect(collect) = graph[array].clone() else { return None };
    let is_fixed = |axis: usize| {
        let mut indices = collect.parts.iter().map(|part| part.at[axis]).chain([at[axis]]);
        indices.all(|index| graph.as_int(index).is_some())
    };
    let (fixed, left): (Vec<usize>, Vec<usize>) = (0..at.len()).partition(|&axis| is_fixed(axis));
    if fixed.is_empty() {
        return None;
    }
    let keep = |all: &[Id]| left.iter().map(|&axis| all[axis]).collect::<Vec<_>>();
    let here = collect.parts.iter().filter(|part| fixed.iter().all(|&k| part.at[k] == at[k]));
    let parts = here.map(|part| Part { at: keep(&part.at), ..part.clone() }).collect();
    let slice = graph.collect(collect.kind, &keep(&collect.shape), collect.fill, parts);
    Some(graph.load(slice, &keep(at)))
}
