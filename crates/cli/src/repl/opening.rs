//! Starting from a saved run, or from a formula.

use std::path::Path;

use forge_engine::Error;
use forge_engine::data::DataFile;
use forge_engine::fit::Run;
use forge_front::source;
use forge_runtime::temporary::folder_of;

use super::Repl;
use super::draft::{self, Draft};
use crate::flags::DataArgs;
use crate::new::FamilyArgs;
use crate::reporter::note;

impl Repl {
    pub(super) fn open_run(&mut self, folder: &Path) -> Result<(), Error> {
        let (copies, files, is_prior) = match Run::open(folder)? {
            Run::Posterior(run) => {
                (run.manifest.read_sources(folder)?, run.manifest.data_files, run.manifest.prior)
            }
            Run::Walkers(run) => {
                (run.manifest.read_sources(folder)?, run.manifest.data_files, false)
            }
        };
        let name = folder.display();
        let (own, used) =
            copies.split_first().ok_or_else(|| Error::of(format!("{name} has no model")))?;
        // The model at the prompt reads its `use`s from the disk.
        if let Some(changed) =
            used.iter().find(|one| source::read(one.name.as_ref()).ok().as_ref() != Some(&one.text))
        {
            let message = format!("{name} used {}, which has changed or is not here", changed.name);
            return Err(Error::with_help(
                message,
                "`forge summary --expr` reads the run's own copy.",
            ));
        }
        self.replace_model(own.text.trim_start_matches('\u{feff}'), folder_of(own.name.as_ref()))?;
        let drop_missing = files.drop_missing;
        self.data = DataArgs {
            files: files.source(folder).files.iter().map(DataFile::argument).collect(),
            drop_missing,
        };
        self.fits.adopt(folder.into(), self.draft.clone());
        note(format_args!("opened {name}"));
        // The prior's data need not have all that is declared.
        if is_prior { Ok(()) } else { self.show_data() }
    }

    pub(super) fn take_formula(&mut self, formula: &str, family: &FamilyArgs) -> Result<(), Error> {
        if self.data.files.is_empty() {
            return Err(Error::with_help("a formula needs data", "Try `:data FILE`."));
        }
        self.replace_model(&family.write(formula, &self.data.files)?.text, Path::new(""))?;
        self.list(&[])?;
        self.show_data()
    }

    /// The new model has no file for `:save` to replace.
    fn replace_model(&mut self, text: &str, folder: &Path) -> Result<(), Error> {
        let entries =
            draft::entries(text, folder).ok_or_else(|| Error::of("the model cannot be read"))?;
        self.earlier
            .push((std::mem::replace(&mut self.draft, Draft { entries }), Some(self.file.take())));
        self.comments.clear();
        Ok(())
    }
}
