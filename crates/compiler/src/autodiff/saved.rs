//! Has a scan keep the costly values of each step, where its derivative would compute them again.

use crate::ir::{
    BindingTime, Fill, Graph, Id, Map, Node, Part, Recurrence, Scope, Set, Track, rewrite,
};

/// A scalar in the step of a scan.
#[derive(Clone, Copy)]
pub struct StepValue {
    pub scan: Id,
    pub value: Id,
}

/// The costly scalars that every step computes from the state.
pub fn costly_values(graph: &Graph, id: Id) -> Vec<Id> {
    let scan = graph.recurrence(id);
    let pasts: Vec<Id> = scan.tracks.iter().map(|track| track.past).collect();
    let variables: Vec<Id> = scan.variables().chain(graph.free(id).iter().copied()).collect();
    let unconditional = |parts: &[Part]| -> Vec<Id> {
        let is_loop = |scope: &Scope| scope.counter().is_some();
        parts.iter().filter(|part| part.scopes.iter().all(is_loop)).map(|part| part.value).collect()
    };
    let mut stack: Vec<Id> =
        scan.tracks.iter().flat_map(|track| unconditional(&track.step)).collect();
    let (mut seen, mut found) = (Set::default(), Vec::new());
    while let Some(id) = stack.pop() {
        if !graph.uses_any(id, &pasts) || !seen.insert(id) {
            continue;
        }
        match &graph[id] {
            Node::Collect(collect) => stack.extend(unconditional(&collect.parts)),
            Node::Recurrence(_) | Node::Ode(_) => continue,
            _ => stack.extend(graph.operands(id)),
        }
        if graph[id].is_costly() && graph.is_scalar(id) && graph.uses_only(id, &variables) {
            found.push(id);
        }
    }
    if scan.fill == Fill::Set { found } else { Vec::new() }
}

/// `repeats` has each node that computes a step's value again. They become loads from new tracks,
/// which have no derivatives, so nothing may be differentiated afterwards.
pub fn save(graph: &mut Graph, roots: &mut [Id], repeats: &Map<Id, StepValue>) {
    if repeats.is_empty() {
        return;
    }
    let rest = graph.reachable_where(roots, |id| !repeats.contains_key(&id));
    let used: Set<Id> = rest.iter().flat_map(|&id| graph.operands(id)).copied().collect();
    let mut saved: Vec<Id> = repeats.keys().copied().filter(|id| used.contains(id)).collect();
    saved.sort_unstable();
    let (mut new, mut reads) = (Map::<Id, Id>::default(), Map::<Id, Id>::default());
    rewrite(graph, roots, |graph, old, node| {
        let id = match node {
            Node::Recurrence(mut scan) => {
                let own = || saved.iter().filter(|id| repeats[id].scan == old);
                let (first, counter) = (scan.tracks.len(), scan.counter);
                own().for_each(|id| add_track(graph, &mut scan, new[&repeats[id].value]));
                let scan = graph.add(Node::Recurrence(scan));
                for (&id, &history) in own().zip(&graph.histories(scan)[first..]) {
                    reads.insert(id, graph.load(history, &[counter]));
                }
                scan
            }
            _ => reads.get(&old).copied().unwrap_or_else(|| graph.add(node)),
        };
        new.insert(old, id);
        id
    });
}

fn add_track(graph: &mut Graph, scan: &mut Recurrence, value: Id) {
    let shape = vec![graph.extent(scan.counter)];
    let past = graph.bound(graph.kind(value), shape, BindingTime::Parameter);
    let step = Part { scopes: Vec::new(), at: vec![scan.counter], value };
    scan.tracks.push(Track { past, start: Vec::new(), step: vec![step] });
}
