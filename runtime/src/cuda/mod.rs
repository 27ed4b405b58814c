//! Runs passes on NVIDIA GPUs. The libraries are opened at run time, so forge works without them.
//!
//! A round of a pass is three launches on one stream, for all of a GPU's chains at once. The pass's
//! own kernel gives each warp a *strip* of 128 rows, and leaves *terms*: sums over the strip, or
//! for a scatter, one value for each row. `gather` adds each block's terms through an index that was
//! sorted at load, so there are no atomics. `fold` adds blocks in the same fixed tree as on the CPU.

mod binary;
mod driver;
mod emulator;
mod group;
mod image;
pub mod nvrtc;
mod rate;
mod shard;

pub use binary::Binary;
pub use emulator::open as open_emulated;
pub use group::GpuGroup;
pub use image::{Array, Image, Kernel, PRELUDE, Role, SCALARS, Site};
pub use rate::A100_RATE;

/// Each thread block is four warps.
pub const THREADS: usize = 128;
const WARP: usize = 32;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("no NVIDIA driver was found (libcuda.so.1)")]
    NoDriver,
    #[error("the NVIDIA driver sees no GPU")]
    NoGpu,
    #[error(
        "NVRTC was not found; install forge's wheel with its extra `[cuda]`, or run `pip install nvidia-cuda-nvrtc` and set FORGE_NVRTC to the folder that holds libnvrtc.so"
    )]
    NoCompiler,
    #[error(
        "the NVIDIA driver supports CUDA {driver}, and the kernels are compiled by NVRTC {compiler}; update the driver, or use an older NVRTC"
    )]
    OldDriver { driver: i32, compiler: i32 },
    #[error(
        "the model was built for {built}, and the GPU is sm_{found}; build it with ⟨cuda-arch sm_{found}⟩"
    )]
    Architecture { built: String, found: u32 },
    #[error("the kernels did not compile: {0}")]
    Compile(String),
    #[error("the GPU has too little memory: another {} MB are needed, and {} MB are free; shard over more GPUs, or use ⟨backend cpu⟩", .needed.div_ceil(1 << 20), .free >> 20)]
    Memory { needed: usize, free: usize },
    #[error("the GPU failed while {doing}: {cause}")]
    Device { doing: &'static str, cause: String },
    #[error(
        "FORGE_CUDA_EMULATOR must be a number of GPUs from 1 to 64, then optionally `x` and the bytes that each has"
    )]
    EmulatorSetting,
}

/// The seam between forge and a GPU. Memory is counted in 64-bit words, and stays allocated until
/// the GPU is dropped. Operations take effect in the order in which they are asked for.
pub trait Gpu: Send {
    fn name(&self) -> &str;

    /// Its peak number of float64 operations in a second.
    fn float64_rate(&self) -> f64;

    fn free_bytes(&mut self) -> Result<usize, Error>;

    /// Gives the address of uninitialised memory.
    fn allocate(&mut self, words: usize) -> Result<u64, Error>;

    fn upload(&mut self, to: u64, from: &[u64]) -> Result<(), Error>;

    /// Waits for all that was asked before.
    fn download(&mut self, from: u64, into: &mut [u64]) -> Result<(), Error>;

    /// Whether `load` has the means: one of these that suits, or if there are none, a compiler.
    fn can_load(&self, binaries: &[Binary]) -> Result<(), Error>;

    /// Loads CUDA C++, or one of its binaries if it has any. `launch` then knows the kernels by
    /// their place in `kernels`.
    fn load(&mut self, source: &str, binaries: &[Binary], kernels: &[String]) -> Result<(), Error>;

    /// # Safety
    /// `arguments` describe memory of this GPU that the kernel may use for that many chains.
    unsafe fn launch(
        &mut self,
        kernel: usize,
        blocks: usize,
        arguments: u64,
        chains: usize,
    ) -> Result<(), Error>;
}

/// What a run on the GPUs that `open` gives records as its back end.
pub fn backend() -> &'static str {
    if std::env::var_os(emulator::VARIABLE).is_some() { "cuda-emulator" } else { "cuda" }
}

/// The first `most` of the GPUs that this process may use; there is at least one.
pub fn open(share: crate::cluster::NodeShare, most: usize) -> Result<Vec<Box<dyn Gpu>>, Error> {
    match std::env::var_os(emulator::VARIABLE) {
        Some(setting) => {
            let mut all = emulator::open(&setting.to_string_lossy(), usize::MAX)?;
            Ok(all.drain(share.of(all.len())).take(most).collect())
        }
        None => driver::open(share, most),
    }
}
