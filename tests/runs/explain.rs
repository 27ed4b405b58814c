//! What `forge explain` says is slow.

use serde_json::{Value, json};

use super::Project;

const MODEL: &str = "\
data y: real[N]
data k: int(lower = 0)[N]
param mu ~ normal(0, 1)
param p ~ beta(2, 2)
param s ~ lognormal(0, 1)
fn step(m, push) { tanh(sin(m) + push) }
let level = scan t in 1:N from m = mu { step(m, s * y[t]) }
y ~ normal(level, 1)
k[1] ~ binomial(20000, p)
target += log_cdf(normal(100 + mu, 1), 0)
";

fn project(model: &str) -> Project {
    let project = Project::new(model);
    let y = Vec::from_iter((0..400).map(|i| f64::from(i % 7) / 7.0));
    project.write("data.json", &json!({ "y": y, "k": Vec::from_iter(5000..5400) }).to_string());
    project
}

fn explained(project: &Project, flags: &str) -> Value {
    let (printed, _) = project.expect(0, &format!("forge explain model.bfm --format json {flags}"));
    serde_json::from_str(&printed).unwrap()
}

fn causes(explained: &Value) -> Vec<(&str, Option<u64>)> {
    let causes = explained["causes"].as_array().unwrap().iter();
    causes.map(|cause| (cause["code"].as_str().unwrap(), cause["line"].as_u64())).collect()
}

/// The shares move with each change to the compiler, so the snapshot has only the large ones' order.
#[test]
fn the_text_gives_the_time_by_line_and_then_the_causes() {
    let (printed, _) = project(MODEL).expect(0, "forge explain model.bfm --data data.json");
    let text = &printed[printed.find("Time by line").unwrap()..];
    let lines = text.lines().filter_map(|line| match line.split_once('%') {
        Some((before, after)) => {
            let rest = before.trim_end_matches(|c: char| c.is_ascii_digit());
            let is_large = before[rest.len()..].parse::<u32>().unwrap() > 50;
            is_large.then(|| format!("{rest}NN%{after}"))
        }
        None => Some(line.into()),
    });
    insta::assert_snapshot!(Vec::from_iter(lines).join("\n"));
}

#[test]
fn the_shares_add_up_and_the_fallback_depends_on_the_point() {
    let project = project(MODEL);
    let all = explained(&project, "--data data.json");
    let lines = all["lines"].as_array().unwrap();
    let total: f64 = lines.iter().map(|line| line["share"].as_f64().unwrap()).sum();
    assert!((0.98..1.0001).contains(&total), "{total}");
    assert_eq!((&lines[0]["file"], &lines[0]["line"]), (&json!("model.bfm"), &json!(6)));
    assert_eq!(
        causes(&all),
        [("fallback", Some(10)), ("unusual_data", Some(9)), ("scan", Some(7))]
    );

    project.write("at.json", r#"{"mu": -99, "p": 0.3, "s": 1}"#);
    assert_eq!(causes(&explained(&project, "--data data.json --at at.json")), causes(&all)[1..]);
    let without_data = explained(&project, "");
    assert_eq!(
        (causes(&without_data), &without_data["lines"]),
        (vec![("scan", Some(7))], &Value::Null)
    );
}

#[test]
fn each_cause_is_blamed_on_the_line_that_has_it() {
    let head = "data y: real[N]\ndata k: int(lower = 0)[N]\nparam a: real[12] ~ normal(0, 1)\n";
    for (statements, expected) in [
        ("y ~ normal(a[1] * k, 1)", vec![]),
        (
            "for i in 1:N {\nlet L = cholesky(outer(a, a) + (1 + y[i]) * eye(12))\ntarget += L[12, 2]\n}",
            vec![("matrix_in_loop", Some(5))],
        ),
        (
            "fn fall(t, z, rate) { -rate * z }\ntarget += ode(fall, [1.0], 0, [1.0], a[1])[1, 1]",
            vec![("ode", Some(5))],
        ),
        ("y ~ normal(sqrt(exp(a[1]) * y), 1)", vec![("structural_zero", None)]),
        // Only the padding goes beyond the number of trials.
        (
            "let m = k % 4\nfor i in 1:N {\n\
             target += logsumexp([logpdf(binomial(m[i], inv_logit(a[1] + y[i])), j) for j in 0:m[i]])\n}",
            vec![],
        ),
    ] {
        let found = explained(&project(&format!("{head}{statements}\n")), "--data data.json");
        assert_eq!(causes(&found), expected, "{statements}");
    }
}

#[test]
fn bench_says_when_the_density_at_its_point_is_not_finite() {
    let project = Project::new("param a ~ normal(0, 1)\ntarget += log(a)\n");
    for (a, is_noted) in [(1, false), (-1, true)] {
        project.write("at.json", &json!({ "a": a }).to_string());
        let (_, said) = project.expect(0, "forge bench model.bfm --at at.json");
        assert_eq!(said.contains("the log density is -inf"), is_noted, "{said}");
    }
}
