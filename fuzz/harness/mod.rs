//! What each fuzz target does with an input. The ordinary tests compile and run this too.

pub mod built;
pub mod checkpoint;
pub mod data;
pub mod model;

use forge_front::diagnostic::{Diagnostic, render, to_json};
use forge_front::source::Sources;

/// With the stack that every command has.
fn as_a_command(work: impl FnOnce() + Send) {
    forge_front::deep_stack::on_deep_stack(work).unwrap();
}

/// For people and for scripts.
fn show(diagnostics: &[Diagnostic], sources: &Sources) {
    to_json(diagnostics, sources);
    for diagnostic in diagnostics {
        render(diagnostic, sources, false);
    }
}

/// The file as it is, and with a checksum that fits.
fn raw_and_resealed(file: &[u8]) -> [Vec<u8>; 2] {
    let contents = &file[..file.len().saturating_sub(blake3::OUT_LEN)];
    [file.into(), [contents, blake3::hash(contents).as_bytes()].concat()]
}
