//! `forge build`: built models, executables and libraries, and the Rust API beside them.

mod api;
mod libraries;
mod models;
#[path = "../support/tools.rs"]
mod tools;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use tools::{has_program, is_present};

/// A scratch folder, in which scripts run with this build of forge on their path.
struct Project(tempfile::TempDir);

impl Project {
    fn new(files: &[(&str, &str)]) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        fs::create_dir(project.path("bin")).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_forge"), project.path("bin/forge")).unwrap();
        for (name, text) in files {
            fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
            fs::write(project.path(name), text).unwrap();
        }
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Gives standard output and standard error. `$ROOT` is the repository.
    #[track_caller]
    fn expect(&self, expected: i32, script: &str) -> (String, String) {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("PATH=$PWD/bin:$PATH\n{script}")]);
        command.current_dir(self.0.path()).env("ROOT", env!("CARGO_MANIFEST_DIR"));
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(status.code(), Some(expected), "{script}\n{stdout}{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    fn refuses(&self, script: &str, reason: &str) {
        let (_, said) = self.expect(1, script);
        assert!(said.contains(reason), "{script}\n{said}");
    }

    /// The lines of a run's first two chains, but for comments.
    fn draws(&self, out: &str) -> Vec<String> {
        let text = [1, 2].map(|chain| self.read(&format!("{out}/chain-{chain}.csv"))).concat();
        let text = String::from_utf8(text).unwrap();
        text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect()
    }
}

fn has_nvrtc() -> bool {
    is_present("NVRTC", forge_runtime::cuda::nvrtc::version().is_ok())
}
