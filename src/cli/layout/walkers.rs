//! Choosing the devices that walkers are split over.

use forge_runtime::cuda;
use forge_runtime::kernels::Kernels;
use forge_runtime::run::ShardReport;
use forge_runtime::walk::{BLOCK, Layout, Quantity, Wavefunction};

use super::warn_of_idle;
use crate::cli::cluster::Cluster;
use crate::cli::failure::Failure;
use crate::cli::flags::{Backend, HardwareArgs};
use crate::cli::machine::cores;
use crate::cli::voice::note;
use crate::posterior::{Ansatz, demand_memory};
use crate::source::Sources;

/// Each move goes to a GPU and back, which pays only if it would take the cores this many nanoseconds.
const WORTH_A_GPU: f64 = 2e6;
/// A warp takes 128 walkers, so fewer than this leave most of a GPU idle.
const FILLING_A_GPU: usize = 1 << 16;
/// The most numbers that one process's walkers and their derivatives may take.
const MOST_NUMBERS: usize = 1 << 32;

/// Has `ansatz` evaluate on GPUs. Gives their names, and why any program stays on the host.
pub fn accelerate(
    ansatz: &mut Ansatz,
    hardware: &HardwareArgs,
) -> Result<[Vec<String>; 2], Failure> {
    let demand = HardwareArgs { backend: Backend::Cuda, ..hardware.clone() };
    let mut gpus: Vec<Vec<_>> = demand.demanded_gpus()?.into_iter().map(|gpu| vec![gpu]).collect();
    for _ in 1..Quantity::ALL.len() {
        gpus.iter_mut().zip(demand.demanded_gpus()?).for_each(|(handles, gpu)| handles.push(gpu));
    }
    let names = gpus.iter().map(|handles| handles[0].name().into()).collect();
    ansatz.accelerate(gpus);
    Ok([names, on_host(ansatz)?])
}

fn on_host(ansatz: &Ansatz) -> Result<Vec<String>, Failure> {
    let mut reasons = Vec::new();
    for quantity in Quantity::ALL {
        reasons.extend(ansatz.module(quantity, true)?.on_host().map(String::from));
    }
    reasons.dedup();
    Ok(reasons)
}

/// Whether to use GPUs, and why.
fn choose(
    ansatz: &Ansatz,
    hardware: &HardwareArgs,
    walkers: usize,
) -> Result<(bool, String), Failure> {
    let on_cores = ansatz.nanoseconds(Quantity::Amplitude)? * walkers as f64 / cores() as f64;
    Ok(match hardware.backend {
        Backend::Cpu => (false, "--backend is cpu".into()),
        Backend::Cuda => (true, "--backend is cuda".into()),
        Backend::Auto if on_cores < WORTH_A_GPU || walkers < FILLING_A_GPU => {
            (false, "the run is too small to gain from a GPU".into())
        }
        Backend::Auto => match (hardware.open_gpus(), on_host(ansatz)?.pop()) {
            (Err(why), _) => (false, why),
            (_, Some(why)) => (false, format!("the walkers cannot run on a GPU: {why}")),
            _ => (true, "the GPUs should be faster".into()),
        },
    })
}

pub fn place<'c>(
    ansatz: &mut Ansatz,
    (hardware, cluster, kernels): (&HardwareArgs, &Cluster<'c>, Kernels),
    walkers: usize,
) -> Result<(Layout<'c>, ShardReport), Failure> {
    let (world, own) = (cluster.world, walkers.div_ceil(cluster.world.size()));
    let widest = ansatz.rows(Quantity::Derivatives).max(2 * ansatz.rows(Quantity::Observables));
    let numbers = own.saturating_mul(widest + 3 * ansatz.coordinates());
    if numbers > MOST_NUMBERS {
        return Err(Failure::with_help(
            format_args!("{own} walkers of this model would take more than 32 GB in one process"),
            "Use fewer --walkers, or more processes.",
        ));
    }
    let (bytes, what) = (numbers * size_of::<f64>(), format!("a run of {own} walkers"));
    demand_memory(bytes as u64, &what, "use fewer --walkers, or more processes")
        .map_err(|error| Failure::shown(&[error], &Sources::default()))?;
    let (uses_gpus, backend_reason) = cluster.decide(|| choose(ansatz, hardware, own))?;
    let [gpus, passes_on_host] =
        if uses_gpus { accelerate(ansatz, hardware)? } else { Default::default() };
    for why in &passes_on_host {
        note(format_args!("note: the walkers stay on the host, since {why}"));
    }
    let devices = if uses_gpus { gpus.len() } else { hardware.devices() };
    let layout =
        Layout { world, devices, threads: if uses_gpus { devices } else { cores() }, kernels };
    warn_of_idle(world.size().saturating_sub(walkers.div_ceil(BLOCK)), "more --walkers");
    let shares = world.collect(&layout.shares(walkers)).concat();
    let report = ShardReport {
        backend: if uses_gpus { cuda::backend() } else { "cpu" }.into(),
        backend_reason,
        gpus,
        passes_on_host,
        n_devices: shares.len(),
        n_processes: world.size(),
        n_shards: shares.len(),
        sharded: ansatz.walkers.iter().map(|walker| walker.name.clone()).collect(),
        replicated: ansatz.model().data.iter().map(|data| data.name.clone()).collect(),
        rows_per_device: [("walkers".into(), shares)].into(),
        reason: "walkers are independent, so they are always shared out".into(),
        process_counts: vec![world.size()],
        ..ShardReport::default()
    };
    Ok((layout, report))
}
