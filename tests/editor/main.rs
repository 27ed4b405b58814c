//! What helps with writing a model: `forge lsp`, `fmt`, `new` and `completions`.

mod client;
mod commands;
mod large;
mod limits;
mod server;
#[path = "../support/tools.rs"]
mod tools;
