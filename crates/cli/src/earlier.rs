//! What to add when the model or data of an earlier release's run is refused.

use std::path::Path;

use forge_engine::Error;
use forge_engine::run::Manifest;
use forge_inference::vmc;

/// Follows errors that point into a model or its data, which may be just as they were for the run.
pub fn explain(folder: &Path, mut error: Error) -> Error {
    let sampled = || Some(Manifest::read(folder).ok()??.is_of_earlier_language());
    let walked =
        || Some(Manifest::<vmc::VmcSettings>::read_as(folder).ok()??.is_of_earlier_language());
    if error.message.is_none()
        && !error.diagnostics.is_empty()
        && sampled().or_else(walked) == Some(true)
    {
        error.message = Some(format!(
            "an earlier release of forge made the run in {}. If its model and data are as they \
             were, they have changed their meaning, so mend them and fit again. `forge summary` and \
             `forge report` still read the run.",
            folder.display()
        ));
    }
    error
}
