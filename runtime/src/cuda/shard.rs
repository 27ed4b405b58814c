//! One kernel's share of the rows on one GPU: its data, its sorted index and its arguments.

use std::collections::HashMap;
use std::ops::Range;

use super::{Error, Gpu, Kernel, Role, THREADS, WARP};
use crate::execute::{Blocks, Memory, Pass, Share, Slot, tiled};
use crate::kernels::TILE;

/// What a GPU has been sent already, by the array's slot and the rows, unless it was whole.
pub type Uploads = HashMap<(Slot, Option<Range<usize>>), [u64; 2]>;

/// The buffers that a GPU's kernels share, or the words of each that one chain needs.
#[derive(Clone, Copy, Default)]
pub struct Buffers<T> {
    pub packed: T,
    pub terms: T,
    pub scratch: T,
    pub partials: T,
    pub results: T,
}

pub struct KernelShard {
    pub rows: Range<usize>,
    /// Its blocks, as aligned runs whose lengths are powers of two.
    pub nodes: Vec<Range<usize>>,
    /// The words that one block reduces.
    pub words: usize,
    /// Where each array lies in a chain's packed operands, or else on the GPU, and its length.
    pub places: Vec<[u64; 2]>,
    pub needs: Buffers<usize>,
    pub arguments: u64,
    blocks: usize,
    thread_words: usize,
    /// Where each site's terms start.
    sites: Vec<u64>,
    /// The addresses of the index's offsets and entries, each word's `Combine`, and the nodes.
    index: [u64; 4],
}

fn send(gpu: &mut dyn Gpu, words: &[u64]) -> Result<u64, Error> {
    let address = gpu.allocate(words.len())?;
    gpu.upload(address, words).map(|()| address)
}

fn send_halves(gpu: &mut dyn Gpu, halves: &[u32]) -> Result<u64, Error> {
    let mut words = vec![0; halves.len().div_ceil(2)];
    bytemuck::cast_slice_mut(&mut words)[..halves.len()].copy_from_slice(halves);
    send(gpu, &words)
}

/// # Safety
/// `slot` holds the address of an array that has these words, and they outlive the frame.
pub unsafe fn words_at(frame: &Memory, slot: Slot, words: Range<usize>) -> &[u64] {
    let start = (frame.get(slot) as *const u64).wrapping_add(words.start);
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start, words.len()) }
}

impl KernelShard {
    /// # Safety
    /// `kernel` was compiled with `pass`, and `frame` holds that program's imports.
    pub unsafe fn new(
        gpu: &mut dyn Gpu,
        uploads: &mut Uploads,
        kernel: &Kernel,
        pass: &Pass,
        frame: &Memory,
        share: Share,
    ) -> Result<KernelShard, Error> {
        let size = |slot| frame.get(slot) as usize;
        let plan = pass.blocks(frame);
        let blocks = plan.share(share.place, share.of);
        let rows = plan.rows_of(blocks.clone());

        let (mut packed, mut places) = (kernel.scalars.len(), Vec::new());
        for array in &kernel.arrays {
            let (room, width, is_by_row) =
                (size(array.room), size(array.row_words), array.role == Role::DataByRow);
            if matches!(array.role, Role::Input | Role::Output) {
                places.push([packed as u64, room as u64]);
                packed += room;
                continue;
            }
            let key = (array.address, is_by_row.then(|| rows.clone()));
            if let std::collections::hash_map::Entry::Vacant(entry) = uploads.entry(key.clone()) {
                // SAFETY: the caller's promise; an import has room for one element on each axis.
                let read = |words| unsafe { words_at(frame, array.address, words) };
                let words: &[u64] = match is_by_row {
                    true if width == 0 => &vec![1; TILE * room],
                    true => &tiled(read(rows.start * width..rows.end * width), width),
                    false => read(0..room),
                };
                entry.insert([send(gpu, words)?, words.len() as u64]);
            }
            places.push(uploads[&key]);
        }

        let lengths: Vec<usize> = kernel.lengths.iter().map(|&slot| size(slot)).collect();
        // SAFETY: the caller's promise.
        let index = unsafe { ScatterIndex::new(kernel, frame, &lengths, plan, rows.clone()) }?;
        let reductions = pass.reductions.iter().zip(&lengths);
        let combines = reductions.flat_map(|(r, &length)| vec![r.combine as u32; length]);
        let nodes: Vec<_> = Blocks::nodes(blocks.clone()).collect();
        let local_nodes =
            nodes.iter().flat_map(|node| [node.start - blocks.start, node.len()].map(|n| n as u64));
        let addresses = [
            send_halves(gpu, &index.offsets)?,
            send_halves(gpu, &index.entries)?,
            send_halves(gpu, &combines.collect::<Vec<_>>())?,
            send(gpu, &local_nodes.collect::<Vec<_>>())?,
        ];
        let (words, thread_words) = (lengths.iter().sum(), size(kernel.scratch));
        let needs = Buffers {
            packed,
            terms: index.terms,
            scratch: thread_words.saturating_mul(row_blocks(&rows) * THREADS),
            partials: blocks.len() * words,
            results: nodes.len() * words,
        };
        let (blocks, sites) = (blocks.len(), index.sites);
        Ok(KernelShard {
            rows,
            nodes,
            words,
            places,
            needs,
            arguments: 0,
            blocks,
            thread_words,
            sites,
            index: addresses,
        })
    }

    /// Sends the `Arguments` of prelude.cuh.
    pub fn send_arguments(
        &mut self,
        gpu: &mut dyn Gpu,
        buffers: Buffers<u64>,
    ) -> Result<(), Error> {
        let [offsets, entries, combines, nodes] = self.index;
        let header: [&[u64]; 7] = [
            &[self.rows.start as u64, self.rows.end as u64],
            &[buffers.packed, self.needs.packed as u64],
            &[buffers.terms, self.needs.terms as u64],
            &[buffers.scratch, self.thread_words as u64],
            &[self.blocks as u64, self.words as u64],
            &[offsets, entries, combines, buffers.partials],
            &[nodes, self.nodes.len() as u64, buffers.results],
        ];
        self.arguments =
            send(gpu, &[&header.concat(), self.places.as_flattened(), &self.sites].concat())?;
        Ok(())
    }

    /// The thread blocks of the pass's kernel, of `gather` and of `fold`.
    pub fn grids(&self, chains: usize) -> [usize; 3] {
        let (gather, fold) = (chains * self.needs.partials, chains * self.needs.results * WARP);
        [chains * row_blocks(&self.rows), gather.div_ceil(THREADS), fold.div_ceil(THREADS)]
    }
}

fn row_blocks(rows: &Range<usize>) -> usize {
    rows.len().div_ceil(TILE * THREADS / WARP)
}

/// For each word of each block, the terms that add up to it, in compressed sparse row form. Their
/// order depends on nothing outside the block.
struct ScatterIndex {
    offsets: Vec<u32>,
    entries: Vec<u32>,
    sites: Vec<u64>,
    terms: usize,
}

impl ScatterIndex {
    /// # Safety
    /// As for `KernelShard::new`.
    unsafe fn new(
        kernel: &Kernel,
        frame: &Memory,
        lengths: &[usize],
        plan: Blocks,
        rows: Range<usize>,
    ) -> Result<ScatterIndex, Error> {
        let (words, strips) = (lengths.iter().sum::<usize>(), rows.len().div_ceil(TILE));
        let (mut sites, mut terms) = (Vec::new(), 0usize);
        for site in &kernel.sites {
            sites.push(terms as u64);
            terms +=
                frame.get(site.terms) as usize * if site.is_by_row { rows.len() } else { strips };
        }
        if u32::try_from(terms).is_err() {
            return Err(Error::Device {
                doing: "indexing the rows",
                cause: "one GPU has too many; shard over more".into(),
            });
        }
        // Calls `visit` with each term and its cell.
        let each = |visit: &mut dyn FnMut(usize, usize)| {
            for (site, &start) in kernel.sites.iter().zip(&sites) {
                let count = frame.get(site.terms) as usize;
                let first_word: usize = lengths[..site.reduction].iter().sum();
                let (units, unit_rows) =
                    if site.is_by_row { (rows.len(), 1) } else { (strips, TILE) };
                let own = if site.is_by_row { rows.clone() } else { 0..1 };
                // SAFETY: there is a target for each term of these rows, or of any one strip.
                let targets =
                    unsafe { words_at(frame, site.targets, own.start * count..own.end * count) };
                for (unit, term) in
                    (0..units).flat_map(|unit| (0..count).map(move |term| (unit, term)))
                {
                    let (target, place) = match site.is_by_row {
                        true => (targets[unit * count + term], term * units + unit),
                        false => (targets[term], unit * count + term),
                    };
                    // Only a clamped index into an empty array misses.
                    if (target as usize) < lengths[site.reduction] {
                        let block = unit * unit_rows / plan.size;
                        visit(start as usize + place, block * words + first_word + target as usize);
                    }
                }
            }
        };
        // A counting sort by cell.
        let mut offsets = vec![0u32; rows.len().div_ceil(plan.size) * words + 1];
        each(&mut |_, cell| offsets[cell + 1] += 1);
        (1..offsets.len()).for_each(|cell| offsets[cell] += offsets[cell - 1]);
        let (mut entries, mut next) = (vec![0; terms], offsets.clone());
        each(&mut |term, cell| {
            entries[next[cell] as usize] = term as u32;
            next[cell] += 1;
        });
        Ok(ScatterIndex { offsets, entries, sites, terms })
    }
}
