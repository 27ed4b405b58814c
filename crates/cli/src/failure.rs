//! How a command ends when it does not succeed.

use std::process::ExitCode;

use forge_engine::Error;

use super::reporter::{self, show};
use super::text::{printable, with_flags};

/// `EX_TEMPFAIL`: there is a checkpoint to resume from.
pub const STOPPED: u8 = 75;

/// As clap has it.
pub const MISUSED: u8 = 2;

pub fn report(error: Error) -> ExitCode {
    show(&error.diagnostics, &error.sources);
    let Some(message) = error.message.map(with_flags) else { return ExitCode::FAILURE };
    let help = error.help.map(with_flags).map_or(String::new(), |help| format!("\n  help: {help}"));
    let lines: Vec<_> = (message + &help).split('\n').map(printable).collect();
    reporter::complain(format_args!("error: {}", lines.join("\n")));
    if error.is_usage { MISUSED.into() } else { ExitCode::FAILURE }
}
