//! What to do about a run that is already in the folder, whichever kind it is.

use std::cell::Cell;

use super::checkpoint::Sealed;
use super::folder::{Durability, Folder, SUMMARY, ZARR, files_of};
use super::manifest::Recipe;
use super::{Error, IfExists, Manifest, Options, Platform};

/// What a run makes of its folder.
pub enum Start<S, C> {
    /// Once it has started, it removes these files of an earlier run.
    Afresh(Vec<String>),
    From(Box<Manifest<S>>, C),
}

impl Folder {
    /// Changes nothing. The folder may hold a run of this kind or of the `Other`.
    pub fn survey<S: Recipe, Other: Recipe, C: Sealed<Settings = S>>(
        &self,
        new: &Manifest<S>,
        options: &Options,
    ) -> Result<Start<S, C>, Error> {
        let folder = self.path();
        let afresh = |old: Vec<String>| self.check_room(new, &old).map(|()| Start::Afresh(old));
        if let Ok(Some(other)) = Manifest::<Other>::read_as(folder)
            && (options.if_exists == IfExists::Replace || other.failure.is_some())
        {
            return afresh(files_of(&other));
        }
        let Some(recorded) = Manifest::<S>::read_as(folder)? else { return afresh(Vec::new()) };
        let checkpoint = match options.if_exists {
            _ if recorded.failure.is_some() => None,
            IfExists::Replace => None,
            IfExists::Refuse => return Err(Error::Exists(folder.into())),
            IfExists::Resume => {
                if let Some(difference) = new.difference_from(&recorded) {
                    return Err(Error::Changed { folder: folder.into(), difference });
                }
                let checkpoint = match options.hand_over.and_then(Cell::take) {
                    Some(bytes) => Some(C::decode(&bytes, folder, &recorded)?),
                    None => C::read(folder, &recorded)?,
                };
                if checkpoint.is_none() && folder.join(SUMMARY).exists() {
                    let reason = "the run has finished, and its checkpoint is missing";
                    return Err(Error::damaged(folder, reason));
                }
                checkpoint
            }
        };
        match checkpoint {
            Some(checkpoint) => Ok(Start::From(recorded.into(), checkpoint)),
            None => afresh(files_of(&recorded)),
        }
    }

    /// Makes `manifest` the continuation of `recorded`. Gives the last other platform it was on.
    pub fn go_on<'r, S: Recipe>(
        &self,
        manifest: &mut Manifest<S>,
        recorded: &'r Manifest<S>,
        is_unfinished: bool,
    ) -> Result<Option<&'r Platform>, Error> {
        let platform = manifest.platforms[0].clone();
        let moved_from = recorded.platforms.iter().rfind(|&earlier| *earlier != platform);
        manifest.platforms = [&recorded.platforms[..], &[platform]].concat();
        manifest.platforms.dedup();
        let outdated: &[&str] = if is_unfinished { &[SUMMARY, ZARR] } else { &[] };
        if is_unfinished || manifest != recorded {
            self.write_manifest(manifest, outdated, Durability::Synced)?;
        }
        self.sync_beginning(manifest).map(|()| moved_from)
    }
}
