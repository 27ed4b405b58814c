//! How rows are cut into blocks, and the fixed tree in which the blocks' results are added. Both
//! depend on the model and data alone, which is why no layout can change a bit of the result.

use std::ops::Range;

use crate::kernels::TILE;

/// Blocks are whole numbers of tiles.
const GRAIN: usize = 2 * TILE;
/// The size that gives 10,000 rows eight blocks.
const SMALLEST: usize = 1280;
/// A block has this many rows for each word of its result, so that adding results costs little.
const ROWS_PER_WORD: usize = 8;
/// But no result is so wide that fewer blocks than this are worth having.
const FEWEST: usize = 8;
/// Enough to keep a large cluster evenly loaded.
const MOST: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    pub rows: usize,
    /// The rows in every block but the last.
    pub size: usize,
}

/// One of the equal parts of the blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub place: usize,
    pub of: usize,
}

impl Share {
    pub const ALL: Share = Share { place: 0, of: 1 };

    /// One of the equal parts of this one. Together they have exactly its blocks.
    pub fn part(self, place: usize, of: usize) -> Share {
        Share { place: self.place * of + place, of: self.of * of }
    }
}

impl Blocks {
    /// For `rows` rows that each hold `depth` rows of the data, where a block's result takes `words`.
    pub fn new(rows: usize, depth: usize, words: usize) -> Self {
        // The divisions below would give the same, and take a tiny model a few percent of its time.
        if depth == 1 && rows <= SMALLEST {
            return Self { rows, size: SMALLEST };
        }
        let grain = (GRAIN / depth).next_multiple_of(TILE);
        let ample = words.saturating_mul(ROWS_PER_WORD) / depth;
        let size = ample.min(rows / FEWEST / grain * grain).max(SMALLEST / depth / grain * grain);
        Self { rows, size: size.max(rows.div_ceil(MOST)).max(1).next_multiple_of(grain) }
    }

    pub fn is_single(self) -> bool {
        self.rows <= self.size
    }

    pub fn count(self) -> usize {
        self.rows.div_ceil(self.size)
    }

    /// The blocks that one of `devices` devices owns.
    pub fn share(self, device: usize, devices: usize) -> Range<usize> {
        self.count() * device / devices..self.count() * (device + 1) / devices
    }

    pub fn rows_of(self, blocks: Range<usize>) -> Range<usize> {
        let row = |block: usize| (block * self.size).min(self.rows);
        row(blocks.start)..row(blocks.end)
    }

    pub fn rows_in(self, share: Share) -> Range<usize> {
        self.rows_of(self.share(share.place, share.of))
    }

    /// What a `Tree` makes of a run of blocks: aligned runs whose lengths are powers of two.
    pub fn nodes(mut run: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let length = 1 << run.len().checked_ilog2()?.min(run.start.trailing_zeros());
            run.start += length;
            Some(run.start - length..run.start)
        })
    }
}

/// The results of a run of blocks. Two are added as soon as they are the halves of an aligned run
/// whose length is a power of two, so any way of sharing out the blocks makes the same additions.
#[derive(Default)]
pub struct Tree {
    nodes: Vec<(Range<usize>, Vec<u64>)>,
    spares: Vec<Vec<u64>>,
}

impl Tree {
    pub fn clear(&mut self) {
        self.spares.extend(self.nodes.drain(..).map(|(_, partial)| partial));
    }

    /// An empty buffer, which after the first evaluation is never a new one.
    pub fn spare(&mut self) -> Vec<u64> {
        let mut spare = self.spares.pop().unwrap_or_default();
        spare.clear();
        spare
    }

    /// Takes the result of the blocks that come next.
    pub fn push(
        &mut self,
        blocks: Range<usize>,
        partial: Vec<u64>,
        add: impl Fn(&mut [u64], &[u64]),
    ) {
        self.nodes.push((blocks, partial));
        while let [.., (left, _), (right, _)] = &self.nodes[..]
            && left.len() == right.len()
            && left.start.is_multiple_of(2 * left.len())
        {
            self.add_last(&add);
        }
    }

    pub fn results(&self) -> impl Iterator<Item = (Range<usize>, &[u64])> {
        self.nodes.iter().map(|(blocks, partial)| (blocks.clone(), &partial[..]))
    }

    /// Starts again from the results of neighbouring runs of blocks, which come in order.
    pub fn merge<'r>(
        &mut self,
        results: impl Iterator<Item = (Range<usize>, &'r [u64])>,
        add: impl Fn(&mut [u64], &[u64]) + Copy,
    ) {
        self.clear();
        for (blocks, partial) in results {
            let mut copy = self.spare();
            copy.extend(partial);
            self.push(blocks, copy, add);
        }
    }

    /// The total of the results of all blocks, which come in order. `None` if there are none.
    pub fn total<'r>(
        &mut self,
        results: impl Iterator<Item = (Range<usize>, &'r [u64])>,
        add: impl Fn(&mut [u64], &[u64]) + Copy,
    ) -> Option<&[u64]> {
        self.merge(results, add);
        while self.nodes.len() > 1 {
            self.add_last(&add);
        }
        self.nodes.first().map(|(_, total)| &total[..])
    }

    fn add_last(&mut self, add: &impl Fn(&mut [u64], &[u64])) {
        if let (Some((blocks, last)), Some((earlier, total))) =
            (self.nodes.pop(), self.nodes.last_mut())
        {
            add(total, &last);
            earlier.end = blocks.end;
            self.spares.push(last);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::mix;

    /// An operation that is neither associative nor commutative, so any change of tree shows.
    fn add(into: &mut [u64], from: &[u64]) {
        into[0] = mix(into[0], from[0]);
    }

    fn total(blocks: Blocks, devices: usize) -> u64 {
        let mut trees: Vec<Tree> = (0..devices).map(|_| Tree::default()).collect();
        for (device, tree) in trees.iter_mut().enumerate() {
            blocks
                .share(device, devices)
                .for_each(|block| tree.push(block..block + 1, vec![block as u64], add));
        }
        Tree::default().total(trees.iter().flat_map(Tree::results), add).unwrap()[0]
    }

    #[test]
    fn batches_make_as_many_blocks_as_their_rows_would() {
        assert!([5, 10_000].iter().all(|&words| Blocks::new(1250, 8, words).count() >= 8));
    }

    #[test]
    fn any_number_of_devices_makes_the_same_additions() {
        for count in 1..70 {
            let blocks = Blocks { rows: count * GRAIN - 3, size: GRAIN };
            assert!(
                (2..80).all(|devices| total(blocks, devices) == total(blocks, 1)),
                "{count} blocks"
            );
        }
        assert_eq!(total(Blocks { rows: 5, size: 1 }, 3), mix(mix(mix(0, 1), mix(2, 3)), 4));
    }

    #[test]
    fn ten_thousand_rows_make_eight_blocks_however_wide_the_result() {
        for rows in (10_000..40_000).step_by(7) {
            assert!(
                [1, 500, usize::MAX].iter().all(|&words| Blocks::new(rows, 1, words).count() >= 8),
                "{rows} rows"
            );
        }
    }
}
