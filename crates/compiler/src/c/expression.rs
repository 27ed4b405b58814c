//! Types, literals and scalar operations as C and C++.

use crate::ir::{Binary, Fill, Graph, Id, Kind, Node, Unary};
use crate::schedule::Storage;

pub fn name(id: Id) -> String {
    format!("v{}", id.number())
}

pub fn scalar_type(kind: Kind) -> &'static str {
    if kind == Kind::Bool { "bool" } else { element_type(kind) }
}

/// An array's elements are all words.
pub fn element_type(kind: Kind) -> &'static str {
    if kind == Kind::Real { "double" } else { "i64" }
}

pub fn literal(kind: Kind, word: u64) -> String {
    match kind {
        Kind::Real if f64::from_bits(word).is_finite() => format!("({:e})", f64::from_bits(word)),
        Kind::Real => format!("real({word:#x}ULL)"),
        Kind::Int if word as i64 == i64::MIN => format!("(i64){word:#x}ULL"),
        Kind::Int => format!("({}LL)", word as i64),
        Kind::Bool => (word != 0).to_string(),
    }
}

/// What a storage starts from, if it matters.
pub fn identity(graph: &Graph, Storage { array, fill, .. }: Storage) -> Option<String> {
    Some(literal(graph.kind(array), fill.identity(graph.kind(array))?))
}

/// What an element that held `old` holds after taking in `value`.
pub fn combined(fill: Fill, kind: Kind, old: &str, value: &str) -> String {
    let Fill::Combine(combine) = fill else { return value.into() };
    binary(combine.into(), kind, old, value).expect("C has every way of combining")
}

/// `None` for random numbers, which need the runtime.
pub fn operation(graph: &Graph, id: Id, operands: &[String]) -> Option<String> {
    let kind = graph.kind(*graph.operands(id).first()?);
    match (&graph[id], operands) {
        (&Node::Unary(op, _), [a]) => Some(unary(op, kind, a)),
        (&Node::Binary(op, ..), [a, b]) => binary(op, kind, a, b),
        (Node::Select(..), [condition, a, b]) => Some(format!("{condition} ? {a} : {b}")),
        _ => None,
    }
}

fn unary(op: Unary, kind: Kind, a: &str) -> String {
    match op {
        Unary::Negate if kind == Kind::Int => format!("subtract(0, {a})"),
        Unary::Abs if kind == Kind::Int => format!("{a} < 0 ? subtract(0, {a}) : {a}"),
        Unary::Negate => format!("-{a}"),
        Unary::Abs => format!("fabs({a})"),
        Unary::Not => format!("!{a}"),
        Unary::Rarely => a.into(),
        Unary::ToReal => format!("(double){a}"),
        Unary::ToInt => format!("to_int({a})"),
        Unary::Sqrt => format!("sqrt({a})"),
        Unary::Floor => format!("floor({a})"),
        Unary::Ceil => format!("ceil({a})"),
        Unary::Function(function) => format!("{}({a})", function.name()),
    }
}

fn binary(op: Binary, kind: Kind, a: &str, b: &str) -> Option<String> {
    let (call, infix) = (|name| format!("{name}({a}, {b})"), |sign| format!("{a} {sign} {b}"));
    Some(match op {
        Binary::Add if kind == Kind::Int => call("add"),
        Binary::Subtract if kind == Kind::Int => call("subtract"),
        Binary::Multiply if kind == Kind::Int => call("multiply"),
        Binary::Add => infix("+"),
        Binary::Subtract => infix("-"),
        Binary::Multiply => infix("*"),
        Binary::Divide | Binary::Ratio => infix("/"),
        Binary::Scale => call("scale"),
        Binary::FloorDivide => call("floor_divide"),
        Binary::Max => call("larger"),
        Binary::Min => call("smaller"),
        Binary::Power => call("pow"),
        Binary::Atan2 => call("atan2"),
        Binary::Equal => infix("=="),
        Binary::Less => infix("<"),
        Binary::LessEqual => infix("<="),
        Binary::And => infix("&&"),
        Binary::Or => infix("||"),
        Binary::Mix => return None,
    })
}
