//! `forge run`: a fit into a folder, with progress, signals and a summary.

mod args;
mod follower;
mod progress;

use std::path::Path;
use std::process::ExitCode;

pub use args::RunArgs;
use forge_engine::fit::{self, FitOutcome, Run, Stop};
use forge_engine::{Error, Program, Purpose, store};
use progress::RunReporter;

use super::failure::STOPPED;
use super::reporter::{Terminal, note};
use super::text::shell_words;
use super::{executable, signals, summary};

pub fn run(args: &RunArgs) -> Result<ExitCode, Error> {
    // A scheduler's warning may come during a long load, which Ctrl-C should still end at once.
    signals::stop_on_sigusr1()?;
    if let Some(launch) = &args.elastic {
        return follower::follow(launch, args);
    }
    args.cluster.join(&args.given, args.out.as_deref(), |job| {
        let options = args.options(job);
        let reporter = RunReporter::new(args, job);
        let outcome = fit::fit(&open(args)?, &args.model.data.source(), &options, &reporter)?;
        conclude(outcome, reporter)
    })
}

fn open(args: &RunArgs) -> Result<Program, Error> {
    let program = Program::open(&args.model.path, Purpose::Sample, &Terminal);
    program.map_err(|error| match args.out.as_ref().filter(|_| args.resume) {
        Some(folder) => store::explain_if_earlier(folder, error),
        None => error,
    })
}

/// Prints the summary, or says how to go on.
fn conclude(outcome: FitOutcome, reporter: RunReporter) -> Result<ExitCode, Error> {
    let (args, started) = reporter.end();
    let (status, work, seconds, seed) = match outcome {
        FitOutcome::Finished(None) => return Ok(ExitCode::SUCCESS),
        FitOutcome::Finished(Some(Run::Posterior(run))) => {
            let (found, seed) = (&run.summary, run.manifest.settings.tuning.seed);
            let work = format!("{} × {} draws", found.chains.len(), found.draws_per_chain);
            (summary::show(found, &started.folder), work, found.sampling_seconds, seed)
        }
        FitOutcome::Finished(Some(Run::Walkers(run))) => {
            let work = format!(
                "{} + {} steps",
                run.manifest.settings.steps, run.manifest.settings.measure_steps
            );
            (summary::walkers::show(&run, false), work, run.seconds, run.manifest.settings.seed)
        }
        FitOutcome::Stopped { reason, steps } => {
            let after =
                format!("after {steps} of {}.{}", started.all, advice(args, &started.folder));
            note(match reason {
                Stop::Cancelled => format!("stopped by a signal {after}"),
                Stop::Deadline => format!("stopped by --time-limit {after}"),
                Stop::StopAfter => format!("stopped by --stop-after {after}"),
                Stop::CancelledBeforeStart => {
                    "stopped by a signal while looking for a start. Nothing was written.".into()
                }
            });
            return Ok(ExitCode::from(STOPPED));
        }
    };
    let folder = started.folder.display();
    note(format_args!("{work} in {seconds:.2} s with seed {seed}, saved in {folder}"));
    status.map(|()| ExitCode::SUCCESS)
}

/// How to go on, unless that is for `forge elastic` to say.
fn advice(args: &RunArgs, out: &Path) -> String {
    match args.elastic {
        Some(_) => String::new(),
        None if args.from_repl => " To go on:\n  :fit --resume".into(),
        None => format!(" To go on:\n  {}", resume_command(args, out)),
    }
}

/// This process's command line again, changed so that it goes on to the end.
fn resume_command(args: &RunArgs, out: &Path) -> String {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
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
