//! A run from end to end: taking the folder, sampling between checkpoints, finishing.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use forge_inference::density::{Density, Fault};
use forge_inference::nuts::ChainState;
use forge_inference::statistics::Totals;

use super::chain_file::ChainFile;
use super::checkpoint::{Checkpoint, Resumable, Sealed};
use super::columns;
use super::crews::{self, Member};
use super::draws::{Draws, MAX_NUMBERS_IN_MEMORY};
use super::folder::{
    self, CHECKPOINT, CONVERGENCE, Durability, Folder, MANIFEST, SHARD_REPORT, SUMMARY,
};
use super::job::{Device, Job, Plan, impatience};
use super::resume::{Resumption, Start};
use super::summarise::{Subject, summarise};
use super::{
    Error, Event, Manifest, Options, Outcome, Progress, Provenance, Recipe, Settings, Stop,
    schedule, unkept,
};

/// A run that finishes sooner is cheaper to repeat than to wait for the disk.
const WORTH_SYNCING: Duration = Duration::from_secs(5);

/// Samples `target` into the folder `options.out`. A refusal or a failed start changes nothing there.
pub fn sample(
    target: &dyn Density,
    settings: &Settings,
    provenance: &Provenance,
    options: &Options,
    observe: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    let outcome = match conduct(target, settings, provenance, options, observe) {
        Err(Error::Interrupted) => {
            Ok(Outcome::Stopped { reason: Stop::EarlyInterrupt, iteration: 0 })
        }
        outcome => outcome,
    };
    options.crews.inspect(|&crews| crews::dismiss(crews, &outcome));
    outcome
}

fn conduct(
    target: &dyn Density,
    settings: &Settings,
    provenance: &Provenance,
    options: &Options,
    observe: &mut dyn FnMut(Event),
) -> Result<Outcome, Error> {
    if let Some(fault) = settings.fault() {
        return Err(Error::Settings(fault));
    }
    let columns = columns::columns(target.variables(), &settings.keep)?;
    let goal = settings.iterations().min(options.stop_after.unwrap_or(u64::MAX));
    let plan = Plan { target, settings, columns, goal };
    let mut run = Run {
        folder: Folder::lock(options.out)?,
        manifest: Manifest::new((target.dimension(), target.variables()), settings, provenance),
        options,
        workers: match options.crews {
            Some(crews) => Workers::Crews(Member::new(crews, (options.devices, options.interrupt))),
            None => Workers::Here(Device::several(&plan, options.devices)),
        },
        plan,
        jobs: Vec::new(),
        started: Instant::now(),
        earlier_seconds: 0.0,
        synced: false,
    };
    match run.folder.survey::<_, forge_inference::vmc::VmcSettings, _>(&run.manifest, options)? {
        Start::From(how, checkpoint) if how.is_idle() => return run.review(&checkpoint, observe),
        Start::From(how, checkpoint) => run.resume(checkpoint, &how, observe)?,
        Start::Afresh(old) => run.begin(&old, provenance, observe)?,
    }
    let report = options.report.following(options.out);
    run.folder.write_json(SHARD_REPORT, &report, Durability::Cached)?;
    run.sample(observe).inspect_err(|error| run.give_way(error))
}

enum Workers<'a> {
    Here(Vec<Device<'a>>),
    Crews(Member<'a>),
}

struct Run<'a> {
    folder: Folder,
    manifest: Manifest,
    plan: Plan<'a>,
    options: &'a Options<'a>,
    workers: Workers<'a>,
    jobs: Vec<Job>,
    started: Instant,
    /// Spent by the processes that came before this one.
    earlier_seconds: f64,
    /// Whether the folder has a checkpoint that a power cut must not lose.
    synced: bool,
}

impl Run<'_> {
    fn hand_out(&mut self) -> Result<(), Error> {
        match &mut self.workers {
            Workers::Here(_) => Ok(()),
            Workers::Crews(member) => member.hand_out(&mut self.jobs, &self.plan),
        }
    }

    fn begin(
        &mut self,
        old: &[String],
        provenance: &Provenance,
        observe: &mut dyn FnMut(Event),
    ) -> Result<(), Error> {
        let Plan { target, settings, columns, .. } = &self.plan;
        let numbers = settings.rows().saturating_mul((settings.chains * self.plan.width()) as u64);
        let (header, gives_up) = (columns::header(columns), impatience(self.options.interrupt));
        for index in 0..settings.chains {
            let preamble = format!(
                "# forge_version = {}\n# id = {}\n# seed = {}\n# num_warmup = {}\n# save_warmup = 0\n# thin = {}\n{header}\n",
                provenance.platform.forge_version,
                index + 1,
                settings.tuning.seed,
                settings.tuning.warmup,
                settings.thin,
            );
            let file = ChainFile::new(self.folder.path().join(folder::chain_file(index)), preamble);
            let state = ChainState::new(settings.tuning, index, target.dimension());
            let mut job = Job::new(index, state, Totals::default(), file);
            if let Workers::Here(devices) = &mut self.workers {
                job.start(&self.plan, &mut devices[0], &gives_up)?;
                if numbers <= MAX_NUMBERS_IN_MEMORY as u64 {
                    job.keep_draws(&self.plan);
                }
            }
            self.jobs.push(job);
        }
        self.hand_out()?;
        let notify = &mut |notice: &_| observe(Event::Notice(notice));
        self.folder.start_afresh(&self.manifest, old, &provenance.sources, notify)?;
        self.jobs.iter_mut().try_for_each(|job| job.file.prepare())
    }

    /// Tells where a run with nothing to do stands, and writes nothing.
    fn review(
        &self,
        checkpoint: &Checkpoint,
        observe: &mut dyn FnMut(Event),
    ) -> Result<Outcome, Error> {
        let iteration = *checkpoint.progress().start();
        observe(Event::Resumed { iteration });
        if iteration < self.plan.settings.iterations() {
            return Ok(Outcome::Stopped { reason: Stop::StopAfter, iteration });
        }
        observe(Event::Summarising);
        let unkept = unkept::read(self.folder.path().join(CONVERGENCE), &self.manifest)?;
        let subject = Subject::of(&self.manifest, Some(checkpoint), &unkept);
        let draws = Draws::in_folder(self.folder.path());
        summarise(subject, draws, self.options.devices).map(Outcome::Finished)
    }

    fn resume(
        &mut self,
        checkpoint: Checkpoint,
        how: &Resumption<Settings>,
        observe: &mut dyn FnMut(Event),
    ) -> Result<(), Error> {
        for (index, saved) in checkpoint.chains.into_iter().enumerate() {
            let file =
                ChainFile::verify(self.folder.path().join(folder::chain_file(index)), saved.file)?;
            self.jobs.push(Job::new(index, saved.state, saved.totals, file));
        }
        let batches = unkept::read(self.folder.path().join(how.convergence()), &self.manifest)?;
        self.jobs.iter_mut().zip(batches).for_each(|(job, batches)| job.unkept = batches);
        self.hand_out()?;
        (self.earlier_seconds, self.started) = (checkpoint.sampling_seconds, Instant::now());
        self.folder.go_on(&mut self.manifest, how, &mut |notice| observe(Event::Notice(notice)))?;
        observe(Event::Resumed { iteration: self.slowest() });
        self.synced = true;
        self.jobs.iter_mut().try_for_each(|job| job.file.prepare())
    }

    fn sample(&mut self, observe: &mut dyn FnMut(Event)) -> Result<Outcome, Error> {
        let options = self.options;
        let outside_stop = || {
            let late = options.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            let interrupted = options.interrupt.load(Ordering::Relaxed);
            interrupted.then_some(Stop::Interrupt).or(late.then_some(Stop::Deadline))
        };
        loop {
            let round = Instant::now();
            let should_pause = |progress: &[Progress]| {
                observe(Event::Progress(progress));
                outside_stop().is_some() || round.elapsed() >= options.checkpoint_every
            };
            match &mut self.workers {
                Workers::Here(devices) => {
                    schedule::run(&mut self.jobs, &self.plan, devices, should_pause)?;
                }
                Workers::Crews(member) => {
                    let due = [round.checked_add(options.checkpoint_every), options.deadline];
                    let latest = due.into_iter().flatten().min();
                    member.lead(&mut self.jobs, &self.plan, latest, should_pause)?;
                }
            }
            let iteration = self.slowest();
            if iteration >= self.plan.settings.iterations() {
                return self.finish(observe);
            }
            match options.hand_over.filter(|_| iteration >= self.plan.goal) {
                Some(hand_over) => {
                    self.save_unkept(Durability::Synced)?;
                    hand_over.set(Some(self.checkpoint().encode()));
                }
                None => drop(self.save(Durability::Synced)?),
            }
            if let Some(reason) =
                (iteration >= self.plan.goal).then_some(Stop::StopAfter).or_else(outside_stop)
            {
                return Ok(Outcome::Stopped { reason, iteration });
            }
        }
    }

    fn finish(&mut self, observe: &mut dyn FnMut(Event)) -> Result<Outcome, Error> {
        let worth_syncing = self.synced || self.started.elapsed() >= WORTH_SYNCING;
        let durability = if worth_syncing { Durability::Synced } else { Durability::Cached };
        let checkpoint = self.save(durability)?;
        self.folder.end_extension()?;
        observe(Event::Summarising);
        let draws = match self.jobs.iter_mut().map(|job| job.kept.take()).collect() {
            Some(blocks) => Draws::Memory(blocks),
            None => Draws::in_folder(self.folder.path()),
        };
        let notify = &mut |notice: &_| observe(Event::Notice(notice));
        super::zarr::write(&self.folder, &self.manifest, &draws, durability, notify)?;
        let subject =
            Subject::of(&self.manifest, Some(&checkpoint), self.jobs.iter().map(|job| &job.unkept));
        let summary = summarise(subject, draws, self.options.devices)?;
        self.folder.write_json(SUMMARY, &summary, durability)?;
        Ok(Outcome::Finished(summary))
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            fingerprint: self.manifest.fingerprint(),
            sampling_seconds: self.earlier_seconds + self.started.elapsed().as_secs_f64(),
            chains: self.jobs.iter().map(Job::save).collect(),
        }
    }

    fn save_unkept(&self, durability: Durability) -> Result<(), Error> {
        let chains = self.jobs.iter().map(|job| &job.unkept);
        unkept::write(&self.folder, &self.manifest, chains, durability)
    }

    /// The draws reach the disk before the checkpoint that counts them.
    fn save(&mut self, durability: Durability) -> Result<Checkpoint, Error> {
        let checkpoint = self.checkpoint();
        if durability == Durability::Synced {
            self.jobs.iter().try_for_each(|job| job.file.sync())?;
            if !std::mem::replace(&mut self.synced, true) {
                self.folder.sync_beginning(&self.manifest)?;
            }
        }
        self.save_unkept(durability)?;
        self.folder.write(CHECKPOINT, &checkpoint.encode(), durability)?;
        Ok(checkpoint)
    }

    /// A model that fails would fail again on resuming, so its run must not block a corrected one.
    /// Draws that were made stay until then, and a resumed run stays for good.
    fn give_way(&mut self, error: &Error) {
        let is_models_fault =
            matches!(error, Error::Improper { .. } | Error::Fault { fault: Fault::Check, .. });
        if !is_models_fault || self.earlier_seconds > 0.0 {
            return;
        }
        self.manifest.failure = Some(error.to_string());
        // The model's error is the one to report, whatever happens here.
        let _ = if self.jobs.iter().any(|job| job.totals.transitions > 1) {
            self.folder.write_json(MANIFEST, &self.manifest, Durability::Cached)
        } else {
            self.folder.discard(&self.manifest)
        };
    }

    fn slowest(&self) -> u64 {
        self.jobs.iter().map(Job::iteration).min().unwrap_or(0)
    }
}
