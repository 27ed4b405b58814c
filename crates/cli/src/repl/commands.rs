//! The commands that start with a colon.

use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, Subcommand};
use forge_engine::Error;
use forge_front::check;
use itertools::Itertools;

use super::Repl;
use super::prompt::{FAINT, coloured, has_colour};
use crate::flags::DataArgs;
use crate::new::FamilyArgs;
use crate::output::print;

#[derive(Parser)]
#[command(multicall = true, disable_help_subcommand = true)]
pub struct Commands {
    #[command(subcommand)]
    command: Command,
}

/// Flags that are handed to a command of `forge`.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Flags {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "FLAGS")]
    flags: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Read the data from these files, or describe the present ones
    Data {
        #[arg(value_name = "FILES")]
        files: Vec<PathBuf>,
        /// Leave out each row in which a value that the model uses is missing
        #[arg(long, requires = "files")]
        drop_missing: bool,
    },
    /// Take the model in a file, or the model, data and fit in a run's folder, in place of this one
    Load { file: PathBuf },
    /// Write the model for a formula such as `y ~ x + (1 | g)`, in place of this one
    Formula {
        formula: String,
        #[command(flatten)]
        family: FamilyArgs,
    },
    /// List the model, or the statements that mention these names
    Show { names: Vec<String> },
    /// Remove statements, by name or by line number
    Drop {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// Take back the last change to the model
    Undo,
    /// Fit the model and print a summary; it takes the flags of `forge run`
    Fit(Flags),
    /// Sample the prior alone, as `:fit --prior` does
    Prior(Flags),
    /// Print the summary of the last fit, or of these variables in full
    Summary {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        names: Vec<String>,
    },
    /// Draw the density and the trace of the parameters, or of some names or an expression
    Plot { expression: Vec<String> },
    /// Draw from the predictive distribution of the last fit, as `forge predict` does
    Predict(Flags),
    /// Write the draws of the last fit, as `forge export` does
    Export(Flags),
    /// Cross-validate the last fit, as `forge loo` does
    Loo(Flags),
    /// Write a page about the last fit, as `forge report` does
    Report(Flags),
    /// Show how the model is split over devices
    Shard,
    /// Write the model to a file that `forge run` takes
    Save {
        file: Option<PathBuf>,
        /// Replace a file that this session has not loaded or saved
        #[arg(long)]
        force: bool,
    },
    /// List the commands, or describe a command, function or distribution
    Help { name: Option<String> },
    /// Leave, as Ctrl-D does
    #[command(aliases = ["q", "exit"])]
    Quit,
}

const INTRODUCTION: &str = "\
A statement joins the model, and replaces one with the same name or the same left side of `~`.
An expression shows its value and shape, or after a fit its posterior summary.
Tab completes, Ctrl-R searches the history, and Ctrl-C stops a fit.\n";

impl Repl {
    pub(super) fn command(&mut self, line: &str) -> Result<(), Error> {
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        // An expression or a label is not split as a shell would.
        let words = match name {
            "plot" => Some(vec!["--".into(), rest.into()]),
            "formula" => {
                let (formula, flags) = rest.split_at(rest.find("--").unwrap_or(rest.len()));
                let formula = formula.trim().trim_matches(['\'', '"']);
                let formula = ["--", formula].into_iter().filter(|_| !formula.is_empty());
                shlex::split(flags)
                    .map(|flags| flags.into_iter().chain(formula.map(String::from)).collect())
            }
            _ => shlex::split(rest),
        };
        let words = words.ok_or_else(|| Error::of("a quote is not closed"))?;
        if Commands::command().find_subcommand(name).is_none() {
            return Err(unknown(name));
        }
        let command = match Commands::try_parse_from([name.into()].into_iter().chain(words)) {
            Ok(parsed) => parsed.command,
            Err(error) if !error.use_stderr() => return print(error.to_string().trim_end()),
            Err(error) => {
                return Err(Error::of(error.to_string().trim_start_matches("error: ").trim_end()));
            }
        };
        match command {
            Command::Data { files, drop_missing } => {
                let files = files.iter().map(|file| at_home(file)).collect();
                self.use_data(DataArgs { files, drop_missing })
            }
            Command::Load { file } => self.load(&at_home(&file)),
            Command::Formula { formula, family } => self.take_formula(&formula, &family),
            Command::Show { names } => self.list(&names),
            Command::Drop { names } => self.drop(&names),
            Command::Undo => self.undo(),
            Command::Fit(Flags { flags }) => self.fit(&flags),
            Command::Prior(Flags { flags }) => self.fit(&[flags, vec!["--prior".into()]].concat()),
            Command::Summary { names } => {
                let flags_at = names.iter().position(|word| word.starts_with('-'));
                let (names, flags) = names.split_at(flags_at.unwrap_or(names.len()));
                let only =
                    names.iter().map(|name| format!("--only={}", name.trim_end_matches(',')));
                self.review("summary", &only.chain(flags.iter().cloned()).collect::<Vec<_>>())
            }
            Command::Plot { expression } => self.plot(expression.concat().trim()),
            Command::Predict(Flags { flags })
            | Command::Export(Flags { flags })
            | Command::Loo(Flags { flags })
            | Command::Report(Flags { flags }) => self.review(name, &flags),
            Command::Shard => self.explain(),
            Command::Save { file, force } => self.save(file.map(|file| at_home(&file)), force),
            Command::Help { name: None } => print(overview()),
            Command::Help { name: Some(name) } => describe(&name),
            Command::Quit => {
                self.has_quit = true;
                Ok(())
            }
        }
    }

    pub(super) fn list(&self, names: &[String]) -> Result<(), Error> {
        let text = self.draft.text(Path::new("."));
        let entries = self.draft.with_lines();
        let wanted = entries.filter(|(entry, _)| names.iter().any(|name| entry.mentions(name)));
        let wanted: Vec<_> = wanted.flat_map(|(_, lines)| lines).collect();
        let width = text.lines().count().to_string().len();
        let is_shown = |(number, _): &(usize, &str)| names.is_empty() || wanted.contains(number);
        let mut lines =
            (1..).zip(text.lines()).filter(is_shown).map(|(number, line)| match has_colour() {
                true => format!("{FAINT}{number:>width$}{FAINT:#}  {}", coloured(line)),
                false => format!("{number:>width$}  {line}").trim_end().into(),
            });
        match lines.join("\n") {
            listing if !listing.is_empty() => print(listing),
            _ if names.is_empty() => print("The model is empty."),
            _ => Err(Error::of(format!("no statement mentions `{}`", names.join("` or `")))),
        }
    }
}

/// No shell stands between the user and these paths.
fn at_home(path: &Path) -> PathBuf {
    let within = path.strip_prefix("~").ok().zip(std::env::home_dir());
    within.map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

fn unknown(name: &str) -> Error {
    let commands = Commands::command();
    let mut names = commands.get_subcommands().map(clap::Command::get_name);
    let near =
        names.find(|known| known.starts_with(name) || strsim::osa_distance(known, name) == 1);
    let help = near.map_or("`:help` lists them.".into(), |near| format!("Did you mean `:{near}`?"));
    Error::with_help(format!("there is no command `:{name}`"), help)
}

fn overview() -> String {
    let commands = Commands::command();
    let rows = commands.get_subcommands().map(|command| {
        let argument =
            command.get_positionals().next().map(|one| one.get_id().as_str().to_uppercase());
        let usage = format!(":{} {}", command.get_name(), argument.unwrap_or_default());
        format!("\n  {usage:<18}{}", command.get_about().unwrap_or_default())
    });
    format!("{INTRODUCTION}{}", rows.collect::<String>())
}

fn describe(name: &str) -> Result<(), Error> {
    let entries = check::reference().into_iter().filter(|entry| entry.name == name);
    let text = entries.map(|one| format!("{}\n  {}", one.signature, one.documentation)).join("\n");
    match Commands::command().find_subcommand_mut(name.trim_start_matches(':')) {
        _ if !text.is_empty() => print(text),
        Some(command) => print(command.render_help().to_string().trim_end()),
        None => Err(Error::of(format!("`{name}` is not a command, function or distribution"))),
    }
}
