//! One output at each draw of a fit, whether or not the run recorded it.

use forge_inference::density::Variable;

use super::evaluation::Program;
use super::outcome::Outcome;
use super::{Error, Fit};

/// The last output of `fit.model`, and the draws of its first `most` elements in row-major order.
pub fn last_output(fit: &Fit, most: usize) -> Result<(Variable, Vec<Vec<f64>>), Error> {
    let output = fit.model.outputs.last().expect("the model has an output");
    let outcome = Outcome::whole(&fit.model, &output.name, output.span, output.value);
    let program = Program::new(fit.model.clone(), Vec::new(), vec![outcome])?;
    let evaluation = program.start(fit, &fit.dataset, fit.manifest.settings.tuning.seed)?;
    let mut draws = vec![Vec::new(); evaluation.width().min(most)];
    evaluation.each_batch(fit.draws(), |batch| {
        for draw in batch {
            draws.iter_mut().zip(&draw.values).for_each(|(draws, &value)| draws.push(value));
        }
        Ok::<_, Error>(())
    })?;
    Ok((evaluation.quantities[0].variable.clone(), draws))
}
