//! Sufficient statistics for a sum within an expression. Where each term is data times a coefficient
//! that all terms share, as in `sum(logpdf(binomial(n, p), k))`, the data is summed at load.

use forge_runtime::execute::Combine;

use super::factor::{has_logarithm, is_exact, may_cancel};
use crate::ir::{Binary, Fill, Graph, Id, Kind, Node, Part, Scope, Unary, rewrite};

/// A sum is taken apart into no more addends than this.
const MOST_ADDENDS: usize = 16;
/// No sum of finite numbers overflows once they are divided by this. It is 2^64, so that is exact.
const HEADROOM: f64 = (1_u128 << 64) as f64;

/// The first root is left to `factor::split_density`.
pub fn sum_data_ahead(graph: &mut Graph, roots: &mut [Id]) {
    let density = roots[0];
    rewrite(graph, roots, |graph, old, node| {
        let id = graph.add(node);
        if old == density { id } else { summed_ahead(graph, id).unwrap_or(id) }
    });
}

fn summed_ahead(graph: &mut Graph, id: Id) -> Option<Id> {
    let Node::Collect(sum) = &graph[id] else { return None };
    let [part] = &sum.parts[..] else { return None };
    let (part, counters) = (part.clone(), Vec::from_iter(part.counters()));
    let is_axis = |&v: &Id| matches!(graph[v], Node::Counter { .. });
    let fits = (sum.kind, sum.fill, sum.shape.len()) == (Kind::Real, Fill::SUM, 0)
        && graph.uses_parameters(id)
        && graph.free(id).iter().all(is_axis)
        && !counters.is_empty()
        && !part.scopes.iter().any(|scope| graph.uses_parameters(scope.id()));
    fits.then_some(())?;
    let mut form = LinearForm { graph, counters, addends: Vec::new() };
    form.add(part.value, &part.scopes, false)?;
    let (mut addends, zero) = (form.addends, graph.real(0.0));
    // Those of data alone come first, and so become one.
    addends.sort_by_key(|addend| addend.coefficient.is_some());
    Some(addends.iter().fold(zero, |so_far, addend| {
        let total = addend.total(graph);
        if addend.is_negated { graph.minus(so_far, total) } else { graph.plus(so_far, total) }
    }))
}

/// `±Σ data × coefficient`.
struct Addend {
    scopes: Vec<Scope>,
    data: Id,
    /// With its product, which is `Multiply` or `Scale`.
    coefficient: Option<(Id, Binary)>,
    is_negated: bool,
}

impl Addend {
    fn total(&self, graph: &mut Graph) -> Id {
        let sum = graph.sum(self.scopes.clone(), self.data);
        let Some((coefficient, product)) = self.coefficient else { return sum };
        if graph.as_real(self.data).is_some_and(|data| data != 0.0 && data.abs() < HEADROOM) {
            return graph.scale(sum, coefficient);
        }
        let total = self.without_overflow(graph, sum, coefficient);
        // An infinite coefficient makes NaN of terms with both signs, and of a weak zero.
        let [least, most] = [Combine::Min, Combine::Max].map(|combine| {
            let part = Part::scalar(self.scopes.clone(), self.data);
            graph.collect(Kind::Real, &[], Fill::Combine(combine), vec![part])
        });
        let below = if product == Binary::Scale { Binary::Less } else { Binary::LessEqual };
        let zero = graph.real(0.0);
        let (has_low, has_high) =
            (graph.binary(below, least, zero), graph.binary(below, zero, most));
        let (is_mixed, spread) =
            (graph.and(has_low, has_high), graph.minus(coefficient, coefficient));
        let spread = graph.stop_gradient(spread);
        let undefined = graph.masked(is_mixed, spread);
        graph.plus(total, undefined)
    }

    /// `sum × coefficient`, where the data's sum may overflow though that of the terms does not.
    fn without_overflow(&self, graph: &mut Graph, sum: Id, coefficient: Id) -> Id {
        if matches!(graph[self.data], Node::Unary(Unary::ToReal, _)) {
            return graph.scale(sum, coefficient);
        }
        let (fits, one, headroom) = (graph.is_finite(sum), graph.real(1.0), graph.real(HEADROOM));
        let shrunk = graph.over(self.data, headroom);
        let shrunk = graph.sum(self.scopes.clone(), shrunk);
        let (sum, unit) = (graph.select(fits, sum, shrunk), graph.select(fits, one, headroom));
        let total = graph.scale(sum, coefficient);
        graph.times(total, unit)
    }

    /// Whether it varies, and may be far larger than the term.
    fn may_be_vast(&self, graph: &Graph) -> bool {
        let coefficient = self.coefficient.map_or(self.data, |it| it.0);
        !is_choice_of_constants(graph, self.data)
            && !has_logarithm(graph, &[self.data, coefficient])
    }

    /// Whether the sums of two addends could lose digits that the terms keep, as in `x * a - z * a`.
    fn may_cancel_with(&self, graph: &Graph, other: &Addend) -> bool {
        let [own, theirs] = [self, other].map(|addend| addend.coefficient.map(|it| it.0));
        (own.is_some() && own == theirs) || (self.may_be_vast(graph) && other.may_be_vast(graph))
    }
}

fn is_choice_of_constants(graph: &Graph, id: Id) -> bool {
    match graph[id] {
        Node::Select(_, a, b) => [a, b].iter().all(|&arm| is_choice_of_constants(graph, arm)),
        _ => graph.as_real(id).is_some(),
    }
}

struct LinearForm<'g> {
    graph: &'g mut Graph,
    counters: Vec<Id>,
    addends: Vec<Addend>,
}

impl LinearForm<'_> {
    /// `None` unless `value` is linear in the data.
    fn add(&mut self, value: Id, scopes: &[Scope], is_negated: bool) -> Option<()> {
        let graph = &mut *self.graph;
        let is_data = |id| !graph.uses_parameters(id);
        let is_shared = |id| !graph.uses_any(id, &self.counters);
        let is_exact_int =
            |id| matches!(graph[id], Node::Unary(Unary::ToReal, int) if is_exact(graph, int));
        let (data, coefficient) = match graph[value] {
            _ if is_data(value) => (value, None),
            _ if is_shared(value) => (graph.real(1.0), Some((value, Binary::Multiply))),
            Node::Binary(op @ (Binary::Multiply | Binary::Scale), a, b)
                if is_data(a) && is_shared(b) =>
            {
                (a, Some((b, op)))
            }
            Node::Binary(op @ Binary::Multiply, a, b) if is_shared(a) && is_data(b) => {
                (b, Some((a, op)))
            }
            Node::Unary(Unary::Negate, a) => return self.add(a, scopes, !is_negated),
            Node::Binary(op @ (Binary::Add | Binary::Subtract), a, b)
                if !(is_exact_int(a)
                    || is_exact_int(b)
                    || may_cancel(graph, [a, b], &self.counters)) =>
            {
                let first = self.addends.len();
                self.add(a, scopes, is_negated)?;
                let count = self.addends.len() - first;
                self.add(b, scopes, is_negated != (op == Binary::Subtract))?;
                let (left, right) = self.addends[first..].split_at(count);
                let cancels = |a: &Addend| right.iter().any(|b| a.may_cancel_with(self.graph, b));
                return (!left.iter().any(cancels)).then_some(());
            }
            Node::Select(condition, a, b) if is_data(condition) => {
                let arms = [(condition, a), (graph.not(condition), b)];
                return arms.into_iter().try_for_each(|(when, arm)| {
                    self.add(arm, &[scopes, &[Scope::When(when)]].concat(), is_negated)
                });
            }
            _ => return None,
        };
        self.addends.push(Addend { scopes: scopes.to_vec(), data, coefficient, is_negated });
        (self.addends.len() <= MOST_ADDENDS).then_some(())
    }
}
