//! `forge run --prior`.

use forge_compiler::compile;
use forge_engine::Error;
use forge_engine::Program;
use forge_front::transform::{self, Prior};

use crate::voice::note;

/// Makes the program one of the model's prior, and says which statements that leaves out.
pub fn leave_out_likelihood(program: &mut Program) -> Result<(), Error> {
    let Prior { model, left_out } =
        transform::prior(&program.model).map_err(|errors| program.fail(&errors))?;
    let lines: Vec<_> =
        left_out.iter().map(|&span| program.sources.position(span).0.to_string()).collect();
    note(match &lines[..] {
        [] => "note: the model observes no data, so its prior is all of it".into(),
        [line] => format!("sampling the prior, without the likelihood on line {line}"),
        _ => format!("sampling the prior, without the likelihood on lines {}", lines.join(", ")),
    });
    program.compiled = compile::compile(&model, program.compiled.options)?;
    program.model = model;
    Ok(())
}
