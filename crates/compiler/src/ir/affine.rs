//! An index as a constant plus multiples of other ints, for comparing and rearranging indices.

use std::collections::BTreeMap;

use super::{Binary, Graph, Id, Node, Unary};

/// Like the ints that it stands for, its arithmetic wraps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Affine {
    /// No coefficient is 0.
    pub terms: BTreeMap<Id, i64>,
    pub constant: i64,
}

impl Affine {
    pub fn of(graph: &Graph, index: Id) -> Affine {
        let (mut form, mut pending) = (Affine::default(), BTreeMap::from([(index, 1_i64)]));
        // Users have the larger ids, so each node is taken once, with its whole coefficient.
        while let Some((id, coefficient)) = pending.pop_last() {
            let operands = match graph[id] {
                Node::Binary(Binary::Add, a, b) => vec![(a, 1), (b, 1)],
                Node::Binary(Binary::Subtract, a, b) => vec![(a, 1), (b, -1)],
                Node::Binary(Binary::Multiply, a, b) if let Some(n) = graph.as_int(b) => {
                    vec![(a, n)]
                }
                Node::Unary(Unary::Negate, a) => vec![(a, -1)],
                _ if let Some(n) = graph.as_int(id) => {
                    form.constant = form.constant.wrapping_add(n.wrapping_mul(coefficient));
                    continue;
                }
                _ => {
                    form.terms.extend((coefficient != 0).then_some((id, coefficient)));
                    continue;
                }
            };
            for (operand, factor) in operands {
                let total = pending.entry(operand).or_default();
                *total = total.wrapping_add(coefficient.wrapping_mul(factor));
            }
        }
        form
    }

    /// This, plus `factor` times another.
    pub fn plus(mut self, factor: i64, other: &Affine) -> Affine {
        self.constant = self.constant.wrapping_add(factor.wrapping_mul(other.constant));
        for (&id, &coefficient) in &other.terms {
            let total = self.terms.entry(id).or_default();
            *total = total.wrapping_add(factor.wrapping_mul(coefficient));
        }
        self.terms.retain(|_, coefficient| *coefficient != 0);
        self
    }

    /// `a - b`.
    pub fn difference(graph: &Graph, a: Id, b: Id) -> Affine {
        Affine::of(graph, a).plus(-1, &Affine::of(graph, b))
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The coefficient of a counter and all the rest, unless the rest varies with the counter.
    pub fn split(mut self, graph: &Graph, counter: Id) -> Option<(i64, Affine)> {
        let coefficient = self.terms.remove(&counter).unwrap_or(0);
        self.terms.keys().all(|&id| !graph.uses(id, counter)).then_some((coefficient, self))
    }

    pub fn build(&self, graph: &mut Graph) -> Id {
        let constant = graph.int(self.constant);
        self.terms.iter().fold(constant, |total, (&id, &coefficient)| {
            let coefficient = graph.int(coefficient);
            let term = graph.times(id, coefficient);
            graph.plus(total, term)
        })
    }
}

impl Graph {
    /// What an extent is wherever it is positive.
    pub(crate) fn unfloored(&self, extent: Id) -> Id {
        match self[extent] {
            Node::Binary(Binary::Max, size, floor) if self.as_int(floor) == Some(0) => size,
            _ => extent,
        }
    }

    /// The index that `clamp` was given, if this one was clamped to an axis of this extent.
    pub(crate) fn unclamped(&self, index: Id, extent: Id) -> Option<Id> {
        let Node::Binary(Binary::Min, inner, last) = self[self.unfloored(index)] else {
            return None;
        };
        let is_clamp = self.unfloored(index) != index
            && Affine::difference(self, extent, last).as_constant() == Some(1);
        is_clamp.then_some(inner)
    }
}
