//! The part of the standard library that is written in `.bfm`, embedded and parsed once.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;

use super::built_in;
use super::scope::{Function, Namespace, Scope};
use crate::source::{File, FileId, Sources};
use crate::syntax::ast::{Definition, Statement, StatementKind};

macro_rules! embed {
    ($($group:literal),* $(,)?) => {
        &[$(($group, include_str!(concat!("../../stdlib/", $group, ".bfm")))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "math",
    "special",
    "arrays",
    "linear_algebra",
    "covariance",
    "dynamics",
    "real",
    "positive",
    "bounded",
    "counts",
    "categorical",
    "multivariate",
    "combinators",
    "transforms",
];

static DEFINITIONS: LazyLock<FxHashMap<String, Arc<Definition>>> = LazyLock::new(|| {
    let statements = (0..FILES.len()).flat_map(|at| parse(at).0);
    let definitions = statements.filter_map(|statement| match statement.kind {
        StatementKind::Definition(found) => Some((found.name.text.clone(), Arc::new(found))),
        _ => None,
    });
    definitions.collect()
});

/// In every compilation these files directly follow the model's own.
fn parse(at: usize) -> (Vec<Statement>, Vec<crate::diagnostic::Diagnostic>) {
    crate::syntax::parse(FileId(at as u32 + 1), FILES[at].1)
}

pub(super) fn add_sources(sources: &mut Sources) {
    for &(group, text) in FILES {
        sources.add(File {
            name: format!("stdlib/{group}.bfm"),
            text: text.into(),
            built_in: true,
        });
    }
}

pub(super) fn find(name: &str) -> Option<Function> {
    let definition = DEFINITIONS.get(name)?.clone();
    Some(Function { definition, scope: Scope::EMPTY, built_in: true })
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.keys().map(String::as_str)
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
    let mut public: Vec<_> =
        DEFINITIONS.values().filter(|d| !d.name.text.starts_with('_')).collect();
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
        is_distribution: Namespace::of(definition) == Namespace::Distribution,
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
    use crate::source::Span;

    #[test]
    fn the_library_parses_and_defines_each_name_once() {
        let mut seen: Vec<String> = built_in::names().map(String::from).collect();
        for (at, (group, _)) in FILES.iter().enumerate() {
            let (statements, diagnostics) = parse(at);
            assert_eq!(diagnostics, [], "in {group}");
            for statement in statements {
                let StatementKind::Definition(definition) = statement.kind else {
                    panic!("{group} holds something other than a definition");
                };
                assert!(!seen.contains(&definition.name.text), "{:?} again", definition.name);
                seen.push(definition.name.text);
            }
        }
    }

    #[test]
    fn the_library_uses_only_names_that_exist() {
        let mut sources = Sources::default();
        let file = sources.add(File { name: "empty".into(), text: String::new(), built_in: false });
        add_sources(&mut sources);
        let mut checker = Checker::new(sources, Vec::new(), Span { file, start: 0, end: 0 });
        checker.place.in_library = true;
        for definition in DEFINITIONS.values() {
            checker.survey_definition(definition).ok();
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
