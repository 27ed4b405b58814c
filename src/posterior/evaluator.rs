//! Evaluates a posterior by running its machine code.

use forge_runtime::execute::{Instance, Slot};
use forge_runtime::target::{Evaluator, Fault};

use super::Posterior;
use crate::cpu::{Executable, Import};
use crate::ir::{Input, Node};
use crate::lower::Space;
use crate::model::ParamId;

pub struct Native<'a> {
    posterior: &'a Posterior<'a>,
    /// What the programs read the position from. It never moves, and has room past its end for
    /// clamped reads of an empty parameter.
    position: Box<[f64]>,
    gradient: Option<Bound<'a>>,
    record: Option<Bound<'a>>,
}

/// A program whose imports are set.
struct Bound<'a> {
    instance: Instance<'a>,
    exports: &'a [Slot],
    seed: Option<Slot>,
}

impl<'a> Bound<'a> {
    fn new(posterior: &Posterior, executable: &'a Executable, position: &[f64]) -> Self {
        let (mut instance, mut seed) =
            (Instance::new(&executable.program, posterior.kernels()), None);
        for &(import, slot) in &executable.imports {
            let word = if import == Import::Position {
                position.as_ptr() as u64
            } else {
                posterior.imports[&import]
            };
            instance.frame.set(slot, word);
            if let Import::Node(id) = import
                && let Node::Input { input: Input::Seed, .. } = posterior.compiled.graph[id]
            {
                seed = Some(slot);
            }
        }
        Self { instance, exports: &executable.exports, seed }
    }

    /// The last export counts the checks that failed.
    fn run(&mut self) -> Result<(), Fault> {
        // SAFETY: `new` set every import, and the posterior and the position outlive `self`.
        unsafe { self.instance.run() }?;
        if f64::from_bits(self.word(self.exports.len() - 1)) == 0.0 {
            Ok(())
        } else {
            Err(Fault::Check)
        }
    }

    fn word(&self, export: usize) -> u64 {
        self.instance.frame.get(self.exports[export])
    }

    /// # Safety
    /// The program has run, and the export is an array of `into.len()` words.
    unsafe fn copy(&self, export: usize, into: &mut [u64]) {
        // SAFETY: the caller's promise.
        into.copy_from_slice(unsafe {
            std::slice::from_raw_parts(self.word(export) as *const u64, into.len())
        });
    }
}

impl<'a> Native<'a> {
    pub fn new(posterior: &'a Posterior<'a>) -> Self {
        let empty = posterior.parameters().iter().filter(|parameter| parameter.elements() == 0);
        let slack =
            empty.map(|parameter| parameter.axes.iter().map(|axis| axis.length.max(1)).product());
        let position =
            vec![0.0; posterior.dimension + slack.max().unwrap_or(0) + 1].into_boxed_slice();
        let bind = |executable: &'a Option<Executable>| {
            executable.as_ref().map(|e| Bound::new(posterior, e, &position))
        };
        let (gradient, record) =
            (bind(&posterior.compiled.gradient), bind(&posterior.compiled.record));
        Self { posterior, position, gradient, record }
    }

    fn move_to(&mut self, position: &[f64]) {
        self.position[..self.posterior.dimension].copy_from_slice(position);
    }
}

impl Evaluator for Native<'_> {
    fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.move_to(position);
        let program = self.gradient.as_mut().expect("the model was compiled to be evaluated");
        program.run()?;
        // SAFETY: the gradient is as long as the position.
        unsafe { program.copy(1, bytemuck::cast_slice_mut(&mut gradient[..position.len()])) };
        let density = f64::from_bits(program.word(0));
        Ok(if density.is_nan() { f64::NEG_INFINITY } else { density })
    }

    fn record(&mut self, position: &[f64], key: u64, mut row: &mut [u64]) -> Result<(), Fault> {
        self.move_to(position);
        let program = self.record.as_mut().expect("the model was compiled to be sampled");
        if let Some(slot) = program.seed {
            program.instance.frame.set(slot, key);
        }
        program.run()?;
        for (export, variable) in self.posterior.variables.iter().enumerate() {
            let share;
            (share, row) = row.split_at_mut(variable.elements());
            if variable.axes.is_empty() {
                share[0] = program.word(export);
            } else {
                // SAFETY: each export has its variable's shape.
                unsafe { program.copy(export, share) };
            }
        }
        Ok(())
    }

    /// In order, since a parameter's bounds and start may depend on those before it.
    fn start(&mut self, position: &mut [f64]) -> Result<(), Fault> {
        let (reference, mut first) = (self.posterior.reference, 0);
        for (index, param) in reference.model.params.iter().enumerate() {
            let value = match (&self.posterior.starts[index], param.start) {
                (Some(given), _) => Some(given.clone()),
                (None, Some(start)) => {
                    Some(reference.at(position, 0).reals(Space::Unconstrained, start)?)
                }
                (None, None) => None,
            };
            if let Some(value) = value {
                let extended = [position, &value[..]].concat();
                let free = reference
                    .at(&extended, 0)
                    .reals(Space::Given(ParamId(index)), param.unconstrained)?;
                position[first..][..free.len()].copy_from_slice(&free);
            }
            first += self.posterior.coordinates_of(index);
        }
        Ok(())
    }

    fn failed_solves(&self) -> u64 {
        self.gradient
            .iter()
            .chain(&self.record)
            .map(|program| program.instance.failed_solves())
            .sum()
    }
}
