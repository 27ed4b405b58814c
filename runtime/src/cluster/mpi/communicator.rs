//! A `World` over an MPI communicator.

use std::ffi::c_int;
use std::ops::Range;
use std::time::Duration;

use super::Mpi;
use super::library::{Functions, Handle, MpiStatus};
use crate::cluster::World;

/// The most bytes in one call, since MPI counts them in an `int`.
const MAX_BYTES: usize = 1 << 30;
const FOREVER: Duration = Duration::MAX;

pub struct Communicator {
    mpi: &'static Mpi,
    handle: Handle,
    rank: usize,
    size: usize,
    /// Set on all processes or none. A blocking call is the fastest, but holds its core while it
    /// waits, which is ruinous where processes outnumber cores.
    pub is_oversubscribed: bool,
}

impl Communicator {
    pub(super) fn new(mpi: &'static Mpi, handle: Handle) -> Communicator {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: the handle is a live communicator, and each call writes one int.
        unsafe {
            mpi.call(|f| (f.Comm_rank)(handle, &mut rank));
            mpi.call(|f| (f.Comm_size)(handle, &mut size));
        }
        let (rank, size) = (rank as usize, size as usize);
        Communicator { mpi, handle, rank, size, is_oversubscribed: true }
    }

    fn derive(&self, make: impl FnOnce(&Functions, &mut Handle) -> c_int) -> Communicator {
        let mut handle = 0;
        self.mpi.call(|f| make(f, &mut handle));
        let mut derived = Communicator::new(self.mpi, handle);
        derived.is_oversubscribed = self.is_oversubscribed;
        derived
    }

    pub fn group(&self, group: usize) -> Communicator {
        let group = c_int::try_from(group).expect("there are no more groups than processes");
        // SAFETY: it writes one handle. Equal keys keep the order.
        self.derive(|f, new| unsafe { (f.Comm_split)(self.handle, group, 0, new) })
    }

    /// The processes on this one's node.
    pub fn node(&self) -> Communicator {
        let (kind, info) = (self.mpi.library.shared_memory(), self.mpi.library.handles.no_info);
        // SAFETY: it writes one handle.
        self.derive(|f, new| unsafe { (f.Comm_split_type)(self.handle, kind, 0, info, new) })
    }

    /// Each process's byte, unless some process stays away for longer than `timeout`.
    pub fn poll(&self, mine: u8, timeout: Duration) -> Option<Vec<u8>> {
        // An operation that is given up keeps its buffers.
        let (mine, all) = (Box::leak(Box::new(mine)), vec![0; self.size].leak());
        let (counts, offsets) = counts_and_offsets(std::iter::repeat_n(1, self.size));
        let (counts, offsets) = (counts.leak().as_ptr(), offsets.leak().as_ptr());
        let (byte, into) = (self.mpi.library.handles.byte, all.as_mut_ptr());
        // SAFETY: the buffers have the sizes stated, and are never freed.
        let is_complete = self.mpi.complete(timeout, |f, request| unsafe {
            (f.Iallgatherv)(mine, 1, byte, into, counts, offsets, byte, self.handle, request)
        });
        is_complete.then(|| all.to_vec())
    }

    /// Sends an empty message, which need never be received.
    pub fn signal(&self, rank: usize) {
        let (byte, nothing) = (self.mpi.library.handles.byte, [].as_ptr());
        // SAFETY: no byte is read.
        self.mpi.complete(Duration::ZERO, |f, request| unsafe {
            (f.Isend)(nothing, 0, byte, rank as c_int, 0, self.handle, request)
        });
    }

    pub fn is_signalled_by(&self, rank: usize) -> bool {
        let (mut found, mut status) = (0, MpiStatus::default());
        // SAFETY: it writes one int and one status.
        self.mpi.call(|f| unsafe {
            (f.Iprobe)(rank as c_int, 0, self.handle, &mut found, &mut status)
        });
        found != 0
    }

    fn all_gather_at_once(&self, mine: &[u8], counts: &[usize], all: &mut [u8], may_block: bool) {
        let (byte, handle) = (self.mpi.library.handles.byte, self.handle);
        let (from, length, into) = (mine.as_ptr(), mine.len() as c_int, all.as_mut_ptr());
        if may_block && counts.iter().all(|&count| count == counts[0]) {
            // SAFETY: the caller has checked the lengths.
            let call = |f: &Functions| unsafe {
                (f.Allgather)(from, length, byte, into, length, byte, handle)
            };
            return self.mpi.call(call);
        }
        let (lengths, offsets) = counts_and_offsets(counts.iter().map(|count| 8 * count));
        let (lengths, offsets) = (lengths.as_ptr(), offsets.as_ptr());
        // SAFETY: likewise, and the operation ends before its buffers do.
        unsafe {
            if may_block {
                return self.mpi.call(|f| {
                    (f.Allgatherv)(from, length, byte, into, lengths, offsets, byte, handle)
                });
            }
            self.mpi.complete(FOREVER, |f, request| {
                (f.Iallgatherv)(from, length, byte, into, lengths, offsets, byte, handle, request)
            });
        }
    }

    /// `bytes` has the same length everywhere.
    fn broadcast_in_place(&self, root: usize, bytes: &mut [u8]) {
        let byte = self.mpi.library.handles.byte;
        for piece in bytes.chunks_mut(MAX_BYTES) {
            let (at, length) = (piece.as_mut_ptr(), piece.len() as c_int);
            // SAFETY: the operation ends before the buffer does.
            self.mpi.complete(FOREVER, |f, request| unsafe {
                (f.Ibcast)(at, length, byte, root as c_int, self.handle, request)
            });
        }
    }

    /// Process 0 gets `lengths[r]` bytes from each process `r`, end to end.
    fn gather_at_once(&self, mine: &[u8], lengths: &[usize]) -> Vec<u8> {
        assert_eq!(mine.len(), lengths[self.rank]);
        let mut all = vec![0; if self.rank == 0 { lengths.iter().sum() } else { 0 }];
        let (byte, handle) = (self.mpi.library.handles.byte, self.handle);
        let (from, length, into) = (mine.as_ptr(), mine.len() as c_int, all.as_mut_ptr());
        let (lengths, offsets) = counts_and_offsets(lengths.iter().copied());
        let (lengths, offsets) = (lengths.as_ptr(), offsets.as_ptr());
        // SAFETY: the buffers have the sizes stated, and the operation ends before they do.
        self.mpi.complete(FOREVER, |f, request| unsafe {
            (f.Igatherv)(from, length, byte, into, lengths, offsets, byte, 0, handle, request)
        });
        all
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if self.handle != self.mpi.library.handles.world {
            // SAFETY: the handle is live, and is not used again.
            self.mpi.call(|f| unsafe { (f.Comm_free)(&mut self.handle) });
        }
    }
}

impl World for Communicator {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&self, mine: &[u64], counts: &[usize], all: &mut [u64]) {
        assert_eq!((counts.len(), counts[self.rank]), (self.size, mine.len()));
        assert_eq!(counts.iter().sum::<usize>(), all.len());
        let (mine, mut all) = (bytemuck::cast_slice(mine), bytemuck::cast_slice_mut::<_, u8>(all));
        if all.len() <= MAX_BYTES {
            return self.all_gather_at_once(mine, counts, all, !self.is_oversubscribed);
        }
        for (rank, count) in counts.iter().enumerate() {
            let part = all.split_off_mut(..8 * count).expect("the counts add up");
            if rank == self.rank {
                part.copy_from_slice(mine);
            }
            self.broadcast_in_place(rank, part);
        }
    }

    fn gather(&self, mine: &[u8]) -> Vec<Vec<u8>> {
        let (mut lengths, ones) = (vec![0_u64; self.size], vec![1; self.size]);
        // This is where processes wait for one another, so it must not hold the core.
        let length = (mine.len() as u64).to_ne_bytes();
        self.all_gather_at_once(&length, &ones, bytemuck::cast_slice_mut(&mut lengths), false);
        let mut parts = vec![Vec::new(); if self.rank == 0 { self.size } else { 0 }];
        for ranges in rounds(&lengths, MAX_BYTES) {
            let lengths: Vec<usize> = ranges.iter().map(Range::len).collect();
            let all = self.gather_at_once(&mine[ranges[self.rank].clone()], &lengths);
            let mut all = &all[..];
            for (part, &length) in parts.iter_mut().zip(&lengths) {
                part.extend_from_slice(all.split_off(..length).expect("the lengths add up"));
            }
        }
        parts
    }

    fn broadcast(&self, root: usize, mut bytes: Vec<u8>) -> Vec<u8> {
        let mut length = bytes.len().to_le_bytes();
        self.broadcast_in_place(root, &mut length);
        bytes.resize(usize::from_le_bytes(length), 0);
        self.broadcast_in_place(root, &mut bytes);
        bytes
    }

    fn split(&self, group: usize) -> Box<dyn World> {
        Box::new(self.group(group))
    }
}

/// MPI's counts and displacements for parts that lie end to end.
fn counts_and_offsets(lengths: impl Iterator<Item = usize>) -> (Vec<c_int>, Vec<c_int>) {
    let mut end = 0;
    let place = |length| {
        end += length as c_int;
        (length as c_int, end - length as c_int)
    };
    lengths.map(place).unzip()
}

/// Cuts parts of these lengths into rounds of at most `longest` bytes in all: a range of each part.
fn rounds(lengths: &[u64], longest: usize) -> impl Iterator<Item = Vec<Range<usize>>> {
    let step = longest / lengths.len();
    let starts = (0..lengths.iter().copied().max().unwrap_or(0) as usize).step_by(step);
    starts.map(move |start| {
        let range = |&length: &u64| start.min(length as usize)..(start + step).min(length as usize);
        lengths.iter().map(range).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_parts_go_in_rounds_that_an_int_can_count() {
        let lengths = [5 << 30, 0, 7, (1 << 31) + 1];
        let mut sent = [0; 4];
        for ranges in rounds(&lengths, MAX_BYTES) {
            assert!(ranges.iter().map(Range::len).sum::<usize>() <= MAX_BYTES);
            for (sent, range) in sent.iter_mut().zip(ranges) {
                assert_eq!(std::mem::replace(sent, range.end as u64), range.start as u64);
            }
        }
        assert_eq!(sent, lengths);
    }
}
