//! What a name in a buffer stands for.

use std::ops::Range;
use std::sync::LazyLock;

use forge_front::check::{self, Entry, normalised};
use forge_front::syntax::{Declaration, Expected, Sort};
use itertools::Itertools;
use lsp_types::Location;

use super::workspace::{Checked, File};

static BUILT_IN: LazyLock<Vec<Entry>> = LazyLock::new(check::reference);

#[derive(Clone, Copy)]
pub enum Symbol<'a> {
    Declared(&'a File, &'a Declaration),
    BuiltIn(&'static Entry),
}

impl<'a> Symbol<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Symbol::Declared(file, declaration) => &file.text[declaration.name.clone()],
            Symbol::BuiltIn(entry) => entry.name,
        }
    }

    pub fn sort(self) -> Sort {
        match self {
            Symbol::Declared(_, declaration) => declaration.sort,
            Symbol::BuiltIn(entry) if entry.is_distribution => Sort::Distribution,
            Symbol::BuiltIn(_) => Sort::Function,
        }
    }

    /// Of a function or distribution: `name(formals)`, on one line.
    pub fn signature(self) -> String {
        let written = match self {
            Symbol::Declared(file, found) => &file.text[found.name.start..found.head.end],
            Symbol::BuiltIn(entry) => entry.signature,
        };
        let code = written.lines().map(|line| line.split('#').next().unwrap_or_default());
        let words = code.flat_map(str::split_whitespace).join(" ");
        words.replace("( ", "(").replace(", )", ")")
    }

    /// For a user's name, the comment lines right above its statement.
    pub fn documentation(self) -> String {
        let (file, declaration) = match self {
            Symbol::BuiltIn(entry) => return entry.documentation.clone(),
            Symbol::Declared(_, found) if matches!(found.sort, Sort::Local | Sort::Dimension) => {
                return String::new();
            }
            Symbol::Declared(file, declaration) => (file, declaration),
        };
        let before = &file.text[..declaration.head.start];
        let above = before[..before.rfind('\n').unwrap_or(0)].lines().rev();
        let comments = above.map_while(|line| line.trim_start().strip_prefix('#'));
        let comments = comments.map(|line| line.trim_start_matches('#').trim()).collect_vec();
        comments.iter().rev().join("\n")
    }
}

/// All that can be used at `offset`. Each shadows those after it in its namespace.
pub fn visible(checked: &Checked, offset: usize) -> Vec<Symbol<'_>> {
    let own = checked.own();
    let declared = own.outline.visible(offset).sorted_by_key(|found| found.scope.start);
    let declared = declared.rev().map(|found| Symbol::Declared(own, found));
    let used = checked.files[1..].iter().flat_map(|file| {
        let callable = file.outline.declarations.iter().filter(|found| found.sort.is_callable());
        callable.map(move |found| Symbol::Declared(file, found))
    });
    declared.chain(used).chain(BUILT_IN.iter().map(Symbol::BuiltIn)).collect()
}

pub fn resolve<'a>(checked: &'a Checked, word: &Range<usize>) -> Option<Symbol<'a>> {
    let own @ File { text, outline, .. } = checked.own();
    if let Some(found) = outline.declarations.iter().find(|found| found.name == *word) {
        return Some(Symbol::Declared(own, found));
    }
    let mut namesakes = visible(checked, word.start);
    namesakes.retain(|symbol| symbol.name() == &text[word.clone()]);
    let first = |fits: fn(Sort) -> bool| namesakes.iter().copied().find(|found| fits(found.sort()));
    match outline.expected(text, word.start) {
        Expected::Type | Expected::Nothing => None,
        _ if outline.names_argument(word) => None,
        Expected::Distribution => first(|sort| sort == Sort::Distribution),
        _ if outline.is_called(word) => {
            first(|sort| sort == Sort::Function).or_else(|| first(Sort::is_callable))
        }
        // `ode` takes a function by its name.
        _ => first(|sort| !sort.is_callable())
            .or_else(|| namesakes.first().copied().filter(|s| matches!(s, Symbol::Declared(..)))),
    }
}

/// The file that a quoted path in `user` names.
pub fn used_by<'a>(checked: &'a Checked, user: &File, quoted: &Range<usize>) -> Option<&'a File> {
    let written = &user.text[quoted.start + 1..quoted.end - 1];
    let path = user.path.parent()?.join(written.replace("\\\"", "\"").replace("\\\\", "\\"));
    let path = normalised(&path);
    checked.files.iter().find(|file| file.path == path)
}

pub fn definition(checked: &Checked, offset: usize) -> Option<Location> {
    let own = checked.own();
    let (file, bytes) = match own.outline.uses.iter().find(|path| path.contains(&offset)) {
        Some(path) => (used_by(checked, own, path)?, 0..0),
        None => match resolve(checked, &own.outline.word_at(offset)?)? {
            Symbol::Declared(file, declaration) => (file, declaration.name.clone()),
            Symbol::BuiltIn(_) => return None,
        },
    };
    Some(Location::new(file.uri.clone(), file.text.range(bytes)))
}
