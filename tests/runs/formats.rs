//! What a release has stored, opened as every later one must. `tests/fixtures/make` made the files,
//! and `docs/formats.md` says when it may be run again.
//!
//! Results are held to closed forms within Monte Carlo error, and never to this build's own bits.

use std::fs;

use serde_json::Value;

use super::Project;

const RESUME: &str =
    "forge run model.bfm --data rows.csv --drop-missing --init init.json --resume --out";
/// Means and standard deviations: of a linear regression with known noise, from NumPy, and a gamma.
const POSTERIOR: [(&str, f64, f64); 4] = [
    ("level[Bath]", -1.1101, 1.2423),
    ("level[York]", 0.9332, 1.1953),
    ("slope", 0.5216, 0.2388),
    ("rate", 2.0, 0.4472),
];

/// The first release's files.
fn project() -> Project {
    project_of("v1")
}

fn every_version() -> [Project; 2] {
    ["v1", "v2"].map(project_of)
}

fn project_of(version: &str) -> Project {
    let project = Project::new("");
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    project.expect(
        0,
        &format!("cp -R '{fixtures}'/inputs/* '{fixtures}'/{version}/* . && chmod -R u+w ."),
    );
    project
}

impl Project {
    #[track_caller]
    fn printed_json(&self, command: &str) -> Value {
        serde_json::from_str(&self.expect(0, &format!("{command} --format json")).0).unwrap()
    }

    /// Changes a binary file, and makes its checksum fit again.
    fn forge_file(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let path = self.path(name);
        let mut bytes = fs::read(&path).unwrap();
        bytes.truncate(bytes.len() - blake3::OUT_LEN);
        edit(&mut bytes);
        bytes.extend(blake3::hash(&bytes).as_bytes());
        fs::write(path, bytes).unwrap();
    }

    /// Each command fails for this reason, and changes nothing.
    #[track_caller]
    fn refuses(&self, commands: &[impl AsRef<str>], reason: &str) {
        let before = self.files();
        for command in commands {
            let (_, said) = self.expect(1, command.as_ref());
            assert!(said.contains(reason), "{}\n{said}", command.as_ref());
        }
        assert!(self.files() == before);
    }
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= tolerance, "{found} is not {expected}");
}

#[track_caller]
fn assert_is_the_posterior(summary: &Value) {
    assert!(summary["finished"] == true && summary["draws_per_chain"] == 3000);
    for (name, mean, sd) in POSTERIOR {
        // At least four standard errors, if one draw in eight is effective.
        assert_near(&summary["variables"][name]["mean"], mean, 0.2 * sd);
        assert_near(&summary["variables"][name]["sd"], sd, 0.2 * sd);
    }
}

/// A later release may add fields, round otherwise, and word its advice anew.
fn assert_keeps(new: &Value, old: &Value, path: &str) {
    match old {
        _ if path.ends_with("library_version") || path.ends_with("warnings") => {}
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, old)| assert_keeps(&new[key], old, &format!("{path}/{key}"))),
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{path}");
            items.iter().enumerate().for_each(|(at, old)| assert_keeps(&new[at], old, path));
        }
        Value::Number(number) => {
            let (new, old) = (new.as_f64().expect(path), number.as_f64().unwrap());
            assert!((new - old).abs() <= 1e-6 * old.abs().max(1.0), "{path}: {new} is not {old}");
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[test]
fn a_finished_run_is_summarised_reported_scored_and_predicted_from() {
    for project in every_version() {
        project.expect(0, "rm *.bfm");
        let stored = project.read_json("finished/summary.json");
        assert_keeps(&project.printed_json("forge summary finished"), &stored, "");

        project.expect(0, "forge report finished --fit-data rows.csv");
        assert!(project.read("finished/report.html").contains("level[York]"));
        // Leaving each row out in turn, with NumPy, gives these.
        let loo = project.printed_json("forge loo finished --fit-data rows.csv");
        assert_near(&loo["elpd_loo"], -6.10, 1.0);
        let predicted = project.printed_json("forge predict finished --fit-data rows.csv");
        assert_near(&predicted["variables"]["y[1]"]["mean"], 3.02, 0.3);
    }
}

#[test]
fn the_arviz_store_keeps_its_layout() {
    let project = project();
    let old = project.files();
    project.expect(0, &format!("rm -r finished/posterior.zarr; {RESUME} finished"));
    let new = project.files();
    for (path, bytes) in old.iter().filter(|(path, _)| path.starts_with("finished/posterior.zarr"))
    {
        if path.ends_with("zarr.json") {
            let [new, old] = [&new[path], bytes].map(|text| serde_json::from_slice(text).unwrap());
            assert_keeps(&new, &old, &path.to_string_lossy());
        } else {
            assert!(new[path] == *bytes, "{}", path.display());
        }
    }
}

#[test]
fn a_run_notes_that_it_began_on_another_build() {
    let (_, said) = project().expect(0, &format!("{RESUME} drawing"));
    assert!(said.contains("part of this run was on another build of forge 0.1.0"), "{said}");
}

#[test]
fn a_run_whose_model_has_changed_its_meaning_opens_but_is_not_extended() {
    let project = project();
    let resume = |run: &str| {
        format!("forge run meanings/{run}/source/model.bfm --resume --out meanings/{run}")
    };
    for (run, reason, predicts) in [
        ("cut-prior", "renormalises the prior of `x`", true),
        ("point-prior", "gives a parameter a point mass", true),
        ("output", "where the output `p` was", true),
        ("likelihood", "where the log density was", false),
    ] {
        let stored = project.read_json(&format!("meanings/{run}/summary.json"));
        assert_keeps(&project.printed_json(&format!("forge summary meanings/{run}")), &stored, "");
        project.expect(0, &format!("forge report meanings/{run}"));
        let further = ["predict", "loo"].map(|command| format!("forge {command} meanings/{run}"));
        match predicts {
            true => further.iter().for_each(|command| drop(project.expect(0, command))),
            false => project.refuses(&further, reason),
        }
        project.refuses(&[resume(run) + " --draws 60"], reason);
    }
    // With no draws to add there is nothing to refuse, and the run stays one of its own release.
    project.expect(0, &resume("cut-prior"));
    project.refuses(&[resume("cut-prior") + " --draws 60"], "renormalises");
    let labelled = |run: &str| resume(run) + " --data meanings/labels.csv";
    let longer = [labelled("thinned") + " --draws 60", labelled("walker") + " --measure-steps 9"];
    project.refuses(&longer, "now stands for its label");
    project.expect(0, &labelled("walker"));
    project.refuses(&[resume("point-prior")], "an earlier release of forge made the run");
    for run in ["half-prior", "ode"] {
        project.expect(0, &(resume(run) + " --draws 60"));
    }
}

#[test]
fn every_checkpoint_of_a_posterior_goes_on_to_more_draws() {
    for project in every_version() {
        for (run, draws) in
            [("finished", 50), ("drawing", 10), ("warming-up", 0), ("warming-up-as-stan", 0)]
        {
            assert_eq!(
                project.printed_json(&format!("forge summary {run}"))["draws_per_chain"],
                draws
            );
            let chain = format!("{run}/chain-1.csv");
            let begun = project.read(&chain);
            let (_, said) = project.expect(0, &format!("{RESUME} {run} --draws 3000"));
            assert!(said.contains("resuming after") && project.read(&chain).starts_with(&begun));
            assert_is_the_posterior(&project.read_json(&format!("{run}/summary.json")));
        }
    }
}

/// It was stopped as it began to measure a new recentring. Version 1 has none.
#[test]
fn a_recentred_chain_goes_on() {
    for project in every_version().into_iter().filter(|project| project.has("recentring")) {
        project.expect(0, "forge run multilevel.bfm --resume --out recentring");
        let summary = project.read_json("recentring/summary.json");
        assert_eq!(summary["divergences"], 0);
        assert_near(&summary["variables"]["v"]["mean"], 0.0, 0.25);
        assert_near(&summary["variables"]["v"]["sd"], 1.0, 0.2);
    }
}

/// A checkpoint holds unconstrained coordinates and their log density. The priors are so tight that
/// a chain cannot go on if either has changed its meaning.
#[test]
fn every_constraint_keeps_its_coordinates() {
    for project in every_version() {
        project.expect(0, "forge run constrained.bfm --resume --out constrained");
        let summary = project.read_json("constrained/summary.json");
        assert!(summary["divergences"] == 0 && summary["chains"][0]["stuck"] == false);
        let expected = [
            ("above", 3.0),
            ("below", -3.0),
            ("between", 2.0),
            ("shares[1]", 0.2),
            ("rising[2]", 2.0),
            ("growing[2]", 3.0),
            ("contrasts[3]", -3.0),
            ("L[3,2]", 0.4),
        ];
        for (name, mean) in expected {
            for quantile in ["q5", "q95"] {
                assert_near(&summary["variables"][name][quantile], mean, 0.03);
            }
        }
    }
}

#[test]
fn walker_runs_are_summarised_reported_and_resumed() {
    for project in every_version() {
        let stored = project.read_json("walkers-finished/summary.json");
        assert_keeps(&project.printed_json("forge summary walkers-finished"), &stored, "");
        project
            .expect(0, "forge run walker.bfm --init walkers-finished/parameters.json --walkers 1");
        for run in ["walkers-finished", "walkers-optimising"] {
            project.expect(0, &format!("forge report {run}"));
            let trace = format!("{run}/trace.csv");
            let begun = project.read(&trace);
            project.expect(
                0,
                &format!("forge run walker.bfm --resume --out {run} --measure-steps 200"),
            );
            let summary = project.read_json(&format!("{run}/summary.json"));
            assert!(project.read(&trace).starts_with(&begun) && summary["steps"] == 260);
            // Hydrogen's ground state.
            assert_near(&summary["energy"]["mean"], -0.5, 0.005);
        }
    }
}

#[test]
fn a_built_model_from_another_build_is_compiled_afresh_from_its_source() {
    let project = project();
    // These may be the very sources that built it. After the frame's head and the release comes
    // the build's name, and each has its length before it.
    project.forge_file("model.forge", |bytes| {
        let name = 17 + 1 + usize::from(bytes[17]) + 1;
        bytes[name] = b'x';
    });
    let run = RESUME.replace("model.bfm", "model.forge");
    let (_, said) = project.expect(0, &format!("rm *.bfm; {run} finished --draws 3000"));
    assert!(said.contains("its source is compiled afresh"), "{said}");
    assert_is_the_posterior(&project.read_json("finished/summary.json"));
    project.expect(0, "forge build model.forge -o new.forge");
    assert_eq!(project.expect(0, "forge check new.forge").1, "new.forge: no problems\n");
}

/// Every way to open a run of a posterior, or of walkers.
fn openers(run: &str) -> Vec<String> {
    let mut commands = vec![format!("forge summary {run}"), format!("forge report {run}")];
    if run.starts_with("walkers") {
        commands.push(format!("forge run walker.bfm --resume --out {run}"));
    } else {
        commands.push(format!("{RESUME} {run}"));
        commands.extend(["loo", "predict"].map(|command| format!("forge {command} {run}")));
    }
    commands
}

#[test]
fn a_newer_format_is_named_as_such() {
    for (run, signature) in
        [("finished", "forge checkpoint"), ("walkers-finished", "forge walker checkpoint")]
    {
        let project = project();
        project.forge_file(&format!("{run}/checkpoint"), |bytes| bytes[signature.len()] = 99);
        project.refuses(&openers(run), "checkpoint comes from a newer forge");

        let name = format!("{run}/run.json");
        let newer =
            serde_json::json!({"format": project.read_json(&name)["format"], "format_version": 99});
        project.write(&name, &newer.to_string());
        project.refuses(&openers(run), "run.json comes from a newer forge");
    }
    let project = project();
    project.forge_file("model.forge", |bytes| bytes[13] = 99);
    project.refuses(&["forge run model.forge"], "it is in format 99");
}

#[test]
fn state_that_only_a_newer_forge_knows_is_not_dropped() {
    let project = project();
    project.expect(75, &format!("{RESUME} drawing --stop-after 170"));
    project.forge_file("drawing/checkpoint", |bytes| {
        let name = bytes.windows(9).position(|name| name == b"step_size").unwrap();
        bytes[name..][..9].copy_from_slice(b"later_one");
    });
    project.refuses(&openers("drawing"), "comes from a newer forge: it holds `later_one`");
}

#[test]
fn a_checkpoint_that_does_not_fit_its_run_is_refused_whatever_its_checksum() {
    let project = project();
    for run in ["finished", "warming-up", "walkers-optimising"] {
        let name = format!("{run}/run.json");
        let mut manifest = project.read_json(&name);
        manifest["dimension"] = 7.into();
        project.write(&name, &manifest.to_string());
        project.refuses(&openers(run)[..2], "does not fit the run");
    }
    // After the head, the fingerprint and the seconds comes the number of chains.
    const CHAINS: usize = 20 + 32 + 8;
    project.forge_file("drawing/checkpoint", |bytes| bytes[CHAINS] = 0);
    project.refuses(&openers("drawing"), "not laid out as its version says");
    project.forge_file("drawing/checkpoint", |bytes| bytes.truncate(CHAINS + 1));
    project.refuses(&openers("drawing"), "does not fit the run");
}

#[test]
fn a_copy_of_data_from_memory_keeps_its_values_gaps_and_order() {
    let project = project();
    let copy = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/copies/v1.bin");
    let fit = format!("forge run model.bfm --data '{copy}' --seed 1 --out run");
    assert!(project.expect(1, &fit).1.contains("row 5, column y: a value is missing"));
    project.expect(0, &format!("{fit} --drop-missing"));
    assert_eq!(fs::read(project.path("run/source/data-1.bin")).unwrap(), fs::read(copy).unwrap());
    let variables = &project.read_json("run/summary.json")["variables"];
    assert_eq!(variables.as_object().unwrap().keys().next().unwrap(), "level[York]");
    for (name, mean, _) in POSTERIOR {
        let [found, error] =
            ["mean", "mcse_mean"].map(|key| variables[name][key].as_f64().unwrap());
        assert!((found - mean).abs() < 5.0 * error, "{name}");
    }
}
