//! Takes apart a scale such as `s / sqrt(w)`, which is a positive parameter times data.
//!
//! Its logarithm, a division by it and the tests that it is positive and finite then have one part
//! that the rows share and one that is known at load. That also lets `regroup` replace the rows
//! by sufficient statistics.

use forge_runtime::kernels::Function;

use crate::ir::{Binary, Graph, Id, Map, Node, Set, Unary, rewrite};

/// Data beyond this, or nearer to 0 than its reciprocal, could overflow where the scale does not.
const VAST: f64 = 1e100;

#[derive(Clone, Copy)]
struct Factors {
    /// Never negative.
    parameter: Id,
    data: Id,
}

pub fn separate(graph: &mut Graph, roots: &mut [Id]) {
    let (mut scales, mut never_negative) = (Map::<Id, Factors>::default(), Set::default());
    rewrite(graph, roots, |graph, _, node| {
        let id = graph.add(node);
        if is_never_negative(graph, id, &never_negative) {
            never_negative.insert(id);
        }
        let one = graph.real(1.0);
        let factors_of = |graph: &Graph, id| match scales.get(&id) {
            Some(&factors) => Some(factors),
            None if !graph.uses_parameters(id) => Some(Factors { parameter: one, data: id }),
            None => never_negative.contains(&id).then_some(Factors { parameter: id, data: one }),
        };
        if let Some(factors) = multiply_out(graph, id, factors_of) {
            scales.insert(id, factors);
        }
        let worthwhile = |graph: &Graph, id| scales.get(&id).copied().filter(|f| f.pay(graph));
        let Some((separated, data)) = use_of_scale(graph, id, worthwhile) else { return id };
        let is_extreme = is_extreme(graph, data);
        graph.select(is_extreme, id, separated)
    });
}

impl Factors {
    /// Whether separating pays: the data varies in a loop where the parameter costs a gather at most.
    fn pay(self, graph: &Graph) -> bool {
        let loops = graph.free(self.data);
        let is_by_row = |id| loops.iter().all(|&counter| graph.uses(id, counter));
        let is_call = |&id: &Id| matches!(graph[id], Node::Unary(Unary::Function(_), _));
        !loops.is_empty()
            && !graph.reachable_where(&[self.parameter], is_by_row).iter().any(is_call)
    }
}

/// `known` has those of its operands that are never negative.
fn is_never_negative(graph: &Graph, id: Id, known: &Set<Id>) -> bool {
    match graph[id] {
        Node::Literal(..) => graph.as_real(id).is_some_and(|x| x >= 0.0),
        Node::Unary(Unary::Sqrt | Unary::Function(Function::Exp), _) => true,
        Node::Binary(Binary::Add | Binary::Multiply | Binary::Divide | Binary::Ratio, a, b)
        | Node::Select(_, a, b) => known.contains(&a) && known.contains(&b),
        Node::CustomDerivative { value, .. } | Node::Binary(Binary::Power, value, _) => {
            known.contains(&value)
        }
        Node::Load(array, _) => graph.as_map(array).is_some_and(|map| known.contains(&map.value)),
        _ => false,
    }
}

/// The factors of a product, quotient or power, given those of its operands.
fn multiply_out(
    graph: &mut Graph,
    id: Id,
    factors_of: impl Fn(&Graph, Id) -> Option<Factors>,
) -> Option<Factors> {
    graph.uses_parameters(id).then_some(())?;
    let (parameter, data) = match graph[id] {
        Node::Binary(op @ (Binary::Multiply | Binary::Divide | Binary::Ratio), a, b) => {
            let (a, b) = (factors_of(graph, a)?, factors_of(graph, b)?);
            (Node::Binary(op, a.parameter, b.parameter), Node::Binary(op, a.data, b.data))
        }
        Node::Binary(op @ Binary::Power, a, exponent) if graph.as_real(exponent).is_some() => {
            let a = factors_of(graph, a)?;
            (Node::Binary(op, a.parameter, exponent), Node::Binary(op, a.data, exponent))
        }
        Node::Unary(op @ Unary::Sqrt, a) => {
            let a = factors_of(graph, a)?;
            (Node::Unary(op, a.parameter), Node::Unary(op, a.data))
        }
        _ => return None,
    };
    Some(Factors { parameter: graph.add(parameter), data: graph.add(data) })
}

/// A node that uses a scale, in terms of the factors, and the factor that is data.
fn use_of_scale(
    graph: &mut Graph,
    id: Id,
    factors_of: impl Fn(&Graph, Id) -> Option<Factors>,
) -> Option<(Id, Id)> {
    let scale = match graph[id] {
        Node::Unary(Unary::Function(Function::Log), scale)
        | Node::Binary(Binary::Ratio, _, scale) => scale,
        Node::Binary(Binary::Less, zero, scale) if graph.as_real(zero) == Some(0.0) => scale,
        Node::Binary(Binary::Less, scale, end) if graph.as_real(end) == Some(f64::INFINITY) => {
            scale
        }
        _ => return None,
    };
    let Factors { parameter, data } = factors_of(graph, scale)?;
    let separated = match graph[id] {
        Node::Binary(Binary::Ratio, dividend, _) => {
            let partial = graph.ratio(dividend, data);
            graph.ratio(partial, parameter)
        }
        Node::Binary(_, a, b) => {
            let [first, second] = [parameter, data].map(|factor| {
                if a == scale { graph.less(factor, b) } else { graph.less(a, factor) }
            });
            graph.and(first, second)
        }
        _ => {
            let [first, second] = [parameter, data].map(|factor| graph.call(Function::Log, factor));
            graph.plus(first, second)
        }
    };
    Some((separated, data))
}

/// Whether the data could overflow or underflow apart from the parameter. Zero and infinity cannot.
fn is_extreme(graph: &mut Graph, data: Id) -> Id {
    let size = graph.abs(data);
    let [tiny, huge] = [[0.0, 1.0 / VAST], [VAST, f64::INFINITY]].map(|ends| {
        let [low, high] = ends.map(|end| graph.real(end));
        let (above, below) = (graph.less(low, size), graph.less(size, high));
        graph.and(above, below)
    });
    let either = graph.or(tiny, huge);
    graph.unary(Unary::Rarely, either)
}
