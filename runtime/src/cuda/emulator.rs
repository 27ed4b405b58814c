//! Stands in for GPUs in tests, by running the very same kernels on the host.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use libloading::Library;

use super::{Binary, Error, Gpu, THREADS};
use crate::temporary::Scratch;

pub const VARIABLE: &str = "FORGE_CUDA_EMULATOR";
const HEADER: &str = include_str!("emulator.hpp");
/// The emulator runs the source, but refuses the binaries that a GPU of this architecture would.
const ARCHITECTURE: u32 = 90;
/// New memory holds this NaN, so that reading it too early shows.
const POISON: u64 = 0x7ff8_dead_dead_dead;

type KernelFunction = unsafe extern "C" fn(*const c_void, i64);
type Emulate = unsafe extern "C" fn(KernelFunction, u32, u32, *const c_void, i64, bool);

struct SharedObject {
    emulate: Emulate,
    kernels: Vec<KernelFunction>,
    _library: Library,
}

struct Emulator {
    name: String,
    free_bytes: usize,
    /// By address. Kernels write to these, so they are reached only through their raw pointers.
    allocations: BTreeMap<u64, Vec<u64>>,
    /// The emulated GPUs of one process all load the same source.
    compiled: Arc<OnceLock<Result<SharedObject, Error>>>,
    launches: u64,
}

/// `setting` is a count, or `COUNTxBYTES`.
pub fn open(setting: &str, most: usize) -> Result<Vec<Box<dyn Gpu>>, Error> {
    let (count, bytes) = setting.split_once('x').unwrap_or((setting, "4294967296"));
    let (Ok(count @ 1..=64), Ok(free_bytes)) = (count.parse::<usize>(), bytes.parse()) else {
        return Err(Error::EmulatorSetting);
    };
    let compiled = Arc::default();
    let gpu = |number| -> Box<dyn Gpu> {
        let (name, compiled) = (format!("emulated GPU {number}"), Arc::clone(&compiled));
        Box::new(Emulator {
            name,
            free_bytes,
            allocations: BTreeMap::new(),
            compiled,
            launches: number as u64,
        })
    };
    Ok((0..count.min(most)).map(gpu).collect())
}

fn compile(source: &str, names: &[String]) -> Result<SharedObject, Box<dyn std::error::Error>> {
    let folder = Scratch::folder_in(&std::env::temp_dir())?;
    let (text, object) = (folder.path().join("kernels.cpp"), folder.path().join("kernels.so"));
    std::fs::write(&text, [HEADER, source].concat())?;
    // Fortified `longjmp` refuses to change stacks.
    let flags = "-std=c++17 -O1 -shared -fPIC -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE -fcf-protection=none -o";
    let flags =
        flags.split(' ').filter(|flag| cfg!(target_arch = "x86_64") || !flag.starts_with("-fcf"));
    let output = Command::new("c++").args(flags).arg(&object).arg(&text).output();
    let output = output.map_err(|cause| format!("the emulator cannot run `c++`: {cause}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    // SAFETY: the library is the one just built, whose symbols have these types.
    unsafe {
        let library = Library::new(&object)?;
        let kernels = names
            .iter()
            .map(|name| library.get::<KernelFunction>(name.as_str()).map(|kernel| *kernel));
        Ok(SharedObject {
            kernels: kernels.collect::<Result<_, _>>()?,
            emulate: *library.get("emulate")?,
            _library: library,
        })
    }
}

impl Emulator {
    /// A run of words that lies within one allocation.
    fn checked(&self, address: u64, words: usize) -> *mut u64 {
        let (start, allocation) =
            self.allocations.range(..=address).next_back().expect("an address in no allocation");
        assert!(
            (address - start) as usize / 8 + words <= allocation.len(),
            "a copy runs past its allocation"
        );
        address as *mut u64
    }
}

impl Gpu for Emulator {
    fn name(&self) -> &str {
        &self.name
    }

    fn float64_rate(&self) -> f64 {
        super::A100_RATE
    }

    fn free_bytes(&mut self) -> Result<usize, Error> {
        Ok(self.free_bytes)
    }

    fn allocate(&mut self, words: usize) -> Result<u64, Error> {
        let (needed, free) = (words.saturating_mul(8), self.free_bytes);
        self.free_bytes = free.checked_sub(needed).ok_or(Error::Memory { needed, free })?;
        let mut allocation = vec![POISON; words.max(1)];
        let address = allocation.as_mut_ptr() as u64;
        self.allocations.insert(address, allocation);
        Ok(address)
    }

    fn upload(&mut self, to: u64, from: &[u64]) -> Result<(), Error> {
        // SAFETY: in bounds, as checked.
        unsafe { self.checked(to, from.len()).copy_from(from.as_ptr(), from.len()) };
        Ok(())
    }

    fn download(&mut self, from: u64, into: &mut [u64]) -> Result<(), Error> {
        // SAFETY: in bounds, as checked.
        unsafe { self.checked(from, into.len()).copy_to(into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    fn can_load(&self, binaries: &[Binary]) -> Result<(), Error> {
        Binary::choose(binaries, ARCHITECTURE).map(drop)
    }

    fn load(&mut self, source: &str, binaries: &[Binary], kernels: &[String]) -> Result<(), Error> {
        self.can_load(binaries)?;
        let compile =
            || compile(source, kernels).map_err(|error| Error::Compile(error.to_string()));
        self.compiled.get_or_init(compile).as_ref().map(drop).map_err(Error::clone)
    }

    unsafe fn launch(
        &mut self,
        kernel: usize,
        blocks: usize,
        arguments: u64,
        chains: usize,
    ) -> Result<(), Error> {
        let Some(Ok(SharedObject { emulate, kernels, .. })) = self.compiled.get() else {
            unreachable!("it has been loaded")
        };
        assert!((1..1 << 31).contains(&blocks), "a GPU would refuse a grid of {blocks} blocks");
        self.launches += 1;
        let (arguments, backward) =
            (self.checked(arguments, 1).cast(), self.launches.is_multiple_of(2));
        // SAFETY: the caller's promise.
        unsafe {
            emulate(
                kernels[kernel],
                blocks as u32,
                THREADS as u32,
                arguments,
                chains as i64,
                backward,
            )
        };
        Ok(())
    }
}
