//! Sets a sweep's arithmetic on reals apart from what must go row by row, so that it can be a wide loop.

use super::plan::{Mask, Sweep};
use super::uniformity::Uniformity;
use crate::cpu::operations::works_on_pairs;
use crate::ir::{Binary, Fill, Graph, Id, Kind, Node, Set};
use crate::schedule::Write;

/// A wide loop must have this many operations for each value that it takes or gives through a column.
const WORTH_A_COLUMN: usize = 3;

/// Up to three sweeps that do the work of one: arithmetic on ints, a wide loop, and the writes
/// that it cannot make.
pub fn divide(graph: &Graph, uniformity: &Uniformity, whole: Sweep) -> Vec<Sweep> {
    let mut divider = Divider { graph, uniformity, whole: &whole, parts: Default::default() };
    let narrow = whole.computes.iter().copied().filter(|&id| {
        !divider.is_wide(id) && (whole.keeps.contains(&id) || !uniformity.is_free(graph, id))
    });
    let narrow: Vec<Id> = narrow.collect();
    let early = graph.reachable_where(&narrow, |id| whole.computes.contains(&id));
    divider.parts[BEFORE].computes = Set::from_iter(early);
    for &id in &whole.keeps {
        divider.keep(id);
    }
    for (write, mask) in &whole.writes {
        divider.write(write, mask);
    }

    let mut parts = divider.parts;
    parts[WIDE].is_wide = true;
    let is_stream = |&id: &Id| {
        matches!(graph[id], Node::Load(array, _) if graph.is_known_at_load(array))
            && uniformity.is_free(graph, id)
    };
    parts[WIDE].streams = whole.computes.iter().copied().filter(is_stream).collect();
    let crossing = parts.iter().map(|part| part.keeps.len()).sum::<usize>() - whole.keeps.len();
    let operations = parts[WIDE].computes.len() + parts[WIDE].writes.len();
    if operations < (WORTH_A_COLUMN * crossing).max(1) {
        return vec![whole];
    }
    parts.into_iter().filter(|part| !part.is_idle()).collect()
}

const BEFORE: usize = 0;
const WIDE: usize = 1;
const AFTER: usize = 2;

struct Divider<'a> {
    graph: &'a Graph,
    uniformity: &'a Uniformity,
    whole: &'a Sweep,
    parts: [Sweep; 3],
}

impl Divider<'_> {
    fn is_wide(&self, id: Id) -> bool {
        let (graph, uniformity) = (self.graph, self.uniformity);
        match graph[id] {
            _ if graph.kind(id) == Kind::Int => false,
            Node::Load(array, ref at) => {
                uniformity.is_tiled(id)
                    || uniformity.is_contiguous(graph, array, at)
                    || (graph.kind(id) == Kind::Real
                        && uniformity.irregular_index(graph, array, at).is_some())
            }
            Node::Binary(op, a, _) if graph.kind(a) == Kind::Bool => {
                matches!(op, Binary::And | Binary::Or)
            }
            _ => works_on_pairs(graph, id),
        }
    }

    /// Has a value left in its column.
    fn keep(&mut self, id: Id) {
        let part = if self.parts[BEFORE].computes.contains(&id) { BEFORE } else { WIDE };
        self.demand(part, id);
        self.parts[part].keeps.insert(id);
    }

    fn demand(&mut self, part: usize, id: Id) {
        if !self.whole.computes.contains(&id) || self.parts[part].computes.contains(&id) {
            return;
        }
        let is_earlier = part == AFTER || self.parts[BEFORE].computes.contains(&id);
        if is_earlier && !self.uniformity.is_free(self.graph, id) {
            return self.keep(id);
        }
        self.parts[part].computes.insert(id);
        let operands = match self.graph[id] {
            Node::Load(array, ref at) if part != AFTER => {
                Vec::from_iter(self.uniformity.irregular_index(self.graph, array, at))
            }
            _ => self.graph.operands(id).to_vec(),
        };
        operands.into_iter().for_each(|operand| self.demand(part, operand));
    }

    fn write(&mut self, write: &Write, mask: &Mask) {
        let (graph, uniformity, array) = (self.graph, self.uniformity, write.to.array);
        let alike = || self.whole.writes.iter().filter(|(other, _)| other.to == write.to);
        // Where rows add to one another's elements, the order of that would depend on the width.
        let is_shared =
            !uniformity.varies(graph, array) && alike().any(|(other, _)| other.at != write.at);
        // Any two scatters may do that. One alone goes in the order of the rows at every width.
        let is_plain_sum = graph.kind(write.value) == Kind::Real
            && write.to.fill == Fill::SUM
            && mask.is_empty()
            && alike().count() == 1;
        let index = uniformity.irregular_index(graph, array, &write.at).filter(|_| is_plain_sum);
        let is_wide = index.is_some()
            || uniformity.is_joint(graph, write)
            || (graph.kind(write.value) != Kind::Int
                && uniformity.is_contiguous(graph, array, &write.at)
                && !is_shared);
        let (part, at) = if is_wide { (WIDE, index.as_slice()) } else { (AFTER, &write.at[..]) };
        for &id in at.iter().chain([&write.value]).chain(mask) {
            self.demand(part, id);
        }
        self.parts[part].writes.push((write.clone(), mask.clone()));
    }
}
