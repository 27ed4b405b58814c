//! An adaptive solver for ordinary differential equations whose slope may jump.
//!
//! The solver returns to its caller for each slope, so generated code can inline the equations.
//! Beside the slope, the caller gives its event functions or *switches*, such as its comparisons.
//! No step spans a change in one, so each step sees smooth equations.

mod dormand_prince;
mod events;
mod quad;
mod solver;
mod switches;
#[cfg(test)]
mod tests;
mod tolerance;

pub use solver::Solver;
pub use switches::{Role, SWITCH_WORDS, SwitchKind};

#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// The states, and then a copy of that size for their sensitivity to each input, if any.
    pub start: &'a [f64],
    /// How many of the components are states.
    pub states: usize,
    pub start_time: f64,
    pub times: &'a [f64],
    /// Each component's estimated error in each step is kept within `atol + rtol * |y|`.
    pub rtol: f64,
    /// With 0, each component is held to its own scale, as far as rounding allows.
    pub atol: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// `point` holds a [`Query`] and then the components. Call again with the [`Answer`].
    Evaluate,
    /// `out` holds a row for each time.
    Done,
    /// `out` is all NaN.
    Failed,
}

/// The places of the words that come before the components in a point.
#[derive(Clone, Copy, Debug)]
pub enum Query {
    Time,
    /// Whether `Answer::rounding` is wanted, as 0 or 1.
    Rounding,
    /// The switch for which `Answer::gradient` is wanted, or -1.
    Gradient,
    /// A switch that the slope must take to be on the side `HeldSide`, or -1.
    Held,
    HeldSide,
}

impl Query {
    pub const WORDS: usize = Query::HeldSide as usize + 1;
}

/// What the equations give at a point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answer<'a> {
    pub slope: &'a [f64],
    /// The value, side and kind of each switch. One comes after those that its value depends on.
    pub switches: &'a [f64],
    /// A bound on the rounding error in each component of the slope.
    pub rounding: &'a [f64],
    /// The derivatives of a switch's value in the time, each state and each input.
    pub gradient: &'a [f64],
}

/// Asks for the slope and the switches alone. Gives the room for the components.
#[inline(always)]
fn ask_at(point: &mut [f64], time: f64) -> &mut [f64] {
    let (query, components) = point.split_at_mut(Query::WORDS);
    query.copy_from_slice(&[time, 0.0, -1.0, -1.0, 0.0]);
    components
}
