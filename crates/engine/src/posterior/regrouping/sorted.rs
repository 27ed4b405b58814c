//! Group-sorted batches: `GROUP_BATCH` rows with the same keys share each gather and each scatter.
//! One table has the batches, roughly in the order of their keys, and another the rows left over.

use std::ops::Range;

use forge_compiler::ir::Kind;
use forge_compiler::regroup::GROUP_BATCH;

use super::groups::Groups;
use super::interleaving::Interleaving;
use super::order::RowOrder;
use super::rows::{RowReader, width};
use super::{Obstacle, RegroupedRows, Regrouping};

const FEWEST_ROWS: usize = 2048;
/// Every process runs all the rows that are left over, so at most one in this many may be.
const LEFT_OVER: usize = 8;

pub struct SortedBatches<'a> {
    rows: RowReader<'a>,
    groups: Groups,
}

impl<'a> SortedBatches<'a> {
    /// Fails unless they would be faster.
    pub fn count(rows: RowReader<'a>) -> Result<Self, Obstacle> {
        if rows.count < FEWEST_ROWS {
            return Err(Obstacle::FewToSort);
        }
        let groups = Groups::of(&rows, rows.count / GROUP_BATCH).ok_or(Obstacle::SmallGroups)?;
        let batches = SortedBatches { groups, rows };
        let pays = batches.lengths()[1] <= batches.rows.count / LEFT_OVER;
        pays.then_some(batches).ok_or(Obstacle::SmallGroups)
    }

    /// How many batches there are, and how many rows are left over.
    pub fn lengths(&self) -> [usize; 2] {
        let batches = self.groups.sizes.iter().map(|size| size / GROUP_BATCH).sum();
        [batches, self.rows.count - batches * GROUP_BATCH]
    }

    pub fn regrouping(&self) -> Regrouping {
        let (rows, groups) = (self.rows.count, self.groups.sizes.len());
        Regrouping::Sorted { rows, groups, batches: self.lengths()[0] }
    }

    /// The batches that are `held`, and all the other rows.
    pub fn fill(self, held: Range<usize>) -> [RegroupedRows; 2] {
        let (SortedBatches { rows, groups }, keys) = (&self, self.groups.keys());
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_unstable_by_key(|&group| keys[group]);
        // A tile of one group skips a branch that the group does not take.
        let has_branch = rows.keys().iter().any(|key| key.kind == Kind::Bool);
        let (interleaving, mut row_order) =
            (Interleaving::new(&order, &groups.sizes, !has_branch), RowOrder::new(rows, groups));
        // A key is stored once for a batch.
        let is_key = |column: usize| column < rows.keys().len();
        let copies = |column: usize| if is_key(column) { 1 } else { GROUP_BATCH };
        let blank = |at: usize| vec![0; held.len() * copies(at) * rows.columns[at].place.len()];
        let mut sorted: Vec<Vec<u64>> = (0..rows.columns.len()).map(blank).collect();
        let (mut rest, key_words) = (vec![Vec::new(); rows.columns.len()], width(rows.keys()));
        rows.each(&rows.columns, |words| {
            let group = groups.number(&words[..key_words]);
            let slot_of = interleaving.slot_of(group, row_order.place(group, words));
            for (at, column) in rows.columns.iter().enumerate() {
                let words = &words[column.place.clone()];
                match slot_of {
                    None => rest[at].extend(words),
                    Some((batch, slot)) if held.contains(&batch) => {
                        let slot = if is_key(at) { 0 } else { slot };
                        let row = (batch - held.start) * copies(at) + slot;
                        sorted[at][row * words.len()..][..words.len()].copy_from_slice(words);
                    }
                    Some(_) => {}
                }
            }
            Some(())
        });
        [(held, sorted), (0..self.lengths()[1], rest)].map(|(held, columns)| RegroupedRows {
            held,
            fields: rows.columns.iter().map(|column| column.field).zip(columns).collect(),
        })
    }
}
