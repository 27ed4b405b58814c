//! Where each iteration of a loop makes an array and then picks a few of its elements, as with the
//! chances on either side of an observed grade, computes just those elements.

use crate::ir::{Graph, Id, Kind, Map, Node, Substitution, rewrite};

const MOST_PICKS: usize = 3;

pub fn pick_elements(graph: &mut Graph, roots: &mut [Id]) {
    // `None` where something needs more than single elements.
    let mut picks: Map<Id, Option<usize>> = Map::default();
    for user in graph.reachable(roots) {
        for &array in graph.operands(user).iter().filter(|&&id| graph.as_map(id).is_some()) {
            let is_pick =
                matches!(graph[user], Node::Load(..)) && graph.uses_only(user, graph.free(array));
            let count = picks.entry(array).or_insert(Some(0));
            *count = count.filter(|_| is_pick).map(|count| count + 1);
        }
    }
    picks.retain(|&array, count| count.is_some_and(|count| pays(graph, array, count)));
    if picks.is_empty() {
        return;
    }
    rewrite(graph, roots, |graph, old, node| {
        if let Node::Load(array, ref at) = node
            && picks.contains_key(&graph.operands(old)[0])
            && let Some(part) = graph.as_map(array).cloned()
            && (graph.reads_safely(array, at) || is_safe_when_empty(graph, &part.at, part.value))
        {
            let pairs = part.at.into_iter().zip(at.iter().copied());
            return Substitution::new(pairs).apply(graph, part.value);
        }
        graph.add(node)
    });
}

fn pays(graph: &Graph, array: Id, picks: usize) -> bool {
    let mut sides = graph.shape(array).iter().map(|&extent| graph.as_int(extent));
    let elements = sides.try_fold(1i64, |product, side| product.checked_mul(side?));
    !graph.free(array).is_empty()
        && graph.kind(array) == Kind::Real
        && graph.uses_parameters(array)
        && picks <= MOST_PICKS
        && elements.is_none_or(|elements| elements > picks as i64)
}

/// Whether a map's element may be computed with its counters at 0 even if their axes are empty. So it
/// may where they decide no size, and index only axes that are then empty too.
fn is_safe_when_empty(graph: &Graph, counters: &[Id], element: Id) -> bool {
    let moves = |id| graph.uses_any(id, counters);
    graph.reachable_where(&[element], moves).into_iter().all(|id| match &graph[id] {
        Node::Load(array, at) => at.iter().zip(graph.shape(*array)).all(|(&index, &extent)| {
            !moves(index) || (counters.contains(&index) && graph.extent(index) == extent)
        }),
        &Node::Counter { extent, .. } => !moves(extent),
        Node::Recurrence(_) | Node::Ode(_) => false,
        _ => graph.is_scalar(id),
    })
}
