//! Which subscripts are proved, which are checked at load and which are errors at once. A wrong
//! proof would remove a bounds guard.

use forge_front::model::{Op, Subscript};

use crate::{analyse_text, rendered};

#[derive(Debug, PartialEq)]
enum Verdict {
    Proved,
    Checked,
    Error,
}

const DATA: &str = "data x: real[N]\ndata w: real[J]\ndata g: index(J)[N]\ndata n: int[N]\n\
                    data K: int(lower = 1)\ndata M: real[N, J]\n";

/// The verdict on the last subscript that `value` makes.
fn verdict(value: &str) -> Verdict {
    let analysis = analyse_text(&format!("{DATA}output value = {value}"));
    let Some(model) = &analysis.model else {
        assert_eq!(analysis.diagnostics[0].code, "data::index", "{}", rendered(&analysis));
        return Verdict::Error;
    };
    let subscripts = model.exprs.iter().rev().find_map(|expr| match &expr.op {
        Op::Index { subscripts, .. } => subscripts.last(),
        _ => None,
    });
    let (Subscript::At { proved, .. } | Subscript::Slice { proved, .. }) = subscripts.unwrap();
    assert!(*proved || model.checks.iter().any(|check| check.error.code == "data::index"));
    if *proved { Verdict::Proved } else { Verdict::Checked }
}

#[test]
fn affine_and_index_subscripts_are_proved() {
    for value in [
        "[x[i] for i in 1:N]",
        "[x[N + 1 - i] for i in 1:N]",
        "[x[t - 1] for t in 2:N + 1]",
        "[[x[t - k] for k in 1:K] for t in K + 1:N]",
        "[x[t - K:t - 1] for t in K + 1:N]",
        "[sum([x[j] for j in 1:i]) for i in 1:N]",
        "x[2:N]",
        "w[g]",
        "w[g[2:N]]",
        "[M[i, g[i]] for i in 1:N]",
        "concat([0], w)[g + 1]",
        "[sum(w[1:g[i]]) for i in 1:N]",
        "[sum([w[k] for k in 1:g[i]]) for i in 1:N]",
        "[1, 2][(x > 0) + 1]",
    ] {
        assert_eq!(verdict(value), Verdict::Proved, "{value}");
    }
}

#[test]
fn what_some_data_could_break_is_checked() {
    for value in [
        "x[1]",
        "x[N]",
        "x[K]",
        "x[n]",
        "x[n[1:J][g]]",
        "w[g - 1]",
        "w[g[1]]",
        "x[1:K]",
        "[x[i + 1] for i in 1:N]",
        "[x[i] for i in 1:J]",
        "[x[2 * i] for i in 1:N]",
        "[x[1] for i in 1:N]",
        "[x[i - i + 1] for i in 1:N]",
        "[x[1:i][1] for i in 1:N]",
        "[if i > 1 { x[i - 1] } else { 0 } for i in 1:N]",
        "if K > 5 { x[0] } else { 0 }",
    ] {
        assert_eq!(verdict(value), Verdict::Checked, "{value}");
    }
}

#[test]
fn what_all_data_breaks_is_an_error() {
    for value in ["x[0]", "x[N + 1]", "[1, 2][3]", "[1, 2][2:3]", "[x[-i] for i in 1:N]"] {
        assert_eq!(verdict(value), Verdict::Error, "{value}");
    }
}
