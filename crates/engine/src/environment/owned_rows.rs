//! Which rows each process of a group owns, and how it reaches the others.
//!
//! Compiled code reads only rows that are held, as `LoadedModule` checks. The interpreter and the hash read
//! them all, a page at a time from its owner.

use std::ops::Range;

use forge_compiler::compile::Module;
use forge_compiler::ir::{Graph, Id, Input, Node};
use forge_front::model::DataId;
use forge_inference::density::Fault;
use forge_runtime::execute::{Blocks, Peers, Share};

use super::Environment;

const PAGE_WORDS: usize = 1 << 16;

/// The shortest range that covers both.
pub(crate) fn hull(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

pub(crate) fn data_in(graph: &Graph, nodes: &[Id]) -> impl Iterator<Item = usize> {
    nodes.iter().filter_map(|&id| match graph[id] {
        Node::Input { input: Input::Data(data), .. } => Some(data),
        _ => None,
    })
}

impl Environment<'_> {
    pub(crate) fn share(&self) -> Share {
        self.peers.map_or(Share::ALL, Peers::share)
    }

    /// For each way in which a module cuts rows into blocks: how many rows there are, and which fall
    /// to `share`. They are those of `table`, or without one, of the data.
    pub(crate) fn needs(
        &self,
        Module { graph, cuts, .. }: &Module,
        table: Option<usize>,
        share: Share,
    ) -> Result<Vec<(usize, Range<usize>)>, Fault> {
        let mut interpreter = self.sizer(graph, cuts.as_flattened());
        let cuts = cuts.iter().filter(|&&[rows, _]| graph.table_of(rows) == table);
        let needs = cuts.map(|&[rows, widest]| {
            let (length, words) = (interpreter.word(rows)?, interpreter.word(widest)?);
            let blocks = Blocks::new(length as usize, graph.batch_depth(rows), words as usize);
            Ok((blocks.rows, blocks.rows_in(if blocks.is_single() { Share::ALL } else { share })))
        });
        needs.collect()
    }

    /// The rows of a table that this process reads in running a module.
    pub(crate) fn table_needs(&self, module: &Module, table: usize) -> Result<Range<usize>, Fault> {
        let is_whole = module.whole.iter().any(|&id| module.graph.table_of(id) == Some(table));
        let share =
            if self.dataset.is_shared_out() && !is_whole { self.share() } else { Share::ALL };
        Ok(self.needs(module, Some(table), share)?.into_iter().map(|need| need.1).fold(0..0, hull))
    }

    /// Whether every row that this process would read in running a module is held.
    pub(crate) fn holds_enough_for(&self, module: &Module) -> bool {
        let Environment { dataset, .. } = self;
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
    pub(crate) fn fetch(&self, data: DataId, offset: usize) -> Result<Vec<u64>, Fault> {
        let (world, (first, words)) =
            (self.peers.ok_or(Fault::Memory)?.world(), self.dataset.words(data));
        let mine = offset.checked_sub(first).and_then(|at| words.get(at..)).unwrap_or_default();
        let offers = world.all_gather_word(mine.len().min(PAGE_WORDS) as u64);
        let holder = offers.iter().rposition(|&words| words > 0).expect("every row is held");
        let mut page = vec![0; offers[holder] as usize];
        world.broadcast_words(holder, mine, &mut page);
        Ok(page)
    }
}
