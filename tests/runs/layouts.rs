//! Runs on several devices: the flags, the report, and the same draws whatever the layout.

use std::thread::sleep;
use std::time::Duration;

use forge_runtime::random::Stream;
use serde_json::{Value, json};

use super::Project;

pub const GROUPED: &str = "\
data x: real[N]
data y: real[N]
data g: index(J)[N]
data w: real[J]
param b ~ normal(0, 1)
param alpha: real[J] ~ normal(w, 1)
y ~ student_t(5, alpha[g] + b * (x - mean(x)), 1)
output spread = sd(draw(normal(b * x, 1)))
";
const LAGGED: &str =
    "data y: real[N]\nparam b ~ normal(0, 1)\ny[2:N] ~ normal(b * y[1:N - 1], 1)\n";
const RUN: &str = "forge run model.bfm --data data.json --chains 2 --seed 3";
const SHORT: &str = "--warmup 20 --draws 10";

pub fn project(model: &str, rows: usize) -> Project {
    let (project, mut random) = (Project::new(model), Stream::new(2, 0, 0, 0));
    let [x, y] = [0, 1].map(|_| (0..rows).map(|_| random.normal()).collect::<Vec<_>>());
    let g: Vec<usize> = (0..rows).map(|row| 1 + row % 3).collect();
    project.write("data.json", &json!({ "x": x, "y": y, "g": g, "w": [0, 1, 2] }).to_string());
    project
}

pub fn report(project: &Project, out: &str) -> Value {
    serde_json::from_slice(&std::fs::read(project.path(out).join("shard_report.json")).unwrap())
        .unwrap()
}

#[test]
fn sharded_runs_killed_at_random_moments_resume_on_other_layouts() {
    let project = project(GROUPED, 10_007);
    let run = format!("{RUN} --warmup 300 --draws 600 --resume");
    project.expect(0, &format!("{run} --out whole --devices 1 --shard off"));
    let mut random = Stream::new(1, 0, 0, 0);
    let layouts = ["3 --shard", "2 --shard off", "7 --shard", "5 --shards 2", "1", "2 --shard"];
    for layout in layouts.iter().cycle().take(12) {
        let mut child = project
            .start(&format!("exec {run} --out parts --checkpoint-every 0 --devices {layout}"));
        sleep(Duration::from_secs_f64(0.05 + 0.2 * random.uniform()));
        child.kill().unwrap();
        assert!(matches!(child.wait().unwrap().code(), None | Some(0)));
    }
    project.expect(0, &format!("{run} --out parts --devices 4 --shard"));
    assert!(project.chains("parts") == project.chains("whole"));
}

#[test]
fn the_report_gives_each_layout_and_where_the_rows_lie() {
    let project = project(GROUPED, 10_007);
    let run = format!("{RUN} {SHORT} --resume --out fit");
    project.expect(75, &format!("{run} --devices 1 --stop-after 5"));
    assert_eq!(report(&project, "fit")["sharded"], json!([]));
    let (_, said) =
        project.expect(0, &format!("export FORGE_SHARD=on; {run} --devices 4 --shards 2"));
    assert!(said.contains("2 chains on 4 CPU devices in 1 process, each sharded over 2"), "{said}");
    let report = report(&project, "fit");
    assert_eq!(report["sharded"], json!(["x", "y", "g"]));
    assert_eq!(report["replicated"], json!(["w"]));
    assert_eq!(report["rows_per_device"], json!({ "N": [5120, 4887, 5120, 4887] }));
    assert_eq!(report["process_counts"], json!([1, 1]));
}

#[test]
fn fewer_rows_than_devices_give_the_same_draws() {
    let project = project(GROUPED, 3);
    project.expect(0, &format!("{RUN} {SHORT} --out one --devices 1"));
    project.expect(0, &format!("{RUN} {SHORT} --out many --devices 64 --shard"));
    assert!(project.chains("one") == project.chains("many"));
}

#[test]
fn an_unsafe_model_is_refused_only_where_sharding_is_demanded() {
    let project = project(LAGGED, 50);
    for demand in ["--shard", "--shards 2"] {
        let (_, said) = project.expect(1, &format!("{RUN} {SHORT} --out no --devices 2 {demand}"));
        assert!(said.contains("shard::cross_position") && !project.has("no"), "{said}");
    }
    project.expect(0, &format!("{RUN} {SHORT} --out auto --devices 2"));
    assert!(
        report(&project, "auto")["reason"]
            .as_str()
            .unwrap()
            .contains("shard::cross_position, line 3")
    );
}

#[test]
fn a_layout_that_cannot_be_had_is_wrong_usage() {
    let project = project(GROUPED, 5);
    for flags in [
        "--devices 2 --shards 3",
        "--devices 2 --shards 2 --shard off",
        "--devices 0",
        "--shard maybe",
    ] {
        project.expect(2, &format!("{RUN} {flags}"));
    }
    let (_, said) = project.expect(0, &format!("{RUN} {SHORT} --out fit --devices 1 --shard"));
    assert!(said.contains("there is one device"), "{said}");
}

#[test]
fn bench_takes_a_point_that_is_whole_and_inside_its_constraints() {
    let project = Project::new("param s ~ exponential(1)\nparam b: real[2] ~ normal(0, s)\n");
    for (point, status, expected) in [
        (r#"{"s": 50, "b": [0, 1]}"#, 0, "for each chain"),
        (r#"{"s": -1, "b": [0, 1]}"#, 1, "`s` is not strictly inside its constraint"),
        (r#"{"s": 1}"#, 1, "no value for `b`"),
    ] {
        project.write("at.json", point);
        let (printed, said) = project.expect(status, "forge bench model.bfm --at at.json");
        assert!(format!("{printed}{said}").contains(expected), "{printed}{said}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn forge_can_be_held_to_an_instruction_set() {
    let project = project(GROUPED, 300);
    let held =
        |isa, command: &str| project.expect(0, &format!("export FORGE_ISA={isa}; {command}"));
    let (code, _) = held("portable", "forge explain model.bfm --emit asm");
    assert!(code.contains("mulpd") && !code.contains("vmulpd"));
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        let (code, _) = held("avx2", "forge explain model.bfm --emit asm");
        assert!(code.contains("vmulpd ymm") && !code.contains("zmm"));
        assert!(held("avx2", "forge bench model.bfm --data data.json").0.contains("avx2 kernels"));
        held("avx2", &format!("{RUN} {SHORT} --out held"));
        held("", &format!("{RUN} {SHORT} --out free"));
        assert!(project.chains("held") == project.chains("free"));
    }
}
