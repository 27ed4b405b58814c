//! What to add when the model or data of an earlier release's run is refused.

use std::path::Path;

use forge_engine::run::Manifest;
use forge_inference::vmc;

use super::failure::Failure;
use super::voice::note;

/// Follows errors that point into a model or its data, which may be just as they were for the run.
pub fn explain(folder: &Path, failure: &Failure) {
    let sampled = || Some(Manifest::read(folder).ok()??.is_of_earlier_language());
    let walked =
        || Some(Manifest::<vmc::Settings>::read_as(folder).ok()??.is_of_earlier_language());
    if matches!(failure, Failure::Reported) && sampled().or_else(walked) == Some(true) {
        note(format_args!(
            "note: an earlier release of forge made the run in {}. If its model and data are as they \
             were, they have changed their meaning, so mend them and fit again. `forge summary` and \
             `forge report` still read the run.",
            folder.display()
        ));
    }
}
