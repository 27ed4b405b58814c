//! What a run has measured, and whether to believe it.
//!
//! At fixed parameters each walker is a Markov chain of its own. So the spread between the walkers'
//! means gives an error bar that allows for any autocorrelation, with no window to choose.

use super::steps::{WIDEST, moments};
use super::{Phase, Settings, State, Step};
use crate::statistics::{Concern, Warning};

/// With fewer walkers, an error bar is itself too uncertain to test anything by.
const ENOUGH_WALKERS: usize = 64;
/// How many standard errors make a difference beyond doubt. Nodes give heavy tails.
const SIGNIFICANT: f64 = 8.0;
/// A fall in energy below this, in hartrees, is of no chemical interest.
const NEGLIGIBLE: f64 = 1e-4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Average {
    pub mean: f64,
    pub mcse: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Energy {
    pub average: Average,
    /// Of the local energy. It is zero for an exact wavefunction.
    pub variance: f64,
}

/// A figure that cannot be estimated is NaN.
#[derive(Clone, Debug)]
pub struct Summary {
    pub energy: Energy,
    /// Each output's elements in turn, in row-major order.
    pub outputs: Vec<Average>,
    pub acceptance: f64,
    pub rejected: u64,
    pub warnings: Vec<Warning>,
}

impl Summary {
    /// `records` has `coordinates` numbers for each walker, then its totals.
    pub fn new(state: &State, records: &[f64], coordinates: usize, settings: &Settings) -> Summary {
        let width = records.len() / settings.walkers;
        let totals: Vec<&[f64]> =
            records.chunks(width).map(|record| &record[coordinates..]).collect();
        let mut averages = (1..width - coordinates).map(|place| average(&totals, place));
        let [energy, imbalance] =
            [(); 2].map(|()| averages.next().expect("every walker keeps these"));

        let (optimised, measured) = state
            .history
            .split_at(state.history.partition_point(|step| step.phase == Phase::Optimise));
        let over_steps = |of: &dyn Fn(&Step) -> f64| {
            measured.iter().map(of).sum::<f64>() / measured.len() as f64
        };
        let variance = over_steps(&|step| step.variance + (step.energy - energy.mean).powi(2));
        let is_testable = settings.walkers >= ENOUGH_WALKERS;
        let found = [
            (Concern::Kink, kink(imbalance).filter(|_| is_testable)),
            (Concern::Unbound, unbound(state)),
            (Concern::StillFalling, still_falling(optimised, energy).filter(|_| is_testable)),
            (Concern::FewWalkers, (!is_testable).then(few_walkers)),
        ];
        let warnings = found.into_iter().filter_map(|(code, found)| {
            found.map(|(message, help)| Warning { code, message, help: help.into() })
        });
        Summary {
            energy: Energy { average: energy, variance },
            outputs: averages.collect(),
            acceptance: over_steps(&|step| step.acceptance),
            rejected: state.history.iter().map(|step| step.rejected).sum(),
            warnings: warnings.collect(),
        }
    }
}

/// Each walker's totals start with the number of steps that it counted in.
fn average(totals: &[&[f64]], place: usize) -> Average {
    let sum = |of: &dyn Fn(&[f64]) -> f64| totals.iter().map(|walker| of(walker)).sum::<f64>();
    let (count, walkers) = (sum(&|walker| walker[0]), totals.len() as f64);
    let mean = sum(&|walker| walker[place]) / count;
    let squares = sum(&|walker| (walker[place] - mean * walker[0]).powi(2));
    let mcse = if totals.len() > 1 {
        (squares * walkers / (walkers - 1.0)).sqrt() / count
    } else {
        f64::NAN
    };
    Average { mean, mcse }
}

type Finding = (String, &'static str);

/// By parts, the mean of −½ Δψ / ψ is that of ½ |∇ log ψ|², unless Δψ has a term that no walker
/// can meet: at a kink or a jump, or at a wall where ψ does not vanish.
fn kink(Average { mean, mcse }: Average) -> Option<Finding> {
    let message = format!(
        "the energy is not to be trusted: two estimates of the kinetic energy, which must agree, \
         differ by {:.3e} ± {mcse:.1e}",
        mean.abs()
    );
    let help = "The wavefunction may have a kink or a jump (`abs`, `max`, `if`), fail to vanish at a \
                wall or at infinity, or the walkers may need a longer --burn-in.";
    (mean.abs() > SIGNIFICANT * mcse + 1e-9).then_some((message, help))
}

fn unbound(state: &State) -> Option<Finding> {
    let message = "the walkers accept most moves however long, so nothing holds them".into();
    let help = "Unless the system is periodic, |ψ|² has no finite integral. Check the signs in the \
                wavefunction, and bound the parameters that must be positive.";
    (state.width > WIDEST / 2.0).then_some((message, help))
}

/// Compares the third quarter of the optimisation with the last, whose parameters were kept.
fn still_falling(optimised: &[Step], energy: Average) -> Option<Finding> {
    let energies: Vec<f64> = optimised.iter().map(|step| step.energy).collect();
    let quarter = Some(energies.len() / 4).filter(|&quarter| quarter > 1)?;
    let [earlier, later] =
        [2, 1].map(|back| &energies[energies.len() - back * quarter..][..quarter]);
    let [(before, _), (after, scatter)] = [earlier, later].map(moments);
    let noise = (2.0 * scatter / quarter as f64).sqrt().max(energy.mcse);
    let message = format!(
        "the energy was still falling, by {:.1e} over the last quarter of the steps",
        before - after
    );
    let help = "It is the right energy for these parameters, but more --steps should lower it.";
    (before - after > (SIGNIFICANT * noise).max(NEGLIGIBLE)).then_some((message, help))
}

fn few_walkers() -> Finding {
    let message = format!("with fewer than {ENOUGH_WALKERS} walkers, the error bars are rough");
    (message, "Use more --walkers.")
}
