//! Chooses a mesh among several processes, and has each read the rows that it needs for that.

use forge_compiler::compile::{Module, Waivers};
use forge_compiler::regroup::Choice;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::DataId;
use forge_front::shard::Placement;
use forge_inference::nuts::ProcessGroups;
use forge_runtime::cluster::World;
use forge_runtime::execute::Peers;
use forge_runtime::kernels::Kernels;

use super::ChainPlanner;
use crate::bind::{BoundModel, ShardReader};
use crate::data::{DataSource, Dataset};
use crate::environment::Environment;
use crate::posterior::{Posterior, chosen_lengths, waive_failed_guards};
use crate::{Error, Program};

/// Data of fewer bytes than this is read once, and held whole.
const WORTH_DIVIDING: u64 = 1 << 16;
/// An array of this many numbers should not be held whole without a word.
const WORTH_MENTIONING: usize = 1 << 20;

/// What one process has of the data, and those that have the rest.
pub struct LocalShard<'a> {
    program: &'a Program,
    world: &'a dyn World,
    dataset: Dataset,
    peers: Option<Peers>,
    kernels: Kernels,
    /// Whether it is certain already that GPUs will do the work.
    for_gpus: bool,
}

impl<'a> ChainPlanner<'a> {
    /// Reads the data. With several processes that takes the mesh, so this chooses it.
    pub fn read(&mut self, data: &DataSource, chains: usize) -> Result<LocalShard<'a>, Error> {
        let ChainPlanner { program, observer, job, .. } = *self;
        let (world, kernels, for_gpus) = (job.world, job.kernels()?, self.backend.is_required());
        let Program { model, compiled, .. } = program;
        if world.size() == 1 {
            let dataset = program.load(data, kernels, observer)?;
            return Ok(LocalShard { program, world, dataset, peers: None, kernels, for_gpus });
        }
        let agreed = |read: Result<Dataset, Vec<Diagnostic>>| {
            let dataset = read.map_err(|errors| program.fail(&errors))?;
            job.require_same("data", &dataset.fingerprint()).map(|()| dataset)
        };
        let files = ShardReader { model, source: data, kernels };
        let gradient = compiled.fast_path(model, Choice::default())?;
        let is_surveyed = self.may_shard() && job.least([is_divisible(data).into()]) == [1];
        let mut dataset =
            agreed(if is_surveyed { files.survey(gradient) } else { files.read_all() })?;

        let cost = Environment::new(model, &dataset, kernels).cost(gradient);
        let chosen = self.choose_mesh(&cost, chains)?;
        let group = self.chosen.insert(chosen).mesh.process_group();
        let peers = (group > 1).then(|| Peers::new(world.split(world.rank() / group)));
        match &peers {
            _ if !is_surveyed => {}
            None => dataset = agreed(files.read_all())?,
            Some(peers) => {
                // The back end is chosen from the data, so the share must serve for either.
                let has_gpus = job.least([self.backend.available()]) > [0];
                let read = |modules: &[&Module]| {
                    agreed(files.read_share(&dataset, modules, peers.share()))
                };
                let guides = compiled.guides(model, &program.sources)?;
                let modules =
                    [compiled.common_modules(model, has_gpus)?, guides, vec![gradient]].concat();
                dataset = self.share_for_data(modules, peers, read)?;
            }
        }
        observer.show(&dataset.warnings, &program.sources);
        for (id, data) in model.data.iter().enumerate().filter(|_| is_surveyed && group > 1) {
            let is_whole = self.plan.placements[id] == Placement::Sharded
                && dataset.held(DataId(id)).is_none();
            if is_whole && dataset.words(DataId(id)).1.len() >= WORTH_MENTIONING {
                observer.note(format_args!(
                    "every process holds all of `{}`, since it is not only read row by row",
                    data.name
                ));
            }
        }
        Ok(LocalShard { program, world, dataset, peers, kernels, for_gpus })
    }

    /// Reads a share for `modules`. That shows which lengths the data chooses and which assumptions
    /// it goes against. If the programs for those need other rows, it reads again.
    fn share_for_data(
        &self,
        mut modules: Vec<&'a Module>,
        peers: &Peers,
        read: impl Fn(&[&Module]) -> Result<Dataset, Error>,
    ) -> Result<Dataset, Error> {
        let (program @ Program { model, compiled, .. }, kernels) =
            (self.program, self.job.kernels()?);
        let (mut share, mut waivers) = (read(&modules)?, Waivers::default());
        let fail = |error| program.fail(&[error]);
        let env = Environment { peers: Some(peers), ..Environment::new(model, &share, kernels) };
        // Any fault of the data is reported after its warnings, when the posterior is made.
        let is_all_well = |is_well: bool| self.job.least([is_well.into()]) == [1];
        if !is_all_well(BoundModel::new(env, compiled).is_ok()) {
            return Ok(share);
        }
        let lengths = chosen_lengths(compiled, env);
        let (true, Ok(lengths)) = (is_all_well(lengths.is_ok()), lengths) else { return Ok(share) };
        loop {
            let env =
                Environment { peers: Some(peers), ..Environment::new(model, &share, kernels) };
            let further = compiled.modules_waiving(model, lengths, &waivers.sites)?;
            let lacking = further.iter().filter(|module| !env.holds_enough_for(module)).count();
            modules.extend(further);
            if !is_all_well(lacking == 0) {
                share = read(&modules)?;
            }
            let env =
                Environment { peers: Some(peers), ..Environment::new(model, &share, kernels) };
            if !waive_failed_guards(compiled, env, lengths, &mut waivers).map_err(fail)? {
                return Ok(share);
            }
        }
    }
}

/// A pipe cannot be read twice.
fn is_divisible(data: &DataSource) -> bool {
    let files =
        data.files.iter().map(|file| file.path.metadata().ok().filter(|about| about.is_file()));
    files.map(|about| Some(about?.len())).sum::<Option<u64>>() >= Some(WORTH_DIVIDING)
}

impl LocalShard<'_> {
    pub fn posterior(&self) -> Result<Posterior<'_>, Error> {
        let env = Environment::new(&self.program.model, &self.dataset, self.kernels);
        self.program.posterior(Environment { peers: self.peers.as_ref(), ..env }, self.for_gpus)
    }

    pub fn process_groups(&self) -> ProcessGroups<'_> {
        ProcessGroups { world: self.world, peers: self.peers.as_ref() }
    }
}
