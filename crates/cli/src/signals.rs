//! What Ctrl-C and the other signals that ask a process to end do, at each point of a command.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use forge_runtime::{cluster, temporary};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::failure::STOPPED;
use super::reporter::{note, stop_request};

/// A signal that comes again this soon is the same one: `timeout` sends each to a process and then
/// to its group.
const ECHO: Duration = Duration::from_millis(50);
/// A stop that takes longer than this says how to cut it short.
const PATIENCE: Duration = Duration::from_secs(1);

/// What SIGINT and SIGTERM do. However a signal ends the process, its temporary files go first.
#[derive(Clone)]
pub enum Response {
    End,
    /// Ends the process with this note, as a run that can be resumed.
    EndResumably(String),
    /// Sets `stop_request`. A second Ctrl-C ends the process.
    RequestStop,
    /// For the REPL. Ctrl-C is as under `RequestStop`, and SIGTERM ends the process.
    CancelCommand,
}

struct State {
    response: Response,
    /// When Ctrl-C was first pressed under this response.
    pressed: Option<Instant>,
}

static STATE: Mutex<State> = Mutex::new(State { response: Response::End, pressed: None });

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the thread that answers signals. A process calls it once.
pub fn watch() -> io::Result<()> {
    // With a handler, a write past the limit on file size fails like any other.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let ignored = Vec::from_iter([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&s| is_ignored(s)));
    let hangup = Some(SIGHUP).filter(|signal| !ignored.contains(signal));
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
    let answer_all =
        move || signals.forever().for_each(|signal| answer(signal, ignored.contains(&signal)));
    thread::Builder::new().spawn(answer_all).map(drop)
}

/// Gives the response that it replaces.
pub fn respond(response: Response) -> Response {
    std::mem::replace(&mut *state(), State { response, pressed: None }).response
}

/// Has SIGUSR1, a scheduler's warning, set `stop_request` under every response.
pub fn stop_on_sigusr1() -> io::Result<()> {
    signal_hook::flag::register(SIGUSR1, Arc::clone(stop_request())).map(drop)
}

/// As `nohup` and a script's `&` leave some signals.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn answer(signal: c_int, was_ignored: bool) {
    let (response, pressed) = {
        let State { response, pressed } = &mut *state();
        let earlier = *pressed;
        *pressed = earlier.or((signal == SIGINT).then(Instant::now));
        (response.clone(), earlier)
    };
    let is_first = signal == SIGINT && pressed.is_none();
    let is_second = signal == SIGINT && pressed.is_some_and(|first| first.elapsed() >= ECHO);
    match (response, signal) {
        (Response::RequestStop, SIGINT | SIGTERM) if !is_second => {
            request_stop(is_first, "end at once, back at the last checkpoint")
        }
        (Response::CancelCommand, SIGINT) if !is_second => request_stop(is_first, "leave the REPL"),
        (Response::End | Response::EndResumably(_), _) if was_ignored => {}
        (Response::EndResumably(advice), SIGINT | SIGTERM) => {
            temporary::abandon();
            note(advice);
            cluster::exit(STOPPED)
        }
        _ => {
            temporary::abandon();
            // Dying of the signal lets a shell stop its script too.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            cluster::exit(128 + signal as u8)
        }
    }
}

/// If the stop takes long, the first Ctrl-C is followed by a note of what a second would do.
fn request_stop(is_first: bool, second: &'static str) {
    stop_request().store(true, Relaxed);
    let pressed = state().pressed;
    let hint = move || {
        thread::sleep(PATIENCE);
        if pressed.is_some() && state().pressed == pressed {
            note(format_args!("\nnote: stopping; press Ctrl-C again to {second}"));
        }
    };
    if is_first {
        // The stop needs no thread, and the hint is not worth an error.
        let _ = thread::Builder::new().spawn(hint);
    }
}
