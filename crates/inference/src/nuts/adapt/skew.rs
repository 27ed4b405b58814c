//! Fits a skew transform to each coordinate whose skew accounts for much of its Fisher divergence.

use crate::nuts::skew::SkewTransform;
use crate::nuts::trajectory::Point;

const MIN_DRAWS: usize = 50;

/// Tried in turn, for as long as each fits better than the last.
const ASYMMETRIES: [f64; 5] = [0.3, 0.4, 0.5, 0.6, 0.7];

/// A transform is used only if it lowers the divergence by this much, and by this share. Otherwise
/// other coordinates are the main cause, and it would curve a straight ridge or narrow a funnel.
const MIN_GAIN: f64 = 0.05;
const MIN_SHARE: f64 = 0.25;

/// One coordinate of a draw and of its gradient.
type DrawAndGradient = [f64; 2];

/// Each transform comes with the best scale for its unskewed coordinate.
pub fn find(points: &[Point]) -> Vec<(SkewTransform, f64)> {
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

fn fit(coordinate: usize, pairs: &[DrawAndGradient]) -> Option<(SkewTransform, f64)> {
    let mut marginal = Marginal::of(pairs, None);
    if marginal.divergence() < MIN_GAIN {
        return None;
    }
    let (centre, width) = (marginal.mean, marginal.draws);
    let offsets = pairs.iter().map(|[draw, _]| draw - centre);
    let third_moment: f64 = offsets.map(|offset| offset * offset * offset).sum();
    let best = ASYMMETRIES.into_iter().map_while(|asymmetry| {
        let asymmetry = asymmetry.copysign(third_moment);
        let skew = SkewTransform { coordinate, centre, width, asymmetry };
        let unskewed = Marginal::of(pairs, Some(skew));
        (unskewed.divergence() < marginal.divergence()).then(|| {
            marginal = unskewed;
            skew
        })
    });
    let skew = best.last()?;
    // It must help in both halves of the draws, so that one excursion cannot decide it.
    let is_confirmed = pairs.chunks(pairs.len().div_ceil(2)).all(|half| {
        let [before, after] = [None, Some(skew)].map(|skew| Marginal::of(half, skew).divergence());
        before - after > MIN_GAIN.max(MIN_SHARE * before)
    });
    let scale = (marginal.draws / marginal.gradients).sqrt();
    (is_confirmed && scale.is_normal()).then_some((skew, scale))
}

/// The mean of a coordinate's draws, and the standard deviations of those and of their gradients.
struct Marginal {
    mean: f64,
    draws: f64,
    gradients: f64,
}

impl Marginal {
    fn of(pairs: &[DrawAndGradient], skew: Option<SkewTransform>) -> Marginal {
        let unskew = |[draw, gradient]: DrawAndGradient| match skew {
            Some(skew) => {
                let unskewed = skew.unskew(draw, gradient);
                [unskewed.position, unskewed.gradient]
            }
            None => [draw, gradient],
        };
        let (origin, count) = (unskew(pairs[0]), pairs.len() as f64);
        let (mut sums, mut squares) = ([0.0; 2], [0.0; 2]);
        for pair in pairs.iter().copied().map(unskew) {
            for i in 0..2 {
                let offset = pair[i] - origin[i];
                sums[i] += offset;
                squares[i] += offset * offset;
            }
        }
        let means = sums.map(|sum| sum / count);
        let [draws, gradients] = [0, 1].map(|i| (squares[i] / count - means[i] * means[i]).sqrt());
        Marginal { mean: origin[0] + means[0], draws, gradients }
    }

    /// Rises with the Fisher divergence at the best scale, from zero for an independent normal.
    fn divergence(&self) -> f64 {
        libm::log(self.draws * self.gradients)
    }
}
