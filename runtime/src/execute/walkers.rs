//! The rows of results that a walker model's compiled code gives for a batch of walkers.

crate::named_enum! {
    /// What to find for a batch. Except for the force, the first rows are those of [`row`].
    Quantity {
        /// Up to `row::LOG_PSI`.
        Amplitude = "amplitude",
        /// After `row::ENERGY`, the derivative of log|ψ| in each of the parameters' coordinates.
        Derivatives = "local energy with derivatives",
        /// After `row::ENERGY`, the `IDENTITIES`, then the outputs.
        Observables = "local energy with outputs",
        /// Up to `row::ENERGY`.
        Energy = "local energy",
        /// One number for each of the parameters' coordinates: the derivative of the sum of log|ψ| over
        /// the batch, with weights that follow the walkers' coordinates.
        Force = "force",
    }
}

impl Quantity {
    /// Any run can do with these, and they are all that a GPU finds.
    pub const ESSENTIAL: [Quantity; 3] = [Self::Amplitude, Self::Derivatives, Self::Observables];
}

/// With L for log|ψ| and sums over coordinates, ΔL / 2 + |∇L|², Σ ∂L and Σ (1 + 2 x ∂L). By parts,
/// each has a mean of zero under a |ψ|² that is smooth and vanishes at its edges.
pub const IDENTITIES: usize = 3;

pub mod row {
    /// How many of the model's checks fail.
    pub const FAILURES: usize = 0;
    pub const LOG_PSI: usize = 1;
    pub const ENERGY: usize = 2;
}
