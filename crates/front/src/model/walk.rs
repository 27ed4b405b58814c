//! The edges of the expression graph, and the calls that lead to each expression.

use rustc_hash::FxHashSet;

use super::{
    Call, CallId, DimensionId, Enclosing, ExprId, LoopId, Model, Op, Origin, Size, Stage, Subscript,
};

/// Everything that `next` leads to from `roots`, with those, each once.
pub fn search(
    roots: impl IntoIterator<Item = ExprId>,
    mut next: impl FnMut(ExprId) -> Vec<ExprId>,
) -> Vec<ExprId> {
    let (mut pending, mut seen) = (Vec::from_iter(roots), FxHashSet::default());
    let mut found = Vec::new();
    while let Some(id) = pending.pop() {
        if seen.insert(id) {
            found.push(id);
            pending.extend(next(id));
        }
    }
    found
}

impl Model {
    /// Everything that `op` reads, including the atoms in the ranges of its slices and loops. A
    /// scan or an ODE reads all the parts of its definition; a `State` reads only its range.
    pub fn operands(&self, op: &Op) -> Vec<ExprId> {
        let range = |over: LoopId| self[over].first.atoms().chain(self[over].length.atoms());
        match op {
            Op::Int(_)
            | Op::Real(_)
            | Op::Dimension(_)
            | Op::Data(_)
            | Op::Param(_)
            | Op::Free(_)
            | Op::Walker(_)
            | Op::OdeTime(_)
            | Op::OdeState(_) => Vec::new(),
            Op::Counter(over) => range(*over).collect(),
            Op::State(scan, _) => range(self[*scan].over).collect(),
            Op::Scan(scan, _) => {
                let states = self[*scan].states.iter().flat_map(|&(start, next)| [start, next]);
                states.chain(range(self[*scan].over)).collect()
            }
            Op::Ode(ode) => {
                let ode = &self[*ode];
                let tolerances = [ode.relative_tolerance, ode.absolute_tolerance];
                [&[ode.slope, ode.start, ode.start_time, ode.times], &tolerances[..]].concat()
            }
            Op::Apply(_, items)
            | Op::Stack(items)
            | Op::Concat(items)
            | Op::Matrix(_, items)
            | Op::Random { arguments: items, .. } => items.clone(),
            Op::If { condition, then, otherwise } => vec![*condition, *then, *otherwise],
            Op::Index { base, subscripts } => {
                let mut operands = vec![*base];
                for subscript in subscripts {
                    match subscript {
                        Subscript::At { index, .. } => operands.push(*index),
                        Subscript::Slice { first, length, .. } => {
                            operands.extend(first.atoms().chain(length.atoms()));
                        }
                    }
                }
                operands
            }
            Op::Comprehension { over, body } => [*body].into_iter().chain(range(*over)).collect(),
            Op::Reduce { array, .. } => vec![*array],
            Op::Product(left, right) => vec![*left, *right],
            Op::SegmentSum { values, groups } => vec![*values, *groups],
            Op::CustomDerivative { value, partials } => {
                let partials = partials.iter().flat_map(|&(input, partial)| [input, partial]);
                [*value].into_iter().chain(partials).collect()
            }
        }
    }

    /// What an expression reads, with the atoms of its shape.
    pub fn inputs(&self, id: ExprId) -> Vec<ExprId> {
        let mut inputs = self.operands(&self[id].op);
        inputs.extend(self[id].shape.iter().flat_map(Size::atoms));
        inputs
    }

    /// Everything that `roots` depend on, with those.
    pub fn reached(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
        search(roots, |id| self.inputs(id))
    }

    /// The values of the log density's terms, and everything that they depend on.
    pub fn in_density(&self) -> FxHashSet<ExprId> {
        self.reached(self.terms.iter().map(|term| term.value)).into_iter().collect()
    }

    /// What the elements of `roots` are made from, leaving out what only picks or counts them, and
    /// whatever lies beneath an expression that is not to be entered.
    pub fn ingredients(
        &self,
        roots: impl IntoIterator<Item = ExprId>,
        enter: impl Fn(ExprId) -> bool,
    ) -> Vec<ExprId> {
        search(roots, |id| match &self[id].op {
            _ if !enter(id) => Vec::new(),
            Op::Index { base: inner, .. }
            | Op::Comprehension { body: inner, .. }
            | Op::SegmentSum { values: inner, .. } => vec![*inner],
            Op::Counter(_) | Op::State(..) => Vec::new(),
            op => self.operands(op),
        })
    }

    /// Whether data is among a value's ingredients. A summary such as `sd(x)` only sets a scale, and
    /// does not count.
    pub fn holds_data(&self, value: ExprId) -> bool {
        let is_summary =
            |id: ExprId| matches!(self[id].op, Op::Reduce { .. }) && self[id].stage <= Stage::Data;
        let ingredients = self.ingredients([value], |id| !is_summary(id));
        ingredients.iter().any(|&id| matches!(self[id].op, Op::Data(_)))
    }

    /// The conditions and loop bounds that decide whether, and how often, a statement counts.
    pub fn controls(&self, within: &[Enclosing]) -> Vec<ExprId> {
        let of_level = |level: &Enclosing| match *level {
            Enclosing::Loop(over) => self.operands(&Op::Counter(over)),
            Enclosing::Branch(condition, _) => vec![condition],
        };
        within.iter().flat_map(of_level).collect()
    }

    /// A call and those through which it was inlined, innermost first.
    pub fn calls_from(&self, innermost: Option<CallId>) -> impl Iterator<Item = CallId> + '_ {
        std::iter::successors(innermost, |&call| self[call].site.call)
    }

    /// The built-ins between an operation and the user's own text, innermost first.
    pub fn built_ins(&self, origin: Origin) -> impl Iterator<Item = CallId> + '_ {
        self.calls_from(origin.call).take_while(|&call| self[call].built_in)
    }

    /// The call of a built-in, in the user's own text, that an operation is part of.
    pub fn built_in_around(&self, id: ExprId) -> Option<&Call> {
        self.built_ins(self[id].origin).last().map(|call| &self[call])
    }

    /// Where the user wrote an operation, or the call of the built-in that holds it.
    pub fn written(&self, origin: Origin) -> Origin {
        self.built_ins(origin).last().map_or(origin, |call| self[call].site)
    }

    /// The dimension that `size` is exactly.
    pub fn dimension_of(&self, size: &Size) -> Option<DimensionId> {
        match self[size.as_atom()?].op {
            Op::Dimension(dimension) => Some(dimension),
            _ => None,
        }
    }
}
