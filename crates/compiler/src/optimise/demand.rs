//! Demand analysis: keeps an ODE from being solved where only an untaken branch would use it.
//!
//! Any other value may be computed needlessly, and is hoisted and shared freely. A solve is long and
//! may fail, so it carries the condition on which it is needed, wherever later passes put it. The
//! fast path's guards are tested on such conditions too.

use crate::ir::{Binary, Graph, Id, Map, Node, Ode, Part, Scope, Set, Substitution, rewrite};

pub fn guard_solves(graph: &mut Graph, roots: &mut [Id]) {
    let solves = |graph: &Graph, roots: &[Id]| -> Vec<(Id, Id)> {
        let nodes = graph.reachable(roots).into_iter();
        nodes.filter_map(|id| Some((as_ode(graph, id)?.time, id))).collect()
    };
    // Each is known by its time, which stays when the node is rebuilt.
    let times: Vec<Id> = solves(graph, roots).into_iter().map(|(time, _)| time).collect();
    for (place, &time) in times.iter().enumerate() {
        let found = solves(graph, roots).into_iter().find(|&(known, _)| known == time);
        if let Some((_, solve)) = found {
            guard(graph, roots, solve, &times[place..]);
        }
    }
}

fn as_ode(graph: &Graph, id: Id) -> Option<&Ode> {
    if let Node::Ode(ode) = &graph[id] { Some(ode) } else { None }
}

/// `pending` has the times of this solve and the later ones, on which its guard may not wait.
fn guard(graph: &mut Graph, roots: &mut [Id], solve: Id, pending: &[Id]) {
    let nodes = graph.reachable(roots);
    let late = users_of(graph, &nodes, |id| {
        as_ode(graph, id).is_some_and(|ode| pending.contains(&ode.time))
    });
    let is_early = |_: &Graph, condition| Some(condition).filter(|id| !late.contains(id));
    let (is_needed, always) = (needs(graph, roots, &[solve], &is_early)[0], graph.boolean(true));
    // What is solved once, at load, is better left there.
    if is_needed == always || graph.binding_time(is_needed) > graph.binding_time(solve) {
        return;
    }
    rewrite(graph, roots, |graph, old, node| match node {
        Node::Ode(ode) if old == solve => graph.add(Node::Ode(Ode { is_needed, ..ode })),
        _ => graph.add(node),
    });
}

/// Those of `nodes` that are sources, or depend on one.
fn users_of(graph: &Graph, nodes: &[Id], is_source: impl Fn(Id) -> bool) -> Set<Id> {
    let mut users = Set::default();
    for &id in nodes {
        if is_source(id) || graph.operands(id).iter().any(|operand| users.contains(operand)) {
            users.insert(id);
        }
    }
    users
}

/// What to test in place of a branch's condition, or `None` to count both of its arms as taken.
type Testable<'a> = &'a dyn Fn(&Graph, Id) -> Option<Id>;

/// For each of `sources`, a condition that holds wherever `roots` depend on its value.
pub(super) fn needs(
    graph: &mut Graph,
    roots: &[Id],
    sources: &[Id],
    testable: Testable,
) -> Vec<Id> {
    let (nodes, wanted) = (graph.reachable(roots), Set::from_iter(sources.iter().copied()));
    let users = users_of(graph, &nodes, |id| wanted.contains(&id));
    let pasts = nodes.iter().filter_map(|&id| match &graph[id] {
        Node::Recurrence(scan) => Some(scan.tracks.iter().map(|track| (track.past, scan.counter))),
        _ => None,
    });
    let steps = pasts.flatten().collect();
    let mut demand = Demand { graph, users, testable, steps, uses: Map::default() };
    let always = demand.graph.boolean(true);
    roots.iter().for_each(|&root| demand.note(root, Vec::new(), always));
    for &id in nodes.iter().rev() {
        if demand.graph.operands(id).iter().any(|operand| demand.users.contains(operand)) {
            demand.pass_on(id);
        }
    }
    sources.iter().map(|&source| demand.need(source, &[])).collect()
}

/// A condition on which an element of a node is read, or with no indices all of it.
#[derive(Clone, PartialEq)]
struct Use {
    at: Vec<Id>,
    when: Id,
}

struct Demand<'g> {
    graph: &'g mut Graph,
    /// The nodes that depend on a source.
    users: Set<Id>,
    testable: Testable<'g>,
    /// The counter of the scan that each past belongs to.
    steps: Map<Id, Id>,
    uses: Map<Id, Vec<Use>>,
}

impl Demand<'_> {
    fn note(&mut self, id: Id, at: Vec<Id>, when: Id) {
        if !self.users.contains(&id) {
            return;
        }
        let (uses, new) = (self.uses.entry(id).or_default(), Use { at, when });
        if !uses.contains(&new) {
            uses.push(new);
        }
    }

    /// `when`, narrowed to where `condition` is `taken` as far as that can be known beforehand.
    fn within(&mut self, when: Id, condition: Id, taken: bool) -> Id {
        if let Some(condition) = (self.testable)(self.graph, condition) {
            let holds = if taken { condition } else { self.graph.not(condition) };
            return self.graph.and(when, holds);
        }
        match (&self.graph[condition], taken) {
            (&Node::Binary(Binary::And, a, b), true) | (&Node::Binary(Binary::Or, a, b), false) => {
                let when = self.within(when, a, taken);
                self.within(when, b, taken)
            }
            _ => when,
        }
    }

    fn pass_on(&mut self, id: Id) {
        let node = self.graph[id].clone();
        if let Node::Collect(collect) = &node {
            for part in &collect.parts {
                let mut when = self.need(id, &part.at);
                for &scope in &part.scopes {
                    self.note(scope.id(), Vec::new(), when);
                    if let Scope::When(condition) = scope {
                        when = self.within(when, condition, true);
                    }
                }
                part.at.iter().chain([&part.value]).for_each(|&x| self.note(x, Vec::new(), when));
            }
            let always = self.graph.boolean(true);
            return collect.shape.iter().for_each(|&extent| self.note(extent, Vec::new(), always));
        }
        let when = self.need(id, &[]);
        match node {
            Node::Load(array, at) => {
                at.iter().for_each(|&index| self.note(index, Vec::new(), when));
                self.note(array, at, when);
            }
            Node::Select(condition, then, otherwise) => {
                self.note(condition, Vec::new(), when);
                for (arm, taken) in [(then, true), (otherwise, false)] {
                    let when = self.within(when, condition, taken);
                    self.note(arm, Vec::new(), when);
                }
            }
            // One side may settle the result without the other.
            Node::Binary(op @ (Binary::And | Binary::Or), a, b) => {
                let (first, second) = if self.users.contains(&a) { (b, a) } else { (a, b) };
                self.note(first, Vec::new(), when);
                let when = self.within(when, first, op == Binary::And);
                self.note(second, Vec::new(), when);
            }
            _ => {
                for operand in self.graph.operands(id).to_vec() {
                    self.note(operand, Vec::new(), when);
                }
            }
        }
    }

    /// A condition that holds wherever an element of a node is read, or with no indices any.
    fn need(&mut self, id: Id, at: &[Id]) -> Id {
        let never = self.graph.boolean(false);
        self.uses.get(&id).cloned().unwrap_or_default().iter().fold(never, |so_far, used| {
            let when = self.seen_from(id, at, used);
            self.graph.or(so_far, when)
        })
    }

    /// The condition of a use, in the variables that the node itself has.
    fn seen_from(&mut self, id: Id, at: &[Id], used: &Use) -> Id {
        let graph = &mut *self.graph;
        // Each step of a scan has its past at hand.
        let is_at_hand = |v: &Id| {
            let has_step = self.steps.get(v).is_some_and(|&step| graph.uses(id, step));
            graph.uses(id, *v)
                || (has_step && graph.free(*v).iter().all(|w| w == v || graph.uses(id, *w)))
        };
        let mut others: Vec<Id> =
            graph.free(used.when).iter().copied().filter(|v| !is_at_hand(v)).collect();
        if others.iter().any(|&v| matches!(graph[v], Node::Bound { .. })) {
            return graph.boolean(true);
        }
        // A counter that runs along a whole axis picks the element.
        let mut picks = Vec::new();
        for ((&counter, &index), &extent) in used.at.iter().zip(at).zip(graph.shape(id)) {
            if others.contains(&counter) && graph.extent(counter) == extent {
                others.retain(|&other| other != counter);
                picks.push((counter, index));
            }
        }
        let mut substitution = Substitution::new(picks);
        if others.is_empty() {
            return substitution.apply(graph, used.when);
        }
        let mut part = Part::scalar(Scope::loops(&others), graph.indicator(used.when));
        substitution.apply_to_part(graph, &mut part);
        let count = graph.sum(part.scopes, part.value);
        graph.is_nonzero(count)
    }
}
