//! Chooses the cheapest coordinates in which a chain will mix well.

use super::{Recentring, TransportMap};
use crate::density::Fault;
use crate::hierarchy::Multilevel;
use crate::nuts::moments::RunningVariance;
use crate::nuts::trajectory::Point;
use crate::nuts::vector::Vector;

/// A map counts as cheap up to this time, or up to that of a gradient.
const CHEAP_NANOSECONDS: f64 = 8000.0;

/// A cheap map is used unless the model's own coordinates are this close to the best.
const NEGLIGIBLE: Shortfall = Shortfall { stiffness: 1.5, funnel: 0.05 };

/// A costly one only where the cheaper choice falls this far short.
const TOLERABLE: Shortfall = Shortfall { stiffness: 60.0, funnel: 0.5 };

/// If no choice is tolerable, a map must still shrink the funnel by this factor.
const FAR_BETTER: f64 = 50.0;

pub struct Choice {
    /// Absent for the model's own coordinates.
    pub recentring: Option<(Recentring, TransportMap)>,
    pub points: Vec<Point>,
}

/// How much worse the scales mix than in the best coordinates, for the worst of them.
#[derive(Clone, Copy, Debug)]
struct Shortfall {
    /// The ratio of the variances of a scale's gradient. So many times as many draws are needed.
    stiffness: f64,
    /// The excess over 1, times the scale's own variance. It is about the variance of the logarithms of
    /// the latents' widths, summed, which no one step size can serve.
    funnel: f64,
}

impl Shortfall {
    fn is_within(self, limit: Shortfall) -> bool {
        self.stiffness <= limit.stiffness && self.funnel <= limit.funnel
    }
}

/// `points` are in the model's coordinates, and the candidates go from cheap to thorough.
pub fn choose(
    points: Vec<Point>,
    candidates: Vec<Recentring>,
    model: &mut dyn Multilevel,
) -> Result<Choice, Fault> {
    let dimension = points[0].position.dimension();
    let mut is_latent = vec![false; dimension];
    candidates.iter().flat_map(|one| &one.hierarchy.latents).for_each(|&at| is_latent[at] = true);
    let mut choices = vec![Choice { recentring: None, points }];
    for recentring in candidates {
        let (mut map, mut points) =
            (TransportMap::new(&recentring, dimension), choices[0].points.clone());
        points.iter_mut().try_for_each(|point| map.recentre(point, model))?;
        if points.iter().all(Point::is_finite) {
            choices.push(Choice { recentring: Some((recentring, map)), points });
        }
    }
    let shortfalls = shortfalls(&choices, &is_latent);
    let cheap = CHEAP_NANOSECONDS.max(model.gradient_nanoseconds());
    let is_cheap = |choice: &Choice| {
        choice.recentring.as_ref().is_none_or(|(_, map)| map.nanoseconds() <= cheap)
    };
    let first =
        if shortfalls[0].is_within(NEGLIGIBLE) { None } else { choices.iter().rposition(is_cheap) };
    let tolerable =
        (first.unwrap_or(0)..choices.len()).find(|&at| shortfalls[at].is_within(TOLERABLE));
    // Where nothing is tolerable, the latents are far from normal, and a map may do harm.
    let is_far_better = |&at: &usize| FAR_BETTER * shortfalls[at].funnel < shortfalls[0].funnel;
    let pick = tolerable.or_else(|| (1..choices.len()).rfind(is_far_better)).unwrap_or(0);
    Ok(choices.swap_remove(pick))
}

fn shortfalls(choices: &[Choice], is_latent: &[bool]) -> Vec<Shortfall> {
    let moments = |choice: &Choice, part: fn(&Point) -> &Vector| {
        let mut moments = RunningVariance::new(is_latent.len());
        choice.points.iter().for_each(|point| moments.add(part(point)));
        moments
    };
    let positions = moments(&choices[0], |point| &point.position);
    let gradients = Vec::from_iter(choices.iter().map(|one| moments(one, |point| &point.gradient)));
    let shortfall = |own: &RunningVariance| {
        let others = (0..is_latent.len()).filter(|&at| !is_latent[at]);
        others.fold(Shortfall { stiffness: 1.0, funnel: 0.0 }, |worst, at| {
            let best = gradients.iter().map(|one| one.variance(at)).fold(f64::MAX, f64::min);
            let stiffness = own.variance(at) / best;
            let funnel = (stiffness - 1.0) * positions.variance(at);
            Shortfall {
                stiffness: worst.stiffness.max(stiffness),
                funnel: worst.funnel.max(funnel),
            }
        })
    };
    gradients.iter().map(shortfall).collect()
}
