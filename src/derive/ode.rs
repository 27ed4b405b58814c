//! The derivative of an ODE's solution, by forward sensitivities.
//!
//! For each input θ, S = ∂y/∂θ obeys dS/dt = (∂f/∂y) S + ∂f/∂θ. These equations are solved along
//! with y, under the same error control. The solution then carries them as stated derivatives.

use super::Caution;
use super::pullback::Pullback;
use crate::ir::{Fill, Graph, Id, Kind, Node, Ode, Part, Scope, Stage, Substitution, rewrite};

pub fn with_sensitivities(graph: &mut Graph, root: Id) -> Id {
    let is_ode = |id: &Id| matches!(graph[*id], Node::Ode(_));
    if !graph.reachable(&[root]).iter().any(is_ode) {
        return root;
    }
    let mut roots = [root];
    rewrite(graph, &mut roots, |graph, _, node| {
        let id = graph.add(node);
        match graph[id].clone() {
            Node::Ode(ode) if graph.stage(id) == Stage::Parameter => linearise(graph, id, &ode),
            _ => id,
        }
    });
    roots[0]
}

/// Where things lie in the enlarged state: `y`, then one copy of its size for each input.
struct Layout {
    size: Id,
}

impl Layout {
    fn sensitivity(&self, graph: &mut Graph, input: Id, component: Id) -> Id {
        let copy = graph.offset(input, 1);
        let start = graph.times(copy, self.size);
        graph.plus(start, component)
    }
}

fn linearise(graph: &mut Graph, id: Id, ode: &Ode) -> Id {
    let size = graph.shape(ode.state)[0];
    let layout = Layout { size };

    // Row `component` of the slope's Jacobians, in the state and in all that it takes from outside.
    let outer = graph.free(id).to_vec();
    let is_input = |graph: &Graph, id| id == ode.state || graph.uses_only(id, &outer);
    let (component, one) = (graph.counter(size), graph.real(1.0));
    let mut pullback = Pullback::new(graph, Caution::Always, &is_input);
    pullback.seed(ode.slope, Part { scopes: Vec::new(), at: vec![component], value: one });
    let mut jacobians = pullback.run();
    let each_component = vec![Scope::Loop(component)];
    jacobians.values_mut().flatten().for_each(|part| *part = part.within(&each_component));
    let in_state = jacobians.remove(&ode.state).unwrap_or_default();

    let start = moved_start(graph, ode);
    let mut inputs: Vec<Id> = jacobians.keys().copied().collect();
    let start_moves = graph.stage(start) == Stage::Parameter;
    if start_moves {
        inputs.insert(0, start);
    }
    let joined = graph.join(&inputs);
    let count = graph.shape(joined)[0];

    let zero = graph.int(0);
    let length = layout.sensitivity(graph, count, zero);
    let state = graph.bound(Kind::Real, vec![length], Stage::Parameter);
    let slope = graph.load(ode.slope, &[component]);
    let mut slopes =
        vec![Part { scopes: each_component.clone(), at: vec![component], value: slope }];
    for Part { mut scopes, at, value } in in_state {
        let input = graph.counter(count);
        let source = layout.sensitivity(graph, input, at[0]);
        let sensitivity = graph.load(state, &[source]);
        scopes.push(Scope::Loop(input));
        let at = vec![layout.sensitivity(graph, input, component)];
        slopes.push(Part { scopes, at, value: graph.scale(sensitivity, value) });
    }
    let mut first = if start_moves { size } else { zero };
    for (input, parts) in jacobians {
        let shape = graph.shape(input).to_vec();
        for part in parts {
            let position = graph.flatten(&shape, &part.at);
            let input = graph.plus(first, position);
            slopes.push(Part { at: vec![layout.sensitivity(graph, input, component)], ..part });
        }
        let elements = graph.elements(&shape);
        first = graph.plus(first, elements);
    }
    let slope = graph.collect(Kind::Real, &[length], Fill::SUM, slopes);
    let y = graph.build(&[size], |graph, at| graph.load(state, at));
    let slope = Substitution::new([(ode.state, y)]).apply(graph, slope);

    let value = graph.load(ode.start, &[component]);
    let mut starts = vec![Part { scopes: each_component.clone(), at: vec![component], value }];
    if start_moves {
        let at = vec![layout.sensitivity(graph, component, component)];
        starts.push(Part { scopes: each_component, at, value: one });
    }
    let start = graph.collect(Kind::Real, &[length], Fill::SUM, starts);
    let solution = graph.add(Node::Ode(Ode { state, slope, start, ..ode.clone() }));
    let solution = graph.frozen(solution);
    with_derivatives(graph, ode, solution, joined, &layout)
}

fn slope_at(graph: &mut Graph, ode: &Ode, time: Id, state: Id, component: Id) -> Id {
    let slope = Substitution::new([(ode.time, time), (ode.state, state)]).apply(graph, ode.slope);
    graph.load(slope, &[component])
}

/// The start, moving against the slope as the start time does.
fn moved_start(graph: &mut Graph, ode: &Ode) -> Id {
    if graph.stage(ode.start_time) < Stage::Parameter {
        return ode.start;
    }
    let shape = graph.shape(ode.start).to_vec();
    graph.build(&shape, |graph, at| {
        let slope = slope_at(graph, ode, ode.start_time, ode.start, at[0]);
        let value = graph.load(ode.start, at);
        let partials = vec![(value, graph.real(1.0)), (ode.start_time, graph.negate(slope))];
        graph.add(Node::Derived { value, partials })
    })
}

/// The first columns of `solution`, plus zeros that have its derivatives in `inputs` and the times.
fn with_derivatives(graph: &mut Graph, ode: &Ode, solution: Id, inputs: Id, layout: &Layout) -> Id {
    let shape = [graph.shape(ode.times)[0], layout.size];
    graph.build(&shape, |graph, at| {
        let (row, component, zero) = (at[0], at[1], graph.real(0.0));
        let input = graph.counter(graph.shape(inputs)[0]);
        let column = layout.sensitivity(graph, input, component);
        let partials = vec![(graph.load(inputs, &[input]), graph.load(solution, &[row, column]))];
        let marker = graph.add(Node::Derived { value: zero, partials });
        let in_inputs = graph.sum(vec![Scope::Loop(input)], marker);

        let time = graph.load(ode.times, &[row]);
        let state = graph.build(&[layout.size], |graph, at| graph.load(solution, &[row, at[0]]));
        let partials = vec![(time, slope_at(graph, ode, time, state, component))];
        let in_time = graph.add(Node::Derived { value: zero, partials });

        let (value, markers) = (graph.load(solution, at), graph.plus(in_inputs, in_time));
        graph.plus(value, markers)
    })
}
