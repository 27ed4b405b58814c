//! The IR as text, for `forge explain --emit ir`.

use std::fmt::{self, Display, Write};

use super::{BindingTime, Fill, Graph, Id, Kind, Node, Part, Scope, Unary};

/// One line for each node that the roots need, marked with when it is known.
pub fn print(graph: &Graph, roots: &[Id]) -> String {
    let mut text = String::new();
    for id in graph.reachable(roots) {
        let binding_time = match graph.binding_time(id) {
            _ if matches!(graph[id], Node::Literal(..)) => continue,
            BindingTime::Constant => "const",
            BindingTime::Data => "data ",
            BindingTime::Parameter => "param",
        };
        let _ = writeln!(text, "{binding_time} {}", describe(graph, id));
    }
    text
}

/// One node's definition.
pub fn describe(graph: &Graph, id: Id) -> String {
    let show = |id: &Id| graph.show(*id);
    let parts = |parts: &[Part]| -> String {
        parts.iter().map(|part| format!("\n          {}", describe_part(graph, part))).collect()
    };
    let operands = graph.list(graph.operands(id));
    let definition = match &graph[id] {
        Node::Literal(..) => show(&id),
        Node::Input { input, .. } => format!("{input:?}").to_lowercase(),
        Node::Coordinates { offset, .. } => format!("position from {}", show(offset)),
        Node::Counter { extent, .. } => format!("counter below {}", show(extent)),
        Node::Bound { .. } => "bound".into(),
        Node::Unary(Unary::Function(function), _) => format!("{} {operands}", function.name()),
        Node::Unary(op, _) => format!("{op:?} {operands}").to_lowercase(),
        Node::Binary(op, ..) => format!("{op:?} {operands}").to_lowercase(),
        Node::Select(..) => format!("select {operands}"),
        Node::Load(array, at) => format!("{}[{}]", show(array), graph.list(at)),
        Node::Collect(collect) => format!("{}{}", collect.fill, parts(&collect.parts)),
        Node::Recurrence(recurrence) => {
            let direction = if recurrence.backward { "backward" } else { "forward" };
            let tracks = recurrence.tracks.iter().map(|track| {
                let (past, start, step) =
                    (show(&track.past), parts(&track.start), parts(&track.step));
                format!("\n        {past} starts as{start}\n        and at each step takes{step}")
            });
            let (counter, tracks) = (show(&recurrence.counter), tracks.collect::<String>());
            return format!(
                "{} = {} {direction} over {counter}{tracks}",
                show(&id),
                recurrence.fill
            );
        }
        Node::History(recurrence, track) => format!("history {track} of {}", show(recurrence)),
        Node::Matrix(op, _) => format!("{} {operands}", op.name()),
        Node::Ode(_) => format!("ode {operands}"),
        Node::CustomDerivative { .. } => format!("custom_derivative {operands}"),
        Node::Random(variate, _) => format!("random {} {operands}", variate.name()),
    };
    let kind = format!("{:?}", graph.kind(id)).to_lowercase();
    match graph.shape(id) {
        [] => format!("{}: {kind} = {definition}", show(&id)),
        shape => format!("{}: {kind}[{}] = {definition}", show(&id), graph.list(shape)),
    }
}

fn describe_part(graph: &Graph, part: &Part) -> String {
    let scopes = part.scopes.iter().map(|scope| match *scope {
        Scope::Loop(counter) => format!("for {} ", graph.show(counter)),
        Scope::When(condition) => format!("when {} ", graph.show(condition)),
    });
    let (scopes, at) = (scopes.collect::<String>(), graph.list(&part.at));
    format!("{scopes}[{at}] <- {}", graph.show(part.value))
}

impl Graph {
    /// How a node is written where it is used.
    pub fn show(&self, id: Id) -> String {
        match self[id] {
            Node::Literal(Kind::Real, word) => format!("{:?}", f64::from_bits(word)),
            Node::Literal(Kind::Int, word) => (word as i64).to_string(),
            Node::Literal(Kind::Bool, word) => (word != 0).to_string(),
            Node::Counter { .. } => format!("i{}", id.0),
            _ => format!("%{}", id.0),
        }
    }

    pub fn list(&self, ids: &[Id]) -> String {
        ids.iter().map(|&id| self.show(id)).collect::<Vec<_>>().join(", ")
    }
}

impl Display for Fill {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Fill::Set => f.write_str("set"),
            Fill::Combine(combine) => f.write_str(&format!("{combine:?}").to_lowercase()),
        }
    }
}
