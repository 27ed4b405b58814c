//! Reverse-mode differentiation, from IR to IR. There is no tape: an adjoint is an expression in
//! the same counters as the value it belongs to. Where the scheduler can put both in one loop they
//! share their work, and where it cannot the value is recomputed. `laplacian` goes forward.

mod laplacian;
mod matrix;
mod ode;
mod pullback;
mod recurrence;
mod saved;
mod scalar;
mod sensitivities;

pub(crate) use laplacian::{Curvature, curvature};
use pullback::Pullback;

use crate::ir::{Fill, Graph, Id, Node, Part, rewrite};

/// Where a zero adjoint is a *strong zero*, whose product with an infinite or NaN partial is 0. Each
/// such product costs a select.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrongZeros {
    Everywhere,
    /// Only in a branch that may not be taken. Elsewhere the gradient may come out as NaN.
    InBranches,
}

/// The scalar `value`, and its derivative in each parameter's coordinates. The derivatives mean
/// nothing where the value is not finite.
pub fn gradient(
    graph: &mut Graph,
    value: Id,
    coordinates: &[Id],
    zeros: StrongZeros,
) -> (Id, Vec<Id>) {
    let value = ode::with_sensitivities(graph, value);
    let one = graph.real(1.0);
    let is_input = |graph: &Graph, id| matches!(graph[id], Node::Coordinates { .. });
    let mut pullback = Pullback::new(graph, zeros, &is_input);
    pullback.seed(value, Part::scalar(Vec::new(), one));
    let mut adjoints = vec![Vec::new(); coordinates.len()];
    let (reached, repeats) = pullback.run_noting_repeats();
    for (input, parts) in reached {
        // A walker's coordinates follow the parameters', and may not be asked about.
        if let Node::Coordinates { parameter, .. } = graph[input]
            && let Some(adjoint) = adjoints.get_mut(parameter)
        {
            adjoint.extend(parts);
        }
    }
    let inputs = coordinates.iter().zip(adjoints);
    let derivatives = inputs.map(|(&input, parts)| graph.collect_like(input, Fill::SUM, parts));
    let mut roots: Vec<Id> = [value].into_iter().chain(derivatives).collect();
    saved::save(graph, &mut roots, &repeats);
    (roots.remove(0), roots)
}

/// Drops the custom derivatives, once nothing more is to be differentiated.
pub(crate) fn erase_derivatives(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| match node {
        Node::CustomDerivative { value, .. } => value,
        _ => graph.add(node),
    });
}
