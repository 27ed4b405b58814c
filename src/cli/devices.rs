//! `forge devices`, and choosing between the CPU and the GPUs.

use std::process::ExitCode;

use forge_runtime::cuda::{self, Gpu, nvrtc};

use super::failure::Failure;
use super::flags::{Backend, HardwareArgs};
use super::machine::{allowance, cores, kernels};
use super::output::print;
use super::session::Session;
use crate::mesh::Cost;

pub fn devices() -> Result<ExitCode, Failure> {
    let mut lines =
        vec![format!("cpu: {} cores, with {} kernels", cores(), kernels()?.isa().name())];
    match cuda::open(allowance().gpus, usize::MAX) {
        Ok(gpus) => {
            for (number, mut gpu) in gpus.into_iter().enumerate() {
                let free = gpu.free_bytes()? >> 20;
                lines.push(format!("cuda {number}: {}, with {free} MB free", gpu.name()));
            }
        }
        Err(error) => lines.push(format!("cuda: none, since {error}")),
    }
    lines.push(match nvrtc::version() {
        Ok((major, minor)) => format!("nvrtc: version {major}.{minor}"),
        Err(error) => format!("nvrtc: {error}"),
    });
    print(lines.join("\n"))
}

/// What a run computes on.
pub struct Hardware {
    /// Empty on the CPU.
    pub gpus: Vec<Box<dyn Gpu>>,
    pub devices: usize,
    pub reason: String,
}

impl HardwareArgs {
    /// The GPUs that `--backend cuda` demands. Failing to find them should not wait for the data.
    pub fn demanded_gpus(&self) -> Result<Vec<Box<dyn Gpu>>, Failure> {
        if self.backend != Backend::Cuda {
            return Ok(Vec::new());
        }
        self.open_gpus()
            .map_err(|why| Failure::Message(format!("--backend cuda cannot be used: {why}")))
    }

    pub fn open_gpus(&self) -> Result<Vec<Box<dyn Gpu>>, String> {
        let wanted = self.devices.map(usize::from);
        let gpus = cuda::open(allowance().gpus, wanted.unwrap_or(usize::MAX))
            .map_err(|error| error.to_string())?;
        match wanted {
            Some(wanted) if gpus.len() < wanted => {
                Err(format!("--devices is {wanted}, and only {} can be seen", gpus.len()))
            }
            _ => Ok(gpus),
        }
    }

    pub fn choose(
        &self,
        demanded: Vec<Box<dyn Gpu>>,
        session: &Session,
        (cost, is_ordinary): (&Cost, bool),
        chains: usize,
    ) -> Result<Hardware, Failure> {
        let cpu = |reason: &str| {
            Ok(Hardware { gpus: Vec::new(), devices: self.devices(), reason: reason.into() })
        };
        let gpus = |gpus: Vec<_>, reason: &str| {
            Ok(Hardware { devices: gpus.len(), gpus, reason: reason.into() })
        };
        match self.backend {
            Backend::Cpu => return cpu("--backend is cpu"),
            Backend::Cuda => return gpus(demanded, "--backend is cuda"),
            Backend::Auto => {}
        }
        // Starting the driver takes longer than a small fit, so it is asked only if it could help.
        if !cost.is_faster_on_a_gpu(chains, self.devices().min(cores())) {
            return cpu("the model is too small to gain from a GPU");
        }
        let found = match self.open_gpus() {
            Ok(found) => found,
            Err(why) => return cpu(&why),
        };
        let module = session.compiled.for_gpus(&session.model, is_ordinary)?;
        let binaries = &module.kernels.as_ref().expect("it has kernels").binaries;
        if let Err(why) = found.iter().try_for_each(|gpu| gpu.can_load(binaries)) {
            return cpu(&why.to_string());
        }
        match module.on_host().next() {
            Some(why) => cpu(&format!("a pass over the rows cannot run on a GPU: {why}")),
            None => gpus(found, "the GPUs should be faster"),
        }
    }
}
