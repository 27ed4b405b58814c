//! Shows a run as it goes, and has signals stop it. indicatif draws its bars only when standard error
//! is a terminal.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use forge_engine::{Event, Job, Observer};
use forge_inference::driver::RunEvent;
use forge_inference::method::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use super::{RunArgs, advice};
use crate::reporter::{Terminal, note};
use crate::signals::{self, Response};

/// More chains than this share one bar.
const MAX_BARS: usize = 8;

pub struct RunReporter<'a> {
    args: &'a RunArgs,
    is_alone: bool,
    screen: MultiProgress,
    state: Mutex<(Started, Vec<ProgressBar>)>,
}

#[derive(Default)]
pub struct Started {
    pub folder: PathBuf,
    steps: u64,
    /// Such as "2000 iterations".
    pub all: String,
}

impl<'a> RunReporter<'a> {
    pub fn new(args: &'a RunArgs, job: Job) -> Self {
        let is_alone = job.world.size() == 1 && args.elastic.is_none();
        RunReporter { args, is_alone, screen: MultiProgress::new(), state: Mutex::default() }
    }

    /// Clears the bars.
    pub fn end(self) -> (&'a RunArgs, Started) {
        (self.args, std::mem::take(&mut self.state().0))
    }

    fn state(&self) -> MutexGuard<'_, (Started, Vec<ProgressBar>)> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn show(&self, streams: &[Progress]) {
        let (started, bars) = &mut *self.state();
        let per_bar = if streams.len() > MAX_BARS { streams.len() } else { 1 };
        for (index, chains) in streams.chunks(per_bar).enumerate() {
            let steps = chains.iter().map(|chain| chain.steps).sum::<u64>() / chains.len() as u64;
            let status = &chains.iter().min_by_key(|chain| chain.steps).expect("it has one").status;
            if index == bars.len() {
                let bar = self
                    .screen
                    .add(bar(started.steps).with_message(status.clone()).with_position(steps));
                // What a resumed run did earlier says nothing about its speed.
                bar.reset_eta();
                bars.push(bar);
            }
            bars[index].set_prefix(match (streams.len(), chains.len()) {
                (1, _) => String::new(),
                (_, 1) => format!("chain {} ", index + 1),
                (_, all) => format!("{all} chains "),
            });
            bars[index].set_message(
                match chains.iter().map(|chain| chain.divergences).sum::<u64>() {
                    0 => status.to_string(),
                    divergences => format!("{status}, {divergences} divergent"),
                },
            );
            bars[index].set_position(steps);
        }
    }
}

impl Observer for RunReporter<'_> {
    fn notify(&self, event: Event) {
        // The REPL answers signals in its own way.
        let owns_signals = !self.args.from_repl;
        match event {
            Event::Started(start) => {
                if owns_signals {
                    signals::respond(Response::RequestStop);
                }
                note(start.description);
                let (folder, all) =
                    (start.folder.map(Into::into), format!("{} {}", start.steps, start.unit));
                self.state().0 =
                    Started { folder: folder.unwrap_or_default(), steps: start.steps, all };
            }
            Event::Run(RunEvent::Resumed(steps)) => {
                note(format_args!("resuming after {steps} of {}", self.state().0.all));
            }
            Event::Run(RunEvent::Progress(_)) if self.screen.is_hidden() => {}
            Event::Run(RunEvent::Progress(streams)) => self.show(streams),
            Event::Run(RunEvent::Summarising) => {
                let (started, bars) = &mut *self.state();
                bars.clear();
                // Only a process that is alone can end without a word to the others.
                if self.is_alone && owns_signals {
                    let advice = advice(self.args, &started.folder);
                    let parting = format!("stopped by a signal while summarising.{advice}");
                    signals::respond(Response::EndResumably(parting));
                }
            }
            event => self.screen.suspend(|| Terminal.notify(event)),
        }
    }

    fn is_cancelled(&self) -> bool {
        Terminal.is_cancelled()
    }
}

/// It is cleared from the screen when dropped.
fn bar(length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix}{bar:30.cyan/dim} {pos}/{len} {msg}, {eta} left");
    let style = style.expect("the template is valid").progress_chars("━╸─");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}
