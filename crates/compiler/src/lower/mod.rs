//! Typed model to IR, in the plainest way: each array expression becomes one loop over its
//! elements. Fusing them is the optimiser's job.

mod arrays;
mod division;
mod dynamics;
mod hierarchy;
mod scalars;
mod scatter;
mod sizes;
mod statements;
mod switches;
mod walkers;

use forge_front::model::{
    DataId, DataKind, Element, Enclosing, ExprId, LoopId, Model, OdeId, Op, ParamId, Scalar,
    ScanId, Size,
};
use forge_runtime::kernels::Matrix;
pub use statements::Probe;
use switches::Composite;

use crate::ir::{Binary, Graph, Id, Input, Kind, Map, Node, Scope, Substitution};

/// What the position's coordinates are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Each parameter's free coordinates, as a sampler moves them.
    Unconstrained,
    /// Each parameter's own values.
    Declared,
    /// As `Unconstrained`, followed by one parameter's own values, which stand for it.
    Given(ParamId),
}

pub struct Lowering<'m> {
    pub graph: Graph,
    model: &'m Model,
    space: Space,
    keeps_hints: bool,
    /// The extents of the axes along which the data has rows.
    row_axes: Vec<Id>,
    lowered: Map<ExprId, Id>,
    counters: Map<LoopId, Id>,
    /// What enclosed the last statement, with the scopes up to each. The next shares most of them.
    nest: Vec<(Enclosing, Vec<Scope>)>,
    /// From a loop's counter to the one that all probes in that loop share.
    probe_loops: Map<Id, Substitution>,
    /// Where each parameter's coordinates start, for as many as have been needed.
    offsets: Vec<Id>,
    pasts: Map<(ScanId, usize), Id>,
    recurrences: Map<ScanId, Id>,
    ode_variables: Map<OdeId, (Id, Id)>,
    composites: Map<Id, Composite>,
    given_sizes: sizes::GivenSizes,
}

impl<'m> Lowering<'m> {
    pub fn new(model: &'m Model, space: Space) -> Self {
        let mut graph = Graph::default();
        let offsets = vec![graph.int(0)];
        Self {
            graph,
            model,
            space,
            keeps_hints: false,
            row_axes: Vec::new(),
            lowered: Map::default(),
            counters: Map::default(),
            nest: Vec::new(),
            probe_loops: Map::default(),
            offsets,
            pasts: Map::default(),
            recurrences: Map::default(),
            ode_variables: Map::default(),
            composites: Map::default(),
            given_sizes: Default::default(),
        }
    }

    /// From now on, marks the conditions that the standard library says are rare.
    pub(crate) fn keep_hints(&mut self) {
        self.keeps_hints = true;
    }

    /// Declares the row axes, along which work is kept row by row. Gives their extents.
    pub(crate) fn set_row_axes(&mut self, axes: &[Size]) -> Vec<Id> {
        self.row_axes = self.extents(axes);
        self.row_axes.clone()
    }

    pub fn size(&mut self, size: &Size) -> Id {
        let constant = self.graph.int(size.constant);
        size.terms.iter().fold(constant, |total, &(atom, coefficient)| {
            let (atom, coefficient) = (self.expr(atom), self.graph.int(coefficient));
            let term = self.graph.times(atom, coefficient);
            self.graph.plus(total, term)
        })
    }

    pub fn extent(&mut self, size: &Size) -> Id {
        let (size, zero) = (self.size(size), self.graph.int(0));
        self.graph.max(size, zero)
    }

    pub fn extents(&mut self, shape: &[Size]) -> Vec<Id> {
        shape.iter().map(|size| self.extent(size)).collect()
    }

    fn shape_of(&mut self, id: ExprId) -> Vec<Id> {
        self.extents(&self.model[id].shape)
    }

    fn counter(&mut self, id: LoopId) -> Id {
        if let Some(&counter) = self.counters.get(&id) {
            return counter;
        }
        let extent = self.extent(&self.model[id].length);
        let counter = self.graph.counter(extent);
        self.counters.insert(id, counter);
        counter
    }

    /// The expression that the position holds for a parameter.
    fn held(&self, param: usize) -> ExprId {
        let param = &self.model.params[param];
        if self.space == Space::Declared { param.value } else { param.free }
    }

    /// How many coordinates the first `params` parameters take.
    pub fn offset(&mut self, params: usize) -> Id {
        while self.offsets.len() <= params {
            let last = self.offsets.len() - 1;
            let shape = self.shape_of(self.held(last));
            let elements = self.graph.elements(&shape);
            let end = self.graph.plus(self.offsets[last], elements);
            self.offsets.push(end);
        }
        self.offsets[params]
    }

    /// Each parameter's share of the position.
    pub fn coordinates(&mut self) -> Vec<Id> {
        (0..self.model.params.len()).map(|param| self.expr(self.held(param))).collect()
    }

    fn coordinates_after(&mut self, params: usize, like: ExprId) -> Id {
        let (offset, shape) = (self.offset(params), self.shape_of(like));
        self.graph.add(Node::Coordinates { parameter: params, offset, shape })
    }

    fn input(&mut self, input: Input, kind: Kind, shape: Vec<Id>) -> Id {
        self.graph.add(Node::Input { input, kind, shape })
    }

    fn data(&mut self, id: DataId) -> Id {
        let data = &self.model[id];
        let kind = if matches!(data.kind, DataKind::Real) { Kind::Real } else { Kind::Int };
        let shape = self.extents(&data.shape);
        self.input(Input::Data(id.0), kind, shape)
    }

    pub fn expr(&mut self, id: ExprId) -> Id {
        if let Some(&lowered) = self.lowered.get(&id) {
            return lowered;
        }
        let outer = self.graph.set_origin(Some(id));
        let lowered = self.lower(id);
        let lowered = self.given_size(id, lowered).unwrap_or(lowered);
        self.graph.set_origin(outer);
        self.lowered.insert(id, lowered);
        lowered
    }

    fn lower(&mut self, id: ExprId) -> Id {
        let model = self.model;
        match &model[id].op {
            &Op::Int(n) => self.graph.int(n),
            &Op::Real(bits) => self.graph.real(f64::from_bits(bits)),
            Op::Dimension(dimension) => {
                self.input(Input::Dimension(dimension.0), Kind::Int, vec![])
            }
            &Op::Data(data) => self.data(data),
            &Op::Param(param) => match self.space {
                Space::Declared => self.coordinates_after(param.0, id),
                Space::Given(given) if given == param => {
                    self.coordinates_after(model.params.len(), id)
                }
                _ => self.expr(model[param].constrained),
            },
            Op::Free(param) => self.coordinates_after(param.0, id),
            &Op::Walker(index) => self.walkers()[index],
            &Op::Counter(over) => {
                let (first, counter) = (self.size(&model[over].first), self.counter(over));
                self.graph.plus(first, counter)
            }
            &Op::State(scan, state) => self.state(scan, state, model[scan].over),
            &Op::EarlierState(scan, state, steps) => self.state(scan, state, steps),
            &Op::Scan(scan, state) => self.scan(id, scan, state),
            &Op::OdeTime(ode) => self.ode_variables(ode).0,
            &Op::OdeState(ode) => self.ode_variables(ode).1,
            &Op::Ode(ode) => self.ode(ode),
            Op::Apply(Scalar::Rarely, operands) if !self.keeps_hints => {
                self.elementwise(id, operands, |this, elements| {
                    let operands = [elements[0], this.graph.int(0)];
                    scalars::apply(&mut this.graph, Scalar::NotEqual, &operands, true)
                })
            }
            &Op::Apply(Scalar::Position(dimension, label), _) => {
                self.input(Input::Position(dimension.0, label), Kind::Int, vec![])
            }
            Op::Apply(Scalar::Label(dimension) | Scalar::RealLabel(dimension), positions) => {
                self.labels(id, *dimension, positions[0])
            }
            Op::Apply(op, operands) => self.elementwise(id, operands, |this, elements| {
                let built_in = this.is_built_in(id);
                let value = scalars::apply(&mut this.graph, *op, elements, built_in);
                this.note_division(*op, elements, value);
                value
            }),
            &Op::If { condition, then, otherwise } => {
                self.elementwise(id, &[condition, then, otherwise], |this, elements| {
                    let (graph, kind) = (&mut this.graph, kind(model[id].element));
                    let arms = [elements[1], elements[2]].map(|arm| graph.as_kind(kind, arm));
                    let condition = graph.is_nonzero(elements[0]);
                    graph.select(condition, arms[0], arms[1])
                })
            }
            Op::Index { base, subscripts } => {
                let array = self.expr(*base);
                self.index(id, *base, array, subscripts)
            }
            Op::Stack(items) => self.stack(id, items),
            Op::Concat(items) => self.concat(id, items),
            &Op::Comprehension { over, body } => self.comprehension(over, body),
            &Op::Reduce { reduction, array, axis } => self.reduce(reduction, array, axis),
            &Op::Product(a, b) => self.product(a, b),
            &Op::SegmentSum { values, groups } => self.segment_sum(id, values, groups),
            Op::Matrix(Matrix::Order, arguments) => self.order(arguments[0]),
            Op::Matrix(op, arguments) => {
                let arguments = arguments.iter().map(|&argument| self.expr(argument)).collect();
                self.graph.add(Node::Matrix(*op, arguments))
            }
            Op::CustomDerivative { value, partials } => {
                let value = self.reals(*value);
                let partials: Vec<_> =
                    partials.iter().map(|&(x, dx)| (self.reals(x), self.reals(dx))).collect();
                let is_smooth = self.is_built_in(id) && !partials.is_empty();
                let derived = self.graph.add(Node::CustomDerivative { value, partials });
                if is_smooth && derived != value {
                    self.composites.insert(derived, Composite::Smooth);
                }
                derived
            }
            Op::Random { variate, arguments, site, within } => {
                let site = self.graph.int(*site as i64);
                let key = within.iter().fold(site, |key, &over| {
                    let counter = self.counter(over);
                    self.graph.binary(Binary::Mix, key, counter)
                });
                let (seed, zero) =
                    (self.input(Input::Seed, Kind::Int, vec![]), self.graph.real(0.0));
                let [a, b] = [0, 1].map(|i| arguments.get(i).map_or(zero, |&a| self.reals(a)));
                self.graph.add(Node::Random(*variate, [seed, key, a, b]))
            }
        }
    }

    fn is_built_in(&self, id: ExprId) -> bool {
        self.model[id].origin.call.is_some_and(|call| self.model[call].built_in)
    }

    fn note_division(&mut self, op: Scalar, operands: &[Id], value: Id) {
        let graph = &mut self.graph;
        if matches!(op, Scalar::FloorDivide | Scalar::Remainder) && graph.kind(value) == Kind::Real
        {
            let [a, b] = [0, 1].map(|at| graph.as_kind(Kind::Real, operands[at]));
            let quotient = division::floor_divide(graph, a, b);
            self.composites.insert(value, Composite::Division { a, b, quotient });
        }
    }

    /// An expression with any ints in it made real.
    pub fn reals(&mut self, id: ExprId) -> Id {
        self.elementwise(id, &[id], |this, element| this.graph.as_kind(Kind::Real, element[0]))
    }

    /// The element of `id` that meets position `at` of a larger array when they broadcast.
    fn element(&mut self, id: ExprId, at: &[Id]) -> Id {
        let shape = &self.model[id].shape;
        let (array, zero) = (self.expr(id), self.graph.int(0));
        let axes = shape.iter().zip(&at[at.len() - shape.len()..]);
        let at: Vec<Id> = axes
            .map(|(size, &index)| if size.as_constant() == Some(1) { zero } else { index })
            .collect();
        self.graph.load(array, &at)
    }

    /// The array with the shape of `like` whose elements `element` gives.
    fn build(&mut self, like: ExprId, element: impl FnOnce(&mut Self, &[Id]) -> Id) -> Id {
        let shape = self.shape_of(like);
        let at = self.graph.counters(&shape);
        let value = element(self, &at);
        self.graph.map(&at, value)
    }

    fn elementwise(
        &mut self,
        id: ExprId,
        operands: &[ExprId],
        combine: impl FnOnce(&mut Self, &[Id]) -> Id,
    ) -> Id {
        self.build(id, |this, at| {
            let elements: Vec<Id> =
                operands.iter().map(|&operand| this.element(operand, at)).collect();
            combine(this, &elements)
        })
    }
}

fn kind(element: Element) -> Kind {
    match element {
        Element::Int => Kind::Int,
        Element::Real => Kind::Real,
    }
}
