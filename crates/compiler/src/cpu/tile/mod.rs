//! Strip-mines a loop into tiles of rows, and vectorises each tile.
//!
//! A value that differs from row to row is *varying*; the rest are *uniform*, and stay scalar code.
//! The loop's body becomes a sequence of sweeps, each a tight loop of cheap operations over the
//! tile, with calls of wide kernels between them. Inner loops and branches go around sweeps, not
//! inside them. What one sweep leaves for another lies in a *column*: one word for each row.

mod divide;
mod kernel;
mod matrix;
mod memory;
mod plan;
mod product;
mod rows;
mod summed;
mod sweep;
mod uniformity;
mod widen;

use std::ops::Range;

use cranelift_codegen::ir::types::{I8, I64, I64X2};
use cranelift_codegen::ir::{InstBuilder, Value};
use plan::{Task, Tiling};
use uniformity::Uniformity;

use super::Import;
use super::emitter::{Emitter, WORD, plain};
use crate::ir::{Id, Kind, Map, Set};
use crate::schedule::{Loop, Phase, Storage};

/// Elements of an array that lie side by side, one for each row.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct UnitStride {
    array: Id,
    at: Vec<Id>,
    /// Whether they are read from the array's tiled copy.
    is_tiled: bool,
}

struct Tile<'p> {
    plan: &'p Tiling,
    uniformity: &'p Uniformity,
    first: Value,
    rows: Value,
    /// `rows`, rounded up to a multiple of 8.
    padded: Value,
    columns: Map<Id, i64>,
    /// The loads whose next tile some sweep fetches.
    fetched: Set<Id>,
}

impl Emitter<'_, '_> {
    /// Emits the loop over `range` and gives true, unless it cannot be run in tiles.
    pub fn tiled_loop(&mut self, repeat: &Loop, range: Range<Value>) -> bool {
        let uniformity =
            Uniformity::of(self.unit.graph, repeat, self.unit.phase == Phase::Evaluation);
        self.unit.vectorisation.note(repeat, uniformity.as_ref().err().copied());
        let Ok(uniformity) = uniformity else { return false };
        let plan = plan::plan(self.unit.graph, &uniformity, &repeat.body);
        self.repeat(range.clone(), plan.height, |this, first| {
            let (left, most) = (this.b.ins().isub(range.end, first), this.int(plan.height));
            let rows = this.b.ins().smin(left, most);
            let (above, mask) = (this.plus(rows, 7), this.int(!7));
            let padded = this.b.ins().band(above, mask);
            let mut tile = Tile {
                plan: &plan,
                uniformity: &uniformity,
                first,
                rows,
                padded,
                columns: Map::default(),
                fetched: Set::default(),
            };
            tile.tasks(this, &plan.tasks);
            this.unit.tile_words =
                this.unit.tile_words.max(tile.columns.len() * tile.column_words() as usize);
        });
        true
    }
}

impl Tile<'_> {
    /// A column is a cache line longer than a tile, so that columns do not compete for cache sets.
    fn column_words(&self) -> i64 {
        self.plan.height + 8
    }

    /// Where a node's column starts, in bytes from the start of the tile memory.
    fn column_offset(&mut self, id: Id) -> i64 {
        let next = self.columns.len() as i64;
        self.column_words() * *self.columns.entry(id).or_insert(next) * WORD
    }

    fn column(&mut self, e: &mut Emitter, id: Id) -> Value {
        let offset = self.column_offset(id);
        e.plus(e.tiles, offset)
    }

    fn tasks(&mut self, e: &mut Emitter, tasks: &[Task]) {
        for task in tasks {
            match *task {
                Task::Uniform(ref statement) => e.statement(statement),
                Task::Declare { storage, is_cleared, in_place_of } => {
                    self.declare(e, storage, is_cleared, in_place_of);
                }
                Task::Sweep(index) => {
                    self.plan.sweeps[index].iter().for_each(|part| self.sweep(e, part));
                }
                Task::Kernel(id) => self.kernel(e, id),
                Task::Product(ref product) => self.product(e, product),
                Task::Matrix(id) => self.matrix(e, id),
                Task::Loop { counter, order, ref tasks } => {
                    let range = e.int(0)..e.extent(counter);
                    e.count(counter, order, range, |e| self.tasks(e, tasks));
                }
                Task::When { condition, ref tasks } => {
                    let condition = e.value(condition);
                    e.when(condition, |e| self.tasks(e, tasks));
                }
                Task::WhenAny { ref mask, ref tasks } => {
                    let holds_anywhere = self.any(e, mask);
                    e.when(holds_anywhere, |e| self.tasks(e, tasks));
                }
            }
        }
    }

    /// A varying array has a column for each of its elements.
    fn declare(
        &mut self,
        e: &mut Emitter,
        storage: Storage,
        is_cleared: bool,
        in_place_of: Option<Id>,
    ) {
        let array = storage.array;
        let (address, length) = if e.unit.graph.is_scalar(array) {
            (self.column(e, array), self.padded)
        } else {
            let address = match in_place_of {
                Some(other) => e.value(other),
                None => e.allocate(array, self.column_words()),
            };
            let mut shape = e.shape(array);
            e.values.insert(array, address);
            shape.push(e.int(self.column_words()));
            (address, e.product(&shape))
        };
        if let Some(identity) = e.identity(storage).filter(|_| is_cleared) {
            e.fill(address, length, identity);
        }
    }

    /// Where one column of this tile of a data matrix starts.
    fn tiled_column(&self, e: &mut Emitter, matrix: Id, at: &[Value]) -> Value {
        let (shape, mut factors) = (e.unit.graph.shape(matrix)[1..].to_vec(), e.shape(matrix));
        factors[0] = self.first;
        let (base, before) = (e.import(Import::Tiled(matrix)), e.product(&factors));
        let (tile, column) = (e.advance(base, before), e.position(&shape, at));
        let before = e.b.ins().imul(column, self.padded);
        e.advance(tile, before)
    }

    /// Whether all of a mask's conditions hold in some row. The search stops at the first.
    fn any(&mut self, e: &mut Emitter, mask: &[Id]) -> Value {
        let columns: Vec<Value> = mask.iter().map(|&condition| self.column(e, condition)).collect();
        let (done, eights) = (e.b.create_block(), e.int(!7));
        let found = e.b.append_block_param(done, I8);
        let (zero, whole) = (e.int(0), e.b.ins().band(self.rows, eights));
        for (range, ty, loads) in [(zero..whole, I64X2, 4), (whole..self.rows, I64, 1)] {
            e.repeat(range, i64::from(loads * ty.lane_count()), |e, row| {
                let starts: Vec<Value> = columns.iter().map(|&at| e.advance(at, row)).collect();
                let mut bits = None;
                for offset in (0..loads).map(|skip| (skip * ty.bytes()) as i32) {
                    let words = starts.iter().map(|&at| e.b.ins().load(ty, plain(), at, offset));
                    let words = words.collect();
                    let holds = e.all_of(words).expect("a branch has a condition");
                    bits = Some(bits.map_or(holds, |so_far| e.b.ins().bor(so_far, holds)));
                }
                let bits = bits.expect("there is a load");
                let holds = if ty.is_vector() { e.b.ins().vany_true(bits) } else { bits };
                let (yes, further) = (e.literal(Kind::Bool, 1), e.b.create_block());
                e.b.ins().brif(holds, done, &[yes.into()], further, &[]);
                e.b.switch_to_block(further);
            });
        }
        let no = e.literal(Kind::Bool, 0);
        e.b.ins().jump(done, &[no.into()]);
        e.b.switch_to_block(done);
        found
    }
}
