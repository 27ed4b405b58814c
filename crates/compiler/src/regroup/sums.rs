//! Finds the axes along which an evaluation does nothing but add up terms.

use std::collections::BTreeMap;

use super::Replacements;
use crate::ir::{Fill, Graph, Id, Kind, Map, Node, Part, Scope, Set, Substitution};

/// The sums along one axis, all in the same counter.
pub struct Sums {
    pub row: Id,
    pub terms: Vec<RowTerm>,
}

pub struct RowTerm {
    original: Part,
    /// The branches around the loop.
    outer: Vec<Scope>,
    /// What one row adds.
    pub body: Part,
}

/// The parts that sum over each such axis, by its extent.
pub fn by_axis(graph: &Graph, roots: &[Id]) -> BTreeMap<Id, Vec<Part>> {
    let is_repeated = |id| graph.uses_parameters(id);
    let (mut sums, mut other_loops) = (BTreeMap::<Id, Vec<Part>>::new(), Set::default());
    for id in graph.reachable_where(roots, is_repeated) {
        let is_total = graph.is_scalar(id) && graph.free(id).is_empty();
        match &graph[id] {
            Node::Collect(sum) if is_total && (sum.kind, sum.fill) == (Kind::Real, Fill::SUM) => {
                for part in sum.parts.iter().filter(|part| part.operands().any(is_repeated)) {
                    let mut extents = part.counters().map(|counter| graph.extent(counter));
                    if let Some(rows) = extents.next() {
                        sums.entry(rows).or_default().push(part.clone());
                    }
                    other_loops.extend(extents);
                }
            }
            node => other_loops.extend(node.binds().into_iter().filter_map(|id| match graph[id] {
                Node::Counter { extent, .. } => Some(extent),
                _ => None,
            })),
        }
    }
    sums.retain(|&rows, _| graph.is_known_at_load(rows) && !other_loops.contains(&rows));
    sums
}

impl Sums {
    pub fn new(graph: &mut Graph, rows: Id, parts: Vec<Part>) -> Self {
        let row = graph.counter(rows);
        let mut renamings: Map<Id, Substitution> = Map::default();
        let terms = parts.into_iter().map(|original| {
            let depth =
                original.scopes.iter().take_while(|scope| scope.counter().is_none()).count();
            let counter = original.scopes[depth].id();
            let mut body = Part::scalar(original.scopes[depth + 1..].to_vec(), original.value);
            let renaming =
                renamings.entry(counter).or_insert_with(|| Substitution::new([(counter, row)]));
            renaming.apply_to_part(graph, &mut body);
            RowTerm { outer: original.scopes[..depth].to_vec(), original, body }
        });
        Self { row, terms: terms.collect() }
    }

    /// `parts` gives the new loops that do the work of one body.
    pub fn replace(
        &self,
        mut parts: impl FnMut(&Part) -> Option<Vec<Part>>,
    ) -> Option<Replacements> {
        let replacements = self.terms.iter().map(|term| {
            let parts = parts(&term.body)?.iter().map(|part| part.within(&term.outer)).collect();
            Some((term.original.clone(), parts))
        });
        replacements.collect()
    }
}
