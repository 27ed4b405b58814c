//! `forge eval`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use forge_compiler::compile::{Options, Purpose};
use forge_engine::Error;
use forge_engine::Program;
use forge_engine::data::load_point;
use forge_engine::environment::Environment;
use forge_engine::gpu_check::GpuError;
use forge_engine::wavefunction::TrialWavefunction;
use forge_front::diagnostic::Diagnostic;
use forge_front::source::Span;
use forge_inference::density::{Density, Variable};
use forge_inference::statistics::{json_array, json_number};
use forge_inference::vmc::{FailureCause, Quantity, WalkerFailure, row};
use forge_runtime::cluster::SingleProcess;
use serde_json::{Map, json};

use super::backend::{Gpus, Selector};
use super::flags::{HardwareArgs, ModelArgs};
use super::machine::kernels;
use super::output::print;
use super::voice::Terminal;
use super::voice::show;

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
    let (kernels, mut selector) = (kernels()?, Selector::new(&args.hardware)?);
    // One point never pays for a GPU, and has no use for a second.
    let (mut gpus, _) = selector.choose(&SingleProcess, false, |_, _| Ok(()))?;
    gpus.truncate(1);
    let program = Program::open(&args.model.path, Options::new(Purpose::Evaluate), &Terminal)?;
    let dataset = program.load(&args.model.data.source(), kernels, &Terminal)?;
    if program.model.vmc.is_some() {
        let wavefunction = program.wavefunction(program.bind(&dataset, kernels)?)?;
        return eval_walker(&program, wavefunction, &args.at, &selector, gpus);
    }
    let env = Environment::new(&program.model, &dataset, kernels);
    let mut posterior = program.posterior(env, !gpus.is_empty())?;
    let spans = program.model.params.iter().map(|param| param.span);
    let position = position_at(&program, posterior.variables(), spans, &args.at)?;
    if !gpus.is_empty() {
        match posterior
            .accelerate(vec![gpus], 1)
            .and_then(|()| posterior.check_gpus(Some(&position)))
        {
            // A run would not take a GPU's answer here either.
            Err(GpuError::Unchecked) => posterior.leave_gpus().map_err(|e| program.fail(&[e]))?,
            outcome => drop(selector.confer(&SingleProcess, &program, outcome)?),
        }
    }
    let mut gradient = vec![0.0; position.len()];
    let mut evaluator = posterior.evaluator();
    let density = evaluator.gradient(&position, &mut gradient);
    let density = density
        .map_err(|fault| program.fail(&[posterior.explain_fault(fault, &position, None)]))?;
    show(&posterior.explain_point(&position, density, evaluator.failed_solves()), &program.sources);
    if !density.is_finite() {
        gradient.fill(f64::NAN);
    }
    let mut elements = gradient.into_iter();
    let gradient =
        posterior.parameters().iter().map(|p| (p.name.clone(), json_array(&p.axes, &mut elements)));
    print(
        json!({ "log_density": json_number(density), "gradient": gradient.collect::<Map<_, _>>() }),
    )
}

fn eval_walker(
    program: &Program,
    mut wavefunction: TrialWavefunction,
    point: &Path,
    selector: &Selector,
    gpus: Gpus,
) -> Result<ExitCode, Error> {
    let walkers = program.model.vmc.iter().flat_map(|problem| &problem.walkers);
    let spans = program
        .model
        .params
        .iter()
        .map(|param| param.span)
        .chain(walkers.map(|walker| walker.span));
    let position = position_at(
        program,
        &[wavefunction.parameters(), &wavefunction.walkers].concat(),
        spans,
        point,
    )?;
    if !gpus.is_empty() {
        let loaded = wavefunction.accelerate(Quantity::Observables, gpus, &[1]);
        match loaded.and_then(|()| wavefunction.check_gpus(Some(&position))) {
            Err(GpuError::Unchecked) => wavefunction.leave_gpus(),
            outcome => drop(selector.confer(&SingleProcess, program, outcome)?),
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

/// The values in `file` of the first `variables`, which are declared at `spans`.
fn position_at(
    program: &Program,
    variables: &[Variable],
    spans: impl Iterator<Item = Span>,
    file: &Path,
) -> Result<Vec<f64>, Error> {
    let values = load_point(variables, file).map_err(|error| program.fail(&[error]))?;
    let mut position = Vec::new();
    for ((variable, value), span) in variables.iter().zip(values).zip(spans) {
        let missing = || {
            let message = format!("{} has no value for `{}`", file.display(), variable.name);
            program
                .fail(&[Diagnostic::error("data::missing", message).label(span, "declared here")])
        };
        position.extend(value.ok_or_else(missing)?);
    }
    Ok(position)
}
