//! What `forge elastic` and the processes that it starts tell each other: a hidden flag one way,
//! and marked lines of standard output the other. Every launcher carries both.

use std::io::Write;

use forge_engine::fit::EpochPlan;
use serde::{Deserialize, Serialize};

const MARK: &str = "forge-elastic-event ";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub plan: EpochPlan,
    pub role: LaunchRole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaunchRole {
    /// One of the launcher's processes, for one epoch.
    Launched,
    /// The launcher's only process, which is process 0 of every epoch and spawns the rest.
    Host,
    Spawned,
    /// Spawned only to learn, before any work, whether spawning works.
    Trial,
}

impl Launch {
    pub fn parse(text: &str) -> serde_json::Result<Launch> {
        serde_json::from_str(text)
    }

    pub fn flag(&self) -> serde_json::Result<String> {
        Ok(format!("--elastic={}", serde_json::to_string(self)?))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum EpochEvent {
    /// The job has formed. If no other event ends it, a process was lost.
    Joined,
    /// An epoch is done, and this one comes next.
    Next(EpochPlan),
    /// With this exit status.
    Ended(u8),
}

impl EpochEvent {
    pub fn send(&self) {
        let line = serde_json::to_string(self).expect("the plan came as JSON");
        // Nobody is left to tell if `forge elastic` has gone.
        let _ = writeln!(std::io::stdout(), "{MARK}{line}");
    }

    /// A launcher may put a label before each line.
    pub fn read(line: &str) -> Option<EpochEvent> {
        serde_json::from_str(line.split_once(MARK)?.1).ok()
    }
}
