//! Simulation-based calibration (Talts et al. 2018) of the sampler at its defaults: the search for a
//! start, recentring, halved steps and all. If the data is simulated from values that the prior drew,
//! then each value's rank among the posterior's draws is uniform.
//!
//! The simulations here are written in Rust, and share no code with the models.

use forge::{Model, Sampler, Values};
use forge_runtime::random::Stream;
use ndarray::Array1;

const FITS: u64 = 240;
const BINS: usize = 8;
/// Seven draws leave eight ranks.
const THIN: usize = 8;
/// Of a chi-square with 7 degrees of freedom, at 1 in 10,000.
const CRITICAL: f64 = 29.88;

/// The data `y`, and the true values of the outputs `checked`.
type Simulation = (Vec<f64>, Vec<f64>);

/// The last of the checked values is a function of the data too, since a sampler that ignored the data
/// would pass on the parameters alone.
fn calibrate(text: &str, simulate: impl Fn(&mut Stream) -> Simulation) {
    let (model, mut counts) = (Model::compile(text).unwrap(), Vec::new());
    for seed in 0..FITS {
        let (y, truths) = simulate(&mut Stream::new(99, seed, 0, 0));
        let posterior = model.bind(&Values::new().array("y", &Array1::from(y))).unwrap();
        let mut sampler = Sampler::new(seed);
        (sampler.chains, sampler.draws, sampler.thin) = (1, THIN * (BINS - 1), THIN);
        let draws = posterior.sample(&sampler).unwrap();
        let checked = draws.get("checked").unwrap();
        counts.resize(truths.len(), [0.0; BINS]);
        for (at, (truth, counts)) in truths.iter().zip(&mut counts).enumerate() {
            counts[(0..BINS - 1).filter(|&draw| checked[[0, draw, at]] < *truth).count()] += 1.0;
        }
    }
    let expected = FITS as f64 / BINS as f64;
    for (at, counts) in counts.iter().enumerate() {
        let chi_square: f64 =
            counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
        assert!(chi_square < CRITICAL, "the ranks of value {at} are {counts:?}");
    }
}

fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

#[test]
fn centred_effects_are_calibrated() {
    let text = "data y: real[J]\nparam mu ~ normal(0, 2)\nparam tau ~ lognormal(-1, 1.5)\n\
        param theta: real[J] ~ normal(mu, tau)\ny ~ normal(theta, 1)\n\
        output checked = [mu, tau, theta[1], sum((y - theta)^2)]";
    calibrate(text, |random| {
        let (mu, tau) = (2.0 * random.normal(), (1.5 * random.normal() - 1.0).exp());
        let theta = [0; 6].map(|_| mu + tau * random.normal());
        let y = theta.map(|mean| mean + random.normal());
        (y.into(), vec![mu, tau, theta[0], squared_distance(&y, &theta)])
    });
}

#[test]
fn non_centred_effects_under_a_skewed_likelihood_are_calibrated() {
    let text = "data y: real[J]\nparam mu ~ normal(0, 1)\nparam tau ~ half_normal(2)\n\
        param z: real[J] ~ normal(0, 1)\nlet theta = mu + tau * z\ny ~ gumbel(theta, 0.3)\n\
        output checked = [mu, tau, z[1], sum((y - theta)^2)]";
    calibrate(text, |random| {
        let (mu, tau) = (random.normal(), 2.0 * random.normal().abs());
        let z = [0; 5].map(|_| random.normal());
        let theta = z.map(|z| mu + tau * z);
        let y = theta.map(|mode| mode - 0.3 * (-random.uniform().ln()).ln());
        (y.into(), vec![mu, tau, z[0], squared_distance(&y, &theta)])
    });
}

#[test]
fn a_random_walk_with_unknown_noise_is_calibrated() {
    let text = "data y: real[T]\nparam tau ~ half_normal(1)\nparam sigma ~ half_normal(1)\n\
        param level: real[T]\nlevel[1] ~ normal(0, 1)\n\
        for t in 2:T { level[t] ~ student_t(2, level[t - 1], tau) }\ny ~ normal(level, sigma)\n\
        output checked = [tau, sigma, last(level), sum((y - level)^2)]";
    calibrate(text, |random| {
        let [tau, sigma] = [0; 2].map(|_| random.normal().abs());
        let mut level = vec![random.normal()];
        for t in 1..8 {
            level.push(level[t - 1] + tau * random.normal() / (-random.uniform().ln()).sqrt());
        }
        let y = Vec::from_iter(level.iter().map(|mean| mean + sigma * random.normal()));
        let checked = vec![tau, sigma, level[7], squared_distance(&y, &level)];
        (y, checked)
    });
}

/// Its prior hides the scale from recentring, so halved steps have to do.
#[test]
fn a_funnel_of_unknown_form_is_calibrated() {
    let text = "data y: real[J]\nparam v ~ normal(0, 1.5)\nparam x: real[J]\n\
        target += -exp(2 * log(abs(x)) - 2 * v) / 2 - v\ny ~ normal(x, 1)\n\
        output checked = [v, x[1], sum((y - x)^2)]";
    calibrate(text, |random| {
        let v = 1.5 * random.normal();
        let x = [0; 2].map(|_| v.exp() * random.normal());
        let y = x.map(|mean| mean + random.normal());
        (y.into(), vec![v, x[0], squared_distance(&y, &x)])
    });
}
