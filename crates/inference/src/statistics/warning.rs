//! A reason to doubt a run's results, with advice.

use forge_runtime::options;
use serde::Serialize;

pub const MAX_R_HAT: f64 = 1.01;
pub const MIN_ESS_PER_CHAIN: f64 = 100.0;
pub const MIN_E_BFMI: f64 = 0.3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    Stuck,
    Divergences,
    MissedMode,
    Ridge,
    RHat,
    LowEss,
    TreeDepth,
    EBfmi,
    FailedSolves,
    NotFinite,
    Kink,
    Unbound,
    Unsettled,
    Worse,
    StillFalling,
    FewWalkers,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
    #[serde(serialize_with = "with_flags")]
    pub help: String,
}

fn with_flags<S: serde::Serializer>(help: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&options::spell(help, options::flag))
}

impl WarningCode {
    pub(crate) fn warn(self, message: impl Into<String>, help: impl Into<String>) -> Warning {
        Warning { code: self, message: message.into(), help: help.into() }
    }
}
