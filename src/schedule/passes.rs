//! Cuts a schedule at its passes over the rows, which run block by block, perhaps on many devices.

use super::{Loop, Order, Statement, Storage, walk};
use crate::ir::{Fill, Graph, Id, Node, Set};

#[derive(Clone, Debug)]
pub enum Step {
    Serial(Vec<Statement>),
    Pass(Pass),
    When { condition: Id, steps: Vec<Step> },
    Repeat { counter: Id, order: Order, steps: Vec<Step> },
}

#[derive(Clone, Debug)]
pub struct Pass {
    pub rows: Loop,
    /// What the rows add to jointly. Each block gets its own copy. The pass's other writes go to
    /// elements that belong to one row.
    pub reduced: Vec<Storage>,
}

pub fn split_into_steps(graph: &Graph, statements: Vec<Statement>, row_axes: &[Id]) -> Vec<Step> {
    Splitter { graph, row_axes, per_row: Set::default() }.split(statements)
}

struct Splitter<'a> {
    graph: &'a Graph,
    row_axes: &'a [Id],
    /// The arrays that passes have filled row by row.
    per_row: Set<Id>,
}

impl Splitter<'_> {
    fn split(&mut self, statements: Vec<Statement>) -> Vec<Step> {
        let mut steps = Vec::new();
        for statement in statements {
            let has_pass = walk(std::slice::from_ref(&statement)).any(|inner| self.is_pass(inner));
            let step = match statement {
                Statement::Loop(rows) if self.is_row_work(&rows) => Step::Pass(self.pass(rows)),
                Statement::Loop(Loop { counter, order, body }) if has_pass => {
                    Step::Repeat { counter, order, steps: self.split(body) }
                }
                Statement::When { condition, body } if has_pass => {
                    Step::When { condition, steps: self.split(body) }
                }
                _ => Step::Serial(vec![statement]),
            };
            match (steps.last_mut(), step) {
                (Some(Step::Serial(earlier)), Step::Serial(later)) => earlier.extend(later),
                (_, step) => steps.push(step),
            }
        }
        steps
    }

    fn is_pass(&self, statement: &Statement) -> bool {
        matches!(statement, Statement::Loop(rows) if self.is_row_work(rows))
    }

    /// A loop along a row axis that reads only parameters, such as a prior, is not row work.
    fn is_row_work(&self, rows: &Loop) -> bool {
        let graph = self.graph;
        let reads_rows = |statement: &Statement| match statement {
            &Statement::Compute(id) => matches!(&graph[id], Node::Load(array, at)
                if at[0] == rows.counter && (graph.is_known_at_load(*array) || self.per_row.contains(array))),
            _ => false,
        };
        rows.order == Order::Any
            && self.row_axes.contains(&graph.extent(rows.counter))
            && walk(&rows.body).any(reads_rows)
    }

    fn pass(&mut self, rows: Loop) -> Pass {
        let (mut local, mut reduced, mut written) = (Set::default(), Vec::new(), Vec::new());
        for statement in walk(&rows.body) {
            match statement {
                Statement::Declare(storage) => drop(local.insert(storage.array)),
                Statement::Write(write) if !local.contains(&write.to.array) => {
                    let is_own =
                        write.to.fill == Fill::Set || write.at.first() == Some(&rows.counter);
                    if !is_own && !reduced.contains(&write.to) {
                        reduced.push(write.to);
                    }
                    written.push(write.to);
                }
                _ => {}
            }
        }
        self.per_row.extend(written.iter().filter(|to| !reduced.contains(to)).map(|to| to.array));
        Pass { rows, reduced }
    }
}
