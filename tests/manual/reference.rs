//! Writes `docs/reference.md` from the compiler's own list of built-ins.

use forge_front::check::{Entry, reference};

use super::{in_project, read};

const PAGE: &str = "docs/reference.md";

const INTRODUCTION: &str = "\
# Functions and distributions

<!-- Generated from stdlib/ and crates/front/src/check/built_in/table.rs by
     `FORGE_BLESS=1 cargo test --release --test manual reference`. -->

Everything that is built in. A signature's [types](language.md#typed-arguments) say which values an
argument takes and how many of its last axes are used; a call maps over the other axes. `name = …`
is an optional argument, and `name...` stands for any number of them.

In a distribution's signature the value comes before the `|`, so `normal(x | mu, sigma)` is written
`x ~ normal(mu, sigma)`. Its last column tells which of `log_cdf`, `log_ccdf`, `draw` and `mean` it has.
";

fn title(group: &str) -> &'static str {
    match group {
        "math" => "Elementary functions",
        "special" => "Special functions",
        "arrays" => "Arrays",
        "linear_algebra" => "Linear algebra",
        "covariance" => "Covariance kernels",
        "bases" => "Curves and maps",
        "dynamics" => "Dynamics",
        "quantum" => "Walker models",
        "real" => "Real distributions",
        "positive" => "Positive distributions",
        "bounded" => "Bounded and circular distributions",
        "counts" => "Count distributions",
        "categorical" => "Categorical distributions",
        "multivariate" => "Multivariate distributions",
        "combinators" => "Using and combining distributions",
        _ => panic!("the group `{group}` needs a title"),
    }
}

/// One line, with no bar that would end the cell.
fn cell(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.replace("( ", "(").replace(", )", ")").replace('|', "\\|")
}

fn section(entries: &[Entry]) -> String {
    let has_clauses = entries.iter().any(|entry| entry.clauses.contains(&"draw"));
    let header = if has_clauses {
        "| distribution | | has |\n|---|---|---|"
    } else {
        "| call | |\n|---|---|"
    };
    let mut text = format!("\n## {}\n\n{header}\n", title(entries[0].group));
    for entry in entries {
        text += &format!("| `{}` | {} |", cell(entry.signature), cell(&entry.documentation));
        if has_clauses {
            let has = ["log_cdf", "log_ccdf", "draw"].into_iter();
            let has: Vec<_> = has.filter(|clause| entry.clauses.contains(clause)).collect();
            text += &format!(" {} |", has.join(", "));
        }
        text.push('\n');
    }
    text
}

fn page() -> String {
    let entries = reference();
    let groups: Vec<_> = entries.chunk_by(|a, b| a.group == b.group).collect();
    let link = |group: &&[Entry]| {
        let title = title(group[0].group);
        format!("- [{title}](#{})\n", title.to_lowercase().replace(' ', "-"))
    };
    let contents: String = groups.iter().map(link).collect();
    let sections: String = groups.into_iter().map(section).collect();
    format!("{INTRODUCTION}\n{contents}{sections}")
}

#[test]
fn has_not_drifted() {
    if std::env::var_os("FORGE_BLESS").is_some_and(|value| value == "1") {
        std::fs::write(in_project(PAGE), page()).unwrap();
    }
    assert!(
        read(PAGE) == page(),
        "{PAGE} is out of date; run `FORGE_BLESS=1 cargo test --release --test manual reference`"
    );
}
