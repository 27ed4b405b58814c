//! How many processes each epoch of an elastic run gets.

use serde::{Deserialize, Serialize};

/// A count that has fallen short of the target is not tried again for this many epochs.
const MEMORY: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessBounds {
    pub min: usize,
    pub max: usize,
    pub stride: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Policy {
    Round(ProcessBounds),
    /// The current count is the first.
    List(Vec<usize>),
    Efficiency {
        bounds: ProcessBounds,
        target: f64,
        shortfall: Option<Shortfall>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    processes: usize,
    age: u32,
}

impl Policy {
    pub fn first(&self) -> usize {
        match self {
            Policy::Round(bounds) | Policy::Efficiency { bounds, .. } => bounds.min,
            Policy::List(counts) => counts[0],
        }
    }

    /// What follows an epoch in which `processes` spent the share `computing` of their time at work.
    pub fn next(&mut self, processes: usize, computing: f64) -> usize {
        match self {
            Policy::Round(ProcessBounds { min, max, stride }) => {
                Some(processes * *stride).filter(|grown| grown <= max).unwrap_or(*min)
            }
            Policy::List(counts) => {
                counts.rotate_left(1);
                counts[0]
            }
            Policy::Efficiency {
                bounds: ProcessBounds { min, max, stride },
                target,
                shortfall,
            } => {
                *shortfall = match *shortfall {
                    _ if computing < *target => Some(Shortfall { processes, age: 0 }),
                    Some(old) if old.age < MEMORY => Some(Shortfall { age: old.age + 1, ..old }),
                    _ => None,
                };
                // Each process's work falls as their number grows, and its waiting does not.
                let waiting_per_work = |share: f64| (1.0 - share) / share;
                let factor = waiting_per_work(*target) / waiting_per_work(computing);
                let ideal = (processes as f64 * factor) as usize;
                let ceiling = shortfall.map_or(*max, |shortfall| shortfall.processes - 1);
                let near = ideal.clamp(processes / *stride, processes * *stride);
                near.min(ceiling).clamp(*min, *max)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(mut policy: Policy, epochs: usize, computing: fn(f64) -> f64) -> Vec<usize> {
        let first = Some(policy.first());
        let next = |&count: &usize| Some(policy.next(count, computing(count as f64)));
        std::iter::successors(first, next).take(epochs).collect()
    }

    fn efficiency(max: usize) -> Policy {
        Policy::Efficiency {
            bounds: ProcessBounds { min: 1, max, stride: 2 },
            target: 0.8,
            shortfall: None,
        }
    }

    #[test]
    fn rounds_and_lists_wrap() {
        let round = |min, max, stride| Policy::Round(ProcessBounds { min, max, stride });
        assert_eq!(counts(round(1, 4, 2), 5, |_| 1.0), [1, 2, 4, 1, 2]);
        assert_eq!(counts(round(2, 17, 3), 4, |_| 1.0), [2, 6, 2, 6]);
        assert_eq!(counts(Policy::List(vec![3, 3, 1]), 5, |_| 1.0), [3, 3, 1, 3, 3]);
    }

    #[test]
    fn efficiency_settles_on_the_most_processes_that_hold_the_target() {
        // Work of 50 and a wait of 1: the share is 0.8 at 12.5 processes.
        let computing = |count| 50.0 / (50.0 + count);
        assert_eq!(counts(efficiency(100), 7, computing), [1, 2, 4, 8, 12, 12, 12]);
        assert_eq!(counts(efficiency(6), 5, computing), [1, 2, 4, 6, 6]);
    }

    #[test]
    fn efficiency_seldom_retries_a_count_that_fell_short() {
        let computing = |count| if count == 1.0 { 1.0 } else { 0.0 };
        assert_eq!(counts(efficiency(8), 13, computing), [1, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 1]);
    }
}
