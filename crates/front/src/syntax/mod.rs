//! Text to syntax tree. Parsing always yields a tree, and one error for each broken statement.

pub mod ast;
mod errors;
mod format;
pub mod fragment;
mod habits;
mod lexer;
mod limits;
mod lines;
mod outline;
mod parser;
#[cfg(test)]
mod tests;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
    bfm
);

pub use format::format;
pub use limits::Length;
pub use outline::{Declaration, Expected, Outline, Sort};
pub use parser::parse;
