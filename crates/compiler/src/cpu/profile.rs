//! An estimate of where a compiled program's time goes, by the expression that each operation comes
//! from. It is for people to read. The coarser `schedule::measure` chooses the layout.

use std::collections::BTreeMap;

use super::{Executable, Obstacle, Vectorisation};
use crate::ir::{Graph, Id, Node, Origin, Scope, Unary};
use crate::schedule::{Loop, Order, Statement, Step, Write, writes};

// Rough nanoseconds for each element.
const WIDE: f64 = 0.06;
const WIDE_FUNCTION: f64 = 0.8;
const SCALAR: f64 = 0.3;
const SCALAR_FUNCTION: f64 = 10.0;
// And for each start.
const TILED_LOOP: f64 = 10.0;
const CALL: f64 = 30.0;

const SOLVER_EVALUATIONS: f64 = 200.0;
/// Stands for a length that depends on the parameters.
const UNKNOWN_LENGTH: f64 = 16.0;

/// Why some work is slower than arithmetic on whole arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// It is scalar code, in the steps of a scan.
    Scan,
    /// It is scalar code, in a loop whose iterations differ in the length of something.
    Ragged,
    /// It is scalar code, in a loop with this matrix operation in each iteration.
    MatrixInLoop(&'static str),
    /// It is in the slope of an ODE, or is scalar code in a loop around a solve.
    Ode,
    /// A scan copies elements of its state from each step to the next.
    CopiedState,
    /// A pass over the rows is started in each iteration of a loop.
    RepeatedPass,
}

/// A cause, and the expression that is to blame.
type Blame = Option<(Cause, Origin)>;

/// Operations with one origin and one blame, which are done equally often.
pub struct Work {
    pub origin: Origin,
    pub blame: Blame,
    /// A real that is known at load.
    pub repeats: Id,
    /// For doing them all once.
    pub nanoseconds: f64,
}

pub fn profile(graph: &mut Graph, steps: &[Step], code: &Executable) -> Vec<Work> {
    let everywhere = Place { repeats: graph.real(1.0), is_tiled: false, blame: None };
    let mut profiler = Profiler { graph, code: &code.vectorisation, work: BTreeMap::new() };
    profiler.steps(steps, everywhere, None);
    let work =
        |((origin, blame, repeats), nanoseconds)| Work { origin, blame, repeats, nanoseconds };
    profiler.work.into_iter().map(work).collect()
}

/// What lies around a statement.
#[derive(Clone, Copy)]
struct Place {
    repeats: Id,
    is_tiled: bool,
    blame: Blame,
}

struct Profiler<'a> {
    graph: &'a mut Graph,
    code: &'a Vectorisation,
    work: BTreeMap<(Origin, Blame, Id), f64>,
}

impl Profiler<'_> {
    fn add(&mut self, origin: Origin, place: Place, nanoseconds: f64) {
        *self.work.entry((origin, place.blame, place.repeats)).or_default() += nanoseconds;
    }

    /// `repeated` is the cause to give for passes, within a loop.
    fn steps(&mut self, steps: &[Step], place: Place, repeated: Option<Cause>) {
        for step in steps {
            match *step {
                Step::Serial(ref statements) => self.statements(statements, place),
                Step::When { condition, ref steps } => {
                    let place = self.when(place, condition);
                    self.steps(steps, place, repeated);
                }
                Step::Repeat { counter, ref steps, .. } => {
                    let place = self.along(place, self.graph.extent(counter));
                    self.steps(steps, place, Some(Cause::RepeatedPass));
                }
                Step::Pass(ref pass) => {
                    let origin = self.origin_of(&pass.rows);
                    self.add(
                        origin,
                        Place { blame: repeated.map(|it| (it, origin)), ..place },
                        CALL,
                    );
                    self.repeat(&pass.rows, place);
                }
            }
        }
    }

    fn statements(&mut self, statements: &[Statement], place: Place) {
        for statement in statements {
            match *statement {
                Statement::Compute(id) => self.compute(id, place),
                Statement::Declare(_) => {}
                Statement::Write(ref write) => self.write(write, place),
                Statement::Loop(ref repeat) => self.repeat(repeat, place),
                Statement::When { condition, ref body } => {
                    let place = self.when(place, condition);
                    self.statements(body, place);
                }
                Statement::Solve { ode, ref body } => {
                    let (origin, count) =
                        (self.graph.origin(ode), self.graph.real(SOLVER_EVALUATIONS));
                    let repeats = self.graph.times(place.repeats, count);
                    let place =
                        Place { repeats, is_tiled: false, blame: Some((Cause::Ode, origin)) };
                    self.add(origin, place, CALL);
                    self.statements(body, place);
                }
            }
        }
    }

    fn repeat(&mut self, repeat: &Loop, outer: Place) {
        let (origin, mut place) =
            (self.origin_of(repeat), self.along(outer, self.graph.extent(repeat.counter)));
        let graph = &*self.graph;
        match self.code.obstacle(repeat) {
            _ if outer.is_tiled => {}
            _ if self.code.is_tiled(repeat) => {
                self.add(origin, outer, TILED_LOOP);
                place.is_tiled = true;
                place.blame.take_if(|(cause, _)| *cause != Cause::Ode);
            }
            Some(Obstacle::Ragged(id)) => {
                let varying = if graph.is_scalar(id) { graph.extent(id) } else { id };
                place.blame = Some((Cause::Ragged, graph.origin(varying).or(origin)));
            }
            Some(Obstacle::Call(id)) => {
                let cause = match graph[id] {
                    Node::Matrix(op, _) => Cause::MatrixInLoop(op.name()),
                    _ => Cause::Ode,
                };
                place.blame = Some((cause, graph.origin(id)));
            }
            _ if repeat.order != Order::Any => {
                let scan = writes(&repeat.body).find(|write| write.to.array != write.to.owner);
                let origin = scan.and_then(|write| graph.origin(write.to.owner)).or(origin);
                place.blame = place.blame.or(Some((Cause::Scan, origin)));
            }
            _ => {}
        }
        self.statements(&repeat.body, place);
    }

    fn compute(&mut self, id: Id, place: Place) {
        let origin = self.graph.origin(id);
        if let Node::Matrix(_, arguments) = &self.graph[id] {
            let sides = [self.graph.shape(id), &self.graph.shape(arguments[0])[..1]].concat();
            self.add(origin, place, CALL);
            let place = sides.into_iter().fold(place, |place, side| self.along(place, side));
            return self.add(origin, place, SCALAR);
        }
        let is_wide = place.is_tiled && !self.code.by_row.contains(&id);
        let nanoseconds = match (self.graph[id].is_function(), is_wide) {
            (false, true) => WIDE,
            (false, false) => SCALAR,
            (true, true) => WIDE_FUNCTION,
            (true, false) => SCALAR_FUNCTION,
        };
        self.add(origin, place, nanoseconds);
    }

    fn write(&mut self, write: &Write, mut place: Place) {
        let graph = &*self.graph;
        let (origin, mut operations) = (self.origin_of_write(write), 1.0);
        if write.at.len() > 1 && is_copy_of(graph, write.value, write.to.array) {
            place.blame = Some((Cause::CopiedState, graph.origin(write.to.owner).or(origin)));
            // It goes through memory that the cache seldom holds.
            operations = 4.0;
        }
        self.add(origin, place, operations * if place.is_tiled { WIDE } else { SCALAR });
    }

    fn origin_of_write(&self, write: &Write) -> Origin {
        self.graph.origin(write.value).max(self.graph.origin(write.to.owner))
    }

    fn origin_of(&self, repeat: &Loop) -> Origin {
        writes(&repeat.body).find_map(|write| self.graph.origin(write.value))
    }

    /// A branch counts as taken, unless the data settles it for all rows.
    fn when(&mut self, place: Place, condition: Id) -> Place {
        if !self.graph.is_known_at_load(condition) {
            return place;
        }
        Place { repeats: self.graph.masked(condition, place.repeats), ..place }
    }

    /// A length that differs between the iterations around it counts as its mean.
    fn along(&mut self, place: Place, extent: Id) -> Place {
        let graph = &mut *self.graph;
        let is_counter = |&v: &Id| matches!(graph[v], Node::Counter { .. });
        let is_plain = !graph.uses_parameters(extent)
            && graph.free(extent).iter().all(is_counter)
            && graph
                .reachable(&[extent])
                .iter()
                .all(|&id| graph.is_scalar(id) || graph.table_of(id).is_none());
        let length = if is_plain {
            let (loops, one) = (Scope::loops(graph.free(extent)), graph.real(1.0));
            let each = graph.unary(Unary::ToReal, extent);
            let (total, count) = (graph.sum(loops.clone(), each), graph.sum(loops, one));
            let count = graph.max(count, one);
            graph.over(total, count)
        } else {
            graph.real(UNKNOWN_LENGTH)
        };
        Place { repeats: graph.times(place.repeats, length), ..place }
    }
}

/// Whether a value is, at least in some arm, another element of the array that it is written to.
fn is_copy_of(graph: &Graph, value: Id, array: Id) -> bool {
    match graph[value] {
        Node::Load(source, _) => source == array,
        Node::Select(_, a, b) => is_copy_of(graph, a, array) || is_copy_of(graph, b, array),
        _ => false,
    }
}
