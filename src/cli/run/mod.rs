//! `forge run`: sampling into a folder, with progress, signals and a summary.

mod args;
mod follower;
mod prior;
mod progress;
mod walkers;

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use forge_runtime::run::{
    self, DataFiles, Ending, Error, Event, Manifest, Options, Outcome, Platform, Provenance,
    Recipe, Settings, Source, Stop,
};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};

use super::cluster::Cluster;
use super::failure::{Failure, STOPPED};
use super::layout::warn_of_idle;
use super::session::Session;
use super::text::shell_words;
use super::voice::note;
use super::{executable, summary};
use crate::compile::{self, Purpose};
use crate::data::load_point;
use crate::posterior::{Joined, Posterior};
pub use args::{RunArgs, random_seed};
use progress::Bars;

pub fn run(args: &RunArgs) -> Result<ExitCode, Failure> {
    // A scheduler's warning may come during a long load, which Ctrl-C should still end at once.
    signal_hook::flag::register(SIGUSR1, Arc::clone(&INTERRUPT))?;
    match &args.elastic {
        Some(course) => follower::follow(course, args, run_on),
        None => {
            args.cluster.join(&args.given, args.out.as_deref(), |cluster| run_on(cluster, args))
        }
    }
}

fn run_on(cluster: &Cluster, args: &RunArgs) -> Result<ExitCode, Failure> {
    let deadline = args.time_limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut session = Session::open(&args.model.path, compile::Options::new(Purpose::Sample))?;
    if args.prior && session.model.variational.is_none() {
        prior::leave_out_likelihood(&mut session)?;
    }
    cluster.agree_on_model(&session)?;
    args.walk.demand_kind(&session, args.of_sampler());
    if session.model.variational.is_some() {
        return walkers::run(cluster, args, &session, deadline);
    }
    let kernels = cluster.kernels()?;
    let mut request = args.layout.request(&session)?;
    let settings = cluster.decide(|| Ok(args.settings(recorded_settings(args)?)))?;
    let seat = request.seat(cluster, (&session, &args.model.data, kernels), settings.chains)?;
    let mut posterior = seat.posterior(&session)?;
    let room = posterior.joined.demand_room(&settings, cluster.world.size());
    room.map_err(|error| session.fail(&[error]))?;
    if deadline.is_none() && args.stop_after.is_none() {
        posterior.joined.demand_modest_output(&settings).map_err(|error| session.fail(&[error]))?;
    }
    let mut provenance = begin(cluster, args, &session, &mut posterior.joined)?;
    let layout = request.apply(&session, &mut posterior, settings.chains)?;
    provenance.platform.backend.clone_from(&layout.report.backend);
    note(layout.describe(settings.chains));
    let interrupt = watch_signals()?;
    let crews = seat.crews(&layout);
    let idle = cluster.world.size().saturating_sub(settings.chains * crews.size);
    warn_of_idle(idle, "more --chains, or --shard on");
    if let Some(stage) = cluster.stage {
        stage.begin(&stage.verify(crews.size, &posterior.holdings())?);
    }
    if cluster.world.rank() != 0 {
        return match run::assist(&posterior, &settings, crews, (layout.mesh.groups(), &interrupt)) {
            Ok(Ending::Finished) => Ok(ExitCode::SUCCESS),
            Ok(Ending::Stopped { .. }) => Ok(ExitCode::from(STOPPED)),
            Ok(Ending::Failed) => Err(Failure::Reported),
            // Explaining may take every process's rows.
            Err(error) => Err(explain(&error, &session, &posterior)),
        };
    }
    let out = folder_for(args)?;
    let options = Options {
        out: &out,
        if_exists: args.if_exists(),
        devices: layout.mesh.groups(),
        report: &layout.report,
        checkpoint_every: args.checkpoint_every,
        deadline,
        stop_after: args.stop_after,
        interrupt: &interrupt,
        crews: (cluster.world.size() > 1).then_some(crews),
        hand_over: cluster.stage.and_then(|stage| stage.hand_over),
    };
    let outcome =
        run::sample(&posterior, &settings, &provenance, &options, &mut observer(&settings));
    match outcome {
        Ok(Outcome::Finished(summary)) => {
            let status = summary::show(&summary, &out, true);
            let (chains, draws) = (summary.chains.len(), summary.draws_per_chain);
            let (seconds, seed) = (summary.sampling_seconds, settings.tuning.seed);
            note(format_args!(
                "{chains} × {draws} draws in {seconds:.2} s with seed {seed}, saved in {}",
                out.display()
            ));
            status
        }
        Ok(Outcome::Stopped { reason, iteration }) => {
            let all = format_args!("{} iterations", settings.iterations());
            Ok(stopped((cluster, args, &out), reason, iteration, all))
        }
        Err(error) => {
            give_up_folder(args, &out);
            Err(explain(&error, &session, &posterior))
        }
    }
}

/// Gives `joined` any starting values, and says what it was made from, but for the back end.
fn begin(
    cluster: &Cluster,
    args: &RunArgs,
    session: &Session,
    joined: &mut Joined,
) -> Result<Provenance, Failure> {
    let starts = args.init.as_ref().map(|file| load_point(joined.parameters(), file));
    let starts = starts.transpose().map_err(|error| session.fail(&[error]))?;
    // Of the bits, since how JSON spells a real may change from release to release.
    let bits = starts.as_ref().map(postcard::to_stdvec).transpose()?;
    let init_hash = bits.map(|bits| blake3::hash(&bits).to_string());
    cluster.agree("starting values", &init_hash)?;
    if let Some(starts) = starts {
        joined.start_at(starts);
    }
    let files = session.sources.files().iter().filter(|file| !file.built_in);
    Ok(Provenance {
        sources: files
            .map(|file| Source { name: file.name.clone(), text: file.text.clone() })
            .collect(),
        prior: args.prior,
        data_files: DataFiles::new(&args.model.data.files, args.model.data.drop_missing),
        data_hash: blake3::Hash::from(joined.data_hash()).to_string(),
        init_hash,
        platform: Platform {
            forge_version: env!("CARGO_PKG_VERSION").into(),
            build: crate::built::FINGERPRINT.into(),
            backend: String::new(),
            instruction_set: joined.kernels().isa().name().into(),
        },
    })
}

/// Says how to go on after `done` of `all`, unless that is for `forge elastic` to do.
fn stopped(
    (cluster, args, out): (&Cluster, &RunArgs, &Path),
    reason: Stop,
    done: u64,
    all: impl Display,
) -> ExitCode {
    let reason = match cluster.stage.map_or(Some(reason), |stage| stage.stopped(reason, done)) {
        Some(Stop::Interrupt) => "by a signal",
        Some(Stop::Deadline) => "by --time-limit",
        Some(Stop::StopAfter) => "by --stop-after",
        None => return ExitCode::from(STOPPED),
    };
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let advice = match cluster.stage {
        Some(_) => String::new(),
        None => format!(" To go on:\n  {}", resume_command(words, args, out)),
    };
    note(format_args!("stopped {reason} after {done} of {all}.{advice}"));
    ExitCode::from(STOPPED)
}

/// Removes a folder that `folder_for` made, if the run left nothing there.
pub fn give_up_folder(args: &RunArgs, out: &Path) {
    if args.out.is_none() {
        let _ = std::fs::remove_dir(out);
    }
}

fn note_move(Platform { forge_version, build, backend, instruction_set }: &Platform) {
    let which = if build == crate::built::FINGERPRINT { "" } else { "another build of " };
    note(format_args!(
        "note: part of this run was on {which}forge {forge_version}, {backend}, {instruction_set}. \
         Its draws are valid, but their bits may differ from an unbroken run's."
    ));
}

/// The settings of the run that is being resumed, if there is one.
fn recorded_settings<S: Recipe>(args: &RunArgs) -> Result<Option<S>, Failure> {
    let Some(out) = args.out.as_ref().filter(|_| args.resume) else { return Ok(None) };
    let manifest = Manifest::<S>::read_as(out).map_err(|error| Failure::of_run(&error))?;
    Ok(manifest.filter(|manifest| manifest.failure.is_none()).map(|manifest| manifest.settings))
}

static INTERRUPT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Returns the flag that a request to stop sets. A process has one.
pub fn watch_signals() -> io::Result<Arc<AtomicBool>> {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    let interrupt = Arc::clone(&INTERRUPT);
    if IS_WATCHING.swap(true, Relaxed) {
        return Ok(interrupt);
    }
    for signal in [SIGINT, SIGTERM, SIGUSR1] {
        signal_hook::flag::register(signal, Arc::clone(&interrupt))?;
    }
    Ok(interrupt)
}

/// Without `--out`, creates `runs/MODEL-N`, so that runs started together get a folder each.
pub fn folder_for(args: &RunArgs) -> Result<PathBuf, Failure> {
    if let Some(out) = &args.out {
        return Ok(out.clone());
    }
    let model = &args.model.path;
    let (runs, stem) = (Path::new("runs"), model.file_stem().unwrap_or_default().to_string_lossy());
    let claim = || {
        std::fs::create_dir_all(runs)?;
        let mut number = 1_u64;
        loop {
            let folder = runs.join(format!("{stem}-{number}"));
            match std::fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                created => return created.map(|()| folder),
            }
        }
    };
    claim().map_err(|error| {
        Failure::Message(format!(
            "cannot make a folder under runs/: {error}; choose one with --out"
        ))
    })
}

fn observer(settings: &Settings) -> impl FnMut(Event) {
    let mut bars = None;
    move |event| match event {
        Event::Progress(progress) => {
            bars.get_or_insert_with(|| Bars::new(settings, progress)).show(progress)
        }
        Event::Resumed { iteration } => {
            note(format_args!(
                "resuming after {iteration} of {} iterations",
                settings.iterations()
            ));
        }
        Event::Moved { from } => note_move(from),
    }
}

/// The command line `words` again, changed so that it goes on to the end.
fn resume_command(mut words: impl Iterator<Item = String>, args: &RunArgs, out: &Path) -> String {
    if args.from_repl {
        return ":fit --resume".into();
    }
    let leading = if executable::carries_model() { 1 } else { 2 };
    let mut command: Vec<String> = words.by_ref().take(leading).collect();
    if !args.resume {
        command.push("--resume".into());
    }
    if args.out.is_none() {
        command.extend(["--out".into(), out.display().to_string()]);
    }
    while let Some(word) = words.next() {
        if word == "--stop-after" {
            words.next();
        } else if word != "--force" && !word.starts_with("--stop-after=") {
            command.push(word);
        }
    }
    shell_words(&command)
}

fn explain(error: &Error, session: &Session, posterior: &Posterior) -> Failure {
    if let Some(cause) = posterior.explain_run(error) {
        session.fail(&[cause]);
    }
    Failure::of_run(error)
}
