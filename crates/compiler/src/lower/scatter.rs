//! A `Scatter`, as a sum of parts into a flat array.

use forge_front::model::{ExprId, Op, Placed, Scatter};

use super::Lowering;
use crate::ir::{Fill, Id, Kind, Part, Scope};

impl Lowering<'_> {
    pub(crate) fn scatter(&mut self, scatter: &Scatter) -> Id {
        let shape = self.extents(&scatter.shape);
        let length = self.graph.elements(&shape);
        let parts = scatter.parts.iter().map(|placed| {
            let (mut scopes, extents) = (self.scopes(&placed.within), self.shape_of(placed.value));
            let mut at = self.graph.counters(&extents);
            scopes.extend(Scope::loops(&at));
            let value =
                if placed.counts { self.graph.real(1.0) } else { self.element(placed.value, &at) };
            let (slots, zero) = (self.slots(placed.subject, placed, &shape), self.graph.int(0));
            at.resize(self.model[placed.subject].shape.len(), zero);
            let slot = self.graph.load(slots, &at);
            // A value with no elements has no first one.
            let clamped = self.graph.clamp(slot, length);
            let room = self.shape_of(placed.subject);
            let room = self.graph.elements(&room[extents.len()..]);
            let room = self.graph.min(room, length);
            scopes.push(Scope::When(self.graph.is_nonzero(room)));
            Part { scopes, at: vec![clamped], value: self.graph.as_kind(Kind::Real, value) }
        });
        let parts = parts.collect();
        self.graph.collect(Kind::Real, &[length], Fill::SUM, parts)
    }

    /// Where in an array of `shape` each element of `id` belongs.
    fn slots(&mut self, id: ExprId, placed: &Placed, shape: &[Id]) -> Id {
        let model = self.model;
        if let Op::Index { base, subscripts } = &model[id].op
            && id != placed.base
        {
            let slots = self.slots(*base, placed, shape);
            return self.index(id, *base, slots, subscripts);
        }
        let leading = placed.loops.iter().zip(shape).map(|(&over, &extent)| {
            let (counter, length) = (self.counter(over), self.extent(&model[over].length));
            let first = self.graph.minus(extent, length);
            self.graph.plus(first, counter)
        });
        let leading: Vec<Id> = leading.collect();
        self.build(id, |this, at| this.graph.flatten(shape, &[&leading, at].concat()))
    }
}
