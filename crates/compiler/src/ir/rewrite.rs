//! Making new graphs from old ones.

use super::{Graph, Id, Map, Node, Part};

/// Rebuilds `roots` from the leaves up. `rule` gets each old id with its node, whose operands are
/// already the new ones, and gives what stands for it.
pub fn rewrite(
    graph: &mut Graph,
    roots: &mut [Id],
    mut rule: impl FnMut(&mut Graph, Id, Node) -> Id,
) {
    let mut replaced: Map<Id, Id> = Map::default();
    for old in graph.reachable(roots) {
        let node = graph[old].clone().map_operands(|operand| replaced[&operand]);
        let outer = graph.set_origin(graph.origin(old));
        replaced.insert(old, rule(graph, old, node));
        graph.set_origin(outer);
    }
    for root in roots {
        *root = replaced[root];
    }
}

/// Replaces variables. Loops that get copied on the way take new counters, the same ones for all
/// that one `Substitution` is applied to, so what was shared stays shared.
pub struct Substitution {
    variables: Vec<Id>,
    replaced: Map<Id, Id>,
}

impl Substitution {
    pub fn new(pairs: impl IntoIterator<Item = (Id, Id)>) -> Self {
        let replaced: Map<Id, Id> = pairs.into_iter().filter(|(old, new)| old != new).collect();
        Self { variables: replaced.keys().copied().collect(), replaced }
    }

    pub fn apply(&mut self, graph: &mut Graph, id: Id) -> Id {
        if let Some(&new) = self.replaced.get(&id) {
            return new;
        }
        if !graph.uses_any(id, &self.variables) {
            return id;
        }
        for variable in graph[id].binds() {
            self.rename(graph, variable);
        }
        let node = graph[id].clone().map_operands(|operand| self.apply(graph, operand));
        let new = graph.add_for(id, node);
        self.replaced.insert(id, new);
        new
    }

    /// Copies a part, loops and all.
    pub fn apply_to_part(&mut self, graph: &mut Graph, part: &mut Part) {
        for counter in part.counters() {
            self.rename(graph, counter);
        }
        self.apply_to_operands(graph, part);
    }

    /// Keeps the part's own counters, so nothing that is replaced within it may also bind them.
    pub fn apply_to_operands(&mut self, graph: &mut Graph, part: &mut Part) {
        for operand in part.operands_mut() {
            *operand = self.apply(graph, *operand);
        }
    }

    /// From now on, replaces `variable` by a new one like it.
    pub fn rename(&mut self, graph: &mut Graph, variable: Id) {
        if self.variables.contains(&variable) {
            return;
        }
        let mut node = graph[variable].clone().map_operands(|operand| self.apply(graph, operand));
        if let Node::Counter { tag, .. } | Node::Bound { tag, .. } = &mut node {
            *tag = graph.fresh_tag();
        }
        self.variables.push(variable);
        self.replaced.insert(variable, graph.add(node));
    }
}
