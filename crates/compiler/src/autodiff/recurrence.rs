//! The derivative of a recurrence, by the adjoint method. A second recurrence runs the other way
//! and finds the adjoint of every state. Given those and the states themselves, the steps are
//! independent of one another, and are differentiated like any other loop.

use super::StrongZeros;
use super::pullback::{Adjoint, Pullback, group_by_scope};
use super::saved::{StepValue, costly_values};
use crate::ir::{
    BindingTime, Fill, Graph, Id, Kind, Node, Part, Recurrence, Scope, Substitution, Track,
};

impl Pullback<'_> {
    pub fn through_recurrence(&mut self, id: Id) {
        let forward = self.graph.recurrence(id).clone();
        let incoming = self.track_adjoints.remove(&id).unwrap_or_default();
        for (scopes, incoming) in group_by_scope(self.graph, id, incoming) {
            let graph = &mut *self.graph;
            let states = forward.tracks.iter().enumerate().map(|(index, track)| {
                let history = graph.add(Node::History(id, index));
                (track.past, graph.stop_gradient(history))
            });
            let mut finished = Substitution::new(states.collect::<Vec<_>>());
            let backward = reverse(graph, self.strong_zeros, &forward, &incoming, &mut finished);
            for (index, track) in forward.tracks.iter().enumerate() {
                let value = self.graph.add(Node::History(backward, index));
                let adjoint = Adjoint { scopes: scopes.clone(), value, is_strong: false };
                let mut parts = track.start.clone();
                for mut step in track.step.clone() {
                    finished.apply_to_part(self.graph, &mut step);
                    parts.push(step.within(&[Scope::Loop(forward.counter)]));
                }
                self.seed_parts(&parts, &adjoint);
            }
            for value in costly_values(self.graph, id) {
                let again = finished.apply(self.graph, value);
                self.repeats.insert(again, StepValue { scan: id, value });
            }
        }
    }
}

fn reverse(
    graph: &mut Graph,
    zeros: StrongZeros,
    forward: &Recurrence,
    incoming: &[(usize, Part)],
    finished: &mut Substitution,
) -> Id {
    let pasts: Vec<Id> = forward.tracks.iter().map(|track| track.past).collect();
    let is_input = |graph: &Graph, id| pasts.contains(&id) || !graph.uses_any(id, &pasts);
    let adjoints = pasts.iter().map(|&past| {
        let shape = graph.shape(past).to_vec();
        graph.bound(Kind::Real, shape, BindingTime::Parameter)
    });
    let adjoints: Vec<Id> = adjoints.collect();

    let mut pullback = Pullback::new(graph, zeros, &is_input);
    for (track, &value) in forward.tracks.iter().zip(&adjoints) {
        pullback.seed_parts(&track.step, &Adjoint { scopes: Vec::new(), value, is_strong: false });
    }
    let mut steps = pullback.run();

    let tracks = pasts.iter().zip(adjoints).enumerate().map(|(index, (state, past))| {
        let mut step = steps.remove(state).unwrap_or_default();
        step.iter_mut().for_each(|part| finished.apply_to_part(graph, part));
        let start =
            incoming.iter().filter(|(track, _)| *track == index).map(|(_, part)| part.clone());
        Track { past, start: start.collect(), step }
    });
    let tracks = tracks.collect();
    let (counter, backward) = (forward.counter, !forward.backward);
    graph.add(Node::Recurrence(Recurrence { counter, backward, fill: Fill::SUM, tracks }))
}
