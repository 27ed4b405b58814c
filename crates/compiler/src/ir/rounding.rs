//! Running error analysis (Wilkinson) of an ODE's slope: a bound on its rounding. Where terms
//! cancel, no step is short enough to meet a relative tolerance, and the solver must not try.

use forge_runtime::kernels::ode::Query;

use super::{Binary, Fill, Graph, Id, Kind, Map, Node, Ode, Unary};

impl Graph {
    /// What `ode.rounding` should be for its slope.
    pub(crate) fn rounding_in_slope(&mut self, ode: &Ode) -> Id {
        if self.as_real(ode.tolerances[1]).is_some_and(|atol| atol != 0.0) {
            return self.join(&[]);
        }
        let variables = [ode.time, ode.state];
        let mut bounds = ErrorBounds { graph: self, found: Map::default() };
        for id in bounds.graph.reachable_where(&[ode.slope], |id| {
            let graph = &*bounds.graph;
            graph.kind(id) == Kind::Real && graph.uses_any(id, &variables)
        }) {
            bounds.visit(id);
        }
        let shape = bounds.graph.shape(ode.slope).to_vec();
        let at = bounds.graph.counters(&shape);
        let bound = bounds.of_element(ode.slope, &at);
        let (bounds, asked) = (self.map(&at, bound), self.query(ode.query, Query::Rounding));
        let is_asked = self.is_nonzero(asked);
        self.only_when(is_asked, bounds)
    }
}

struct ErrorBounds<'g> {
    graph: &'g mut Graph,
    /// For the nodes that take on errors from their operands.
    found: Map<Id, Id>,
}

impl ErrorBounds<'_> {
    fn last_place(&mut self, value: Id) -> Id {
        let (size, epsilon) = (self.graph.abs(value), self.graph.real(f64::EPSILON));
        self.graph.times(size, epsilon)
    }

    fn of(&mut self, id: Id) -> Id {
        self.found.get(&id).copied().unwrap_or_else(|| self.last_place(id))
    }

    fn of_element(&mut self, array: Id, at: &[Id]) -> Id {
        if let Some(&bounds) = self.found.get(&array) {
            return self.graph.load(bounds, at);
        }
        let element = self.graph.load(array, at);
        self.last_place(element)
    }

    /// The error that `operand` passes on through a partial derivative.
    fn scaled(&mut self, operand: Id, partial: Id) -> Id {
        let (bound, size) = (self.of(operand), self.graph.abs(partial));
        self.graph.scale(bound, size)
    }

    fn visit(&mut self, id: Id) {
        let bound = match self.graph[id].clone() {
            Node::Load(array, at) => self.of_element(array, &at),
            Node::Unary(Unary::Negate | Unary::Abs, a) => self.of(a),
            Node::Binary(Binary::Add | Binary::Subtract, a, b) => {
                let (a, b) = (self.of(a), self.of(b));
                self.graph.plus(a, b)
            }
            Node::Binary(Binary::Multiply | Binary::Scale, a, b) => {
                let (a, b) = (self.scaled(a, b), self.scaled(b, a));
                self.graph.plus(a, b)
            }
            Node::Binary(Binary::Divide | Binary::Ratio, a, b) => {
                let (from_a, from_b) = (self.of(a), self.scaled(b, id));
                let (both, size) = (self.graph.plus(from_a, from_b), self.graph.abs(b));
                self.graph.over(both, size)
            }
            Node::Unary(op @ (Unary::Sqrt | Unary::Function(_)), a) => {
                self.by_trial(id, a, |moved| Node::Unary(op, moved))
            }
            Node::Binary(op @ (Binary::Power | Binary::Atan2), a, b) => {
                self.by_trial(id, a, |moved| Node::Binary(op, moved, b))
            }
            Node::Select(condition, a, b) => {
                let (a, b) = (self.of(a), self.of(b));
                self.graph.select(condition, a, b)
            }
            Node::CustomDerivative { partials, .. } if !partials.is_empty() => {
                let own = self.last_place(id);
                partials.into_iter().fold(own, |total, (x, dx)| {
                    let bound = self.scaled(x, dx);
                    self.graph.plus(total, bound)
                })
            }
            Node::Collect(mut collect) if matches!(collect.fill, Fill::Set | Fill::SUM) => {
                collect.parts.iter_mut().for_each(|part| part.value = self.of(part.value));
                self.graph.add(Node::Collect(collect))
            }
            _ => return,
        };
        self.found.insert(id, bound);
    }

    /// Moves an operand by its error, and sees how far the result moves.
    fn by_trial(&mut self, id: Id, operand: Id, with: impl FnOnce(Id) -> Node) -> Id {
        let (bound, own) = (self.of(operand), self.last_place(id));
        let moved = self.graph.plus(operand, bound);
        let result = self.graph.add(with(moved));
        let change = self.graph.minus(result, id);
        let change = self.graph.abs(change);
        self.graph.plus(own, change)
    }
}
