//! Unrolls short loops and scans of known length, so that small arrays become scalars.

use super::product::inputs_of;
use crate::ir::{Fill, Graph, Id, Map, Node, Part, Recurrence, Substitution, rewrite};

pub const LONGEST: i64 = 8;
/// The most nodes that unrolling one part or scan may make.
const BUDGET: i64 = 600;
/// The same for a walker model, where unrolling shows which values depend on which particle.
const WALKER_BUDGET: i64 = 4_000;
/// The most nodes that unrolling may add to a whole program.
const MOST_GROWTH: usize = 20_000;
/// The most nodes that it may leave one walker's log|ψ| with, since the Laplacian multiplies them.
const MOST_FOR_A_WALKER: usize = 5_000;

#[derive(Clone, Copy)]
struct Limits {
    longest: i64,
    budget: i64,
}

pub fn unroll(graph: &mut Graph, roots: &mut [Id]) {
    let most = graph.reachable(roots).len() + MOST_GROWTH;
    unroll_up_to(graph, roots, BUDGET, most);
}

pub fn unroll_particles(graph: &mut Graph, roots: &mut [Id]) {
    let most = graph.reachable(roots).len().max(MOST_FOR_A_WALKER);
    unroll_up_to(graph, roots, WALKER_BUDGET, most);
}

/// Takes only shorter and shorter loops, until the program has no more than `most` nodes.
fn unroll_up_to(graph: &mut Graph, roots: &mut [Id], budget: i64, most: usize) {
    for longest in [LONGEST, 4, 3, 1] {
        let mut unrolled = roots.to_vec();
        unroll_within(graph, &mut unrolled, Limits { longest, budget });
        if graph.reachable(&unrolled).len() <= most {
            return roots.copy_from_slice(&unrolled);
        }
    }
}

fn unroll_within(graph: &mut Graph, roots: &mut [Id], limits: Limits) {
    let mut histories: Map<Id, Option<Vec<Id>>> = Map::default();
    rewrite(graph, roots, |graph, _, mut node| {
        if let Node::History(scan, track) = node
            && let Some(arrays) =
                histories.entry(scan).or_insert_with(|| unroll_scan(graph, scan, limits))
        {
            return arrays[track];
        }
        let mut unroller = Unroller { graph, limits, copies: Map::default() };
        for parts in node.parts_mut() {
            for part in std::mem::take(parts) {
                unroller.expand(part, parts);
            }
        }
        graph.add(node)
    });
}

pub(super) fn short_length(graph: &Graph, counter: Id) -> Option<i64> {
    graph.as_int(graph.extent(counter)).filter(|&length| length <= LONGEST)
}

impl Limits {
    fn length(self, graph: &Graph, counter: Id) -> Option<i64> {
        short_length(graph, counter).filter(|&length| length <= self.longest)
    }
}

/// How many of the nodes under `ids` are made anew when `variables` are replaced.
fn copied_nodes(graph: &Graph, ids: impl Iterator<Item = Id>, variables: &[Id]) -> i64 {
    let body = graph.reachable_where(&Vec::from_iter(ids), |id| !graph.free(id).is_empty());
    body.into_iter().filter(|&id| graph.uses_any(id, variables)).count() as i64
}

/// The history of each state, if the scan is short and its states have become scalars.
/// It takes a scan as lowering makes it, whose step writes the next row.
fn unroll_scan(graph: &mut Graph, id: Id, limits: Limits) -> Option<Vec<Id>> {
    let scan = graph.recurrence(id).clone();
    let Recurrence { counter, ref tracks, .. } = scan;
    let length = limits.length(graph, counter)?;
    let parts = || tracks.iter().flat_map(|track| track.start.iter().chain(&track.step));
    let variables: Vec<Id> = scan.variables().collect();
    if parts().any(|part| !part.scopes.is_empty())
        || reads_earlier_rows(graph, id)
        || length * copied_nodes(graph, parts().flat_map(Part::operands), &variables)
            > limits.budget
    {
        return None;
    }
    let mut rows: Vec<Vec<Part>> = tracks.iter().map(|track| track.start.clone()).collect();
    let mut written = rows.clone();
    for step in 0..length {
        let mut pairs = vec![(counter, graph.int(step))];
        for (track, row) in tracks.iter().zip(&rows) {
            pairs.push((track.past, in_every_row(graph, track.past, row)));
        }
        let mut substitution = Substitution::new(pairs);
        for ((track, row), written) in tracks.iter().zip(&mut rows).zip(&mut written) {
            row.clone_from(&track.step);
            row.iter_mut().for_each(|part| substitution.apply_to_part(graph, part));
            written.extend_from_slice(row);
        }
    }
    let histories = tracks.iter().zip(written);
    Some(histories.map(|(track, parts)| graph.collect_like(track.past, Fill::Set, parts)).collect())
}

fn reads_earlier_rows(graph: &Graph, id: Id) -> bool {
    let scan = graph.recurrence(id);
    let pasts: Vec<Id> = scan.tracks.iter().map(|track| track.past).collect();
    let step = graph.reachable_where(graph.operands(id), |id| graph.uses_any(id, &pasts));
    step.into_iter().any(|id| {
        matches!(&graph[id], Node::Load(array, at) if pasts.contains(array) && at[0] != scan.counter)
    })
}

/// An array like `past` that repeats the one row which `row` writes.
fn in_every_row(graph: &mut Graph, past: Id, row: &[Part]) -> Id {
    let shape = graph.shape(past).to_vec();
    let parts = row.iter().map(|part| Part { at: part.at[1..].to_vec(), ..part.clone() });
    let state = graph.collect(graph.kind(past), &shape[1..], Fill::Set, parts.collect());
    graph.build(&shape, |graph, at| graph.load(state, &at[1..]))
}

struct Unroller<'g> {
    graph: &'g mut Graph,
    limits: Limits,
    /// By counter and iteration, so that parts which shared a loop go on sharing their work.
    copies: Map<(Id, i64), Substitution>,
}

impl Unroller<'_> {
    fn fits(&self, part: &Part, counters: &[Id]) -> bool {
        let size = copied_nodes(self.graph, part.operands(), counters);
        let lengths =
            counters.iter().filter_map(|&counter| self.limits.length(self.graph, counter));
        lengths.fold(size, i64::saturating_mul) <= self.limits.budget
    }

    fn expand(&mut self, mut part: Part, out: &mut Vec<Part>) {
        if inputs_of(self.graph, &part).is_some() {
            return out.push(part);
        }
        let short: Vec<Id> = part
            .counters()
            .filter(|&counter| self.limits.length(self.graph, counter).is_some())
            .collect();
        let Some(first) = (0..short.len()).find(|&first| self.fits(&part, &short[first..])) else {
            return out.push(part);
        };
        let counter = short[first];
        let depth =
            part.scopes.iter().position(|scope| scope.id() == counter).expect("one of its own");
        let outer: Vec<_> = part.scopes.drain(..=depth).take(depth).collect();
        for iteration in 0..self.limits.length(self.graph, counter).unwrap_or(0) {
            let index = self.graph.int(iteration);
            let copy = self.copies.entry((counter, iteration));
            let mut part = part.clone();
            copy.or_insert_with(|| Substitution::new([(counter, index)]))
                .apply_to_part(self.graph, &mut part);
            if first == 0 {
                self.expand(part.within(&outer), out);
            } else {
                // The loops further out were found too long, and a smaller body must not change that.
                let mut inner = Vec::new();
                self.expand(part, &mut inner);
                out.extend(inner.iter().map(|part| part.within(&outer)));
            }
        }
    }
}
