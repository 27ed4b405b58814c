//! For the tests that need more than Rust. The CUDA emulator needs `c++`.

use std::io::{self, Write};
use std::process::Command;
use std::{env, thread};

/// Gives `found`. A missing tool fails the test under `FORGE_REQUIRE_TOOLS`.
pub fn is_present(tool: &str, found: bool) -> bool {
    assert!(found || env::var_os("FORGE_REQUIRE_TOOLS").is_none(), "there is no {tool}");
    if !found {
        skip(&format!("what needs {tool}"));
    }
    found
}

pub fn skip(what: &str) {
    // The harness hides what a passing test says with `eprintln!`, but not this.
    let test = thread::current().name().unwrap_or_default().to_owned();
    io::stderr().write_all(format!("skipped: {what} in {test}\n").as_bytes()).unwrap();
}

pub fn has_program(name: &str) -> bool {
    is_present(name, Command::new(name).arg("--version").output().is_ok())
}
