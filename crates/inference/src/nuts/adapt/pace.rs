//! Chooses how far a chain goes between draws, from the autocorrelation in the second half of warm-up.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::nuts::moments::RunningVariance;
use crate::nuts::vector::Vector;

const FEWEST_DRAWS: f64 = 100.0;

/// Trajectories are added to an iteration until the slowest coordinate takes about this many iterations
/// for one effective draw.
const AUTOCORRELATION_TIME: f64 = 3.0;
const MOST_TRAJECTORIES: u32 = 16;

/// A coordinate that seldom moves far shows only at a longer lag. There, an autocorrelation of up to
/// so many standard errors is taken for chance.
const LONG_LAG: usize = 6;
const CHANCE: f64 = 5.0;

/// On a normal posterior of many dimensions NUTS goes nearly half way round, to the opposite side. Then
/// distances from the centre mix slowly, and with them quantiles and R-hat. Trajectories whose time is
/// in this range, in units of the metric, go a quarter of the way round on average.
const QUARTER_TURN: [f64; 2] = [2.3, 2.8];
const MANY_DIMENSIONS: usize = 30;

/// That is the case if the mean and the greatest lag-1 autocorrelation are below these.
const ANTITHETIC: [f64; 2] = [-0.1, 0.25];

/// What an iteration is after warm-up. The default is one trajectory, with no limit of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    pub further_trajectories: u32,
    pub depth_limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Autocorrelation {
    draws: RunningVariance,
    /// Over one iteration, and over the long lag.
    jumps: [RunningVariance; 2],
    /// The latest draws, newest first.
    recent: VecDeque<Vector>,
    leapfrogs: u64,
}

impl Pace {
    pub fn fits(&self) -> bool {
        self.further_trajectories < MOST_TRAJECTORIES && self.depth_limit != Some(0)
    }
}

impl Autocorrelation {
    pub fn new(dimension: usize) -> Autocorrelation {
        let [draws, short, long] = [dimension; 3].map(RunningVariance::new);
        Autocorrelation { draws, jumps: [short, long], recent: VecDeque::new(), leapfrogs: 0 }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        self.jumps.iter().chain([&self.draws]).all(|moments| moments.fits(dimension))
            && self.recent.iter().all(|draw| draw.dimension() == dimension)
    }

    pub fn add(&mut self, draw: &Vector, leapfrogs: u64) {
        let mut jump = draw.clone();
        for (jumps, lag) in self.jumps.iter_mut().zip([1, LONG_LAG]) {
            let Some(earlier) = self.recent.get(lag - 1) else { break };
            jump.iter_mut()
                .zip(&**draw)
                .zip(&**earlier)
                .for_each(|((jump, &to), &from)| *jump = to - from);
            jumps.add(&jump);
        }
        self.draws.add(draw);
        jump.copy_from(draw);
        self.recent.truncate(LONG_LAG - 1);
        self.recent.push_front(jump);
        self.leapfrogs = self.leapfrogs.saturating_add(leapfrogs);
    }

    /// It may shorten the step. On average, an iteration takes no more gradients than one tree may.
    pub fn pace(&self, step_size: &mut f64, max_depth: u32) -> Pace {
        let (count, dimension) = (self.draws.count(), self.draws.mean().dimension());
        if count < FEWEST_DRAWS {
            return Pace::default();
        }
        let [short, long] = self.jumps.each_ref().map(|jumps| {
            (0..dimension).map(|i| 1.0 - 0.5 * jumps.variance(i) / self.draws.variance(i))
        });
        let mean = short.clone().sum::<f64>() / dimension as f64;
        let [short, long] = [short, long].map(|each| each.fold(-1.0, f64::max));
        let is_long = long > CHANCE / count.sqrt();
        let greatest =
            if is_long { libm::pow(long, 1.0 / LONG_LAG as f64).max(short) } else { short };
        if dimension >= MANY_DIMENSIONS && mean < ANTITHETIC[0] && greatest < ANTITHETIC[1] {
            let steps = |depth: u32| f64::from((1 << depth) - 1);
            let depth_limit =
                (1..=max_depth).find(|&depth| steps(depth) * *step_size >= QUARTER_TURN[0]);
            *step_size = step_size.min(QUARTER_TURN[1] / depth_limit.map_or(0.0, steps));
            return Pace { depth_limit, ..Pace::default() };
        }
        let wanted = ((1.0 + greatest) / (1.0 - greatest) / AUTOCORRELATION_TIME).round();
        let affordable = f64::from(1 << max_depth) * count / self.leapfrogs as f64;
        let trajectories = (wanted.min(affordable) as u32).clamp(1, MOST_TRAJECTORIES);
        Pace { further_trajectories: trajectories - 1, depth_limit: None }
    }
}
