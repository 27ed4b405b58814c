//! Chooses which loop of a nest runs in tiles. Where the model leaves the sizes open, each likely
//! choice is compiled, and the data's sizes decide. The layout never does.

use std::collections::BTreeSet;
use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value};
use forge_runtime::kernels::TILE;

use super::collapse::{Collapsed, collapse};
use super::emitter::Emitter;
use crate::ir::{Binary, Graph, Id, Node};
use crate::schedule::{Loop, Phase, Statement, walk};

/// A loop up to this long is short: starting its tiles costs more than the work in them.
const SHORT_LOOP: i64 = 32;
/// No loop shorter than this is tiled around another.
const SHORTEST_OUTER: i64 = 6;
/// An inner loop with no more statements than this is a dot product or the like, which suits tiles of few rows.
const LIGHT_BODY: usize = 4;

/// How long a loop must be to be tiled around one of this length. Its rows lie apart in memory,
/// which costs a little for every element, while the inner loop would cost much for each start.
fn worth_tiling_around(inner: i64) -> i64 {
    SHORTEST_OUTER.max(inner + inner * inner / 4)
}

fn inner_loops(repeat: &Loop) -> impl Iterator<Item = &Loop> {
    walk(&repeat.body).filter_map(|statement| match statement {
        Statement::Loop(inner) => Some(inner),
        _ => None,
    })
}

/// Stands for an inner loop's length. For a triangular loop, that is the length of the one around it.
fn length_of(graph: &Graph, inner: &Loop) -> Id {
    let extent = graph.extent(inner.counter);
    let mut side = extent;
    while !graph.free(side).is_empty() {
        side = match graph[side] {
            Node::Counter { extent, .. } => extent,
            Node::Binary(Binary::Add | Binary::Max, a, b) if graph.as_int(b).is_some() => a,
            _ => return extent,
        };
    }
    side
}

impl Emitter<'_, '_> {
    /// A loop with independent iterations, other than that of a pass.
    pub fn serial_loop(&mut self, repeat: &Loop) {
        let (zero, extent) = (self.int(0), self.extent(repeat.counter));
        if let Some(nest) = collapse(self.unit.graph, repeat) {
            self.unit.vectorisation.note(repeat, None);
            self.collapsed(repeat.counter, &nest, zero..extent);
            return nest.rest.iter().for_each(|rest| self.serial_loop(rest));
        }
        let graph = &*self.unit.graph;
        let inner: BTreeSet<Id> =
            inner_loops(repeat).map(|inner| length_of(graph, inner)).collect();
        let outer = graph.extent(repeat.counter);
        let may_be_short = |&extent: &Id| {
            extent != outer
                && self.unit.phase.is_given(graph, extent)
                && graph.as_int(extent).is_none_or(|length| length <= SHORT_LOOP)
        };
        let stated = inner.iter().filter_map(|&extent| graph.as_int(extent)).max().unwrap_or(0);
        let may_pay = inner.iter().all(may_be_short)
            && graph.as_int(outer).is_none_or(|length| length >= worth_tiling_around(stated));
        let is_stated = inner.iter().chain([&outer]).all(|&size| graph.as_int(size).is_some());
        if inner.is_empty() || (may_pay && is_stated) {
            return self.tiled_if_possible(repeat, zero..extent);
        }
        if !may_pay {
            return self.scalar_loop(repeat, zero..extent);
        }
        let longest = self.longest(inner);
        let (square, two) = (self.b.ins().imul(longest, longest), self.int(2));
        let quarter = self.b.ins().ushr(square, two);
        let (least, floor) = (self.b.ins().iadd(longest, quarter), self.int(SHORTEST_OUTER));
        let least = self.b.ins().smax(least, floor);
        let is_short = self.compare(IntCC::SignedLessThanOrEqual, longest, SHORT_LOOP);
        let is_long = self.b.ins().icmp(IntCC::SignedGreaterThanOrEqual, extent, least);
        let pays = self.b.ins().band(is_short, is_long);
        self.tiled_when(pays, repeat, zero..extent);
    }

    /// Some of the rows of a pass. They are tiled, unless they are few and each holds a long loop.
    pub fn row_loop(&mut self, repeat: &Loop, range: Range<Value>) {
        let (graph, phase) = (&*self.unit.graph, self.unit.phase);
        let rows = graph.extent(repeat.counter);
        // A walker's result must not depend on how many share its batch.
        if graph.is_batch(rows) || graph.batch_depth(rows) > 1 || phase == Phase::Load {
            return self.tiled_if_possible(repeat, range);
        }
        if let Some(nest) = collapse(graph, repeat) {
            self.unit.vectorisation.note(repeat, None);
            // Chains may take turns at each tile of rows, which must not change the order of a sum.
            return self.repeat(range.clone(), TILE as i64, |this, first| {
                let next = this.plus(first, TILE as i64);
                let last = this.b.ins().smin(next, range.end);
                this.collapsed(repeat.counter, &nest, first..last);
                nest.rest.iter().for_each(|rest| this.row_loop(rest, first..last));
            });
        }
        let heavy = inner_loops(repeat).filter(|inner| inner.body.len() > LIGHT_BODY);
        let may_be_long = |&extent: &Id| {
            extent != rows
                && phase.is_given(graph, extent)
                && graph.as_int(extent).is_none_or(|length| length > SHORT_LOOP)
        };
        let inner: BTreeSet<Id> =
            heavy.map(|inner| graph.extent(inner.counter)).filter(may_be_long).collect();
        if inner.is_empty() || graph.as_int(rows).is_some_and(|rows| rows > SHORT_LOOP) {
            return self.tiled_if_possible(repeat, range);
        }
        let (rows, longest) = (self.value(rows), self.longest(inner));
        let are_many = self.compare(IntCC::SignedGreaterThan, rows, SHORT_LOOP);
        let twice = self.times(rows, 2);
        let are_enough = self.b.ins().icmp(IntCC::SignedGreaterThan, twice, longest);
        let pays = self.b.ins().bor(are_many, are_enough);
        self.tiled_when(pays, repeat, range);
    }

    fn collapsed(&mut self, row: Id, nest: &Collapsed, rows: Range<Value>) {
        let zero = self.int(0);
        self.values.insert(row, zero);
        self.nested(|this| {
            nest.indices.iter().for_each(|index| this.statement(index));
            for inner in &nest.loops {
                let columns = this.extent(inner.counter);
                let [first, last] = [rows.start, rows.end].map(|i| this.b.ins().imul(i, columns));
                this.tiled_if_possible(inner, first..last);
            }
        });
    }

    fn longest(&mut self, extents: BTreeSet<Id>) -> Value {
        let lengths = self.values_of(&Vec::from_iter(extents)).into_iter();
        lengths.reduce(|a, b| self.b.ins().smax(a, b)).expect("there is an inner loop")
    }

    fn tiled_if_possible(&mut self, repeat: &Loop, range: Range<Value>) {
        if !self.tiled_loop(repeat, range.clone()) {
            self.scalar_loop(repeat, range);
        }
    }

    /// Tiles take all of the iterations or none.
    fn tiled_when(&mut self, condition: Value, repeat: &Loop, range: Range<Value>) {
        let last = self.b.ins().select(condition, range.end, range.start);
        let first = if self.tiled_loop(repeat, range.start..last) { last } else { range.start };
        self.scalar_loop(repeat, first..range.end);
    }

    fn scalar_loop(&mut self, repeat: &Loop, range: Range<Value>) {
        self.count(repeat.counter, repeat.order, range, |this| this.statements(&repeat.body));
    }
}
