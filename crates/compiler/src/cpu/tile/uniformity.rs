//! Uniformity analysis, as in a vectoriser: what differs from row to row, and with what stride.

use crate::cpu::Obstacle;
use crate::ir::{Binary, Fill, Graph, Id, Kind, Node, Set};
use crate::schedule::{Loop, Order, Statement, Storage, Write, walk};

pub struct Uniformity {
    pub row: Id,
    /// The row's counter, and the states of the recurrences that run within a row.
    variables: Vec<Id>,
    /// The storage that is declared within the loop.
    local: Set<Id>,
    /// The loads that read a data matrix by row, and so can use its tiled copy.
    tiled: Set<Id>,
}

impl Uniformity {
    /// Fails unless all rows of the loop can go through its body in lockstep.
    pub fn of(graph: &Graph, repeat: &Loop, may_tile: bool) -> Result<Uniformity, Obstacle> {
        let row = repeat.counter;
        let mut uniformity =
            Uniformity { row, variables: vec![row], local: Set::default(), tiled: Set::default() };
        for statement in walk(&repeat.body) {
            let is_in_step = match *statement {
                Statement::Declare(Storage { array, owner, .. }) => {
                    uniformity.local.insert(array);
                    if array != owner && uniformity.varies(graph, owner) {
                        uniformity.variables.push(array);
                    }
                    !uniformity.any_varies(graph, graph.shape(array))
                }
                Statement::Loop(ref inner) => {
                    !uniformity.varies(graph, graph.extent(inner.counter))
                }
                // Even a uniform solve cannot, since its own tiled loops would overwrite the columns.
                Statement::Solve { .. } => false,
                Statement::Compute(id) => match &graph[id] {
                    // Walkers fill their tiles. Rows of data with a matrix each are often few and large.
                    Node::Matrix(..) => {
                        !uniformity.varies(graph, id) || graph.is_batch(graph.extent(row))
                    }
                    &Node::Load(array, ref at) => {
                        if may_tile
                            && graph.is_known_at_load(array)
                            && at.len() > 1
                            && graph.is_own_row(row, array, at)
                            && !uniformity.any_varies(graph, &at[1..])
                        {
                            uniformity.tiled.insert(id);
                        }
                        true
                    }
                    _ => true,
                },
                Statement::Write(_) | Statement::When { .. } => true,
            };
            if !is_in_step {
                return Err(Obstacle::at(statement));
            }
        }
        (repeat.order == Order::Any).then_some(uniformity).ok_or(Obstacle::Sequential)
    }

    pub fn varies(&self, graph: &Graph, id: Id) -> bool {
        graph.uses_any(id, &self.variables)
    }

    pub fn any_varies(&self, graph: &Graph, ids: &[Id]) -> bool {
        ids.iter().any(|&id| self.varies(graph, id))
    }

    /// Whether a storage is one that every row of the tile writes to or has a copy of.
    pub fn is_written_by_row(&self, graph: &Graph, storage: Storage) -> bool {
        !self.local.contains(&storage.array) || self.varies(graph, storage.array)
    }

    /// Whether all rows combine their reals in one element.
    pub fn is_joint(&self, graph: &Graph, write: &Write) -> bool {
        graph.kind(write.value) == Kind::Real
            && write.to.fill != Fill::Set
            && !self.varies(graph, write.to.array)
            && !self.any_varies(graph, &write.at)
    }

    pub fn has_tiled_loads(&self) -> bool {
        !self.tiled.is_empty()
    }

    pub fn is_tiled(&self, load: Id) -> bool {
        self.tiled.contains(&load)
    }

    /// Whether an index goes up by one from each row to the next.
    pub fn is_consecutive(&self, graph: &Graph, index: Id) -> bool {
        match graph[index] {
            _ if graph.kind(index) != Kind::Int => false,
            Node::Binary(Binary::Add, a, b) if !self.varies(graph, a) => {
                self.is_consecutive(graph, b)
            }
            Node::Binary(Binary::Add | Binary::Subtract, a, b) if !self.varies(graph, b) => {
                self.is_consecutive(graph, a)
            }
            _ => index == self.row,
        }
    }

    /// Whether neighbouring rows find their elements of an array side by side.
    pub fn is_contiguous(&self, graph: &Graph, array: Id, at: &[Id]) -> bool {
        match at.split_last() {
            _ if self.varies(graph, array) => !self.any_varies(graph, at),
            Some((&last, outer)) => {
                self.is_consecutive(graph, last) && !self.any_varies(graph, outer)
            }
            None => false,
        }
    }

    /// The last index, if it alone differs from row to row, and may jump about.
    pub fn irregular_index(&self, graph: &Graph, array: Id, at: &[Id]) -> Option<Id> {
        let (&last, outer) = at.split_last()?;
        let is_one_vector = !self.varies(graph, array) && !self.any_varies(graph, outer);
        (is_one_vector && self.varies(graph, last) && !self.is_consecutive(graph, last))
            .then_some(last)
    }

    /// Whether a value is as cheap to compute again as to keep.
    pub fn is_free(&self, graph: &Graph, id: Id) -> bool {
        match graph[id] {
            _ if self.is_consecutive(graph, id) || self.is_tiled(id) => true,
            Node::Load(array, ref at) => {
                !self.varies(graph, array) && self.is_contiguous(graph, array, at)
            }
            _ => self.split_shift(graph, id).is_some_and(|(base, _)| self.is_free(graph, base)),
        }
    }

    /// An int as one that differs from row to row, plus one that does not.
    pub fn split_shift(&self, graph: &Graph, id: Id) -> Option<(Id, Id)> {
        let Node::Binary(Binary::Add, a, b) = graph[id] else { return None };
        let (base, shift) = if self.varies(graph, b) { (b, a) } else { (a, b) };
        (graph.kind(id) == Kind::Int && !self.varies(graph, shift)).then_some((base, shift))
    }
}
