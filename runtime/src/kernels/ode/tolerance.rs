//! How large an error each component may take in a step.
//!
//! Without an absolute tolerance the error is relative to the component's present size, so units do
//! not matter and a long decay keeps its digits. That cannot be met in two cases: where the slope is
//! lost in its own rounding, and where a component leaves zero or arrives there.

use super::Problem;
use super::dormand_prince::{Component, STAGES};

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

#[derive(Clone, Debug, Default)]
pub struct Tolerance {
    rtol: f64,
    atol: f64,
    states: usize,
    scales: Vec<ComponentScale>,
}

#[derive(Clone, Copy, Debug)]
struct ComponentScale {
    /// The largest size so far.
    peak: f64,
    /// The rounding error in the slope, as last reported.
    rounding: f64,
    began_at_zero: bool,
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
    pub fn reset(&mut self, problem: &Problem) {
        (self.rtol, self.atol, self.states) = (problem.rtol, problem.atol, problem.states);
        let scale =
            |y: &f64| ComponentScale { peak: y.abs(), rounding: 0.0, began_at_zero: *y == 0.0 };
        self.scales.clear();
        self.scales.extend(problem.start.iter().map(scale));
    }

    pub fn follows_scale(&self) -> bool {
        self.atol == 0.0
    }

    pub fn note_rounding(&mut self, rounding: &[f64]) {
        for (scale, &rounding) in self.scales.iter_mut().zip(rounding) {
            scale.rounding = if rounding.is_finite() { rounding } else { 0.0 };
        }
    }

    pub fn note_sizes(&mut self, components: &[Component]) {
        for (scale, component) in self.scales.iter_mut().zip(components) {
            scale.peak = scale.peak.max(component.start.abs());
        }
    }

    pub fn at_size(&self, size: f64) -> f64 {
        self.atol + self.rtol * size
    }

    /// Whether a change in a component is within the tolerance at its peak.
    pub fn is_negligible(&self, component: usize, change: f64) -> bool {
        change.abs() <= self.at_size(self.scales[component].peak)
    }

    pub fn error(&self, components: &[Component], step: StepInfo) -> StepError {
        let mut worst = StepError { ratio: 0.0, is_in_tail: false };
        let noise = self.onset_noise(components, step);
        for (index, (component, scale)) in components.iter().zip(&self.scales).enumerate() {
            let error = component.error(step.length);
            if !(error.is_finite() && component.end.is_finite()) {
                return StepError { ratio: f64::INFINITY, is_in_tail: false };
            }
            let size = component.start.abs().max(component.end.abs());
            let (allowed, mut floor) = (self.at_size(size), 0.0);
            if self.follows_scale() && error > worst.ratio * allowed {
                floor = self.floor(index, component, step);
                if scale.began_at_zero && noise > DIED_AWAY * scale.peak {
                    floor += noise;
                }
            }
            if error > worst.ratio * (allowed + floor) {
                let is_in_tail = self.follows_scale()
                    && allowed > floor
                    && size < self.rtol * scale.peak
                    && (component.end - component.start).abs() > TAIL_CHANGE * size;
                worst = StepError { ratio: error / (allowed + floor), is_in_tail };
            }
        }
        worst
    }

    /// The noise in states that are leaving zero, as under `1 + tanh(t)`. It passes on to the
    /// components that they drive, for as long as those are small too.
    fn onset_noise(&self, components: &[Component], step: StepInfo) -> f64 {
        let states = components.iter().zip(&self.scales).take(self.states);
        let noises = states.filter_map(|(component, scale)| {
            let noise = step.length * scale.rounding;
            (noise > self.rtol * scale.peak && component.error(step.length) > 0.0).then_some(noise)
        });
        noises.fold(0.0, f64::max)
    }

    fn floor(&self, index: usize, component: &Component, step: StepInfo) -> f64 {
        let ComponentScale { peak, rounding, began_at_zero } = self.scales[index];
        // A state that leaves zero on a pole, as under `t^-0.5`, can go far in the least step.
        let is_on_pole = index < self.states && component.start == 0.0 && component.is_slowing();
        let is_least = if is_on_pole { step.is_finest } else { step.is_least };
        if is_least && component.start.abs() <= DIED_AWAY * peak {
            return f64::INFINITY;
        }
        let floor = TINY + step.length * rounding;
        let (size, rise) =
            (component.end.abs(), component.end.signum() * component.slopes[STAGES - 1]);
        let is_steep = size == 0.0 || step.age * rise >= ONSET_POWER * size;
        if !(began_at_zero && size >= peak && is_steep) {
            return floor;
        }
        let alike = &self.scales[index - index % self.states..][..self.states];
        let largest = alike.iter().map(|scale| scale.peak).fold(0.0, f64::max);
        floor + ONSET_ERROR + ONSET_SHARE * largest
    }
}
