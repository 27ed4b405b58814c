//! A posterior's density and gradient, from one program with its passes on GPUs and on the host.

use forge_inference::density::{Evaluator, Fault};
use forge_inference::nuts::START_ATTEMPTS;
use forge_runtime::cuda::GpuGroup;
use forge_runtime::execute::{Instance, Pass, Passes, Share, Shares, ThreadPool};

use super::Posterior;
use super::evaluator::CpuEvaluator;
use crate::bind::invocation::{Invocation, run};
use crate::diagnose;
use crate::gpu_check::{Expected, GpuError, lock, noise, nudged};

/// The second point is this much nearer to zero, where no huge term hides the others.
const CLOSER: f64 = 0.1;

struct TestPoint {
    position: Vec<f64>,
    expected: Expected,
}

impl Posterior<'_> {
    /// Checks every GPU at the `given` position, or else at two such as chains start from. Peers
    /// must call it together.
    pub fn check_gpus(&self, given: Option<&[f64]>) -> Result<(), GpuError> {
        let Some(acceleration) = &self.acceleration else { return Ok(()) };
        let points = match given {
            Some(position) => self.point(position.into()).map(Vec::from_iter),
            None => self.starting_points(),
        };
        let points = points.map_err(diagnose::failed_load)?;
        if points.is_empty() {
            return Err(GpuError::Unchecked);
        }
        // As many at once as in the run, since each has buffers of its own.
        let lanes = points.iter().cycle().take(acceleration.lanes.max(points.len()));
        let lanes: Vec<&TestPoint> = lanes.collect();
        lock(&acceleration.idle).iter_mut().try_for_each(|group| self.check_group(group, &lanes))
    }

    fn starting_points(&self) -> Result<Vec<TestPoint>, Fault> {
        let (mut host, mut points, mut radius) = (CpuEvaluator::new(self), Vec::new(), 2.0);
        for attempt in 0..START_ATTEMPTS {
            let position = noise(attempt).take(self.bound.dimension).map(|x| radius * x);
            let mut position: Vec<f64> = position.collect();
            // Given starting values may all be zero, or extreme, so every other try is without them.
            let started = if attempt % 2 == 0 { host.start(&mut position) } else { Ok(()) };
            let point = match started {
                Err(Fault::Check) => None,
                started => started.and_then(|()| self.point(position))?,
            };
            radius *= if point.is_some() { CLOSER } else { 0.9 };
            points.extend(point);
            if points.len() == 2 {
                break;
            }
        }
        Ok(points)
    }

    /// `None` where a run would not use this program's answer, or could not start.
    fn point(&self, position: Vec<f64>) -> Result<Option<TestPoint>, Fault> {
        let mut invocation = Invocation::new(self.usual(), &self.bound);
        let mut on_host = |position: &[f64]| {
            invocation.move_to(position);
            // SAFETY: `Invocation::new` set every import.
            unsafe {
                run(&mut [&mut invocation.instance], &mut ThreadPool::serial(), self.peers())
            }?;
            Ok(self.results(&invocation))
        };
        let values = on_host(&position)?;
        if !values[0].is_finite() {
            return Ok(None);
        }
        let expected = Expected::new(values, &on_host(&nudged(&position))?);
        Ok(Some(TestPoint { position, expected }))
    }

    /// The density and the gradient of a program that has run; NaN unless a run would use them.
    fn results(&self, invocation: &Invocation) -> Vec<f64> {
        let mut results = vec![0.0; 1 + self.bound.dimension];
        // SAFETY: it is a gradient program, and has run.
        match unsafe { invocation.result(&mut results[1..]) } {
            Ok((density, is_sure)) if is_sure || !self.gpus_take_fast_path() => {
                results[0] = density
            }
            _ => results.fill(f64::NAN),
        }
        results
    }

    fn check_group(&self, group: &mut GpuGroup, points: &[&TestPoint]) -> Result<(), GpuError> {
        let mut lanes =
            Vec::from_iter(points.iter().map(|_| Invocation::new(self.usual(), &self.bound)));
        let instances = lanes.iter_mut().zip(points).map(|(lane, point)| {
            lane.move_to(&point.position);
            &mut lane.instance
        });
        let mut passes = OrOnHost { group, host: ThreadPool::serial() };
        // SAFETY: `Invocation::new` set every import, and the group was made for this program.
        let outcome = unsafe { run(&mut instances.collect::<Vec<_>>(), &mut passes, self.peers()) };
        if let Some(failure) = group.failure.take() {
            return Err(failure.into());
        }
        for (lane, TestPoint { expected, .. }) in lanes.iter().zip(points) {
            let found = outcome.map_or(vec![f64::NAN], |()| self.results(lane));
            if let Some((at, found, expected)) = expected.mismatch(found) {
                let quantity = self.name_of_result(at);
                return Err(GpuError::Mismatch { gpus: group.names(), quantity, found, expected });
            }
        }
        Ok(())
    }

    fn name_of_result(&self, at: usize) -> String {
        let parameters = self.parameters().iter().enumerate();
        let mut names = parameters.flat_map(|(param, one)| {
            std::iter::repeat_n(&one.name, self.bound.coordinates_of(param))
        });
        let name = at.checked_sub(1).and_then(|coordinate| names.nth(coordinate));
        name.map_or("the log density".into(), |name| format!("the gradient in `{name}`"))
    }
}

/// Has the host take a pass on which a GPU fails, so that the process stays in step with its peers.
/// The group keeps the failure.
struct OrOnHost<'a> {
    group: &'a mut GpuGroup,
    host: ThreadPool,
}

impl Passes for OrOnHost<'_> {
    unsafe fn run(&mut self, pass: &Pass, instances: &mut [&mut Instance]) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.group.run(pass, instances) {
                Err(Fault::Device) => self.host.run(pass, instances),
                outcome => outcome,
            }
        }
    }
}

impl Shares for OrOnHost<'_> {
    unsafe fn run_share(
        &mut self,
        pass: &Pass,
        instances: &mut [&mut Instance],
        share: Share,
        results: &mut Vec<u64>,
    ) -> Result<(), Fault> {
        let before = results.len();
        // SAFETY: the caller's promise.
        unsafe {
            match self.group.run_share(pass, instances, share, results) {
                Err(Fault::Device) => {
                    results.truncate(before);
                    self.host.run_share(pass, instances, share, results)
                }
                outcome => outcome,
            }
        }
    }
}
