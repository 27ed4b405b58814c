//! A record of what was vectorised, and why the rest was not.

use crate::ir::{Id, Map, Set};
use crate::schedule::{Loop, Statement, writes};

/// Why the iterations of a loop cannot go in step.
#[derive(Clone, Copy)]
pub enum Obstacle {
    Sequential,
    /// Each has its own length of this inner loop or array.
    Ragged(Id),
    /// Each has its own matrix operation or solve.
    Call(Id),
}

#[derive(Default)]
pub struct Vectorisation {
    /// The loops that were offered for tiling.
    loops: Map<(Id, Option<[Id; 2]>), Option<Obstacle>>,
    /// The operations that a sweep does one row at a time.
    pub by_row: Set<Id>,
}

impl Obstacle {
    /// For a statement that the rows cannot take together.
    pub fn at(statement: &Statement) -> Obstacle {
        match *statement {
            Statement::Loop(Loop { counter, .. }) => Obstacle::Ragged(counter),
            Statement::Declare(storage) => Obstacle::Ragged(storage.array),
            Statement::Compute(id) | Statement::Solve { ode: id, .. } => Obstacle::Call(id),
            Statement::Write(_) | Statement::When { .. } => Obstacle::Sequential,
        }
    }
}

impl Vectorisation {
    pub fn note(&mut self, repeat: &Loop, obstacle: Option<Obstacle>) {
        self.loops.insert(key(repeat), obstacle);
    }

    pub fn is_tiled(&self, repeat: &Loop) -> bool {
        matches!(self.loops.get(&key(repeat)), Some(None))
    }

    pub fn obstacle(&self, repeat: &Loop) -> Option<Obstacle> {
        *self.loops.get(&key(repeat))?
    }
}

/// A value's loop and its adjoint's may have one counter, but they write different things.
fn key(repeat: &Loop) -> (Id, Option<[Id; 2]>) {
    (repeat.counter, writes(&repeat.body).next().map(|write| [write.to.array, write.value]))
}
