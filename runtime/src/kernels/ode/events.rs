//! Event location, and the jump in the forward sensitivities at an event.
//!
//! Both happen on the tangent at the start of a step. That is exact for a switch on the time. To one
//! on the state, the solver first steps very close.

use super::dormand_prince::Components;
use super::switches::{Reading, Role, Switches};
use super::{Answer, Query, ask_at};

/// Two moments between which a switch changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bracket {
    pub before: f64,
    pub after: f64,
}

/// Narrows a bracket by regula falsi, and by bisection where that is slow.
#[derive(Clone, Debug, Default)]
pub struct BracketSearch {
    pub bracket: Bracket,
    pub only_timed: bool,
    /// Each switch's value at `before`.
    values: Vec<f64>,
    /// The first switch that has changed at `after`, and its value there.
    changed: (usize, f64),
    /// Near zero, neighbouring reals are needlessly close.
    resolution: f64,
    trial: f64,
    /// The start of the step.
    origin: f64,
    /// How many trials in a row have failed to halve the bracket.
    stalls: u32,
}

impl BracketSearch {
    /// `words` are the switches at the end of the bracket.
    pub fn begin(
        &mut self,
        switches: &Switches,
        bracket: Bracket,
        words: &[f64],
        only_timed: bool,
    ) {
        self.values.clear();
        self.values.extend(switches.0.iter().map(|switch| switch.value()));
        (self.only_timed, self.stalls) = (only_timed, 0);
        self.resolution = 1e-18 * (bracket.after - bracket.before);
        (self.bracket, self.trial, self.origin) = (bracket, bracket.after, bracket.before);
        self.narrow(switches, words);
        self.stalls = 0;
    }

    /// `words` are the switches at the last trial.
    pub fn narrow(&mut self, switches: &Switches, words: &[f64]) {
        let width = self.width();
        if let Some(switch) = switches.first_changed(words, self.only_timed) {
            (self.bracket.after, self.changed) =
                (self.trial, (switch, Reading::of(words, switch).value));
        } else {
            self.bracket.before = self.trial;
            for (switch, value) in self.values.iter_mut().enumerate() {
                *value = Reading::of(words, switch).value;
            }
        }
        self.stalls = if self.width() > 0.75 * width { self.stalls + 1 } else { 0 };
    }

    /// `None` once the bracket is as narrow as it can be.
    pub fn next_trial(&mut self, switches: &Switches) -> Option<f64> {
        let (Bracket { before, after }, (switch, value)) = (self.bracket, self.changed);
        let least = before.next_up().max(before + self.resolution);
        let most = after.next_down().min(after - self.resolution);
        (least <= most).then_some(())?;
        let share = switches.0[switch].share_before_change(self.values[switch], value);
        let share = if self.stalls < 2 && (0.0..=1.0).contains(&share) { share } else { 0.5 };
        // Rounding blurs the change just made, so its return is sought from the far end.
        let is_blurred = before == self.origin && switches.0[switch].has_just_changed;
        let share = if is_blurred { share.max(0.1) } else { share };
        self.trial = (before + share * self.width()).clamp(least, most);
        Some(self.trial)
    }

    fn width(&self) -> f64 {
        self.bracket.after - self.bracket.before
    }
}

/// The solution on one side of an event.
#[derive(Clone, Debug, Default)]
pub struct Side {
    pub time: f64,
    pub components: Vec<f64>,
    pub slope: Vec<f64>,
    pub switches: Vec<f64>,
}

impl Side {
    pub fn place(&mut self, time: f64, start_time: f64, components: &Components) {
        self.time = time;
        self.components.resize(components.count(), 0.0);
        components.write_tangent(time - start_time, &mut self.components);
    }

    pub fn ask(&self, point: &mut [f64]) {
        ask_at(point, self.time).copy_from_slice(&self.components);
    }

    pub fn record(&mut self, answer: Answer) {
        answer.slope.clone_into(&mut self.slope);
        answer.switches.clone_into(&mut self.switches);
    }
}

/// If an input delays an event by `d`, the old slope acts for that much longer. So the sensitivity
/// to that input gains `d` times the old slope less the new.
///
/// The whole jump is first put down to the first switch that changed, since later ones may have
/// changed only because it did. An independent switch at the same moment is then held on its old
/// side for one evaluation, and the difference in the slope is its own part of the jump.
#[derive(Clone, Debug, Default)]
pub struct Jump {
    pub before: Side,
    pub after: Side,
    /// By input, for the first switch that changed and for the one at hand.
    first_delays: Vec<f64>,
    delays: Vec<f64>,
    awaited: Awaited,
}

#[derive(Clone, Copy, Debug, Default)]
enum Awaited {
    #[default]
    Nothing,
    FirstGradient(usize),
    Gradient(usize),
    HeldSlope(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct EventContext<'a> {
    pub switches: &'a Switches,
    pub states: usize,
    /// From the start to the last time.
    pub span: f64,
}

impl Jump {
    /// Gives whether `point` is to be evaluated, as `advance` does. If not, `after` is complete.
    pub fn begin(&mut self, context: EventContext, point: &mut [f64]) -> bool {
        self.forget();
        let first = self.next_changed(context, 0);
        self.awaited = first.map_or(Awaited::Nothing, Awaited::FirstGradient);
        self.ask(point)
    }

    pub fn advance(&mut self, context: EventContext, point: &mut [f64], answer: Answer) -> bool {
        let states = context.states;
        let done = match self.awaited {
            Awaited::Nothing => return false,
            Awaited::FirstGradient(switch) => {
                self.find_delays(states, answer.gradient);
                self.first_delays.clone_from(&self.delays);
                add_jumps(&mut self.after, &self.before.slope[..states], &self.delays);
                switch
            }
            Awaited::Gradient(switch) => {
                let rate = self.find_delays(states, answer.gradient);
                let [before, after] = [&self.before, &self.after]
                    .map(|side| Reading::of(&side.switches, switch).value);
                let gap = 4.0 * (self.after.time - self.before.time) + 1e-9 * context.span;
                let is_continuous = (after - before).abs() <= rate.abs() * gap;
                for (delay, &first) in self.delays.iter_mut().zip(&self.first_delays) {
                    *delay = difference(*delay, first);
                }
                if is_continuous && self.delays.iter().any(|&delay| delay != 0.0) {
                    self.awaited = Awaited::HeldSlope(switch);
                    return self.ask(point);
                }
                switch
            }
            Awaited::HeldSlope(switch) => {
                add_jumps(&mut self.after, &answer.slope[..states], &self.delays);
                switch
            }
        };
        let next = self.next_changed(context, done + 1);
        self.awaited = next.map_or(Awaited::Nothing, Awaited::Gradient);
        self.ask(point)
    }

    pub fn forget(&mut self) {
        self.first_delays.clear();
    }

    /// Whether the last event was at this time, and an input moves it.
    pub fn is_moved_at(&self, time: f64) -> bool {
        self.after.time == time && self.first_delays.iter().any(|&delay| delay != 0.0)
    }

    fn next_changed(&self, context: EventContext, from: usize) -> Option<usize> {
        let switches = &context.switches.0;
        (from..switches.len()).find(|&index| {
            let switch = &switches[index];
            switch.kind.role == Role::Jump
                && switch.is_watched()
                && switch.differs(Reading::of(&self.after.switches, index))
        })
    }

    fn ask(&self, point: &mut [f64]) -> bool {
        match self.awaited {
            Awaited::Nothing => return false,
            Awaited::FirstGradient(switch) | Awaited::Gradient(switch) => {
                // A value may rest at zero on one side, as `max(x, 0)` does.
                let rests = Reading::of(&self.before.switches, switch).value == 0.0;
                (if rests { &self.after } else { &self.before }).ask(point);
                point[Query::Gradient as usize] = switch as f64;
            }
            Awaited::HeldSlope(switch) => {
                self.after.ask(point);
                point[Query::Held as usize] = switch as f64;
                point[Query::HeldSide as usize] = Reading::of(&self.before.switches, switch).side;
            }
        }
        true
    }

    /// Gives the rate at which the switch's value changes along the solution.
    fn find_delays(&mut self, states: usize, gradient: &[f64]) -> f64 {
        let (in_time, in_states, in_inputs) =
            (gradient[0], &gradient[1..=states], &gradient[1 + states..]);
        let through_states = |motion: &[f64]| -> f64 {
            in_states.iter().zip(motion).map(|(partial, motion)| partial * motion).sum()
        };
        let rate = in_time + through_states(&self.before.slope);
        let sensitivities = self.before.components[states..].chunks_exact(states);
        self.delays.clear();
        self.delays.extend(sensitivities.zip(in_inputs).map(|(sensitivity, direct)| {
            let shift = direct + through_states(sensitivity);
            if shift == 0.0 { 0.0 } else { -shift / rate }
        }));
        rate
    }
}

fn add_jumps(after: &mut Side, old_slope: &[f64], delays: &[f64]) {
    let sensitivities = after.components[old_slope.len()..].chunks_exact_mut(old_slope.len());
    for (sensitivity, delay) in sensitivities.zip(delays) {
        for ((sensitivity, &old), &new) in sensitivity.iter_mut().zip(old_slope).zip(&after.slope) {
            // Where the solution only grazes a kink, the delay is huge and the jump is all rounding.
            let jump = difference(old, new);
            *sensitivity += if jump == 0.0 { 0.0 } else { jump * delay };
        }
    }
}

/// `a - b`, or 0 if that is no more than rounding.
fn difference(a: f64, b: f64) -> f64 {
    if (a - b).abs() <= 1e-13 * a.abs().min(b.abs()) { 0.0 } else { a - b }
}
