//! Checks that a graph is well typed and well scoped.

use super::{Binary, Graph, Id, Kind, Node, Part, Scope, Unary, describe};

/// Gives the first ill-formed node that `roots` need, and what is wrong with it.
pub fn verify(graph: &Graph, roots: &[Id]) -> Result<(), String> {
    let blame = |id, fault| format!("{fault}: {}", describe(graph, id));
    for id in graph.reachable(roots) {
        Verifier { graph }.node(id).map_err(|fault| blame(id, fault))?;
    }
    match roots.iter().find(|&&root| !graph.free(root).is_empty()) {
        Some(&root) => Err(blame(root, "a root uses a variable that nothing binds")),
        None => Ok(()),
    }
}

struct Verifier<'a> {
    graph: &'a Graph,
}

type Verdict = Result<(), &'static str>;

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

impl Verifier<'_> {
    fn scalars(&self, ids: &[Id], kinds: &[Kind]) -> Verdict {
        let graph = self.graph;
        require(ids.iter().all(|&id| graph.is_scalar(id)), "an array stands for a scalar")?;
        let fits =
            |&id: &Id| kinds.contains(&graph.kind(id)) && graph.kind(id) == graph.kind(ids[0]);
        require(ids.iter().all(fits), "an operand has the wrong kind")
    }

    fn real_array(&self, id: Id, rank: usize) -> Verdict {
        let fits = self.graph.kind(id) == Kind::Real && self.graph.shape(id).len() == rank;
        require(fits, "an array has the wrong kind or rank")
    }

    fn node(&self, id: Id) -> Verdict {
        use Kind::*;
        let graph = self.graph;
        let operands = graph.operands(id);
        self.scalars(graph.shape(id), &[Int])?;
        match &graph[id] {
            Node::Literal(..) | Node::Input { .. } | Node::Bound { .. } | Node::History(..) => {
                Ok(())
            }
            Node::Coordinates { .. } | Node::Counter { .. } => self.scalars(operands, &[Int]),
            Node::Unary(op, _) => self.scalars(
                operands,
                match op {
                    Unary::Negate | Unary::Abs => &[Real, Int],
                    Unary::Not | Unary::Rarely => &[Bool],
                    Unary::ToReal => &[Int],
                    _ => &[Real],
                },
            ),
            Node::Binary(op, ..) => self.scalars(
                operands,
                match op {
                    Binary::And | Binary::Or => &[Bool],
                    Binary::FloorDivide | Binary::Mix => &[Int],
                    Binary::Scale | Binary::Divide | Binary::Ratio => &[Real],
                    Binary::Power | Binary::Atan2 => &[Real],
                    _ => &[Real, Int],
                },
            ),
            Node::Select(..) => {
                self.scalars(&operands[..1], &[Bool])?;
                self.scalars(&operands[1..], &[Real, Int])
            }
            Node::Load(array, at) => {
                require(graph.shape(*array).len() == at.len(), "a load has the wrong rank")?;
                self.scalars(at, &[Int])
            }
            Node::Collect(collect) => self.parts(id, id, &collect.parts, &[]),
            Node::Recurrence(recurrence) => recurrence.tracks.iter().try_for_each(|track| {
                self.parts(id, track.past, &track.start, &[])?;
                self.parts(id, track.past, &track.step, &recurrence.variables().collect::<Vec<_>>())
            }),
            Node::Matrix(op, arguments) => {
                let rank = if *op == forge_runtime::kernels::Matrix::Order { 1 } else { 2 };
                arguments.iter().try_for_each(|&argument| self.real_array(argument, rank))
            }
            Node::Ode(ode) => {
                self.scalars(&[ode.time, ode.start_time], &[Real])?;
                self.scalars(&ode.tolerances, &[Real])?;
                self.scalars(&[ode.states], &[Int])?;
                self.scalars(&[ode.is_needed], &[Bool])?;
                let vectors = [[ode.state, ode.query, ode.start, ode.times], ode.answer()];
                vectors.into_iter().flatten().try_for_each(|vector| self.real_array(vector, 1))
            }
            Node::CustomDerivative { partials, .. } if partials.is_empty() => Ok(()),
            Node::CustomDerivative { .. } => self.scalars(operands, &[Real]),
            Node::Random(..) => {
                self.scalars(&operands[..2], &[Int])?;
                self.scalars(&operands[2..], &[Real])
            }
        }
    }

    fn parts(&self, owner: Id, array: Id, parts: &[Part], bound: &[Id]) -> Verdict {
        let graph = self.graph;
        for part in parts {
            let mut visible = [graph.free(owner), bound].concat();
            let in_scope = |id, visible: &[Id]| {
                require(graph.uses_only(id, visible), "a variable is used outside its scope")
            };
            for &scope in &part.scopes {
                match scope {
                    Scope::Loop(counter) => {
                        let is_counter = matches!(graph[counter], Node::Counter { .. });
                        require(is_counter, "a loop has no counter")?;
                        require(!visible.contains(&counter), "a counter is bound twice")?;
                        visible.push(counter);
                    }
                    Scope::When(condition) => self.scalars(&[condition], &[Kind::Bool])?,
                }
                in_scope(scope.id(), &visible)?;
            }
            require(part.at.len() == graph.shape(array).len(), "a part has the wrong rank")?;
            self.scalars(&part.at, &[Kind::Int])?;
            self.scalars(&[part.value], &[graph.kind(array)])?;
            part.operands().try_for_each(|id| in_scope(id, &visible))?;
        }
        Ok(())
    }
}
