//! Keeps the costly values of a loop for its derivative, where that has to be a later loop and would
//! compute them again. Such are the exponentials of a covariance matrix, a `softmax` or a `logsumexp`.

use crate::ir::{Graph, Id, Map, Node, Part, Scope, Set, rewrite};

/// The first root is a log density, and the others hold its derivatives.
pub fn keep_costly_values(graph: &mut Graph, roots: &mut [Id]) {
    let primal = graph.reachable(&roots[..1]);
    let awaited = awaited_sums(graph, roots, &primal);
    let mut loops: Map<Id, Vec<Id>> = Map::default();
    for &id in &primal {
        // The adjoint of a stored array is not whole until every use of the array has been seen.
        if let Node::Collect(collect) = &graph[id]
            && let [part] = &collect.parts[..]
            && (graph.as_map(id).is_some() || awaited.contains(&id))
        {
            let counters: Vec<Id> = part.counters().collect();
            let values = function_values(graph, part, &counters);
            loops.extend(values.into_iter().map(|value| (value, counters.clone())));
        }
    }
    if loops.is_empty() {
        return;
    }
    rewrite(graph, roots, |graph, old, node| match loops.get(&old) {
        Some(counters) => {
            let kept = graph.map(counters, old);
            graph.load(kept, counters)
        }
        // The density's own loops go on computing the values.
        None if !node.binds().is_empty() && primal.binary_search(&old).is_ok() => old,
        None => graph.add(node),
    });
}

/// The density's sums within a loop that some derivative over the same counters has to wait for.
fn awaited_sums(graph: &Graph, roots: &[Id], primal: &[Id]) -> Set<Id> {
    let is_primal = |id| primal.binary_search(&id).is_ok();
    // For each node within a loop, the sums that it needs. They are few, since those of the
    // density's own loops are left behind where the loop ends.
    let (mut needs, mut awaited) = (Map::<Id, Vec<Id>>::default(), Set::default());
    for id in graph.reachable(roots) {
        let operands = graph.operands(id).iter().filter_map(|operand| needs.get(operand));
        let mut sums: Vec<Id> = operands.flatten().copied().collect();
        sums.sort_unstable();
        sums.dedup();
        let binds = graph[id].binds();
        if !is_primal(id) {
            let shares = |&&sum: &&Id| graph[sum].binds().iter().any(|own| binds.contains(own));
            awaited.extend(sums.iter().filter(|_| !binds.is_empty()).filter(shares));
        } else if !binds.is_empty() {
            sums = if graph.is_scalar(id) { vec![id] } else { Vec::new() };
        }
        if !sums.is_empty() && !graph.free(id).is_empty() {
            needs.insert(id, sums);
        }
    }
    awaited
}

/// Those that every iteration of a rectangular nest computes, and no two share.
fn function_values(graph: &Graph, part: &Part, counters: &[Id]) -> Vec<Id> {
    let is_rectangular = part.scopes == Scope::loops(counters)
        && counters.iter().all(|&counter| !graph.uses_any(graph.extent(counter), counters));
    let is_own = |id| {
        counters.iter().all(|&counter| graph.uses(id, counter))
            && matches!(graph[id], Node::Unary(..) | Node::Binary(..) | Node::Select(..))
            && graph.uses_parameters(id)
    };
    if counters.is_empty() || !is_rectangular {
        return Vec::new();
    }
    let mut values = graph.reachable_where(&[part.value], is_own);
    values.retain(|&id| graph[id].is_function());
    values
}
