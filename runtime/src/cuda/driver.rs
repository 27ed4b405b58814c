//! Real GPUs, through the CUDA driver. This file has not been run on hardware.
//!
//! A GPU moves between threads, so every method makes its context current first. All work goes on
//! one stream. Copies pass through pinned memory, so that an upload does not wait for the GPU.

use std::ffi::{CString, c_void};

use cudarc::driver::result::stream::StreamKind;
use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};

use super::rate::Attributes;
use super::{Binary, Error, Gpu, THREADS, nvrtc};

/// The size of the pinned buffer. Larger copies go in pieces.
const STAGING_WORDS: usize = 1 << 20;

struct CudaDevice {
    name: String,
    architecture: u32,
    float64_rate: f64,
    /// The major version of CUDA that the driver supports.
    driver: i32,
    device: sys::CUdevice,
    context: sys::CUcontext,
    stream: sys::CUstream,
    staging: *mut u64,
    /// How much of `staging` holds uploads that may still be under way.
    staged: usize,
    allocations: Vec<sys::CUdeviceptr>,
    modules: Vec<sys::CUmodule>,
    kernels: Vec<sys::CUfunction>,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for CudaDevice {}

fn while_(doing: &'static str) -> impl Fn(DriverError) -> Error {
    move |error| {
        let described = error.error_string().map(|text| text.to_string_lossy().into_owned());
        Error::Device { doing, cause: described.unwrap_or_else(|_| format!("{:?}", error.0)) }
    }
}

/// The driver itself honours `CUDA_VISIBLE_DEVICES`.
pub fn open(share: crate::cluster::NodeShare, most: usize) -> Result<Vec<Box<dyn Gpu>>, Error> {
    // SAFETY: this only opens the system's library. Any other call would panic without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoDriver);
    }
    let count = match result::init().and_then(|()| result::device::get_count()) {
        Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => return Err(Error::NoGpu),
        // A stub cannot be asked to describe its error.
        Err(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
            return Err(Error::Device {
                doing: "starting the driver",
                cause: "libcuda.so is the toolkit's stub; take its folder off LD_LIBRARY_PATH"
                    .into(),
            });
        }
        count => count.map_err(while_("starting the driver"))?,
    };
    let mut version = 0;
    // SAFETY: it writes one int.
    unsafe { sys::cuDriverGetVersion(&mut version) }
        .result()
        .map_err(while_("starting the driver"))?;
    let device = |ordinal| {
        let device = CudaDevice::new(ordinal, version / 1000).map_err(while_("being opened"))?;
        Ok(Box::new(device) as Box<dyn Gpu>)
    };
    share.of(count as usize).take(most).map(|ordinal| device(ordinal as i32)).collect()
}

impl CudaDevice {
    fn new(ordinal: i32, driver: i32) -> Result<CudaDevice, DriverError> {
        use CUdevice_attribute::*;
        let device = result::device::get(ordinal)?;
        // SAFETY: the device is one that the driver has just given.
        let attribute = |attribute| unsafe { result::device::get_attribute(device, attribute) };
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let name = result::device::get_name(device)?;
        // SAFETY: as above.
        let context = unsafe { result::primary_ctx::retain(device) }?;
        let attributes = Attributes {
            architecture: (10 * major + minor) as u32,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).ok(),
            kilohertz: attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE).ok(),
            ratio: attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO).ok(),
        };
        let mut gpu = CudaDevice {
            name,
            architecture: attributes.architecture,
            float64_rate: attributes.float64_rate(),
            driver,
            device,
            context,
            stream: std::ptr::null_mut(),
            staging: std::ptr::null_mut(),
            staged: 0,
            allocations: Vec::new(),
            modules: Vec::new(),
            kernels: Vec::new(),
        };
        gpu.enter()?;
        gpu.stream = result::stream::create(StreamKind::NonBlocking)?;
        // SAFETY: the memory is written before it is read.
        gpu.staging = unsafe { result::malloc_host(8 * STAGING_WORDS, 0) }?.cast();
        Ok(gpu)
    }

    fn enter(&self) -> Result<(), DriverError> {
        // SAFETY: the context is retained until `self` is dropped.
        unsafe { result::ctx::set_current(self.context) }
    }

    /// Waits for the stream, after which all of the staging buffer is free.
    fn wait(&mut self) -> Result<(), DriverError> {
        self.staged = 0;
        // SAFETY: the stream is this device's own.
        unsafe { result::stream::synchronize(self.stream) }
    }

    /// Room in the staging buffer that no copy under way is using.
    fn stage(&mut self, words: usize) -> Result<*mut u64, DriverError> {
        if self.staged + words > STAGING_WORDS {
            self.wait()?;
        }
        self.staged += words;
        Ok(self.staging.wrapping_add(self.staged - words))
    }

    fn send(&mut self, to: u64, from: &[u64]) -> Result<(), DriverError> {
        self.enter()?;
        for (piece, to) in from.chunks(STAGING_WORDS).zip((to..).step_by(8 * STAGING_WORDS)) {
            let staged = self.stage(piece.len())?;
            // SAFETY: the room is as long as the piece, and is left alone until the next `wait`.
            unsafe {
                staged.copy_from(piece.as_ptr(), piece.len());
                sys::cuMemcpyHtoDAsync_v2(to, staged.cast(), 8 * piece.len(), self.stream)
                    .result()?;
            }
        }
        Ok(())
    }

    fn fetch(&mut self, from: u64, into: &mut [u64]) -> Result<(), DriverError> {
        self.enter()?;
        for (piece, from) in into.chunks_mut(STAGING_WORDS).zip((from..).step_by(8 * STAGING_WORDS))
        {
            let staged = self.stage(piece.len())?;
            // SAFETY: the room is as long as the piece, and is read only once the copy has ended.
            unsafe {
                sys::cuMemcpyDtoHAsync_v2(staged.cast(), from, 8 * piece.len(), self.stream)
                    .result()?;
                self.wait()?;
                staged.copy_to(piece.as_mut_ptr(), piece.len());
            }
        }
        Ok(())
    }
}

impl Gpu for CudaDevice {
    fn name(&self) -> &str {
        &self.name
    }

    fn float64_rate(&self) -> f64 {
        self.float64_rate
    }

    fn free_bytes(&mut self) -> Result<usize, Error> {
        let memory = self.enter().and_then(|()| result::mem_get_info());
        Ok(memory.map_err(while_("measuring its memory"))?.0)
    }

    fn allocate(&mut self, words: usize) -> Result<u64, Error> {
        let needed = words.max(1).saturating_mul(8);
        // SAFETY: the memory is written before it is read.
        match self.enter().and_then(|()| unsafe { result::malloc_sync(needed) }) {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                Err(Error::Memory { needed, free: self.free_bytes()? })
            }
            address => address
                .inspect(|&address| self.allocations.push(address))
                .map_err(while_("allocating")),
        }
    }

    fn upload(&mut self, to: u64, from: &[u64]) -> Result<(), Error> {
        self.send(to, from).map_err(while_("receiving data"))
    }

    fn download(&mut self, from: u64, into: &mut [u64]) -> Result<(), Error> {
        self.fetch(from, into).map_err(while_("running a kernel"))
    }

    fn can_load(&self, binaries: &[Binary]) -> Result<(), Error> {
        let compiler = match Binary::choose(binaries, self.architecture)? {
            Some(binary) => binary.compiler,
            None => nvrtc::version()?.0,
        };
        // A cubin loads on any driver of its compiler's major version, or a later one.
        let driver = self.driver;
        if driver < compiler { Err(Error::OldDriver { driver, compiler }) } else { Ok(()) }
    }

    fn load(&mut self, source: &str, binaries: &[Binary], kernels: &[String]) -> Result<(), Error> {
        self.can_load(binaries)?;
        let image = match Binary::choose(binaries, self.architecture)? {
            Some(binary) => binary.image(self.architecture).to_vec(),
            None => nvrtc::cached_cubin(source, &format!("sm_{}", self.architecture))?,
        };
        // SAFETY: the image is a whole cubin or PTX text, and the module is kept until `self` is
        // dropped.
        let module =
            self.enter().and_then(|()| unsafe { result::module::load_data(image.as_ptr().cast()) });
        let module = module.map_err(while_("loading the kernels"))?;
        self.modules.push(module);
        let kernels = kernels.iter().map(|name| {
            let name = CString::new(name.as_str()).expect("the compiler names the kernels");
            // SAFETY: the module is loaded.
            unsafe { result::module::get_function(module, name) }
                .map_err(while_("loading the kernels"))
        });
        self.kernels = kernels.collect::<Result<_, _>>()?;
        Ok(())
    }

    unsafe fn launch(
        &mut self,
        kernel: usize,
        blocks: usize,
        mut arguments: u64,
        mut chains: usize,
    ) -> Result<(), Error> {
        let too_large = |_| Error::Device {
            doing: "launching a kernel",
            cause: format!("{blocks} thread blocks are too many"),
        };
        let (grid, block) =
            ((i32::try_from(blocks).map_err(too_large)? as u32, 1, 1), (THREADS as u32, 1, 1));
        let mut pointers: [*mut c_void; 2] =
            [(&raw mut arguments).cast(), (&raw mut chains).cast()];
        // SAFETY: every kernel takes these two words, which the driver copies before it returns.
        let launch = |()| unsafe {
            result::launch_kernel(self.kernels[kernel], grid, block, 0, self.stream, &mut pointers)
        };
        self.enter().and_then(launch).map_err(while_("launching a kernel"))
    }
}

impl Drop for CudaDevice {
    /// Nothing can be done about a failure here, and the process is about to end.
    fn drop(&mut self) {
        let _ = self.enter().and_then(|()| self.wait());
        // SAFETY: each handle is this device's own, is not in use, and is not used again.
        unsafe {
            for &address in &self.allocations {
                let _ = result::free_sync(address);
            }
            for &module in &self.modules {
                let _ = result::module::unload(module);
            }
            if !self.staging.is_null() {
                let _ = result::free_host(self.staging.cast());
            }
            if !self.stream.is_null() {
                let _ = result::stream::destroy(self.stream);
            }
            let _ = result::primary_ctx::release(self.device);
        }
    }
}
