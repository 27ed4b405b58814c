//! Which processors generated code is for. Its results are the same at every level.

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use forge_runtime::kernels::Isa;
use serde::{Deserialize, Serialize};

use super::wide::Width;

/// A set of processors, by the instructions that all of them have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    /// On x86-64 this is level 2, the first with an instruction for `floor`.
    Portable,
    /// With AVX2.
    V3,
    /// With AVX-512.
    V4,
}

impl Level {
    /// Those of this architecture, the most demanding last.
    pub const ALL: &[Level] = if cfg!(target_arch = "x86_64") {
        &[Level::Portable, Level::V3, Level::V4]
    } else {
        &[Level::Portable]
    };

    /// As `--cpu` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Level::Portable => "portable",
            Level::V3 => "x86-64-v3",
            Level::V4 => "x86-64-v4",
        }
    }

    /// The most demanding one that this processor can run.
    pub fn native() -> Level {
        let runs = |level: &&Level| level.lacking().is_ok_and(|lacking| lacking.is_empty());
        *Level::ALL.iter().rfind(runs).unwrap_or(&Level::Portable)
    }

    /// The one that `FORGE_ISA` holds generated code to, if that is below the processor's.
    pub fn demanded() -> Option<Level> {
        match Isa::detect().ok().filter(|isa| Some(isa) != Isa::supported().last())? {
            Isa::Avx2 => Some(Level::V3),
            _ => Some(Level::Portable),
        }
    }

    /// The features of this level that this processor does not have.
    pub fn lacking(self) -> Result<Vec<&'static str>, String> {
        let [needed, present] =
            [isa(Some(self), false)?, isa(None, false)?].map(|isa| isa.isa_flags());
        let pairs = needed.iter().zip(present);
        let lacking = pairs.filter(|(needed, present)| needed.as_bool() > present.as_bool());
        Ok(lacking.map(|(needed, _)| needed.name.trim_start_matches("has_")).collect())
    }
}

/// Without a level, the code may use all that this processor has.
pub fn isa(level: Option<Level>, verify: bool) -> Result<OwnedTargetIsa, String> {
    // The schedule has placed every value already. Cranelift's optimiser would hoist them across
    // kernel calls, which makes for spills within the hot loops.
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_verifier", if verify { "true" } else { "false" }),
        ("is_pic", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    let mut builder = cranelift_native::builder_with_options(level.is_none())?;
    if let Some(level) = level.filter(|_| cfg!(target_arch = "x86_64")) {
        // Cranelift's presets name AVX2 without AVX, and it then uses neither.
        let features = if level == Level::Portable {
            vec!["x86-64-v2"]
        } else {
            vec![level.name(), "has_avx"]
        };
        for feature in features {
            builder.enable(feature).map_err(|error| error.to_string())?;
        }
    }
    builder.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
}

/// The widest loops that the processor can run, if any.
pub fn width(isa: &OwnedTargetIsa) -> Option<Width> {
    let flags = isa.isa_flags();
    let has = |name| flags.iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
    // Cranelift's level 4 names these two, which imply the foundation.
    let has_avx512 = has("has_avx512dq") && has("has_avx512vl");
    has("has_avx2").then_some(if has_avx512 { Width::Eight } else { Width::Four })
}
