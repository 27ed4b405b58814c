//! What a program leaves for its caller, by name.

use forge_runtime::execute::Slot;
use serde::{Deserialize, Serialize};

/// `T` is a node of the graph, or once that is compiled, the slot of the frame that holds a scalar
/// itself or an array's address.
#[derive(Serialize, Deserialize)]
pub enum Results<T = Slot> {
    /// All of the program's work is done at load.
    None,
    Gradient(Gradient<T>),
    Values(Values<T>),
    /// The reals that a `Quantity` lists. Each row has a column for each walker.
    Batch(T),
}

#[derive(Serialize, Deserialize)]
pub struct Gradient<T = Slot> {
    /// A real: how many elements fail the model's checks.
    pub check_failures: T,
    pub log_density: T,
    /// As long as the position.
    pub gradient: T,
    /// A real that is 0 if the fast path's assumptions held. The fallback makes none.
    pub guard_failures: T,
}

#[derive(Serialize, Deserialize)]
pub struct Values<T = Slot> {
    /// A real: how many elements fail the model's checks.
    pub check_failures: T,
    /// In the order in which they were asked for.
    pub values: Vec<T>,
}

impl<T: Copy> Results<T> {
    pub(super) fn map<U>(&self, mut f: impl FnMut(T) -> U) -> Results<U> {
        match self {
            Results::None => Results::None,
            Results::Gradient(of) => Results::Gradient(Gradient {
                check_failures: f(of.check_failures),
                log_density: f(of.log_density),
                gradient: f(of.gradient),
                guard_failures: f(of.guard_failures),
            }),
            Results::Values(of) => Results::Values(Values {
                check_failures: f(of.check_failures),
                values: of.values.iter().copied().map(f).collect(),
            }),
            Results::Batch(matrix) => Results::Batch(f(*matrix)),
        }
    }

    pub(super) fn to_vec(&self) -> Vec<T> {
        let mut all = Vec::new();
        self.map(|result| all.push(result));
        all
    }
}
