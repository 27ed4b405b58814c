//! A walker run from end to end. Every process takes each step, and process 0 keeps the folder.

use std::sync::atomic::Ordering;
use std::time::Instant;

use forge_inference::vmc::{
    Ensemble, VmcSettings, VmcState, WalkerFailure, WalkerPlacement, Wavefunction,
};
use forge_runtime::cluster::{self, OwnedRange, World};

use super::trace::Trace;
use super::{Checkpoint, Event, Outcome, PARAMETERS, Report, Snapshots};
use crate::run::checkpoint::Sealed;
use crate::run::folder::{CHECKPOINT, CONVERGENCE, Durability, Folder, SHARD_REPORT, SUMMARY};
use crate::run::manifest::Recipe;
use crate::run::resume::Start;
use crate::run::{Error, Manifest, Options, Provenance, Stop};

/// Optimises and measures into the folder `options.out`. A refusal or a failed start changes nothing
/// there. Only process 0 gets an error of the folder's; the others get `Elsewhere`.
pub fn walk(
    wavefunction: &dyn Wavefunction,
    (settings, provenance): (&VmcSettings, &Provenance),
    (options, layout): (&Options, WalkerPlacement),
    observe: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    if let Some(fault) = settings.fault() {
        return Err(Error::Settings(fault));
    }
    let world = layout.world;
    let manifest =
        Manifest::new((wavefunction.dimension(), wavefunction.variables()), settings, provenance);
    let mut keeper = None;
    let saved = from_first(world, || {
        let (opened, saved) = Keeper::open(manifest, options)?;
        keeper = Some(opened);
        Ok(saved)
    })?;
    let mut ensemble = Ensemble::new(wavefunction, settings.walkers, layout)?;
    let (state, earlier_seconds, checksum) = match saved {
        Some(saved) if saved.coordinates != wavefunction.coordinates() => {
            let reason = "its walkers are not of the model's size";
            return Err(Error::damaged(&options.out.join(CHECKPOINT), reason));
        }
        Some(Checkpoint { state, records, seconds, .. }) => {
            ensemble.restore(&records);
            observe(Event::Resumed { steps: state.steps() });
            (state, seconds, Some(ensemble.checksum(0, &records)))
        }
        None => (VmcState::new(&mut ensemble, settings)?, 0.0, None),
    };
    let is_intact = |held: &Vec<OwnedRange>| checksum.is_none_or(|saved| saved == held[0].checksum);
    let held = cluster::check_ownership(world, world.size(), &[ensemble.owned_range()])
        .ok()
        .filter(is_intact);
    observe(Event::Held(&held.ok_or(Error::Misplaced)?));
    let started = Instant::now();
    let mut run = Run {
        wavefunction,
        settings,
        provenance,
        options,
        world,
        keeper,
        ensemble,
        state,
        started,
        earlier_seconds,
    };
    run.go(observe).inspect_err(|error| run.give_way(error))
}

/// What process 0 comes up with, for all.
fn from_first<T: serde::Serialize + serde::de::DeserializeOwned>(
    world: &dyn World,
    work: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let (value, error) = match (world.rank() == 0).then(work) {
        Some(Ok(value)) => (Some(value), None),
        outcome => (None, outcome.and_then(Result::err)),
    };
    world.broadcast_value(value).ok_or(error.unwrap_or(Error::Elsewhere))
}

/// Process 0's hold on the folder.
struct Keeper {
    folder: Folder,
    manifest: Manifest<VmcSettings>,
    start: Start<VmcSettings, ()>,
    /// Absent until the first row or checkpoint, so that a model which fails at once leaves nothing.
    trace: Option<Trace>,
    snapshots: Snapshots,
}

impl Keeper {
    fn open(
        manifest: Manifest<VmcSettings>,
        options: &Options,
    ) -> Result<(Keeper, Option<Checkpoint>), Error> {
        let folder = Folder::lock(options.out)?;
        let (start, saved) =
            match folder.survey::<_, crate::run::Settings, _>(&manifest, options)? {
                Start::From(how, checkpoint) => (Start::From(how, ()), Some(checkpoint)),
                Start::Afresh(old) => (Start::Afresh(old), None),
            };
        let snapshots = match &start {
            Start::From(how, ()) => Snapshots::of(options.out.join(how.convergence()), &manifest)?,
            Start::Afresh(_) => Snapshots::new(&manifest),
        };
        Ok((Keeper { folder, manifest, start, trace: None, snapshots }, saved))
    }

    /// Makes the folder this run's, unless it is already.
    fn take_over(
        &mut self,
        state: &VmcState,
        provenance: &Provenance,
        options: &Options,
        observe: &mut dyn FnMut(Event),
    ) -> Result<&mut Trace, Error> {
        if let Some(trace) = self.trace.take() {
            return Ok(self.trace.insert(trace));
        }
        let notify = &mut |notice: &_| observe(Event::Notice(notice));
        match &self.start {
            Start::From(how, ()) => self.folder.go_on(&mut self.manifest, how, notify)?,
            Start::Afresh(old) => {
                self.folder.start_afresh(&self.manifest, old, &provenance.sources, notify)?;
            }
        }
        let report = options.report.following(options.out);
        self.folder.write_json(SHARD_REPORT, &report, Durability::Cached)?;
        Ok(self.trace.insert(Trace::create(&self.folder, &self.manifest, &state.trace)?))
    }
}

/// What any process may ask of all, the most pressing last.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    GoOn,
    Save,
    Deadline,
    Interrupt,
    Fail,
}

struct Run<'a> {
    wavefunction: &'a dyn Wavefunction,
    settings: &'a VmcSettings,
    provenance: &'a Provenance,
    options: &'a Options<'a>,
    world: &'a dyn World,
    keeper: Option<Keeper>,
    ensemble: Ensemble<'a>,
    state: VmcState,
    started: Instant,
    /// Spent by the processes that came before this one.
    earlier_seconds: f64,
}

impl Run<'_> {
    fn go(&mut self, observe: &mut dyn FnMut(Event)) -> Result<Outcome, Error> {
        let all = self.settings.all_steps();
        let goal = all.min(self.options.stop_after.unwrap_or(u64::MAX));
        let (mut last_saved, mut reason) = (Instant::now(), Stop::StopAfter);
        let first = self.state.steps();
        while self.state.steps() < goal {
            self.state.check_wavefunction(
                &self.ensemble,
                self.settings,
                self.state.steps() == first,
            )?;
            let row = self.state.advance(&mut self.ensemble, self.settings)?;
            self.take_any_snapshot();
            observe(Event::Progress { steps: self.state.steps(), row });
            let written = match (&mut self.keeper, row) {
                (Some(Keeper { trace: Some(trace), .. }), Some(row)) => trace.append(&row),
                (Some(keeper), Some(_)) => {
                    keeper.take_over(&self.state, self.provenance, self.options, observe).map(drop)
                }
                _ => Ok(()),
            };
            match self.confer(written.is_err(), last_saved) {
                Call::GoOn => continue,
                Call::Fail => return written.and(Err(Error::Elsewhere)),
                Call::Save => {
                    self.save(false, observe)?;
                    last_saved = Instant::now();
                    continue;
                }
                Call::Deadline => reason = Stop::Deadline,
                Call::Interrupt => reason = Stop::Interrupt,
            }
            break;
        }
        let steps = self.state.steps();
        let report = self.save(reason == Stop::StopAfter && steps < all, observe)?;
        Ok(if steps < all { Outcome::Stopped { reason, steps } } else { Outcome::Finished(report) })
    }

    fn take_any_snapshot(&mut self) {
        let measured = self.state.measured(self.settings);
        if Snapshots::is_due(measured) {
            let records = self.ensemble.records();
            if let Some(keeper) = &mut self.keeper {
                keeper.snapshots.take(measured, records);
            }
        }
    }

    fn confer(&self, has_failed: bool, last_saved: Instant) -> Call {
        let Options { deadline, checkpoint_every, interrupt, .. } = *self.options;
        let calls = [
            (Call::GoOn, true),
            (Call::Save, last_saved.elapsed() >= checkpoint_every),
            (Call::Deadline, deadline.is_some_and(|deadline| Instant::now() >= deadline)),
            (Call::Interrupt, interrupt.load(Ordering::Relaxed)),
            (Call::Fail, has_failed),
        ];
        let mine = calls.iter().rposition(|&(_, is_due)| is_due).unwrap_or(0);
        let all = self.world.all_gather_word(mine as u64);
        calls[all.into_iter().fold(0, u64::max) as usize].0
    }

    /// Writes a checkpoint and, if the run has finished, its results, which it gives to process 0.
    fn save(
        &mut self,
        may_hand_over: bool,
        observe: &mut dyn FnMut(Event),
    ) -> Result<Option<Box<Report>>, Error> {
        let (records, mut finished) = (self.ensemble.records(), None);
        from_first(self.world, || {
            let keeper = self.keeper.as_mut().expect("process 0 has the folder");
            let parameters = &self.state.parameters;
            let checkpoint = Checkpoint {
                fingerprint: keeper.manifest.fingerprint(),
                seconds: self.earlier_seconds + self.started.elapsed().as_secs_f64(),
                declared: self.wavefunction.declared(parameters).map_err(WalkerFailure::of)?,
                state: self.state.clone(),
                coordinates: self.wavefunction.coordinates(),
                records,
            };
            if matches!(&keeper.start, Start::From(how, ()) if how.is_idle()) {
                let checkpoint = Checkpoint { seconds: self.earlier_seconds, ..checkpoint };
                let report = Report::new(&keeper.manifest, &checkpoint, &keeper.snapshots);
                finished = Some(Box::new(report));
                return Ok(());
            }
            keeper.take_over(&self.state, self.provenance, self.options, observe)?.sync()?;
            let Keeper { folder, manifest, snapshots, .. } = keeper;
            let had_any = !snapshots.is_empty();
            snapshots.unvisited = match self.state.steps() < self.settings.all_steps() {
                true => None,
                false => {
                    self.state.unvisited(&self.ensemble, self.settings, &checkpoint.records)?
                }
            };
            if had_any || !snapshots.is_empty() {
                folder.write(CONVERGENCE, &snapshots.encode(), Durability::Synced)?;
            }
            if let Some(cell) = self.options.hand_over.filter(|_| may_hand_over) {
                cell.set(Some(checkpoint.encode()));
                return Ok(());
            }
            folder.sync_beginning(manifest)?;
            folder.write(CHECKPOINT, &checkpoint.encode(), Durability::Synced)?;
            let report = Report::new(manifest, &checkpoint, snapshots);
            folder.write_json(PARAMETERS, &report.parameters_json(), Durability::Synced)?;
            if report.is_finished() {
                folder.end_extension()?;
                folder.write_json(SUMMARY, &report.json(), Durability::Synced)?;
                finished = Some(Box::new(report));
            }
            Ok(())
        })?;
        Ok(finished)
    }

    /// A model that fails would fail again on resuming, so its run must not block a corrected one.
    fn give_way(&mut self, error: &Error) {
        let Some(Keeper { folder, manifest, trace: Some(_), .. }) = &mut self.keeper else {
            return;
        };
        if matches!(error, Error::Walkers(breakdown) if breakdown.is_due_to_model())
            && self.earlier_seconds == 0.0
        {
            manifest.failure = Some(error.to_string());
            // The model's error is the one to report, whatever happens here.
            let _ = folder.write_json(crate::run::folder::MANIFEST, manifest, Durability::Cached);
        }
    }
}
