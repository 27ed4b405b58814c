//! What became of the rows, in words.

use std::fmt;

use forge_compiler::regroup::GROUP_BATCH;

#[derive(Default)]
pub struct RegroupingReport {
    pub regroupings: Vec<Regrouping>,
    pub obstacles: Vec<Obstacle>,
}

/// What became of an axis's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regrouping {
    Merged { rows: usize, into: usize },
    Collapsed { rows: usize, groups: usize, into: usize },
    Bundled { rows: usize, groups: usize, bundles: usize },
}

impl fmt::Display for Regrouping {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Merged { rows, into } => write!(f, "{rows} rows are merged into {into}"),
            Self::Collapsed { rows, groups: 1, into } => {
                write!(f, "{rows} rows are collapsed into {into}")
            }
            Self::Collapsed { rows, groups, into } => {
                write!(f, "{rows} rows in {groups} groups are collapsed into {into}")
            }
            Self::Bundled { rows, groups, bundles } => write!(
                f,
                "{rows} rows in {groups} groups are sorted into {bundles} bundles of {GROUP_BATCH}, with {} left over",
                rows - bundles * GROUP_BATCH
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
    #[error("the data has values that only the slower gradient, for extreme arguments, handles")]
    Unusual,
    #[error("they are too few to gain from it")]
    FewToBundle,
    #[error("too many of them are in small groups")]
    SmallGroups,
}

impl Obstacle {
    /// What it keeps the rows from being.
    pub fn prevents(self) -> &'static str {
        match self {
            Self::FewToBundle | Self::SmallGroups => "bundled",
            _ => "merged or collapsed",
        }
    }
}
