//! Checks that GPUs compute what the CPU does, before they are trusted with a run.

use std::sync::{Mutex, MutexGuard, PoisonError};

use forge_front::diagnostic::Diagnostic;
use forge_runtime::cuda;
use forge_runtime::random::Stream;

/// The tolerance is `RELATIVE` times the result, plus `FLOOR` times the largest result beside it.
const RELATIVE: f64 = 1e-8;
const FLOOR: f64 = 1e-10;
/// To allow for cancellation, a relative backward error of `BACKWARD` in the position is added. Its
/// effect is estimated by a finite difference with the larger relative step `NUDGE`.
const BACKWARD: f64 = 1e-9;
const NUDGE: f64 = 1e-6;

/// Why GPUs cannot take over.
#[derive(Debug, thiserror::Error)]
pub enum GpuError {
    #[error(transparent)]
    Device(#[from] cuda::Error),
    #[error("{quantity} is {found:e} on {}, and {expected:e} on the CPU", gpus.join(" and "))]
    Mismatch { gpus: Vec<String>, quantity: String, found: f64, expected: f64 },
    #[error(
        "the GPUs cannot be checked, since the model is undefined or extreme at every starting \
         point that was tried"
    )]
    Unchecked,
    /// No back end would fare better, and the process may be out of step with its peers.
    #[error("{}", .0.message)]
    Host(Box<Diagnostic>),
}

impl From<Diagnostic> for GpuError {
    fn from(error: Diagnostic) -> Self {
        GpuError::Host(error.into())
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The CPU's results at one position.
pub(crate) struct Expected {
    values: Vec<f64>,
    tolerances: Vec<f64>,
}

impl Expected {
    /// `nearby` are the results at the `nudged` position.
    pub(crate) fn new(values: Vec<f64>, nearby: &[f64]) -> Expected {
        let size = |x: f64| if x.is_finite() { x.abs() } else { 0.0 };
        let largest = values.iter().copied().map(size).fold(1.0, f64::max);
        let tolerances = values.iter().zip(nearby).map(|(&value, &near)| {
            RELATIVE * size(value) + FLOOR * largest + BACKWARD / NUDGE * size(near - value)
        });
        Expected { tolerances: tolerances.collect(), values }
    }

    /// The place of the first result that is wrong, with the wrong value and the right one.
    pub(crate) fn mismatch(
        &self,
        found: impl IntoIterator<Item = f64>,
    ) -> Option<(usize, f64, f64)> {
        found.into_iter().zip(&self.values).enumerate().find_map(|(at, (found, &value))| {
            let agrees = match value.is_finite() {
                true => (found - value).abs() <= self.tolerances[at],
                false => !found.is_finite(),
            };
            (!agrees).then_some((at, found, value))
        })
    }
}

/// Between -1 and 1. They depend on no seed, so neither does the back end.
pub(crate) fn noise(key: u64) -> impl Iterator<Item = f64> {
    let mut random = Stream::new(0, key, 0, 0);
    std::iter::repeat_with(move || 2.0 * random.uniform() - 1.0)
}

pub(crate) fn nudged(position: &[f64]) -> Vec<f64> {
    let signs = noise(u64::MAX).map(f64::signum);
    position.iter().zip(signs).map(|(x, sign)| x * (1.0 + NUDGE * sign)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_passes_and_single_precision_does_not() {
        // The last is a slope near a mode, which is small but changes fast.
        let expected = Expected::new(vec![-0.1, f64::NAN, 1e-3], &[-0.1, f64::NAN, 50.0]);
        let place = |found: [f64; 3]| expected.mismatch(found).map(|wrong| wrong.0);
        assert_eq!(place([-0.1 + 1e-13, f64::INFINITY, 2e-3]), None);
        assert_eq!(place([f64::from(-0.1_f32), f64::NAN, 1e-3]), Some(0));
        assert_eq!(place([-0.1, 0.0, 1e-3]), Some(1));
        assert_eq!(place([-0.1, f64::NAN, f64::NAN]), Some(2));
    }
}
