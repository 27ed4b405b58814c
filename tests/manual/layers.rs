//! The map in `docs/architecture.md` is whole, and dependencies point one way within each crate.

use std::collections::{BTreeMap, BTreeSet};

use super::markdown::Page;
use super::{files_in, read};

const CRATES: [&str; 7] = [
    "runtime/src",
    "crates/front/src",
    "crates/compiler/src",
    "crates/inference/src",
    "crates/engine/src",
    "crates/cli/src",
    "crates/python/src",
];

type Uses = BTreeMap<String, BTreeSet<String>>;

/// For each module directly in a folder, the others there that it names outside its tests.
fn uses(root: &str) -> Uses {
    let mut uses = Uses::new();
    for file in files_in(root, ".rs") {
        let path: Vec<&str> = file[root.len() + 1..].trim_end_matches(".rs").split('/').collect();
        if path.contains(&"tests") || ["lib", "main", "mod"].contains(&path[0]) {
            continue;
        }
        let text = read(&file);
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        // This many steps up from the file are the folder too.
        let relative = "super::".repeat(path.len() - usize::from(path.ends_with(&["mod"])));
        let paths =
            ["crate::", &relative].map(|start| product.split(start).skip(1).collect::<Vec<_>>());
        let used = paths.concat().into_iter().flat_map(first_names).filter(|name| *name != path[0]);
        uses.entry(path[0].into()).or_default().extend(used.map(String::from));
    }
    uses
}

/// `a` of `a::b`, and `a` and `c` of `{a::b, c}`.
fn first_names(path: &str) -> Vec<&str> {
    let mut depth = 0;
    let items = match path.strip_prefix('{') {
        None => vec![path],
        Some(group) => Vec::from_iter(group.split(';').next().unwrap().split(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && depth == 0
        })),
    };
    let is_end = |c: char| !c.is_alphanumeric() && c != '_';
    items.into_iter().filter_map(|item| item.trim().split(is_end).next()).collect()
}

/// What is left once each module that needs none of the rest, or that none needs, has been taken away.
fn tangle(mut uses: Uses) -> Uses {
    loop {
        let before = uses.clone();
        uses.retain(|module, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && before.values().any(|used| used.contains(module))
        });
        if uses == before {
            return uses;
        }
    }
}

#[test]
fn no_modules_depend_on_each_other_in_a_circle() {
    for root in CRATES {
        assert_eq!(tangle(uses(root)), Uses::new());
    }

    let mut compiler = uses("crates/compiler/src");
    compiler.get_mut("ir").unwrap().insert("autodiff".into());
    assert!(tangle(compiler).keys().eq(["autodiff", "ir"]), "a circle would not be found");
}

#[test]
fn every_module_is_on_the_map() {
    let page = read("docs/architecture.md");
    let rows = page.lines().filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    let mapped: String = rows.collect();
    for module in CRATES[..5].iter().flat_map(|root| uses(root).into_keys()) {
        assert!(mapped.contains(&format!("`{module}`")), "`{module}` has no row");
    }
}

#[test]
fn the_map_quotes_the_code_as_it_is() {
    let files = [files_in("crates", ".rs"), files_in("tests/programs", ".rs")].concat();
    let code: String = files.iter().map(|file| read(file)).collect();
    let page = Page::read("docs/architecture.md".into());
    assert_ne!(page.blocks("rust").count(), 0);
    for quoted in page.blocks("rust") {
        assert!(code.contains(quoted), "{quoted}");
    }
}
