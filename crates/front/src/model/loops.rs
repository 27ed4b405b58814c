//! The dependence of each expression on loops: its free counters.

use super::{ExprId, LoopId, Model, Op, Size};

/// For each expression, the loops around it whose counters or states it reads, outermost first.
#[derive(Clone, Default)]
pub struct Loops(Vec<Vec<LoopId>>);

impl Loops {
    pub fn new(model: &Model) -> Self {
        let mut loops = Self::default();
        for id in model.in_order(model.ids()) {
            loops.insert(model, id, &model.operands(&model[id].op));
        }
        loops
    }

    /// Takes in an expression, after its operands.
    pub(crate) fn insert(&mut self, model: &Model, id: ExprId, operands: &[ExprId]) {
        let expr = &model[id];
        let inputs = operands.iter().copied().chain(expr.shape.iter().flat_map(Size::atoms));
        let mut loops: Vec<LoopId> = inputs.flat_map(|input| self.of(input)).copied().collect();
        match &expr.op {
            Op::Counter(over) => loops.push(*over),
            Op::State(scan, _) => loops.push(model[*scan].over),
            Op::EarlierState(scan, _, steps) => loops.extend([model[*scan].over, *steps]),
            Op::Random { within, .. } => loops.extend(within),
            Op::Comprehension { over, .. } => loops.retain(|other| other != over),
            Op::Scan(scan, _) => loops.retain(|&other| other != model[*scan].over),
            _ => {}
        }
        loops.sort_unstable();
        loops.dedup();
        self.0.resize(model.exprs.len(), Vec::new());
        self.0[id.0] = loops;
    }

    /// Forgets all but the first `count` expressions.
    pub(crate) fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    pub fn of(&self, id: ExprId) -> &[LoopId] {
        &self.0[id.0]
    }

    /// Whether the values of `id` in all iterations of its loops make a rectangular array.
    pub(crate) fn are_rectangular(&self, model: &Model, id: ExprId) -> bool {
        let ranges = self.of(id).iter().flat_map(|&over| model.operands(&Op::Counter(over)));
        let mut atoms = ranges.chain(model[id].shape.iter().flat_map(Size::atoms));
        atoms.all(|atom| self.of(atom).is_empty())
    }
}
