//! The stages that each of a model's programs goes through.

mod walkers;

use std::time::Instant;

use forge_front::model::{Model, ParamId};
use forge_front::shard;

use super::{Bug, Exported, Listing, Module, Options};
use crate::autodiff::{self, Caution};
use crate::cpu::{self, Executable, Import, Request};
use crate::cuda::{self, Generated};
use crate::ir::{self, Id};
use crate::lower::{Lowering, Scatter};
use crate::optimise::{self, Pass};
use crate::regroup::{self, Candidate, Choice};
use crate::schedule::{self, Phase, Step, Workload};

pub struct Pipeline<'m> {
    model: &'m Model,
    lowering: Lowering<'m>,
    row_axes: Vec<Id>,
    options: Options,
    for_gpus: bool,
    candidates: Vec<Candidate>,
    listing: String,
    began: Instant,
}

impl<'m> Pipeline<'m> {
    pub fn new(model: &'m Model, options: Options) -> Self {
        let began = Instant::now();
        let mut lowering = Lowering::new(model, options.space());
        let row_axes = lowering.set_row_axes(&shard::row_axes(model));
        let (candidates, listing) = Default::default();
        Self { model, lowering, row_axes, options, for_gpus: false, candidates, listing, began }
    }

    /// Has the passes of the main program written as CUDA too.
    pub fn for_gpus(self) -> Self {
        Self { for_gpus: true, ..self }
    }

    pub fn checks(mut self) -> Result<Module, Bug> {
        let zero = self.lowering.graph.real(0.0);
        let failures = self.model.checks.iter().map(|check| {
            let failures = self.lowering.failures(check);
            if self.lowering.graph.is_known_at_load(failures) { failures } else { zero }
        });
        let mut failures: Vec<Id> = failures.collect();
        self.optimise_values(&mut failures)?;
        self.finish("checks", &[], failures)
    }

    pub fn record(mut self) -> Result<Module, Bug> {
        let params = self.model.params.iter().map(|param| param.value);
        let values = params.chain(self.model.outputs.iter().map(|output| output.value));
        let mut roots: Vec<Id> = values.map(|value| self.lowering.expr(value)).collect();
        roots.insert(0, self.run_time_failures(true));
        self.optimise_values(&mut roots)?;
        self.finish("record", &roots, Vec::new())
    }

    pub fn derived(mut self, arrays: &[Scatter]) -> Result<Module, Bug> {
        let [in_density, in_output] = [false, true].map(|which| self.run_time_failures(which));
        let mut roots = vec![self.lowering.graph.plus(in_density, in_output)];
        roots.extend(arrays.iter().map(|array| self.lowering.scatter(array)));
        self.optimise_values(&mut roots)?;
        self.finish("derived", &roots, Vec::new())
    }

    pub fn columns(mut self) -> Result<Module, Bug> {
        let roots = self.fast_path_density()?;
        self.candidates = regroup::analyse(&mut self.lowering.graph, &roots).candidates;
        let columns: Vec<Id> = self.candidates.iter().flat_map(Candidate::columns).collect();
        self.verify("finding columns", &columns)?;
        self.finish("columns", &[], Vec::new())
    }

    pub fn fast_path_gradient(mut self, choice: Choice) -> Result<Module, Bug> {
        let mut roots = self.fast_path_density()?;
        if choice != Choice::default() {
            let graph = &mut self.lowering.graph;
            self.row_axes.extend(regroup::analyse(graph, &roots).apply(graph, &mut roots, choice));
            self.verify("regrouping", &roots)?;
            self.run(optimise::REGROUPED, &mut roots)?;
        }
        let mut roots = self.differentiate(&roots, Caution::AfterBranches)?;
        let guard_failures = roots.split_off(4);
        self.finish("gradient", &roots, guard_failures)
    }

    pub fn fallback_gradient(mut self) -> Result<Module, Bug> {
        let [density, failures] = self.density()?;
        let no_guards = self.lowering.graph.real(0.0);
        let mut roots = [density, failures, no_guards];
        self.simplify_density(&mut roots)?;
        let roots = self.differentiate(&roots, Caution::Always)?;
        self.finish("fallback gradient", &roots, Vec::new())
    }

    /// For an `export fn`'s model, with the gradient in one parameter.
    pub fn exported(mut self, varied: ParamId) -> Result<Exported, Bug> {
        let mut roots = self.density()?;
        self.run(optimise::SCALAR_BRANCHING, &mut roots)?;
        self.simplify_density(&mut roots)?;
        let (coordinates, graph) = (self.lowering.coordinates(), &mut self.lowering.graph);
        let (value, derivatives) =
            autodiff::gradient(graph, roots[0], &coordinates, Caution::Always);
        let mut roots = [value, roots[1], derivatives[varied.0]];
        self.verify("differentiation", &roots)?;
        autodiff::erase_derivatives(&mut self.lowering.graph, &mut roots);
        self.run(optimise::AFTER_DERIVATIVE, &mut roots)?;
        self.run(optimise::CLOSING, &mut roots)?;
        let ([value, failures, gradient], mut graph) = (roots, self.lowering.graph);
        let schedules = [&[value, failures][..], &[gradient, failures], &roots]
            .map(|wanted| schedule::schedule(&mut graph, wanted, &[], Phase::Evaluation));
        Ok(Exported { graph, value, gradient, failures, schedules })
    }

    /// How many elements fail the checks that could not be made at load.
    fn run_time_failures(&mut self, in_output: bool) -> Id {
        let zero = self.lowering.graph.real(0.0);
        self.model.checks.iter().filter(|check| check.in_output == in_output).fold(
            zero,
            |total, check| {
                let (failures, graph) = (self.lowering.failures(check), &mut self.lowering.graph);
                if graph.uses_parameters(failures) { graph.plus(total, failures) } else { total }
            },
        )
    }

    /// The log density and the failures of its checks, fused.
    fn density(&mut self) -> Result<[Id; 2], Bug> {
        let mut roots = [self.lowering.density(), self.run_time_failures(false)];
        self.verify("lowering", &roots)?;
        self.run(optimise::FUSING, &mut roots)?;
        Ok(roots)
    }

    /// The density for ordinary arguments, the failures, and the two doubts of `specialise`.
    fn fast_path_density(&mut self) -> Result<[Id; 4], Bug> {
        self.lowering.keep_hints();
        let [mut density, failures] = self.density()?;
        self.run(optimise::BEFORE_ASSUMING, std::slice::from_mut(&mut density))?;
        let [guard_failures, data_guard_failures] =
            optimise::specialise(&mut self.lowering.graph, &mut density);
        let mut roots = [density, failures, guard_failures, data_guard_failures];
        self.run(optimise::FAST_PATH, &mut roots)?;
        self.simplify_density(&mut roots)?;
        Ok(roots)
    }

    fn simplify_density(&mut self, roots: &mut [Id]) -> Result<(), Bug> {
        self.run(optimise::HOISTING, roots)?;
        self.run(optimise::BEFORE_DERIVATIVE, roots)
    }

    /// Takes the density, the failures and any further roots. Gives the failures, the density, its
    /// gradient and the further roots.
    fn differentiate(&mut self, roots: &[Id], caution: Caution) -> Result<Vec<Id>, Bug> {
        let (coordinates, graph) = (self.lowering.coordinates(), &mut self.lowering.graph);
        let (density, derivatives) = autodiff::gradient(graph, roots[0], &coordinates, caution);
        let mut roots = [&[density, roots[1], graph.join(&derivatives)], &roots[2..]].concat();
        self.verify("differentiation", &roots)?;
        autodiff::erase_derivatives(&mut self.lowering.graph, &mut roots);
        self.run(optimise::AFTER_DERIVATIVE, &mut roots)?;
        self.run(optimise::CLOSING, &mut roots)?;
        roots.swap(0, 1);
        Ok(roots)
    }

    /// Optimises a program that is not differentiated.
    fn optimise_values(&mut self, roots: &mut [Id]) -> Result<(), Bug> {
        self.verify("lowering", roots)?;
        autodiff::erase_derivatives(&mut self.lowering.graph, roots);
        [optimise::FUSING, optimise::HOISTING, optimise::CLOSING]
            .iter()
            .try_for_each(|passes| self.run(passes, roots))
    }

    fn run(&mut self, passes: &[Pass], roots: &mut [Id]) -> Result<(), Bug> {
        for pass in passes.iter().filter(|_| self.options.optimise) {
            (pass.run)(&mut self.lowering.graph, roots);
            self.verify(pass.name, roots)?;
        }
        Ok(())
    }

    fn verify(&self, stage: &'static str, roots: &[Id]) -> Result<(), Bug> {
        if !self.options.verify {
            return Ok(());
        }
        ir::verify(&self.lowering.graph, roots).map_err(|fault| Bug { stage, fault })
    }

    fn finish(mut self, name: &str, roots: &[Id], guard_failures: Vec<Id>) -> Result<Module, Bug> {
        let mut steps = self.schedule(roots, Phase::Evaluation);
        let kernels = self.for_gpus.then(|| cuda::generate(&mut self.lowering.graph, &steps));
        let kept = kernels.iter().flat_map(Generated::operands).collect::<Vec<_>>();
        let wanted = kernels.iter().flat_map(Generated::whole_operands);
        let wanted: Vec<Id> = wanted.chain(roots.iter().copied()).collect();
        let whole = schedule::localise(&self.lowering.graph, &mut steps, &wanted);
        let (main, workload) = self.emit(name, &steps, (roots, &kept), Phase::Evaluation)?;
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
        let (load, loading) =
            self.emit(&format!("{name}, at load"), &steps, (&prepared, &[]), Phase::Load)?;
        let none = self.lowering.graph.int(0);
        let cuts = self.row_axes.iter().flat_map(|rows| {
            [&workload, &loading]
                .map(|work| [*rows, work.axes.get(rows).map_or(none, |a| a.widest)])
        });
        let cuts = cuts.collect();
        let Self { lowering, row_axes, candidates, listing, began, .. } = self;
        Ok(Module {
            graph: lowering.graph,
            load,
            prepared,
            guard_failures,
            candidates,
            main,
            kernels,
            workload,
            row_axes,
            whole,
            cuts,
            listing,
            took: began.elapsed(),
        })
    }

    fn schedule(&mut self, roots: &[Id], phase: Phase) -> Vec<Step> {
        let statements = schedule::schedule(&mut self.lowering.graph, roots, &self.row_axes, phase);
        schedule::split_into_steps(&self.lowering.graph, statements, &self.row_axes)
    }

    fn emit(
        &mut self,
        name: &str,
        steps: &[Step],
        (roots, kept): (&[Id], &[Id]),
        phase: Phase,
    ) -> Result<(Executable, Workload), Bug> {
        let (graph, Options { level, verify, listing: shown, .. }) =
            (&mut self.lowering.graph, self.options);
        let listing = if let Some(Listing::Code(form)) = shown { Some(form) } else { None };
        let workload = schedule::measure(graph, steps, phase);
        let request =
            Request { steps, workload: &workload, roots, kept, phase, level, verify, listing };
        let executable = cpu::compile(graph, &request)
            .map_err(|fault| Bug { stage: "code generation", fault })?;
        let text = match shown.filter(|_| !roots.is_empty()) {
            None => return Ok((executable, workload)),
            Some(Listing::Ir) => ir::print(graph, roots),
            Some(Listing::Loops) => schedule::print(graph, steps),
            Some(Listing::Code(_)) => executable.listing.clone(),
        };
        self.listing += &format!("; {name}, giving {}\n{text}\n", graph.list(roots));
        Ok((executable, workload))
    }
}
