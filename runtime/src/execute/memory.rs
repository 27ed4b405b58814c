//! The words that generated code works in.

use std::alloc::{self, alloc_zeroed, dealloc, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::Slot;

/// Tile kernels want whole cache lines.
const ALIGNMENT: usize = 64;
/// An array of this many words is mapped, so that its pages take no memory until they are written.
const MAPPED: usize = 1 << 17;
const PAGE_WORDS: usize = 512;

/// Whether this process writes only its own rows of arrays, which may then be larger than memory.
static IS_SPARSE: AtomicBool = AtomicBool::new(false);

pub(super) fn expect_sparse_arrays() {
    IS_SPARSE.store(true, Relaxed);
}

/// Zeroes words. Where that matters, it leaves the pages that have never been written that way.
pub(super) fn clear(words: &mut [u64]) {
    if words.len() < MAPPED || !IS_SPARSE.load(Relaxed) {
        return words.fill(0);
    }
    let is_dirty = |page: &&mut [u64]| page.iter().fold(0, |bits, word| bits | word) != 0;
    words.chunks_mut(PAGE_WORDS).filter(is_dirty).for_each(|page| page.fill(0));
}

/// Gives the system back the memory of words that will not be read again, as far as they fill huge
/// pages. Tells how many of them lie before the end of the last such page.
pub(super) fn discard(words: &mut [u64]) -> usize {
    const HUGE_PAGE: usize = 2 << 20;
    let before = words.as_ptr().align_offset(HUGE_PAGE).min(words.len());
    let bytes = size_of_val(&words[before..]) / HUGE_PAGE * HUGE_PAGE;
    if bytes == 0 {
        return 0;
    }
    // SAFETY: the pages lie within `words`, which stay mapped, and at most become zeros.
    unsafe { libc::madvise(words[before..].as_mut_ptr().cast(), bytes, libc::MADV_DONTNEED) };
    before + bytes / size_of::<u64>()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Slots {
    words: usize,
    buffers: Vec<Slot>,
}

impl Slots {
    /// Sets aside some words.
    pub fn take(&mut self, words: usize) -> Slot {
        self.words += words;
        self.words - words
    }

    /// Likewise, from a slot that is a multiple of `alignment`.
    pub fn take_aligned(&mut self, words: usize, alignment: usize) -> Slot {
        self.words = self.words.next_multiple_of(alignment);
        self.take(words)
    }

    /// Sets aside the address and capacity of an array whose size is known only at run time. It
    /// grows when it first must and is then reused, so no evaluation after the first allocates.
    pub fn take_buffer(&mut self) -> Slot {
        let slot = self.take(2);
        self.buffers.push(slot);
        slot
    }
}

/// Zeroed, aligned words, and the buffers that they point to.
pub struct Memory {
    words: *mut u64,
    slots: Slots,
}

// SAFETY: it owns its words, as a `Vec` would.
unsafe impl Send for Memory {}
// SAFETY: no safe method writes through a shared reference.
unsafe impl Sync for Memory {}

fn allocation(words: usize) -> Option<alloc::Layout> {
    alloc::Layout::array::<u64>(words.max(1)).ok()?.align_to(ALIGNMENT).ok()
}

/// Zeroed words, or null if there is no room.
fn acquire(words: usize) -> *mut u64 {
    let Some(size) = allocation(words) else { return null_mut() };
    if words < MAPPED {
        // SAFETY: the size is not zero.
        return unsafe { alloc_zeroed(size) }.cast();
    }
    let reserve = if IS_SPARSE.load(Relaxed) { libc::MAP_NORESERVE } else { 0 };
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | reserve);
    // SAFETY: a new anonymous mapping disturbs nothing.
    match unsafe { libc::mmap(null_mut(), size.size(), access, flags, -1, 0) } {
        libc::MAP_FAILED => null_mut(),
        address => {
            #[cfg(target_os = "linux")]
            if reserve == 0 {
                // SAFETY: this is only advice. Passes stream faster through huge pages.
                unsafe { libc::madvise(address, size.size(), libc::MADV_HUGEPAGE) };
            }
            address.cast()
        }
    }
}

impl Memory {
    pub fn new(slots: &Slots) -> Self {
        let size =
            allocation(slots.words).expect("the slots are as small as the model or its data");
        let words = acquire(slots.words);
        if words.is_null() {
            handle_alloc_error(size);
        }
        Self { words, slots: slots.clone() }
    }

    pub fn address(&self) -> *mut u64 {
        self.words
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> u64 {
        assert!(slot < self.slots.words);
        // SAFETY: in bounds, as just checked.
        unsafe { self.words.add(slot).read() }
    }

    /// Not for the slots of a buffer, which only `grow` sets.
    #[inline]
    pub fn set(&mut self, slot: Slot, word: u64) {
        assert!(slot < self.slots.words);
        // SAFETY: in bounds, as just checked.
        unsafe { self.words.add(slot).write(word) }
    }
}

/// Words that start a cache line, and lie on huge pages if they are many.
pub struct Words(Memory);

impl Words {
    pub fn zeros(words: usize) -> Self {
        Self(Memory::new(&Slots { words, buffers: Vec::new() }))
    }
}

impl Deref for Words {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        // SAFETY: it owns that many words.
        unsafe { std::slice::from_raw_parts(self.0.words, self.0.slots.words) }
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u64] {
        // SAFETY: it owns that many words.
        unsafe { std::slice::from_raw_parts_mut(self.0.words, self.0.slots.words) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: each buffer is null or from `grow`, and the words are from `new`.
        unsafe {
            for &slot in &self.slots.buffers {
                release(self.get(slot) as *mut u64, self.get(slot + 1) as usize);
            }
            release(self.words, self.slots.words);
        }
    }
}

/// # Safety
/// `address` is null, or an allocation of `words` words that is not used again.
unsafe fn release(address: *mut u64, words: usize) {
    if let Some(size) = allocation(words).filter(|_| !address.is_null()) {
        // SAFETY: the caller's promise.
        unsafe {
            match words {
                ..MAPPED => dealloc(address.cast(), size),
                _ => drop(libc::munmap(address.cast(), size.size())),
            }
        }
    }
}

/// Replaces a buffer by one of `words` words. Gives its address, or null if there is no room.
///
/// # Safety
/// `buffer` is a slot from `Slots::take_buffer`, whose contents are no longer needed.
pub unsafe extern "C" fn grow(buffer: &mut [usize; 2], words: usize) -> *mut u64 {
    // SAFETY: the old buffer is null or from here.
    unsafe { release(buffer[0] as *mut u64, buffer[1]) };
    let address = acquire(words);
    *buffer = [address as usize, if address.is_null() { 0 } else { words }];
    address
}
