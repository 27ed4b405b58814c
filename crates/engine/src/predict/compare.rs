//! Ranking models by how well they predict the same observations.

use super::loo::{Loo, Observed, Total};

/// One model among several.
#[derive(Debug)]
pub struct Ranked {
    /// Its place among those that were given.
    pub index: usize,
    /// From the best model's `elpd_loo`.
    pub difference: Total,
    /// Its share in the mixture of all that predicts best: Yao, Vehtari, Simpson and Gelman (2018).
    pub weight: f64,
}

/// Two models whose scores are not of the same thing, by their places among those given.
#[derive(Debug)]
pub struct Mismatch {
    pub models: [usize; 2],
    pub difference: Difference,
}

#[derive(Debug)]
pub enum Difference {
    Values,
    /// They left out different rows for missing values.
    Dropped,
    /// They observe different elements of a variable.
    Rows(String),
    /// The name of an observation, and its weight in each.
    Weight(String, [f32; 2]),
    /// The name of an observation, and which of the two takes its probability and not its density.
    Measure(String, usize),
}

/// The models, best first.
pub fn compare(models: &[Loo]) -> Result<Vec<Ranked>, Mismatch> {
    // Different rows may hold the same outcomes, as those of one class do.
    let mut thinned = (0..models.len()).filter(|&at| !models[at].dropped.is_empty());
    if let Some(first) = thinned.next()
        && let Some(odd) = thinned.find(|&at| models[at].dropped != models[first].dropped)
    {
        return Err(Mismatch { models: [first, odd], difference: Difference::Dropped });
    }
    // Two models may state their variables in different orders, or under different names.
    let aligned = models.iter().map(|model| {
        let mut variables =
            Vec::from_iter(model.variables.iter().filter(|one| !one.points.is_empty()));
        variables.sort_by_key(|variable| variable.hash);
        variables
    });
    let aligned: Vec<_> = aligned.collect();
    for (odd, variables) in aligned.iter().enumerate() {
        let mut pairs = aligned[0].iter().zip(variables);
        let difference = match variables.len() == aligned[0].len() {
            true => pairs.find_map(|(first, other)| difference(first, other)),
            false => Some(Difference::Values),
        };
        if let Some(difference) = difference {
            return Err(Mismatch { models: [0, odd], difference });
        }
    }
    let scores = aligned.iter().map(|variables| {
        let points = variables.iter().flat_map(|variable| &variable.points);
        Vec::from_iter(points.map(|point| point.elpd_loo))
    });
    let scores: Vec<_> = scores.collect();
    let (weights, mut order) = (stack(&scores), Vec::from_iter(0..models.len()));
    order.sort_by(|&a, &b| models[b].elpd_loo().value.total_cmp(&models[a].elpd_loo().value));
    let ranked = order.iter().map(|&index| {
        let differences = scores[index].iter().zip(&scores[order[0]]).map(|(own, best)| own - best);
        let (mut difference, count) = (Total::of(differences), scores[index].len() as f64);
        // Like ArviZ, this variance alone divides by the count, and not by one less.
        difference.se *= (1.0 - 1.0 / count).sqrt();
        Ranked { index, difference, weight: weights[index] }
    });
    Ok(ranked.collect())
}

fn difference(first: &Observed, other: &Observed) -> Option<Difference> {
    if (first.hash, first.points.len()) != (other.hash, other.points.len()) {
        return Some(Difference::Values);
    }
    if first.variable.elements() == other.variable.elements() && first.elements != other.elements {
        return Some(Difference::Rows(first.variable.name.clone()));
    }
    let mut pairs = first.weights.iter().zip(&other.weights).enumerate();
    let (at, (ours, theirs)) = pairs.find(|(_, (ours, theirs))| ours != theirs)?;
    let name = first.names().nth(at)?;
    Some(if ours.factor == theirs.factor {
        Difference::Measure(name, theirs.is_probability.into())
    } else {
        Difference::Weight(name, [ours.factor, theirs.factor])
    })
}

/// The weights that maximise Σᵢ log Σₘ weightₘ exp(scoreₘᵢ). That is concave, so it is enough to
/// keep moving weight, as far as pays, from the model with the lowest slope to that with the highest.
fn stack(scores: &[Vec<f64>]) -> Vec<f64> {
    const MOVES: usize = 1000;
    const BISECTIONS: usize = 40;
    let (models, points) = (scores.len(), scores.first().map_or(0, Vec::len));
    let peak = |at: usize| scores.iter().map(|own| own[at]).fold(f64::MIN, f64::max);
    let density = |own: &Vec<f64>| Vec::from_iter((0..points).map(|at| (own[at] - peak(at)).exp()));
    let densities: Vec<_> = scores.iter().map(density).collect();
    let mut weights = vec![1.0 / models as f64; models];
    for _ in 0..MOVES {
        let mix = |at: usize| densities.iter().zip(&weights).map(|(own, w)| w * own[at]).sum();
        let mixture: Vec<f64> = (0..points).map(mix).collect();
        let slope = |own: &Vec<f64>| own.iter().zip(&mixture).map(|(own, all)| own / all).sum();
        let slopes: Vec<f64> = densities.iter().map(slope).collect();
        let by_slope = |&a: &usize, &b: &usize| slopes[a].total_cmp(&slopes[b]);
        let from = (0..models).filter(|&model| weights[model] > 0.0).min_by(by_slope);
        let Some((from, to)) = from.zip((0..models).max_by(by_slope)) else { break };
        if slopes[to] - slopes[from] < 1e-9 * points as f64 {
            break;
        }
        let pays = |moved: f64| {
            let gaps = densities[to].iter().zip(&densities[from]).map(|(to, from)| to - from);
            let slopes = gaps.zip(&mixture).map(|(gap, all)| gap / (all + moved * gap).max(0.0));
            slopes.sum::<f64>() > 0.0
        };
        let mut moved = weights[from];
        if !pays(moved) {
            let halves = (1..=BISECTIONS).map(|step| weights[from] * 0.5_f64.powi(step as i32));
            moved = halves.fold(0.0, |low, half| if pays(low + half) { low + half } else { low });
        }
        weights[from] -= moved;
        weights[to] += moved;
    }
    weights
}
