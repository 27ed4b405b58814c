//! Producer-consumer fusion: a map whose elements are read in one place only is computed there,
//! and never stored.
//!
//! Consumers are decided before producers, so "one place" means one place once everything
//! downstream has been fused. A fused map's counters simply become the indices at which it is read.

use super::product::inputs_of;
use crate::ir::{Graph, Id, Map, Node, Set};

pub fn fuse(graph: &mut Graph, roots: &mut [Id]) {
    let nodes = graph.reachable(roots);
    let uses = Uses::new(graph, roots, &nodes);
    let (aliases, resolved, fused, done) = Default::default();
    let mut fusion = Fusion { graph, aliases, resolved, fused, done };
    for &array in nodes.iter().rev() {
        fusion.consider(array, &uses);
    }
    for root in roots {
        *root = fusion.rebuild(*root);
    }
}

#[derive(Default)]
struct Uses {
    loads: Map<Id, Vec<Id>>,
    /// Arrays that something needs whole.
    needed_whole: Set<Id>,
    binders: Map<Id, usize>,
    /// The counters of recurrences, whose steps are slow and are run again for the derivative.
    serial: Set<Id>,
    /// What is computed at each evaluation, rather than at load.
    repeated: Set<Id>,
}

impl Uses {
    fn new(graph: &Graph, roots: &[Id], nodes: &[Id]) -> Self {
        let mut uses = Uses::default();
        uses.needed_whole.extend(roots);
        uses.repeated.extend(graph.reachable_where(roots, |id| !graph.is_known_at_load(id)));
        for &id in nodes {
            match &graph[id] {
                Node::Load(array, _) => uses.loads.entry(*array).or_default().push(id),
                _ => uses.needed_whole.extend(graph.operands(id)),
            }
            if let Node::Collect(collect) = &graph[id] {
                let inputs = collect.parts.iter().filter_map(|part| inputs_of(graph, part));
                uses.needed_whole.extend(inputs);
            }
            if let Node::Recurrence(recurrence) = &graph[id] {
                uses.serial.insert(recurrence.counter);
            }
            for variable in graph[id].binds() {
                *uses.binders.entry(variable).or_default() += 1;
            }
        }
        uses
    }
}

struct Fusion<'g> {
    graph: &'g mut Graph,
    /// What each counter of a fused map stands for.
    aliases: Map<Id, Id>,
    /// What `resolve` has given since the aliases last changed.
    resolved: Map<Id, Id>,
    /// The element of each fused map.
    fused: Map<Id, Id>,
    done: Map<Id, Id>,
}

impl Fusion<'_> {
    fn consider(&mut self, array: Id, uses: &Uses) {
        let (Some(part), Some(loads)) = (self.graph.as_map(array).cloned(), uses.loads.get(&array))
        else {
            return;
        };
        let is_kept_from_load = self.graph.is_known_at_load(array)
            && loads.iter().any(|load| uses.repeated.contains(load));
        if is_kept_from_load
            || uses.needed_whole.contains(&array)
            || part.at.iter().any(|counter| uses.binders[counter] > 1)
        {
            return;
        }
        let at = self.indices(loads[0]);
        if loads[1..].iter().any(|&load| self.indices(load) != at)
            || !self.graph.reads_safely(array, &at)
        {
            return;
        }
        let outer: Vec<Id> =
            self.graph.free(array).to_vec().into_iter().map(|v| self.resolve(v)).collect();
        let outer: Vec<Id> = outer.iter().flat_map(|&id| self.graph.free(id)).copied().collect();
        if at.iter().all(|&index| self.visits_once(index, &outer, uses)) {
            self.aliases.extend(part.at.iter().copied().zip(at));
            self.resolved.clear();
            self.fused.insert(array, part.value);
        }
    }

    fn indices(&mut self, load: Id) -> Vec<Id> {
        let at = self.graph.operands(load)[1..].to_vec();
        at.into_iter().map(|index| self.resolve(index)).collect()
    }

    /// An index in terms of the counters that will be left.
    fn resolve(&mut self, index: Id) -> Id {
        if let Some(&resolved) = self.resolved.get(&index) {
            return resolved;
        }
        let resolved = match self.graph[index] {
            Node::Counter { .. } => self.aliases.get(&index).copied().unwrap_or(index),
            Node::Binary(..) | Node::Load(..) if !self.graph.free(index).is_empty() => {
                let node = self.graph[index].clone().map_operands(|operand| self.resolve(operand));
                self.graph.add(node)
            }
            _ => index,
        };
        self.resolved.insert(index, resolved);
        resolved
    }

    /// Whether an index runs along its axis at most once while the `outer` variables stand still.
    /// A gather, a convolution or a triangular loop would compute elements again and again.
    fn visits_once(&self, index: Id, outer: &[Id], uses: &Uses) -> bool {
        let graph = &*self.graph;
        let moves = |id| !graph.uses_only(id, outer);
        match graph[index] {
            _ if !moves(index) => true,
            Node::Counter { extent, .. } => {
                let settled = |v: &Id| {
                    let v = self.aliases.get(v).unwrap_or(v);
                    !moves(*v) || outer.contains(v)
                };
                graph.free(extent).iter().all(settled) && !uses.serial.contains(&index)
            }
            Node::Binary(_, a, b) if !moves(b) => self.visits_once(a, outer, uses),
            Node::Binary(_, a, b) if !moves(a) => self.visits_once(b, outer, uses),
            _ => false,
        }
    }

    fn rebuild(&mut self, id: Id) -> Id {
        if let Some(&done) = self.done.get(&id) {
            return done;
        }
        let replacement = match self.graph[id] {
            Node::Load(array, _) => self.fused.get(&array),
            _ => self.aliases.get(&id),
        };
        let new = match replacement {
            Some(&replacement) => self.rebuild(replacement),
            None => {
                let node = self.graph[id].clone().map_operands(|operand| self.rebuild(operand));
                self.graph.add_for(id, node)
            }
        };
        self.done.insert(id, new);
        new
    }
}
