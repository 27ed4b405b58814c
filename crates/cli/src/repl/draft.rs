//! The model that is being built: statements that replace one another, kept in an order that works.

use std::path::{Path, PathBuf};

use forge_front::source::FileId;
use forge_front::syntax::ast::{DefinitionKind, ExprKind, Name, Statement, StatementKind};
use forge_front::syntax::{self, fragment};

/// What a statement defines. A later statement with the same key takes its place.
#[derive(Clone, Debug, PartialEq)]
enum Key {
    Value(String),
    Function(String),
    Distribution(String),
    /// The words left of a `~`.
    Subject(Vec<String>),
    /// All the words of any other statement, or the keyword of one that a model has only once.
    Words(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Data,
    Param {
        has_prior: bool,
    },
    Walker,
    /// A `let`, `output`, `fn` or `dist`: it matters only to what mentions it.
    Definition,
    Use,
    /// A part of the density, or a placement.
    Term,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The comments and blank lines before it.
    above: String,
    pub text: String,
    pub sort: Sort,
    keys: Vec<Key>,
    /// The names that a `data` statement introduces, unless an earlier statement has.
    pub dimensions: Vec<String>,
    /// Where the file of a `use` is, wherever the model is saved.
    used: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    pub entries: Vec<Entry>,
}

/// The statements of some text that has no syntax error. Its `use`s are relative to `folder`.
pub fn entries(text: &str, folder: &Path) -> Option<Vec<Entry>> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let (statements, errors) = syntax::parse(FileId(0), text);
    let mut done = 0;
    let entries = statements.iter().map(|statement| {
        let start = statement.span.start;
        let end =
            statement.span.end + text[statement.span.end..].lines().next().map_or(0, str::len);
        let above = text[done.min(start)..start].trim_end_matches([' ', '\t']);
        done = text[end..].find('\n').map_or(text.len(), |at| end + at + 1);
        Entry::new(statement, above, text[start..end].trim_end(), folder)
    });
    errors.is_empty().then(|| entries.collect())
}

impl Entry {
    fn new(statement: &Statement, above: &str, text: &str, folder: &Path) -> Entry {
        let value = |name: &Name| Key::Value(name.text.clone());
        let words = || fragment::words(text).into_iter().map(String::from);
        let (mut dimensions, mut used) = (Vec::new(), None);
        let (sort, keys) = match &statement.kind {
            StatementKind::Data { name, ty, .. } => {
                let indexed = ty.arguments.iter().filter(|_| ty.kind.text == "index");
                dimensions.extend(
                    indexed.clone().filter_map(|listed| Some(listed.name.as_ref()?.text.clone())),
                );
                let sizes = indexed.map(|argument| &argument.value).chain(&ty.shape);
                dimensions.extend(sizes.filter_map(|size| match &size.kind {
                    ExprKind::Name(name) => Some(name.text.clone()),
                    _ => None,
                }));
                (Sort::Data, vec![value(name)])
            }
            StatementKind::Param(unknown) => {
                (Sort::Param { has_prior: unknown.prior.is_some() }, vec![value(&unknown.name)])
            }
            StatementKind::Walker(unknown) => (Sort::Walker, vec![value(&unknown.name)]),
            StatementKind::Output { name, .. } => (Sort::Definition, vec![value(name)]),
            StatementKind::Let(binding) => {
                let named = binding.names.iter().filter(|name| name.text != "_");
                (Sort::Definition, named.map(value).collect())
            }
            StatementKind::Definition(definition) => {
                let is_distribution = definition.kind == DefinitionKind::Distribution;
                let key = if is_distribution { Key::Distribution } else { Key::Function };
                (Sort::Definition, vec![key(definition.name.text.clone())])
            }
            StatementKind::Use(path) => {
                let path = folder.join(&path.value);
                let path =
                    path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path);
                (Sort::Use, vec![Key::Words(vec![used.insert(path).display().to_string()])])
            }
            StatementKind::Tilde { .. } => {
                (Sort::Term, vec![Key::Subject(words().take_while(|word| word != "~").collect())])
            }
            StatementKind::Wavefunction(_)
            | StatementKind::Potential(_)
            | StatementKind::Antisymmetric(_) => {
                (Sort::Term, vec![Key::Words(words().take(1).collect())])
            }
            _ => (Sort::Term, vec![Key::Words(words().collect())]),
        };
        Entry { above: above.into(), text: text.into(), sort, keys, dimensions, used }
    }

    /// What it declares, apart from dimensions.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().filter_map(|key| match key {
            Key::Value(name) | Key::Function(name) | Key::Distribution(name) => Some(&name[..]),
            Key::Subject(_) | Key::Words(_) => None,
        })
    }

    pub fn is_distribution(&self) -> bool {
        matches!(self.keys[..], [Key::Distribution(_)])
    }

    /// Whether it is `name ~ …`, or a statement that a model has once and `name` is its keyword.
    pub fn is_about(&self, name: &str) -> bool {
        matches!(&self.keys[..], [Key::Subject(words) | Key::Words(words)] if words == &[name])
    }

    /// Whether it is a loop or branch that has `name` on the left of a `~`.
    pub fn encloses_tilde_on(&self, name: &str) -> bool {
        let is_on = |line: &str| {
            let words = fragment::words(line.rsplit('{').next().unwrap_or(line));
            words.first() == Some(&name)
        };
        let mut before_tildes = self.text.lines().flat_map(|line| line.split('~').rev().skip(1));
        matches!(self.keys[..], [Key::Words(_)]) && before_tildes.any(is_on)
    }

    pub fn mentions(&self, name: &str) -> bool {
        fragment::words(&self.text).contains(&name)
    }

    fn provides(&self, name: &str) -> bool {
        self.names().chain(self.dimensions.iter().map(String::as_str)).any(|own| own == name)
    }

    /// It may say yes where a local name hides the other's, and never says no wrongly.
    fn may_need(&self, other: &Entry) -> bool {
        fragment::words(&self.text).iter().any(|word| other.provides(word))
    }

    /// As it stands in a file in `folder`.
    fn written(&self, folder: &Path) -> String {
        let Some(used) = &self.used else { return format!("{}{}\n", self.above, self.text) };
        let shared = used.iter().zip(folder).take_while(|(own, other)| own == other).count();
        let up = folder.iter().skip(shared).map(|_| "..".as_ref());
        let path = up.chain(used.iter().skip(shared)).collect::<PathBuf>().display().to_string();
        format!("{}use \"{}\"\n", self.above, path.replace('\\', "\\\\").replace('"', "\\\""))
    }
}

impl Draft {
    /// As a file in `folder`.
    pub fn text(&self, folder: &Path) -> String {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        self.entries.iter().map(|entry| entry.written(&folder)).collect()
    }

    /// Each entry with the lines of its own text, from 1.
    pub fn with_lines(&self) -> impl Iterator<Item = (&Entry, std::ops::Range<usize>)> {
        self.entries.iter().scan(1, |next, entry| {
            let first = *next + entry.above.matches('\n').count();
            *next = first + entry.text.lines().count();
            Some((entry, first..*next))
        })
    }

    /// Adds a statement, and returns those that it replaces.
    pub fn enter(&mut self, mut entry: Entry) -> Vec<Entry> {
        let clashes = |old: &mut Entry| old.keys.iter().any(|key| entry.keys.contains(key));
        let place = self.entries.iter_mut().position(clashes);
        let replaced: Vec<_> = self.entries.extract_if(.., clashes).collect();
        if let Some(old) = replaced.first().filter(|_| entry.above.is_empty()) {
            entry.above = old.above.clone();
        }
        let place = place.unwrap_or(self.entries.len());
        self.entries.insert(place, entry);
        self.settle(place);
        replaced
    }

    /// Moves a statement below all that it needs, and with it whatever needs it in turn.
    fn settle(&mut self, place: usize) {
        let entry = &self.entries[place];
        let words = fragment::words(&entry.text);
        let provider = |word: &&str| self.entries.iter().position(|other| other.provides(word));
        let last_use = self.entries.iter().rposition(|other| other.sort == Sort::Use);
        let needed =
            words.iter().filter_map(provider).chain(last_use.filter(|_| entry.used.is_none()));
        let Some(last) = needed.max().filter(|&last| last > place) else { return };
        let (mut stay, mut go) = (Vec::new(), Vec::<Entry>::new());
        for entry in self.entries.drain(place..=last) {
            let follows = go.is_empty() || go.iter().any(|gone| entry.may_need(gone));
            if follows { &mut go } else { &mut stay }.push(entry);
        }
        self.entries.splice(place..place, stay.into_iter().chain(go));
    }

    /// Only the statements that `expression` needs, and with `density` those that a fit does.
    /// The others leave blank lines, so that errors point to the lines of the whole.
    pub fn needed_for(&self, expression: &str, density: bool) -> Draft {
        let words = fragment::words(expression);
        let is_root = |entry: &Entry| {
            entry.sort == Sort::Use
                || (density && entry.sort != Sort::Definition)
                || words.iter().any(|word| entry.provides(word))
        };
        let mut kept: Vec<bool> = self.entries.iter().map(is_root).collect();
        let mut pending: Vec<usize> = (0..kept.len()).filter(|&at| kept[at]).collect();
        while let Some(entry) = pending.pop().map(|at| &self.entries[at]) {
            let words = fragment::words(&entry.text);
            for (at, other) in self.entries.iter().enumerate() {
                // Labels, and the rows that are dropped, depend on all the data together.
                let is_needed = (entry.sort, other.sort) == (Sort::Data, Sort::Data)
                    || words.iter().any(|word| other.provides(word));
                if is_needed && !std::mem::replace(&mut kept[at], true) {
                    pending.push(at);
                }
            }
        }
        let (mut entries, mut next) = (Vec::new(), 1);
        for ((entry, lines), _) in self.with_lines().zip(kept).filter(|(_, kept)| *kept) {
            entries.push(Entry { above: "\n".repeat(lines.start - next), ..entry.clone() });
            next = lines.end;
        }
        Draft { entries }
    }

    /// Whether draws of one are draws of the other.
    pub fn has_density_of(&self, other: &Draft) -> bool {
        let [own, other] = [self, other].map(|draft| draft.needed_for("", true));
        let [own, other] = [&own, &other].map(|draft| {
            draft.entries.iter().map(|entry| (fragment::words(&entry.text), &entry.used))
        });
        own.eq(other)
    }

    pub fn has(&self, sort: Sort) -> bool {
        self.entries.iter().any(|entry| entry.sort == sort)
    }
}
