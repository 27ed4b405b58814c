//! Shortens the critical path of a scan's derivative, in which each step waits for the one before.

use crate::ir::{Binary, Fill, Graph, Id, Map, Node, Recurrence, Substitution, rewrite};

fn recurrences(graph: &Graph, roots: &[Id]) -> Vec<(Id, Recurrence)> {
    let found = graph.reachable(roots).into_iter().filter_map(|id| match &graph[id] {
        Node::Recurrence(recurrence) => Some((id, recurrence.clone())),
        _ => None,
    });
    found.collect()
}

/// Where the derivative recomputes a step from the stored states, reads the next state instead.
pub fn reuse_states(graph: &mut Graph, roots: &mut [Id]) {
    let mut kept: Map<Id, Id> = Map::default();
    for (id, Recurrence { fill, tracks, .. }) in recurrences(graph, roots) {
        let pasts: Vec<Id> = tracks.iter().map(|track| track.past).collect();
        let histories = graph.histories(id);
        let mut finished = Substitution::new(pasts.iter().copied().zip(histories.clone()));
        for (track, history) in tracks.iter().zip(histories) {
            if let [step] = &track.step[..]
                && fill == Fill::Set
                && step.scopes.is_empty()
                && graph.uses_any(step.value, &pasts)
                && matches!(graph[step.value], Node::Unary(..) | Node::Binary(..))
            {
                let again = finished.apply(graph, step.value);
                kept.insert(again, graph.load(history, &step.at));
            }
        }
    }
    if !kept.is_empty() {
        rewrite(graph, roots, |graph, old, node| {
            kept.get(&old).copied().unwrap_or_else(|| graph.add(node))
        });
    }
}

/// Turns `(adjoint × a) × b` into `adjoint × (a × b)`, whose second factor waits for no step.
pub fn gather_partials(graph: &mut Graph, roots: &mut [Id]) {
    let backward = recurrences(graph, roots).into_iter().filter(|(_, scan)| scan.backward);
    let adjoints: Vec<Id> =
        backward.flat_map(|(_, scan)| scan.tracks).map(|track| track.past).collect();
    if adjoints.is_empty() {
        return;
    }
    let users = super::count_users(graph, roots);
    let split = |graph: &Graph, node: &Node| match *node {
        Node::Binary(Binary::Multiply, a, b) => {
            match [a, b].map(|x| graph.uses_any(x, &adjoints)) {
                [true, false] => Some((a, b)),
                [false, true] => Some((b, a)),
                _ => None,
            }
        }
        _ => None,
    };
    rewrite(graph, roots, |graph, old, node| {
        if split(graph, &graph[old]).is_some_and(|(inner, _)| users[&inner] == 1)
            && let Some((inner, b)) = split(graph, &node)
            && let Some((adjoint, a)) = split(graph, &graph[inner])
            && [a, b].iter().all(|&factor| graph.uses_only(factor, graph.free(adjoint)))
        {
            let factor = graph.times(a, b);
            return graph.times(adjoint, factor);
        }
        graph.add(node)
    });
}
