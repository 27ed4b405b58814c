//! The manual's pages, taken apart into prose and code.

use std::path::Path;

use super::{files_in, in_project, read};

/// `tests/diagnostics` runs the blocks of this page, half of which are broken on purpose.
const DIAGNOSTICS: &str = "docs/diagnostics.md";

pub enum Piece {
    /// A paragraph, a heading or a table, on one line.
    Prose(String),
    /// An indented block counts as `sh`.
    Block { language: String, text: String },
}

pub struct Page {
    pub path: String,
    pub pieces: Vec<Piece>,
}

pub fn pages() -> Vec<Page> {
    let readmes = ["README.md", "examples/README.md", "benches/README.md"].map(String::from);
    readmes.into_iter().chain(files_in("docs", ".md")).map(Page::read).collect()
}

/// What stands between backticks.
pub fn spans(prose: &str) -> impl Iterator<Item = &str> {
    prose.split('`').skip(1).step_by(2)
}

impl Page {
    pub fn read(path: String) -> Page {
        let (text, mut pieces) = (read(&path), Vec::new());
        let mut lines = text.lines();
        while let Some(first) = lines.find(|line| !line.is_empty()) {
            let mut until =
                |end| lines.by_ref().take_while(|line| *line != end).collect::<Vec<_>>();
            pieces.push(if let Some(language) = first.strip_prefix("```") {
                Piece::Block { language: language.into(), text: until("```").join("\n") + "\n" }
            } else if first.starts_with("    ") {
                let text = [vec![first], until("")].concat().join("\n");
                Piece::Block { language: "sh".into(), text }
            } else {
                Piece::Prose([vec![first], until("")].concat().join(" "))
            });
        }
        pieces.retain(|piece| path != DIAGNOSTICS || matches!(piece, Piece::Prose(_)));
        Page { path, pieces }
    }

    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Prose(prose) => Some(prose.as_str()),
            Piece::Block { .. } => None,
        })
    }

    pub fn blocks(&self, wanted: &str) -> impl Iterator<Item = &str> {
        self.pieces.iter().filter_map(move |piece| match piece {
            Piece::Block { language, text } if language == wanted => Some(text.as_str()),
            _ => None,
        })
    }

    fn has_anchor(&self, anchor: &str) -> bool {
        let slug = |heading: &str| {
            let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
            kept.trim().to_lowercase().replace(' ', "-")
        };
        self.prose().filter(|prose| prose.starts_with('#')).any(|heading| slug(heading) == anchor)
    }
}

#[test]
fn every_link_leads_somewhere_and_the_readme_leads_to_every_page() {
    let (mut broken, readme) = (Vec::new(), read("README.md"));
    for page in pages() {
        let text: String = page.prose().flat_map(|prose| prose.split('`').step_by(2)).collect();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = Path::new(&page.path);
            let target = if file.is_empty() { own.into() } else { own.with_file_name(file) };
            let has_anchor = || Page::read(target.display().to_string()).has_anchor(anchor);
            if !in_project(&target).exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.path));
            }
        }
        if page.path.starts_with("docs/") && !readme.contains(&format!("]({})", page.path)) {
            broken.push(format!("README.md has no link to {}", page.path));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
