//! `posterior.zarr`: a finished run's draws as an ArviZ data tree.

mod additions;
mod store;
mod tree;

use std::path::Path;
use std::{fs, io};

use additions::{additions, names_in};
use forge_front::diagnostic::printable;
use forge_runtime::temporary::{Scratch, uninterrupted};
use serde_json::json;
use store::{DESCRIPTION, ZarrWriter, description};
use tree::write_group;

use super::arviz::Group;
use super::draws::{Draws, MAX_NUMBERS_IN_MEMORY};
use super::folder::{Durability, Folder, ZARR, sync};
use super::{Manifest, PosteriorRun};
use crate::{Error, Observer};

const VERSION: u32 = 1;

/// A command that was asked for something else takes no more of the disk than this: 1 GiB.
const MOST_ADDED: u64 = 1 << 30;

/// Writes the store, around any groups and files that a user has added to an earlier one.
pub fn write(
    folder: &Folder,
    run: &PosteriorRun,
    durability: Durability,
    observer: &dyn Observer,
) -> Result<(), Error> {
    let (path, manifest) = (folder.path().join(ZARR), &run.manifest);
    let failed = Error::writing(&path);
    let scratch = Scratch::folder_in(folder.path()).map_err(&failed)?;
    let new = scratch.path().join(ZARR);
    let max_numbers = match run.draws {
        Draws::Files { max_numbers, .. } => max_numbers,
        Draws::Memory(_) => MAX_NUMBERS_IN_MEMORY,
    };
    let mut store = ZarrWriter::create(new.clone()).map_err(&failed)?;
    for group in &run.groups()? {
        write_group(&mut store, group, manifest, max_numbers, &failed)?;
    }
    let mut additions = additions(&path, manifest).map_err(&failed)?;
    // An array among forge's own has the old number of draws, so readers would refuse its group.
    if additions.iter().any(|addition| addition.contains('/')) {
        release(folder, manifest, observer)?;
        additions.clear();
    }
    additions.iter().for_each(|addition| store.list(&path, addition));
    let written = store.finish(json!({"forge_format_version": VERSION})).map_err(&failed)?;
    if durability == Durability::Synced {
        written.iter().try_for_each(|path| sync(path)).map_err(&failed)?;
    }
    if additions.is_empty() {
        folder.remove(ZARR)?;
        return uninterrupted(|| fs::rename(&new, &path)).map_err(&failed);
    }
    uninterrupted(|| replace_groups(&path, &new, &additions, scratch.path())).map_err(&failed)?;
    let additions = printable(&additions.join(", "));
    observer.note(format_args!(
        "{ZARR} keeps what was added to it, unchanged by any new draws: {additions}"
    ));
    Ok(())
}

/// Adds groups that follow from a run to the store in its folder, in place of any that forge added
/// before. They go when the run gains draws. An unfinished run has no store of its draws.
pub fn add_groups(folder: &Path, run: &PosteriorRun, groups: &[Group]) -> Result<(), Error> {
    let (path, manifest) = (folder.join(ZARR), &run.manifest);
    let groups = Vec::from_iter(groups.iter().filter(|group| !group.arrays.is_empty()));
    let Some(root) = description(&path).filter(|_| run.summary.finished && !groups.is_empty())
    else {
        return Ok(());
    };
    let bytes = groups.iter().map(|group| group.bytes()).fold(0, u64::saturating_add);
    if bytes > MOST_ADDED {
        let size = bytes as f64 / MOST_ADDED as f64;
        return Err(Error::of(format!("that would take {size:.1} GiB, and the limit is 1")));
    }
    let (_lock, failed) = (Folder::lock(folder)?, Error::writing(&path));
    if Manifest::read(folder)?.as_ref() != Some(manifest) {
        return Err(Error::of("the run has changed meanwhile"));
    }
    let is_new = |name: &str| groups.iter().any(|group| name.split('/').next() == Some(group.name));
    let additions = additions(&path, manifest).map_err(&failed)?;
    if let Some(name) = additions.iter().find(|name| is_new(name)) {
        return Err(Error::of(format!("it has {}, which forge did not write", printable(name))));
    }
    let scratch = Scratch::folder_in(folder).map_err(&failed)?;
    let new = scratch.path().join(ZARR);
    let mut store = ZarrWriter::create(new.clone()).map_err(&failed)?;
    for group in &groups {
        write_group(&mut store, group, manifest, MAX_NUMBERS_IN_MEMORY, &failed)?;
    }
    let mut kept = names_in(&path).map_err(&failed)?;
    kept.retain(|name| !is_new(name));
    kept.iter().for_each(|name| store.list(&path, name));
    let attributes = root.get("attributes").cloned().unwrap_or_else(|| json!({}));
    let written = store.finish(attributes).map_err(&failed)?;
    // Readers would fill in chunks that a power cut had lost.
    written.iter().try_for_each(|path| sync(path)).map_err(&failed)?;
    uninterrupted(|| replace_groups(&path, &new, &kept, scratch.path())).map_err(&failed)
}

/// Moves the store of the run that `manifest` describes out of the way, if a user has added to it.
pub fn release(folder: &Folder, manifest: &Manifest, observer: &dyn Observer) -> Result<(), Error> {
    let path = folder.path().join(ZARR);
    let additions = additions(&path, manifest).map_err(Error::reading(&path))?;
    if !additions.is_empty() {
        let mut names = (1_u64..).map(|n| folder.path().join(format!("posterior-old-{n}.zarr")));
        let to = names.find(|name| name.symlink_metadata().is_err()).expect("there is no last");
        fs::rename(&path, &to).map_err(Error::writing(&to))?;
        let (to, additions) = (to.display(), printable(&additions.join(", ")));
        observer.note(format_args!(
            "the old {ZARR} is now {to}, since it holds what forge did not write: {additions}"
        ));
    }
    Ok(())
}

/// What is `kept` never moves, so no crash can lose it. Meanwhile the root has no description, so
/// no reader takes it for a whole store.
fn replace_groups(store: &Path, new: &Path, kept: &[String], bin: &Path) -> io::Result<()> {
    let mut old = names_in(store)?;
    old.retain(|name| !kept.contains(name));
    old.extend(store.join(DESCRIPTION).exists().then(|| DESCRIPTION.into()));
    old.iter().rev().try_for_each(|name| fs::rename(store.join(name), bin.join(name)))?;
    let mut names = names_in(new)?.into_iter().chain([DESCRIPTION.into()]);
    names.try_for_each(|name| fs::rename(new.join(&name), store.join(name)))
}
