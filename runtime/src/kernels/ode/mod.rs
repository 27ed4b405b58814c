//! An adaptive solver for ordinary differential equations: the Dormand-Prince 5(4) pair, with its
//! fourth-order interpolant for the output times.
//!
//! The solver returns to its caller for each slope, so generated code can inline the equations.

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
    components: Vec<Component>,
}

/// One component's part of the current step.
#[derive(Clone, Copy, Debug, Default)]
struct Component {
    start: f64,
    /// Set when the last stage is reached.
    end: f64,
    slopes: [f64; STAGES],
}

impl Component {
    /// A zero weight still passes on a NaN.
    #[inline(always)]
    fn weigh(&self, weights: &[f64]) -> f64 {
        self.slopes.iter().zip(weights).map(|(slope, weight)| weight * slope).sum()
    }

    /// The value when the fraction `gone` of the step has gone.
    fn interpolate(&self, step: f64, gone: f64) -> f64 {
        let left = 1.0 - gone;
        let rise = self.end - self.start;
        let quadratic = step * self.slopes[0] - rise;
        let cubic = rise - step * self.slopes[STAGES - 1] - quadratic;
        let quartic = step * self.weigh(&QUARTIC);
        self.start + gone * (rise + left * (quadratic + gone * (cubic + left * quartic)))
    }
}

impl Solver {
    /// Every component's estimated error in every step is kept within `atol + rtol * |y|`.
    pub fn begin(&mut self, start: &[f64], start_time: f64, times: &[f64], rtol: f64, atol: f64) {
        times.clone_into(&mut self.times);
        self.components.clear();
        self.components
            .extend(start.iter().map(|&start| Component { start, ..Component::default() }));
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
        let n = self.components.len();
        self.phase = match self.phase {
            Phase::Begun => self.start(point, out),
            Phase::Start => self.probe(point, &slope[..n]),
            Phase::Probe => self.first_step(point, &slope[..n]),
            Phase::Stage(1) => self.ask::<2>(point, slope),
            Phase::Stage(2) => self.ask::<3>(point, slope),
            Phase::Stage(3) => self.ask::<4>(point, slope),
            Phase::Stage(4) => self.ask::<5>(point, slope),
            Phase::Stage(5) => self.ask::<6>(point, slope),
            Phase::Stage(_) => self.finish_step(point, &slope[..n], out),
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
        let n = self.components.len();
        point[0] = self.time;
        for (y, component) in point[1..].iter_mut().zip(&self.components) {
            *y = component.start;
        }
        while self.times.get(self.written) == Some(&self.time) {
            out[self.written * n..][..n].copy_from_slice(&point[1..=n]);
            self.written += 1;
        }
        if self.written == self.times.len() || n == 0 { Phase::Done } else { Phase::Start }
    }

    /// This and `first_step` choose the first step as Hairer, Nørsett and Wanner do.
    fn probe(&mut self, point: &mut [f64], slope: &[f64]) -> Phase {
        if !slope.iter().all(|x| x.is_finite()) {
            return Phase::Failed;
        }
        for (component, &slope) in self.components.iter_mut().zip(slope) {
            component.slopes[0] = slope;
        }
        let (size, speed) = (self.norm(|_, component| component.start), self.norm(|i, _| slope[i]));
        let step =
            if size.min(speed) < 1e-5 { 1e-6 * self.remaining() } else { 0.01 * size / speed };
        self.aim(step.max(self.least_first_step()));
        point[0] = self.step_end;
        for (y, component) in point[1..].iter_mut().zip(&self.components) {
            *y = component.start + self.step() * component.slopes[0];
        }
        Phase::Probe
    }

    fn first_step(&mut self, point: &mut [f64], slope: &[f64]) -> Phase {
        let speed = self.norm(|_, component| component.slopes[0]);
        let bend = self.norm(|i, component| slope[i] - component.slopes[0]) / self.step();
        let step = inverse_fifth_root(100.0 * speed.max(bend)).min(100.0 * self.step());
        self.aim(step.max(self.least_first_step()));
        self.ask::<1>(point, slope)
    }

    /// The guess can be zero when a component starts at zero with almost no absolute tolerance.
    fn least_first_step(&self) -> f64 {
        (1e-12 * self.remaining()).max(100.0 * f64::EPSILON * self.time.abs())
    }

    /// Records the slope of the stage before, which the first stage has already.
    #[inline(always)]
    fn ask<const STAGE: usize>(&mut self, point: &mut [f64], slope: &[f64]) -> Phase {
        let (n, step) = (self.components.len(), self.step());
        point[0] =
            if NODES[STAGE] == 1.0 { self.step_end } else { self.time + NODES[STAGE] * step };
        let (older, newest) = (&WEIGHTS[STAGE][..STAGE - 1], step * WEIGHTS[STAGE][STAGE - 1]);
        for ((component, y), &slope) in
            self.components.iter_mut().zip(&mut point[1..=n]).zip(&slope[..n])
        {
            if STAGE > 1 {
                component.slopes[STAGE - 1] = slope;
            }
            // Only the last product and sum wait for the caller's slope.
            *y = (component.start + step * component.weigh(older))
                + newest * component.slopes[STAGE - 1];
            if STAGE == STAGES - 1 {
                component.end = *y;
            }
        }
        Phase::Stage(STAGE)
    }

    fn finish_step(&mut self, point: &mut [f64], slope: &[f64], out: &mut [f64]) -> Phase {
        for (component, &slope) in self.components.iter_mut().zip(slope) {
            component.slopes[STAGES - 1] = slope;
        }
        let (step, error) = (self.step(), self.error());
        let accepted = error <= 1.0;
        if accepted {
            self.write_rows(out);
            if self.written == self.times.len() {
                return Phase::Done;
            }
            self.time = self.step_end;
            for component in &mut self.components {
                component.start = component.end;
                component.slopes[0] = component.slopes[STAGES - 1];
            }
        }
        let most_growth = if self.just_rejected { 1.0 } else { 10.0 };
        let next = step * (0.9 * inverse_fifth_root(error)).clamp(0.2, most_growth);
        self.just_rejected = !accepted;
        self.budget = self.budget.saturating_sub(STAGES - 1);
        if self.budget == 0 || next <= 4.0 * f64::EPSILON * self.time.abs() {
            return Phase::Failed;
        }
        self.aim(next);
        self.ask::<1>(point, slope)
    }

    /// The step's worst error as a multiple of its tolerance: infinite if anything is not finite.
    fn error(&self) -> f64 {
        let mut worst = 0.0;
        for component in &self.components {
            let size = component.start.abs().max(component.end.abs());
            let error =
                self.step() * component.weigh(&ERROR).abs() / (self.atol + self.rtol * size);
            if !(error.is_finite() && component.end.is_finite()) {
                return f64::INFINITY;
            }
            worst = if error > worst { error } else { worst };
        }
        worst
    }

    /// Writes the rows of the times that the step has reached.
    fn write_rows(&mut self, out: &mut [f64]) {
        let (n, step) = (self.components.len(), self.step());
        for time in self.times[self.written..].iter().take_while(|&&time| time <= self.step_end) {
            for (y, component) in out[self.written * n..][..n].iter_mut().zip(&self.components) {
                *y = component.interpolate(step, (time - self.time) / step);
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

    /// The largest component, as a multiple of the tolerance at the current state.
    fn norm(&self, value: impl Fn(usize, &Component) -> f64) -> f64 {
        let scaled = |(i, component): (usize, &Component)| {
            value(i, component).abs() / (self.atol + self.rtol * component.start.abs())
        };
        self.components.iter().enumerate().map(scaled).fold(0.0, f64::max)
    }
}

/// Within 7%, which is enough for a step size: a double's bits are nearly linear in its logarithm.
fn inverse_fifth_root(x: f64) -> f64 {
    let one = 1f64.to_bits() - (3 << 46);
    f64::from_bits(one + one / 5 - x.abs().to_bits() / 5)
}
