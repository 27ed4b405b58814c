//! Choosing the devices that walkers are split over.

use forge_compiler::compile::Bug;
use forge_front::diagnostic::count;
use forge_inference::vmc::{BLOCK, Quantity, WalkerPlacement, Wavefunction};
use forge_runtime::cuda;
use forge_runtime::kernels::Kernels;
use forge_runtime::options::{flag, spell};

use super::backend::{BackendReason, BackendSelector, Gpus, Unsuitable};
use super::{LayoutOptions, ShardMode, describe, warn_of_idle};
use crate::bind::require_memory;
use crate::gpu_check::GpuError;
use crate::mesh::walkers_gain_from_a_gpu;
use crate::store::ShardReport;
use crate::wavefunction::TrialWavefunction;
use crate::{Error, Job, Observer, Program};

/// The most numbers that one process's walkers and their derivatives may take.
const MOST_NUMBERS: usize = 1 << 32;

pub struct WalkerLayout<'a> {
    pub placement: WalkerPlacement<'a>,
    pub report: ShardReport,
    /// Such as "4096 walkers on 2 CPU devices in 1 process".
    pub description: String,
}

/// Every process takes these steps together: `new`, then `apply`.
pub struct WalkerPlanner<'a> {
    program: &'a Program,
    observer: &'a dyn Observer,
    selector: BackendSelector<'a>,
}

/// Loads every quantity onto `gpus`, which hold so many `blocks` each, and checks them.
fn accelerate(
    wavefunction: &mut TrialWavefunction,
    selector: &BackendSelector,
    gpus: Gpus,
    blocks: &[usize],
) -> Result<(), GpuError> {
    let mut opened = Some(gpus);
    for quantity in Quantity::ESSENTIAL {
        let gpus = opened.take().map_or_else(|| selector.open(), Ok)?;
        wavefunction.accelerate(quantity, gpus, blocks)?;
    }
    wavefunction.check_gpus(None)
}

fn on_host(wavefunction: &TrialWavefunction) -> Result<Vec<String>, Bug> {
    let mut reasons = Vec::new();
    for quantity in Quantity::ESSENTIAL {
        reasons.extend(wavefunction.module(quantity, true)?.on_host().map(String::from));
    }
    reasons.dedup();
    Ok(reasons)
}

fn choose(
    wavefunction: &TrialWavefunction,
    selector: &mut BackendSelector,
    walkers: usize,
) -> Result<(Gpus, BackendReason), Error> {
    let nanoseconds = wavefunction.nanoseconds(Quantity::Amplitude)?;
    let gains = |rate| walkers_gain_from_a_gpu(walkers, nanoseconds, rate);
    selector.choose(gains(f64::INFINITY), |gpus, rate| {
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

impl<'a> WalkerPlanner<'a> {
    pub fn new(
        program: &'a Program,
        options: LayoutOptions,
        job: Job<'a>,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        if options.shards.is_some() {
            return Err(Error::usage(
                "⟨shards⟩ is for Bayesian models; walkers are shared out over all ⟨devices⟩",
            ));
        }
        if options.shard == ShardMode::Off {
            observer
                .warn("⟨shard off⟩ has no effect, since walkers are shared out over all ⟨devices⟩");
        }
        Ok(WalkerPlanner { program, observer, selector: BackendSelector::new(job, options)? })
    }

    /// Chooses the back end, and has `wavefunction` evaluate on it. A resumed run stays on the back
    /// end that it `began_on`.
    pub fn apply(
        self,
        wavefunction: &mut TrialWavefunction,
        kernels: Kernels,
        walkers: usize,
        began_on: Option<String>,
    ) -> Result<WalkerLayout<'a>, Error> {
        let WalkerPlanner { program, observer, mut selector } = self;
        let (world, threads) = (selector.job.world, selector.job.cores());
        selector.began_on = began_on;
        let own = walkers.div_ceil(world.size());
        let widest = wavefunction
            .rows(Quantity::Derivatives)
            .max(2 * wavefunction.rows(Quantity::Observables));
        let numbers = own.saturating_mul(widest + 3 * wavefunction.coordinates());
        if numbers > MOST_NUMBERS {
            return Err(Error::with_help(
                format_args!(
                    "{own} walkers of this model would take more than 32 GB in one process"
                ),
                "Use fewer ⟨walkers⟩, or more processes.",
            ));
        }
        let (bytes, what) = (numbers * size_of::<f64>(), format!("a run of {own} walkers"));
        require_memory(bytes as u64, &what, "use fewer ⟨walkers⟩, or more processes")
            .map_err(|error| program.fail(&[error]))?;
        let (found, mut backend) = choose(wavefunction, &mut selector, walkers)?;
        let mut layout =
            WalkerPlacement { world, devices: selector.cpu_devices(), threads, kernels };
        let (mut gpus, mut passes_on_host) = (Vec::new(), Vec::new());
        if !found.is_empty() {
            let on_gpus = WalkerPlacement { devices: found.len(), threads: found.len(), ..layout };
            let blocks =
                Vec::from_iter(on_gpus.shares(walkers).iter().map(|own| own.div_ceil(BLOCK)));
            let (names, reasons) =
                (found.iter().map(|gpu| gpu.name().into()).collect(), on_host(wavefunction)?);
            match selector
                .agree_on_outcome(program, accelerate(wavefunction, &selector, found, &blocks))?
            {
                None => (layout, gpus, passes_on_host) = (on_gpus, names, reasons),
                Some(failure) => {
                    wavefunction.leave_gpus();
                    backend = failure;
                }
            }
        }
        for why in &passes_on_host {
            observer.note(format_args!("the walkers stay on the host, since {why}"));
        }
        warn_of_idle(
            world.size().saturating_sub(walkers.div_ceil(BLOCK)),
            "more ⟨walkers⟩",
            observer,
        );
        backend.warn(observer);
        let shares = world.gather_values(layout.shares(walkers)).concat();
        let report = ShardReport {
            backend: if gpus.is_empty() { "cpu" } else { cuda::backend() }.into(),
            backend_reason: spell(&backend.text, flag),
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
        let description = describe(count(walkers, "walker"), &report);
        Ok(WalkerLayout { placement: layout, report, description })
    }
}
