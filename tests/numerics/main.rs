//! The scalar standard library against high-precision references, and its draws against its cdfs.

mod draws;
mod identities;
mod table;
mod values;

use assert_cmd::Command;
use tempfile::TempDir;

/// Runs `forge` in a new folder that holds `files`; gives the folder and what was printed.
fn forge(arguments: &[&str], files: &[(&str, &str)]) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_forge"));
    let output = command.args(arguments).current_dir(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}\n{}", files[0].1, String::from_utf8_lossy(&output.stderr));
    (folder, String::from_utf8(output.stdout).unwrap())
}
