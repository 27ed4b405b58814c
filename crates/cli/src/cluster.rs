//! A command as one of several processes: joining them, and checking that they have the same flags.

use std::collections::BTreeMap;
use std::env::VarError;
use std::num::NonZeroU16;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use forge_engine::fit::parse_duration;
use forge_engine::{Error, Job, SAME_FOR_ALL};
use forge_runtime::cluster::{self, Launcher, ManualLaunch, MpiJob, Secret, Supervision};

use super::failure::{self, MISUSED, STOPPED};
use super::reporter;
use super::text::with_flags;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const SHORTEST_SECRET: usize = 16;

/// Flags that may differ between processes. Files are compared by their contents.
const OWN_FLAGS: [&str; 8] = [
    "elastic",
    "path",
    "files",
    "init",
    "devices",
    "process_id",
    "coordinator_address",
    "initialization_timeout",
];

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Clusters (mpirun and srun need none of these)")]
pub struct ClusterArgs {
    /// For a launch by hand: where process 0 listens, and the others call
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    #[arg(requires_all = ["num_processes", "process_id"])]
    coordinator_address: Option<String>,

    /// For a launch by hand: how many processes there are
    #[arg(long, value_name = "N", requires = "coordinator_address")]
    num_processes: Option<NonZeroU16>,

    /// For a launch by hand: which of them this is, from 0
    #[arg(long, value_name = "ID", requires = "coordinator_address")]
    process_id: Option<u16>,

    /// How long to wait for the other processes to start [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    initialization_timeout: Option<Duration>,
}

impl ClusterArgs {
    /// Does `work` as one process of the launch, if there is one. Only process 0 prints. An error
    /// on any process is told once and ends them all, even those that are waiting for it. A launch
    /// by hand may keep its secret in `folder`.
    pub fn join(
        &self,
        given: &Given,
        folder: Option<&Path>,
        work: impl FnOnce(Job) -> Result<ExitCode, Error>,
    ) -> Result<ExitCode, Error> {
        Ok(serve(self.job(folder)?, given, work, drop).into())
    }

    pub fn is_by_hand(&self) -> bool {
        self.coordinator_address.is_some()
    }

    pub fn supervision(&self) -> Supervision {
        Supervision {
            timeout: self.initialization_timeout.unwrap_or(DEFAULT_TIMEOUT),
            on_fatal: give_up,
            on_loss: |error| reporter::say(format_args!("error: {error}")),
        }
    }

    /// The job that this process is part of, unless it is alone.
    pub fn job(&self, folder: Option<&Path>) -> Result<Option<MpiJob>, Error> {
        let joined = match (self.by_hand(folder)?, Launcher::detect()) {
            (Some(launch), _) => MpiJob::join_manually(&launch, self.supervision()),
            (None, Some(launcher)) if launcher.may_have_peers() => {
                MpiJob::join(&launcher, self.supervision())
            }
            (None, None) if self.initialization_timeout.is_some() => {
                return Err(Error::usage(
                    "--initialization-timeout needs mpirun, srun or --coordinator-address",
                ));
            }
            (None, _) => return Ok(None),
        };
        Ok(Some(joined.unwrap_or_else(|error| give_up(&error))))
    }

    fn by_hand(&self, folder: Option<&Path>) -> Result<Option<ManualLaunch>, Error> {
        let (Some(address), Some(rank), Some(size)) =
            (self.coordinator_address.clone(), self.process_id, self.num_processes)
        else {
            return Ok(None);
        };
        let (rank, size) = (rank.into(), size.get().into());
        if rank >= size {
            return Err(Error::usage(format!(
                "--process-id counts from 0, so it must be below {size}"
            )));
        }
        let secret = match (std::env::var("FORGE_SECRET"), folder) {
            (Ok(text), _) if text.len() >= SHORTEST_SECRET => Secret::Text(text),
            (Err(VarError::NotPresent), Some(folder)) => Secret::InFolder(folder.into()),
            _ => {
                return Err(Error::usage(format!(
                    "a launch by hand needs a secret: either set FORGE_SECRET to the same text of \
                 {SHORTEST_SECRET} or more characters everywhere, or leave it unset and give an \
                 --out that all processes share"
                )));
            }
        };
        Ok(Some(ManualLaunch { address, rank, size, secret }))
    }
}

/// Does `work` in `job`, or else alone, and gives the exit status. The process that tells an error
/// then calls `after_error` with its status, which may be the last thing that it does.
pub fn serve(
    job: Option<MpiJob>,
    given: &Given,
    work: impl FnOnce(Job) -> Result<ExitCode, Error>,
    after_error: impl FnOnce(u8),
) -> u8 {
    let status = |ended: Result<ExitCode, Error>| {
        let ended = ended.unwrap_or_else(failure::report);
        [0, MISUSED, STOPPED].into_iter().find(|&status| ended == status.into()).unwrap_or(1)
    };
    let Some(mpi) = job else { return status(work(Job::ALONE)) };
    reporter::join(mpi.world().rank());
    let job = Job { world: mpi.world(), resources: mpi.node_resources() };
    let status = status(require_same_command(job, given).and_then(|()| work(job)));
    mpi.leave(status, reporter::leave(), |error| {
        reporter::say(error);
        after_error(if status == MISUSED { status } else { 1 });
    })
}

fn address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<NonZeroU16>().is_ok() => {
            Ok(text.into())
        }
        _ => Err("expected a host and a port, such as 10.0.0.1:7000"),
    }
}

pub fn give_up(error: &cluster::Error) -> ! {
    reporter::once(|| reporter::say(with_flags(format_args!("error: {error}"))));
    cluster::exit(1)
}

/// For the commands that do not span processes.
pub fn refuse_launcher() -> Result<(), Error> {
    if let Some(Launcher { name, .. }) = Launcher::detect().filter(Launcher::may_have_peers) {
        return Err(Error::usage(format!(
            "this command works in one process, and {name} has started several. Run it without \
             the launcher, or set FORGE_MPI=off to have each process run it"
        )));
    }
    Ok(())
}

fn require_same_command(job: Job, given: &Given) -> Result<(), Error> {
    job.compare(super::parser().render_version().trim().to_owned(), |rank, first, other| {
        Error::of(format_args!("process 0 is {first}, and process {rank} is {other}"))
    })?;
    job.compare(given.0.clone(), |rank, first, other| {
        let mut flags = first.keys().chain(other.keys());
        let flag = flags.find(|&flag| first.get(flag) != other.get(flag));
        let flag = flag.expect("the flags differ");
        let [first, other] =
            [first, other].map(|flags| flags.get(flag).map_or("not given", String::as_str));
        let message = format_args!(
            "processes differ in their settings: --{flag} is {first} in process 0, and \
                 {other} in process {rank}"
        );
        Error::with_help(message, SAME_FOR_ALL)
    })
}

/// The flags of a command that its processes must have in common, as they were typed. It has to be
/// the first field of the command's arguments, since later ones take their values away.
#[derive(Clone, Debug)]
pub struct Given(BTreeMap<String, String>);

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Given, clap::Error> {
        // A group of flags is named after its struct.
        let is_common = |id: &&str| id.starts_with(char::is_lowercase) && !OWN_FLAGS.contains(id);
        let flag = |id: &str| {
            let values = matches.get_raw(id).into_iter().flatten();
            let values: Vec<_> = values.map(|value| value.to_string_lossy()).collect();
            (id.replace('_', "-"), values.join(","))
        };
        Ok(Given(matches.ids().map(clap::Id::as_str).filter(is_common).map(flag).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Given::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
