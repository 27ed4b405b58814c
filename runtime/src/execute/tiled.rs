//! The layout in which passes read a data matrix.

use super::Words;
use crate::kernels::TILE;

/// A row-major matrix, stored tile by tile and within a tile column by column, so that a column of
/// a tile is contiguous and a pass reads memory in order. The last tile's columns are padded with
/// zeros to a multiple of 8 rows.
pub fn tiled(matrix: &[u64], columns: usize) -> Words {
    let columns = columns.max(1);
    let mut out = Words::zeros((matrix.len() / columns).next_multiple_of(8) * columns);
    for (from, to) in matrix.chunks(TILE * columns).zip(out.chunks_mut(TILE * columns)) {
        for (column, to) in to.chunks_mut(to.len() / columns).enumerate() {
            let words = from[column..].iter().step_by(columns);
            to.iter_mut().zip(words).for_each(|(to, &word)| *to = word);
        }
    }
    out
}
