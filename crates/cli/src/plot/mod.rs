//! Pictures of draws, as text for a terminal and as figures for a report.

pub mod chains;
mod density;
pub mod energy;
pub mod estimates;
mod figure;
pub mod predictive;
mod scale;
pub mod terminal;

pub use density::Grid;
pub use figure::Figure;
use forge_inference::statistics::{MAX_R_HAT, VariableSummary};
pub use scale::Scale;

/// The places of up to `most` of the `wanted` elements, in order. Up to a third are those whose
/// chains disagree most, and after that each variable has its turn before any has a second.
pub fn representatives(
    elements: &[VariableSummary],
    wanted: impl Fn(&VariableSummary) -> bool,
    most: usize,
) -> Vec<usize> {
    let arrays = elements.chunk_by(|a, b| a.variable() == b.variable());
    let mut turns: Vec<usize> = arrays.flat_map(|array| 1..=array.len()).collect();
    let mut places: Vec<usize> = (0..elements.len()).filter(|&at| wanted(&elements[at])).collect();
    let r_hat = |at: usize| elements[at].estimates.r_hat;
    let mut unmixed: Vec<usize> =
        places.iter().copied().filter(|&at| r_hat(at) > MAX_R_HAT).collect();
    unmixed.sort_by(|&a, &b| r_hat(b).total_cmp(&r_hat(a)));
    unmixed.iter().take(most / 3).for_each(|&at| turns[at] = 0);
    places.sort_by_key(|&at| (turns[at], !elements[at].is_parameter));
    places.truncate(most);
    places.sort_unstable();
    places
}
