//! Loop fission, and limits on runs of statements. The time and memory that a back end takes for one
//! function grow faster than its length. Only a model with hundreds of statements is affected.

use super::Statement;
use super::ready::Job;
use crate::ir::{Graph, Id, Map, Node, Set};

/// Fewer jobs than this always share one loop.
const MANY_JOBS: usize = 200;
/// A loop takes no further jobs once it has this many operations.
const LOOP_OPERATIONS: usize = 1000;
/// Work of no more operations than this may be repeated in several loops.
const CHEAP: usize = 8;
/// The most that a run of serial statements weighs, unless one of them is heavier.
pub const HEAVIEST_RUN: usize = 4000;

/// A loop, or room for an array, takes the back end several blocks of code.
pub fn weight(graph: &Graph, statement: &Statement) -> usize {
    let own = |statement: &Statement| match statement {
        Statement::Loop(_) | Statement::Solve { .. } => 32,
        Statement::Declare(storage) if !graph.is_scalar(storage.array) => 8,
        _ => 1,
    };
    statement.walk().map(own).sum()
}

/// Distributes jobs that could share a loop among several loops. Those that share costly work
/// stay together, so that none of it is done twice.
pub fn distribute(graph: &Graph, jobs: Vec<Job>) -> Vec<Vec<Job>> {
    if jobs.len() < MANY_JOBS {
        return vec![jobs];
    }
    let costly = costly_work(graph, &jobs);
    let is_work = |id: &Id| costly.contains(id);
    let mut sets = UnionFind((0..jobs.len()).collect());
    let mut first_user: Map<Id, usize> = Map::default();
    for (number, job) in jobs.iter().enumerate() {
        let mut unvisited: Vec<Id> = job.part.operands().filter(is_work).collect();
        while let Some(id) = unvisited.pop() {
            match first_user.get(&id) {
                Some(&earlier) => sets.union(earlier, number),
                None => {
                    first_user.insert(id, number);
                    unvisited.extend(graph.operands(id).iter().copied().filter(is_work));
                }
            }
        }
    }

    let mut operations = vec![0; jobs.len()];
    let of_jobs = (0..jobs.len()).map(|number| (number, CHEAP));
    for (number, count) in first_user.into_values().map(|number| (number, 1)).chain(of_jobs) {
        operations[sets.root(number)] += count;
    }
    let (mut loops, mut filled) = (Vec::<Vec<Job>>::new(), LOOP_OPERATIONS);
    let mut loop_of = vec![0; jobs.len()];
    for (number, job) in jobs.into_iter().enumerate() {
        let root = sets.root(number);
        if root == number {
            if filled >= LOOP_OPERATIONS {
                loops.push(Vec::new());
                filled = 0;
            }
            filled += operations[number];
            loop_of[number] = loops.len() - 1;
        }
        loops[loop_of[root]].push(job);
    }
    loops
}

/// What the jobs compute from the parameters in each iteration, and is not cheap to compute again.
fn costly_work(graph: &Graph, jobs: &[Job]) -> Set<Id> {
    let roots: Vec<Id> = jobs.iter().flat_map(|job| job.part.operands()).collect();
    let is_work = |id| graph.uses_parameters(id) && !graph.free(id).is_empty();
    let mut costs: Map<Id, usize> = Map::default();
    for id in graph.reachable_where(&roots, is_work) {
        let own = match graph[id] {
            _ if graph[id].is_function() => CHEAP + 1,
            Node::Load(..) | Node::Unary(..) | Node::Binary(..) | Node::Select(..) => 1,
            _ => CHEAP + 1,
        };
        let below: usize = graph.operands(id).iter().filter_map(|id| costs.get(id)).sum();
        costs.insert(id, (own + below).min(CHEAP + 1));
    }
    costs.into_iter().filter(|&(_, cost)| cost > CHEAP).map(|(id, _)| id).collect()
}

/// For each job, itself or an earlier one of its set.
struct UnionFind(Vec<usize>);

impl UnionFind {
    fn root(&mut self, mut job: usize) -> usize {
        while self.0[job] != job {
            self.0[job] = self.0[self.0[job]];
            job = self.0[job];
        }
        job
    }

    fn union(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}
