//! Ends a Slurm step when one of its processes is killed. Under PMI-2, `srun` leaves the others
//! waiting unless it has `--kill-on-bad-exit`.

use std::io::Write;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Child, Command, Stdio};

/// The pipe closes with no line in it only if this process dies. A step that is ending anyway gets
/// a second to do so, and keeps its exit status.
const SCRIPT: &str =
    r#"read -r _ && exit; sleep 1; scancel --signal=KILL "$SLURM_JOB_ID.$SLURM_STEP_ID""#;

pub struct SlurmWatchdog(Child);

impl SlurmWatchdog {
    /// Only for a task of Slurm's own: the step of any other process holds more than this job.
    pub fn start() -> Option<SlurmWatchdog> {
        let parent = std::fs::read_to_string(format!("/proc/{}/comm", parent_id())).ok()?;
        if parent.trim() != "slurmstepd" {
            return None;
        }
        let mut shell = Command::new("sh");
        // It outlasts the signals that ask a step to stop with a checkpoint.
        shell.args(["-c", &format!("trap '' USR1 INT TERM; {SCRIPT}")]).process_group(0);
        let quiet = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        quiet.spawn().ok().map(SlurmWatchdog)
    }
}

impl Drop for SlurmWatchdog {
    fn drop(&mut self) {
        let _ = self.0.stdin.take().map(|mut pipe| writeln!(pipe));
        let _ = self.0.wait();
    }
}
