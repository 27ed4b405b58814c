//! Which instruction set the kernels use.

crate::named_enum! {
    /// An instruction set, the slowest first. All but `Portable` fuse multiplications with
    /// additions, and their [`Kernels`](super::Kernels) give the same bits.
    Isa {
        Portable = "portable",
        Neon = "neon",
        Avx2 = "avx2",
        Avx512 = "avx512",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IsaError {
    #[error("FORGE_ISA is {0:?}, but must be portable, avx2, avx512 or neon")]
    Unknown(String),
    #[error("this processor cannot run the {} kernels; unset FORGE_ISA to use the best it can", .0.name())]
    Unsupported(Isa),
}

impl Isa {
    /// The one that `FORGE_ISA` names, or else the best that this processor supports.
    pub fn detect() -> Result<Self, IsaError> {
        Self::choose(&std::env::var_os("FORGE_ISA").unwrap_or_default().to_string_lossy())
    }

    fn choose(request: &str) -> Result<Self, IsaError> {
        if request.is_empty() {
            return Ok(Self::supported().pop().unwrap_or(Self::Portable));
        }
        match Self::ALL.into_iter().find(|isa| isa.name() == request) {
            Some(isa) if isa.is_supported() => Ok(isa),
            Some(isa) => Err(IsaError::Unsupported(isa)),
            None => Err(IsaError::Unknown(request.to_owned())),
        }
    }

    /// Those that this processor supports, the best last.
    pub fn supported() -> Vec<Self> {
        Self::ALL.into_iter().filter(|isa| isa.is_supported()).collect()
    }

    pub(super) fn is_supported(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => Self::Avx2.is_supported() && is_x86_feature_detected!("avx512f"),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::Kernels;

    #[test]
    fn only_supported_instruction_sets_can_be_had() {
        let supported = Isa::supported();
        assert_eq!(Isa::choose("").ok().as_ref(), supported.last());
        for isa in Isa::ALL {
            let expected =
                if supported.contains(&isa) { Ok(isa) } else { Err(IsaError::Unsupported(isa)) };
            assert_eq!(Isa::choose(isa.name()), expected);
            assert_eq!(Kernels::new(isa).map(Kernels::isa), expected);
        }
        assert_eq!(Isa::choose("sse9"), Err(IsaError::Unknown("sse9".into())));
    }
}
