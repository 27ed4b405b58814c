//! `forge run` as `forge elastic` launches it: for one stage, or in memory for them all.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use forge_engine::Error;
use forge_engine::run::{Stop, store_hand_over};
use forge_runtime::cluster::{MpiJob, Spawner, Timed};

use super::RunArgs;
use crate::cluster::{Cluster, give_up, serve};
use crate::failure::STOPPED;
use crate::signals::{self, Response};
use crate::stage::{Course, HandOver, News, Role, Stage};
use crate::voice;

type Work = fn(&Cluster, &RunArgs) -> Result<ExitCode, Error>;

/// The exit status goes to `forge elastic` as news, since launchers make a fuss about any but 0.
pub fn follow(course: &Course, args: &RunArgs, work: Work) -> Result<ExitCode, Error> {
    // From the start, so that a request to stop is neither fatal nor lost between stages.
    signals::respond(Response::RequestStop);
    let (follower, timeout) = (Follower { args, work }, args.cluster.timeout());
    let join_host = || Spawner::join(timeout, give_up).unwrap_or_else(|error| give_up(&error));
    match course.role {
        Role::Launched => drop(follower.stage(args.cluster.job(None), course, None)),
        Role::Spawned => drop(follower.stage(Some(join_host()), course, None)),
        Role::Trial => drop(join_host().leave(0, None, |_| ())),
        Role::Host => {
            let mut host = Spawner::open(timeout, give_up).unwrap_or_else(|error| give_up(&error));
            if let Err(failure) = follower.host(&mut host, course.clone()) {
                crate::failure::report(failure);
                News::Ended(1).send();
            }
            host.close();
        }
    }
    Ok(ExitCode::SUCCESS)
}

struct Follower<'a> {
    args: &'a RunArgs,
    work: Work,
}

impl Follower<'_> {
    fn host(&self, host: &mut Spawner, mut course: Course) -> Result<(), Error> {
        if course.processes == 1 {
            host.spawn(1, &command(&course, Role::Trial)?)?.leave(0, None, |_| ());
        }
        let (mut hand_over, mut stored) = (HandOver::default(), Instant::now());
        let out = course.out.clone();
        let store = |hand_over: &mut HandOver| match hand_over.get_mut() {
            Some(checkpoint) => store_hand_over(&out, checkpoint).map_err(|e| Error::of_run(&e)),
            None => Ok(()),
        };
        loop {
            let (others, command) = (course.processes - 1, command(&course, Role::Spawned)?);
            let next = match (others > 0).then(|| host.spawn(others, &command)).transpose() {
                Ok(job) => self.stage(job, &course, Some(&hand_over)),
                Err(error) => return store(&mut hand_over).and(Err(error.into())),
            };
            let Some(next) = next else { return store(&mut hand_over) };
            // Stages may be shorter than the time between checkpoints, which a loss still needs.
            if stored.elapsed() >= self.args.checkpoint_every {
                store(&mut hand_over)?;
                stored = Instant::now();
            }
            course = next;
        }
    }

    /// Does one stage. Process 0 sends the news of it, and gets the next, if there is one.
    fn stage(
        &self,
        job: Option<MpiJob>,
        course: &Course,
        hand_over: Option<&HandOver>,
    ) -> Option<Course> {
        let (args, mut next) = (self.args_for(course), None);
        let ends = [
            (Stop::Interrupt, signals::stop_request().load(Relaxed)),
            (Stop::Deadline, args.time_limit == Some(Duration::ZERO)),
            (Stop::StopAfter, self.args.stop_after.is_some_and(|last| last <= course.until)),
        ];
        let last_by = ends.into_iter().find_map(|(reason, holds)| holds.then_some(reason));
        voice::repeat(course.is_sequel);
        let work = |cluster: &Cluster| {
            if cluster.world.rank() == 0 {
                News::Joined.send();
            }
            if cluster.world.size() != course.processes {
                let (needed, found) = (course.processes, cluster.world.size());
                return Err(Error::with_help(
                    format_args!("this stage needs {needed} processes, and its world has {found}"),
                    "Unset FORGE_MPI=off, and use a --launcher that takes -n.",
                ));
            }
            let world = &Timed::new(cluster.world.split(0));
            let stage = Stage::new(world, course.clone(), hand_over, last_by);
            let status = (self.work)(&Cluster { world, stage: Some(&stage) }, &args)?;
            next = (status == STOPPED.into()).then(|| stage.next()).flatten();
            Ok(status)
        };
        let status = serve(job, &args.given, work, || News::Ended(1).send());
        let next = next.filter(|_| status == STOPPED);
        if !voice::is_muted() {
            next.clone().map_or(News::Ended(status), News::Next).send();
        }
        next
    }

    fn args_for(&self, course: &Course) -> RunArgs {
        let left =
            |deadline: SystemTime| deadline.duration_since(SystemTime::now()).unwrap_or_default();
        RunArgs {
            out: Some(course.out.clone()),
            resume: self.args.resume || course.is_sequel,
            stop_after: Some(course.until.min(self.args.stop_after.unwrap_or(u64::MAX))),
            time_limit: course.deadline.map(left),
            ..self.args.clone()
        }
    }
}

/// This process's command line, for others in that role. The course is the word after `run`.
fn command(course: &Course, role: Role) -> Result<Vec<OsString>, Error> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    words[2] = Course { role, ..course.clone() }.flag()?.into();
    Ok(words)
}
