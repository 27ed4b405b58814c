//! The words that can stand at one place. The editor narrows them down by what has been typed.

use forge_front::check::kind_names;
use forge_front::syntax::{Expected, Sort, fragment};
use lsp_types::{CompletionItem, CompletionItemKind as Kind, Documentation};
use rustc_hash::FxHashSet;

use super::hover::{markdown, types};
use super::names::{self, Symbol};
use super::workspace::Checked;

pub fn complete(checked: &Checked, offset: usize) -> Option<Vec<CompletionItem>> {
    let own = checked.own();
    let start = own.outline.word_at(offset).map_or(offset, |word| word.start);
    let expected = own.outline.expected(&own.text, start);
    let mut symbols = names::visible(checked, start);
    let mut seen = FxHashSet::default();
    symbols.retain(|symbol| {
        let sort = symbol.sort();
        let fits = match expected {
            Expected::Nothing | Expected::Type => false,
            Expected::Distribution => sort == Sort::Distribution,
            Expected::Statement => sort != Sort::Distribution,
            Expected::Expression => true,
        };
        fits && seen.insert((symbol.name(), sort.is_callable().then_some(sort as u8)))
    });
    let mut items: Vec<_> = symbols.into_iter().map(|symbol| item(checked, symbol)).collect();
    let mut add = |words: &mut dyn Iterator<Item = &str>, kind| {
        items.extend(words.map(|word| CompletionItem {
            label: word.into(),
            kind: Some(kind),
            sort_text: Some(format!("1{word}")),
            ..CompletionItem::default()
        }))
    };
    if expected == Expected::Type {
        add(&mut kind_names(), Kind::TYPE_PARAMETER);
    }
    if expected == Expected::Statement {
        add(&mut fragment::STATEMENT_WORDS.split(' '), Kind::KEYWORD);
    }
    if matches!(expected, Expected::Statement | Expected::Expression) {
        add(&mut fragment::OTHER_WORDS.split(' '), Kind::KEYWORD);
        add(&mut ["pi", "inf"].into_iter(), Kind::CONSTANT);
    }
    Some(items)
}

/// The user's own names sort first.
fn item(checked: &Checked, symbol: Symbol) -> CompletionItem {
    let (kind, detail) = match (symbol.sort(), symbol) {
        (Sort::Distribution, _) => (Kind::CLASS, Some(symbol.signature())),
        (Sort::Function, _) | (_, Symbol::BuiltIn(_)) => (Kind::FUNCTION, Some(symbol.signature())),
        (_, Symbol::Declared(_, declaration)) => (Kind::VARIABLE, types(checked, declaration)),
    };
    let rank = if matches!(symbol, Symbol::Declared(..)) { 0 } else { 2 };
    let documentation = Some(symbol.documentation()).filter(|text| !text.is_empty());
    CompletionItem {
        label: symbol.name().into(),
        kind: Some(kind),
        detail,
        documentation: documentation.map(|text| Documentation::MarkupContent(markdown(text))),
        sort_text: Some(format!("{rank}{}", symbol.name())),
        ..CompletionItem::default()
    }
}
