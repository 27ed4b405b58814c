//! The derivative of an ODE's solution, by forward sensitivities.
//!
//! For each input θ, S = ∂y/∂θ obeys dS/dt = (∂f/∂y) S + ∂f/∂θ. These equations are solved along
//! with y, under the same error control. The solution then carries them as custom derivatives.
//! Where f jumps, so does S, by an amount that the solver finds from the gradient of the switch.

use std::collections::BTreeMap;

use forge_runtime::kernels::ode::{Query, SWITCH_WORDS};

use super::StrongZeros;
use super::pullback::Pullback;
use crate::ir::{
    Binary, BindingTime, Fill, Graph, Id, Kind, Node, Ode, Part, Scope, Substitution, Unary,
    rewrite,
};

pub fn with_sensitivities(graph: &mut Graph, root: Id) -> Id {
    let is_ode = |id: &Id| matches!(graph[*id], Node::Ode(_));
    if !graph.reachable(&[root]).iter().any(is_ode) {
        return root;
    }
    let mut roots = [root];
    rewrite(graph, &mut roots, |graph, _, node| {
        let id = graph.add(node);
        match graph[id].clone() {
            Node::Ode(ode) if graph.uses_parameters(id) => linearise(graph, id, &ode),
            _ => id,
        }
    });
    roots[0]
}

/// Where a sensitivity lies in the augmented state: `y`, then one copy of its size for each input.
fn place_of(graph: &mut Graph, ode: &Ode, input: Id, component: Id) -> Id {
    let copy = graph.offset(input, 1);
    let start = graph.times(copy, graph.shape(ode.state)[0]);
    graph.plus(start, component)
}

fn linearise(graph: &mut Graph, id: Id, ode: &Ode) -> Id {
    let size = graph.shape(ode.state)[0];

    // Row `component` of the slope's Jacobians, in the state and in all that it takes from outside.
    let outer = graph.free(id).to_vec();
    let is_input = |graph: &Graph, id| id == ode.state || graph.uses_only(id, &outer);
    let (component, one) = (graph.counter(size), graph.real(1.0));
    let slope = with_flat_roots(graph, ode);
    let mut pullback = Pullback::new(graph, StrongZeros::Everywhere, &is_input);
    pullback.seed(slope, Part { scopes: Vec::new(), at: vec![component], value: one });
    let mut jacobians = pullback.run();
    let each_component = vec![Scope::Loop(component)];
    jacobians.values_mut().flatten().for_each(|part| *part = part.within(&each_component));
    let in_state = jacobians.remove(&ode.state).unwrap_or_default();

    // An input may matter through a switch alone, as a lag does.
    let mut in_switch = switch_partials(graph, ode, &outer);
    for &input in in_switch.keys().filter(|input| !ode.variables().contains(input)) {
        jacobians.entry(input).or_default();
    }

    let start = moved_start(graph, ode);
    let mut inputs: Vec<Id> = jacobians.keys().copied().collect();
    let start_moves = graph.uses_parameters(start);
    if start_moves {
        inputs.insert(0, start);
    }
    let joined = graph.join(&inputs);
    let count = graph.shape(joined)[0];

    let zero = graph.int(0);
    let length = place_of(graph, ode, count, zero);
    let state = graph.bound(Kind::Real, vec![length], BindingTime::Parameter);
    let slope = graph.load(ode.slope, &[component]);
    let mut slopes =
        vec![Part { scopes: each_component.clone(), at: vec![component], value: slope }];
    for Part { mut scopes, at, value } in in_state {
        let input = graph.counter(count);
        let source = place_of(graph, ode, input, at[0]);
        let sensitivity = graph.load(state, &[source]);
        scopes.push(Scope::Loop(input));
        let at = vec![place_of(graph, ode, input, component)];
        slopes.push(Part { scopes, at, value: graph.scale(sensitivity, value) });
    }
    let mut first = if start_moves { size } else { zero };
    let (after_time, after_state) = (graph.int(1), graph.offset(size, 1));
    let mut gradient = Vec::new();
    let mut place_in_gradient = |graph: &mut Graph, of: Id, first: Id| {
        let shape = graph.shape(of).to_vec();
        for part in in_switch.remove(&of).unwrap_or_default() {
            let position = graph.flatten(&shape, &part.at);
            gradient.push(Part { at: vec![graph.plus(first, position)], ..part });
        }
    };
    place_in_gradient(graph, ode.time, zero);
    place_in_gradient(graph, ode.state, after_time);
    for (input, parts) in jacobians {
        let shape = graph.shape(input).to_vec();
        for part in parts {
            let position = graph.flatten(&shape, &part.at);
            let input = graph.plus(first, position);
            slopes.push(Part { at: vec![place_of(graph, ode, input, component)], ..part });
        }
        let place = graph.plus(after_state, first);
        place_in_gradient(graph, input, place);
        let elements = graph.elements(&shape);
        first = graph.plus(first, elements);
    }
    let slope = graph.collect(Kind::Real, &[length], Fill::SUM, slopes);
    let y = graph.build(&[size], |graph, at| graph.load(state, at));
    let gradient_length = graph.plus(after_state, count);
    let gradient = match graph.as_int(graph.shape(ode.switches)[0]) {
        Some(0) => ode.gradient,
        _ => {
            let gradient = graph.collect(Kind::Real, &[gradient_length], Fill::SUM, gradient);
            let (asked, zero) = (graph.query(ode.query, Query::Gradient), graph.real(0.0));
            let is_asked = graph.at_most(zero, asked);
            graph.only_when(is_asked, gradient)
        }
    };
    let mut enlarged = Substitution::new([(ode.state, y)]);
    let [slope, switches, gradient] =
        [slope, ode.switches, gradient].map(|id| enlarged.apply(graph, id));

    let value = graph.load(ode.start, &[component]);
    let mut starts = vec![Part { scopes: each_component.clone(), at: vec![component], value }];
    if start_moves {
        let at = vec![place_of(graph, ode, component, component)];
        starts.push(Part { scopes: each_component, at, value: one });
    }
    let start = graph.collect(Kind::Real, &[length], Fill::SUM, starts);
    let mut enlarged = Ode { state, slope, switches, gradient, start, ..ode.clone() };
    enlarged.rounding = graph.rounding_in_slope(&enlarged);
    let solution = graph.add(Node::Ode(enlarged));
    let solution = graph.stop_gradient(solution);
    with_derivatives(graph, ode, solution, joined)
}

/// The slope, with no derivative in a root of zero, as in `(y / k)^0.5` before a dose. The chain rule
/// gives inf * 0 there. Either the base rests at zero, or it is there for a moment that adds nothing.
fn with_flat_roots(graph: &mut Graph, ode: &Ode) -> Id {
    let mut roots = [ode.slope];
    rewrite(graph, &mut roots, |graph, _, node| {
        let (id, one) = (graph.add(node), graph.real(1.0));
        let (base, exponent) = match graph[id] {
            Node::Binary(Binary::Power, base, exponent) => (base, exponent),
            Node::Unary(Unary::Sqrt, base) => (base, graph.real(0.5)),
            _ => return id,
        };
        if !graph.uses_any(base, &[ode.time, ode.state]) {
            return id;
        }
        let (is_zero, is_root) = (graph.is_zero(base), graph.less(exponent, one));
        let (is_flat, flat) = (graph.and(is_zero, is_root), graph.stop_gradient(id));
        graph.select(is_flat, flat, id)
    });
    roots[0]
}

/// The derivatives of the switch that the solver asks about: in the time, the state and the inputs.
fn switch_partials(graph: &mut Graph, ode: &Ode, outer: &[Id]) -> BTreeMap<Id, Vec<Part>> {
    let is_input = |graph: &Graph, id| ode.variables().contains(&id) || graph.uses_only(id, outer);
    let (asked, words) = (graph.query(ode.query, Query::Gradient), graph.int(SWITCH_WORDS as i64));
    let asked = graph.unary(Unary::ToInt, asked);
    let (place, value) = (graph.times(asked, words), graph.real(1.0));
    let at = vec![graph.clamp(place, graph.shape(ode.switches)[0])];
    let mut pullback = Pullback::new(graph, StrongZeros::Everywhere, &is_input);
    pullback.seed(ode.switches, Part { scopes: Vec::new(), at, value });
    pullback.run()
}

fn slope_at(graph: &mut Graph, ode: &Ode, time: Id, state: Id, component: Id) -> Id {
    // Every word of it is negative, so no switch is held.
    let query = graph.build_like(ode.query, |graph, _| graph.real(-1.0));
    let pairs = ode.variables().into_iter().zip([time, state, query]);
    let slope = Substitution::new(pairs).apply(graph, ode.slope);
    graph.load(slope, &[component])
}

/// The start, moving against the slope as the start time does.
fn moved_start(graph: &mut Graph, ode: &Ode) -> Id {
    if !graph.uses_parameters(ode.start_time) {
        return ode.start;
    }
    graph.build_like(ode.start, |graph, at| {
        let slope = slope_at(graph, ode, ode.start_time, ode.start, at[0]);
        let value = graph.load(ode.start, at);
        let partials = vec![(value, graph.real(1.0)), (ode.start_time, graph.negate(slope))];
        graph.add(Node::CustomDerivative { value, partials })
    })
}

/// The first columns of `solution`, plus zeros that have its derivatives in `inputs` and the times.
fn with_derivatives(graph: &mut Graph, ode: &Ode, solution: Id, inputs: Id) -> Id {
    let shape = [ode.times, ode.state].map(|vector| graph.shape(vector)[0]);
    graph.build(&shape, |graph, at| {
        let (row, component, zero) = (at[0], at[1], graph.real(0.0));
        let input = graph.counter(graph.shape(inputs)[0]);
        let column = place_of(graph, ode, input, component);
        let partials = vec![(graph.load(inputs, &[input]), graph.load(solution, &[row, column]))];
        let marker = graph.add(Node::CustomDerivative { value: zero, partials });
        let in_inputs = graph.sum(vec![Scope::Loop(input)], marker);

        let time = graph.load(ode.times, &[row]);
        let state = graph.build(&shape[1..], |graph, at| graph.load(solution, &[row, at[0]]));
        let partials = vec![(time, slope_at(graph, ode, time, state, component))];
        let in_time = graph.add(Node::CustomDerivative { value: zero, partials });

        let (value, markers) = (graph.load(solution, at), graph.plus(in_inputs, in_time));
        graph.plus(value, markers)
    })
}
