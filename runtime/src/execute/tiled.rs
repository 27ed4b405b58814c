//! The layout in which passes read a data matrix.

use super::Words;
use super::memory::discard;
use crate::kernels::TILE;

/// A row-major matrix, stored tile by tile and within a tile column by column, so that a column of
/// a tile is contiguous and a pass reads memory in order. The last tile's columns are padded with
/// zeros to a multiple of 8 rows.
pub fn tiled(matrix: &[u64], columns: usize) -> Words {
    let columns = columns.max(1);
    let mut out = room_for(matrix, columns);
    for (from, to) in matrix.chunks(TILE * columns).zip(out.chunks_mut(TILE * columns)) {
        transpose(from, to, columns);
    }
    out
}

/// Like `tiled`, but frees the matrix's memory as it goes, which leaves its words arbitrary.
pub fn into_tiled(matrix: &mut [u64], columns: usize) -> Words {
    let (columns, mut freed) = (columns.max(1), 0);
    let mut out = room_for(matrix, columns);
    for (start, to) in (0..).step_by(TILE * columns).zip(out.chunks_mut(TILE * columns)) {
        let end = matrix.len().min(start + TILE * columns);
        transpose(&matrix[start..end], to, columns);
        freed += discard(&mut matrix[freed..end]);
    }
    out
}

fn room_for(matrix: &[u64], columns: usize) -> Words {
    Words::zeros((matrix.len() / columns).next_multiple_of(8) * columns)
}

fn transpose(from: &[u64], to: &mut [u64], columns: usize) {
    for (column, to) in to.chunks_mut(to.len() / columns).enumerate() {
        let words = from[column..].iter().step_by(columns);
        to.iter_mut().zip(words).for_each(|(to, &word)| *to = word);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matrix_that_is_freed_on_the_way_gives_the_same_tiles() {
        for (rows, columns) in [(1, 1), (129, 3), (200_003, 7)] {
            let mut matrix: Vec<u64> = (1..=rows * columns).collect();
            let expected = tiled(&matrix, columns as usize);
            assert!(into_tiled(&mut matrix, columns as usize)[..] == expected[..]);
        }
    }
}
