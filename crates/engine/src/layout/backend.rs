//! Choosing between the CPU and the GPUs. The choice changes the draws, so it never depends on how
//! many cores, GPUs or processes there are, and all processes make the same.

use std::fmt::Display;

use forge_compiler::compile::Module;
use forge_runtime::cluster::World;
use forge_runtime::cuda::{self, Gpu};

use super::{Backend, LayoutOptions};
use crate::gpu_check::GpuError;
use crate::{Error, Job, Observer, Program};

pub type Gpus = Vec<Box<dyn Gpu>>;

/// Every process calls `choose` and `agree_on_outcome` together.
pub struct BackendSelector<'a> {
    pub(super) job: Job<'a>,
    pub(super) options: LayoutOptions,
    /// The back end on which the run that is being resumed began.
    pub(super) began_on: Option<String>,
    opened: Option<Result<Gpus, cuda::Error>>,
}

/// Why a run is on its back end.
pub struct BackendReason {
    pub text: String,
    /// Whether it would have been on GPUs, had they worked.
    is_failure: bool,
}

/// Why `auto` passes over GPUs that it has opened.
pub enum Unsuitable {
    /// They are no faster.
    Slow(String),
    Unusable(String),
}

impl BackendReason {
    fn plain(text: impl Into<String>) -> BackendReason {
        BackendReason { text: text.into(), is_failure: false }
    }

    pub fn warn(&self, observer: &dyn Observer) {
        if self.is_failure {
            observer.warn(format_args!("using the CPU, since {}", self.text));
        }
    }
}

impl Unsuitable {
    /// `more` goes on with the sentence.
    pub fn slower(float64_rate: f64, more: &str) -> Unsuitable {
        let rate = float64_rate / 1e12;
        Unsuitable::Slow(format!(
            "the CPU should be faster: the GPU does {rate:.1} TFLOP/s in float64{more}"
        ))
    }

    /// Finds what is plain without preparing any data, such as a missing NVRTC.
    pub fn to_loading(module: &Module, gpus: &Gpus) -> Result<(), Unsuitable> {
        let binaries = &module.kernels.as_ref().expect("it was compiled for GPUs").binaries;
        gpus.iter().try_for_each(|gpu| gpu.can_load(binaries)).map_err(Unsuitable::unusable)
    }

    pub fn unusable(cause: impl Display) -> Unsuitable {
        Unsuitable::Unusable(cause.to_string())
    }
}

impl<'a> BackendSelector<'a> {
    /// Fails at once if ⟨backend cuda⟩ finds no GPUs, since that should not wait for the data.
    pub fn new(job: Job<'a>, options: LayoutOptions) -> Result<Self, Error> {
        if [options.devices, options.shards].contains(&Some(0)) {
            return Err(Error::usage("⟨devices⟩ and ⟨shards⟩ must be at least 1"));
        }
        let mut selector = BackendSelector { job, options, began_on: None, opened: None };
        if selector.is_required() {
            let found = selector.opened().as_ref().map(Vec::len).map_err(refusal)?;
            if let Some(wanted) = options.devices.filter(|&wanted| found < wanted) {
                return Err(refusal(format!(
                    "⟨devices⟩ is {wanted}, and only {found} can be seen"
                )));
            }
        }
        Ok(selector)
    }

    pub fn is_required(&self) -> bool {
        self.options.backend == Backend::Cuda
    }

    /// No more than ⟨devices⟩ of this process's GPUs.
    pub fn open(&self) -> Result<Gpus, cuda::Error> {
        cuda::open(self.job.resources.gpus, self.options.devices.unwrap_or(usize::MAX))
    }

    /// How many CPU devices this process is to use.
    pub fn cpu_devices(&self) -> usize {
        self.options.devices.unwrap_or_else(|| self.job.cores())
    }

    fn opened(&mut self) -> &Result<Gpus, cuda::Error> {
        let opened = self.opened.take().unwrap_or_else(|| self.open());
        self.opened.insert(opened)
    }

    /// The most GPUs that `choose` may give this process.
    pub fn available(&mut self) -> usize {
        match self.options.backend {
            Backend::Cpu => 0,
            _ => self.opened().as_ref().map_or(0, Vec::len),
        }
    }

    /// The GPUs to try, which are none for the CPU. Starting the driver takes longer than a small
    /// fit, so `auto` does that only if the work `could_gain`. It then has `weigh` judge the GPUs,
    /// given the float64 rate of the job's first.
    pub fn choose(
        &mut self,
        could_gain: bool,
        weigh: impl FnOnce(&Gpus, f64) -> Result<(), Unsuitable>,
    ) -> Result<(Gpus, BackendReason), Error> {
        let (opened, world) = (self.opened.take(), self.job.world);
        let cpu = |reason| Ok((Gpus::new(), reason));
        let settled = match (self.options.backend, self.began_on.as_deref()) {
            (Backend::Cpu, _) => return cpu(BackendReason::plain("⟨backend⟩ is cpu")),
            (Backend::Cuda, _) => Some("⟨backend⟩ is cuda"),
            (Backend::Auto, Some("cpu")) => {
                return cpu(BackendReason::plain("the run began on the CPU"));
            }
            (Backend::Auto, Some(_)) => Some("the run began on GPUs"),
            (Backend::Auto, None) if could_gain => None,
            (Backend::Auto, None) => {
                return cpu(BackendReason::plain("the model is too small to gain from a GPU"));
            }
        };
        let opened = opened.unwrap_or_else(|| self.open());
        let has_none = matches!(opened, Err(cuda::Error::NoDriver | cuda::Error::NoGpu));
        if let Some(why) = first_failure(world, opened.as_ref().err()) {
            let is_expected = has_none && settled.is_none();
            return cpu(if is_expected { BackendReason::plain(why) } else { self.fall_back(why)? });
        }
        let gpus = opened?;
        if let Some(text) = settled {
            return Ok((gpus, BackendReason::plain(text)));
        }
        let failure = match weigh(&gpus, world.broadcast_value(gpus[0].float64_rate())) {
            // Every process has the same model, sizes and rate.
            Err(Unsuitable::Slow(why)) => return cpu(BackendReason::plain(why)),
            Err(Unsuitable::Unusable(why)) => Some(why),
            Ok(()) => None,
        };
        match first_failure(world, failure) {
            Some(why) => cpu(self.fall_back(why)?),
            None => Ok((gpus, BackendReason::plain("the GPUs should be faster"))),
        }
    }

    /// Takes this process's outcome of a step in setting up its GPUs. If any process has failed,
    /// gives the reason for all to go back to the CPU.
    pub fn agree_on_outcome(
        &self,
        program: &Program,
        outcome: Result<(), GpuError>,
    ) -> Result<Option<BackendReason>, Error> {
        if let Err(GpuError::Host(error)) = outcome {
            return Err(program.fail(&[*error]));
        }
        first_failure(self.job.world, outcome.err()).map(|why| self.fall_back(why)).transpose()
    }

    fn fall_back(&self, why: String) -> Result<BackendReason, Error> {
        if self.is_required() {
            Err(refusal(why))
        } else {
            Ok(BackendReason { text: why, is_failure: true })
        }
    }
}

fn refusal(why: impl Display) -> Error {
    Error::with_help(
        format_args!("⟨backend cuda⟩ cannot be used: {why}"),
        "`forge devices` lists what was found. ⟨backend auto⟩ would go on with the CPU.",
    )
}

fn first_failure(world: &dyn World, mine: Option<impl Display>) -> Option<String> {
    let all = world.gather_values(mine.map(|why| why.to_string().trim_end().to_owned()));
    let first = all.into_iter().enumerate().find_map(|(rank, why)| {
        why.map(|why| if rank == 0 { why } else { format!("in process {rank}, {why}") })
    });
    world.broadcast_value(first)
}
