//! `forge run --prior`.

use forge_compiler::compile;
use forge_engine::predict::{self, Prior};

use crate::failure::Failure;
use crate::session::Session;
use crate::voice::note;

/// Makes the session one of the model's prior, and says which statements that leaves out.
pub fn leave_out_likelihood(session: &mut Session) -> Result<(), Failure> {
    let Prior { model, left_out } =
        predict::prior(&session.model).map_err(|errors| session.fail(&errors))?;
    let lines: Vec<_> =
        left_out.iter().map(|&span| session.sources.position(span).0.to_string()).collect();
    note(match &lines[..] {
        [] => "note: the model observes no data, so its prior is all of it".into(),
        [line] => format!("sampling the prior, without the likelihood on line {line}"),
        _ => format!("sampling the prior, without the likelihood on lines {}", lines.join(", ")),
    });
    session.compiled = compile::compile(&model, session.compiled.options)?;
    session.model = model;
    Ok(())
}
