//! A call of the engine: without the GIL, watched from another thread, and with faults as exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use forge_engine::{Error, Event, Observer, Severity};
use forge_front::deep_stack::on_deep_stack;
use forge_front::diagnostic::{Diagnostic, render};
use forge_front::source::Sources;
use forge_inference::driver::RunEvent;
use forge_runtime::options::spell;
use pyo3::prelude::*;

pub mod raised {
    pyo3::import_exception!(forge._errors, Error);
    pyo3::import_exception!(forge._errors, Stopped);
}

/// A message, with each option named as a keyword.
pub fn spelt(message: &str) -> String {
    spell(message, keyword)
}

fn keyword(name: &str, value: Option<&str>) -> String {
    let keyword = name.replace('-', "_");
    match (name, value) {
        ("data", _) => "data".into(),
        ("with", _) => "`questions`".into(),
        ("fit-data", _) => "forge.load(folder, data)".into(),
        ("drop-missing" | "expected" | "force" | "prior" | "resume", _) => {
            format!("{keyword}=True")
        }
        (_, Some(value)) if value.parse::<f64>().is_ok() => format!("{keyword}={value}"),
        (_, Some(value)) => format!("{keyword}={value:?}"),
        (_, None) => format!("`{keyword}`"),
    }
}

fn rendered(diagnostic: &Diagnostic, sources: &Sources) -> String {
    render(&diagnostic.spelt(keyword), sources, false)
}

pub fn exception(error: Error) -> PyErr {
    let Error { diagnostics, sources, message, help, is_usage } = error;
    let mut text: String = diagnostics.iter().map(|one| rendered(one, &sources)).collect();
    text.extend(message.map(|message| spelt(&message)));
    text.extend(help.map(|help| format!("\n  help: {}", spelt(&help))));
    let otherwise = if is_usage { "usage" } else { "failed" };
    let code = diagnostics.first().map_or(otherwise, |first| first.code);
    raised::Error::new_err((text.trim_end().to_owned(), code))
}

/// For brief work that does not recurse.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> PyResult<T> {
    let result = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no cause is known");
        raised::Error::new_err((format!("this is a fault in forge: {cause}"), "internal"))
    });
    result?.map_err(exception)
}

pub fn call<T: Send>(py: Python, work: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    py.detach(|| guarded(|| on_deep_stack(work)?))
}

/// What a call has reported so far. Python polls it, so that the engine never waits for the GIL.
#[pyclass(frozen, module = "forge._forge")]
#[derive(Default)]
pub struct Watch {
    is_cancelled: AtomicBool,
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    /// Each one's level, code and text.
    messages: Vec<(&'static str, &'static str, String)>,
    steps: u64,
    unit: &'static str,
    /// The steps of all streams, as many as they will take, their unit and their divergences.
    progress: Option<(u64, u64, &'static str, u64)>,
}

impl Watch {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Watch {
    #[new]
    fn new() -> Watch {
        Watch::default()
    }

    fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    fn take_messages(&self) -> Vec<(&'static str, &'static str, String)> {
        std::mem::take(&mut self.heard().messages)
    }

    /// Whether a fit may have touched its folder.
    fn has_started(&self) -> bool {
        !self.heard().unit.is_empty()
    }

    fn progress(&self) -> Option<(u64, u64, &'static str, u64)> {
        self.heard().progress
    }
}

impl Observer for Watch {
    fn notify(&self, event: Event) {
        let mut heard = self.heard();
        match event {
            Event::Diagnostics(found, sources) => heard.messages.extend(
                found
                    .iter()
                    .map(|one| ("warning", one.code, rendered(one, sources).trim_end().into())),
            ),
            Event::Message(severity, text) => {
                let level = match severity {
                    Severity::Status => "status",
                    Severity::Note => "note",
                    Severity::Warning => "warning",
                };
                heard.messages.push((level, level, spelt(text)));
            }
            Event::Started(start) => {
                (heard.steps, heard.unit) = (start.steps, start.unit);
                heard.messages.push(("status", "status", start.description.into()));
            }
            Event::Run(RunEvent::Progress(streams)) => {
                let done = streams.iter().map(|stream| stream.steps).sum();
                let divergences = streams.iter().map(|stream| stream.divergences).sum();
                let all = heard.steps * streams.len() as u64;
                heard.progress = Some((done, all, heard.unit, divergences));
            }
            Event::Run(_) => {}
        }
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    fn is_abandoned(&self) -> bool {
        self.is_cancelled()
    }
}
