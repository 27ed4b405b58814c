//! Generated quantities: arrays that are computed afterwards from the parameters of a draw.

use forge_compiler::compile::Module;
use forge_compiler::lower::Space;
use forge_front::diagnostic::Diagnostic;
use forge_inference::density::{Fault, Variable};
use forge_runtime::execute::ThreadPool;

use super::invocation::Invocation;
use super::{BoundModel, LoadedModule};
use crate::diagnose;

/// A program from `compile_derived`, bound to its data.
pub struct GeneratedQuantities<'a> {
    bound: BoundModel<'a>,
    loaded: LoadedModule<'a>,
}

impl<'a> GeneratedQuantities<'a> {
    /// `module` is of the model of `bound`.
    pub fn new(mut bound: BoundModel<'a>, module: &'a Module) -> Result<Self, Diagnostic> {
        bound.dimension = bound.parameters().iter().map(Variable::elements).sum();
        let loaded = LoadedModule::new(module, bound.env).map_err(diagnose::failed_load)?;
        Ok(Self { bound, loaded })
    }

    /// Scratch space for one draw at a time.
    pub fn invocation(&self) -> Invocation<'_> {
        Invocation::new(&self.loaded, &self.bound)
    }

    /// The program's first arrays, end to end. `key` seeds the model's random draws.
    ///
    /// # Safety
    /// The invocation is its own, and each of `arrays` has the size of the program's array in
    /// that place.
    pub unsafe fn generate(
        &self,
        invocation: &mut Invocation,
        position: &[f64],
        key: u64,
        arrays: &[Variable],
    ) -> Result<Vec<f64>, Diagnostic> {
        let mut row = vec![0.0; arrays.iter().map(Variable::elements).sum()];
        let words = bytemuck::cast_slice_mut(&mut row);
        let lengths = arrays.iter().map(|array| Some(array.elements()));
        let pool = &mut ThreadPool::serial();
        // SAFETY: the caller's promise.
        match unsafe { invocation.record(position, key, pool, lengths, words) } {
            Ok(()) => Ok(row),
            Err(Fault::Memory) => Err(diagnose::out_of_memory()),
            Err(_) => {
                let env = self.bound.env.at(position, key);
                Err(diagnose::failed_check(&env, Space::Declared, 0..env.model.checks.len()))
            }
        }
    }
}
