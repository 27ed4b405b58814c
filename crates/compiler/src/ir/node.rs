//! The operations.

use forge_runtime::execute::Combine;
use forge_runtime::kernels::{Function, Matrix, Variate};
use serde::{Deserialize, Serialize};

use super::BindingTime;

/// A node in a [`Graph`](super::Graph). Operands have smaller ids than their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id(pub(super) u32);

impl Id {
    pub fn number(self) -> u32 {
        self.0
    }
}

/// What a scalar or an array's element is. Each takes one 64-bit word; true has every bit set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Real,
    Int,
    Bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Node {
    Literal(Kind, u64),
    Input {
        input: Input,
        kind: Kind,
        shape: Vec<Id>,
    },
    /// One parameter's run of the position, read as a row-major array.
    Coordinates {
        parameter: usize,
        offset: Id,
        shape: Vec<Id>,
    },
    /// A loop's variable, in `0..extent`. The extent is never negative.
    Counter {
        tag: u32,
        extent: Id,
    },
    /// A variable that a recurrence or an ODE binds.
    Bound {
        tag: u32,
        kind: Kind,
        shape: Vec<Id>,
        binding_time: BindingTime,
    },
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// Condition, then, otherwise. Either arm may be evaluated needlessly.
    Select(Id, Id, Id),
    /// One element. Each index is in range, or is 0 on an empty axis. After `optimise::flatten`,
    /// the last index may run on into later rows.
    Load(Id, Vec<Id>),
    Collect(Collect),
    /// Has no value of its own; see `History`.
    Recurrence(Recurrence),
    /// One of a recurrence's arrays, once it has run.
    History(Id, usize),
    Matrix(Matrix, Vec<Id>),
    Ode(Ode),
    /// `value`, with a given derivative in each of some scalars and none in anything else. With no
    /// partials, this stops the gradient.
    CustomDerivative {
        value: Id,
        partials: Vec<(Id, Id)>,
    },
    /// Seed, key and two arguments.
    Random(Variate, [Id; 4]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Input {
    Dimension(usize),
    Data(usize),
    /// The number that each label of a dimension stands for.
    Labels(usize, Kind),
    /// Where along a dimension one of the labels is that the model names, from 1.
    Position(usize, usize),
    /// The value of the model's expression of this number: a size that rounding could change.
    Size(usize),
    /// Seeds the model's own draws; it changes with each draw.
    Seed,
    /// How many walkers one evaluation takes.
    Batch,
    /// Part of a table that stands in for the rows of an axis; see `regroup`.
    Table(usize, Field),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Field {
    /// The table's length, in rows that are each a batch of `depth` rows of the data.
    Rows {
        depth: usize,
    },
    Key(usize),
    Value(usize),
    /// The value that is 1 in every row of the data.
    Intercept,
    /// How many rows of the data each row stands for.
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unary {
    Negate,
    Abs,
    Not,
    /// The boolean itself, with the hint that it is hardly ever true.
    Rarely,
    ToReal,
    /// Truncates, saturating; NaN gives 0.
    ToInt,
    Sqrt,
    Floor,
    Ceil,
    Function(Function),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    /// A product whose first factor is a *strong zero*: a 0 there gives 0, even against NaN.
    Scale,
    Divide,
    /// A quotient that may be computed as a product with the reciprocal.
    Ratio,
    /// On ints. Floors, and gives 0 for a divisor of 0.
    FloorDivide,
    /// The second operand if it is the larger, else the first.
    Max,
    Min,
    Power,
    Atan2,
    /// Hashes two ints.
    Mix,
    Equal,
    Less,
    LessEqual,
    And,
    Or,
}

/// An array, or with no shape a scalar, into which each part puts values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Collect {
    pub kind: Kind,
    pub shape: Vec<Id>,
    pub fill: Fill,
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fill {
    /// Every element is given exactly one value.
    Set,
    /// Elements start at the identity and take in any number of values.
    Combine(Combine),
}

impl Fill {
    pub const SUM: Fill = Fill::Combine(Combine::Sum);

    /// The word that each element starts from, if it matters.
    pub(crate) fn identity(self, kind: Kind) -> Option<u64> {
        let Fill::Combine(combine) = self else { return None };
        Some(combine.identity(kind == Kind::Int))
    }
}

/// `for each scope: array[at] ← value`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Part {
    /// Outermost first.
    pub scopes: Vec<Scope>,
    pub at: Vec<Id>,
    pub value: Id,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    /// Binds a `Counter`.
    Loop(Id),
    When(Id),
}

/// Arrays that are filled step by step, each step reading what earlier ones wrote.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Recurrence {
    pub counter: Id,
    pub backward: bool,
    pub fill: Fill,
    pub tracks: Vec<Track>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Track {
    /// The `Bound` array as filled so far. A step reads only elements that are final.
    pub past: Id,
    pub start: Vec<Part>,
    pub step: Vec<Part>,
}

/// The solution `[T, D]` of `d state / d time = slope`; NaN if the solver gives up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ode {
    pub time: Id,
    pub state: Id,
    /// The words of the solver's `Query`, which is bound like the time and the state.
    pub query: Id,
    /// This and the next three are the fields of the solver's `Answer`. The last two have values
    /// only when the query asks for them.
    pub slope: Id,
    pub switches: Id,
    pub rounding: Id,
    pub gradient: Id,
    pub start: Id,
    /// How many of the components are not sensitivities.
    pub states: Id,
    pub start_time: Id,
    pub times: Id,
    /// Relative, then absolute. An absolute one of 0 follows the scale of each component.
    pub tolerances: [Id; 2],
    /// Where this is false, nothing is solved and the result is 0.
    pub is_needed: Id,
}

impl Ode {
    pub fn variables(&self) -> [Id; 3] {
        [self.time, self.state, self.query]
    }

    pub fn answer(&self) -> [Id; 4] {
        [self.slope, self.switches, self.rounding, self.gradient]
    }
}

impl Scope {
    pub fn id(self) -> Id {
        match self {
            Scope::Loop(id) | Scope::When(id) => id,
        }
    }

    pub(crate) fn counter(self) -> Option<Id> {
        match self {
            Scope::Loop(counter) => Some(counter),
            Scope::When(_) => None,
        }
    }

    pub fn loops(counters: &[Id]) -> Vec<Scope> {
        counters.iter().copied().map(Scope::Loop).collect()
    }
}

impl Part {
    /// A part of a scalar.
    pub fn scalar(scopes: Vec<Scope>, value: Id) -> Part {
        Part { scopes, at: Vec::new(), value }
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = Id> + '_ {
        self.scopes.iter().filter_map(|scope| scope.counter())
    }

    pub fn operands(&self) -> impl Iterator<Item = Id> + '_ {
        let scopes = self.scopes.iter().map(|scope| scope.id());
        scopes.chain(self.at.iter().copied()).chain([self.value])
    }

    pub(crate) fn operands_mut(&mut self) -> impl Iterator<Item = &mut Id> {
        let scopes = self.scopes.iter_mut().map(|(Scope::Loop(id) | Scope::When(id))| id);
        scopes.chain(&mut self.at).chain([&mut self.value])
    }

    /// This part inside further scopes.
    pub fn within(&self, outer: &[Scope]) -> Part {
        Part { scopes: [outer, &self.scopes].concat(), ..self.clone() }
    }
}

impl Node {
    /// Whether it is a function of reals that has a kernel, and so is too costly for a sweep.
    pub(crate) fn is_function(&self) -> bool {
        matches!(
            self,
            Node::Unary(Unary::Function(_), _) | Node::Binary(Binary::Power | Binary::Atan2, ..)
        )
    }

    /// Whether its last bits, if it is real, may depend on the program around it.
    pub(crate) fn rounds_freely(&self) -> bool {
        match self {
            Node::Collect(collect) => {
                matches!(collect.fill, Fill::Combine(Combine::Sum | Combine::Product))
            }
            Node::Binary(Binary::Ratio, ..) | Node::Matrix(..) | Node::Ode(_) => true,
            _ => self.is_function(),
        }
    }

    /// Whether it is a call or holds a loop.
    pub(crate) fn is_costly(&self) -> bool {
        match self {
            Node::Random(..) | Node::Matrix(..) | Node::Recurrence(_) | Node::Ode(_) => true,
            Node::Collect(collect) => {
                collect.parts.iter().any(|part| part.counters().next().is_some())
            }
            _ => self.is_function(),
        }
    }

    /// Every id in the node, the variables that it binds included.
    pub(crate) fn operands_mut(&mut self) -> Vec<&mut Id> {
        match self {
            Node::Literal(..) => Vec::new(),
            Node::Input { shape, .. } | Node::Bound { shape, .. } => shape.iter_mut().collect(),
            Node::Coordinates { offset: first, shape: rest, .. } | Node::Load(first, rest) => {
                [first].into_iter().chain(rest).collect()
            }
            Node::Counter { extent: a, .. } | Node::Unary(_, a) | Node::History(a, _) => vec![a],
            Node::Binary(_, a, b) => vec![a, b],
            Node::Select(condition, a, b) => vec![condition, a, b],
            Node::Collect(Collect { shape, parts, .. }) => {
                shape.iter_mut().chain(parts.iter_mut().flat_map(Part::operands_mut)).collect()
            }
            Node::Recurrence(Recurrence { counter, tracks, .. }) => {
                let tracks = tracks.iter_mut().flat_map(|Track { past, start, step }| {
                    let parts = start.iter_mut().chain(step);
                    [past].into_iter().chain(parts.flat_map(Part::operands_mut))
                });
                [counter].into_iter().chain(tracks).collect()
            }
            Node::Matrix(_, arguments) => arguments.iter_mut().collect(),
            Node::Ode(ode) => {
                let Ode { time, state, query, slope, switches, rounding, gradient, .. } = ode;
                let inner = [time, state, query, slope, switches, rounding, gradient];
                let outer = [&mut ode.start, &mut ode.states, &mut ode.start_time, &mut ode.times];
                let outer =
                    outer.into_iter().chain(&mut ode.tolerances).chain([&mut ode.is_needed]);
                inner.into_iter().chain(outer).collect()
            }
            Node::CustomDerivative { value, partials } => {
                [value].into_iter().chain(partials.iter_mut().flat_map(|(x, dx)| [x, dx])).collect()
            }
            Node::Random(_, operands) => operands.iter_mut().collect(),
        }
    }

    pub(crate) fn map_operands(mut self, mut replace: impl FnMut(Id) -> Id) -> Node {
        self.operands_mut().into_iter().for_each(|operand| *operand = replace(*operand));
        self
    }

    /// Every list of parts in the node.
    pub(crate) fn parts_mut(&mut self) -> Vec<&mut Vec<Part>> {
        match self {
            Node::Collect(collect) => vec![&mut collect.parts],
            Node::Recurrence(Recurrence { tracks, .. }) => {
                tracks.iter_mut().flat_map(|track| [&mut track.start, &mut track.step]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The variables that the node binds.
    pub(crate) fn binds(&self) -> Vec<Id> {
        let mut variables: Vec<Id> = match self {
            Node::Collect(collect) => collect.parts.iter().flat_map(Part::counters).collect(),
            Node::Recurrence(recurrence) => {
                let parts = recurrence.tracks.iter().flat_map(|t| t.start.iter().chain(&t.step));
                recurrence.variables().chain(parts.flat_map(Part::counters)).collect()
            }
            Node::Ode(ode) => ode.variables().to_vec(),
            _ => Vec::new(),
        };
        variables.sort_unstable();
        variables.dedup();
        variables
    }
}

impl Recurrence {
    /// What is bound within a step.
    pub fn variables(&self) -> impl Iterator<Item = Id> + '_ {
        self.tracks.iter().map(|track| track.past).chain([self.counter])
    }
}
