//! Step-size control: each step is as long as the tolerance allows, and ends at any event.

use super::dormand_prince::{Component, Components, NODES, STAGES, inverse_fifth_root};
use super::events::{Bracket, BracketSearch, EventContext, Jump};
use super::switches::{Reading, Switches};
use super::tolerance::{StepInfo, Tolerance};
use super::{Answer, Problem, Query, Status, ask_at};

/// A solve that needs more slopes than these allow is taken to be stiff.
const BASE_BUDGET: usize = 100_000;
const BUDGET_PER_TIME: usize = 100;
const BUDGET_PER_EVENT: usize = 200;
const MOST_PAID_EVENTS: usize = 10_000;
/// Following a decay far down its tail is no sign of stiffness.
const MOST_FREE_TAIL_STEPS: usize = 500_000;
/// With more events than this and no step between them, the solution is in a sliding mode.
const MOST_EVENTS_AT_ONCE: usize = 100;

/// Kinks in time that are less than this share of the span apart may be rounding.
const CROWDED: f64 = 1e-9;

/// Within this share of a step, the tangent is good enough to carry the solution over a switch.
const CLOSE: f64 = 1e-7;
/// Over this share of a step, a value that is heading for a change must move.
const LONG: f64 = 1e-3;
/// A step is shortened at most this many times in a row for a switch that only comes near changing.
const MOST_NEAR_MISSES: u32 = 6;
/// A solve takes at least this many steps where the error estimate could miss a narrow feature.
const FEWEST_STEPS: f64 = 10.0;
/// The rounding in the slope is asked for once in this many steps, and after each rejected one.
const ROUNDING_INTERVAL: usize = 8;

/// What the solver awaits.
#[derive(Clone, Copy, Debug, Default)]
enum Awaited {
    /// The slope at the start.
    Start,
    /// The slope after a short Euler step, which shows how long the first real one can be.
    Probe,
    Stage(usize),
    /// The switches at a trial moment.
    BracketSearch,
    /// The slopes on each side of an event, and what else the sensitivities need there.
    Before,
    After,
    Jump,
    /// The slope from which to go on after an event.
    Restart,
    Done,
    #[default]
    Failed,
}

/// Reusable: it allocates only to grow.
#[derive(Clone, Debug, Default)]
pub struct Solver {
    phase: Awaited,
    times: Vec<f64>,
    states: usize,
    components: Components,
    tolerance: Tolerance,
    switches: Switches,
    search: BracketSearch,
    jump: Jump,
    progress: SolveProgress,
}

#[derive(Clone, Copy, Debug, Default)]
struct SolveProgress {
    /// How many of the times have their row.
    written: usize,
    budget: usize,
    span: f64,
    time: f64,
    step_end: f64,
    /// The start, or the last event.
    smooth_since: f64,
    /// The step that the tolerance calls for.
    natural_step: f64,
    longest_step: f64,
    /// A shorter one, on the way to a switch on the state or to a near miss.
    cut_step: Option<f64>,
    /// The next change in a switch on the time, once a step has run into it.
    stop: Option<Bracket>,
    steps: usize,
    tail_steps: usize,
    just_rejected: bool,
    /// How often the present step has been cut, for each reason.
    overshoots: u32,
    near_misses: u32,
    /// Whether the present step is so short that it may pass a switch on the state.
    is_blind: bool,
    events: usize,
    events_since_step: usize,
}

impl Solver {
    /// For `n` components, `point` holds `Query::WORDS + n` values. `out` is `[times.len(), n]`,
    /// row-major, and the same buffer on every call.
    pub fn begin(&mut self, problem: &Problem, point: &mut [f64], out: &mut [f64]) -> Status {
        let &Problem { start, states, start_time, times, rtol, atol } = problem;
        times.clone_into(&mut self.times);
        self.states = states;
        self.components.reset(start);
        self.tolerance.reset(problem, &self.components);
        self.switches.0.clear();
        self.jump.forget();
        self.progress = SolveProgress {
            budget: BASE_BUDGET + BUDGET_PER_TIME * times.len(),
            span: times.last().map_or(0.0, |last| last - start_time),
            time: start_time,
            smooth_since: start_time,
            ..SolveProgress::default()
        };

        let finite =
            [start, times, &[start_time, rtol, atol]].into_iter().flatten().all(|x| x.is_finite());
        let ordered = std::iter::once(&start_time).chain(times).is_sorted();
        let tolerant = rtol >= 0.0 && atol >= 0.0 && rtol + atol > 0.0;
        self.phase = match finite && ordered && tolerant {
            false => Awaited::Failed,
            true if self.write_present_rows(out) || start.is_empty() => Awaited::Done,
            true => self.ask_on_tangent(point, start_time, Awaited::Start),
        };
        self.status(out)
    }

    /// The work of an ordinary step is inlined, so that it has the caller's instruction set.
    #[inline(always)]
    pub fn advance(&mut self, point: &mut [f64], answer: &Answer, out: &mut [f64]) -> Status {
        self.progress.budget = self.progress.budget.saturating_sub(1);
        self.phase = match self.phase {
            Awaited::Stage(1) => self.take_stage::<2>(point, answer),
            Awaited::Stage(2) => self.take_stage::<3>(point, answer),
            Awaited::Stage(3) => self.take_stage::<4>(point, answer),
            Awaited::Stage(4) => self.take_stage::<5>(point, answer),
            Awaited::Stage(5) => self.take_stage::<6>(point, answer),
            Awaited::Stage(_) => match self.watch(STAGES - 1, point, answer) {
                Some(phase) => phase,
                None => self.finish_step(point, answer, out),
            },
            _ => self.between_steps(point, *answer, out),
        };
        self.status(out)
    }

    #[inline(always)]
    fn take_stage<const NEXT: usize>(&mut self, point: &mut [f64], answer: &Answer) -> Awaited {
        match self.watch(NEXT - 1, point, answer) {
            Some(phase) => phase,
            None => self.ask::<NEXT>(point, answer.slope),
        }
    }

    #[inline(never)]
    fn between_steps(&mut self, point: &mut [f64], answer: Answer, out: &mut [f64]) -> Awaited {
        match self.phase {
            Awaited::Start => self.probe(point, answer),
            Awaited::Probe => self.first_step(point, answer.slope),
            Awaited::BracketSearch => {
                self.search.narrow(&self.switches, answer.switches);
                self.continue_search(point)
            }
            Awaited::Before => self.reach_event(point, answer, out),
            Awaited::After => self.pass_event(point, answer, out),
            Awaited::Jump => {
                let (switches, states, span) = (&self.switches, self.states, self.progress.span);
                match self.jump.advance(EventContext { switches, states, span }, point, answer) {
                    true => Awaited::Jump,
                    false => self.ask_restart(point),
                }
            }
            Awaited::Restart => self.restart(point, answer, out),
            other @ (Awaited::Stage(_) | Awaited::Done | Awaited::Failed) => other,
        }
    }

    #[inline(always)]
    fn status(&self, out: &mut [f64]) -> Status {
        match self.phase {
            Awaited::Done => Status::Done,
            Awaited::Failed => {
                out.fill(f64::NAN);
                Status::Failed
            }
            _ => Status::Evaluate,
        }
    }

    fn ask_on_tangent(&self, point: &mut [f64], time: f64, phase: Awaited) -> Awaited {
        self.components.write_tangent(time - self.progress.time, ask_at(point, time));
        phase
    }

    /// Takes the slope and the switches at the present time. Gives whether the slope is finite.
    fn take_start(&mut self, answer: Answer) -> bool {
        self.components.set_first_slope(answer.slope);
        self.switches.start(answer.switches);
        answer.slope.iter().all(|x| x.is_finite())
    }

    /// This and `first_step` choose the first step as Hairer, Nørsett and Wanner do.
    fn probe(&mut self, point: &mut [f64], answer: Answer) -> Awaited {
        if !self.take_start(answer) {
            return Awaited::Failed;
        }
        let (size, speed) = (self.norm(|_, y| y.start), self.norm(|_, y| y.first_slope));
        let span = self.progress.span;
        let step = if size.min(speed) < 1e-5 { 1e-6 * span } else { 0.01 * size / speed };
        self.progress.longest_step =
            if self.switches.may_hide_curves() { span / FEWEST_STEPS } else { f64::INFINITY };
        self.progress.step_end = self.end_of(step.max(self.least_first_step()));
        self.ask_on_tangent(point, self.progress.step_end, Awaited::Probe)
    }

    fn first_step(&mut self, point: &mut [f64], slope: &[f64]) -> Awaited {
        let speed = self.norm(|_, y| y.first_slope);
        let curvature = self.norm(|i, y| slope[i] - y.first_slope) / self.step();
        let step = inverse_fifth_root(100.0 * speed.max(curvature)).min(100.0 * self.step());
        self.progress.natural_step = step.max(self.least_first_step());
        self.next_step(point)
    }

    /// The guess can be zero when a component starts at zero with almost no absolute tolerance.
    fn least_first_step(&self) -> f64 {
        self.least_step(self.progress.span)
    }

    fn least_step(&self, horizon: f64) -> f64 {
        (1e-12 * horizon).max(100.0 * f64::EPSILON * self.progress.time.abs())
    }

    /// The largest component, as a multiple of its tolerance at the start. A zero has none yet.
    fn norm(&self, value: impl Fn(usize, Component) -> f64) -> f64 {
        let scaled = |(i, component): (usize, Component)| {
            let tolerance = self.tolerance.at_size(component.start.abs());
            if tolerance > 0.0 { value(i, component).abs() / tolerance } else { 0.0 }
        };
        self.components.iter().enumerate().map(scaled).fold(0.0, f64::max)
    }

    fn step(&self) -> f64 {
        self.progress.step_end - self.progress.time
    }

    /// Never past the last time or a known event: the equations may not hold there.
    #[inline(always)]
    fn end_of(&self, step: f64) -> f64 {
        let SolveProgress { time, stop, cut_step, .. } = self.progress;
        let limit = stop.map_or(self.times[self.times.len() - 1], |stop| stop.before);
        let stretch = if cut_step.is_some() { 1.0 } else { 1.01 };
        if stretch * step < limit - time { (time + step).max(time.next_up()) } else { limit }
    }

    #[inline(always)]
    fn next_step(&mut self, point: &mut [f64]) -> Awaited {
        let SolveProgress { time, stop, budget, natural_step, longest_step, cut_step, .. } =
            self.progress;
        if budget == 0 {
            return Awaited::Failed;
        }
        if let Some(stop) = stop.filter(|stop| stop.before == time) {
            return self.begin_event(point, stop);
        }
        let step = natural_step.min(longest_step).min(cut_step.unwrap_or(f64::INFINITY));
        self.progress.step_end = self.end_of(step);
        self.ask::<1>(point, &[])
    }

    /// Records the slope of the stage before, which the first stage has already.
    #[inline(always)]
    fn ask<const STAGE: usize>(&mut self, point: &mut [f64], slope: &[f64]) -> Awaited {
        let (step, SolveProgress { time, step_end, .. }) = (self.step(), self.progress);
        let ys =
            ask_at(point, if NODES[STAGE] == 1.0 { step_end } else { time + NODES[STAGE] * step });
        self.components.reach::<STAGE>(step, slope, ys);
        if STAGE == STAGES - 1 && self.wants_rounding() {
            point[Query::Rounding as usize] = 1.0;
        }
        Awaited::Stage(STAGE)
    }

    fn wants_rounding(&self) -> bool {
        let SolveProgress { steps, just_rejected, .. } = self.progress;
        self.tolerance.follows_scale() && (just_rejected || steps.is_multiple_of(ROUNDING_INTERVAL))
    }

    /// Abandons the step if a switch has changed by this stage.
    #[inline(always)]
    fn watch(&mut self, stage: usize, point: &mut [f64], answer: &Answer) -> Option<Awaited> {
        let has_change = self.switches.record(stage, answer.switches);
        if has_change { self.meet_change(stage, point, answer.switches) } else { None }
    }

    #[cold]
    fn meet_change(&mut self, stage: usize, point: &mut [f64], words: &[f64]) -> Option<Awaited> {
        let changed = self.switches.first_changed(words, false)?;
        let bracket = Bracket { before: self.progress.time, after: point[Query::Time as usize] };
        let is_timed = self.switches.first_changed(words, true).is_some();
        let reach = bracket.after - bracket.before;
        // The first stage lies on the tangent.
        if is_timed || (stage == 1 && reach <= 2.0 * self.close()) {
            self.search.begin(&self.switches, bracket, words, is_timed);
            return Some(self.continue_search(point));
        }
        // The error will reject a step that is not finite.
        if self.progress.is_blind || !point.iter().all(|x| x.is_finite()) {
            return None;
        }
        self.approach(changed, Reading::of(words, changed), reach);
        Some(self.next_step(point))
    }

    fn close(&self) -> f64 {
        let SolveProgress { time, natural_step, span, .. } = self.progress;
        let share = CLOSE.min(self.tolerance.at_size(1.0));
        (share * natural_step.min(span)).max(4.0 * f64::EPSILON * time.abs())
    }

    /// Cuts the step to end just short of a switch on the state, which has changed within `reach`.
    fn approach(&mut self, changed: usize, reading: Reading, reach: f64) {
        let (close, step) = (self.close(), self.step());
        let (switch, progress) = (&mut self.switches.0[changed], &mut self.progress);
        let share = switch.share_before_change(switch.value(), reading.value);
        let share = if share > 0.0 && share <= 1.0 { share } else { 0.1 };
        let distance = share * reach * if progress.overshoots < 2 { 0.99 } else { 0.5 };
        progress.overshoots += 1;
        // A step whose first stage is `close` finds the switch on the tangent, if that meets it.
        let onto_tangent = close / NODES[1];
        progress.cut_step = Some(match distance < 0.5 * close {
            true if step > 1.5 * onto_tangent => onto_tangent,
            true => {
                switch.strike();
                progress.is_blind = true;
                step
            }
            false => distance,
        });
    }

    fn continue_search(&mut self, point: &mut [f64]) -> Awaited {
        match (self.search.next_trial(&self.switches), self.search.only_timed) {
            (Some(trial), _) => self.ask_on_tangent(point, trial, Awaited::BracketSearch),
            (None, true) => {
                self.progress.stop = Some(self.search.bracket);
                self.next_step(point)
            }
            (None, false) => self.begin_event(point, self.search.bracket),
        }
    }

    #[inline(always)]
    fn finish_step(&mut self, point: &mut [f64], answer: &Answer, out: &mut [f64]) -> Awaited {
        self.components.finish(self.step(), answer.slope);
        if self.wants_rounding() {
            self.tolerance.note_rounding(answer.rounding);
        }
        let (length, SolveProgress { time, step_end, written, .. }) = (self.step(), self.progress);
        let is_least = length <= self.least_step(self.times[written] - time);
        let (age, is_finest) =
            (step_end - self.progress.smooth_since, length <= self.least_step(0.0));
        let step = StepInfo { length, age, is_least, is_finest };
        let error = self.tolerance.error(&self.components, step);
        let progress = &mut self.progress;
        if error.is_in_tail && progress.tail_steps < MOST_FREE_TAIL_STEPS {
            progress.tail_steps += 1;
            progress.budget += STAGES - 1;
        }

        let most_growth = if progress.just_rejected { 1.0 } else { 10.0 };
        let growth = (0.9 * inverse_fifth_root(error.ratio)).clamp(0.2, most_growth);
        progress.just_rejected = error.ratio > 1.0;
        // A step that an event cut short is no reason to shrink the next.
        let was_cut = growth >= 1.0 && length < 0.99 * progress.natural_step;
        progress.natural_step =
            (length * growth).max(if was_cut { progress.natural_step } else { 0.0 });
        if progress.just_rejected {
            let is_stuck = progress.natural_step <= 4.0 * f64::EPSILON * time.abs();
            return if is_stuck { Awaited::Failed } else { self.next_step(point) };
        }
        // Where a pole in the slope moves with an input, the sensitivity is inf - inf.
        if is_least && self.is_leaving_pole() && self.jump.is_moved_at(time) {
            return Awaited::Failed;
        }
        let progress = &mut self.progress;
        if progress.near_misses < MOST_NEAR_MISSES
            && !(is_least || progress.is_blind)
            && let Some(share) = self.switches.near_miss()
        {
            progress.near_misses += 1;
            progress.cut_step = Some(length * share.max(0.01));
            return self.next_step(point);
        }
        self.accept_step(point, answer, out)
    }

    fn is_leaving_pole(&self) -> bool {
        let speed = |y: &Component| y.first_slope.abs();
        let fastest =
            self.components.iter().take(self.states).max_by(|a, b| speed(a).total_cmp(&speed(b)));
        fastest.is_some_and(|y| y.is_slowing())
    }

    #[inline(always)]
    fn accept_step(&mut self, point: &mut [f64], answer: &Answer, out: &mut [f64]) -> Awaited {
        let (step, SolveProgress { time, step_end, .. }) = (self.step(), self.progress);
        while let Some((at, row)) = self.next_row(step_end, out) {
            self.components.interpolate(step, (at - time) / step, row);
        }
        if self.is_written() {
            return Awaited::Done;
        }
        self.components.move_on();
        self.tolerance.note_sizes(&self.components);
        self.switches.note_step(step > LONG * self.progress.natural_step);
        let progress = &mut self.progress;
        match progress.cut_step {
            None => self.switches.start_next(answer.switches),
            Some(_) => self.switches.start(answer.switches),
        }
        // After an overshoot the switch is just ahead, and a short step gauges it best.
        let cut =
            progress.cut_step.map(|cut| if progress.overshoots > 0 { cut } else { 10.0 * cut });
        progress.cut_step = cut.filter(|&cut| cut < progress.natural_step);
        (progress.time, progress.steps) = (step_end, progress.steps + 1);
        (progress.overshoots, progress.near_misses, progress.events_since_step) = (0, 0, 0);
        progress.is_blind = false;
        self.next_step(point)
    }

    fn begin_event(&mut self, point: &mut [f64], bracket: Bracket) -> Awaited {
        let time = self.progress.time;
        self.jump.before.place(bracket.before, time, &self.components);
        self.jump.after.place(bracket.after, time, &self.components);
        self.jump.before.ask(point);
        Awaited::Before
    }

    fn reach_event(&mut self, point: &mut [f64], answer: Answer, out: &mut [f64]) -> Awaited {
        self.jump.before.record(answer);
        let elapsed = self.jump.before.time - self.progress.time;
        let is_straight = (0..self.states).all(|i| {
            let turn = answer.slope[i] - self.components.get(i).first_slope;
            self.tolerance.is_negligible(i, 0.5 * elapsed * turn)
        });
        if !is_straight && elapsed > self.least_step(self.progress.span) {
            self.progress.natural_step = 0.5 * elapsed;
            return self.next_step(point);
        }
        let (time, last) = (self.progress.time, self.jump.after.time.next_down());
        while let Some((at, row)) = self.next_row(last, out) {
            self.components.write_tangent(at - time, row);
        }
        if self.is_written() {
            return Awaited::Done;
        }
        self.jump.after.ask(point);
        Awaited::After
    }

    fn pass_event(&mut self, point: &mut [f64], answer: Answer, out: &mut [f64]) -> Awaited {
        self.jump.after.record(answer);
        let (states, progress) = (self.states, &mut self.progress);
        progress.events += 1;
        progress.events_since_step += 1;
        if progress.events_since_step > MOST_EVENTS_AT_ONCE {
            return Awaited::Failed;
        }
        if progress.events_since_step == 1 && progress.events <= MOST_PAID_EVENTS {
            progress.budget += BUDGET_PER_EVENT;
        }
        let step = progress.natural_step.min(progress.span);
        let is_kink = (0..states).all(|i| {
            self.tolerance.is_negligible(i, step * (answer.slope[i] - self.jump.before.slope[i]))
        });
        let context = EventContext { switches: &self.switches, states, span: progress.span };
        let jumps = self.components.count() > states && self.jump.begin(context, point);
        let is_crowded = progress.time - progress.smooth_since < CROWDED * progress.span;
        if let Some(changed) = self.switches.first_changed(answer.switches, false)
            && is_kink
        {
            let [before, after] = [&self.jump.before.switches, answer.switches]
                .map(|words| Reading::of(words, changed).value);
            self.switches.0[changed].note_kink((after - before).abs(), is_crowded);
        }
        if jumps { Awaited::Jump } else { self.restart(point, answer, out) }
    }

    fn ask_restart(&self, point: &mut [f64]) -> Awaited {
        self.jump.after.ask(point);
        Awaited::Restart
    }

    fn restart(&mut self, point: &mut [f64], answer: Answer, out: &mut [f64]) -> Awaited {
        let (after, progress) = (&self.jump.after, &mut self.progress);
        if !after.components.iter().all(|y| y.is_finite()) {
            return Awaited::Failed;
        }
        self.components.set_start(&after.components);
        (progress.time, progress.smooth_since) = (after.time, after.time);
        progress.stop = progress.stop.filter(|stop| stop.before >= after.time);
        (progress.cut_step, progress.overshoots, progress.near_misses) = (None, 0, 0);
        progress.is_blind = false;
        self.tolerance.note_sizes(&self.components);
        if self.write_present_rows(out) {
            return Awaited::Done;
        }
        if self.take_start(answer) {
            return self.next_step(point);
        }
        // The slope may be singular at the event itself, as the derivative of a root is.
        self.progress.events_since_step += 1;
        if self.progress.events_since_step > MOST_EVENTS_AT_ONCE {
            return Awaited::Failed;
        }
        self.jump.after.time = self.jump.after.time.next_up();
        self.ask_restart(point)
    }

    /// Gives whether those were the last.
    fn write_present_rows(&mut self, out: &mut [f64]) -> bool {
        while let Some((_, row)) = self.next_row(self.progress.time, out) {
            self.components.write_start(row);
        }
        self.is_written()
    }

    /// The next time, if it is no later than `until`, and its row, which the caller must write.
    #[inline(always)]
    fn next_row<'o>(&mut self, until: f64, out: &'o mut [f64]) -> Option<(f64, &'o mut [f64])> {
        let (n, written) = (self.components.count(), self.progress.written);
        let time = *self.times.get(written).filter(|&&time| time <= until)?;
        self.progress.written += 1;
        Some((time, &mut out[written * n..][..n]))
    }

    fn is_written(&self) -> bool {
        self.progress.written == self.times.len()
    }
}
