//! Decides what each sweep computes. A value is put off until something needs it, and kernels are
//! called in batches, so that there are few sweeps and little passes between them.

use std::collections::BTreeSet;

use forge_runtime::kernels::Function;

use super::product::{self, Product};
use super::variation::Variation;
use crate::ir::{Binary, Graph, Id, Map, Node, Set, Unary};
use crate::schedule::{Loop, Order, Statement, Storage, Write, walk};

pub struct Plan {
    pub tasks: Vec<Task>,
    pub sweeps: Vec<Sweep>,
}

pub enum Task {
    Uniform(Statement),
    Declare(Storage),
    Sweep(usize),
    /// From one column to another.
    Kernel {
        function: Function,
        input: Id,
        output: Id,
    },
    Product(Product),
    Loop {
        counter: Id,
        order: Order,
        tasks: Vec<Task>,
    },
    When {
        condition: Id,
        tasks: Vec<Task>,
    },
    /// Runs for the whole tile if any row takes the branch. The writes within it are masked.
    WhenAny {
        mask: Id,
        tasks: Vec<Task>,
    },
}

#[derive(Default)]
pub struct Sweep {
    /// Any other varying value that it uses is read from its column.
    pub computes: Set<Id>,
    /// What it leaves in columns.
    pub keeps: BTreeSet<Id>,
    /// Each with the rows that take part, if not all do.
    pub writes: Vec<(Write, Option<Id>)>,
}

pub fn plan(graph: &mut Graph, variation: &Variation, body: &[Statement]) -> Plan {
    let mut planner = Planner {
        graph,
        variation,
        sweeps: Vec::new(),
        pending: Set::default(),
        homes: Map::default(),
    };
    let tasks = planner.block(body, None);
    Plan { tasks, sweeps: planner.sweeps }
}

struct Planner<'a> {
    graph: &'a mut Graph,
    variation: &'a Variation,
    sweeps: Vec<Sweep>,
    /// Varying values that are due, and that nothing has needed yet.
    pending: Set<Id>,
    /// The sweep that computes each value. One that has none and is not pending is in its column.
    homes: Map<Id, usize>,
}

#[derive(Default)]
struct Block {
    tasks: Vec<Task>,
    writes: Vec<(Write, Option<Id>)>,
}

impl Planner<'_> {
    fn varies(&self, id: Id) -> bool {
        self.variation.varies(self.graph, id)
    }

    fn block(&mut self, body: &[Statement], mask: Option<Id>) -> Vec<Task> {
        let mut block = Block::default();
        for statement in body {
            match *statement {
                Statement::Compute(id) if self.varies(id) && self.graph.is_scalar(id) => {
                    self.await_operands(&mut block, statement);
                    self.put_off(id);
                }
                Statement::Declare(storage) if self.varies(storage.array) => {
                    block.tasks.push(Task::Declare(storage))
                }
                Statement::Write(ref write)
                    if self.variation.is_written_by_row(self.graph, write.to) =>
                {
                    self.await_operands(&mut block, statement);
                    block.writes.push((write.clone(), mask));
                }
                Statement::Loop(ref repeat) => {
                    self.prepare(&mut block, statement, None);
                    self.inner_loop(&mut block, repeat, mask);
                }
                Statement::When { condition, ref body } if self.varies(condition) => {
                    let mask = mask.map_or(condition, |outer| self.graph.and(outer, condition));
                    if mask != condition {
                        self.put_off(mask);
                    }
                    self.prepare(&mut block, statement, Some(mask));
                    block.tasks.push(Task::WhenAny { mask, tasks: self.block(body, Some(mask)) });
                }
                Statement::When { condition, ref body } => {
                    self.prepare(&mut block, statement, None);
                    block.tasks.push(Task::When { condition, tasks: self.block(body, mask) });
                }
                _ => block.tasks.push(Task::Uniform(statement.clone())),
            }
        }
        self.flush(&mut block, &[]);
        block.tasks
    }

    fn inner_loop(&mut self, block: &mut Block, repeat: &Loop, mask: Option<Id>) {
        let products = mask
            .is_none()
            .then(|| product::recognise(self.graph, self.variation, repeat))
            .flatten();
        let general = |this: &mut Self| Task::Loop {
            counter: repeat.counter,
            order: repeat.order,
            tasks: this.block(&repeat.body, mask),
        };
        let Some((products, is_exact)) = products else { return block.tasks.push(general(self)) };
        let weights =
            products.iter().filter(|product| product.is_transposed).map(|product| product.column);
        self.flush(block, &weights.collect::<Vec<_>>());
        let tasks = products.into_iter().map(Task::Product).collect();
        match is_exact {
            None => block.tasks.extend(tasks),
            Some(condition) => {
                block.tasks.push(Task::When { condition, tasks });
                block.tasks.push(Task::When {
                    condition: self.graph.not(condition),
                    tasks: vec![general(self)],
                });
            }
        }
    }

    fn put_off(&mut self, id: Id) {
        self.homes.remove(&id);
        if !self.variation.is_free(self.graph, id) {
            self.pending.insert(id);
        }
    }

    /// Finishes any storage that a statement reads.
    fn await_operands(&mut self, block: &mut Block, statement: &Statement) {
        let reads = statement.reads(self.graph);
        if block.writes.iter().any(|(write, _)| reads.contains(&write.to.array)) {
            self.flush(block, &[]);
        }
    }

    /// Does all that must come before a loop or branch.
    fn prepare(&mut self, block: &mut Block, statement: &Statement, mask: Option<Id>) {
        self.await_operands(block, statement);
        let reads = walk(statement.body()).flat_map(|inner| inner.reads(self.graph));
        let wanted: Vec<Id> = reads.filter(|id| self.pending.contains(id)).chain(mask).collect();
        self.flush(block, &wanted);
    }

    /// Puts `wanted` in their columns, and does the block's writes.
    fn flush(&mut self, block: &mut Block, wanted: &[Id]) {
        let writes = std::mem::take(&mut block.writes);
        let written = writes
            .iter()
            .flat_map(|(write, mask)| write.at.iter().chain([&write.value]).chain(mask));
        let written: Vec<Id> = written.copied().collect();
        let roots = [wanted, &written].concat();
        loop {
            let kernels = self.ready_kernels(&roots);
            if kernels.is_empty() {
                break;
            }
            let inputs: Vec<Id> = kernels.iter().map(|&(_, input, _)| input).collect();
            self.sweep(block, &inputs, &[], Vec::new());
            for (function, input, output) in kernels {
                self.pending.remove(&output);
                block.tasks.push(Task::Kernel { function, input, output });
            }
        }
        self.sweep(block, wanted, &written, writes);
    }

    /// The kernel calls under `roots` that wait for no other.
    fn ready_kernels(&self, roots: &[Id]) -> Vec<(Function, Id, Id)> {
        let (mut waiting, mut ready) = (Set::default(), Vec::new());
        for id in self.graph.reachable_where(roots, |id| self.pending.contains(&id)) {
            if self.graph.operands(id).iter().any(|operand| waiting.contains(operand)) {
                waiting.insert(id);
            } else if let Node::Unary(Unary::Function(function), input) = self.graph[id] {
                waiting.insert(id);
                ready.push((function, input, id));
            }
        }
        ready
    }

    fn sweep(
        &mut self,
        block: &mut Block,
        keeps: &[Id],
        uses: &[Id],
        writes: Vec<(Write, Option<Id>)>,
    ) {
        let mut sweep = Sweep { writes, ..Sweep::default() };
        for &id in keeps.iter().chain(uses) {
            self.demand(&mut sweep, id);
        }
        sweep.keeps.extend(keeps.iter().filter(|id| sweep.computes.contains(id)));
        if !(sweep.keeps.is_empty() && sweep.writes.is_empty()) {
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
        } else if !self.variation.is_free(self.graph, id) && !self.is_cheaper_again(sweep, id) {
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
