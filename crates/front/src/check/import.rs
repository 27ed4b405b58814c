//! `use`: the functions and distributions of another file.

use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::names::{Binding, Namespace, Scope};
use super::scope::Meaning;
use super::{Checked, Checker, Reader};
use crate::diagnostic::Diagnostic;
use crate::source::File;
use crate::syntax::ast::{Statement, StatementKind, Text};

#[derive(Default)]
pub struct Imports {
    /// What each file gives, once it has been read to the end.
    files: FxHashMap<PathBuf, Option<Vec<Binding>>>,
    /// Some file could not be read, so an unknown function may well be one of its own.
    pub incomplete: bool,
}

impl Checker {
    pub fn import(&mut self, written: &Text, read: Reader) {
        if !self.begin_statement(written.span) {
            return;
        }
        match self.deeper(written.span, |checker| checker.definitions_in(written, read)) {
            Ok(bindings) => {
                self.spent.work += bindings.len();
                for Binding { name, namespace, meaning, .. } in bindings {
                    self.declare(&name, namespace, meaning);
                }
            }
            Err(_) => self.imports.incomplete = true,
        }
    }

    fn definitions_in(&mut self, written: &Text, read: Reader) -> Checked<Vec<Binding>> {
        let user = Path::new(&self.sources.file(written.span.file).name);
        self.imports.files.entry(normalised(user)).or_default();
        let path = user.parent().unwrap_or(Path::new("")).join(&written.value);
        let key = normalised(&path);
        match self.imports.files.get(&key) {
            Some(Some(bindings)) => return Ok(bindings.clone()),
            Some(None) => {
                let error =
                    Diagnostic::error("use::cycle", format!("`{}` uses itself", key.display()));
                let help = "move what both files need into a third";
                return self.fail(error.label(written.span, "this closes the circle").help(help));
            }
            None => {}
        }

        self.require_shallow_use(written.span)?;
        let text = read(&path).or_else(|cause| {
            let message = format!("cannot read `{}`: {cause}", path.display());
            let error =
                Diagnostic::error("use::unreadable", message).label(written.span, "used here");
            self.fail(error.help("the path is relative to the file that holds the `use`"))
        })?;
        let file =
            self.sources.add(File { name: path.display().to_string(), text, built_in: false });
        let statements = self.parse(file, Some(written.span))?;

        let mut bindings: Vec<_> = self.nested(|checker| {
            checker.place.scope = checker.names.open(Scope::default());
            statements.iter().for_each(|statement| checker.imported(statement, read));
            let visible = checker.names.visible(checker.place.scope);
            visible.filter(|binding| binding.namespace != Namespace::Value).cloned().collect()
        });
        bindings.reverse();
        self.imports.files.insert(key, Some(bindings.clone()));
        Ok(bindings)
    }

    /// The file may be a whole model, of which only the definitions and their constants count.
    fn imported(&mut self, statement: &Statement, read: Reader) {
        match &statement.kind {
            StatementKind::Use(path) => self.import(path, read),
            StatementKind::Definition(_) | StatementKind::Broken { .. } => {
                self.statement(statement)
            }
            StatementKind::Let(binding) if let [name] = &binding.names[..] => {
                let meaning = Meaning::Deferred(Rc::new(binding.value.clone()), self.place.scope);
                self.declare(name, Namespace::Value, meaning);
            }
            _ => {}
        }
    }
}

/// The same for two spellings of a path, as far as their text tells.
pub fn normalised(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
