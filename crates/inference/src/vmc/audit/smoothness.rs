//! Finds the surfaces on which ψ has a kink or a jump, or ends without vanishing.
//!
//! There the Laplacian has a delta function, which no walker meets. It is a sum over coordinates, so
//! the missing energy is a mean over lines on which one coordinate of a walker varies. Each line is
//! searched by refining wherever high differences of |ψ|² stay large. That is smooth across a node,
//! and a line passes by a cusp that lies at a point in two dimensions or more.

use serde::{Deserialize, Serialize};

use super::probe::PsiProbe;
use super::{Defect, STRICT};
use crate::vmc::{BLOCK, Result};

/// The search takes about this many nanoseconds, if that gives a number of lines within `LINES`.
const BUDGET: f64 = 1e8;
const LINES: [usize; 2] = [64, 1024];
/// About how many amplitudes one line takes.
const PER_LINE: f64 = 6.0 * BLOCK as f64;

/// A line reaches at most this many times as far as it takes ψ to change,
const REACH: f64 = 16.0;
/// and ends where log|ψ| has fallen by this much.
const FADED: f64 = 12.0;

const SIXTH_DIFFERENCE: [f64; 7] = [1.0, -6.0, 15.0, -20.0, 15.0, -6.0, 1.0];
/// With the margins of the differences, these fill a block.
const FIRST_CELLS: i64 = BLOCK as i64 - 7;
const ZOOM: i64 = 4;
/// The last cells are about 1e-7 of the line.
const REFINEMENTS: usize = 8;
const MOST_REFINED: usize = 96;
const MOST_CROSSINGS: usize = BLOCK / Crossing::POINTS;
/// The two scales at which the sides of a crossing are compared, in cells and then in the first.
const NEAR: f64 = 8.0;
const FAR: f64 = 32.0;

/// Where ψ vanishes with a power of 1/2 or less, |∇ψ|² has no finite integral. This allows for the
/// error in measuring the power.
const LEAST_POWER: f64 = 0.51;
/// The share that such a root counts for, which optimising is allowed to mend.
const ROOT_SHARE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Singularity {
    Kink,
    Jump,
    /// ψ is zero or not defined on one side, and does not fall to zero on the other.
    Edge,
    /// ψ vanishes no faster than a square root, and the potential does not call for that.
    Root,
}

/// Where one coordinate of a walker crosses such a surface. The walker is within `step` of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crossing {
    pub kind: Singularity,
    pub coordinate: usize,
    step: f64,
}

impl Crossing {
    const POINTS: usize = 12;

    /// What to add to the coordinate, for the values that `breaks` takes.
    pub fn offsets(&self) -> [f64; Self::POINTS] {
        offsets(self.step)
    }

    /// Whether a function with these values has a kink or a jump here too.
    pub fn breaks(&self, values: &[f64]) -> bool {
        let rounding = 1e-9 * values.iter().fold(0.0, |most, value| value.abs().max(most));
        let Gaps { value, slope } = Gaps::of(values, self.step);
        value.max(slope * FAR * self.step) > rounding
    }
}

/// Three points on the left and three on the right, near and then far.
fn offsets(step: f64) -> [f64; Crossing::POINTS] {
    std::array::from_fn(|at| [-1.0, 1.0, -FAR, FAR][at / 3] * (1 + at % 3) as f64 * step)
}

/// How much a function and its slope differ between the two sides of a crossing.
struct Gaps {
    value: f64,
    slope: f64,
}

impl Gaps {
    /// A true gap does not shrink with the scale as curvature does, nor grow as rounding does.
    fn of(values: &[f64], step: f64) -> Gaps {
        let near = Gaps::between(&values[..6], step, step);
        let far = Gaps::between(&values[6..], FAR * step, step);
        let lasting = |near: f64, far: f64| if near > 0.7 * far { near.min(far) } else { 0.0 };
        Gaps { value: lasting(near.value, far.value), slope: lasting(near.slope, far.slope) }
    }

    /// Extends a parabola from each side, and leaves out what an `uncertainty` in the place explains.
    fn between(values: &[f64], spacing: f64, uncertainty: f64) -> Gaps {
        let [left, right] = [(&values[..3], -spacing), (&values[3..], spacing)].map(|(side, h)| {
            let (rise, curve) = (side[1] - side[0], side[2] - 2.0 * side[1] + side[0]);
            [side[0] - rise + curve, (rise - 1.5 * curve) / h, curve / (h * h)]
        });
        let [value, slope, curvature] = [0, 1, 2].map(|order| (right[order] - left[order]).abs());
        Gaps {
            value: (value - slope * uncertainty).max(0.0),
            slope: (slope - curvature * uncertainty).max(0.0),
        }
    }
}

/// Refuses if more than the share `tolerance` of the kinetic energy is missing.
pub fn check(probe: &mut PsiProbe, nanoseconds: f64, tolerance: f64) -> Result<()> {
    let affordable = (BUDGET * (STRICT / tolerance).sqrt() / (PER_LINE * nanoseconds)) as usize;
    let lines = affordable.clamp(LINES[0], LINES[1]).max(probe.coordinates());
    let (mut total, mut worst) = (0.0, None::<Finding>);
    for coordinate in (0..probe.coordinates()).cycle().take(lines) {
        let walker = probe.next_walker()?;
        let Some(mut found) = LineSearch::search(probe, &walker, coordinate)? else { continue };
        // A line may hit a cusp by chance, but its neighbours then miss it.
        for _ in 0..2 {
            let shift = 0.01 * probe.width();
            let beside: Vec<f64> = walker.iter().map(|at| at + shift * probe.normal()).collect();
            let again = LineSearch::search(probe, &beside, coordinate)?;
            found.share = found.share.min(again.map_or(0.0, |again| again.share));
        }
        total += found.share / lines as f64;
        let worst =
            worst.insert(worst.clone().filter(|old| old.share > found.share).unwrap_or(found));
        if total > tolerance {
            return Err(probe.refusal(Defect::NotSmooth(worst.crossing), &worst.walker));
        }
    }
    Ok(())
}

#[derive(Clone)]
struct Finding {
    crossing: Crossing,
    walker: Vec<f64>,
    /// Roughly, the missing energy over the kinetic energy on its line.
    share: f64,
}

struct LineSearch<'p, 'a> {
    probe: &'p mut PsiProbe<'a>,
    walker: &'p [f64],
    coordinate: usize,
}

/// The part of a line that is searched, as offsets from the walker.
struct LineGrid {
    start: f64,
    spacing: f64,
    /// The largest log|ψ| on it.
    peak: f64,
    /// The integral of `density` over it.
    width: f64,
}

impl LineGrid {
    fn density(&self, log_psi: f64) -> f64 {
        libm::exp(2.0 * (log_psi - self.peak))
    }
}

/// The span from one point of a grid to the next, with the larger of the differences at the two.
struct GridCell {
    index: i64,
    roughness: f64,
}

impl LineSearch<'_, '_> {
    /// The worst crossing on the line, with the share of them all.
    fn search(probe: &mut PsiProbe, walker: &[f64], coordinate: usize) -> Result<Option<Finding>> {
        let mut line = LineSearch { probe, walker, coordinate };
        let Some([start, end]) = line.ends()? else { return Ok(None) };
        let spacing = (end - start) / FIRST_CELLS as f64;
        let mut grid = LineGrid { start, spacing, peak: f64::NAN, width: f64::NAN };
        let mut cells = line.rough_cells(&mut grid, (0..FIRST_CELLS).collect())?;
        for _ in 0..REFINEMENTS {
            grid.spacing /= ZOOM as f64;
            let parts = cells.iter().flat_map(|cell| cell.index * ZOOM..(cell.index + 1) * ZOOM);
            cells = line.rough_cells(&mut grid, parts.collect())?;
        }
        line.worst_crossing(&grid, &cells)
    }

    fn log_psi(&mut self, offsets: &[f64]) -> Result<Vec<f64>> {
        let origin = self.walker[self.coordinate];
        self.probe.along(self.walker, &[self.coordinate], offsets, |offset, _| origin + offset)
    }

    /// The scale comes from ψ itself, since the walkers of a periodic system spread without limit.
    fn ends(&mut self) -> Result<Option<[f64; 2]>> {
        let steps: Vec<f64> =
            (-40..23).map(|power| libm::ldexp(self.probe.width(), power)).collect();
        let both_ways = steps.iter().flat_map(|&step| [-step, step]);
        let values = self.log_psi(&Vec::from_iter([0.0].into_iter().chain(both_ways)))?;
        let (here, sides) = (values[0], values[1..].as_chunks::<2>().0);
        let change = |[a, b]: &[f64; 2]| (a - here).abs().max((b - here).abs()).min(1.0);
        let most = sides.iter().map(change).fold(0.0, f64::max);
        if !here.is_finite() || most < 1e-9 {
            return Ok(None);
        }
        let scale = sides.iter().position(|sides| change(sides) >= most / 2.0).unwrap_or(0);
        let within = steps.partition_point(|&step| step < REACH * steps[scale]);
        let reach = |side: usize| {
            let last = sides[..within].iter().rposition(|sides| sides[side] > here - FADED);
            last.map_or(steps[0], |last| 2.0 * steps[last])
        };
        Ok(Some([-reach(0), reach(1)]))
    }

    /// Those of the cells, in order, that could hold a kink which matters. The first call measures
    /// the grid's peak and width.
    fn rough_cells(&mut self, grid: &mut LineGrid, cells: Vec<i64>) -> Result<Vec<GridCell>> {
        let runs = || cells.chunk_by(|a, b| a + 1 == *b);
        let points = runs().flat_map(|run| run[0] - 3..=run[run.len() - 1] + 4);
        let offsets: Vec<f64> = points.map(|at| grid.start + at as f64 * grid.spacing).collect();
        let values = self.log_psi(&offsets)?;
        if grid.peak.is_nan() {
            grid.peak = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            grid.width = grid.spacing * values.iter().map(|&at| grid.density(at)).sum::<f64>();
        }
        let densities: Vec<f64> = values.iter().map(|&value| grid.density(value)).collect();
        let difference = |around: &[f64]| {
            SIXTH_DIFFERENCE.iter().zip(around).map(|(a, b)| a * b).sum::<f64>().abs()
        };
        let (mut rough, mut rest) = (Vec::new(), &densities[..]);
        for run in runs() {
            let own = rest.split_off(..run.len() + 7).expect("each run has its margins");
            rough.extend(run.iter().zip(own.windows(8)).map(|(&index, around)| GridCell {
                index,
                roughness: difference(around).max(difference(&around[1..])),
            }));
        }
        // A kink leaves a difference of at least its change of slope times the spacing.
        rough.retain(|cell| cell.roughness > 2.0 * STRICT * grid.spacing / grid.width);
        rough.sort_by(|a, b| b.roughness.total_cmp(&a.roughness));
        rough.truncate(MOST_REFINED);
        rough.sort_by_key(|cell| cell.index);
        Ok(rough)
    }

    /// A potential that goes as 1 / x² may cancel the kinetic energy, as in Calogero's model.
    fn is_root(&mut self, place: f64, values: &[f64], step: f64) -> Result<bool> {
        for (side, distance) in [(&values[6..9], -FAR * step), (&values[9..], FAR * step)] {
            let power = (side[2] - side[0]) / libm::log(3.0);
            if (0.05..LEAST_POWER).contains(&power) {
                let mut walker = self.walker.to_vec();
                walker[self.coordinate] += place + distance;
                return Ok(self.probe.local_energy(&walker)?.abs() * distance * distance > 1e-3);
            }
        }
        Ok(false)
    }

    fn worst_crossing(&mut self, grid: &LineGrid, cells: &[GridCell]) -> Result<Option<Finding>> {
        let by_roughness = |a: &&GridCell, b: &&GridCell| b.roughness.total_cmp(&a.roughness);
        let runs = cells.chunk_by(|a, b| b.index - a.index < NEAR as i64);
        let mut peaks: Vec<&GridCell> =
            runs.filter_map(|run| run.iter().min_by(by_roughness)).collect();
        peaks.sort_by(by_roughness);
        let middle = |cell: &&GridCell| grid.start + (cell.index as f64 + 0.5) * grid.spacing;
        let places: Vec<f64> = peaks.iter().take(MOST_CROSSINGS).map(middle).collect();
        let step = NEAR * grid.spacing;
        let around = places.iter().flat_map(|place| offsets(step).map(|offset| place + offset));
        let values = self.log_psi(&Vec::from_iter(around))?;

        let mut found = Vec::new();
        for (&place, values) in places.iter().zip(values.chunks(Crossing::POINTS)) {
            if let Some(verdict) = classify(grid, values, step) {
                found.push((place, verdict));
            } else if self.is_root(place, values, step)? {
                found.push((place, (Singularity::Root, ROOT_SHARE)));
            }
        }
        let worst = found.iter().max_by(|(_, (_, a)), (_, (_, b))| a.total_cmp(b));
        Ok(worst.map(|&(place, (kind, _))| {
            let mut walker = self.walker.to_vec();
            walker[self.coordinate] += place;
            let share = found.iter().map(|(_, (_, share))| share).sum();
            let crossing = Crossing { kind, coordinate: self.coordinate, step };
            Finding { crossing, walker, share }
        }))
    }
}

/// What log|ψ| does between its values at the `offsets`, and the share of the energy that this hides.
fn classify(grid: &LineGrid, values: &[f64], step: f64) -> Option<(Singularity, f64)> {
    let (left, right) = (&values[..3], &values[3..6]);
    let is_outside = |side: &[f64]| !side[0].is_finite();
    let vanishes = |side: &[f64]| is_outside(side) || side[2] - side[0] > 0.1;
    let density = grid.density(left[0].max(right[0]));
    if vanishes(left) && vanishes(right) {
        return None;
    }
    if is_outside(left) || is_outside(right) {
        return Some((Singularity::Edge, density));
    }
    let Gaps { value, slope } = Gaps::of(values, step);
    let (jump, kink) = (density * value.min(1.0), density * slope * grid.width / 2.0);
    let kind = if value > slope * FAR * step { Singularity::Jump } else { Singularity::Kink };
    (jump + kink > 0.0).then_some((kind, jump + kink))
}
