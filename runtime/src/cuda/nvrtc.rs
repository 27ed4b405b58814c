//! Compiles CUDA C++ with NVRTC, which needs no GPU and no driver.

use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cudarc::nvrtc::sys::{nvrtcProgram, nvrtcResult};
use libloading::Library;

use super::Error;

/// Without fused multiply-add, the arithmetic is the same on every architecture.
const OPTIONS: [&str; 3] = ["--std=c++17", "--fmad=false", "--ptxas-options=-v"];
/// The first with `nvrtcGetCUBIN` and C++17 that is also a whole major version.
const OLDEST: i32 = 12;

pub struct Output {
    pub cubin: Vec<u8>,
    pub ptx: String,
    /// Includes each kernel's registers and spills.
    pub log: String,
}

/// Calls a function of NVRTC, given each argument with its C type. cudarc's own calls cannot be
/// pointed at a file: they take the system's `libnvrtc.so` before the one in `FORGE_NVRTC`.
macro_rules! call {
    ($library:expr, $name:expr, $($argument:expr => $kind:ty),*) => {
        match $library.get::<unsafe extern "C" fn($($kind),*) -> nvrtcResult>($name) {
            Ok(function) => match function($($argument),*) {
                nvrtcResult::NVRTC_SUCCESS => Ok(()),
                cause => Err(format!("{cause:?}")),
            },
            Err(cause) => Err(cause.to_string()),
        }
    };
}

struct Nvrtc {
    library: Library,
    version: (i32, i32),
}

/// The major and minor version of NVRTC, which this opens.
pub fn version() -> Result<(i32, i32), Error> {
    Ok(nvrtc()?.version)
}

fn nvrtc() -> Result<&'static Nvrtc, Error> {
    static NVRTC: OnceLock<Option<Nvrtc>> = OnceLock::new();
    NVRTC.get_or_init(open).as_ref().ok_or(Error::NoCompiler)
}

static PACKAGES: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Names the folders in which Python's packages are, for a process that Python runs.
pub fn search_packages(folders: Vec<PathBuf>) {
    PACKAGES.get_or_init(|| folders);
}

fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    named.map(|entry| entry.path()).collect()
}

/// Those of the environment in whose `bin` this executable is, as `pip` puts it.
fn packages_beside_executable() -> Option<Vec<PathBuf>> {
    let libraries = std::env::current_exe().ok()?.parent()?.parent()?.join("lib");
    Some(entries(&libraries, "python3").iter().map(|one| one.join("site-packages")).collect())
}

/// `FORGE_NVRTC`, or else where NVIDIA's wheels for CUDA 12 or 13 have put it. Whoever has both
/// has the older for the sake of an older driver, and any driver takes its kernels.
fn folder() -> Option<PathBuf> {
    std::env::var_os("FORGE_NVRTC").map(PathBuf::from).or_else(|| {
        let packages = PACKAGES.get().cloned().or_else(packages_beside_executable)?;
        let within = ["nvidia/cuda_nvrtc/lib", "nvidia/cu13/lib"];
        let mut folders = packages.iter().flat_map(|folder| within.map(|one| folder.join(one)));
        folders.find(|folder| !entries(folder, "libnvrtc.so").is_empty())
    })
}

fn open() -> Option<Nvrtc> {
    let folder = folder();
    let in_folder = |start| folder.as_ref().map_or_else(Vec::new, |folder| entries(folder, start));
    // NVRTC opens its builtins by name, which finds a library that is open already.
    for path in in_folder("libnvrtc-builtins.so") {
        // SAFETY: the user has installed this as part of NVRTC. It stays open for good.
        std::mem::forget(unsafe { Library::new(path) });
    }
    let installed = ["libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12"].map(PathBuf::from);
    in_folder("libnvrtc.so").iter().chain(&installed).find_map(|path| {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the library is NVRTC, and the call writes two ints.
        let library = unsafe {
            let library = Library::new(path).ok()?;
            call!(library, "nvrtcVersion", &mut major => *mut i32, &mut minor => *mut i32).ok()?;
            library
        };
        (major >= OLDEST).then_some(Nvrtc { library, version: (major, minor) })
    })
}

/// # Safety
/// `program` is alive, and `getter` is one of NVRTC's that has a partner ending in `Size`.
unsafe fn fetch(library: &Library, program: nvrtcProgram, getter: &str) -> Result<Vec<u8>, String> {
    let mut size = 0;
    // SAFETY: the caller's promise; the buffer has the size that NVRTC asked for.
    unsafe {
        call!(library, format!("{getter}Size"), program => nvrtcProgram, &mut size => *mut usize)?;
        let mut bytes = vec![0u8; size];
        call!(library, getter, program => nvrtcProgram, bytes.as_mut_ptr() => *mut u8)?;
        Ok(bytes)
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').into()
}

/// `architecture` is such as `sm_90`.
pub fn compile(source: &str, architecture: &str) -> Result<Output, Error> {
    let library = &nvrtc()?.library;
    let c_string =
        |text: &str| CString::new(text).map_err(|cause| Error::Compile(cause.to_string()));
    let (source, target) = (c_string(source)?, format!("--gpu-architecture={architecture}"));
    let options = OPTIONS.into_iter().chain([target.as_str()]).map(c_string);
    let options = options.collect::<Result<Vec<CString>, Error>>()?;
    let pointers: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
    let mut program: nvrtcProgram = std::ptr::null_mut();
    // SAFETY: the types are those of nvrtc.h, and the strings outlive the program.
    unsafe {
        call!(library, "nvrtcCreateProgram",
            &mut program => *mut nvrtcProgram,
            source.as_ptr() => *const c_char,
            c"forge.cu".as_ptr() => *const c_char,
            0 => i32,
            std::ptr::null() => *const *const c_char,
            std::ptr::null() => *const *const c_char
        )
        .map_err(Error::Compile)?;
        let compiled = call!(library, "nvrtcCompileProgram",
            program => nvrtcProgram,
            pointers.len() as i32 => i32,
            pointers.as_ptr() => *const *const c_char
        );
        let log = fetch(library, program, "nvrtcGetProgramLog").map(text).unwrap_or_default();
        let output = compiled.and_then(|()| {
            let cubin = fetch(library, program, "nvrtcGetCUBIN")?;
            let ptx = text(fetch(library, program, "nvrtcGetPTX")?);
            Ok(Output { cubin, ptx, log: log.clone() })
        });
        let _ = call!(library, "nvrtcDestroyProgram", &mut program => *mut nvrtcProgram);
        output.map_err(|cause| Error::Compile(format!("{cause}\n{log}")))
    }
}

/// The cubin alone, kept on disk between runs. A cache that cannot be used is no error.
pub fn cached_cubin(source: &str, architecture: &str) -> Result<Vec<u8>, Error> {
    let key =
        blake3::hash(format!("{:?} {OPTIONS:?} {architecture} {source}", version()?).as_bytes());
    let home = || Some(std::env::home_dir()?.join(".cache"));
    let folder = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(home)
        .map(|cache| cache.join("forge"));
    let path = folder.as_ref().map(|folder| folder.join(format!("{key}.cubin")));
    // Each file ends in its own hash, so one that is torn or damaged never reaches the driver.
    let stored = path.as_ref().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    if let Some((cubin, hash)) = stored.split_last_chunk::<32>()
        && blake3::hash(cubin) == *hash
    {
        return Ok(cubin.to_vec());
    }
    let cubin = compile(source, architecture)?.cubin;
    if let (Some(folder), Some(path)) = (folder, path) {
        let contents = [&cubin[..], blake3::hash(&cubin).as_bytes()].concat();
        let _ = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(path, contents));
    }
    Ok(cubin)
}
