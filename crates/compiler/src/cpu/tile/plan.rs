//! Decides what each sweep computes. A value is put off until something needs it, and kernels are
//! called in batches, so that there are few sweeps and little passes between them.

use std::collections::BTreeSet;

use super::divide::divide;
use super::product::{self, Product};
use super::uniformity::Uniformity;
use super::{memory, summed};
use crate::ir::{Binary, Graph, Id, Kind, Map, Node, Set};
use crate::schedule::{Loop, Order, Statement, Storage, Write, walk, writes};

/// Varying conditions, which pick the rows where all of them hold.
pub type Mask = Vec<Id>;

pub struct Tiling {
    pub tasks: Vec<Task>,
    /// The parts of each sweep.
    pub sweeps: Vec<Vec<Sweep>>,
    /// The values that are needed row by row, and not just summed over the rows.
    pub by_row: Set<Id>,
    /// The most rows in a tile.
    pub height: i64,
}

pub enum Task {
    Uniform(Statement),
    Declare {
        storage: Storage,
        /// False if a product is about to set all of it.
        is_cleared: bool,
        /// An array of the same shape that is no longer needed.
        in_place_of: Option<Id>,
    },
    Sweep(usize),
    /// A function, from the columns of its operands to its own.
    Kernel(Id),
    Product(Product),
    /// An operation on each row's own matrices.
    Matrix(Id),
    Loop {
        counter: Id,
        order: Order,
        tasks: Vec<Task>,
    },
    When {
        condition: Id,
        tasks: Vec<Task>,
    },
    /// Runs for the whole tile if the mask holds in any row.
    WhenAny {
        mask: Mask,
        tasks: Vec<Task>,
    },
}

#[derive(Default)]
pub struct Sweep {
    /// Any other varying value that it uses is read from its column.
    pub computes: Set<Id>,
    /// What it leaves in columns.
    pub keeps: BTreeSet<Id>,
    pub writes: Vec<(Write, Mask)>,
    /// Whether it is all arithmetic on reals, with simple gathers and scatters.
    pub is_wide: bool,
    /// If so, the loads of consecutive data in it and in the parts around it.
    pub streams: BTreeSet<Id>,
}

impl Sweep {
    pub fn is_idle(&self) -> bool {
        self.keeps.is_empty() && self.writes.is_empty()
    }
}

pub fn plan(graph: &mut Graph, uniformity: &Uniformity, body: &[Statement]) -> Tiling {
    let mut planner = Planner {
        graph,
        uniformity,
        sweeps: Vec::new(),
        pending: Set::default(),
        homes: Map::default(),
        branches: Vec::new(),
    };
    let mut tasks = planner.block(body);
    let sweeps: Vec<_> =
        planner.sweeps.into_iter().map(|sweep| divide(graph, uniformity, sweep)).collect();
    let words = memory::share(graph, &sweeps, &mut tasks);
    // The copies of data matrices are laid out in whole tiles.
    let height = memory::height(if uniformity.has_tiled_loads() { 0 } else { words });
    Tiling { tasks, sweeps, height, by_row: summed::needed_by_row(graph, uniformity, body) }
}

struct Planner<'a> {
    graph: &'a mut Graph,
    uniformity: &'a Uniformity,
    sweeps: Vec<Sweep>,
    /// Varying values that are due, and that nothing has needed yet.
    pending: Set<Id>,
    /// The sweep that computes each value. One that has none and is not pending is in its column.
    homes: Map<Id, usize>,
    /// The open branches on varying conditions, outermost first.
    branches: Vec<Branch>,
}

struct Branch {
    condition: Id,
    /// Storage that lives within the branch, whose writes therefore need no mask.
    declared: Set<Id>,
}

#[derive(Default)]
struct OpenBlock {
    tasks: Vec<Task>,
    writes: Vec<(Write, Mask)>,
    /// The task that declares each storage that nothing has been written to yet.
    untouched: Map<Id, usize>,
}

impl Planner<'_> {
    fn varies(&self, id: Id) -> bool {
        self.uniformity.varies(self.graph, id)
    }

    fn block(&mut self, body: &[Statement]) -> Vec<Task> {
        let mut block = OpenBlock::default();
        for statement in body {
            match *statement {
                Statement::Compute(id) if self.varies(id) && self.graph.is_scalar(id) => {
                    self.await_operands(&mut block, statement);
                    self.put_off(id);
                }
                Statement::Compute(id)
                    if self.varies(id) && matches!(self.graph[id], Node::Matrix(..)) =>
                {
                    self.await_operands(&mut block, statement);
                    block.tasks.push(Task::Matrix(id));
                }
                Statement::Declare(storage) if self.varies(storage.array) => {
                    if let Some(branch) = self.branches.last_mut() {
                        branch.declared.insert(storage.array);
                    }
                    block.untouched.insert(storage.array, block.tasks.len());
                    block.tasks.push(Task::Declare {
                        storage,
                        is_cleared: true,
                        in_place_of: None,
                    });
                }
                Statement::Write(ref write)
                    if self.uniformity.is_written_by_row(self.graph, write.to) =>
                {
                    self.await_operands(&mut block, statement);
                    block.writes.push((write.clone(), self.mask_from(self.depth_of(write.to))));
                }
                Statement::Loop(ref repeat) => {
                    self.prepare(&mut block, statement, None);
                    self.inner_loop(&mut block, repeat);
                }
                Statement::When { condition, ref body } if self.varies(condition) => {
                    self.prepare(&mut block, statement, Some(condition));
                    block.tasks.push(self.branch(condition, body));
                }
                Statement::When { condition, ref body } => {
                    self.prepare(&mut block, statement, None);
                    block.tasks.push(Task::When { condition, tasks: self.block(body) });
                }
                _ => block.tasks.push(Task::Uniform(statement.clone())),
            }
            for write in writes(std::slice::from_ref(statement)) {
                block.untouched.remove(&write.to.array);
            }
        }
        self.flush(&mut block, &[]);
        block.tasks
    }

    /// How many of the open branches were open when a storage was declared.
    fn depth_of(&self, storage: Storage) -> usize {
        let declares = |branch: &Branch| branch.declared.contains(&storage.array);
        self.branches.iter().rposition(declares).map_or(0, |position| position + 1)
    }

    fn mask_from(&self, depth: usize) -> Mask {
        self.branches[depth..].iter().map(|branch| branch.condition).collect()
    }

    fn branch(&mut self, condition: Id, body: &[Statement]) -> Task {
        self.branches.push(Branch { condition, declared: Set::default() });
        // An int may become an index, so it is filled even in the rows that an outer branch skips.
        let ints =
            writes(body).map(|write| write.to).filter(|to| self.graph.kind(to.array) == Kind::Int);
        let mask = self.mask_from(ints.map(|to| self.depth_of(to)).max().unwrap_or(0));
        let tasks = self.block(body);
        self.branches.pop();
        Task::WhenAny { mask, tasks }
    }

    fn inner_loop(&mut self, block: &mut OpenBlock, repeat: &Loop) {
        let takes_all_rows = |storage| self.depth_of(storage) == self.branches.len();
        let (products, rest) =
            product::extract(self.graph, self.uniformity, repeat, &takes_all_rows);
        self.flush(block, &products.iter().flat_map(Product::columns).collect::<Vec<_>>());
        let mut merged: Vec<Product> = Vec::new();
        for mut product in products {
            let declaration = product.writes_to().and_then(|array| block.untouched.remove(&array));
            if let Some(task) = declaration.filter(|_| product.writes_all(self.graph))
                && let Task::Declare { is_cleared, .. } = &mut block.tasks[task]
            {
                (*is_cleared, product.overwrites) = (false, true);
            }
            if !merged.last_mut().is_some_and(|earlier| earlier.absorb(&product)) {
                merged.push(product);
            }
        }
        block.tasks.extend(merged.into_iter().map(Task::Product));
        if let Some(Loop { counter, order, body }) = rest {
            block.tasks.push(Task::Loop { counter, order, tasks: self.block(&body) });
        }
    }

    fn put_off(&mut self, id: Id) {
        self.homes.remove(&id);
        if !self.uniformity.is_free(self.graph, id) {
            self.pending.insert(id);
        }
    }

    /// Finishes any storage that a statement reads.
    fn await_operands(&mut self, block: &mut OpenBlock, statement: &Statement) {
        let reads = statement.reads(self.graph);
        if block.writes.iter().any(|(write, _)| reads.contains(&write.to.array)) {
            self.flush(block, &[]);
        }
    }

    /// Does all that must come before a loop or branch.
    fn prepare(&mut self, block: &mut OpenBlock, statement: &Statement, condition: Option<Id>) {
        self.await_operands(block, statement);
        let reads = walk(statement.body()).flat_map(|inner| inner.reads(self.graph));
        let wanted: Vec<Id> =
            reads.filter(|id| self.pending.contains(id)).chain(condition).collect();
        self.flush(block, &wanted);
    }

    /// Puts `wanted` in their columns, and does the block's writes.
    fn flush(&mut self, block: &mut OpenBlock, wanted: &[Id]) {
        let writes = std::mem::take(&mut block.writes);
        let written = writes
            .iter()
            .flat_map(|(write, mask)| write.at.iter().chain([&write.value]).chain(mask));
        let written: Vec<Id> = written.copied().collect();
        let roots = [wanted, &written].concat();
        for kernels in self.kernel_rounds(&roots) {
            let inputs: Vec<Id> =
                kernels.iter().flat_map(|&id| self.graph.operands(id)).copied().collect();
            self.sweep(block, &inputs, &[], Vec::new());
            for id in kernels {
                self.pending.remove(&id);
                block.tasks.push(Task::Kernel(id));
            }
        }
        self.sweep(block, wanted, &written, writes);
    }

    /// The kernel calls under `roots`, in batches that each wait only for earlier ones.
    fn kernel_rounds(&self, roots: &[Id]) -> Vec<Vec<Id>> {
        let (mut rounds, mut rounds_before) = (Vec::new(), Map::<Id, usize>::default());
        for id in self.graph.reachable_where(roots, |id| self.pending.contains(&id)) {
            let operands = self.graph.operands(id).iter();
            let mut before = *operands.filter_map(|id| rounds_before.get(id)).max().unwrap_or(&0);
            if self.graph[id].is_function() {
                rounds.resize(rounds.len().max(before + 1), Vec::new());
                rounds[before].push(id);
                before += 1;
            }
            rounds_before.insert(id, before);
        }
        rounds
    }

    fn sweep(
        &mut self,
        block: &mut OpenBlock,
        keeps: &[Id],
        uses: &[Id],
        writes: Vec<(Write, Mask)>,
    ) {
        let mut sweep = Sweep { writes, ..Sweep::default() };
        for &id in keeps.iter().chain(uses) {
            self.demand(&mut sweep, id);
        }
        sweep.keeps.extend(keeps.iter().filter(|id| sweep.computes.contains(id)));
        if !sweep.is_idle() {
            block.tasks.push(Task::Sweep(self.sweeps.len()));
            self.sweeps.push(sweep);
        }
    }

    /// Whether one addition or product of values at hand can take the place of a store and a load.
    fn is_cheaper_again(&self, sweep: &Sweep, id: Id) -> bool {
        let is_stored = |id| {
            self.homes.get(&id).is_none_or(|&home| {
                self.sweeps.get(home).is_some_and(|home| home.keeps.contains(&id))
            })
        };
        let is_at_hand =
            |&id: &Id| !self.varies(id) || sweep.computes.contains(&id) || is_stored(id);
        let is_one_instruction = matches!(
            self.graph[id],
            Node::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, ..)
        );
        is_one_instruction && !is_stored(id) && self.graph.operands(id).iter().all(is_at_hand)
    }

    fn demand(&mut self, sweep: &mut Sweep, id: Id) {
        if !self.varies(id) || sweep.computes.contains(&id) {
            return;
        }
        if self.pending.remove(&id) {
            self.homes.insert(id, self.sweeps.len());
        } else if !self.uniformity.is_free(self.graph, id) && !self.is_cheaper_again(sweep, id) {
            if let Some(&home) = self.homes.get(&id) {
                self.sweeps[home].keeps.insert(id);
            }
            return;
        }
        sweep.computes.insert(id);
        for operand in self.graph.operands(id).to_vec() {
            self.demand(sweep, operand);
        }
    }
}
