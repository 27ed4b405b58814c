//! One array out of the statements that each concern some of its elements.

use super::{Enclosing, ExprId, LoopId, Size};

/// A flat, row-major array of reals, in which each element is the sum of what is placed there.
#[derive(Clone, Debug)]
pub struct Scatter {
    pub shape: Vec<Size>,
    pub parts: Vec<Placed>,
}

/// Puts each element of `value` where the matching element of `subject` comes from.
#[derive(Clone, Debug)]
pub struct Placed {
    pub within: Vec<Enclosing>,
    /// Its shape begins that of `subject`. Along any further axes it goes to the first element.
    pub value: ExprId,
    /// Whether to place a 1 instead.
    pub counts: bool,
    /// `base`, or subscripts of it.
    pub subject: ExprId,
    /// It fills the last axes of the array.
    pub base: ExprId,
    /// One for each earlier axis, and each ends where its axis does.
    pub loops: Vec<LoopId>,
}
