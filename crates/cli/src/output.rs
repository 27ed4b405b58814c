//! Writing results, so that a full disk or a crash never costs what was there before.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::sync::Once;
use std::time::SystemTime;

use forge_engine::Error;
use forge_runtime::temporary::{PLAIN, Pending};

use super::reporter::{self, note};

/// Writes a command's result. Unlike `println!`, it does not panic on a closed pipe.
pub fn print(text: impl Display) -> Result<(), Error> {
    print_exactly(format_args!("{text}\n"))
}

/// A reader such as `head` may close the pipe on purpose, so that is no failure.
pub fn print_exactly(text: impl Display) -> Result<(), Error> {
    static CLOSED: Once = Once::new();
    if reporter::is_muted() {
        return Ok(());
    }
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            CLOSED.call_once(|| note("note: standard output was closed before all was written"));
            Ok(())
        }
        done => {
            done.map_err(|error| Error::of(format!("cannot write to standard output: {error}")))
        }
    }
}

pub fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|file| file.modified()).ok()
}

/// Refuses an `--out` that is taken, unless it is a plain file and `--force` was given.
pub fn check_free(out: Option<&Path>, force: bool) -> Result<(), Error> {
    let Some((out, Ok(found))) = out.map(|out| (out, out.symlink_metadata())) else {
        return Ok(());
    };
    let help = match found.is_file() {
        true if force => return Ok(()),
        true => "Pass --force to replace it.",
        false => "Name a plain file.",
    };
    Err(Error::with_help(format_args!("{} exists", out.display()), help))
}

/// Like `fs::write`, but a plain file has its old text or its new one, whatever happens. It keeps
/// its permissions, and a link to it stays a link.
pub fn write(path: &Path, text: &str) -> io::Result<()> {
    if path.symlink_metadata().is_err() {
        return Pending::holding(path, PLAIN, text.as_bytes())?.finish();
    }
    let Some(old) = path.metadata().ok().filter(|old| old.is_file()) else {
        return fs::write(path, text);
    };
    if old.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let new = Pending::holding(&path.canonicalize()?, 0o600, text.as_bytes())?;
    // Only root may give a file away, and anybody may keep a group of their own.
    let _ = fchown(new.file(), Some(old.uid()), None);
    let _ = fchown(new.file(), None, Some(old.gid()));
    new.file().set_permissions(old.permissions())?;
    new.finish()
}
