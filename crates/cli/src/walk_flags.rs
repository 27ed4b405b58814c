//! The flags for walker models.

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum, value_parser};
use forge_engine::Program;
use forge_inference::vmc::{OptimiserKind, VmcSettings};

use super::voice::misused;

/// Far more than could ever be run, and far from overflowing.
const MOST: u64 = 1 << 30;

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

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Optimiser {
    /// Stochastic reconfiguration, which needs no tuning
    Sr,
    /// Cheaper steps, and more of them
    Adam,
}

pub const DEFAULTS: VmcSettings = VmcSettings {
    walkers: 4096,
    steps: 300,
    measure_steps: 300,
    moves: 10,
    burn_in: 100,
    optimiser: OptimiserKind::Sr,
    learning_rate: None,
    clip: None,
    seed: 0,
};

impl WalkArgs {
    /// Refuses the flags of the other kind of model. `of_sampler` is any that was given for a posterior.
    pub fn demand_kind(&self, program: &Program, of_sampler: Option<&str>) {
        self.step.demand_kind(program, of_sampler);
        let flags = [
            ("steps", self.steps.is_some()),
            ("measure-steps", self.measure_steps.is_some()),
            ("burn-in", self.burn_in.is_some()),
        ];
        demand_walkers(program, &flags);
    }

    /// The flags that were given, over the settings of the run being resumed or else the defaults.
    pub fn settings(
        &self,
        program: &Program,
        seed: u64,
        recorded: Option<VmcSettings>,
    ) -> VmcSettings {
        let earlier = recorded.unwrap_or(VmcSettings {
            steps: if program.model.params.is_empty() { 0 } else { DEFAULTS.steps },
            measure_steps: self.steps.filter(|&steps| steps > 0).unwrap_or(DEFAULTS.steps),
            ..DEFAULTS
        });
        VmcSettings {
            steps: self.steps.unwrap_or(earlier.steps),
            measure_steps: self.measure_steps.unwrap_or(earlier.measure_steps),
            burn_in: self.burn_in.unwrap_or(earlier.burn_in),
            seed,
            ..self.step.over(earlier)
        }
    }
}

impl StepArgs {
    /// As for `WalkArgs`.
    pub fn demand_kind(&self, program: &Program, of_sampler: Option<&str>) {
        if let Some(flag) = of_sampler.filter(|_| program.model.vmc.is_some()) {
            misused(&format!("--{flag} is for Bayesian models, and this is a walker model"));
        }
        let flags = [
            ("walkers", self.walkers.is_some()),
            ("moves", self.moves.is_some()),
            ("optimiser", self.optimiser.is_some()),
            ("learning-rate", self.learning_rate.is_some()),
            ("clip", self.clip.is_some()),
        ];
        demand_walkers(program, &flags);
    }

    pub fn over(&self, earlier: VmcSettings) -> VmcSettings {
        VmcSettings {
            walkers: self.walkers.unwrap_or(earlier.walkers),
            moves: self.moves.unwrap_or(earlier.moves),
            optimiser: self.optimiser.map_or(earlier.optimiser, |chosen| match chosen {
                Optimiser::Sr => OptimiserKind::Sr,
                Optimiser::Adam => OptimiserKind::Adam,
            }),
            learning_rate: self.learning_rate.or(earlier.learning_rate),
            clip: self.clip.or(earlier.clip),
            ..earlier
        }
    }
}

/// Each of `flags` comes with whether it was given.
fn demand_walkers(program: &Program, flags: &[(&str, bool)]) {
    let given = flags.iter().find(|(_, is_given)| *is_given);
    if let Some((flag, _)) = given.filter(|_| program.model.vmc.is_none()) {
        misused(&format!("--{flag} is for walker models, and this is one with no `wavefunction`"));
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&rate: &f64| rate > 0.0 && rate.is_finite())
        .ok_or("expected a positive number")
}
