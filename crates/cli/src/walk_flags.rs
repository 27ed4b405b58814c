//! The flags for walker models.

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum, value_parser};
use forge_engine::fit::Overrides;
use forge_inference::vmc::VmcSettings;
use serde::Serialize;

const MOST: u64 = VmcSettings::MOST;

/// They have no default here, because a resumed run takes those that are left out from its folder.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Walker models")]
pub struct WalkArgs {
    #[command(flatten)]
    step: StepArgs,
    /// Steps that optimise the parameters [default: 300]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(..=MOST))]
    steps: Option<u64>,
    /// Steps that then measure the energy at fixed parameters [default: as many again]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MOST))]
    measure_steps: Option<u64>,
    /// Steps of moves alone, before optimising and again before measuring [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(..=MOST))]
    burn_in: Option<u64>,
}

/// What one step does, which is all that `forge bench` times.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Walker models")]
pub struct StepArgs {
    /// Walkers in all, over every device and process [default: 4096]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=MOST))]
    walkers: Option<usize>,
    /// Metropolis moves of each walker in a step [default: 10]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    moves: Option<u32>,
    /// How the parameters move [default: sr]
    #[arg(long, value_enum, alias = "optimizer")]
    optimiser: Option<Optimiser>,
    /// A fixed time step for `sr`, or the rate of `adam` [default: adapted, or 0.03]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    learning_rate: Option<f64>,
    /// For the gradient, clip local energies at this many mean deviations from their median [default: √walkers]
    #[arg(long, value_name = "WIDTH", value_parser = positive)]
    clip: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Optimiser {
    /// Stochastic reconfiguration, which needs no tuning
    Sr,
    /// Cheaper steps, and more of them
    Adam,
}

impl WalkArgs {
    pub fn add_to(&self, settings: Overrides) -> Overrides {
        (self.step.add_to(settings))
            .with("steps", self.steps)
            .with("measure_steps", self.measure_steps)
            .with("burn_in", self.burn_in)
    }
}

impl StepArgs {
    pub fn add_to(&self, settings: Overrides) -> Overrides {
        settings
            .with("walkers", self.walkers)
            .with("moves", self.moves)
            .with("optimiser", self.optimiser)
            .with("learning_rate", self.learning_rate)
            .with("clip", self.clip)
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&rate: &f64| rate > 0.0 && rate.is_finite());
    number.ok_or("expected a positive number")
}
