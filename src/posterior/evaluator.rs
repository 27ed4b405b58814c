//! Evaluates a posterior by running its machine code.

use forge_runtime::execute::{Instance, Slot, Team};
use forge_runtime::target::{Evaluator, Fault};

use super::{Loaded, Posterior};
use crate::cpu::Import;
use crate::ir::{Input, Node};
use crate::lower::Space;
use crate::model::ParamId;

// The exports of a gradient program. Those of the record program follow the first.
const FAILURES: usize = 0;
const DENSITY: usize = 1;
const GRADIENT: usize = 2;
const DOUBTS: usize = 3;

pub struct Native<'a, 'm> {
    posterior: &'a Posterior<'m>,
    /// What the programs read the position from. It never moves, and has room past its end for
    /// clamped reads of an empty parameter.
    position: Vec<f64>,
    team: Team,
    ordinary: Option<Bound<'a>>,
    careful: Option<Bound<'a>>,
    record: Option<Bound<'a>>,
}

/// A program whose imports are set.
struct Bound<'a> {
    instance: Instance<'a>,
    exports: &'a [Slot],
    seed: Option<Slot>,
}

impl<'a> Bound<'a> {
    fn new(loaded: &'a Loaded<'a>, position: &[f64]) -> Self {
        let seed = loaded.module.main.imports.iter().find_map(|&(import, slot)| match import {
            Import::Node(id) => {
                matches!(loaded.module.graph[id], Node::Input { input: Input::Seed, .. })
                    .then_some(slot)
            }
            _ => None,
        });
        Self { instance: loaded.instance(position), exports: &loaded.module.main.exports, seed }
    }

    fn run(&mut self, team: &mut Team) -> Result<(), Fault> {
        // SAFETY: `new` set every import, and the loaded module and the position outlive `self`.
        unsafe { self.instance.run(team) }?;
        if self.real(FAILURES) == 0.0 { Ok(()) } else { Err(Fault::Check) }
    }

    fn word(&self, export: usize) -> u64 {
        self.instance.frame.get(self.exports[export])
    }

    fn real(&self, export: usize) -> f64 {
        f64::from_bits(self.word(export))
    }

    /// # Safety
    /// The program has run, and the export is an array of `into.len()` words.
    unsafe fn copy(&self, export: usize, into: &mut [u64]) {
        // SAFETY: the caller's promise.
        into.copy_from_slice(unsafe {
            std::slice::from_raw_parts(self.word(export) as *const u64, into.len())
        });
    }

    /// `gradient` is as long as the position.
    fn gradient(&mut self, team: &mut Team, gradient: &mut [f64]) -> Result<f64, Fault> {
        self.run(team)?;
        // SAFETY: it has run, and its gradient is as long as the position too.
        unsafe { self.copy(GRADIENT, bytemuck::cast_slice_mut(gradient)) };
        let density = self.real(DENSITY);
        Ok(if density.is_nan() { f64::NEG_INFINITY } else { density })
    }
}

impl<'a, 'm> Native<'a, 'm> {
    pub fn new(posterior: &'a Posterior<'m>) -> Self {
        let empty = posterior.parameters().iter().filter(|parameter| parameter.elements() == 0);
        let slack =
            empty.map(|parameter| parameter.axes.iter().map(|axis| axis.length.max(1)).product());
        let position = vec![0.0; posterior.dimension + slack.max().unwrap_or(0) + 1];
        let [ordinary, record] = [&posterior.ordinary, &posterior.record]
            .map(|loaded| loaded.as_ref().map(|loaded| Bound::new(loaded, &position)));
        let team = Team::new(posterior.team.0, posterior.team.1);
        Self { posterior, team, position, ordinary, careful: None, record }
    }

    fn move_to(&mut self, position: &[f64]) {
        self.position[..self.posterior.dimension].copy_from_slice(position);
    }
}

impl Evaluator for Native<'_, '_> {
    fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.move_to(position);
        let gradient = &mut gradient[..position.len()];
        if let Some(ordinary) = &mut self.ordinary {
            let density = ordinary.gradient(&mut self.team, gradient)?;
            let has_nan = || gradient.iter().fold(false, |found, x| found | x.is_nan());
            let is_sure = density == f64::NEG_INFINITY || (density.is_finite() && !has_nan());
            if is_sure && ordinary.real(DOUBTS) == 0.0 {
                return Ok(density);
            }
        }
        let careful = match &mut self.careful {
            Some(careful) => careful,
            none => none.insert(Bound::new(self.posterior.careful()?, &self.position)),
        };
        careful.gradient(&mut self.team, gradient)
    }

    fn record(&mut self, position: &[f64], key: u64, mut row: &mut [u64]) -> Result<(), Fault> {
        self.move_to(position);
        let program = self.record.as_mut().expect("the model was compiled to be sampled");
        if let Some(slot) = program.seed {
            program.instance.frame.set(slot, key);
        }
        program.run(&mut self.team)?;
        for (export, variable) in (FAILURES + 1..).zip(&self.posterior.variables) {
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
        let programs = [&self.ordinary, &self.careful, &self.record].into_iter().flatten();
        programs.map(|program| program.instance.failed_solves()).sum()
    }
}
