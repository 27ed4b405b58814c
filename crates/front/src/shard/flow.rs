//! Follows sharded data through the model, giving each expression a layout.
//!
//! The result of a breach counts as replicated, as it would be once its data was. So a later
//! operation is reported only if it is at fault for other data.

use rustc_hash::{FxHashMap as Map, FxHashSet as Set};

use super::axes::row_position;
use super::breach::{Breach, Cause, Class, add_sources};
use super::{Placement, Verdict, order};
use crate::model::{
    CallId, DataId, Enclosing, ExprId, LoopId, Model, OdeId, Op, Origin, Reduction, ScanId, Size,
    Stage,
};
use crate::source::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Layout {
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
pub(super) struct Value {
    pub layout: Layout,
    /// The sharded data that it is made from, unless it is replicated.
    pub sources: Vec<DataId>,
    /// The loops as long as a row axis with which it varies.
    pub loops: Vec<LoopId>,
    /// For an int, the loop whose counter it is, and what is added to that.
    pub counter: Option<(LoopId, i64)>,
    /// The breach that took its rows, or an ancestor's, out of first place.
    pub moved: Option<usize>,
    /// The latest breach that it depends on.
    breach: Option<usize>,
    /// How many reductions over rows come before it in a chain, and the built-in of the last.
    rounds: (usize, Option<CallId>),
}

/// What binds variables whose layout is known only once its body has been seen.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Binder {
    Scan(ScanId),
    Ode(OdeId),
}

pub(super) struct Outcome {
    pub breaches: Vec<Breach>,
    /// An `Unsafe` verdict holds the index of a breach.
    pub terms: Vec<Verdict>,
    pub rounds: usize,
    pub read: Set<DataId>,
    pub sharded_values: Vec<bool>,
}

pub(super) struct Flow<'m> {
    pub model: &'m Model,
    row_axes: &'m [Size],
    placements: &'m [Placement],
    values: Vec<Value>,
    breaches: Vec<Breach>,
    bound: Map<Binder, Value>,
    is_settled: bool,
}

impl std::ops::Index<ExprId> for Flow<'_> {
    type Output = Value;

    fn index(&self, id: ExprId) -> &Value {
        &self.values[id.0]
    }
}

pub(super) fn follow(model: &Model, row_axes: &[Size], placements: &[Placement]) -> Outcome {
    let order = order::judged(model);
    let mut flow = Flow {
        model,
        row_axes,
        placements,
        values: vec![Value::default(); model.exprs.len()],
        breaches: Vec::new(),
        bound: Map::default(),
        is_settled: false,
    };
    // Each pass settles the states of one more level of nested scans.
    while !std::mem::replace(&mut flow.is_settled, true) {
        flow.breaches.clear();
        order.iter().for_each(|&id| flow.values[id.0] = flow.visit(id));
    }

    let (terms, mut rounds): (Vec<_>, Vec<_>) =
        model.terms.iter().map(|term| flow.summand(term.value, &term.within, term.span)).unzip();
    for param in &model.params {
        rounds.extend(param.log_jacobian.map(|value| flow.summand(value, &[], param.span).1));
    }
    let read = order.iter().filter_map(|&id| match model[id].op {
        Op::Data(data) => Some(data),
        _ => None,
    });
    let rounds = rounds.into_iter().max().unwrap_or(0);
    let sharded_values =
        flow.values.iter().map(|value| value.layout != Layout::Replicated).collect();
    Outcome { breaches: flow.breaches, terms, rounds, read: read.collect(), sharded_values }
}

impl Flow<'_> {
    pub fn spans_rows(&self, over: LoopId) -> bool {
        self.row_axes.contains(&self.model[over].length)
    }

    pub fn data_layout(&self, data: DataId) -> Layout {
        let position = row_position(&self.model[data].shape, self.row_axes);
        let is_sharded = self.placements[data.0] == Placement::Sharded;
        position.filter(|_| is_sharded).map_or(Layout::Replicated, Layout::Axis)
    }

    /// A breach that replicating the data behind `culprits` would mend.
    pub fn breach(&self, cause: Cause, origin: Origin, culprits: &[ExprId]) -> Box<Breach> {
        let mut breach = Breach::new(cause, origin, self.inherited(culprits).sources);
        for &culprit in culprits {
            if let Layout::Row { over, read } = self[culprit].layout {
                breach.loops.push(over);
                breach.reads.push(read);
            }
        }
        Box::new(breach)
    }

    /// All that passes from inputs to a result, but for the layout.
    fn inherited(&self, inputs: &[ExprId]) -> Value {
        let mut value = Value::default();
        for &input in inputs {
            value.absorb(&self[input]);
        }
        value
    }

    fn visit(&mut self, id: ExprId) -> Value {
        let (model, inputs) = (self.model, order::inputs(self.model, id));
        let mut value = self.inherited(&inputs);
        value.counter = self.counter(id);
        self.note_reads(id, &inputs);
        match self.layout(id, &inputs) {
            Ok(layout) => value.layout = layout,
            Err(breach) => self.record(*breach, &inputs, &mut value),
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
            &Op::Scan(scan, _) => {
                value.loops.retain(|&other| other != model[scan].over);
                self.remember(Binder::Scan(scan), &value);
            }
            &Op::OdeTime(ode) | &Op::OdeState(ode) => self.recall(Binder::Ode(ode), &mut value),
            &Op::Ode(ode) => self.remember(Binder::Ode(ode), &value),
            &Op::Reduce { array, .. } => self.count_round(id, array, &mut value),
            _ => {}
        }
        match value.layout {
            Layout::Replicated => (value.sources, value.moved) = (Vec::new(), None),
            Layout::Axis(1..) if value.moved.is_none() => self.record_move(id, &mut value),
            _ => {}
        }
        value
    }

    fn vary(&self, value: &mut Value, loops: &[LoopId]) {
        value.add_loops(loops.iter().copied().filter(|&over| self.spans_rows(over)));
    }

    fn recall(&self, binder: Binder, value: &mut Value) {
        if let Some(known) = self.bound.get(&binder) {
            value.absorb(known);
            if value.layout == Layout::Replicated {
                value.layout = known.layout;
            }
        }
    }

    /// The variables belong to whichever row the whole scan or ODE does.
    fn remember(&mut self, binder: Binder, whole: &Value) {
        let known = self.bound.entry(binder).or_default();
        let before = (known.layout, known.loops.len());
        known.add_loops(whole.loops.iter().copied());
        if let (Layout::Replicated, Layout::Row { .. }) = (known.layout, whole.layout) {
            (known.layout, known.sources) = (whole.layout, whole.sources.clone());
        }
        self.is_settled &= before == (known.layout, known.loops.len());
    }

    /// A reduction of data alone is done once, at load.
    fn count_round(&self, id: ExprId, array: ExprId, value: &mut Value) {
        let call = self.model.built_ins(self.model[id].origin).last();
        let ends_rows = self[array].layout != value.layout && value.layout == Layout::Replicated;
        if ends_rows && self.model[id].stage >= Stage::Parameter && value.rounds.1 != call {
            value.rounds = (value.rounds.0 + 1, call);
        }
    }

    fn record(&mut self, breach: Breach, inputs: &[ExprId], value: &mut Value) {
        let class = breach.cause.class();
        // Rows that are already out of place are one fault, wherever they go next.
        if class == Class::LeadingAxis && value.moved.is_some() {
            return;
        }
        // So are a pair of rows and the nested loops that bring them together.
        let follows_pair = value.breach.is_some_and(|at| self.breaches[at].cause == Cause::TwoRows);
        if breach.cause == Cause::Nested && follows_pair {
            return;
        }
        let at = self.breaches.len();
        for &input in inputs {
            let Some(moved) = self[input].moved else { continue };
            let is_transposed_to_fit = class == Class::Contraction
                && self.breaches[moved].cause == Cause::Moved
                && self[input].layout == Layout::Axis(1);
            if class == Class::Pairwise || is_transposed_to_fit {
                self.breaches[moved].superseded_by.get_or_insert(at);
            }
        }
        value.breach = Some(at);
        self.breaches.push(breach);
    }

    fn record_move(&mut self, id: ExprId, value: &mut Value) {
        let (model, origin) = (self.model, self.model[id].origin);
        let mut breach = Breach::new(Cause::Moved, origin, value.sources.clone());
        match model[id].op {
            Op::Data(data) => breach.cause = Cause::Declared(data),
            Op::Comprehension { over, .. }
                if self.spans_rows(over)
                    && model.built_ins(origin).all(|call| model[call].name != "transpose") =>
            {
                (breach.cause, breach.loops) = (Cause::Nested, vec![over]);
            }
            _ => {}
        }
        value.moved = Some(self.breaches.len());
        value.breach = value.moved;
        self.breaches.push(breach);
    }

    /// Notes the first use of data that is declared with its rows out of place.
    fn note_reads(&mut self, id: ExprId, inputs: &[ExprId]) {
        for &input in inputs {
            if let (Op::Data(_), Some(moved)) = (&self.model[input].op, self[input].moved)
                && self.breaches[moved].reads.is_empty()
            {
                self.breaches[moved].reads.push(id);
            }
        }
    }

    /// The verdict on a part of the density, and the rounds that it takes. The part is a sum over
    /// its loops and elements, in which only the outermost loop as long as a row axis may read rows.
    fn summand(&mut self, mut id: ExprId, within: &[Enclosing], span: Span) -> (Verdict, usize) {
        let model = self.model;
        let mut value = self.inherited(&[id]);
        while let Op::Reduce { reduction: Reduction::Sum, array, .. } = model[id].op {
            id = array;
        }
        let mut inputs = model.controls(within);
        inputs.push(id);
        let whole = self.inherited(&inputs);
        (value.breach, value.moved) = (value.breach.max(whole.breach), whole.moved);

        let origin = Origin { span, call: None };
        let outermost = Enclosing::loops(within).find(|&over| self.spans_rows(over));
        let layouts = inputs.iter().map(|&input| self[input].layout);
        let verdict =
            self.agree(layouts, origin, &inputs).and_then(|layout| match (layout, outermost) {
                (Layout::Replicated, _) => Ok(Verdict::Replicated),
                (Layout::Axis(axis), None) => Ok(Verdict::Sharded(model[id].shape[axis].clone())),
                (Layout::Row { over, .. }, _) if outermost == Some(over) => {
                    Ok(Verdict::Sharded(model[over].length.clone()))
                }
                _ => Err(self.nested(origin, &inputs, outermost.as_slice())),
            });
        let verdict = verdict.unwrap_or_else(|breach| {
            self.record(*breach, &inputs, &mut value);
            Verdict::Replicated
        });
        let varies = inputs.iter().any(|&input| model[input].stage >= Stage::Parameter);
        let rounds = whole.rounds.0 + usize::from(varies && verdict != Verdict::Replicated);
        (value.breach.map_or(verdict, Verdict::Unsafe), rounds)
    }
}

impl Value {
    fn absorb(&mut self, input: &Value) {
        add_sources(&mut self.sources, &input.sources);
        self.add_loops(input.loops.iter().copied());
        self.moved = self.moved.or(input.moved);
        self.breach = self.breach.max(input.breach);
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
