//! `forge devices`.

use forge_engine::{Error, Job};
use forge_runtime::cuda::{self, nvrtc};

use super::output::print;
use super::text::with_flags;

pub fn devices() -> Result<(), Error> {
    let (cores, isa) = (Job::ALONE.cores(), Job::ALONE.kernels()?.isa().name());
    let mut lines = vec![format!("cpu: {cores} cores, with {isa} kernels")];
    match cuda::open(Job::ALONE.resources.gpus, usize::MAX) {
        Ok(gpus) => {
            for (number, mut gpu) in gpus.into_iter().enumerate() {
                let (free, rate) = (gpu.free_bytes()? >> 20, gpu.float64_rate() / 1e12);
                lines.push(format!(
                    "cuda {number}: {}, with {free} MB free and a peak of {rate:.1} TFLOP/s in float64",
                    gpu.name()
                ));
            }
        }
        Err(error) => lines.push(with_flags(format_args!("cuda: none, since {error}"))),
    }
    lines.push(match nvrtc::version() {
        Ok((major, minor)) => format!("nvrtc: version {major}.{minor}"),
        Err(error) => format!("nvrtc: {error}"),
    });
    print(lines.join("\n"))
}
