//! `forge run` and `forge summary` as processes: signals, crashes, full disks and usage.

mod backends;
mod explain;
mod formats;
mod fuzzed;
mod geometry;
mod gpus;
mod interrupts;
mod keeping;
mod layouts;
#[path = "../support/project.rs"]
mod project;
mod repl;
mod report;
mod resuming;
mod starts;
#[path = "../support/tools.rs"]
mod tools;
mod unwritable;
mod walkers;
mod wavefunctions;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use forge_runtime::random::Stream;
use project::{FORGE, Project, finish};
use serde_json::Value;

const MODEL: &str =
    "param mu ~ normal(0, 1)\nparam z: real[2, 2] ~ normal(mu, 1)\noutput k = draw(poisson(4))\n";

impl Project {
    fn new(model: &str) -> Project {
        Project::holding(&[("model.bfm", model)])
    }

    /// Everything in it. A folder has no bytes.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![self.0.path().to_owned()]);
        while let Some(path) = pending.pop() {
            pending.extend(
                fs::read_dir(&path).into_iter().flatten().map(|in_it| in_it.unwrap().path()),
            );
            let name = path.strip_prefix(self.0.path()).unwrap();
            files.insert(name.into(), fs::read(&path).unwrap_or_default());
        }
        files.retain(|name: &PathBuf, _| !name.ends_with(".forge-lock"));
        files
    }

    fn chains(&self, out: &str) -> [Vec<u8>; 2] {
        [1, 2].map(|chain| fs::read(self.path(&format!("{out}/chain-{chain}.csv"))).unwrap())
    }
}

#[test]
fn a_run_prints_what_its_folder_summarises() {
    let project = Project::new(MODEL);
    let (table, notes) = project.expect(0, "forge run model.bfm");
    assert!(notes.ends_with("saved in runs/model-1\n") && !notes.contains('\u{1b}'), "{notes}");
    project.expect(0, "forge run model.bfm --draws 10");
    assert!(project.has("runs/model-2/summary.json"));

    fs::remove_file(project.path("model.bfm")).unwrap();
    assert_eq!(project.expect(0, "forge summary runs/model-1").0, table);
    let (json, _) = project.expect(0, "forge summary runs/model-1 --format json --only 'z[2,1],k'");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert!(json["variables"].as_object().unwrap().keys().eq(["z[2,1]", "k"]));
    assert!(
        project.expect(1, "forge summary runs/model-1 --only nu").1.contains("It has: mu, z, k.")
    );
    assert!(project.expect(1, "forge summary runs").1.contains("not a run's folder"));
}

#[test]
fn labels_stay_text_in_a_spreadsheet_and_apart_in_json() {
    let project = Project::new(
        "data g: index(J)[N]\ndata h: index(K)[N]\ndata y: real[N]\n\
         param M: real[J, K] ~ normal(0, 1)\nparam p: simplex[K] ~ dirichlet(fill(1, K))\n\
         h ~ categorical(p)\n-y ~ normal(M[g, h], 1)\n",
    );
    project.write("rows.csv", "g,h,y\n\"a,=b\",@c,1\na,\"=b,@c\",2\n");
    project
        .expect(0, "forge run model.bfm --data rows.csv --out fit --draws 50; forge predict fit");
    let summary = project.read_json("fit/summary.json");
    for name in [r#"M["a,=b",@c]"#, r#"M[a,"=b,@c"]"#, "M[a,@c]", "p[=b,@c]"] {
        assert!(summary["variables"][name].is_object(), "{name}");
        let (table, _) = project.expect(0, &format!("forge summary fit --only '{name}'"));
        assert!(table.contains(name), "{table}");
    }
    let predictions = project.read("fit/predictions.csv");
    for cell in [",'-y.1,", ",'@c,", ",\"'=b,@c\","] {
        assert!(predictions.contains(cell), "{cell}");
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let project = Project::new(MODEL);
    let wrong = [
        "--chains 0",
        "--draws 0",
        "--thin 0",
        "--target-accept 1",
        "--max-depth 31",
        "--metric best",
    ];
    for flags in
        wrong.into_iter().chain(["--resume", "--out a --resume --force", "--time-limit soon"])
    {
        project.expect(2, &format!("forge run model.bfm {flags}"));
    }
    assert!(project.expect(2, "forge run model.bfm rows.csv").1.contains("--data rows.csv"));
    assert!(!project.has("runs"));
}

#[test]
fn the_printed_command_resumes_with_the_recorded_seed() {
    let project = Project::new(MODEL);
    fs::rename(project.path("model.bfm"), project.path("it's $mine.bfm")).unwrap();
    let (_, notes) = project.expect(75, "forge run it*.bfm --chains 2 --stop-after 1200 --force");
    let (_, arguments) = notes.split_once(" run ").unwrap();
    let (_, notes) = project.expect(0, &format!("forge run {arguments}"));
    let seed = notes.split_once("seed ").unwrap().1.split_once(',').unwrap().0;
    project.expect(0, &format!("forge run it*.bfm --chains 2 --seed {seed} --out whole"));
    assert!(project.chains("runs/it's $mine-1") == project.chains("whole"));
}

#[test]
fn signals_and_the_time_limit_stop_a_run_that_holds_its_folder() {
    let project = Project::new(MODEL);
    for signal in ["INT", "TERM", "USR1"] {
        let endless =
            format!("exec forge run model.bfm --warmup 1000000000 --resume --out {signal}");
        let child = project.start(&endless);
        for _ in (0..6000).take_while(|_| !project.has(&format!("{signal}/run.json"))) {
            sleep(Duration::from_millis(5));
        }
        let second =
            project.start(&format!("{endless} --time-limit 0")).wait_with_output().unwrap();
        project.expect(0, &format!("kill -{signal} {}", child.id()));
        assert!(finish(child, 75, signal).1.contains("stopped by a signal"));
        assert!(String::from_utf8_lossy(&second.stderr).contains("another forge process"));
        assert!(
            project
                .expect(75, &format!("{endless} --time-limit 0.05"))
                .1
                .contains("resuming after")
        );
    }
}

#[test]
fn runs_killed_at_random_moments_end_with_the_same_draws() {
    let project = Project::new(MODEL);
    let run = "forge run model.bfm --chains 2 --warmup 40000 --draws 60000 --thin 20 --seed 3";
    project.expect(0, &format!("{run} --out whole"));
    let mut random = Stream::new(1, 0, 0, 0);
    for devices in (1..=3).cycle().take(12) {
        let mut child = project.start(&format!(
            "exec {run} --out parts --resume --checkpoint-every 0 --devices {devices}"
        ));
        sleep(Duration::from_secs_f64(0.1 * random.uniform()));
        child.kill().unwrap();
        assert!(matches!(child.wait().unwrap().code(), None | Some(0)));
    }
    project.expect(0, &format!("{run} --out parts --resume"));
    assert!(project.chains("parts") == project.chains("whole"));
}

#[test]
fn a_full_disk_gives_a_message_and_loses_nothing() {
    let project = Project::new(MODEL);
    let run = "forge run model.bfm --chains 2 --seed 3 --resume";
    project.expect(0, &format!("{run} --out whole"));
    for blocks in [0, 20] {
        assert!(
            project
                .expect(1, &format!("ulimit -f {blocks}; {run} --out parts"))
                .1
                .contains("cannot write")
        );
    }
    project.expect(75, &format!("{run} --out parts --stop-after 1010"));
    assert!(
        project.expect(1, &format!("ulimit -f 100; {run} --out parts")).1.contains("cannot write")
    );
    project.expect(0, &format!("{run} --out parts"));
    assert!(project.chains("parts") == project.chains("whole"));
}

#[test]
fn starting_values_rescue_a_failed_start_and_cannot_change_on_resuming() {
    let project = Project::new("param x\ntarget += -(x - 100)^2 / 2\ntarget += log(x - 50)\n");
    assert!(project.expect(1, "forge run model.bfm").1.contains("target += log(x - 50)"));
    assert!(!project.has("runs"));
    project.write("init.json", r#"{"x": 60}"#);
    project.expect(0, "forge run model.bfm --init init.json --out fit");
    project.write("init.json", r#"{"x": 61}"#);
    assert!(
        project
            .expect(1, "forge run model.bfm --init init.json --out fit --resume")
            .1
            .contains("--init")
    );
}

#[test]
fn an_improper_posterior_is_named() {
    for declaration in ["real", "real(lower = 0)"] {
        let project =
            Project::new(&format!("param mu ~ normal(0, 1)\nparam loose: {declaration}\n"));
        assert!(project.expect(1, "forge run model.bfm --seed 1").1.contains("`loose` ran away"));
    }
}

#[test]
fn a_finished_run_that_has_lost_something_is_neither_summarised_nor_overwritten() {
    let project = Project::new(MODEL);
    let run = "forge run model.bfm --chains 2 --draws 50 --resume --out fit";
    project.expect(0, run);
    project.expect(0, "head -n 20 fit/chain-2.csv > cut; mv cut fit/chain-2.csv");
    assert!(project.expect(1, "forge summary fit").1.contains("chain-2.csv is damaged"));
    let chains = project.chains("fit");
    let (_, said) = project.expect(1, &format!("rm fit/checkpoint; {run}"));
    assert!(
        said.contains("its checkpoint is missing") && project.chains("fit") == chains,
        "{said}"
    );
}

#[test]
fn eval_says_what_is_wrong_with_a_point() {
    let project = Project::new("data x: real[N]\nparam s: real(lower = 0)\nx ~ normal(0, s)\n");
    project.write("data.json", r#"{"x": [1, 2]}"#);
    project.write("at.json", r#"{"s": -1}"#);
    let (printed, said) = project.expect(0, "forge eval model.bfm --data data.json --at at.json");
    assert_eq!(printed.trim(), r#"{"log_density":"-inf","gradient":{"s":"nan"}}"#);
    assert!(
        said.contains("`s` is not inside its constraint") && said.contains("sigma = -1"),
        "{said}"
    );
}
