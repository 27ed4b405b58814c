//! The models printed in the manual.

use std::fs;

use serde_json::{Value, json};

use super::{forge, in_project, read};

/// The models of a page, each with the line on which it starts. Every one must stand alone.
fn models(page: &str) -> Vec<(usize, &str)> {
    let model = |(at, fence): (usize, &str)| {
        let (text, _) = page[at + fence.len()..].split_once("```").expect("a closing fence");
        (page[..at].lines().count() + 1, text)
    };
    page.match_indices("```bfm\n").map(model).collect()
}

/// A model that declares data is checked against `data` too, if that is given.
fn assert_sound(path: &str, data: Option<&str>) -> usize {
    let (page, folder) = (read(path), tempfile::tempdir().unwrap());
    let models = models(&page);
    for &(line, text) in &models {
        let file = folder.path().join("model.bfm");
        fs::write(&file, text).unwrap();
        let mut check = forge();
        check.args(["check", "--format", "json"]).arg(file);
        if let Some(data) = data {
            check.arg("--data").arg(in_project(data));
        }
        let output = check.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        let report: Option<Value> = serde_json::from_slice(&output.stdout).ok();
        assert_eq!(report, Some(json!({ "diagnostics": [] })), "{path}:{line} {errors}");
    }
    models.len()
}

#[test]
fn the_tutorial_s_models_take_its_data() {
    assert!(assert_sound("docs/tutorial.md", Some("examples/penguins/data.csv")) > 0);
}

#[test]
fn the_other_pages_models_have_no_errors_or_warnings() {
    for path in
        ["docs/language.md", "docs/coming-from.md", "docs/prediction.md", "docs/libraries.md"]
    {
        assert!(assert_sound(path, None) > 0, "{path} shows no model");
    }
}

#[test]
fn the_readme_s_models_have_no_errors_or_warnings() {
    assert_sound("README.md", None);
}

#[test]
fn every_command_is_in_the_manual() {
    let help = String::from_utf8(forge().arg("--help").output().unwrap().stdout).unwrap();
    let (_, list) = help.split_once("Commands:\n").unwrap();
    let rows = list.lines().take_while(|line| !line.is_empty());
    let rows = rows.filter(|line| !line.starts_with("   "));
    let page = read("docs/commands.md");
    for command in rows.filter_map(|row| row.split_whitespace().next()) {
        assert!(page.contains(&format!("| `forge {command}")), "`forge {command}` is left out");
    }
}
