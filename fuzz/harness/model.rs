//! A model's text, then after a NUL that of `used.bfm`.

use std::io::ErrorKind;
use std::path::Path;

use forge_front::check::{Analysis, analyse, inspect};
use forge_front::diagnostic::Diagnostic;
use forge_front::source::FileId;
use forge_front::transform::analyse_to_predict;
use forge_front::{shard, syntax};

use super::{as_a_command, show};

pub fn run(input: &[u8]) {
    let Ok(input) = str::from_utf8(input) else { return };
    let (text, used) = input.split_once('\0').unwrap_or((input, ""));
    as_a_command(|| {
        check(text, used);
        format(text);
    });
}

fn check(text: &str, used: &str) {
    let read = &mut |path: &Path| match path.ends_with("used.bfm") {
        true => Ok(used.into()),
        false => Err(ErrorKind::NotFound.into()),
    };
    // One of the three ways in, since they share nearly all of their code.
    let Analysis { sources, diagnostics, model } = match text.len() % 3 {
        0 => analyse("m.bfm", text.into(), read),
        1 => analyse_to_predict("m.bfm", text.into(), None, read),
        _ => inspect("m.bfm", text.into(), read).0,
    };
    show(&diagnostics, &sources);
    assert_eq!(model.is_none(), diagnostics.iter().any(Diagnostic::is_error));
    if let Some(model) = model {
        let plan = shard::analyse(&model, &sources);
        show(&[plan.faults, plan.warnings].concat(), &sources);
    }
    syntax::Outline::of(text);
}

fn format(text: &str) {
    let Ok(once) = syntax::format(FileId(0), text) else { return };
    let ink = |text: &str| text.replace(char::is_whitespace, "");
    assert_eq!(ink(&once), ink(text), "formatting changes more than the spacing");
    assert_eq!(syntax::format(FileId(0), &once), Ok(once), "formatting does not settle");
}
