//! `forge eval`.

use std::path::PathBuf;

use clap::Args;
use forge_engine::data::PointSource;
use forge_engine::evaluate::{LogDensity, PointValues, evaluate};
use forge_engine::{Error, Program, Purpose};
use forge_inference::statistics::{json_array, json_number};
use serde_json::{Map, json};

use super::flags::{HardwareArgs, ModelArgs};
use super::output::print;
use super::reporter::Terminal;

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

pub fn eval(args: &EvalArgs) -> Result<(), Error> {
    let program = Program::open(&args.model.path, Purpose::Evaluate, &Terminal)?;
    let (data, point) = (args.model.data.source(), PointSource::File(&args.at));
    print(match evaluate(&program, &data, point, args.hardware.options(), &Terminal)? {
        PointValues::Posterior(LogDensity { value, gradient, .. }) => {
            let gradient = gradient.into_iter().map(|(parameter, values)| {
                (parameter.name, json_array(&parameter.axes, &mut values.into_iter()))
            });
            json!({ "log_density": json_number(value), "gradient": Map::from_iter(gradient) })
        }
        PointValues::Walker { log_psi, local_energy } => {
            json!({ "log_psi": json_number(log_psi), "local_energy": json_number(local_energy) })
        }
    })
}
