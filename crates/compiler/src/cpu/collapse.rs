//! Loop collapsing: a nest that goes through whole matrices in the order of memory is one long loop,
//! whose tiles are full however short the rows are.
//!
//! Element `[i, j]` of a matrix with `m` columns lies where `[0, i × m + j]` would. So the inner loop
//! runs as it stands over all of the elements, with the outer counter at 0.

use crate::ir::{Binary, Graph, Id, Kind, Node, Set};
use crate::schedule::{Loop, Order, Statement, walk, writes};

pub struct Collapsed<'l> {
    /// What the inner loops need of the outer one: arithmetic on its counter.
    pub indices: Vec<&'l Statement>,
    pub loops: Vec<&'l Loop>,
    /// The outer loop without those, if it still does anything.
    pub rest: Option<Loop>,
}

/// `None` if no inner loop can be collapsed with `outer`.
pub fn collapse<'l>(graph: &Graph, outer: &'l Loop) -> Option<Collapsed<'l>> {
    let mut nest = Nest { graph, row: outer.counter, per_row: Set::default() };
    let (mut indices, mut loops, mut rest) = (Vec::new(), Vec::new(), Vec::new());
    for statement in &outer.body {
        match statement {
            Statement::Loop(inner) if nest.runs_along_memory(inner) => {
                loops.push(inner);
                continue;
            }
            &Statement::Compute(id) if nest.is_position(id, outer.counter) => {
                indices.push(statement)
            }
            &Statement::Compute(id) => drop(nest.per_row.insert(id)),
            Statement::Declare(storage) => drop(nest.per_row.insert(storage.array)),
            &Statement::Solve { ode, .. } => drop(nest.per_row.insert(ode)),
            _ => {}
        }
        rest.push(statement);
    }
    (!loops.is_empty()).then(|| {
        let body: Vec<Statement> = rest.into_iter().cloned().collect();
        let is_idle = writes(&body).next().is_none();
        let rest = (!is_idle).then_some(Loop { counter: outer.counter, order: outer.order, body });
        Collapsed { indices, loops, rest }
    })
}

struct Nest<'g> {
    graph: &'g Graph,
    row: Id,
    /// What the outer loop makes anew in each iteration, apart from positions.
    per_row: Set<Id>,
}

impl Nest<'_> {
    fn runs_along_memory(&self, inner: &Loop) -> bool {
        let (graph, column) = (self.graph, inner.counter);
        let is_value = |id: Id| !self.per_row.contains(&id) && !self.is_position(id, column);
        let is_fixed = |id: Id| is_value(id) && !graph.uses_any(id, &[self.row, column]);
        let is_access = |array: Id, at: &[Id]| {
            let others = match *at {
                [ref outer @ .., i, j] if (i, j) == (self.row, column) => {
                    (graph.shape(array).last() == Some(&graph.extent(column))).then_some(outer)
                }
                [ref outer @ .., last] if self.is_flat(last, column) => Some(outer),
                _ => Some(at),
            };
            is_value(array) && others.is_some_and(|others| others.iter().all(|&i| is_value(i)))
        };
        let goes_along = |statement: &Statement| match *statement {
            Statement::Compute(id) => match &graph[id] {
                Node::Load(array, at) => is_access(*array, at),
                _ if self.is_position(id, column) => true,
                _ => graph.is_scalar(id) && graph.operands(id).iter().all(|&id| is_value(id)),
            },
            Statement::Write(ref write) => {
                is_access(write.to.array, &write.at) && is_value(write.value)
            }
            Statement::Declare(storage) => graph.is_scalar(storage.array),
            Statement::When { condition, .. } => is_value(condition),
            Statement::Loop(_) | Statement::Solve { .. } => false,
        };
        inner.order == Order::Any
            && is_fixed(graph.extent(column))
            && walk(&inner.body).all(goes_along)
    }

    /// Whether an int is made of the nest's counters and of what is the same throughout the nest.
    fn is_position(&self, id: Id, column: Id) -> bool {
        let (graph, counters) = (self.graph, [self.row, column]);
        let moves = |id| graph.uses_any(id, &counters);
        let is_step = |id: Id| {
            matches!(graph[id], Node::Binary(Binary::Add | Binary::Multiply, ..))
                || counters.contains(&id)
        };
        graph.kind(id) == Kind::Int
            && moves(id)
            && is_step(id)
            && graph.reachable_where(&[id], moves).into_iter().all(is_step)
    }

    /// Whether an index is `i × m + j`, plus what is the same throughout the nest.
    fn is_flat(&self, index: Id, column: Id) -> bool {
        let (graph, mut addends) = (self.graph, vec![index]);
        let (mut columns, mut rows) = (0, 0);
        while let Some(id) = addends.pop() {
            match graph[id] {
                _ if !graph.uses_any(id, &[self.row, column]) => {}
                _ if id == column => columns += 1,
                Node::Binary(Binary::Add, a, b) if a != b && columns + rows <= 2 => {
                    addends.extend([a, b])
                }
                Node::Binary(Binary::Multiply, a, b)
                    if [(a, b), (b, a)].contains(&(self.row, graph.extent(column))) =>
                {
                    rows += 1
                }
                _ => return false,
            }
        }
        (columns, rows) == (1, 1)
    }
}
