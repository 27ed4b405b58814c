//! What Ctrl-C and the other signals that ask a process to end do, at each stage of a command.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use forge_runtime::{cluster, temporary};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::failure::STOPPED;
use super::voice::note;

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
    /// Ctrl-C sets `stop_request` each time, for the caller to pass on.
    Relay,
    /// Ctrl-C ends the process only when it is pressed again.
    Confirm,
}

struct State {
    response: Response,
    /// When Ctrl-C was first pressed under this response.
    pressed: Option<Instant>,
}

static STATE: Mutex<State> = Mutex::new(State { response: Response::End, pressed: None });
static STOP_REQUEST: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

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

pub fn stop_request() -> &'static AtomicBool {
    &STOP_REQUEST
}

/// Has SIGUSR1, a scheduler's warning, set `stop_request` under every response.
pub fn heed_warnings() -> io::Result<()> {
    signal_hook::flag::register(SIGUSR1, Arc::clone(&STOP_REQUEST)).map(drop)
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
        (Response::Relay, SIGINT) => STOP_REQUEST.store(true, Relaxed),
        (Response::RequestStop, SIGINT | SIGTERM) if !is_second => {
            STOP_REQUEST.store(true, Relaxed);
            if is_first {
                // The stop needs no thread, and the hint is not worth an error.
                let _ = thread::Builder::new().spawn(hint);
            }
        }
        (Response::Confirm, SIGINT) if is_first => {
            note("\nnote: this cannot be stopped alone; press Ctrl-C again to leave the REPL");
        }
        (Response::Confirm, SIGINT) if !is_second => {}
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

fn hint() {
    thread::sleep(PATIENCE);
    note("\nnote: stopping; press Ctrl-C again to end at once, back at the last checkpoint");
}
