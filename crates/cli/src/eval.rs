//! `forge eval`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use forge_compiler::compile::{Options, Purpose};
use forge_engine::Error;
use forge_engine::Job;
use forge_engine::Program;
use forge_engine::data::PointSource;
use forge_engine::environment::Environment;
use forge_engine::evaluate::{LogDensity, log_density, position};
use forge_engine::gpu_check::GpuError;
use forge_engine::layout::{BackendSelector, Gpus};
use forge_engine::wavefunction::TrialWavefunction;
use forge_inference::density::{Density, Variable};
use forge_inference::statistics::{json_array, json_number};
use forge_inference::vmc::{FailureCause, Quantity, WalkerFailure, row};
use serde_json::{Map, json};

use super::flags::{HardwareArgs, ModelArgs};
use super::machine::kernels;
use super::output::print;
use super::reporter::Terminal;
use super::reporter::show;

#[derive(Args)]
pub struct EvalArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// A JSON file with a value for each parameter, on its declared scale, and for any walker
    #[arg(long, value_name = "POINT.json")]
    at: PathBuf,

    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn eval(args: &EvalArgs) -> Result<ExitCode, Error> {
    let (kernels, mut selector) =
        (kernels()?, BackendSelector::new(Job::ALONE, args.hardware.options())?);
    // One point never pays for a GPU, and has no use for a second.
    let (mut gpus, _) = selector.choose(false, |_, _| Ok(()))?;
    gpus.truncate(1);
    let program = Program::open(&args.model.path, Options::new(Purpose::Evaluate), &Terminal)?;
    let dataset = program.load(&args.model.data.source(), kernels, &Terminal)?;
    if program.model.vmc.is_some() {
        let wavefunction = program.wavefunction(program.bind(&dataset, kernels)?)?;
        return eval_walker(&program, wavefunction, &args.at, &selector, gpus);
    }
    let env = Environment::new(&program.model, &dataset, kernels);
    let mut posterior = program.posterior(env, !gpus.is_empty())?;
    let position = position(&program, posterior.variables(), PointSource::File(&args.at))?;
    if !gpus.is_empty() {
        match posterior
            .accelerate(vec![gpus], 1)
            .and_then(|()| posterior.check_gpus(Some(&position)))
        {
            // A run would not take a GPU's answer here either.
            Err(GpuError::Unchecked) => posterior.leave_gpus().map_err(|e| program.fail(&[e]))?,
            outcome => drop(selector.confer(&program, outcome)?),
        }
    }
    let LogDensity { value, gradient, failed_solves } =
        log_density(&program, &posterior, &position)?;
    show(&posterior.explain_point(&position, value, failed_solves), &program.sources);
    let gradient = gradient.into_iter().map(|(Variable { name, axes, .. }, values)| {
        (name, json_array(&axes, &mut values.into_iter()))
    });
    print(json!({ "log_density": json_number(value), "gradient": gradient.collect::<Map<_, _>>() }))
}

fn eval_walker(
    program: &Program,
    mut wavefunction: TrialWavefunction,
    point: &Path,
    selector: &BackendSelector,
    gpus: Gpus,
) -> Result<ExitCode, Error> {
    let variables = [wavefunction.parameters(), &wavefunction.walkers].concat();
    let position = position(program, &variables, PointSource::File(point))?;
    if !gpus.is_empty() {
        let loaded = wavefunction.accelerate(Quantity::Observables, gpus, &[1]);
        match loaded.and_then(|()| wavefunction.check_gpus(Some(&position))) {
            Err(GpuError::Unchecked) => wavefunction.leave_gpus(),
            outcome => drop(selector.confer(program, outcome)?),
        }
    }
    let rows = wavefunction.at(Quantity::Observables, &position);
    let rows = rows.map_err(|fault| {
        program
            .fail(&[wavefunction
                .explain(&WalkerFailure { cause: FailureCause::Fault(fault), position })])
    })?;
    let energy = if rows[row::LOG_PSI].is_finite() { rows[row::ENERGY] } else { f64::NAN };
    print(
        json!({ "log_psi": json_number(rows[row::LOG_PSI]), "local_energy": json_number(energy) }),
    )
}
