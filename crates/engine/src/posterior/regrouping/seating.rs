//! Where each group's rows sit among the bundles.
//!
//! A pass goes through one slot of many bundles, and an addition to the same element as the one
//! before must wait for it. So the groups of a *party* take turns: the first bundle of each, then
//! the second of each that has two, and so on. Each group also starts from a slot of its own, since
//! rows that are sorted by a second index give all groups that index in step.

use forge_compiler::regroup::GROUP_BATCH;

const PARTY: usize = 16;

pub struct Seating {
    /// The groups in a party.
    party: usize,
    /// By group: its place in the order of the keys.
    ranks: Vec<usize>,
    /// By rank.
    bundles: Vec<usize>,
    /// By party: how many bundles come before it.
    starts: Vec<usize>,
}

impl Seating {
    /// `order` lists the groups, and `sizes` has each one's rows.
    pub fn new(order: &[usize], sizes: &[usize], takes_turns: bool) -> Self {
        let party = if takes_turns { PARTY } else { 1 };
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &group)| ranks[group] = rank);
        let bundles: Vec<usize> = order.iter().map(|&group| sizes[group] / GROUP_BATCH).collect();
        let (mut starts, mut end) = (Vec::new(), 0);
        for members in bundles.chunks(party) {
            starts.push(end);
            end += members.iter().sum::<usize>();
        }
        Self { party, ranks, bundles, starts }
    }

    /// The bundle and the slot of one of a group's rows. `None` for the last few, which fill none.
    pub fn seat(&self, group: usize, row: usize) -> Option<(usize, usize)> {
        let (rank, round) = (self.ranks[group], row / GROUP_BATCH);
        (round < self.bundles[rank]).then_some(())?;
        let (party, turn) = (rank / self.party, rank % self.party);
        let members = self.bundles[rank - turn..].iter().take(self.party).enumerate();
        let earlier = members.map(|(other, &all)| all.min(round + usize::from(other < turn)));
        Some((self.starts[party] + earlier.sum::<usize>(), (row + rank) % GROUP_BATCH))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The group and the row within it, slot by slot and bundle by bundle.
    fn seated(sizes: &[usize], takes_turns: bool) -> Vec<(usize, usize)> {
        let order: Vec<usize> = (0..sizes.len()).rev().collect();
        let seating = Seating::new(&order, sizes, takes_turns);
        let mut table = vec![None; sizes.iter().map(|size| size / GROUP_BATCH * GROUP_BATCH).sum()];
        for (group, &size) in sizes.iter().enumerate() {
            for row in 0..size {
                if let Some((bundle, slot)) = seating.seat(group, row) {
                    assert_eq!(table[bundle * GROUP_BATCH + slot].replace((group, row)), None);
                }
            }
        }
        table.into_iter().map(Option::unwrap).collect()
    }

    #[test]
    fn every_seat_is_taken_once_and_a_bundle_has_one_group() {
        let sizes: Vec<usize> = (0..53).map(|group| group * group * 37 % 200).collect();
        for bundle in [seated(&sizes, true), seated(&sizes, false)].concat().chunks(GROUP_BATCH) {
            assert!(bundle.iter().all(|row| row.0 == bundle[0].0));
        }
    }

    #[test]
    fn neighbours_in_a_slot_share_neither_a_group_nor_their_place_in_it() {
        for rows in [8, 24, 1000] {
            let table = seated(&[rows; 2 * PARTY], true);
            for (one, next) in table.iter().zip(&table[GROUP_BATCH..]) {
                assert!(one.0 != next.0 && one.1 != next.1, "{rows} rows: {one:?}, {next:?}");
            }
        }
    }
}
