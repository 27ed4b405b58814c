//! What a model's expressions are evaluated in: its data, a position and a seed.
//!
//! The IR's interpreter evaluates them here without optimising. That answers the rare questions,
//! such as sizes, starts and which row is at fault, and is what compiled code is tested against.

mod loaded;
pub(crate) mod owned_rows;
mod sizes;

use std::borrow::Cow;
use std::rc::Rc;

use forge_compiler::compile::Module;
use forge_compiler::ir::{Field, Graph, Id, Input, Inputs, Interpreter, Kind, Value};
use forge_compiler::lower::{Lowering, Space};
use forge_compiler::regroup::MOST_TABLES;
use forge_front::model::{DataId, DimensionId, Element, ExprId, Model, Size};
use forge_inference::density::Fault;
use forge_runtime::execute::{Blocks, Peers};
use forge_runtime::kernels::Kernels;
pub(crate) use loaded::{LoadedModule, RegroupedRows, Tables};

use crate::data::Dataset;
use crate::mesh::{AxisCost, Cost};

#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub model: &'a Model,
    pub dataset: &'a Dataset,
    pub kernels: Kernels,
    pub position: &'a [f64],
    pub seed: u64,
    /// How many walkers one evaluation takes.
    pub batch: usize,
    /// The length of each table that stands in for rows.
    pub table_rows: [usize; MOST_TABLES],
    /// The processes that share out the rows, and do all that this one does.
    pub peers: Option<&'a Peers>,
}

pub fn words<'d>(model: &Model, dataset: &'d Dataset, input: Input) -> Cow<'d, [u64]> {
    const LOADED: &str = "a size refers only to what is already loaded";
    match input {
        Input::Dimension(id) => {
            vec![dataset.dimensions[id].as_ref().expect(LOADED).size as u64].into()
        }
        Input::Data(id) => (&dataset.arrays[id].as_ref().expect(LOADED).words[..]).into(),
        Input::Labels(id, kind) => {
            let element = if kind == Kind::Int { Element::Int } else { Element::Real };
            dataset.dimensions[id].as_ref().expect(LOADED).values(element).into()
        }
        // Binding refuses a label that is not there.
        Input::Position(id, label) => {
            let label = &model.dimensions[id].named[label].0;
            vec![dataset.position(DimensionId(id), label).unwrap_or(1)].into()
        }
        Input::Size(_) | Input::Seed | Input::Batch | Input::Table(..) => {
            unreachable!("these are not data")
        }
    }
}

impl Inputs for Environment<'_> {
    fn input(&self, input: Input) -> Result<Vec<u64>, Fault> {
        Ok(match input {
            Input::Size(id) => vec![self.given_size(ExprId(id))?],
            Input::Seed => vec![self.seed],
            Input::Batch => vec![self.batch as u64],
            Input::Table(table, Field::Rows { .. }) => vec![self.table_rows[table] as u64],
            _ => words(self.model, self.dataset, input).into_owned(),
        })
    }

    fn is_paged(&self, input: Input) -> bool {
        matches!(input, Input::Data(data) if self.dataset.held(DataId(data)).is_some())
    }

    fn page(&self, input: Input, offset: usize) -> Result<Vec<u64>, Fault> {
        let Input::Data(data) = input else { unreachable!("only data is paged") };
        self.fetch(DataId(data), offset)
    }

    fn position(&self) -> &[f64] {
        self.position
    }
}

impl<'a> Environment<'a> {
    pub fn new(model: &'a Model, dataset: &'a Dataset, kernels: Kernels) -> Self {
        let table_rows = [0; MOST_TABLES];
        Self { model, dataset, kernels, position: &[], seed: 0, batch: 0, table_rows, peers: None }
    }

    pub fn at(self, position: &'a [f64], seed: u64) -> Self {
        Self { position, seed, ..self }
    }

    pub fn of_batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    pub fn interpreter<'s>(&'s self, graph: &'s Graph) -> Interpreter<'s> {
        Interpreter::new(graph, self, self.kernels)
    }

    /// Evaluates whatever `lower` makes.
    pub fn evaluate(
        &self,
        space: Space,
        lower: impl FnOnce(&mut Lowering) -> Id,
    ) -> Result<Rc<Value>, Fault> {
        let mut lowering = Lowering::new(self.model, space);
        let id = lower(&mut lowering);
        self.sizer(&lowering.graph, &sizes::sizes_under(&lowering.graph, id)).value(id)
    }

    pub fn reals(&self, space: Space, id: ExprId) -> Result<Vec<f64>, Fault> {
        Ok(self.evaluate(space, |lowering| lowering.reals(id))?.reals())
    }

    /// A size that takes more memory than there is to compute counts as too large.
    pub fn size(&self, size: &Size) -> i64 {
        size.as_constant().unwrap_or_else(|| {
            let mut lowering = Lowering::new(self.model, Space::Declared);
            let size = lowering.size(size);
            self.sizer(&lowering.graph, &[size]).word(size).map_or(i64::MAX, |word| word as i64)
        })
    }

    /// The length of an axis of that size, which is empty if the size is negative.
    pub fn length(&self, size: &Size) -> usize {
        self.size(size).max(0) as usize
    }

    /// What one evaluation of a module takes.
    pub fn cost(&self, Module { graph, workload, row_axes, .. }: &Module) -> Cost {
        let work = workload.axes.values().flat_map(|axis| axis.nodes()).chain([workload.serial]);
        let mut interpreter = self.sizer(graph, &Vec::from_iter(work.chain(row_axes.clone())));
        let mut word = |id| interpreter.word(id).unwrap_or(0);
        let axes = row_axes.iter().map(|rows| {
            let work = workload.axes.get(rows).map(|work| work.nodes().map(&mut word));
            let [words, reals @ ..] = work.unwrap_or_default();
            let (words, [passes, time, filled]) = (words as usize, reals.map(f64::from_bits));
            let blocks = Blocks::new(word(*rows) as usize, graph.batch_depth(*rows), words);
            AxisCost { blocks, words, passes, time, filled }
        });
        Cost { axes: axes.collect(), serial: f64::from_bits(word(workload.serial)) }
    }

    /// One that takes more memory than there is to compute counts as too large.
    pub fn extent(&self, graph: &Graph, extent: Id) -> usize {
        self.sizer(graph, &[extent]).word(extent).map_or(usize::MAX, |word| word as usize)
    }

    pub fn extents(&self, graph: &Graph, array: Id) -> Vec<usize> {
        graph.shape(array).iter().map(|&extent| self.extent(graph, extent)).collect()
    }
}
