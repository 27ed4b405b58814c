//! Searches along each coordinate for a mode of |ψ|² that no walker has reached.

use serde::{Deserialize, Serialize};

use super::probe::PsiProbe;
use crate::vmc::{BLOCK, Result};

/// How far to look on either side, in lengths of the range that the walkers cover.
const REACH: f64 = 16.0;
const POINTS: usize = 4 * BLOCK;
/// The lines through this many walkers must all show it.
const WITNESSES: usize = 3;
/// A smaller share of |ψ|² is passed over, and so is one that fewer walkers than this should be in.
const LEAST_SHARE: f64 = 1e-3;
const LEAST_WALKERS: f64 = 20.0;
/// Peaks of log|ψ| that differ by less may be equal, but for where the points fall.
const SAME_HEIGHT: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnvisitedMode {
    /// From 0.
    pub coordinate: usize,
    /// The value of that coordinate at which |ψ|² peaks there.
    pub peak: f64,
    pub share: f64,
}

/// `walkers` are all of the run's.
pub fn search(probe: &mut PsiProbe, walkers: &[&[f64]]) -> Result<Option<UnvisitedMode>> {
    let least = LEAST_SHARE.max(LEAST_WALKERS / walkers.len() as f64);
    for coordinate in 0..probe.coordinates() {
        let values = walkers.iter().map(|walker| walker[coordinate]);
        let range = [values.clone().fold(f64::MAX, f64::min), values.fold(f64::MIN, f64::max)];
        for witness in 1..=WITNESSES {
            match beyond(probe, coordinate, range)?.filter(|found| found.share > least) {
                None => break,
                found if witness == WITNESSES => return Ok(found),
                Some(_) => {}
            }
        }
    }
    Ok(None)
}

fn beyond(
    probe: &mut PsiProbe,
    coordinate: usize,
    [low, high]: [f64; 2],
) -> Result<Option<UnvisitedMode>> {
    let (walker, start) = (probe.next_walker()?, low - REACH * (high - low));
    let spacing = (2.0 * REACH + 1.0) * (high - low) / POINTS as f64;
    let places: Vec<f64> = (0..POINTS).map(|at| start + at as f64 * spacing).collect();
    let values = probe.along(&walker, &[coordinate], &places, |place, _| place)?;
    let highest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let density = |log_psi: f64| libm::exp(2.0 * (log_psi - highest));
    // With the margin, a well that is narrower than the spacing still counts as the walkers' own.
    let covered = low - spacing..=high + spacing;
    let outside = places.iter().zip(&values).filter(|(place, _)| !covered.contains(place));
    let inside = places.iter().zip(&values).filter(|(place, _)| covered.contains(place));
    let ends = [&values[..POINTS / 8], &values[POINTS - POINTS / 8..]];
    let comes_near = |value: &f64| *value > highest - SAME_HEIGHT;
    // A periodic ψ has only copies of what the walkers cover, however far out.
    if inside.map(|(_, value)| value).any(comes_near)
        && ends.iter().all(|end| end.iter().any(comes_near))
    {
        return Ok(None);
    }
    let share = outside.clone().map(|(_, &value)| density(value)).sum::<f64>()
        / values.iter().map(|&value| density(value)).sum::<f64>();
    let peak = outside.max_by(|a, b| a.1.total_cmp(b.1));
    Ok(peak.map(|(&peak, _)| UnvisitedMode { coordinate, peak, share }))
}
