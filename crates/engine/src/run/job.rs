//! One chain at work: answering its requests and recording its draws.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use forge_inference::density::{Density, Evaluator, Fault, Query, Variable};
use forge_inference::nuts::{Chain, ChainFailure, ChainState, GradientRequest, Transition};
use forge_inference::statistics::{BatchMeans, Totals};

use super::chain_file::ChainFile;
use super::checkpoint::SavedChain;
use super::columns::{Column, SAMPLER_COLUMNS, columns};
use super::draws::Block;
use super::{Activity, Error, Progress, Settings, Site, unkept};

/// A constrained parameter gets this large only by running into the end of the floating-point range.
const OVERFLOWING: f64 = 1e300;

/// An interrupt lets the search for starts last this long, so that a quick one ends in a checkpoint.
const QUICK_SEARCH: Duration = Duration::from_secs(1);

/// Tells whether to give up a search for starts that begins now.
pub fn impatience(interrupt: &AtomicBool) -> impl Fn() -> bool {
    let began = Instant::now();
    move || interrupt.load(Relaxed) && began.elapsed() >= QUICK_SEARCH
}

/// What all of a run's chains share.
pub struct Plan<'a> {
    pub target: &'a dyn Density,
    pub settings: &'a Settings,
    pub columns: Vec<Column<'a>>,
    /// The iteration at which chains stop.
    pub goal: u64,
}

impl Plan<'_> {
    /// The numbers in a row of a chain file.
    pub fn width(&self) -> usize {
        SAMPLER_COLUMNS.len() + self.columns.len()
    }
}

/// One thread's means of evaluating the model.
pub struct Device<'a> {
    evaluator: Box<dyn Evaluator + 'a>,
    row: Vec<u64>,
    counted_solves: u64,
}

impl<'a> Device<'a> {
    pub fn new(target: &'a dyn Density) -> Device<'a> {
        let slots = target.variables().iter().map(Variable::elements).sum();
        Device { evaluator: target.evaluator(), row: vec![0; slots], counted_solves: 0 }
    }

    /// One for each of `threads`, but no more than there are chains.
    pub fn several(plan: &Plan<'a>, threads: usize) -> Vec<Device<'a>> {
        (0..threads.clamp(1, plan.settings.chains)).map(|_| Device::new(plan.target)).collect()
    }

    /// How many chains it takes at once.
    pub fn lanes(&self) -> usize {
        self.evaluator.lanes()
    }

    /// The solves that have failed since this was last asked.
    fn newly_failed_solves(&mut self) -> u64 {
        let failed = self.evaluator.failed_solves();
        failed - std::mem::replace(&mut self.counted_solves, failed)
    }
}

pub struct Job {
    /// From 0.
    pub index: usize,
    pub chain: Chain,
    pub totals: Totals,
    pub file: ChainFile,
    /// A copy of the file's rows, where they are few enough to keep for the summary.
    pub kept: Option<Block>,
    /// What it remembers of the parameters that are not in the file.
    pub unkept: BatchMeans,
    /// Failed in the trajectory under way. They count when it ends, since a restart repeats it.
    failed_solves: u64,
}

impl Job {
    pub fn new(index: usize, state: ChainState, totals: Totals, file: ChainFile) -> Job {
        let (chain, unkept) = (Chain::new(state), BatchMeans::default());
        Job { index, chain, totals, file, kept: None, unkept, failed_solves: 0 }
    }

    pub fn keep_draws(&mut self, plan: &Plan) {
        self.kept = Some(Block::new(plan.width(), plan.settings.rows() as usize));
    }

    pub fn iteration(&self) -> u64 {
        self.chain.state().iteration()
    }

    pub fn progress(&self) -> Progress {
        Progress { iteration: self.iteration(), divergences: self.totals.divergences }
    }

    pub fn save(&self) -> SavedChain {
        SavedChain {
            state: self.chain.state().clone(),
            totals: self.totals,
            file: self.file.extent(),
        }
    }

    /// Finds a start, and writes nothing.
    pub fn start(
        &mut self,
        plan: &Plan,
        device: &mut Device,
        should_give_up: impl Fn() -> bool,
    ) -> Result<(), Error> {
        while !self.chain.state().has_started() {
            if should_give_up() {
                return Err(Error::Interrupted);
            }
            let GradientRequest { position, .. } = self.chain.request();
            let overlaid = device.evaluator.start(position);
            overlaid.map_err(|fault| self.fault_at_request(fault, Activity::Start))?;
            let answer = self.ask(device);
            self.feed(answer, plan, device)?;
        }
        device.newly_failed_solves();
        Ok(())
    }

    /// Takes at least one gradient for each job that has not reached the plan's goal, then goes on
    /// until all have or until `should_yield`. The jobs ask for their gradients together, wherever
    /// they are in their trajectories.
    pub fn advance(
        jobs: &mut [&mut Job],
        plan: &Plan,
        device: &mut Device,
        should_yield: impl Fn() -> bool,
    ) -> Result<(), Error> {
        let is_due = |job: &Job| job.iteration() < plan.goal;
        while jobs.iter().any(|job| is_due(job)) {
            if let [job] = jobs {
                let answer = job.ask(device);
                job.proceed(answer, plan, device)?;
            } else {
                let queries = jobs.iter_mut().filter(|job| is_due(job)).map(|job| {
                    let GradientRequest { position, gradient, .. } = job.chain.request();
                    Query::new(position, gradient)
                });
                let mut queries: Vec<Query> = queries.collect();
                device.evaluator.gradients(&mut queries);
                // Each query has its own share of these.
                device.newly_failed_solves();
                let answers = queries.into_iter().map(|query| (query.answer, query.failed_solves));
                let answers: Vec<_> = answers.collect();
                for (job, (answer, failed)) in
                    jobs.iter_mut().filter(|job| is_due(job)).zip(answers)
                {
                    job.failed_solves += failed;
                    job.proceed(answer, plan, device)?;
                }
            }
            if should_yield() {
                break;
            }
        }
        jobs[0].failed_solves += device.newly_failed_solves();
        jobs.iter_mut().try_for_each(|job| job.file.flush())
    }

    #[inline]
    fn ask(&mut self, device: &mut Device) -> Result<f64, Fault> {
        let GradientRequest { position, gradient, .. } = self.chain.request();
        device.evaluator.gradient(position, gradient)
    }

    /// Takes an answer, and records the draw if that ends an iteration.
    #[inline]
    fn proceed(
        &mut self,
        answer: Result<f64, Fault>,
        plan: &Plan,
        device: &mut Device,
    ) -> Result<(), Error> {
        if let Some(transition) = self.feed(answer, plan, device)? {
            self.record(&transition, plan, device)?;
            let failed = std::mem::take(&mut self.failed_solves) + device.newly_failed_solves();
            self.totals.failed_solves += if self.totals.transitions > 0 { failed } else { 0 };
        }
        Ok(())
    }

    #[inline]
    fn feed(
        &mut self,
        log_density: Result<f64, Fault>,
        plan: &Plan,
        device: &mut Device,
    ) -> Result<Option<Transition>, Error> {
        let log_density =
            log_density.map_err(|fault| self.fault_at_request(fault, Activity::Gradient))?;
        self.chain.feed(log_density).map_err(|breakdown| match breakdown {
            ChainFailure::NoStart => {
                Error::NoStart(self.site(self.chain.state().position(), Activity::Gradient))
            }
            ChainFailure::Runaway { coordinate } => Error::Improper {
                chain: self.index + 1,
                variable: parameter_at(coordinate, plan.target, device),
            },
        })
    }

    fn record(
        &mut self,
        transition: &Transition,
        plan: &Plan,
        device: &mut Device,
    ) -> Result<(), Error> {
        let Settings { tuning, thin, keep, .. } = plan.settings;
        let Some(draw) = (self.iteration() - 1).checked_sub(tuning.warmup) else { return Ok(()) };
        self.totals.transitions += 1;
        self.totals.divergences += u64::from(transition.divergent);
        self.totals.max_depth_hits += u64::from(transition.depth == tuning.max_depth);
        if !draw.is_multiple_of(*thin) {
            return Ok(());
        }
        let (position, key) = (self.chain.state().position(), self.chain.state().output_key());
        let recorded = device.evaluator.record(position, key, &mut device.row);
        recorded.map_err(|fault| Error::Fault {
            fault,
            site: self.site(position, Activity::Record { key }),
        })?;
        if let Some(column) = overflowing(plan.target.variables(), &device.row) {
            return Err(Error::Improper { chain: self.index + 1, variable: Some(column.name()) });
        }
        let left_out = unkept::parameters(plan.target.variables(), keep);
        let values = left_out.flat_map(|(_, slots)| &device.row[slots]);
        self.unkept.push(draw / thin, values.copied().map(f64::from_bits));
        if let Some(kept) = &mut self.kept {
            kept.push_draw(transition, &plan.columns, &device.row);
        }
        self.file.append(transition, &plan.columns, &device.row)
    }

    fn site(&self, position: &[f64], activity: Activity) -> Site {
        Site {
            chain: self.index + 1,
            iteration: self.iteration(),
            position: position.to_vec(),
            activity,
        }
    }

    fn fault_at_request(&mut self, fault: Fault, activity: Activity) -> Error {
        let position = self.chain.request().position.to_vec();
        Error::Fault { fault, site: self.site(&position, activity) }
    }
}

/// The first element of a parameter in a recorded row that has run out of range.
fn overflowing<'a>(variables: &'a [Variable], mut row: &[u64]) -> Option<Column<'a>> {
    variables.iter().take_while(|variable| variable.is_parameter).find_map(|variable| {
        let own = row.split_off(..variable.elements())?;
        let slot = own.iter().position(|&bits| f64::from_bits(bits).abs() > OVERFLOWING)?;
        Some(Column::at(variable, slot))
    })
}

/// The name of the first parameter element that an unconstrained coordinate moves.
fn parameter_at(coordinate: usize, target: &dyn Density, device: &mut Device) -> Option<String> {
    let mut position = vec![0.0; target.dimension()];
    device.evaluator.record(&position, 0, &mut device.row).ok()?;
    let before = device.row.clone();
    position[coordinate] = 0.5;
    device.evaluator.record(&position, 0, &mut device.row).ok()?;
    let moved = |column: &&Column| {
        column.variable.is_parameter && before[column.slot] != device.row[column.slot]
    };
    columns(target.variables(), &[]).ok()?.iter().find(moved).map(Column::name)
}
