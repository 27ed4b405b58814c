//! `forge predict`, `run --prior`, `loo` and `compare`, against closed forms.

mod drawing;
mod folders;
mod formulas;
mod labels;
mod loo;
mod new_rows;
mod prior;
#[path = "../support/project.rs"]
mod project;
mod questions;

use assert_cmd::cargo::cargo_bin_cmd;
use project::Project;
use serde_json::{Value, json};

const Y: [f64; 8] = [1.2, 0.3, 2.9, 1.7, -0.4, 2.2, 1.1, 0.8];

/// With a likelihood of `y ~ normal(mu, 1)`, its posterior is `posterior(&Y)`.
const CONJUGATE: &str = "data y: real[N]\nparam mu ~ normal(0, 2)\n";

/// The mean and variance of `mu`.
fn posterior(observed: &[f64]) -> (f64, f64) {
    let variance = 1.0 / (0.25 + observed.len() as f64);
    (variance * observed.iter().sum::<f64>(), variance)
}

impl Project {
    /// It holds `data.json`.
    fn new(data: Value) -> Project {
        Project::holding(&[("data.json", &data.to_string())])
    }

    fn conjugate() -> Project {
        Project::new(json!({ "y": Y }))
    }

    /// Returns standard output, and standard error with its lines unwrapped.
    #[track_caller]
    fn forge(&self, status: i32, arguments: &str) -> (String, String) {
        let mut command = cargo_bin_cmd!("forge");
        command.current_dir(self.0.path()).env("FORGE_VERIFY", "1");
        let output = command.args(shlex::split(arguments).unwrap()).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(status), "{arguments}: {stderr}");
        let words = stderr.split_whitespace().filter(|word| *word != "│");
        (stdout, words.collect::<Vec<_>>().join(" "))
    }

    /// Samples `model` into the folder `name`.
    #[track_caller]
    fn fit(&self, name: &str, model: &str, flags: &str) {
        self.write(&format!("{name}.bfm"), model);
        self.forge(
            0,
            &format!("run {name}.bfm --data data.json --out {name} --seed 1 --warmup 200 {flags}"),
        );
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.forge(0, &format!("{arguments} --format json")).0).unwrap()
    }

    /// Fails unless the command ends with this status and says this.
    #[track_caller]
    fn says(&self, status: i32, arguments: &str, words: &str) {
        let said = self.forge(status, arguments).1;
        assert!(said.contains(words), "{arguments}: {said}");
    }

    #[track_caller]
    fn column(&self, file: &str, heading: &str) -> Vec<f64> {
        self.columns(file).into_iter().find(|column| column.0 == heading).expect(heading).1
    }
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= tolerance, "{found} is not {expected}");
}

/// To within about four Monte Carlo errors, for 4,000 draws.
#[track_caller]
fn assert_moments(found: &Value, mean: f64, variance: f64) {
    assert_near(&found["mean"], mean, 0.08 * variance.sqrt());
    assert_near(&found["sd"], variance.sqrt(), 0.08 * variance.sqrt());
}

fn names(predicted: &Value) -> Vec<&str> {
    predicted["variables"].as_object().unwrap().keys().map(String::as_str).collect()
}
