//! The dependence analysis: which expressions, data and parameters a value depends on.
//!
//! It is program slicing on the expression graph. A query takes some roots and one of three kinds of
//! edge, and gives the backward slice. `Loops` holds the dependence on loop counters, and `Access`
//! says whether an iteration reads only its own row.

use rustc_hash::FxHashSet;

use super::{
    Check, DataId, Enclosing, ExprId, LoopId, Model, Op, ParamId, Scalar, Size, Stage, Subscript,
    Term,
};

/// A backward slice: some roots, and all that they depend on.
pub struct Dependencies<'m> {
    model: &'m Model,
    /// In the order of a depth-first search.
    found: Vec<ExprId>,
    members: FxHashSet<ExprId>,
}

impl Dependencies<'_> {
    pub fn contains(&self, id: ExprId) -> bool {
        self.members.contains(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = ExprId> + '_ {
        self.found.iter().copied()
    }

    pub fn has(&self, is_wanted: impl Fn(&Op) -> bool) -> bool {
        self.iter().any(|id| is_wanted(&self.model[id].op))
    }

    /// In the order of their declarations.
    pub fn data(&self) -> Vec<DataId> {
        let as_data =
            |id: ExprId| if let Op::Data(data) = self.model[id].op { Some(data) } else { None };
        let mut data: Vec<_> = self.iter().filter_map(as_data).collect();
        data.sort_unstable();
        data
    }

    pub fn params(&self) -> Vec<ParamId> {
        let as_param =
            |id: ExprId| if let Op::Param(param) = self.model[id].op { Some(param) } else { None };
        self.iter().filter_map(as_param).collect()
    }

    /// A forward slice within this one: the sources, and all that depends on one.
    pub fn downstream_of(&self, is_source: impl Fn(ExprId) -> bool) -> FxHashSet<ExprId> {
        let mut found = FxHashSet::default();
        for id in self.model.in_order(self.iter()) {
            if is_source(id) || self.model.inputs(id).iter().any(|input| found.contains(input)) {
                found.insert(id);
            }
        }
        found
    }
}

/// The edges.
impl Model {
    /// Everything that `op` reads, including the atoms in the ranges of its slices and loops. A
    /// scan or an ODE reads all the parts of its definition; a `State` reads only its range.
    pub fn operands(&self, op: &Op) -> Vec<ExprId> {
        let range = |over: LoopId| self[over].first.atoms().chain(self[over].length.atoms());
        match op {
            Op::Int(_) | Op::Real(_) | Op::Dimension(_) | Op::Data(_) => Vec::new(),
            Op::Param(_) | Op::Free(_) | Op::Walker(_) => Vec::new(),
            Op::OdeTime(_) | Op::OdeState(_) => Vec::new(),
            Op::Counter(over) => range(*over).collect(),
            Op::State(scan, _) => range(self[*scan].over).collect(),
            Op::EarlierState(scan, _, steps) => {
                range(self[*scan].over).chain(range(*steps)).collect()
            }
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

    /// All dependences: the operands, and the atoms of the shape.
    pub fn inputs(&self, id: ExprId) -> Vec<ExprId> {
        let mut inputs = self.operands(&self[id].op);
        inputs.extend(self[id].shape.iter().flat_map(Size::atoms));
        inputs
    }

    /// Value dependences, without address dependences: no subscripts, groups or loop ranges.
    pub(crate) fn value_operands(&self, id: ExprId) -> Vec<ExprId> {
        match &self[id].op {
            Op::Index { base: inner, .. }
            | Op::Comprehension { body: inner, .. }
            | Op::SegmentSum { values: inner, .. } => vec![*inner],
            Op::Counter(_) | Op::State(..) | Op::EarlierState(..) => Vec::new(),
            op => self.operands(op),
        }
    }

    /// The operands whose numbers carry into the result by arithmetic or by copying. A number ends
    /// at a test, at a draw, and at the look-up of a label.
    pub(crate) fn numeric_operands(&self, id: ExprId) -> Vec<ExprId> {
        match &self[id].op {
            Op::Apply(scalar, _) if scalar.is_test() => Vec::new(),
            Op::Apply(Scalar::Rarely | Scalar::Label(_) | Scalar::RealLabel(_), _)
            | Op::Apply(Scalar::Position(..), _)
            | Op::Random { .. } => Vec::new(),
            Op::If { then, otherwise, .. } => vec![*then, *otherwise],
            Op::Scan(scan, at) => <[_; 2]>::from(self[*scan].states[*at]).to_vec(),
            op @ Op::Counter(_) => self.operands(op),
            _ => self.value_operands(id),
        }
    }

    /// Control dependences: the conditions and loop ranges around a statement.
    pub fn controls(&self, within: &[Enclosing]) -> Vec<ExprId> {
        let of_level = |level: &Enclosing| match *level {
            Enclosing::Loop(over) => self.operands(&Op::Counter(over)),
            Enclosing::Branch(condition, _) => vec![condition],
        };
        within.iter().flat_map(of_level).collect()
    }
}

/// The roots.
impl Model {
    pub(crate) fn term_roots(&self, term: &Term) -> Vec<ExprId> {
        [self.controls(&term.within), vec![term.value]].concat()
    }

    pub fn check_roots(&self, check: &Check) -> Vec<ExprId> {
        [self.controls(&check.within), vec![check.holds]].concat()
    }

    /// Of the log density: its terms, and the parameters' constraints.
    pub fn density_roots(&self) -> impl Iterator<Item = ExprId> + '_ {
        let terms = self.terms.iter().flat_map(|term| self.term_roots(term));
        terms.chain(self.params.iter().map(|param| param.constrained))
    }

    /// Of what a run reports: the outputs, and a walker model's wavefunction and potential.
    pub fn output_roots(&self) -> impl Iterator<Item = ExprId> + '_ {
        let energy = self.vmc.iter().flat_map(|vmc| [vmc.wavefunction.1, vmc.potential.1]);
        self.outputs.iter().map(|output| output.value).chain(energy)
    }
}

/// The queries.
impl Model {
    /// The slice along any kind of edge.
    pub fn search(
        &self,
        roots: impl IntoIterator<Item = ExprId>,
        mut edges: impl FnMut(ExprId) -> Vec<ExprId>,
    ) -> Dependencies<'_> {
        let (mut pending, mut members) = (Vec::from_iter(roots), FxHashSet::default());
        let mut found = Vec::new();
        while let Some(id) = pending.pop() {
            if members.insert(id) {
                found.push(id);
                pending.extend(edges(id));
            }
        }
        Dependencies { model: self, found, members }
    }

    pub fn dependencies(&self, roots: impl IntoIterator<Item = ExprId>) -> Dependencies<'_> {
        self.search(roots, |id| self.inputs(id))
    }

    /// Like `dependencies`, but it does not look inside a leaf.
    pub(crate) fn dependencies_until(
        &self,
        roots: impl IntoIterator<Item = ExprId>,
        is_leaf: impl Fn(ExprId) -> bool,
    ) -> Dependencies<'_> {
        self.search(roots, |id| if is_leaf(id) { Vec::new() } else { self.inputs(id) })
    }

    /// What the elements of `roots` are made from: the slice along value dependences.
    pub fn ingredients(&self, roots: impl IntoIterator<Item = ExprId>) -> Dependencies<'_> {
        self.search(roots, |id| self.value_operands(id))
    }

    /// What goes into the numbers that the terms add, as against what decides whether they count.
    pub fn in_terms(&self) -> Dependencies<'_> {
        self.dependencies(self.terms.iter().map(|term| term.value))
    }

    /// Whether data is among a value's ingredients. A summary such as `sd(x)` only sets a scale, and
    /// does not count.
    pub(crate) fn holds_data(&self, value: ExprId) -> bool {
        let edges = |id: ExprId| match self[id].op {
            Op::Reduce { .. } if self[id].stage <= Stage::Data => Vec::new(),
            _ => self.value_operands(id),
        };
        self.search([value], edges).has(|op| matches!(op, Op::Data(_)))
    }

    /// A topological order: each of `ids` after those that it depends on, and otherwise as made.
    pub fn in_order(&self, ids: impl IntoIterator<Item = ExprId>) -> Vec<ExprId> {
        let mut ids = Vec::from_iter(ids);
        ids.sort_unstable();
        if !self.has_redefinitions {
            return ids;
        }
        let mut order = self.postorder(ids.iter().copied(), |id| self.inputs(id));
        order.retain(|id| ids.binary_search(id).is_ok());
        order
    }

    /// The slice in depth-first postorder, with roots and edges taken first to last.
    pub(crate) fn postorder(
        &self,
        roots: impl IntoIterator<Item = ExprId>,
        edges: impl Fn(ExprId) -> Vec<ExprId>,
    ) -> Vec<ExprId> {
        let (mut order, mut stack, mut seen) =
            (Vec::new(), Vec::new(), vec![false; self.exprs.len()]);
        for root in roots {
            stack.push((root, false));
            while let Some((id, is_ready)) = stack.pop() {
                if is_ready {
                    order.push(id);
                } else if !std::mem::replace(&mut seen[id.0], true) {
                    stack.push((id, true));
                    stack.extend(edges(id).into_iter().rev().map(|input| (input, false)));
                }
            }
        }
        order
    }
}
