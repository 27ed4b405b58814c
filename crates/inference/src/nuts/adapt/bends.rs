//! The coordinates whose skew accounts for much of their Fisher divergence.

use crate::nuts::bend::Bend;
use crate::nuts::trajectory::Point;

const MIN_DRAWS: usize = 50;

/// Tried in turn, for as long as each fits better than the last.
const LEANS: [f64; 5] = [0.3, 0.4, 0.5, 0.6, 0.7];

/// A bend has to lower a coordinate's misfit by this much, and by this share of it. Otherwise other
/// coordinates are the main cause, and it would curve a straight ridge or narrow a funnel's neck.
const MIN_GAIN: f64 = 0.05;
const MIN_SHARE: f64 = 0.25;

/// One coordinate of a draw and of its gradient.
type Pair = [f64; 2];

/// Each bend comes with the best scale for its straight coordinate.
pub fn find(points: &[Point]) -> Vec<(Bend, f64)> {
    if points.len() < MIN_DRAWS {
        return Vec::new();
    }
    let mut pairs = Vec::new();
    let fit = |i| {
        pairs.clear();
        pairs.extend(points.iter().map(|p| [p.position.values()[i], p.gradient.values()[i]]));
        fit(i, &pairs)
    };
    (0..points[0].position.dimension()).filter_map(fit).collect()
}

fn fit(coordinate: usize, pairs: &[Pair]) -> Option<(Bend, f64)> {
    let mut spread = Spread::of(pairs, None);
    if spread.misfit() < MIN_GAIN {
        return None;
    }
    let (centre, width) = (spread.mean, spread.draws);
    let offsets = pairs.iter().map(|[draw, _]| draw - centre);
    let skew: f64 = offsets.map(|offset| offset * offset * offset).sum();
    let best = LEANS.into_iter().map_while(|lean| {
        let bend = Bend { coordinate, centre, width, lean: lean.copysign(skew) };
        let straight = Spread::of(pairs, Some(bend));
        (straight.misfit() < spread.misfit()).then(|| {
            spread = straight;
            bend
        })
    });
    let bend = best.last()?;
    // One visit to a sharp corner is not evidence.
    let is_confirmed = pairs.chunks(pairs.len().div_ceil(2)).all(|half| {
        let [before, after] = [None, Some(bend)].map(|bend| Spread::of(half, bend).misfit());
        before - after > MIN_GAIN.max(MIN_SHARE * before)
    });
    let scale = (spread.draws / spread.gradients).sqrt();
    (is_confirmed && scale.is_normal()).then_some((bend, scale))
}

/// The mean of a coordinate's draws, and the standard deviations of those and of their gradients.
struct Spread {
    mean: f64,
    draws: f64,
    gradients: f64,
}

impl Spread {
    fn of(pairs: &[Pair], bend: Option<Bend>) -> Spread {
        let straighten = |[draw, gradient]: Pair| match bend {
            Some(bend) => {
                let straight = bend.straighten(draw, gradient);
                [straight.position, straight.gradient]
            }
            None => [draw, gradient],
        };
        let (origin, count) = (straighten(pairs[0]), pairs.len() as f64);
        let (mut sums, mut squares) = ([0.0; 2], [0.0; 2]);
        for pair in pairs.iter().copied().map(straighten) {
            for i in 0..2 {
                let offset = pair[i] - origin[i];
                sums[i] += offset;
                squares[i] += offset * offset;
            }
        }
        let means = sums.map(|sum| sum / count);
        let [draws, gradients] = [0, 1].map(|i| (squares[i] / count - means[i] * means[i]).sqrt());
        Spread { mean: origin[0] + means[0], draws, gradients }
    }

    /// Rises with the Fisher divergence at the best scale, from zero for an independent normal.
    fn misfit(&self) -> f64 {
        libm::log(self.draws * self.gradients)
    }
}
