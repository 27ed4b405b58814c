//! `forge repl`: building a model a statement at a time, and fitting it as it grows.

mod commands;
mod draft;
mod editing;
mod expression;
mod fitting;
mod opening;
mod prompt;
mod value;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use clap::Args;
use draft::Draft;
use fitting::Fits;
use forge_engine::Error;
use forge_front::syntax::fragment;
use prompt::{Line, Prompt};

use super::flags::DataArgs;
use super::reporter::{note, stop_request};
use super::signals::{self, Response};

#[derive(Args)]
pub struct ReplArgs {
    /// A model, or a run's folder, to start from, as with `:load`
    #[arg(value_name = "MODEL|RUN")]
    model: Option<PathBuf>,

    #[command(flatten)]
    data: DataArgs,
}

struct Repl {
    draft: Draft,
    /// The model before each change, for `:undo`, and before a `:load`, the file too.
    earlier: Vec<(Draft, Option<Option<editing::ModelFile>>)>,
    data: DataArgs,
    file: Option<editing::ModelFile>,
    fits: Fits,
    /// Comment lines that wait for the statement below them.
    comments: String,
    has_failed: bool,
    has_quit: bool,
}

/// With piped input the status is 1 if any input failed.
pub fn repl(args: &ReplArgs) -> Result<(), Error> {
    let is_interactive = io::stdin().is_terminal();
    let mut prompt = Prompt::new(is_interactive)?;
    let mut repl = Repl {
        draft: Draft::default(),
        earlier: Vec::new(),
        data: args.data.clone(),
        file: None,
        fits: Fits::new()?,
        comments: String::new(),
        has_failed: false,
        has_quit: false,
    };
    if is_interactive {
        let version = env!("CARGO_PKG_VERSION");
        note(format_args!("forge {version}. Type a statement or an expression, or :help."));
    }
    if let Some(model) = &args.model {
        repl.attempt(|repl| repl.load(model));
    }
    let mut pending = String::new();
    while !repl.has_quit {
        if is_interactive {
            signals::respond(Response::CancelCommand);
        }
        match prompt.read(&repl.draft, !pending.is_empty())? {
            Line::Text(text) => repl.take(&text, &mut pending, &mut prompt),
            Line::Cancelled => pending.clear(),
            Line::End => break,
        }
    }
    repl.submit(&pending);
    if repl.has_failed && !is_interactive { Err(Error::reported()) } else { Ok(()) }
}

fn is_command(line: &str) -> bool {
    line.trim_start().strip_prefix(':').is_some_and(|name| name.starts_with(char::is_alphabetic))
}

impl Repl {
    /// Takes a line, or the several that were pasted. `pending` is an input that is not finished.
    fn take(&mut self, text: &str, pending: &mut String, prompt: &mut Prompt) {
        // Statements that are pasted together are judged together.
        let is_block = text.contains('\n') && draft::entries(text, Path::new("")).is_some();
        let pieces = if is_block { vec![text] } else { text.split('\n').collect() };
        for piece in pieces {
            let is_command = is_command(piece);
            let gives_up =
                piece.trim().is_empty() && pending.ends_with("\n\n") && prompt.is_typed();
            let mut inputs = Vec::from_iter(is_command.then(|| std::mem::take(pending)));
            *pending += &format!("{}\n", piece.trim_end());
            if is_command || gives_up || !fragment::is_unfinished(pending) {
                inputs.push(std::mem::take(pending));
            }
            for input in inputs {
                prompt.remember(input.trim_end());
                self.submit(&input);
            }
        }
    }

    fn submit(&mut self, input: &str) {
        let input = input.trim();
        if input.is_empty() || self.has_quit {
            return;
        }
        self.attempt(|repl| match fragment::words(input).first() {
            _ if is_command(input) => repl.command(&input[1..]),
            None => {
                repl.comments += &format!("{input}\n");
                Ok(())
            }
            Some(&"else") => repl.extend_last(input),
            Some(&word @ ("help" | "quit" | "exit")) if input == word && !repl.declares(word) => {
                repl.command(word)
            }
            _ if fragment::looks_like_statement(input) => repl.enter(input),
            _ => repl.show_expression(input),
        });
    }

    fn declares(&self, name: &str) -> bool {
        self.draft.entries.iter().any(|entry| entry.names().any(|own| own == name))
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> Result<(), Error>) {
        stop_request().store(false, Ordering::Relaxed);
        if let Err(failure) = action(self) {
            crate::failure::report(failure);
            self.has_failed = true;
        }
    }
}
