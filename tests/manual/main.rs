//! The examples give the right answers, and the manual says what forge does.

mod examples;
mod pages;
mod reference;

use std::path::{Path, PathBuf};

use assert_cmd::Command;

fn in_project(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_project(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn forge() -> Command {
    Command::new(env!("CARGO_BIN_EXE_forge"))
}
