//! Tests what the local energy takes for granted: that ψ is smooth, that it obeys the Pauli
//! principle, and that the walkers cover it. All are decided from values of log|ψ| alone, on paths
//! through the walkers, so it does not matter how the wavefunction is written.

mod coverage;
mod exchange;
mod poles;
mod probe;
mod smoothness;

pub use coverage::UnvisitedMode;
pub use exchange::{Coordinate, Exchange, Fermions, ParticleGroup};
use forge_runtime::kernels::Kernels;
use probe::PsiProbe;
use serde::{Deserialize, Serialize};
pub use smoothness::{Crossing, Singularity};

use super::block::{Sweep, WalkerBlock};
use super::{BLOCK, Result, WalkerEvaluator};

/// The share of the kinetic energy that may go missing from a measurement.
pub const STRICT: f64 = 1e-5;
/// And from a wavefunction that has yet to be optimised, which may then keep away from its defect.
pub const PROVISIONAL: f64 = 0.05;

/// A wavefunction as an audit needs it.
pub struct AuditTarget<'a> {
    /// On the CPU, with one lane.
    pub evaluator: Box<dyn WalkerEvaluator + 'a>,
    /// About how long one amplitude takes, by an estimate that is the same on any machine.
    pub nanoseconds: f64,
    pub fermions: &'a Fermions,
}

/// Why a wavefunction's mean local energy is not its energy. Groups and particles count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Defect {
    NotSmooth(Crossing),
    /// ψ grows without limit toward a point, as 1 / r does.
    Pole,
    /// Two particles of a declared group do not exchange as fermions do.
    NotAntisymmetric {
        group: usize,
        pair: [usize; 2],
        found: Exchange,
    },
    /// No two of these three electrons do, so they would need three spins.
    ThirdSpin {
        array: usize,
        electrons: [usize; 3],
    },
}

/// Works on a copy of `walkers`, and moves it as `sweep` says.
pub fn audit(
    target: AuditTarget,
    walkers: &WalkerBlock,
    sweep: Sweep,
    tolerance: f64,
    kernels: Kernels,
) -> Result<()> {
    let AuditTarget { evaluator, nanoseconds, fermions } = target;
    let mut probe = PsiProbe::new(evaluator, walkers, sweep, kernels)?;
    smoothness::check(&mut probe, nanoseconds, tolerance)?;
    exchange::check(&mut probe, fermions)?;
    if tolerance < PROVISIONAL { poles::check(&mut probe) } else { Ok(()) }
}

/// `walkers` has the coordinates of each of the run's.
pub fn unvisited(
    target: AuditTarget,
    walkers: &[&[f64]],
    sweep: Sweep,
    kernels: Kernels,
) -> Result<Option<UnvisitedMode>> {
    let some = &walkers[..walkers.len().min(BLOCK)];
    let block = WalkerBlock::new(0..some.len(), &some.concat(), 0);
    coverage::search(&mut PsiProbe::new(target.evaluator, &block, sweep, kernels)?, walkers)
}
