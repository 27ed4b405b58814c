//! Makes gathers from matrices, and additions to them, as cheap as those of vectors. `A[g[i], h[i]]`
//! becomes `A[0, g[i] × columns + h[i]]`, which is the same place, and that index is worked out at load.

use crate::ir::{Fill, Graph, Id, Map, Node, Substitution, rewrite};

pub fn flatten_gathers(graph: &mut Graph, roots: &mut [Id]) {
    let mut columns = Map::default();
    rewrite(graph, roots, |graph, old, mut node| {
        let is_stored_once = |array| graph.uses_parameters(array) && graph.free(array).is_empty();
        match &mut node {
            Node::Load(array, at) if is_stored_once(*array) && !graph.may_inline(*array) => {
                let shape = graph.shape(*array).to_vec();
                flatten(graph, &shape, at, &mut columns);
            }
            Node::Collect(sum) if sum.fill == Fill::SUM && is_stored_once(old) => {
                for part in &mut sum.parts {
                    // Iterations that each have a column of their own must be seen to.
                    let outermost = part.counters().next();
                    if part.at.iter().skip(1).all(|&index| Some(index) != outermost) {
                        flatten(graph, &sum.shape, &mut part.at, &mut columns);
                    }
                }
            }
            _ => {}
        }
        graph.add(node)
    });
}

/// `columns` has the index that stands for each gathered one so far.
fn flatten(graph: &mut Graph, shape: &[Id], at: &mut [Id], columns: &mut Map<Id, Id>) {
    let last = at.len().saturating_sub(1);
    let Some(first) = at[..last].iter().position(|&index| is_gathered(graph, index)) else {
        return;
    };
    let zero = graph.int(0);
    let (mut gathered, mut regular, mut stride) = (zero, zero, graph.int(1));
    for (index, &extent) in at.iter_mut().zip(shape).skip(first).rev() {
        let sum = if is_gathered(graph, *index) { &mut gathered } else { &mut regular };
        let term = graph.times(*index, stride);
        *sum = graph.plus(*sum, term);
        (*index, stride) = (zero, graph.times(stride, extent));
    }
    let gathered = *columns.entry(gathered).or_insert_with(|| from_load(graph, gathered));
    at[last] = graph.plus(gathered, regular);
}

/// Whether an index differs by iteration, and comes out of the data.
pub fn is_gathered(graph: &Graph, index: Id) -> bool {
    let moves = |id| !graph.free(id).is_empty();
    let is_load = |id| matches!(graph[id], Node::Load(..));
    !graph.uses_parameters(index) && graph.reachable_where(&[index], moves).into_iter().any(is_load)
}

/// The index as read from a table of data, if its counters are a rectangular nest over what it reads.
fn from_load(graph: &mut Graph, index: Id) -> Id {
    let counters = match *graph.free(index) {
        [counter] if matches!(graph[counter], Node::Counter { .. }) => vec![counter],
        _ => match axes_read(graph, index) {
            Some(counters) => counters,
            None => return index,
        },
    };
    let shape: Vec<Id> = counters.iter().map(|&counter| graph.extent(counter)).collect();
    let table = graph.build(&shape, |graph, at| {
        Substitution::new(counters.iter().copied().zip(at.iter().copied())).apply(graph, index)
    });
    graph.load(table, &counters)
}

/// The indices of some load within `index`, where they are exactly its counters.
fn axes_read(graph: &Graph, index: Id) -> Option<Vec<Id>> {
    let (free, moves) = (graph.free(index), |id| !graph.free(id).is_empty());
    let is_axis = |&id: &Id| matches!(graph[id], Node::Counter { extent, .. } if !moves(extent));
    graph.reachable_where(&[index], moves).into_iter().find_map(|id| match &graph[id] {
        Node::Load(_, at) if at.len() == free.len() && at.iter().all(is_axis) => {
            free.iter().all(|counter| at.contains(counter)).then(|| at.clone())
        }
        _ => None,
    })
}
