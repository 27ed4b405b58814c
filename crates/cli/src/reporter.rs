//! All that goes to standard error. The processes of a job speak as one.

use std::fmt::Display;
use std::fs::{File, TryLockError};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use forge_engine::{Event, Observer, Severity};
use forge_front::diagnostic::{Diagnostic, render, shorten};
use forge_front::source::Sources;
use forge_runtime::cluster::Launcher;
use forge_runtime::options::flag;

use crate::text::with_flags;

/// Long enough for a launcher's other processes to come to the same fault.
const LINGER: Duration = Duration::from_secs(2);

static IS_MUTED: AtomicBool = AtomicBool::new(false);
static IS_REPEATING: AtomicBool = AtomicBool::new(false);
/// In a job, errors wait here until it is known which process tells its own.
static COMPLAINTS: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// Signals set this, to cancel what the engine is doing.
pub fn stop_request() -> &'static Arc<AtomicBool> {
    static STOP_REQUEST: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
    &STOP_REQUEST
}

/// Shows what the engine reports.
pub struct Terminal;

impl Observer for Terminal {
    fn notify(&self, event: Event) {
        match event {
            Event::Diagnostics(warnings, sources) => show(warnings, sources),
            Event::Message(Severity::Status, text) => note(text),
            Event::Message(Severity::Note, text) => note(format_args!("note: {text}")),
            Event::Message(Severity::Warning, text) => note(format_args!("warning: {text}")),
            Event::Started(_) | Event::Run(_) => {}
        }
    }

    fn is_cancelled(&self) -> bool {
        stop_request().load(Ordering::Relaxed)
    }
}

/// From here on only process 0 prints, and errors are held back.
pub fn join(rank: usize) {
    IS_MUTED.store(rank != 0, Ordering::Relaxed);
    *COMPLAINTS.lock().unwrap_or_else(PoisonError::into_inner) = Some(Vec::new());
}

/// The errors that were held back, if there are any.
pub fn leave() -> Option<String> {
    let held = COMPLAINTS.lock().unwrap_or_else(PoisonError::into_inner).take();
    held.filter(|held| !held.is_empty()).map(|held| held.join("\n"))
}

pub fn is_muted() -> bool {
    IS_MUTED.load(Ordering::Relaxed)
}

/// An earlier epoch of this run has shown the warnings about its model and data.
pub fn repeat(is_repeating: bool) {
    IS_REPEATING.store(is_repeating, Ordering::Relaxed);
}

fn warn(warning: impl Display) {
    if !is_muted() && !IS_REPEATING.load(Ordering::Relaxed) {
        say(warning);
    }
}

pub fn complain(error: impl Display) {
    match COMPLAINTS.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
        Some(held) => held.push(error.to_string()),
        None => say(error),
    }
}

/// Writes a line to standard error; in a job of several processes, only process 0 does.
pub fn note(line: impl Display) {
    if !is_muted() {
        say(with_flags(line));
    }
}

pub fn show(diagnostics: &[Diagnostic], sources: &Sources) {
    let colour = has_colour(&io::stderr());
    let mut diagnostics = diagnostics.to_vec();
    shorten(&mut diagnostics);
    for diagnostic in &diagnostics {
        let text = render(&diagnostic.spelt(flag), sources, colour);
        if diagnostic.is_error() { complain(text) } else { warn(text) }
    }
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// Writes a line to standard error in one piece. If that is closed, there is nobody to tell.
pub fn say(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Has one of a launcher's processes on each node `speak`, for when they cannot confer through
/// MPI. They have a parent in common, and the first to lock its entry in /proc speaks.
pub fn once(speak: impl FnOnce()) {
    if !Launcher::detect().is_some_and(|launcher| launcher.may_have_peers()) {
        return speak();
    }
    let parent = File::open(format!("/proc/{}", std::os::unix::process::parent_id()));
    if !matches!(parent.as_ref().map(File::try_lock), Ok(Err(TryLockError::WouldBlock))) {
        speak();
    }
    // Besides, a launcher kills the speaker as soon as another process fails.
    std::thread::sleep(LINGER);
}

/// Prints help, or a fault of usage, and gives the exit status.
pub fn usage(error: clap::Error) -> u8 {
    let mut status = error.exit_code();
    once(|| match error.print() {
        Err(cause) if status == 0 && cause.kind() != io::ErrorKind::BrokenPipe => {
            say(format_args!("error: cannot write to standard output: {cause}"));
            status = 1;
        }
        _ => {}
    });
    status as u8
}
