//! What became of the rows, in words.

use std::fmt;

use forge_compiler::lengths::Lengths;
use forge_compiler::regroup::GROUP_BATCH;

#[derive(Default)]
pub struct RegroupingReport {
    pub lengths: Lengths,
    pub regroupings: Vec<Regrouping>,
    pub obstacles: Vec<Obstacle>,
}

/// What became of an axis's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regrouping {
    Merged { rows: usize, into: usize },
    Sufficient { rows: usize, groups: usize, into: usize },
    Sorted { rows: usize, groups: usize, batches: usize },
}

impl fmt::Display for Regrouping {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Merged { rows, into } => write!(f, "{rows} rows are merged into {into}"),
            Self::Sufficient { rows, groups, into } => {
                let grouped = if groups == 1 { "" } else { &format!(" in {groups} groups") };
                write!(f, "{rows} rows{grouped} are reduced to {into} of sufficient statistics")
            }
            Self::Sorted { rows, groups, batches } => write!(
                f,
                "{rows} rows in {groups} groups are sorted into {batches} batches of {GROUP_BATCH}, with {} left over",
                rows - batches * GROUP_BATCH
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("they are too few to gain from it")]
    Few,
    #[error("each has a parameter of its own, or its term is not simply added to the density")]
    Unsummed,
    #[error("the terms read too many columns")]
    Wide,
    #[error(
        "too few of them are alike (only a normal term's outcome and linear predictors may differ)"
    )]
    Unalike,
    #[error("a column, with any weight applied, has a value that is extreme or undefined")]
    Extreme,
    #[error("the columns are so large beside their noise that a summary would lose digits")]
    Cancelling,
    #[error("they are too few to gain from it")]
    FewToSort,
    #[error("too many of them are in small groups")]
    SmallGroups,
}

impl Obstacle {
    /// What it keeps the rows from being.
    pub fn prevents(self) -> &'static str {
        match self {
            Self::FewToSort | Self::SmallGroups => "sorted by group",
            _ => "merged or reduced",
        }
    }
}
