//! Takes a factorisation or the like for each row of a tile in turn, on a copy of that row's matrices.

use cranelift_codegen::ir::Value;

use super::Tile;
use crate::cpu::emitter::Emitter;
use crate::ir::{Id, Kind, Node};

impl Tile<'_> {
    pub(super) fn matrix(&mut self, e: &mut Emitter, id: Id) {
        let Node::Matrix(op, arguments) = e.unit.graph[id].clone() else {
            unreachable!("it is an operation on matrices")
        };
        let (step, zero) = (self.column_words(), e.int(0));
        let mut varying = arguments.clone();
        varying.retain(|&argument| self.uniformity.varies(e.unit.graph, argument));
        varying.dedup();
        let (columns, results) = (e.values_of(&varying), e.allocate(id, step));
        let copies: Vec<Value> = varying.iter().map(|&argument| e.allocate(argument, 1)).collect();
        e.values.extend(varying.iter().copied().zip(copies.iter().copied()));
        e.repeat(zero..self.rows, 1, |e, row| {
            for ((&argument, &columns), &to) in varying.iter().zip(&columns).zip(&copies) {
                let from = e.advance(columns, row);
                copy(e, argument, (from, step), (to, 1));
            }
            let (from, to) = (e.matrix(id, op, &arguments), e.advance(results, row));
            copy(e, id, (from, 1), (to, step));
        });
        e.values.extend(varying.into_iter().zip(columns).chain([(id, results)]));
    }
}

/// Each end is an address, and the words from one element of `array` to the next.
fn copy(e: &mut Emitter, array: Id, from: (Value, i64), to: (Value, i64)) {
    let (zero, shape) = (e.int(0), e.shape(array));
    let length = e.product(&shape);
    e.repeat(zero..length, 1, |e, element| {
        let [from, to] = [from, to].map(|(start, step)| {
            let words = e.times(element, step);
            e.advance(start, words)
        });
        let word = e.read(Kind::Int, from, 0);
        e.store(word, to, 0);
    });
}
