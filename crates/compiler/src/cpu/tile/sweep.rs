//! One loop of cheap operations over a tile, two, four or eight rows to an instruction.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::F64X2;
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_frontend::Variable;

use super::plan::Sweep;
use super::rows::{Invariants, Rows};
use super::{Tile, UnitStride};
use crate::cpu::emitter::Emitter;
use crate::ir::{Id, Kind, Node};
use crate::schedule::Write;

/// A sweep with no more operations than this takes four rows to an iteration, as a wide one does.
const SHORT: usize = 24;

impl Tile<'_> {
    pub(super) fn sweep(&mut self, e: &mut Emitter, sweep: &Sweep) {
        let is_short = sweep.computes.len() + sweep.writes.len() <= SHORT;
        let step = if sweep.is_wide || is_short { 4 } else { 2 };
        let mask = e.int(-step);
        let whole = e.b.ins().band(self.rows, mask);

        // The remainder loop is emitted first, which shows what invariants the main loop needs.
        let mut needed = Invariants::default();
        e.repeat(whole..self.rows, 1, |e, row| {
            Rows::new(self, sweep, &mut needed, (row, 0), 1)
                .run(e, &vec![None; sweep.writes.len()]);
        });
        let has_any = e.compare(IntCC::NotEqual, whole, 0);
        e.when(has_any, |e| {
            let totals = match e.unit.width.filter(|_| sweep.is_wide) {
                Some(width) => self.wide_rows(e, sweep, whole, width),
                None => self.paired_rows(e, sweep, &needed, whole, step),
            };
            Self::write_totals(e, sweep, totals);
        });
    }

    fn write_totals(e: &mut Emitter, sweep: &Sweep, totals: Vec<Vec<Value>>) {
        for ((write, _), pairs) in sweep.writes.iter().zip(totals) {
            let fill = write.to.fill;
            let total =
                pairs.into_iter().reduce(|first, second| e.combined(fill, |_| first, second));
            let Some(total) = total else { continue };
            let [first, second] = [0, 1].map(|lane| e.lane_of(total, lane));
            let (both, at) = (e.combined(fill, |_| first, second), e.values_of(&write.at));
            e.write(write.to, &at, both);
        }
    }

    /// Runs a sweep on its first `rows` rows, `step` at a time. Gives each total's pairs.
    fn paired_rows(
        &mut self,
        e: &mut Emitter,
        sweep: &Sweep,
        needed: &Invariants,
        rows: Value,
        step: i64,
    ) -> Vec<Vec<Value>> {
        // Only a wide sweep must keep four sums apart, and two take fewer registers.
        let sets = (0..1 + usize::from(sweep.is_wide))
            .map(|_| sweep.writes.iter().map(|(write, _)| self.total(e, write)).collect());
        let sets: Vec<Vec<Option<Variable>>> = sets.collect();
        let (zero, mut invariants) = (e.int(0), needed.again(self, e));
        e.repeat(zero..rows, step, |e, row| {
            for (skip, totals) in (0..step).step_by(2).zip(sets.iter().cycle()) {
                Rows::new(self, sweep, &mut invariants, (row, skip), 2).run(e, totals);
            }
        });
        let pairs = |write: usize| {
            sets.iter().filter_map(|set| set[write]).map(|total| e.b.use_var(total)).collect()
        };
        (0..sweep.writes.len()).map(pairs).collect()
    }

    fn total(&self, e: &mut Emitter, write: &Write) -> Option<Variable> {
        let identity = self.start_of_total(e, write)?;
        let (total, initial) = (e.b.declare_var(F64X2), e.pair([identity; 2]));
        e.b.def_var(total, initial);
        Some(total)
    }

    /// Where all rows add to one element, they do so in a register first, which starts from this.
    pub(super) fn start_of_total(&self, e: &mut Emitter, write: &Write) -> Option<Value> {
        let identity =
            e.identity(write.to).filter(|_| self.uniformity.is_joint(e.unit.graph, write));
        identity.map(|identity| e.literal(Kind::Real, identity))
    }

    /// Where the tile's first row finds an element that the next row finds right after it.
    pub(super) fn start_of(&mut self, e: &mut Emitter, run: &UnitStride) -> Value {
        let UnitStride { array, ref at, is_tiled } = *run;
        if is_tiled {
            let at = e.values_of(&at[1..]);
            return self.tiled_column(e, array, &at);
        }
        let at: Vec<Value> = at.iter().map(|&index| self.in_first_row(e, index)).collect();
        let base = e.value(array);
        self.element(e, array, base, &at)
    }

    /// A uniform or consecutive index, in the tile's first row.
    fn in_first_row(&self, e: &mut Emitter, index: Id) -> Value {
        match e.unit.graph[index] {
            _ if !self.uniformity.varies(e.unit.graph, index) => e.value(index),
            Node::Binary(op, a, b) => {
                let (a, b) = (self.in_first_row(e, a), self.in_first_row(e, b));
                e.binary(op, a, b)
            }
            _ => self.first,
        }
    }

    /// The address of an element, or in a varying array, of the element's column.
    pub(super) fn element(&self, e: &mut Emitter, array: Id, base: Value, at: &[Value]) -> Value {
        let shape = e.unit.graph.shape(array).to_vec();
        let position = e.position(&shape, at);
        let words = e.times(
            position,
            if self.uniformity.varies(e.unit.graph, array) { self.column_words() } else { 1 },
        );
        e.advance(base, words)
    }
}
