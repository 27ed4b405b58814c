//! Reads the columns that a table is made from row by row, whichever process has them.

use std::ops::Range;

use crate::environment::LoadedModule;
use forge_compiler::ir::{Field, Id, Kind};
use forge_compiler::regroup::TableColumns;
use forge_runtime::cluster::World;

const PAGE_WORDS: usize = 1 << 14;

pub struct RowReader<'a> {
    pub count: usize,
    pub has_intercept: bool,
    /// The keys, then the values.
    pub columns: Vec<RowField<'a>>,
    keys: usize,
    /// The rows that this process has.
    held: Range<usize>,
    /// Absent if every process has them all.
    holders: Option<(&'a dyn World, Vec<Range<usize>>)>,
}

pub struct RowField<'a> {
    pub field: Field,
    pub kind: Kind,
    /// Where it lies among the words of a row.
    pub place: Range<usize>,
    held: &'a [u64],
}

impl<'a> RowReader<'a> {
    /// Every peer must ask at once, here and in `each`.
    pub fn new(loaded: &'a LoadedModule<'a>, rows: Id, table: &TableColumns) -> Self {
        let (env, graph) = (&loaded.env, &loaded.module.graph);
        let count = env.extent(graph, rows);
        let held = env.dataset.own_rows_of(count);
        let keys = table.keys.iter().enumerate().map(|(at, &array)| (Field::Key(at), array));
        let values = table.values.iter().enumerate().map(|(at, &array)| (Field::Value(at), array));
        let mut end = 0;
        let columns = keys.chain(values).map(|(field, array)| {
            let width: usize = env.extents(graph, array)[1..].iter().product();
            end += width;
            // SAFETY: the array has rows of this width, and loading has filled those that are held.
            let held = unsafe { loaded.words(array, held.start * width..held.end * width) };
            RowField { field, kind: graph.kind(array), place: end - width..end, held }
        });
        let columns = columns.collect();
        let holders = env.peers.map(|peers| {
            let all = peers.world().all_gather_equal(&[held.start as u64, held.end as u64]);
            let ranges = all.chunks(2).map(|ends| ends[0] as usize..ends[1] as usize);
            (peers.world(), Vec::from_iter(ranges))
        });
        let holders = holders.filter(|(_, held)| held.iter().any(|rows| rows.len() < count));
        let (keys, has_intercept) = (table.keys.len(), table.has_intercept);
        Self { count, has_intercept, columns, keys, held, holders }
    }

    pub fn keys(&self) -> &[RowField<'a>] {
        &self.columns[..self.keys]
    }

    pub fn values(&self) -> &[RowField<'a>] {
        &self.columns[self.keys..]
    }

    /// Gives `visit` the words that each row has in some neighbouring columns, until it gives `None`.
    pub fn each(
        &self,
        columns: &[RowField],
        mut visit: impl FnMut(&[u64]) -> Option<()>,
    ) -> Option<()> {
        let width = width(columns);
        let all = 0..self.count;
        let holders = self.holders.as_ref().map_or(std::slice::from_ref(&all), |(_, held)| held);
        let (mut next, mut mine, mut page) = (0, Vec::new(), Vec::new());
        for (holder, held) in holders.iter().enumerate() {
            while held.contains(&next) {
                let rows = next..held.end.min(next + (PAGE_WORDS / width.max(1)).max(1));
                next = rows.end;
                match self.holders {
                    None => self.copy(columns, rows.clone(), &mut page),
                    Some((world, _)) => {
                        let own = if world.rank() == holder { rows.clone() } else { 0..0 };
                        self.copy(columns, own, &mut mine);
                        page.resize(rows.len() * width, 0);
                        world.broadcast_words(holder, &mine, &mut page);
                    }
                }
                (0..rows.len()).try_for_each(|row| visit(&page[row * width..][..width]))?;
            }
        }
        assert_eq!(next, self.count, "every row is held");
        Some(())
    }

    fn copy(&self, columns: &[RowField], rows: Range<usize>, page: &mut Vec<u64>) {
        page.clear();
        for row in rows.map(|row| row - self.held.start) {
            for RowField { place, held, .. } in columns {
                page.extend(held[row * place.len()..][..place.len()].iter().copied());
            }
        }
    }
}

/// The words that a row has in some neighbouring columns.
pub fn width(columns: &[RowField]) -> usize {
    columns.iter().map(|column| column.place.len()).sum()
}
