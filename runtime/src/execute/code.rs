//! Machine code in executable memory.

use std::error::Error;
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A function, by its offset in its program's code.
pub type Entry = usize;

/// Takes the frame, the device's scratch and tiles, and for a pass the rows `first..last`. Gives 0,
/// or 1 if memory ran out.
type MachineFunction = unsafe extern "C" fn(*mut u64, *mut u64, *mut u64, usize, usize) -> u64;

/// It is position-independent, and is stored as its bytes.
#[derive(Clone)]
pub struct Code(Arc<Mmap>);

impl Code {
    pub fn new(bytes: &[u8]) -> Result<Code, Box<dyn Error>> {
        let mut memory = MmapMut::map_anon(bytes.len())?;
        memory.copy_from_slice(bytes);
        // SAFETY: the range is that of the mapping. ARM's instruction caches do not see writes.
        unsafe { icache_coherence::clear_cache(memory.as_ptr().cast(), memory.len()) }?;
        let memory = memory.make_exec()?;
        icache_coherence::pipeline_flush_mt()?;
        Ok(Code(Arc::new(memory)))
    }

    #[inline]
    pub(super) fn function(&self, entry: Entry) -> Option<MachineFunction> {
        let start = self.0.get(entry..).filter(|rest| !rest.is_empty())?.as_ptr();
        // SAFETY: the pointer is not null, and calling it is unsafe in itself.
        Some(unsafe { std::mem::transmute::<*const u8, MachineFunction>(start) })
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0[..].serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Code::new(&Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::execute::{Fault, Instance, Program, Routine, Slots, Step, ThreadPool};
    use crate::kernels::{Isa, Kernels};

    #[test]
    fn stored_code_with_a_wild_call_is_refused() {
        let code = Code::new(&[0; 4]).unwrap();
        assert!(code.function(0).is_some());
        for entry in [4, 1 << 20] {
            let (frame, mut scratch, tiles): (Slots, Slots, Slots) = Default::default();
            scratch.take(Routine::WORDS);
            let (code, steps) = (code.clone(), vec![Step::Serial(entry)]);
            let stored = Program { code, steps, frame, scratch, tiles, solvers: 0 };
            let program = postcard::from_bytes(&postcard::to_stdvec(&stored).unwrap()).unwrap();
            let mut instance = Instance::new(&program, Kernels::new(Isa::Portable).unwrap());
            // SAFETY: its one step names no code, so none runs.
            assert_eq!(unsafe { instance.run(&mut ThreadPool::serial()) }, Err(Fault::Compiler));
        }
    }
}
