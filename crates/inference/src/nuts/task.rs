//! One chain at work: answering its requests for gradients, and recording its draws.

use super::start::{self, Interruption, Survey};
use super::{
    Activity, Chain, ChainFailure, Findings, GradientRequest, NutsFailure, NutsSettings, Result,
    SavedChain, Site, Transition, Tuning,
};
use crate::columns::{self, Column};
use crate::density::{Density, Evaluator, Fault, Query, Variable};
use crate::method::{Progress, Record};
use crate::statistics::{BatchMeans, Totals};

/// A constrained parameter gets this large only by running into the end of the floating-point range.
const OVERFLOWING: f64 = 1e300;

/// A chain hands its rows on once they have this many numbers.
const BUFFER: usize = 1 << 12;

/// The log density at the position that a chain asked about.
type Reply = Result<f64, Fault>;

/// What all of a run's chains share while they advance.
pub struct Plan<'a> {
    pub settings: &'a NutsSettings,
    pub columns: &'a [Column<'a>],
    /// The iteration at which chains stop.
    pub goal: u64,
    pub record: &'a Record<'a>,
}

/// One thread's means of evaluating the model.
pub struct ChainWorker<'a> {
    density: &'a dyn Density,
    evaluator: Box<dyn Evaluator + 'a>,
    row: Vec<u64>,
    counted_solves: u64,
}

impl<'a> ChainWorker<'a> {
    pub fn new(density: &'a dyn Density) -> ChainWorker<'a> {
        let slots = density.variables().iter().map(Variable::elements).sum();
        ChainWorker {
            density,
            evaluator: density.evaluator(),
            row: vec![0; slots],
            counted_solves: 0,
        }
    }

    /// How many chains it takes at once.
    pub fn lanes(&self) -> usize {
        self.evaluator.lanes()
    }

    /// Searches for the chains' starts. Gives `None` if it gave up.
    pub fn survey(
        &mut self,
        tuning: &Tuning,
        should_give_up: &dyn Fn() -> bool,
    ) -> Result<Option<Survey>> {
        match start::survey(&mut *self.evaluator, self.density, tuning, should_give_up) {
            Ok(survey) => Ok(Some(survey)),
            Err(Interruption::GaveUp) => Ok(None),
            Err(Interruption::Fault { fault, position, activity }) => Err(NutsFailure::Fault {
                fault,
                site: Site { chain: 1, iteration: 0, position, activity },
            }),
        }
    }

    /// The solves that have failed since this was last asked.
    fn newly_failed_solves(&mut self) -> u64 {
        let failed = self.evaluator.failed_solves();
        failed - std::mem::replace(&mut self.counted_solves, failed)
    }
}

pub struct ChainTask {
    /// From 0.
    pub index: usize,
    chain: Chain,
    totals: Totals,
    unkept: BatchMeans,
    findings: Findings,
    /// Rows that have not been handed on.
    rows: Vec<u64>,
    /// Failed in the trajectory under way. They count when it ends, since a restart repeats it.
    failed_solves: u64,
}

impl ChainTask {
    pub fn new(index: usize, saved: SavedChain, worker: &mut ChainWorker) -> Result<ChainTask> {
        let SavedChain { state, totals, unkept, findings } = saved;
        if !state.suits(worker.evaluator.multilevel().hierarchy()) {
            return Err(NutsFailure::OtherHierarchy);
        }
        let (iteration, position) = (state.iteration(), state.position().to_vec());
        let site = Site { chain: index + 1, iteration, position, activity: Activity::Gradient };
        let chain = Chain::new(state, worker.evaluator.multilevel());
        let chain = chain.map_err(|fault| NutsFailure::Fault { fault, site })?;
        Ok(ChainTask { index, chain, totals, unkept, findings, rows: Vec::new(), failed_solves: 0 })
    }

    pub fn iteration(&self) -> u64 {
        self.chain.state().iteration()
    }

    pub fn progress(&self, settings: &NutsSettings) -> Progress {
        let (steps, divergences) = (self.iteration(), self.totals.divergences);
        let status = if steps < settings.tuning.warmup { "warming up" } else { "drawing" };
        Progress { stream: self.index, steps, divergences, status: status.into() }
    }

    pub fn save(&self) -> SavedChain {
        let (state, unkept) = (self.chain.state().clone(), self.unkept.clone());
        SavedChain { state, totals: self.totals, unkept, findings: self.findings.clone() }
    }

    /// Finds a start, unless it has one. Gives false if it gave up.
    pub fn start(
        &mut self,
        worker: &mut ChainWorker,
        should_give_up: impl Fn() -> bool,
    ) -> Result<bool> {
        while !self.chain.state().has_started() {
            if should_give_up() {
                return Ok(false);
            }
            let GradientRequest { position, .. } = self.chain.request();
            let overlaid = worker.evaluator.start(position);
            overlaid.map_err(|fault| self.fault_at_request(fault, Activity::Start))?;
            let answer = self.ask(worker);
            self.feed(answer, worker)?;
        }
        worker.newly_failed_solves();
        Ok(true)
    }

    /// Takes at least one gradient for each task that has not reached the plan's goal, then goes on
    /// until all have or until `should_yield`. The tasks ask for their gradients together, wherever
    /// they are in their trajectories.
    pub fn advance(
        tasks: &mut [&mut ChainTask],
        plan: &Plan,
        worker: &mut ChainWorker,
        should_yield: impl FnMut() -> bool,
    ) -> Result<()> {
        let outcome = Self::take_gradients(tasks, plan, worker, should_yield);
        tasks[0].failed_solves += worker.newly_failed_solves();
        tasks.iter_mut().for_each(|task| task.flush(plan));
        outcome
    }

    fn take_gradients(
        tasks: &mut [&mut ChainTask],
        plan: &Plan,
        worker: &mut ChainWorker,
        mut should_yield: impl FnMut() -> bool,
    ) -> Result<()> {
        let is_due = |task: &ChainTask| task.iteration() < plan.goal;
        while tasks.iter().any(|task| is_due(task)) {
            if let [task] = tasks {
                let answer = task.ask(worker);
                task.proceed(answer, plan, worker)?;
            } else {
                let queries = tasks.iter_mut().filter(|task| is_due(task)).map(|task| {
                    let GradientRequest { position, gradient, .. } = task.chain.request();
                    Query::new(position, gradient)
                });
                let mut queries: Vec<Query> = queries.collect();
                worker.evaluator.gradients(&mut queries);
                // Each query has its own share of these.
                worker.newly_failed_solves();
                let answers = queries.into_iter().map(|query| (query.answer, query.failed_solves));
                let answers: Vec<_> = answers.collect();
                for (task, (answer, failed)) in
                    tasks.iter_mut().filter(|task| is_due(task)).zip(answers)
                {
                    task.failed_solves += failed;
                    task.proceed(answer, plan, worker)?;
                }
            }
            if should_yield() {
                break;
            }
        }
        Ok(())
    }

    fn flush(&mut self, plan: &Plan) {
        if !self.rows.is_empty() {
            (plan.record)(self.index, &self.rows);
            self.rows.clear();
        }
    }

    #[inline]
    fn ask(&mut self, worker: &mut ChainWorker) -> Reply {
        let GradientRequest { position, gradient, .. } = self.chain.request();
        worker.evaluator.gradient(position, gradient)
    }

    /// Takes an answer, and records the draw if that ends an iteration.
    #[inline]
    fn proceed(&mut self, answer: Reply, plan: &Plan, worker: &mut ChainWorker) -> Result<()> {
        let (before, is_drawing) =
            (self.chain.state().gradients(), self.iteration() >= plan.settings.tuning.warmup);
        let finished = self.feed(answer, worker)?;
        if let Some(transition) = &finished {
            self.record(transition, plan, worker)?;
        }
        // The state counts a trajectory's gradients when it ends.
        if finished.is_some() || self.chain.state().gradients() != before {
            let failed = std::mem::take(&mut self.failed_solves) + worker.newly_failed_solves();
            self.totals.failed_solves += if is_drawing { failed } else { 0 };
        }
        Ok(())
    }

    #[inline]
    fn feed(&mut self, answer: Reply, worker: &mut ChainWorker) -> Result<Option<Transition>> {
        let log_density = match answer {
            // No chain has been there.
            Err(Fault::Check) if self.chain.is_probing() => f64::NAN,
            answer => answer.map_err(|fault| self.fault_at_request(fault, Activity::Gradient))?,
        };
        self.chain.feed(log_density, worker.evaluator.multilevel()).map_err(|breakdown| {
            match breakdown {
                ChainFailure::NoStart => NutsFailure::NoStart(
                    self.site(self.chain.state().position(), Activity::Gradient),
                ),
                ChainFailure::Runaway { coordinate } => {
                    let moved =
                        columns::moved_by(coordinate, None, worker.density, &mut *worker.evaluator);
                    self.improper(moved.map(|(name, _)| name))
                }
                ChainFailure::Fault(fault) => self.fault_at_request(fault, Activity::Gradient),
            }
        })
    }

    fn record(
        &mut self,
        transition: &Transition,
        plan: &Plan,
        worker: &mut ChainWorker,
    ) -> Result<()> {
        let NutsSettings { tuning, thin, .. } = plan.settings;
        let Some(draw) = (self.iteration() - 1).checked_sub(tuning.warmup) else { return Ok(()) };
        self.totals.transitions += 1;
        self.totals.divergences += u64::from(transition.divergent);
        self.totals.max_depth_hits += u64::from(transition.depth == tuning.max_depth);
        self.findings.visit(self.chain.state().position());
        if !draw.is_multiple_of(*thin) {
            return Ok(());
        }
        let (position, key) = (self.chain.state().position(), self.chain.state().output_key());
        let recorded = worker.evaluator.record(position, key, &mut worker.row);
        recorded.map_err(|fault| NutsFailure::Fault {
            fault,
            site: self.site(position, Activity::Record { key }),
        })?;
        if let Some(column) = overflowing(worker.density.variables(), &worker.row) {
            return Err(self.improper(Some(column.name())));
        }
        let left_out = plan.settings.unkept(worker.density.variables());
        let values = left_out.flat_map(|(_, slots)| &worker.row[slots]);
        self.unkept.push(values.copied().map(f64::from_bits));
        self.rows.extend(transition.words());
        self.rows.extend(plan.columns.iter().map(|column| worker.row[column.slot]));
        if self.rows.len() >= BUFFER {
            self.flush(plan);
        }
        Ok(())
    }

    fn improper(&self, variable: Option<String>) -> NutsFailure {
        let is_on_ridge = variable.as_ref().is_some_and(|name| self.findings.ridge.contains(name));
        let ridge = if is_on_ridge { self.findings.ridge.clone() } else { Vec::new() };
        NutsFailure::Improper { chain: self.index + 1, variable, ridge }
    }

    fn site(&self, position: &[f64], activity: Activity) -> Site {
        let (chain, iteration) = (self.index + 1, self.iteration());
        Site { chain, iteration, position: position.to_vec(), activity }
    }

    fn fault_at_request(&mut self, fault: Fault, activity: Activity) -> NutsFailure {
        let position = self.chain.request().position.to_vec();
        NutsFailure::Fault { fault, site: self.site(&position, activity) }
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
