//! The test of antisymmetry, from |ψ| alone. Exchanging two particles must leave |ψ| the same, and
//! a path from one arrangement to the other must cross an odd number of nodes.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::Defect;
use super::probe::PsiProbe;
use crate::vmc::Result;
use crate::vmc::reconfiguration::dot;

/// A path may pass two nodes too close to tell apart, so more walkers are tried until one answer
/// leads by this many.
const LEAD: i32 = 7;
const MOST_VOTERS: usize = 64;
/// How much log|ψ| may change by rounding, which a determinant magnifies.
const ROUNDING: f64 = 1e-5;

const FIRST_POINTS: usize = 120;
/// Within half a spacing of a node, log|ψ| has a second difference of ln 3 or more, times its order.
const LEAST_SECOND_DIFFERENCE: f64 = 0.3;
const REFINEMENTS: usize = 5;
const ZOOM: i32 = 8;

/// One of a particle's coordinates.
#[derive(Clone, Copy, Debug)]
pub struct Coordinate {
    /// Its place in a walker.
    pub place: usize,
    /// Particles trade the sums of their coordinates and these. It is not 0 where a coordinate is a
    /// displacement from a site.
    pub origin: f64,
}

/// Each particle's coordinates.
pub type ParticleGroup = Vec<Vec<Coordinate>>;

#[derive(Clone, Debug, Default)]
pub struct Fermions {
    /// ψ changes sign under any exchange within one of these.
    pub groups: Vec<ParticleGroup>,
    /// The sets of electrons in each array of them. A set splits into two such groups, by spin.
    pub electrons: Vec<Vec<ParticleGroup>>,
}

/// What the exchange of two particles does to ψ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exchange {
    ChangesSign,
    KeepsSign,
    ChangesSize,
}

/// Exchanges with one particle generate all the others, so each is tested against its group's first.
pub fn check(probe: &mut PsiProbe, fermions: &Fermions) -> Result<()> {
    for (group, particles) in fermions.groups.iter().enumerate() {
        for other in 1..particles.len() {
            let found = exchange(probe, &particles[0], &particles[other])?;
            if found != Exchange::ChangesSign {
                let defect = Defect::NotAntisymmetric { group, pair: [0, other], found };
                return Err(probe.refusal(defect, &[]));
            }
        }
    }
    let arrays = fermions.electrons.iter().enumerate();
    let sets = arrays.flat_map(|(array, sets)| sets.iter().map(move |set| (array, set)));
    for (array, electrons) in sets.filter(|(_, set)| set.len() > 2) {
        let mut first_of_spin = vec![0];
        'electrons: for next in 1..electrons.len() {
            for &first in &first_of_spin {
                if exchange(probe, &electrons[first], &electrons[next])? == Exchange::ChangesSign {
                    continue 'electrons;
                }
            }
            first_of_spin.push(next);
            if let Ok(electrons) = first_of_spin[..].try_into() {
                return Err(probe.refusal(Defect::ThirdSpin { array, electrons }, &[]));
            }
        }
    }
    Ok(())
}

/// Where ψ is zero on a stretch of every path, as around a hard core, its sign is free to change.
fn exchange(probe: &mut PsiProbe, a: &[Coordinate], b: &[Coordinate]) -> Result<Exchange> {
    let (mut lead, mut resized) = (0_i32, 0);
    for _ in 0..MOST_VOTERS {
        let path = Path::new(probe, a, b)?;
        let ends = path.log_psi(probe, &[0.0, PI])?;
        resized += i32::from(ends[0].is_finite() && (ends[0] - ends[1]).abs() > ROUNDING);
        if resized > LEAD / 2 {
            return Ok(Exchange::ChangesSize);
        }
        if lead.abs() < LEAD {
            lead +=
                path.sign_changes(probe)?.map_or(0, |count| if count % 2 == 1 { 1 } else { -1 });
        } else if resized == 0 || lead < 0 {
            break;
        }
    }
    Ok(if lead < 0 { Exchange::KeepsSign } else { Exchange::ChangesSign })
}

/// Two particles of a walker turn about their midpoint, and have traded places at an angle of π. In
/// one dimension they pass through each other.
struct Path {
    walker: Vec<f64>,
    /// The coordinates of the one and then of the other.
    moving: Vec<usize>,
    /// From the midpoint to the first particle, at angles of 0 and π / 2.
    axes: [Vec<f64>; 2],
}

impl Path {
    fn new(probe: &mut PsiProbe, a: &[Coordinate], b: &[Coordinate]) -> Result<Path> {
        let walker = probe.next_walker()?;
        let moving = a.iter().chain(b).map(|coordinate| coordinate.place).collect();
        let at = |coordinate: &Coordinate| walker[coordinate.place] + coordinate.origin;
        let half: Vec<f64> = a.iter().zip(b).map(|(a, b)| (at(a) - at(b)) / 2.0).collect();
        let mut across: Vec<f64> = half.iter().map(|_| probe.normal()).collect();
        let overlap = dot(&across, &half) / dot(&half, &half);
        across.iter_mut().zip(&half).for_each(|(across, half)| *across -= overlap * half);
        let scale = (dot(&half, &half) / dot(&across, &across)).sqrt();
        let across = across.iter().map(|x| if half.len() > 1 { x * scale } else { 0.0 }).collect();
        Ok(Path { walker, moving, axes: [half, across] })
    }

    fn log_psi(&self, probe: &mut PsiProbe, angles: &[f64]) -> Result<Vec<f64>> {
        let [half, across] = &self.axes;
        probe.along(&self.walker, &self.moving, angles, |angle, k| {
            let ((sin, cos), axis) = (libm::sincos(angle), k % half.len());
            let moved = (cos - 1.0) * half[axis] + sin * across[axis];
            self.walker[self.moving[k]] + if k < half.len() { moved } else { -moved }
        })
    }

    /// `None` if it leaves the region where ψ is not zero.
    fn sign_changes(&self, probe: &mut PsiProbe) -> Result<Option<usize>> {
        let spacing = PI / FIRST_POINTS as f64;
        // No point, however refined, falls where two particles on a line meet.
        let angles: Vec<f64> =
            (0..FIRST_POINTS + 6).map(|at| (at as f64 - 8.0 / 3.0) * spacing).collect();
        let values = self.log_psi(probe, &angles)?;
        if !values.iter().all(|value| value.is_finite()) {
            return Ok(None);
        }
        let mut count = 0;
        for (around, &angle) in second_differences(&values).windows(3).zip(&angles[2..]) {
            if around[1] > LEAST_SECOND_DIFFERENCE
                && around[1] > around[0]
                && around[1] >= around[2]
            {
                let Some((angle, order)) = self.node_near(probe, angle, spacing)? else {
                    return Ok(None);
                };
                // Any order but an even one allows a change of sign, as the |x|^λ of Calogero's model does.
                let is_even = order < 0.25 || (order - 2.0 * (order / 2.0).round()).abs() < 0.01;
                count += usize::from(!is_even && (0.0..PI).contains(&angle));
            }
        }
        Ok(Some(count))
    }

    /// The angle at which log|ψ| curves most, and the power with which ψ vanishes there, if any.
    fn node_near(
        &self,
        probe: &mut PsiProbe,
        mut angle: f64,
        mut spacing: f64,
    ) -> Result<Option<(f64, f64)>> {
        for _ in 0..REFINEMENTS {
            spacing /= f64::from(ZOOM);
            let angles: Vec<f64> =
                (-ZOOM - 1..=ZOOM + 1).map(|at| angle + f64::from(at) * spacing).collect();
            let differences = second_differences(&self.log_psi(probe, &angles)?);
            let sharpest = differences.iter().zip(&angles[1..]).max_by(|a, b| a.0.total_cmp(b.0));
            match sharpest.filter(|_| differences.iter().all(|one| one.is_finite())) {
                Some((&largest, _)) if largest < LEAST_SECOND_DIFFERENCE => {
                    return Ok(Some((angle, 0.0)));
                }
                Some((_, &at)) => angle = at,
                // Rounding may leave nothing of ψ this near a node of a high order.
                None => {
                    spacing *= f64::from(ZOOM);
                    break;
                }
            }
        }
        let offsets = [-16.0, 16.0, -64.0, 64.0].map(|cells| angle + cells * spacing);
        let values = self.log_psi(probe, &offsets)?;
        let order = (values[2] + values[3] - values[0] - values[1]) / (2.0 * libm::log(4.0));
        Ok(order.is_finite().then_some((angle, order)))
    }
}

/// One at each point but the first and the last.
fn second_differences(values: &[f64]) -> Vec<f64> {
    values.windows(3).map(|three| three[0] - 2.0 * three[1] + three[2]).collect()
}
