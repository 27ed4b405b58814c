//! The reverse sweep: sums the contributions to each node's adjoint, and passes that to its operands.

use std::collections::BTreeMap;

use forge_runtime::execute::Combine;

use super::StrongZeros;
use super::saved::StepValue;
use crate::ir::{Collect, Fill, Graph, Id, Kind, Map, Node, Part, Scope, Set};

/// An addition to a node's adjoint. Its scopes are all those around the use.
struct Contribution {
    part: Part,
    is_strong: bool,
}

/// A node's whole adjoint within some scopes.
pub struct Adjoint {
    pub scopes: Vec<Scope>,
    /// Has the node's shape.
    pub value: Id,
    /// Whether a zero in it is a strong zero, since the node's derivative may not be finite there.
    pub is_strong: bool,
}

pub struct Pullback<'a> {
    pub graph: &'a mut Graph,
    pub strong_zeros: StrongZeros,
    /// Where the sweep stops.
    is_input: &'a dyn Fn(&Graph, Id) -> bool,
    pending: BTreeMap<Id, Vec<Contribution>>,
    /// The contributions to each track of a recurrence, which wait until the sweep reaches that.
    pub track_adjoints: Map<Id, Vec<(usize, Part)>>,
    /// The nodes that compute a costly value of some scan's step again, from its finished states.
    pub repeats: Map<Id, StepValue>,
    /// The nodes under a root or a power, whose adjoints may be infinite where that is of 0.
    pub under_roots: Set<Id>,
}

impl<'a> Pullback<'a> {
    pub fn new(
        graph: &'a mut Graph,
        strong_zeros: StrongZeros,
        is_input: &'a dyn Fn(&Graph, Id) -> bool,
    ) -> Self {
        Self {
            graph,
            strong_zeros,
            is_input,
            pending: BTreeMap::new(),
            track_adjoints: Map::default(),
            repeats: Map::default(),
            under_roots: Set::default(),
        }
    }

    pub fn is_active(&self, id: Id) -> bool {
        self.graph.uses_parameters(id) && self.graph.kind(id) == Kind::Real
    }

    pub fn contribute(&mut self, to: Id, part: Part, is_strong: bool) {
        if self.is_active(to) && self.graph.as_real(part.value) != Some(0.0) {
            self.pending.entry(to).or_default().push(Contribution { part, is_strong });
        }
    }

    pub fn seed(&mut self, to: Id, part: Part) {
        self.contribute(to, part, false);
    }

    /// Gives the value of each of `parts` its element of the adjoint of the array that they fill.
    pub fn seed_parts(&mut self, parts: &[Part], adjoint: &Adjoint) {
        for part in parts {
            let value = self.graph.load(adjoint.value, &part.at);
            let scopes = [&adjoint.scopes[..], &part.scopes].concat();
            self.contribute(part.value, Part::scalar(scopes, value), adjoint.is_strong);
        }
    }

    /// The parts of the adjoint of each input that was reached.
    pub fn run(self) -> BTreeMap<Id, Vec<Part>> {
        self.run_noting_repeats().0
    }

    pub fn run_noting_repeats(mut self) -> (BTreeMap<Id, Vec<Part>>, Map<Id, StepValue>) {
        let mut inputs: BTreeMap<Id, Vec<Part>> = BTreeMap::new();
        let outer = self.graph.set_origin(None);
        // Users have the larger ids, so a node's adjoint is complete when it is taken.
        while let Some((id, contributions)) = self.pending.pop_last() {
            self.graph.set_origin(self.graph.origin(id));
            if (self.is_input)(self.graph, id) {
                inputs.entry(id).or_default().extend(contributions.into_iter().map(|c| c.part));
                continue;
            }
            match self.graph[id] {
                Node::History(recurrence, track) => {
                    let incoming = contributions.into_iter().map(|c| (track, c.part));
                    self.track_adjoints.entry(recurrence).or_default().extend(incoming);
                    self.pending.entry(recurrence).or_default();
                }
                Node::Recurrence(_) => self.through_recurrence(id),
                _ => self.through_node(id, contributions),
            }
        }
        self.graph.set_origin(outer);
        (inputs, self.repeats)
    }

    fn through_node(&mut self, id: Id, contributions: Vec<Contribution>) {
        let tagged = contributions.into_iter().map(|c| (c.is_strong, c.part));
        for (scopes, group) in group_by_scope(self.graph, id, tagged) {
            let is_branched =
                |part: &Part| part.scopes.iter().any(|scope| scope.counter().is_none());
            let is_strong = self.strong_zeros == StrongZeros::Everywhere
                || group.iter().all(|(is_strong, part)| *is_strong || is_branched(part));
            let parts = group.into_iter().map(|(_, part)| part).collect();
            let value = self.graph.collect_like(id, Fill::SUM, parts);
            let adjoint = Adjoint { scopes, value, is_strong };
            match self.graph[id].clone() {
                Node::Load(array, at) => {
                    self.contribute(array, Part { scopes: adjoint.scopes, at, value }, is_strong)
                }
                Node::Collect(collect) => self.through_collect(id, &collect, &adjoint),
                Node::Matrix(op, arguments) => self.through_matrix(id, op, &arguments, &adjoint),
                _ => self.through_scalar(id, &adjoint),
            }
        }
    }

    fn through_collect(&mut self, id: Id, collect: &Collect, adjoint: &Adjoint) {
        match collect.fill {
            Fill::Set | Fill::Combine(Combine::Sum) => self.seed_parts(&collect.parts, adjoint),
            Fill::Combine(Combine::Product) => self.through_product(id, collect, adjoint),
            Fill::Combine(Combine::Max | Combine::Min) => {
                unreachable!("lowering gives an extreme a custom derivative")
            }
        }
    }

    /// The derivative in one factor is the product of the others. Zeros are counted apart, to
    /// avoid dividing by zero.
    fn through_product(&mut self, id: Id, collect: &Collect, adjoint: &Adjoint) {
        let graph = &mut *self.graph;
        let one = graph.real(1.0);
        let (mut nonzero, mut zeros) = (Vec::new(), Vec::new());
        for part in &collect.parts {
            let is_zero = graph.is_zero(part.value);
            nonzero.push(Part { value: graph.select(is_zero, one, part.value), ..part.clone() });
            zeros.push(Part { value: graph.masked(is_zero, one), ..part.clone() });
        }
        let nonzero = graph.collect(Kind::Real, &collect.shape, collect.fill, nonzero);
        let zeros = graph.collect(Kind::Real, &collect.shape, Fill::SUM, zeros);
        for part in &collect.parts {
            let graph = &mut *self.graph;
            let [all, nonzero, zeros, incoming] =
                [id, nonzero, zeros, adjoint.value].map(|array| graph.load(array, &part.at));
            let (is_zero, is_only_zero) = (graph.is_zero(part.value), graph.equal(zeros, one));
            let (at_zero, elsewhere) =
                (graph.masked(is_only_zero, nonzero), graph.over(all, part.value));
            let others = graph.select(is_zero, at_zero, elsewhere);
            let value = graph.scale(incoming, others);
            self.seed(part.value, Part::scalar(part.scopes.clone(), value).within(&adjoint.scopes));
        }
    }
}

/// Some scopes, and the tagged parts that lie within them.
type ScopeGroup<T> = (Vec<Scope>, Vec<(T, Part)>);

/// Splits each part's scopes into those within which node `id` has one value, and the rest, which
/// stay on the part to be summed over. Gives the parts that go with each of the former.
pub fn group_by_scope<T>(
    graph: &Graph,
    id: Id,
    parts: impl IntoIterator<Item = (T, Part)>,
) -> Vec<ScopeGroup<T>> {
    let mut groups: BTreeMap<Vec<Scope>, Vec<(T, Part)>> = BTreeMap::new();
    for (tag, mut part) in parts {
        let needed = |scope: &Scope| scope.counter().is_some_and(|counter| graph.uses(id, counter));
        let outer = part.scopes.iter().rposition(needed).map_or(0, |last| last + 1);
        let scopes = part.scopes.drain(..outer).collect();
        groups.entry(scopes).or_default().push((tag, part));
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    // A branch that holds every use holds the node's own derivative too.
    for (scopes, group) in &mut groups {
        while let Some(&branch @ Scope::When(_)) = group[0].1.scopes.first()
            && group.iter().all(|(_, part)| part.scopes.first() == Some(&branch))
        {
            scopes.push(branch);
            for (_, part) in group.iter_mut() {
                part.scopes.remove(0);
            }
        }
    }
    groups
}
