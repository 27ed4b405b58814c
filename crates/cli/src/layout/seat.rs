//! Settles a layout among several processes, and has each read the data that it needs for that.

use forge_compiler::regroup::Choice;
use forge_engine::Error;
use forge_engine::Program;
use forge_engine::bind::ShardReader;
use forge_engine::data::Dataset;
use forge_engine::environment::Environment;
use forge_engine::posterior::Posterior;
use forge_engine::run::Crews;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::DataId;
use forge_front::shard::Placement;
use forge_runtime::cluster::World;
use forge_runtime::execute::Peers;
use forge_runtime::kernels::Kernels;

use super::{Layout, Request};
use crate::cluster::Cluster;
use crate::flags::DataArgs;
use crate::voice::Terminal;
use crate::voice::{note, show};

/// Data of fewer bytes than this is read once, and held whole.
const WORTH_DIVIDING: u64 = 1 << 16;
/// An array of this many numbers should not be held whole without a word.
const WORTH_MENTIONING: usize = 1 << 20;

/// What one process has of the data, and those that have the rest.
pub struct Seat<'w> {
    world: &'w dyn World,
    dataset: Dataset,
    peers: Option<Peers>,
    kernels: Kernels,
    /// Whether it is settled already that GPUs will do the work.
    for_gpus: bool,
}

/// The least of each number over the processes.
pub fn least<const N: usize>(world: &dyn World, mine: [usize; N]) -> [usize; N] {
    let all = world.all_gather_equal(&mine.map(|n| n as u64));
    std::array::from_fn(|at| all[at..].iter().step_by(N).fold(mine[at], |m, &n| m.min(n as usize)))
}

impl Request<'_> {
    /// Reads the data. With several processes that takes the layout, so this settles it.
    pub fn seat<'w>(
        &mut self,
        cluster: &Cluster<'w>,
        (program, data, kernels): (&Program, &DataArgs, Kernels),
        chains: usize,
    ) -> Result<Seat<'w>, Error> {
        let (world, Program { model, compiled, .. }) = (cluster.world, program);
        if world.size() == 1 {
            let (dataset, for_gpus) =
                (program.load(&data.source(), kernels, &Terminal)?, self.backend.is_demanded());
            return Ok(Seat { world, dataset, peers: None, kernels, for_gpus });
        }
        let agreed = |read: Result<Dataset, Vec<Diagnostic>>| {
            let dataset = read.map_err(|errors| program.fail(&errors))?;
            cluster.agree("data", &dataset.fingerprint()).map(|()| dataset)
        };
        let files = ShardReader { model, source: &data.source(), kernels };
        let gradient = compiled.fast_path(model, Choice::default())?;
        let is_surveyed = self.may_shard() && least(world, [is_divisible(data).into()]) == [1];
        let mut dataset =
            agreed(if is_surveyed { files.survey(gradient) } else { files.read_all() })?;

        let cost = Environment::new(model, &dataset, kernels).cost(gradient);
        let settled = self.settle(world, &cost, chains);
        self.verify(program, &settled)?;
        let crew = settled.mesh.crew();
        self.settled = Some(settled);
        let peers = (crew > 1).then(|| Peers::new(world.split(world.rank() / crew)));
        if is_surveyed {
            dataset = agreed(match &peers {
                Some(peers) => {
                    // The back end is chosen from the data, so the share must serve for either.
                    let has_gpus = least(world, [self.backend.available()]) > [0];
                    files.read_share(&dataset, &compiled.modules(model, has_gpus)?, peers.share())
                }
                None => files.read_all(),
            })?;
        }
        show(&dataset.warnings, &program.sources);
        for (id, data) in model.data.iter().enumerate().filter(|_| is_surveyed && crew > 1) {
            let is_whole = self.plan.placements[id] == Placement::Sharded
                && dataset.held(DataId(id)).is_none();
            if is_whole && dataset.words(DataId(id)).1.len() >= WORTH_MENTIONING {
                note(format_args!(
                    "note: every process holds all of `{}`, since it is not only read row by row",
                    data.name
                ));
            }
        }
        Ok(Seat { world, dataset, peers, kernels, for_gpus: self.backend.is_demanded() })
    }
}

/// A pipe cannot be read twice.
fn is_divisible(data: &DataArgs) -> bool {
    let files = data.files.iter().map(|path| path.metadata().ok().filter(|about| about.is_file()));
    files.map(|about| Some(about?.len())).sum::<Option<u64>>() >= Some(WORTH_DIVIDING)
}

impl Seat<'_> {
    pub fn posterior<'a>(&'a self, program: &'a Program) -> Result<Posterior<'a>, Error> {
        let env = Environment::new(&program.model, &self.dataset, self.kernels);
        program.posterior(Environment { peers: self.peers.as_ref(), ..env }, self.for_gpus)
    }

    pub fn crews(&self, layout: &Layout) -> Crews<'_> {
        Crews { world: self.world, peers: self.peers.as_ref(), size: layout.mesh.crew() }
    }
}
