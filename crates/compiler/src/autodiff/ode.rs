//! The derivative of an ODE's solution, by forward sensitivities.
//!
//! For each input θ, S = ∂y/∂θ obeys dS/dt = (∂f/∂y) S + ∂f/∂θ. These equations are solved along
//! with y, under the same error control. The solution then carries them as custom derivatives.
//! Where f jumps, so does S, by an amount that the solver finds from the gradient of the switch.

use std::collections::BTreeMap;

use forge_runtime::kernels::ode::{Query, SWITCH_WORDS};

use super::StrongZeros;
use super::pullback::Pullback;
use super::sensitivities::{Equations, place_of};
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

/// A state of up to this many components, each with a formula of its own, is differentiated one
/// component at a time. That finds the zeros in its Jacobian.
const MOST_SEPARATE: i64 = 32;

/// The elements of a short vector that is written out one by one.
fn elements_of(graph: &mut Graph, vector: Id) -> Option<Vec<(Id, Id)>> {
    let length = graph.as_int(graph.shape(vector)[0]).filter(|&length| length <= MOST_SEPARATE)?;
    let Node::Collect(collect) = &graph[vector] else { return None };
    let is_fixed = |part: &Part| graph.as_int(part.at[0]).is_some();
    collect.parts.iter().all(is_fixed).then_some(())?;
    let indices: Vec<Id> = (0..length).map(|index| graph.int(index)).collect();
    Some(indices.into_iter().map(|index| (index, graph.load(vector, &[index]))).collect())
}

/// Whether the equations take a value from outside. One sensitivity serves both `k` and `-k`.
fn is_outside(graph: &Graph, id: Id, outer: &[Id]) -> bool {
    graph.uses_only(id, outer) && !matches!(graph[id], Node::Unary(Unary::Negate, _))
}

/// The slope's Jacobians, in the state and in all that it takes from outside. The first index of each
/// part is the slope's component.
fn jacobians(graph: &mut Graph, ode: &Ode, outer: &[Id]) -> BTreeMap<Id, Vec<Part>> {
    let is_input = |graph: &Graph, id| id == ode.state || is_outside(graph, id, outer);
    let (slope, one) = (with_flat_roots(graph, ode), graph.real(1.0));
    let separate = elements_of(graph, slope).map(|elements| {
        let seed = Part::scalar(Vec::new(), one);
        elements.into_iter().map(|(index, value)| (index, value, seed.clone())).collect()
    });
    let rows: Vec<(Id, Id, Part)> = separate.unwrap_or_else(|| {
        let component = graph.counter(graph.shape(ode.state)[0]);
        vec![(component, slope, Part { scopes: Vec::new(), at: vec![component], value: one })]
    });
    let mut jacobians: BTreeMap<Id, Vec<Part>> = BTreeMap::new();
    for (component, value, seed) in rows {
        let around = Scope::loops(&seed.at);
        let mut pullback = Pullback::new(graph, StrongZeros::Everywhere, &is_input);
        pullback.seed(value, seed);
        for (input, parts) in pullback.run() {
            let in_row = |part: Part| Part {
                at: [&[component], &part.at[..]].concat(),
                ..part.within(&around)
            };
            jacobians.entry(input).or_default().extend(parts.into_iter().map(in_row));
        }
    }
    jacobians
}

/// The inputs through which the start moves, and the parts that start their sensitivities at 1.
fn start_inputs(graph: &mut Graph, ode: &Ode) -> (Vec<Id>, Vec<Part>) {
    let (start, value) = (moved_start(graph, ode), graph.real(1.0));
    if !graph.uses_parameters(start) {
        return Default::default();
    }
    let size = graph.shape(start)[0];
    let Some(mut elements) = elements_of(graph, start) else {
        let component = graph.counter(size);
        let at = vec![place_of(graph, size, component, component)];
        return (vec![start], vec![Part { scopes: vec![Scope::Loop(component)], at, value }]);
    };
    elements.retain(|&(_, element)| graph.uses_parameters(element));
    let moving = (0..).zip(elements).map(|(input, (component, element))| {
        let input = graph.int(input);
        let at = vec![place_of(graph, size, input, component)];
        (element, Part { scopes: Vec::new(), at, value })
    });
    moving.unzip()
}

fn linearise(graph: &mut Graph, id: Id, ode: &Ode) -> Id {
    let (size, outer) = (graph.shape(ode.state)[0], graph.free(id).to_vec());
    let mut jacobians = jacobians(graph, ode, &outer);
    let in_state = jacobians.remove(&ode.state).unwrap_or_default();

    // An input may matter through a switch alone, as a lag does.
    let mut in_switch = switch_partials(graph, ode, &outer);
    for &input in in_switch.keys().filter(|input| !ode.variables().contains(input)) {
        jacobians.entry(input).or_default();
    }

    let (mut inputs, mut starts) = start_inputs(graph, ode);
    let (mut first, _) = graph.end_to_end(&inputs);
    inputs.extend(jacobians.keys());
    let joined = graph.join(&inputs);
    let count = graph.shape(joined)[0];

    let zero = graph.int(0);
    let length = place_of(graph, size, count, zero);
    let state = graph.bound(Kind::Real, vec![length], BindingTime::Parameter);
    let mut direct = copies(graph, ode.slope);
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
            let position = graph.flatten(&shape, &part.at[1..]);
            let input = graph.plus(first, position);
            direct.push(Part { at: vec![place_of(graph, size, input, part.at[0])], ..part });
        }
        let place = graph.plus(after_state, first);
        place_in_gradient(graph, input, place);
        let elements = graph.elements(&shape);
        first = graph.plus(first, elements);
    }
    let equations = Equations { state, size, inputs: count, direct, in_state };
    let general = equations.slope(graph);
    let slope = equations.written_out(graph, general).unwrap_or(general);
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
    let [slope, general, switches, gradient] =
        [slope, general, ode.switches, gradient].map(|id| enlarged.apply(graph, id));

    starts.extend(copies(graph, ode.start));
    let start = graph.collect(Kind::Real, &[length], Fill::SUM, starts);
    let mut enlarged = Ode { state, slope, switches, gradient, start, ..ode.clone() };
    enlarged.rounding = graph.rounding_in_slope(&Ode { slope: general, ..enlarged.clone() });
    let solution = graph.add(Node::Ode(enlarged));
    let solution = graph.stop_gradient(solution);
    with_derivatives(graph, ode, solution, joined)
}

/// Parts that put a vector's elements at the same indices of another.
fn copies(graph: &mut Graph, vector: Id) -> Vec<Part> {
    let Some(elements) = elements_of(graph, vector) else { return graph.end_to_end(&[vector]).1 };
    let part = |(index, value)| Part { scopes: Vec::new(), at: vec![index], value };
    elements.into_iter().map(part).collect()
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
    let is_input =
        |graph: &Graph, id| ode.variables().contains(&id) || is_outside(graph, id, outer);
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
        let column = place_of(graph, shape[1], input, component);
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
