//! What to say of a name, and of the call that is being typed.

use forge_front::check::Named;
use forge_front::model::Stage;
use forge_front::syntax::{Declaration, Sort};
use itertools::Itertools;
use lsp_types::{
    Documentation, Hover, HoverContents, MarkupContent, MarkupKind, ParameterInformation,
    ParameterLabel, SignatureHelp, SignatureInformation,
};

use super::names::{Symbol, resolve};
use super::workspace::{Checked, has_placement};

/// The most lines of a declaration, and the most types of a function's name, that are shown.
const SHOWN: usize = 6;

pub fn markdown(value: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value }
}

pub fn hover(checked: &Checked, offset: usize) -> Option<Hover> {
    let own = checked.own();
    let word = own.outline.word_at(offset)?;
    let symbol = resolve(checked, &word)?;
    let (code, facts) = match symbol {
        Symbol::Declared(file, declaration) => {
            let mut lines = file.text[declaration.head.clone()].trim_end().lines();
            let mut code: Vec<_> = lines.by_ref().take(SHOWN).collect();
            code.extend(lines.next().map(|_| "…"));
            (code.join("\n"), facts(checked, symbol, declaration))
        }
        Symbol::BuiltIn(entry) => {
            let has = ["log_cdf", "log_ccdf", "draw"].into_iter();
            let has: Vec<_> = has.filter(|clause| entry.clauses.contains(clause)).collect();
            let facts = (!has.is_empty()).then(|| format!("It has `{}`.", has.join("`, `")));
            let keyword = if entry.is_distribution { "dist" } else { "fn" };
            (format!("{keyword} {}", symbol.signature()), facts)
        }
    };
    let mut parts = vec![format!("```bfm\n{code}\n```"), symbol.documentation()];
    parts.extend(facts);
    parts.retain(|part| !part.is_empty());
    let contents = HoverContents::Markup(markdown(parts.join("\n\n")));
    Some(Hover { contents, range: Some(own.text.range(word)) })
}

fn instances<'a>(checked: &'a Checked, declared: &Declaration) -> impl Iterator<Item = &'a Named> {
    let start = declared.name.start;
    checked.named.iter().filter(move |named| named.span.start == start)
}

/// Of a value in the buffer. Within a function it may differ from call to call.
pub fn types(checked: &Checked, declaration: &Declaration) -> Option<String> {
    let types = instances(checked, declaration).map(|named| &named.ty).sorted().dedup();
    Some(types.take(SHOWN).join(" or ")).filter(|types| !types.is_empty())
}

fn facts(checked: &Checked, symbol: Symbol, declaration: &Declaration) -> Option<String> {
    if declaration.sort.is_callable() {
        return None;
    }
    let types = types(checked, declaration)?;
    let stage = instances(checked, declaration).map(|named| named.stage).max()?;
    let nature = match (declaration.sort, stage) {
        (Sort::Data, _) => "is data",
        (Sort::Dimension, _) => "is a dimension",
        (Sort::Param, _) => "is a parameter",
        (Sort::Walker, _) => "is a walker's position",
        (_, Stage::Constant) => "is a constant",
        (_, Stage::Data) => "depends on data alone",
        (_, Stage::Parameter) => "depends on the unknowns",
        (_, Stage::Random) => "is drawn at random",
    };
    let mut facts = format!("`{}: {types}` {nature}.", symbol.name());
    let placement = checked.placements.get(symbol.name());
    if let Some(placement) = placement.filter(|_| has_placement(declaration)) {
        facts += &format!(" It is {placement}.");
    }
    Some(facts)
}

/// A distribution's arguments are shown without the value, as a call writes them.
pub fn signature(checked: &Checked, offset: usize) -> Option<SignatureHelp> {
    let own = checked.own();
    let call = own.outline.call_at(offset)?;
    let symbol = resolve(checked, &call.name).filter(|symbol| symbol.sort().is_callable())?;
    let written = symbol.signature();
    let (name, formals) = written.strip_suffix(')')?.split_once('(')?;
    let formals = formals.split_once('|').map_or(formals, |(_, arguments)| arguments);
    let mut depth = 0;
    let formals = formals.split(|c| {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        c == ',' && depth == 0
    });
    let formals: Vec<_> = formals.map(str::trim).filter(|formal| !formal.is_empty()).collect();
    let active = match call.named.map(|named| &own.text[named]) {
        Some(name) => formals.iter().position(|one| one.split([':', ' ']).next() == Some(name)),
        None => {
            let rest = formals.iter().position(|formal| formal.ends_with("..."));
            Some(call.argument.min(rest.unwrap_or(usize::MAX)))
        }
    };
    let units = |text: &str| text.encode_utf16().count() as u32;
    let mut start = units(name) + 1;
    let parameters = formals.iter().map(|formal| {
        let label = ParameterLabel::LabelOffsets([start, start + units(formal)]);
        start += units(formal) + 2;
        ParameterInformation { label, documentation: None }
    });
    let signature = SignatureInformation {
        label: format!("{name}({})", formals.join(", ")),
        documentation: Some(Documentation::MarkupContent(markdown(symbol.documentation()))),
        parameters: Some(parameters.collect()),
        active_parameter: None,
    };
    let active_parameter = active.map(|at| at as u32);
    Some(SignatureHelp { signatures: vec![signature], active_signature: Some(0), active_parameter })
}
