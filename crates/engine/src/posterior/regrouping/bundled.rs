//! A table of bundles, roughly in the order of their keys, and one of the other rows.

use std::ops::Range;

use forge_compiler::ir::Kind;
use forge_compiler::regroup::GROUP_BATCH;

use super::groups::Groups;
use super::order::RowOrder;
use super::rows::{Rows, width};
use super::seating::Seating;
use super::{Obstacle, RegroupedRows, Regrouping};

const FEWEST_ROWS: usize = 2048;
/// Every process runs all the rows that are left over, so at most one in this many may be.
const LEFT_OVER: usize = 8;

pub struct Bundles<'a> {
    rows: Rows<'a>,
    groups: Groups,
}

impl<'a> Bundles<'a> {
    /// Fails unless they pay.
    pub fn count(rows: Rows<'a>) -> Result<Self, Obstacle> {
        if rows.count < FEWEST_ROWS {
            return Err(Obstacle::FewToBundle);
        }
        let groups = Groups::of(&rows, rows.count / GROUP_BATCH).ok_or(Obstacle::SmallGroups)?;
        let bundles = Bundles { groups, rows };
        let pays = bundles.lengths()[1] <= bundles.rows.count / LEFT_OVER;
        pays.then_some(bundles).ok_or(Obstacle::SmallGroups)
    }

    /// How many bundles there are, and how many rows are left over.
    pub fn lengths(&self) -> [usize; 2] {
        let bundles = self.groups.sizes.iter().map(|size| size / GROUP_BATCH).sum();
        [bundles, self.rows.count - bundles * GROUP_BATCH]
    }

    pub fn regrouping(&self) -> Regrouping {
        let (rows, groups) = (self.rows.count, self.groups.sizes.len());
        Regrouping::Bundled { rows, groups, bundles: self.lengths()[0] }
    }

    /// The bundles that are `held`, and all the other rows.
    pub fn fill(self, held: Range<usize>) -> [RegroupedRows; 2] {
        let (Bundles { rows, groups }, keys) = (&self, self.groups.keys());
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_unstable_by_key(|&group| keys[group]);
        // A tile of one group skips a branch that the group does not take.
        let has_branch = rows.keys().iter().any(|key| key.kind == Kind::Bool);
        let (seating, mut row_order) =
            (Seating::new(&order, &groups.sizes, !has_branch), RowOrder::new(rows, groups));
        // A key is stored once for a bundle.
        let is_key = |column: usize| column < rows.keys().len();
        let copies = |column: usize| if is_key(column) { 1 } else { GROUP_BATCH };
        let blank = |at: usize| vec![0; held.len() * copies(at) * rows.columns[at].place.len()];
        let mut bundled: Vec<Vec<u64>> = (0..rows.columns.len()).map(blank).collect();
        let (mut rest, key_words) = (vec![Vec::new(); rows.columns.len()], width(rows.keys()));
        rows.each(&rows.columns, |words| {
            let group = groups.number(&words[..key_words]);
            let seat = seating.seat(group, row_order.place(group, words));
            for (at, column) in rows.columns.iter().enumerate() {
                let words = &words[column.place.clone()];
                match seat {
                    None => rest[at].extend(words),
                    Some((bundle, slot)) if held.contains(&bundle) => {
                        let slot = if is_key(at) { 0 } else { slot };
                        let row = (bundle - held.start) * copies(at) + slot;
                        bundled[at][row * words.len()..][..words.len()].copy_from_slice(words);
                    }
                    Some(_) => {}
                }
            }
            Some(())
        });
        [(held, bundled), (0..self.lengths()[1], rest)].map(|(held, columns)| RegroupedRows {
            held,
            fields: rows.columns.iter().map(|column| column.field).zip(columns).collect(),
        })
    }
}
