//! Variational Monte Carlo as a [`Method`]. Every process takes each step, and the one stream is the
//! trace.

use forge_runtime::cluster::{self, OwnedRange, World};
use serde::{Deserialize, Serialize};

use super::settings::{SavedWalkers, Snapshot};
use super::{
    Ensemble, TraceRow, VmcPhase, VmcSettings, VmcState, WalkerFailure, WalkerPlacement,
    Wavefunction,
};
use crate::method::{Failure, Method, Progress, Record, Settings as _};

/// Walkers are copied after this many measuring steps, and at each power of two after it. Fewer would
/// say more of the autocorrelation than of the start.
const FIRST_SNAPSHOT: u64 = 16;

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum VmcFailure {
    #[error(transparent)]
    Walker(#[from] WalkerFailure),
    #[error("the checkpoint is damaged: its walkers are not of the model's size")]
    WrongSize,
    #[error("forge has a bug: the processes do not hold every walker exactly once")]
    Misplaced,
}

impl Failure for VmcFailure {
    fn is_due_to_model(&self) -> bool {
        matches!(self, VmcFailure::Walker(failure) if failure.is_due_to_model())
    }
}

pub struct Vmc<'a> {
    settings: &'a VmcSettings,
    world: &'a dyn World,
    ensemble: Ensemble<'a>,
    /// Absent until the start.
    state: Option<VmcState>,
    /// The steps that had been taken at the start.
    first_step: u64,
    /// Absent during burn-in.
    last_row: Option<TraceRow>,
    snapshots: Vec<Snapshot>,
    on_audit: &'a dyn Fn(&[OwnedRange]),
}

impl<'a> Vmc<'a> {
    /// The start verifies that each walker is on exactly one process, and then calls `on_audit`.
    pub fn new(
        wavefunction: &'a dyn Wavefunction,
        settings: &'a VmcSettings,
        placement: WalkerPlacement<'a>,
        on_audit: &'a dyn Fn(&[OwnedRange]),
    ) -> Result<Vmc<'a>, VmcFailure> {
        Ok(Vmc {
            settings,
            world: placement.world,
            ensemble: Ensemble::new(wavefunction, settings.walkers, placement)?,
            state: None,
            first_step: 0,
            last_row: None,
            snapshots: Vec::new(),
            on_audit,
        })
    }

    fn steps(&self) -> u64 {
        self.state.as_ref().map_or(0, VmcState::steps)
    }

    fn sweep(&mut self, record: &Record) -> Result<(), WalkerFailure> {
        let (state, settings) = (self.state.as_mut().expect("it has started"), self.settings);
        state.check_wavefunction(&self.ensemble, settings, state.steps() == self.first_step)?;
        self.last_row = state.advance(&mut self.ensemble, settings)?;
        if let Some(row) = self.last_row.filter(|_| self.world.rank() == 0) {
            record(0, &row.words(state.steps()));
        }
        // At powers of two, an extended run has the same snapshots as an unbroken run.
        let measured = state.measured(settings);
        if measured.is_power_of_two() && measured >= FIRST_SNAPSHOT {
            self.snapshots.retain(|earlier| earlier.measured == measured / 2);
            self.snapshots.push(Snapshot { measured, records: self.ensemble.records() });
        }
        Ok(())
    }
}

impl Method for Vmc<'_> {
    type Settings = VmcSettings;
    type Failure = VmcFailure;
    /// The wavefunction is audited after burn-in.
    const START_TESTS_MODEL: bool = false;

    fn settings(&self) -> &VmcSettings {
        self.settings
    }

    fn start(
        &mut self,
        saved: Option<SavedWalkers>,
        _: &dyn Fn() -> bool,
    ) -> Result<bool, VmcFailure> {
        let (ensemble, mut checksum) = (&mut self.ensemble, None);
        self.state = Some(match saved {
            Some(saved) if saved.coordinates != ensemble.wavefunction.coordinates() => {
                return Err(VmcFailure::WrongSize);
            }
            Some(SavedWalkers { shared: state, records, snapshots, .. }) => {
                ensemble.restore(&records);
                (checksum, self.snapshots) = (Some(ensemble.checksum(0, &records)), snapshots);
                state
            }
            None => VmcState::new(ensemble, self.settings)?,
        });
        let held =
            cluster::check_ownership(self.world, self.world.size(), &[ensemble.owned_range()]).ok();
        let held = held.filter(|held| checksum.is_none_or(|saved| saved == held[0].checksum));
        (self.on_audit)(&held.ok_or(VmcFailure::Misplaced)?);
        self.first_step = self.steps();
        Ok(true)
    }

    fn advance(
        &mut self,
        goal: u64,
        record: &Record,
        should_pause: &mut dyn FnMut(&[Progress]) -> bool,
    ) -> Result<(), VmcFailure> {
        while self.steps() < goal {
            self.sweep(record)?;
            if self.world.all_gather_word(should_pause(&self.progress()).into()).contains(&1) {
                break;
            }
        }
        Ok(())
    }

    fn progress(&self) -> Vec<Progress> {
        let status = self.last_row.map_or("burning in".into(), |row| {
            let TraceRow { phase, energy, variance, acceptance, .. } = row;
            let phase = if phase == VmcPhase::Optimise { "optimising" } else { "measuring" };
            format!(
                "{phase}: energy {energy:.5}, variance {variance:.2e}, acceptance {acceptance:.2}"
            )
            .into()
        });
        vec![Progress { steps: self.steps(), status, ..Progress::default() }]
    }

    fn save(&mut self) -> Result<Option<SavedWalkers>, VmcFailure> {
        let (records, wavefunction) = (self.ensemble.records(), self.ensemble.wavefunction);
        let Some(state) = self.state.clone().filter(|_| self.world.rank() == 0) else {
            return Ok(None);
        };
        let unvisited = match state.steps() < self.settings.total_steps() {
            true => None,
            false => state.unvisited(&self.ensemble, self.settings, &records)?,
        };
        Ok(Some(SavedWalkers {
            declared: wavefunction.declared(&state.parameters).map_err(WalkerFailure::from)?,
            shared: state,
            coordinates: wavefunction.coordinates(),
            records,
            snapshots: self.snapshots.clone(),
            unvisited,
        }))
    }
}
