//! Derivatives of the scalar operations.

use std::f64::consts::FRAC_2_SQRT_PI;

use forge_runtime::kernels::Function;

use super::StrongZeros;
use super::pullback::{Adjoint, Pullback};
use crate::ir::{Binary, BindingTime, Graph, Id, Node, Part, Scope, Unary};

/// What a derivative is multiplied by on its way through an operation.
pub enum Partial {
    Times(Id),
    Over(Id),
    /// All of it where the condition holds, else none.
    Where(Id),
}

impl Pullback<'_> {
    pub fn through_scalar(&mut self, id: Id, adjoint: &Adjoint) {
        use Partial::{Over, Times};
        let adjoint = &adjoint.with(self.unless_zero_by_data(id, adjoint.value));
        let graph = &mut *self.graph;
        match graph[id] {
            Node::Binary(Binary::Multiply, a, b) if a == b => {
                let two = graph.real(2.0);
                let doubled = adjoint.with(graph.times(adjoint.value, two));
                self.accumulate(a, &doubled, Times(a));
            }
            Node::Binary(Binary::Scale, weight, b) if !graph.uses_parameters(weight) => {
                let weighted = adjoint.with(graph.scale(weight, adjoint.value));
                let one = graph.real(1.0);
                self.accumulate(b, &Adjoint { is_strong: true, ..weighted }, Times(one));
            }
            Node::Binary(Binary::Divide | Binary::Ratio, a, b) => {
                // The divisor's share reuses the dividend's, so there is one division.
                let one = graph.real(1.0);
                let (share, negated) =
                    (adjoint.with(apply(graph, adjoint, Over(b))), graph.negate(id));
                self.accumulate(a, &share, Times(one));
                self.accumulate(b, &share, Times(negated));
            }
            Node::Binary(Binary::Power, base, exponent) => {
                let lower = lower_power_from_value(graph, id, base, exponent);
                for (operand, partial) in of_power(graph, id, [base, exponent], lower) {
                    self.accumulate(operand, adjoint, partial);
                }
            }
            _ => {
                for (operand, partial) in partials(graph, id) {
                    self.accumulate(operand, adjoint, partial);
                }
            }
        }
    }

    /// Where the data makes a product 0, as in `sqrt(dose * rate)`, nothing changes it. So it passes
    /// on none of its adjoint, though that is infinite.
    fn unless_zero_by_data(&mut self, id: Id, adjoint: Id) -> Id {
        let Self { graph, under_roots, strong_zeros, .. } = self;
        let factors = match graph[id] {
            _ if *strong_zeros != StrongZeros::Everywhere => return adjoint,
            Node::Unary(Unary::Sqrt, base) | Node::Binary(Binary::Power, base, _) => {
                let is_new = |id| graph.uses_parameters(id) && !under_roots.contains(&id);
                under_roots.extend(graph.reachable_where(&[base], is_new));
                return adjoint;
            }
            _ if !under_roots.contains(&id) => return adjoint,
            Node::Binary(Binary::Multiply | Binary::Scale, a, b) => vec![a, b],
            Node::Binary(Binary::Divide | Binary::Ratio, a, _) => vec![a],
            _ => return adjoint,
        };
        let data = factors.into_iter().find(|&id| graph.binding_time(id) == BindingTime::Data);
        data.map_or(adjoint, |data| {
            let is_nonzero = graph.is_nonzero(data);
            graph.masked(is_nonzero, adjoint)
        })
    }

    fn accumulate(&mut self, operand: Id, adjoint: &Adjoint, partial: Partial) {
        if self.is_active(operand) {
            let is_strong = adjoint.is_strong || matches!(partial, Partial::Where(_));
            let value = apply(self.graph, adjoint, partial);
            self.contribute(operand, Part::scalar(adjoint.scopes.clone(), value), is_strong);
        }
    }
}

/// The derivative of a scalar operation in each operand.
pub fn partials(graph: &mut Graph, id: Id) -> Vec<(Id, Partial)> {
    use Partial::*;
    let (one, minus_one) = (graph.real(1.0), graph.real(-1.0));
    match graph[id].clone() {
        Node::Unary(Unary::Negate, a) => vec![(a, Times(minus_one))],
        Node::Unary(Unary::Abs, a) => vec![(a, Times(sign(graph, a)))],
        Node::Unary(Unary::Sqrt, a) => vec![(a, Over(graph.plus(id, id)))],
        Node::Unary(Unary::Function(function), a) => {
            vec![(a, of_function(graph, function, a, id))]
        }
        Node::Binary(Binary::Add, a, b) => vec![(a, Times(one)), (b, Times(one))],
        Node::Binary(Binary::Subtract, a, b) => vec![(a, Times(one)), (b, Times(minus_one))],
        Node::Binary(Binary::Multiply | Binary::Scale, a, b) => {
            vec![(a, Times(b)), (b, Times(a))]
        }
        Node::Binary(Binary::Divide | Binary::Ratio, a, b) => {
            let (reciprocal, negated) = (graph.over(one, b), graph.negate(id));
            vec![(a, Times(reciprocal)), (b, Times(graph.times(negated, reciprocal)))]
        }
        Node::Binary(Binary::Power, a, b) => {
            let lower = lower_power(graph, a, b);
            of_power(graph, id, [a, b], lower)
        }
        Node::Binary(Binary::Atan2, y, x) => {
            let (yy, xx, minus_y) = (graph.times(y, y), graph.times(x, x), graph.negate(y));
            let radius = graph.plus(yy, xx);
            vec![(y, Times(graph.over(x, radius))), (x, Times(graph.over(minus_y, radius)))]
        }
        Node::Select(condition, a, b) => {
            vec![(a, Where(condition)), (b, Where(graph.not(condition)))]
        }
        Node::CustomDerivative { partials, .. } => {
            partials.into_iter().map(|(x, dx)| (x, Times(dx))).collect()
        }
        Node::Binary(..) | Node::Ode(_) => {
            unreachable!("lowering and `ode` give these custom derivatives")
        }
        _ => Vec::new(),
    }
}

impl Adjoint {
    fn with(&self, value: Id) -> Adjoint {
        Adjoint { scopes: self.scopes.clone(), value, is_strong: self.is_strong }
    }
}

fn apply(graph: &mut Graph, &Adjoint { value, is_strong, .. }: &Adjoint, partial: Partial) -> Id {
    match partial {
        Partial::Times(factor) if is_strong => graph.scale(value, factor),
        Partial::Times(factor) => graph.times(value, factor),
        Partial::Over(divisor) if is_strong => {
            let (quotient, is_nonzero) = (graph.ratio(value, divisor), graph.is_nonzero(value));
            graph.masked(is_nonzero, quotient)
        }
        Partial::Over(divisor) => graph.ratio(value, divisor),
        Partial::Where(condition) => graph.masked(condition, value),
    }
}

/// `lower` is `a^(b - 1)`. At a base of 0, both are the limits from above wherever those are finite.
fn of_power(graph: &mut Graph, power: Id, [a, b]: [Id; 2], lower: Id) -> Vec<(Id, Partial)> {
    let log = graph.call(Function::Log, a);
    vec![(a, Partial::Times(graph.scale(b, lower))), (b, Partial::Times(graph.scale(power, log)))]
}

fn lower_power(graph: &mut Graph, base: Id, exponent: Id) -> Id {
    let one = graph.real(1.0);
    let lower = graph.minus(exponent, one);
    graph.binary(Binary::Power, base, lower)
}

/// The same as `power / base`. A branch takes a second power where the first has left the range of
/// normal numbers, as it does at a base of 0 or infinity.
fn lower_power_from_value(graph: &mut Graph, power: Id, base: Id, exponent: Id) -> Id {
    let lower = lower_power(graph, base, exponent);
    if !matches!(graph[lower], Node::Binary(Binary::Power, ..)) {
        return lower;
    }
    let (quotient, size) = (graph.ratio(power, base), graph.abs(power));
    let least = graph.real(f64::MIN_POSITIVE);
    let (is_normal, is_finite) = (graph.at_most(least, size), graph.is_finite(quotient));
    let is_ordinary = graph.and(is_normal, is_finite);
    let elsewhere = vec![Scope::When(graph.not(is_ordinary))];
    let rare = graph.sum(elsewhere, lower);
    graph.select(is_ordinary, quotient, rare)
}

fn sign(graph: &mut Graph, x: Id) -> Id {
    let (zero, one, minus_one) = (graph.real(0.0), graph.real(1.0), graph.real(-1.0));
    let (is_positive, is_negative) = (graph.less(zero, x), graph.less(x, zero));
    let otherwise = graph.masked(is_negative, minus_one);
    graph.select(is_positive, one, otherwise)
}

/// The derivative of `function` at `x`, where its value is `y`.
fn of_function(graph: &mut Graph, function: Function, x: Id, y: Id) -> Partial {
    use Function::*;
    use Partial::{Over, Times};
    let one = graph.real(1.0);
    let one_plus_square = |graph: &mut Graph, v| {
        let square = graph.times(v, v);
        graph.plus(one, square)
    };
    let partial = match function {
        Exp => return Times(y),
        Expm1 => return Times(graph.call(Exp, x)),
        Log => return Over(x),
        Log1p => return Over(graph.plus(one, x)),
        Sin => return Times(graph.call(Cos, x)),
        Tan => return Times(one_plus_square(graph, y)),
        Atan => return Over(one_plus_square(graph, x)),
        Sinh => return Times(graph.call(Cosh, x)),
        Cosh => return Times(graph.call(Sinh, x)),
        // There is no digamma kernel: the standard library gives `lgamma` a custom derivative.
        Lgamma => return Times(graph.real(f64::NAN)),
        Tanh => {
            // (1 + |y|)² exp(-2|x|), since 1 - y² cancels in the tails.
            let (magnitude, minus_two) = (graph.abs(x), graph.real(-2.0));
            let (exponent, height) = (graph.times(magnitude, minus_two), graph.abs(y));
            let (decay, sum) = (graph.call(Exp, exponent), graph.plus(one, height));
            let square = graph.times(sum, sum);
            return Times(graph.times(decay, square));
        }
        Cos => graph.call(Sin, x),
        Asin | Acos => {
            let (below, above) = (graph.minus(one, x), graph.plus(one, x));
            let product = graph.times(below, above);
            let root = graph.unary(Unary::Sqrt, product);
            graph.over(one, root)
        }
        Erf | Erfc => {
            let square = graph.times(x, x);
            let exponent = graph.negate(square);
            let (bell, height) = (graph.call(Exp, exponent), graph.real(FRAC_2_SQRT_PI));
            graph.times(bell, height)
        }
    };
    Times(if matches!(function, Cos | Acos | Erfc) { graph.negate(partial) } else { partial })
}
