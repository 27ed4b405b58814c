//! Built models and executables draw what the text does, or say why they cannot run.

use std::fs;

use forge_runtime::random::Stream;

use super::{Project, has_nvrtc, has_program};

const MODEL: &str = r#"use "../shared/link.bfm"
data group: index(J)[N]
data x: real[N]
data y: real[N]
param scale ~ half_normal(1)
param effect: real[J] ~ normal(0, scale)
param slope ~ normal(0, 1)
y ~ student_t(4, effect[group] + bend(slope * x), 0.5)
output again = draw(normal(floor(slope), scale))
"#;
const LINK: &str = "fn bend(z) { log1p_exp(z) }\n";
const RUN: &str = "--data rows.csv --seed 5 --chains 2 --warmup 30 --draws 20";

fn project() -> Project {
    let mut stream = Stream::new(1, 0, 0, 0);
    let rows =
        (0..3000).map(|row| format!("g{},{},{}\n", row % 5, stream.uniform(), stream.uniform()));
    let rows = format!("group,x,y\n{}", rows.collect::<String>());
    Project::holding(&[("models/m.bfm", MODEL), ("shared/link.bfm", LINK), ("rows.csv", &rows)])
}

#[test]
fn a_built_model_draws_the_same_bits_with_no_source_at_any_level_and_resumed() {
    let project = project();
    project.expect(0, &format!("forge run models/m.bfm {RUN} --out text"));
    project.expect(75, &format!("forge run models/m.bfm {RUN} --out begun --stop-after 35"));
    project.expect(
        0,
        "forge build models/m.bfm -o m.forge --shard on
         forge build models/m.bfm -o native --cpu native
         rm -r models shared",
    );
    let runs =
        [("m.forge", "a"), ("native", "b --shard on --devices 3"), ("m.forge", "begun --resume")];
    for (file, out) in runs {
        let (_, notes) = project.expect(0, &format!("forge run {file} {RUN} --out {out}"));
        assert!(!notes.contains("afresh"), "{notes}");
        assert_eq!(project.draws(out.split(' ').next().unwrap()), project.draws("text"));
    }
}

#[test]
fn every_command_takes_a_built_model_and_says_the_same() {
    let project = project();
    project.expect(
        0,
        r#"forge build models/m.bfm -o models/m.forge
           echo '{"scale": 1, "effect": [1, 2, 3, 4, 5], "slope": 0.5}' > plain.json
           echo '{"scale": 1, "effect": [1, 2, 3, 4, 1e200], "slope": 0.5}' > extreme.json
           printf 'group,x,y\na,1,inf\n' > impossible.csv"#,
    );
    for (status, command) in [
        (0, "eval MODEL --data ../rows.csv --at ../plain.json"),
        (0, "eval MODEL --data ../rows.csv --at ../extreme.json"),
        (0, "explain MODEL"),
        (1, "check MODEL --data ../impossible.csv"),
    ] {
        let said = |model| {
            project.expect(status, &format!("cd models; forge {}", command.replace("MODEL", model)))
        };
        assert_eq!(said("m.forge"), said("m.bfm"));
    }
}

#[test]
fn the_same_input_builds_the_same_bytes_wherever_it_lies() {
    project().expect(
        0,
        "forge build models/m.bfm -o first.forge
         mkdir elsewhere; mv models shared elsewhere; cd elsewhere/models
         forge build \"$PWD/m.bfm\" -o second.forge
         cmp second.forge ../../first.forge",
    );
}

#[test]
fn an_executable_needs_no_environment_and_prints_how_to_resume_it() {
    let project = project();
    project.expect(0, &format!("forge run models/m.bfm {RUN} --out text"));
    project.expect(0, "forge build models/m.bfm --exe -o fit; rm -r models shared");
    let (_, notes) = project.expect(75, &format!("env -i ./fit {RUN} --stop-after 35"));
    project.expect(0, &format!("env -i {}", notes.lines().last().unwrap()));
    assert_eq!(project.draws("runs/fit-1"), project.draws("text"));
    assert!(project.expect(0, "./fit --help").0.contains("Usage: fit [OPTIONS]\n"));
    project.refuses("head -c -100 fit > cut; chmod +x cut; ./cut", "it is damaged");
}

#[test]
fn a_walker_model_takes_the_same_steps_when_built() {
    Project::holding(&[("point.json", r#"{"r": [0.5, 1, -2], "zeta": 0.8}"#)]).expect(
        0,
        r#"cp "$ROOT/examples/walkers/hydrogen.bfm" h.bfm
           flags="--seed 2 --walkers 300 --steps 10"
           forge run h.bfm $flags --out text; forge eval h.bfm --at point.json > text/point
           forge build h.bfm -o h.forge; forge build h.bfm --exe -o h; rm h.bfm
           forge run h.forge $flags --out built; forge eval h.forge --at point.json | cmp text/point
           env -i ./h $flags --out exe
           cmp text/trace.csv built/trace.csv; cmp text/trace.csv exe/trace.csv"#,
    );
}

#[test]
fn a_damaged_file_is_refused() {
    let project = project();
    project.expect(0, "forge build models/m.bfm -o m.forge");
    let sound = project.bytes("m.forge");
    let refused = |bytes: &[u8], reason| {
        fs::write(project.path("bad.forge"), bytes).unwrap();
        project.refuses(&format!("forge run bad.forge {RUN}"), reason);
    };
    for place in [0, 14, 40, sound.len() / 2, sound.len() - 1] {
        let mut flipped = sound.clone();
        flipped[place] ^= 1;
        refused(&flipped, "it is damaged");
        refused(&sound[..place], "it is damaged");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_for_a_later_processor_runs_or_is_refused() {
    let project = project();
    project.expect(0, "forge build models/m.bfm -o m.forge --cpu x86-64-v4");
    let run = format!("forge run m.forge {RUN}");
    if is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("avx512vl") {
        project.expect(0, &run);
    } else {
        project.refuses(&run, "built for --cpu x86-64-v4, and this processor lacks avx512");
    }
}

#[test]
fn building_refuses_an_unsafe_model_and_spares_other_files() {
    let lagged = "data y: real[N]\nparam a ~ normal(0, 1)\ny[2:N] ~ normal(a * y[1:N - 1], 1)\n";
    let project = Project::holding(&[("m.bfm", lagged)]);
    project.refuses("forge build m.bfm -o m.forge --shard on", "shard::cross_position");
    project.refuses("forge build m.bfm -o ./m.bfm", "it is the model itself");
    project.refuses("cp m.bfm other.bfm; forge build m.bfm -o other.bfm", "forge did not write");
    project.refuses("mkdir bin; forge build m.bfm -o bin", "not a plain file");
    assert!(!project.path("m.forge").exists());
    project.expect(0, "forge build m.bfm -o m.forge");
    project.refuses("forge run m.forge --shard on", "shard::cross_position");
    project.expect(2, "forge build m.bfm -o m.forge --cuda-arch 90");
}

#[test]
fn kernels_are_built_for_the_gpus_named_and_refused_by_older_ones() {
    if !(has_nvrtc() && has_program("c++")) {
        return;
    }
    let project = Project::holding(&[
        ("m.bfm", "data y: real[N]\nparam mu ~ normal(0, 1)\ny ~ normal(mu, 1)\n"),
        ("rows.csv", "y\n1\n2\n4\n"),
    ]);
    project.expect(
        0,
        "forge build m.bfm -o m.forge --cuda-arch sm_90,sm_80
         forge build m.bfm -o again.forge --cuda-arch sm_80,sm_90
         cmp m.forge again.forge
         forge build m.bfm -o later.forge --cuda-arch sm_100",
    );
    let holds =
        |text: &str| project.bytes("m.forge").windows(text.len()).any(|w| w == text.as_bytes());
    assert!(holds("\x7fELF") && holds(".target sm_80") && holds(".target sm_90"));
    let run = |file| {
        format!(
            "FORGE_NVRTC= FORGE_CUDA_EMULATOR=1 forge run {file} {RUN} --backend cuda --out {file}.run"
        )
    };
    project.expect(0, &format!("{}; {}", run("m.bfm"), run("m.forge")));
    assert_eq!(project.draws("m.forge.run"), project.draws("m.bfm.run"));
    project.refuses(&run("later.forge"), "built for sm_100, and the GPU is sm_90");
}
