//! `forge elastic`: a run in epochs, each on its own number of processes. This file launches them
//! and sees to losses, and `run::follower` is what the launched processes do.

mod args;

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

pub use args::ElasticArgs;
use forge_engine::Error;
use forge_engine::fit::{Destination, EpochPlan};
use forge_engine::store::NewFolder;

use super::epoch_messages::{EpochEvent, Launch, LaunchRole};
use super::failure::STOPPED;
use super::output;
use super::reporter::note;
use super::signals::{self, Response};
use super::text::shell_words;

const POLL: Duration = Duration::from_millis(10);
/// In place of a signal, while none can be taken.
const HOLD: i32 = 0;
/// The statuses of wrong usage and of a panic, which end a job with no event and would again.
const HOPELESS: [i32; 2] = [2, 101];

pub fn elastic(args: &ElasticArgs) -> Result<ExitCode, Error> {
    let (policy, launcher, run) = (args.policy()?, args.launcher()?, args.run()?);
    signals::stop_on_sigusr1()?;
    signals::respond(Response::RequestStop);
    let claimed = match run.destination() {
        Destination::Numbered(stem) => Some(NewFolder::claim(&stem)?),
        _ => None,
    };
    let out =
        claimed.as_ref().map(|new| &new.path).or(run.out.as_ref()).expect("it is one or the other");
    let plan = EpochPlan::first(policy, args.every.get(), out.clone(), run.time_limit);
    let launch =
        Launch { plan, role: if args.in_memory { LaunchRole::Host } else { LaunchRole::Launched } };
    let supervisor = Supervisor {
        args,
        launcher,
        interrupt: crate::reporter::stop_request(),
        unprinted: OnceLock::new(),
    };
    let status = supervisor.supervise(launch)?;
    if status == STOPPED {
        let flags = ["--resume", "--out", &out.to_string_lossy()].map(String::from);
        note(format_args!("To go on, run with `{}`.", shell_words(&flags)));
    }
    supervisor.unprinted.into_inner().map_or(Ok(status.into()), Err)
}

struct Supervisor<'a> {
    args: &'a ElasticArgs,
    launcher: Vec<String>,
    interrupt: &'a AtomicBool,
    /// Why the job's output could not be passed on. The job goes on regardless.
    unprinted: OnceLock<Error>,
}

impl Supervisor<'_> {
    fn supervise(&self, mut launch: Launch) -> Result<u8, Error> {
        let manifest = launch.plan.folder.join(forge_engine::store::MANIFEST);
        let written = || output::modified(&manifest);
        let (before, mut losses) = (written(), 0);
        let how_to_resume = format!(
            "--resume goes on from the last checkpoint in {}, if there is one.",
            launch.plan.folder.display()
        );
        loop {
            let (events, exit) = self.launch(&launch)?;
            let is_interrupted = self.interrupt.load(Relaxed);
            let is_paused = launch.role == LaunchRole::Launched && exit.success();
            let is_lost = match events.last() {
                Some(&EpochEvent::Ended(status)) => return Ok(status),
                _ if is_interrupted && (is_paused || events.is_empty()) => return Ok(STOPPED),
                _ if is_interrupted => {
                    let message = "a process was lost while the run was stopping";
                    return Err(Error::with_help(message, &how_to_resume));
                }
                Some(EpochEvent::Next(_)) if is_paused => false,
                Some(_) if !exit.code().is_some_and(|code| HOPELESS.contains(&code)) => true,
                // Whatever is wrong has been told, by forge or by the launcher.
                _ if exit.code() == Some(2) => return Ok(2),
                _ if !exit.success() => return Ok(1),
                _ => return Err(Error::of(format!("{} ran no forge", self.launcher[0]))),
            };
            for event in events {
                if let EpochEvent::Next(next) = event {
                    launch.plan = next;
                }
            }
            if is_lost {
                let retries = self.args.retries;
                if losses == retries {
                    let message = format_args!(
                        "a process is lost, and --retries {retries} allows no more relaunches"
                    );
                    return Err(Error::with_help(message, &how_to_resume));
                }
                losses += 1;
                launch.plan.is_resumed |= written() != before;
                note(format_args!(
                    "warning: a process is lost; relaunching from the last checkpoint \
                     ({losses} of {retries})"
                ));
            }
        }
    }

    fn launch(&self, launch: &Launch) -> Result<(Vec<EpochEvent>, ExitStatus), Error> {
        let processes = if launch.role == LaunchRole::Host { 1 } else { launch.plan.processes };
        let mut command = Command::new(&self.launcher[0]);
        command.args(&self.launcher[1..]).arg("-n").arg(processes.to_string());
        command.arg(std::env::current_exe()?).args(["run", &launch.flag()?]);
        // In a group of its own, Ctrl-C does not make the launcher kill the job.
        command
            .args(&self.args.words[1..])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .process_group(0);
        #[cfg(target_os = "linux")]
        // SAFETY: one system call is safe after a fork. It ends the job if this process is killed.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                Ok(())
            });
        }
        let mut child = command.spawn().map_err(|error| {
            let launcher = &self.launcher[0];
            Error::of(format!("cannot start {launcher}: {error}; name one with --launcher"))
        })?;
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n');
        let signal = AtomicI32::new(libc::SIGTERM);
        let read = |line: Vec<u8>| {
            let line = String::from_utf8_lossy(&line);
            let event = EpochEvent::read(&line);
            match event {
                // Processes that are being spawned have no handler yet.
                Some(EpochEvent::Next(_)) => signal.store(HOLD, Relaxed),
                Some(_) => signal.store(libc::SIGUSR1, Relaxed),
                None => drop(output::print(line).map_err(|failure| self.unprinted.set(failure))),
            }
            event
        };
        std::thread::scope(|scope| {
            let events = scope.spawn(|| lines.map_while(Result::ok).filter_map(read).collect());
            let exit = self.wait(&mut child, &signal)?;
            Ok((events.join().expect("reading does not panic"), exit))
        })
    }

    /// Passes on a request to stop, once the processes can take it. Launchers forward only SIGUSR1
    /// unharmed.
    fn wait(&self, launcher: &mut Child, signal: &AtomicI32) -> std::io::Result<ExitStatus> {
        let mut is_asked = false;
        loop {
            if let Some(exit) = launcher.try_wait()? {
                return Ok(exit);
            }
            let signal = signal.load(Relaxed);
            if self.interrupt.load(Relaxed)
                && signal != HOLD
                && !std::mem::replace(&mut is_asked, true)
            {
                // SAFETY: the child has not been waited for, so the id is still its own.
                unsafe { libc::kill(launcher.id() as libc::pid_t, signal) };
            }
            std::thread::sleep(POLL);
        }
    }
}
