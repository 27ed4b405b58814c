//! From a typed model to machine code. It needs no data.
//!
//! The gradient has two variants. The *fast path* assumes that no argument is extreme and that no
//! zero adjoint meets an infinity, and has cheap guards that test this. Where a guard fails, the
//! *fallback*, which assumes nothing, gives the answer. Which is used depends only on the model,
//! the data and the position. Most runs never need the fallback, so it is compiled on demand.
//! So is the fast path, since the data chooses among its forms (see `lengths` and `regroup`), and
//! may have it waive some of its assumptions.

mod guides;
mod on_demand;
mod pipeline;
mod results;

use std::collections::BTreeSet;
use std::time::Duration;

use forge_front::deep_stack::on_deep_stack;
use forge_front::diagnostic::{Literal, leak};
use forge_front::model::{Export, Model, Scatter};
use forge_front::shard::{self, ShardPlan};
use forge_front::source::Sources;
use forge_runtime::cuda::{self, Binary, Image};
use forge_runtime::execute::walkers::Quantity;
pub use guides::Guide;
use on_demand::{Memo, OnDemand, Variants, variants};
use pipeline::Pipeline;
pub use results::{Gradient, Results, Values};
use serde::{Deserialize, Serialize};

use crate::cpu::Executable;
pub use crate::cpu::{Cause, Import, Level, Listing, Work};
pub use crate::cuda::Generated;
use crate::ir::{Graph, Id};
use crate::lengths::{Lengths, Measures};
use crate::lower::Space;
use crate::regroup::{Candidate, Choice};
use crate::schedule::{Phase, Statement, Workload};

type Result<T, E = Bug> = std::result::Result<T, E>;

/// What the code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// Only checks the data.
    Check,
    /// The density of the parameters as declared.
    Evaluate,
    /// The density of the free coordinates, and what each draw records.
    Sample,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    pub purpose: Purpose,
    pub optimise: bool,
    /// Absent for all that this processor has.
    pub level: Option<Level>,
    /// Whether to check the IR after each pass, and Cranelift's too.
    #[serde(skip)]
    pub verify: bool,
    #[serde(skip)]
    pub listing: Option<Listing>,
}

/// What a fast path does not assume, since some data goes against it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waivers {
    /// From the `guard_sites` of a module with the same lengths.
    pub sites: BTreeSet<Id>,
    /// Whether it allows for a zero adjoint that meets an infinite partial.
    pub strong_zeros: bool,
}

/// The programs that depend on the waivers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Specialised {
    /// Its main program is empty. It has the failures of each guard on the data apart.
    Guards(Lengths),
    /// Gives the `Values` of the failures of each other guard.
    GuardsAtPosition(Lengths),
    /// As `Compiled::columns`.
    Columns(Lengths),
    /// As `Compiled::fast_path`.
    FastPath(Choice),
}

/// A fault in the compiler, not in the model.
#[derive(Clone, Debug, thiserror::Error)]
#[error("forge has a bug: {stage} went wrong: {fault}")]
#[derive(Serialize, Deserialize)]
pub struct Bug {
    #[serde(deserialize_with = "leak")]
    stage: Literal,
    fault: String,
}

/// A program, with the one that prepares its data.
#[derive(Serialize, Deserialize)]
pub struct Module {
    pub graph: Graph,
    /// Gives each of `prepared`.
    pub load: Executable,
    /// All that depends on data alone and takes computing.
    pub prepared: Vec<Id>,
    /// Scalars that the host reads once the data is loaded. For gradients, guards and checks they
    /// are reals that are 0 where the data passes. For sizes and measures they are the answers.
    pub guard_failures: Vec<Id>,
    /// Where each of those assumptions is made, if it is its job to test them apart.
    pub guard_sites: Vec<Vec<Id>>,
    /// The axes whose columns it prepares, if that is its job.
    pub candidates: Vec<Candidate>,
    pub main: Executable,
    /// Where `main` leaves them.
    pub results: Results,
    /// The passes of `main`, if it was compiled for GPUs.
    pub kernels: Option<Generated>,
    pub workload: Workload,
    /// Their extents, in the order of `shard::row_axes`, and then those of its tables.
    pub row_axes: Vec<Id>,
    /// In order, the arrays of which a process needs more than its own rows.
    pub whole: Vec<Id>,
    /// The length and the widest result of each row axis, in each of the two programs.
    pub cuts: Vec<[Id; 2]>,
    pub listing: String,
    /// Where the time of `main` goes, if that was asked for.
    #[serde(skip)]
    pub profile: Vec<Work>,
    /// How long this process took to compile it.
    #[serde(skip)]
    pub took: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Compiled {
    pub options: Options,
    /// Its main program is empty. It has a guard for each of the model's checks, which counts the
    /// failures if the check can be made at load.
    pub checks: Module,
    measures: OnDemand<Result<Module>>,
    /// By the number of the lengths.
    columns: Variants<Result<Module>>,
    /// By the number of a choice.
    fast_path: Variants<Result<Module>>,
    /// What only unusual data needs. There is too much of it for a built model to carry.
    #[serde(skip)]
    unusual: Memo<(Specialised, Waivers), Result<Module>>,
    fallback: OnDemand<Result<Module>>,
    /// The fallback, then the fast path.
    for_gpus: [OnDemand<Result<Module>>; 2],
    /// Gives the `Values` of the parameters and outputs.
    pub record: Option<Module>,
    /// By `Guide`.
    guides: [OnDemand<Result<Option<Module>>>; Guide::ALL.len()],
    plan: OnDemand<ShardPlan>,
    /// A walker model has these in place of the gradients and the record: by quantity, for the CPU
    /// and then for GPUs.
    walkers: [[OnDemand<Result<Module>>; Quantity::ALL.len()]; 2],
}

/// An `export fn`, ready to be written as C.
pub struct Exported {
    pub graph: Graph,
    pub value: Id,
    /// In the first argument.
    pub gradient: Id,
    /// A real: how many elements fail the checks that could not be made at load.
    pub check_failures: Id,
    /// For the value, the gradient and both. Each gives the failures too.
    pub schedules: [Vec<Statement>; 3],
}

impl Options {
    /// Setting `FORGE_VERIFY` turns verification on.
    pub fn new(purpose: Purpose) -> Self {
        let verify = std::env::var_os("FORGE_VERIFY").is_some();
        Self { purpose, optimise: true, level: Level::demanded(), verify, listing: None }
    }

    pub fn space(self) -> Space {
        if self.purpose == Purpose::Evaluate { Space::Declared } else { Space::Unconstrained }
    }
}

pub fn compile(model: &Model, options: Options) -> Result<Compiled> {
    let pipeline = || Pipeline::new(model, options);
    let has_density = model.vmc.is_none() && options.purpose != Purpose::Check;
    let compiled = with_deep_stack(|| {
        Ok(Compiled {
            options,
            checks: pipeline().checks()?,
            measures: OnDemand::default(),
            columns: variants(Lengths::COUNT),
            fast_path: variants(Choice::COUNT),
            unusual: Memo::default(),
            fallback: OnDemand::default(),
            for_gpus: Default::default(),
            guides: Default::default(),
            plan: OnDemand::default(),
            walkers: Default::default(),
            record: (has_density && options.purpose == Purpose::Sample)
                .then(|| pipeline().record())
                .transpose()?,
        })
    })?;
    // The optimiser decides which of the others a run needs.
    for quantity in [Quantity::Amplitude, Quantity::Observables] {
        if compiled.quantities(model).contains(&quantity) {
            compiled.walkers(model, quantity, false)?;
        }
    }
    Ok(compiled)
}

/// A program of the parameters as declared. It gives the `Values` of the arrays.
pub fn compile_derived(model: &Model, arrays: &[Scatter]) -> Result<Module> {
    with_deep_stack(|| Pipeline::new(model, Options::new(Purpose::Evaluate)).derived(arrays))
}

/// Its main program is empty. Its findings are some scalars of a graph that are known at load.
pub fn compile_sizes(model: &Model, graph: &Graph, sizes: &[Id]) -> Result<Module> {
    with_deep_stack(|| Pipeline::new(model, Options::new(Purpose::Check)).sizes(graph, sizes))
}

pub fn export(export: &Export) -> Result<Exported> {
    let pipeline = || Pipeline::new(&export.model, Options::new(Purpose::Evaluate));
    with_deep_stack(|| pipeline().exported(export.first_argument))
}

impl Compiled {
    /// What a walker model is asked for, given the purpose; nothing for any other model.
    pub fn quantities(&self, model: &Model) -> &'static [Quantity] {
        match self.options.purpose {
            Purpose::Evaluate if model.vmc.is_some() => &[Quantity::Observables],
            Purpose::Sample if model.vmc.is_some() => &Quantity::ALL,
            _ => &[],
        }
    }

    pub fn walkers(&self, model: &Model, quantity: Quantity, for_gpus: bool) -> Result<&Module> {
        let module = &self.walkers[usize::from(for_gpus)][quantity as usize];
        self.once(module, model, |pipeline| {
            if for_gpus { pipeline.for_gpus() } else { pipeline }.walkers(quantity)
        })
    }

    /// Its main program is empty. It gives the `Module::measures` by which lengths are chosen.
    pub fn measures(&self, model: &Model) -> Result<&Module> {
        self.once(&self.measures, model, |pipeline| pipeline.measures())
    }

    /// Its main program is empty. It prepares the columns of each axis that can take other forms.
    pub fn columns(&self, model: &Model, lengths: Lengths) -> Result<&Module> {
        self.specialised(model, Specialised::Columns(lengths), &Waivers::default())
    }

    /// Gives a `Gradient`. The choice is among the candidates of `columns`.
    pub fn fast_path(&self, model: &Model, choice: Choice) -> Result<&Module> {
        self.specialised(model, Specialised::FastPath(choice), &Waivers::default())
    }

    pub fn specialised(
        &self,
        model: &Model,
        which: Specialised,
        waivers: &Waivers,
    ) -> Result<&Module> {
        let strong_zeros = waivers.strong_zeros && matches!(which, Specialised::FastPath(_));
        let waivers = &Waivers { strong_zeros, ..waivers.clone() };
        let module = match (which, *waivers == Waivers::default()) {
            (Specialised::Columns(lengths), true) => &self.columns[lengths.number()],
            (Specialised::FastPath(choice), true) => &self.fast_path[choice.number()],
            _ => self.unusual.at(&(which, waivers.clone())),
        };
        self.once(module, model, |pipeline| {
            let pipeline = pipeline.waiving(waivers.clone());
            match which {
                Specialised::Guards(lengths) => pipeline.guards(lengths, Phase::Load),
                Specialised::GuardsAtPosition(lengths) => {
                    pipeline.guards(lengths, Phase::Evaluation)
                }
                Specialised::Columns(lengths) => pipeline.columns(lengths),
                Specialised::FastPath(choice) => pipeline.fast_path_gradient(choice),
            }
        })
    }

    /// Gives a `Gradient`.
    pub fn fallback(&self, model: &Model) -> Result<&Module> {
        self.once(&self.fallback, model, |pipeline| pipeline.fallback_gradient())
    }

    /// The fast path or the fallback, on the rows as they are, with CUDA kernels.
    pub fn for_gpus(&self, model: &Model, is_fast_path: bool) -> Result<&Module> {
        self.once(&self.for_gpus[usize::from(is_fast_path)], model, |pipeline| match is_fast_path {
            true => pipeline.for_gpus().fast_path_gradient(Choice::default()),
            false => pipeline.for_gpus().fallback_gradient(),
        })
    }

    fn once<'s>(
        &self,
        module: &'s OnDemand<Result<Module>>,
        model: &Model,
        compile: impl FnOnce(Pipeline) -> Result<Module> + Send,
    ) -> Result<&'s Module> {
        let compile = || with_deep_stack(|| compile(Pipeline::new(model, self.options)));
        module.0.get_or_init(compile).as_ref().map_err(Bug::clone)
    }

    /// The time spent on the gradients that have been compiled on demand for the CPU.
    pub fn time_on_gradients(&self) -> Duration {
        let modules = self.fast_path.iter().chain(&self.columns);
        let modules = modules.chain([&self.measures, &self.fallback]).chain(self.unusual.values());
        let optimising = [Quantity::Derivatives, Quantity::Energy, Quantity::Force];
        let modules = modules.chain(optimising.map(|quantity| &self.walkers[0][quantity as usize]));
        modules.filter_map(|module| Some(module.0.get()?.as_ref().ok()?.took)).sum()
    }

    pub fn plan(&self, model: &Model, sources: &Sources) -> &ShardPlan {
        self.plan.0.get_or_init(|| shard::analyse(model, sources))
    }

    /// Makes all that is otherwise made on demand.
    pub fn complete(&self, model: &Model, sources: &Sources) -> Result<()> {
        if self.options.purpose != Purpose::Check {
            self.plan(model, sources);
            self.modules(model, true)?;
            self.guides(model, sources)?;
        }
        Ok(())
    }

    /// Has NVRTC compile every kernel so far, for each of these architectures.
    pub fn compile_kernels(&mut self, architectures: &[u32]) -> Result<(), cuda::Error> {
        let modules = self.for_gpus.iter_mut().chain(&mut self.walkers[1]);
        let modules = modules.filter_map(|module| module.0.get_mut()?.as_mut().ok());
        for Generated { source, binaries, .. } in modules.flat_map(|module| &mut module.kernels) {
            let compiled = architectures.iter().map(|&number| Binary::compile(source, number));
            *binaries = compiled.collect::<Result<_, _>>()?;
        }
        Ok(())
    }

    /// What a run with these lengths may load beside `common_modules`, once these sites are waived.
    pub fn modules_waiving(
        &self,
        model: &Model,
        lengths: Lengths,
        sites: &BTreeSet<Id>,
    ) -> Result<Vec<&Module>> {
        let waivers =
            [false, true].map(|strong_zeros| Waivers { sites: sites.clone(), strong_zeros });
        let columns = self.specialised(model, Specialised::Columns(lengths), &waivers[0])?;
        let mut modules =
            vec![columns, self.specialised(model, Specialised::Guards(lengths), &waivers[0])?];
        if !sites.is_empty() {
            let as_written = Specialised::Guards(Lengths::AsWritten);
            modules.push(self.specialised(model, as_written, &Waivers::default())?);
        }
        for choice in Choice::among(lengths, &columns.candidates) {
            for waivers in &waivers {
                modules.push(self.specialised(model, Specialised::FastPath(choice), waivers)?);
            }
        }
        Ok(modules)
    }

    /// Every module that a run may come to load, if its data needs no waivers.
    pub fn modules(&self, model: &Model, on_gpus: bool) -> Result<Vec<&Module>> {
        let mut modules = self.common_modules(model, on_gpus)?;
        if model.vmc.is_none() {
            let measures = self.measures(model)?;
            for lengths in Lengths::among(&measures.graph, measures.measures()) {
                let columns = self.columns(model, lengths)?;
                modules.push(columns);
                for choice in Choice::among(lengths, &columns.candidates) {
                    modules.push(self.fast_path(model, choice)?);
                }
            }
        }
        Ok(modules)
    }

    /// Those of `modules` that are the same whatever lengths the data chooses.
    pub fn common_modules(&self, model: &Model, on_gpus: bool) -> Result<Vec<&Module>> {
        let mut modules = vec![&self.checks];
        if model.vmc.is_some() {
            for &quantity in self.quantities(model) {
                modules.push(self.walkers(model, quantity, false)?);
                let on_gpus = on_gpus && Quantity::ESSENTIAL.contains(&quantity);
                modules.extend(on_gpus.then(|| self.walkers(model, quantity, true)).transpose()?);
            }
            return Ok(modules);
        }
        modules.push(self.fallback(model)?);
        modules.extend(&self.record);
        modules.push(self.measures(model)?);
        if on_gpus {
            modules.extend([self.for_gpus(model, false)?, self.for_gpus(model, true)?]);
        }
        Ok(modules)
    }
}

impl Module {
    /// What the host reads once the data is loaded.
    pub fn findings(&self) -> impl Iterator<Item = Id> + '_ {
        self.guard_failures
            .iter()
            .copied()
            .chain(self.candidates.iter().flat_map(Candidate::columns))
    }

    /// Those of `Compiled::measures`, which holds them as its guards.
    pub fn measures(&self) -> Measures<Id> {
        Measures::from_array(self.guard_failures[..].try_into().expect("it gives measures"))
    }

    /// Its kernels, if it was compiled for GPUs.
    pub fn image(&self) -> Image {
        self.kernels.as_ref().expect("it was compiled for GPUs").link(|id| self.main.slots[&id])
    }

    /// Why each pass that has no kernel stays on the host.
    pub fn on_host(&self) -> impl Iterator<Item = &str> {
        self.kernels.iter().flat_map(|kernels| kernels.on_host.iter().flatten().map(String::as_str))
    }
}

fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_deep_stack(work)
        .map_err(|error| Bug { stage: "starting a thread", fault: error.to_string() })?
}
