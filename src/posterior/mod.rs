//! A compiled model joined to its data: what samplers and `forge eval` work with.

mod evaluator;
mod explain;
mod reference;

use std::path::PathBuf;

use forge_runtime::execute::{Instance, tiled};
use forge_runtime::kernels::Kernels;
use forge_runtime::target::{Axis, Evaluator, Target, Variable};

use crate::compile::Compiled;
use crate::cpu::{Executable, Import};
use crate::data::{self, Dataset};
use crate::diagnostic::Diagnostic;
use crate::ir::{Id, Input, Map, Node};
use crate::lower::Space;
use crate::model::{Element, ExprId, Model, Size};
use crate::source::Span;
pub use reference::Reference;

/// The most numbers that a position, or the record of one draw, may hold.
const MOST_ELEMENTS: usize = 1 << 28;

pub fn load_data(
    model: &Model,
    files: &[PathBuf],
    kernels: Kernels,
) -> Result<Dataset, Vec<Diagnostic>> {
    data::load(model, files, &mut |dataset, size| {
        Reference::new(model, dataset, kernels).size(size)
    })
}

pub struct Posterior<'a> {
    reference: Reference<'a>,
    compiled: &'a Compiled,
    variables: Vec<Variable>,
    dimension: usize,
    /// The value of each import, but for those that change from one evaluation to the next.
    imports: Map<Import, u64>,
    /// Arrays that `imports` point into, beside those of the data.
    copies: Vec<Vec<u64>>,
    loaded: Instance<'a>,
    /// Values from `--init`, by parameter.
    starts: Vec<Option<Vec<f64>>>,
}

impl<'a> Posterior<'a> {
    /// Checks the data, and computes all that depends on it alone.
    pub fn new(
        model: &'a Model,
        compiled: &'a Compiled,
        dataset: &'a Dataset,
        kernels: Kernels,
    ) -> Result<Self, Diagnostic> {
        let mut posterior = Self {
            reference: Reference::new(model, dataset, kernels),
            compiled,
            variables: Vec::new(),
            dimension: 0,
            imports: Map::default(),
            copies: Vec::new(),
            loaded: Instance::new(&compiled.load.program, kernels),
            starts: vec![None; model.params.len()],
        };
        posterior.load()?;
        posterior.measure()?;
        for program in compiled.gradient.iter().chain(&compiled.record) {
            posterior.prepare(program);
        }
        Ok(posterior)
    }

    fn load(&mut self) -> Result<(), Diagnostic> {
        let Compiled { load, load_checks, prepared, .. } = self.compiled;
        self.prepare(load);
        for (import, slot) in &load.imports {
            self.loaded.frame.set(*slot, self.imports[import]);
        }
        // SAFETY: every import is set, from data of the declared shapes.
        let outcome = unsafe { self.loaded.run() };
        let (failures, results) = load.exports.split_at(load_checks.len());
        let has_failed =
            |slot| outcome.is_err() || f64::from_bits(self.loaded.frame.get(slot)) != 0.0;
        let failed = load_checks.iter().zip(failures).filter(|(_, slot)| has_failed(**slot));
        if let Some(error) = explain::first_failure(
            &self.reference,
            Space::Unconstrained,
            failed.map(|(&check, _)| check),
        ) {
            return Err(error);
        }
        outcome.map_err(|_| explain::out_of_memory())?;
        if failures.iter().any(|&slot| has_failed(slot)) {
            return Err(explain::unexplained());
        }
        let words = results.iter().map(|&slot| self.loaded.frame.get(slot));
        self.imports.extend(prepared.iter().map(|&id| Import::Node(id)).zip(words));
        Ok(())
    }

    /// Finds the value of each of a program's imports that loading did not compute.
    fn prepare(&mut self, program: &Executable) {
        for &(import, _) in &program.imports {
            let word = match import {
                _ if self.imports.contains_key(&import) => continue,
                Import::Node(id) => self.given(id),
                Import::Tiled(id) => {
                    let address = self
                        .imports
                        .get(&Import::Node(id))
                        .copied()
                        .unwrap_or_else(|| self.given(id));
                    let shape = self.reference.extents(&self.compiled.graph, id);
                    // SAFETY: the address is of an array of this shape, which `self` keeps alive.
                    let matrix = unsafe {
                        std::slice::from_raw_parts(address as *const u64, shape.iter().product())
                    };
                    let columns = shape[1..].iter().product();
                    self.keep(
                        if columns == 0 { Vec::new() } else { tiled(matrix, columns) },
                        &shape,
                    )
                }
                Import::Position => 0,
            };
            self.imports.insert(import, word);
        }
    }

    fn given(&mut self, id: Id) -> u64 {
        let (graph, dataset) = (&self.compiled.graph, self.reference.dataset);
        match graph[id] {
            Node::Literal(_, word) => word,
            Node::Input { input: Input::Seed, .. } => 0,
            Node::Input { input, .. } => match reference::words(dataset, input) {
                words if graph.is_scalar(id) => words[0],
                std::borrow::Cow::Borrowed(words) if !words.is_empty() => words.as_ptr() as u64,
                _ => self.keep(Vec::new(), &self.reference.extents(graph, id)),
            },
            _ => unreachable!("loading computes every other import"),
        }
    }

    /// The address of `words`, which now live as long as `self`. An empty array is padded with
    /// ones, which are valid as indices, since generated code may read it at a clamped index.
    fn keep(&mut self, mut words: Vec<u64>, shape: &[usize]) -> u64 {
        if words.is_empty() {
            words = vec![
                1;
                shape
                    .iter()
                    .map(|&extent| extent.max(1))
                    .product::<usize>()
                    .next_multiple_of(8)
                    * 8
            ];
        }
        let address = words.as_ptr() as u64;
        self.copies.push(words);
        address
    }

    /// Finds the shape of each variable.
    fn measure(&mut self) -> Result<(), Diagnostic> {
        let model = self.reference.model;
        let params = model.params.iter().map(|param| (&param.name, param.span, param.value, true));
        let outputs =
            model.outputs.iter().map(|output| (&output.name, output.span, output.value, false));
        let mut recorded = 0usize;
        for (name, span, value, is_parameter) in params.chain(outputs) {
            let axes: Vec<Axis> = model[value].shape.iter().map(|size| self.axis(size)).collect();
            recorded = axes
                .iter()
                .fold(1, |n: usize, axis| n.saturating_mul(axis.length.max(1)))
                .saturating_add(recorded);
            if recorded > MOST_ELEMENTS {
                return Err(too_large(name, span, &axes));
            }
            let is_int = model[value].element == Element::Int;
            self.variables.push(Variable { name: name.clone(), is_parameter, is_int, axes });
        }
        self.dimension = (0..model.params.len()).map(|param| self.coordinates_of(param)).sum();
        Ok(())
    }

    fn coordinates_of(&self, param: usize) -> usize {
        let param = &self.reference.model.params[param];
        self.elements(if self.compiled.space == Space::Declared { param.value } else { param.free })
    }

    fn elements(&self, id: ExprId) -> usize {
        self.reference.model[id]
            .shape
            .iter()
            .map(|size| self.reference.size(size).max(0) as usize)
            .product()
    }

    fn axis(&self, size: &Size) -> Axis {
        let (model, dataset) = (self.reference.model, self.reference.dataset);
        let labels = model
            .dimension_of(size)
            .and_then(|id| dataset.dimensions[id.0].as_ref()?.labels.clone());
        let name = size.as_atom().map(|_| model.describe_size(size));
        let name = name.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
        Axis { name, length: self.reference.size(size).max(0) as usize, labels }
    }

    pub fn kernels(&self) -> Kernels {
        self.reference.kernels
    }

    pub fn parameters(&self) -> &[Variable] {
        &self.variables[..self.reference.model.params.len()]
    }

    /// Gives starting values, by parameter, that take the place of the model's own.
    pub fn start_at(&mut self, values: Vec<Option<Vec<f64>>>) {
        self.starts = values;
    }
}

fn too_large(name: &str, span: Span, axes: &[Axis]) -> Diagnostic {
    let shape: Vec<String> = axes.iter().map(|axis| axis.length.to_string()).collect();
    Diagnostic::error(
        "limit::elements",
        format!("`{name}` is too large: its shape is [{}]", shape.join(", ")),
    )
    .label(span, "declared here")
    .help(format!("parameters and outputs may hold {MOST_ELEMENTS} numbers in all"))
}

impl Target for Posterior<'_> {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn variables(&self) -> &[Variable] {
        &self.variables
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        Box::new(evaluator::Native::new(self))
    }
}
