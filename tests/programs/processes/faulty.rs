//! One faulty GPU among sound ones is found, in whichever group or process it is.

use forge_engine::gpu_check::GpuError;
use forge_runtime::cluster::on_threads;
use forge_runtime::cuda::{Binary, Error, Gpu, open_emulated};
use forge_runtime::execute::Peers;

use super::{TWO_ROUNDS, case, results};
use crate::tools::has_program;

/// An emulated GPU whose downloads go through a function.
struct Faulty(Box<dyn Gpu>, Spoil);

type Spoil = fn(&mut [u64]) -> Result<(), Error>;

const SOUND: Spoil = |_| Ok(());
const LOST: Spoil = |_| Err(Error::Device { doing: "running a kernel", cause: "lost".into() });
/// Cuts each result to the 23 bits of a float32.
const INEXACT: Spoil = |words| {
    words.iter_mut().for_each(|word| *word &= u64::MAX << 29);
    Ok(())
};

impl Gpu for Faulty {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn float64_rate(&self) -> f64 {
        self.0.float64_rate()
    }

    fn free_bytes(&mut self) -> Result<usize, Error> {
        self.0.free_bytes()
    }

    fn allocate(&mut self, words: usize) -> Result<u64, Error> {
        self.0.allocate(words)
    }

    fn upload(&mut self, to: u64, from: &[u64]) -> Result<(), Error> {
        self.0.upload(to, from)
    }

    fn download(&mut self, from: u64, into: &mut [u64]) -> Result<(), Error> {
        self.0.download(from, into).and_then(|()| self.1(into))
    }

    fn can_load(&self, binaries: &[Binary]) -> Result<(), Error> {
        self.0.can_load(binaries)
    }

    fn load(&mut self, source: &str, binaries: &[Binary], kernels: &[String]) -> Result<(), Error> {
        self.0.load(source, binaries, kernels)
    }

    unsafe fn launch(
        &mut self,
        kernel: usize,
        blocks: usize,
        table: u64,
        chains: usize,
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.0.launch(kernel, blocks, table, chains) }
    }
}

fn gpus(faults: &[Spoil]) -> Vec<Box<dyn Gpu>> {
    let all = open_emulated("4", faults.len()).unwrap().into_iter().zip(faults);
    all.map(|(gpu, &fault)| Box::new(Faulty(gpu, fault)) as Box<dyn Gpu>).collect()
}

#[test]
fn the_last_gpu_of_the_last_group_is_checked() {
    if !has_program("c++") {
        return;
    }
    let case = case(TWO_ROUNDS);
    let compiled = case.compile(true);
    let mut posterior = case.posterior(&compiled);
    let mut first = gpus(&[SOUND, SOUND, SOUND, INEXACT]);
    let second = first.split_off(2);
    posterior.accelerate(vec![first, second], 4).unwrap();
    let error = posterior.check_gpus(None).unwrap_err().to_string();
    assert!(error.contains("on emulated GPU 2 and emulated GPU 3"), "{error}");
}

#[test]
fn processes_stay_in_step_when_a_gpu_fails_its_check_and_go_on_with_the_cpu() {
    if !has_program("c++") {
        return;
    }
    let case = case(TWO_ROUNDS);
    let compiled = case.compile(true);
    let alone = results(&case.posterior(&compiled));
    for (fault, expected) in
        [(SOUND, ["sound"; 2]), (LOST, ["sound", "failed"]), (INEXACT, ["wrong"; 2])]
    {
        let verdicts = on_threads(2, |world| {
            case.among(&compiled, Some(&Peers::new(world.split(0))), |posterior| {
                let mut posterior = posterior.unwrap();
                posterior.accelerate(vec![gpus(&[[SOUND, fault][world.rank()]])], 2).unwrap();
                let verdict = match posterior.check_gpus(None) {
                    Ok(()) => "sound",
                    Err(GpuError::Mismatch { .. }) => "wrong",
                    Err(_) => "failed",
                };
                posterior.leave_gpus().unwrap();
                assert!(results(&posterior) == alone);
                verdict
            })
        });
        assert_eq!(verdicts, expected);
    }
}
