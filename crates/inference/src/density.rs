//! What a sampler needs of a model.

pub use forge_runtime::execute::Fault;
use serde::{Deserialize, Serialize};

use crate::hierarchy::Multilevel;

/// A model with its data, shared by all chains.
pub trait Density: Sync {
    /// The number of unconstrained coordinates. It may be zero.
    fn dimension(&self) -> usize;

    /// What is recorded with each draw: parameters, then outputs.
    fn variables(&self) -> &[Variable];

    /// Scratch space for evaluating one position at a time.
    fn evaluator(&self) -> Box<dyn Evaluator + '_>;
}

/// Every result depends on the arguments alone, never on earlier calls.
pub trait Evaluator: Send {
    /// The log density, Jacobians included. Where it is not finite the gradient means nothing.
    fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Fault>;

    /// How many positions it would rather be asked about at once.
    fn lanes(&self) -> usize {
        1
    }

    /// Answers each query as `gradient` would.
    fn gradients(&mut self, queries: &mut [Query]) {
        for query in queries {
            let before = self.failed_solves();
            query.answer = self.gradient(query.position, query.gradient);
            query.failed_solves = self.failed_solves() - before;
        }
    }

    /// Fills `row` with every variable in turn, each in row-major order, as the bits of an `f64`
    /// or `i64`. `key` seeds the model's own random draws.
    fn record(&mut self, position: &[f64], key: u64, row: &mut [u64]) -> Result<(), Fault>;

    /// Overwrites the coordinates of the parameters that were given a starting value.
    fn start(&mut self, position: &mut [f64]) -> Result<(), Fault>;

    /// Overwrites the coordinates that it can draw from their priors. `key` seeds the draws.
    fn draw_from_prior(&mut self, _position: &mut [f64], _key: u64) -> Result<(), Fault> {
        Ok(())
    }

    fn multilevel(&mut self) -> &mut dyn Multilevel {
        // It has no size, so nothing is leaked.
        Box::leak(Box::new(()))
    }

    /// How many ODE solves this evaluator has given up on.
    fn failed_solves(&self) -> u64;
}

pub struct Query<'a> {
    pub position: &'a [f64],
    pub gradient: &'a mut [f64],
    pub answer: Result<f64, Fault>,
    /// How many ODE solves were given up on in answering it.
    pub failed_solves: u64,
}

impl<'a> Query<'a> {
    pub fn new(position: &'a [f64], gradient: &'a mut [f64]) -> Self {
        Self { position, gradient, answer: Ok(f64::NAN), failed_solves: 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub is_parameter: bool,
    pub is_int: bool,
    pub axes: Vec<Axis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// The dimension's name, where it has one.
    pub name: Option<String>,
    pub length: usize,
    /// What the data calls each position, where it does not simply number them.
    pub labels: Option<Vec<String>>,
}

impl Variable {
    pub fn elements(&self) -> usize {
        self.axes.iter().map(|axis| axis.length).product()
    }
}
