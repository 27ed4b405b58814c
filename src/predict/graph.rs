//! Questions about what the model's expressions read.

use crate::model::{Call, DataId, Enclosing, ExprId, LoopId, Model, Op, Size, Subscript};

/// What an expression reads, with the atoms of its shape.
pub fn inputs(model: &Model, id: ExprId) -> Vec<ExprId> {
    let mut inputs = model.operands(&model[id].op);
    inputs.extend(model[id].shape.iter().flat_map(Size::atoms));
    inputs
}

/// Everything that `next` leads to from `roots`, with those, each once.
pub fn search(
    roots: impl IntoIterator<Item = ExprId>,
    mut next: impl FnMut(ExprId) -> Vec<ExprId>,
) -> Vec<ExprId> {
    let (mut pending, mut seen) = (Vec::from_iter(roots), crate::ir::Set::default());
    let mut found = Vec::new();
    while let Some(id) = pending.pop() {
        if seen.insert(id) {
            found.push(id);
            pending.extend(next(id));
        }
    }
    found
}

/// Everything that `roots` depend on, with those.
pub fn reached(model: &Model, roots: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
    search(roots, |id| inputs(model, id))
}

/// What the elements of `roots` are made from, leaving out what only picks or counts them, and
/// whatever lies beneath an expression that is not to be entered.
pub fn ingredients(
    model: &Model,
    roots: impl IntoIterator<Item = ExprId>,
    enter: impl Fn(ExprId) -> bool,
) -> Vec<ExprId> {
    search(roots, |id| match &model[id].op {
        _ if !enter(id) => Vec::new(),
        Op::Index { base: inner, .. }
        | Op::Comprehension { body: inner, .. }
        | Op::SegmentSum { values: inner, .. } => vec![*inner],
        Op::Counter(_) | Op::State(..) => Vec::new(),
        op => model.operands(op),
    })
}

/// The data among the ingredients of an expression.
pub fn made_of(model: &Model, id: ExprId) -> Vec<DataId> {
    data_among(model, &ingredients(model, [id], |_| true))
}

pub fn data_among(model: &Model, ids: &[ExprId]) -> Vec<DataId> {
    let data = ids.iter().filter_map(|&id| match model[id].op {
        Op::Data(data) => Some(data),
        _ => None,
    });
    let mut data: Vec<_> = data.collect();
    data.sort_unstable();
    data
}

/// What decides whether, and how often, a statement runs.
pub fn controls(model: &Model, within: &[Enclosing]) -> Vec<ExprId> {
    let of = |level: &Enclosing| match *level {
        Enclosing::Loop(over) => model.operands(&Op::Counter(over)),
        Enclosing::Branch(condition, _) => vec![condition],
    };
    within.iter().flat_map(of).collect()
}

/// The call of a built-in, in the user's own text, that an operation is part of.
pub fn built_in_around(model: &Model, id: ExprId) -> Option<&Call> {
    let calls = std::iter::successors(model[id].origin.call, |&call| model[call].site.call);
    calls.map(|call| &model[call]).take_while(|call| call.built_in).last()
}

/// Whether an operation takes in more than one row at a time, or picks rows by their position.
pub fn mixes_rows(model: &Model, id: ExprId, is_rows: &dyn Fn(&Size) -> bool) -> bool {
    let shape = |id: &ExprId| &model[*id].shape;
    let keeps_rows = |size: &Size, subscript: &Subscript| match subscript {
        Subscript::At { index, .. } => matches!(model[*index].op, Op::Counter(_)),
        Subscript::Slice { length, .. } => length == size,
    };
    match &model[id].op {
        Op::Reduce { array, axis: Some(axis), .. } => is_rows(&shape(array)[*axis]),
        Op::Reduce { array, .. } => shape(array).iter().any(is_rows),
        Op::Product(_, rows) | Op::SegmentSum { values: rows, .. } => is_rows(&shape(rows)[0]),
        Op::Matrix(_, operands) => operands.iter().flat_map(shape).any(is_rows),
        Op::Scan(scan, _) => is_rows(&model[model[*scan].over].length),
        Op::Index { base, subscripts } => (shape(base).iter().zip(subscripts))
            .any(|(size, subscript)| is_rows(size) && !keeps_rows(size, subscript)),
        _ => false,
    }
}

/// For each expression, the loops around it whose counters or states it reads, outermost first.
pub struct Loops(Vec<Vec<LoopId>>);

impl Loops {
    pub fn new(model: &Model) -> Self {
        let mut all: Vec<Vec<LoopId>> = Vec::new();
        for (id, expr) in model.exprs.iter().enumerate() {
            let read = inputs(model, ExprId(id)).into_iter().flat_map(|input| &all[input.0]);
            let mut loops: Vec<LoopId> = read.copied().collect();
            match &expr.op {
                Op::Counter(over) => loops.push(*over),
                Op::State(scan, _) => loops.push(model[*scan].over),
                Op::Comprehension { over, .. } => loops.retain(|other| other != over),
                Op::Scan(scan, _) => loops.retain(|&other| other != model[*scan].over),
                _ => {}
            }
            loops.sort_unstable();
            loops.dedup();
            all.push(loops);
        }
        Self(all)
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
