//! How large an error each component may take in a step.
//!
//! Without an absolute tolerance the error is relative to the component's present size, so units do
//! not matter and a long decay keeps its digits. That cannot be met in two cases: where the slope is
//! lost in its own rounding, and where a component leaves zero or arrives there.

use super::Problem;
use super::dormand_prince::{Component, Components};
use super::quad::{LANES, Quad};

/// Keeps the arithmetic clear of subnormal numbers.
const TINY: f64 = 1e-290;
/// A component has died away once it is this share of its peak.
const DIED_AWAY: f64 = 1e-9;
/// A step that follows a decay changes it by more than this share. One held back by stiffness may not.
const TAIL_CHANGE: f64 = 0.005;
/// A component that rises from zero like a high power of the time will dwarf these errors: a share
/// of the largest of its kind, and one for when all are zero.
const ONSET_SHARE: f64 = 1e-24;
const ONSET_ERROR: f64 = 1e-50;
const ONSET_POWER: f64 = 3.0;
/// Those errors are left out of a tolerance that is this many times larger.
const DWARFS_ONSET: f64 = 1e3;

#[derive(Clone, Debug, Default)]
pub struct Tolerance {
    rtol: f64,
    atol: f64,
    states: usize,
    began_at_zero: Vec<bool>,
    scales: Vec<Scales>,
    /// The largest of all the peaks.
    summit: f64,
}

/// Those of four components.
#[derive(Clone, Copy, Debug, Default)]
struct Scales {
    /// The largest size so far.
    peak: Quad,
    /// The rounding error in the slope, as last reported.
    rounding: Quad,
    /// The error in the step at hand, as a multiple of the tolerance that a large component has.
    ratio: Quad,
}

#[derive(Clone, Copy, Debug)]
pub struct StepInfo {
    pub length: f64,
    /// The time from the start, or the last event, to the end of the step.
    pub age: f64,
    /// Whether shortening it further could not reduce the error of a component that is near zero.
    pub is_least: bool,
    /// Whether the time has too few digits for a shorter one.
    pub is_finest: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct StepError {
    /// The worst error as a multiple of its tolerance: infinite if anything is not finite.
    pub ratio: f64,
    /// Whether that is in a component so far decayed that an absolute tolerance would ignore it.
    pub is_in_tail: bool,
}

impl Tolerance {
    pub fn reset(&mut self, problem: &Problem, components: &Components) {
        (self.rtol, self.atol, self.states) = (problem.rtol, problem.atol, problem.states);
        self.began_at_zero.clear();
        self.began_at_zero.extend(problem.start.iter().map(|&y| y == 0.0));
        self.scales.clear();
        self.scales.resize(components.blocks().len(), Scales::default());
        self.note_sizes(components);
    }

    pub fn follows_scale(&self) -> bool {
        self.atol == 0.0
    }

    pub fn note_rounding(&mut self, rounding: &[f64]) {
        for (scales, bounds) in self.scales.iter_mut().zip(rounding.chunks(LANES)) {
            scales.rounding = Quad::read(bounds, 0).map(|x| if x.is_finite() { x } else { 0.0 });
        }
    }

    #[inline(always)]
    pub fn note_sizes(&mut self, components: &Components) {
        let mut summit = Quad::default();
        for (scales, block) in self.scales.iter_mut().zip(components.blocks()) {
            scales.peak = scales.peak.max(block.start.abs());
            summit = summit.max(scales.peak);
        }
        self.summit = summit.largest();
    }

    fn peak(&self, component: usize) -> f64 {
        self.scales[component / LANES].peak.0[component % LANES]
    }

    fn rounding(&self, component: usize) -> f64 {
        self.scales[component / LANES].rounding.0[component % LANES]
    }

    pub fn at_size(&self, size: f64) -> f64 {
        self.atol + self.rtol * size
    }

    /// Whether a change in a component is within the tolerance at its peak.
    pub fn is_negligible(&self, component: usize, change: f64) -> bool {
        change.abs() <= self.at_size(self.peak(component))
    }

    /// Four components at a time, as if none were near zero. That is all, unless one that is near
    /// zero has the worst error.
    #[inline(always)]
    pub fn error(&mut self, components: &Components, step: StepInfo) -> StepError {
        let (rtol, least) = (self.rtol, if self.follows_scale() { TINY } else { self.atol });
        let onset = DWARFS_ONSET * (ONSET_ERROR + ONSET_SHARE * self.summit) / rtol;
        let [mut worst, mut worst_if_large, mut zero_if_finite] = [Quad::default(); 3];
        for (scales, block) in self.scales.iter_mut().zip(components.blocks()) {
            let size = block.start.abs().max(block.end.abs());
            let floor = (step.length * scales.rounding).map(|rounding| least + rounding);
            scales.ratio = block.error.zip(rtol * size + floor, |error, allowed| error / allowed);
            let margin = size - (rtol * scales.peak).map(|tail| tail + onset);
            let if_large = scales.ratio.zip(margin, |ratio, by| if by > 0.0 { ratio } else { 0.0 });
            (worst, worst_if_large) = (worst.max(scales.ratio), worst_if_large.max(if_large));
            zero_if_finite = zero_if_finite + (0.0 * block.error + 0.0 * block.end);
        }
        let ratio = worst.largest();
        if zero_if_finite.0 != [0.0; LANES] {
            return StepError { ratio: f64::INFINITY, is_in_tail: false };
        }
        if self.follows_scale() {
            let noise = self.onset_noise(components, step);
            if worst_if_large.largest() < ratio || step.is_least || noise > 0.0 {
                return self.error_one_by_one(components, step, noise);
            }
        }
        StepError { ratio, is_in_tail: false }
    }

    /// Being near zero only lowers a component's ratio.
    fn error_one_by_one(&self, components: &Components, step: StepInfo, noise: f64) -> StepError {
        let mut worst = StepError { ratio: 0.0, is_in_tail: false };
        for index in 0..components.count() {
            if self.scales[index / LANES].ratio.0[index % LANES] > worst.ratio {
                let error = self.error_in(index, components.get(index), step, noise);
                worst = if error.ratio > worst.ratio { error } else { worst };
            }
        }
        worst
    }

    fn error_in(
        &self,
        index: usize,
        component: Component,
        step: StepInfo,
        noise: f64,
    ) -> StepError {
        let (size, peak) = (component.start.abs().max(component.end.abs()), self.peak(index));
        let (allowed, mut floor) = (self.at_size(size), self.floor(index, component, step));
        if self.began_at_zero[index] && noise > DIED_AWAY * peak {
            floor += noise;
        }
        let is_in_tail = allowed > floor
            && size < self.rtol * peak
            && (component.end - component.start).abs() > TAIL_CHANGE * size;
        StepError { ratio: component.error / (allowed + floor), is_in_tail }
    }

    /// The noise in states that are leaving zero, as under `1 + tanh(t)`. It passes on to the
    /// components that they drive, for as long as those are small too.
    #[inline(always)]
    fn onset_noise(&self, components: &Components, step: StepInfo) -> f64 {
        let mut loudest = 0.0;
        for index in 0..self.states {
            let noise = step.length * self.rounding(index);
            if noise > self.rtol * self.peak(index) && components.get(index).error > 0.0 {
                loudest = noise.max(loudest);
            }
        }
        loudest
    }

    fn floor(&self, index: usize, component: Component, step: StepInfo) -> f64 {
        let peak = self.peak(index);
        // A state that leaves zero on a pole, as under `t^-0.5`, can go far in the least step.
        let is_on_pole = index < self.states && component.start == 0.0 && component.is_slowing();
        let is_least = if is_on_pole { step.is_finest } else { step.is_least };
        if is_least && component.start.abs() <= DIED_AWAY * peak {
            return f64::INFINITY;
        }
        let floor = TINY + step.length * self.rounding(index);
        let (size, rise) = (component.end.abs(), component.end.signum() * component.last_slope);
        let is_steep = size == 0.0 || step.age * rise >= ONSET_POWER * size;
        if !(self.began_at_zero[index] && size >= peak && is_steep) {
            return floor;
        }
        let first = index - index % self.states;
        let largest =
            (first..first + self.states).map(|alike| self.peak(alike)).fold(0.0, f64::max);
        floor + ONSET_ERROR + ONSET_SHARE * largest
    }
}
