//! `forge run`: sampling into a folder, with progress, signals and a summary.

mod args;
mod follower;
mod out;
mod prior;
mod progress;
mod walkers;

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

pub use args::{RunArgs, random_seed};
use forge_compiler::compile::{self, Purpose};
use forge_engine::Error as Failure;
use forge_engine::Program;
use forge_engine::bind::BoundModel;
use forge_engine::data::PointSource;
use forge_engine::posterior::Posterior;
use forge_engine::run::{
    self, DataFiles, Ending, Error, Event, LastDraws, Manifest, Notice, Options, Outcome, Platform,
    Provenance, Recipe, Settings, Source, Stop,
};
pub use out::Out;
use progress::Bars;

use super::cluster::Cluster;
use super::failure::STOPPED;
use super::layout::warn_of_idle;
use super::signals::{self, Response};
use super::text::{printable, shell_words};
use super::voice::Terminal;
use super::voice::note;
use super::{earlier, executable, summary};

pub fn run(args: &RunArgs) -> Result<ExitCode, Failure> {
    // A scheduler's warning may come during a long load, which Ctrl-C should still end at once.
    signals::heed_warnings()?;
    match &args.elastic {
        Some(course) => follower::follow(course, args, run_on),
        None => {
            args.cluster.join(&args.given, args.out.as_deref(), |cluster| run_on(cluster, args))
        }
    }
}

fn run_on(cluster: &Cluster, args: &RunArgs) -> Result<ExitCode, Failure> {
    fit(cluster, args).map_err(|failure| match args.resumed() {
        Some(folder) => earlier::explain(folder, failure),
        None => failure,
    })
}

fn fit(cluster: &Cluster, args: &RunArgs) -> Result<ExitCode, Failure> {
    let deadline = args.time_limit.and_then(|limit| Instant::now().checked_add(limit));
    let mut program =
        Program::open(&args.model.path, compile::Options::new(Purpose::Sample), &Terminal)?;
    if args.prior && program.model.vmc.is_none() {
        prior::leave_out_likelihood(&mut program)?;
    }
    cluster.agree_on_model(&program)?;
    args.walk.demand_kind(&program, args.of_sampler());
    if program.model.vmc.is_some() {
        return walkers::run(cluster, args, &program, deadline);
    }
    let kernels = cluster.kernels()?;
    let mut request = args.layout.request(&program)?;
    let (settings, began_on) = cluster.decide(|| {
        let (settings, began_on) = recorded(args)?.unzip();
        Ok((args.settings(settings), began_on))
    })?;
    request.backend.began_on = began_on;
    let seat = request.seat(cluster, (&program, &args.model.data, kernels), settings.chains)?;
    let mut posterior = seat.posterior(&program)?;
    let room = posterior.bound.require_room(&settings, cluster.world.size());
    room.map_err(|error| program.fail(&[error]))?;
    if deadline.is_none() && args.stop_after.is_none() {
        posterior.bound.require_modest_output(&settings).map_err(|error| program.fail(&[error]))?;
    }
    let mut provenance = begin(cluster, args, &program, &mut posterior.bound)?;
    let layout = request.apply((cluster.world, &program), &mut posterior, settings.chains)?;
    provenance.platform.backend.clone_from(&layout.report.backend);
    if let Some(out) = args.resumed() {
        require_same_meaning(cluster, out, &posterior, &settings, &provenance)?;
    }
    signals::respond(Response::RequestStop);
    note(layout.describe(settings.chains));
    layout.backend.warn();
    let interrupt = signals::stop_request();
    let crews = seat.crews(&layout);
    let idle = cluster.world.size().saturating_sub(settings.chains * crews.size);
    warn_of_idle(idle, "more --chains, or --shard on");
    if let Some(stage) = cluster.stage {
        stage.begin(&stage.verify(crews.size, &posterior.owned_ranges())?);
    }
    if cluster.world.rank() != 0 {
        return match run::assist(&posterior, &settings, crews, (layout.mesh.groups(), interrupt)) {
            Ok(Ending::Finished) => Ok(ExitCode::SUCCESS),
            Ok(Ending::Stopped { .. }) => Ok(ExitCode::from(STOPPED)),
            Ok(Ending::Failed) => Err(Failure::reported()),
            // Explaining may take every process's rows.
            Err(error) => Err(explain(&error, &program, &posterior)),
        };
    }
    let Out { path: out, .. } = &Out::claim(args)?;
    let options = Options {
        out,
        if_exists: args.if_exists(),
        devices: layout.mesh.groups(),
        report: &layout.report,
        checkpoint_every: args.checkpoint_every,
        deadline,
        stop_after: args.stop_after,
        interrupt,
        crews: (cluster.world.size() > 1).then_some(crews),
        hand_over: cluster.stage.and_then(|stage| stage.hand_over),
    };
    // Only a process that is alone can end without a word to the others.
    let is_alone = cluster.world.size() == 1 && cluster.stage.is_none();
    let parting =
        is_alone.then(|| format!("stopped by a signal while summarising.{}", advice(args, out)));
    let outcome = run::sample(
        &posterior,
        &settings,
        &provenance,
        &options,
        &mut observer(&settings, parting),
    );
    match outcome {
        Ok(Outcome::Finished(summary)) => {
            let status = summary::show(&summary, out, true);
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
            Ok(stopped((cluster, args, out), reason, iteration, all))
        }
        Err(error) => Err(explain(&error, &program, &posterior)),
    }
}

/// Draws of one density must not be added to those of another.
fn require_same_meaning(
    cluster: &Cluster,
    out: &Path,
    posterior: &Posterior,
    settings: &Settings,
    provenance: &Provenance,
) -> Result<(), Failure> {
    let stored =
        cluster.decide(|| Ok(LastDraws::to_extend(out, posterior, settings, provenance)))?;
    let Some(stored) = stored else { return Ok(()) };
    // Every process computes this, since each may hold only some of the rows.
    let change =
        posterior.change_of_density(&stored).or_else(|| posterior.change_of_outputs(&stored));
    cluster.decide(|| match change {
        Some(difference) => {
            Err(Failure::of_run(&Error::Changed { folder: out.into(), difference }))
        }
        None => Ok(()),
    })
}

/// Gives `joined` any starting values, and says what it was made from, but for the back end.
fn begin(
    cluster: &Cluster,
    args: &RunArgs,
    program: &Program,
    bound: &mut BoundModel,
) -> Result<Provenance, Failure> {
    let starts = args.init.as_ref().map(|file| PointSource::File(file).read(bound.parameters()));
    let starts = starts.transpose().map_err(|error| program.fail(&[error]))?;
    // Of the bits, since how JSON spells a real may change from release to release.
    let bits = starts.as_ref().map(postcard::to_stdvec).transpose()?;
    let init_hash = bits.map(|bits| blake3::hash(&bits).to_string());
    cluster.agree("starting values", &init_hash)?;
    if let Some(starts) = starts {
        bound.start_at(starts);
    }
    let files = program.sources.files().iter().filter(|file| !file.built_in);
    Ok(Provenance {
        sources: files
            .map(|file| Source { name: file.name.clone(), text: file.text.clone() })
            .collect(),
        prior: args.prior,
        data_files: DataFiles::new(&args.model.data.files, args.model.data.drop_missing),
        data_hash: blake3::Hash::from(bound.data_hash()).to_string(),
        init_hash,
        platform: Platform {
            forge_version: env!("CARGO_PKG_VERSION").into(),
            build: forge_engine::built::FINGERPRINT.into(),
            backend: String::new(),
            instruction_set: bound.kernels().isa().name().into(),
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
        Some(Stop::EarlyInterrupt) => {
            note("stopped by a signal while looking for a start. Nothing was written.");
            return ExitCode::from(STOPPED);
        }
        Some(Stop::Deadline) => "by --time-limit",
        Some(Stop::StopAfter) => "by --stop-after",
        None => return ExitCode::from(STOPPED),
    };
    let advice = if cluster.stage.is_some() { String::new() } else { advice(args, out) };
    note(format_args!("stopped {reason} after {done} of {all}.{advice}"));
    ExitCode::from(STOPPED)
}

fn advice(args: &RunArgs, out: &Path) -> String {
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    format!(" To go on:\n  {}", resume_command(words, args, out))
}

fn tell(notice: &Notice) {
    let listed = |names: &[String]| printable(&names.join(", "));
    note(match notice {
        Notice::Moved { from: Platform { forge_version, build, backend, instruction_set } } => {
            let which =
                if build == forge_engine::built::FINGERPRINT { "" } else { "another build of " };
            format!(
                "note: part of this run was on {which}forge {forge_version}, {backend}, \
                 {instruction_set}. Its draws are valid, but their bits may differ from an \
                 unbroken run's."
            )
        }
        Notice::Rewound { flag, wanted, to } => format!(
            "note: the run was past --{flag} {wanted}, so it drops all after the first {to} and \
             goes on from there"
        ),
        Notice::Kept { additions } => format!(
            "note: posterior.zarr keeps what was added to it, unchanged by any new draws: {}",
            listed(additions)
        ),
        Notice::SetAside { additions, to } => format!(
            "note: the old posterior.zarr is now {}, since it holds what forge did not write: {}",
            to.display(),
            listed(additions)
        ),
    });
}

/// The settings of the run that is being resumed, if there is one, and its first back end.
fn recorded<S: Recipe>(args: &RunArgs) -> Result<Option<(S, String)>, Failure> {
    let Some(out) = args.resumed() else { return Ok(None) };
    let manifest = Manifest::<S>::read_as(out).map_err(|error| Failure::of_run(&error))?;
    Ok(manifest.filter(|manifest| manifest.failure.is_none()).map(|manifest| {
        let first = manifest.platforms.into_iter().next();
        (manifest.settings, first.map_or("cpu".into(), |platform| platform.backend))
    }))
}

/// With a `parting` note, a signal ends the process as soon as there is only summarising left.
fn observer(settings: &Settings, mut parting: Option<String>) -> impl FnMut(Event) {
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
        Event::Notice(notice) => tell(notice),
        Event::Summarising => {
            bars = None;
            parting.take().map(Response::EndResumably).map(signals::respond);
        }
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

fn explain(error: &Error, program: &Program, posterior: &Posterior) -> Failure {
    let diagnostics = posterior.explain_run(error).into_iter().collect();
    Failure { diagnostics, sources: program.sources.clone(), ..Failure::of_run(error) }
}
