//! Where each iteration of a loop makes an array and then picks a few of its elements, as with the
//! chances on either side of an observed grade, computes just those elements.

use crate::ir::{
    Affine, Fill, Graph, Id, Input, Kind, Map, Node, Part, Scope, Substitution, rewrite,
};

const MOST_PICKS: usize = 3;
/// Each round takes apart the arrays that the round before has left only picked from.
const MOST_ROUNDS: usize = 4;

pub fn pick_elements(graph: &mut Graph, roots: &mut [Id]) {
    for _ in 0..MOST_ROUNDS {
        let (picked, before) = (picked_arrays(graph, roots), roots.to_vec());
        if !picked.is_empty() {
            rewrite(graph, roots, |graph, old, node| match node {
                Node::Load(array, ref at) if picked.contains_key(&graph.operands(old)[0]) => {
                    element(graph, array, at).unwrap_or_else(|| graph.add(node))
                }
                _ => graph.add(node),
            });
        }
        if roots == before {
            return;
        }
    }
}

/// Each with the number of places at which it is read.
fn picked_arrays(graph: &Graph, roots: &[Id]) -> Map<Id, usize> {
    let is_candidate = |&&array: &&Id| {
        matches!(&graph[array], Node::Collect(set) if set.fill == Fill::Set && set.kind == Kind::Real)
            && !graph.is_scalar(array)
            && !graph.free(array).is_empty()
            && graph.uses_parameters(array)
    };
    let mut picks: Map<Id, usize> = Map::default();
    for user in graph.reachable(roots) {
        for &array in graph.operands(user).iter().filter(is_candidate) {
            let is_pick =
                matches!(graph[user], Node::Load(..)) && graph.uses_only(user, graph.free(array));
            *picks.entry(array).or_default() += if is_pick { 1 } else { MOST_PICKS + 1 };
        }
    }
    picks.retain(|&array, &mut count| {
        let mut sides = graph.shape(array).iter().map(|&extent| graph.as_int(extent));
        let elements = sides.try_fold(1i64, |product, side| product.checked_mul(side?));
        count <= MOST_PICKS && elements.is_none_or(|elements| elements > count as i64)
    });
    picks
}

/// An element of a map, or of a vector that is joined from pieces.
fn element(graph: &mut Graph, array: Id, at: &[Id]) -> Option<Id> {
    if let Some(part) = graph.as_map(array).cloned() {
        let is_safe = graph.reads_safely(array, at) || is_safe_when_empty(graph, &part);
        let mut substitution = Substitution::new(part.at.into_iter().zip(at.iter().copied()));
        return is_safe.then(|| substitution.apply(graph, part.value));
    }
    let (Node::Collect(joined), &[index]) = (graph[array].clone(), at) else { return None };
    let mut chosen = None;
    for part in joined.parts.iter().rev().filter(|_| joined.parts.len() <= MOST_PICKS) {
        let (is_here, value) = match part.scopes[..] {
            [] => (graph.equal(index, part.at[0]), part.value),
            [Scope::Loop(counter)] if is_safe_when_empty(graph, part) => {
                let run = Affine::of(graph, part.at[0]).split(graph, counter);
                let start = run.filter(|&(stride, _)| stride == 1)?.1.build(graph);
                let place = graph.minus(index, start);
                let (inside, length) =
                    (graph.clamp(place, graph.extent(counter)), graph.extent(counter));
                let (has_begun, has_not_ended) =
                    (graph.at_most(start, index), graph.less(place, length));
                let value = Substitution::new([(counter, inside)]).apply(graph, part.value);
                (graph.and(has_begun, has_not_ended), value)
            }
            _ => return None,
        };
        chosen = Some(chosen.map_or(value, |other| graph.select(is_here, value, other)));
    }
    chosen
}

/// Whether a part's value may be computed with its counters at 0, even if their loops never run. So
/// it may where they decide no size, and any index that they move is then 0 or is clamped.
fn is_safe_when_empty(graph: &Graph, part: &Part) -> bool {
    let counters: Vec<Id> = part.counters().collect();
    if counters.iter().all(|&counter| is_positive(graph, graph.extent(counter))) {
        return true;
    }
    let body = graph.reachable_where(&[part.value], |id| graph.uses_any(id, &counters));
    body.into_iter().all(|id| match graph[id].clone() {
        Node::Load(array, at) => at.into_iter().enumerate().all(|(axis, index)| {
            !graph.uses_any(index, &counters)
                || (counters.len() == 1 && counters.contains(&index))
                || graph.unclamped(index, graph.shape(array)[axis]).is_some()
        }),
        Node::Counter { extent, .. } => !graph.uses_any(extent, &counters),
        Node::Recurrence(_) | Node::Ode(_) => false,
        _ => graph.is_scalar(id),
    })
}

fn is_positive(graph: &Graph, extent: Id) -> bool {
    let is_dimension = |id| matches!(graph[id], Node::Input { input: Input::Dimension(_), .. });
    let Affine { terms, constant } = Affine::of(graph, graph.unfloored(extent));
    constant > 0 && terms.iter().all(|(&id, &coefficient)| is_dimension(id) && coefficient > 0)
}
