//! Arrays that are computed afterwards from the parameters of a draw.

use forge_compiler::compile::Module;
use forge_compiler::lower::Space;
use forge_front::diagnostic::Diagnostic;
use forge_inference::density::{Axis, Fault, Variable};
use forge_runtime::execute::ThreadPool;

use super::bound::Bound;
use super::{Joined, Loaded, Reference, explain};

/// A program from `compile_derived`, joined to its data.
pub struct Derived<'a> {
    joined: Joined<'a>,
    loaded: Loaded<'a>,
}

/// Scratch space for one draw at a time.
pub struct Deriver<'a> {
    reference: Reference<'a>,
    bound: Bound<'a>,
    pool: ThreadPool,
}

impl<'a> Derived<'a> {
    /// `module` is of the model of `joined`.
    pub fn new(mut joined: Joined<'a>, module: &'a Module) -> Result<Self, Diagnostic> {
        joined.dimension = joined.parameters().iter().map(Variable::elements).sum();
        let loaded = Loaded::new(module, joined.reference).map_err(explain::failed_load)?;
        Ok(Self { joined, loaded })
    }

    pub fn deriver(&self) -> Deriver<'_> {
        let bound = Bound::new(&self.loaded, &self.joined);
        Deriver { reference: self.joined.reference, bound, pool: ThreadPool::serial() }
    }
}

impl Deriver<'_> {
    /// The program's first arrays, end to end. `key` seeds the model's random draws.
    ///
    /// # Safety
    /// Each of `arrays` has as many elements as the program's array in that place.
    pub unsafe fn derive(
        &mut self,
        (position, key): (&[f64], u64),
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
        match unsafe { self.bound.record((position, key), &mut self.pool, &arrays, words) } {
            Ok(()) => Ok(row),
            Err(Fault::Memory) => Err(explain::out_of_memory()),
            Err(_) => {
                let reference = self.reference.at(position, key);
                let checks = 0..reference.model.checks.len();
                let failure = explain::first_failure(&reference, Space::Declared, checks);
                Err(failure.unwrap_or_else(explain::unexplained))
            }
        }
    }
}
