//! A module with its data prepared.

use std::borrow::Cow;

use forge_runtime::execute::{Blocks, Instance, Team, tiled};
use forge_runtime::target::Fault;

use super::reference::{self, Reference};
use crate::compile::Module;
use crate::cpu::Import;
use crate::ir::{Id, Input, Map, Node};
use crate::mesh::{AxisCost, Cost};

pub struct Loaded<'a> {
    pub module: &'a Module,
    reference: Reference<'a>,
    /// The word for each import, but for those that change from one evaluation to the next.
    imports: Map<Import, u64>,
    /// With `loading` and the data, this holds every array that `imports` point to.
    copies: Vec<Vec<u64>>,
    loading: Instance<'a>,
}

impl<'a> Loaded<'a> {
    pub fn new(module: &'a Module, reference: Reference<'a>) -> Result<Self, Fault> {
        let loading = Instance::new(&module.load.program, reference.kernels);
        let mut loaded =
            Self { module, reference, imports: Map::default(), copies: Vec::new(), loading };
        for &(import, slot) in &module.load.imports {
            let word = loaded.resolve(import);
            loaded.loading.frame.set(slot, word);
        }
        // SAFETY: every import is set, from data of the declared shapes.
        unsafe { loaded.loading.run(&mut Team::solo()) }?;
        for (&id, &slot) in module.prepared.iter().zip(&module.load.exports) {
            loaded.imports.insert(Import::Node(id), loaded.loading.frame.get(slot));
        }
        let main = module.main.imports.iter().map(|&(import, _)| import);
        for import in main.chain(module.objections.iter().map(|&id| Import::Node(id))) {
            loaded.resolve(import);
        }
        Ok(loaded)
    }

    /// The places of the module's objections that the data raises.
    pub fn objections(&self) -> impl Iterator<Item = usize> {
        let is_raised = |id: &Id| f64::from_bits(self.imports[&Import::Node(*id)]) != 0.0;
        self.module
            .objections
            .iter()
            .enumerate()
            .filter(move |(_, id)| is_raised(id))
            .map(|(place, _)| place)
    }

    pub fn cost(&self) -> Cost {
        let Module { graph, workload, row_axes, .. } = self.module;
        let mut interpreter = self.reference.interpreter(graph);
        let mut word = |id| interpreter.word(id).unwrap_or(0);
        let axes = row_axes.iter().map(|rows| {
            let work = workload
                .axes
                .get(rows)
                .map(|work| [work.widest, work.passes, work.time].map(&mut word));
            let [words, passes, time] = work.unwrap_or_default();
            let (words, passes, time) =
                (words as usize, f64::from_bits(passes), f64::from_bits(time));
            AxisCost { blocks: Blocks::new(word(*rows) as usize, words), words, passes, time }
        });
        Cost { axes: axes.collect(), serial: f64::from_bits(word(workload.serial)) }
    }

    /// The main program, reading from `position`. It is valid while that and `self` are.
    pub fn instance(&self, position: &[f64]) -> Instance<'a> {
        let mut instance = Instance::new(&self.module.main.program, self.reference.kernels);
        for (import, slot) in &self.module.main.imports {
            let word = if *import == Import::Position {
                position.as_ptr() as u64
            } else {
                self.imports[import]
            };
            instance.frame.set(*slot, word);
        }
        instance
    }

    fn resolve(&mut self, import: Import) -> u64 {
        if let Some(&word) = self.imports.get(&import) {
            return word;
        }
        let word = match import {
            Import::Node(id) => self.given(id),
            Import::Tiled(id) => {
                let address = self.resolve(Import::Node(id)) as *const u64;
                let shape = self.reference.extents(&self.module.graph, id);
                // SAFETY: the address is of an array of this shape, which `self` keeps alive.
                let matrix = unsafe { std::slice::from_raw_parts(address, shape.iter().product()) };
                self.keep(tiled(matrix, shape[1..].iter().product()), &shape)
            }
            Import::Position => 0,
        };
        self.imports.insert(import, word);
        word
    }

    fn given(&mut self, id: Id) -> u64 {
        let graph = &self.module.graph;
        match graph[id] {
            Node::Literal(_, word) => word,
            Node::Input { input: Input::Seed, .. } => 0,
            Node::Input { input, .. } => match reference::words(self.reference.dataset, input) {
                words if graph.is_scalar(id) => words[0],
                Cow::Borrowed(words) if !words.is_empty() => words.as_ptr() as u64,
                _ => self.keep(Vec::new(), &self.reference.extents(graph, id)),
            },
            _ => unreachable!("loading computes every other import"),
        }
    }

    /// The address of `words`, which now live as long as `self`. Generated code may read an empty
    /// array at a clamped index, so that is padded, in either layout, with ones: valid as indices.
    fn keep(&mut self, mut words: Vec<u64>, shape: &[usize]) -> u64 {
        if words.is_empty() {
            let row: usize = shape[1..].iter().map(|&extent| extent.max(1)).product();
            words = vec![1; shape[0].max(1).next_multiple_of(8) * row];
        }
        let address = words.as_ptr() as u64;
        self.copies.push(words);
        address
    }
}
