//! The layout in which passes read a data matrix.

use crate::kernels::TILE;

/// A row-major matrix, stored tile by tile and within a tile column by column, so that a column of
/// a tile is contiguous and a pass reads memory in order. The last tile's columns are padded with
/// zeros to a multiple of 8 rows.
pub fn tiled(matrix: &[u64], columns: usize) -> Vec<u64> {
    let mut out = Vec::with_capacity(matrix.len() + 8 * columns);
    for tile in matrix.chunks(TILE * columns.max(1)) {
        let stride = (tile.len() / columns).next_multiple_of(8);
        for column in 0..columns {
            let end = out.len() + stride;
            out.extend(tile[column..].iter().step_by(columns));
            out.resize(end, 0);
        }
    }
    out
}
