//! Sharding propagation: a forward data-flow analysis that says where each expression's rows lie.
//!
//! The result of a violation counts as replicated, as it would be once its data was. So a later
//! operation is reported only if it is at fault for other data.

use rustc_hash::FxHashMap as Map;

use super::axes::row_position;
use super::violation::{Cause, Violation, add_sources};
use super::{Placement, Verdict, order};
use crate::model::{
    CallId, DataId, Enclosing, ExprId, LoopId, Model, OdeId, Op, Origin, Reduction, ScanId, Size,
    Stage,
};
use crate::source::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Sharding {
    /// Any device can work out all of it.
    #[default]
    Replicated,
    /// Each device has its own rows along this axis. Only the first is allowed, but another is
    /// followed all the same, in case it goes on to pair rows.
    Axis(usize),
    /// It belongs to the row at which a loop over all rows stands.
    Row { over: LoopId, read: ExprId },
}

#[derive(Clone, Debug, Default)]
pub(super) struct FlowFacts {
    pub sharding: Sharding,
    /// The sharded data that it is made from, unless it is replicated.
    pub sources: Vec<DataId>,
    /// The loops over a row axis that it varies with. Unlike `Loops`, this follows a scan's states.
    pub loops: Vec<LoopId>,
    /// The violation that moved the row axis away from the first axis, here or in an input.
    pub moved: Option<usize>,
    /// The latest violation that it depends on.
    violation: Option<usize>,
    /// The longest chain of all-reduces that leads to it, and the built-in call that makes the last.
    rounds: (usize, Option<CallId>),
}

/// A scan or an ODE. Its variables get their sharding from its body, so the analysis iterates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Binder {
    Scan(ScanId),
    Ode(OdeId),
}

pub(super) struct Flow<'m> {
    pub model: &'m Model,
    row_axes: &'m [Size],
    placements: &'m [Placement],
    values: Vec<FlowFacts>,
    pub violations: Vec<Violation>,
    bound: Map<Binder, FlowFacts>,
    is_settled: bool,
}

impl std::ops::Index<ExprId> for Flow<'_> {
    type Output = FlowFacts;

    fn index(&self, id: ExprId) -> &FlowFacts {
        &self.values[id.0]
    }
}

impl<'m> Flow<'m> {
    /// Analyses the expressions in `order`.
    pub fn new(
        model: &'m Model,
        row_axes: &'m [Size],
        placements: &'m [Placement],
        order: &[ExprId],
    ) -> Self {
        let values = vec![FlowFacts::default(); model.exprs.len()];
        let (violations, bound) = Default::default();
        let mut flow =
            Flow { model, row_axes, placements, values, violations, bound, is_settled: false };
        // A fixed-point iteration: each pass settles the states of one more level of nested scans.
        while !std::mem::replace(&mut flow.is_settled, true) {
            flow.violations.clear();
            order.iter().for_each(|&id| flow.values[id.0] = flow.visit(id));
        }
        flow
    }

    pub fn spans_rows(&self, over: LoopId) -> bool {
        self.row_axes.contains(&self.model[over].length)
    }

    pub fn data_sharding(&self, data: DataId) -> Sharding {
        let position = row_position(&self.model[data].shape, self.row_axes);
        let is_sharded = self.placements[data.0] == Placement::Sharded;
        position.filter(|_| is_sharded).map_or(Sharding::Replicated, Sharding::Axis)
    }

    /// A violation that replicating the data behind `culprits` would mend.
    pub fn violation(&self, cause: Cause, origin: Origin, culprits: &[ExprId]) -> Box<Violation> {
        let mut violation = Violation::new(cause, origin, self.inherited(culprits).sources);
        for &culprit in culprits {
            if let Sharding::Row { over, read } = self[culprit].sharding {
                violation.loops.push(over);
                violation.reads.push(read);
            }
        }
        Box::new(violation)
    }

    /// The join of the inputs' facts, apart from the sharding itself.
    fn inherited(&self, inputs: &[ExprId]) -> FlowFacts {
        let mut value = FlowFacts::default();
        for &input in inputs {
            value.absorb(&self[input]);
        }
        value
    }

    fn visit(&mut self, id: ExprId) -> FlowFacts {
        let (model, inputs) = (self.model, order::inputs(self.model, id));
        let mut value = self.inherited(&inputs);
        self.note_reads(id, &inputs);
        match self.sharding(id, &inputs) {
            Ok(sharding) => value.sharding = sharding,
            Err(violation) => self.record(*violation, &inputs, &mut value),
        }
        match &model[id].op {
            &Op::Data(data) => add_sources(&mut value.sources, &[data]),
            &Op::Counter(over) => self.vary(&mut value, &[over]),
            Op::Random { within, .. } => self.vary(&mut value, within),
            Op::Comprehension { over, .. } => value.loops.retain(|other| other != over),
            &Op::State(scan, _) => {
                self.recall(Binder::Scan(scan), &mut value);
                self.vary(&mut value, &[model[scan].over]);
            }
            &Op::EarlierState(scan, _, steps) => {
                self.recall(Binder::Scan(scan), &mut value);
                self.vary(&mut value, &[model[scan].over, steps]);
            }
            &Op::Scan(scan, _) => {
                value.loops.retain(|&other| other != model[scan].over);
                self.remember(Binder::Scan(scan), &value);
            }
            &Op::OdeTime(ode) | &Op::OdeState(ode) => self.recall(Binder::Ode(ode), &mut value),
            &Op::Ode(ode) => self.remember(Binder::Ode(ode), &value),
            &Op::Reduce { array, .. } => self.count_round(id, array, &mut value),
            _ => {}
        }
        match value.sharding {
            Sharding::Replicated => (value.sources, value.moved) = (Vec::new(), None),
            Sharding::Axis(1..) if value.moved.is_none() => self.record_move(id, &mut value),
            _ => {}
        }
        value
    }

    fn vary(&self, value: &mut FlowFacts, loops: &[LoopId]) {
        value.add_loops(loops.iter().copied().filter(|&over| self.spans_rows(over)));
    }

    fn recall(&self, binder: Binder, value: &mut FlowFacts) {
        if let Some(known) = self.bound.get(&binder) {
            value.absorb(known);
            if value.sharding == Sharding::Replicated {
                value.sharding = known.sharding;
            }
        }
    }

    /// If a whole scan or ODE belongs to one row, so do its variables in the next pass.
    fn remember(&mut self, binder: Binder, whole: &FlowFacts) {
        let known = self.bound.entry(binder).or_default();
        let before = (known.sharding, known.loops.len());
        known.add_loops(whole.loops.iter().copied());
        if let (Sharding::Replicated, Sharding::Row { .. }) = (known.sharding, whole.sharding) {
            (known.sharding, known.sources) = (whole.sharding, whole.sources.clone());
        }
        self.is_settled &= before == (known.sharding, known.loops.len());
    }

    /// A reduction of data alone is done once, at load.
    fn count_round(&self, id: ExprId, array: ExprId, value: &mut FlowFacts) {
        let call = self.model.built_ins(self.model[id].origin).last();
        let ends_rows =
            self[array].sharding != value.sharding && value.sharding == Sharding::Replicated;
        if ends_rows && self.model[id].stage >= Stage::Parameter && value.rounds.1 != call {
            value.rounds = (value.rounds.0 + 1, call);
        }
    }

    fn record(&mut self, violation: Violation, inputs: &[ExprId], value: &mut FlowFacts) {
        let cause = violation.cause;
        // Rows that are already out of place are one fault, wherever they go next.
        if matches!(cause, Cause::Moved | Cause::Declared(_)) && value.moved.is_some() {
            return;
        }
        // So are a pair of rows and the nested loops that bring them together.
        let follows_pair =
            value.violation.is_some_and(|at| self.violations[at].cause == Cause::TwoRows);
        if cause == Cause::Nested && follows_pair {
            return;
        }
        let at = self.violations.len();
        for &input in inputs {
            let Some(moved) = self[input].moved else { continue };
            let is_transposed_to_fit = cause == Cause::Contraction
                && self.violations[moved].cause == Cause::Moved
                && self[input].sharding == Sharding::Axis(1);
            if cause.is_pairwise() || is_transposed_to_fit {
                self.violations[moved].superseded_by.get_or_insert(at);
            }
        }
        value.violation = Some(at);
        self.violations.push(violation);
    }

    fn record_move(&mut self, id: ExprId, value: &mut FlowFacts) {
        let (model, origin) = (self.model, self.model[id].origin);
        let mut violation = Violation::new(Cause::Moved, origin, value.sources.clone());
        match model[id].op {
            Op::Data(data) => violation.cause = Cause::Declared(data),
            Op::Comprehension { over, .. }
                if self.spans_rows(over)
                    && model.built_ins(origin).all(|call| model[call].name != "transpose") =>
            {
                (violation.cause, violation.loops) = (Cause::Nested, vec![over]);
            }
            _ => {}
        }
        value.moved = Some(self.violations.len());
        value.violation = value.moved;
        self.violations.push(violation);
    }

    /// Notes the first use of data that is declared with its rows out of place.
    fn note_reads(&mut self, id: ExprId, inputs: &[ExprId]) {
        for &input in inputs {
            if let (Op::Data(_), Some(moved)) = (&self.model[input].op, self[input].moved)
                && self.violations[moved].reads.is_empty()
            {
                self.violations[moved].reads.push(id);
            }
        }
    }

    /// The verdict on a part of the density, and the rounds that it takes. The part is a sum over
    /// its loops and elements, in which only the outermost loop as long as a row axis may read rows.
    /// An `Unsafe` verdict holds the index of a violation.
    pub fn summand(
        &mut self,
        mut id: ExprId,
        within: &[Enclosing],
        span: Span,
    ) -> (Verdict, usize) {
        let model = self.model;
        let mut value = self.inherited(&[id]);
        while let Op::Reduce { reduction: Reduction::Sum, array, .. } = model[id].op {
            id = array;
        }
        let mut inputs = model.controls(within);
        inputs.push(id);
        let whole = self.inherited(&inputs);
        (value.violation, value.moved) = (value.violation.max(whole.violation), whole.moved);

        let origin = Origin { span, call: None };
        let outermost = Enclosing::loops(within).find(|&over| self.spans_rows(over));
        let shardings = inputs.iter().map(|&input| self[input].sharding);
        let verdict = self.agree(shardings, origin, &inputs).and_then(|sharding| {
            match (sharding, outermost) {
                (Sharding::Replicated, _) => Ok(Verdict::Replicated),
                (Sharding::Axis(axis), None) => Ok(Verdict::Sharded(model[id].shape[axis].clone())),
                (Sharding::Row { over, .. }, _) if outermost == Some(over) => {
                    Ok(Verdict::Sharded(model[over].length.clone()))
                }
                _ => Err(self.nested(origin, &inputs, outermost.as_slice())),
            }
        });
        let verdict = verdict.unwrap_or_else(|violation| {
            self.record(*violation, &inputs, &mut value);
            Verdict::Replicated
        });
        let varies = inputs.iter().any(|&input| model[input].stage >= Stage::Parameter);
        let rounds = whole.rounds.0 + usize::from(varies && verdict != Verdict::Replicated);
        (value.violation.map_or(verdict, Verdict::Unsafe), rounds)
    }
}

impl FlowFacts {
    fn absorb(&mut self, input: &FlowFacts) {
        add_sources(&mut self.sources, &input.sources);
        self.add_loops(input.loops.iter().copied());
        self.moved = self.moved.or(input.moved);
        self.violation = self.violation.max(input.violation);
        self.rounds = self.rounds.max(input.rounds);
    }

    fn add_loops(&mut self, loops: impl Iterator<Item = LoopId>) {
        for over in loops {
            if !self.loops.contains(&over) {
                self.loops.push(over);
            }
        }
    }
}
