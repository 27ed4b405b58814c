//! A sweep's work on one row, or on two side by side.

use std::collections::BTreeMap;

use cranelift_codegen::ir::types::{F64X2, I64X2};
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_frontend::Variable;

use super::plan::Sweep;
use super::{Tile, UnitStride};
use crate::cpu::emitter::{Emitter, WORD, plain};
use crate::cpu::operations::works_on_pairs;
use crate::ir::{Fill, Id, Kind, Map, Node};
use crate::schedule::Write;

/// A value in the rows at hand. Ints, which are mostly indices, stay in separate registers.
#[derive(Clone)]
enum RowValues {
    Pair(Value),
    Each(Vec<Value>),
    /// The same in every row: alone, and if it can be one, as a pair.
    Uniform(Value, Option<Value>),
}

/// A base address and a displacement in bytes.
type Address = (Value, i32);

/// What is the same in every iteration of a sweep. Each sweep loads its own, since a register that
/// lived across a kernel call would be spilled within the loop.
#[derive(Default)]
pub struct Invariants {
    uniforms: BTreeMap<Id, RowValues>,
    starts: BTreeMap<UnitStride, Value>,
    columns: Option<Value>,
}

impl Invariants {
    /// Loads the same things again, here.
    pub fn again(&self, tile: &mut Tile, e: &mut Emitter) -> Invariants {
        let uniforms = self.uniforms.keys().map(|&id| {
            let (value, graph) = (e.value(id), &*e.unit.graph);
            let pairs = graph.is_scalar(id) && graph.kind(id) != Kind::Int;
            (id, RowValues::Uniform(value, pairs.then(|| e.pair([value; 2]))))
        });
        let uniforms = uniforms.collect();
        let starts = self.starts.keys().map(|run| (run.clone(), tile.start_of(e, run)));
        Invariants { uniforms, starts: starts.collect(), columns: Some(e.copy(e.tiles)) }
    }
}

pub struct Rows<'t, 'p> {
    tile: &'t mut Tile<'p>,
    sweep: &'t Sweep,
    invariants: &'t mut Invariants,
    /// The first row's place in the tile is the sum of these.
    row: (Value, i64),
    width: usize,
    known: Map<Id, RowValues>,
}

impl<'t, 'p> Rows<'t, 'p> {
    pub fn new(
        tile: &'t mut Tile<'p>,
        sweep: &'t Sweep,
        invariants: &'t mut Invariants,
        row: (Value, i64),
        width: usize,
    ) -> Self {
        Self { tile, sweep, invariants, row, width, known: Map::default() }
    }

    pub fn run(&mut self, e: &mut Emitter, totals: &[Option<Variable>]) {
        let sweep = self.sweep;
        for &id in &sweep.keeps {
            if self.is_paired(e.unit.graph.kind(id)) {
                let (pair, (address, offset)) = (self.pair(e, id), self.column(e, id));
                e.store(pair, address, offset);
                continue;
            }
            for lane in 0..self.width {
                let (value, (address, offset)) = (self.lane(e, id, lane), self.column(e, id));
                e.store(value, address, offset + lane as i32 * WORD as i32);
            }
        }
        for ((write, mask), total) in sweep.writes.iter().zip(totals) {
            self.write(e, write, mask, *total);
        }
    }

    fn varies(&self, e: &Emitter, id: Id) -> bool {
        self.tile.uniformity.varies(e.unit.graph, id)
    }

    fn is_paired(&self, kind: Kind) -> bool {
        self.width == 2 && kind != Kind::Int
    }

    /// The first row's word in a run that starts `offset` bytes after `start`.
    fn along(&self, e: &mut Emitter, start: Value, offset: i64) -> Address {
        let offset =
            i32::try_from(offset + self.row.1 * WORD).expect("columns are as few as nodes");
        (e.advance(start, self.row.0), offset)
    }

    fn column(&mut self, e: &mut Emitter, id: Id) -> Address {
        let offset = self.tile.column_offset(id);
        self.along(e, self.invariants.columns.unwrap_or(e.tiles), offset)
    }

    fn read(&self, e: &mut Emitter, kind: Kind, (address, offset): Address) -> RowValues {
        if self.is_paired(kind) {
            let ty = if kind == Kind::Real { F64X2 } else { I64X2 };
            return RowValues::Pair(e.b.ins().load(ty, plain(), address, offset));
        }
        let offsets = (0..self.width as i32).map(|lane| offset + lane * WORD as i32);
        RowValues::Each(offsets.map(|offset| e.read(kind, address, offset)).collect())
    }

    fn uniform(&mut self, e: &mut Emitter, id: Id) -> RowValues {
        let entry = self.invariants.uniforms.entry(id);
        entry.or_insert_with(|| RowValues::Uniform(e.value(id), None)).clone()
    }

    fn get(&mut self, e: &mut Emitter, id: Id) -> RowValues {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        let lanes = if !self.varies(e, id) || !e.unit.graph.is_scalar(id) {
            self.uniform(e, id)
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
        let pair = match self.get(e, id) {
            RowValues::Pair(pair) | RowValues::Uniform(_, Some(pair)) => return pair,
            RowValues::Uniform(value, None) => e.pair([value; 2]),
            RowValues::Each(values) => e.pair([values[0], values[1]]),
        };
        self.known.insert(id, RowValues::Pair(pair));
        pair
    }

    fn lane(&mut self, e: &mut Emitter, id: Id, lane: usize) -> Value {
        match self.get(e, id) {
            RowValues::Pair(pair) => e.lane_of(pair, lane),
            RowValues::Each(values) => values[lane],
            RowValues::Uniform(value, _) => value,
        }
    }

    fn lanes(&mut self, e: &mut Emitter, ids: &[Id], lane: usize) -> Vec<Value> {
        ids.iter().map(|&id| self.lane(e, id, lane)).collect()
    }

    fn each(&mut self, mut value: impl FnMut(&mut Self, usize) -> Value) -> RowValues {
        RowValues::Each((0..self.width).map(|lane| value(self, lane)).collect())
    }

    fn compute(&mut self, e: &mut Emitter, id: Id) -> RowValues {
        let (kind, operands) = (e.unit.graph.kind(id), e.unit.graph.operands(id).to_vec());
        match e.unit.graph[id] {
            Node::Counter { .. } => {
                let row = e.b.ins().iadd(self.tile.first, self.row.0);
                self.each(|this, lane| e.plus(row, this.row.1 + lane as i64))
            }
            Node::Load(array, _) => {
                let (at, is_tiled) = (operands[1..].to_vec(), self.tile.uniformity.is_tiled(id));
                match self.contiguous(e, UnitStride { array, at, is_tiled }) {
                    Some(place) => self.read(e, kind, place),
                    None => self.each(|this, lane| {
                        let place = this.scattered(e, array, &operands[1..], lane);
                        e.read(kind, place.0, place.1)
                    }),
                }
            }
            _ if self.width == 2 && works_on_pairs(e.unit.graph, id) => {
                let operands: Vec<Value> =
                    operands.iter().map(|&operand| self.pair(e, operand)).collect();
                RowValues::Pair(e.operation(id, &operands))
            }
            _ => self.each(|this, lane| {
                e.unit.vectorisation.by_row.extend((lane > 0).then_some(id));
                let operands = this.lanes(e, &operands, lane);
                e.operation(id, &operands)
            }),
        }
    }

    /// Where the first row's element is, if the next row's follows it.
    fn contiguous(&mut self, e: &mut Emitter, run: UnitStride) -> Option<Address> {
        if !(run.is_tiled || self.tile.uniformity.is_contiguous(e.unit.graph, run.array, &run.at)) {
            return None;
        }
        if run.at.is_empty() {
            return Some(self.column(e, run.array));
        }
        let start = self.invariants.starts.entry(run);
        let start = *start.or_insert_with_key(|run| self.tile.start_of(e, run));
        Some(self.along(e, start, 0))
    }

    fn scattered(&mut self, e: &mut Emitter, array: Id, at: &[Id], lane: usize) -> Address {
        let (address, offset) = match *at {
            [] => self.column(e, array),
            _ if self.varies(e, array) => {
                let (base, at) = (self.lane(e, array, 0), self.lanes(e, at, lane));
                let column = self.tile.element(e, array, base, &at);
                self.along(e, column, 0)
            }
            [ref outer @ .., last] => {
                // Indices in the data count from 1, and the address takes that off for nothing.
                let is_near = |&(_, by): &(Id, i64)| by.unsigned_abs() < 1 << 20;
                let split = e.unit.graph.split_offset(last).filter(is_near);
                let (last, by) =
                    split.filter(|_| self.sweep.computes.contains(&last)).unwrap_or((last, 0));
                let (base, at) =
                    (self.lane(e, array, 0), self.lanes(e, &[outer, &[last]].concat(), lane));
                return (self.tile.element(e, array, base, &at), (by * WORD) as i32);
            }
        };
        (address, offset + lane as i32 * WORD as i32)
    }

    fn write(&mut self, e: &mut Emitter, write: &Write, mask: &[Id], total: Option<Variable>) {
        let (array, kind) = (write.to.array, e.unit.graph.kind(write.value));
        let run = UnitStride { array, at: write.at.clone(), is_tiled: false };
        let contiguous = self.contiguous(e, run);
        if self.is_paired(kind) && (contiguous.is_some() || total.is_some()) {
            return self.write_pair(e, write, mask, contiguous, total);
        }
        for lane in 0..self.width {
            let (value, mask) = (self.lane(e, write.value, lane), self.lanes(e, mask, lane));
            let place = match contiguous {
                Some((address, offset)) => Some((address, offset + lane as i32 * WORD as i32)),
                None => (!write.at.is_empty()).then(|| self.scattered(e, array, &write.at, lane)),
            };
            let put = |e: &mut Emitter| match place {
                Some((address, offset)) => _ = e.write_at(write.to, address, offset, value),
                None => e.write(write.to, &[], value),
            };
            match e.all_of(mask) {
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
        mask: &[Id],
        place: Option<Address>,
        total: Option<Variable>,
    ) {
        let conditions = mask.iter().map(|&condition| self.pair(e, condition)).collect();
        let (mut value, mut mask) = (self.pair(e, write.value), e.all_of(conditions));
        if let Some(mask) = mask.take_if(|_| write.to.fill == Fill::SUM) {
            value = e.masked(mask, value);
        }
        let ty = e.type_of(value);
        let old = |e: &mut Emitter| match (total, place) {
            (Some(total), _) => e.b.use_var(total),
            (_, Some((address, offset))) => e.b.ins().load(ty, plain(), address, offset),
            _ => unreachable!("a pair goes to one or the other"),
        };
        let mut new = e.combined(write.to.fill, old, value);
        if let Some(mask) = mask {
            let old = old(e);
            new = e.select(mask, new, old);
        }
        if let Some(total) = total {
            e.b.def_var(total, new);
        }
        if let Some((address, offset)) = place {
            e.store(new, address, offset);
        }
    }
}
