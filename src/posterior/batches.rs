//! Evaluates blocks of walkers, by machine code or on a GPU.

use forge_runtime::cuda::{self, Gpu, Group};
use forge_runtime::execute::{Instance, Share, Team, run_together};
use forge_runtime::target::Fault;
use forge_runtime::walk::{BLOCK, Evaluator, Quantity, Wavefunction};

use super::accelerated::lock;
use super::ansatz::{Ansatz, Handles};
use super::loaded::Loaded;

pub struct Batches<'a, 'm> {
    ansatz: &'a Ansatz<'m>,
    lanes: usize,
    /// The parameters, then a run of the batch for each coordinate. It never moves.
    position: Vec<f64>,
    /// By quantity. Each is loaded when it is first asked for.
    programs: [Option<Program<'a>>; 3],
    gpus: Handles,
    team: Team,
}

struct Program<'a> {
    instance: Instance<'a>,
    group: Option<Group>,
    loaded: Loaded<'a>,
    rows: usize,
}

impl<'a, 'm> Batches<'a, 'm> {
    /// With no `gpus` it runs on the CPU.
    pub fn new(ansatz: &'a Ansatz<'m>, lanes: usize, gpus: Handles) -> Self {
        let position = ansatz.joined.blank_position(ansatz.coordinates() * lanes * BLOCK);
        Self { ansatz, lanes, position, programs: Default::default(), gpus, team: Team::solo() }
    }

    fn load(&mut self, quantity: Quantity) -> Result<Program<'a>, Fault> {
        let (ansatz, gpu) = (self.ansatz, self.gpus.pop());
        let reference = ansatz.joined.reference.of_batch(self.lanes * BLOCK);
        let module = ansatz.module(quantity, gpu.is_some()).map_err(|_| Fault::Compiler)?;
        let loaded = Loaded::new(module, reference)?;
        let instance = loaded.instance(&self.position);
        let group = gpu.map(|gpu| group(gpu, &loaded, &instance)).transpose();
        let group = group.map_err(|error| blame(ansatz, error))?;
        Ok(Program { instance, group, loaded, rows: ansatz.rows(quantity) })
    }
}

fn group(gpu: Box<dyn Gpu>, loaded: &Loaded, instance: &Instance) -> Result<Group, cuda::Error> {
    let module = loaded.module;
    // SAFETY: the image and the program are of one module, whose imports are set.
    unsafe {
        Group::new(
            vec![gpu],
            (&module.image(), &module.main.program, &instance.frame),
            1,
            Share::ALL,
        )
    }
}

fn blame(ansatz: &Ansatz, failure: cuda::Error) -> Fault {
    *lock(&ansatz.failure) = Some(failure);
    Fault::Device
}

impl Evaluator for Batches<'_, '_> {
    fn lanes(&self) -> usize {
        self.lanes
    }

    fn evaluate(
        &mut self,
        quantity: Quantity,
        parameters: &[f64],
        blocks: &mut dyn Iterator<Item = &[f64]>,
    ) -> Result<&[f64], Fault> {
        let (own, batch) = self.position.split_at_mut(parameters.len());
        own.copy_from_slice(parameters);
        for (lane, block) in blocks.enumerate() {
            for (run, row) in batch.chunks_mut(self.lanes * BLOCK).zip(block.chunks(BLOCK)) {
                run[lane * BLOCK..][..BLOCK].copy_from_slice(row);
            }
        }
        if self.programs[quantity as usize].is_none() {
            self.programs[quantity as usize] = Some(self.load(quantity)?);
        }
        let Program { instance, group, loaded, rows } =
            self.programs[quantity as usize].as_mut().expect("it has just been loaded");
        // SAFETY: `load` set every import, to what lives as long as `self`, and made any group for
        // this program.
        let outcome = unsafe {
            match group {
                Some(group) => run_together(&mut [instance], group),
                None => instance.run(&mut self.team),
            }
        };
        if let Some(failure) = group.as_mut().and_then(|group| group.failure.take()) {
            return Err(blame(self.ansatz, failure));
        }
        outcome?;
        let results = instance.frame.get(loaded.module.main.exports[0]) as *const f64;
        // SAFETY: the program has run, and its one export has that many rows of the batch.
        Ok(unsafe { std::slice::from_raw_parts(results, *rows * self.lanes * BLOCK) })
    }
}
