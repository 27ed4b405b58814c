//! `forge run` as `forge elastic` launches it: for one epoch, or in memory for them all.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use forge_engine::fit::{EpochPlan, fit_epoch};
use forge_engine::store::HandOver;
use forge_engine::{Error, Job};
use forge_runtime::cluster::{MpiJob, Spawner};

use super::progress::RunReporter;
use super::{RunArgs, conclude, open};
use crate::cluster::{give_up, serve};
use crate::epoch_messages::{EpochEvent, Launch, LaunchRole};
use crate::failure::{self, STOPPED};
use crate::reporter;
use crate::signals::{self, Response};

/// The exit status goes to `forge elastic` as an event, since launchers make a fuss about any but 0.
pub fn follow(Launch { plan, role }: &Launch, args: &RunArgs) -> Result<ExitCode, Error> {
    // From the start, so that a request to stop is neither fatal nor lost between epochs.
    signals::respond(Response::RequestStop);
    let supervision = args.cluster.supervision();
    let join_host = || Spawner::join(supervision).unwrap_or_else(|error| give_up(&error));
    match role {
        LaunchRole::Launched => drop(epoch(args, args.cluster.job(None)?, plan, None)),
        LaunchRole::Spawned => drop(epoch(args, Some(join_host()), plan, None)),
        LaunchRole::Trial => drop(join_host().leave(0, None, |_| ())),
        LaunchRole::Host => {
            let mut spawner = Spawner::open(supervision).unwrap_or_else(|error| give_up(&error));
            if let Err(error) = host(args, &mut spawner, plan.clone()) {
                failure::report(error);
                EpochEvent::Ended(1).send();
            }
            spawner.close();
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn host(args: &RunArgs, spawner: &mut Spawner, mut plan: EpochPlan) -> Result<(), Error> {
    if plan.processes == 1 {
        spawner.spawn(1, &command(&plan, LaunchRole::Trial)?)?.leave(0, None, |_| ());
    }
    let mut hand_over = HandOver::default();
    let ending = loop {
        let (others, command) = (plan.processes - 1, command(&plan, LaunchRole::Spawned)?);
        let job = (others > 0).then(|| spawner.spawn(others, &command)).transpose();
        match job.map(|job| epoch(args, job, &plan, Some(&hand_over))) {
            Ok(Some(next)) => plan = next,
            ending => break ending,
        }
        hand_over.store(&plan.folder, args.checkpoint_every)?;
    };
    hand_over.store(&plan.folder, Duration::ZERO)?;
    Ok(ending.map(drop)?)
}

/// Does one epoch, and gives the next, if there is one. Process 0 reports how it ended.
fn epoch(
    args: &RunArgs,
    job: Option<MpiJob>,
    plan: &EpochPlan,
    hand_over: Option<&HandOver>,
) -> Option<EpochPlan> {
    reporter::repeat(plan.is_resumed);
    let mut next = None;
    let work = |job: Job| {
        if job.world.rank() == 0 {
            EpochEvent::Joined.send();
        }
        let (data, reporter) = (args.model.data.source(), RunReporter::new(args, job));
        let outcome;
        (outcome, next) =
            fit_epoch(&open(args)?, &data, args.options(job), plan, hand_over, &reporter)?;
        if next.is_some() { Ok(STOPPED.into()) } else { conclude(outcome, reporter) }
    };
    let status = serve(job, &args.given, work, |status| EpochEvent::Ended(status).send());
    let next = next.filter(|_| status == STOPPED);
    if !reporter::is_muted() {
        next.clone().map_or(EpochEvent::Ended(status), EpochEvent::Next).send();
    }
    next
}

/// This process's command line, for others in that role. The launch is the word after `run`.
fn command(plan: &EpochPlan, role: LaunchRole) -> Result<Vec<OsString>, Error> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    words[2] = Launch { plan: plan.clone(), role }.flag()?.into();
    Ok(words)
}
