//! A scratch folder, in which scripts run with this build of forge on their path. Each test binary
//! adds the methods that only it needs.

#![allow(dead_code, reason = "no one test binary uses all of it")]

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

pub const FORGE: &str = env!("CARGO_BIN_EXE_forge");

pub struct Project(pub TempDir);

impl Project {
    /// Each file is a name and a text.
    pub fn holding(files: &[(&str, &str)]) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    #[track_caller]
    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).expect(name)
    }

    /// Each column of a CSV file of numbers, with its heading.
    #[track_caller]
    pub fn columns(&self, name: &str) -> Vec<(String, Vec<f64>)> {
        let mut reader =
            csv::ReaderBuilder::new().comment(Some(b'#')).from_path(self.path(name)).expect(name);
        let rows: Vec<Vec<f64>> = reader.deserialize().map(Result::unwrap).collect();
        let headings = reader.headers().unwrap().iter().enumerate();
        headings
            .map(|(at, heading)| (heading.into(), rows.iter().map(|row| row[at]).collect()))
            .collect()
    }

    /// The script stops at its first failure. In it, `$FORGE` is the binary and `$ROOT` the repository.
    pub fn command(&self, script: &str) -> Command {
        let folder = Path::new(FORGE).parent().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.0);
        shell.env("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap()));
        shell.env("FORGE", FORGE).env("ROOT", env!("CARGO_MANIFEST_DIR"));
        shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        shell
    }

    /// A script that starts with `exec` is the child itself, and so can be signalled.
    pub fn start(&self, script: &str) -> Child {
        self.command(script).spawn().unwrap()
    }

    /// Gives standard output and standard error.
    #[track_caller]
    pub fn expect(&self, status: i32, script: &str) -> (String, String) {
        finish(self.start(script), status, script)
    }
}

/// Waits for `child`, and gives its standard output and standard error.
#[track_caller]
pub fn finish(child: Child, expected: i32, what: &str) -> (String, String) {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(expected), "{what}\n{stdout}{stderr}");
    (stdout, stderr)
}
