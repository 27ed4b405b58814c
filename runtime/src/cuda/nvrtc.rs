//! Compiles CUDA C++ with NVRTC, which needs no GPU and no driver.

use std::ffi::{CString, c_char};
use std::path::PathBuf;
use std::sync::OnceLock;

use cudarc::nvrtc::{result, sys};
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

/// The major and minor version of NVRTC, which this opens.
pub fn version() -> Result<(i32, i32), Error> {
    static VERSION: OnceLock<Option<(i32, i32)>> = OnceLock::new();
    VERSION.get_or_init(open).ok_or(Error::NoCompiler)
}

fn open() -> Option<(i32, i32)> {
    // Libraries that are open already are found by name, wherever they came from.
    let folder = std::env::var_os("FORGE_NVRTC").and_then(|folder| std::fs::read_dir(folder).ok());
    let paths: Vec<PathBuf> =
        folder.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    for name in ["libnvrtc-builtins.so", "libnvrtc.so"] {
        let is_it = |path: &&PathBuf| {
            path.file_name().is_some_and(|file| file.to_string_lossy().starts_with(name))
        };
        // SAFETY: the user names these as NVRTC. They stay open for good.
        paths.iter().filter(is_it).for_each(|path| std::mem::forget(unsafe { Library::new(path) }));
    }
    let (mut major, mut minor) = (0, 0);
    // SAFETY: cudarc panics on a missing library, so the call waits on the probe.
    let found = unsafe {
        sys::is_culib_present() && sys::nvrtcVersion(&mut major, &mut minor).result().is_ok()
    };
    (found && major >= OLDEST).then_some((major, minor))
}

fn text(characters: Vec<c_char>) -> String {
    String::from_utf8_lossy(bytemuck::cast_slice(&characters)).trim_end_matches('\0').into()
}

/// `architecture` is such as `sm_90`.
pub fn compile(source: &str, architecture: &str) -> Result<Output, Error> {
    version()?;
    let failed = |cause: &dyn std::fmt::Debug| Error::Compile(format!("{cause:?}"));
    let source = CString::new(source).map_err(|cause| failed(&cause))?;
    let program =
        result::create_program(&source, Some(c"forge.cu")).map_err(|cause| failed(&cause))?;
    let target = format!("--gpu-architecture={}", architecture.replace('\0', ""));
    // SAFETY: the program and its source live until it is destroyed below, and the buffer for the
    // cubin has the size that NVRTC asked for.
    unsafe {
        let compiled = result::compile_program(program, &[&OPTIONS[..], &[&target]].concat());
        let log = result::get_program_log(program).map(text).unwrap_or_default();
        let output = compiled.and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut cubin = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result()?;
            Ok(Output { cubin, ptx: text(result::get_ptx(program)?), log: log.clone() })
        });
        let _ = result::destroy_program(program);
        output.map_err(|cause| Error::Compile(format!("{cause:?}\n{log}")))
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
