//! Puts the graph in order: which node is computed in which loop, and which loops are one loop.
//!
//! Each node goes in the outermost loop that binds all of its variables. Parts that run over the
//! same extent, and do not wait for one another, share a loop: that is what makes a likelihood's
//! value and gradient one pass over the rows. Every back end starts from the result.

mod fission;
mod locality;
mod order;
mod passes;
mod print;
mod ready;
mod workload;

pub use locality::localise;
pub use order::schedule;
pub use passes::{OuterWrites, Pass, Step, outer_writes, passes, split_into_steps};
pub use print::print;
pub use workload::{Workload, measure};

use crate::ir::{Fill, Graph, Id, Node};

/// When a program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Once, on the data.
    Load,
    /// At each position.
    Evaluation,
}

impl Phase {
    /// Whether the program is handed a node, rather than computing it.
    pub fn is_given(self, graph: &Graph, id: Id) -> bool {
        matches!(graph[id], Node::Input { .. } | Node::Literal(..))
            || (self == Phase::Evaluation && graph.is_known_at_load(id))
    }
}

#[derive(Clone, Debug)]
pub enum Statement {
    /// Any node that has no parts or body of its own.
    Compute(Id),
    Declare(Storage),
    Write(Write),
    Loop(Loop),
    When {
        condition: Id,
        body: Vec<Statement>,
    },
    /// The body computes the slope, as often as the solver asks.
    Solve {
        ode: Id,
        body: Vec<Statement>,
    },
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub counter: Id,
    pub order: Order,
    pub body: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The iterations are independent.
    Any,
    Forward,
    Backward,
}

/// An array or scalar that is being filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage {
    /// A `Collect`, or the past of a recurrence's track.
    pub array: Id,
    /// The `Collect` again, or the recurrence.
    pub owner: Id,
    pub fill: Fill,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub to: Storage,
    pub at: Vec<Id>,
    pub value: Id,
}

impl Statement {
    pub fn body(&self) -> &[Statement] {
        match self {
            Statement::Loop(Loop { body, .. })
            | Statement::When { body, .. }
            | Statement::Solve { body, .. } => body,
            _ => &[],
        }
    }

    /// This statement, and then all those within it.
    pub fn walk(&self) -> impl Iterator<Item = &Statement> {
        walk(std::slice::from_ref(self))
    }

    /// The array and the indices, if this reads an element.
    pub fn as_load<'g>(&self, graph: &'g Graph) -> Option<(Id, &'g [Id])> {
        let &Statement::Compute(id) = self else { return None };
        if let Node::Load(array, at) = &graph[id] { Some((*array, at)) } else { None }
    }

    /// The nodes that this statement reads, leaving aside its body.
    pub fn reads(&self, graph: &Graph) -> Vec<Id> {
        match self {
            Statement::Compute(id) => match graph[*id] {
                Node::History(recurrence, track) => vec![past_of(graph, recurrence, track)],
                _ => graph.operands(*id).to_vec(),
            },
            Statement::Declare(storage) => graph.shape(storage.array).to_vec(),
            Statement::Write(write) => [&write.at[..], &[write.value]].concat(),
            Statement::Loop(repeat) => vec![graph.extent(repeat.counter)],
            Statement::When { condition, .. } => vec![*condition],
            Statement::Solve { ode, .. } => graph.operands(*ode).to_vec(),
        }
    }
}

/// Every statement in `body`, however deep, each before its own body.
pub fn walk(body: &[Statement]) -> impl Iterator<Item = &Statement> {
    let mut stack: Vec<&Statement> = body.iter().rev().collect();
    std::iter::from_fn(move || {
        let statement = stack.pop()?;
        stack.extend(statement.body().iter().rev());
        Some(statement)
    })
}

/// Every write in `body`, however deep.
pub fn writes(body: &[Statement]) -> impl Iterator<Item = &Write> {
    walk(body).filter_map(|statement| match statement {
        Statement::Write(write) => Some(write),
        _ => None,
    })
}

/// The storage that a `History` is another name for.
pub fn past_of(graph: &Graph, recurrence: Id, track: usize) -> Id {
    graph.recurrence(recurrence).tracks[track].past
}
