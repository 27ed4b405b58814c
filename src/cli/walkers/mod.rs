//! What the commands do with a walker model.

mod args;
mod inspect;
mod layout;
mod run;
mod show;

pub use args::{StepArgs, WalkArgs};
pub use inspect::{bench, eval, plan};
pub use run::run;
pub use show::{so_far, summary, with_error};
