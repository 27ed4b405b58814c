//! Posteriors whose shape defeats plain NUTS, at the defaults.

use crate::Project;

const SCALE: &str = "param v ~ normal(0, 1.5)\nlet s = exp(v)\n";

/// Each gives `x` a proper distribution for any `v`, so `v` keeps its prior.
const FUNNELS: [&str; 12] = [
    "param mu ~ normal(0, 3)\nparam x: real[12] ~ normal(mu, s)",
    "param x: real[3, 4] ~ student_t(9, 2, s * [1, 2, 3, 4])",
    "param x: real[12] ~ lognormal(0, s / 20)",
    "param m: real[3] ~ normal(0, s)\nparam x: real[6] ~ normal(m[[1, 1, 2, 2, 3, 3]], s / 2)",
    "param x: real[12]\nfor t in 1:12 { if t == 1 { x[t] ~ normal(0, 1) } else { x[t] ~ normal(0.8 * x[t - 1], s) } }",
    "param x: real[12]\nx[1:2] ~ normal(0, 1)\ndiff(diff(x)) ~ normal(0, s)",
    "param L: corr_cholesky[2, 2] ~ lkj_cholesky(4)\nparam x: real[5, 2] ~ multi_normal_cholesky([1, 0], diag([s, 1]) @ L)",
    "param x: real[8] ~ multi_normal(zeros(8), s^2 * matern32_cov([1, 2, 3, 4, 5, 6, 7, 8], 1, 3))",
    "param x: real[9]\ntarget += logpdf(normal(0, s), x)",
    "param x: real[9]\ntarget += -0.5 * sum((x / s)^2) - 9 * v",
    "param x: real[9]\nx[1] ~ normal(0, 1)\ntarget += -exp(-2 * v) / 2 * sum((x[2:9] - x[1:8])^2) - 8 * v",
    // The reverse funnel: a non-centred effect that is pinned down.
    "param x: real[9] ~ normal(0, 1)\nlet seen = [1.0, -1, 1, -1, 1, -1, 1, -1, 1]\n\
     seen ~ normal(s * x, 0.01)\ntarget += -logpdf(normal(0, sqrt(s^2 + 1e-4)), seen)",
];

#[test]
fn a_scale_keeps_its_prior_however_its_funnel_is_written() {
    for funnel in FUNNELS {
        let scale =
            if funnel.contains("seen") { SCALE.replace("1.5", "0.5") } else { SCALE.into() };
        let project = Project::new(&format!("{scale}{funnel}\n"));
        project.expect(0, "forge run model.bfm --seed 1 --out fit");
        let summary = project.read_json("fit/summary.json");
        let figure = |name: &str| summary["variables"]["v"][name].as_f64().unwrap();
        let sd = if funnel.contains("seen") { 0.5 } else { 1.5 };
        let is_right = figure("mean").abs() < 4.0 * figure("mcse_mean")
            && (figure("sd") / sd - 1.0).abs() < 0.08;
        assert!(is_right && figure("ess_bulk") > 1000.0, "{funnel}\n{}", summary["variables"]["v"]);
        assert_eq!(summary["divergences"], 0, "{funnel}");
    }
}

#[test]
fn a_scale_is_followed_far_below_the_rounding_of_its_effects() {
    let project = Project::new("param v ~ normal(-15, 12)\nparam x: real[3] ~ normal(0, exp(v))\n");
    project.expect(0, "forge run model.bfm --seed 1 --out fit");
    let v = &project.read_json("fit/summary.json")["variables"]["v"];
    assert!((v["q5"].as_f64().unwrap() + 34.74).abs() < 2.0, "{v}");
}

#[test]
fn effects_that_sum_to_zero_take_no_factor() {
    let model = "param s ~ lognormal(0, 1)\nparam x: sum_to_zero[6, 2] ~ normal(0, 1)\n\
        target += -sum(log1p_exp(s * x))\n";
    let analysis = forge_front::check::analyse("m.bfm", model.into(), &mut |_| unreachable!());
    assert!(forge_front::transform::hierarchy(&analysis.model.unwrap()).is_none());
}

#[test]
fn a_recentred_run_resumes_to_the_same_draws_from_any_phase() {
    let project = Project::new(&format!("{SCALE}{}\n", FUNNELS[0]));
    let run = "forge run model.bfm --seed 1 --chains 2 --warmup 300 --draws 50 --resume --out";
    project.expect(0, &format!("{run} whole"));
    // A recentring is measured after iterations 45 and 134.
    for stop in [44, 45, 46, 134, 200, 310] {
        project.expect(75, &format!("{run} parts --stop-after {stop}"));
    }
    project.expect(0, &format!("{run} parts"));
    assert!(project.chains("whole") == project.chains("parts"));
}

#[test]
fn lp_is_the_models_own_density_in_a_recentred_run() {
    let project = Project::new("param v ~ normal(0, 1)\nparam x: real[2] ~ normal(0, exp(v))\n");
    project.expect(0, "forge run model.bfm --seed 1 --draws 20 --out fit");
    let columns = project.columns("fit/chain-1.csv");
    for draw in 0..20 {
        let [lp, v, a, b] = ["lp__", "v", "x.1", "x.2"]
            .map(|name| columns.iter().find(|column| column.0 == name).unwrap().1[draw]);
        let expected = -0.5 * (v * v + (a * a + b * b) * (-2.0 * v).exp())
            - 2.0 * v
            - 1.5 * std::f64::consts::TAU.ln();
        assert!((lp - expected).abs() < 1e-10);
    }
}

#[test]
fn a_chain_that_mixes_slowly_takes_more_trajectories_in_each_iteration() {
    let project = Project::new("param a ~ normal(0, 1)\nparam b ~ normal(a^2, 0.2)\n");
    let ess = ["auto", "diagonal"].map(|metric| {
        project
            .expect(0, &format!("forge run model.bfm --seed 1 --metric {metric} --out {metric}"));
        let summary = project.read_json(&format!("{metric}/summary.json"));
        summary["variables"]["a"]["ess_bulk"].as_f64().unwrap()
    });
    assert!(ess[0] > 400.0 && ess[1] < 400.0, "{ess:?}");
}

#[test]
fn divergences_are_blamed_on_the_parameter_that_meets_an_edge() {
    let model = "param a: real[3] ~ normal(0, 1)\nparam rate ~ normal(3, 1)\n\
        target += if rate > 0.5 { 0 } else { -inf }\n";
    let said =
        Project::new(model).expect(0, "forge run model.bfm --seed 1 --draws 10000 --out fit").1;
    let said = said.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(said.contains("they gather where rate is ") && said.contains("see line 2"), "{said}");
}
