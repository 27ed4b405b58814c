//! A run's estimates, their standard errors, and the warnings about them.
//!
//! At fixed parameters each walker is a Markov chain of its own. So the spread between the walkers'
//! means gives an error bar that allows for any autocorrelation, with no window to choose.

use super::audit::UnvisitedMode;
use super::block::MAX_WIDTH;
use super::mixing::{Drift, Observable, SplitRecords, energy_drift};
use super::steps::moments;
use super::{IDENTITIES, SavedWalkers, TraceRow, VmcPhase, VmcSettings, VmcState};
use crate::statistics::{Warning, WarningCode};

/// With fewer walkers, an error bar is itself too uncertain to test anything by.
const ENOUGH_WALKERS: usize = 64;
const ENOUGH_STEPS: usize = 50;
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
pub struct VmcSummary {
    pub energy: Energy,
    /// Each output's elements in turn, in row-major order.
    pub outputs: Vec<Average>,
    pub acceptance: f64,
    pub rejected: u64,
    pub warnings: Vec<Warning>,
}

impl SavedWalkers {
    /// `outputs` are the names of the outputs' elements.
    pub fn summary(&self, outputs: &[String], settings: &VmcSettings) -> VmcSummary {
        let SavedWalkers { shared: ref state, coordinates, ref records, unvisited, .. } = *self;
        let width = records.len() / settings.walkers;
        let totals: Vec<&[f64]> =
            records.chunks(width).map(|record| &record[coordinates..]).collect();
        let mut averages = (1..width - coordinates).map(|place| average(&totals, place));
        let [energy, kinetic, drift, spread] =
            [(); 1 + IDENTITIES].map(|()| averages.next().expect("every walker keeps these"));

        let (optimised, measured) = state
            .trace
            .split_at(state.trace.partition_point(|step| step.phase == VmcPhase::Optimise));
        let over_steps = |of: &dyn Fn(&TraceRow) -> f64| {
            measured.iter().map(of).sum::<f64>() / measured.len() as f64
        };
        let variance = over_steps(&|step| step.variance + (step.energy - energy.mean).powi(2));
        let energy = Energy { average: energy, variance };
        let found = if settings.walkers < ENOUGH_WALKERS {
            vec![not_finite(state), Some(few_walkers())]
        } else {
            let (unbound, kink) = (unbound(state), kink(kinetic));
            let unsettled =
                unsettled([drift, spread]).filter(|_| unbound.is_none() && kink.is_none());
            let all = state.measured(settings);
            let midway =
                self.snapshots.iter().find(|one| (all / 4 + 1..=all / 2).contains(&one.measured));
            let parts =
                midway.map(|one| SplitRecords::new([&one.records, records], width, coordinates));
            let name = |observable| match observable {
                Observable::Energy => "the energy".into(),
                Observable::Output(place) => format!("`{}`", outputs[place]),
            };
            let drift = energy_drift(measured, energy.average).or_else(|| parts.as_ref()?.drift());
            let unsettled = drift
                .map(|Drift { observable, change }| drifting(&name(observable), change))
                .or(unsettled);
            let trapped =
                parts.filter(|_| measured.len() >= ENOUGH_STEPS).and_then(|parts| parts.trapped());
            let trapped = trapped.or(keeps_its_energy(energy, measured.len(), settings.walkers)
                .then_some(Observable::Energy));
            let missed = unvisited.filter(|_| unbound.is_none()).map(never_reached);
            let stuck = trapped.map(|observable| stuck(&name(observable))).or(missed);
            let worse = worse(optimised, settings.walkers);
            let still_falling = still_falling(optimised, energy.average);
            vec![not_finite(state), unbound, kink, unsettled, stuck, worse, still_falling]
        };
        VmcSummary {
            energy,
            outputs: averages.collect(),
            acceptance: over_steps(&|step| step.acceptance),
            rejected: state.trace.iter().map(|step| step.rejected).sum(),
            warnings: found.into_iter().flatten().collect(),
        }
    }
}

/// A ratio estimate and its standard error. Each walker's first total is its count of steps.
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

fn is_not_zero(Average { mean, mcse }: Average) -> bool {
    mean.abs() > SIGNIFICANT * mcse + 1e-9
}

fn unsettled(identities: [Average; 2]) -> Option<Warning> {
    let message = "the energy is not to be trusted: the walkers do not lie as a smooth |ψ|² would \
                   have them";
    let help = "The wavefunction may fail to vanish at infinity, or the walkers may need a longer \
                ⟨burn-in⟩ or a better start.";
    identities.into_iter().any(is_not_zero).then(|| WarningCode::Unsettled.warn(message, help))
}

fn drifting(name: &str, change: f64) -> Warning {
    let message = format!(
        "{name} is not to be trusted: it drifted by {change:.1e} while it was measured, so the \
         walkers had not settled"
    );
    let help =
        "Use a longer ⟨burn-in⟩ or more ⟨moves⟩, or start the walkers as |ψ|² would have them.";
    WarningCode::Unsettled.warn(message, help)
}

/// Whether the variance between the walkers' means is over half that of single local energies, so
/// that each walker has hardly moved between levels of energy.
fn keeps_its_energy(Energy { average, variance }: Energy, steps: usize, walkers: usize) -> bool {
    let kept = average.mcse.powi(2) * walkers as f64 / variance;
    steps >= ENOUGH_STEPS && kept > 0.5 && variance.sqrt() > NEGLIGIBLE
}

fn stuck(name: &str) -> Warning {
    let message = format!(
        "{name} may depend on the start: it differs between regions, and each walker kept to its own"
    );
    let help = "Walkers may be trapped on either side of a barrier, or some coordinate may be far \
                wider than the rest. Try more ⟨moves⟩, or start them as |ψ|² would have them.";
    WarningCode::Stuck.warn(message, help)
}

fn never_reached(UnvisitedMode { coordinate, peak, share }: UnvisitedMode) -> Warning {
    let message = format!(
        "the results may depend on the start: no walker is in a region with {:.1}% of |ψ|², where \
         coordinate {} is near {peak:.3e}",
        100.0 * share,
        coordinate + 1
    );
    let help =
        "Start the walkers as |ψ|² would have them, or check that ψ falls off with distance.";
    WarningCode::Stuck.warn(message, help)
}

fn worse(optimised: &[TraceRow], walkers: usize) -> Option<Warning> {
    let (first, late) = (optimised.first()?, &optimised[optimised.len() * 3 / 4..]);
    let lowest = late.iter().map(|step| step.energy).fold(f64::INFINITY, f64::min);
    let message =
        format!("optimising raised the energy, from {:.4e} to {lowest:.4e} or more", first.energy);
    let help = "The gradient misses the effect of a parameter that moves a wall. Otherwise \
                try better starts, or a small ⟨learning-rate⟩.";
    let noise = (first.variance / walkers as f64).sqrt();
    (lowest - first.energy > SIGNIFICANT * noise + NEGLIGIBLE)
        .then(|| WarningCode::Worse.warn(message, help))
}

/// Integration by parts makes the means of −½ Δψ / ψ and ½ |∇ log ψ|² equal, unless Δψ has a delta
/// function. The audit refuses those that it finds, so the usual cause here is too little burn-in.
fn kink(difference: Average) -> Option<Warning> {
    let Average { mean, mcse } = difference;
    let message = format!(
        "the energy is not to be trusted: two estimates of the kinetic energy, which must agree, \
         differ by {:.3e} ± {mcse:.1e}",
        mean.abs()
    );
    let help = "The walkers may need a longer ⟨burn-in⟩. Or the wavefunction grows with distance \
                through a wrong sign, or has a kink or a curve too sharp for them to sample.";
    is_not_zero(difference).then(|| WarningCode::Kink.warn(message, help))
}

/// No walker lands exactly on a node or a nucleus twice, so there must be a whole region.
fn not_finite(VmcState { reverted, .. }: &VmcState) -> Option<Warning> {
    let message = format!(
        "the local energy was not finite at {reverted} positions, so the walkers were kept out of \
         a region where ψ is not zero"
    );
    let help = "The energy is that of the rest of space. Look for a potential that is NaN or \
                infinite there, or a root or logarithm of zero in the wavefunction.";
    (*reverted > 1).then(|| WarningCode::NotFinite.warn(message, help))
}

fn unbound(state: &VmcState) -> Option<Warning> {
    let message = "the walkers accept most moves however long, so nothing holds them";
    let help = "Unless the system is periodic, |ψ|² has no finite integral. `wavefunction` takes \
                log|ψ|, not ψ. Check its signs, and give the parameters starts and bounds.";
    (state.proposal_width > MAX_WIDTH / 2.0).then(|| WarningCode::Unbound.warn(message, help))
}

/// Compares the third quarter of the optimisation with the last, whose parameters were kept.
fn still_falling(optimised: &[TraceRow], energy: Average) -> Option<Warning> {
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
    let help = "It is the right energy for these parameters, but more ⟨steps⟩ should lower it. \
                A new run can go on from them, with ⟨init RUN/parameters.json⟩.";
    (before - after > (SIGNIFICANT * noise).max(NEGLIGIBLE))
        .then(|| WarningCode::StillFalling.warn(message, help))
}

fn few_walkers() -> Warning {
    let message = format!("with fewer than {ENOUGH_WALKERS} walkers, the error bars are rough");
    WarningCode::FewWalkers.warn(message, "Use more ⟨walkers⟩.")
}
