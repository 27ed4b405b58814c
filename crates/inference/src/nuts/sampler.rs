//! NUTS as a [`Method`]: chains, shared out among process groups and their threads.

use forge_runtime::cluster::World;
use forge_runtime::execute::Peers;

use super::start::Survey;
use super::task::{ChainTask, ChainWorker, Plan};
use super::{MetricKind, NutsFailure, NutsSettings, NutsState, Result, SavedChain, queue};
use crate::columns::{self, Column};
use crate::density::Density;
use crate::method::{Method, Progress, Record};

/// How the processes of a job divide the chains. A *process group* is a run of neighbouring
/// processes that share out the rows of the same chains.
#[derive(Clone, Copy)]
pub struct ProcessGroups<'a> {
    pub world: &'a dyn World,
    /// This process's group, if it has other members. The density's evaluator works with them.
    pub peers: Option<&'a Peers>,
}

impl ProcessGroups<'_> {
    /// The processes in each group. It divides their number.
    pub fn size(&self) -> usize {
        self.peers.map_or(1, |peers| peers.world().size())
    }

    /// The chains of this process's group, from 0.
    pub fn chains(&self, all: usize) -> impl Iterator<Item = usize> + use<> {
        (self.world.rank() / self.size()..all).step_by(self.world.size() / self.size())
    }

    /// The members of a group have the same chains, so only its first reports them.
    fn is_leader(&self) -> bool {
        self.world.rank().is_multiple_of(self.size())
    }
}

pub struct Nuts<'a> {
    density: &'a dyn Density,
    settings: &'a NutsSettings,
    columns: Vec<Column<'a>>,
    groups: ProcessGroups<'a>,
    workers: Vec<ChainWorker<'a>>,
    tasks: Vec<ChainTask>,
}

impl<'a> Nuts<'a> {
    /// This process runs up to `threads` chains at once.
    pub fn new(
        density: &'a dyn Density,
        settings: &'a NutsSettings,
        groups: ProcessGroups<'a>,
        threads: usize,
    ) -> Nuts<'a> {
        let workers = groups.chains(settings.chains).take(threads.max(1));
        let workers = workers.map(|_| ChainWorker::new(density)).collect();
        let columns = columns::of(density.variables(), &settings.keep);
        Nuts { density, settings, columns, groups, workers, tasks: Vec::new() }
    }

    fn reported(&self) -> &[ChainTask] {
        if self.groups.is_leader() { &self.tasks } else { &[] }
    }
}

impl Method for Nuts<'_> {
    type Settings = NutsSettings;
    type Failure = NutsFailure;
    const START_TESTS_MODEL: bool = true;

    fn settings(&self) -> &NutsSettings {
        self.settings
    }

    fn start(
        &mut self,
        saved: Option<NutsState>,
        should_give_up: &dyn Fn() -> bool,
    ) -> Result<bool> {
        let Nuts { density, settings, .. } = *self;
        let peers = self.groups.peers;
        let gives_up =
            || peers.map_or_else(should_give_up, |all| all.should_pause(should_give_up()));
        let Some(worker) = self.workers.first_mut() else { return Ok(true) };
        let mut survey = Survey::default();
        if saved.is_none() && settings.tuning.metric != MetricKind::Stan {
            let Some(found) = worker.survey(&settings.tuning, &gives_up)? else { return Ok(false) };
            survey = found;
        }
        for index in self.groups.chains(settings.chains) {
            let first = || SavedChain::new(settings.tuning, index, density.dimension(), &survey);
            let chain = saved.as_ref().map_or_else(first, |saved| saved.chains[index].clone());
            let task = self.tasks.push_mut(ChainTask::new(index, chain, worker)?);
            if !task.start(worker, gives_up)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn advance(
        &mut self,
        goal: u64,
        record: &Record,
        should_pause: &mut dyn FnMut(&[Progress]) -> bool,
    ) -> Result<()> {
        let record = if self.groups.is_leader() { record } else { &|_, _: &[u64]| () };
        let Nuts { settings, ref columns, .. } = *self;
        let plan = &Plan { settings, columns, goal, record };
        match (self.groups.peers, &mut self.workers[..]) {
            (_, []) => Ok(()),
            // Peers meet in every gradient, so they take their chains in step, on one thread.
            (Some(peers), [worker, ..]) => {
                let mut tasks: Vec<&mut ChainTask> = self.tasks.iter_mut().collect();
                let should_yield = || peers.should_pause(should_pause(&[]));
                ChainTask::advance(&mut tasks, plan, worker, should_yield)
            }
            (None, workers) => queue::run(&mut self.tasks, plan, workers, should_pause),
        }
    }

    fn progress(&self) -> Vec<Progress> {
        self.reported().iter().map(|task| task.progress(self.settings)).collect()
    }

    fn save(&mut self) -> Result<Option<NutsState>> {
        let own: Vec<_> = self.reported().iter().map(|task| (task.index, task.save())).collect();
        let mut all: Vec<_> = self.groups.world.gather_values(own).into_iter().flatten().collect();
        all.sort_by_key(|&(index, _)| index);
        let chains = all.into_iter().map(|(_, chain)| chain).collect();
        Ok((self.groups.world.rank() == 0).then_some(NutsState { chains }))
    }
}
