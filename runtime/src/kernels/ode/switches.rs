//! Watches the switches through the stages of a step.

use super::dormand_prince::NODES;

/// A switch is its value, its side and its kind.
pub const SWITCH_WORDS: usize = 3;

/// The stages through whose values a cubic is laid. The others are less accurate, or coincide.
const FITTED: [usize; 4] = [0, 2, 3, 6];

/// Against chattering. Each change of a switch that has no effect adds to its count of strikes, and
/// each step without one takes a strike away. A switch with too many is ignored as rounding noise.
const STRIKES_PER_KINK: u32 = 4;
const MOST_STRIKES: u32 = 32;
/// A value that follows noise stays within this many of its roundings of a change, or within this
/// share of its widest swing.
const NOISY_ROUNDINGS: f64 = 1e6;
const NOISY_SHARE: f64 = 1e-4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SwitchKind {
    pub role: Role,
    /// Whether the side is the whole number below the value, rather than 1 above zero and 0 below.
    pub counts: bool,
    /// Whether it depends on the time and not on the state.
    pub is_timed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    /// The slope may jump where the side changes.
    #[default]
    Jump,
    /// The slope does not jump there, but may have a narrow pulse or a steep front.
    Landmark,
    /// The value is an exponent, with one side only. A step must not pass over a peak in it.
    Exponent,
}

impl SwitchKind {
    pub fn word(self) -> f64 {
        f64::from((self.role as u8) << 2 | u8::from(self.counts) << 1 | u8::from(self.is_timed))
    }

    fn of_word(word: f64) -> Self {
        let bits = word as usize;
        let role = [Role::Jump, Role::Landmark, Role::Exponent][bits >> 2];
        Self { role, counts: bits & 2 != 0, is_timed: bits & 1 != 0 }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub value: f64,
    pub side: f64,
}

impl Reading {
    pub fn of(words: &[f64], switch: usize) -> Self {
        Self { value: words[switch * SWITCH_WORDS], side: words[switch * SWITCH_WORDS + 1] }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Switch {
    pub kind: SwitchKind,
    /// At the start of the step.
    pub side: f64,
    /// At each of the `FITTED` stages.
    values: [f64; 4],
    /// Whether its side changed where the step starts.
    pub has_just_changed: bool,
    /// Whether any stage has been on another side since then, in any try at the step.
    has_strayed: bool,
    /// How far the value has been from changing: on its present side, and in the whole solve.
    swing: f64,
    widest_swing: f64,
    strikes: u32,
}

impl Switch {
    pub fn value(&self) -> f64 {
        self.values[0]
    }

    pub fn differs(&self, reading: Reading) -> bool {
        self.side != reading.side && !(self.side.is_nan() && reading.side.is_nan())
    }

    pub fn is_watched(&self) -> bool {
        self.strikes < MOST_STRIKES
    }

    pub fn strike(&mut self) {
        self.strikes = (self.strikes + STRIKES_PER_KINK).min(MOST_STRIKES + STRIKES_PER_KINK);
    }

    /// Notes a change without effect, across which the value moved by `rounding`.
    pub fn note_kink(&mut self, rounding: f64, is_crowded: bool) {
        let noise = (NOISY_ROUNDINGS * rounding).max(NOISY_SHARE * self.widest_swing);
        if self.swing > noise {
            self.strikes = 0;
        } else if is_crowded || !self.kind.is_timed {
            self.strike();
        }
    }

    fn note_step(&mut self, is_long: bool) {
        // A solution that rests beside a switch is taken over it only by the stages' errors.
        let rests = self.values[FITTED.len() - 1] == self.value();
        if self.has_strayed && is_long && rests && !self.kind.is_timed {
            self.strike();
        }
        let [low, high] = self.bounds();
        let margins = self.values.map(|value| (value - low).min(high - value));
        self.swing = margins.into_iter().fold(self.swing, f64::max);
        self.widest_swing = self.widest_swing.max(self.swing);
    }

    /// The values between which it keeps its side.
    fn bounds(&self) -> [f64; 2] {
        match self.kind.counts {
            true => [self.side, self.side + 1.0],
            false if self.side == 0.0 => [f64::NEG_INFINITY, 0.0],
            false => [0.0, f64::INFINITY],
        }
    }

    /// How far along the line between two values it leaves its side. It may be NaN.
    pub fn share_before_change(&self, from: f64, to: f64) -> f64 {
        let [low, high] = self.bounds();
        (if to > from { high - from } else { low - from }) / (to - from)
    }

    /// The share of the step at which the value turns back, if it may have left its side by then.
    fn near_miss(&self) -> Option<f64> {
        let ([first, .., last], [low, high]) = (self.values, self.bounds());
        let is_exponent = self.kind.role == Role::Exponent;
        let (least, most) = (first.min(last), first.max(last));
        let is_near = |value: f64| match is_exponent {
            true => value > most + 1.0,
            false => high - value < 0.5 * (high - most) || value - low < 0.5 * (least - low),
        };
        // The cubic strays from its chord by less than twice as much as the two inner values do together.
        let [at_p, at_q] =
            [1, 2].map(|at| (self.values[at] - first - NODES[FITTED[at]] * (last - first)).abs());
        let reach = 2.0 * (at_p + at_q);
        if !(is_near(most + reach) || is_near(least - reach)) {
            return None;
        }
        turning_points(self.values).find(|&(_, value)| is_near(value)).map(|(share, _)| share)
    }
}

/// Where within the step the cubic through some values turns, and its value there.
fn turning_points(values: [f64; 4]) -> impl Iterator<Item = (f64, f64)> {
    let [_, p, q, _] = FITTED.map(|stage| NODES[stage]);
    let [at_p, at_q, at_end] =
        [(1, p), (2, q), (3, 1.0)].map(|(at, node)| (values[at] - values[0]) / node);
    let curvature = (at_q - at_p) / (q - p);
    let cubic = ((at_end - at_q) / (1.0 - q) - curvature) / (1.0 - p);
    let (square, linear) = (curvature - cubic * (p + q), at_p - curvature * p + cubic * p * q);
    // This form of the roots keeps its digits when the cubic term vanishes.
    let pivot = -(square + (square * square - 3.0 * cubic * linear).sqrt().copysign(square));
    let roots = [linear / pivot, pivot / (3.0 * cubic)].into_iter();
    let value = move |x: f64| values[0] + x * (linear + x * (square + x * cubic));
    roots.filter(|&x| 0.0 < x && x < 1.0).map(move |x| (x, value(x)))
}

#[derive(Clone, Debug, Default)]
pub struct Switches(pub Vec<Switch>);

impl Switches {
    /// Takes the values and sides at the start of a step.
    pub fn start(&mut self, words: &[f64]) {
        self.0.resize(words.len() / SWITCH_WORDS, Switch::default());
        for (switch, words) in self.0.iter_mut().zip(words.chunks_exact(SWITCH_WORDS)) {
            switch.has_just_changed = switch.differs(Reading::of(words, 0));
            if switch.has_just_changed {
                switch.swing = 0.0;
            }
            (switch.values[0], switch.side, switch.has_strayed) = (words[0], words[1], false);
            switch.kind = SwitchKind::of_word(words[2]);
        }
    }

    /// The same, after a step that was not cut short.
    pub fn start_next(&mut self, words: &[f64]) {
        for switch in self.0.iter_mut().filter(|switch| switch.is_watched() || !switch.has_strayed)
        {
            switch.strikes = switch.strikes.saturating_sub(1);
        }
        self.start(words);
    }

    /// Takes in the stages of a step that is kept.
    pub fn note_step(&mut self, is_long: bool) {
        self.0.iter_mut().for_each(|switch| switch.note_step(is_long));
    }

    /// Gives whether any has changed its side.
    #[inline(always)]
    pub fn record(&mut self, stage: usize, words: &[f64]) -> bool {
        let (place, mut any) = (FITTED.iter().position(|&fitted| fitted == stage), false);
        for (switch, &[value, side, _]) in self.0.iter_mut().zip(words.as_chunks().0) {
            if switch.differs(Reading { value, side }) {
                (switch.has_strayed, any) = (true, true);
            }
            if let Some(place) = place {
                switch.values[place] = value;
            }
        }
        any
    }

    /// The first that is watched and has changed its side.
    pub fn first_changed(&self, words: &[f64], only_timed: bool) -> Option<usize> {
        self.0.iter().enumerate().position(|(index, switch)| {
            switch.differs(Reading::of(words, index))
                && switch.is_watched()
                && (switch.kind.is_timed || !only_timed)
        })
    }

    /// The earliest share of the step at which a switch may have changed and changed back.
    pub fn near_miss(&self) -> Option<f64> {
        let watched = self.0.iter().filter(|switch| switch.is_watched());
        watched.filter_map(Switch::near_miss).reduce(f64::min)
    }

    /// Whether the error estimate could miss a narrow feature, in the time or in a comparison.
    pub fn may_hide_curves(&self) -> bool {
        let kinds = || self.0.iter().map(|switch| switch.kind);
        let compares_state = kinds().any(|kind| kind.role == Role::Jump && !kind.is_timed);
        kinds().any(|kind| kind.role != Role::Jump && (kind.is_timed || compares_state))
    }
}
