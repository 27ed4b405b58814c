//! The part of the standard library that is written in `.bfm`, embedded in the binary.

use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use super::built_in;
use super::names::Scope;
use super::scope::Function;
use crate::source::{File, FileId, Sources};
use crate::syntax;
use crate::syntax::ast::{Definition, StatementKind};

macro_rules! embed {
    ($($group:literal),* $(,)?) => {
        &[$(($group, include_str!(concat!("../../", env!("FORGE_STDLIB"), "/", $group, ".bfm")))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "math",
    "special",
    "arrays",
    "linear_algebra",
    "covariance",
    "bases",
    "dynamics",
    "quantum",
    "real",
    "positive",
    "bounded",
    "counts",
    "categorical",
    "multivariate",
    "combinators",
    "transforms",
];

/// The text of one definition. A model needs few of them, so each is parsed when first wanted.
struct Item {
    file: usize,
    bytes: Range<usize>,
    parsed: OnceLock<Option<Arc<Definition>>>,
}

/// A definition runs from a line that starts with `fn` or `dist` to the next such line.
static ITEMS: LazyLock<FxHashMap<&str, Item>> = LazyLock::new(|| {
    let mut items = FxHashMap::default();
    for (file, (_, text)) in FILES.iter().enumerate() {
        let (mut start, mut end) = (text.len(), text.len());
        for line in text.split_inclusive('\n').rev() {
            start -= line.len();
            let header = line.strip_prefix("fn ").or_else(|| line.strip_prefix("dist "));
            if let Some((name, _)) = header.and_then(|header| header.split_once('(')) {
                items.insert(name, Item { file, bytes: start..end, parsed: OnceLock::new() });
                end = start;
            }
        }
    }
    items
});

impl Item {
    fn definition(&self) -> Option<&Arc<Definition>> {
        let parse = || {
            // Blanks in place of what comes before keep the spans right.
            let text = " ".repeat(self.bytes.start) + &FILES[self.file].1[self.bytes.clone()];
            match syntax::parse(file_id(self.file), &text).0.pop()?.kind {
                StatementKind::Definition(definition) => Some(Arc::new(definition)),
                _ => None,
            }
        };
        self.parsed.get_or_init(parse).as_ref()
    }
}

/// In every compilation these files directly follow the model's own.
fn file_id(file: usize) -> FileId {
    FileId(file as u32 + 1)
}

pub fn add_sources(sources: &mut Sources) {
    for &(group, text) in FILES {
        let name = format!("stdlib/{group}.bfm");
        sources.add(File { name, text: text.into(), built_in: true });
    }
}

pub fn find(name: &str) -> Option<Function> {
    let definition = ITEMS.get(name)?.definition()?.clone();
    Some(Function { definition, scope: Scope::default(), built_in: true })
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ITEMS.keys().copied()
}

/// One function or distribution that users can call.
#[derive(Clone, Debug)]
pub struct Entry {
    pub name: &'static str,
    /// The file in `stdlib/` that holds it or its like, without the extension.
    pub group: &'static str,
    pub is_distribution: bool,
    pub signature: &'static str,
    pub documentation: String,
    /// The clauses that its definition has, such as `log_cdf` and `draw`.
    pub clauses: Vec<&'static str>,
}

/// Everything built in, group by group.
pub fn reference() -> Vec<Entry> {
    let mut public: Vec<_> = ITEMS.values().filter_map(Item::definition).collect();
    public.retain(|definition| !definition.name.text.starts_with('_'));
    public.sort_by_key(|definition| definition.name.span);
    let mut entries = built_in::entries();
    entries.extend(public.into_iter().map(|definition| entry(definition)));
    entries.sort_by_key(|entry| FILES.iter().position(|file| file.0 == entry.group));
    entries
}

fn entry(definition: &'static Definition) -> Entry {
    let name = definition.name.span;
    let (group, text) = FILES[name.file.0 as usize - 1];
    let above = text[..name.start].lines().rev().skip(1);
    let mut comment: Vec<_> =
        above.map_while(|line| line.strip_prefix("##")).map(str::trim).collect();
    comment.reverse();
    Entry {
        name: &definition.name.text,
        group,
        is_distribution: definition.is_distribution(),
        signature: text[name.start..definition.body.span.start].trim_end(),
        documentation: comment.join(" "),
        clauses: definition.clauses.iter().map(|clause| clause.name.text.as_str()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::Checker;
    use crate::diagnostic::render;

    #[test]
    fn the_library_parses_and_defines_each_name_once() {
        let mut seen: Vec<String> = built_in::names().map(String::from).collect();
        for (at, (group, text)) in FILES.iter().enumerate() {
            let (statements, diagnostics) = syntax::parse(file_id(at), text);
            assert_eq!(diagnostics, [], "in {group}");
            for statement in statements {
                let StatementKind::Definition(definition) = statement.kind else {
                    panic!("{group} holds something other than a definition");
                };
                assert!(!seen.contains(&definition.name.text), "{:?} again", definition.name);
                assert_eq!(*find(&definition.name.text).unwrap().definition, definition);
                seen.push(definition.name.text);
            }
        }
    }

    #[test]
    fn the_library_uses_only_names_that_exist() {
        let mut checker = Checker::new("empty", String::new());
        checker.place.in_library = true;
        for definition in ITEMS.values().filter_map(Item::definition) {
            checker.resolve_definition(definition).ok();
        }
        let faults = checker.diagnostics.iter().map(|fault| render(fault, &checker.sources, false));
        let faults: String = faults.collect();
        assert!(faults.is_empty(), "{faults}");
    }

    #[test]
    fn everything_public_is_documented() {
        for entry in reference() {
            assert!(!entry.documentation.is_empty(), "`{}` has no `##` comment", entry.name);
        }
    }
}
