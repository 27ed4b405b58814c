//! How much work a schedule is, as expressions in the data's sizes.

use serde::{Deserialize, Serialize};

use super::{Pass, Phase, Statement, Step};
use crate::ir::{Graph, Id, Map, Node, Unary};

// Rough nanoseconds. They decide only which layout is fastest, never a result.
const CHEAP: f64 = 0.15;
const FUNCTION: f64 = 1.2;
const SOLVER_EVALUATIONS: f64 = 200.0;
/// Stands for the length of a loop that is not known at load.
const UNKNOWN_LENGTH: f64 = 16.0;

#[derive(Clone, Serialize, Deserialize)]
pub struct Workload {
    /// A real: the nanoseconds spent outside passes.
    pub serial: Id,
    /// By the extent of a row axis.
    pub axes: Map<Id, AxisWork>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct AxisWork {
    /// An int: the most words that one pass reduces. All passes along an axis cut it into the same
    /// blocks, which are sized by this.
    pub widest: Id,
    /// Reals: how many passes there are, and the nanoseconds that they take together.
    pub passes: Id,
    pub time: Id,
    /// A real: the words that they fill by row, and that processes must then send one another.
    pub filled: Id,
}

impl AxisWork {
    pub fn nodes(self) -> [Id; 4] {
        [self.widest, self.passes, self.time, self.filled]
    }
}

pub fn measure(graph: &mut Graph, steps: &[Step], phase: Phase) -> Workload {
    let (serial, once) = (graph.real(0.0), graph.real(1.0));
    let mut model = CostModel { graph, phase, workload: Workload { serial, axes: Map::default() } };
    model.steps(steps, once);
    model.workload
}

struct CostModel<'g> {
    graph: &'g mut Graph,
    phase: Phase,
    workload: Workload,
}

impl CostModel<'_> {
    fn steps(&mut self, steps: &[Step], repeats: Id) {
        for step in steps {
            match step {
                Step::Serial(statements) => {
                    let time = self.time(statements);
                    let time = self.graph.times(time, repeats);
                    self.workload.serial = self.graph.plus(self.workload.serial, time);
                }
                Step::When { steps, .. } => self.steps(steps, repeats),
                Step::Repeat { counter, steps, .. } => {
                    let repeats = self.times_length(repeats, self.graph.extent(*counter));
                    self.steps(steps, repeats);
                }
                Step::Pass(pass) => self.pass(pass, repeats),
            }
        }
    }

    fn pass(&mut self, pass: &Pass, repeats: Id) {
        let (rows, per_row) = (self.graph.extent(pass.rows.counter), self.time(&pass.rows.body));
        let filled = pass.exchange.iter().flatten().map(|&(array, _)| {
            let shape = self.graph.shape(array).to_vec();
            shape.into_iter().fold(repeats, |n, side| self.times_length(n, side))
        });
        let filled: Vec<Id> = filled.collect();
        let (time, graph) = (self.times_length(per_row, rows), &mut *self.graph);
        let (none, zero) = (graph.int(0), graph.real(0.0));
        let words = pass.reduced.iter().fold(none, |words, storage| {
            let elements = graph.length(storage.array);
            let sum = graph.plus(words, elements);
            if self.phase.is_given(graph, sum) { sum } else { words }
        });
        let first = AxisWork { widest: words, passes: zero, time: zero, filled: zero };
        let axis = self.workload.axes.entry(rows).or_insert(first);
        axis.filled = filled.into_iter().fold(axis.filled, |all, n| graph.plus(all, n));
        let (widest, time) = (graph.max(axis.widest, words), graph.times(time, repeats));
        axis.widest = if self.phase.is_given(graph, widest) { widest } else { axis.widest };
        (axis.passes, axis.time) = (graph.plus(axis.passes, repeats), graph.plus(axis.time, time));
    }

    fn times_length(&mut self, time: Id, extent: Id) -> Id {
        let graph = &mut *self.graph;
        let length = if graph.is_known_at_load(extent) {
            graph.unary(Unary::ToReal, extent)
        } else {
            graph.real(UNKNOWN_LENGTH)
        };
        graph.times(time, length)
    }

    fn time(&mut self, statements: &[Statement]) -> Id {
        let (mut plain, mut total) = (0.0, self.graph.real(0.0));
        for statement in statements {
            let time = match statement {
                Statement::Loop(repeat) => {
                    let body = self.time(&repeat.body);
                    self.times_length(body, self.graph.extent(repeat.counter))
                }
                Statement::When { body, .. } => self.time(body),
                Statement::Solve { body, .. } => {
                    let (body, evaluations) =
                        (self.time(body), self.graph.real(SOLVER_EVALUATIONS));
                    self.graph.times(body, evaluations)
                }
                &Statement::Compute(id) if let Node::Matrix(_, arguments) = &self.graph[id] => {
                    let sides =
                        [self.graph.shape(id), &self.graph.shape(arguments[0])[..1]].concat();
                    let each = self.graph.real(CHEAP);
                    sides.into_iter().fold(each, |time, side| self.times_length(time, side))
                }
                _ => {
                    plain += if calls_function(self.graph, statement) { FUNCTION } else { CHEAP };
                    continue;
                }
            };
            total = self.graph.plus(total, time);
        }
        let plain = self.graph.real(plain);
        self.graph.plus(total, plain)
    }
}

fn calls_function(graph: &Graph, statement: &Statement) -> bool {
    let &Statement::Compute(id) = statement else { return false };
    graph[id].is_function()
}
