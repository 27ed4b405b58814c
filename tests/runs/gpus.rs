//! Runs with `--backend cuda`, under the emulator.

use serde_json::json;

use super::layouts::{GROUPED, project, report};

const RUN: &str =
    "forge run model.bfm --data data.json --chains 2 --seed 3 --warmup 20 --draws 10 --max-depth 4";
use crate::tools::has_program;

fn on(gpus: &str, flags: &str) -> String {
    format!("export FORGE_CUDA_EMULATOR={gpus}; {RUN} {flags}")
}

#[test]
fn the_draws_are_the_same_on_any_layout_of_gpus() {
    if !has_program("c++") {
        return;
    }
    let project = project(GROUPED, 10_007);
    project.expect(0, &on("1", "--backend cuda --out one"));
    let (_, said) = project.expect(0, &on("3", "--backend cuda --shard --out sharded"));
    assert!(
        said.contains("2 chains on 3 emulated GPUs in 1 process, each sharded over 3"),
        "{said}"
    );
    project.expect(75, &on("4", "--backend cuda --shards 2 --stop-after 12 --out parts"));
    project.expect(0, &on("2", "--backend cuda --resume --out parts"));
    assert!(
        project.chains("sharded") == project.chains("one")
            && project.chains("parts") == project.chains("one")
    );
    let report = report(&project, "sharded");
    assert_eq!(
        (&report["backend"], &report["passes_on_host"]),
        (&json!("cuda-emulator"), &json!([]))
    );
    assert_eq!(report["rows_per_device"], json!({ "N": [2560, 3840, 3607] }));
}

#[test]
fn a_checkpoint_moves_between_the_cpu_and_gpus() {
    if !has_program("c++") {
        return;
    }
    let project = project(GROUPED, 300);
    project.expect(75, &format!("{RUN} --backend cpu --stop-after 23 --out fit"));
    let begun = project.chains("fit");
    for (status, flags) in [(75, "--backend cuda --stop-after 26"), (0, "--backend cpu")] {
        let (_, said) = project.expect(status, &on("1", &format!("{flags} --resume --out fit")));
        assert!(said.contains("may differ"), "{said}");
    }
    for (chain, begun) in project.chains("fit").iter().zip(begun) {
        let rows = chain
            .split(|&byte| byte == b'\n')
            .filter(|line| line.first().is_some_and(|&first| first != b'#'));
        assert!(chain.starts_with(&begun) && rows.count() == 11);
    }
}

#[test]
fn auto_keeps_a_small_model_on_the_cpu_and_says_why() {
    let project = project(GROUPED, 300);
    project.expect(0, &on("2", "--out fit"));
    let report = report(&project, "fit");
    assert_eq!(report["backend"], "cpu");
    assert_eq!(report["backend_reason"], "the model is too small to gain from a GPU");
}

#[test]
fn gpus_that_cannot_be_had_are_an_error_and_never_a_fallback() {
    let project = project(GROUPED, 10_007);
    let mut cases = vec![
        (
            format!("export CUDA_VISIBLE_DEVICES=; {RUN} --backend cuda --out fit"),
            "--backend cuda cannot be used",
        ),
        (on("2", "--backend cuda --devices 3 --out fit"), "only 2 can be seen"),
        (on("many", "--backend cuda --out fit"), "FORGE_CUDA_EMULATOR must be"),
    ];
    cases.extend(
        has_program("c++")
            .then(|| (on("1x50000", "--backend cuda --out fit"), "too little memory")),
    );
    for (script, expected) in cases {
        let (_, said) = project.expect(1, &script);
        assert!(said.contains(expected) && !project.has("fit"), "{said}");
    }
}
