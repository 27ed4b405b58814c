//! The store of nodes, and what is known of each.

use forge_front::model::ExprId;
use forge_runtime::kernels::Matrix;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Binary, Field, Id, Input, Kind, Map, Node, Part, Recurrence, Set, Unary};

/// The earliest time at which a value is known, as in partial evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum BindingTime {
    Constant,
    Data,
    Parameter,
}

/// The expression of the model for which a node was first made. A stored graph has none.
pub type Origin = Option<ExprId>;

#[derive(Clone, Debug)]
struct NodeInfo {
    node: Node,
    operands: Vec<Id>,
    kind: Kind,
    shape: Vec<Id>,
    binding_time: BindingTime,
    /// The variables used but not bound, sorted.
    free: Vec<Id>,
    origin: Origin,
}

/// Hash-consed: equal nodes have one id. Nodes are only ever added.
/// A pass makes new roots, and leaves the old ones as they were.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    entries: Vec<NodeInfo>,
    interned: Map<Node, Id>,
    tags: u32,
    /// That of the nodes that are being made. Without one, each takes the last of its operands'.
    origin: Origin,
}

/// The nodes alone are stored, since all else follows from them.
impl Serialize for Graph {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nodes: Vec<&Node> = self.entries.iter().map(|entry| &entry.node).collect();
        (nodes, self.tags).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Graph {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (nodes, tags) = <(Vec<Node>, u32)>::deserialize(deserializer)?;
        let mut graph = Graph { tags, ..Graph::default() };
        for mut node in nodes {
            if !graph.has_operands_for(&mut node) {
                return Err(de::Error::custom("a node lacks its operands"));
            }
            graph.intern(node);
        }
        Ok(graph)
    }
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.entry(id).node
    }
}

impl Graph {
    fn entry(&self, id: Id) -> &NodeInfo {
        &self.entries[id.0 as usize]
    }

    pub fn operands(&self, id: Id) -> &[Id] {
        &self.entry(id).operands
    }

    pub fn kind(&self, id: Id) -> Kind {
        self.entry(id).kind
    }

    pub fn shape(&self, id: Id) -> &[Id] {
        &self.entry(id).shape
    }

    pub fn origin(&self, id: Id) -> Origin {
        self.entry(id).origin
    }

    /// Sets the origin of the nodes that are made from now on, and gives the one before.
    pub(crate) fn set_origin(&mut self, origin: Origin) -> Origin {
        std::mem::replace(&mut self.origin, origin)
    }

    /// Adds a node that takes the place of `old`, and so has its origin.
    pub(crate) fn add_for(&mut self, old: Id, node: Node) -> Id {
        let outer = self.set_origin(self.origin(old));
        let id = self.add(node);
        self.set_origin(outer);
        id
    }

    pub(crate) fn binding_time(&self, id: Id) -> BindingTime {
        self.entry(id).binding_time
    }

    /// Whether a node changes from one evaluation to the next.
    pub(crate) fn uses_parameters(&self, id: Id) -> bool {
        self.binding_time(id) == BindingTime::Parameter
    }

    /// The variables that a node uses but does not bind, sorted.
    pub fn free(&self, id: Id) -> &[Id] {
        &self.entry(id).free
    }

    pub fn uses(&self, id: Id, variable: Id) -> bool {
        self.free(id).binary_search(&variable).is_ok()
    }

    pub(crate) fn uses_any(&self, id: Id, variables: &[Id]) -> bool {
        self.free(id).iter().any(|variable| variables.contains(variable))
    }

    pub(crate) fn uses_only(&self, id: Id, variables: &[Id]) -> bool {
        self.free(id).iter().all(|variable| variables.contains(variable))
    }

    /// Whether the loop with the counter `row` runs along the first axis of `array`.
    pub(crate) fn runs_along(&self, row: Id, array: Id) -> bool {
        self.shape(array)[0] == self.extent(row)
    }

    /// Whether an iteration of that loop finds `array[at]` in the row that is its own.
    pub(crate) fn is_own_row(&self, row: Id, array: Id, at: &[Id]) -> bool {
        at.first() == Some(&row) && self.runs_along(row, array)
    }

    pub fn is_scalar(&self, id: Id) -> bool {
        self.shape(id).is_empty() && !matches!(self[id], Node::Recurrence(_))
    }

    /// Whether an extent is the number of walkers that one evaluation takes.
    pub(crate) fn is_batch(&self, extent: Id) -> bool {
        matches!(self[extent], Node::Input { input: Input::Batch, .. })
    }

    /// The table that a node is the length or a field of.
    pub fn table_of(&self, id: Id) -> Option<usize> {
        match self[id] {
            Node::Input { input: Input::Table(table, _), .. } => Some(table),
            _ => None,
        }
    }

    /// How many rows of the data one step along an axis takes in.
    pub fn batch_depth(&self, extent: Id) -> usize {
        match self[extent] {
            Node::Input { input: Input::Table(_, Field::Rows { depth }), .. } => depth,
            _ => 1,
        }
    }

    /// Whether a node can be computed once, when the data is loaded.
    pub fn is_known_at_load(&self, id: Id) -> bool {
        !self.uses_parameters(id) && self.free(id).is_empty()
    }

    /// Whether two programs that compute a node may disagree on it, through rounding.
    pub(crate) fn depends_on_rounding(&self, id: Id, known: &mut Map<Id, bool>) -> bool {
        for id in self.reachable_where(&[id], |id| !known.contains_key(&id)) {
            let rounds = self.kind(id) == Kind::Real && self[id].rounds_freely();
            known.insert(id, rounds || self.operands(id).iter().any(|operand| known[operand]));
        }
        known[&id]
    }

    /// Those of all its nodes, whether or not anything still uses them.
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.entries.iter().filter_map(|entry| match entry.node {
            Node::Input { input, .. } => Some(input),
            _ => None,
        })
    }

    pub(crate) fn as_int(&self, id: Id) -> Option<i64> {
        match self[id] {
            Node::Literal(Kind::Int, bits) => Some(bits as i64),
            _ => None,
        }
    }

    pub fn as_real(&self, id: Id) -> Option<f64> {
        match self[id] {
            Node::Literal(Kind::Real, bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub fn extent(&self, counter: Id) -> Id {
        match self[counter] {
            Node::Counter { extent, .. } => extent,
            _ => unreachable!("only a counter has an extent"),
        }
    }

    pub(crate) fn recurrence(&self, id: Id) -> &Recurrence {
        let Node::Recurrence(recurrence) = &self[id] else { unreachable!("not a recurrence") };
        recurrence
    }

    /// The `[n, k, m]` of `Matrix::apply`. For an operation on one operand, only `n` counts.
    pub(crate) fn matrix_sizes(&self, op: Matrix, arguments: &[Id]) -> [Id; 3] {
        let (a, b) = (self.shape(arguments[0]), self.shape(arguments[arguments.len() - 1]));
        let (rows, columns) = (a[0], a[a.len() - 1]);
        match op {
            Matrix::TransposedMultiply => [columns, rows, b[1]],
            Matrix::MultiplyTransposed => [rows, columns, b[0]],
            _ => [rows, columns, b[b.len() - 1]],
        }
    }

    /// Everything that `roots` need, operands first.
    pub fn reachable(&self, roots: &[Id]) -> Vec<Id> {
        self.reachable_where(roots, |_| true)
    }

    /// Like `reachable`, but through the nodes that satisfy `enter` alone.
    pub fn reachable_where(&self, roots: &[Id], enter: impl Fn(Id) -> bool) -> Vec<Id> {
        let mut seen = Set::default();
        let mut stack = roots.to_vec();
        while let Some(id) = stack.pop() {
            if enter(id) && seen.insert(id) {
                stack.extend(self.operands(id));
            }
        }
        let mut found: Vec<Id> = seen.into_iter().collect();
        found.sort_unstable();
        found
    }

    /// The counters and element of an array that is a plain map: one value for each index.
    pub(crate) fn as_map(&self, id: Id) -> Option<&Part> {
        let Node::Collect(collect) = &self[id] else { return None };
        let [part] = &collect.parts[..] else { return None };
        let is_map = collect.fill == super::Fill::Set
            && !part.at.is_empty()
            && part.scopes == super::Scope::loops(&part.at);
        is_map.then_some(part)
    }

    pub(super) fn fresh_tag(&mut self) -> u32 {
        self.tags += 1;
        self.tags
    }

    /// Adds a node exactly as given. `add` simplifies it first.
    pub(super) fn intern(&mut self, mut node: Node) -> Id {
        if let Some(&id) = self.interned.get(&node) {
            return id;
        }
        let operands: Vec<Id> = node.operands_mut().into_iter().map(|id| *id).collect();
        let (kind, shape) = self.type_of(&node);
        let id = Id(self.entries.len() as u32);
        let own_time = match node {
            Node::Input { input: Input::Seed, .. } | Node::Coordinates { .. } => {
                BindingTime::Parameter
            }
            Node::Input { .. } => BindingTime::Data,
            Node::Bound { binding_time, .. } => binding_time,
            _ => BindingTime::Constant,
        };
        let binding_time = operands
            .iter()
            .map(|&operand| self.binding_time(operand))
            .fold(own_time, BindingTime::max);
        let mut free = self.free_in(&node, &operands);
        if matches!(node, Node::Counter { .. } | Node::Bound { .. }) {
            free.push(id);
        }
        let is_shared = matches!(node, Node::Literal(..) | Node::Counter { .. });
        let inherited = || operands.iter().filter_map(|&operand| self.origin(operand)).max();
        let origin = self.origin.or_else(inherited).filter(|_| !is_shared);
        self.interned.insert(node.clone(), id);
        self.entries.push(NodeInfo { node, operands, kind, shape, binding_time, free, origin });
        id
    }

    /// Whether `type_of` can be asked of a node that comes from a file.
    fn has_operands_for(&self, node: &mut Node) -> bool {
        let has_rank = |id: Option<&Id>, least| id.is_some_and(|&id| self.shape(id).len() >= least);
        node.operands_mut().iter().all(|id| (id.0 as usize) < self.entries.len())
            && match *node {
                Node::History(of, track) => {
                    matches!(&self[of], Node::Recurrence(of) if track < of.tracks.len())
                }
                Node::Matrix(Matrix::Order | Matrix::Determinant, ref arguments) => {
                    has_rank(arguments.first(), 1) && has_rank(arguments.last(), 1)
                }
                Node::Matrix(_, ref arguments) => {
                    has_rank(arguments.first(), 1) && has_rank(arguments.last(), 2)
                }
                Node::Ode(ref ode) => {
                    has_rank(Some(&ode.times), 1) && has_rank(Some(&ode.state), 1)
                }
                _ => true,
            }
    }

    fn free_in(&self, node: &Node, operands: &[Id]) -> Vec<Id> {
        let bound = node.binds();
        let all = operands.iter().flat_map(|&operand| self.free(operand)).copied();
        let mut free: Vec<Id> = all.filter(|v| bound.binary_search(v).is_err()).collect();
        free.sort_unstable();
        free.dedup();
        free
    }

    fn type_of(&mut self, node: &Node) -> (Kind, Vec<Id>) {
        let scalar = |kind| (kind, Vec::new());
        match *node {
            Node::Literal(kind, _) => scalar(kind),
            Node::Input { kind, ref shape, .. } | Node::Bound { kind, ref shape, .. } => {
                (kind, shape.clone())
            }
            Node::Coordinates { ref shape, .. } => (Kind::Real, shape.clone()),
            Node::Counter { .. } | Node::Unary(Unary::ToInt, _) => scalar(Kind::Int),
            Node::Unary(Unary::ToReal, _) | Node::Random(..) | Node::Recurrence(_) => {
                scalar(Kind::Real)
            }
            Node::Binary(Binary::Equal | Binary::Less | Binary::LessEqual, ..) => {
                scalar(Kind::Bool)
            }
            Node::Unary(_, a)
            | Node::Binary(_, a, _)
            | Node::Select(_, a, _)
            | Node::Load(a, _) => scalar(self.kind(a)),
            Node::Collect(ref collect) => (collect.kind, collect.shape.clone()),
            Node::History(recurrence, track) => {
                let past = self.recurrence(recurrence).tracks[track].past;
                (self.kind(past), self.shape(past).to_vec())
            }
            Node::Matrix(op, ref arguments) => {
                let [rows, _, columns] = self.matrix_sizes(op, arguments);
                match op {
                    Matrix::Order => (Kind::Int, vec![rows]),
                    Matrix::Determinant => (Kind::Real, vec![self.int(2)]),
                    _ => (Kind::Real, vec![rows, columns]),
                }
            }
            Node::Ode(ref ode) => {
                (Kind::Real, vec![self.shape(ode.times)[0], self.shape(ode.state)[0]])
            }
            Node::CustomDerivative { value, .. } => (self.kind(value), self.shape(value).to_vec()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_node_that_lacks_its_operands_is_refused() {
        let opens = |node: Node| {
            let bytes = postcard::to_stdvec(&(vec![Node::Literal(Kind::Int, 1), node], 0_u32));
            postcard::from_bytes::<Graph>(&bytes.unwrap()).is_ok()
        };
        assert!(opens(Node::Unary(Unary::ToReal, Id(0))));
        assert!(!opens(Node::Unary(Unary::ToReal, Id(1))));
        assert!(!opens(Node::History(Id(0), 0)));
        assert!(!opens(Node::Matrix(Matrix::Order, vec![])));
        assert!(!opens(Node::Matrix(Matrix::Order, vec![Id(0)])));
    }
}
