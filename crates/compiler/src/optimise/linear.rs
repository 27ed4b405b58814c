//! Sufficient statistics for a sum within an expression. Where each term is data times a coefficient
//! that all terms share, as in `sum(logpdf(binomial(n, p), k))`, the data is summed at load.

use forge_runtime::execute::Combine;

use super::factor::is_exact;
use crate::ir::{Binary, Fill, Graph, Id, Kind, Node, Part, Scope, Unary, rewrite};

/// A sum is taken apart into no more addends than this.
const MOST_ADDENDS: usize = 16;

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
        let total = graph.scale(sum, coefficient);
        if graph.as_real(self.data).is_some_and(|data| data != 0.0) {
            return total;
        }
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
        let may_cancel = |id| match graph[id] {
            Node::Unary(Unary::ToReal, int) => is_exact(graph, int),
            _ => is_exact(graph, id),
        };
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
                if !may_cancel(a) && !may_cancel(b) =>
            {
                self.add(a, scopes, is_negated)?;
                return self.add(b, scopes, is_negated != (op == Binary::Subtract));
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
