//! Cuts a schedule at its passes over the rows, which run block by block, perhaps on many devices.

use super::fission::{HEAVIEST_RUN, weight};
use super::locality::Filled;
use super::{Loop, Order, Statement, Storage, walk};
use crate::ir::{Fill, Graph, Id, Map, Set};

#[derive(Clone, Debug)]
pub enum Step {
    Serial(Vec<Statement>),
    Pass(Pass),
    When { condition: Id, steps: Vec<Step> },
    Repeat { counter: Id, order: Order, steps: Vec<Step> },
}

#[derive(Clone, Debug)]
pub struct Pass {
    /// Its place among the program's passes.
    pub number: usize,
    pub rows: Loop,
    /// What the rows add to jointly. Each block gets its own copy. The pass's other writes go to
    /// elements that belong to one row.
    pub reduced: Vec<Storage>,
    /// What processes that share out the rows must send one another. `None` if they cannot.
    pub exchange: Option<Vec<Filled>>,
}

pub fn split_into_steps(graph: &Graph, statements: Vec<Statement>, row_axes: &[Id]) -> Vec<Step> {
    StepSplitter { graph, row_axes, per_row: Set::default(), passes: 0 }.split(statements)
}

/// By their numbers.
pub fn passes(steps: &[Step]) -> Vec<&Pass> {
    let passes = steps.iter().flat_map(|step| match step {
        Step::Serial(_) => Vec::new(),
        Step::Pass(pass) => vec![pass],
        Step::When { steps, .. } | Step::Repeat { steps, .. } => passes(steps),
    });
    passes.collect()
}

struct StepSplitter<'a> {
    graph: &'a Graph,
    row_axes: &'a [Id],
    /// The arrays that passes have filled row by row.
    per_row: Set<Id>,
    passes: usize,
}

impl StepSplitter<'_> {
    fn split(&mut self, statements: Vec<Statement>) -> Vec<Step> {
        let (mut steps, mut run_weight) = (Vec::new(), 0);
        for statement in statements {
            let weight = weight(self.graph, &statement);
            let has_pass = statement.walk().any(|inner| self.is_pass(inner));
            let step = match statement {
                Statement::Loop(rows) if self.is_row_work(&rows) => Step::Pass(self.pass(rows)),
                Statement::Loop(Loop { counter, order, body }) if has_pass => {
                    Step::Repeat { counter, order, steps: self.split(body) }
                }
                Statement::When { condition, body } if has_pass || weight > HEAVIEST_RUN => {
                    Step::When { condition, steps: self.split(body) }
                }
                _ => Step::Serial(vec![statement]),
            };
            run_weight += weight;
            match (steps.last_mut(), step) {
                (Some(Step::Serial(earlier)), Step::Serial(later))
                    if run_weight <= HEAVIEST_RUN =>
                {
                    earlier.extend(later)
                }
                (_, step) => {
                    steps.push(step);
                    run_weight = weight;
                }
            }
        }
        steps
    }

    fn is_pass(&self, statement: &Statement) -> bool {
        matches!(statement, Statement::Loop(rows) if self.is_row_work(rows))
    }

    /// A loop along a row axis that reads only parameters, such as a prior, is not row work. Nor is
    /// one that reads no data and gathers results by row into another array, such as the gradient.
    fn is_row_work(&self, rows: &Loop) -> bool {
        let graph = self.graph;
        if rows.order != Order::Any || !self.row_axes.contains(&graph.extent(rows.counter)) {
            return false;
        }
        if graph.is_batch(graph.extent(rows.counter)) {
            return true;
        }
        let loads = || walk(&rows.body).filter_map(|statement| statement.as_load(graph));
        let OuterWrites { own, reduced } = outer_writes(rows);
        let gathers =
            own.iter().any(|&(array, _)| !graph.shape(array).contains(&graph.extent(rows.counter)));
        let is_by_row =
            |array| graph.is_known_at_load(array) || (self.per_row.contains(&array) && !gathers);
        // A step of a recurrence may read one row of the array whose next row it adds to. In a
        // pass, each block would read its own empty copy.
        loads().any(|(array, at)| at[0] == rows.counter && is_by_row(array))
            && !loads().any(|(array, _)| reduced.iter().any(|to| to.array == array))
    }

    fn pass(&mut self, rows: Loop) -> Pass {
        let OuterWrites { own, reduced } = outer_writes(&rows);
        self.per_row.extend(own.iter().map(|&(array, _)| array));
        self.passes += 1;
        Pass { number: self.passes - 1, rows, reduced, exchange: None }
    }
}

/// What a loop writes that was declared outside it.
pub struct OuterWrites {
    /// No two iterations write one element of these arrays. Each comes with the first axis, if there is
    /// one, on which every write is at the loop's counter.
    pub own: Vec<(Id, Option<usize>)>,
    pub reduced: Vec<Storage>,
}

pub fn outer_writes(rows: &Loop) -> OuterWrites {
    let (mut local, mut written) = (Set::default(), Vec::<Storage>::new());
    let mut axes: Map<Id, Vec<usize>> = Map::default();
    for statement in walk(&rows.body) {
        match statement {
            Statement::Declare(storage) => drop(local.insert(storage.array)),
            Statement::Write(write) if !local.contains(&write.to.array) => {
                let axes = axes.entry(write.to.array).or_insert_with(|| {
                    written.push(write.to);
                    (0..write.at.len()).collect()
                });
                axes.retain(|&axis| write.at[axis] == rows.counter);
            }
            _ => {}
        }
    }
    let (own, reduced): (Vec<_>, _) =
        written.into_iter().partition(|to| to.fill == Fill::Set || !axes[&to.array].is_empty());
    let own = own.into_iter().map(|to| (to.array, axes[&to.array].first().copied())).collect();
    OuterWrites { own, reduced }
}
