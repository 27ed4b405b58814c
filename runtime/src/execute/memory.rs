//! The words that generated code works in.

use std::alloc::{self, alloc_zeroed, dealloc, handle_alloc_error};

use serde::{Deserialize, Serialize};

use super::Slot;

/// Tile kernels want whole cache lines.
const ALIGNMENT: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    words: usize,
    buffers: Vec<Slot>,
}

impl Layout {
    /// Sets aside some words.
    pub fn take(&mut self, words: usize) -> Slot {
        self.words += words;
        self.words - words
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
    layout: Layout,
}

// SAFETY: it owns its words, as a `Vec` would.
unsafe impl Send for Memory {}
// SAFETY: no safe method writes through a shared reference.
unsafe impl Sync for Memory {}

fn allocation(words: usize) -> Option<alloc::Layout> {
    alloc::Layout::array::<u64>(words.max(1)).ok()?.align_to(ALIGNMENT).ok()
}

impl Memory {
    pub fn new(layout: &Layout) -> Self {
        let size = allocation(layout.words).expect("a layout is as small as the model's text");
        // SAFETY: the size is not zero.
        let words = unsafe { alloc_zeroed(size) }.cast::<u64>();
        if words.is_null() {
            handle_alloc_error(size);
        }
        Self { words, layout: layout.clone() }
    }

    pub fn address(&self) -> *mut u64 {
        self.words
    }

    pub fn get(&self, slot: Slot) -> u64 {
        assert!(slot < self.layout.words);
        // SAFETY: in bounds, as just checked.
        unsafe { self.words.add(slot).read() }
    }

    /// Not for the slots of a buffer, which only `grow` sets.
    pub fn set(&mut self, slot: Slot, word: u64) {
        assert!(slot < self.layout.words);
        // SAFETY: in bounds, as just checked.
        unsafe { self.words.add(slot).write(word) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: each buffer is null or from `grow`, and the words are from `new`.
        unsafe {
            for &slot in &self.layout.buffers {
                release(self.get(slot) as *mut u64, self.get(slot + 1) as usize);
            }
            release(self.words, self.layout.words);
        }
    }
}

/// # Safety
/// `address` is null, or an allocation of `words` words that is not used again.
unsafe fn release(address: *mut u64, words: usize) {
    if let Some(size) = allocation(words).filter(|_| !address.is_null()) {
        // SAFETY: the caller's promise.
        unsafe { dealloc(address.cast(), size) }
    }
}

/// Replaces a buffer by one of `words` words. Gives its address, or null if there is no room.
///
/// # Safety
/// `buffer` is a slot from `Layout::take_buffer`, whose contents are no longer needed.
pub unsafe extern "C" fn grow(buffer: &mut [usize; 2], words: usize) -> *mut u64 {
    // SAFETY: the old buffer is null or from here, and no size is zero.
    let address = unsafe {
        release(buffer[0] as *mut u64, buffer[1]);
        allocation(words).map_or(std::ptr::null_mut(), |size| alloc_zeroed(size).cast::<u64>())
    };
    *buffer = [address as usize, if address.is_null() { 0 } else { words }];
    address
}
