//! The summary of a whole run, and its form in `summary.json`.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::{Estimates, Warning};
use crate::density::Axis;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    #[serde(serialize_with = "by_name")]
    pub variables: Vec<VariableSummary>,
    /// Of each parameter that the run did not keep, the elements with the worst figures.
    #[serde(serialize_with = "by_name", skip_serializing_if = "Vec::is_empty")]
    pub unkept: Vec<VariableSummary>,
    /// The parameters that have no figures, since the folder has no record of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<String>,
    #[serde(flatten)]
    pub totals: Totals,
    /// Warm-up included, like `sampling_seconds`.
    pub gradients: u64,
    pub sampling_seconds: f64,
    pub finished: bool,
    pub draws_per_chain: usize,
    /// The chains that the estimates rest on.
    pub chains: Vec<ChainSummary>,
    pub warnings: Vec<Warning>,
}

/// One element of a variable.
#[derive(Clone, Debug)]
pub struct VariableSummary {
    /// Such as `alpha[AITKIN]` or `L[2,1]`.
    pub name: String,
    pub is_parameter: bool,
    pub estimates: Estimates,
    /// How far above its median the divergent draws lie, in standard errors of their mean.
    pub divergence_score: f64,
}

/// Counts that cover thinned-out iterations too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// Iterations after warm-up, and those of them that diverged or reached the depth limit.
    pub transitions: u64,
    pub divergences: u64,
    pub max_depth_hits: u64,
    /// ODE solves given up after warm-up.
    pub failed_solves: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChainSummary {
    /// From 1.
    pub chain: usize,
    #[serde(serialize_with = "number")]
    pub step_size: f64,
    #[serde(serialize_with = "number")]
    pub e_bfmi: f64,
    /// Whether the chain has parameters and never moved.
    pub stuck: bool,
}

impl Summary {
    pub fn highest_r_hat(&self) -> f64 {
        self.checked().map(|element| element.estimates.r_hat).fold(f64::NAN, f64::max)
    }

    /// All that convergence is judged by, kept or not.
    pub fn checked(&self) -> impl Iterator<Item = &VariableSummary> {
        self.variables.iter().chain(&self.unkept)
    }
}

impl Totals {
    pub fn combine(self, other: Totals, operation: fn(u64, u64) -> u64) -> Totals {
        Totals {
            transitions: operation(self.transitions, other.transitions),
            divergences: operation(self.divergences, other.divergences),
            max_depth_hits: operation(self.max_depth_hits, other.max_depth_hits),
            failed_solves: operation(self.failed_solves, other.failed_solves),
        }
    }
}

impl VariableSummary {
    /// The name without its indices.
    pub fn variable(&self) -> &str {
        variable_of(&self.name)
    }

    /// Whether `name` is this element's, or its variable's.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.variable() == name
    }
}

/// An element's name without its indices.
pub fn variable_of(element: &str) -> &str {
    element.split_once('[').map_or(element, |(variable, _)| variable)
}

fn by_name<S: Serializer>(variables: &[VariableSummary], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(variables.iter().map(|variable| (&variable.name, &variable.estimates)))
}

impl Serialize for Estimates {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let e = self;
        let location = [("mean", e.mean), ("sd", e.sd)];
        let quantiles = ["q5", "q25", "q50", "q75", "q95"].into_iter().zip(e.quantiles);
        let convergence = [
            ("mcse_mean", e.mcse_mean),
            ("ess_bulk", e.ess_bulk),
            ("ess_tail", e.ess_tail),
            ("r_hat", e.r_hat),
        ];
        let figures = location.into_iter().chain(quantiles).chain(convergence);
        serializer.collect_map(figures.map(|(name, value)| (name, json_number(value))))
    }
}

fn number<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    json_number(*value).serialize(serializer)
}

/// JSON has no numbers for `inf`, `-inf` and `nan`.
pub fn json_number(x: f64) -> Value {
    if x.is_finite() { x.into() } else { x.to_string().to_lowercase().into() }
}

/// Takes the elements in row-major order.
pub fn json_array(axes: &[Axis], elements: &mut impl Iterator<Item = f64>) -> Value {
    match axes.split_first() {
        Some((axis, inner)) => (0..axis.length).map(|_| json_array(inner, elements)).collect(),
        None => elements.next().map_or(Value::Null, json_number),
    }
}
