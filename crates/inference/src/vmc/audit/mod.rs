//! Tests what the local energy takes for granted: that ψ is smooth, that it obeys the Pauli
//! principle, and that the walkers cover it. All are decided from values of log|ψ| alone, on paths
//! through the walkers, so it does not matter how the wavefunction is written.

mod coverage;
mod exchange;
mod poles;
mod probe;
mod smoothness;

pub use coverage::Unvisited;
pub use exchange::{Coordinate, Exchange, Fermions, Group};
use forge_runtime::kernels::Kernels;
use probe::Probe;
use serde::{Deserialize, Serialize};
pub use smoothness::{Break, Crossing};

use super::block::{Block, Sweep};
use super::{BLOCK, Breakdown, Evaluator};

/// The share of the kinetic energy that may go missing from a measurement.
pub const STRICT: f64 = 1e-5;
/// And from a wavefunction that has yet to be optimised, which may then keep away from its flaw.
pub const PROVISIONAL: f64 = 0.05;

/// A wavefunction as an audit needs it.
pub struct Audited<'a> {
    /// On the CPU, with one lane.
    pub evaluator: Box<dyn Evaluator + 'a>,
    /// About how long one amplitude takes, by an estimate that is the same on any machine.
    pub nanoseconds: f64,
    pub fermions: &'a Fermions,
}

/// Why a wavefunction's mean local energy is not its energy. Groups and particles count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flaw {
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
    subject: Audited,
    walkers: &Block,
    sweep: Sweep,
    tolerance: f64,
    kernels: Kernels,
) -> Result<(), Breakdown> {
    let Audited { evaluator, nanoseconds, fermions } = subject;
    let mut probe = Probe::new(evaluator, walkers, sweep, kernels)?;
    smoothness::check(&mut probe, nanoseconds, tolerance)?;
    exchange::check(&mut probe, fermions)?;
    if tolerance < PROVISIONAL { poles::check(&mut probe) } else { Ok(()) }
}

/// `walkers` has the coordinates of each of the run's.
pub fn unvisited(
    subject: Audited,
    walkers: &[&[f64]],
    sweep: Sweep,
    kernels: Kernels,
) -> Result<Option<Unvisited>, Breakdown> {
    let some = &walkers[..walkers.len().min(BLOCK)];
    let block = Block::new(0..some.len(), &some.concat(), 0);
    coverage::search(&mut Probe::new(subject.evaluator, &block, sweep, kernels)?, walkers)
}
