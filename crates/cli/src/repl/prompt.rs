//! Where lines come from: a pipe, or a line editor with history, completion, hints and colour.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use clap::CommandFactory;
use forge_engine::Error;
use forge_front::check::{self, Entry};
use forge_front::syntax::Outline;
use forge_front::syntax::fragment::{self, Class};
use itertools::Itertools;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::history::FileHistory;
use rustyline::validate::Validator;
use rustyline::{ColorMode, CompletionType, Config, Context, Editor, Helper};

use super::commands::Commands;
use super::draft::Draft;
use crate::plot::terminal::styled;
use crate::{parser, reporter};

const HISTORY_LENGTH: usize = 5000;
pub const FAINT: Style = Style::new().dimmed();

pub enum Line {
    Text(String),
    /// Ctrl-C.
    Cancelled,
    End,
}

pub struct Prompt {
    /// Absent where the input is piped.
    editor: Option<Editor<Assistant, FileHistory>>,
    history: Option<PathBuf>,
}

impl Prompt {
    pub fn new(is_interactive: bool) -> Result<Prompt, Error> {
        if !is_interactive {
            return Ok(Prompt { editor: None, history: None });
        }
        let config = Config::builder()
            .max_history_size(HISTORY_LENGTH)?
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .color_mode(if has_colour() { ColorMode::Enabled } else { ColorMode::Disabled });
        let mut editor = Editor::with_config(config.build())?;
        editor.set_helper(Some(Assistant { draft: Draft::default(), library: check::reference() }));
        let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let folder = state.map(|state| state.join("forge"));
        // The prompt works without a history file, so a missing or read-only one is no error.
        let history = folder.filter(|folder| std::fs::create_dir_all(folder).is_ok());
        let history = history.map(|folder| folder.join("history"));
        history.iter().for_each(|file| drop(editor.load_history(file)));
        Ok(Prompt { editor: Some(editor), history })
    }

    pub fn is_typed(&self) -> bool {
        self.editor.is_some()
    }

    pub fn read(&mut self, draft: &Draft, goes_on: bool) -> Result<Line, Error> {
        let Some(editor) = &mut self.editor else {
            let line = io::stdin().lines().next().transpose();
            let line =
                line.map_err(|error| Error::of(format!("cannot read the input: {error}")))?;
            let text = |line: String| Line::Text(line.trim_start_matches('\u{feff}').into());
            return Ok(line.map_or(Line::End, text));
        };
        editor.helper_mut().expect("it was set").draft = draft.clone();
        match editor.readline(if goes_on { "  ...> " } else { "forge> " }) {
            Ok(text) => Ok(Line::Text(text)),
            Err(ReadlineError::Interrupted) => Ok(Line::Cancelled),
            Err(ReadlineError::Eof) => Ok(Line::End),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Ok(Line::Cancelled)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// An input of several lines comes back whole.
    pub fn remember(&mut self, input: &str) {
        if let Some(editor) = &mut self.editor
            && editor.add_history_entry(input).is_ok_and(|is_new| is_new)
            && let Some(file) = &self.history
        {
            let _ = editor.append_history(file);
        }
    }
}

pub fn has_colour() -> bool {
    reporter::has_colour(&io::stdout())
}

pub fn coloured(text: &str) -> String {
    let style = |class| match class {
        Class::Plain => Style::new(),
        Class::Keyword => AnsiColor::Magenta.on_default(),
        Class::Call => AnsiColor::Blue.on_default(),
        Class::Literal => AnsiColor::Green.on_default(),
        Class::Comment => FAINT,
    };
    fragment::classify(text).into_iter().map(|(class, piece)| styled(style(class), piece)).collect()
}

struct Assistant {
    draft: Draft,
    library: Vec<Entry>,
}

impl Assistant {
    fn own_names(&self) -> impl Iterator<Item = String> {
        let entries = self.draft.entries.iter();
        entries.flat_map(|entry| entry.names().map(String::from).chain(entry.dimensions.clone()))
    }

    /// The words that may follow `before`.
    fn candidates(&self, before: &str) -> Vec<String> {
        let built_in = |wanted: fn(&Entry) -> bool| {
            let entries = self.library.iter().filter(move |entry| wanted(entry));
            entries.map(|entry| format!("{}(", entry.name))
        };
        let commands = Commands::command();
        let commands = commands.get_subcommands().map(|command| command.get_name().to_owned());
        match before.trim_start().strip_prefix(':').map(|command| command.split(' ').next()) {
            Some(Some("")) => commands.collect(),
            Some(Some("help")) => {
                commands.chain(self.library.iter().map(|entry| entry.name.into())).collect()
            }
            Some(Some("show" | "drop" | "summary")) => self.own_names().collect(),
            _ if before.trim_end().ends_with('~') => {
                let own = self.draft.entries.iter().filter(|entry| entry.is_distribution());
                let own = own.flat_map(|entry| entry.names()).map(|name| format!("{name}("));
                own.chain(built_in(|entry| entry.is_distribution)).collect()
            }
            _ => {
                let keywords =
                    [fragment::STATEMENT_WORDS, fragment::OTHER_WORDS, "pi inf lower upper"];
                let keywords = keywords.into_iter().flat_map(|words| words.split(' '));
                let keywords = keywords.chain(check::kind_names()).map(String::from);
                self.own_names().chain(keywords).chain(built_in(|_| true)).collect()
            }
        }
    }
}

/// The flags of the `forge` command that a colon command runs.
fn flags(command: &str) -> Vec<String> {
    let cli = parser();
    let command =
        cli.find_subcommand(if matches!(command, "fit" | "prior") { "run" } else { command });
    let flags = command.into_iter().flat_map(clap::Command::get_arguments);
    let shown = flags.filter(|flag| !flag.is_hide_set());
    shown.filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let command =
            line[..at].trim_start().strip_prefix(':').and_then(|rest| rest.split_once(' '));
        let last = line[..at].rsplit(' ').next().unwrap_or_default();
        let (start, mut words) = match command {
            Some((command, _)) if last.starts_with('-') => (at - last.len(), flags(command)),
            Some((command, _))
                if !matches!(command, "help" | "show" | "drop" | "summary" | "plot") =>
            {
                return FilenameCompleter::new().complete_path(line, at);
            }
            _ => {
                let before = line[..at].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
                (before.len(), self.candidates(before))
            }
        };
        words.retain(|word| word.starts_with(&line[start..at]));
        let pair = |word: String| Pair { display: word.clone(), replacement: word };
        Ok((start, words.into_iter().sorted().dedup().map(pair).collect()))
    }
}

/// Shown after the cursor, and never inserted.
struct Signature(String);

impl Hint for Signature {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Assistant {
    type Hint = Signature;

    /// Without colour it could not be told from what was typed.
    fn hint(&self, line: &str, at: usize, _: &Context) -> Option<Signature> {
        let name =
            &line[Outline::of(line).call_at(at).filter(|_| at == line.len() && has_colour())?.name];
        let is_hidden = self.own_names().any(|own| own == name);
        let entry = self.library.iter().find(|entry| entry.name == name && !is_hidden)?;
        // A distribution's signature starts with the value, which a call leaves out.
        Some(Signature(match entry.signature.split_once("| ") {
            Some((_, arguments)) => format!("    {name}({arguments}"),
            None => format!("    {}", entry.signature),
        }))
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        if !line.starts_with(':') {
            return coloured(line).into();
        }
        let (command, rest) = line.split_at(line.find(' ').unwrap_or(line.len()));
        (styled(Style::new().bold(), command) + rest).into()
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        styled(AnsiColor::Cyan.on_default().bold(), prompt).into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        styled(FAINT, hint).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Validator for Assistant {}

impl Helper for Assistant {}
