//! The order of the rows within each group.
//!
//! Where a term gathers by a second index too, a counting sort puts the rows in bands of that, so
//! that a tile keeps to a few cache lines of each parameter. Otherwise they stay in the file's order.

use std::slice;

use forge_compiler::ir::Kind;
use forge_compiler::regroup::GROUP_BATCH;

use super::groups::Groups;
use super::rows::{RowReader, width};

/// Parameters of fewer elements than this stay in the nearest cache in any order.
const CACHED: u64 = 1 << 10;
/// A narrower band would often put the same index in neighbouring rows.
const NARROWEST: u64 = 128;
/// Every process has a count for each group and band.
const MOST_COUNTS: usize = 1 << 20;

pub struct RowOrder {
    bands: Option<Bands>,
    /// By group and band: the place in the group of the next such row.
    next: Vec<usize>,
}

/// Equal ranges of the second index.
struct Bands {
    /// Where the index lies among the words of a row.
    word: usize,
    least: i64,
    width: u64,
    count: usize,
}

impl RowOrder {
    pub fn new(rows: &RowReader, groups: &Groups) -> Self {
        let Some(bands) = Bands::of(rows, groups.sizes.len()) else {
            return RowOrder { bands: None, next: vec![0; groups.sizes.len()] };
        };
        let (mut next, keys) = (vec![0; groups.sizes.len() * bands.count], width(rows.keys()));
        let needed = rows.columns.partition_point(|column| column.place.start <= bands.word);
        rows.each(&rows.columns[..needed], |words| {
            next[bands.cell(groups.number(&words[..keys]), words)] += 1;
            Some(())
        });
        for counts in next.chunks_mut(bands.count) {
            let mut before = 0;
            for count in counts {
                (*count, before) = (before, before + *count);
            }
        }
        RowOrder { bands: Some(bands), next }
    }

    /// A row's place in its group. It must be asked of every row, in the file's order.
    pub fn place(&mut self, group: usize, words: &[u64]) -> usize {
        let cell = self.bands.as_ref().map_or(group, |bands| bands.cell(group, words));
        self.next[cell] += 1;
        self.next[cell] - 1
    }
}

impl Bands {
    /// For the int with the widest range, if that is worth sorting by. A count has become a real by
    /// now, so an int is nearly always an index.
    fn of(rows: &RowReader, groups: usize) -> Option<Bands> {
        let most = (rows.count / GROUP_BATCH).min(MOST_COUNTS) / groups;
        (most > 1).then_some(())?;
        let indices =
            rows.values().iter().filter(|one| one.kind == Kind::Int && one.place.len() == 1);
        let ranges = indices.map(|column| {
            let (mut least, mut greatest) = (i64::MAX, i64::MIN);
            rows.each(slice::from_ref(column), |words| {
                (least, greatest) = (least.min(words[0] as i64), greatest.max(words[0] as i64));
                Some(())
            });
            (greatest.abs_diff(least), least, column.place.start)
        });
        let (range, least, word) = ranges.max().filter(|&(range, ..)| range >= CACHED)?;
        let width = (range / most as u64 + 1).max(NARROWEST);
        Some(Bands { word, least, width, count: (range / width) as usize + 1 })
    }

    fn cell(&self, group: usize, words: &[u64]) -> usize {
        group * self.count + ((words[self.word] as i64).abs_diff(self.least) / self.width) as usize
    }
}
