//! The check that every row or walker is owned by exactly one process.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::World;

/// The part of one axis that a process owns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnedRange {
    pub axis: String,
    pub length: usize,
    pub rows: Range<usize>,
    /// A wrapping sum of hashes, each of a value that is held and its place in the whole.
    pub checksum: u64,
}

/// Joins all processes' ranges, and gives the result to each. Every group of `group_size`
/// consecutive ranks must own the whole of each axis between them, or else the error names the
/// axis.
pub fn check_ownership(
    world: &dyn World,
    group_size: usize,
    mine: &[OwnedRange],
) -> Result<Vec<OwnedRange>, String> {
    let all = world.gather_values(mine.to_vec());
    let whole = |(at, range): (usize, &OwnedRange)| {
        let mut groups =
            all.chunks(group_size).map(|group| join(group.iter().map(|held| held.get(at))));
        let first =
            groups.next().flatten().filter(|first| groups.all(|c| c.as_ref() == Some(first)));
        first.ok_or_else(|| range.axis.clone())
    };
    world.broadcast_value(mine.iter().enumerate().map(whole).collect())
}

/// The whole that these parts make, if they lie end to end.
fn join<'a>(parts: impl Iterator<Item = Option<&'a OwnedRange>>) -> Option<OwnedRange> {
    let parts: Vec<&OwnedRange> = parts.collect::<Option<_>>()?;
    let mut whole = OwnedRange { rows: 0..0, checksum: 0, ..parts[0].clone() };
    for part in parts.iter().filter(|part| !part.rows.is_empty()) {
        if part.rows.start != whole.rows.end {
            return None;
        }
        whole.rows.end = part.rows.end;
        whole.checksum = whole.checksum.wrapping_add(part.checksum);
    }
    (whole.rows.end == whole.length).then_some(whole)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::on_threads;

    fn checksum(group_size: usize, parts: &[(Range<usize>, u64)]) -> Result<u64, String> {
        let verdicts = on_threads(parts.len(), |world| {
            let (rows, checksum) = parts[world.rank()].clone();
            check_ownership(
                world,
                group_size,
                &[OwnedRange { axis: "N".into(), length: 10, rows, checksum }],
            )
        });
        assert!(verdicts.iter().all(|verdict| *verdict == verdicts[0]));
        verdicts[0].clone().map(|wholes| wholes[0].checksum)
    }

    #[test]
    fn parts_that_lie_end_to_end_add_up() {
        assert_eq!(checksum(3, &[(0..4, u64::MAX), (4..4, 0), (4..10, 8)]), Ok(7));
        assert_eq!(checksum(2, &[(0..4, 1), (4..10, 6), (0..5, 3), (5..10, 4)]), Ok(7));
    }

    #[test]
    fn gaps_overlaps_and_groups_that_differ_are_found() {
        for second in [5..10, 3..10, 4..9, 4..11] {
            assert_eq!(checksum(2, &[(0..4, 1), (second, 1)]), Err("N".into()));
        }
        assert_eq!(checksum(1, &[(0..10, 1), (0..10, 2)]), Err("N".into()));
    }
}
