//! `forge run` as `forge elastic` launches it: for one epoch, or in memory for them all.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Instant;

use forge_engine::fit::{EpochPlan, fit_epoch};
use forge_engine::store::{HandOver, store_hand_over};
use forge_engine::{Error, Job};
use forge_runtime::cluster::{MpiJob, Spawner};

use super::progress::RunReporter;
use super::{RunArgs, conclude, open};
use crate::cluster::{give_up, serve};
use crate::epoch_messages::{Launch, News, Role};
use crate::failure::{self, STOPPED};
use crate::reporter;
use crate::signals::{self, Response};

/// The exit status goes to `forge elastic` as news, since launchers make a fuss about any but 0.
pub fn follow(Launch { plan, role }: &Launch, args: &RunArgs) -> Result<ExitCode, Error> {
    // From the start, so that a request to stop is neither fatal nor lost between epochs.
    signals::respond(Response::RequestStop);
    let timeout = args.cluster.timeout();
    let join_host = || Spawner::join(timeout, give_up).unwrap_or_else(|error| give_up(&error));
    match role {
        Role::Launched => drop(epoch(args, args.cluster.job(None)?, plan, None)),
        Role::Spawned => drop(epoch(args, Some(join_host()), plan, None)),
        Role::Trial => drop(join_host().leave(0, None, |_| ())),
        Role::Host => {
            let mut spawner =
                Spawner::open(timeout, give_up).unwrap_or_else(|error| give_up(&error));
            if let Err(error) = host(args, &mut spawner, plan.clone()) {
                failure::report(error);
                News::Ended(1).send();
            }
            spawner.close();
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn host(args: &RunArgs, spawner: &mut Spawner, mut plan: EpochPlan) -> Result<(), Error> {
    if plan.processes == 1 {
        spawner.spawn(1, &command(&plan, Role::Trial)?)?.leave(0, None, |_| ());
    }
    let (hand_over, mut stored, folder) =
        (HandOver::default(), Instant::now(), plan.folder.clone());
    let store = || store_hand_over(&folder, &hand_over);
    loop {
        let (others, command) = (plan.processes - 1, command(&plan, Role::Spawned)?);
        let next = match (others > 0).then(|| spawner.spawn(others, &command)).transpose() {
            Ok(job) => epoch(args, job, &plan, Some(&hand_over)),
            Err(error) => return store().and(Err(error.into())),
        };
        let Some(next) = next else { return store() };
        // Epochs may be shorter than the time between checkpoints, which a loss still needs.
        if stored.elapsed() >= args.checkpoint_every {
            store()?;
            stored = Instant::now();
        }
        plan = next;
    }
}

/// Does one epoch, and gives the next, if there is one. Process 0 sends the news of it.
fn epoch(
    args: &RunArgs,
    job: Option<MpiJob>,
    plan: &EpochPlan,
    hand_over: Option<&HandOver>,
) -> Option<EpochPlan> {
    reporter::repeat(plan.is_sequel);
    let mut next = None;
    let work = |job: Job| {
        if job.world.rank() == 0 {
            News::Joined.send();
        }
        let (data, reporter) = (args.model.data.source(), RunReporter::new(args, job));
        let outcome;
        (outcome, next) =
            fit_epoch(&open(args)?, &data, args.options(job), plan, hand_over, &reporter)?;
        if next.is_some() { Ok(STOPPED.into()) } else { conclude(outcome, reporter) }
    };
    let status = serve(job, &args.given, work, |status| News::Ended(status).send());
    let next = next.filter(|_| status == STOPPED);
    if !reporter::is_muted() {
        next.clone().map_or(News::Ended(status), News::Next).send();
    }
    next
}

/// This process's command line, for others in that role. The launch is the word after `run`.
fn command(plan: &EpochPlan, role: Role) -> Result<Vec<OsString>, Error> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    words[2] = Launch { plan: plan.clone(), role }.flag()?.into();
    Ok(words)
}
