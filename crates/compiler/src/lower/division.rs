//! `//` and `%`. On reals they give what Python does: the remainder is exact and has the divisor's
//! sign, and the quotient matches it. `a - floor(a / b) * b` has neither property.

use crate::ir::{Binary, Graph, Id, Kind, Node, Unary};

/// Whole numbers up to this are all reals.
pub const EXACT: f64 = (1u64 << 53) as f64;
/// Each round of long division finds 53 bits of the quotient, and may overshoot by one.
const ROUNDS: usize = 3;

pub fn floor_divide(graph: &mut Graph, a: Id, b: Id) -> Id {
    match graph.kind(a) {
        Kind::Int => graph.binary(Binary::FloorDivide, a, b),
        _ => divide_reals(graph, a, b).0,
    }
}

pub fn remainder(graph: &mut Graph, a: Id, b: Id) -> Id {
    if graph.kind(a) == Kind::Int {
        let quotient = floor_divide(graph, a, b);
        let whole = graph.times(quotient, b);
        let (remainder, is_defined) = (graph.minus(a, whole), graph.is_nonzero(b));
        return graph.masked(is_defined, remainder);
    }
    let (quotient, value) = divide_reals(graph, a, b);
    let partials = vec![(a, graph.real(1.0)), (b, graph.negate(quotient))];
    graph.add(Node::CustomDerivative { value, partials })
}

/// The quotient and the remainder.
fn divide_reals(graph: &mut Graph, a: Id, b: Id) -> (Id, Id) {
    let (zero, one) = (graph.real(0.0), graph.real(1.0));
    let [x, y] = [a, b].map(|id| graph.abs(id));
    let (times, left) = divide_magnitudes(graph, x, y);
    let [a_is_negative, b_is_negative] = [a, b].map(|id| graph.less(id, zero));
    let a_is_not = graph.not(a_is_negative);
    let signs_differ = graph.select(b_is_negative, a_is_not, a_is_negative);
    let is_inexact = graph.less(zero, left);
    let rounds_away = graph.and(signs_differ, is_inexact);
    let (extra, complement) = (graph.masked(rounds_away, one), graph.minus(y, left));
    let (times, left) = (graph.plus(times, extra), graph.select(rounds_away, complement, left));
    (negated_if(graph, signs_differ, times), negated_if(graph, b_is_negative, left))
}

fn negated_if(graph: &mut Graph, condition: Id, x: Id) -> Id {
    let negated = graph.negate(x);
    graph.select(condition, negated, x)
}

/// How often `y` goes into `x`, and what is left, which is NaN if the rounds do not find it.
fn divide_magnitudes(graph: &mut Graph, x: Id, y: Id) -> (Id, Id) {
    let (zero, exact, nan) = (graph.real(0.0), graph.real(EXACT), graph.real(f64::NAN));
    let (mut times, mut left) = (zero, x);
    for _ in 0..ROUNDS {
        let ratio = graph.over(left, y);
        let more = graph.unary(Unary::Floor, ratio);
        let (product, error) = exact_product(graph, more, y);
        let nearly = graph.minus(left, product);
        (times, left) = (graph.plus(times, more), graph.minus(nearly, error));
    }
    let ratio = graph.over(x, y);
    let is_small = graph.less(ratio, exact);
    let (from_zero, below) = (graph.at_most(zero, left), graph.less(left, y));
    let is_found = graph.and(from_zero, below);
    (graph.select(is_small, times, ratio), graph.select(is_found, left, nan))
}

/// Dekker's product: the rounded one and its error. Both are 0 if `a` is, even for infinite `b`.
fn exact_product(graph: &mut Graph, a: Id, b: Id) -> (Id, Id) {
    let product = graph.scale(a, b);
    let ([a_high, a_low], [b_high, b_low]) = (halves(graph, a), halves(graph, b));
    let mut error = graph.negate(product);
    for (a, b) in [(a_high, b_high), (a_high, b_low), (a_low, b_high), (a_low, b_low)] {
        let term = graph.scale(a, b);
        error = graph.plus(error, term);
    }
    (product, error)
}

/// Veltkamp's split: two reals of at most 26 bits that add up to `x`.
fn halves(graph: &mut Graph, x: Id) -> [Id; 2] {
    let splitter = graph.real(f64::from((1 << 27) + 1));
    let scaled = graph.times(x, splitter);
    let excess = graph.minus(scaled, x);
    let high = graph.minus(scaled, excess);
    [high, graph.minus(x, high)]
}
