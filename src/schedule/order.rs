//! List scheduling, one block at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::{Loop, Order, Phase, Statement, Storage, Write};
use crate::ir::{Graph, Id, Map, Node, Part, Scope, Set, Substitution, Unary};

/// The statements that compute `roots`.
pub fn schedule(graph: &mut Graph, roots: &[Id], row_axes: &[Id], phase: Phase) -> Vec<Statement> {
    let mut scheduler =
        Scheduler { graph, row_axes, phase, bound: Vec::new(), known: Set::default() };
    scheduler.block(&[], Vec::new(), roots)
}

/// What is left to do of one part.
struct Job {
    to: Storage,
    part: Part,
}

struct Scheduler<'a> {
    graph: &'a mut Graph,
    row_axes: &'a [Id],
    phase: Phase,
    bound: Vec<Id>,
    /// What has been computed, in this block or around it.
    known: Set<Id>,
}

/// The work of one block.
#[derive(Default)]
struct Agenda {
    /// Nodes, each with those of this block that must come first.
    nodes: Vec<(Id, Vec<Id>)>,
    jobs: Vec<(Job, Vec<Id>)>,
    /// How many jobs each `Collect` or recurrence of this block still has.
    unfinished: Map<Id, usize>,
    undeclared: Set<Id>,
    statements: Vec<Statement>,
}

/// Jobs with the same key can run in one statement.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Loop(Id),
    When(Id),
    /// Last, so that as much as possible is ready to join the pass.
    Rows(Id),
}

impl Scheduler<'_> {
    fn block(&mut self, variables: &[Id], jobs: Vec<Job>, roots: &[Id]) -> Vec<Statement> {
        self.bound.extend(variables);
        let mut agenda = self.agenda(jobs, roots);
        let local: Vec<Id> = agenda.nodes.iter().map(|(id, _)| *id).collect();
        while !(agenda.nodes.is_empty() && agenda.jobs.is_empty()) {
            if !self.run_straight_line(&mut agenda) {
                self.run_one_group(&mut agenda);
            }
        }
        for id in local {
            self.known.remove(&id);
        }
        self.bound.truncate(self.bound.len() - variables.len());
        agenda.statements
    }

    fn is_there(&self, id: Id) -> bool {
        match self.graph[id] {
            Node::Counter { .. } | Node::Bound { .. } => self.bound.contains(&id),
            _ => self.known.contains(&id) || self.phase.is_given(self.graph, id),
        }
    }

    /// The nodes under `ids` that could be computed in this block, and are not under another such.
    fn frontier(&self, ids: impl IntoIterator<Item = Id>) -> Vec<Id> {
        let (mut stack, mut seen, mut found) = (Vec::from_iter(ids), Set::default(), Vec::new());
        while let Some(id) = stack.pop() {
            if self.is_there(id) || !seen.insert(id) {
                continue;
            }
            if self.graph.uses_only(id, &self.bound) {
                found.push(id);
            } else {
                stack.extend(self.graph.operands(id));
            }
        }
        found
    }

    /// A branch computes for itself what only it needs. A loop has all that it can done ahead.
    fn needs(&self, part: &Part) -> Vec<Id> {
        match part.scopes.first() {
            Some(&Scope::When(condition)) => self.frontier([condition]),
            _ => self.frontier(part.operands()),
        }
    }

    fn jobs_of(&self, owner: Id) -> Vec<Job> {
        let jobs = |array, fill, parts: &[Part]| -> Vec<Job> {
            parts
                .iter()
                .map(|part| Job { to: Storage { array, owner, fill }, part: part.clone() })
                .collect()
        };
        match &self.graph[owner] {
            Node::Collect(collect) => jobs(owner, collect.fill, &collect.parts),
            Node::Recurrence(r) => {
                r.tracks.iter().flat_map(|t| jobs(t.past, r.fill, &t.start)).collect()
            }
            _ => Vec::new(),
        }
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

    fn agenda(&self, mut jobs: Vec<Job>, roots: &[Id]) -> Agenda {
        let graph = &*self.graph;
        let mut agenda = Agenda::default();
        let mut wanted: Vec<Id> = self.frontier(roots.iter().copied());
        let mut local = Set::default();
        loop {
            for job in jobs.drain(..) {
                let shape = graph.shape(job.to.array).iter().copied();
                let is_local = local.contains(&job.to.owner);
                let mut needs = self.needs(&job.part);
                needs.extend(self.frontier(shape.filter(|_| is_local)));
                wanted.extend(&needs);
                agenda.jobs.push((job, needs));
            }
            if wanted.is_empty() {
                wanted = self.needed_by_both_arms(&agenda, &local);
            }
            let Some(id) = wanted.pop() else { break };
            if !local.insert(id) {
                continue;
            }
            let needs = match &graph[id] {
                Node::Collect(collect) => self.frontier(collect.shape.iter().copied()),
                Node::Recurrence(recurrence) => {
                    let steps =
                        recurrence.tracks.iter().flat_map(|t| &t.step).flat_map(Part::operands);
                    self.frontier(steps.chain(recurrence.variables()))
                }
                _ => self.frontier(graph.operands(id).iter().copied()),
            };
            wanted.extend(&needs);
            agenda.nodes.push((id, needs));
            jobs = self.jobs_of(id);
            agenda.unfinished.insert(id, jobs.len());
            agenda.undeclared.insert(id);
        }
        for (job, needs) in &mut agenda.jobs {
            if let Some(Scope::When(_)) = job.part.scopes.first() {
                needs.extend(self.local_under(&job.part, &local));
            }
        }
        agenda.nodes.sort_unstable_by_key(|(id, _)| *id);
        agenda
    }

    /// What is needed whether or not some condition holds. Computing it in each arm would double
    /// the code at every level of nesting.
    fn needed_by_both_arms(&self, agenda: &Agenda, local: &Set<Id>) -> Vec<Id> {
        let graph = &*self.graph;
        let mut arms: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
        for (job, _) in &agenda.jobs {
            if let Some(&Scope::When(condition)) = job.part.scopes.first() {
                arms.entry(condition).or_default().extend(job.part.operands());
            }
        }
        let is_due = |id| !local.contains(&id) && !self.is_there(id);
        let shared = arms.iter().flat_map(|(&condition, first)| {
            let Node::Unary(Unary::Not, opposite) = graph[condition] else { return Vec::new() };
            let second =
                graph.reachable_where(arms.get(&opposite).map_or(&[], Vec::as_slice), is_due);
            let is_shared =
                |id| second.binary_search(&id).is_ok() && graph.uses_only(id, &self.bound);
            let own = graph.reachable_where(first, |id| is_due(id) && !is_shared(id));
            let used = own.iter().flat_map(|&id| graph.operands(id)).chain(first);
            used.copied().filter(|&id| is_shared(id)).collect()
        });
        shared.collect()
    }

    /// What a branch uses of this block's own nodes, which it should wait for and not repeat.
    fn local_under(&self, part: &Part, local: &Set<Id>) -> BTreeSet<Id> {
        let operands: Vec<Id> = part.operands().collect();
        let own =
            self.graph.reachable_where(&operands, |id| !local.contains(&id) && !self.is_there(id));
        let used = own.iter().flat_map(|&id| self.graph.operands(id)).chain(&operands);
        used.copied().filter(|id| local.contains(id)).collect()
    }

    fn is_ready(&self, needs: &[Id]) -> bool {
        needs.iter().all(|id| self.known.contains(id))
    }

    fn declare(&self, owner: Id, agenda: &mut Agenda) {
        if agenda.undeclared.remove(&owner) {
            agenda.statements.extend(self.storage_of(owner).into_iter().map(Statement::Declare));
        }
    }

    /// Removes the jobs that are ready and have the given key, declaring what they write.
    fn take_jobs(&self, agenda: &mut Agenda, key: Option<Key>) -> Vec<Job> {
        let taken =
            agenda.jobs.extract_if(.., |(job, needs)| self.key(job) == key && self.is_ready(needs));
        let jobs: Vec<Job> = taken.map(|(job, _)| job).collect();
        for job in &jobs {
            self.declare(job.to.owner, agenda);
            agenda.unfinished.entry(job.to.owner).and_modify(|count| *count -= 1);
        }
        jobs
    }

    /// Does all that is ready and shares no loop. Says whether there was any.
    fn run_straight_line(&mut self, agenda: &mut Agenda) -> bool {
        let before = agenda.nodes.len() + agenda.jobs.len();
        for (id, needs) in std::mem::take(&mut agenda.nodes) {
            if agenda.unfinished[&id] == 0 && self.is_ready(&needs) {
                self.declare(id, agenda);
                agenda.statements.extend(self.finish(id));
                self.known.insert(id);
            } else {
                agenda.nodes.push((id, needs));
            }
        }
        for Job { to, part } in self.take_jobs(agenda, None) {
            agenda.statements.push(Statement::Write(Write { to, at: part.at, value: part.value }));
        }
        agenda.nodes.len() + agenda.jobs.len() < before
    }

    /// What completes a node, once its jobs are done.
    fn finish(&mut self, id: Id) -> Option<Statement> {
        Some(match self.graph[id].clone() {
            Node::Collect(_) => return None,
            Node::Recurrence(recurrence) => {
                let steps = self.storage_of(id).into_iter().zip(&recurrence.tracks).flat_map(
                    |(to, track)| track.step.iter().map(move |part| Job { to, part: part.clone() }),
                );
                let body =
                    self.block(&recurrence.variables().collect::<Vec<_>>(), steps.collect(), &[]);
                let order = if recurrence.backward { Order::Backward } else { Order::Forward };
                Statement::Loop(Loop { counter: recurrence.counter, order, body })
            }
            Node::Ode(ode) => Statement::Solve {
                ode: id,
                body: self.block(&[ode.time, ode.state], Vec::new(), &[ode.slope]),
            },
            _ => Statement::Compute(id),
        })
    }

    fn key(&self, job: &Job) -> Option<Key> {
        Some(match *job.part.scopes.first()? {
            Scope::When(condition) => Key::When(condition),
            Scope::Loop(counter) => match self.graph.extent(counter) {
                extent if self.row_axes.contains(&extent) => Key::Rows(extent),
                extent => Key::Loop(extent),
            },
        })
    }

    fn run_one_group(&mut self, agenda: &mut Agenda) {
        let keys = |ready: bool| -> BTreeSet<Key> {
            let jobs = agenda.jobs.iter().filter(|(_, needs)| self.is_ready(needs) == ready);
            jobs.filter_map(|(job, _)| self.key(job)).collect()
        };
        // A group that no waiting job could have joined loses nothing by going first.
        let (ready, waiting) = (keys(true), keys(false));
        let key = ready.difference(&waiting).chain(&ready).next().copied();
        let mut jobs = self.take_jobs(agenda, Some(key.expect("the graph has no cycle")));
        let heads: Vec<Scope> = jobs.iter_mut().map(|job| job.part.scopes.remove(0)).collect();
        let statement = match heads[0] {
            Scope::When(condition) => {
                Statement::When { condition, body: self.block(&[], jobs, &[]) }
            }
            Scope::Loop(counter) => {
                let mut merges: Map<Id, Substitution> = Map::default();
                for (job, head) in
                    jobs.iter_mut().zip(heads).filter(|(_, head)| head.id() != counter)
                {
                    let merge = merges
                        .entry(head.id())
                        .or_insert_with(|| Substitution::new([(head.id(), counter)]));
                    merge.apply_to_part(self.graph, &mut job.part);
                }
                Statement::Loop(Loop {
                    counter,
                    order: Order::Any,
                    body: self.block(&[counter], jobs, &[]),
                })
            }
        };
        agenda.statements.push(statement);
    }
}
