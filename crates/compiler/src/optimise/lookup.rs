//! Applies a function before a gather, rather than after it: `log(p[g[i]])` becomes `log(p)[g[i]]`.
//! An array that rows gather from is seldom longer than they are, and costs as much to make anyway.

use super::flatten::is_gathered;
use crate::ir::{Graph, Id, Kind, Map, Node, Set, rewrite};

/// A scalar whose only part that differs by iteration is one gather.
#[derive(Clone, Copy)]
struct Derived {
    gather: Id,
    calls_function: bool,
}

pub fn apply_before_gathers(graph: &mut Graph, roots: &mut [Id]) {
    let (mut derived, mut chosen) = (Map::<Id, Derived>::default(), Set::default());
    for id in graph.reachable(roots) {
        let own = derive(graph, id, &derived);
        derived.extend(own.map(|own| (id, own)));
        // A table is worth a gather of its own only where the expression ends.
        if own.is_none() {
            let is_worth_it = |operand: &&Id| {
                derived.get(*operand).is_some_and(|of| of.calls_function)
                    && graph.kind(**operand) == Kind::Real
            };
            chosen.extend(graph.operands(id).iter().filter(is_worth_it).copied());
        }
    }
    if chosen.is_empty() {
        return;
    }
    let (mut new, mut counters) = (Map::<Id, Id>::default(), Map::<Id, Vec<Id>>::default());
    // What each derived scalar is for any element of the array, where `counters` are its indices.
    let mut general: Map<Id, Id> = Map::default();
    rewrite(graph, roots, |graph, old, node| {
        let mut id = graph.add(node);
        if let Some(&Derived { gather, .. }) = derived.get(&old) {
            let operands: Vec<Id> = graph.operands(gather).iter().map(|id| new[id]).collect();
            let (array, at) = (operands[0], &operands[1..]);
            let shape = graph.shape(array).to_vec();
            let counters = counters.entry(array).or_insert_with(|| graph.counters(&shape));
            let value = if old == gather {
                graph.load(array, counters)
            } else {
                let operand = |id| general.get(&id).copied().unwrap_or(new[&id]);
                graph.add(graph[old].clone().map_operands(operand))
            };
            general.insert(old, value);
            if chosen.contains(&old) {
                let table = table(graph, counters, value);
                id = graph.load(table, at);
            }
        }
        new.insert(old, id);
        id
    });
}

fn derive(graph: &Graph, id: Id, derived: &Map<Id, Derived>) -> Option<Derived> {
    match graph[id] {
        Node::Load(array, ref at) => is_repeated_gather(graph, array, at)
            .then_some(Derived { gather: id, calls_function: false }),
        Node::Unary(..) | Node::Binary(..) | Node::Select(..) | Node::CustomDerivative { .. } => {
            let mut moving = graph.operands(id).iter().filter(|&&id| !graph.free(id).is_empty());
            let mut own = *derived.get(moving.next()?)?;
            for operand in moving {
                let other = derived.get(operand).filter(|other| other.gather == own.gather)?;
                own.calls_function |= other.calls_function;
            }
            own.calls_function |= graph[id].is_function();
            Some(own)
        }
        _ => None,
    }
}

/// Whether some loop runs through the array by way of data alone. `A[i, g[i]]` reads just one element of a row.
fn is_repeated_gather(graph: &Graph, array: Id, at: &[Id]) -> bool {
    if !(graph.uses_parameters(array) && graph.free(array).is_empty()) {
        return false;
    }
    let (gathered, regular): (Vec<Id>, Vec<Id>) = at.iter().partition(|&&i| is_gathered(graph, i));
    let mut loops = gathered.iter().flat_map(|&index| graph.free(index));
    graph.kind(array) == Kind::Real
        && loops.any(|&counter| regular.iter().all(|&index| !graph.uses(index, counter)))
}

/// An element that no row gathers may be outside the function's domain. The select changes no value, but
/// makes the zero in that element's adjoint a strong one.
fn table(graph: &mut Graph, counters: &[Id], value: Id) -> Id {
    let (is_number, nan) = (graph.equal(value, value), graph.real(f64::NAN));
    let value = graph.select(is_number, value, nan);
    graph.map(counters, value)
}
