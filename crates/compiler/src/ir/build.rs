//! Shorthand for adding nodes.

use forge_runtime::kernels::Function;
use forge_runtime::kernels::ode::Query;

use super::arithmetic::truth;
use super::{Binary, BindingTime, Collect, Fill, Graph, Id, Kind, Node, Part, Scope, Unary};

macro_rules! binary_shorthand {
    ($($name:ident => $op:ident),* $(,)?) => {$(
        pub(crate) fn $name(&mut self, a: Id, b: Id) -> Id {
            self.binary(Binary::$op, a, b)
        }
    )*};
}

impl Graph {
    pub fn real(&mut self, value: f64) -> Id {
        self.intern(Node::Literal(Kind::Real, value.to_bits()))
    }

    pub fn int(&mut self, value: i64) -> Id {
        self.intern(Node::Literal(Kind::Int, value as u64))
    }

    pub(crate) fn boolean(&mut self, value: bool) -> Id {
        self.intern(Node::Literal(Kind::Bool, truth(value)))
    }

    pub(crate) fn zero(&mut self, kind: Kind) -> Id {
        self.intern(Node::Literal(kind, 0))
    }

    pub(crate) fn counter(&mut self, extent: Id) -> Id {
        let tag = self.fresh_tag();
        self.intern(Node::Counter { tag, extent })
    }

    pub(crate) fn counters(&mut self, shape: &[Id]) -> Vec<Id> {
        shape.iter().map(|&extent| self.counter(extent)).collect()
    }

    pub fn bound(&mut self, kind: Kind, shape: Vec<Id>, binding_time: BindingTime) -> Id {
        let tag = self.fresh_tag();
        self.intern(Node::Bound { tag, kind, shape, binding_time })
    }

    pub(crate) fn unary(&mut self, op: Unary, a: Id) -> Id {
        self.add(Node::Unary(op, a))
    }

    pub(crate) fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.add(Node::Binary(op, a, b))
    }

    binary_shorthand! {
        plus => Add, minus => Subtract, times => Multiply, scale => Scale, over => Divide,
        ratio => Ratio, max => Max, min => Min, equal => Equal, less => Less, at_most => LessEqual,
        and => And, or => Or,
    }

    pub(crate) fn negate(&mut self, a: Id) -> Id {
        self.unary(Unary::Negate, a)
    }

    pub fn abs(&mut self, a: Id) -> Id {
        self.unary(Unary::Abs, a)
    }

    pub(crate) fn not(&mut self, a: Id) -> Id {
        self.unary(Unary::Not, a)
    }

    pub fn call(&mut self, function: Function, a: Id) -> Id {
        self.unary(Unary::Function(function), a)
    }

    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        self.add(Node::Select(condition, then, otherwise))
    }

    /// `value` where `condition` holds, and 0 elsewhere.
    pub(crate) fn masked(&mut self, condition: Id, value: Id) -> Id {
        let zero = self.zero(self.kind(value));
        self.select(condition, value, zero)
    }

    /// The real 1 where `condition` holds, and 0 elsewhere.
    pub(crate) fn indicator(&mut self, condition: Id) -> Id {
        let one = self.real(1.0);
        self.masked(condition, one)
    }

    pub fn is_finite(&mut self, a: Id) -> Id {
        let (size, infinity) = (self.abs(a), self.real(f64::INFINITY));
        self.less(size, infinity)
    }

    pub(crate) fn is_zero(&mut self, a: Id) -> Id {
        let zero = self.zero(self.kind(a));
        self.equal(a, zero)
    }

    pub(crate) fn is_nonzero(&mut self, a: Id) -> Id {
        let is_zero = self.is_zero(a);
        self.not(is_zero)
    }

    pub(crate) fn as_kind(&mut self, kind: Kind, a: Id) -> Id {
        match (self.kind(a), kind) {
            (Kind::Int, Kind::Real) => self.unary(Unary::ToReal, a),
            _ => a,
        }
    }

    pub fn offset(&mut self, a: Id, by: i64) -> Id {
        let by = self.int(by);
        self.plus(a, by)
    }

    /// The nearest index on an axis of this extent; 0 if the axis is empty.
    pub fn clamp(&mut self, index: Id, extent: Id) -> Id {
        let (zero, last) = (self.int(0), self.offset(extent, -1));
        let capped = self.min(index, last);
        self.max(capped, zero)
    }

    /// An element of an array, or a scalar itself.
    pub fn load(&mut self, array: Id, at: &[Id]) -> Id {
        if at.is_empty() { array } else { self.add(Node::Load(array, at.to_vec())) }
    }

    /// `value` with no derivative.
    pub(crate) fn stop_gradient(&mut self, value: Id) -> Id {
        self.add(Node::CustomDerivative { value, partials: Vec::new() })
    }

    pub fn collect(&mut self, kind: Kind, shape: &[Id], fill: Fill, parts: Vec<Part>) -> Id {
        self.add(Node::Collect(Collect { kind, shape: shape.to_vec(), fill, parts }))
    }

    pub fn sum(&mut self, scopes: Vec<Scope>, value: Id) -> Id {
        self.collect(self.kind(value), &[], Fill::SUM, vec![Part::scalar(scopes, value)])
    }

    /// The array that holds `value` for each value of `counters`.
    pub fn map(&mut self, counters: &[Id], value: Id) -> Id {
        let shape: Vec<Id> = counters.iter().map(|&counter| self.extent(counter)).collect();
        let part = Part { scopes: Scope::loops(counters), at: counters.to_vec(), value };
        self.collect(self.kind(value), &shape, Fill::Set, vec![part])
    }

    /// The array whose elements `element` gives from their indices.
    pub fn build(&mut self, shape: &[Id], element: impl FnOnce(&mut Self, &[Id]) -> Id) -> Id {
        let counters = self.counters(shape);
        let value = element(self, &counters);
        self.map(&counters, value)
    }

    pub(crate) fn build_like(
        &mut self,
        array: Id,
        element: impl FnOnce(&mut Self, &[Id]) -> Id,
    ) -> Id {
        let shape = self.shape(array).to_vec();
        self.build(&shape, element)
    }

    /// A part that copies each element of `array`, within `scopes`.
    pub(crate) fn copy_of(&mut self, array: Id, scopes: &[Scope]) -> Part {
        let shape = self.shape(array).to_vec();
        let at = self.counters(&shape);
        Part { scopes: [scopes, &Scope::loops(&at)].concat(), value: self.load(array, &at), at }
    }

    /// The sum of `term` of each element of `array`.
    pub(crate) fn sum_of(&mut self, array: Id, term: impl FnOnce(&mut Self, Id) -> Id) -> Id {
        let Part { scopes, value, .. } = self.copy_of(array, &[]);
        let term = term(self, value);
        self.sum(scopes, term)
    }

    /// The array of the same kind and shape as `array` that `parts` fill.
    pub(crate) fn collect_like(&mut self, array: Id, fill: Fill, parts: Vec<Part>) -> Id {
        let (kind, shape) = (self.kind(array), self.shape(array).to_vec());
        self.add(Node::Collect(Collect { kind, shape, fill, parts }))
    }

    /// The finished array of each of a recurrence's tracks.
    pub(crate) fn histories(&mut self, recurrence: Id) -> Vec<Id> {
        let tracks = 0..self.recurrence(recurrence).tracks.len();
        tracks.map(|track| self.add(Node::History(recurrence, track))).collect()
    }

    /// A copy of `array` that is made, and may be read, only where `condition` holds.
    pub(crate) fn only_when(&mut self, condition: Id, array: Id) -> Id {
        let part = self.copy_of(array, &[Scope::When(condition)]);
        self.collect_like(array, Fill::Set, vec![part])
    }

    /// One word of what an ODE's solver asks.
    pub fn query(&mut self, query: Id, word: Query) -> Id {
        let place = self.int(word as i64);
        self.load(query, &[place])
    }

    /// How many elements an array of this shape has.
    pub fn elements(&mut self, shape: &[Id]) -> Id {
        let one = self.int(1);
        shape.iter().fold(one, |product, &extent| self.times(product, extent))
    }

    /// How many elements an array has.
    pub fn length(&mut self, array: Id) -> Id {
        let shape = self.shape(array).to_vec();
        self.elements(&shape)
    }

    /// The row-major position of an element.
    pub fn flatten(&mut self, shape: &[Id], at: &[Id]) -> Id {
        let zero = self.int(0);
        shape.iter().zip(at).fold(zero, |position, (&extent, &index)| {
            let start = self.times(position, extent);
            self.plus(start, index)
        })
    }

    /// The elements of `arrays` (or scalars), each in row-major order, end to end.
    pub fn join(&mut self, arrays: &[Id]) -> Id {
        let (length, parts) = self.end_to_end(arrays);
        self.collect(Kind::Real, &[length], Fill::Set, parts)
    }

    /// The length and the parts of their `join`.
    pub(crate) fn end_to_end(&mut self, arrays: &[Id]) -> (Id, Vec<Part>) {
        let mut length = self.int(0);
        let mut parts = Vec::new();
        for &array in arrays {
            let shape = self.shape(array).to_vec();
            let counters = self.counters(&shape);
            let position = self.flatten(&shape, &counters);
            let at = vec![self.plus(length, position)];
            let value = self.load(array, &counters);
            parts.push(Part { scopes: Scope::loops(&counters), at, value });
            let elements = self.elements(&shape);
            length = self.plus(length, elements);
        }
        (length, parts)
    }
}
