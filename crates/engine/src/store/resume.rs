//! What to do about a run that is already in the folder, whichever kind it is.

use super::folder::{CHECKPOINT, Durability, FINISHED, Folder, SUMMARY, ZARR, files_of};
use super::{
    CheckpointFile, Copies, ExistingRun, FolderOptions, IfExists, Manifest, Platform, StoredMethod,
    zarr,
};
use crate::{Error, Observer};

/// What a run makes of its folder.
pub enum Start<S> {
    /// Once it has started, it removes these files of an earlier run.
    Afresh(Vec<String>),
    From(Box<Resumption<S>>),
}

/// With the checkpoint to go on from.
type Inspection<S> =
    (Start<S>, Option<CheckpointFile<<S as forge_inference::method::Settings>::State>>);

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

impl<S> Start<S> {
    /// Whether there is nothing to do, so that no file may change.
    pub fn is_idle(&self) -> bool {
        matches!(self, Start::From(how) if how.change == Change::Nothing)
    }
}

impl Folder {
    /// Changes nothing in the folder, which may hold a run of any method.
    pub(super) fn inspect<S: StoredMethod>(
        &self,
        new: &Manifest<S>,
        options: &FolderOptions,
    ) -> Result<Inspection<S>, Error> {
        let folder = self.path();
        let afresh =
            |old: Vec<String>| self.check_room(new, &old).map(|()| (Start::Afresh(old), None));
        let replaces = options.if_exists == IfExists::Replace;
        if let Some(old) = ExistingRun::of(folder).filter(|old| replaces || old.has_failed) {
            return afresh(old.files);
        }
        let Some(recorded) = Manifest::<S>::read_as(folder)? else { return afresh(Vec::new()) };
        if replaces || recorded.failure.is_some() {
            return afresh(files_of(&recorded));
        }
        if options.if_exists == IfExists::Refuse {
            return Err(Error::with_help(
                format_args!("{} already holds a run", folder.display()),
                "Pass ⟨resume⟩ to go on with it, ⟨force⟩ to replace it, or another ⟨out⟩.",
            ));
        }
        if let Some(difference) = new.difference_from(&recorded) {
            return Err(Error::cannot_resume(folder, difference));
        }
        let handed = options.hand_over.and_then(|hand_over| hand_over.checkpoint.lock().ok());
        let checkpoint = match handed.as_deref().and_then(Option::as_ref) {
            Some(bytes) => Some(CheckpointFile::decode(bytes, folder, &recorded)?),
            None => CheckpointFile::read(folder, &recorded)?,
        };
        let Some(checkpoint) = checkpoint else {
            return match folder.join(SUMMARY).exists() {
                true => Err(Error::damaged(
                    folder,
                    "the run has finished, and its checkpoint is missing",
                )),
                false => afresh(files_of(&recorded)),
            };
        };
        let (change, checkpoint) =
            self.change(&new.settings, &recorded, checkpoint, options.stop_after)?;
        let is_unfinished = *S::steps_taken(&checkpoint.state).start() < new.settings.total_steps();
        Ok((Start::From(Resumption { recorded, change, is_unfinished }.into()), Some(checkpoint)))
    }

    /// How `settings` change the recorded run, and the checkpoint to go on from.
    fn change<S: StoredMethod>(
        &self,
        settings: &S,
        recorded: &Manifest<S>,
        checkpoint: CheckpointFile<S::State>,
        stop_after: Option<u64>,
    ) -> Result<(Change, CheckpointFile<S::State>), Error> {
        let (length, old_length) = (settings.total_steps(), recorded.settings.total_steps());
        let (slowest, fastest) = S::steps_taken(&checkpoint.state).into_inner();
        let had_finished = slowest >= old_length;
        if fastest > length {
            let (option, wanted) = settings.length();
            let count = |progress: u64| progress.saturating_sub(length - wanted);
            let finished = match had_finished {
                true => Some(checkpoint),
                false => std::fs::read(self.path().join(FINISHED))
                    .ok()
                    .and_then(|bytes| CheckpointFile::decode(&bytes, self.path(), recorded).ok()),
            };
            let difference = match finished
                .map(|one| (count(*S::steps_taken(&one.state).end()), one))
            {
                Some((to, finished)) if to <= wanted => {
                    return Ok((Change::Rewind { to }, finished));
                }
                Some((least, _)) => {
                    format!(
                        "it has finished with ⟨{option} {least}⟩, and cannot be cut to {wanted}"
                    )
                }
                None => format!(
                    "it is past ⟨{option} {wanted}⟩; the soonest that it can end is at ⟨{option} {}⟩",
                    count(fastest)
                ),
            };
            return Err(Error::cannot_resume(self.path(), difference));
        }
        let mut results = S::RESULTS.iter().map(|&name| name.into()).chain(settings.stream_files());
        let is_there = match had_finished {
            true => results.all(|name| self.path().join(name).exists()),
            false => stop_after.is_some_and(|last| slowest >= last),
        };
        let change = match () {
            () if length == old_length && is_there => Change::Nothing,
            () if length > old_length && had_finished => Change::Extend,
            () => Change::Continue,
        };
        Ok((change, checkpoint))
    }

    /// Makes `manifest` the run in the folder, in place of the one with the `old` files.
    pub(super) fn start_afresh<S: StoredMethod>(
        &self,
        manifest: &Manifest<S>,
        old: &[String],
        copies: Copies,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        if old.iter().any(|name| name == ZARR)
            && let Ok(Some(replaced)) = Manifest::read(self.path())
        {
            zarr::release(self, &replaced, observer)?;
        }
        self.begin(manifest, old, copies)
    }

    /// Makes `manifest` the continuation of the recorded run.
    pub(super) fn go_on<S: StoredMethod>(
        &self,
        manifest: &mut Manifest<S>,
        Resumption { recorded, change, is_unfinished }: &Resumption<S>,
        copies: Copies,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        // The checkpoint goes first, so that it fits the manifest at every moment.
        match *change {
            Change::Extend => self.copy(CHECKPOINT, FINISHED)?,
            Change::Rewind { to } => {
                self.copy(FINISHED, CHECKPOINT)?;
                let (option, wanted) = manifest.settings.length();
                observer.note(format_args!(
                    "the run was past ⟨{option} {wanted}⟩, so it drops all after the first {to} and \
                     goes on from there"
                ));
            }
            Change::Nothing | Change::Continue => {}
        }
        // The data is the same, so any copy still serves, and may be all that is left of it.
        match recorded.data_files.copies > 0 && recorded.data_files.source(self.path()).exists() {
            true => manifest.data_files.clone_from(&recorded.data_files),
            false => self.write_data(copies)?,
        }
        let platform = manifest.platforms[0].clone();
        let moved_from = recorded.platforms.iter().rfind(|&earlier| *earlier != platform);
        let own_build = platform.build.clone();
        manifest.platforms = [&recorded.platforms[..], &[platform]].concat();
        manifest.platforms.dedup();
        manifest.language_version = recorded.language_version;
        let outdated: &[&str] = if *is_unfinished { &[SUMMARY] } else { &[] };
        if *is_unfinished || manifest != recorded {
            self.write_manifest(manifest, outdated, Durability::Synced)?;
        }
        if let Some(Platform { forge_version, build, backend, instruction_set }) = moved_from {
            let which = if *build == own_build { "" } else { "another build of " };
            observer.note(format_args!(
                "part of this run was on {which}forge {forge_version}, {backend}, {instruction_set}. \
                 Its draws are valid, but their bits may differ from an unbroken run's."
            ));
        }
        self.sync_beginning(manifest)
    }
}
