//! Writes out the triangular solves of a loop whose iterations share the triangle, as rows do under
//! `multi_normal`. A call for each iteration would keep the loop scalar, and off the GPU. Forward
//! substitution goes in step across the iterations.

use forge_runtime::kernels::Matrix;

use crate::ir::{Fill, Graph, Id, Kind, Node, Part, Recurrence, Scope, Track, rewrite};

pub fn write_out(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| match node {
        Node::Matrix(Matrix::SolveLower, ref operands)
            if is_shared(graph, operands[0], operands[1]) =>
        {
            forward_substitution(graph, operands[0], operands[1])
        }
        _ => graph.add(node),
    });
}

/// Whether `b` is one vector for each iteration. The steps of a scan cannot go in step.
fn is_shared(graph: &Graph, triangle: Id, b: Id) -> bool {
    graph.as_int(graph.shape(b)[1]) == Some(1)
        && !graph.uses_only(b, graph.free(triangle))
        && graph.free(b).iter().all(|&variable| matches!(graph[variable], Node::Counter { .. }))
}

/// `x[i] = (b[i] - Σ L[i, j] x[j]) / L[i, i]`, over `j < i`.
fn forward_substitution(graph: &mut Graph, triangle: Id, b: Id) -> Id {
    let (size, first) = (graph.shape(b)[0], graph.int(0));
    let binding_time = graph.binding_time(triangle).max(graph.binding_time(b));
    let (past, i) = (graph.bound(Kind::Real, vec![size], binding_time), graph.counter(size));
    let j = graph.counter(i);
    let (entry, known) = (graph.load(triangle, &[i, j]), graph.load(past, &[j]));
    let term = graph.times(entry, known);
    let (taken, given) = (graph.sum(vec![Scope::Loop(j)], term), graph.load(b, &[i, first]));
    let pivots = pivots(graph, triangle);
    let (rest, pivot) = (graph.minus(given, taken), graph.load(pivots, &[i]));
    let step = vec![Part { scopes: Vec::new(), at: vec![i], value: graph.ratio(rest, pivot) }];
    let tracks = vec![Track { past, start: Vec::new(), step }];
    let recurrence = Recurrence { counter: i, backward: false, fill: Fill::Set, tracks };
    let recurrence = graph.add(Node::Recurrence(recurrence));
    let solution = graph.histories(recurrence)[0];
    graph.build_like(b, |graph, at| graph.load(solution, &at[..1]))
}

/// The diagonal, or all NaN if any of it is 0 or NaN, since a solve fails as a whole.
fn pivots(graph: &mut Graph, triangle: Id) -> Id {
    let size = graph.shape(triangle)[0];
    let [zero, one, nan] = [0.0, 1.0, f64::NAN].map(|value| graph.real(value));
    let k = graph.counter(size);
    let pivot = graph.load(triangle, &[k, k]);
    let magnitude = graph.abs(pivot);
    let is_sound = graph.less(zero, magnitude);
    let fault = graph.select(is_sound, zero, one);
    let faults = graph.sum(vec![Scope::Loop(k)], fault);
    let is_invertible = graph.is_zero(faults);
    graph.build(&[size], |graph, at| {
        let pivot = graph.load(triangle, &[at[0], at[0]]);
        graph.select(is_invertible, pivot, nan)
    })
}
