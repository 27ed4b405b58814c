//! Fetches the next tile of a large matrix while this one is multiplied.

use crate::kernels::vector::prefetch;

/// One core gets the most from memory by reading this many places at once.
const STREAMS: usize = 4;
/// A tile is small if its words, times the chains that read it, are no more than this.
const SMALL: usize = 1 << 13;

/// Which of the chains that read a tile, one after another, is reading it now. Each fetches its
/// share of the next tile meanwhile, so that memory is busy throughout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Turn {
    pub place: usize,
    pub of: usize,
}

impl Turn {
    pub const ALONE: Turn = Turn { place: 0, of: 1 };
}

/// Prefetches a tile's worth of what comes next, at the pace at which this one is read.
///
/// Each stream fetches a quarter of the next tile. A quarter of a small tile is too short for the
/// processor to run ahead, so there the streams work on the next four tiles: the last quarter of the
/// first, down to the first quarter of the fourth. Each tile then comes in as one unbroken stream.
pub struct Prefetcher {
    address: *const f64,
    /// From one stream to the next.
    gap: usize,
    /// How many lines are read between fetches, and how many have been.
    interval: usize,
    lines: usize,
}

impl Prefetcher {
    /// The forward product takes the first half of a turn's share, and the transposed the second.
    #[inline(always)]
    pub fn new(tile: *const f64, words: usize, turn: Option<&Turn>, half: usize) -> Self {
        let part = words / STREAMS;
        let (start, interval) = match turn {
            Some(turn) => (part * (2 * turn.place + half) / (2 * turn.of), 2 * STREAMS * turn.of),
            None => (0, usize::MAX),
        };
        let is_small = turn.is_some_and(|turn| words * turn.of <= SMALL);
        let (first, gap) = if is_small { (words - part, words - part) } else { (0, part) };
        // Streams that are a power of two apart would compete for one set of the cache.
        let (address, gap) = (tile.wrapping_add(words + first + start), gap + 8);
        Self { address, gap, interval, lines: interval / 2 }
    }

    #[inline(always)]
    pub fn keep_up(&mut self, lines: usize) {
        self.lines += lines;
        if self.lines >= self.interval {
            self.lines -= self.interval;
            for stream in 0..STREAMS {
                prefetch(self.address.wrapping_add(stream * self.gap));
            }
            self.address = self.address.wrapping_add(8);
        }
    }
}
