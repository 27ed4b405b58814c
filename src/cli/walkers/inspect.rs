//! `forge eval`, `bench` and `explain`.

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use forge_runtime::kernels::Kernels;
use forge_runtime::statistics::json_number;
use forge_runtime::walk::{Breakdown, Cause, Ensemble, Quantity, Settings, State, row};
use serde_json::json;

use super::args::{DEFAULTS, StepArgs};
use super::layout::{accelerate, place};
use crate::cli::cluster::Cluster;
use crate::cli::eval::position_at;
use crate::cli::layout::{describe, least};
use crate::cli::session::{Backend, Failure, HardwareArgs, Session};
use crate::cli::{Format, print};
use crate::posterior::Ansatz;

/// The time that is reported is the median of about this many seconds of steps, within these counts.
const SECONDS: f64 = 1.0;
const COUNTS: [usize; 2] = [11, 2000];
/// Steps that fill the caches, the last of which shows how many to time.
const UNTIMED: u64 = 3;
const BURN_IN: u64 = 20;

pub fn eval(
    session: &Session,
    mut ansatz: Ansatz,
    point: &Path,
    hardware: &HardwareArgs,
) -> Result<ExitCode, Failure> {
    if hardware.backend == Backend::Cuda {
        accelerate(&mut ansatz, hardware)?;
    }
    let walkers = session.model.variational.iter().flat_map(|problem| &problem.walkers);
    let spans = session
        .model
        .params
        .iter()
        .map(|param| param.span)
        .chain(walkers.map(|walker| walker.span));
    let position =
        position_at(session, &[ansatz.parameters(), &ansatz.walkers].concat(), spans, point)?;
    let rows = ansatz.at(Quantity::Observables, &position);
    let rows = rows.map_err(|fault| {
        session.fail(&[ansatz.explain(&Breakdown { cause: Cause::Fault(fault), position })])
    })?;
    let energy = if rows[row::LOG_PSI].is_finite() { rows[row::ENERGY] } else { f64::NAN };
    print(
        json!({ "log_psi": json_number(rows[row::LOG_PSI]), "local_energy": json_number(energy) }),
    )
}

/// Times a step that optimises, exactly as a run takes it.
pub fn bench(
    session: &Session,
    mut ansatz: Ansatz,
    (args, on): (&StepArgs, (&HardwareArgs, &Cluster, Kernels)),
    (format, compile_seconds): (Format, f64),
) -> Result<ExitCode, Failure> {
    let settings = Settings { steps: u64::from(u32::MAX), burn_in: BURN_IN, ..args.over(DEFAULTS) };
    let (layout, report) = place(&mut ansatz, on, settings.walkers)?;
    let explain = |breakdown| session.fail(&[ansatz.explain(&breakdown)]);
    let mut ensemble = Ensemble::new(&ansatz, settings.walkers, layout).map_err(explain)?;
    let mut state = State::new(&mut ensemble, &settings).map_err(explain)?;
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

/// What stands in for the shard plan.
pub fn plan(session: &Session) -> Result<String, Failure> {
    let Session { model, compiled, .. } = session;
    let walkers = model.variational.iter().flat_map(|problem| &problem.walkers);
    let mut lines =
        vec!["The walkers are independent, so they are shared out over all devices.".to_owned()];
    lines.extend(walkers.map(|walker| {
        format!(
            "  {}: real{} for each walker",
            walker.name,
            model.describe_shape(&model[walker.value].shape).replace("[]", "")
        )
    }));
    let names = model
        .data
        .iter()
        .map(|data| &data.name)
        .chain(model.params.iter().map(|param| &param.name));
    lines.extend(names.map(|name| format!("  {name}: the same on every device")));
    lines.push("\nWith --backend cuda".into());
    for quantity in Quantity::ALL {
        let place = compiled.walkers(model, quantity, true)?.on_host().next();
        let place = place
            .map_or("runs on the GPUs".into(), |why| format!("stays on the host, since {why}"));
        lines.push(format!("  the {} {place}", quantity.name()));
    }
    lines.push("  proposals and the optimiser stay on the host".into());
    Ok(lines.join("\n"))
}
