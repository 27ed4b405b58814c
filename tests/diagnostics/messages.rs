//! The wording of further faults, and models that must raise nothing.

use crate::{analyse, analyse_text, rendered};

/// Each paragraph of a file is a model.
fn models(text: &str) -> impl Iterator<Item = &str> {
    text.split("\n\n").map(str::trim)
}

fn snapshot(name: &str, text: &str) {
    let reports = models(text).map(|model| {
        let analysis = analyse_text(model);
        assert!(!analysis.diagnostics.is_empty(), "{model}");
        format!("--------\n{model}\n\n{}", rendered(&analysis))
    });
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(name, reports.collect::<String>());
    });
}

#[test]
fn names_and_calls() {
    snapshot("names_and_calls", include_str!("models/names_and_calls.txt"));
}

#[test]
fn shapes() {
    snapshot("shapes", include_str!("models/shapes.txt"));
}

#[test]
fn distributions() {
    snapshot("distributions", include_str!("models/distributions.txt"));
}

#[test]
fn sound_models_raise_nothing() {
    for model in models(include_str!("models/sound.txt")) {
        assert_eq!(rendered(&analyse_text(model)), "", "{model}");
    }
}

#[test]
fn a_file_used_by_two_paths_gives_its_definitions_once() {
    let files = [
        ("model.bfm", "use \"lib/a.bfm\"\nuse \"./lib/b.bfm\"\noutput x = f(1) + g(1)"),
        ("lib/a.bfm", "use \"b.bfm\"\nfn f(x) { g(x) }"),
        ("lib/b.bfm", "data ignored: real\nlet scale = 2\nfn g(x) { scale * x }"),
    ];
    let analysis = analyse(&files.map(|(name, text)| (name.into(), text.into())).into());
    assert_eq!(rendered(&analysis), "");
    assert!(analysis.model.unwrap().data.is_empty());
}

#[test]
fn nested_scans_are_not_checked_exponentially_often() {
    // Each state starts as a constant int and has to become a real that depends on a parameter.
    let text = r#"param a ~ normal(0, 1)
output b = ⟨30 × "sum(scan t in 1:2 from s = 0 { s + "⟩a⟨30 × " })"⟩"#;
    assert_eq!(rendered(&analyse_text(text)), "");
}

#[test]
fn the_deepest_text_that_parses_is_refused_without_overflowing_the_stack() {
    for nest in [
        r#"⟨400 × "exp("⟩1⟨400 × ")"⟩"#,
        r#"⟨400 × "sum("⟩1⟨400 × ")"⟩"#,
        r#"⟨2000 × "-"⟩1"#,
        r#"⟨150 × "sum(scan t in 1:2 from s = 0 { "⟩1⟨150 × " })"⟩"#,
        r#"logpdf(⟨400 × "truncated("⟩normal(0, 1)⟨400 × ")"⟩, 0)"#,
    ] {
        let analysis = analyse_text(&format!("fn f() {{ {nest} }}\noutput b = f()"));
        let codes: Vec<_> = analysis.diagnostics.iter().map(|found| found.code).collect();
        assert_eq!(codes, ["limit::depth"], "{nest}");
    }
}
