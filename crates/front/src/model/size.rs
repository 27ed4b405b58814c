//! Symbolic sizes, as affine forms. Two sizes match if their forms are equal.

use std::ops::{Add, Mul, Sub};

use serde::{Deserialize, Serialize};

use super::ExprId;

/// An int that is known as `constant + Σ coefficient × atom`. An atom is an int scalar that is not
/// affine in anything else: a dimension, an int datum, a loop counter, `max(g)`, `N // 2`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

    pub fn atoms(&self) -> impl Iterator<Item = ExprId> + '_ {
        self.terms.iter().map(|term| term.0)
    }
}

// The arithmetic saturates, which the checker's limit on coefficients keeps out of reach.
impl Add<&Size> for Size {
    type Output = Size;

    fn add(mut self, other: &Size) -> Size {
        for &(atom, coefficient) in &other.terms {
            match self.terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.saturating_add(coefficient),
                Err(at) => self.terms.insert(at, (atom, coefficient)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self + other.constant
    }
}

impl Add<i64> for Size {
    type Output = Size;

    fn add(self, other: i64) -> Size {
        Size { constant: self.constant.saturating_add(other), ..self }
    }
}

impl Sub<&Size> for Size {
    type Output = Size;

    fn sub(self, other: &Size) -> Size {
        self.add(&other.clone().mul(-1))
    }
}

impl Mul<i64> for Size {
    type Output = Size;

    fn mul(mut self, factor: i64) -> Size {
        for term in &mut self.terms {
            term.1 = term.1.saturating_mul(factor);
        }
        self.terms.retain(|term| term.1 != 0);
        Size { constant: self.constant.saturating_mul(factor), ..self }
    }
}
