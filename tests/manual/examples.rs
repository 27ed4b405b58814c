//! Fits each example by the command that `examples/README.md` gives for it.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::project::Project;
use super::{in_project, read};

/// Where an expected value comes from, which sets how far from it a posterior mean may lie.
#[derive(Clone, Copy)]
enum Source {
    /// `examples/simulate.py` generated the data with it.
    Generating,
    /// A maximum-likelihood estimate, from which the priors pull a little.
    Likelihood,
    /// The same posterior's mean, by importance sampling in SciPy with over 2,000 effective draws.
    Posterior,
}
use Source::{Generating, Likelihood, Posterior};

impl Source {
    /// In posterior standard deviations. The Monte Carlo error is about 0.05 of one.
    fn tolerance(self) -> f64 {
        match self {
            Generating => 3.0,
            Likelihood => 0.5,
            Posterior => 0.25,
        }
    }
}

/// One test for each example. After a name come its expected mean and the largest posterior
/// standard deviation that passes, since a fit that ignored the data would be near everything.
macro_rules! examples {
    ($($example:ident: $source:ident { $($name:literal: $mean:expr, $widest:expr;)+ })+) => {
        const TESTED: &[&str] = &[$(stringify!($example)),+];
        $(
            #[test]
            fn $example() {
                assert_fit(stringify!($example), $source, &[$(($name, $mean, $widest)),+]);
            }
        )+
    };
}

examples! {
    // Least squares with a fixed effect for each species, by statsmodels.
    penguins: Likelihood {
        "alpha[Adelie]": 3.9044, 0.05;
        "alpha[Chinstrap]": 3.8167, 0.05;
        "alpha[Gentoo]": 4.7406, 0.07;
        "by_sex[male]": 0.2652, 0.025;
        "slope": 0.2002, 0.035;
        "sigma": 0.2956, 0.015;
    }
    // By statsmodels' `OrderedModel`.
    ordinal: Likelihood {
        "beta[1]": 0.1481, 0.07;
        "beta[2]": -0.1387, 0.07;
        "cuts[1]": -4.0841, 0.3;
        "cuts[4]": 0.2323, 0.08;
        "cuts[6]": 3.31, 0.22;
    }
    // By SciPy's Nelder-Mead.
    mixture: Likelihood {
        "mu[1]": 19.0917, 0.08;
        "mu[2]": 21.5978, 0.12;
        "sigma[1]": 0.6495, 0.06;
        "sigma[2]": 0.7288, 0.09;
        "weight[1]": 0.601, 0.045;
    }
    gaussian_process: Posterior {
        "level": 7.676, 1.4;
        "amplitude": 3.803, 1.0;
        "length": 2.163, 0.4;
        "sigma": 0.5314, 0.13;
        "next_year": 2.202, 0.45;
    }
    // The likelihood is statsmodels' Kalman filter.
    state_space: Posterior {
        "sigma_level": 43.37, 20.0;
        "sigma_noise": 122.4, 16.0;
        "next_level": 794.1, 100.0;
    }
    hmm: Posterior {
        "mu[1]": 0.8107, 0.08;
        "mu[2]": 0.7433, 0.15;
        "sigma[1]": 0.434, 0.08;
        "sigma[2]": 1.129, 0.12;
        "transition[1,1]": 0.9398, 0.045;
        "transition[2,2]": 0.9477, 0.045;
    }
    survival: Generating {
        "shape": 1.5, 0.15;
        "intercept": 3.0, 0.1;
        "b_treated": 0.5, 0.15;
        "b_age": -0.2, 0.06;
    }
    phylogeny: Generating {
        "intercept": -1.0, 0.3;
        "slope": 0.75, 0.08;
        "sigma": 0.4, 0.1;
        "signal": 0.7, 0.27;
    }
    ode: Generating {
        "beta": 0.8, 0.03;
        "gamma": 0.25, 0.012;
        "seeded": 0.001, 0.0002;
        "phi": 20.0, 12.0;
    }
    network: Generating {
        "base": 2.5, 0.3;
        "sd_give": 0.7, 0.2;
        "sd_receive": 0.5, 0.1;
        "sd_tie": 0.5, 0.04;
        "reciprocity": 0.6, 0.1;
    }
    neural_network: Generating {
        "sigma": 0.4, 0.07;
        "curve[1]": f64::sin(-3.0), 0.2;
        "curve[2]": f64::sin(-1.5), 0.2;
        "curve[3]": 0.0, 0.2;
        "curve[4]": f64::sin(1.5), 0.2;
        "curve[5]": f64::sin(3.0), 0.2;
    }
}

/// What follows `forge run` in the example's row.
fn documented_arguments(example: &str) -> String {
    let page = read("examples/README.md");
    let start = format!("forge run examples/{example}/");
    let command = page.split('`').find(|code| code.starts_with(&start));
    let command = command.unwrap_or_else(|| panic!("examples/README.md leaves out {example}"));
    command["forge run ".len()..].into()
}

/// Checks a model, runs it from the repository's root, and gives its summary.
fn summary_of(arguments: &str, flags: &str) -> Value {
    let project = Project::holding(&[]);
    project.expect(0, "ln -s \"$ROOT/examples\" examples");
    let (report, _) = project.expect(0, &format!("forge check {arguments} --format json"));
    assert_eq!(report, "{\"diagnostics\":[]}\n");
    project.expect(0, &format!("FORGE_VERIFY=1 forge run {arguments} {flags} --seed 1 --out fit"));
    project.read_json("fit/summary.json")
}

fn assert_fit(example: &str, source: Source, expected: &[(&str, f64, f64)]) {
    let summary = summary_of(&documented_arguments(example), "--chains 2 --warmup 400 --draws 500");
    // Which draws come depends on the processor, so a stray divergence is let through.
    assert!(summary["divergences"].as_u64().unwrap() <= 5, "{}", summary["warnings"]);
    for &(name, value, widest) in expected {
        let figure = |field: &str| {
            let figure = summary["variables"][name][field].as_f64();
            figure.unwrap_or_else(|| panic!("{name} has no {field}"))
        };
        let (mean, sd, r_hat) = (figure("mean"), figure("sd"), figure("r_hat"));
        assert!(r_hat < 1.03, "{name} has R-hat {r_hat}");
        assert!(sd < widest, "{name} has sd {sd}, over {widest}");
        let distance = (mean - value).abs() / sd;
        assert!(distance < source.tolerance(), "{name} is {mean} ± {sd}, in place of {value}");
    }
}

/// Each with its exact energy, and how far above that a short run may end.
#[test]
fn walker_examples_come_near_the_ground_state_and_not_below_it() {
    let examples = [
        ("h2", -1.174476, 0.0016),
        ("helium", -2.903724, 0.0016),
        ("hydrogen", -0.5, 1e-9),
        ("lih", -8.0705, 0.0405),
        ("neural", -2.903724, 0.0016),
    ];
    assert_eq!(fs::read_dir(in_project("examples/walkers")).unwrap().count(), examples.len());
    for (name, exact, allowed) in examples {
        let short = if name == "neural" { "--walkers 512 --steps 100" } else { "" };
        let summary = summary_of(&format!("examples/walkers/{name}.bfm"), short);
        let [mean, mcse] = ["mean", "mcse"].map(|field| summary["energy"][field].as_f64().unwrap());
        assert!(
            (exact - 3.0 * mcse - 1e-12..exact + allowed).contains(&mean),
            "{name}: {mean} ± {mcse}"
        );
    }
}

#[test]
fn every_example_has_expected_values() {
    let entries = fs::read_dir(in_project("examples")).unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().join("model.bfm").exists());
    let found: BTreeSet<_> =
        folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    assert_eq!(found, TESTED.iter().map(|name| name.to_string()).collect());
}

/// With three groups it is a mild funnel, which strains the steps in only a few iterations.
#[test]
fn the_first_fit_in_the_readme_seldom_diverges() {
    let project = Project::holding(&[]);
    let diverges = |seed: &u64| {
        let example = "$ROOT/examples/penguins";
        let files = format!("\"{example}/model.bfm\" --data \"{example}/data.csv\"");
        project.expect(0, &format!("forge run {files} --seed {seed} --out {seed}"));
        project.read_json(&format!("{seed}/summary.json"))["divergences"] != 0
    };
    assert!((1..=30).filter(diverges).count() <= 4);
}
