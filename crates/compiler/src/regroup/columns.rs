//! What a term reads of its row.

use crate::ir::{Graph, Id, Map, Node, Substitution};

/// Makes arrays of the values that differ by row and depend on data alone.
pub struct Columns {
    pub row: Id,
    /// By place and extent. With the same counters, equal columns are one array.
    counters: Map<(usize, Id), Id>,
}

/// A value as an element of an array whose first axis is the rows.
#[derive(Clone)]
pub struct DataColumn {
    pub array: Id,
    /// The counters of the other axes.
    pub inner: Vec<Id>,
}

impl Columns {
    pub fn new(row: Id) -> Self {
        Self { row, counters: Map::default() }
    }

    /// Whether a node is a scalar of the data that takes no more room than an array which it reads.
    pub fn is_column(&self, graph: &Graph, id: Id) -> bool {
        let spans = |&load: &Id| graph.uses_only(id, graph.free(load));
        is_tabular(graph, id) && loads_by_row(graph, self.row, id).iter().any(spans)
    }

    /// The largest columns under some nodes.
    pub fn under(&self, graph: &Graph, roots: &[Id]) -> Vec<Id> {
        let is_above = |id| graph.uses(id, self.row) && !self.is_column(graph, id);
        let above = graph.reachable_where(roots, is_above);
        let operands = above.iter().flat_map(|&id| graph.operands(id)).chain(roots);
        let mut columns: Vec<Id> =
            operands.copied().filter(|&id| self.is_column(graph, id)).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    pub fn column(&mut self, graph: &mut Graph, id: Id) -> Option<DataColumn> {
        is_tabular(graph, id).then_some(())?;
        let inner: Vec<Id> = graph.free(id).iter().copied().filter(|&v| v != self.row).collect();
        let old = [&[self.row], &inner[..]].concat();
        let new = old.iter().enumerate().map(|(place, &counter)| {
            let extent = graph.extent(counter);
            *self.counters.entry((place, extent)).or_insert_with(|| graph.counter(extent))
        });
        let new: Vec<Id> = new.collect();
        let value = Substitution::new(old.into_iter().zip(new.iter().copied())).apply(graph, id);
        Some(DataColumn { array: graph.map(&new, value), inner })
    }

    /// Rebuilds a node with what `read` gives in place of each column, memoised in `done`. `None` if
    /// the row matters in any other way: as an index of a parameter, or in the length of a loop.
    pub fn rebuild(
        &mut self,
        graph: &mut Graph,
        id: Id,
        done: &mut Map<Id, Id>,
        read: &mut impl FnMut(&mut Graph, Id, DataColumn) -> Id,
    ) -> Option<Id> {
        if !graph.uses(id, self.row) {
            return Some(id);
        }
        if let Some(&new) = done.get(&id) {
            return Some(new);
        }
        let new = match graph[id].clone() {
            Node::Counter { .. } | Node::Bound { .. } => return None,
            _ if self.is_column(graph, id) => {
                let column = self.column(graph, id)?;
                read(graph, id, column)
            }
            mut node => {
                for operand in node.operands_mut() {
                    *operand = self.rebuild(graph, *operand, done, read)?;
                }
                graph.add_for(id, node)
            }
        };
        done.insert(id, new);
        Some(new)
    }
}

/// The loads under a node that the row's number itself indexes, and not a value that was loaded.
pub fn loads_by_row(graph: &Graph, row: Id, id: Id) -> Vec<Id> {
    let is_load = |id: &Id| matches!(graph[*id], Node::Load(..));
    let under = |roots: &[Id]| graph.reachable_where(roots, |id| graph.uses(id, row));
    let is_first = |&load: &Id| !under(graph.operands(load)).iter().any(is_load);
    under(&[id]).into_iter().filter(is_load).filter(is_first).collect()
}

/// Whether a scalar of the data varies only with loops of fixed lengths.
fn is_tabular(graph: &Graph, id: Id) -> bool {
    let is_axis = |&v: &Id| matches!(graph[v], Node::Counter { extent, .. } if graph.is_known_at_load(extent));
    !graph.uses_parameters(id) && graph.is_scalar(id) && graph.free(id).iter().all(is_axis)
}

/// Where an array stands in a list, which it joins if it is new.
pub fn place_in(list: &mut Vec<Id>, array: Id) -> usize {
    list.iter().position(|&known| known == array).unwrap_or_else(|| {
        list.push(array);
        list.len() - 1
    })
}
