//! Replacing draws by the normal quantiles of their ranks.

use std::f64::consts::{SQRT_2, TAU};

/// A value and where it came from.
pub type Ranked = (f64, usize);

/// The normal score of each rank among a fixed number of values.
#[derive(Default)]
pub struct Scores(Vec<f64>);

impl Scores {
    pub fn new(count: usize) -> Scores {
        let mut scores = vec![0.0; count];
        for rank in 0..count / 2 {
            scores[rank] = score(rank as f64, count);
            scores[count - 1 - rank] = -scores[rank];
        }
        Scores(scores)
    }

    /// Writes each sorted value's score to its place. Equal values share their mean rank.
    pub fn assign(&self, sorted: &[Ranked], places: &mut [f64]) {
        let mut below = 0;
        for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
            let score = match equal.len() % 2 {
                1 => self.0[below + equal.len() / 2],
                _ => score((below + equal.len() / 2) as f64 - 0.5, sorted.len()),
            };
            equal.iter().for_each(|&(_, place)| places[place] = score);
            below += equal.len();
        }
    }
}

/// Blom's score, for a rank counted from 0.
fn score(rank: f64, count: usize) -> f64 {
    let probability = (rank + 0.625) / (count as f64 + 0.25);
    let tail = probability.min(1.0 - probability);
    // Abramowitz and Stegun 26.2.22, then two steps of Halley's method.
    let t = (-2.0 * libm::log(tail)).sqrt();
    let mut z = (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t)) - t;
    for _ in 0..2 {
        let step = (0.5 * libm::erfc(-z / SQRT_2) - tail) * TAU.sqrt() * libm::exp(0.5 * z * z);
        z -= step / (1.0 + 0.5 * z * step);
    }
    z.copysign(probability - 0.5)
}

/// Sorts the values, which must not be NaN, into `sorted`.
pub fn sort(values: &[f64], sorted: &mut Vec<Ranked>) {
    // Bare integers sort several times faster than pairs, so each key gives its lowest bits to the
    // index. Only values that agree in all their other bits are then out of order.
    let index_mask = values.len().next_power_of_two() as i64 - 1;
    let key = |value: f64| {
        let bits = value.to_bits() as i64;
        (bits ^ ((bits >> 63) & i64::MAX)) & !index_mask
    };
    let mut keys: Vec<i64> =
        values.iter().zip(0..).map(|(&value, index)| key(value) | index).collect();
    keys.sort_unstable();
    sorted.clear();
    sorted.extend(
        keys.iter().map(|key| (key & index_mask) as usize).map(|index| (values[index], index)),
    );
    if !sorted.is_sorted_by(|a, b| a.0 <= b.0) {
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
}

/// The distances of an even number of sorted values from their median, sorted.
pub fn fold(sorted: &[Ranked], folded: &mut Vec<Ranked>) {
    let middle = sorted.len() / 2;
    let median = 0.5 * sorted[middle - 1].0 + 0.5 * sorted[middle].0;
    // The furthest value that is left is always at one of the two ends.
    let (mut low, mut high) = (0, sorted.len());
    folded.resize(sorted.len(), (0.0, 0));
    for place in folded.iter_mut().rev() {
        let take_low = median - sorted[low].0 > sorted[high - 1].0 - median;
        let (value, index) = sorted[std::hint::select_unpredictable(take_low, low, high - 1)];
        *place = ((value - median).abs(), index);
        low += usize::from(take_low);
        high -= usize::from(!take_low);
    }
}

/// Linear interpolation between order statistics, as R and NumPy do by default.
pub fn quantile(sorted: &[Ranked], probability: f64) -> f64 {
    let position = probability * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize].0, sorted[position.ceil() as usize].0);
    match (below.is_finite(), above.is_finite()) {
        (true, true) => below + (above - below) * position.fract(),
        (true, false) => above,
        (false, _) => below,
    }
}
