//! The `forge` command. Each subcommand has a module of its name; the others are what they share.

mod backend;
mod bench;
mod build;
mod check;
mod cluster;
mod devices;
mod earlier;
mod elastic;
mod eval;
mod executable;
mod explain;
mod failure;
mod fit;
mod flags;
mod fmt;
mod layout;
mod loo;
mod lsp;
mod machine;
mod new;
mod output;
mod plot;
mod predict;
mod repl;
mod report;
mod run;
mod signals;
mod stage;
mod summary;
mod table;
mod text;
mod voice;
mod walk_flags;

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
    /// Estimate how well a run predicts each observation, had it been left out
    Loo(loo::LooArgs),
    /// Rank runs on the same observations by how well they predict them
    Compare(loo::CompareArgs),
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
    /// Make a folder with a starter model and data to fit it to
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
        Ok(Some(args)) => Command::Run(Box::new(args)),
        Ok(None) => Cli::try_parse().unwrap_or_else(|error| voice::usage(with_tip(error))).command,
        Err(failure) => return crate::failure::report(failure),
    };
    let outcome = on_deep_stack(|| dispatch(command)).map_err(Error::from).flatten();
    outcome.unwrap_or_else(crate::failure::report)
}

/// Other tools take a data file with no flag before it.
fn with_tip(mut error: clap::Error) -> clap::Error {
    let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let is_data = [".csv", ".tsv", ".json", ".parquet"].iter().any(|end| word.ends_with(end));
    if error.kind() == ErrorKind::UnknownArgument && is_data {
        let tip = format!("to give data, use '--data {word}'");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn dispatch(command: Command) -> Result<ExitCode, Error> {
    signals::watch()?;
    if !matches!(command, Command::Run(_) | Command::Bench(_) | Command::Devices) {
        cluster::refuse_launcher();
    }
    match command {
        Command::Run(args) => run::run(&args),
        Command::Elastic(args) => elastic::elastic(&args),
        Command::Summary(args) => summary::summary(&args),
        Command::Report(args) => report::report(&args),
        Command::Repl(args) => repl::repl(&args),
        Command::Predict(args) => predict::predict(&args),
        Command::Loo(args) => loo::loo(&args),
        Command::Compare(args) => loo::compare(&args),
        Command::Check(args) => check::check(&args),
        Command::Eval(args) => eval::eval(&args),
        Command::Bench(args) => bench::bench(&args),
        Command::Build(args) => build::build(&args),
        Command::Devices => devices::devices(),
        Command::Explain(args) => explain::explain(&args),
        Command::New(args) => new::new(&args),
        Command::Fmt(args) => fmt::fmt(&args),
        Command::Lsp { .. } => {
            let was_shut_down = crate::lsp::serve(io::BufReader::new(io::stdin()), io::stdout())?;
            if was_shut_down { Ok(ExitCode::SUCCESS) } else { Err(Error::reported()) }
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut parser(), "forge", &mut script);
            print_exactly(String::from_utf8_lossy(&script))
        }
    }
}
