//! `forge build`: built models, executables and libraries, and the Rust API beside them.

mod api;
mod libraries;
mod models;
#[path = "../support/project.rs"]
mod project;
#[path = "../support/tools.rs"]
mod tools;

use project::Project;
use tools::{has_program, is_present};

impl Project {
    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    fn refuses(&self, script: &str, reason: &str) {
        let (_, said) = self.expect(1, script);
        assert!(said.contains(reason), "{script}\n{said}");
    }

    /// The lines of a run's first two chains, but for comments.
    fn draws(&self, out: &str) -> Vec<String> {
        let text = [1, 2].map(|chain| self.read(&format!("{out}/chain-{chain}.csv"))).concat();

        text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect()
    }
}

fn has_nvrtc() -> bool {
    is_present("NVRTC", forge_runtime::cuda::nvrtc::version().is_ok())
}
