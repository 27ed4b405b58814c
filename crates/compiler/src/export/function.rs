//! The body of one entry point, on the host or on a GPU. Its constants are written out, and its
//! large arrays lie in a workspace.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use forge_runtime::kernels::Matrix;

use super::constants::Constants;
use super::{EntryPoint, Signature};
use crate::c::{Body, LARGEST_LOCAL, Refusal, Stride, Writer, combined, element_type, name};
use crate::ir::{Fill, Graph, Id, Kind, Node, Set};
use crate::schedule::{Statement, Storage};

const LARGEST_WORKSPACE: usize = 1 << 28;

pub struct Function<'w, 'a> {
    pub constants: &'w mut Constants<'a>,
    pub graph: &'a Graph,
    pub body: Body,
    /// Whether it is cut into kernels, so that its outermost values must lie in the workspace.
    pub is_on_gpu: bool,
    /// How many threads run the code that is being written, each with arrays of its own.
    pub threads: usize,
    /// The storage that those threads all add to.
    pub contended: Set<Id>,
    /// The workspace's fields, each with its type and length.
    fields: BTreeMap<String, (&'static str, usize)>,
}

impl Writer for Function<'_, '_> {
    fn graph(&self) -> &Graph {
        self.graph
    }

    fn body(&mut self) -> &mut Body {
        &mut self.body
    }

    fn given(&mut self, id: Id) -> Result<Option<String>, Refusal> {
        Ok(match self.graph[id] {
            _ if self.graph.is_known_at_load(id) => Some(self.constants.expression(id)?),
            Node::Coordinates { parameter, ref shape, .. } => {
                let place = parameter - self.constants.export.first_argument.0;
                Some(format!("a{place}{}", if shape.is_empty() { "[0]" } else { "" }))
            }
            _ => None,
        })
    }

    fn allocate(&mut self, array: Id) -> Result<String, Refusal> {
        let room = self.constants.room(array)?;
        let place = self.reserve(name(array), self.graph.kind(array), room);
        self.body.places.insert(array, place);
        Ok(room.to_string())
    }

    fn statement(&mut self, statement: &Statement) -> Result<(), Refusal> {
        match *statement {
            Statement::Compute(id) if let Node::Coordinates { .. } = self.graph[id] => Ok(()),
            Statement::Compute(id) if let Node::Matrix(op, ref arguments) = self.graph[id] => {
                self.matrix(id, op, arguments)
            }
            Statement::Write(ref write) if self.contended.contains(&write.to.array) => {
                let (target, value) =
                    (self.element(write.to.array, &write.at)?, self.value(write.value)?);
                self.combine_atomically(write.to, &target, &value);
                Ok(())
            }
            _ => self.sequential(statement),
        }
    }

    fn persist(&mut self, scalar: Id) -> Option<String> {
        self.outlives_kernel()
            .then(|| self.reserve(name(scalar), self.graph.kind(scalar), 1) + "[0]")
    }
}

impl<'w, 'a> Function<'w, 'a> {
    pub fn new(constants: &'w mut Constants<'a>) -> Self {
        Self {
            graph: &constants.exported.graph,
            constants,
            body: Body::indented(1),
            is_on_gpu: false,
            threads: 1,
            contended: Set::default(),
            fields: BTreeMap::new(),
        }
    }

    pub fn schedule(&self, entry: EntryPoint) -> &'a [Statement] {
        &self.constants.exported.schedules[entry as usize]
    }

    /// The definition of the workspace's type, and its size in words.
    pub fn workspace(&self, tag: &str) -> Result<(String, usize), Refusal> {
        let words = self.fields.values().fold(0usize, |all, field| all.saturating_add(field.1));
        if words > LARGEST_WORKSPACE {
            return Err("it needs more than 2 GB of working memory");
        }
        let mut text = format!("\nstruct {tag} {{\n");
        for (field, (element, length)) in &self.fields {
            let _ = writeln!(text, "    {element} {field}[{length}];");
        }
        Ok((text + "};\n", words))
    }

    /// Whether what is defined at this point may be read by a later kernel.
    fn outlives_kernel(&self) -> bool {
        self.is_on_gpu && self.body.scopes.is_empty()
    }

    /// Sets aside an array, and gives what to call it.
    fn reserve(&mut self, name: String, kind: Kind, length: usize) -> String {
        let element = element_type(kind);
        if length <= LARGEST_LOCAL && !self.outlives_kernel() {
            self.body.line(&format!("{element} {name}[{length}];"));
            return name;
        }
        let threads = if self.body.scopes.is_empty() { 1 } else { self.threads };
        let place = match threads {
            1 => format!("work->{name}"),
            _ => format!("(work->{name} + thread * {length})"),
        };
        let field = self.fields.entry(name).or_insert((element, 0));
        field.1 = field.1.max(length.saturating_mul(threads));
        place
    }

    /// Each routine takes the extents of its operands, the operands, the result and any scratch.
    fn matrix(&mut self, id: Id, op: Matrix, arguments: &[Id]) -> Result<(), Refusal> {
        let [n, k, m] = self.graph.matrix_sizes(op, arguments);
        let extents = match op {
            Matrix::Multiply | Matrix::MultiplyTransposed | Matrix::TransposedMultiply => {
                vec![n, k, m]
            }
            _ if arguments.len() == 2 => vec![n, m],
            _ => vec![n],
        };
        self.allocate(id)?;
        let mut given = self.values(&[&extents, arguments, &[id]].concat())?;
        if matches!(op, Matrix::Solve | Matrix::Determinant) {
            let room = self.constants.room(arguments[0])?;
            given.push(self.reserve(name(id) + "_factors", Kind::Real, room));
        }
        self.body.line(&format!("matrix_{}({});", op.name(), given.join(", ")));
        Ok(())
    }

    /// The order of these varies from call to call; `device` says why it is not fixed.
    pub fn combine_atomically(&mut self, to: Storage, target: &str, value: &str) {
        let kind = self.graph.kind(to.array);
        self.body.line(&if to.fill == Fill::SUM && kind == Kind::Real {
            format!("if ({value} != 0) atomicAdd(&{target}, {value});")
        } else {
            let (element, new) = (element_type(kind), combined(to.fill, kind, "old", value));
            format!("atomically(&{target}, [&]({element} old) {{ return {new}; }});")
        });
    }

    /// Copies out the results, which are NaN if a check has failed.
    pub fn copy_results(
        &mut self,
        signature: &Signature,
        entry: EntryPoint,
        stride: Stride,
    ) -> Result<(), Refusal> {
        let exported = self.constants.exported;
        let failures = self.value(exported.check_failures)?;
        for &result in entry.results() {
            let root = if result == "value" { exported.value } else { exported.gradient };
            let source = self.value(root)? + if self.graph.is_scalar(root) { "" } else { "[k]" };
            self.body.line(&stride.heading("k", &signature.elements(result).to_string()));
            self.body
                .line(&format!("    {result}[k] = {failures} == 0 ? {source} : NOT_A_NUMBER;"));
        }
        Ok(())
    }
}
