//! The stages that each of a model's programs goes through.

mod guides;
mod walkers;

use std::time::Instant;

use forge_front::model::{Model, ParamId, Scatter};
use forge_front::shard;

use super::{Bug, Exported, Gradient, Listing, Module, Options, Result, Results, Values, Waivers};
use crate::autodiff::{self, StrongZeros};
use crate::cpu::{self, CodeRequest, Executable, Import};
use crate::cuda::{self, Generated};
use crate::ir::{self, Graph, Id};
use crate::lengths::{Lengths, Sizes};
use crate::lower::Lowering;
use crate::optimise::{self, Guard, GuardFailures, IrPass, Rows};
use crate::regroup::{self, Candidate, Choice};
use crate::schedule::{self, Phase, Step, Workload};

pub struct Pipeline<'m> {
    model: &'m Model,
    lowering: Lowering<'m>,
    row_axes: Vec<Id>,
    options: Options,
    for_gpus: bool,
    waivers: Waivers,
    guard_sites: Vec<Vec<Id>>,
    candidates: Vec<Candidate>,
    listing: String,
    began: Instant,
}

/// A log density on its way through the stages.
struct LogDensity {
    value: Id,
    check_failures: Id,
    guard_failures: GuardFailures,
    /// Each parameter's share of the position.
    coordinates: Vec<Id>,
}

impl LogDensity {
    /// The value is first, as the passes for densities expect.
    fn roots(&mut self) -> [&mut Id; 4] {
        let GuardFailures { at_load, at_position } = &mut self.guard_failures;
        [&mut self.value, &mut self.check_failures, at_position, at_load]
    }
}

/// The places that hold a program's roots, which each pass replaces.
trait Roots<'r>: IntoIterator<Item = &'r mut Id> {}

impl<'r, T: IntoIterator<Item = &'r mut Id>> Roots<'r> for T {}

fn in_place<'r, T>(places: impl Roots<'r>, replace: impl FnOnce(&mut [Id]) -> T) -> T {
    let places: Vec<&mut Id> = places.into_iter().collect();
    let mut roots: Vec<Id> = places.iter().map(|place| **place).collect();
    let result = replace(&mut roots);
    places.into_iter().zip(roots).for_each(|(place, root)| *place = root);
    result
}

impl<'m> Pipeline<'m> {
    pub fn new(model: &'m Model, options: Options) -> Self {
        let began = Instant::now();
        let mut lowering = Lowering::new(model, options.space());
        let row_axes = lowering.set_row_axes(&shard::row_axes(model));
        let (for_gpus, waivers, guard_sites, candidates, listing) = Default::default();
        Self {
            model,
            lowering,
            row_axes,
            options,
            for_gpus,
            waivers,
            guard_sites,
            candidates,
            listing,
            began,
        }
    }

    /// Has the passes of the main program written as CUDA too.
    pub fn for_gpus(self) -> Self {
        Self { for_gpus: true, ..self }
    }

    pub fn waiving(self, waivers: Waivers) -> Self {
        Self { waivers, ..self }
    }

    pub fn checks(mut self) -> Result<Module> {
        let zero = self.lowering.graph.real(0.0);
        let failures = self.model.checks.iter().map(|check| {
            let failures = self.lowering.failures(check);
            if self.lowering.graph.is_known_at_load(failures) { failures } else { zero }
        });
        let mut failures: Vec<Id> = failures.collect();
        self.optimise_values(&mut failures)?;
        self.finish("checks", Results::None, failures)
    }

    pub fn record(mut self) -> Result<Module> {
        let params = self.model.params.iter().map(|param| param.value);
        let values = params.chain(self.model.outputs.iter().map(|output| output.value));
        let values = values.map(|value| self.lowering.expr(value)).collect();
        let check_failures = self.run_time_failures(true);
        self.values("record", Values { check_failures, values })
    }

    pub fn derived(mut self, arrays: &[Scatter]) -> Result<Module> {
        let check_failures = self.all_run_time_failures();
        let values = arrays.iter().map(|array| self.lowering.scatter(array)).collect();
        self.values("derived", Values { check_failures, values })
    }

    fn values(mut self, name: &str, mut results: Values<Id>) -> Result<Module> {
        self.optimise_values([&mut results.check_failures].into_iter().chain(&mut results.values))?;
        self.finish(name, Results::Values(results), Vec::new())
    }

    /// With no row axes, since each process computes them alone.
    pub fn sizes(mut self, graph: &Graph, sizes: &[Id]) -> Result<Module> {
        (self.lowering.graph, self.row_axes) = (graph.clone(), Vec::new());
        let mut sizes = sizes.to_vec();
        self.optimise_values(&mut sizes)?;
        self.finish("sizes", Results::None, sizes)
    }

    pub fn measures(mut self) -> Result<Module> {
        self.lowering.keep_hints();
        let roots = self.lowered_density()?.roots().map(|root| *root);
        let graph = &mut self.lowering.graph;
        let mut measures = Sizes::of(graph, &roots, &self.row_axes).measures(graph).into_array();
        self.optimise_values(&mut measures)?;
        self.finish("measures", Results::None, measures.to_vec())
    }

    pub fn columns(mut self, lengths: Lengths) -> Result<Module> {
        let roots = self.specialised_density(lengths)?.roots().map(|root| *root);
        self.candidates = regroup::analyse(&mut self.lowering.graph, &roots).candidates;
        let columns: Vec<Id> = self.candidates.iter().flat_map(Candidate::columns).collect();
        self.verify("finding columns", &columns)?;
        self.finish("columns", Results::None, Vec::new())
    }

    pub fn guards(mut self, lengths: Lengths, phase: Phase) -> Result<Module> {
        let ((_, mut guards), at_load) = (self.specialise(lengths)?, phase == Phase::Load);
        guards.retain(|guard| self.lowering.graph.is_known_at_load(guard.failures) == at_load);
        let mut failures: Vec<Id> = guards.iter().map(|guard| guard.failures).collect();
        self.guard_sites = guards.into_iter().map(|guard| guard.sites).collect();
        self.close("specialising", optimise::HOISTING, &mut failures)?;
        if at_load {
            return self.finish("guards", Results::None, failures);
        }
        let results = Values { check_failures: self.lowering.graph.real(0.0), values: failures };
        self.finish("guards", Results::Values(results), Vec::new())
    }

    pub fn fast_path_gradient(mut self, choice: Choice) -> Result<Module> {
        let mut density = self.specialised_density(choice.lengths)?;
        if choice.forms != Choice::default().forms {
            in_place(density.roots(), |roots| {
                let graph = &mut self.lowering.graph;
                self.row_axes.extend(regroup::analyse(graph, roots).apply(graph, roots, choice));
                self.verify("regrouping", roots)
            })?;
            self.run(optimise::REGROUPED, density.roots())?;
        }
        let zeros = if self.waivers.strong_zeros {
            StrongZeros::Everywhere
        } else {
            StrongZeros::InBranches
        };
        self.gradient("gradient", density, zeros)
    }

    pub fn fallback_gradient(mut self) -> Result<Module> {
        let mut density = self.density(Lengths::AsWritten)?;
        self.simplify(&mut density)?;
        self.gradient("fallback gradient", density, StrongZeros::Everywhere)
    }

    fn gradient(mut self, name: &str, mut of: LogDensity, zeros: StrongZeros) -> Result<Module> {
        let mut gradient = self.differentiate(&mut of, zeros, Graph::join)?;
        let [value, check_failures, at_position, _] = of.roots();
        self.run(optimise::ADDRESSING, [value, check_failures, at_position, &mut gradient])?;
        let LogDensity { value: log_density, check_failures, guard_failures, .. } = of;
        let GuardFailures { at_load, at_position: guard_failures } = guard_failures;
        let results = Gradient { check_failures, log_density, gradient, guard_failures };
        self.finish(name, Results::Gradient(results), vec![at_load])
    }

    /// For an `export fn`'s model, with the gradient in one parameter.
    pub fn exported(mut self, varied: ParamId) -> Result<Exported> {
        let mut density = self.density(Lengths::AsWritten)?;
        self.run(optimise::SCALAR_BRANCHING, density.roots())?;
        self.simplify(&mut density)?;
        let gradient =
            self.differentiate(&mut density, StrongZeros::Everywhere, |_, all| all[varied.0])?;
        let (LogDensity { value, check_failures, .. }, mut graph) = (density, self.lowering.graph);
        let wanted: [&[Id]; 3] = [
            &[value, check_failures],
            &[gradient, check_failures],
            &[value, check_failures, gradient],
        ];
        let schedules =
            wanted.map(|roots| schedule::schedule(&mut graph, roots, &[], Phase::Evaluation));
        Ok(Exported { graph, value, gradient, check_failures, schedules })
    }

    /// How many elements fail the checks that could not be made at load.
    fn run_time_failures(&mut self, in_output: bool) -> Id {
        let zero = self.lowering.graph.real(0.0);
        let checks = self.model.checks.iter().filter(|check| check.in_output == in_output);
        checks.fold(zero, |total, check| {
            let (failures, graph) = (self.lowering.failures(check), &mut self.lowering.graph);
            if graph.uses_parameters(failures) { graph.plus(total, failures) } else { total }
        })
    }

    fn all_run_time_failures(&mut self) -> Id {
        let [in_density, in_output] = [false, true].map(|which| self.run_time_failures(which));
        self.lowering.graph.plus(in_density, in_output)
    }

    fn lowered_density(&mut self) -> Result<LogDensity> {
        let (value, check_failures) = (self.lowering.density(), self.run_time_failures(false));
        self.verify("lowering", &[value, check_failures])?;
        let none = self.lowering.graph.real(0.0);
        let guard_failures = GuardFailures { at_load: none, at_position: none };
        let coordinates = self.lowering.coordinates();
        Ok(LogDensity { value, check_failures, guard_failures, coordinates })
    }

    /// Lowered and fused. It assumes nothing yet but its lengths.
    fn density(&mut self, lengths: Lengths) -> Result<LogDensity> {
        let mut density = self.lowered_density()?;
        if lengths != Lengths::AsWritten {
            let LogDensity { value, check_failures, coordinates, .. } = &mut density;
            let sizes = Sizes::of(&self.lowering.graph, &[*value, *check_failures], &self.row_axes);
            in_place([value, check_failures].into_iter().chain(coordinates), |roots| {
                sizes.apply(&mut self.lowering.graph, roots, lengths);
                self.verify("setting lengths", roots)
            })?;
        }
        self.run(optimise::FUSING, density.roots())?;
        self.form_products(Rows::Data(&self.row_axes.clone()), density.roots())?;
        Ok(density)
    }

    fn form_products<'r>(&mut self, rows: Rows, roots: impl Roots<'r>) -> Result<()> {
        in_place(roots, |roots| {
            if self.options.optimise {
                optimise::form_products(&mut self.lowering.graph, roots, rows);
            }
            self.verify("forming products", roots)
        })
    }

    fn specialise(&mut self, lengths: Lengths) -> Result<(LogDensity, Vec<Guard>)> {
        self.lowering.keep_hints();
        let mut density = self.density(lengths)?;
        self.run(optimise::BEFORE_SPECIALISING, [&mut density.value])?;
        let guards =
            optimise::specialise(&mut self.lowering.graph, &mut density.value, &self.waivers.sites);
        Ok((density, guards))
    }

    fn specialised_density(&mut self, lengths: Lengths) -> Result<LogDensity> {
        let (mut density, guards) = self.specialise(lengths)?;
        density.guard_failures = GuardFailures::of(&mut self.lowering.graph, &guards);
        self.run(optimise::FAST_PATH, density.roots())?;
        self.simplify(&mut density)?;
        Ok(density)
    }

    fn simplify(&mut self, density: &mut LogDensity) -> Result<()> {
        self.run(optimise::HOISTING, density.roots())?;
        self.run(optimise::BEFORE_DERIVATIVE, density.roots())
    }

    /// Gives the gradient, which `assemble` makes of the derivatives in each parameter.
    fn differentiate(
        &mut self,
        density: &mut LogDensity,
        zeros: StrongZeros,
        assemble: impl FnOnce(&mut Graph, &[Id]) -> Id,
    ) -> Result<Id> {
        let graph = &mut self.lowering.graph;
        let (value, derivatives) =
            autodiff::gradient(graph, density.value, &density.coordinates, zeros);
        let mut gradient = assemble(graph, &derivatives);
        density.value = value;
        let [value, check_failures, at_position, at_load] = density.roots();
        let roots = [value, check_failures, &mut gradient, at_position, at_load];
        self.close("differentiation", optimise::AFTER_DERIVATIVE, roots)?;
        Ok(gradient)
    }

    /// Optimises a program that is not differentiated.
    fn optimise_values<'r>(&mut self, roots: impl Roots<'r>) -> Result<()> {
        self.close("lowering", &[optimise::FUSING, optimise::HOISTING].concat(), roots)
    }

    /// The last stages, for roots from `origin` that will not be differentiated any further.
    fn close<'r>(
        &mut self,
        origin: &'static str,
        passes: &[IrPass],
        roots: impl Roots<'r>,
    ) -> Result<()> {
        in_place(roots, |roots| {
            self.verify(origin, roots)?;
            autodiff::erase_derivatives(&mut self.lowering.graph, roots);
            self.run(&[passes, optimise::CLOSING].concat(), roots)
        })
    }

    fn run<'r>(&mut self, passes: &[IrPass], roots: impl Roots<'r>) -> Result<()> {
        in_place(roots, |roots| {
            for pass in passes.iter().filter(|_| self.options.optimise) {
                (pass.run)(&mut self.lowering.graph, roots);
                self.verify(pass.name, roots)?;
            }
            Ok(())
        })
    }

    fn verify(&self, stage: &'static str, roots: &[Id]) -> Result<()> {
        if !self.options.verify {
            return Ok(());
        }
        ir::verify(&self.lowering.graph, roots).map_err(|fault| Bug { stage, fault })
    }

    fn finish(
        mut self,
        name: &str,
        results: Results<Id>,
        guard_failures: Vec<Id>,
    ) -> Result<Module> {
        let roots = &results.to_vec();
        let mut steps = self.schedule(roots, Phase::Evaluation);
        let kernels = self.for_gpus.then(|| cuda::generate(&mut self.lowering.graph, &steps));
        let operands: Vec<Id> = kernels.iter().flat_map(Generated::operands).collect();
        let wanted = kernels.iter().flat_map(Generated::whole_operands);
        let wanted: Vec<Id> = wanted.chain(roots.iter().copied()).collect();
        let whole = schedule::localise(&self.lowering.graph, &mut steps, &wanted);
        let (main, workload) =
            self.emit(&steps, &[&roots[..], &operands].concat(), Phase::Evaluation)?;
        self.list(name, roots, &steps, &main);
        let profile = match self.options.listing {
            Some(Listing::Profile) => cpu::profile(&mut self.lowering.graph, &steps, &main),
            _ => Vec::new(),
        };
        let imports = main.imports.iter().filter_map(|(import, _)| match *import {
            Import::Node(id) | Import::Tiled(id) => Some(id),
            Import::Position => None,
        });
        let columns = self.candidates.iter().flat_map(Candidate::columns);
        let mut prepared: Vec<Id> = imports.chain(guard_failures.clone()).chain(columns).collect();
        prepared.retain(|&id| !Phase::Load.is_given(&self.lowering.graph, id));
        prepared.sort_unstable();
        prepared.dedup();
        let mut steps = self.schedule(&prepared, Phase::Load);
        let whole = schedule::localise(&self.lowering.graph, &mut steps, &whole);
        let (load, loading) = self.emit(&steps, &prepared, Phase::Load)?;
        self.list(&format!("{name}, at load"), &prepared, &steps, &load);
        let none = self.lowering.graph.int(0);
        let cuts = self.row_axes.iter().flat_map(|rows| {
            [&workload, &loading]
                .map(|work| [*rows, work.axes.get(rows).map_or(none, |a| a.widest)])
        });
        let cuts = cuts.collect();
        let Self { lowering, row_axes, guard_sites, candidates, listing, began, .. } = self;
        Ok(Module {
            graph: lowering.graph,
            load,
            prepared,
            guard_failures,
            guard_sites,
            candidates,
            results: results.map(|id| main.slots[&id]),
            main,
            kernels,
            workload,
            row_axes,
            whole,
            cuts,
            listing,
            profile,
            took: began.elapsed(),
        })
    }

    fn schedule(&mut self, roots: &[Id], phase: Phase) -> Vec<Step> {
        let statements = schedule::schedule(&mut self.lowering.graph, roots, &self.row_axes, phase);
        schedule::split_into_steps(&self.lowering.graph, statements, &self.row_axes)
    }

    /// `kept` is what the host reads afterwards.
    fn emit(
        &mut self,
        steps: &[Step],
        kept: &[Id],
        phase: Phase,
    ) -> Result<(Executable, Workload)> {
        let (graph, Options { level, verify, listing, .. }) =
            (&mut self.lowering.graph, self.options);

        let workload = schedule::measure(graph, steps, phase);
        let request =
            CodeRequest { steps, workload: &workload, kept, phase, level, verify, listing };
        let executable = cpu::compile(graph, &request)
            .map_err(|fault| Bug { stage: "code generation", fault })?;
        Ok((executable, workload))
    }

    /// Adds a program to the listing, if one was asked for.
    fn list(&mut self, name: &str, roots: &[Id], steps: &[Step], executable: &Executable) {
        let graph = &self.lowering.graph;
        let text = match self.options.listing.filter(|_| !roots.is_empty()) {
            None | Some(Listing::Profile) => return,
            Some(Listing::Ir) => ir::print(graph, roots),
            Some(Listing::Loops) => schedule::print(graph, steps),
            Some(Listing::Clif | Listing::Assembly) => executable.listing.clone(),
        };
        self.listing += &format!("; {name}, giving {}\n{text}\n", graph.list(roots));
    }
}
