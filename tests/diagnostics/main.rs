//! What the compiler says about faulty models and data. `docs/diagnostics.md` holds an example of
//! each code, and the snapshots hold the wording.

mod messages;
mod page;
mod random;
mod subscripts;

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use assert_cmd::cargo::cargo_bin_cmd;
use forge_front::check::{self, Analysis};
use forge_front::diagnostic::render;
use forge_runtime::options::flag;
use page::{Entry, Files, MODEL};

fn analyse(files: &Files) -> Analysis {
    let mut read = |path: &Path| {
        let text = path.to_str().and_then(|name| files.get(name));
        text.map(|text| page::expand(text)).ok_or(ErrorKind::NotFound.into())
    };
    check::analyse(MODEL, page::expand(&files[MODEL]), &mut read)
}

fn analyse_text(text: &str) -> Analysis {
    analyse(&Files::from([(MODEL.into(), text.into())]))
}

fn rendered(analysis: &Analysis) -> String {
    analysis
        .diagnostics
        .iter()
        .map(|found| render(&found.spelt(flag), &analysis.sources, false))
        .collect()
}

/// All that is said about an example. One with data or a command goes through the binary.
fn report(entry: &Entry, files: &Files) -> String {
    let Some(arguments) = entry.arguments() else { return rendered(&analyse(files)) };
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let output = cargo_bin_cmd!("forge").current_dir(&folder).args(arguments).output().unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.success(), !report.contains("error["), "{}: {report}", entry.code);
    // A run first says what hardware it has.
    report.find("error[").map_or(report.clone(), |at| report[at..].into())
}

fn codes(report: &str) -> Vec<&str> {
    let openings = report
        .lines()
        .filter_map(|line| line.strip_prefix("error[").or_else(|| line.strip_prefix("warning[")));
    openings.filter_map(|rest| rest.split(']').next()).collect()
}

#[test]
fn each_broken_example_raises_its_code_alone() {
    for entry in page::entries() {
        let report = report(&entry, &entry.broken);
        assert_eq!(codes(&report), [&entry.code], "{report}");
        let files: String =
            entry.broken.iter().map(|(name, text)| format!("--- {name}\n{text}")).collect();
        insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
            insta::assert_snapshot!(entry.code.replace("::", "-"), format!("{files}\n{report}"));
        });
    }
}

#[test]
fn each_mended_example_is_clean() {
    for entry in page::entries() {
        let report = report(&entry, &entry.mended);
        assert!(codes(&report).is_empty(), "{}: {report}", entry.code);
    }
}

#[test]
fn the_page_has_exactly_the_codes_in_the_source() {
    let mut in_source = BTreeSet::new();
    collect_codes(&Path::new(env!("CARGO_MANIFEST_DIR")).join("crates"), &mut in_source);
    let mut on_page: BTreeSet<_> = page::entries().into_iter().map(|entry| entry.code).collect();
    on_page.extend(page::codes_with_no_example().map(String::from));
    let odd: Vec<_> = in_source.symmetric_difference(&on_page).collect();
    assert!(odd.is_empty(), "in only one of src/ and docs/diagnostics.md: {odd:?}");
}

/// Finds every string of the form `"stage::fault"` outside tests.
fn collect_codes(path: &Path, codes: &mut BTreeSet<String>) {
    if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| collect_codes(&entry.unwrap().path(), codes));
    } else if path.extension().is_some_and(|extension| extension == "rs")
        && !path.ends_with("tests.rs")
    {
        let text = fs::read_to_string(path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let is_word = |word: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c == '_')
        };
        let is_code =
            |text: &&str| text.split_once("::").is_some_and(|(a, b)| is_word(a) && is_word(b));
        codes.extend(product.split('"').filter(is_code).map(String::from));
    }
}
