//! The open buffers, and what the compiler makes of each.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use forge_front::check::{self, Analysis, Named, normalised};
use forge_front::diagnostic::{Diagnostic, shorten};
use forge_front::model::{Model, Op};
use forge_front::shard::{self, Placement, ShardPlan};
use forge_front::source::{self, FileId, Span};
use forge_front::syntax::{Declaration, Outline, Sort};
use lsp_types::{DidChangeTextDocumentParams, DidOpenTextDocumentParams, Location, Uri};
use rustc_hash::FxHashMap;

use super::text::Text;
use super::uri::{path_of, uri_of};

pub struct File {
    pub id: FileId,
    pub path: PathBuf,
    pub uri: Uri,
    pub text: Text,
    pub outline: Outline,
}

/// One buffer, checked as a model.
pub struct Checked {
    pub version: i32,
    /// The buffer, and then all that it uses.
    pub files: Vec<File>,
    pub diagnostics: Vec<Diagnostic>,
    /// What `--shard on` would add.
    pub hints: Vec<Diagnostic>,
    pub named: Vec<Named>,
    /// Where top-level values lie, by name, from the last version that had no errors.
    pub placements: FxHashMap<String, &'static str>,
}

impl Checked {
    pub fn own(&self) -> &File {
        &self.files[0]
    }

    /// Absent for the standard library.
    pub fn location(&self, span: Span) -> Option<Location> {
        let file = self.files.iter().find(|file| file.id == span.file)?;
        Some(Location::new(file.uri.clone(), file.text.range(span.start..span.end)))
    }
}

struct Buffer {
    uri: Uri,
    path: PathBuf,
    text: String,
    version: i32,
    checked: Option<Checked>,
    is_stale: bool,
}

#[derive(Default)]
pub struct Workspace {
    /// By the text of the URI.
    buffers: BTreeMap<String, Buffer>,
}

impl Workspace {
    pub fn open(&mut self, params: DidOpenTextDocumentParams) {
        let lsp_types::TextDocumentItem { uri, text, version, .. } = params.text_document;
        let path = normalised(&path_of(&uri));
        self.outdate(&path);
        let buffer = Buffer { uri, path, text, version, checked: None, is_stale: true };
        self.buffers.insert(buffer.uri.to_string(), buffer);
    }

    pub fn change(&mut self, params: DidChangeTextDocumentParams) {
        let document = params.text_document;
        let Some(buffer) = self.buffers.get_mut(document.uri.as_str()) else { return };
        for change in params.content_changes {
            let bytes = change.range.map_or(0..buffer.text.len(), |range| {
                let text = Text::new(buffer.text.clone());
                text.offset(range.start)..text.offset(range.end.max(range.start))
            });
            buffer.text.replace_range(bytes, &change.text);
        }
        buffer.version = document.version;
        let path = buffer.path.clone();
        self.outdate(&path);
    }

    pub fn close(&mut self, uri: &Uri) {
        self.buffers.remove(uri.as_str());
        self.touch();
    }

    /// Any file on disk may have changed.
    pub fn touch(&mut self) {
        self.buffers.values_mut().for_each(|buffer| buffer.is_stale = true);
    }

    /// Marks the buffers that read `path`, or that may have failed to.
    fn outdate(&mut self, path: &Path) {
        let depends = |checked: &Checked| {
            checked.files.iter().any(|file| file.path == path)
                || checked.diagnostics.iter().any(|found| found.code.starts_with("use:"))
        };
        for buffer in self.buffers.values_mut() {
            buffer.is_stale |= buffer.checked.as_ref().is_none_or(depends);
        }
    }

    pub fn checked(&self, uri: &Uri) -> Option<&Checked> {
        self.buffers.get(uri.as_str())?.checked.as_ref()
    }

    /// Checks the buffers that a change may have affected, and lists them.
    pub fn recheck(&mut self) -> Vec<Uri> {
        let stale = self.buffers.values().filter(|buffer| buffer.is_stale);
        // A bug in the compiler costs one buffer its answers until the next change.
        let check = |buffer| catch_unwind(AssertUnwindSafe(|| self.check(buffer))).ok();
        let results: Vec<_> = stale.map(check).collect();
        let stale = self.buffers.values_mut().filter(|buffer| buffer.is_stale);
        let updated = stale.zip(results).map(|(buffer, checked)| {
            (buffer.checked, buffer.is_stale) = (checked, false);
            buffer.uri.clone()
        });
        updated.collect()
    }

    fn buffer_at(&self, path: &Path) -> Option<&Buffer> {
        let path = normalised(path);
        self.buffers.values().find(|buffer| buffer.path == path)
    }

    fn read(&self, path: &Path) -> io::Result<String> {
        match self.buffer_at(path) {
            Some(open) => Ok(open.text.clone()),
            None if path.metadata()?.is_file() => source::read(path),
            // Reading a pipe might never end.
            None => Err(io::Error::other("it is not an ordinary file")),
        }
    }

    fn check(&self, buffer: &Buffer) -> Checked {
        let (name, text) = (buffer.path.to_string_lossy(), buffer.text.clone());
        let (Analysis { sources, diagnostics, model }, named) =
            check::inspect(&name, text, &mut |path| self.read(path));
        let files = (0..).zip(sources.files()).filter(|(_, file)| !file.built_in);
        let files = files.filter_map(|(id, file)| {
            let path = normalised(Path::new(&file.name));
            let open = if id == 0 { Some(buffer) } else { self.buffer_at(&path) };
            let uri = open.map(|open| open.uri.clone()).or_else(|| uri_of(&path))?;
            let (text, outline) = (Text::new(file.text.clone()), Outline::of(&file.text));
            Some(File { id: FileId(id), path, uri, text, outline })
        });
        let files: Vec<_> = files.collect();
        let (hints, placements) = match (model, &buffer.checked) {
            (Some(model), _) => {
                let plan = shard::analyse(&model, &sources);
                let placements = placements(&model, &plan, &named, &files[0]);
                let mut hints = [plan.faults, plan.warnings].concat();
                shorten(&mut hints);
                (hints, placements)
            }
            (None, Some(last)) => (Vec::new(), last.placements.clone()),
            (None, None) => Default::default(),
        };
        Checked { version: buffer.version, files, diagnostics, hints, named, placements }
    }
}

pub fn has_placement(declaration: &Declaration) -> bool {
    matches!(declaration.sort, Sort::Data | Sort::Param | Sort::Value)
}

fn placements(
    model: &Model,
    plan: &ShardPlan,
    named: &[Named],
    own: &File,
) -> FxHashMap<String, &'static str> {
    const SHARDED: &str = "sharded: each device has its own rows";
    // What the devices of a walker model share out is its walkers, which the plan does not cover.
    let declarations = own.outline.declarations.iter().filter(|_| model.vmc.is_none());
    let values: FxHashMap<_, _> = named.iter().map(|one| (one.span.start, one.value)).collect();
    let placed = declarations.filter(|found| has_placement(found)).filter_map(|found| {
        let value = *values.get(&found.name.start)?;
        let data = if let Op::Data(data) = model[value].op { Some(data) } else { None };
        let placement = match data.map(|data| plan.placements[data.0]) {
            _ if !plan.faults.is_empty() => "not sharded, since the model is not safe to shard",
            Some(Placement::ReplicatedByCaller) => "replicated, as `replicate` asks",
            Some(Placement::Sharded) => SHARDED,
            None if plan.sharded_values[value.0] => SHARDED,
            _ => "replicated: every device has all of it",
        };
        Some((own.text[found.name.clone()].to_owned(), placement))
    });
    placed.collect()
}
