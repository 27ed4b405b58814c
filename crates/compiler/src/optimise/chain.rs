//! Turns a long chain of `else if`s into a binary search. Derivatives and masks carry every branch
//! around them, so their size grows with the square of the depth.

use super::count_users;
use crate::ir::{Graph, Id, Map, Node, Set, rewrite};

/// A chain with no more conditions than this is left as it is.
const SHORT: usize = 6;

/// A condition, and the value where it is the first to hold.
type Arm = (Id, Id);

pub fn balance(graph: &mut Graph, roots: &mut [Id]) {
    let lengths = long_chains(graph, roots);
    if lengths.is_empty() {
        return;
    }
    rewrite(graph, roots, |graph, old, node| {
        let mut rest = graph.add(node);
        let Some(&length) = lengths.get(&old) else { return rest };
        let (mut arms, mut depths) = (Vec::new(), Map::default());
        while let Node::Select(condition, then, otherwise) = graph[rest]
            && arms.len() < length
        {
            // The simplifier swaps the arms of a negated condition.
            let [first, second] = [then, otherwise].map(|arm| depth(graph, arm, &mut depths));
            let (arm, next) = match first > second {
                true => ((graph.not(condition), otherwise), then),
                false => ((condition, then), otherwise),
            };
            arms.push(arm);
            rest = next;
        }
        search(graph, &arms, rest)
    });
}

/// The number of conditions in each long chain, by its first select.
fn long_chains(graph: &Graph, roots: &[Id]) -> Map<Id, usize> {
    let (users, mut depths) = (count_users(graph, roots), Map::default());
    let (mut lengths, mut within) = (Map::<Id, usize>::default(), Set::default());
    for id in graph.reachable(roots) {
        let Node::Select(_, then, otherwise) = graph[id] else { continue };
        let [first, second] = [then, otherwise].map(|arm| depth(graph, arm, &mut depths));
        let next = if first > second { then } else { otherwise };
        // What is shared, or stands outside a loop, stays whole.
        let goes_on = users[&next] == 1 && graph.free(next) == graph.free(id);
        within.extend(goes_on.then_some(next));
        lengths.insert(id, 1 + lengths.get(&next).filter(|_| goes_on).unwrap_or(&0));
    }
    lengths.retain(|id, length| *length > SHORT && !within.contains(id));
    lengths
}

/// The most selects on a path from a node through their arms.
fn depth(graph: &Graph, id: Id, known: &mut Map<Id, usize>) -> usize {
    let Node::Select(_, then, otherwise) = graph[id] else { return 0 };
    if let Some(&found) = known.get(&id) {
        return found;
    }
    let found = 1 + depth(graph, then, known).max(depth(graph, otherwise, known));
    known.insert(id, found);
    found
}

fn search(graph: &mut Graph, arms: &[Arm], otherwise: Id) -> Id {
    let (early, late) = arms.split_at(arms.len().div_ceil(2));
    let Some((&(_, last), before)) = early.split_last() else { return otherwise };
    let is_early = any(graph, early);
    let (early, late) = (search(graph, before, last), search(graph, late, otherwise));
    graph.select(is_early, early, late)
}

fn any(graph: &mut Graph, arms: &[Arm]) -> Id {
    if let [(condition, _)] = *arms {
        return condition;
    }
    let (early, late) = arms.split_at(arms.len() / 2);
    let (early, late) = (any(graph, early), any(graph, late));
    graph.or(early, late)
}
