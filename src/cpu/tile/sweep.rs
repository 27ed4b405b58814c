//! One loop of cheap operations over a tile: two rows at a time, then the odd one.

use cranelift_codegen::ir::types::{F64X2, I64X2};
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_frontend::Variable;

use super::plan::Sweep;
use super::{COLUMN, Tile};
use crate::cpu::emitter::{Emitter, WORD, plain};
use crate::cpu::operations::works_on_pairs;
use crate::ir::{Fill, Id, Kind, Map, Node};
use crate::schedule::Write;

/// A value in the rows at hand. Ints, which are mostly indices, stay in separate registers.
#[derive(Clone)]
enum Lanes {
    Pair(Value),
    Each(Vec<Value>),
}

/// One iteration of a sweep.
struct Rows<'t, 'p> {
    tile: &'t mut Tile<'p>,
    sweep: &'t Sweep,
    /// The first row's place in the tile.
    row: Value,
    width: usize,
    known: Map<Id, Lanes>,
}

impl Tile<'_> {
    pub(super) fn sweep(&mut self, e: &mut Emitter, sweep: &Sweep) {
        // Where all rows add to one element, they do so in a register first.
        let totals = sweep.writes.iter().map(|(write, _)| {
            let graph = &*e.unit.graph;
            let is_joint = graph.kind(write.value) == Kind::Real
                && !self.variation.varies(graph, write.to.array)
                && !self.variation.any_varies(graph, &write.at);
            let identity = e.identity(write.to).filter(|_| is_joint)?;
            let identity = e.literal(Kind::Real, identity);
            let (total, initial) = (e.b.declare_var(F64X2), e.pair([identity; 2]));
            e.b.def_var(total, initial);
            Some(total)
        });
        let totals: Vec<Option<Variable>> = totals.collect();
        let (zero, one, evens) = (e.int(0), e.int(1), e.int(!1));
        let (paired, is_odd) = (e.b.ins().band(self.rows, evens), e.b.ins().band(self.rows, one));
        e.repeat(zero, paired, 2, |e, row| Rows::new(self, sweep, row, 2).run(e, &totals));
        for ((write, _), total) in sweep.writes.iter().zip(&totals) {
            let Some(total) = total.map(|total| e.b.use_var(total)) else { continue };
            let [first, second] = [0, 1].map(|lane| e.lane_of(total, lane));
            let (both, at) = (e.combined(write.to.fill, |_| first, second), e.values_of(&write.at));
            e.write(write.to, &at, both);
        }
        e.when(is_odd, |e| Rows::new(self, sweep, paired, 1).run(e, &vec![None; totals.len()]));
    }
}

impl<'t, 'p> Rows<'t, 'p> {
    fn new(tile: &'t mut Tile<'p>, sweep: &'t Sweep, row: Value, width: usize) -> Self {
        Self { tile, sweep, row, width, known: Map::default() }
    }

    fn run(&mut self, e: &mut Emitter, totals: &[Option<Variable>]) {
        let sweep = self.sweep;
        for &id in &sweep.keeps {
            let (value, (address, offset)) = (self.get(e, id), self.column(e, id));
            match value {
                Lanes::Pair(pair) => e.store(pair, address, offset),
                Lanes::Each(values) => {
                    (0..).zip(values).for_each(|(lane, value)| {
                        e.store(value, address, offset + lane * WORD as i32)
                    });
                }
            }
        }
        for ((write, mask), total) in sweep.writes.iter().zip(totals) {
            self.write(e, write, *mask, *total);
        }
    }

    fn varies(&self, e: &Emitter, id: Id) -> bool {
        self.tile.variation.varies(e.unit.graph, id)
    }

    fn is_paired(&self, kind: Kind) -> bool {
        self.width == 2 && kind != Kind::Int
    }

    fn column(&mut self, e: &mut Emitter, id: Id) -> (Value, i32) {
        let offset = i32::try_from(self.tile.column_offset(id))
            .expect("columns are as few as the model's nodes");
        (e.advance(e.tiles, self.row), offset)
    }

    fn read(&self, e: &mut Emitter, kind: Kind, (address, offset): (Value, i32)) -> Lanes {
        if self.is_paired(kind) {
            let ty = if kind == Kind::Real { F64X2 } else { I64X2 };
            return Lanes::Pair(e.b.ins().load(ty, plain(), address, offset));
        }
        Lanes::Each(
            (0..self.width as i32)
                .map(|lane| e.read(kind, address, offset + lane * WORD as i32))
                .collect(),
        )
    }

    fn get(&mut self, e: &mut Emitter, id: Id) -> Lanes {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        let lanes = if !self.varies(e, id) {
            Lanes::Each(vec![e.value(id); self.width])
        } else if self.sweep.computes.contains(&id) {
            self.compute(e, id)
        } else {
            let column = self.column(e, id);
            self.read(e, e.unit.graph.kind(id), column)
        };
        self.known.insert(id, lanes.clone());
        lanes
    }

    fn pair(&mut self, e: &mut Emitter, id: Id) -> Value {
        match self.get(e, id) {
            Lanes::Pair(pair) => pair,
            Lanes::Each(values) => e.pair([values[0], values[1]]),
        }
    }

    fn lane(&mut self, e: &mut Emitter, id: Id, lane: usize) -> Value {
        match self.get(e, id) {
            Lanes::Pair(pair) => e.lane_of(pair, lane),
            Lanes::Each(values) => values[lane],
        }
    }

    fn lanes(&mut self, e: &mut Emitter, ids: &[Id], lane: usize) -> Vec<Value> {
        ids.iter().map(|&id| self.lane(e, id, lane)).collect()
    }

    fn each(&mut self, mut value: impl FnMut(&mut Self, usize) -> Value) -> Lanes {
        Lanes::Each((0..self.width).map(|lane| value(self, lane)).collect())
    }

    fn compute(&mut self, e: &mut Emitter, id: Id) -> Lanes {
        let (kind, operands) = (e.unit.graph.kind(id), e.unit.graph.operands(id).to_vec());
        match e.unit.graph[id] {
            Node::Counter { .. } => {
                let row = e.b.ins().iadd(self.tile.first, self.row);
                self.each(|_, lane| e.plus(row, lane as i64))
            }
            Node::Load(matrix, _) if self.tile.variation.is_tiled(id) => {
                let (shape, at) =
                    (e.unit.graph.shape(matrix)[1..].to_vec(), e.values_of(&operands[2..]));
                let (tile, column) = (self.tile.matrix_tile(e, matrix), e.position(&shape, &at));
                let before = e.b.ins().imul(column, self.tile.padded);
                let column = e.advance(tile, before);
                let address = e.advance(column, self.row);
                self.read(e, kind, (address, 0))
            }
            Node::Load(array, _) => match self.contiguous(e, array, &operands[1..]) {
                Some(address) => self.read(e, kind, address),
                None => self.each(|this, lane| {
                    let address = this.scattered(e, array, &operands[1..], lane);
                    e.read(kind, address, 0)
                }),
            },
            _ if self.width == 2 && works_on_pairs(e.unit.graph, id) => {
                let operands: Vec<Value> =
                    operands.iter().map(|&operand| self.pair(e, operand)).collect();
                Lanes::Pair(e.operation(id, &operands))
            }
            _ => self.each(|this, lane| {
                let operands = this.lanes(e, &operands, lane);
                e.operation(id, &operands)
            }),
        }
    }

    /// Where the first row's element is, if the next row's follows it.
    fn contiguous(&mut self, e: &mut Emitter, array: Id, at: &[Id]) -> Option<(Value, i32)> {
        if !self.tile.variation.is_contiguous(e.unit.graph, array, at) {
            return None;
        }
        if at.is_empty() {
            return Some(self.column(e, array));
        }
        let at: Vec<Value> = at.iter().map(|&index| self.at_tile_start(e, index)).collect();
        let start = self.element(e, array, &at);
        Some((e.advance(start, self.row), 0))
    }

    /// A uniform or consecutive index, in the tile's first row.
    fn at_tile_start(&mut self, e: &mut Emitter, index: Id) -> Value {
        match e.unit.graph[index] {
            _ if !self.varies(e, index) => e.value(index),
            Node::Binary(op, a, b) => {
                let (a, b) = (self.at_tile_start(e, a), self.at_tile_start(e, b));
                e.binary(op, a, b)
            }
            _ => self.tile.first,
        }
    }

    /// The address of an element, or in a varying array, of the element's column.
    fn element(&mut self, e: &mut Emitter, array: Id, at: &[Value]) -> Value {
        if !self.varies(e, array) {
            return e.address(array, at);
        }
        if at.is_empty() {
            return self.tile.column(e, array);
        }
        let shape = e.unit.graph.shape(array).to_vec();
        let (base, position) = (e.value(array), e.position(&shape, at));
        let words = e.times(position, COLUMN);
        e.advance(base, words)
    }

    fn scattered(&mut self, e: &mut Emitter, array: Id, at: &[Id], lane: usize) -> Value {
        let at = self.lanes(e, at, lane);
        let element = self.element(e, array, &at);
        if !self.varies(e, array) {
            return element;
        }
        let row = e.plus(self.row, lane as i64);
        e.advance(element, row)
    }

    fn write(&mut self, e: &mut Emitter, write: &Write, mask: Option<Id>, total: Option<Variable>) {
        let (array, kind) = (write.to.array, e.unit.graph.kind(write.value));
        if self.is_paired(kind) {
            let address = self.contiguous(e, array, &write.at);
            if address.is_some() || total.is_some() {
                return self.write_pair(e, write, mask, address, total);
            }
        }
        for lane in 0..self.width {
            let (value, mask) =
                (self.lane(e, write.value, lane), mask.map(|mask| self.lane(e, mask, lane)));
            let is_shared_scalar = write.at.is_empty() && !self.varies(e, array);
            let address = (!is_shared_scalar).then(|| self.scattered(e, array, &write.at, lane));
            let put = |e: &mut Emitter| match address {
                Some(address) => e.write_at(write.to, address, value),
                None => e.write(write.to, &[], value),
            };
            match mask {
                Some(mask) => e.when(mask, put),
                None => put(e),
            }
        }
    }

    /// Writes both rows at once, to neighbouring elements or else to a running total.
    fn write_pair(
        &mut self,
        e: &mut Emitter,
        write: &Write,
        mask: Option<Id>,
        address: Option<(Value, i32)>,
        total: Option<Variable>,
    ) {
        let (mut value, mut mask) =
            (self.pair(e, write.value), mask.map(|mask| self.pair(e, mask)));
        if let Some(mask) = mask.take_if(|_| write.to.fill == Fill::SUM) {
            value = e.masked(mask, value);
        }
        let ty = e.type_of(value);
        let old = |e: &mut Emitter| match (total, address) {
            (Some(total), _) => e.b.use_var(total),
            (_, Some((address, offset))) => e.b.ins().load(ty, plain(), address, offset),
            _ => unreachable!("a pair goes to one or the other"),
        };
        let mut new = e.combined(write.to.fill, old, value);
        if let Some(mask) = mask {
            let old = old(e);
            new = e.select(mask, new, old);
        }
        total.into_iter().for_each(|total| e.b.def_var(total, new));
        address.into_iter().for_each(|(address, offset)| e.store(new, address, offset));
    }
}
