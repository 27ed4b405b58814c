//! Draws against each distribution's own cdf: a draw's cdf is uniform, and for counts so is a
//! point taken at random in the cdf's step.

use crate::forge;

const DRAWS: usize = 4000;
/// A true uniform sample's Kolmogorov statistic is larger once in 100,000 times.
const KOLMOGOROV_LIMIT: f64 = 2.47;

const CONTINUOUS: &[&str] = &[
    "normal(-1.2, 2.5)",
    "student_t(3.5, -1.2, 2.5)",
    "student_t(0.05, 0, 1)",
    "student_t(1e15, 0, 1)",
    "cauchy(-1.2, 2.5)",
    "laplace(-1.2, 2.5)",
    "logistic(-1.2, 2.5)",
    "gumbel(-1.2, 2.5)",
    "skew_normal(-1.2, 2.5, 1.5)",
    "skew_normal(0, 1, -1e6)",
    "half_normal(2.5)",
    "half_cauchy(2.5)",
    "half_student_t(3, 2.5)",
    "lognormal(-0.4, 2.5)",
    "exponential(2.5)",
    "exponential(1e-200)",
    "gamma(2.5, 1.7)",
    "gamma(0.02, 1e-100)",
    "gamma(1e15, 3)",
    "inv_gamma(2.5, 1.7)",
    "inv_gamma(0.02, 1e-100)",
    "chi_square(2.5)",
    "weibull(2.5, 1.7)",
    "weibull(0.05, 1)",
    "pareto(2.5, 1.7)",
    "pareto(1, 1e6)",
    "uniform(-2.5, 1.7)",
    "beta(2.5, 1.7)",
    "beta(0.02, 0.5)",
    "beta(3, 1e15)",
    "beta(1e12, 3e12)",
];

const COUNTS: &[&str] = &[
    "bernoulli(0.3)",
    "bernoulli(0)",
    "bernoulli(1)",
    "bernoulli_logit(-0.8)",
    "bernoulli_logit(inf)",
    "binomial(11, 0.3)",
    "binomial(1000, 0.9)",
    "binomial(1000000000000, 0.25)",
    "binomial(5, 1)",
    "binomial_logit(11, 0.3)",
    "binomial_logit(1000000000000000, 34)",
    "beta_binomial(11, 2.5, 1.7)",
    "beta_binomial(40, 0.001, 0.002)",
    "beta_binomial(40, 1e15, 2e15)",
    "poisson(2.5)",
    "poisson(0)",
    "poisson(60)",
    "poisson(1e14)",
    "poisson_log(0.5)",
    "poisson_log(25)",
    "neg_binomial(2.5, 1.7)",
    "neg_binomial(13, 1e17)",
    "neg_binomial(1e10, 0.05)",
    "neg_binomial(0, 2)",
    "neg_binomial_log(0.5, 1.7)",
    "neg_binomial_log(25, 3)",
    "geometric(0.3)",
    "geometric(1e-14)",
    "geometric(1)",
];

/// Checks that `level`, an expression of the draws `x`, is uniform.
fn assert_uniform(distribution: &str, level: &str) {
    let model = format!(
        "param unused ~ normal(0, 1)\n\
         output x = draw({distribution}, {DRAWS})\n\
         output level = {level}\n"
    );
    let arguments = "run model.bfm --chains 1 --warmup 10 --draws 1 --seed 1 --out fit";
    let (folder, _) = forge(&arguments.split(' ').collect::<Vec<_>>(), &[("model.bfm", &model)]);
    let text = std::fs::read_to_string(folder.path().join("fit/chain-1.csv")).unwrap();
    let mut lines = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(','));
    let cells = lines.next().unwrap().zip(lines.next().unwrap());
    let mut levels: Vec<f64> = cells
        .filter(|(name, _)| name.starts_with("level."))
        .map(|(_, cell)| cell.parse().unwrap())
        .collect();
    assert_eq!(levels.len(), DRAWS);
    levels.sort_by(f64::total_cmp);
    let n = DRAWS as f64;
    for (rank, level) in levels.iter().enumerate() {
        let distance = (level - (rank as f64 + 0.5) / n).abs() * n.sqrt();
        assert!(distance < KOLMOGOROV_LIMIT, "{distribution}: draw {rank} has the level {level}");
    }
}

#[test]
fn continuous_draws_follow_their_cdfs() {
    for d in CONTINUOUS {
        assert_uniform(d, &format!("exp(log_cdf({d}, x))"));
    }
}

#[test]
fn counts_follow_their_cdfs_and_masses() {
    for d in COUNTS {
        let step = format!("draw(uniform(0, 1), {DRAWS}) * exp(logpdf({d}, x))");
        assert_uniform(d, &format!("exp(log_cdf({d}, x)) - {step}"));
    }
}

#[test]
fn angles_follow_their_density() {
    for kappa in [0.0, 0.01, 2.5, 800.0, 1e20] {
        let d = format!("von_mises(0.3, {kappa:?})");
        // The midpoint rule from the mean direction, which halves the mass, to the draw.
        let density = format!("exp(logpdf({d}, 0.3 + (x[i] - 0.3) * (k - 0.5) / 50))");
        let mass = format!("(x[i] - 0.3) * mean([{density} for k in 1:50])");
        assert_uniform(&d, &format!("[0.5 + {mass} for i in 1:{DRAWS}]"));
    }
}
