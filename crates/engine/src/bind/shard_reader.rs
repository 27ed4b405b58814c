//! Reads the rows of the data that one process of a group keeps.
//!
//! Which rows those are depends on how they are cut into blocks, and that on the data's sizes. So the
//! files are read twice. The first reading, the survey, keeps no rows and finds the sizes and labels.

use std::ops::Range;

use forge_compiler::compile::Module;
use forge_compiler::ir::{Graph, Id, Input};
use forge_compiler::lower::{Lowering, Space};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{DataId, DataKind, ExprId, Model};
use forge_front::shard;
use forge_runtime::execute::Share;
use forge_runtime::kernels::Kernels;

use super::declared_sizes;
use crate::data::{self, DataSource, Dataset, Window};
use crate::environment::Environment;
use crate::environment::owned_rows::{data_in, hull};

/// Its files must be ones that can be read more than once.
#[derive(Clone, Copy)]
pub struct ShardReader<'a> {
    pub model: &'a Model,
    pub source: &'a DataSource,
    pub kernels: Kernels,
}

impl ShardReader<'_> {
    /// The data without its rows: enough to tell what `module` costs.
    pub fn survey(&self, module: &Module) -> Result<Dataset, Vec<Diagnostic>> {
        let by_row = self.by_row(&[module]);
        let hollow: Vec<_> = by_row.iter().map(|by_row| by_row.then(Window::default)).collect();
        let survey = self.read(&hollow)?;
        if !survey.has_dropped_rows() {
            return Ok(survey);
        }
        // Only now is it known which rows go, and with them perhaps some labels.
        self.read(&windows(&survey, &by_row, |_| 0..0))
    }

    /// The data with the rows that a process needs, to run its share of each of `modules`.
    pub fn read_share(
        &self,
        survey: &Dataset,
        modules: &[&Module],
        share: Share,
    ) -> Result<Dataset, Vec<Diagnostic>> {
        let env = Environment::new(self.model, survey, self.kernels);
        let mut held: Vec<(usize, Range<usize>)> = Vec::new();
        for module in modules {
            let Ok(needs) = env.needs(module, None, share) else { return self.read_all() };
            for (length, rows) in needs {
                match held.iter_mut().find(|axis| axis.0 == length) {
                    Some((_, known)) => *known = hull(known.clone(), rows),
                    None => held.push((length, rows)),
                }
            }
        }
        let rows = |length| held.iter().find(|axis| axis.0 == length).map(|axis| axis.1.clone());
        let windows = windows(survey, &self.by_row(modules), |n| rows(n).unwrap_or(0..n));
        let mut dataset = self.read(&windows)?;
        if !dataset.has_shapes_of(survey) {
            let error = Diagnostic::error("data::file", "the data changed while it was being read");
            return Err(vec![error]);
        }
        dataset.own_rows = held;
        Ok(dataset)
    }

    pub fn read_all(&self) -> Result<Dataset, Vec<Diagnostic>> {
        self.read(&[])
    }

    fn read(&self, windows: &[Option<Window>]) -> Result<Dataset, Vec<Diagnostic>> {
        let mut sizes = declared_sizes(self.model, self.kernels);
        data::load(self.model, self.source, windows, &mut sizes)
    }

    /// For each of the data, whether a process can do with its own rows of it.
    fn by_row(&self, modules: &[&Module]) -> Vec<bool> {
        let (model, row_axes) = (self.model, shard::row_axes(self.model));
        let (mut lowering, mut sizes) = (Lowering::new(model, Space::Declared), Vec::new());
        let mut by_row = Vec::new();
        for data in &model.data {
            let range = if let DataKind::Index(size) = &data.kind { Some(size) } else { None };
            sizes.extend(data.shape.iter().chain(range).map(|size| lowering.size(size)));
            let rows = data.shape.first();
            // A key is searched, so it is needed whole.
            by_row.push(rows.is_some_and(|rows| row_axes.contains(rows)) && rows != range);
        }
        let mut keep_whole =
            |graph, nodes: &[Id]| data_in(graph, nodes).for_each(|at| by_row[at] = false);
        keep_whole(&lowering.graph, &lowering.graph.reachable(&sizes));
        for Module { graph, whole, cuts, workload, .. } in modules {
            let work = workload.axes.values().flat_map(|axis| axis.nodes());
            let sizes: Vec<Id> = work.chain([workload.serial]).chain(cuts.concat()).collect();
            keep_whole(graph, &[whole.clone(), graph.reachable(&sizes)].concat());
        }
        let graphs = modules.iter().map(|module| &module.graph).chain([&lowering.graph]);
        let given = graphs.flat_map(Graph::inputs).filter_map(|input| match input {
            Input::Size(id) => Some(ExprId(id)),
            _ => None,
        });
        model.dependencies(given).data().into_iter().for_each(|data| by_row[data.0] = false);
        by_row
    }
}

/// `rows` gives those to keep of an axis of some length.
fn windows(
    survey: &Dataset,
    by_row: &[bool],
    rows: impl Fn(usize) -> Range<usize>,
) -> Vec<Option<Window>> {
    let window =
        |(at, &by_row): (usize, &bool)| by_row.then(|| survey.window(DataId(at), &rows))?;
    by_row.iter().enumerate().map(window).collect()
}
