//! Ranking models by how well they predict the same observations.

use itertools::Itertools;

use super::loo::{Loo, ScoredVariable, Total};
use crate::Error;

/// One model among several.
#[derive(Debug)]
pub struct RankedModel {
    /// Its place among those that were given.
    pub index: usize,
    /// From the best model's `elpd_loo`.
    pub difference: Total,
    /// Its share in the mixture of all that predicts best: Yao, Vehtari, Simpson and Gelman (2018).
    pub weight: f64,
}

const SAME_ROWS: &str = "Fit each model to the rows that all of them can use.";

/// The models, best first. It is an error if their scores are not of the same thing.
pub fn compare(models: &[Loo]) -> Result<Vec<RankedModel>, Error> {
    // Different rows may hold the same outcomes, as those of one class do.
    let mut thinned = (0..models.len()).filter(|&at| !models[at].dropped.is_empty());
    if let Some(first) = thinned.next()
        && let Some(odd) = thinned.find(|&at| models[at].dropped != models[first].dropped)
    {
        let (first, other) = (&models[first].name, &models[odd].name);
        let message = format!("{first} and {other} dropped different rows for missing values");
        return Err(Error::with_help(message, SAME_ROWS));
    }
    // Two models may state their variables in different orders, or under different names.
    let aligned = models.iter().map(|model| {
        let variables = model.variables.iter().filter(|one| !one.points.is_empty());
        variables.sorted_by_key(|variable| variable.hash).collect_vec()
    });
    let aligned: Vec<_> = aligned.collect();
    for (model, variables) in models.iter().zip(&aligned) {
        if variables.len() != aligned[0].len() {
            return Err(different_values(&models[0], model));
        }
        for (ours, theirs) in aligned[0].iter().zip(variables) {
            require_comparable([&models[0], model], [ours, theirs])?;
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
        RankedModel { index, difference, weight: weights[index] }
    });
    Ok(ranked.collect())
}

fn require_comparable(models: [&Loo; 2], variables: [&ScoredVariable; 2]) -> Result<(), Error> {
    let [ours, theirs] = variables;
    let [first, other] = models.map(|model| &model.name);
    if (ours.hash, ours.points.len()) != (theirs.hash, theirs.points.len()) {
        return Err(different_values(models[0], models[1]));
    }
    if ours.variable.elements() == theirs.variable.elements() && ours.elements != theirs.elements {
        let name = &ours.variable.name;
        let message = format!("{first} and {other} mask or skip different rows of `{name}`");
        return Err(Error::with_help(message, SAME_ROWS));
    }
    let unequal = ours.weights.iter().zip(&theirs.weights).position(|(a, b)| a != b);
    let Some(at) = unequal else { return Ok(()) };
    let name = ours.names().nth(at).unwrap_or_default().replace('\n', "\\n");
    let [ours, theirs] = [ours.weights[at], theirs.weights[at]];
    if ours.factor != theirs.factor {
        let [ours, theirs] = [ours.factor, theirs.factor];
        let message = format!(
            "the runs' weights differ: {name} has {ours} in {first}, and {theirs} in {other}"
        );
        let help = "A weight scales an observation's score, so give every model the same weights.";
        return Err(Error::with_help(message, help));
    }
    let [mass, density] = if theirs.is_probability { [other, first] } else { [first, other] };
    Err(Error::with_help(
        format!(
            "the runs' measures differ: {mass} gives {name} a probability, and {density} a density"
        ),
        "A density changes with the units of the data, and a probability does not. Compare \
         discrete models with each other, and give continuous ones the same censoring and zeros.",
    ))
}

fn different_values(first: &Loo, other: &Loo) -> Error {
    let [first, other] =
        [first, other].map(|model| format!("{} has {}", model.name, model.describe_observations()));
    Error::with_help(
        format!("the runs observe different values: {first}, and {other}"),
        "Fit each model to the same rows, with the same masks and the same values left of `~`: \
         `y ~ lognormal(…)` compares with `y ~ normal(…)`, but `log(y) ~ normal(…)` does not. \
         ⟨only⟩ picks one variable.",
    )
}

/// Stacking: the weights that maximise Σᵢ log Σₘ weightₘ exp(scoreₘᵢ). That is concave, so the
/// pairwise Frank–Wolfe method finds them: it moves weight from the model with the lowest slope to
/// that with the highest, by a line search.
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
