//! Which batch, and which slot in it, each of a group's rows goes to.
//!
//! A vectorised pass takes the same slot of consecutive batches, and two scatter-adds in a row to
//! one element stall on each other. So each set of `INTERLEAVED` groups goes round-robin: the first
//! batch of each, then the second of each that has two, and so on. Each group's slots are also
//! rotated, since rows that are sorted by a second index would give all groups that index in step.

use forge_compiler::regroup::GROUP_BATCH;

const INTERLEAVED: usize = 16;

pub struct Interleaving {
    /// The groups in a set.
    set: usize,
    /// By group: its place in the order of the keys.
    ranks: Vec<usize>,
    /// By rank.
    batches: Vec<usize>,
    /// By set: how many batches come before it.
    starts: Vec<usize>,
}

impl Interleaving {
    /// `order` lists the groups, and `sizes` has each one's rows.
    pub fn new(order: &[usize], sizes: &[usize], takes_turns: bool) -> Self {
        let set = if takes_turns { INTERLEAVED } else { 1 };
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &group)| ranks[group] = rank);
        let batches: Vec<usize> = order.iter().map(|&group| sizes[group] / GROUP_BATCH).collect();
        let (mut starts, mut end) = (Vec::new(), 0);
        for members in batches.chunks(set) {
            starts.push(end);
            end += members.iter().sum::<usize>();
        }
        Self { set, ranks, batches, starts }
    }

    /// The batch and the slot of one of a group's rows. `None` for the last few, which fill none.
    pub fn slot_of(&self, group: usize, row: usize) -> Option<(usize, usize)> {
        let (rank, round) = (self.ranks[group], row / GROUP_BATCH);
        (round < self.batches[rank]).then_some(())?;
        let (set, turn) = (rank / self.set, rank % self.set);
        let members = self.batches[rank - turn..].iter().take(self.set).enumerate();
        let earlier = members.map(|(other, &all)| all.min(round + usize::from(other < turn)));
        Some((self.starts[set] + earlier.sum::<usize>(), (row + rank) % GROUP_BATCH))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The group and the row within it, slot by slot and batch by batch.
    fn placed(sizes: &[usize], takes_turns: bool) -> Vec<(usize, usize)> {
        let order: Vec<usize> = (0..sizes.len()).rev().collect();
        let interleaving = Interleaving::new(&order, sizes, takes_turns);
        let mut table = vec![None; sizes.iter().map(|size| size / GROUP_BATCH * GROUP_BATCH).sum()];
        for (group, &size) in sizes.iter().enumerate() {
            for row in 0..size {
                if let Some((batch, slot)) = interleaving.slot_of(group, row) {
                    assert_eq!(table[batch * GROUP_BATCH + slot].replace((group, row)), None);
                }
            }
        }
        table.into_iter().map(Option::unwrap).collect()
    }

    #[test]
    fn every_slot_is_taken_once_and_a_batch_has_one_group() {
        let sizes: Vec<usize> = (0..53).map(|group| group * group * 37 % 200).collect();
        for batch in [placed(&sizes, true), placed(&sizes, false)].concat().chunks(GROUP_BATCH) {
            assert!(batch.iter().all(|row| row.0 == batch[0].0));
        }
    }

    #[test]
    fn neighbours_in_a_slot_share_neither_a_group_nor_their_place_in_it() {
        for rows in [8, 24, 1000] {
            let table = placed(&[rows; 2 * INTERLEAVED], true);
            for (one, next) in table.iter().zip(&table[GROUP_BATCH..]) {
                assert!(one.0 != next.0 && one.1 != next.1, "{rows} rows: {one:?}, {next:?}");
            }
        }
    }
}
