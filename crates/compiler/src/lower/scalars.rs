//! Operators on single elements, with the language's conversions made explicit.

use forge_front::model::Scalar;

use super::division::{EXACT, floor_divide, remainder};
use crate::ir::{Binary, Graph, Id, Kind, Unary};

/// A quotient in the standard library (`built_in`) may become a product with a reciprocal. A
/// user's may not, since it could feed a `floor` or a comparison.
pub fn apply(graph: &mut Graph, op: Scalar, operands: &[Id], built_in: bool) -> Id {
    use Scalar::*;
    let is_logical = matches!(op, Equal | NotEqual | Less | LessEqual | And | Or | Not | Rarely);
    let keeps_ints = is_logical
        || matches!(op, Negate | Abs | Add | Subtract | Multiply | FloorDivide | Remainder | ToInt);
    let on_ints = keeps_ints && operands.iter().all(|&id| graph.kind(id) == Kind::Int);
    let kind = if on_ints { Kind::Int } else { Kind::Real };
    let [a, b] = [operands[0], operands[operands.len() - 1]].map(|id| graph.as_kind(kind, id));
    match op {
        Negate => graph.negate(a),
        Abs => graph.abs(a),
        Add => graph.plus(a, b),
        Subtract => graph.minus(a, b),
        Multiply => graph.times(a, b),
        Scale => graph.scale(a, b),
        Divide => graph.binary(if built_in { Binary::Ratio } else { Binary::Divide }, a, b),
        FloorDivide => floor_divide(graph, a, b),
        Remainder => remainder(graph, a, b),
        Power => graph.binary(Binary::Power, a, b),
        Atan2 => graph.binary(Binary::Atan2, a, b),
        Sqrt => graph.unary(Unary::Sqrt, a),
        Floor => graph.unary(Unary::Floor, a),
        Ceil => graph.unary(Unary::Ceil, a),
        Function(function) => graph.call(function, a),
        ToReal => a,
        Label(_) | RealLabel(_) | Position(..) => {
            unreachable!("a label is looked up, and not computed")
        }
        ToInt if on_ints => a,
        ToInt => {
            let whole = graph.unary(Unary::Floor, a);
            graph.unary(Unary::ToInt, whole)
        }
        Equal | NotEqual | Less | LessEqual | And | Or | Not | Rarely => {
            let (mut holds, one) = (condition(graph, op, a, b), graph.int(1));
            if !built_in && let Some(ints) = as_ints_if_rounded(graph, op, operands) {
                let (ties, exact) = (graph.equal(a, b), condition(graph, op, ints[0], ints[1]));
                holds = graph.select(ties, exact, holds);
            }
            graph.masked(holds, one)
        }
    }
}

/// The two sides of a comparison between an int and a real of the data, if making the int real could
/// round it to a tie.
fn as_ints_if_rounded(graph: &mut Graph, op: Scalar, operands: &[Id]) -> Option<[Id; 2]> {
    let (true, &[a, b]) = (op.is_comparison(), operands) else { return None };
    let may_be_large = |id| {
        let literal = graph.as_real(id).or(graph.as_int(id).map(|n| n as f64));
        !graph.uses_parameters(id) && literal.is_none_or(|x| x.abs() >= EXACT)
    };
    (graph.kind(a) != graph.kind(b) && may_be_large(a) && may_be_large(b)).then_some(())?;
    let as_int = |id| if graph.kind(id) == Kind::Int { id } else { graph.unary(Unary::ToInt, id) };
    Some([a, b].map(as_int))
}

fn condition(graph: &mut Graph, op: Scalar, a: Id, b: Id) -> Id {
    match op {
        Scalar::Equal => graph.equal(a, b),
        Scalar::NotEqual => {
            let equal = graph.equal(a, b);
            graph.not(equal)
        }
        Scalar::Less => graph.less(a, b),
        Scalar::LessEqual => graph.at_most(a, b),
        Scalar::Not => graph.is_zero(a),
        Scalar::Rarely => {
            let holds = graph.is_nonzero(a);
            graph.unary(Unary::Rarely, holds)
        }
        _ => {
            let (a, b) = (graph.is_nonzero(a), graph.is_nonzero(b));
            graph.binary(if op == Scalar::And { Binary::And } else { Binary::Or }, a, b)
        }
    }
}
