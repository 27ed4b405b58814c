//! Which loops each expression varies with.

use super::{ExprId, LoopId, Model, Op, Size};

/// For each expression, the loops around it whose counters or states it reads, outermost first.
#[derive(Clone, Default)]
pub struct Loops(Vec<Vec<LoopId>>);

impl Loops {
    pub fn new(model: &Model) -> Self {
        let mut loops = Self::default();
        for id in (0..model.exprs.len()).map(ExprId) {
            loops.push(model, &model.operands(&model[id].op));
        }
        loops
    }

    /// Takes in the model's next expression, which has these operands.
    pub fn push(&mut self, model: &Model, operands: &[ExprId]) {
        let expr = &model[ExprId(self.0.len())];
        let inputs = operands.iter().copied().chain(expr.shape.iter().flat_map(Size::atoms));
        // Only a table that `predict` has added stands after its user, and that reads no loop.
        let earlier = inputs.filter_map(|input| self.0.get(input.0));
        let mut loops: Vec<LoopId> = earlier.flatten().copied().collect();
        match &expr.op {
            Op::Counter(over) => loops.push(*over),
            Op::State(scan, _) => loops.push(model[*scan].over),
            Op::Random { within, .. } => loops.extend(within),
            Op::Comprehension { over, .. } => loops.retain(|other| other != over),
            Op::Scan(scan, _) => loops.retain(|&other| other != model[*scan].over),
            _ => {}
        }
        loops.sort_unstable();
        loops.dedup();
        self.0.push(loops);
    }

    /// Forgets all but the first `count` expressions.
    pub fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    pub fn of(&self, id: ExprId) -> &[LoopId] {
        &self.0[id.0]
    }

    /// Whether the values of `id` in all iterations of its loops make a rectangular array.
    pub fn are_rectangular(&self, model: &Model, id: ExprId) -> bool {
        let ranges = self.of(id).iter().flat_map(|&over| model.operands(&Op::Counter(over)));
        let mut atoms = ranges.chain(model[id].shape.iter().flat_map(Size::atoms));
        atoms.all(|atom| self.of(atom).is_empty())
    }
}
