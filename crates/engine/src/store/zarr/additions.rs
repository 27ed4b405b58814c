//! What a user has saved into a store, which forge must not delete.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use super::store::{DESCRIPTION, allowed_name, description};
use super::tree::{OWN_ARRAYS, names_of};
use crate::store::Manifest;

/// Paths from the root of the store of the run that `manifest` describes. A folder stands for all
/// that it holds.
pub fn additions(root: &Path, manifest: &Manifest) -> io::Result<Vec<String>> {
    // A name that was taken has gained `_`s.
    let stem = |name: &str| name.trim_end_matches('_').to_owned();
    let (groups, mut found) = (manifest.group_contents(), Vec::new());
    for group in names_in(root)? {
        let own = groups.iter().find(|own| own.0 == group).map(|own| names_of(&own.1));
        let Some(arrays) = own.or_else(|| derived_arrays(&root.join(&group))) else {
            found.push(group);
            continue;
        };
        let arrays: HashSet<_> = arrays.iter().map(|name| stem(&allowed_name(name))).collect();
        for array in names_in(&root.join(&group))? {
            let path = format!("{group}/{array}");
            if arrays.contains(&stem(&array)) {
                let others =
                    names_in(&root.join(&path))?.into_iter().filter(|name| !is_chunk(name));
                found.extend(others.map(|name| format!("{path}/{name}")));
            } else {
                found.push(path);
            }
        }
    }
    Ok(found)
}

/// The arrays that forge wrote in a group, if it is one that forge added after the run.
fn derived_arrays(group: &Path) -> Option<Vec<String>> {
    serde_json::from_value(description(group)?.get("attributes")?.get(OWN_ARRAYS)?.clone()).ok()
}

fn is_chunk(name: &str) -> bool {
    let mut parts = name.split('.');
    parts.next() == Some("c") && parts.all(|at| at.parse::<u64>().is_ok())
}

/// In order, without the node's own description. Anything but a real folder has none.
pub fn names_in(node: &Path) -> io::Result<Vec<String>> {
    if !node.symlink_metadata().is_ok_and(|about| about.is_dir()) {
        return Ok(Vec::new());
    }
    let names = fs::read_dir(node)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into()));
    let mut names: Vec<String> = names.collect::<io::Result<_>>()?;
    names.retain(|name| name != DESCRIPTION);
    names.sort();
    Ok(names)
}
