//! Reads the examples out of `docs/diagnostics.md`.

use std::collections::BTreeMap;

const PAGE: &str = include_str!("../../docs/diagnostics.md");
pub const MODEL: &str = "model.bfm";

/// Texts by file name.
pub type Files = BTreeMap<String, String>;

#[derive(Default)]
pub struct Entry {
    pub code: String,
    pub broken: Files,
    pub mended: Files,
    command: Option<String>,
}

impl Entry {
    /// What to give `forge`, if the entry states a command or has data.
    pub fn arguments(&self) -> Option<Vec<&str>> {
        if let Some(command) = &self.command {
            return Some(command.split_whitespace().skip(1).collect());
        }
        let data = self.broken.keys().filter(|name| !name.ends_with(".bfm"));
        let flags: Vec<_> = data.flat_map(|name| ["--data", name]).collect();
        (!flags.is_empty()).then(|| [vec!["check", MODEL], flags].concat())
    }
}

pub fn entries() -> Vec<Entry> {
    PAGE.split("\n### `").skip(1).map(entry).collect()
}

/// The codes in the table that ends the page.
pub fn codes_with_no_example() -> impl Iterator<Item = &'static str> {
    let (_, table) = PAGE.split_once("\n## Codes with no example").unwrap();
    table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next())
}

fn entry(section: &str) -> Entry {
    let mut entry = Entry { code: section.split('`').next().unwrap().into(), ..Entry::default() };
    let pieces: Vec<_> = section.split("```").collect();
    for pair in pieces.chunks_exact(2) {
        let caption = pair[0].trim_end().lines().last().unwrap();
        let (language, text) = pair[1].split_once('\n').unwrap();
        let name = caption.split('`').nth(1).unwrap_or(MODEL);
        if language == "sh" {
            entry.command = Some(text.into());
            continue;
        }
        if caption.starts_with("Broken") {
            entry.broken.insert(name.into(), text.into());
        } else {
            assert!(caption.starts_with("Mended"), "{}: {caption}", entry.code);
        }
        entry.mended.insert(name.into(), text.into());
    }
    entry
}

/// Writes out each `⟨COUNT × "TEXT"⟩`.
pub fn expand(text: &str) -> String {
    let pieces = text.split(['⟨', '⟩']).enumerate().map(|(at, piece)| {
        match piece.split_once(" × ").filter(|_| at % 2 == 1) {
            Some((count, text)) => text.trim_matches('"').repeat(count.parse().unwrap()),
            None => piece.into(),
        }
    });
    pieces.collect()
}
