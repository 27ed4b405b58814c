//! A compiled module, with all that depends on the data alone computed and laid out for it.

use std::borrow::Cow;
use std::ops::Range;

use forge_compiler::compile::{Import, Module};
use forge_compiler::ir::{Field, Id, Input, Map, Node};
use forge_compiler::regroup::MOST_TABLES;
use forge_front::model::{DataId, ExprId};
use forge_inference::density::Fault;
use forge_runtime::execute::{Instance, ThreadPool, Words, into_tiled, tiled};
use itertools::Itertools;

use super::{Environment, words};

/// The rows that stand in for those of the data, once they have been regrouped.
#[derive(Default)]
pub struct RegroupedRows {
    /// The rows that this process has.
    pub held: Range<usize>,
    /// Row-major.
    pub fields: Map<Field, Vec<u64>>,
}

pub type Tables = [RegroupedRows; MOST_TABLES];

pub struct LoadedModule<'a> {
    pub module: &'a Module,
    pub env: Environment<'a>,
    /// The word for each import, but for those that change from one evaluation to the next.
    imports: Map<Import, u64>,
    /// With `loading` and the data, these hold every array that `imports` point to.
    copies: Vec<Vec<u64>>,
    matrices: Vec<Words>,
    tables: Tables,
    loading: Instance<'a>,
}

impl<'a> LoadedModule<'a> {
    pub fn new(module: &'a Module, env: Environment<'a>) -> Result<Self, Fault> {
        Self::with_tables(module, env, Tables::default())
    }

    /// The tables are those that the module reads, of the lengths that `env` gives.
    pub fn with_tables(
        module: &'a Module,
        env: Environment<'a>,
        tables: Tables,
    ) -> Result<Self, Fault> {
        if !env.holds_enough_for(module) {
            return Err(Fault::Compiler);
        }
        let loading = Instance::new(&module.load.program, env.kernels);
        let (imports, copies, matrices) = Default::default();
        let mut loaded = Self { module, env, imports, copies, matrices, tables, loading };
        let main = module.main.imports.iter().map(|&(import, _)| import);
        let wanted: Vec<Import> = main.chain(module.findings().map(Import::Node)).collect();
        for &import in module.load.imports.iter().map(|(import, _)| import).chain(&wanted) {
            if let Import::Node(id) = import
                && let Node::Input { input: Input::Size(size), .. } = module.graph[id]
            {
                loaded.imports.insert(import, env.given_size(ExprId(size))?);
            }
        }
        for &(import, slot) in &module.load.imports {
            let word = loaded.resolve(import, false);
            loaded.loading.frame.set(slot, word);
        }
        let Environment { dataset, peers, .. } = env;
        let held = |slot, length| {
            let table_at = |(&id, &at)| module.graph.table_of(id).filter(|_| at == slot);
            match module.load.slots.iter().find_map(table_at) {
                Some(table) => loaded.tables[table].held.clone(),
                None => dataset.own_rows_of(length),
            }
        };
        // SAFETY: every import is set, from data of the declared shapes, of which enough is held.
        unsafe {
            match peers.filter(|_| dataset.is_shared_out()) {
                Some(peers) => peers.prepare(&mut loaded.loading, &held),
                None => loaded.loading.run(&mut ThreadPool::serial()),
            }
        }?;
        for &id in &module.prepared {
            let slot = module.load.slots[&id];
            loaded.imports.insert(Import::Node(id), loaded.loading.frame.get(slot));
        }
        // What is computed at load and read in tiles alone need not be held twice. Nor need a field.
        for &import in &wanted {
            let is_last_use = matches!(import, Import::Tiled(id)
                if matches!(module.graph[id], Node::Collect(_)) && !wanted.contains(&Import::Node(id)));
            loaded.resolve(import, is_last_use);
        }
        for &import in &wanted {
            if let Import::Tiled(id) = import
                && let Node::Input { input: Input::Table(table, field), .. } = module.graph[id]
                && !wanted.contains(&Import::Node(id))
            {
                loaded.tables[table].fields.remove(&field);
            }
        }
        Ok(loaded)
    }

    /// Some words of an array among the module's findings.
    ///
    /// # Safety
    /// They lie in rows that this process holds.
    pub unsafe fn words(&self, array: Id, words: Range<usize>) -> &[u64] {
        if words.is_empty() {
            return &[];
        }
        let start = (self.imports[&Import::Node(array)] as *const u64).wrapping_add(words.start);
        // SAFETY: the caller's promise, and `self` keeps the array alive.
        unsafe { std::slice::from_raw_parts(start, words.len()) }
    }

    /// A scalar among the module's findings.
    pub fn word(&self, id: Id) -> u64 {
        self.imports[&Import::Node(id)]
    }

    /// The places of the module's guard failures that the data raises.
    pub fn guard_failures(&self) -> impl Iterator<Item = usize> {
        let is_raised = |id: &Id| f64::from_bits(self.word(*id)) != 0.0;
        self.module.guard_failures.iter().positions(is_raised)
    }

    /// The main program, reading from `position`. It is valid while that and `self` are.
    pub fn instance(&self, position: &[f64]) -> Instance<'a> {
        let mut instance = Instance::new(&self.module.main.program, self.env.kernels);
        for (import, slot) in &self.module.main.imports {
            let word = match import {
                Import::Position => position.as_ptr() as u64,
                _ => self.imports[import],
            };
            instance.frame.set(*slot, word);
        }
        instance
    }

    /// An array's shape, with the module's own value of each extent that it has computed.
    fn extents(&self, array: Id) -> Vec<usize> {
        let graph = &self.module.graph;
        let extent = |&id: &Id| match self.imports.get(&Import::Node(id)) {
            Some(&word) => word as usize,
            None => self.env.extent(graph, id),
        };
        graph.shape(array).iter().map(extent).collect()
    }

    fn resolve(&mut self, import: Import, is_last_use: bool) -> u64 {
        if let Some(&word) = self.imports.get(&import) {
            return word;
        }
        let word = match import {
            Import::Node(id) => self.given(id),
            Import::Tiled(id) => self.tiled(id, is_last_use),
            Import::Position => 0,
        };
        self.imports.insert(import, word);
        word
    }

    fn tiled(&mut self, id: Id, is_last_use: bool) -> u64 {
        let (Module { graph, whole, row_axes, .. }, dataset) = (self.module, self.env.dataset);
        let address = self.resolve(Import::Node(id), false) as *mut u64;
        let shape = self.extents(id);
        let is_by_row = row_axes.contains(&graph.shape(id)[0]) && !whole.contains(&id);
        let rows = match graph.table_of(graph.shape(id)[0]) {
            _ if !is_by_row => 0..shape[0],
            Some(table) => self.tables[table].held.clone(),
            None => dataset.own_rows_of(shape[0]),
        };
        let width = shape[1..].iter().product();
        if rows.is_empty() && shape[0] * width > 0 {
            return 0;
        }
        let (start, length) = (address.wrapping_add(rows.start * width), rows.len() * width);
        if length == 0 {
            return self.keep(Vec::new(), &shape);
        }
        // SAFETY: the address is of an array of this shape, whose held rows `self` keeps alive. At
        // its last use it is one that `loading` owns, and to which nothing else refers.
        let copy = self.matrices.push_mut(unsafe {
            match is_last_use {
                true => into_tiled(std::slice::from_raw_parts_mut(start, length), width),
                false => tiled(std::slice::from_raw_parts(start, length), width),
            }
        });
        origin(copy.as_ptr() as u64, rows.start * width)
    }

    fn given(&mut self, id: Id) -> u64 {
        let graph = &self.module.graph;
        match graph[id] {
            Node::Literal(_, word) => word,
            Node::Input { input: Input::Seed, .. } => 0,
            Node::Input { input: Input::Batch, .. } => self.env.batch as u64,
            Node::Input { input: Input::Table(table, Field::Rows { .. }), .. } => {
                self.env.table_rows[table] as u64
            }
            Node::Input { input: Input::Table(table, field), .. } => {
                let (table, shape) = (&self.tables[table], self.env.extents(graph, id));
                let first = table.held.start * shape[1..].iter().product::<usize>();
                match shape.contains(&0) {
                    true => self.keep(Vec::new(), &shape),
                    false => origin(table.fields[&field].as_ptr() as u64, first),
                }
            }
            Node::Input { input: Input::Data(data), .. }
                if self.env.dataset.held(DataId(data)).is_some() =>
            {
                let (first, words) = self.env.dataset.words(DataId(data));
                origin(words.as_ptr() as u64, first)
            }
            Node::Input { input, .. } => match words(self.env.model, self.env.dataset, input) {
                words if graph.is_scalar(id) => words[0],
                Cow::Borrowed(words) if !words.is_empty() => words.as_ptr() as u64,
                words => self.keep(words.into_owned(), &self.env.extents(graph, id)),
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

/// Where an array would start, if its word `first` is at `address`. Generated code counts from there.
fn origin(address: u64, first: usize) -> u64 {
    address.wrapping_sub((first * size_of::<u64>()) as u64)
}
