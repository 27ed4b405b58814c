//! What is past a limit gets a short refusal from every command, in 4 GB and 10 s of processor time.

use std::fs;

use assert_cmd::Command;
use tempfile::TempDir;

use crate::client::Client;

const PARAM: &str = "param a ~ normal(0, 1)\n";

/// Fails unless a command refuses `m.bfm` with this text among its first words. Gives them all.
fn expect_refusal(folder: &TempDir, model: &str, words: &str, expected: &str) -> String {
    fs::write(folder.path().join("m.bfm"), model).unwrap();
    let script = format!("ulimit -v 4000000; ulimit -t 10; exec \"$0\" {words}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_forge")]).current_dir(folder);
    let output = shell.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let case = format!("forge {words} on {model:.100}: {said:.2000}");
    assert_eq!(output.status.code(), Some(1), "{case}");
    assert!(said.contains(expected) && said.len() < 100_000, "{case}");
    said
}

/// `first`, then `step` for each number, with `#` for that and `@` for the one before.
fn series(first: &str, count: usize, step: &str) -> String {
    let line = |n: usize| step.replace('#', &n.to_string()).replace('@', &(n - 1).to_string());
    let lines: Vec<String> = (1..=count).map(line).collect();
    format!("{first}\n{}\n", lines.join("\n"))
}

fn nest(count: usize, before: &str, inside: &str, after: &str) -> String {
    before.repeat(count) + inside + &after.repeat(count)
}

fn term(expression: &str) -> String {
    format!("{PARAM}target += {expression}\n")
}

fn doubling(last: usize, body: &str) -> String {
    series("fn f0(x) { x + 1 }", last, &format!("fn f#(x) {{ {body} }}"))
}

#[test]
fn every_command_refuses() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("p.json"), "{}").unwrap();
    let brackets = format!("let b = {}", nest(200_000, "(", "1", ")"));
    let mut editor = Client::start();
    for (model, code) in [
        (&brackets[..], "syntax::too_deep"),
        (&(doubling(60, "f@(x) + f@(x)") + &term("f60(a)")), "limit::size"),
        ("param a: real[100000000000] ~ normal(0, 1)", "limit::elements"),
    ] {
        for words in [
            "check m.bfm",
            "run m.bfm",
            "eval m.bfm --at p.json",
            "explain m.bfm",
            "build m.bfm --out m.forge",
            "repl < m.bfm",
        ] {
            expect_refusal(&folder, model, words, code);
        }
        editor.open("m.bfm", model);
        assert_eq!(editor.diagnostics("m.bfm")[0]["code"], code);
    }
    expect_refusal(&folder, &brackets, "fmt m.bfm", "syntax::too_deep");
    expect_refusal(&folder, &"let =\n".repeat(600_000), "fmt m.bfm", "limit::source");
    expect_refusal(&folder, &"if 1 {\n".repeat(1200), "repl < m.bfm", "syntax::too_deep");
    expect_refusal(&folder, "", "check /dev/zero", "longer than 4 MiB");
}

#[test]
fn each_way_to_pass_a_limit_on_the_text_is_refused() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    for number in 0..70 {
        write(&format!("{number}.bfm"), format!("use \"{}.bfm\"", number + 1));
    }
    write("a.bfm", "#".repeat(3 << 20));
    write("b.bfm", "#".repeat(3 << 20));
    write("many.bfm", series("", 5000, "fn f#(x) { x }"));
    write("lets.bfm", series("let x0 = 1.5", 60, "let x# = x@ * x@") + "fn f() { x60 }");
    let stacks = |count, step| PARAM.to_owned() + &series("let x0 = [a]", count, step);
    let cases = [
        ("limit::source", "use \"a.bfm\"\nuse \"b.bfm\"".into()),
        ("limit::source", "let _ = 1\n".repeat(60_000)),
        ("syntax::too_deep", term(&nest(200_000, "a + ", "a", ""))),
        ("syntax::too_deep", term(&nest(40_000, "if a < 0 { 1 } else ", "{ a }", ""))),
        ("syntax::too_deep", nest(24_000, "for i in 1:2 {\n", "", "}\n")),
        ("syntax::too_long", term(&format!("max({})", "a, ".repeat(100_000)))),
        ("syntax::too_long", format!("param {}", "a".repeat(1_000_000))),
        ("limit::depth", term(&nest(300, "if a < 0 { 1 } else ", "{ a }", ""))),
        ("limit::depth", nest(400, "for i in 1:1 { ", "target += 1", "}")),
        ("limit::depth", term(&nest(100, "sum([", "a", " for i in 1:1])"))),
        ("limit::depth", stacks(20_000, "let x# = [x@]")),
        ("limit::depth", format!("param a: real[{}]", "1, ".repeat(200_000))),
        ("limit::depth", series("fn f0(x) { x }", 5000, "fn f#(x) { f@(x) }") + &term("f5000(a)")),
        ("limit::depth", stacks(200, &nest(1600, "", "let x# = x@", " + a"))),
        ("limit::depth", doubling(60, "f@(f@(x))") + &term("f60(a)")),
        ("limit::depth", "use \"0.bfm\"".into()),
        ("use::cycle", "use \"m.bfm\"".into()),
        ("use::unreadable", "use \"/dev/zero\"".into()),
        ("limit::size", doubling(15, "f@(f@(x))") + &series(PARAM, 1000, "target += f15(a)")),
        ("limit::size", series(PARAM, 3000, "1 ~ truncated(student_t(a, a, a), lower = 0)")),
        (
            "limit::size",
            format!("param a ~ {}", nest(30, "truncated(", "normal(0, 1)", ", lower = 0)")),
        ),
        ("limit::size", format!("use \"lets.bfm\"\n{}", term("f()"))),
        ("limit::size", "use \"many.bfm\"\n".repeat(20_000)),
        ("limit::size", series("data K: int\nlet x0 = K", 20_000, "let x# = x@ + K // #")),
        ("limit::elements", "output a = fill(1, 100000, 10000)".into()),
        ("limit::elements", "data y: real[N]\nparam a: real[100000000000]".into()),
        ("limit::elements", "let a = zeros(100000000000)".into()),
        ("limit::elements", term("sum(fill(a, 4294967296, 4294967296))")),
        ("limit::elements", term("sum([sum([a * i * j for i in 1:1000000]) for j in 1:1000000])")),
        ("limit::elements", nest(60, "for i in 1:2 { ", "target += 1", "}")),
        ("limit::elements", stacks(60, "let x# = concat(x@, x@)")),
        ("limit::elements", "export fn f(x: real[100000000000]) { sum(x) }".into()),
    ];
    for (code, model) in cases {
        expect_refusal(&folder, &model, "check m.bfm", code);
    }
}

#[test]
fn sizes_from_the_data_are_refused_as_it_is_loaded() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("d.json"), r#"{"H": 100000000000, "none": []}"#).unwrap();
    fs::write(folder.path().join("p.json"), r#"{"a": 0}"#).unwrap();
    for statements in [
        "param a: real[H] ~ normal(0, 1)".into(),
        "param a: real[sum([1 for i in 1:H])] ~ normal(0, 1)".into(),
        "data none: real[sum([i % 2 for i in 1:H])]".into(),
        format!("{PARAM}output b = fill(a, H // 100)"),
        format!("{PARAM}for i in 1:H {{ target += a }}"),
        format!("data none: real[Z, H]\n{}", term("a * sum(none)")),
        term("sum(fill(a, H, H))"),
    ] {
        for command in ["check", "run", "eval --at p.json"] {
            let (model, words) = (format!("data H: int\n{statements}"), "m.bfm --data d.json");
            expect_refusal(&folder, &model, &format!("{command} {words}"), "limit::elements");
        }
    }
}

#[test]
fn a_run_that_cannot_fit_is_refused_before_it_starts() {
    let folder = TempDir::new().unwrap();
    let params = |count: u32| format!("param a: real[{count}] ~ normal(0, 1)");
    let outputs = |count: u32| format!("{PARAM}output b = fill(a, {count})");
    let walker = "walker r: real[3] ~ normal(0, 1)\nwavefunction -sum(r^2)\npotential sum(r^2)";
    for (model, flags, code) in [
        (params(200_000_000), "", "limit::memory"),
        (outputs(200_000_000), "", "limit::memory"),
        (params(100_000), "--chains 5000", "limit::memory"),
        (params(100_000), "--metric dense", "limit::memory"),
        (outputs(1_000_000), "--draws 1000000", "limit::draws"),
        (walker.into(), "--walkers 100000000", "limit::memory"),
        (term("sum(cumsum(fill(a, 10000000000)))"), "", "limit::memory"),
    ] {
        expect_refusal(&folder, &model, &format!("run m.bfm {flags}"), code);
    }
}

#[test]
fn only_the_first_hundred_diagnostics_are_shown() {
    let folder = TempDir::new().unwrap();
    for (line, command) in [
        ("let a# = b#", "check"),
        ("let = #", "check"),
        ("let = #", "fmt"),
        ("target += y[1]", "check --shard on"),
    ] {
        let (model, words) =
            (series("data y: real[N]\nshard y", 20_000, line), format!("{command} m.bfm"));
        let said = expect_refusal(&folder, &model, &words, "limit::diagnostics");
        assert_eq!(said.matches("error[").count(), 100);
    }
}

#[test]
fn comments_do_not_line_up_with_a_very_wide_line() {
    let text = format!("let a = [{}1]  # wide\nlet b = 1  # narrow\n", "1, ".repeat(100));
    let folder = TempDir::new().unwrap();
    crate::commands::forge(&folder, "fmt").write_stdin(&text[..]).assert().stdout(text);
}
