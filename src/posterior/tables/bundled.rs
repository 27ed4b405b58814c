//! A table of bundles, roughly in the order of their keys, and one of the other rows.

use std::ops::Range;

use super::groups::Groups;
use super::queue::Queue;
use super::rows::{Rows, width};
use super::seating::Seating;
use super::{Regrouping, Table};
use crate::regroup::BUNDLE;

const FEWEST_ROWS: usize = 2048;
/// Every process runs all the rows that are left over, so at most one in this many may be.
const LEFT_OVER: usize = 8;

pub struct Bundles<'a> {
    rows: Rows<'a>,
    groups: Groups,
}

impl<'a> Bundles<'a> {
    /// `None` unless they pay.
    pub fn count(rows: Rows<'a>) -> Option<Self> {
        (rows.count >= FEWEST_ROWS).then_some(())?;
        let bundles = Bundles { groups: Groups::of(&rows, rows.count / BUNDLE)?, rows };
        (bundles.lengths()[1] <= bundles.rows.count / LEFT_OVER).then_some(bundles)
    }

    /// How many bundles there are, and how many rows are left over.
    pub fn lengths(&self) -> [usize; 2] {
        let bundles = self.groups.sizes.iter().map(|size| size / BUNDLE).sum();
        [bundles, self.rows.count - bundles * BUNDLE]
    }

    pub fn regrouping(&self) -> Regrouping {
        let (rows, groups) = (self.rows.count, self.groups.sizes.len());
        Regrouping::Bundled { rows, groups, bundles: self.lengths()[0] }
    }

    /// The bundles that are `held`, and all the other rows.
    pub fn fill(self, held: Range<usize>) -> [Table; 2] {
        let (Bundles { rows, groups }, keys) = (&self, self.groups.keys());
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_unstable_by_key(|&group| keys[group]);
        let (seating, mut queue) = (Seating::new(&order, &groups.sizes), Queue::new(rows, groups));
        // A key is stored once for a bundle.
        let copies = |column: usize| if column < rows.keys().len() { 1 } else { BUNDLE };
        let blank = |at: usize| vec![0; held.len() * copies(at) * rows.columns[at].place.len()];
        let mut bundled: Vec<Vec<u64>> = (0..rows.columns.len()).map(blank).collect();
        let (mut rest, key_words) = (vec![Vec::new(); rows.columns.len()], width(rows.keys()));
        rows.each(&rows.columns, |words| {
            let group = groups.number(&words[..key_words]);
            let seat = seating.seat(group, queue.place(group, words));
            for (at, column) in rows.columns.iter().enumerate() {
                let words = &words[column.place.clone()];
                match seat {
                    None => rest[at].extend(words),
                    Some((bundle, slot)) if held.contains(&bundle) => {
                        let row = (bundle - held.start) * copies(at) + slot % copies(at);
                        bundled[at][row * words.len()..][..words.len()].copy_from_slice(words);
                    }
                    Some(_) => {}
                }
            }
            Some(())
        });
        [(held, bundled), (0..self.lengths()[1], rest)].map(|(held, columns)| Table {
            held,
            fields: rows.columns.iter().map(|column| column.field).zip(columns).collect(),
        })
    }
}
