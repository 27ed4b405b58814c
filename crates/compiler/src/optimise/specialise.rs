//! Makes the fast path: specialises a log density to arguments that are not extreme, and builds the
//! guards that test whether they are.

use std::collections::{BTreeMap, BTreeSet};

use forge_runtime::kernels::Function;

use super::{demand, terms_of};
use crate::ir::{
    Binary, BindingTime, Fill, Graph, Id, Kind, Map, Node, Part, Scope, Set, Unary, rewrite,
};

/// A bound this large is tested on the sum of what it bounds, which costs one addition.
const VAST: f64 = 1e100;

/// Reals that are 0 where the fast path's assumptions hold.
#[derive(Clone, Copy)]
pub struct GuardFailures {
    pub at_load: Id,
    pub at_position: Id,
}

/// The test of one assumption.
pub struct Guard {
    /// The nodes, in the density as it was given, at which that is made.
    pub sites: Vec<Id>,
    /// A real that is 0 where it holds.
    pub failures: Id,
}

impl GuardFailures {
    pub fn of(graph: &mut Graph, guards: &[Guard]) -> Self {
        let zero = graph.real(0.0);
        let (mut at_load, mut at_position) = (zero, zero);
        for &Guard { failures, .. } in guards {
            let total =
                if graph.is_known_at_load(failures) { &mut at_load } else { &mut at_position };
            *total = graph.plus(*total, failures);
        }
        Self { at_load, at_position }
    }
}

/// Takes each condition that the standard library marks as rare to be false, and each condition on
/// data that keeps a value from being infinite or NaN to be true. At the `waived` sites it does not.
pub fn specialise(graph: &mut Graph, density: &mut Id, waived: &BTreeSet<Id>) -> Vec<Guard> {
    let (original, depths) = (*density, nesting(graph, *density));
    let (assumed, done) = Default::default();
    let mut specialiser = Specialiser { graph, waived, assumed, done };
    *density = specialiser.rebuild(original);
    // The sites come from another compilation, which must have numbered its nodes alike.
    let is_site = |site: &Id| {
        specialiser.done.contains_key(site)
            && matches!(specialiser.graph[*site], Node::Unary(Unary::Rarely, _) | Node::Select(..))
    };
    assert!(waived.iter().all(is_site), "a waived site makes no assumption");
    let tests = specialiser.tests(original).into_iter();
    let guards = tests.map(|([condition, is_needed], sites)| {
        let scopes = scopes_of_test(graph, &depths, condition, is_needed);
        Guard { sites, failures: guard(graph, condition, scopes) }
    });
    guards.collect()
}

/// The loops that two conditions vary with, and a branch on the second as far out as it can be.
fn scopes_of_test(
    graph: &Graph,
    depths: &Map<u32, usize>,
    condition: Id,
    is_needed: Id,
) -> Vec<Scope> {
    let mut loops = [graph.free(condition), graph.free(is_needed)].concat();
    loops.sort_by_key(|&counter| tag_of(graph, counter).map(|tag| depths[&tag]));
    loops.dedup();
    let outer = loops.iter().rposition(|&counter| graph.uses(is_needed, counter));
    let mut scopes = Scope::loops(&loops);
    scopes.insert(outer.map_or(0, |last| last + 1), Scope::When(is_needed));
    scopes
}

fn tag_of(graph: &Graph, variable: Id) -> Option<u32> {
    if let Node::Counter { tag, .. } = graph[variable] { Some(tag) } else { None }
}

/// False for a condition on the state of a recurrence or ODE.
fn can_be_tested_apart(graph: &Graph, condition: Id) -> bool {
    graph.free(condition).iter().all(|&variable| tag_of(graph, variable).is_some())
}

/// For each counter's tag, a number that is larger for an inner loop than for one around it.
fn nesting(graph: &Graph, root: Id) -> Map<u32, usize> {
    let mut depths = Map::default();
    for id in graph.reachable(&[root]).into_iter().rev().filter(|&id| !graph[id].binds().is_empty())
    {
        for &operand in graph.operands(id) {
            if let Node::Counter { tag, .. } = graph[operand] {
                let next = depths.len();
                depths.entry(tag).or_insert(next);
            }
        }
    }
    depths
}

struct Specialiser<'g> {
    graph: &'g mut Graph,
    waived: &'g BTreeSet<Id>,
    /// What is taken to hold, by its site.
    assumed: BTreeMap<Id, Id>,
    done: Map<Id, Id>,
}

impl Specialiser<'_> {
    fn rebuild(&mut self, id: Id) -> Id {
        if let Some(&done) = self.done.get(&id) {
            return done;
        }
        let new = match self.graph[id] {
            Node::Unary(Unary::Rarely, condition) => {
                let condition = self.rebuild(condition);
                let usual = self.graph.not(condition);
                if self.assume(id, usual) { self.graph.boolean(false) } else { condition }
            }
            Node::Select(condition, then, otherwise) => self.select(id, condition, then, otherwise),
            _ => {
                let node = self.graph[id].clone().map_operands(|operand| self.rebuild(operand));
                self.graph.add_for(id, node)
            }
        };
        self.done.insert(id, new);
        new
    }

    /// An arm that is assumed away is not entered, so nothing in it is assumed or tested.
    fn select(&mut self, site: Id, condition: Id, then: Id, otherwise: Id) -> Id {
        let condition = self.rebuild(condition);
        let (is_on_data, negated) =
            (self.graph.binding_time(condition) == BindingTime::Data, self.graph.not(condition));
        for (holds, taken, other) in [(condition, then, otherwise), (negated, otherwise, then)] {
            let is_guard = is_on_data
                && is_never_finite(self.graph, other)
                && !is_never_finite(self.graph, taken);
            if holds == self.graph.boolean(true) || (is_guard && self.assume(site, holds)) {
                return self.rebuild(taken);
            }
        }
        let (then, otherwise) = (self.rebuild(then), self.rebuild(otherwise));
        self.graph.add_for(site, Node::Select(condition, then, otherwise))
    }

    fn assume(&mut self, site: Id, condition: Id) -> bool {
        let may = !self.waived.contains(&site)
            && can_be_tested_apart(self.graph, condition)
            && self.graph.binding_time(condition) > BindingTime::Constant;
        self.assumed.extend(may.then_some((site, condition)));
        may
    }

    /// The sites, by what they assume and the condition on data under which that matters. In a branch
    /// that the data does not take, anything may stand.
    fn tests(self, original: Id) -> BTreeMap<[Id; 2], Vec<Id>> {
        let Self { graph, assumed, done, .. } = self;
        let settled: Set<Id> = assumed.values().flat_map(|&id| [id, graph.not(id)]).collect();
        let is_open = |graph: &Graph, id| {
            graph.binding_time(id) == BindingTime::Data && !settled.contains(&id)
        };
        let testable =
            |graph: &Graph, old| done.get(&old).copied().filter(|&id| is_open(graph, id));
        let sites: Vec<Id> = assumed.keys().copied().collect();
        let (needs, always) =
            (demand::needs(graph, &[original], &sites, &testable), graph.boolean(true));
        let mut tests: BTreeMap<[Id; 2], Vec<Id>> = BTreeMap::new();
        for ((site, condition), is_needed) in assumed.into_iter().zip(needs) {
            let is_usable =
                can_be_tested_apart(graph, is_needed) && !graph.uses_parameters(is_needed);
            let is_needed = if is_usable { is_needed } else { always };
            tests.entry([condition, is_needed]).or_default().push(site);
        }
        tests
    }
}

fn is_never_finite(graph: &Graph, id: Id) -> bool {
    match graph[id] {
        Node::Select(_, a, b) => is_never_finite(graph, a) && is_never_finite(graph, b),
        _ => graph.as_real(id).is_some_and(|x| !x.is_finite()),
    }
}

/// A real that is 0 only if `condition` holds throughout `scopes`.
fn guard(graph: &mut Graph, condition: Id, scopes: Vec<Scope>) -> Id {
    let (zero, one) = (graph.real(0.0), graph.real(1.0));
    if let Node::Binary(Binary::Less, value, bound) = graph[condition]
        && graph.as_real(bound).is_some_and(|bound| bound >= VAST)
    {
        let is_square = matches!(graph[value], Node::Binary(Binary::Multiply, a, b) if a == b);
        let magnitude = if is_square { value } else { graph.abs(value) };
        let total = graph.sum(scopes, magnitude);
        let holds = graph.less(total, bound);
        return graph.select(holds, zero, one);
    }
    let failure = graph.select(condition, zero, one);
    graph.sum(scopes, failure)
}

/// Drops each addend that is NaN unless some argument is finite, where the rest of the term would
/// then not be finite either. The density may then be `inf` in place of NaN, which the fallback
/// settles.
pub fn drop_implied_guards(graph: &mut Graph, roots: &mut [Id]) {
    let mut terms = terms_of(graph, roots[0]);
    for Part { value, .. } in &mut terms {
        let finite = finite_with(graph, *value);
        *value = without_guards(graph, *value, &finite);
    }
    roots[0] = graph.collect(Kind::Real, &[], Fill::SUM, terms);
}

/// The nodes that must be finite if `root` is.
fn finite_with(graph: &Graph, root: Id) -> Set<Id> {
    let (mut finite, mut stack) = (Set::default(), vec![root]);
    while let Some(id) = stack.pop() {
        match graph[id] {
            _ if !finite.insert(id) => {}
            Node::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, a, b) => {
                stack.extend([a, b])
            }
            Node::Binary(Binary::Divide | Binary::Ratio, a, _)
            | Node::CustomDerivative { value: a, .. }
            | Node::Unary(
                Unary::Negate | Unary::Abs | Unary::Function(Function::Log | Function::Log1p),
                a,
            ) => stack.push(a),
            _ => {}
        }
    }
    finite
}

/// It looks within products too, since a term may be weighted.
fn without_guards(graph: &mut Graph, term: Id, finite: &Set<Id>) -> Id {
    let is_step = |id| matches!(graph[id], Node::Binary(Binary::Add | Binary::Multiply, ..));
    let mut replaced: Map<Id, Id> = Map::default();
    for step in graph.reachable_where(&[term], is_step) {
        let Node::Binary(op, a, b) = graph[step] else { continue };
        let [a, b] = [a, b].map(|operand| {
            let known = replaced.get(&operand).copied();
            known.or_else(|| implied_guard(graph, operand, finite)).unwrap_or(operand)
        });
        replaced.insert(step, graph.binary(op, a, b));
    }
    replaced.get(&term).copied().unwrap_or(term)
}

/// The 0 of a guard that cannot fail while the `finite` nodes are.
fn implied_guard(graph: &mut Graph, id: Id, finite: &Set<Id>) -> Option<Id> {
    let Node::Select(condition, zero, bad) = graph[id] else { return None };
    let Node::Binary(Binary::Less, value, bound) = graph[condition] else { return None };
    if graph.as_real(zero) != Some(0.0)
        || !is_never_finite(graph, bad)
        || graph.as_real(bound) != Some(f64::INFINITY)
    {
        return None;
    }
    let witness = match graph[value] {
        Node::Unary(Unary::Abs, signed) => signed,
        _ => graph.call(Function::Exp, value),
    };
    (finite.contains(&value) || finite.contains(&witness)).then_some(zero)
}

/// Turns `(v + a) + b` into `v + (a + b)` where only `v` changes in the innermost loop, and is a
/// multiple of a squared residual. In a mean, `a` could be there to cancel a large `v` before a small
/// `b` is added, and the rounding of `a + b` would then shift every row alike.
pub fn gather_addends(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, node| {
        let id = graph.add(node);
        let Some((inner, outer)) = split_addend(graph, id) else { return id };
        match split_addend(graph, inner) {
            Some((varying, addend)) if is_scaled_square(graph, varying) => {
                let both = graph.plus(addend, outer);
                let is_hoisted = !graph.uses_only(varying, graph.free(both));
                if is_hoisted { graph.plus(varying, both) } else { id }
            }
            _ => id,
        }
    });
}

fn is_scaled_square(graph: &Graph, id: Id) -> bool {
    let Node::Binary(Binary::Multiply, a, b) = graph[id] else { return false };
    [a, b].into_iter().any(|factor| match graph[factor] {
        Node::Binary(Binary::Multiply, x, y) if x == y => graph.uses_parameters(x),
        _ => is_scaled_square(graph, factor),
    })
}

/// A real sum as the operand that uses more loops, and the signed addend that uses fewer.
fn split_addend(graph: &mut Graph, id: Id) -> Option<(Id, Id)> {
    let Node::Binary(op @ (Binary::Add | Binary::Subtract), a, b) = graph[id] else { return None };
    let is_outer = |graph: &Graph, x| {
        graph.kind(x) == Kind::Real && graph.free(x).len() < graph.free(id).len()
    };
    match (op, is_outer(graph, a), is_outer(graph, b)) {
        (Binary::Add, true, false) => Some((b, a)),
        (Binary::Add, false, true) => Some((a, b)),
        (Binary::Subtract, false, true) => Some((a, graph.negate(b))),
        _ => None,
    }
}
