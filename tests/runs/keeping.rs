//! Convergence is judged on every parameter, whatever `--keep` says.

use serde_json::Value;

use super::Project;

const TWO_MODES: &str = "param x ~ mixture([0.5, 0.5], normal([-1.9, 1.9], 0.05))\n\
    param other ~ normal(0, 1)\noutput above = x > 0\n";
const RUN: &str = "forge run model.bfm --seed 1 --chains 8 --warmup 200";

fn summary(project: &Project, out: &str) -> Value {
    let (printed, _) = project.expect(0, &format!("forge summary {out} --format json"));
    serde_json::from_str(&printed).unwrap()
}

#[test]
fn a_parameter_that_is_not_kept_has_the_figures_that_it_would_have_had() {
    let project = Project::new(TWO_MODES);
    project.expect(0, &format!("{RUN} --thin 2 --out all"));
    let (_, said) = project.expect(0, &format!("{RUN} --thin 2 --keep other --out some"));
    assert!(said.contains("R-hat is above 1.01 for x ("), "{said}");
    let (all, some) = (summary(&project, "all"), summary(&project, "some"));
    assert_eq!(some["unkept"]["x"], all["variables"]["x"]);
    assert_eq!(all["variables"]["above"]["r_hat"], "inf");
    project.expect(0, "forge report some && forge report all");
    assert!(project.read("some/report.html").contains("Do not rely on this fit"));
}

#[test]
fn the_first_release_kept_nothing_of_them_and_an_extension_does() {
    let project = Project::new("");
    project.expect(0, "cp -R \"$ROOT\"/tests/fixtures/v1/meanings/unkept . && chmod -R u+w .");
    assert!(project.expect(0, "forge summary unkept").1.contains("no record of x"));
    project.expect(0, "forge run unkept/source/model.bfm --resume --draws 200 --out unkept");
    assert_eq!(summary(&project, "unkept")["warnings"][0]["code"], "r_hat");
}

#[test]
fn many_parameters_take_little_room_and_survive_a_crash() {
    let project = Project::new(&format!("{TWO_MODES}param z: real[3000] ~ normal(0, 1)\n"));
    let run = format!("{RUN} --keep other --max-depth 4");
    project.expect(0, &format!("{run} --draws 150 --out whole"));
    project.expect(0, &format!("{run} --draws 20 --devices 1 --out parts"));
    let checkpoint = std::fs::read(project.path("parts/checkpoint")).unwrap();
    project.expect(75, &format!("{run} --draws 150 --stop-after 290 --resume --out parts"));
    std::fs::write(project.path("parts/checkpoint"), checkpoint).unwrap();
    project.expect(0, &format!("{run} --resume --out parts"));
    // An extension that is given up leaves nothing of its draws.
    project.expect(75, &format!("{run} --draws 900 --stop-after 400 --resume --out parts"));
    project.expect(0, &format!("{run} --draws 150 --resume --out parts"));

    let (whole, parts) = (summary(&project, "whole"), summary(&project, "parts"));
    assert_eq!((&whole["unkept"], &whole["warnings"]), (&parts["unkept"], &parts["warnings"]));
    assert!(whole["unkept"]["x"]["r_hat"].as_f64().unwrap() > 2.0, "{whole}");
    assert!(whole["unkept"].as_object().unwrap().len() <= 3);
    // The manual says about 2 MiB for each chain.
    assert!(std::fs::metadata(project.path("whole/checkpoint")).unwrap().len() < 8 * (2 << 20));
}
