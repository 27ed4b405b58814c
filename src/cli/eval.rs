//! `forge eval`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use forge_runtime::target::{Axis, Target};
use serde_json::{Map, Value, json};

use super::print;
use super::session::{Failure, HardwareArgs, ModelArgs, Session, kernels, show};
use crate::compile::{Options, Purpose};
use crate::data::load_point;
use crate::diagnostic::Diagnostic;

#[derive(Args)]
pub struct EvalArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// A JSON file with a value for each parameter, on its declared scale
    #[arg(long, value_name = "POINT.json")]
    at: PathBuf,

    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn eval(args: &EvalArgs) -> Result<ExitCode, Failure> {
    let (kernels, gpus) = (kernels()?, args.hardware.demanded_gpus()?);
    let session = Session::open(&args.model.path, Options::new(Purpose::Evaluate))?;
    let dataset = session.load(&args.model.data, kernels)?;
    let mut posterior = session.posterior(&dataset, kernels)?;
    if let Some(gpu) = gpus.into_iter().next() {
        posterior.accelerate(vec![vec![gpu]], 1).map_err(Failure::of)?;
    }

    let values =
        load_point(posterior.variables(), &args.at).map_err(|error| session.fail(&[error]))?;
    let mut position = Vec::new();
    for (param, value) in session.model.params.iter().zip(values) {
        let missing = || {
            let message = format!("{} has no value for `{}`", args.at.display(), param.name);
            session.fail(&[
                Diagnostic::error("data::missing", message).label(param.span, "declared here")
            ])
        };
        position.extend(value.ok_or_else(missing)?);
    }
    let mut gradient = vec![0.0; position.len()];
    let density = posterior.evaluator().gradient(&position, &mut gradient);
    let density = density
        .map_err(|fault| session.fail(&[posterior.explain_fault(fault, &position, None)]))?;
    show(&posterior.explain_point(&position, density), &session.sources);
    if !density.is_finite() {
        gradient.fill(f64::NAN);
    }
    let mut elements = gradient.into_iter();
    let gradient =
        posterior.parameters().iter().map(|p| (p.name.clone(), nest(&p.axes, &mut elements)));
    print(json!({ "log_density": number(density), "gradient": gradient.collect::<Map<_, _>>() }))
}

fn nest(axes: &[Axis], elements: &mut impl Iterator<Item = f64>) -> Value {
    match axes.split_first() {
        Some((axis, inner)) => (0..axis.length).map(|_| nest(inner, elements)).collect(),
        None => elements.next().map_or(Value::Null, number),
    }
}

pub fn number(x: f64) -> Value {
    if x.is_finite() { x.into() } else { x.to_string().to_lowercase().into() }
}
