//! Text of any size gets a short refusal, which the language server relies on too.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::commands::forge;

fn codes(folder: &TempDir, text: &str) -> Vec<String> {
    fs::write(folder.path().join("m.bfm"), text).unwrap();
    let output = forge(folder, "check m.bfm --format json").assert().code(1);
    let report: Value = serde_json::from_slice(&output.get_output().stdout).unwrap();
    let diagnostics = report["diagnostics"].as_array().unwrap().iter();
    diagnostics.map(|found| found["code"].as_str().unwrap().into()).collect()
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let folder = TempDir::new().unwrap();
    for number in 0..70 {
        let text = format!("use \"{}.bfm\"", number + 1);
        fs::write(folder.path().join(format!("{number}.bfm")), text).unwrap();
    }
    for name in ["a.bfm", "b.bfm"] {
        fs::write(folder.path().join(name), "#".repeat(3 << 20)).unwrap();
    }
    for (text, code) in [
        (format!("let a = {}1{}", "(".repeat(200_000), ")".repeat(200_000)), "syntax::too_deep"),
        ("param a: real[100000000000] ~ normal(0, 1)".into(), "limit::elements"),
        ("output a = fill(1, 100000, 1000000)".into(), "limit::elements"),
        ("use \"0.bfm\"".into(), "limit::depth"),
        ("use \"a.bfm\"\nuse \"b.bfm\"".into(), "limit::source"),
        ("use \"/dev/zero\"".into(), "use::unreadable"),
    ] {
        assert_eq!(codes(&folder, &text), [code]);
    }
    let endless = forge(&folder, "check /dev/zero").assert().code(1);
    assert!(String::from_utf8_lossy(&endless.get_output().stderr).contains("longer than 4 MiB"));
}

#[test]
fn only_the_first_hundred_diagnostics_are_shown() {
    let text: String = (0..300).map(|number| format!("let a{number} = b{number}\n")).collect();
    let codes = codes(&TempDir::new().unwrap(), &text);
    assert_eq!(codes[99..], ["name::unknown", "limit::diagnostics"]);
}
