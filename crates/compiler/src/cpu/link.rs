//! Lays functions out in one run of bytes, which then needs no relocation.

use cranelift_codegen::FinalizedRelocTarget::ExternalName;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName::User;
use cranelift_codegen::{Final, MachBufferFinalized};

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
