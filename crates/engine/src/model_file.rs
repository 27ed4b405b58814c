//! A model's file: text, or a built model.

use std::io::Read;
use std::path::{Path, PathBuf};

use forge_compiler::compile::{self, Compiled, Options};
use forge_front::check::{self, Analysis};
use forge_front::model::Model;
use forge_front::source;

use crate::built::{self, Opened, Programs};
use crate::{Error, Observer};

/// Where a model's code comes from.
pub struct Supply {
    path: PathBuf,
    programs: Option<Programs>,
}

pub fn read(path: &Path, observer: &dyn Observer) -> Result<(Analysis, Supply), Error> {
    read_within(Path::new(""), path, observer)
}

/// As if `folder` were the working directory, so that no name in the result mentions it.
pub fn read_within(
    folder: &Path,
    name: &Path,
    observer: &dyn Observer,
) -> Result<(Analysis, Supply), Error> {
    let path = folder.join(name);
    let unreadable = |cause| Error::cannot("read", &path, cause);
    let mut file = std::fs::File::open(&path).map_err(unreadable)?;
    // Only a built model may be of any length.
    let mut bytes = Vec::new();
    let start = file.by_ref().take(source::MOST_BYTES as u64).read_to_end(&mut bytes);
    start.map_err(unreadable)?;
    if !built::is_built(&path, &bytes) {
        let text = source::read_from(bytes.chain(file)).map_err(unreadable)?;
        let read = &mut |used: &Path| source::read(&folder.join(used));
        let analysis = check::analyse(&name.display().to_string(), text, read);
        return Ok((analysis, Supply { path, programs: None }));
    }
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    let Opened { analysis, programs } =
        built::open(&bytes).map_err(|cause| Error::cannot("read", &path, cause))?;
    if let Err(maker) = &programs {
        observer.note(format_args!(
            "{} is from another forge ({maker}), so its source is compiled afresh",
            path.display()
        ));
    }
    Ok((analysis, Supply { path, programs: programs.ok() }))
}

impl Supply {
    /// Compiles only what the file does not hold.
    pub fn compiled(&self, model: &Model, options: Options) -> Result<Compiled, Error> {
        let stored = self.programs.as_ref().map_or(Ok(None), |programs| programs.load(options));
        match stored {
            Ok(Some(compiled)) => Ok(compiled),
            Ok(None) => Ok(compile::compile(model, options)?),
            Err(cause) => Err(Error::cannot("run", &self.path, cause)),
        }
    }
}
