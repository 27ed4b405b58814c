//! Choosing the devices that walkers are split over.

use forge_compiler::compile::Bug;
use forge_engine::Error;
use forge_engine::Program;
use forge_engine::bind::require_memory;
use forge_engine::gpu_check::GpuError;
use forge_engine::mesh::walkers_gain_from_a_gpu;
use forge_engine::run::ShardReport;
use forge_engine::wavefunction::TrialWavefunction;
use forge_front::source::Sources;
use forge_inference::vmc::{BLOCK, Quantity, WalkerPlacement, Wavefunction};
use forge_runtime::cluster::World;
use forge_runtime::cuda;
use forge_runtime::kernels::Kernels;

use super::warn_of_idle;
use crate::backend::{Gpus, Reason, Selector, Unsuitable};
use crate::machine::cores;
use crate::voice::note;

/// The most numbers that one process's walkers and their derivatives may take.
const MOST_NUMBERS: usize = 1 << 32;

pub struct Placed<'w> {
    pub layout: WalkerPlacement<'w>,
    pub report: ShardReport,
    pub backend: Reason,
}

/// Loads every quantity onto `gpus`, which hold so many `blocks` each, and checks them.
fn accelerate(
    wavefunction: &mut TrialWavefunction,
    selector: &Selector,
    gpus: Gpus,
    blocks: &[usize],
) -> Result<(), GpuError> {
    let mut opened = Some(gpus);
    for quantity in Quantity::ALL {
        let gpus = opened.take().map_or_else(|| selector.open(), Ok)?;
        wavefunction.accelerate(quantity, gpus, blocks)?;
    }
    wavefunction.check_gpus(None)
}

fn on_host(wavefunction: &TrialWavefunction) -> Result<Vec<String>, Bug> {
    let mut reasons = Vec::new();
    for quantity in Quantity::ALL {
        reasons.extend(wavefunction.module(quantity, true)?.on_host().map(String::from));
    }
    reasons.dedup();
    Ok(reasons)
}

fn choose(
    wavefunction: &TrialWavefunction,
    selector: &mut Selector,
    world: &dyn World,
    walkers: usize,
) -> Result<(Gpus, Reason), Error> {
    let nanoseconds = wavefunction.nanoseconds(Quantity::Amplitude)?;
    let gains = |rate| walkers_gain_from_a_gpu(walkers, nanoseconds, rate);
    selector.choose(world, gains(f64::INFINITY), |gpus, rate| {
        if let Some(why) = on_host(wavefunction).map_err(Unsuitable::unusable)?.pop() {
            return Err(Unsuitable::Slow(format!("the walkers cannot run on a GPU: {why}")));
        }
        if !gains(rate) {
            return Err(Unsuitable::slower(rate, ""));
        }
        let module =
            wavefunction.module(Quantity::Amplitude, true).map_err(Unsuitable::unusable)?;
        Unsuitable::to_loading(module, gpus)
    })
}

/// Chooses the back end, and has `ansatz` evaluate on it.
pub fn place<'w>(
    wavefunction: &mut TrialWavefunction,
    mut selector: Selector,
    (world, program): (&'w dyn World, &Program),
    kernels: Kernels,
    walkers: usize,
) -> Result<Placed<'w>, Error> {
    let own = walkers.div_ceil(world.size());
    let widest =
        wavefunction.rows(Quantity::Derivatives).max(2 * wavefunction.rows(Quantity::Observables));
    let numbers = own.saturating_mul(widest + 3 * wavefunction.coordinates());
    if numbers > MOST_NUMBERS {
        return Err(Error::with_help(
            format_args!("{own} walkers of this model would take more than 32 GB in one process"),
            "Use fewer --walkers, or more processes.",
        ));
    }
    let (bytes, what) = (numbers * size_of::<f64>(), format!("a run of {own} walkers"));
    require_memory(bytes as u64, &what, "use fewer --walkers, or more processes")
        .map_err(|error| Error::diagnosed(&[error], &Sources::default()))?;
    let (found, mut backend) = choose(wavefunction, &mut selector, world, walkers)?;
    let mut layout =
        WalkerPlacement { world, devices: selector.hardware.devices(), threads: cores(), kernels };
    let (mut gpus, mut passes_on_host) = (Vec::new(), Vec::new());
    if !found.is_empty() {
        let on_gpus = WalkerPlacement { devices: found.len(), threads: found.len(), ..layout };
        let blocks = Vec::from_iter(on_gpus.shares(walkers).iter().map(|own| own.div_ceil(BLOCK)));
        let (names, reasons) =
            (found.iter().map(|gpu| gpu.name().into()).collect(), on_host(wavefunction)?);
        match selector.confer(
            world,
            program,
            accelerate(wavefunction, &selector, found, &blocks),
        )? {
            None => (layout, gpus, passes_on_host) = (on_gpus, names, reasons),
            Some(setback) => {
                wavefunction.leave_gpus();
                backend = setback;
            }
        }
    }
    for why in &passes_on_host {
        note(format_args!("note: the walkers stay on the host, since {why}"));
    }
    warn_of_idle(world.size().saturating_sub(walkers.div_ceil(BLOCK)), "more --walkers");
    let shares = world.gather_values(&layout.shares(walkers)).concat();
    let report = ShardReport {
        backend: if gpus.is_empty() { "cpu" } else { cuda::backend() }.into(),
        backend_reason: backend.text.clone(),
        gpus,
        passes_on_host,
        n_devices: shares.len(),
        n_processes: world.size(),
        n_shards: shares.len(),
        sharded: wavefunction.walkers.iter().map(|walker| walker.name.clone()).collect(),
        replicated: wavefunction.model().data.iter().map(|data| data.name.clone()).collect(),
        rows_per_device: [("walkers".into(), shares)].into(),
        reason: "walkers are independent, so they are always shared out".into(),
        process_counts: vec![world.size()],
        ..ShardReport::default()
    };
    Ok(Placed { layout, report, backend })
}
