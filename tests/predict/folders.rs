//! What a run's folder must hold for the commands that go on from it.

use std::fs;

use super::*;

#[test]
fn a_run_needs_neither_its_model_nor_its_directory() {
    let (project, elsewhere) = (Project::conjugate(), Project::new(json!({})));
    project.write("noise.bfm", "fn noise() { 1 }");
    let model = format!("use \"noise.bfm\"\n{CONJUGATE}y ~ normal(mu, noise())");
    project.fit("run", &model, "--draws 100 --thin 3");
    let expected = project.json("loo run");
    assert_eq!(expected["draws"], 4 * 34);
    fs::remove_file(project.path("noise.bfm")).unwrap();
    fs::remove_file(project.path("run.bfm")).unwrap();
    fs::rename(project.path("run"), elsewhere.path("moved")).unwrap();
    assert_eq!(elsewhere.json("loo moved"), expected);

    project.write("data.json", r#"{"y": [1, 2]}"#);
    elsewhere.says(1, "loo moved", "is not what moved had");
    fs::remove_file(project.path("data.json")).unwrap();
    elsewhere.says(1, "predict moved", "which is gone");
    elsewhere.write("same.csv", &format!("y\n{}\n", Y.map(|y| y.to_string()).join("\n")));
    assert_eq!(elsewhere.json("loo moved --fit-data same.csv"), expected);

    elsewhere.write("moved/source/use-1.bfm", "fn noise() { 2 }");
    elsewhere.says(1, "loo moved --fit-data same.csv", "not the text that was sampled");
}

#[test]
fn a_run_needs_draws_of_every_parameter() {
    let project = Project::conjugate();
    let model = format!("{CONJUGATE}y ~ normal(mu, 1)\noutput twice = 2 * mu");
    project.fit("enough", &model, "--draws 20 --keep mu");
    assert_eq!(names(&project.json("predict enough")).last(), Some(&"twice"));
    project.fit("short", &model, "--draws 20 --keep twice");
    project.says(1, "predict short", "did not keep the parameter `mu`");
    project.says(1, "predict nowhere", "not a run's folder");

    let run = "run short.bfm --data data.json --out stopped --resume --stop-after";
    project.forge(75, &format!("{run} 10"));
    project.says(1, "predict stopped", "no draws yet");
    project.forge(75, &format!("{run} 1005"));
    project.says(0, "predict stopped", "unfinished, with 20 draws");
    project.says(1, "loo stopped", "only 20 draws");

    // Predictions must not outlive the draws that they came from.
    project.fit("enough", &model, "--draws 20 --force");
    assert!(!project.path("enough/predictions.csv").exists());
}

#[test]
fn a_walker_model_has_no_prior_and_no_predictions() {
    let project = Project::new(json!({}));
    project.write("model.bfm", "walker x\nwavefunction -x^2 / 2\npotential x^2 / 2\n");
    project.forge(0, "run model.bfm --out run --seed 1 --walkers 8 --steps 2");
    for command in ["predict run", "loo run", "compare run run"] {
        project.says(1, command, "holds a run of a walker model");
    }
    project.says(2, "run model.bfm --prior", "--prior");
}

#[test]
fn the_store_gains_groups_that_go_with_their_draws_and_spare_the_users() {
    let project = Project::conjugate();
    project.fit("run", &format!("{CONJUGATE}y ~ normal(mu, 1)"), "--draws 100");
    let groups = || {
        let root = project.read_json("run/posterior.zarr/zarr.json");
        let listed = root["consolidated_metadata"]["metadata"].as_object().unwrap().keys();
        let mut groups = Vec::from_iter(listed.filter(|path| !path.contains('/')).cloned());
        groups.sort();
        let folders = fs::read_dir(project.path("run/posterior.zarr")).unwrap();
        assert_eq!(folders.count(), groups.len() + 1);
        groups.join(" ")
    };
    project.json("predict run --draws 10");
    project.json("predict run --data data.json");
    assert_eq!(groups(), "posterior sample_stats");
    project.json("loo run");
    project.json("predict run");
    assert_eq!(
        groups(),
        "log_likelihood observed_data posterior posterior_predictive sample_stats"
    );
    let bytes = fs::read(project.path("run/posterior.zarr/observed_data/y/c.0")).unwrap();
    assert_eq!(bytes, Y.map(f64::to_le_bytes).concat());

    let mine = r#"{"zarr_format": 3, "node_type": "group"}"#;
    project.write("run/posterior.zarr/log_likelihood/zarr.json", mine);
    project.says(0, "loo run", "it has log_likelihood, which forge did not write");
    project.expect(0, "forge run run.bfm --data data.json --out run --resume --draws 120");
    assert_eq!(groups(), "log_likelihood posterior sample_stats");
    assert_eq!(project.read("run/posterior.zarr/log_likelihood/zarr.json"), mine);
}
