//! Writing results, so that a full disk or a crash never costs what was there before.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::sync::Once;
use std::time::SystemTime;

use forge_engine::Error;
use forge_engine::predict::spreadsheet_text;
use forge_runtime::temporary::{PLAIN, Pending};
use serde_json::Value;

use super::reporter::{self, note};

/// Writes a command's result. Unlike `println!`, it does not panic on a closed pipe.
pub fn print(text: impl Display) -> Result<(), Error> {
    print_exactly(format_args!("{text}\n"))
}

pub fn print_exactly(text: impl Display) -> Result<(), Error> {
    Ok(Stdout.write_all(text.to_string().as_bytes())?)
}

/// A reader such as `head` may close the pipe on purpose, so that is no failure.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static CLOSED: Once = Once::new();
        if reporter::is_muted() {
            return Ok(bytes.len());
        }
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                CLOSED
                    .call_once(|| note("note: standard output was closed before all was written"));
            }
            Err(error) => {
                return Err(io::Error::other(format!("cannot write to standard output: {error}")));
            }
            Ok(()) => {}
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints named rows of JSON fields as CSV, under the fields of the widest.
pub fn print_csv(rows: &[(String, Value)]) -> Result<(), Error> {
    let fields = rows.iter().filter_map(|row| row.1.as_object()).max_by_key(|fields| fields.len());
    let fields =
        Vec::from_iter(fields.into_iter().flat_map(|fields| fields.keys()).map(String::as_str));
    let mut writer = csv::Writer::from_writer(Stdout);
    writer.write_record(["variable"].iter().chain(&fields))?;
    for (name, row) in rows {
        let cells = fields.iter().map(|&field| match &row[field] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            number => number.to_string(),
        });
        writer.write_record([spreadsheet_text(name).into_owned()].into_iter().chain(cells))?;
    }
    Ok(writer.flush()?)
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
