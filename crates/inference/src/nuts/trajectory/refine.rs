//! Halves a leapfrog step whose energy error is too large, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and
//! Liu 2025). A step that needs no halving costs no further gradient.
//!
//! The step is taken again in 2, 4, 8, … parts, until the energy stays within a tolerance. For that to be
//! reversible, the same number of parts must be the first to do on the way back. So each coarser way is
//! tried backward, and if one does, the trajectory ends without this step.

use std::mem::swap;

use super::Trajectory;
use crate::nuts::metric::Metric;

/// The range of the energy within one step.
pub const TOLERANCE: f64 = 2.0;

/// So many halvings are accepted whatever their error, which lets a chain cross a jump in the density.
const MOST_HALVINGS: u32 = 8;

/// An energy that is still not finite after so many has met an edge of the density.
const MOST_AT_AN_EDGE: u32 = 4;

/// One way of taking the current step.
#[derive(Clone, Copy)]
pub struct Attempt {
    halvings: u32,
    parts_left: u32,
    /// Of the energy so far.
    range: [f64; 2],
    is_backward: bool,
}

pub enum Refinement {
    UnderWay,
    /// The head has taken the step, and has this energy.
    Taken(f64),
    Irreversible,
}

impl Attempt {
    fn new(halvings: u32, energy: f64, is_backward: bool) -> Attempt {
        Attempt { halvings, parts_left: 1 << halvings, range: [energy; 2], is_backward }
    }
}

impl Trajectory {
    /// Takes in the energy after one part of the step.
    #[cold]
    pub(super) fn refine(&mut self, energy: f64, metric: &Metric) -> Refinement {
        let attempt = self.attempt.take().unwrap_or(Attempt::new(0, self.origin.energy, false));
        let Attempt { halvings, parts_left, range: [lowest, highest], is_backward } = attempt;
        let range = [lowest.min(energy), highest.max(energy)];
        let holds =
            energy.is_finite() && (range[1] - range[0] <= TOLERANCE || halvings == MOST_HALVINGS);
        let is_at_edge = !energy.is_finite() && halvings >= MOST_AT_AN_EDGE;
        if holds && parts_left > 1 {
            self.attempt = Some(Attempt { parts_left: parts_left - 1, range, ..attempt });
            self.begin_part(metric);
            return Refinement::UnderWay;
        }
        let (halvings, is_backward) = match (is_backward, holds) {
            (true, _) if holds || is_at_edge => return Refinement::Irreversible,
            (true, _) if halvings == 0 => {
                self.head.copy_from(&self.origin);
                return Refinement::Taken(self.origin.energy);
            }
            (true, _) => (halvings - 1, true),
            (false, _) if is_at_edge || (holds && halvings == 0) => {
                return Refinement::Taken(energy);
            }
            (false, false) => (halvings + 1, false),
            (false, true) => {
                self.head.energy = energy;
                swap(&mut self.head, &mut self.origin);
                (halvings - 1, true)
            }
        };
        self.head.copy_from(&self.origin);
        self.attempt = Some(Attempt::new(halvings, self.origin.energy, is_backward));
        self.part = if is_backward { -self.step } else { self.step } / f64::from(1 << halvings);
        self.begin_part(metric);
        Refinement::UnderWay
    }
}
