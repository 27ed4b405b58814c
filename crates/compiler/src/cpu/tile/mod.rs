//! Strip-mines a loop into tiles of rows, and vectorises each tile.
//!
//! A value that differs from row to row is *varying*; the rest are *uniform*, and stay scalar code.
//! The loop's body becomes a sequence of sweeps, each a tight loop of cheap operations over the
//! tile, with calls of wide kernels between them. Inner loops and branches go around sweeps, not
//! inside them. What one sweep leaves for another lies in a *column*: one word for each row.

mod divide;
mod kernel;
mod plan;
mod product;
mod rows;
mod summed;
mod sweep;
mod uniformity;
mod widen;

use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64, I64X2};
use cranelift_codegen::ir::{InstBuilder, Value};
use forge_runtime::execute::Routine;
use forge_runtime::kernels::TILE;
use plan::{Task, Tiling};
use product::Product;
use uniformity::Uniformity;

use super::Import;
use super::emitter::{Emitter, WORD, offset, plain};
use crate::ir::{Id, Kind, Map, Set};
use crate::schedule::{Loop, Phase, Storage};

/// A column is a cache line longer than a tile, so that columns do not compete for cache sets.
const COLUMN: i64 = TILE as i64 + 8;
/// A matrix of up to this many words stays in the cache, and is not worth fetching ahead.
const CACHED_WORDS: i64 = 1 << 17;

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
        self.repeat(range.clone(), TILE as i64, |this, first| {
            let (left, most) = (this.b.ins().isub(range.end, first), this.int(TILE as i64));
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
            this.unit.tile_words = this.unit.tile_words.max(tile.columns.len() * COLUMN as usize);
        });
        true
    }
}

impl Tile<'_> {
    /// Where a node's column starts, in bytes from the start of the tile memory.
    fn column_offset(&mut self, id: Id) -> i64 {
        let next = self.columns.len() as i64;
        *self.columns.entry(id).or_insert(next) * COLUMN * WORD
    }

    fn column(&mut self, e: &mut Emitter, id: Id) -> Value {
        let offset = self.column_offset(id);
        e.plus(e.tiles, offset)
    }

    fn tasks(&mut self, e: &mut Emitter, tasks: &[Task]) {
        for task in tasks {
            match *task {
                Task::Uniform(ref statement) => e.statement(statement),
                Task::Declare(storage) => self.declare(e, storage),
                Task::Sweep(index) => {
                    self.plan.sweeps[index].iter().for_each(|part| self.sweep(e, part));
                }
                Task::Kernel(id) => self.kernel(e, id),
                Task::Product(ref product) => self.product(e, product),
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
    fn declare(&mut self, e: &mut Emitter, storage: Storage) {
        let array = storage.array;
        let (address, length) = if e.unit.graph.is_scalar(array) {
            (self.column(e, array), self.padded)
        } else {
            let (address, mut shape) = (e.allocate(array, COLUMN), e.shape(array));
            e.values.insert(array, address);
            shape.push(e.int(COLUMN));
            (address, e.product(&shape))
        };
        if let Some(identity) = e.identity(storage) {
            e.fill(address, length, identity);
        }
    }

    /// Where this tile of a data matrix starts.
    fn matrix_tile(&self, e: &mut Emitter, matrix: Id) -> Value {
        let mut factors = e.shape(matrix);
        factors[0] = self.first;
        let (base, before) = (e.import(Import::Tiled(matrix)), e.product(&factors));
        e.advance(base, before)
    }

    fn product(&mut self, e: &mut Emitter, product: &Product) {
        let (tile, columns) = (self.matrix_tile(e, product.matrix), e.shape(product.matrix)[1]);
        let at = [e.values_of(&product.vector_at), vec![e.int(0)]].concat();
        let (vector, column) = (e.address(product.vector, &at), self.column(e, product.column));
        let shape = e.shape(product.matrix);
        let (words, none) = (e.product(&shape), e.int(0));
        let is_large = e.compare(IntCC::SignedGreaterThan, words, CACHED_WORDS);
        let turn = e.plus(e.scratch, offset(Routine::TURN).into());
        let turn = e.b.ins().select(is_large, turn, none);
        if product.is_transposed {
            let arguments = [tile, self.padded, columns, column, self.rows, vector, turn];
            e.call(Routine::TileProductTransposed, &arguments, None);
        } else {
            e.call(Routine::TileProduct, &[tile, self.padded, columns, vector, column, turn], None);
        }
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
