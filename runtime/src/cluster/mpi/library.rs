//! The site's MPI library, opened at run time, under any of the three ABIs in use.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_LAZY};

use crate::cluster::Error;

/// A communicator, datatype or the like: an `int` in MPICH, and a pointer in the other ABIs. On
/// x86-64 and AArch64 either is passed in one word, and an `int` is the first half of a word.
pub type Handle = usize;

/// Names the library's file, or is `off`.
pub const VARIABLE: &str = "FORGE_MPI";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    OpenMpi,
    /// Also Intel MPI, MVAPICH and Cray MPICH.
    Mpich,
    /// Of MPI 5.
    Standard,
}

impl Abi {
    fn files(self) -> &'static [&'static str] {
        match self {
            Abi::OpenMpi => &["libmpi.so.40"],
            Abi::Mpich => &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"],
            Abi::Standard => &["libmpi_abi.so.1"],
        }
    }

    fn of(library: &unix::Library) -> Option<Abi> {
        let is_standard = |address| {
            let (mut major, mut minor) = (0, 0);
            // SAFETY: this is the signature of `MPI_Abi_get_version`, which needs no `MPI_Init`.
            let status = unsafe {
                type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
                std::mem::transmute::<*mut c_void, Version>(address)(&mut major, &mut minor)
            };
            status == 0 && major == 1
        };
        if address(library, "MPI_Abi_get_version").is_some_and(is_standard) {
            Some(Abi::Standard)
        } else if address(library, "ompi_mpi_comm_world").is_some() {
            Some(Abi::OpenMpi)
        } else {
            address(library, "MPIR_Dup_fn").map(|_| Abi::Mpich)
        }
    }
}

pub struct Handles {
    pub world: Handle,
    pub alone: Handle,
    pub byte: Handle,
    pub no_info: Handle,
    pub errors_return: Handle,
}

impl Handles {
    /// By their values in `mpi.h`: MPICH's, the standard's, and Open MPI's symbol.
    fn of(library: &unix::Library, abi: Abi) -> Option<Handles> {
        let handle = |mpich, standard, open_mpi| match abi {
            Abi::Mpich => Some(mpich),
            Abi::Standard => Some(standard),
            Abi::OpenMpi => address(library, open_mpi).map(|address| address as Handle),
        };
        Some(Handles {
            world: handle(0x4400_0000, 0x101, "ompi_mpi_comm_world")?,
            alone: handle(0x4400_0001, 0x102, "ompi_mpi_comm_self")?,
            byte: handle(0x4c00_010d, 0x247, "ompi_mpi_byte")?,
            no_info: handle(0x1c00_0000, 0x130, "ompi_mpi_info_null")?,
            errors_return: handle(0x5400_0001, 0x143, "ompi_mpi_errors_return")?,
        })
    }
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            fn of(library: &unix::Library) -> Option<Functions> {
                // SAFETY: these are the standard's signatures, and the library is never closed.
                unsafe {
                    Some(Functions {
                        $($name: *library.get(concat!("MPI_", stringify!($name))).ok()?,)*
                    })
                }
            }
        }
    };
}

/// Room for an `MPI_Status` of any ABI.
pub type MpiStatus = [u64; 8];

functions! {
    Init_thread(*mut c_void, *mut c_void, c_int, *mut c_int);
    Finalize();
    Abort(Handle, c_int);
    Error_string(c_int, *mut c_char, *mut c_int);
    Comm_set_errhandler(Handle, Handle);
    Comm_rank(Handle, *mut c_int);
    Comm_size(Handle, *mut c_int);
    Comm_split(Handle, c_int, c_int, *mut Handle);
    Comm_split_type(Handle, c_int, c_int, Handle, *mut Handle);
    Comm_free(*mut Handle);
    Comm_spawn(*const c_char, *const *const c_char, c_int, Handle, c_int, Handle, *mut Handle, *mut c_int);
    Comm_get_parent(*mut Handle);
    Comm_disconnect(*mut Handle);
    Intercomm_merge(Handle, c_int, *mut Handle);
    Allgather(*const u8, c_int, Handle, *mut u8, c_int, Handle, Handle);
    Allgatherv(*const u8, c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, Handle);
    Iallgatherv(*const u8, c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, Handle, *mut Handle);
    Igatherv(*const u8, c_int, Handle, *mut u8, *const c_int, *const c_int, Handle, c_int, Handle, *mut Handle);
    Ibcast(*mut u8, c_int, Handle, c_int, Handle, *mut Handle);
    Isend(*const u8, c_int, Handle, c_int, c_int, Handle, *mut Handle);
    Iprobe(c_int, c_int, Handle, *mut c_int, *mut MpiStatus);
    Test(*mut Handle, *mut c_int, *mut MpiStatus);
}

pub struct MpiLibrary {
    pub file: PathBuf,
    pub abi: Abi,
    pub handles: Handles,
    pub functions: Functions,
}

impl MpiLibrary {
    /// Opens the file that `FORGE_MPI` names, or else the first to be found of those ABIs.
    pub fn find(abis: &[Abi]) -> Result<MpiLibrary, Error> {
        if let Some(file) = std::env::var_os(VARIABLE).filter(|file| !file.is_empty()) {
            let unusable = |cause| Error::Unusable { file: file.clone().into(), cause };
            return MpiLibrary::open(Path::new(&file)).map_err(unusable);
        }
        // conda and pip put theirs beside the launcher, where the loader does not look.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let beside = std::env::split_paths(&path).find(|folder| folder.join("mpiexec").exists());
        let folders = [Some(PathBuf::new()), beside.map(|folder| folder.join("../lib"))];
        let names: Vec<&str> = abis.iter().flat_map(|abi| abi.files()).copied().collect();
        let mut files =
            names.iter().flat_map(|name| folders.iter().flatten().map(move |at| at.join(name)));
        let found = files.find_map(|file| MpiLibrary::open(&file).ok());
        found.ok_or_else(|| Error::NoLibrary { tried: names.join(", ") })
    }

    fn open(file: &Path) -> Result<MpiLibrary, String> {
        // SAFETY: the library is the user's choice or the site's. Its plug-ins need its symbols.
        let library = unsafe { unix::Library::open(Some(file), RTLD_LAZY | RTLD_GLOBAL) };
        let library = library.map_err(|error| {
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
        })?;
        let library = std::mem::ManuallyDrop::new(library);
        let opened = Abi::of(&library).and_then(|abi| {
            let (handles, functions) = (Handles::of(&library, abi)?, Functions::of(&library)?);
            Some(MpiLibrary { file: file.into(), abi, handles, functions })
        });
        opened.ok_or("it has none of the ABIs of Open MPI, MPICH and MPI 5".into())
    }

    /// `MPI_THREAD_SERIALIZED`
    pub fn serialized(&self) -> c_int {
        if self.abi == Abi::Standard { 2048 } else { 2 }
    }

    /// `MPI_COMM_TYPE_SHARED`
    pub fn shared_memory(&self) -> c_int {
        match self.abi {
            Abi::OpenMpi => 0,
            Abi::Mpich => 1,
            Abi::Standard => 221,
        }
    }

    /// The library's words for an error code. The last line of MPICH's is the root cause.
    pub fn describe(&self, code: c_int) -> String {
        let (mut text, mut length) = ([0_u8; 1024], 0);
        // SAFETY: no ABI's `MPI_MAX_ERROR_STRING` is above 512.
        unsafe { (self.functions.Error_string)(code, text.as_mut_ptr().cast(), &mut length) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        text.lines().last().unwrap_or_default().trim().into()
    }
}

fn address(library: &unix::Library, name: &str) -> Option<*mut c_void> {
    // SAFETY: only the address is taken.
    unsafe { library.get::<*mut c_void>(name) }.ok().map(unix::Symbol::into_raw)
}
