//! `forge loo` and `forge compare`.

use std::f64::consts::TAU;

use forge_engine::predict::{self, Fit};

use super::*;

fn log_normal(x: f64, mean: f64, variance: f64) -> f64 {
    -0.5 * ((x - mean).powi(2) / variance + (TAU * variance).ln())
}

/// The density of one row, given the others.
fn exact(row: usize) -> f64 {
    let (mean, variance) = posterior(&[&Y[..row], &Y[row + 1..]].concat());
    log_normal(Y[row], mean, 1.0 + variance)
}

#[test]
fn every_spelling_of_a_likelihood_gives_exact_leave_one_out_in_the_order_of_the_file() {
    let project = Project::new(json!({ "y": Y, "order": [8, 3, 1, 2, 7, 6, 4, 5] }));
    let likelihoods = [
        "y ~ normal(mu, 1)",
        "data order: int[N]\ny[order] ~ normal(mu, 1)",
        "y[5:N] ~ normal(mu, 1)\nfor i in 1:4 { y[i] ~ normal(mu, 1) }",
        "for i in 1:N { if i % 2 { y[i] ~ normal(mu, 1) } else { target += logpdf(normal(mu, 1), y[i]) } }",
        "target += sum(logpdf(normal(mu, 1), y))",
        "target += sum([logpdf(normal(mu, 1), y[i]) for i in 1:N])",
        "target += logsumexp(log(0.5) + logpdf(normal([mu, mu], 1), columns(y)), axis = 2)",
        "for i in 1:N { target += logsumexp([log(0.5) + logpdf(normal(mu, 1), y[i]) for k in 1:2]) }",
        "columns(y) ~ multi_normal([mu], [[1]])",
        "target += logpdf(normal(mu, 1), y) - log_ccdf(normal(mu, 1), -30)",
        "y ~ normal(mu, 1)\nparam e: positive\ntarget += logpdf(normal(mu, 2), e)\ntarget += -log_ccdf(normal(mu, 2), 0)",
    ];
    for (index, likelihood) in likelihoods.iter().enumerate() {
        project.fit(&format!("run{index}"), &format!("{CONJUGATE}{likelihood}"), "");
        let loo = project.json(&format!("loo run{index} --pointwise"));
        for row in 0..Y.len() {
            assert_near(&loo["pointwise"]["elpd_loo"][row], exact(row), 0.06);
        }
        assert!(loo["pointwise"]["name"][2].as_str().unwrap().ends_with("[3]"), "{likelihood}");
        assert_eq!((&loo["observations"], &loo["unreliable"]), (&json!(8), &json!(0)));
    }
    project.forge(0, "compare run0 run1 run3 run6 run8");
}

#[test]
fn waic_has_its_closed_form_and_no_figure_depends_on_memory_or_threads() {
    let project = Project::conjugate();
    project.fit("run", &format!("{CONJUGATE}y ~ normal(mu, 1)"), "--draws 4000");
    let (loo, (mean, variance)) = (project.json("loo run"), posterior(&Y));
    let p_waic: f64 =
        Y.iter().map(|y| variance * (y - mean).powi(2) + variance.powi(2) / 2.0).sum();
    let lppd: f64 = Y.iter().map(|&y| log_normal(y, mean, 1.0 + variance)).sum();
    assert_near(&loo["p_waic"], p_waic, 0.06);
    assert_near(&loo["elpd_waic"], lppd - p_waic, 0.08);
    assert_near(&loo["elpd_loo"], (0..Y.len()).map(exact).sum(), 0.08);

    let points = |threads, room| {
        let fit = Fit { threads, ..Fit::open(&project.path("run"), &Default::default()).unwrap() };
        predict::loo(&fit, &[], room, &forge_engine::Silent)
            .unwrap()
            .points()
            .copied()
            .collect::<Vec<_>>()
    };
    assert_eq!(points(1, 2000), points(3, usize::MAX));
}

#[test]
fn an_observation_that_sways_the_fit_is_named() {
    let project = Project::new(json!({ "y": Y, "lone": [0, 0, 0, 0, 0, 1, 0, 0] }));
    let likelihood = "data lone: real[N]\nparam b ~ normal(0, 30)\ny ~ normal(mu + b * lone, 1)";
    project.fit("run", &format!("{CONJUGATE}{likelihood}"), "");
    project.says(0, "loo run", "Pareto k is above 0.70 at 1 observation, most at y[6]");
}

#[test]
fn an_observation_that_others_depend_on_gets_a_warning() {
    let project = Project::conjugate();
    project.fit("run", &format!("{CONJUGATE}y[2:N] ~ normal(mu * y[1:N - 1], 1)"), "--draws 50");
    project.says(0, "loo run", "an observation of `y` that is left out still informs the fit");
    project.fit("own", &format!("{CONJUGATE}y ~ normal(mu, 1 + abs(y))"), "--draws 50");
    assert!(!project.forge(0, "loo own").1.contains("loo::dependent"));
}

#[test]
fn a_likelihood_with_no_clear_pointwise_meaning_is_refused() {
    let project = Project::conjugate();
    let cases = [
        ("target += -0.5 * (y - mu)^2", "takes no `logpdf`"),
        ("target += cumsum(logpdf(normal(mu, 1), y))", "joins several observations"),
        (
            "target += hmm_marginal(logpdf(normal([mu, 0], 1), columns(y)), fill(0.5, 2, 2), [0, 0])",
            "joins several",
        ),
        ("target += logpdf(normal([mu, mu], 1), columns(y))", "several terms for one"),
        (
            "for i in 2:N { target += logpdf(normal(mu, 1), y[i]) + logpdf(normal(mu, 1), y[i - 1]) }",
            "different values",
        ),
        ("y ~ normal(mu, 1)\ntarget += -N * log_ccdf(normal(mu, 1), -5)", "normalise"),
        ("y ~ normal(mu, 1)\ntarget += -N * log(normal_cdf(mu + 5))", "normalise"),
        ("for i in 1:N { y[i] ~ normal(mu, 1)\ntarget += -log(normal_cdf(mu + 5)) }", "normalise"),
        ("y ~ normal(mu, 1)\ntarget += -8 * log(normal_cdf(mu + 5))", "normalise"),
        ("y ~ normal(mu, 1)\ntarget += -log_ccdf(normal(mu, 1), y - 5)", "normalise"),
        ("y ~ normal(mu, 1)\nparam high: real(lower = 3)\nhigh ~ normal(mu, 1)", "censored"),
        ("y ~ normal(mu, 1)\ny ~ normal(mu, 2)", "more than once"),
        ("y ~ multi_normal(fill(mu, N), eye(N))", "a single observation"),
    ];
    for (likelihood, words) in cases {
        project.fit("run", &format!("{CONJUGATE}{likelihood}"), "--draws 50 --force");
        project.says(1, "loo run", words);
    }
    let normalised = "y ~ normal(mu, 1)\ntarget += -len(y) * log(normal_cdf(mu + 5))";
    project.fit("cut", &format!("{CONJUGATE}{normalised}\noutput twice = 2 * mu"), "--draws 50");
    project.says(1, "loo cut --only y", "normalise");
    assert_eq!(names(&project.json("predict cut")), ["twice"]);
    project.fit(
        "both",
        &format!("{CONJUGATE}y ~ normal(mu, 1)\ntarget += -mu^2 / sd(y)"),
        "--draws 50",
    );
    project.says(1, "loo both", "--only");
    project.says(0, "loo both --only y", "in no observation's log likelihood");
    project.says(1, "loo both --only x", "It observes: y.");
}

#[test]
fn models_are_ranked_and_weighed_only_on_the_same_observations() {
    // Each model gives its own rows all the density that there is, so the weights are their shares.
    let y = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 20.0, 20.0];
    let project = Project::new(json!({ "y": y }));
    for (name, likelihood) in [
        ("low", "y ~ normal(0, 1)"),
        ("high", "y ~ normal(20, 1)"),
        ("middle", "y ~ normal(10, 1)"),
        ("scaled", "2 * y ~ normal(0, 2)"),
        ("fewer", "y[2:N] ~ normal(0, 1)"),
    ] {
        project.fit(name, &format!("data y: real[N]\n{likelihood}"), "--draws 20");
    }
    let runs = &project.json("compare high low middle")["runs"];
    assert_eq!(
        [0, 1, 2].map(|rank| runs[rank]["run"].as_str().unwrap()),
        ["low", "middle", "high"]
    );
    for (rank, weight) in [0.75, 0.0, 0.25].into_iter().enumerate() {
        assert_near(&runs[rank]["weight"], weight, 1e-8);
    }
    // Six differences of -200 and two of 200.
    assert_near(&runs[2]["elpd_diff"], -800.0, 1e-9);
    assert_near(&runs[2]["se_diff"], (6.0 * 100_f64.powi(2) + 2.0 * 300_f64.powi(2)).sqrt(), 1e-9);
    assert!(project.forge(0, "compare low high").0.contains("by less than two standard errors"));
    project.says(1, "compare low scaled", "observe different values");
    project.says(1, "compare low fewer", "fewer has 7 observations of `y`");
    project.forge(2, "compare low");
}

#[test]
fn runs_compare_only_with_the_same_masks_weights_and_measures() {
    let data = json!({ "y": [1, 0, 1, 1, 2, 0, 1, 3], "odd": [1, 0, 1, 0, 1, 0, 1, 0] });
    let project = Project::new(data);
    let each = |then: &str, otherwise: &str| {
        format!("for i in 1:N {{ if y[i] < 3 {{ {then} }} else {{ {otherwise} }} }}")
    };
    for (name, likelihood) in [
        ("whole", "y ~ normal(mu, 1)"),
        ("halves", "target += 0.5 * logpdf(normal(mu, 1), y) + logpdf(normal(mu, 2), y) / 2"),
        ("masked", "target += if odd { logpdf(normal(mu, 1), y) } else { 0 }"),
        ("zeroed", "target += odd * logpdf(normal(mu, 1), y)"),
        ("skipped", "for i in 1:N { if odd[i] { y[i] ~ normal(mu, 1) } }"),
        ("third", "y[3:4] ~ normal(mu, 1)"),
        ("first", "y[[1, 7]] ~ normal(mu, 1)"),
        ("weighted", "target += (1 + odd) * logpdf(normal(mu, 1), y)"),
        ("weighted_t", "target += logpdf(student_t(4, mu, 1), y) * (odd + 1)"),
        ("wrapped", "dist d(x | w) { w * logpdf(normal(mu, 1), x) }\ny ~ d(1 + odd)"),
        ("counts", "y ~ poisson_log(mu)"),
        ("inflated", "y ~ zero_inflated(0.1, poisson_log(mu))"),
        ("censored", "y ~ censored(normal(mu, 1), upper = 3)"),
        ("by_hand", &each("y[i] ~ normal(mu, 1)", "target += log_ccdf(normal(mu, 1), y[i])")),
        (
            "own",
            "dist d(x | m) { if x < 3 { logpdf(normal(m, 1), x) } else { log_ccdf(normal(m, 1), x) } }\ny ~ d(mu)",
        ),
        ("unreached", "y ~ censored(normal(mu, 1), upper = 9)"),
    ] {
        let model =
            format!("data y: int[N]\ndata odd: int[N]\nparam mu ~ normal(0, 2)\n{likelihood}");
        project.fit(name, &model, "--draws 50");
    }
    assert_eq!(project.json("loo masked")["observations"], 4);
    for runs in [
        "whole halves unreached",
        "masked zeroed skipped",
        "weighted weighted_t wrapped",
        "counts inflated",
        "censored by_hand own",
    ] {
        project.forge(0, &format!("compare {runs}"));
    }
    for (runs, words) in [
        ("whole masked", "masked has 4 observations"),
        ("first third", "mask or skip different rows of `y`"),
        ("whole weighted", "y[1] has 1 in whole, and 2 in weighted"),
        ("whole counts", "counts gives y[1] a probability, and whole a density"),
        ("censored whole", "censored gives y[8] a probability"),
        ("whole by_hand", "by_hand gives y[8] a probability"),
    ] {
        project.says(1, &format!("compare {runs}"), words);
    }
}

#[test]
fn the_report_judges_a_censored_variable_only_where_its_draws_are_censored_too() {
    let quantile = |row: u32| (-50.0 * (1.0 - (f64::from(row) + 0.5) / 200.0).ln()).min(50.0);
    let project = Project::new(json!({ "days": Vec::from_iter((0..200).map(quantile)) }));
    let by_hand = |censoring: &str| {
        format!(
            "for i in 1:N {{ if days[i] < 50 {{ days[i] ~ exponential(rate) }} else {{ target += {censoring} }} }}"
        )
    };
    for (likelihood, is_checked) in [
        (by_hand("log_ccdf(exponential(rate), days[i])"), false),
        (by_hand("-rate * days[i]"), false),
        ("days ~ censored(exponential(rate), upper = 50)".into(), true),
    ] {
        let model = format!("data days: real[N]\nparam rate ~ gamma(2, 100)\n{likelihood}");
        project.fit("run", &model, "--draws 100 --force");
        project.forge(0, "report run");
        let page = project.read("run/report.html");
        assert!(!page.contains("does not reproduce"), "{likelihood}");
        assert_eq!(page.contains("is not compared with its draws"), !is_checked, "{likelihood}");
    }
}
