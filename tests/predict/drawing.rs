//! Predictions for a run's own rows.

use std::f64::consts::PI;

use forge_engine::Observer;
use forge_engine::predict::{Fit, PredictOptions, predict, replicate};

use super::*;

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let moment = |a: &[f64], b: &[f64]| {
        mean(&a.iter().zip(b).map(|(a, b)| a * b).collect::<Vec<_>>()) - mean(a) * mean(b)
    };
    moment(a, b) / (moment(a, a) * moment(b, b)).sqrt()
}

#[test]
fn predictions_have_the_conjugate_moments_and_follow_the_seed() {
    let project = Project::conjugate();
    project.fit("run", &format!("{CONJUGATE}y ~ normal(mu, 1)\noutput twice = 2 * mu"), "");
    let (predicted, (mean, variance)) = (project.json("predict run"), posterior(&Y));
    for (row, observed) in (1..).zip(Y) {
        let element = &predicted["variables"][format!("y[{row}]")];
        assert_moments(element, mean, 1.0 + variance);
        assert_eq!(element["observed"], observed);
    }
    let column = |heading| project.column("run/predictions.csv", heading);
    // Two rows share the parameter, and nothing else.
    let shared = correlation(&column("y.1"), &column("y.2"));
    assert_near(&shared.into(), variance / (1.0 + variance), 0.06);
    assert_eq!(column("twice")[3000..], project.column("run/chain-4.csv", "twice"));

    let whole = project.read("run/predictions.csv");
    project.forge(0, "predict run --out some.csv --draws 4");
    let lines: Vec<_> = whole.lines().collect();
    assert!(project.read("some.csv").lines().eq([0, 1, 1001, 2001, 3001].map(|line| lines[line])));
    project.says(1, "predict run --out some.csv", "some.csv exists");
    project.says(1, "predict run --out run --force", "Name a plain file");
    project.forge(0, "predict run --out some.csv --force --seed 2");
    assert_ne!(project.column("some.csv", "y.1")[0], column("y.1")[0]);

    let fit = Fit::open(&project.path("run"), &Default::default()).unwrap();
    let replicated = replicate(&fit, &forge_engine::Silent).unwrap().0.remove(0);
    assert_eq!((&replicated.name[..], &replicated.observed[..]), ("y", &Y[..]));
    assert!(replicated.draws.iter().map(|draw| draw[7]).eq(column("y.8").into_iter().step_by(10)));
}

#[test]
fn loops_and_branches_fill_one_array() {
    let project = Project::new(json!({
        "y": Y, "high": [0, 1, 0, 1, 1, 0, 0, 0], "first": [2, 5], "last": [3, 7],
        "z": [1, 2, 3, 4, 5, 6, 7, 8], "w": [1, 2, 3, 4, 5, 6, 7, 8],
    }));
    let model = "
        data y: real[N]
        data z: real[N]
        data w: real[N]
        data high: int[N]
        data first: int[G]
        data last: int[G]
        for i in 1:N { if high[i] { y[i] ~ normal(100, 2) } else { y[i] ~ normal(i, 1) } }
        for g in 1:G { z[first[g]:last[g]] ~ normal(10 * g, 1) }
        for i in 7:N { log(w[i]) ~ normal(i, 1) }";
    project.fit("run", model, "");
    let predicted = project.json("predict run");
    let rest = ["z[2]", "z[3]", "z[5]", "z[6]", "z[7]", "log(w)[7]", "log(w)[8]"];
    assert_eq!(names(&predicted)[8..], rest);
    let expected =
        [("y[3]", 3, 1), ("y[4]", 100, 4), ("z[3]", 10, 1), ("z[5]", 20, 1), ("log(w)[8]", 8, 1)];
    for (name, mean, variance) in expected {
        assert_moments(&predicted["variables"][name], mean.into(), variance.into());
    }
    assert_near(&predicted["variables"]["log(w)[8]"]["observed"], 8_f64.ln(), 1e-15);
    let column = |heading| project.column("run/predictions.csv", heading);
    for (a, b) in [("z.2", "z.3"), ("z.2", "z.5"), ("y.1", "y.3")] {
        assert_near(&correlation(&column(a), &column(b)).into(), 0.0, 0.06);
    }
}

#[test]
fn combinators_and_multivariate_distributions_are_drawn() {
    let project = Project::new(json!({
        "cut": 1, "held": 0, "mixed": 0, "count": 0, "P": [[0, 1], [2, 3], [4, 5]], "a": [0], "b": [1],
    }));
    let model = "
        data cut: real
        data held: real
        data mixed: real
        data count: int
        data P: real[N, 2]
        data a: real[M]
        data b: real[M]
        cut ~ truncated(normal(0, 1), lower = 0)
        held ~ censored(normal(0, 1), lower = 0)
        mixed ~ mixture([0.25, 0.75], normal([-2, 2], 1))
        count ~ zero_inflated(0.5, poisson(4))
        P ~ multi_normal([1, -1], [[1, 1.2], [1.2, 4]])
        for i in 1:M { [a[i], b[i]] ~ multi_normal([5, 7], eye(2)) }";
    project.fit("run", model, "");
    let predicted = &project.json("predict run")["variables"];
    assert_moments(&predicted["cut"], (2.0 / PI).sqrt(), 1.0 - 2.0 / PI);
    assert_moments(&predicted["held"], (0.5 / PI).sqrt(), 0.5 - 0.5 / PI);
    assert_moments(&predicted["mixed"], 1.0, 4.0);
    assert_moments(&predicted["count"], 2.0, 6.0);
    assert_moments(&predicted["P[3,2]"], -1.0, 4.0);
    assert_moments(&predicted["[a, b][1,2]"], 7.0, 1.0);
    assert_eq!(predicted["P[3,1]"]["observed"], 4.0);
    let column = |heading| project.column("run/predictions.csv", heading);
    assert_near(&correlation(&column("P.2.1"), &column("P.2.2")).into(), 0.6, 0.04);
    assert_near(&correlation(&column("P.1.1"), &column("P.2.1")).into(), 0.0, 0.06);
}

#[test]
fn categories_are_written_as_labels_and_summarised_as_positions() {
    let project = Project::new(json!({ "pet": ["dog", "cat", "dog"] }));
    let model = "data pet: index(K)[N]\npet ~ categorical_logit(concat(0, fill(log(4), K - 1)))";
    project.fit("run", model, "");
    project.says(0, "predict run", "in `pet`, 1 is cat, 2 is dog");
    assert!(project.read("run/predictions.csv").contains(",dog,cat,dog\n"));
    let predicted = project.json("predict run");
    assert_eq!(predicted["labels"], json!({ "pet": ["cat", "dog"] }));
    assert_moments(&predicted["variables"]["pet[2]"], 1.8, 0.16);
}

#[test]
fn what_cannot_be_drawn_is_named() {
    let project = Project::conjugate();
    for (name, likelihood, words) in [
        ("added", "target += logpdf(normal(mu, 1), y)", "does not say how to draw"),
        ("own", "dist d(x | m) { -(x - m)^2 }\ny ~ d(mu)", "`d` has no `draw`"),
        ("twice", "y ~ normal(mu, 1)\ny[2] ~ normal(mu, 1)", "observed more than once"),
        ("residual", "y - mu ~ normal(0, 1)", "both data and parameters"),
    ] {
        project.fit(name, &format!("{CONJUGATE}{likelihood}"), "--draws 20");
        let said = project.forge(1, &format!("predict {name}")).1;
        assert!(said.contains(words) && said.contains("nothing to predict"), "{said}");
    }
    let choosy = "if mu > 1.2 { y[1:4] ~ normal(mu, 1) } else { y[5:8] ~ normal(mu, 1) }";
    project.fit("choosy", &format!("{CONJUGATE}{choosy}"), "--draws 200");
    project.says(1, "predict choosy", "changes with its parameters");
    assert!(!project.path("choosy/predictions.csv").exists());
}

#[test]
fn a_time_series_is_drawn_one_step_ahead() {
    let project = Project::conjugate();
    project.fit("run", "data y: real[N]\ny[2:N] ~ normal(y[1:N - 1], 0.5)", "");
    project.says(0, "predict run", "`y` is drawn given the observed `y`");
    let predicted = project.json("predict run");
    assert_eq!(names(&predicted)[0], "y[2]");
    assert_moments(&predicted["variables"]["y[4]"], Y[2], 0.25);
}

#[test]
fn constrained_and_matrix_parameters_come_back_in_place() {
    let project = Project::new(json!({}));
    let model = "
        param p: simplex[2, 3] ~ dirichlet([1, 2, 3])
        param s ~ exponential(1)
        output pick = p[2, 1] + 10 * p[1, 3] + s";
    project.fit("run", model, "--chains 1 --draws 30");
    project.forge(0, "predict run");
    assert_eq!(
        project.column("run/predictions.csv", "pick"),
        project.column("run/chain-1.csv", "pick")
    );
}

#[test]
fn a_cancelled_prediction_leaves_the_earlier_file() {
    struct Cancelled;

    impl Observer for Cancelled {
        fn is_cancelled(&self) -> bool {
            true
        }
    }

    let project = Project::conjugate();
    project.fit("run", &format!("{CONJUGATE}y ~ normal(mu, 1)"), "--draws 50");
    project.write("earlier.csv", "mine");
    let (fit, file) =
        (Fit::open(&project.path("run"), &Default::default()), project.path("earlier.csv"));
    let options = PredictOptions { file: Some(&file), ..PredictOptions::default() };
    let error = predict(&fit.unwrap(), &options, &Cancelled).err().unwrap();
    assert_eq!(error.message.unwrap(), "cancelled");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "mine");
}
