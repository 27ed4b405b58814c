//! An adaptive solver for ordinary differential equations: the Dormand-Prince 5(4) pair, with its
//! fourth-order interpolant for the output times.
//!
//! The solver returns to its caller for each slope, so that generated code can inline the equations.

#[cfg(test)]
mod tests;

const STAGES: usize = 7;

/// When in a step each stage is.
const NODES: [f64; STAGES] = [0.0, 1.0 / 5.0, 3.0 / 10.0, 4.0 / 5.0, 8.0 / 9.0, 1.0, 1.0];

/// How each stage weighs the slopes before it. The last stage is the end of the step.
const WEIGHTS: [[f64; STAGES - 1]; STAGES] = [
    [0.0; 6],
    [1.0 / 5.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    [3.0 / 40.0, 9.0 / 40.0, 0.0, 0.0, 0.0, 0.0],
    [44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0, 0.0, 0.0, 0.0],
    [19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0, 0.0, 0.0],
    [9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0, 0.0],
    [35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0],
];

/// The weights of fifth order less those of fourth.
const ERROR: [f64; STAGES] = [
    71.0 / 57600.0,
    0.0,
    -71.0 / 16695.0,
    71.0 / 1920.0,
    -17253.0 / 339200.0,
    22.0 / 525.0,
    -1.0 / 40.0,
];

/// The weights of the quartic term that the interpolant adds to Hermite's cubic.
const QUARTIC: [f64; STAGES] = [
    -12715105075.0 / 11282082432.0,
    0.0,
    87487479700.0 / 32700410799.0,
    -10690763975.0 / 1880347072.0,
    701980252875.0 / 199316789632.0,
    -1453857185.0 / 822651844.0,
    69997945.0 / 29380423.0,
];

/// A solve that needs more slopes than these allow is taken to be stiff.
const BASE_BUDGET: usize = 100_000;
const BUDGET_PER_TIME: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// `point` holds the time and then the state. Write the slope there and call again.
    Evaluate,
    /// `out` holds a row for each time.
    Done,
    /// `out` is all NaN.
    Failed,
}

#[derive(Clone, Copy, Debug, Default)]
enum Phase {
    Begun,
    /// Awaits the slope at the start.
    Start,
    /// Awaits the slope after a short Euler step, which shows how long the first real one can be.
    Probe,
    /// Awaits the slope of this stage.
    Stage(usize),
    Done,
    #[default]
    Failed,
}

/// Reusable: it allocates only to grow.
#[derive(Clone, Debug, Default)]
pub struct Solver {
    phase: Phase,
    times: Vec<f64>,
    /// How many of the times have their row.
    written: usize,
    rtol: f64,
    atol: f64,
    budget: usize,
    time: f64,
    step_end: f64,
    just_rejected: bool,
    state: Vec<f64>,
    /// The state at the latest stage.
    trial: Vec<f64>,
    /// A row for each stage.
    slopes: Vec<f64>,
}

impl Solver {
    /// Every component's estimated error in every step is kept within `atol + rtol * |y|`.
    pub fn begin(&mut self, start: &[f64], start_time: f64, times: &[f64], rtol: f64, atol: f64) {
        times.clone_into(&mut self.times);
        start.clone_into(&mut self.state);
        start.clone_into(&mut self.trial);
        self.slopes.resize(STAGES * start.len(), 0.0);
        self.written = 0;
        self.rtol = rtol;
        self.atol = atol.max(f64::MIN_POSITIVE);
        self.budget = BASE_BUDGET + BUDGET_PER_TIME * times.len();
        self.time = start_time;
        self.just_rejected = false;

        let finite =
            [start, times, &[start_time, rtol, atol]].into_iter().flatten().all(|x| x.is_finite());
        let ordered = std::iter::once(&start_time).chain(times).is_sorted();
        let tolerant = rtol >= 0.0 && atol >= 0.0 && rtol + atol > 0.0;
        self.phase = if finite && ordered && tolerant { Phase::Begun } else { Phase::Failed };
    }

    /// For `n` components, `point` holds `1 + n` values and `slope` holds `n`, which the first call
    /// ignores. `out` is `[times.len(), n]`, row-major, and the same buffer on every call.
    pub fn advance(&mut self, point: &mut [f64], slope: &[f64], out: &mut [f64]) -> Status {
        let n = self.state.len();
        self.phase = match self.phase {
            Phase::Begun => self.start(point, out),
            Phase::Start => self.probe(point, &slope[..n]),
            Phase::Probe => self.first_step(point, &slope[..n]),
            Phase::Stage(stage) => {
                self.slopes[stage * n..][..n].copy_from_slice(&slope[..n]);
                match stage {
                    1 => self.ask::<2>(point),
                    2 => self.ask::<3>(point),
                    3 => self.ask::<4>(point),
                    4 => self.ask::<5>(point),
                    5 => self.ask::<6>(point),
                    _ => self.finish_step(point, out),
                }
            }
            end @ (Phase::Done | Phase::Failed) => end,
        };
        match self.phase {
            Phase::Done => Status::Done,
            Phase::Failed => {
                out.fill(f64::NAN);
                Status::Failed
            }
            _ => Status::Evaluate,
        }
    }

    fn start(&mut self, point: &mut [f64], out: &mut [f64]) -> Phase {
        let n = self.state.len();
        while self.times.get(self.written) == Some(&self.time) {
            out[self.written * n..][..n].copy_from_slice(&self.state);
            self.written += 1;
        }
        if self.written == self.times.len() || n == 0 {
            return Phase::Done;
        }
        point[0] = self.time;
        point[1..=n].copy_from_slice(&self.state);
        Phase::Start
    }

    /// This and `first_step` choose the first step as Hairer, Nørsett and Wanner do.
    fn probe(&mut self, point: &mut [f64], slope: &[f64]) -> Phase {
        if !slope.iter().all(|x| x.is_finite()) {
            return Phase::Failed;
        }
        self.slopes[..slope.len()].copy_from_slice(slope);
        let (size, speed) =
            (self.norm(self.state.iter().copied()), self.norm(slope.iter().copied()));
        let step =
            if size.min(speed) < 1e-5 { 1e-6 * self.remaining() } else { 0.01 * size / speed };
        self.aim(step.max(self.least_first_step()));
        point[0] = self.step_end;
        for ((y, start), slope) in point[1..].iter_mut().zip(&self.state).zip(slope) {
            *y = start + self.step() * slope;
        }
        Phase::Probe
    }

    fn first_step(&mut self, point: &mut [f64], slope: &[f64]) -> Phase {
        let speed = self.norm(self.slopes.iter().copied());
        let bend = self.norm(slope.iter().zip(&self.slopes).map(|(a, b)| a - b)) / self.step();
        let step = inverse_fifth_root(100.0 * speed.max(bend)).min(100.0 * self.step());
        self.aim(step.max(self.least_first_step()));
        self.ask::<1>(point)
    }

    /// The guess can be zero when a component starts at zero with almost no absolute tolerance.
    fn least_first_step(&self) -> f64 {
        (1e-12 * self.remaining()).max(100.0 * f64::EPSILON * self.time.abs())
    }

    fn ask<const STAGE: usize>(&mut self, point: &mut [f64]) -> Phase {
        let (n, step) = (self.state.len(), self.step());
        point[0] =
            if NODES[STAGE] == 1.0 { self.step_end } else { self.time + NODES[STAGE] * step };
        let slopes = self.rows::<STAGE>();
        for (i, (y, start)) in point[1..=n].iter_mut().zip(&self.state).enumerate() {
            *y = start + step * weigh(&WEIGHTS[STAGE], &slopes, i);
        }
        if STAGE == STAGES - 1 {
            self.trial.copy_from_slice(&point[1..=n]);
        }
        Phase::Stage(STAGE)
    }

    fn finish_step(&mut self, point: &mut [f64], out: &mut [f64]) -> Phase {
        let (n, step, error) = (self.state.len(), self.step(), self.error());
        let accepted = error <= 1.0;
        if accepted {
            self.interpolate(out);
            if self.written == self.times.len() {
                return Phase::Done;
            }
            self.time = self.step_end;
            std::mem::swap(&mut self.state, &mut self.trial);
            self.slopes.copy_within((STAGES - 1) * n.., 0);
        }
        let most_growth = if self.just_rejected { 1.0 } else { 10.0 };
        let next = step * (0.9 * inverse_fifth_root(error)).clamp(0.2, most_growth);
        self.just_rejected = !accepted;
        self.budget = self.budget.saturating_sub(STAGES - 1);
        if self.budget == 0 || next <= 4.0 * f64::EPSILON * self.time.abs() {
            return Phase::Failed;
        }
        self.aim(next);
        self.ask::<1>(point)
    }

    /// The worst error of the step as a multiple of its tolerance: infinite if anything is not finite.
    fn error(&self) -> f64 {
        let slopes = self.rows::<STAGES>();
        let mut worst: f64 = 0.0;
        for (i, (before, after)) in self.state.iter().zip(&self.trial).enumerate() {
            let error = weigh(&ERROR, &slopes, i).abs();
            if !(error.is_finite() && after.is_finite()) {
                return f64::INFINITY;
            }
            worst = worst.max(error / (self.atol + self.rtol * before.abs().max(after.abs())));
        }
        worst * self.step()
    }

    /// Writes the rows of the times that the step has reached.
    fn interpolate(&mut self, out: &mut [f64]) {
        let (n, step) = (self.state.len(), self.step());
        while let Some(&time) = self.times.get(self.written).filter(|&&time| time <= self.step_end)
        {
            let gone = (time - self.time) / step;
            let left = 1.0 - gone;
            let slopes = self.rows::<STAGES>();
            for (i, y) in out[self.written * n..][..n].iter_mut().enumerate() {
                let rise = self.trial[i] - self.state[i];
                let quadratic = step * slopes[0][i] - rise;
                let cubic = rise - step * slopes[STAGES - 1][i] - quadratic;
                let quartic = step * weigh(&QUARTIC, &slopes, i);
                *y = self.state[i]
                    + gone * (rise + left * (quadratic + gone * (cubic + left * quartic)));
            }
            self.written += 1;
        }
    }

    /// Sets the end of the next step, never past the last time: the equations may not hold there.
    fn aim(&mut self, step: f64) {
        self.step_end =
            if 1.01 * step < self.remaining() { self.time + step } else { self.last_time() };
    }

    fn step(&self) -> f64 {
        self.step_end - self.time
    }

    fn last_time(&self) -> f64 {
        self.times.last().copied().unwrap_or(self.time)
    }

    fn remaining(&self) -> f64 {
        self.last_time() - self.time
    }

    fn rows<const COUNT: usize>(&self) -> [&[f64]; COUNT] {
        let n = self.state.len();
        std::array::from_fn(|stage| &self.slopes[stage * n..][..n])
    }

    /// The largest component, as a multiple of the tolerance at the current state.
    fn norm(&self, components: impl Iterator<Item = f64>) -> f64 {
        let scaled =
            components.zip(&self.state).map(|(x, y)| x.abs() / (self.atol + self.rtol * y.abs()));
        scaled.fold(0.0, f64::max)
    }
}

/// A zero weight still passes on a NaN.
#[inline(always)]
fn weigh<const COUNT: usize>(weights: &[f64], slopes: &[&[f64]; COUNT], component: usize) -> f64 {
    slopes.iter().zip(weights).map(|(slope, weight)| weight * slope[component]).sum()
}

/// Within 7%, which is enough for a step size: a double's bits are nearly linear in its logarithm.
fn inverse_fifth_root(x: f64) -> f64 {
    let one = 1f64.to_bits() - (3 << 46);
    f64::from_bits(one + one / 5 - x.abs().to_bits() / 5)
}
