//! Finds poles, where ψ grows as 1 / r does, by hill climbing. The Laplacian has a delta function
//! there, which neither a walker nor a line search meets.

use super::Defect;
use super::probe::PsiProbe;
use crate::vmc::{BLOCK, Result};

const CLIMBS: usize = 4;
/// A stage shortens the steps about 3,500 times. The first finds a peak, and the others measure it.
const STEPS_A_STAGE: i32 = 16;
const SHORTENING: f64 = 0.6;
/// The powers of 1 / r that count. A ψ that only rises with distance gains far less in the last stage.
const POWERS: std::ops::Range<f64> = 0.6..6.0;

pub fn check(probe: &mut PsiProbe) -> Result<()> {
    let expected = -f64::from(STEPS_A_STAGE) * libm::log(SHORTENING);
    for _ in 0..CLIMBS {
        let mut climb = Climb { walker: probe.next_walker()?, step: probe.width() };
        let heights = [climb.stage(probe)?, climb.stage(probe)?, climb.stage(probe)?];
        if heights.windows(2).all(|pair| POWERS.contains(&((pair[1] - pair[0]) / expected))) {
            return Err(probe.refusal(Defect::Pole, &climb.walker));
        }
    }
    Ok(())
}

/// Goes to the highest of some random points nearby, with ever shorter steps.
struct Climb {
    walker: Vec<f64>,
    step: f64,
}

impl Climb {
    /// Gives log|ψ| where it ends.
    fn stage(&mut self, probe: &mut PsiProbe) -> Result<f64> {
        let all = Vec::from_iter(0..self.walker.len());
        let (numbers, mut height) = (Vec::from_iter((0..BLOCK).map(|at| at as f64)), f64::NAN);
        for _ in 0..STEPS_A_STAGE {
            let mut points = vec![self.walker.clone(); BLOCK];
            points[1..].iter_mut().flatten().for_each(|at| *at += self.step * probe.normal());
            let values =
                probe.along(&self.walker, &all, &numbers, |at, k| points[at as usize][k])?;
            let best =
                (1..BLOCK).fold(0, |best, at| if values[at] > values[best] { at } else { best });
            (self.walker, height) = (points.swap_remove(best), values[best]);
            self.step *= SHORTENING;
        }
        Ok(height)
    }
}
