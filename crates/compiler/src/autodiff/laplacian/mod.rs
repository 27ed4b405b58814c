//! The forward Laplacian: each value's gradient and Laplacian follow from its operands', with no
//! Hessian (Li and others, "A computational framework for neural network-based variational Monte
//! Carlo with Forward Laplacian", 2024).
//!
//! For y = f(x₁, …) with partials pᵢ, ∇y = Σ pᵢ ∇xᵢ and Δy = Σ (pᵢ Δxᵢ + ∇pᵢ · ∇xᵢ). A gradient
//! lists only the directions in which the value can change, so a distance to a nucleus costs three
//! of them however many particles there are.

mod arrays;
mod matrix;

use std::collections::BTreeMap;

use forge_runtime::kernels::Function;

use super::scalar::{Partial, partials};
use crate::ir::{Binary, Graph, Id, Kind, Map, Node, Scope, Unary};

/// With more coordinates than this, or an unknown number, a loop takes one particle at a time.
const MOST_DIRECTIONS: i64 = 48;
/// The same holds if the value's nodes, times the coordinates, are more than this.
const MOST_NODES: i64 = 60_000;
/// The longest last axis that counts as one particle's.
const PARTICLE: i64 = 4;

/// A value's derivative in each direction in which it has one. Each has the value's shape.
type Gradient = BTreeMap<usize, Id>;

/// One element of a walker's array.
struct WalkerElement {
    array: Id,
    at: Vec<Id>,
}

pub struct Curvature {
    pub laplacian: Id,
    pub squared_gradient: Id,
}

/// The derivatives of the scalar `value` in all the elements of the arrays `walkers`.
pub fn curvature(graph: &mut Graph, value: Id, walkers: &[Id]) -> Curvature {
    let zero = graph.real(0.0);
    let mut total = Curvature { laplacian: zero, squared_gradient: zero };
    let most = MOST_DIRECTIONS.min(MOST_NODES / graph.reachable(&[value]).len() as i64);
    for (loops, directions) in groups(graph, walkers, most) {
        let (gradients, laplacians, inverses, chosen) = Default::default();
        let mut forward = Forward { graph, directions, gradients, laplacians, inverses, chosen };
        let gradient = forward.gradient(value);
        let own = [forward.laplacian(value), forward.dot(&gradient, &gradient)];
        for (total, own) in [&mut total.laplacian, &mut total.squared_gradient].into_iter().zip(own)
        {
            let own = graph.sum(Scope::loops(&loops), own.unwrap_or(zero));
            *total = graph.plus(*total, own);
        }
    }
    total
}

/// Directions that are carried together, within loops that make them cover every coordinate once.
fn groups(graph: &mut Graph, walkers: &[Id], most: i64) -> Vec<(Vec<Id>, Vec<WalkerElement>)> {
    let lengths = |graph: &Graph, shape: &[Id]| -> Option<Vec<i64>> {
        shape.iter().map(|&extent| graph.as_int(extent)).collect()
    };
    let count = walkers.iter().try_fold(0_i64, |count, &array| {
        let lengths = lengths(graph, graph.shape(array))?;
        count.checked_add(lengths.into_iter().try_fold(1, i64::checked_mul)?)
    });
    let is_few = count.is_some_and(|count| count <= most);
    let groups = walkers.iter().map(|&array| {
        let shape = graph.shape(array).to_vec();
        let has_particles =
            shape.last().and_then(|&n| graph.as_int(n)).is_some_and(|n| n <= PARTICLE);
        let looped = if is_few { 0 } else { shape.len() - usize::from(has_particles) };
        let loops = graph.counters(&shape[..looped]);
        let mut places = vec![loops.clone()];
        for length in lengths(graph, &shape[looped..]).expect("these are known") {
            let indices: Vec<Id> = (0..length).map(|index| graph.int(index)).collect();
            let longer =
                places.iter().flat_map(|at| indices.iter().map(|&i| [&at[..], &[i]].concat()));
            places = longer.collect();
        }
        (loops, places.into_iter().map(|at| WalkerElement { array, at }).collect::<Vec<_>>())
    });
    let groups: Vec<_> = groups.collect();
    if is_few {
        vec![(Vec::new(), groups.into_iter().flat_map(|group| group.1).collect())]
    } else {
        groups
    }
}

struct Forward<'g> {
    graph: &'g mut Graph,
    directions: Vec<WalkerElement>,
    gradients: Map<Id, Gradient>,
    /// `None` stands for zero.
    laplacians: Map<Id, Option<Id>>,
    inverses: Map<Id, Id>,
    chosen: Map<Id, bool>,
}

/// How a derivative passes from an operand to a result.
#[derive(Clone, Copy)]
enum Factor {
    Times(Id),
    /// Zero wherever this is, whatever the derivative.
    Scale(Id),
    /// Zero wherever the derivative is, however steep this is.
    Steep(Id),
    Where(Id),
}

impl Forward<'_> {
    fn gradient(&mut self, id: Id) -> Gradient {
        if !self.graph.uses_parameters(id) || self.graph.kind(id) != Kind::Real {
            return Gradient::new();
        }
        if let Some(known) = self.gradients.get(&id) {
            return known.clone();
        }
        let mut gradient = match self.graph[id].clone() {
            Node::Coordinates { shape, .. } => {
                let at = self.graph.counters(&shape);
                let elements = self.unit_vectors(id, &at).into_iter();
                elements.map(|(direction, unit)| (direction, self.graph.map(&at, unit))).collect()
            }
            Node::Load(array, at) if matches!(self.graph[array], Node::Coordinates { .. }) => {
                self.unit_vectors(array, &at)
            }
            Node::Load(array, at) => self.gradient_at(array, &at),
            Node::Collect(collect) => self.gradient_of_collect(id, &collect),
            Node::History(recurrence, _) => {
                self.through_recurrence(recurrence);
                self.gradients[&id].clone()
            }
            Node::Matrix(op, arguments) => self.gradient_of_matrix(id, op, &arguments),
            // The checker lets no walker into an ODE, and a scan's own states are known already.
            Node::Ode(_) | Node::Bound { .. } => Gradient::new(),
            _ => self.gradient_of_scalar(id),
        };
        gradient.retain(|_, &mut derivative| !self.is_zero(derivative));
        self.gradients.insert(id, gradient.clone());
        gradient
    }

    fn laplacian(&mut self, id: Id) -> Option<Id> {
        if self.gradient(id).is_empty() {
            return None;
        }
        if let Some(&known) = self.laplacians.get(&id) {
            return known;
        }
        let laplacian = match self.graph[id].clone() {
            Node::Coordinates { .. } => None,
            Node::Load(array, at) => self.laplacian(array).map(|all| self.graph.load(all, &at)),
            Node::Collect(collect) => self.laplacian_of_collect(id, &collect),
            Node::Matrix(op, arguments) => self.laplacian_of_matrix(id, op, &arguments),
            _ => self.laplacian_of_scalar(id),
        };
        let laplacian = laplacian.filter(|&laplacian| !self.is_zero(laplacian));
        self.laplacians.insert(id, laplacian);
        laplacian
    }

    fn is_zero(&self, id: Id) -> bool {
        self.graph.as_real(id) == Some(0.0)
    }

    /// The gradient of one element of a walker's array, or of a parameter's.
    fn unit_vectors(&mut self, array: Id, at: &[Id]) -> Gradient {
        let graph = &mut *self.graph;
        let own = self.directions.iter().enumerate().filter(|(_, along)| along.array == array);
        let units = own.map(|(direction, along)| {
            let always = graph.boolean(true);
            let is_it = at.iter().zip(&along.at).fold(always, |so_far, (&index, &wanted)| {
                let is_equal = graph.equal(index, wanted);
                graph.and(so_far, is_equal)
            });
            (direction, graph.indicator(is_it))
        });
        units.collect()
    }

    fn gradient_at(&mut self, array: Id, at: &[Id]) -> Gradient {
        let whole = self.gradient(array).into_iter();
        whole.map(|(direction, all)| (direction, self.graph.load(all, at))).collect()
    }

    /// Whether this is like `sqrt(max(x, 0))`: infinitely steep at a value that a select gives in a
    /// whole region, so that the chain rule needs a strong zero.
    fn is_root_of_a_choice(&mut self, id: Id) -> bool {
        use Function::{Acos, Asin};
        let is_root = matches!(
            self.graph[id],
            Node::Unary(Unary::Sqrt | Unary::Function(Asin | Acos), _)
                | Node::Binary(Binary::Power, ..)
        );
        is_root && self.is_chosen(id)
    }

    fn is_chosen(&mut self, id: Id) -> bool {
        if let Some(&known) = self.chosen.get(&id) {
            return known;
        }
        let is_choice = matches!(self.graph[id], Node::Select(..) | Node::Bound { .. });
        let operands = self.graph.operands(id).to_vec();
        let is_chosen = self.graph.uses_parameters(id)
            && (is_choice || operands.into_iter().any(|operand| self.is_chosen(operand)));
        self.chosen.insert(id, is_chosen);
        is_chosen
    }

    fn factors(&mut self, id: Id) -> Vec<(Id, Factor)> {
        let times = if self.is_root_of_a_choice(id) { Factor::Steep } else { Factor::Times };
        let graph = &mut *self.graph;
        match graph[id] {
            Node::Binary(Binary::Multiply, a, b) if a == b => {
                return vec![(a, Factor::Times(graph.plus(a, a)))];
            }
            Node::Binary(Binary::Scale, a, b) => {
                return vec![(a, Factor::Times(b)), (b, Factor::Scale(a))];
            }
            // An energy needs only absolute accuracy, so the tails are not worth an exponential.
            Node::Unary(Unary::Function(Function::Tanh), a) => {
                let (unit, square) = (graph.real(1.0), graph.times(id, id));
                return vec![(a, Factor::Times(graph.minus(unit, square)))];
            }
            _ => {}
        }
        let factors = partials(graph, id).into_iter().map(|(operand, partial)| match partial {
            Partial::Times(factor) => (operand, times(factor)),
            Partial::Where(condition) => (operand, Factor::Where(condition)),
            Partial::Over(divisor) => {
                let unit = graph.real(1.0);
                (operand, times(graph.over(unit, divisor)))
            }
        });
        factors.collect()
    }

    fn apply(&mut self, factor: Factor, derivative: Id) -> Id {
        match factor {
            Factor::Times(factor) => self.graph.times(factor, derivative),
            Factor::Scale(factor) => self.graph.scale(factor, derivative),
            Factor::Steep(factor) => self.graph.scale(derivative, factor),
            Factor::Where(condition) => self.graph.masked(condition, derivative),
        }
    }

    fn gradient_of_scalar(&mut self, id: Id) -> Gradient {
        let mut gradient = Gradient::new();
        for (operand, factor) in self.factors(id) {
            for (direction, derivative) in self.gradient(operand) {
                let term = self.apply(factor, derivative);
                let sum = gradient.entry(direction);
                sum.and_modify(|sum| *sum = self.graph.plus(*sum, term)).or_insert(term);
            }
        }
        gradient
    }

    fn laplacian_of_scalar(&mut self, id: Id) -> Option<Id> {
        let mut terms = Vec::new();
        for (operand, factor) in self.factors(id) {
            let of_operand = self.gradient(operand);
            terms.extend(self.laplacian(operand).map(|laplacian| self.apply(factor, laplacian)));
            if let Factor::Times(partial) | Factor::Scale(partial) | Factor::Steep(partial) = factor
                && !of_operand.is_empty()
            {
                let of_partial = self.gradient(partial);
                let product =
                    if let Factor::Steep(_) = factor { Graph::scale } else { Graph::times };
                terms.extend(self.dot_by(product, &of_operand, &of_partial));
            }
        }
        self.total(terms)
    }

    fn dot(&mut self, a: &Gradient, b: &Gradient) -> Option<Id> {
        self.dot_by(Graph::times, a, b)
    }

    fn dot_by(
        &mut self,
        product: fn(&mut Graph, Id, Id) -> Id,
        a: &Gradient,
        b: &Gradient,
    ) -> Option<Id> {
        let pairs = a.iter().filter_map(|(direction, &x)| Some((x, *b.get(direction)?)));
        let products = pairs.map(|(x, y)| product(self.graph, x, y)).collect();
        self.total(products)
    }

    fn total(&mut self, terms: Vec<Id>) -> Option<Id> {
        terms.into_iter().reduce(|total, term| self.graph.plus(total, term))
    }
}
