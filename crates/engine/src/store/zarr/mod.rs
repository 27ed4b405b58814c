//! `posterior.zarr`: a finished run's draws as an ArviZ data tree.

mod additions;
mod store;
mod tree;

use std::path::Path;
use std::{fs, io};

use additions::{additions, names_in};
use forge_front::diagnostic::printable;
use forge_inference::nuts::SAMPLER_COLUMNS;
use forge_runtime::temporary::{Scratch, uninterrupted};
use store::DESCRIPTION;
use tree::{Chunking, DataTree};

use super::Manifest;
use super::draws::{DrawBlock, Draws};
use super::folder::{Durability, Folder, ZARR, sync};
use super::posterior::header;
use crate::{Error, Observer};

/// Writes the store, around any groups and files that a user has added to an earlier one.
pub fn write(
    folder: &Folder,
    manifest: &Manifest,
    draws: &Draws,
    durability: Durability,
    observer: &dyn Observer,
) -> Result<(), Error> {
    let path = folder.path().join(ZARR);
    let failed = Error::writing(&path);
    let scratch = Scratch::folder_in(folder.path()).map_err(&failed)?;
    let new = scratch.path().join(ZARR);
    let tree = fill(&new, folder, manifest, draws)?;
    let mut additions = additions(&path, manifest).map_err(&failed)?;
    // An array among forge's own has the old number of draws, so readers would refuse its group.
    if additions.iter().any(|addition| addition.contains('/')) {
        release(folder, manifest, observer)?;
        additions.clear();
    }
    let written = tree.finish(&path, &additions).map_err(&failed)?;
    if durability == Durability::Synced {
        written.iter().try_for_each(|path| sync(path)).map_err(&failed)?;
    }
    if additions.is_empty() {
        folder.remove(ZARR)?;
        return uninterrupted(|| fs::rename(&new, &path)).map_err(&failed);
    }
    uninterrupted(|| replace_groups(&path, &new, scratch.path())).map_err(&failed)?;
    let additions = printable(&additions.join(", "));
    observer.note(format_args!(
        "{ZARR} keeps what was added to it, unchanged by any new draws: {additions}"
    ));
    Ok(())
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

/// The user's own groups never move, so no crash can lose them. Meanwhile the root has no
/// description, so no reader takes it for a whole store.
fn replace_groups(store: &Path, new: &Path, bin: &Path) -> io::Result<()> {
    let mut names = names_in(new)?;
    names.push(DESCRIPTION.into());
    let mut old = names.iter().rev().filter(|name| store.join(name).exists());
    old.try_for_each(|name| fs::rename(store.join(name), bin.join(name)))?;
    names.iter().try_for_each(|name| fs::rename(new.join(name), store.join(name)))
}

/// Writes all but the root. Draws that are not in memory are read once, a chunk at a time.
fn fill<'a>(
    root: &Path,
    folder: &Folder,
    manifest: &'a Manifest,
    draws: &Draws,
) -> Result<DataTree<'a>, Error> {
    let columns = manifest.columns()?;
    let (header, width) = (header(&columns), SAMPLER_COLUMNS.len() + columns.len());
    let (chains, rows) = (manifest.settings.chains, manifest.settings.rows() as usize);
    let chunking = match *draws {
        Draws::Files { max_numbers, .. } if chains * rows * width > max_numbers => {
            let parts = rows.div_ceil((max_numbers / width).max(1));
            Chunking { chains: 1, rows: rows.div_ceil(parts) }
        }
        _ => Chunking { chains, rows },
    };
    let path = folder.path().join(ZARR);
    let failed = Error::writing(&path);
    let mut tree = DataTree::create(root.into(), manifest, &columns, chunking).map_err(&failed)?;
    let mut write = |place, rows: &[&[f64]]| tree.write_chunks(place, rows).map_err(&failed);
    if let Draws::Memory(blocks) = draws {
        write([0, 0], &blocks.iter().map(DrawBlock::values).collect::<Vec<_>>())?;
        return Ok(tree);
    }
    let (mut held, mut read) = (Vec::new(), 0);
    for chain in 0..chains {
        draws.each_row(chain, &header, 0..width, rows, |row| {
            let (draw, is_last) = (read % rows, (chain + 1).is_multiple_of(chunking.chains));
            held.extend_from_slice(row);
            read += 1;
            if is_last && (draw + 1 == rows || (draw + 1).is_multiple_of(chunking.rows)) {
                write([chain / chunking.chains, draw / chunking.rows], &[&held])?;
                held.clear();
            }
            Ok(())
        })?;
    }
    Ok(tree)
}
