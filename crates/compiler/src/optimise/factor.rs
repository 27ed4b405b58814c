//! Takes out of a sum whatever is the same in all of its terms: addends, factors and divisors.

use forge_runtime::kernels::Function;

use super::{count_users, terms_of};
use crate::ir::{Binary, Fill, Graph, Id, Kind, Map, Node, Part, Scope, Set, Unary, rewrite};

/// Strength reduction: multiplies by a reciprocal, where the reciprocal is computed less often.
pub fn hoist_reciprocals(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| match node {
        Node::Binary(Binary::Ratio, a, b)
            if graph.uses_parameters(a)
                && !graph.free(a).is_empty()
                && (!graph.uses_parameters(b) || !graph.uses_only(a, graph.free(b))) =>
        {
            let one = graph.real(1.0);
            let reciprocal = graph.over(one, b);
            graph.times(a, reciprocal)
        }
        _ => graph.add(node),
    });
}

/// Rewrites the log density, the first root, as a sum of `coefficient × Σ term`. What is the same
/// for all rows is then multiplied by their number, and what depends on data alone is summed at
/// load. Users' own sums are left as written: regrouping one could undo a cancellation.
pub fn split_density(graph: &mut Graph, roots: &mut [Id]) {
    let users = count_users(graph, roots);
    let mut parts = Vec::new();
    for part in terms_of(graph, roots[0]) {
        let first_loop = part.scopes.iter().position(|scope| scope.counter().is_some());
        let Some((outer, inner)) = first_loop.map(|depth| part.scopes.split_at(depth)) else {
            parts.push(part);
            continue;
        };
        let one = graph.real(1.0);
        let mut splitter = TermSplitter { graph, users: &users, sums: Vec::new() };
        splitter.split(part.value, one, inner);
        for sum in splitter.sums {
            parts.push(Part::scalar(outer.to_vec(), sum.total(graph)));
        }
    }
    roots[0] = graph.collect(Kind::Real, &[], Fill::SUM, parts);
}

/// `coefficient × Σ term`, or with no term, `coefficient × Σ 1`.
struct ScaledSum {
    coefficient: Id,
    scopes: Vec<Scope>,
    term: Option<Id>,
}

impl ScaledSum {
    fn total(&self, graph: &mut Graph) -> Id {
        let count = count(graph, &self.scopes);
        let Some(term) = self.term else { return graph.scale(count, self.coefficient) };
        let sum = graph.sum(self.scopes.clone(), term);
        if graph.as_real(self.coefficient).is_some_and(f64::is_finite) {
            return graph.times(self.coefficient, sum);
        }
        // The derivative could not start until such a count was known, which takes a pass.
        let is_in_rows = |scope: &Scope| !graph.free(scope.id()).is_empty();
        if self.scopes.iter().any(|scope| is_in_rows(scope) && graph.uses_parameters(scope.id())) {
            let term = graph.times(self.coefficient, term);
            return graph.sum(self.scopes.clone(), term);
        }
        // An empty sum is 0 whatever its coefficient.
        let has_terms = graph.is_nonzero(count);
        let coefficient = graph.masked(has_terms, self.coefficient);
        graph.times(coefficient, sum)
    }
}

/// How many iterations some scopes have, as a real.
fn count(graph: &mut Graph, scopes: &[Scope]) -> Id {
    let mut counters: Vec<Id> = scopes.iter().filter_map(|scope| scope.counter()).collect();
    let (mut product, one) = (graph.real(1.0), graph.real(1.0));
    let mut irregular = Vec::new();
    for &scope in scopes.iter().rev() {
        counters.retain(|&counter| counter != scope.id());
        let is_needed = irregular.iter().any(|inner: &Scope| graph.uses(inner.id(), scope.id()));
        match scope {
            _ if is_needed || graph.uses_any(scope.id(), &counters) => irregular.insert(0, scope),
            Scope::When(condition) => product = graph.masked(condition, product),
            Scope::Loop(counter) => {
                let extent = graph.unary(Unary::ToReal, graph.extent(counter));
                product = graph.times(product, extent);
            }
        }
    }
    let rest = graph.sum(irregular, one);
    graph.times(product, rest)
}

struct TermSplitter<'a> {
    graph: &'a mut Graph,
    users: &'a Map<Id, usize>,
    sums: Vec<ScaledSum>,
}

impl TermSplitter<'_> {
    fn split(&mut self, value: Id, coefficient: Id, scopes: &[Scope]) {
        let graph = &mut *self.graph;
        let counters: Vec<Id> = scopes.iter().filter_map(|scope| scope.counter()).collect();
        let varies = |graph: &Graph, id| graph.uses_any(id, &counters);
        if !varies(graph, value) {
            let coefficient = graph.times(coefficient, value);
            return self.sums.push(ScaledSum { coefficient, scopes: scopes.to_vec(), term: None });
        }
        let is_own = self.users[&value] == 1 && graph.uses_parameters(value);
        match graph[value].clone() {
            Node::Unary(Unary::Negate, a) if is_own => {
                let negated = graph.negate(coefficient);
                self.split(a, negated, scopes);
            }
            Node::Binary(Binary::Multiply, a, b)
                if is_own && varies(graph, a) != varies(graph, b) =>
            {
                let (factor, rest) = if varies(graph, a) { (b, a) } else { (a, b) };
                let coefficient = graph.times(coefficient, factor);
                self.split(rest, coefficient, scopes);
            }
            Node::Binary(op @ (Binary::Add | Binary::Subtract), a, b)
                if is_own && !may_cancel(graph, [a, b], &counters) =>
            {
                let signed =
                    if op == Binary::Add { coefficient } else { graph.negate(coefficient) };
                self.split(a, coefficient, scopes);
                self.split(b, signed, scopes);
            }
            Node::Collect(collect) if is_own && matches!(collect.fill, Fill::Set | Fill::SUM) => {
                for part in collect.parts {
                    self.split(part.value, coefficient, &[scopes, &part.scopes].concat());
                }
            }
            _ => self.add_term(value, coefficient, scopes),
        }
    }

    /// Terms that differ at most in sign share one accumulator.
    fn add_term(&mut self, term: Id, coefficient: Id, scopes: &[Scope]) {
        let graph = &mut *self.graph;
        let negated = graph.negate(coefficient);
        for sum in self.sums.iter_mut().filter(|sum| sum.scopes == scopes) {
            if let Some(known) = &mut sum.term
                && graph.binding_time(*known) == graph.binding_time(term)
                && [coefficient, negated].contains(&sum.coefficient)
            {
                let op =
                    if sum.coefficient == coefficient { Binary::Add } else { Binary::Subtract };
                *known = graph.binary(op, *known, term);
                return;
            }
        }
        self.sums.push(ScaledSum { coefficient, scopes: scopes.to_vec(), term: Some(term) });
    }
}

/// A datum or coordinate has no rounding error, so a difference from it may cancel exactly.
pub(super) fn is_exact(graph: &Graph, id: Id) -> bool {
    let Node::Load(array, _) = graph[id] else { return false };
    matches!(graph[array], Node::Input { .. } | Node::Coordinates { .. })
}

/// Whether two addends may be far larger than their sum in each iteration, as in `t * s - t0 * s`.
/// Their own sums would then lose digits that the terms keep.
pub(super) fn may_cancel(graph: &Graph, addends: [Id; 2], counters: &[Id]) -> bool {
    let varies = |id| graph.uses_any(id, counters);
    let is_linear = |id| match graph[id] {
        _ if !varies(id) => false,
        Node::Binary(Binary::Multiply, a, b) => !(varies(a) && varies(b)),
        Node::Binary(Binary::Divide | Binary::Ratio, _, b) => !varies(b),
        Node::Binary(Binary::Add | Binary::Subtract, ..) | Node::Unary(Unary::Negate, _) => true,
        _ => is_exact(graph, id),
    };
    let has_datum = || {
        let steps = graph.reachable_where(&addends, is_linear);
        steps.into_iter().any(|id| is_exact(graph, id) && !graph.uses_parameters(id))
    };
    addends.iter().any(|&id| is_exact(graph, id))
        || (has_datum() && !has_logarithm(graph, &addends))
}

/// In a density, the addends with logarithms are of the term's own order.
pub(super) fn has_logarithm(graph: &Graph, scalars: &[Id]) -> bool {
    use Function::{Lgamma, Log, Log1p};
    let is_step = |id| !matches!(graph[id], Node::Load(..) | Node::Collect(_));
    let is_logarithm =
        |id| matches!(graph[id], Node::Unary(Unary::Function(Log | Log1p | Lgamma), _));
    graph.reachable_where(scalars, is_step).into_iter().any(is_logarithm)
}

/// Pulls constant factors out of the sums in derivatives. The density's own nodes, those under the
/// first root, are computed anyway, so nothing is gained by taking them apart.
pub fn factor_adjoints(graph: &mut Graph, roots: &mut [Id]) {
    let primal: Set<Id> = graph.reachable(&roots[..1]).into_iter().collect();
    let mut done = Map::default();
    rewrite(graph, roots, |graph, old, mut node| {
        if let Node::Collect(sum) = &mut node
            && (sum.kind, sum.fill, sum.shape.len()) == (Kind::Real, Fill::SUM, 0)
            && !primal.contains(&old)
        {
            for part in &mut sum.parts {
                let done = done.entry(part.counters().collect::<Vec<_>>()).or_default();
                factor_part(graph, part, &primal, done);
            }
        }
        graph.add(node)
    });
}

fn factor_part(graph: &mut Graph, part: &mut Part, primal: &Set<Id>, done: &mut Map<Id, (Id, Id)>) {
    let Some(first_loop) = part.scopes.iter().position(|scope| scope.counter().is_some()) else {
        return;
    };
    let counters: Vec<Id> = part.counters().collect();
    let mut factoring = Factoring { graph, counters: &counters, primal, done };
    let (coefficient, core) = factoring.factor(part.value);
    let inner = part.scopes.split_off(first_loop);
    let sum = if graph.uses_any(core, &counters) {
        graph.sum(inner, core)
    } else {
        let count = count(graph, &inner);
        graph.times(count, core)
    };
    // Zero on either side gives zero, as it did term by term.
    let (product, has_terms) = (graph.scale(coefficient, sum), graph.is_nonzero(sum));
    let is_safe = graph.as_real(coefficient).is_some_and(f64::is_finite);
    part.value = if is_safe { product } else { graph.masked(has_terms, product) };
}

struct Factoring<'a> {
    graph: &'a mut Graph,
    counters: &'a [Id],
    primal: &'a Set<Id>,
    /// Shared by all parts with the same counters.
    done: &'a mut Map<Id, (Id, Id)>,
}

impl Factoring<'_> {
    /// `value` as a coefficient that uses none of the counters, and what it multiplies.
    fn factor(&mut self, value: Id) -> (Id, Id) {
        let one = self.graph.real(1.0);
        if !self.graph.uses_any(value, self.counters) {
            return (value, one);
        }
        if let Some(&done) = self.done.get(&value) {
            return done;
        }
        let factored = match self.graph[value] {
            _ if self.primal.contains(&value) => (one, value),
            Node::Unary(Unary::Negate, a) => {
                let (coefficient, core) = self.factor(a);
                (self.graph.negate(coefficient), core)
            }
            Node::Binary(op @ (Binary::Multiply | Binary::Scale), a, b) => {
                let ((left, a), (right, b)) = (self.factor(a), self.factor(b));
                (self.graph.binary(op, left, right), self.graph.binary(op, a, b))
            }
            Node::Binary(Binary::Ratio, a, b) => {
                let (coefficient, core) = self.factor(a);
                (coefficient, self.graph.ratio(core, b))
            }
            _ => (one, value),
        };
        self.done.insert(value, factored);
        factored
    }
}
