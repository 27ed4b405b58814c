use super::*;

const DRAWS: u64 = 100_000;

fn draws(variate: Variate, a: f64, b: f64) -> Vec<f64> {
    let seed = crate::random::mix(a.to_bits(), b.to_bits());
    (0..DRAWS).map(|key| variate.draw(seed, key, a, b)).collect()
}

/// Compares the share of the draws at or below each cut with its chance, to 4.5 standard errors.
#[track_caller]
fn assert_follows(draws: &[f64], cdf: impl IntoIterator<Item = (f64, f64)>) {
    let count = draws.len() as f64;
    let mut checked = 0;
    for (cut, chance) in cdf.into_iter().filter(|(_, chance)| (5e-4..0.9995).contains(chance)) {
        let share = draws.iter().filter(|&&x| x <= cut).count() as f64 / count;
        let error = (chance * (1.0 - chance) / count).sqrt();
        assert!((share - chance).abs() < 4.5 * error, "up to {cut}: {share}, not {chance}");
        checked += 1;
    }
    assert!(checked > 0 && draws.iter().all(|x| x.is_finite()));
}

fn cumulative(last: u32, log_chance: impl Fn(f64) -> f64) -> impl Iterator<Item = (f64, f64)> {
    (0..=last).map(f64::from).scan(0.0, move |total, count| {
        *total += exp(log_chance(count));
        Some((count, *total))
    })
}

fn normal_cdf(mean: f64, spread: f64) -> impl Iterator<Item = (f64, f64)> {
    let scores = (-6..=6).map(|halves| f64::from(halves) / 2.0);
    scores.map(move |z| (mean + z * spread, 0.5 * libm::erfc(-z / std::f64::consts::SQRT_2)))
}

#[test]
fn uniforms_and_normals_follow_their_cdfs() {
    assert_follows(&draws(Variate::Uniform, 0.0, 0.0), [0.001, 0.3, 0.5, 0.99].map(|x| (x, x)));
    assert_follows(&draws(Variate::Normal, 0.0, 0.0), normal_cdf(0.0, 1.0));
}

#[test]
fn log_gammas_follow_their_cdf() {
    for shape in [0.01, 0.5, 1.0, 2.5, 30.0, 5000.0] {
        // The power series of the lower incomplete gamma function.
        let cdf = |log_x: f64| {
            let powers = (0..2000).map(|k| shape + f64::from(k));
            powers.map(|power| exp(power * log_x - exp(log_x) - lgamma(power + 1.0))).sum()
        };
        let cuts = (-20..10).map(|i| log(shape) + f64::from(i) * 0.3 / shape.sqrt());
        let cuts = cuts.filter(|&cut| exp(cut) < shape + 500.0);
        assert_follows(&draws(Variate::LogGamma, shape, 0.0), cuts.map(|cut| (cut, cdf(cut))));
    }
    let tiny = [-5.0, -1.0, -0.1].map(|x| (x * 1e300, exp(x)));
    assert_follows(&draws(Variate::LogGamma, 1e-300, 0.0), tiny);
    assert_follows(&draws(Variate::LogGamma, 1e18, 0.0), normal_cdf(log(1e18), 1e-9));
}

#[test]
fn poissons_follow_their_cdf() {
    for rate in [0.01, 1.0, 9.99, 10.0, 14.3, 100.0, 2500.5] {
        let cdf = cumulative(3000, |k| k * log(rate) - rate - lgamma(k + 1.0));
        assert_follows(&draws(Variate::Poisson, rate, 0.0), cdf);
    }
    for rate in [1e10, 1e15, 1e18, 1e24] {
        assert_follows(&draws(Variate::Poisson, rate, 0.0), normal_cdf(rate, rate.sqrt()));
    }
}

#[test]
fn binomials_follow_their_cdf() {
    for (n, p) in [(1, 0.3), (19, 0.5), (20, 0.5), (40, 0.9), (37, 0.7), (250, 0.45), (9000, 0.02)]
    {
        let trials = f64::from(n);
        let cdf = cumulative(n, |k| {
            let ways = lgamma(trials + 1.0) - lgamma(k + 1.0) - lgamma(trials - k + 1.0);
            ways + k * log(p) + (trials - k) * log1p(-p)
        });
        assert_follows(&draws(Variate::Binomial, trials, p), cdf);
    }
    for (trials, mean) in [(1e15, 3.0), (1e15, 40.0), (1e300, 12.0)] {
        let cdf = cumulative(100, |k| k * log(mean) - mean - lgamma(k + 1.0));
        assert_follows(&draws(Variate::Binomial, trials, mean / trials), cdf);
    }
    for (trials, p) in [(1e15, 0.3), (1e18, 0.999_f64)] {
        let cdf = normal_cdf(trials * p, (trials * p * (1.0 - p)).sqrt());
        assert_follows(&draws(Variate::Binomial, trials, p), cdf);
    }
}

#[test]
fn certain_outcomes_are_exact() {
    for (variate, a, b, expected) in [
        (Variate::Poisson, 0.0, 0.0, 0.0),
        (Variate::Poisson, 5e-324, 0.0, 0.0),
        (Variate::Poisson, f64::MAX, 0.0, f64::MAX),
        (Variate::Binomial, 0.0, 0.5, 0.0),
        (Variate::Binomial, 1e15, 0.0, 0.0),
        (Variate::Binomial, 1e15, 1.0, 1e15),
        (Variate::Binomial, f64::MAX, 0.5, f64::MAX / 2.0),
        (Variate::LogGamma, 5e-324, 0.0, f64::MIN),
        (Variate::LogGamma, f64::MAX, 0.0, log(f64::MAX)),
    ] {
        assert!((0..200).all(|key| variate.draw(1, key, a, b) == expected), "{variate:?} {a} {b}");
    }
}

#[test]
fn bad_arguments_give_nan() {
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        for variate in [Variate::LogGamma, Variate::Poisson, Variate::Binomial] {
            assert!(variate.draw(1, 1, bad, 0.5).is_nan());
        }
        assert!(Variate::Binomial.draw(1, 1, 5.0, bad).is_nan());
    }
    assert!(Variate::LogGamma.draw(1, 1, 0.0, 0.0).is_nan());
    assert!(Variate::Binomial.draw(1, 1, 2.5, 0.5).is_nan());
}
