//! Turns a select into a real branch where something costly is needed by one arm alone. Cheap arms
//! are better both computed, since that vectorises.

use crate::ir::{
    Binary, BindingTime, Fill, Graph, Id, Map, Node, Part, Scope, Set, Unary, rewrite,
};

/// One arm of the selects on a condition.
#[derive(Clone, Copy, PartialEq)]
struct Arm {
    condition: Id,
    taken: bool,
    /// Work that is done at load is no reason to branch at every evaluation.
    is_repeated: bool,
}

pub fn make_costly_selects_lazy(graph: &mut Graph, roots: &mut [Id]) {
    make_lazy(graph, roots, Node::is_costly, 1);
}

/// In code that takes one element at a time, a branch also beats a division or a square root.
pub fn make_scalar_selects_lazy(graph: &mut Graph, roots: &mut [Id]) {
    let is_slow = |node: &Node| {
        matches!(
            node,
            Node::Binary(Binary::Divide | Binary::Ratio, ..) | Node::Unary(Unary::Sqrt, _)
        )
    };
    make_lazy(graph, roots, is_slow, 0);
}

/// Where data picks an arm row by row, most tiles take both. So an arm that calls no more than
/// `free_calls` functions is not worth the masks, nor computing again for its derivative.
fn make_lazy(graph: &mut Graph, roots: &mut [Id], is_costly: fn(&Node) -> bool, free_calls: usize) {
    let needed_by = arms_that_alone_need(graph, roots);
    let steps = needed_by.keys().filter_map(|&id| match &graph[id] {
        Node::Recurrence(scan) => Some(scan.variables()),
        _ => None,
    });
    let steps: Vec<Id> = steps.flatten().collect();
    let (mut lazy, mut calls) = (Set::default(), Map::<(Id, bool), usize>::default());
    for (&id, arms) in needed_by.iter().filter(|(id, _)| is_costly(&graph[**id])) {
        let saves = |arm: &&Arm| {
            graph.uses_only(arm.condition, graph.free(id))
                && (graph.uses_parameters(id) || !arm.is_repeated)
        };
        for &Arm { condition, taken, .. } in arms.iter().filter(saves) {
            let is_by_row = graph[id].is_function()
                && graph.binding_time(condition) == BindingTime::Data
                && !graph.free(id).is_empty()
                && graph.free(id) == graph.free(condition)
                && !graph.uses_any(id, &steps);
            let count = calls.entry((condition, taken)).or_default();
            *count += 1;
            if !is_by_row || *count > free_calls {
                lazy.insert(condition);
            }
        }
    }
    rewrite(graph, roots, |graph, old, node| {
        let (&Node::Select(condition, a, b), &Node::Select(holds, then, otherwise)) =
            (&graph[old], &node)
        else {
            return graph.add(node);
        };
        let is_spared = |arm| needed_by[&arm].iter().any(|arm: &Arm| arm.condition == condition);
        if !(lazy.contains(&condition) && (is_spared(a) || is_spared(b))) {
            return graph.add(node);
        }
        let arms = [(holds, then), (graph.not(holds), otherwise)];
        let parts = arms.map(|(when, value)| Part::scalar(vec![Scope::When(when)], value));
        graph.collect(graph.kind(then), &[], Fill::Set, parts.to_vec())
    });
}

/// For each node, the arms that dominate it: every path to it from a root runs through them.
fn arms_that_alone_need(graph: &Graph, roots: &[Id]) -> Map<Id, Vec<Arm>> {
    let mut needed_by: Map<Id, Vec<Arm>> = roots.iter().map(|&root| (root, Vec::new())).collect();
    for id in graph.reachable(roots).into_iter().rev() {
        for (position, &operand) in graph.operands(id).iter().enumerate() {
            let mut arms = needed_by[&id].clone();
            if let (&Node::Select(condition, ..), 1 | 2) = (&graph[id], position) {
                let is_repeated = graph.uses_parameters(id);
                arms.push(Arm { condition, taken: position == 1, is_repeated });
            }
            needed_by
                .entry(operand)
                .and_modify(|known| known.retain(|arm| arms.contains(arm)))
                .or_insert(arms);
        }
    }
    needed_by
}
