//! A smooth, monotone reparameterisation of one coordinate that removes its skew.
//!
//! The logarithm of a scale that may be near zero has a long tail on one side and a steep wall on
//! the other, and no one step size suits both. The sampler moves in an unskewed coordinate `y`:
//!
//! ```text
//! x = centre + y + asymmetry * sqrt(width^2 + y^2)
//! ```
//!
//! Far from the centre this is linear, so a tail stays as light or as heavy as it was.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkewTransform {
    pub coordinate: usize,
    pub centre: f64,
    pub width: f64,
    /// Between -1 and 1, with the sign of the long tail.
    pub asymmetry: f64,
}

/// One coordinate of a point, in terms of `y`.
pub struct Unskewed {
    pub position: f64,
    /// Of the log density in `y`, the log Jacobian included.
    pub gradient: f64,
    pub jacobian: f64,
}

impl SkewTransform {
    #[inline(always)]
    pub fn apply(&self, unskewed: f64) -> f64 {
        self.centre
            + unskewed
            + self.asymmetry * (self.width * self.width + unskewed * unskewed).sqrt()
    }

    #[inline(always)]
    pub fn unskew(&self, position: f64, gradient: f64) -> Unskewed {
        let (offset, square) = (position - self.centre, self.width * self.width);
        let squeeze = 1.0 - self.asymmetry * self.asymmetry;
        let root = (offset * offset + square * squeeze).sqrt();
        // This is the square root in `apply`.
        let radius = (root - self.asymmetry * offset) * squeeze.recip();
        let jacobian = root / radius;
        Unskewed {
            position: (offset - self.asymmetry * root) * squeeze.recip(),
            gradient: gradient * jacobian + self.asymmetry * square / (radius * radius * root),
            jacobian,
        }
    }
}
