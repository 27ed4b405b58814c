//! What `forge elastic` and the processes that it starts tell each other: a hidden flag one way,
//! and marked lines of standard output the other. Every launcher carries both.

use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use forge_runtime::cluster::OwnedRange;
use serde::{Deserialize, Serialize};

use super::policy::Policy;

const MARK: &str = "forge-elastic-news ";

/// A stage of an elastic run, with all that decides the later ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Course {
    pub processes: usize,
    /// The iteration at which the stage ends.
    pub until: u64,
    pub every: u64,
    pub policy: Policy,
    pub role: Role,
    /// Whether an earlier stage has taken the folder.
    pub is_sequel: bool,
    /// What the last stage's processes held between them.
    pub held: Vec<OwnedRange>,
    pub out: PathBuf,
    pub deadline: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// One of the launcher's processes, for one stage.
    Launched,
    /// The launcher's only process, which is process 0 of every stage and spawns the rest.
    Host,
    Spawned,
    /// Spawned only to learn, before any work, whether spawning works.
    Trial,
}

impl Course {
    pub fn parse(text: &str) -> serde_json::Result<Course> {
        serde_json::from_str(text)
    }

    pub fn flag(&self) -> serde_json::Result<String> {
        Ok(format!("--elastic={}", serde_json::to_string(self)?))
    }

    pub fn next(&self, iteration: u64, computing: f64) -> Course {
        let until = (iteration / self.every + 1).saturating_mul(self.every);
        let mut next = Course { until, is_sequel: true, ..self.clone() };
        // A resumed run may have been past this stage already, and then has done nothing in it.
        if iteration == self.until {
            next.processes = next.policy.next(self.processes, computing);
        }
        next
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    /// The job has formed. If no other news ends it, a process was lost.
    Joined,
    /// A stage is done, and this one comes next.
    Next(Course),
    /// With this exit status.
    Ended(u8),
}

impl News {
    pub fn send(&self) {
        let line = serde_json::to_string(self).expect("the course came as JSON");
        // Nobody is left to tell if `forge elastic` has gone.
        let _ = writeln!(std::io::stdout(), "{MARK}{line}");
    }

    /// A launcher may put a label before each line.
    pub fn read(line: &str) -> Option<News> {
        serde_json::from_str(line.split_once(MARK)?.1).ok()
    }
}
