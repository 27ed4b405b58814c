//! List scheduling, one block at a time.

use std::collections::BTreeMap;

use super::ready::{Job, JobKey, ReadyList};
use super::{Loop, Order, Phase, Statement, Storage, Write, fission};
use crate::ir::{Graph, Id, Map, Node, Part, Scope, Set, Substitution, Unary};

/// Work that this many branches of a block need is done before them, though none may be taken.
const MANY_ARMS: usize = 3;

/// The statements that compute `roots`.
pub fn schedule(graph: &mut Graph, roots: &[Id], row_axes: &[Id], phase: Phase) -> Vec<Statement> {
    let row_axes = row_axes.iter().copied().collect();
    let mut scheduler =
        Scheduler { graph, row_axes, phase, bound: Vec::new(), known: Set::default() };
    scheduler.block(&[], Vec::new(), roots)
}

struct Scheduler<'a> {
    graph: &'a mut Graph,
    row_axes: Set<Id>,
    phase: Phase,
    bound: Vec<Id>,
    /// What has been computed, in this block or around it.
    known: Set<Id>,
}

impl Scheduler<'_> {
    fn block(&mut self, variables: &[Id], jobs: Vec<Job>, roots: &[Id]) -> Vec<Statement> {
        self.bound.extend(variables);
        let mut ready = self.ready_list(jobs, roots);
        let (mut statements, mut undeclared) = (Vec::new(), ready.own.clone());
        let mut declare = |this: &Self, owner: Id| {
            let storage = if undeclared.remove(&owner) { this.storage_of(owner) } else { vec![] };
            storage.into_iter().map(Statement::Declare)
        };
        loop {
            while let Some(id) = ready.take_node() {
                statements.extend(declare(self, id));
                statements.extend(self.finish(id));
                self.known.insert(id);
            }
            let Some((key, jobs)) = ready.take_jobs() else { break };
            for jobs in self.divide(key, jobs) {
                for job in &jobs {
                    statements.extend(declare(self, job.to.owner));
                }
                statements.extend(self.run(key, jobs));
            }
        }
        for id in &ready.own {
            self.known.remove(id);
        }
        self.bound.truncate(self.bound.len() - variables.len());
        statements
    }

    fn is_there(&self, id: Id) -> bool {
        match self.graph[id] {
            Node::Counter { .. } | Node::Bound { .. } => self.bound.contains(&id),
            _ => self.known.contains(&id) || self.phase.is_given(self.graph, id),
        }
    }

    /// The outermost nodes under `ids` whose variables are all bound, so that this block can compute
    /// them. `passed` has the nodes that an earlier search went through.
    fn frontier(&self, ids: impl IntoIterator<Item = Id>, passed: &mut Set<Id>) -> Vec<Id> {
        let (mut stack, mut found) = (Vec::from_iter(ids), Vec::new());
        while let Some(id) = stack.pop() {
            if self.is_there(id) {
                continue;
            }
            if self.graph.uses_only(id, &self.bound) {
                found.push(id);
            } else if passed.insert(id) {
                stack.extend(self.graph.operands(id));
            }
        }
        found
    }

    /// What a node reads, apart from what its jobs do.
    fn reads(&self, id: Id) -> Vec<Id> {
        match &self.graph[id] {
            Node::Collect(collect) => collect.shape.clone(),
            Node::Recurrence(recurrence) => {
                let steps = recurrence.tracks.iter().flat_map(|t| &t.step).flat_map(Part::operands);
                steps.chain(recurrence.variables()).collect()
            }
            _ => self.graph.operands(id).to_vec(),
        }
    }

    fn jobs_of(&self, owner: Id) -> Vec<Job> {
        match &self.graph[owner] {
            Node::Collect(collect) => self.jobs(owner, [&collect.parts]),
            Node::Recurrence(scan) => self.jobs(owner, scan.tracks.iter().map(|t| &t.start)),
            _ => Vec::new(),
        }
    }

    /// `parts` has a list for each of the owner's storages.
    fn jobs<'p>(&self, owner: Id, parts: impl IntoIterator<Item = &'p Vec<Part>>) -> Vec<Job> {
        let lists = self.storage_of(owner).into_iter().zip(parts);
        lists
            .flat_map(|(to, parts)| parts.iter().cloned().map(move |part| Job { to, part }))
            .collect()
    }

    fn storage_of(&self, owner: Id) -> Vec<Storage> {
        match &self.graph[owner] {
            Node::Collect(collect) => vec![Storage { array: owner, owner, fill: collect.fill }],
            Node::Recurrence(r) => {
                r.tracks.iter().map(|t| Storage { array: t.past, owner, fill: r.fill }).collect()
            }
            _ => Vec::new(),
        }
    }

    fn ready_list(&self, mut jobs: Vec<Job>, roots: &[Id]) -> ReadyList {
        let graph = &*self.graph;
        let (mut own, mut passed, mut surveyed) = (Set::default(), Set::default(), 0);
        let mut wanted = self.frontier(roots.iter().copied(), &mut passed);
        loop {
            for Job { part, .. } in &jobs[surveyed..] {
                // A branch computes for itself what only it needs. A loop has all that it can done ahead.
                wanted.extend(match part.scopes.first() {
                    Some(&Scope::When(condition)) => self.frontier([condition], &mut passed),
                    _ => self.frontier(part.operands(), &mut passed),
                });
            }
            surveyed = jobs.len();
            if wanted.is_empty() {
                wanted = self.shared_by_arms(&jobs, &own);
            }
            let Some(id) = wanted.pop() else { break };
            if own.insert(id) {
                wanted.extend(self.frontier(self.reads(id), &mut passed));
                jobs.extend(self.jobs_of(id));
            }
        }

        // A branch waits for the block's own nodes that it uses, and does not repeat them.
        let missing = |ids: Vec<Id>| ids.into_iter().filter(|&id| !self.is_there(id)).collect();
        let of_job = |job: &Job| {
            let shape = graph.shape(job.to.array).iter().filter(|_| own.contains(&job.to.owner));
            missing(job.part.operands().chain(shape.copied()).collect())
        };
        let of_node = |id| {
            missing(if own.contains(&id) { self.reads(id) } else { graph.operands(id).to_vec() })
        };
        let jobs = jobs.into_iter().map(|job| (self.key(&job), job)).collect();
        ReadyList::new(own.clone(), jobs, of_job, of_node)
    }

    /// What is needed whether or not some condition holds, or else by many branches. Computing it in
    /// each arm would double the code at every level of nesting, and repeat it along a chain.
    fn shared_by_arms(&self, jobs: &[Job], own: &Set<Id>) -> Vec<Id> {
        let graph = &*self.graph;
        let mut arms: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
        for job in jobs {
            if let Some(&Scope::When(condition)) = job.part.scopes.first() {
                arms.entry(condition).or_default().extend(job.part.operands());
            }
        }
        let is_due = |id| !own.contains(&id) && !self.is_there(id);
        let mut needed_by: Map<Id, Vec<Id>> = Map::default();
        for (&condition, operands) in arms.iter().filter(|_| arms.len() > 1) {
            for id in graph.reachable_where(operands, is_due) {
                needed_by.entry(id).or_default().push(condition);
            }
        }
        let is_shared = |id| {
            let is_enough = |conditions: &Vec<Id>| match conditions[..] {
                [first, second] => graph[second] == Node::Unary(Unary::Not, first),
                _ => conditions.len() >= MANY_ARMS,
            };
            needed_by.get(&id).is_some_and(is_enough) && graph.uses_only(id, &self.bound)
        };
        let roots: Vec<Id> = arms.into_values().flatten().collect();
        let unshared =
            graph.reachable_where(&roots, |id| needed_by.contains_key(&id) && !is_shared(id));
        let used = unshared.iter().flat_map(|&id| graph.operands(id)).chain(&roots);
        used.copied().filter(|&id| is_shared(id)).collect()
    }

    /// What completes a node, once its jobs are done.
    fn finish(&mut self, id: Id) -> Option<Statement> {
        Some(match self.graph[id].clone() {
            Node::Collect(_) => return None,
            Node::Recurrence(recurrence) => {
                let steps = self.jobs(id, recurrence.tracks.iter().map(|track| &track.step));
                let body = self.block(&recurrence.variables().collect::<Vec<_>>(), steps, &[]);
                let order = if recurrence.backward { Order::Backward } else { Order::Forward };
                Statement::Loop(Loop { counter: recurrence.counter, order, body })
            }
            Node::Ode(ode) => Statement::Solve {
                ode: id,
                body: self.block(&ode.variables(), Vec::new(), &ode.answer()),
            },
            _ => Statement::Compute(id),
        })
    }

    fn key(&self, job: &Job) -> JobKey {
        match job.part.scopes.first() {
            None => JobKey::Write,
            Some(&Scope::When(condition)) => JobKey::When(condition),
            Some(&Scope::Loop(counter)) => match self.graph.extent(counter) {
                extent if self.row_axes.contains(&extent) => JobKey::Rows(extent),
                extent => JobKey::Loop(extent),
            },
        }
    }

    /// The groups in which some jobs with one key run. A batch of walkers is always one loop.
    fn divide(&self, key: JobKey, jobs: Vec<Job>) -> Vec<Vec<Job>> {
        match key {
            JobKey::Loop(extent) | JobKey::Rows(extent)
                if self.bound.is_empty() && !self.graph.is_batch(extent) =>
            {
                fission::distribute(self.graph, jobs)
            }
            _ => vec![jobs],
        }
    }

    fn run(&mut self, key: JobKey, mut jobs: Vec<Job>) -> Vec<Statement> {
        if key == JobKey::Write {
            let write = |Job { to, part }| Write { to, at: part.at, value: part.value };
            return jobs.into_iter().map(write).map(Statement::Write).collect();
        }
        let heads: Vec<Id> = jobs.iter_mut().map(|job| job.part.scopes.remove(0).id()).collect();
        if let JobKey::When(condition) = key {
            return vec![Statement::When { condition, body: self.block(&[], jobs, &[]) }];
        }
        let (counter, mut merges) = (heads[0], Map::default());
        for (job, head) in jobs.iter_mut().zip(heads).filter(|(_, head)| *head != counter) {
            let merge = merges.entry(head).or_insert_with(|| Substitution::new([(head, counter)]));
            merge.apply_to_part(self.graph, &mut job.part);
        }
        let body = self.block(&[counter], jobs, &[]);
        vec![Statement::Loop(Loop { counter, order: Order::Any, body })]
    }
}
