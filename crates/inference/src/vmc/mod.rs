//! Variational Monte Carlo: walkers sample |ψ|², and the parameters move to lower the energy.
//!
//! Walkers are stored in blocks of one tile, and each device owns a range of blocks. Each walker
//! has its own random streams, and sums over blocks use the fixed reduction tree, so results are
//! the same bits on any layout.

pub mod audit;
mod block;
mod ensemble;
mod estimate;
mod force;
mod mixing;
mod optimiser;
mod reconfiguration;
mod settings;
mod solver;
mod steps;

pub use ensemble::{Ensemble, WalkerPlacement};
pub use estimate::{Average, Energy, VmcSummary};
pub use forge_runtime::execute::walkers::{IDENTITIES, Quantity, row};
use forge_runtime::kernels::TILE;
use serde::{Deserialize, Serialize};
pub use settings::{OptimiserKind, SavedWalkers, VmcSettings};
pub use solver::{Vmc, VmcFailure};
pub use steps::{TraceRow, VmcPhase, VmcState};

use crate::density::{Fault, Variable};

type Result<T, E = WalkerFailure> = std::result::Result<T, E>;

/// The walkers in a block.
pub const BLOCK: usize = TILE;

/// A walker model with its data.
pub trait Wavefunction: Sync {
    /// How many numbers one walker is.
    fn coordinates(&self) -> usize;

    /// How many free coordinates the parameters have. It may be zero.
    fn dimension(&self) -> usize;

    /// The parameters, then the outputs.
    fn variables(&self) -> &[Variable];

    /// The parameters' first free coordinates. Those that the model could not give are not finite.
    fn first_parameters(&self, seed: u64) -> Result<Vec<f64>, Fault>;

    /// Where a walker starts, for each key in turn.
    fn first_walkers(&self, keys: &[u64]) -> Result<Vec<f64>, Fault>;

    /// Each parameter's own values in turn, in row-major order.
    fn declared(&self, parameters: &[f64]) -> Result<Vec<f64>, Fault>;

    /// Whether its evaluators take one block at a time, and can find any `Quantity`.
    fn is_on_cpu(&self) -> bool;

    /// For a device that holds this many blocks.
    fn evaluator(&self, blocks: usize) -> Result<Box<dyn WalkerEvaluator + '_>, Fault>;

    fn audit_target(&self) -> Result<audit::AuditTarget<'_>, Fault>;
}

/// A walker's results depend on the parameters and on that walker alone.
pub trait WalkerEvaluator: Send {
    /// The most blocks that it takes at once.
    fn lanes(&self) -> usize;

    /// A block has a row of `BLOCK` numbers for each coordinate. Each row of the result has `BLOCK`
    /// numbers for each lane.
    fn evaluate(
        &mut self,
        quantity: Quantity,
        parameters: &[f64],
        blocks: &mut dyn Iterator<Item = &[f64]>,
    ) -> Result<&[f64], Fault>;
}

/// How many running totals each walker keeps: of its steps, its local energy, the `IDENTITIES`
/// (quantities whose mean must be zero, which the warnings test), and the outputs.
pub fn totals_of(variables: &[Variable]) -> usize {
    let outputs = variables.iter().filter(|variable| !variable.is_parameter);
    2 + IDENTITIES + outputs.map(Variable::elements).sum::<usize>()
}

/// Why walkers cannot go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub struct WalkerFailure {
    pub cause: FailureCause,
    /// The parameters' coordinates, then those of a walker that shows it, if there is one.
    pub position: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum FailureCause {
    #[error("{0}")]
    Fault(Fault),
    #[error("a parameter has no valid starting value")]
    NoParameters,
    #[error("for most walkers, the wavefunction, its derivatives or the potential is not finite")]
    Undefined,
    #[error("the wavefunction is not smooth, or not antisymmetric")]
    Defect(audit::Defect),
}

impl WalkerFailure {
    /// Whether it would happen again on any machine.
    pub fn is_due_to_model(&self) -> bool {
        !matches!(self.cause, FailureCause::Fault(fault) if fault != Fault::Check)
    }
}

impl From<Fault> for WalkerFailure {
    fn from(fault: Fault) -> WalkerFailure {
        WalkerFailure { cause: FailureCause::Fault(fault), position: Vec::new() }
    }
}
