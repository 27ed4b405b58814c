//! Pads the loops and arrays whose lengths differ by row to one length, so that rows can go in step.
//!
//! The extra iterations read what the last real one did, which keeps their values ordinary. What
//! they compute lies in an array's padding, and every reduction masks it.

use forge_runtime::execute::Combine;

use super::{as_rising, sizes_in};
use crate::ir::{Collect, Fill, Graph, Id, Kind, Map, Node, Part};

/// The sizes that the data gives to each row. There are none if some use of them cannot be padded.
pub fn ragged(graph: &Graph, nodes: &[Id]) -> Vec<Id> {
    let sizes = |extents: &[Id]| -> Vec<Id> {
        extents.iter().flat_map(|&extent| sizes_in(graph, extent)).collect()
    };
    let extent_of = |&id: &Id| match graph[id] {
        Node::Counter { extent, .. } => Some(extent),
        _ => None,
    };
    let is_ragged = |&size: &Id| {
        let by_row = graph.reachable_where(&[size], |id| !graph.free(id).is_empty());
        let is_plain = |v| extent_of(v).is_some_and(|extent| graph.is_known_at_load(extent));
        !graph.uses_parameters(size)
            && graph.free(size).iter().all(is_plain)
            && by_row.iter().any(|&id| matches!(graph[id], Node::Load(..)))
    };
    // What is done at load is done once, and is left as it is.
    let repeated = nodes.iter().filter(|&&id| graph.uses_parameters(id));
    let counters: Vec<Id> = repeated.flat_map(|&id| graph[id].binds()).collect();
    let mut ragged = sizes(&Vec::from_iter(counters.iter().filter_map(extent_of)));
    ragged.sort_unstable();
    ragged.dedup();
    // Another program measures the longest.
    let mut rounding = Map::default();
    ragged.retain(|size| is_ragged(size) && !graph.depends_on_rounding(*size, &mut rounding));

    let is_padded = |extents: &[Id]| sizes(extents).iter().any(|size| ragged.contains(size));
    let padded = nodes.iter().filter(|id| extent_of(id).is_some_and(|extent| is_padded(&[extent])));
    let padded: Vec<Id> = padded.copied().collect();
    let is_obstacle = |&id: &Id| match graph[id] {
        Node::Matrix(..) | Node::Ode(_) => {
            graph.uses_any(id, &padded)
                || graph.operands(id).iter().any(|&operand| is_padded(graph.shape(operand)))
        }
        // A length that shrinks as the counter grows would leave some array empty in the padding.
        Node::Counter { extent, .. } => {
            let is_wild = |size: &Id| graph.uses_any(*size, &padded) && extent_of(size).is_none();
            sizes(&[extent]).iter().any(is_wild)
        }
        _ => false,
    };
    if ragged.is_empty() || nodes.iter().any(is_obstacle) { Vec::new() } else { ragged }
}

/// No size among `ragged` may exceed `length` in any row.
pub fn pad(graph: &mut Graph, roots: &mut [Id], ragged: &[Id], length: i64) {
    let (new, lengths) = Default::default();
    let mut padding = Padding { graph, ragged, length, new, lengths };
    for old in padding.graph.reachable(roots) {
        let new = padding.rebuild(old);
        padding.new.insert(old, new);
    }
    roots.iter_mut().for_each(|root| *root = padding.new[root]);
}

struct Padding<'a> {
    graph: &'a mut Graph,
    ragged: &'a [Id],
    length: i64,
    new: Map<Id, Id>,
    /// The real length of each padded loop, by its new counter.
    lengths: Map<Id, Id>,
}

impl Padding<'_> {
    /// What stands for an old extent, as a loop's or an array's. As a number it stays as it was.
    fn extent(&mut self, old: Id) -> Id {
        if self.ragged.contains(&old) {
            return self.graph.int(self.length);
        }
        let Some((op, a, b)) = as_rising(self.graph, old) else { return self.new[&old] };
        let (a, b) = (self.extent(a), self.extent(b));
        self.graph.binary(op, a, b)
    }

    fn shape(&mut self, old: Id) -> Vec<Id> {
        self.graph.shape(old).to_vec().into_iter().map(|extent| self.extent(extent)).collect()
    }

    fn rebuild(&mut self, old: Id) -> Id {
        let mut node = self.graph[old].clone().map_operands(|operand| self.new[&operand]);
        match &mut node {
            &mut Node::Counter { tag, extent: length } => {
                let extent = self.extent(self.graph.extent(old));
                let counter = self.graph.add(Node::Counter { tag, extent });
                if extent != length {
                    self.lengths.insert(counter, length);
                }
                return counter;
            }
            Node::Bound { shape, .. } => *shape = self.shape(old),
            Node::Load(array, at) => self.index(self.graph.operands(old)[0], *array, at),
            Node::Collect(collect) => self.collect(old, collect),
            _ => {}
        }
        self.graph.add(node)
    }

    fn is_in_padding(&self, id: Id) -> bool {
        self.graph.free(id).iter().any(|variable| self.lengths.contains_key(variable))
    }

    fn index(&mut self, old_array: Id, array: Id, at: &mut [Id]) {
        let is_shared = at.iter().all(|&index| {
            self.graph.free(index).iter().all(|variable| self.lengths.contains_key(variable))
        });
        for (axis, index) in at.iter_mut().enumerate() {
            if !self.is_in_padding(*index) {
                continue;
            }
            let extent = self.graph.shape(array)[axis];
            let is_padded = extent != self.new[&self.graph.shape(old_array)[axis]];
            // An element that all rows read alike is a real one for some of them.
            if !is_padded && !is_shared {
                *index = self.in_last_iteration(*index, &mut Map::default());
            }
            *index = self.within(*index, extent);
        }
    }

    /// An index as it is in this iteration, or in the last real one.
    fn in_last_iteration(&mut self, index: Id, done: &mut Map<Id, Id>) -> Id {
        if let Some(&length) = self.lengths.get(&index) {
            return self.graph.clamp(index, length);
        }
        if !matches!(self.graph[index], Node::Binary(..)) || !self.is_in_padding(index) {
            return index;
        }
        if !done.contains_key(&index) {
            let node =
                self.graph[index].clone().map_operands(|id| self.in_last_iteration(id, done));
            done.insert(index, self.graph.add(node));
        }
        done[&index]
    }

    /// What was proved of an index does not hold in the padding.
    fn within(&mut self, index: Id, extent: Id) -> Id {
        let graph = &mut *self.graph;
        let (base, by) = graph.split_offset(index).unwrap_or((index, 0));
        let is_inside = match graph[base] {
            Node::Counter { extent: length, .. } => graph
                .as_int(length)
                .zip(graph.as_int(extent))
                .is_some_and(|(length, extent)| by >= 0 && length.saturating_add(by) <= extent),
            _ => graph.unclamped(index, extent).is_some(),
        };
        if is_inside { index } else { graph.clamp(index, extent) }
    }

    fn collect(&mut self, old: Id, collect: &mut Collect) {
        let shape = std::mem::replace(&mut collect.shape, self.shape(old));
        if collect.fill == Fill::Set {
            if collect.parts.iter().all(|part| self.ends_with_array(part, &shape)) {
                return;
            }
            // One piece's padding lies under the next piece, so it must add nothing.
            collect.fill = Fill::SUM;
        }
        for part in &mut collect.parts {
            for counter in part.counters().collect::<Vec<_>>() {
                if let Some(&length) = self.lengths.get(&counter) {
                    let is_real = self.graph.less(counter, length);
                    part.value = mask(self.graph, collect.fill, is_real, part.value);
                }
            }
            for (index, &extent) in part.at.iter_mut().zip(&collect.shape) {
                if self.is_in_padding(*index) {
                    *index = self.within(*index, extent);
                }
            }
        }
    }

    /// Whether a part's extra iterations write just the padding of an array of this real shape.
    fn ends_with_array(&mut self, part: &Part, shape: &[Id]) -> bool {
        part.counters().all(|counter| {
            let Some(&length) = self.lengths.get(&counter) else { return true };
            part.at.iter().zip(shape).any(|(&index, &extent)| {
                let (base, by) = self.graph.split_offset(index).unwrap_or((index, 0));
                base == counter && self.graph.offset(length, by) == extent
            })
        })
    }
}

/// `value` in a real iteration, and otherwise one that leaves the reduction as it was.
fn mask(graph: &mut Graph, fill: Fill, is_real: Id, value: Id) -> Id {
    let kind = graph.kind(value);
    let mut identity = |fill: Fill| {
        graph.add(Node::Literal(kind, fill.identity(kind).expect("it is a reduction")))
    };
    let (neutral, opposite) = match fill {
        Fill::Combine(Combine::Max) if kind == Kind::Real => (identity(fill), Combine::Min),
        Fill::Combine(Combine::Min) if kind == Kind::Real => (identity(fill), Combine::Max),
        // A select would become a branch around each costly term.
        Fill::SUM if kind == Kind::Real => {
            let weight = graph.indicator(is_real);
            return graph.scale(weight, value);
        }
        _ => {
            let neutral = identity(fill);
            return graph.select(is_real, value, neutral);
        }
    };
    // The fast path would take a choice of an infinite value for a test of the data.
    let unbounded = identity(Fill::Combine(opposite));
    let limit = graph.select(is_real, unbounded, neutral);
    graph.binary(opposite.into(), value, limit)
}
