//! Chains on several processes.
//!
//! The processes form *crews*. A crew runs some of the chains, and its members share out the rows.
//! Process 0 works in a crew like any other, and between turns also gives the orders, hears the
//! replies and writes the files. So every decision is made in one place, and what is wrong with the
//! model or the folder reaches everybody with the next order. A process whose machine fails it is
//! out of step, so it returns without a word to the others, and its caller must end the job.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use forge_inference::density::{Density, Fault};
use forge_inference::nuts::{Chain, ChainState};
use forge_inference::statistics::{BatchMeans, Totals};
use forge_runtime::cluster::{World, decode, encode};
use forge_runtime::execute::Peers;
use serde::{Deserialize, Serialize};

use super::chain_file::ChainFile;
use super::job::{Device, Job, Plan, impatience};
use super::{Error, Outcome, Progress, Settings, Site, Stop, columns, schedule};

/// A turn is as long as it takes for the change of turns to cost a twentieth, within these limits.
const TURNS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];
const WORK_PER_WAIT: u32 = 20;

/// How the processes of a job divide a run.
#[derive(Clone, Copy)]
pub struct Crews<'a> {
    pub world: &'a dyn World,
    /// This process's crew, if it has other members. The target's evaluator works with them.
    pub peers: Option<&'a Peers>,
    /// The processes in each crew, which are neighbours. It divides their number.
    pub size: usize,
}

impl Crews<'_> {
    /// The chains of this process's crew, from 0.
    pub fn chains(&self, all: usize) -> impl Iterator<Item = usize> + use<> {
        let (own, crews) = (self.world.rank() / self.size, self.world.size() / self.size);
        (0..all).filter(move |chain| chain % crews == own)
    }
}

/// How a run ended, as the processes other than 0 hear it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Finished,
    Stopped {
        reason: Stop,
        iteration: u64,
    },
    /// Not for the model's fault, and process 0 knows why.
    Failed,
}

#[derive(Serialize, Deserialize)]
enum Order {
    /// Take up these chains, and find a start for each that has none.
    Adopt {
        chains: Vec<(Carried, Totals)>,
        goal: u64,
    },
    Work(Duration),
    Save,
    End(Result<Ending, Setback>),
}

#[derive(Serialize, Deserialize)]
struct Reply {
    /// From the first member of a crew only.
    chains: Vec<News>,
    setback: Option<Setback>,
    is_interrupted: bool,
}

#[derive(Serialize, Deserialize)]
struct News {
    chain: usize,
    iteration: u64,
    totals: Totals,
    /// Lines for its file.
    draws: Vec<u8>,
    carried: Option<Carried>,
}

/// What a chain takes with it from one process to another.
#[derive(Clone, Serialize, Deserialize)]
struct Carried {
    state: ChainState,
    unkept: BatchMeans,
}

impl Carried {
    fn of(job: &Job) -> Carried {
        Carried { state: job.chain.state().clone(), unkept: job.unkept.clone() }
    }
}

/// An error of the model's or an interrupted start, which every member of a crew comes to at once.
#[derive(Serialize, Deserialize)]
enum Setback {
    NoStart(Site),
    Check(Site),
    Improper(usize, Option<String>),
    Interrupted,
}

impl Setback {
    fn of(error: &Error) -> Option<Setback> {
        Some(match error {
            Error::NoStart(site) => Setback::NoStart(site.clone()),
            Error::Fault { fault: Fault::Check, site } => Setback::Check(site.clone()),
            Error::Improper { chain, variable } => Setback::Improper(*chain, variable.clone()),
            Error::Interrupted => Setback::Interrupted,
            _ => return None,
        })
    }

    fn chain(&self) -> usize {
        match self {
            Setback::NoStart(site) | Setback::Check(site) => site.chain,
            Setback::Improper(chain, _) => *chain,
            Setback::Interrupted => usize::MAX,
        }
    }

    fn error(self) -> Error {
        match self {
            Setback::NoStart(site) => Error::NoStart(site),
            Setback::Check(site) => Error::Fault { fault: Fault::Check, site },
            Setback::Improper(chain, variable) => Error::Improper { chain, variable },
            Setback::Interrupted => Error::Interrupted,
        }
    }
}

/// What the processes other than 0 do while that one calls `sample`. All get a model's error.
/// `devices` is how many chains this process runs at once.
pub fn assist(
    target: &dyn Density,
    settings: &Settings,
    crews: Crews,
    (devices, interrupt): (usize, &AtomicBool),
) -> Result<Ending, Error> {
    let mut member = Member::new(crews, (devices, interrupt));
    // Process 0 reports it if there is no such column, and gives no work.
    let columns = columns::columns(target.variables(), &settings.keep).unwrap_or_default();
    let mut plan = Plan { target, settings, columns, goal: 0 };
    loop {
        let order = decode(&crews.world.broadcast(0, Vec::new()));
        match order {
            Order::End(ending) => return ending.map_err(Setback::error),
            Order::Adopt { goal, .. } => plan.goal = goal,
            Order::Work(_) | Order::Save => {}
        }
        crews.world.gather(&encode(&member.obey(order, &plan)?));
    }
}

/// Process 0's last order.
pub(super) fn dismiss(crews: Crews, outcome: &Result<Outcome, Error>) {
    let ending = match *outcome {
        Ok(Outcome::Finished(_)) => Ok(Ending::Finished),
        Ok(Outcome::Stopped { reason, iteration }) => Ok(Ending::Stopped { reason, iteration }),
        Err(ref error) => match Setback::of(error) {
            Some(setback) => Err(setback),
            None if matches!(error, Error::Fault { .. } | Error::Thread(_)) => return,
            None => Ok(Ending::Failed),
        },
    };
    crews.world.broadcast(0, encode(&Order::End(ending)));
}

/// One process at work. It touches no file, so a full disk cannot put it out of step.
pub(super) struct Member<'a> {
    crews: Crews<'a>,
    most_devices: usize,
    interrupt: &'a AtomicBool,
    devices: Vec<Device<'a>>,
    jobs: Vec<Job>,
}

impl<'a> Member<'a> {
    pub fn new(crews: Crews<'a>, (most_devices, interrupt): (usize, &'a AtomicBool)) -> Self {
        Self { crews, most_devices, interrupt, devices: Vec::new(), jobs: Vec::new() }
    }

    fn obey(&mut self, order: Order, plan: &Plan<'a>) -> Result<Reply, Error> {
        let is_saving = matches!(order, Order::Save);
        let outcome = match order {
            Order::Adopt { chains, .. } => self.adopt(&chains, plan),
            Order::Work(turn) => self.work(turn, plan),
            Order::Save | Order::End(_) => Ok(()),
        };
        let setback = outcome.err().map(|error| Setback::of(&error).ok_or(error)).transpose()?;
        let news = self.jobs.iter_mut().map(|job| News {
            chain: job.index,
            iteration: job.iteration(),
            totals: job.totals,
            draws: job.file.take_pending(),
            carried: is_saving.then(|| Carried::of(job)),
        });
        let is_first = self.crews.world.rank().is_multiple_of(self.crews.size);
        Ok(Reply {
            chains: news.filter(|_| is_first).collect(),
            setback,
            is_interrupted: self.interrupt.load(Relaxed),
        })
    }

    fn adopt(&mut self, chains: &[(Carried, Totals)], plan: &Plan<'a>) -> Result<(), Error> {
        let job = |index: usize| {
            let (Carried { state, unkept }, totals) = chains[index].clone();
            let mut job = Job::new(index, state, totals, ChainFile::elsewhere());
            job.unkept = unkept;
            job
        };
        self.jobs = self.crews.chains(chains.len()).map(job).collect();
        let devices = self.most_devices.max(1).min(self.jobs.len());
        self.devices = (0..devices).map(|_| Device::new(plan.target)).collect();
        let (wish, peers) = (impatience(self.interrupt), self.crews.peers);
        let gives_up = || peers.map_or_else(&wish, |peers| peers.should_pause(wish()));
        self.jobs.iter_mut().try_for_each(|job| job.start(plan, &mut self.devices[0], gives_up))
    }

    fn work(&mut self, turn: Duration, plan: &Plan) -> Result<(), Error> {
        let began = Instant::now();
        let is_over = || began.elapsed() >= turn || self.interrupt.load(Relaxed);
        match (self.crews.peers, &mut self.devices[..]) {
            (_, []) => Ok(()),
            (Some(peers), [device, ..]) => {
                let mut jobs: Vec<&mut Job> = self.jobs.iter_mut().collect();
                Job::advance(&mut jobs, plan, device, || peers.should_pause(is_over()))
            }
            (None, devices) => schedule::run(&mut self.jobs, plan, devices, |_| is_over()),
        }
    }

    /// On process 0, has the crews take up `jobs`, which from then on only follow their progress.
    pub fn hand_out(&mut self, jobs: &mut [Job], plan: &Plan<'a>) -> Result<(), Error> {
        let chains = jobs.iter().map(|job| (Carried::of(job), job.totals)).collect();
        self.command(Order::Adopt { chains, goal: plan.goal }, jobs, plan).map(drop)
    }

    /// On process 0, does as `schedule::run`. It asks whether to pause by `latest` at the latest.
    pub fn lead(
        &mut self,
        jobs: &mut [Job],
        plan: &Plan<'a>,
        latest: Option<Instant>,
        mut should_pause: impl FnMut(&[Progress]) -> bool,
    ) -> Result<(), Error> {
        let mut turn = TURNS[0];
        loop {
            let began = Instant::now();
            let left = latest.map_or(turn, |latest| latest.saturating_duration_since(began));
            turn = turn.min(left).max(schedule::TURN);
            let progress = self.command(Order::Work(turn), jobs, plan)?;
            jobs.iter_mut().try_for_each(|job| job.file.flush())?;
            if progress.iter().all(|chain| chain.iteration >= plan.goal) || should_pause(&progress)
            {
                return self.command(Order::Save, jobs, plan).map(drop);
            }
            turn = (began.elapsed().saturating_sub(turn) * WORK_PER_WAIT).clamp(TURNS[0], TURNS[1]);
        }
    }

    fn command(
        &mut self,
        order: Order,
        jobs: &mut [Job],
        plan: &Plan<'a>,
    ) -> Result<Vec<Progress>, Error> {
        let world = self.crews.world;
        world.broadcast(0, encode(&order));
        let replies = world.gather(&encode(&self.obey(order, plan)?));
        let (mut progress, mut setbacks) = (vec![Progress::default(); jobs.len()], Vec::new());
        for Reply { chains, setback, is_interrupted } in replies.iter().map(|bytes| decode(bytes)) {
            self.interrupt.fetch_or(is_interrupted, Relaxed);
            setbacks.extend(setback);
            for News { chain, iteration, totals, draws, carried } in chains {
                let job = &mut jobs[chain];
                progress[chain] = Progress { iteration, divergences: totals.divergences };
                job.totals = totals;
                job.file.extend(&draws);
                if let Some(Carried { state, unkept }) = carried {
                    (job.chain, job.unkept) = (Chain::new(state), unkept);
                }
            }
        }
        setbacks.into_iter().min_by_key(Setback::chain).map_or(Ok(progress), |s| Err(s.error()))
    }
}
