//! Finding a rough step size, and refining it by dual averaging (Hoffman and Gelman 2014).

use serde::{Deserialize, Serialize};

/// Keeps a step size positive and finite however hopeless the posterior.
const MAX_LOG_STEP: f64 = 300.0;

/// Doubles or halves the step size until one leapfrog step crosses an acceptance of 0.8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepSearch {
    pub trials: u64,
    growing: bool,
}

impl StepSearch {
    /// Sets the step size to try next, or returns `None` if this one will do.
    pub fn next(self, accept_stat: f64, step_size: &mut f64) -> Option<StepSearch> {
        let growing = accept_stat > 0.8;
        let crossed = self.trials > 0 && growing != self.growing;
        let log_step = libm::log(*step_size);
        if crossed || log_step < -MAX_LOG_STEP || log_step.is_nan() {
            // Settle on the side that was accepted.
            *step_size *= if self.growing { 0.5 } else { 1.0 };
            return None;
        }
        *step_size *= if growing { 2.0 } else { 0.5 };
        Some(StepSearch { trials: self.trials + 1, growing })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DualAveraging {
    /// The paper's μ, the log step size that iterates shrink towards, and its γ.
    shrinkage_target: f64,
    shrinkage: f64,
    count: f64,
    /// Of the acceptance statistic below its target: the paper's H̄.
    mean_shortfall: f64,
    mean_log_step: f64,
}

impl DualAveraging {
    /// Stan's constants, which try much larger steps at first.
    pub fn stan(step_size: f64) -> DualAveraging {
        DualAveraging::new(10.0 * step_size, 0.05)
    }

    /// Oscillates less than `stan`, and so spends fewer gradients on steps that are far too short.
    pub fn steady(step_size: f64, target_accept: f64) -> DualAveraging {
        // Shortfalls from a high target are small, so γ must be smaller for them to move as far.
        DualAveraging::new(step_size, (1.0 - target_accept).clamp(0.01, 0.2).sqrt() / 3.0)
    }

    fn new(step_size: f64, shrinkage: f64) -> Self {
        let log_step = libm::log(step_size);
        Self { shrinkage_target: log_step, shrinkage, mean_log_step: log_step, ..Self::default() }
    }

    /// Takes in how far an iteration's acceptance fell short, and returns the next step size.
    pub fn update(&mut self, shortfall: f64) -> f64 {
        self.count += 1.0;
        self.mean_shortfall += (shortfall - self.mean_shortfall) / (self.count + 10.0);
        let (root, log_step) = (self.count.sqrt(), self.log_step());
        self.mean_log_step += (log_step - self.mean_log_step) / (root * root.sqrt());
        libm::exp(log_step)
    }

    fn log_step(&self) -> f64 {
        (self.shrinkage_target - self.mean_shortfall * self.count.sqrt() / self.shrinkage)
            .clamp(-MAX_LOG_STEP, MAX_LOG_STEP)
    }

    pub fn average(&self) -> f64 {
        libm::exp(self.mean_log_step)
    }
}

#[cfg(test)]
mod tests {
    use super::StepSearch;

    /// A checkpoint can hold any of these.
    #[test]
    fn a_search_ends_from_any_step_size() {
        for mut step_size in [1.0, 0.0, -1.0, f64::NAN] {
            let searches = std::iter::successors(Some(StepSearch::default()), |search| {
                search.next(0.0, &mut step_size)
            });
            assert!(searches.take(1000).count() < 1000);
        }
    }
}
