//! Machine code as bytes, which need no relocation, and the same in executable memory.

use cranelift_codegen::FinalizedRelocTarget::ExternalName;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName::User;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::{Final, MachBufferFinalized};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use forge_runtime::execute::{Entry, Program};
use serde::{Deserialize, Serialize, Serializer};

use super::wide::Assembled;

/// A loop is fetched fastest from the start of a cache line.
const LINE: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Function {
    pub bytes: Vec<u8>,
    pub alignment: u32,
}

impl Function {
    /// Appends the wide loops, which are all that it may call by name, and points its calls at them.
    pub fn new(code: &MachBufferFinalized<Final>, loops: &[Assembled]) -> Result<Self, String> {
        let (mut bytes, mut starts) = (code.data().to_vec(), Vec::new());
        for wide in loops {
            bytes.resize((bytes.len() + wide.top).next_multiple_of(LINE) - wide.top, 0);
            starts.push(bytes.len());
            bytes.extend(&wide.bytes);
        }
        for relocation in code.relocs() {
            let (Reloc::X86CallPCRel4, ExternalName(User(callee))) =
                (relocation.kind, &relocation.target)
            else {
                return Err(format!("the code needs linking: {relocation:?}"));
            };
            let at = relocation.offset as usize;
            let distance = (starts[callee.as_u32() as usize] - at) as i64 + relocation.addend;
            bytes[at..at + 4].copy_from_slice(&(distance as i32).to_le_bytes());
        }
        Ok(Function { bytes, alignment: code.alignment.max(LINE as u32) })
    }
}

/// The program names each function by its place.
#[derive(Serialize, Deserialize)]
pub struct Unlinked {
    pub program: Program<usize>,
    pub functions: Vec<Function>,
}

/// A program that can be run. It is stored unlinked.
#[derive(Deserialize)]
#[serde(try_from = "Unlinked")]
pub struct Code {
    program: Program,
    unlinked: Unlinked,
    /// Present until this is dropped.
    memory: Option<JITModule>,
}

// SAFETY: once the code is final, nothing touches the module until it is dropped.
unsafe impl Sync for Code {}

impl TryFrom<Unlinked> for Code {
    type Error = String;

    fn try_from(unlinked: Unlinked) -> Result<Code, String> {
        let describe = |error: cranelift_module::ModuleError| error.to_string();
        let mut memory =
            JITModule::new(JITBuilder::new(default_libcall_names()).map_err(describe)?);
        let (signature, mut ids) = (Signature::new(memory.isa().default_call_conv()), Vec::new());
        for Function { bytes, alignment } in &unlinked.functions {
            // Cranelift's allocator overruns its block for any more than a page.
            if !alignment.is_power_of_two() || *alignment > 4096 {
                return Err(format!("code cannot be aligned to {alignment} bytes"));
            }
            let id = memory.declare_anonymous_function(&signature).map_err(describe)?;
            memory
                .define_function_bytes(id, u64::from(*alignment), bytes, &[])
                .map_err(describe)?;
            ids.push(id);
        }
        memory.finalize_definitions().map_err(describe)?;
        let program = unlinked.program.clone().link(&|place| {
            let start = memory.get_finalized_function(*ids.get(place)?);
            // SAFETY: `Emitter::new` gives every function this signature.
            Some(unsafe { std::mem::transmute::<*const u8, Entry>(start) })
        });
        let program = program.ok_or("a step calls a function that is not there")?;
        Ok(Code { program, unlinked, memory: Some(memory) })
    }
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

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take() {
            // SAFETY: an instance borrows the program, so none outlives this.
            unsafe { memory.free_memory() }
        }
    }
}

#[cfg(test)]
mod tests {
    use forge_runtime::execute::Step;

    use super::*;

    #[test]
    fn stored_code_with_a_wild_alignment_or_call_is_refused() {
        let opens = |alignment, place| {
            let steps = vec![Step::Serial(place)];
            let (frame, scratch, tiles) = Default::default();
            let program = Program { steps, frame, scratch, tiles, solvers: 0 };
            let functions = vec![Function { bytes: vec![0; 4], alignment }];
            Code::try_from(Unlinked { program, functions }).is_ok()
        };
        assert!(opens(64, 0));
        assert!(!opens(0, 0) && !opens(1 << 20, 0) && !opens(64, 1));
    }
}
