//! Changing the model and its data. A change that does not check leaves the model as it was.

use std::path::{Path, PathBuf};

use forge_engine::Error;
use forge_engine::check::read_data;
use forge_engine::data::{self, DataFile, Dataset};
use forge_front::check::{self, Analysis};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::Model;
use forge_front::source::{self, FileId};
use forge_front::syntax::fragment;
use forge_runtime::temporary::folder_of;
use itertools::Itertools;

use super::Repl;
use super::draft::{self, Draft, Entry, Sort};
use crate::flags::DataArgs;
use crate::output::{self, print};
use crate::reporter::{note, show};
use crate::text::{printable, shell_words};

/// What is bound to be said of a model that is half written. `:fit` says it.
const PREMATURE: [&str; 3] = ["lint::unused", "lint::improper", "walker::incomplete"];

/// How many of a dimension's labels, and of a file's columns, are listed.
const LISTED_LABELS: usize = 6;
const LISTED_COLUMNS: usize = 40;

/// The file that was last loaded or saved, which `:save` may replace while it still holds `text`.
pub struct ModelFile {
    path: PathBuf,
    text: String,
    /// The comments below its last statement.
    trailer: String,
}

pub fn analyse(text: String) -> Analysis {
    let mut analysis = check::analyse("model", text, &mut source::read);
    analysis.diagnostics.retain(|found| !PREMATURE.contains(&found.code));
    analysis
}

fn is_sound(analysis: &Analysis) -> bool {
    !analysis.diagnostics.iter().any(Diagnostic::is_error)
}

fn line_of(analysis: &Analysis, found: &Diagnostic) -> Option<usize> {
    let label = found.labels.iter().find(|label| label.span.file == FileId(0))?;
    Some(analysis.sources.position(label.span).0)
}

impl Repl {
    pub(super) fn enter(&mut self, input: &str) -> Result<(), Error> {
        let Some(entries) = draft::entries(&format!("{}{input}", self.comments), Path::new(""))
        else {
            let analysis = analyse(format!("{}{input}", self.draft.text(Path::new("."))));
            let mut errors = analysis.diagnostics;
            errors.retain(Diagnostic::is_error);
            show(&errors, &analysis.sources);
            return Err(Error::reported());
        };
        let (mut draft, mut replaced) = (self.draft.clone(), Vec::new());
        // Statements that come together do not replace each other.
        let is_old = |old: &Entry| self.draft.entries.contains(old);
        for entry in &entries {
            let mut changed = draft.clone();
            let gone = changed.enter(entry.clone());
            if gone.iter().all(is_old) {
                draft = changed;
                replaced.extend(gone);
            } else {
                draft.entries.push(entry.clone());
            }
        }
        self.adopt(draft, &entries)?;
        self.comments.clear();
        for old in replaced.iter().filter(|old| entries.iter().all(|new| new.text != old.text)) {
            note(format_args!("replaced: {}", first_line(old)));
        }
        self.note_double_counts(&entries);
        if entries.iter().any(|entry| entry.sort == Sort::Data) && !self.data.files.is_empty() {
            self.show_sizes(&entries)?;
        }
        Ok(())
    }

    /// An `else` on a line of its own belongs to the `if` that was just entered.
    pub(super) fn extend_last(&mut self, input: &str) -> Result<(), Error> {
        let mut draft = self.draft.clone();
        let last = draft.entries.pop_if(|last| last.text.starts_with("if"));
        let joined = last.map(|last| format!("{}\n{input}", last.text));
        match joined.and_then(|text| draft::entries(&text, Path::new(""))) {
            Some(entries) => {
                draft.entries.extend(entries.clone());
                self.adopt(draft, &entries)
            }
            None => self.enter(input),
        }
    }

    /// Makes `draft` the model, if it checks. Only the `new` statements are warned about.
    fn adopt(&mut self, draft: Draft, new: &[Entry]) -> Result<(), Error> {
        let analysis = analyse(draft.text(Path::new(".")));
        let is_new = |found: &Diagnostic| {
            let line = line_of(&analysis, found);
            let at_fault = line.and_then(|line| draft.with_lines().find(|at| at.1.contains(&line)));
            at_fault.is_none_or(|(entry, _)| new.iter().any(|new| new.text == entry.text))
        };
        let mut shown = analysis.diagnostics.clone();
        shown.retain(|found| found.is_error() || is_new(found));
        show(&shown, &analysis.sources);
        if !is_sound(&analysis) {
            if !shown.iter().any(|found| found.is_error() && is_new(found)) {
                note(
                    "note: that would break the rest of the model, which stays as it was. \
                      `:drop` what is in the way first.",
                );
            }
            return Err(Error::reported());
        }
        // Data that already fails must not stand in the way of mending its declarations.
        if new.iter().any(|entry| entry.sort == Sort::Data)
            && let Err(failure) = self.dataset(&draft, true)
            && self.dataset(&self.draft, false).is_ok()
        {
            return Err(failure);
        }
        self.earlier.push((std::mem::replace(&mut self.draft, draft), None));
        Ok(())
    }

    /// What the files hold for the draft's declarations, if there are files.
    fn dataset(&self, draft: &Draft, tell: bool) -> Result<Option<(Model, Dataset)>, Error> {
        let declared = draft.entries.iter().filter(|entry| entry.sort == Sort::Data);
        let names: Vec<_> = declared.flat_map(Entry::names).collect();
        if names.is_empty() || self.data.files.is_empty() {
            return Ok(None);
        }
        let analysis = analyse(draft.needed_for(&names.join(" "), false).text(Path::new(".")));
        let Some(model) = analysis.model else { return Ok(None) };
        let dataset = read_data(&model, &analysis.sources, &self.data.source());
        let dataset = dataset.map_err(|error| if tell { error } else { Error::reported() })?;
        if tell {
            show(&dataset.warnings, &analysis.sources);
        }
        Ok(Some((model, dataset)))
    }

    /// The size and labels of each dimension that these statements introduce.
    fn show_sizes(&self, entries: &[Entry]) -> Result<(), Error> {
        let Some((model, dataset)) = self.dataset(&self.draft, false)? else { return Ok(()) };
        for (declared, found) in model.dimensions.iter().zip(dataset.dimensions.iter().flatten()) {
            let mut all = self.draft.entries.iter();
            let first = all.find(|entry| entry.dimensions.contains(&declared.name));
            if first.is_some_and(|first| entries.iter().any(|entry| entry.text == first.text)) {
                let labels = found.labels.as_ref().map(|labels| listed(labels, LISTED_LABELS));
                let labels = labels.map_or(String::new(), |labels| format!(": {labels}"));
                print(format_args!("{} = {}{labels}", declared.name, found.size))?;
            }
        }
        Ok(())
    }

    /// A `~` replaces only a plain `~` on the same thing, which the user may not expect.
    fn note_double_counts(&self, new: &[Entry]) {
        let entries = self.draft.entries.iter();
        for (declaration, name) in entries.flat_map(|one| one.names().map(move |name| (one, name)))
        {
            let counts = |entry: &&Entry| {
                entry.is_about(name)
                    || entry.encloses_tilde_on(name)
                    || (*entry == declaration && entry.sort == Sort::Param { has_prior: true })
            };
            let found = self.draft.with_lines().filter(|(entry, _)| counts(entry)).collect_vec();
            let is_new = |entry: &Entry| new.iter().any(|new| new.text == entry.text);
            if found.len() > 1 && found.iter().any(|(entry, _)| is_new(entry)) {
                note(format_args!(
                    "note: `{name}` has a `~` on lines {}, and each counts. `:drop LINE` removes one.",
                    found.iter().map(|(_, lines)| lines.start).join(" and ")
                ));
            }
        }
    }

    pub(super) fn drop(&mut self, targets: &[String]) -> Result<(), Error> {
        let names = |(entry, lines): &(&Entry, std::ops::Range<usize>), target: &String| {
            target.parse().is_ok_and(|line| lines.contains(&line))
                || entry.names().any(|name| name == target)
                || entry.is_about(target)
        };
        let is_unknown =
            |target: &&String| !self.draft.with_lines().any(|entry| names(&entry, target));
        if let Some(target) = targets.iter().find(is_unknown) {
            let message = format!("the model has no name or line `{target}`");
            return Err(Error::with_help(message, "`:show` lists its lines."));
        }
        let (mut kept, mut dropped) = (Draft::default(), Vec::new());
        for entry in self.draft.with_lines() {
            match targets.iter().any(|target| names(&entry, target)) {
                true => dropped.push(first_line(entry.0)),
                false => kept.entries.push(entry.0.clone()),
            }
        }
        self.adopt(kept, &[])?;
        dropped.iter().for_each(|line| note(format_args!("dropped: {line}")));
        Ok(())
    }

    pub(super) fn undo(&mut self) -> Result<(), Error> {
        let (draft, file) =
            self.earlier.pop().ok_or_else(|| Error::of("there is nothing to undo"))?;
        if let Some(file) = file {
            self.file = file;
        }
        let undone = std::mem::replace(&mut self.draft, draft);
        let tell = |word, from: &Draft, to: &Draft| {
            let only = from.entries.iter().filter(|entry| !to.entries.contains(entry));
            only.for_each(|entry| note(format_args!("{word}: {}", first_line(entry))));
        };
        tell("dropped", &undone, &self.draft);
        tell("restored", &self.draft, &undone);
        Ok(())
    }

    /// Takes the file's model in place of this one.
    pub(super) fn load(&mut self, path: &Path) -> Result<(), Error> {
        if path.is_dir() {
            return self.open_run(path);
        }
        let text = source::read(path).map_err(|error| Error::cannot("read", path, error))?;
        let (stored, text) = (text.clone(), text.trim_start_matches('\u{feff}'));
        let name = path.display().to_string();
        let analysis = check::analyse(&name, text.into(), &mut source::read);
        show(&analysis.diagnostics, &analysis.sources);
        let entries = draft::entries(text, folder_of(path)).filter(|_| is_sound(&analysis));
        let draft = Draft { entries: entries.ok_or(Error::reported())? };
        let below = text.lines().rev().take_while(|line| fragment::words(line).is_empty());
        let trailer = below.fold(String::new(), |rest, line| format!("{line}\n{rest}"));
        let file = self.file.replace(ModelFile { path: path.into(), text: stored, trailer });
        self.earlier.push((std::mem::replace(&mut self.draft, draft), Some(file)));
        self.comments.clear();
        note(format_args!("loaded {name}"));
        self.show_data()
    }

    pub(super) fn save(&mut self, path: Option<PathBuf>, force: bool) -> Result<(), Error> {
        let path = path.or_else(|| Some(self.file.as_ref()?.path.clone()));
        let path =
            path.ok_or_else(|| Error::with_help("`:save` needs a file", "Try `:save model.bfm`."))?;
        let own = self.file.as_ref().filter(|file| file.path == path);
        let is_as_left =
            own.is_some_and(|own| source::read(&path).is_ok_and(|text| text == own.text));
        if path.exists() && !force && !is_as_left {
            let fault = if own.is_some() { "has been changed by something else" } else { "exists" };
            let message = format!("{} {fault}", path.display());
            return Err(Error::with_help(message, "Add --force to replace it."));
        }
        let trailer = self.file.as_ref().map(|file| file.trailer.clone()).unwrap_or_default();
        let text = self.draft.text(folder_of(&path)) + &self.comments + &trailer;
        output::write(&path, &text).map_err(|error| Error::cannot("write", &path, error))?;
        let mut command = vec!["forge".into(), "run".into(), path.display().to_string()];
        command.extend(self.data_flags().iter().map(|flag| flag.to_string_lossy().into_owned()));
        note(format_args!("saved. To fit it: {}", shell_words(&command)));
        self.file = Some(ModelFile { path, text, trailer });
        Ok(())
    }

    /// Takes these files in place of the present ones, or with none, describes those.
    pub(super) fn use_data(&mut self, data: DataArgs) -> Result<(), Error> {
        let is_change = !data.files.is_empty();
        let files = if is_change { &data.files } else { &self.data.files };
        if files.is_empty() {
            return Err(Error::with_help("there is no data yet", "Try `:data FILE`."));
        }
        for file in files {
            let tables = data::names_in(&DataFile::parse(file));
            for (table, names) in tables.map_err(|error| Error::of(error.message))? {
                print(format_args!("{table}: {}", listed(&names, LISTED_COLUMNS)))?;
            }
        }
        if is_change {
            self.data = data;
            self.fits.data_changed();
        }
        self.show_data()
    }

    pub(super) fn show_data(&self) -> Result<(), Error> {
        self.dataset(&self.draft, true)?;
        self.show_sizes(&self.draft.entries)
    }
}

fn first_line(entry: &Entry) -> String {
    entry.text.split_once('\n').map_or(entry.text.clone(), |(first, _)| format!("{first} …"))
}

fn listed(items: &[String], most: usize) -> String {
    let shown = items.iter().take(most).map(|item| printable(item));
    let rest = (items.len() > most).then(|| format!("and {} more", items.len() - most));
    shown.chain(rest).join(", ")
}
