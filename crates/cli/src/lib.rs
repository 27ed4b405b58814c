//! The `forge` command. Each subcommand has a module of its name; the others are what they share.

mod bench;
mod build;
mod calibrate;
mod check;
mod cluster;
mod devices;
mod elastic;
mod epoch_messages;
mod eval;
mod executable;
mod explain;
mod export;
mod failure;
mod fit;
mod flags;
mod fmt;
mod loo;
mod lsp;
mod new;
mod output;
mod plot;
mod predict;
mod repl;
mod report;
mod reporter;
mod run;
mod signals;
mod summary;
mod table;
mod text;
mod walk_flags;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use forge_engine::Error;
use forge_front::deep_stack::on_deep_stack;
use output::print_exactly;

/// A compiler and runtime for Bayesian and walker models
#[derive(Parser)]
#[command(name = "forge", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Sample a posterior, or optimise a walker model, into a folder, and print a summary
    Run(Box<run::RunArgs>),
    /// Run on a number of processes that changes as the run goes on
    Elastic(elastic::ElasticArgs),
    /// Print the summary of a run, finished or not
    Summary(summary::SummaryArgs),
    /// Write a page of HTML with a run's verdict, summary and plots
    Report(report::ReportArgs),
    /// Draw what a run's model predicts, for its own rows or for new ones
    Predict(predict::PredictArgs),
    /// Write a run's draws as one table, with their labels, in CSV or Parquet
    Export(export::ExportArgs),
    /// Estimate how well a run predicts each observation, had it been left out
    Loo(loo::LooArgs),
    /// Rank runs on the same observations by how well they predict them
    Compare(loo::CompareArgs),
    /// Check that fits recover the parameters of data that is simulated from the prior
    Calibrate(calibrate::CalibrateArgs),
    /// Report a model's errors and warnings, and with --data, the data's
    Check(check::CheckArgs),
    /// Print the log density and its gradient at one point
    Eval(eval::EvalArgs),
    /// Time the gradient as `run` evaluates it
    Bench(bench::BenchArgs),
    /// Show how a model is sharded, or with --emit, what the compiler makes of it
    Explain(explain::ExplainArgs),
    /// Compile ahead of time, to a built model, an executable or a C library
    Build(build::BuildArgs),
    /// Build, fit and plot a model at a prompt
    Repl(repl::ReplArgs),
    /// List the cores and GPUs that forge can use, or say why not
    Devices,
    /// Make a folder with a model: a starter, or one that is written from a formula
    New(new::NewArgs),
    /// Tidy the spacing and indentation of models
    Fmt(fmt::FmtArgs),
    /// Serve an editor with the Language Server Protocol
    Lsp {
        /// Talk on standard input and output, as it always does; some editors pass this
        #[arg(long)]
        stdio: bool,
    },
    /// Print a script that completes forge's commands and flags
    Completions {
        /// The shell that is to run it
        shell: clap_complete::Shell,
    },
}

/// Every command and flag.
pub fn parser() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    forge_engine::data::silence_contained_panics();
    let command = match run::RunArgs::of_executable() {
        Some(args) => args.map(|args| Command::Run(Box::new(args))),
        None => Cli::try_parse().map(|cli| cli.command),
    };
    let work = |command| {
        signals::watch()?;
        if !matches!(command, Command::Run(_) | Command::Bench(_) | Command::Devices) {
            cluster::refuse_launcher()?;
        }
        dispatch(command)
    };
    let outcome = match command {
        Ok(command) => on_deep_stack(|| work(command)).map_err(Error::from).flatten(),
        Err(error) => return reporter::usage(with_tip(error)).into(),
    };
    outcome.unwrap_or_else(|error| match error.is_usage {
        // Each of a launcher's processes has the same fault.
        true => {
            reporter::once(|| _ = failure::report(error));
            failure::MISUSED.into()
        }
        false => failure::report(error),
    })
}

/// Does a command for the REPL, from the words after `forge`.
fn execute(words: Vec<OsString>) -> Result<ExitCode, Error> {
    let mut command = match Cli::try_parse_from(["forge".into()].into_iter().chain(words)) {
        Ok(cli) => cli.command,
        Err(error) => return Ok(reporter::usage(error).into()),
    };
    if let Command::Run(args) = &mut command {
        if args.cluster.is_by_hand() || args.elastic.is_some() {
            return Err(Error::usage("the REPL is one process; `:save` the model for a cluster"));
        }
        args.from_repl = true;
    }
    dispatch(command)
}

/// Other tools take a data file with no flag before it.
fn with_tip(mut error: clap::Error) -> clap::Error {
    let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let endings = [".csv", ".tsv", ".json", ".parquet", ".xlsx", ".arrow", ".feather", ".gz"];
    let is_data = endings.iter().any(|end| word.ends_with(end));
    if error.kind() == ErrorKind::UnknownArgument && is_data {
        let tip = format!("to give data, use '--data {word}'");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Only the commands that run as a job have statuses of their own.
fn dispatch(command: Command) -> Result<ExitCode, Error> {
    let done = match command {
        Command::Run(args) => return run::run(&args),
        Command::Elastic(args) => return elastic::elastic(&args),
        Command::Bench(args) => return bench::bench(&args),
        Command::Summary(args) => summary::summary(&args),
        Command::Report(args) => report::report(&args),
        Command::Repl(args) => repl::repl(&args),
        Command::Predict(args) => predict::predict(&args),
        Command::Export(args) => export::export(&args),
        Command::Calibrate(args) => calibrate::calibrate(&args),
        Command::Loo(args) => loo::loo(&args),
        Command::Compare(args) => loo::compare(&args),
        Command::Check(args) => check::check(&args),
        Command::Eval(args) => eval::eval(&args),
        Command::Build(args) => build::build(&args),
        Command::Devices => devices::devices(),
        Command::Explain(args) => explain::explain(&args),
        Command::New(args) => new::new(&args),
        Command::Fmt(args) => fmt::fmt(&args),
        Command::Lsp { .. } => {
            let was_shut_down = crate::lsp::serve(io::BufReader::new(io::stdin()), io::stdout())?;
            if was_shut_down { Ok(()) } else { Err(Error::reported()) }
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut parser(), "forge", &mut script);
            print_exactly(String::from_utf8_lossy(&script))
        }
    };
    done.map(|()| ExitCode::SUCCESS)
}
