//! A schedule as text, for `forge explain --emit loops`.

use std::fmt::Write as _;

use super::{Order, Statement, Step};
use crate::ir::{Graph, Id, describe};

pub fn print(graph: &Graph, steps: &[Step]) -> String {
    let mut printer = Printer { graph, text: String::new(), depth: 0 };
    printer.steps(steps);
    printer.text
}

struct Printer<'a> {
    graph: &'a Graph,
    text: String,
    depth: usize,
}

impl Printer<'_> {
    fn line(&mut self, line: &str) {
        let _ = writeln!(self.text, "{:indent$}{line}", "", indent = 2 * self.depth);
    }

    fn nested(&mut self, heading: &str, body: impl FnOnce(&mut Self)) {
        self.line(&format!("{heading}:"));
        self.depth += 1;
        body(self);
        self.depth -= 1;
    }

    fn loop_heading(&self, counter: Id, order: Order) -> String {
        let word = match order {
            Order::Any => "for",
            Order::Forward => "forward",
            Order::Backward => "backward",
        };
        let [counter, extent] = [counter, self.graph.extent(counter)].map(|id| self.graph.show(id));
        format!("{word} {counter} below {extent}")
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Serial(statements) => self.statements(statements),
                Step::Pass(pass) => {
                    let reduced: Vec<Id> = pass.reduced.iter().map(|to| to.array).collect();
                    let heading = self.loop_heading(pass.rows.counter, Order::Any);
                    let heading =
                        format!("pass {heading}, reducing [{}]", self.graph.list(&reduced));
                    self.nested(&heading, |this| this.statements(&pass.rows.body));
                }
                Step::When { condition, steps } => {
                    let heading = format!("when {}", self.graph.show(*condition));
                    self.nested(&heading, |this| this.steps(steps));
                }
                Step::Repeat { counter, order, steps } => {
                    self.nested(&self.loop_heading(*counter, *order), |this| this.steps(steps));
                }
            }
        }
    }

    fn statements(&mut self, statements: &[Statement]) {
        let graph = self.graph;
        for statement in statements {
            let heading = match statement {
                Statement::Compute(id) => describe(graph, *id),
                Statement::Declare(to) => {
                    let (array, shape) = (graph.show(to.array), graph.list(graph.shape(to.array)));
                    format!("{array} = {} [{shape}]", to.fill)
                }
                Statement::Write(write) => {
                    let (array, at) = (graph.show(write.to.array), graph.list(&write.at));
                    format!("{array}[{at}] <- {}", graph.show(write.value))
                }
                Statement::Loop(repeat) => self.loop_heading(repeat.counter, repeat.order),
                Statement::When { condition, .. } => format!("when {}", graph.show(*condition)),
                Statement::Solve { ode, .. } => describe(graph, *ode),
            };
            match statement.body() {
                [] => self.line(&heading),
                body => self.nested(&heading, |this| this.statements(body)),
            }
        }
    }
}
