//! Chooses the back end, and how chains, rows or walkers lie on devices and processes. Only the back
//! end changes any result.

mod backend;
mod chains;
mod gpus;
mod local_shard;
mod walkers;

pub(crate) use backend::BackendSelector;
pub use chains::{ChainLayout, ChainPlanner};
use forge_front::diagnostic::count;
pub use walkers::{WalkerLayout, WalkerPlanner};

use crate::Observer;
use crate::store::ShardReport;

#[derive(Clone, Copy, Debug, Default)]
pub struct LayoutOptions {
    pub backend: Backend,
    /// For each process. By default, every core or every GPU.
    pub devices: Option<usize>,
    pub shard: ShardMode,
    /// How many devices share one chain's rows.
    pub shards: Option<usize>,
}

impl LayoutOptions {
    pub const MOST_DEVICES: u16 = 4096;
}

/// What to compute on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The GPUs where they should be faster and agree with the CPU, and otherwise the cores.
    #[default]
    Auto,
    /// The cores, without opening the NVIDIA driver.
    Cpu,
    /// NVIDIA GPUs, and it is an error if they cannot be used.
    Cuda,
}

#[doc(hidden)]
impl Backend {
    /// Each as users name it, and what it means.
    pub const CHOICES: [(&str, Backend, &str); 3] = [
        (
            "auto",
            Backend::Auto,
            "The GPUs where they should be faster and agree with the CPU, and otherwise the cores",
        ),
        ("cpu", Backend::Cpu, "The cores, without opening the NVIDIA driver"),
        ("cuda", Backend::Cuda, "NVIDIA GPUs, and it is an error if they cannot be used"),
    ];
}

/// Whether devices share out a chain's rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShardMode {
    /// Where that is safe and faster.
    #[default]
    Auto,
    /// Always, and it is an error if that is not safe.
    On,
    /// Never; devices run whole chains.
    Off,
}

#[doc(hidden)]
impl ShardMode {
    /// Each as users name it, and what it means.
    pub const CHOICES: [(&str, ShardMode, &str); 3] = [
        ("auto", ShardMode::Auto, "Where that is safe and faster"),
        ("on", ShardMode::On, "Always, and it is an error if that is not safe"),
        ("off", ShardMode::Off, "Never; devices run whole chains"),
    ];
}

fn warn_of_idle(processes: usize, cure: &str, observer: &dyn Observer) {
    if processes > 0 {
        observer
            .warn(format_args!("there is no work for {}; use {cure}", count(processes, "process")));
    }
}

/// Says where `work`, such as "4 chains", runs.
fn describe(work: String, report: &ShardReport) -> String {
    let device = match &report.backend[..] {
        "cpu" => "CPU device",
        "cuda" => "GPU",
        _ => "emulated GPU",
    };
    let (devices, processes) =
        (count(report.n_devices, device), count(report.n_processes, "process"));
    format!("{work} on {devices} in {processes}")
}
