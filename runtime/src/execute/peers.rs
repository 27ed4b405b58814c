//! The processes that share the rows of some chains.
//!
//! The processes are SPMD: each runs every serial step, and its own blocks of every pass. One
//! all-gather then carries the results of all the chains, and each process makes the same additions.
//! So their frames stay identical, and they take the same branches with no further messages.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{
    Blocks, Filled, Instance, Memory, Pass, Passes, Share, Slot, ThreadPool, run_together,
};
use crate::cluster::World;
use crate::execute::Fault;

/// A message starts with the sender's wish to pause and its checksum. Then for each instance come
/// its failed solves, its results and the rows that it has filled.
const HEADER: usize = 2;

pub struct Peers {
    world: Box<dyn World>,
    mailbox: Mutex<Mailbox>,
}

#[derive(Default)]
struct Mailbox {
    results: Vec<u64>,
    mine: Vec<u64>,
    counts: Vec<usize>,
    all: Vec<u64>,
    /// How far each process's message has been read.
    cursors: Vec<usize>,
    /// Each instance's failed solves before a pass.
    failed_before: Vec<u64>,
    /// A checksum of what every process should have alike, and whether two have ever differed.
    checksum: u64,
    is_astray: bool,
    wishes_to_pause: bool,
    /// Whether any process wished to, if they have met since that was last asked.
    any_wished: Option<bool>,
}

/// Runs a process's share of a pass, and the whole of one that is not divided.
pub trait Shares: Passes {
    /// Appends each instance's results, as `Instance::merge_results` does.
    ///
    /// # Safety
    /// As for `Passes::run`.
    unsafe fn run_share(
        &mut self,
        pass: &Pass,
        instances: &mut [&mut Instance],
        share: Share,
        results: &mut Vec<u64>,
    ) -> Result<(), Fault>;
}

/// Given the slot of a row axis's length, and that length, the rows that this process holds.
pub type Held<'a> = &'a dyn Fn(Slot, usize) -> Range<usize>;

struct Distributed<'a, S> {
    peers: &'a Peers,
    local: &'a mut S,
    /// Rows to run as well as the process's share, for what they fill and not for what they add.
    held: Option<Held<'a>>,
}

impl Peers {
    pub fn new(world: Box<dyn World>) -> Self {
        super::memory::expect_sparse_arrays();
        Self { world, mailbox: Mutex::default() }
    }

    pub fn world(&self) -> &dyn World {
        &*self.world
    }

    pub fn share(&self) -> Share {
        Share { place: self.world.rank(), of: self.world.size() }
    }

    /// Like `run_together`. A fault is this process's alone: it is out of step, and must end the job.
    ///
    /// # Safety
    /// As for `run_together`, except that an array that is read by row needs only this process's.
    pub unsafe fn run(
        &self,
        instances: &mut [&mut Instance],
        local: &mut impl Shares,
    ) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { run_together(instances, &mut Distributed { peers: self, local, held: None }) }
    }

    /// Has the next collective confirm that every process has these numbers. Matrix routines may
    /// round differently on different processors, and then each would follow a chain of its own.
    pub fn set_checksum(&self, numbers: impl Iterator<Item = f64>) -> Result<(), Fault> {
        let mut mailbox = self.mailbox();
        mailbox.checksum = numbers.fold(0, |sum, number| number.to_bits().wrapping_add(sum));
        mailbox.check()
    }

    /// Runs a program that prepares data for others, whose blocks may be of another size. So it
    /// fills all the rows that are `held`.
    ///
    /// # Safety
    /// As for `run`. The held rows include this process's share, and are whole tiles.
    pub unsafe fn prepare(&self, instance: &mut Instance, held: Held) -> Result<(), Fault> {
        let mut passes =
            Distributed { peers: self, local: &mut ThreadPool::serial(), held: Some(held) };
        // SAFETY: the caller's promise.
        unsafe { run_together(&mut [instance], &mut passes) }
    }

    /// Whether any process wishes to pause. All get the same answer, and a wish is piggybacked on the
    /// next pass's results.
    pub fn should_pause(&self, wish: bool) -> bool {
        let mut mailbox = self.mailbox();
        mailbox.wishes_to_pause = wish;
        if mailbox.any_wished.is_none() {
            mailbox.begin();
            mailbox.exchange(self.world(), |_| 0);
        }
        let pause = mailbox.any_wished.take() == Some(true);
        mailbox.wishes_to_pause &= !pause;
        pause
    }

    fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Mailbox {
    fn check(&self) -> Result<(), Fault> {
        if self.is_astray { Err(Fault::Astray) } else { Ok(()) }
    }

    fn begin(&mut self) {
        self.mine.clear();
        self.mine.extend([self.wishes_to_pause.into(), self.checksum]);
    }

    /// Process `r` sends `words(r)` after its header.
    fn exchange(&mut self, world: &dyn World, words: impl Fn(usize) -> usize) {
        self.counts.clear();
        self.counts.extend((0..world.size()).map(|rank| HEADER + words(rank)));
        self.all.resize(self.counts.iter().sum(), 0);
        world.all_gather(&self.mine, &self.counts, &mut self.all);
        self.cursors.clear();
        let mut start = 0;
        for count in &self.counts {
            self.any_wished = Some(self.any_wished == Some(true) || self.all[start] != 0);
            self.is_astray |= self.all[start + 1] != self.checksum;
            self.cursors.push(start + HEADER);
            start += count;
        }
    }

    /// Takes one instance's part of every message.
    ///
    /// # Safety
    /// As for `Passes::run`, with the messages exchanged and the earlier instances' parts taken.
    unsafe fn receive(&mut self, pass: &Pass, blocks: Blocks, instance: &mut Instance) {
        let (Mailbox { all, cursors, .. }, words) = (self, pass.words(&instance.frame));
        let of = cursors.len();
        let failed_anywhere: u64 = cursors.iter().map(|&cursor| all[cursor]).sum();
        let failed_here = std::mem::take(&mut instance.unsent_failures);
        instance.count_failed_solves(failed_anywhere - failed_here);
        cursors.iter_mut().for_each(|cursor| *cursor += 1);
        let results = cursors.iter().enumerate().flat_map(|(place, &start)| {
            let nodes = Blocks::nodes(blocks.share(place, of)).enumerate();
            let results = &all[start..];
            nodes.map(move |(at, node)| (node, &results[at * words..][..words]))
        });
        // SAFETY: the caller's promise.
        unsafe { instance.add_results(pass, results) };
        for (place, cursor) in cursors.iter_mut().enumerate() {
            let share = blocks.share(place, of);
            *cursor += Blocks::nodes(share.clone()).count() * words;
            for (address, length) in pass.runs(&instance.frame, blocks.rows_of(share)) {
                // SAFETY: the run lies in an array of the frame's, which nothing refers to now.
                unsafe { address.copy_from(all[*cursor..][..length].as_ptr(), length) };
                *cursor += length;
            }
        }
    }
}

impl Pass {
    /// Whether processes share it out. Otherwise each runs all of it.
    pub fn is_divided(&self, frame: &Memory) -> bool {
        self.exchange.is_some() && !self.blocks(frame).is_single()
    }

    /// The address and length of each run of words that `rows` have in the arrays to exchange.
    fn runs(&self, frame: &Memory, rows: Range<usize>) -> impl Iterator<Item = (*mut u64, usize)> {
        let (first, count) = (rows.start, rows.len());
        self.exchange.iter().flatten().flat_map(move |Filled { address, shape, axis }| {
            let elements =
                |shape: &[usize]| shape.iter().map(|&slot| frame.get(slot) as usize).product();
            let [outer, stride, inner]: [usize; 3] =
                [&shape[..*axis], &shape[*axis..], &shape[*axis + 1..]].map(elements);
            let start = (frame.get(*address) as *mut u64).wrapping_add(first * inner);
            (0..outer).map(move |run| (start.wrapping_add(run * stride), count * inner))
        })
    }

    /// How many words one of the processes sends for one instance.
    fn message_words(&self, frame: &Memory, share: Share) -> usize {
        let blocks = self.blocks(frame);
        let own = blocks.share(share.place, share.of);
        1 + Blocks::nodes(own.clone()).count() * self.words(frame)
            + self.runs(frame, blocks.rows_of(own)).map(|(_, length)| length).sum::<usize>()
    }
}

impl<S: Shares> Passes for Distributed<'_, S> {
    unsafe fn run(&mut self, pass: &Pass, instances: &mut [&mut Instance]) -> Result<(), Fault> {
        let (blocks, share) = (pass.blocks(&instances[0].frame), self.peers.share());
        if !pass.is_divided(&instances[0].frame) {
            // SAFETY: the caller's promise.
            return unsafe { self.local.run(pass, instances) };
        }
        let own = blocks.share(share.place, share.of);
        let (nodes, rows) = (Blocks::nodes(own.clone()).count(), blocks.rows_of(own));
        let mailbox = &mut *self.peers.mailbox();
        mailbox.failed_before.clear();
        mailbox.failed_before.extend(instances.iter().map(|instance| instance.failed_solves()));
        mailbox.results.clear();
        // SAFETY: the caller's promise.
        unsafe { self.local.run_share(pass, instances, share, &mut mailbox.results) }?;
        if let Some(held) = self.held.map(|held| held(pass.rows, blocks.rows)) {
            for margin in [held.start..rows.start.min(held.end), rows.end.max(held.start)..held.end]
            {
                // SAFETY: `prepare`'s promise.
                unsafe { instances[0].fill_rows(pass, margin) }?;
            }
        }
        for (instance, before) in instances.iter_mut().zip(&mailbox.failed_before) {
            instance.unsent_failures += instance.failed_solves() - before;
        }
        if pass.reductions.is_empty() && pass.exchange.as_ref().is_some_and(Vec::is_empty) {
            return Ok(());
        }

        mailbox.begin();
        let mut results = &mailbox.results[..];
        for Instance { frame, unsent_failures, .. } in instances.iter().map(|one| &**one) {
            let own;
            (own, results) = results.split_at(nodes * pass.words(frame));
            mailbox.mine.push(*unsent_failures);
            mailbox.mine.extend(own);
            for (address, length) in pass.runs(frame, rows.clone()) {
                // SAFETY: the run lies in an array of the frame's, which the pass has filled.
                mailbox.mine.extend(unsafe { std::slice::from_raw_parts(address, length) });
            }
        }
        mailbox.exchange(self.peers.world(), |place| {
            let words =
                |one: &&mut Instance| pass.message_words(&one.frame, Share { place, ..share });
            instances.iter().map(words).sum()
        });
        mailbox.check()?;
        // SAFETY: the caller's promise, and the instances are in the order of the messages.
        instances
            .iter_mut()
            .for_each(|instance| unsafe { mailbox.receive(pass, blocks, instance) });
        Ok(())
    }
}
