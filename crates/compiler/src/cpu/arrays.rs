//! Storage: setting it aside, filling it and finding elements in it.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};
use forge_runtime::execute::Routine;

use super::emitter::{Emitter, WORD, offset, scalar_type};
use crate::ir::{Fill, Id, Kind};
use crate::schedule::Storage;

/// An array of known size up to this lies in the frame itself.
const LARGEST_INLINE: i64 = 256;
/// One up to this is cleared by straight-line code.
const LARGEST_UNROLLED: i64 = 16;

impl Emitter<'_, '_> {
    pub fn product(&mut self, factors: &[Value]) -> Value {
        let product =
            factors.iter().copied().reduce(|product, factor| self.b.ins().imul(product, factor));
        product.unwrap_or_else(|| self.int(1))
    }

    /// The row-major position of an element.
    pub fn position(&mut self, shape: &[Id], at: &[Value]) -> Value {
        let Some((&first, rest)) = at.split_first() else { return self.int(0) };
        shape[1..].iter().zip(rest).fold(first, |position, (&extent, &index)| {
            let extent = self.value(extent);
            let start = self.b.ins().imul(position, extent);
            self.b.ins().iadd(start, index)
        })
    }

    pub fn address(&mut self, array: Id, at: &[Value]) -> Value {
        let shape = self.unit.graph.shape(array).to_vec();
        let (base, position) = (self.value(array), self.position(&shape, at));
        self.advance(base, position)
    }

    fn known_elements(&self, array: Id) -> Option<i64> {
        let mut extents = self.unit.graph.shape(array).iter();
        extents.try_fold(1i64, |n, &extent| n.checked_mul(self.unit.graph.as_int(extent)?.max(1)))
    }

    /// Room for an array, `width` words to an element. An empty axis gets one element, so that a
    /// clamped index is always in bounds.
    pub fn allocate(&mut self, array: Id, width: i64) -> Value {
        let (base, known) =
            (if self.is_pass { self.scratch } else { self.frame }, self.known_elements(array));
        let slots = if self.is_pass { &mut self.unit.scratch } else { &mut self.unit.frame };
        if let Some(words) =
            known.map(|n| n.saturating_mul(width)).filter(|&words| words <= LARGEST_INLINE)
        {
            let slot = slots.take(words as usize);
            return self.plus(base, slot as i64 * WORD);
        }
        let slot = slots.take_buffer();
        let (mut words, one, too_many) = (self.int(width), self.int(1), self.int(i64::MAX));
        for extent in self.shape(array) {
            let extent = self.b.ins().umax(extent, one);
            let (product, overflows) = self.b.ins().umul_overflow(words, extent);
            words = self.b.ins().select(overflows, too_many, product);
        }
        let capacity = self.read(Kind::Int, base, offset(slot + 1));
        let is_too_small = self.b.ins().icmp(IntCC::UnsignedLessThan, capacity, words);
        let (grow, ready) = (self.b.create_block(), self.b.create_block());
        self.b.ins().brif(is_too_small, grow, &[], ready, &[]);
        self.b.switch_to_block(grow);
        self.b.set_cold_block(grow);
        let buffer = self.plus(base, slot as i64 * WORD);
        let grown = self.call_for(I64, Routine::Grow, &[buffer, words]);
        self.b.ins().brif(grown, ready, &[], self.out_of_memory, &[]);
        self.b.switch_to_block(ready);
        self.read(Kind::Int, base, offset(slot))
    }

    /// The word that a storage starts from, if it matters.
    pub fn identity(&self, storage: Storage) -> Option<u64> {
        storage.fill.identity(self.unit.graph.kind(storage.array))
    }

    pub fn fill(&mut self, address: Value, length: Value, word: u64) {
        let word = self.int(word as i64);
        self.call(Routine::Fill, &[address, length, word], None);
    }

    pub fn declare(&mut self, storage: Storage) {
        let (array, identity) = (storage.array, self.identity(storage));
        if self.unit.graph.is_scalar(array) {
            let kind = self.unit.graph.kind(array);
            let initial = self.literal(kind, identity.unwrap_or(0));
            self.variables.remove(&array);
            return match self.wanted_in(&self.unit.slots, array) {
                Some(slot) => self.store(initial, self.frame, offset(slot)),
                None => self.start_variable(array, initial),
            };
        }
        let (address, shape) = (self.allocate(array, 1), self.shape(array));
        self.define(array, address);
        let length = self.product(&shape);
        if let Some(slot) = self.wanted_in(&self.unit.lengths, array) {
            self.store(length, self.frame, offset(slot));
        }
        match (identity, self.known_elements(array)) {
            (None, _) => {}
            (Some(word), Some(elements)) if elements <= LARGEST_UNROLLED => {
                let word = self.int(word as i64);
                (0..elements as usize)
                    .for_each(|element| self.store(word, address, offset(element)));
            }
            (Some(word), _) => self.fill(address, length, word),
        }
    }

    pub fn start_variable(&mut self, id: Id, initial: Value) {
        let variable = self.b.declare_var(scalar_type(self.unit.graph.kind(id)));
        self.b.def_var(variable, initial);
        self.variables.insert(id, variable);
    }

    /// What an element holds after taking in `value`; `old` reads what it held.
    pub fn combined(
        &mut self,
        fill: Fill,
        old: impl FnOnce(&mut Self) -> Value,
        value: Value,
    ) -> Value {
        match fill {
            Fill::Set => value,
            Fill::Combine(combine) => {
                let old = old(self);
                self.binary(combine.into(), old, value)
            }
        }
    }

    /// Gives what the element then holds.
    pub fn write_at(&mut self, to: Storage, address: Value, offset: i32, value: Value) -> Value {
        let kind = self.unit.graph.kind(to.array);
        let new = self.combined(to.fill, |this| this.read(kind, address, offset), value);
        self.store(new, address, offset);
        new
    }

    pub fn write(&mut self, to: Storage, at: &[Value], value: Value) {
        if let Some(&variable) = self.variables.get(&to.array) {
            let new = self.combined(to.fill, |this| this.b.use_var(variable), value);
            return self.b.def_var(variable, new);
        }
        let address = if at.is_empty() && !self.partials.contains_key(&to.array) {
            let slot = self.unit.slot(to.array);
            self.plus(self.frame, slot as i64 * WORD)
        } else {
            self.address(to.array, at)
        };
        self.write_at(to, address, 0, value);
    }
}
