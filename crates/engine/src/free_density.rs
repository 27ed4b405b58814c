//! A posterior's density as a sampler sees it, for samplers and optimisers outside forge.

use std::sync::{Arc, Mutex, PoisonError};

use forge_front::deep_stack::on_deep_stack;
use forge_inference::density::{Evaluator, Fault, Variable};

use crate::data::DataSource;
use crate::evaluate::OwnedPosterior;
use crate::{Error, Observer, Program};

/// Those that no thread is using. They are kept, since making one takes longer than a small gradient.
type IdleEvaluators<'a> = Mutex<Vec<Box<dyn Evaluator + 'a>>>;

self_cell::self_cell!(
    struct PosteriorAndEvaluators {
        owner: OwnedPosterior,
        #[not_covariant]
        dependent: IdleEvaluators,
    }
);

/// It takes unconstrained coordinates, and includes their Jacobian. Several threads may use it at once.
pub struct FreeDensity(PosteriorAndEvaluators);

impl FreeDensity {
    /// The program was compiled for sampling.
    pub fn new(
        program: Arc<Program>,
        data: &DataSource,
        observer: &dyn Observer,
    ) -> Result<FreeDensity, Error> {
        if program.model.vmc.is_some() {
            return Err(Error::usage("a walker model has a wavefunction, and no log density"));
        }
        let posterior = OwnedPosterior::new(program, data, observer)?;
        Ok(FreeDensity(PosteriorAndEvaluators::new(posterior, |_| Mutex::default())))
    }

    pub fn size(&self) -> usize {
        self.0.borrow_owner().density().dimension()
    }

    /// The parameters, then the outputs.
    pub fn variables(&self) -> &[Variable] {
        self.0.borrow_owner().variables()
    }

    /// The log density, and its gradient, which is NaN where that is not finite.
    pub fn gradient(&self, position: &[f64]) -> Result<(f64, Vec<f64>), Error> {
        let mut gradient = vec![0.0; position.len()];
        let value = self.at(position, None, |one| one.gradient(position, &mut gradient))?;
        if !value.is_finite() {
            gradient.fill(f64::NAN);
        }
        Ok((value, gradient))
    }

    /// The `variables`, end to end and each in row-major order. `key` seeds any random outputs.
    pub fn constrain(&self, position: &[f64], key: u64) -> Result<Vec<f64>, Error> {
        let are_ints = || self.variables().iter().flat_map(|one| vec![one.is_int; one.elements()]);
        let mut row = vec![0; are_ints().count()];
        self.at(position, Some(key), |one| one.record(position, key, &mut row))?;
        let number =
            |(bits, is_int)| if is_int { bits as i64 as f64 } else { f64::from_bits(bits) };
        Ok(row.into_iter().zip(are_ints()).map(number).collect())
    }

    fn at<T>(
        &self,
        position: &[f64],
        key: Option<u64>,
        work: impl FnOnce(&mut dyn Evaluator) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        // Generated code trusts the length.
        if position.len() != self.size() {
            let (found, size) = (position.len(), self.size());
            return Err(Error::usage(format!("a position has {size} coordinates, not {found}")));
        }
        let result = self.0.with_dependent(|posterior, idle| {
            let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
            let kept = idle().pop();
            let mut evaluator = kept.unwrap_or_else(|| posterior.density().evaluator());
            let result = work(&mut *evaluator);
            idle().push(evaluator);
            result
        });
        // The interpreter recurses further than a caller's thread may allow.
        let posterior = self.0.borrow_owner();
        result.or_else(|fault| Err(on_deep_stack(|| posterior.explain(fault, position, key))?))
    }
}
