//! Arrays that are computed afterwards from the parameters of a draw.

use forge_compiler::compile::Module;
use forge_compiler::lower::Space;
use forge_front::diagnostic::Diagnostic;
use forge_inference::density::{Axis, Fault, Variable};
use forge_runtime::execute::ThreadPool;

use super::invocation::Invocation;
use super::{BoundModel, LoadedModule};
use crate::diagnose;
use crate::environment::Environment;

/// A program from `compile_derived`, joined to its data.
pub struct GeneratedQuantities<'a> {
    bound: BoundModel<'a>,
    loaded: LoadedModule<'a>,
}

/// Scratch space for one draw at a time.
pub struct Generator<'a> {
    env: Environment<'a>,
    invocation: Invocation<'a>,
    pool: ThreadPool,
}

impl<'a> GeneratedQuantities<'a> {
    /// `module` is of the model of `joined`.
    pub fn new(mut bound: BoundModel<'a>, module: &'a Module) -> Result<Self, Diagnostic> {
        bound.dimension = bound.parameters().iter().map(Variable::elements).sum();
        let loaded = LoadedModule::new(module, bound.env).map_err(diagnose::failed_load)?;
        Ok(Self { bound, loaded })
    }

    pub fn generator(&self) -> Generator<'_> {
        let invocation = Invocation::new(&self.loaded, &self.bound);
        Generator { env: self.bound.env, invocation, pool: ThreadPool::serial() }
    }
}

impl Generator<'_> {
    /// The program's first arrays, end to end. `key` seeds the model's random draws.
    ///
    /// # Safety
    /// Each of `arrays` has as many elements as the program's array in that place.
    pub unsafe fn generate(
        &mut self,
        position: &[f64],
        key: u64,
        arrays: &[Variable],
    ) -> Result<Vec<f64>, Diagnostic> {
        let flat = |array: &Variable| Variable {
            axes: vec![Axis { name: None, length: array.elements(), labels: None }],
            name: String::new(),
            ..*array
        };
        let arrays: Vec<_> = arrays.iter().map(flat).collect();
        let mut row = vec![0.0; arrays.iter().map(Variable::elements).sum()];
        let words = bytemuck::cast_slice_mut(&mut row);
        // SAFETY: the caller's promise.
        match unsafe { self.invocation.record(position, key, &mut self.pool, &arrays, words) } {
            Ok(()) => Ok(row),
            Err(Fault::Memory) => Err(diagnose::out_of_memory()),
            Err(_) => {
                let env = self.env.at(position, key);
                let checks = 0..env.model.checks.len();
                let failure = diagnose::first_failure(&env, Space::Declared, checks);
                Err(failure.unwrap_or_else(diagnose::unexplained))
            }
        }
    }
}
