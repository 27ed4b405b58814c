//! What to do about a run that is already in the folder, whichever kind it is.

use std::cell::Cell;

use super::checkpoint::Resumable;
use super::folder::{
    CHECKPOINT, CONVERGENCE, CONVERGENCE_FINISHED, Durability, FINISHED, Folder, SUMMARY, ZARR,
    files_of,
};
use super::manifest::Recipe;
use super::{Error, IfExists, Manifest, Notice, Options, Source, zarr};

/// What a run makes of its folder.
pub enum Start<S, C> {
    /// Once it has started, it removes these files of an earlier run.
    Afresh(Vec<String>),
    From(Box<Resumption<S>>, C),
}

pub struct Resumption<S> {
    recorded: Manifest<S>,
    change: Change,
    is_unfinished: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    /// The run is already where it was asked to be.
    Nothing,
    Continue,
    /// It had finished, and is to be longer.
    Extend,
    /// An extension is past its new end. No state from there was kept, so the run goes back to
    /// where it had finished, with this many draws or measuring steps, and takes the same path again.
    Rewind {
        to: u64,
    },
}

impl<S> Resumption<S> {
    /// Whether there is nothing to do, so that no file may change.
    pub fn is_idle(&self) -> bool {
        self.change == Change::Nothing
    }

    /// The `CONVERGENCE` file that goes with the checkpoint, until the run goes on.
    pub fn convergence(&self) -> &'static str {
        match self.change {
            Change::Rewind { .. } => CONVERGENCE_FINISHED,
            _ => CONVERGENCE,
        }
    }
}

impl Folder {
    /// Changes nothing. The folder may hold a run of this kind or of the `Other`.
    pub fn survey<S: Recipe, Other: Recipe, C: Resumable<Settings = S>>(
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
                let handed = options.hand_over.and_then(Cell::take);
                let checkpoint = match &handed {
                    Some(bytes) => Some(C::decode(bytes, folder, &recorded)?),
                    None => C::read(folder, &recorded)?,
                };
                // It is still the latest, should this run have nothing to do.
                options.hand_over.inspect(|cell| cell.set(handed));
                if checkpoint.is_none() && folder.join(SUMMARY).exists() {
                    let reason = "the run has finished, and its checkpoint is missing";
                    return Err(Error::damaged(folder, reason));
                }
                checkpoint
            }
        };
        let Some(checkpoint) = checkpoint else { return afresh(files_of(&recorded)) };
        let (change, checkpoint) = self.change(&new.settings, &recorded, checkpoint, options)?;
        if change != Change::Nothing {
            options.hand_over.map(Cell::take);
        }
        let is_unfinished = *checkpoint.progress().start() < C::length(&new.settings);
        Ok(Start::From(Resumption { recorded, change, is_unfinished }.into(), checkpoint))
    }

    /// How `settings` change the recorded run, and the checkpoint to go on from.
    fn change<S: Recipe, C: Resumable<Settings = S>>(
        &self,
        settings: &S,
        recorded: &Manifest<S>,
        checkpoint: C,
        options: &Options,
    ) -> Result<(Change, C), Error> {
        let (length, old_length) = (C::length(settings), C::length(&recorded.settings));
        let (slowest, fastest) = checkpoint.progress().into_inner();
        let had_finished = slowest >= old_length;
        if fastest > length {
            let (flag, wanted) = settings.growing();
            let count = |progress: u64| progress.saturating_sub(length - wanted);
            let finished = match had_finished {
                true => Some(checkpoint),
                false => std::fs::read(self.path().join(FINISHED))
                    .ok()
                    .and_then(|bytes| C::decode(&bytes, self.path(), recorded).ok()),
            };
            let difference = match finished.map(|one| (count(*one.progress().end()), one)) {
                Some((to, finished)) if to <= wanted => {
                    return Ok((Change::Rewind { to }, finished));
                }
                Some((least, _)) => {
                    format!("it has finished with --{flag} {least}, and cannot be cut to {wanted}")
                }
                None => format!(
                    "it is past --{flag} {wanted}; the soonest that it can end is at --{flag} {}",
                    count(fastest)
                ),
            };
            return Err(Error::Changed { folder: self.path().into(), difference });
        }
        let mut results = C::RESULTS.iter().map(|&name| name.into()).chain(settings.files());
        let is_there = match had_finished {
            true => results.all(|name| self.path().join(name).exists()),
            false => options.stop_after.is_some_and(|last| slowest >= last),
        };
        let change = match () {
            () if length == old_length && is_there => Change::Nothing,
            () if length > old_length && had_finished => Change::Extend,
            () => Change::Continue,
        };
        Ok((change, checkpoint))
    }

    /// Makes `manifest` the run in the folder, in place of the one with the `old` files.
    pub fn start_afresh<S: Recipe>(
        &self,
        manifest: &Manifest<S>,
        old: &[String],
        sources: &[Source],
        notify: &mut dyn FnMut(&Notice),
    ) -> Result<(), Error> {
        if old.iter().any(|name| name == ZARR)
            && let Ok(Some(replaced)) = Manifest::read(self.path())
        {
            zarr::release(self, &replaced, notify)?;
        }
        self.begin(manifest, old, sources)
    }

    /// Makes `manifest` the continuation of the recorded run.
    pub fn go_on<S: Recipe>(
        &self,
        manifest: &mut Manifest<S>,
        Resumption { recorded, change, is_unfinished }: &Resumption<S>,
        notify: &mut dyn FnMut(&Notice),
    ) -> Result<(), Error> {
        // The checkpoint goes first, so that it fits the manifest at every moment.
        match *change {
            Change::Extend => {
                self.mirror(CONVERGENCE, CONVERGENCE_FINISHED)?;
                self.copy(CHECKPOINT, FINISHED)?;
            }
            Change::Rewind { to } => {
                self.copy(FINISHED, CHECKPOINT)?;
                self.mirror(CONVERGENCE_FINISHED, CONVERGENCE)?;
                let (flag, wanted) = manifest.settings.growing();
                notify(&Notice::Rewound { flag, wanted, to });
            }
            Change::Nothing | Change::Continue => {}
        }
        let platform = manifest.platforms[0].clone();
        let moved_from = recorded.platforms.iter().rfind(|&earlier| *earlier != platform);
        manifest.platforms = [&recorded.platforms[..], &[platform]].concat();
        manifest.platforms.dedup();
        manifest.language_version = recorded.language_version;
        let outdated: &[&str] = if *is_unfinished { &[SUMMARY] } else { &[] };
        if *is_unfinished || manifest != recorded {
            self.write_manifest(manifest, outdated, Durability::Synced)?;
        }
        moved_from.inspect(|&from| notify(&Notice::Moved { from: from.clone() }));
        self.sync_beginning(manifest)
    }
}
