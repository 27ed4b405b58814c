//! What the compiler hands over: source text, and where in a chain's frame each kernel's operands are.

use serde::{Deserialize, Serialize};

use super::Binary;
use crate::execute::Slot;

/// What every generated source starts with.
pub const PRELUDE: &str = concat!(include_str!("scalars.h"), include_str!("prelude.cuh"));
/// The part of that which is C too.
pub const SCALARS: &str = include_str!("scalars.h");

pub struct Image {
    pub source: String,
    /// If there are none, the source is compiled for the GPU at hand.
    pub binaries: Vec<Binary>,
    /// Kernel `n` is called `pass_n`.
    pub kernels: Vec<Kernel>,
}

/// `S` is a slot, or before linking, whatever the compiler names one by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel<S = Slot> {
    /// The number of the pass that it runs.
    pub pass: usize,
    /// Sent to the GPU in each round, ahead of the arrays.
    pub scalars: Vec<S>,
    pub arrays: Vec<Array<S>>,
    pub sites: Vec<Site<S>>,
    /// The length of each of the pass's reductions.
    pub lengths: Vec<S>,
    /// The words of working memory that each thread needs.
    pub scratch: S,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array<S = Slot> {
    pub address: S,
    /// The product of its extents after the first.
    pub row_words: S,
    /// The words that are safe to read: one along an empty axis.
    pub room: S,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Data of which each row reads only its own part. A GPU gets its own rows, once.
    DataByRow,
    /// Data that every GPU gets whole, once.
    Data,
    /// Sent in each round.
    Input,
    /// Sent in each round, and then each GPU's rows of it are fetched.
    Output,
}

/// A statement that adds to one of the pass's reductions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site<S = Slot> {
    pub reduction: usize,
    /// Whether it leaves terms for each row, rather than for each strip.
    pub is_by_row: bool,
    /// How many terms it leaves for one row or strip.
    pub terms: S,
    /// The address of the ints that say which element each term goes to.
    pub targets: S,
}

impl<S> Kernel<S> {
    pub fn map<T>(self, mut f: impl FnMut(S) -> T) -> Kernel<T> {
        let arrays = self.arrays.into_iter().map(|Array { address, row_words, room, role }| {
            Array { address: f(address), row_words: f(row_words), room: f(room), role }
        });
        let arrays = arrays.collect();
        let sites = self.sites.into_iter().map(|Site { reduction, is_by_row, terms, targets }| {
            Site { reduction, is_by_row, terms: f(terms), targets: f(targets) }
        });
        let sites = sites.collect();
        let [scalars, lengths] =
            [self.scalars, self.lengths].map(|list| list.into_iter().map(&mut f).collect());
        Kernel { pass: self.pass, scalars, arrays, sites, lengths, scratch: f(self.scratch) }
    }
}
