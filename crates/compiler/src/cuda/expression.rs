//! Scalar operations and loops as C and C++. No text of the user's reaches it: values are named by number.

use crate::ir::{Binary, Fill, Graph, Id, Kind, Node, Unary};
use crate::schedule::{Order, Storage};

pub fn name(id: Id) -> String {
    format!("v{}", id.number())
}

/// The type of a scalar, and of an array's element.
pub fn types(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Real => ("double", "double"),
        Kind::Int => ("i64", "i64"),
        Kind::Bool => ("bool", "i64"),
    }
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
    let (Fill::Combine(combine), kind) = (fill, graph.kind(array)) else { return None };
    Some(literal(kind, combine.identity(kind == Kind::Int)))
}

pub fn loop_heading(counter: Id, order: Order, extent: &str) -> String {
    let i = name(counter);
    match order {
        Order::Backward => format!("for (i64 {i} = {extent} - 1; {i} >= 0; {i}--)"),
        Order::Any | Order::Forward => format!("for (i64 {i} = 0; {i} < {extent}; {i}++)"),
    }
}

/// `None` for what a kernel cannot do.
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

pub fn binary(op: Binary, kind: Kind, a: &str, b: &str) -> Option<String> {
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
