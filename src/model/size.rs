//! Sizes, compared by name.

use super::ExprId;

/// An int that is known as `constant + Σ coefficient × atom`. An atom is an int scalar that is not
/// affine in anything else: a dimension, an int datum, a loop counter, `max(g)`, `N // 2`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Size {
    pub constant: i64,
    /// Sorted by atom, with no zero coefficient.
    pub terms: Vec<(ExprId, i64)>,
}

impl Size {
    pub fn constant(constant: i64) -> Self {
        Self { constant, terms: Vec::new() }
    }

    pub fn atom(atom: ExprId) -> Self {
        Self { constant: 0, terms: vec![(atom, 1)] }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn as_atom(&self) -> Option<ExprId> {
        match self.terms[..] {
            [(atom, 1)] if self.constant == 0 => Some(atom),
            _ => None,
        }
    }
}
