//! The pipeline from a typed model to machine code. It needs no data.

use crate::cpu::{self, Executable, Import, Request};
use crate::ir::{self, Graph, Id, Stage};
use crate::lower::{Lowering, Space};
use crate::model::Model;
use crate::optimise::{self, Pass};
use crate::schedule::{self, Phase};
use crate::{derive, shard};

/// What the code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Only checks the data.
    Check,
    /// The density of the parameters as declared.
    Evaluate,
    /// The density of the free coordinates, and what each draw records.
    Sample,
}

/// A stage whose output can be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Ir,
    Loops,
    Clif,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub purpose: Purpose,
    pub optimise: bool,
    /// Whether to check the IR after each pass, and Cranelift's too.
    pub verify: bool,
    pub listing: Option<Listing>,
}

/// A fault in the compiler, not in the model.
#[derive(Debug, thiserror::Error)]
#[error("forge has a bug: {stage} went wrong: {fault}")]
pub struct Bug {
    stage: &'static str,
    fault: String,
}

pub struct Compiled {
    pub graph: Graph,
    pub space: Space,
    /// Gives the failures of each of `load_checks`, then each of `prepared`.
    pub load: Executable,
    /// By their place in the model.
    pub load_checks: Vec<usize>,
    /// What the other programs take from loading.
    pub prepared: Vec<Id>,
    /// Gives the log density, its gradient, and the failures of its checks.
    pub gradient: Option<Executable>,
    /// Gives each parameter and output, then the failures of its checks.
    pub record: Option<Executable>,
    pub listing: String,
}

impl Options {
    /// Setting `FORGE_VERIFY` turns verification on.
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            optimise: true,
            verify: std::env::var_os("FORGE_VERIFY").is_some(),
            listing: None,
        }
    }
}

pub fn compile(model: &Model, options: Options) -> Result<Compiled, Bug> {
    let space =
        if options.purpose == Purpose::Evaluate { Space::Declared } else { Space::Unconstrained };
    let mut lowering = Lowering::new(model, space);
    let row_axes = lowering.set_row_axes(&shard::row_axes(model));
    let (density, coordinates) = (lowering.density(), lowering.coordinates());
    let recorded =
        model.params.iter().map(|p| p.value).chain(model.outputs.iter().map(|o| o.value));
    let mut recorded: Vec<Id> = recorded.map(|value| lowering.expr(value)).collect();

    let (mut load_checks, mut load_roots) = (Vec::new(), Vec::new());
    let [mut density_faults, mut output_faults] = [lowering.graph.real(0.0); 2];
    for (index, check) in model.checks.iter().enumerate() {
        let (failures, graph) = (lowering.failures(check), &mut lowering.graph);
        if graph.stage(failures) == Stage::Parameter {
            let faults = if check.in_output { &mut output_faults } else { &mut density_faults };
            *faults = graph.plus(*faults, failures);
        } else if graph.as_real(failures) != Some(0.0) {
            load_checks.push(index);
            load_roots.push(failures);
        }
    }
    recorded.push(output_faults);

    let mut pipeline =
        Pipeline { graph: lowering.graph, row_axes, options, listing: String::new() };
    let gradient = (options.purpose != Purpose::Check)
        .then(|| pipeline.gradient(density, &coordinates, density_faults));
    let gradient = gradient.transpose()?;
    let record = (options.purpose == Purpose::Sample).then(|| {
        pipeline.values(&mut recorded)?;
        pipeline.emit("record", &recorded, Phase::Evaluation)
    });
    let record = record.transpose()?;

    let prepared = pipeline.prepared(gradient.iter().chain(&record));
    pipeline.values(&mut load_roots)?;
    let load = pipeline.emit("load", &[load_roots, prepared.clone()].concat(), Phase::Load)?;
    let Pipeline { graph, listing, .. } = pipeline;
    Ok(Compiled { graph, space, load, load_checks, prepared, gradient, record, listing })
}

struct Pipeline {
    graph: Graph,
    row_axes: Vec<Id>,
    options: Options,
    listing: String,
}

impl Pipeline {
    fn gradient(&mut self, density: Id, coordinates: &[Id], faults: Id) -> Result<Executable, Bug> {
        let mut roots = [density, faults];
        self.verify("lowering", &roots)?;
        self.run(optimise::OPENING, &mut roots)?;
        self.run(optimise::BEFORE_DERIVATIVE, &mut roots)?;
        let (density, derivatives) = derive::gradient(&mut self.graph, roots[0], coordinates);
        let mut roots = [density, self.graph.join(&derivatives), roots[1]];
        self.verify("differentiation", &roots)?;
        derive::erase_derivatives(&mut self.graph, &mut roots);
        self.run(optimise::AFTER_DERIVATIVE, &mut roots)?;
        self.run(optimise::CLOSING, &mut roots)?;
        self.emit("gradient", &roots, Phase::Evaluation)
    }

    /// Optimises a program that is not differentiated.
    fn values(&mut self, roots: &mut [Id]) -> Result<(), Bug> {
        self.verify("lowering", roots)?;
        derive::erase_derivatives(&mut self.graph, roots);
        self.run(optimise::OPENING, roots)?;
        self.run(optimise::CLOSING, roots)
    }

    fn run(&mut self, passes: &[Pass], roots: &mut [Id]) -> Result<(), Bug> {
        for pass in passes.iter().filter(|_| self.options.optimise) {
            (pass.run)(&mut self.graph, roots);
            self.verify(pass.name, roots)?;
        }
        Ok(())
    }

    fn verify(&self, stage: &'static str, roots: &[Id]) -> Result<(), Bug> {
        if !self.options.verify {
            return Ok(());
        }
        ir::verify(&self.graph, roots).map_err(|fault| Bug { stage, fault })
    }

    /// What programs import that has to be computed first.
    fn prepared<'e>(&self, programs: impl Iterator<Item = &'e Executable>) -> Vec<Id> {
        let imports =
            programs.flat_map(|program| &program.imports).filter_map(|(import, _)| match *import {
                Import::Node(id) | Import::Tiled(id) => Some(id),
                Import::Position => None,
            });
        let mut prepared: Vec<Id> =
            imports.filter(|&id| !Phase::Load.is_given(&self.graph, id)).collect();
        prepared.sort_unstable();
        prepared.dedup();
        prepared
    }

    fn emit(&mut self, name: &str, roots: &[Id], phase: Phase) -> Result<Executable, Bug> {
        let (graph, Options { verify, listing, .. }) = (&mut self.graph, self.options);
        let statements = schedule::schedule(graph, roots, &self.row_axes, phase);
        let steps = schedule::split_into_steps(graph, statements, &self.row_axes);
        let request = Request {
            steps: &steps,
            roots,
            phase,
            verify,
            listing: listing == Some(Listing::Clif),
        };
        let executable = cpu::compile(graph, &request)
            .map_err(|fault| Bug { stage: "code generation", fault })?;
        let text = match listing {
            None => return Ok(executable),
            Some(Listing::Ir) => ir::print(graph, roots),
            Some(Listing::Loops) => schedule::print(graph, &steps),
            Some(Listing::Clif) => executable.listing.clone(),
        };
        self.listing += &format!("; {name}, giving {}\n{text}\n", graph.list(roots));
        Ok(executable)
    }
}
