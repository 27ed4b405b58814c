//! Kernels that were compiled ahead of time, and which of them a GPU can run.

use serde::{Deserialize, Serialize};

use super::{Error, nvrtc};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binary {
    /// 90 for `sm_90`.
    pub architecture: u32,
    /// The major version of the NVRTC that made it.
    pub compiler: i32,
    pub cubin: Vec<u8>,
    /// Ends in a zero byte.
    pub ptx: Vec<u8>,
}

impl Binary {
    pub fn compile(source: &str, architecture: u32) -> Result<Binary, Error> {
        let nvrtc::Output { cubin, ptx, .. } =
            nvrtc::compile(source, &format!("sm_{architecture}"))?;
        let ptx = [ptx.as_bytes(), &[0]].concat();
        Ok(Binary { architecture, compiler: nvrtc::version()?.0, cubin, ptx })
    }

    /// The newest that is no newer than the GPU. `None` if there are none to choose from.
    pub(super) fn choose(binaries: &[Binary], found: u32) -> Result<Option<&Binary>, Error> {
        let usable = binaries.iter().filter(|binary| binary.architecture <= found);
        match usable.max_by_key(|binary| binary.architecture) {
            None if !binaries.is_empty() => {
                let names = binaries.iter().map(|binary| format!("sm_{}", binary.architecture));
                Err(Error::Architecture { built: names.collect::<Vec<_>>().join(", "), found })
            }
            chosen => Ok(chosen),
        }
    }

    /// A cubin runs on later GPUs of its own generation. For those after, the driver translates PTX.
    pub(super) fn image(&self, gpu: u32) -> &[u8] {
        if gpu / 10 == self.architecture / 10 { &self.cubin } else { &self.ptx }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_gets_the_nearest_cubin_of_its_generation_or_else_ptx() {
        let binaries = [80, 86, 90].map(|architecture| Binary {
            architecture,
            compiler: 13,
            cubin: format!("cubin {architecture}").into(),
            ptx: format!("ptx {architecture}").into(),
        });
        let image = |gpu| Binary::choose(&binaries, gpu).map(|binary| binary.unwrap().image(gpu));
        for (gpu, expected) in
            [(80, "cubin 80"), (89, "cubin 86"), (90, "cubin 90"), (120, "ptx 90")]
        {
            assert_eq!(image(gpu).unwrap(), expected.as_bytes());
        }
        assert!(image(75).unwrap_err().to_string().contains("sm_80, sm_86, sm_90"));
    }
}
