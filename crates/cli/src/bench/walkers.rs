//! `forge bench` on a walker model.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use forge_engine::Error;
use forge_engine::Program;
use forge_engine::wavefunction::TrialWavefunction;
use forge_inference::vmc::{Ensemble, VmcSettings, VmcState};
use forge_runtime::kernels::Kernels;
use serde_json::json;

use crate::backend::Selector;
use crate::cluster::Cluster;
use crate::flags::Format;
use crate::layout::walkers::{Placed, place};
use crate::layout::{describe, least};
use crate::output::print;
use crate::walk_flags::{DEFAULTS, StepArgs};

/// The time that is reported is the median of about this many seconds of steps, within these counts.
const SECONDS: f64 = 1.0;
const COUNTS: [usize; 2] = [11, 2000];
/// Steps that fill the caches, the last of which shows how many to time.
const UNTIMED: u64 = 3;
const BURN_IN: u64 = 20;

/// Times a step that optimises, exactly as a run takes it.
pub fn bench(
    program: &Program,
    mut wavefunction: TrialWavefunction,
    (args, (selector, cluster, kernels)): (&StepArgs, (Selector, &Cluster, Kernels)),
    (format, compile_seconds): (Format, f64),
) -> Result<ExitCode, Error> {
    let settings =
        VmcSettings { steps: u64::from(u32::MAX), burn_in: BURN_IN, ..args.over(DEFAULTS) };
    let Placed { layout, report, backend } =
        place(&mut wavefunction, selector, (cluster.world, program), kernels, settings.walkers)?;
    backend.warn();
    let explain = |breakdown| program.fail(&[wavefunction.explain(&breakdown)]);
    let mut ensemble = Ensemble::new(&wavefunction, settings.walkers, layout).map_err(explain)?;
    let mut state = VmcState::new(&mut ensemble, &settings).map_err(explain)?;
    let mut step = |_| {
        let began = Instant::now();
        state.advance(&mut ensemble, &settings).map(|_| began.elapsed()).map_err(explain)
    };
    let last = (0..BURN_IN + UNTIMED).try_fold(Duration::ZERO, |_, number| step(number))?;
    let [count] = least(layout.world, [(SECONDS / last.as_secs_f64()) as usize]);
    let count = count.clamp(COUNTS[0], COUNTS[1]);
    let mut times = (0..count as u64).map(step).collect::<Result<Vec<_>, _>>()?;
    let (seconds, isa) =
        (times.select_nth_unstable(count / 2).1.as_secs_f64(), layout.kernels.isa().name());
    match format {
        Format::Json => print(json!({
            "seconds_per_step": seconds,
            "seconds_per_gradient": seconds,
            "compile_seconds": compile_seconds,
            "backend": report.backend,
            "backend_reason": report.backend_reason,
            "processes": report.n_processes,
            "instruction_set": isa,
        })),
        Format::Text => print(format_args!(
            "{}\nstep     {:.3} ms, with {isa} kernels\ncompile  {:.1} ms",
            describe(&report, (settings.walkers, "walker")),
            seconds * 1e3,
            compile_seconds * 1e3
        )),
    }
}
