//! The search for starts, and what it finds on the way.

use serde_json::Value;

use crate::Project;

fn summary(project: &Project, flags: &str) -> Value {
    project.expect(0, &format!("forge run model.bfm --out fit --force {flags}"));
    project.read_json("fit/summary.json")
}

fn message<'a>(summary: &'a Value, code: &str) -> Option<&'a str> {
    let warnings = summary["warnings"].as_array().unwrap();
    warnings.iter().find(|warning| warning["code"] == code)?["message"].as_str()
}

fn mean(summary: &Value, name: &str) -> f64 {
    summary["variables"][name]["mean"].as_f64().unwrap()
}

#[test]
fn no_chain_is_stranded_on_an_exponential_wall() {
    // With a flat prior, the logarithm of this rate has the mean digamma(30) - log(3000).
    let project =
        Project::new("param b\nfill(100.0, 30) ~ exponential(exp(3e5 * b))\noutput u = 3e5 * b\n");
    for seed in 1..4 {
        let summary = summary(&project, &format!("--seed {seed} --chains 8"));
        assert!(summary["warnings"] == serde_json::json!([]), "{summary}");
        assert!((mean(&summary, "u") + 4.6219).abs() < 0.02);
    }
}

#[test]
fn units_far_from_one_are_taken_from_the_prior() {
    for unit in ["1e-18", "1e18"] {
        let project = Project::new(&format!(
            "param a ~ normal(0, {unit})\n2 * {unit} ~ normal(a, {unit})\noutput u = a / {unit}\n"
        ));
        assert!((mean(&summary(&project, "--seed 1"), "u") - 1.0).abs() < 0.06, "{unit}");
    }
}

#[test]
fn no_chain_starts_in_a_negligible_mode() {
    // Uniform starts lead to the mode at zero, which holds a millionth of the mass.
    let project = Project::new(
        "param a ~ normal(0, 50)\n\
         target += log_add_exp(logpdf(normal(40, 1), a), logpdf(normal(0, 0.5), a) - 14)\n",
    );
    let summary = summary(&project, "--seed 1 --chains 16");
    assert!(
        (mean(&summary, "a") - 39.984).abs() < 0.05 && message(&summary, "missed_mode").is_none()
    );
}

#[test]
fn a_mode_that_no_chain_visits_is_named() {
    let project = Project::new(
        "param c ~ normal(0, 1)\nparam a ~ mixture([0.5, 0.5], normal([-30, 30], 1))\n",
    );
    let alone = summary(&project, "--seed 1 --chains 1");
    let missed = if mean(&alone, "a") > 0.0 { "-30.0" } else { "30.0" };
    let expected = format!(
        "no chain visited a mode where a is near {missed}, which holds about 50% of the posterior; see line 2"
    );
    assert_eq!(message(&alone, "missed_mode"), Some(&*expected));
    let many = summary(&project, "--seed 1 --chains 16");
    assert!(message(&many, "missed_mode").is_none() && message(&many, "r_hat").is_some());
}

#[test]
fn the_parameters_of_a_flat_ridge_are_named() {
    let project =
        Project::new("param a\nparam c ~ normal(0, 1)\nparam b\n[0.3, 1.1] ~ normal(a + b, 1)\n");
    let output = project.command("forge run model.bfm --seed 1 --out fit").output().unwrap();
    let said =
        String::from_utf8(output.stderr).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(said.contains("along a ridge, on which a and b change together"), "{said}");
}

#[test]
fn a_scale_is_not_fitted_to_the_given_start_of_its_effects() {
    let project =
        Project::new("param v ~ normal(0, 1)\nparam a: real[6] = 0 ~ normal(0, exp(v))\n");
    let summary = summary(&project, "--seed 1");
    assert!(mean(&summary, "v").abs() < 0.1 && summary["divergences"] == 0);
}

/// The prior holds `p` near 3,000 and the data near 0.3, where nearly all of the mass is.
#[test]
fn chains_do_not_agree_on_the_wrong_mode_of_a_group_scale() {
    let project = Project::new(
        "param p ~ gamma(3, 0.001)\nparam z: real[30] ~ normal(0, 1)\n\
         [3 * sin(j) for j in 1:30] ~ normal(z / sqrt(p), 1)\n",
    );
    for seed in 1..6 {
        let summary = summary(&project, &format!("--seed {seed}"));
        assert!(mean(&summary, "p") < 1.0 || message(&summary, "r_hat").is_some());
    }
}

/// The prior holds `v` near -18, and the data near 0.
#[test]
fn a_model_that_is_too_large_to_recentre_does_not_start_in_its_funnel() {
    let project = Project::new(
        "param v ~ normal(-18, 1)\nparam a: real[5000] ~ normal(0, exp(v))\n\
         [sin(j) for j in 1:5000] ~ normal(a, 0.1)\n",
    );
    let summary = summary(&project, "--seed 1 --warmup 200 --draws 20 --max-depth 5 --keep v");
    assert!(summary["variables"]["v"]["q5"].as_f64().unwrap() > -1.0);
}

#[test]
fn a_start_that_was_rounded_is_moved_onto_its_constraint() {
    let project = Project::new(
        "param p: simplex[3]\nparam z: sum_to_zero[3] ~ normal(0, 1)\nparam L: corr_cholesky[2, 2]\n",
    );
    let start =
        |p: &str| format!(r#"{{"p": {p}, "z": [0.33, 0.33, -0.67], "L": [[1, 0], [0.71, 0.71]]}}"#);
    project.write("near.json", &start("[0.33, 0.33, 0.33]"));
    project.write("far.json", &start("[0.3, 0.3, 0.3]"));
    summary(&project, "--init near.json --draws 10");
    let said = project.expect(1, "forge run model.bfm --init far.json").1;
    assert!(said.contains("`p` is not inside its constraint"), "{said}");
    let said = project.expect(0, "forge eval model.bfm --at near.json").1;
    assert!(said.contains("`z` is not inside its constraint"), "{said}");
}
