//! A run as a state machine: burn in, optimise, burn in again, measure.

use serde::{Deserialize, Serialize};

use super::audit::{PROVISIONAL, STRICT, UnvisitedMode, audit, unvisited};
use super::block::{MoveCounts, Sweep, WalkerBlock, adapted_width};
use super::optimiser::OptimiserState;
use super::reconfiguration::EnergyGradient;
use super::{Ensemble, FailureCause, Quantity, Result, VmcSettings, WalkerFailure, force};
use crate::method::Settings as _;

const FIRST_WIDTH: f64 = 0.5;
/// Polyak averaging: the final parameters are the mean over the last `1 / AVERAGED` of the steps.
const AVERAGED: u64 = 4;

/// With the walkers' records, all that decides the next step. Every process has the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VmcState {
    pub parameters: Vec<f64>,
    pub(super) proposal_width: f64,
    /// Burn-in included.
    sweeps: u64,
    /// While measuring.
    pub(super) reverted: u64,
    optimiser: OptimiserState,
    /// The sum of the parameters over the steps that are averaged.
    parameter_sum: Vec<f64>,
    pub trace: Vec<TraceRow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VmcPhase {
    Optimise,
    Measure,
}

/// One row of the trace. Nothing in it is clipped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceRow {
    pub phase: VmcPhase,
    pub energy: f64,
    pub variance: f64,
    pub acceptance: f64,
    pub width: f64,
    pub rejected: u64,
}

/// What a sweep found.
struct Swept {
    counts: MoveCounts,
    energies: Vec<f64>,
    force: Option<Vec<f64>>,
}

impl TraceRow {
    /// As a row of the stream, after its `number` from 1. The phase is 0 or 1.
    pub fn words(&self, number: u64) -> [u64; 7] {
        let [energy, variance, acceptance, width] =
            [self.energy, self.variance, self.acceptance, self.width].map(f64::to_bits);
        [number, self.phase as u64, energy, variance, acceptance, width, self.rejected]
    }
}

impl VmcState {
    /// Also puts the walkers at their starts.
    pub fn new(ensemble: &mut Ensemble, settings: &VmcSettings) -> Result<VmcState> {
        let parameters = ensemble.wavefunction.first_parameters(settings.seed)?;
        if parameters.iter().any(|coordinate| !coordinate.is_finite()) {
            return Err(WalkerFailure { cause: FailureCause::NoParameters, position: parameters });
        }
        ensemble.scatter(settings.seed)?;
        Ok(VmcState {
            proposal_width: FIRST_WIDTH,
            sweeps: 0,
            reverted: 0,
            optimiser: OptimiserState::new(settings, parameters.len()),
            parameter_sum: vec![0.0; parameters.len()],
            parameters,
            trace: Vec::new(),
        })
    }

    /// Whether a run with these settings and this many free coordinates can go on from it.
    pub fn fits(&self, settings: &VmcSettings, dimension: usize) -> bool {
        [self.parameters.len(), self.parameter_sum.len()] == [dimension; 2]
            && self.optimiser.fits(dimension)
            && self.steps() <= self.sweeps.min(settings.total_steps())
    }

    pub fn steps(&self) -> u64 {
        self.trace.len() as u64
    }

    /// How many of the steps have been at the final parameters.
    pub fn measured(&self, settings: &VmcSettings) -> u64 {
        self.steps().saturating_sub(settings.steps)
    }

    fn phase(&self, settings: &VmcSettings) -> VmcPhase {
        if self.steps() < settings.steps { VmcPhase::Optimise } else { VmcPhase::Measure }
    }

    fn next_sweep(&self, settings: &VmcSettings) -> Sweep<'_> {
        let phase = self.phase(settings);
        let burns = u64::from(settings.steps > 0) + u64::from(phase == VmcPhase::Measure);
        let quantity = match phase {
            _ if self.sweeps - self.steps() < burns * settings.burn_in => None,
            VmcPhase::Optimise => Some(Quantity::Derivatives),
            VmcPhase::Measure => Some(Quantity::Observables),
        };
        let (seed, moves, width) = (settings.seed, settings.moves, self.proposal_width);
        Sweep { parameters: &self.parameters, seed, number: self.sweeps, moves, width, quantity }
    }

    /// Audits the wavefunction if the next sweep is the first step of a phase, or resumes a
    /// measurement, which an earlier release may have begun. It changes no walker.
    pub fn check_wavefunction(
        &self,
        ensemble: &Ensemble,
        settings: &VmcSettings,
        is_resuming: bool,
    ) -> Result<()> {
        let sweep = self.next_sweep(settings);
        let tolerance = match (sweep.quantity, self.steps()) {
            (Some(Quantity::Derivatives), 0) => PROVISIONAL,
            (Some(Quantity::Observables), steps) if steps == settings.steps => STRICT,
            // A resumed run has other walkers, which must not refuse a wavefunction that narrowly
            // passed.
            (Some(Quantity::Observables), _) if is_resuming => 10.0 * STRICT,
            _ => return Ok(()),
        };
        let first = ensemble.blocks().find(|block| block.walkers.start == 0);
        ensemble.agree(first.map_or(Ok(()), |walkers| {
            let target = ensemble.wavefunction.audit_target()?;
            audit(target, walkers, sweep, tolerance, ensemble.kernels)
        }))
    }

    /// Looks for a well that no walker is in. Only the process with the `records` of all calls this.
    pub fn unvisited(
        &self,
        ensemble: &Ensemble,
        settings: &VmcSettings,
        records: &[f64],
    ) -> Result<Option<UnvisitedMode>> {
        let (wavefunction, records) =
            (ensemble.wavefunction, records.chunks(records.len() / settings.walkers));
        let walkers: Vec<_> = records.map(|record| &record[..wavefunction.coordinates()]).collect();
        let target = wavefunction.audit_target()?;
        unvisited(target, &walkers, self.next_sweep(settings), ensemble.kernels)
    }

    /// Takes one sweep, and gives its row unless it was burn-in.
    pub fn advance(
        &mut self,
        ensemble: &mut Ensemble,
        settings: &VmcSettings,
    ) -> Result<Option<TraceRow>> {
        let (phase, sweep) = (self.phase(settings), self.next_sweep(settings));
        let Sweep { moves, width, quantity, .. } = sweep;
        let Swept { counts, mut energies, force } = self.sweep(ensemble, sweep, settings.clip)?;
        let MoveCounts { accepted, rejected, reverted } = counts;
        self.sweeps += 1;
        let acceptance = accepted as f64 / (settings.walkers as f64 * f64::from(moves));
        // Adapting the width while measuring would bias the estimates.
        if quantity != Some(Quantity::Observables) {
            self.proposal_width = adapted_width(width, acceptance);
        }
        if quantity.is_none() {
            return Ok(None);
        }

        energies.retain(|energy| !energy.is_nan());
        if 2 * energies.len() <= settings.walkers {
            return Err(self.undefined(ensemble));
        }
        let (energy, variance) = moments(&energies);
        match phase {
            VmcPhase::Optimise => {
                let gradient = match force {
                    Some(force) => EnergyGradient::of_force(ensemble, energies.len(), force),
                    None => EnergyGradient::new(ensemble, energies, settings.clip),
                };
                self.optimise(gradient, settings)
            }
            VmcPhase::Measure => {
                self.reverted += reverted;
                ensemble.each_block(accumulate);
            }
        }
        let step =
            TraceRow { phase, energy, variance, acceptance, width, rejected: rejected + reverted };
        self.trace.push(step);
        Ok(Some(step))
    }

    /// Sums the force in place of keeping each walker's derivatives, where that is faster.
    fn sweep(&self, ensemble: &mut Ensemble, mut sweep: Sweep, clip: Option<f64>) -> Result<Swept> {
        if sweep.quantity == Some(Quantity::Derivatives)
            && self.optimiser.needs_only_the_force()
            && self.parameters.len() >= force::FEWEST_TO_SUM
            && ensemble.wavefunction.is_on_cpu()
        {
            let (counts, energies) =
                ensemble.sweep(&Sweep { quantity: Some(Quantity::Energy), ..sweep })?;
            let force = force::summed(ensemble, &self.parameters, &energies, clip)?;
            if force.is_some() {
                return Ok(Swept { counts, energies, force });
            }
            sweep.moves = 0;
        }
        let (counts, energies) = ensemble.sweep(&sweep)?;
        Ok(Swept { counts, energies, force: None })
    }

    fn optimise(&mut self, gradient: EnergyGradient, settings: &VmcSettings) {
        let (step, averaged) = (self.steps(), settings.steps.div_ceil(AVERAGED));
        self.optimiser.update(&mut self.parameters, gradient, settings, step);
        if step >= settings.steps - averaged {
            self.parameter_sum
                .iter_mut()
                .zip(&self.parameters)
                .for_each(|(total, at)| *total += at);
        }
        if step + 1 == settings.steps {
            self.parameters =
                self.parameter_sum.iter().map(|total| total / averaged as f64).collect();
        }
    }

    /// Points at the first walker that does not count.
    fn undefined(&self, ensemble: &Ensemble) -> WalkerFailure {
        let site = ensemble.blocks().find_map(|block| {
            let lane = block.energies().iter().position(|energy| energy.is_nan())?;
            let position = block.site(&self.parameters, lane);
            Some(WalkerFailure { cause: FailureCause::Undefined, position })
        });
        ensemble.agree(site.map_or(Ok(()), Err)).expect_err("some process holds such a walker")
    }
}

/// The mean, and the mean square about it.
pub fn moments(values: &[f64]) -> (f64, f64) {
    let mean = crate::statistics::mean(values);
    let squares =
        crate::statistics::sum_pairs(values, values, |value, _| (value - mean) * (value - mean));
    (mean, squares / values.len() as f64)
}

fn accumulate(block: &mut WalkerBlock) {
    let counted = block.counted();
    block.results[0] = block.results[0].map(|energy| if energy.is_nan() { 0.0 } else { energy });
    for (sums, values) in block.sums.iter_mut().zip([&counted].into_iter().chain(&block.results)) {
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }
}
