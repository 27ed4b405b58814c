//! The list scheduler's state: what is left to do in one block, and which of it has its operands.

use std::collections::{BTreeMap, BTreeSet};

use super::Storage;
use crate::ir::{Id, Map, Part, Set};

/// What is left to do of one part.
pub struct Job {
    pub to: Storage,
    pub part: Part,
}

/// Jobs with the same key can run in one statement.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobKey {
    /// A job with no scope left, which is a single write.
    Write,
    Loop(Id),
    When(Id),
    /// Last, so that as much as possible is ready to join the pass.
    Rows(Id),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Waiter {
    /// A node that is not the block's own passes on the wait for its operands, and is then done.
    Node(Id),
    Job(usize),
}

#[derive(Default)]
pub struct ReadyList {
    /// The nodes that the block computes.
    pub own: Set<Id>,
    /// Each until it is taken.
    jobs: Vec<Option<(JobKey, Job)>>,
    /// For how many things each waiter that is not ready still waits.
    waits: Map<Waiter, usize>,
    users: Map<Id, Vec<Waiter>>,
    ready_nodes: BTreeSet<Id>,
    ready_jobs: BTreeMap<JobKey, Vec<usize>>,
    /// How many jobs with each key are not ready.
    unready: BTreeMap<JobKey, usize>,
    /// The keys whose jobs are all ready.
    complete: BTreeSet<JobKey>,
}

impl ReadyList {
    /// What a job or node needs is the nodes that it reads and that are not there yet.
    pub fn new(
        own: Set<Id>,
        jobs: Vec<(JobKey, Job)>,
        needs_of_job: impl Fn(&Job) -> Vec<Id>,
        needs_of_node: impl Fn(Id) -> Vec<Id>,
    ) -> Self {
        let mut ready_list = ReadyList { own, ..ReadyList::default() };
        let mut unvisited: Vec<Id> = ready_list.own.iter().copied().collect();
        for (number, (key, job)) in jobs.into_iter().enumerate() {
            ready_list.add(Waiter::Job(number), needs_of_job(&job), &mut unvisited);
            if ready_list.own.contains(&job.to.owner) {
                *ready_list.waits.entry(Waiter::Node(job.to.owner)).or_default() += 1;
            }
            *ready_list.unready.entry(key).or_default() += 1;
            ready_list.jobs.push(Some((key, job)));
        }
        while let Some(id) = unvisited.pop() {
            ready_list.add(Waiter::Node(id), needs_of_node(id), &mut unvisited);
        }
        ready_list.release(ready_list.waits.keys().copied().collect());
        ready_list
    }

    /// Each waiter gets one extra wait, which `new` ends once all waiters are known.
    fn add(&mut self, waiter: Waiter, needs: Vec<Id>, unvisited: &mut Vec<Id>) {
        *self.waits.entry(waiter).or_default() += needs.len() + 1;
        for need in needs {
            let users = self.users.entry(need).or_default();
            if users.is_empty() && !self.own.contains(&need) {
                unvisited.push(need);
            }
            users.push(waiter);
        }
    }

    /// Counts down the waits of each waiter, as in Kahn's topological sort.
    fn release(&mut self, mut waiters: Vec<Waiter>) {
        while let Some(waiter) = waiters.pop() {
            let waits = self.waits.get_mut(&waiter).expect("it was waiting");
            *waits -= 1;
            if *waits > 0 {
                continue;
            }
            self.waits.remove(&waiter);
            match waiter {
                Waiter::Node(id) if self.own.contains(&id) => drop(self.ready_nodes.insert(id)),
                Waiter::Node(id) => waiters.extend(self.users.remove(&id).unwrap_or_default()),
                Waiter::Job(number) => {
                    let key = self.jobs[number].as_ref().expect("it was not ready").0;
                    self.ready_jobs.entry(key).or_default().push(number);
                    if *self.unready.entry(key).and_modify(|count| *count -= 1).or_default() == 0 {
                        self.complete.insert(key);
                    }
                }
            }
        }
    }

    /// The earliest node that is ready. It counts as done from now on.
    pub fn take_node(&mut self) -> Option<Id> {
        let id = self.ready_nodes.pop_first()?;
        let users = self.users.remove(&id).unwrap_or_default();
        self.release(users);
        Some(id)
    }

    /// Jobs that are ready and have one key, in their order. They count as done from now on.
    pub fn take_jobs(&mut self) -> Option<(JobKey, Vec<Job>)> {
        let Some(&first) = self.ready_jobs.keys().next() else {
            assert!(self.waits.is_empty(), "the graph has no cycle");
            return None;
        };
        // A group that no waiting job could have joined loses nothing by going first.
        let key =
            self.complete.first().copied().filter(|_| first != JobKey::Write).unwrap_or(first);
        self.complete.remove(&key);
        let mut numbers = self.ready_jobs.remove(&key)?;
        numbers.sort_unstable();
        let jobs = numbers.into_iter().filter_map(|number| Some(self.jobs[number].take()?.1));
        let jobs: Vec<Job> = jobs.collect();
        let owners = jobs.iter().map(|job| job.to.owner).filter(|owner| self.own.contains(owner));
        self.release(owners.map(Waiter::Node).collect());
        Some((key, jobs))
    }
}
