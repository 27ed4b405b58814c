//! A second proof, on the IR, that no row's work reads another row.
//!
//! It is a translation validation: it takes only the verdict of `front::shard`, and on purpose shares
//! no rule with that analysis or with the scheduler, not even `Graph::is_own_row`. A mistake in a
//! shared rule would pass both proofs, and a wrongly sharded run gives wrong numbers in silence.

#[cfg(test)]
mod tests;

use forge_front::model::Model;
use forge_front::shard::{Placement, ShardPlan};
use forge_runtime::kernels::Matrix;

use crate::ir::{Collect, Fill, Graph, Id, Input, Map, Node, Part, Set};
use crate::lower::{Lowering, Space};

/// Lowers the density, the parameters and the outputs, and checks them against `plan`. Lowering
/// recurses as deep as the model is, so this wants the compiler's stack.
pub fn verify(model: &Model, plan: &ShardPlan) -> Result<(), String> {
    let mut lowering = Lowering::new(model, Space::Unconstrained);
    let row_axes = lowering.set_row_axes(&plan.row_axes);
    let mut roots = vec![lowering.density()];
    let params = model.params.iter().map(|param| param.value);
    let recorded = params.chain(model.outputs.iter().map(|output| output.value));
    roots.extend(recorded.map(|value| lowering.expr(value)));
    let sharded: Vec<usize> =
        (0..model.data.len()).filter(|&at| plan.placements[at] == Placement::Sharded).collect();
    verify_rows(&lowering.graph, &roots, &sharded, &row_axes)
}

/// `sharded` holds the numbers of the sharded data, and `row_axes` the extents of the row axes.
fn verify_rows(
    graph: &Graph,
    roots: &[Id],
    sharded: &[usize],
    row_axes: &[Id],
) -> Result<(), String> {
    let mut rows =
        RowFlow { graph, sharded: Set::default(), row: Map::default(), passes: Vec::new() };
    let (nodes, sharded) = (graph.reachable(roots), sharded.iter().collect::<Set<_>>());
    let blame = |id: Id, fault: &str| format!("{} {fault}", graph.list(&[id]));
    // A solve is never cut by rows, and its switches only list what its slope compares.
    let switches = Set::from_iter(nodes.iter().filter_map(|&id| match &graph[id] {
        Node::Ode(ode) => Some(ode.switches),
        _ => None,
    }));
    for &id in nodes.iter().filter(|id| !switches.contains(id)) {
        if let Node::Input { input: Input::Data(data), shape, .. } = &graph[id]
            && sharded.contains(data)
        {
            if shape.first().is_none_or(|extent| !row_axes.contains(extent)) {
                return Err(blame(id, "is sharded, but does not start with a row axis"));
            }
            rows.sharded.insert(id);
        }
        let row = rows.visit(id).map_err(|fault| blame(id, fault))?;
        rows.row.extend(row.map(|row| (id, row)));
    }

    // A variable is tied to a row if it counts rows, or if a row's own recurrence or ODE binds it.
    let mut tied: Set<Id> = rows.row.values().copied().collect();
    for &id in nodes.iter().rev() {
        if graph.free(id).iter().any(|variable| tied.contains(variable)) {
            match &graph[id] {
                Node::Recurrence(scan) => tied.extend(scan.tracks.iter().map(|track| track.past)),
                Node::Ode(ode) => tied.extend(ode.variables()),
                _ => {}
            }
        }
    }
    match rows.passes.iter().find(|(_, outer)| outer.iter().any(|outer| tied.contains(outer))) {
        Some(&(id, _)) => Err(blame(id, "reads all rows within the work for one")),
        None => Ok(()),
    }
}

type Verified<T> = Result<T, &'static str>;

struct RowFlow<'g> {
    graph: &'g Graph,
    /// The arrays of which a device holds only its own rows.
    sharded: Set<Id>,
    /// The free counter at which a node reads such arrays.
    row: Map<Id, Id>,
    /// Each loop over sharded rows, by its node, with the variables bound outside it.
    passes: Vec<(Id, Vec<Id>)>,
}

impl RowFlow<'_> {
    fn visit(&mut self, id: Id) -> Verified<Option<Id>> {
        let graph = self.graph;
        let operands = graph.operands(id);
        match &graph[id] {
            Node::Collect(collect) => self.collect(id, collect),
            Node::Load(array, at) if self.sharded.contains(array) => {
                if !self.counts_rows_of(at[0], *array) {
                    return Err("reads a row other than its own");
                }
                single(self.rows_in(operands.iter().copied()).chain([at[0]]))
            }
            // Each row of a product is made from the same row of its left factor.
            Node::Matrix(Matrix::Multiply, factors)
                if self.sharded.contains(&factors[0]) && !self.sharded.contains(&factors[1]) =>
            {
                self.sharded.insert(id);
                self.passes.push((id, graph.free(id).to_vec()));
                single(self.rows_in(operands.iter().copied()))
            }
            _ if operands.iter().any(|operand| self.sharded.contains(operand)) => {
                Err("takes a whole sharded array")
            }
            _ => match single(self.rows_in(operands.iter().copied()))? {
                Some(row) if !graph.uses(id, row) => Err("carries a state across rows"),
                row => Ok(row),
            },
        }
    }

    fn collect(&mut self, id: Id, collect: &Collect) -> Verified<Option<Id>> {
        let mut free: Vec<Id> = self.rows_in(collect.shape.iter().copied()).collect();
        let (mut keeps_rows, mut reduces) = (false, false);
        for part in &collect.parts {
            let Some(row) = single(self.rows_in(part.operands()))? else { continue };
            if part.counters().all(|counter| counter != row) {
                free.push(row);
                continue;
            }
            if part.at.first() == Some(&row) && self.counts_rows_of(row, id) {
                keeps_rows = true;
            } else if collect.fill != Fill::Set && !self.is_placed_by(part, row) {
                reduces = true;
            } else {
                return Err("puts a row's result elsewhere than in that row");
            }
            let outer = part.counters().take_while(|&counter| counter != row);
            let used = part.operands().flat_map(|operand| self.graph.free(operand)).copied();
            let used = used.filter(|&variable| part.counters().all(|own| own != variable));
            self.passes.push((id, outer.chain(used).collect()));
        }
        if keeps_rows && reduces {
            return Err("adds one row's result to other rows");
        }
        self.sharded.extend(keeps_rows.then_some(id));
        single(free.into_iter())
    }

    fn is_placed_by(&self, part: &Part, row: Id) -> bool {
        part.at.iter().any(|&index| self.graph.uses(index, row))
    }

    fn counts_rows_of(&self, index: Id, array: Id) -> bool {
        let rows = self.graph.shape(array)[0];
        matches!(self.graph[index], Node::Counter { extent, .. } if extent == rows)
    }

    fn rows_in(&self, nodes: impl Iterator<Item = Id>) -> impl Iterator<Item = Id> {
        nodes.filter_map(|node| self.row.get(&node).copied())
    }
}

fn single(mut rows: impl Iterator<Item = Id>) -> Verified<Option<Id>> {
    let first = rows.next();
    if rows.all(|row| Some(row) == first) { Ok(first) } else { Err("reads two rows at once") }
}
