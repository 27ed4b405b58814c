//! Keeps loops and runs of statements short, since the time and memory that a back end takes for
//! one function grow faster than its length. Only a model with hundreds of statements is affected.

use super::agenda::Job;
use super::{Statement, walk};
use crate::ir::{Graph, Id, Map, Node, Set, Unary};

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
    walk(std::slice::from_ref(statement)).map(own).sum()
}

/// Deals out jobs that could share a loop among several loops. Those that share costly work
/// stay together, so that none of it is done twice.
pub fn deal(graph: &Graph, jobs: Vec<Job>) -> Vec<Vec<Job>> {
    if jobs.len() < MANY_JOBS {
        return vec![jobs];
    }
    let costly = costly_work(graph, &jobs);
    let is_work = |id: &Id| costly.contains(id);
    let mut families = Families((0..jobs.len()).collect());
    let mut first_user: Map<Id, usize> = Map::default();
    for (number, job) in jobs.iter().enumerate() {
        let mut unvisited: Vec<Id> = job.part.operands().filter(is_work).collect();
        while let Some(id) = unvisited.pop() {
            match first_user.get(&id) {
                Some(&earlier) => families.join(earlier, number),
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
        operations[families.eldest(number)] += count;
    }
    let (mut loops, mut filled) = (Vec::<Vec<Job>>::new(), LOOP_OPERATIONS);
    let mut loop_of = vec![0; jobs.len()];
    for (number, job) in jobs.into_iter().enumerate() {
        let eldest = families.eldest(number);
        if eldest == number {
            if filled >= LOOP_OPERATIONS {
                loops.push(Vec::new());
                filled = 0;
            }
            filled += operations[number];
            loop_of[number] = loops.len() - 1;
        }
        loops[loop_of[eldest]].push(job);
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
            Node::Unary(Unary::Function(_), _) => CHEAP + 1,
            Node::Load(..) | Node::Unary(..) | Node::Binary(..) | Node::Select(..) => 1,
            _ => CHEAP + 1,
        };
        let below: usize = graph.operands(id).iter().filter_map(|id| costs.get(id)).sum();
        costs.insert(id, (own + below).min(CHEAP + 1));
    }
    costs.into_iter().filter(|&(_, cost)| cost > CHEAP).map(|(id, _)| id).collect()
}

/// For each job, itself or an earlier one of its family.
struct Families(Vec<usize>);

impl Families {
    fn eldest(&mut self, mut job: usize) -> usize {
        while self.0[job] != job {
            self.0[job] = self.0[self.0[job]];
            job = self.0[job];
        }
        job
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.eldest(a), self.eldest(b));
        self.0[a.max(b)] = a.min(b);
    }
}
