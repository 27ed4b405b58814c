//! Which rows of the data each process of a crew keeps.
//!
//! That follows from the blocks, and they from the sizes. So the files are read twice: a *survey*
//! keeps no rows, and finds the sizes and labels. Compiled code then reads only rows that are held,
//! as `Loaded` checks. The interpreter and the hash read them all, a page at a time from its holder.

use std::ops::Range;
use std::path::PathBuf;

use forge_runtime::cluster::Holding;
use forge_runtime::execute::{Blocks, Peers, Share};
use forge_runtime::kernels::Kernels;
use forge_runtime::random::mix;
use forge_runtime::target::Fault;

use super::{Joined, Posterior, Reference};
use crate::compile::Module;
use crate::data::{self, Dataset, Missing, Window};
use crate::diagnostic::Diagnostic;
use crate::ir::{Graph, Id, Input, Node};
use crate::lower::{Lowering, Space};
use crate::model::{DataId, DataKind, Model};
use crate::shard;

const PAGE_WORDS: usize = 1 << 16;

/// Data files that can be read more than once.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    pub model: &'a Model,
    pub paths: &'a [PathBuf],
    pub missing: Missing,
    pub kernels: Kernels,
}

impl Files<'_> {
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
        let reference = Reference::new(self.model, survey, self.kernels);
        let mut held: Vec<(usize, Range<usize>)> = Vec::new();
        for module in modules {
            let Ok(needs) = reference.needs(module, None, share) else { return self.read_all() };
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
        data::load_through(self.model, self.paths, self.missing, windows, &mut |dataset, size| {
            Reference::new(self.model, dataset, self.kernels).size(size)
        })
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
        by_row
    }
}

fn hull(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

fn data_in(graph: &Graph, nodes: &[Id]) -> impl Iterator<Item = usize> {
    nodes.iter().filter_map(|&id| match graph[id] {
        Node::Input { input: Input::Data(data), .. } => Some(data),
        _ => None,
    })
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

impl Reference<'_> {
    pub(super) fn share(&self) -> Share {
        self.peers.map_or(Share::ALL, Peers::share)
    }

    /// For each way that a module cuts a table, or else any row axis of the data, the axis's length
    /// and the rows of `share`.
    fn needs(
        &self,
        Module { graph, cuts, .. }: &Module,
        table: Option<usize>,
        share: Share,
    ) -> Result<Vec<(usize, Range<usize>)>, Fault> {
        let mut interpreter = self.interpreter(graph);
        let cuts = cuts.iter().filter(|&&[rows, _]| graph.table_of(rows) == table);
        let needs = cuts.map(|&[rows, widest]| {
            let (length, words) = (interpreter.word(rows)?, interpreter.word(widest)?);
            let blocks =
                Blocks::of_bundles(length as usize, graph.bundle_depth(rows), words as usize);
            Ok((blocks.rows, blocks.rows_in(if blocks.is_single() { Share::ALL } else { share })))
        });
        needs.collect()
    }

    /// The rows of a table that this process reads in running a module.
    pub(super) fn table_needs(&self, module: &Module, table: usize) -> Result<Range<usize>, Fault> {
        let is_whole = module.whole.iter().any(|&id| module.graph.table_of(id) == Some(table));
        let share =
            if self.dataset.is_shared_out() && !is_whole { self.share() } else { Share::ALL };
        Ok(self.needs(module, Some(table), share)?.into_iter().map(|need| need.1).fold(0..0, hull))
    }

    /// Whether every row that this process would read in running a module is held.
    pub(super) fn holds_enough_for(&self, module: &Module) -> bool {
        let Reference { dataset, .. } = self;
        let is_held = |(length, rows): &(usize, Range<usize>)| {
            let held = dataset.own_rows_of(*length);
            rows.is_empty() || (held.start <= rows.start && rows.end <= held.end)
        };
        !dataset.is_shared_out()
            || (data_in(&module.graph, &module.whole).all(|at| dataset.held(DataId(at)).is_none())
                && self
                    .needs(module, None, self.share())
                    .is_ok_and(|needs| needs.iter().all(is_held)))
    }

    /// The words of an array from `offset` on, as many as are handy, from whichever peer has them.
    pub(super) fn fetch(&self, data: DataId, offset: usize) -> Result<Vec<u64>, Fault> {
        let (world, (first, words)) =
            (self.peers.ok_or(Fault::Memory)?.world(), self.dataset.words(data));
        let mine = offset.checked_sub(first).and_then(|at| words.get(at..)).unwrap_or_default();
        let offers = world.one_from_each(mine.len().min(PAGE_WORDS) as u64);
        let holder = offers.iter().rposition(|&words| words > 0).expect("every row is held");
        let (mut page, mut counts) = (vec![0; offers[holder] as usize], vec![0; world.size()]);
        counts[holder] = page.len();
        world.all_gather(&mine[..counts[world.rank()]], &counts, &mut page);
        Ok(page)
    }
}

impl Joined<'_> {
    /// `Dataset::hash` of all the rows. Every peer must ask at once.
    pub fn data_hash(&self) -> [u8; 32] {
        let fetch = |data, offset| self.reference.fetch(data, offset).expect("peers hold the rest");
        self.reference.dataset.hash_with(fetch)
    }
}

impl Posterior<'_> {
    /// By row axis.
    pub fn holdings(&self) -> Vec<Holding> {
        let Reference { model, dataset, .. } = self.joined.reference;
        let axes = shard::row_axes(model).into_iter().zip(self.cost().axes);
        let holdings = axes.map(|(size, axis)| {
            let (length, rows) =
                (axis.blocks.rows, axis.blocks.rows_in(self.joined.reference.share()));
            let along =
                (0..model.data.len()).filter(|&at| model.data[at].shape.first() == Some(&size));
            let terms = along.flat_map(|at| {
                let (width, (first, words)) =
                    (dataset.width(DataId(at)), dataset.words(DataId(at)));
                let term =
                    move |offset: usize| mix(mix(at as u64, offset as u64), words[offset - first]);
                (rows.start * width..rows.end * width).map(term)
            });
            let checksum = terms.fold(0, u64::wrapping_add);
            Holding { axis: model.describe_size(&size), length, rows, checksum }
        });
        holdings.collect()
    }
}
