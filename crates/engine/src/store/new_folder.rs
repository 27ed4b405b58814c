//! A folder for a run that was given none.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use forge_runtime::temporary::{self, Cleanup, uninterrupted};

use super::folder::remove_if_abandoned;
use crate::Error;

pub struct NewFolder {
    pub path: PathBuf,
    /// Removes the folders that were made for the run, if it leaves nothing there.
    _made: Vec<Cleanup>,
}

impl NewFolder {
    /// Creates `stem-N` for the first free N, so that runs started together get a folder each.
    pub fn claim(stem: &Path) -> Result<NewFolder, Error> {
        let parent = stem.parent().unwrap_or(stem);
        let claim = || uninterrupted(|| NewFolder::first_free(parent, stem));
        // Another run that fails may take an empty parent away meanwhile.
        claim().or_else(|_| claim()).map_err(|error| {
            let parent = parent.display();
            Error::of(format!(
                "cannot make a folder under {parent}/: {error}; choose one with ⟨out⟩"
            ))
        })
    }

    fn first_free(parent: &Path, stem: &Path) -> io::Result<NewFolder> {
        let parents = temporary::create_folders(parent)?;
        fs::read_dir(parent)?.flatten().for_each(|entry| remove_if_abandoned(&entry.path()));
        let mut number = 1_u64;
        loop {
            let path = PathBuf::from(format!("{}-{number}", stem.display()));
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                created => {
                    created?;
                    let folder = path.clone();
                    let own = Cleanup::new(move || drop(fs::remove_dir(folder)));
                    return Ok(NewFolder { path, _made: vec![own, parents] });
                }
            }
        }
    }
}
