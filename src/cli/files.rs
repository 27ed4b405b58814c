//! The files that commands write outside a run. Each appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use super::session::Failure;

/// Permissions, from which the umask takes its part.
pub const PLAIN: u32 = 0o666;
pub const EXECUTABLE: u32 = 0o777;

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|file| file.modified()).ok()
}

/// Refuses an `--out` that is taken, unless it is a plain file and `--force` was given.
pub fn check_free(out: Option<&Path>, force: bool) -> Result<(), Failure> {
    let Some((out, Ok(found))) = out.map(|out| (out, out.symlink_metadata())) else {
        return Ok(());
    };
    let help = match found.is_file() {
        true if force => return Ok(()),
        true => "Pass --force to replace it.",
        false => "Name a plain file.",
    };
    Err(Failure::with_help(format_args!("{} exists", out.display()), help))
}

/// For a file that `--out` could have put elsewhere.
pub fn unwritable(out: &Path, cause: io::Error) -> Failure {
    let message = format_args!("cannot write {}: {cause}", out.display());
    Failure::with_help(message, "Choose another file with --out.")
}

/// Whatever was at `path` stays until `fill` has succeeded, and whoever has it open is not disturbed.
pub fn write_with<E: From<io::Error>>(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&File) -> Result<(), E>,
) -> Result<(), E> {
    let mut builder = tempfile::Builder::new();
    let partial = builder.permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(path))?;
    fill(partial.as_file())?;
    partial.persist(path).map_err(|failed| failed.error)?;
    Ok(())
}

pub fn write(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    write_with(path, mode, |mut file| file.write_all(bytes))
}

/// Changes the text of a file of the user's. It keeps its permissions, and a link to it stays a link.
pub fn rewrite(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let metadata = fs::metadata(&path)?;
    if metadata.permissions().readonly() || !metadata.is_file() {
        return Err(io::Error::other("it is read-only, or not an ordinary file"));
    }
    write_with(&path, 0o600, |mut file| {
        file.write_all(text.as_bytes())?;
        file.set_permissions(metadata.permissions())?;
        file.sync_all()
    })
}
