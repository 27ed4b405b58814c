//! Machine code as bytes, which need no relocation, and the same in executable memory.

use cranelift_codegen::FinalizedRelocTarget::ExternalName;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName::User;
use cranelift_codegen::{Final, MachBufferFinalized};
use forge_runtime::execute::{Entry, Program};
use memmap2::{Mmap, MmapMut};
use serde::{Deserialize, Serialize, Serializer};

use super::wide::Assembled;

/// A loop is fetched fastest from the start of a cache line.
const LINE: usize = 64;

/// Appends a function to `bytes`, and gives its offset. It is followed by its wide loops, which are
/// all that it may call by name.
pub fn append(
    bytes: &mut Vec<u8>,
    function: &MachBufferFinalized<Final>,
    loops: &[Assembled],
) -> Result<usize, String> {
    let start = bytes.len().next_multiple_of(LINE.max(function.alignment as usize));
    bytes.resize(start, 0);
    bytes.extend(function.data());
    let mut callees = Vec::new();
    for wide in loops {
        bytes.resize((bytes.len() + wide.top).next_multiple_of(LINE) - wide.top, 0);
        callees.push(bytes.len());
        bytes.extend(&wide.bytes);
    }
    for relocation in function.relocs() {
        let (Reloc::X86CallPCRel4, ExternalName(User(callee))) =
            (relocation.kind, &relocation.target)
        else {
            return Err(format!("the code needs linking: {relocation:?}"));
        };
        let at = start + relocation.offset as usize;
        let distance = (callees[callee.as_u32() as usize] - at) as i64 + relocation.addend;
        bytes[at..at + 4].copy_from_slice(&(distance as i32).to_le_bytes());
    }
    Ok(start)
}

/// The program names each function by its offset in the bytes.
#[derive(Serialize, Deserialize)]
pub struct Unlinked {
    pub program: Program<usize>,
    pub bytes: Vec<u8>,
}

/// A program that can be run. It is stored unlinked.
#[derive(Deserialize)]
#[serde(try_from = "Unlinked")]
pub struct Code {
    program: Program,
    unlinked: Unlinked,
    /// What `program` points into. An instance borrows the program, so none outlives this.
    _memory: Mmap,
}

impl TryFrom<Unlinked> for Code {
    type Error = String;

    fn try_from(unlinked: Unlinked) -> Result<Code, String> {
        let memory = executable_copy(&unlinked.bytes)
            .map_err(|error| format!("there is no executable memory: {error}"))?;
        let program = unlinked.program.clone().link(&|offset| {
            let start = memory.get(offset..).filter(|rest| !rest.is_empty())?.as_ptr();
            // SAFETY: `Emitter::new` gives every function this signature.
            Some(unsafe { std::mem::transmute::<*const u8, Entry>(start) })
        });
        let program = program.ok_or("a step calls a function that is not there")?;
        Ok(Code { program, unlinked, _memory: memory })
    }
}

/// ARM does not keep its instruction caches coherent with writes, so they are flushed.
fn executable_copy(bytes: &[u8]) -> Result<Mmap, Box<dyn std::error::Error>> {
    let mut memory = MmapMut::map_anon(bytes.len())?;
    memory.copy_from_slice(bytes);
    // SAFETY: the range is that of the mapping.
    unsafe { icache_coherence::clear_cache(memory.as_ptr().cast(), memory.len()) }?;
    let memory = memory.make_exec()?;
    icache_coherence::pipeline_flush_mt()?;
    Ok(memory)
}

impl std::ops::Deref for Code {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.unlinked.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use forge_runtime::execute::Step;

    use super::*;

    #[test]
    fn stored_code_with_a_wild_call_is_refused() {
        let opens = |offset| {
            let steps = vec![Step::Serial(offset)];
            let (frame, scratch, tiles) = Default::default();
            let program = Program { steps, frame, scratch, tiles, solvers: 0 };
            Code::try_from(Unlinked { program, bytes: vec![0; 4] }).is_ok()
        };
        assert!(opens(0));
        assert!(!opens(4) && !opens(1 << 20));
    }
}
