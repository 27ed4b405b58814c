//! Walker runs: their energies against closed forms, their error bars, and their folders.

use std::f64::consts::PI;

use serde_json::{Value, json};

use super::Project;
use crate::tools::has_program;

const HELIUM: &str = "walker r: real[2, 3] ~ normal(0, 1)\nparam zeta: real(lower = 0) = 2\n\
    wavefunction -zeta * sum(norm(r, axis = 2))\npotential coulomb(r, [[0, 0, 0]], [2])\n\
    output radius = norm(r, axis = 2)\n";

impl Project {
    /// Gives the summary, and what the run said.
    #[track_caller]
    pub fn walk(&self, flags: &str) -> (Value, String) {
        let (_, said) = self.expect(0, &format!("forge run model.bfm --out fit --force {flags}"));
        (serde_json::from_str(&self.read("fit/summary.json")).unwrap(), said)
    }
}

fn real(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
pub fn assert_within_error(average: &Value, expected: f64) {
    let (mean, mcse) = (real(&average["mean"]), real(&average["mcse"]));
    assert!((mean - expected).abs() < 4.0 * mcse + 1e-9, "{mean} ± {mcse} is not {expected}");
}

/// For this ansatz, the energy is ζ² − 27ζ/8 and the mean radius is 3/2ζ.
#[test]
fn either_optimiser_finds_the_screened_charge_of_helium() {
    let project = Project::new(HELIUM);
    for optimiser in ["sr", "adam"] {
        let (summary, said) =
            project.walk(&format!("--seed 1 --walkers 1024 --optimiser {optimiser}"));
        let zeta = real(&summary["parameters"]["zeta"]);
        assert!((zeta - 27.0 / 16.0).abs() < 0.03 && !said.contains("warning"), "{zeta}: {said}");
        assert_within_error(&summary["energy"], zeta * zeta - 27.0 / 8.0 * zeta);
        assert_within_error(&summary["outputs"]["radius[2]"], 1.5 / zeta);
        assert!((real(&summary["acceptance"]) - 0.5).abs() < 0.03);
    }
}

/// The local energy has a heavy tail here. The best Gaussian has a = 8 / 9π and an energy of −4 / 3π.
#[test]
fn clipping_does_not_move_the_optimum() {
    let model = "walker r: real[3]\nparam a\nwavefunction -a * sum(r^2)\npotential -1 / norm(r)\n";
    let a = real(&Project::new(model).walk("--seed 1 --measure-steps 1").0["parameters"]["a"]);
    let energy = 1.5 * a - (8.0 * a / PI).sqrt();
    assert!(energy + 4.0 / (3.0 * PI) < 1e-4, "{a}");
}

#[test]
fn reconfiguration_needs_no_tuning_at_any_scale() {
    for frequency in [1e-3, 1.0, 1e3] {
        let (summary, _) = Project::new(&format!(
            "walker x: real[2]\nparam k: real(lower = 0)[2] = {frequency} * [4, 0.3]\n\
             wavefunction -sum(k * x^2) / 2\npotential sum(({frequency} * [1, 3] * x)^2) / 2\n"
        ))
        .walk("--seed 2 --walkers 512");
        let energy = real(&summary["energy"]["mean"]) / frequency;
        assert!((energy - 2.0).abs() < 1e-6, "{energy} at {frequency}");
    }
}

/// More than are factorised directly, and more than there are walkers.
#[test]
fn reconfiguration_takes_many_parameters() {
    let model = "walker x: real[3]\nparam k: real(lower = 0)[100, 3] ~ uniform(0.1, 3)\n\
        wavefunction -sum(mean(k, axis = 1) * x^2)\npotential sum(x^2) / 2\n";
    let (summary, _) = Project::new(model).walk("--seed 3 --walkers 256 --steps 100");
    assert!((real(&summary["energy"]["mean"]) - 1.5).abs() < 1e-5, "{}", summary["energy"]);
}

/// With one move a step, the error of independent samples would be several times too small.
#[test]
fn error_bars_allow_for_autocorrelation() {
    let project =
        Project::new("walker x: real[12]\nwavefunction -sum(x^2)\npotential sum(x^2) / 2\n");
    let squares = (0..40).map(|seed| {
        let (summary, _) = project.walk(&format!(
            "--seed {seed} --walkers 128 --steps 0 --measure-steps 100 --moves 1 --burn-in 400"
        ));
        ((real(&summary["energy"]["mean"]) - 7.5) / real(&summary["energy"]["mcse"])).powi(2)
    });
    // The central 99.9% of χ² with 40 degrees of freedom.
    let chi_square: f64 = squares.sum();
    assert!((16.9..76.1).contains(&chi_square), "{chi_square}");
}

#[test]
fn moves_through_a_wall_or_onto_a_singularity_are_rejected_and_counted() {
    let model =
        "walker x: real(lower = 0, upper = 1)\nwavefunction log(abs(x * (1 - x)))\npotential 0\n";
    let (summary, said) = Project::new(model).walk("--seed 4 --walkers 512 --steps 100");
    assert_within_error(&summary["energy"], 5.0);
    assert!(real(&summary["rejected"]) > 0.0 && !said.contains("warning"), "{said}");

    // All start on the nucleus and on the node, and the potential is NaN in a thin slab.
    let model = "walker r: real[3] = 0\nwavefunction log(abs(r[3])) - norm(r) / 2\n\
        potential -1 / norm(r) + 0 * sqrt(abs(r[1]) - 0.01)\n";
    let (summary, _) = Project::new(model).walk("--seed 4 --walkers 512 --steps 50");
    assert_within_error(&summary["energy"], -0.125);
    assert!(real(&summary["rejected"]) > 0.0 && summary["warnings"][0]["code"] == "not_finite");

    // Most would start outside. Each coordinate is a hydrogen atom's radius.
    let model = "walker x: real(lower = 0)[5] ~ normal(0, 1)\nwavefunction sum(log(x) - x)\npotential -sum(1 / x)\n";
    assert_within_error(&Project::new(model).walk("--seed 4 --walkers 128").0["energy"], -2.5);
}

#[test]
fn an_energy_that_means_nothing_comes_with_a_warning() {
    for (model, code) in [
        ("walker x\nwavefunction sin(x) / 9\npotential 0\n", "unbound"),
        (
            "walker x\nwavefunction log(exp(-3 * (x - 3)^2) + exp(-3 * (x + 3)^2) / 9)\npotential 18 * (abs(x) - 3)^2 - x\n",
            "stuck",
        ),
        (
            "walker x ~ uniform(-1, 1)\nparam a: real(lower = 0) = 2\nwavefunction log(a^2 - x^2)\npotential x^2 / 2\n",
            "worse",
        ),
    ] {
        let (summary, said) = Project::new(model).walk("--seed 5 --walkers 256 --steps 60");
        assert!(
            summary["warnings"].as_array().unwrap().iter().any(|found| found["code"] == code)
                && said.contains("warning"),
            "{model}{said}"
        );
    }
}

/// Two Gaussians that no move can cross between. `tilt` lowers log|ψ| in the left one.
fn two_wells(tilt: f64, rest: &str) -> String {
    format!(
        "walker x\nwavefunction log_add_exp(-0.3 * (x - 8)^2, -{tilt} - 0.3 * (x + 8)^2)\n\
         potential (abs(x) - 8)^2 / 2{rest}\n"
    )
}

#[test]
fn walkers_that_drift_or_keep_to_their_wells_come_with_a_warning() {
    // The narrow coordinate keeps the moves short, so the wide one is slow to spread.
    let slow = "walker x: real[2] = 0\nwavefunction -50 * x[1]^2 - x[2]^2 / 200\n\
        potential 5000 * x[1]^2 + x[2]^2 / 20000";
    let shells = "walker r: real[2] ~ normal(0, 5)\nlet d = sqrt(1 + r @ r)\n\
        wavefunction log_add_exp(-d^2, -(d - 12)^2)\npotential 0\noutput far = d > 6\n";
    for (model, code, subject) in [
        (format!("{slow} + x[2]^2\n"), "unsettled", "the energy"),
        (format!("{slow}\noutput wide = x[2]^2\n"), "unsettled", "`wide`"),
        (two_wells(2.0, " + 0.05 * (x < 0)"), "stuck", "the energy"),
        (two_wells(2.0, "\noutput left = x < 0"), "stuck", "`left`"),
        (two_wells(2.0, "").replace("walker x", "walker x = -8"), "stuck", "the results"),
        (shells.into(), "stuck", ""),
    ] {
        let (summary, said) = Project::new(&model).walk("--seed 5 --walkers 1024");
        let is_it = |found: &Value| {
            found["code"] == code && found["message"].as_str().unwrap().starts_with(subject)
        };
        assert!(summary["warnings"].as_array().unwrap().iter().any(is_it), "{model}{said}");
    }

    // What is the same in both wells is right whatever their shares. The variance in each is 5 / 6.
    let alike = two_wells(2.0, "\noutput spread = (abs(x) - 8)^2");
    let (summary, said) = Project::new(&alike).walk("--seed 5 --walkers 1024");
    assert!(!said.contains("warning"), "{said}");
    assert_within_error(&summary["outputs"]["spread"], 5.0 / 6.0);
}

#[test]
fn a_run_that_is_resumed_or_extended_has_the_warnings_of_an_unbroken_one() {
    let project = Project::new(&two_wells(2.0, "\noutput left = x < 0"));
    let run = "forge run model.bfm --walkers 300 --seed 7";
    project.expect(0, &format!("{run} --devices 1 --measure-steps 140 --out whole"));
    project.expect(0, &format!("{run} --devices 2 --measure-steps 40 --out parts"));
    let checkpoint = std::fs::read(project.path("parts/checkpoint")).unwrap();
    project.expect(75, &format!("{run} --measure-steps 140 --stop-after 130 --resume --out parts"));
    // As a crash between the two files leaves them.
    std::fs::write(project.path("parts/checkpoint"), checkpoint).unwrap();
    project.expect(75, &format!("{run} --devices 3 --stop-after 70 --resume --out parts"));
    project.expect(0, &format!("{run} --resume --out parts"));
    project.expect(75, &format!("{run} --measure-steps 900 --stop-after 600 --resume --out parts"));
    project.expect(0, &format!("{run} --measure-steps 140 --resume --out parts"));
    let [whole, parts] =
        ["whole", "parts"].map(|out| project.expect(0, &format!("forge summary {out}")));
    assert!(whole == parts && whole.1.contains("`left`"), "{whole:?} {parts:?}");
}

#[test]
fn the_trace_is_the_same_on_any_layout_and_a_finished_run_extends() {
    let (project, run) =
        (Project::new(HELIUM), "forge run model.bfm --walkers 1001 --steps 9 --seed 7");
    let (table, _) =
        project.expect(0, &format!("{run} --devices 1 --measure-steps 12 --out whole"));
    project.expect(75, &format!("{run} --devices 4 --stop-after 0 --out parts"));
    project.expect(75, &format!("{run} --devices 11 --stop-after 5 --resume --out parts"));
    assert!(project.expect(0, "forge summary parts").1.contains("unfinished"));
    project.expect(0, "forge run model.bfm --devices 3 --resume --out parts");
    project.expect(0, "forge run model.bfm --devices 2 --resume --measure-steps 12 --out parts");
    assert_eq!(project.read("parts/trace.csv"), project.read("whole/trace.csv"));
    assert_eq!(project.expect(0, "forge summary parts").0, table);
    let (_, said) = project.expect(1, "forge run model.bfm --resume --walkers 5 --out parts");
    assert!(said.contains("--walkers was 1001"), "{said}");

    project.expect(0, "forge run model.bfm --init whole/parameters.json --steps 0 --out again");
    project.expect(1, "forge run model.bfm --init whole/parameters.json --force --out whole");
    let zeta = |run| real(&serde_json::from_str::<Value>(&project.read(run)).unwrap()["zeta"]);
    assert!((zeta("again/parameters.json") - zeta("whole/parameters.json")).abs() < 1e-14);
}

#[test]
fn the_trace_is_the_same_on_any_number_of_gpus() {
    if !has_program("c++") {
        return;
    }
    let project = Project::new(HELIUM);
    let run =
        "export FORGE_CUDA_EMULATOR=2; forge run model.bfm --backend cuda --walkers 300 --seed 1";
    for devices in [1, 2] {
        project
            .expect(0, &format!("{run} --steps 3 --burn-in 2 --devices {devices} --out {devices}"));
    }
    assert_eq!(project.read("1/trace.csv"), project.read("2/trace.csv"));
}

#[test]
fn eval_gives_the_amplitude_and_the_local_energy() {
    let project = Project::new(
        "walker r: real[3]\nparam z\nwavefunction -z * norm(r)\npotential -1 / norm(r)\n",
    );
    project.write("at.json", r#"{"z": 0.5, "r": [0, 0, 2]}"#);
    let (printed, _) = project.expect(0, "forge eval model.bfm --at at.json");
    let expected = json!({ "log_psi": -1.0, "local_energy": -0.375 });
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), expected);
    assert!(
        project
            .expect(0, "forge bench model.bfm --walkers 9 --format json")
            .0
            .contains("seconds_per_step")
    );
    assert!(project.expect(2, "forge bench model.bfm --at at.json").1.contains("--at does not"));
    assert!(project.expect(0, "forge explain model.bfm").0.contains("walkers"));
}

#[test]
fn each_kind_of_model_keeps_to_its_own_flags_and_folders() {
    let project = Project::new(HELIUM);
    project.write("bayes.bfm", "param mu ~ normal(0, 1)\n");
    project.expect(2, "forge run model.bfm --chains 2");
    project.expect(2, "forge run bayes.bfm --walkers 2");
    project.expect(0, "forge run bayes.bfm --draws 10 --out fit");
    project.expect(1, "forge run model.bfm --resume --out fit");
    project.walk("--steps 2 --walkers 1");
    assert!(!project.has("fit/chain-1.csv"));
    project.expect(1, "forge run bayes.bfm --out fit");
    project.expect(0, "forge run bayes.bfm --draws 10 --force --out fit");
    assert!(!project.has("fit/trace.csv"));

    project.write("model.bfm", "walker x\nwavefunction log(-x^2)\npotential 0\n");
    let (_, said) = project.expect(1, "forge run model.bfm --out broken");
    assert!(said.contains("log|ψ| is NaN") && !project.has("broken"), "{said}");
    project.expect(1, "forge run model.bfm --force --out fit");
    assert!(project.has("fit/chain-1.csv") && project.has("fit/checkpoint"));
}
