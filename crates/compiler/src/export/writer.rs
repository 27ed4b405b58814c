//! Statements as text that is both C and CUDA C++. Values are named by number, so no text of the
//! user's reaches it.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use forge_runtime::kernels::Matrix;

use super::constants::Constants;
use super::{Entry, Signature};
use crate::cuda::expression::{binary, identity, loop_heading, name, operation, types};
use crate::ir::{Fill, Graph, Id, Kind, Map, Node, Set};
use crate::schedule::{Loop, Statement, Storage, Write, past_of};

/// Why a function cannot be in a library.
pub type Refusal = &'static str;

/// An array up to this size is a local variable. Others lie in the workspace.
const LARGEST_LOCAL: usize = 32;
const LARGEST_WORKSPACE: usize = 1 << 28;

/// Writes one entry point.
pub struct Writer<'w, 'a> {
    pub constants: &'w mut Constants<'a>,
    pub graph: &'a Graph,
    pub text: String,
    /// Whether what is defined outside any loop or branch must outlive the C function.
    pub keeps_top_level: bool,
    /// How many threads run the code that is being written, each with arrays of its own.
    pub threads: usize,
    /// The storage that those threads all add to.
    pub contended: Set<Id>,
    /// Where a node is, unless that is a local variable of its own name.
    pub places: Map<Id, String>,
    /// The workspace's fields, each with its type and length.
    fields: BTreeMap<String, (&'static str, usize)>,
    /// How many loops and branches are open.
    depth: usize,
}

impl<'w, 'a> Writer<'w, 'a> {
    pub fn new(constants: &'w mut Constants<'a>) -> Self {
        Self {
            graph: &constants.exported.graph,
            constants,
            text: String::new(),
            keeps_top_level: false,
            threads: 1,
            contended: Set::default(),
            places: Map::default(),
            fields: BTreeMap::new(),
            depth: 0,
        }
    }

    pub fn schedule(&self, entry: Entry) -> &'a [Statement] {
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

    pub fn line(&mut self, line: &str) {
        let _ = writeln!(self.text, "{}{line}", "    ".repeat(self.depth + 1));
    }

    pub fn block(&mut self, heading: &str, body: &[Statement]) -> Result<(), Refusal> {
        self.line(&format!("{heading} {{"));
        self.depth += 1;
        self.statements(body)?;
        self.depth -= 1;
        self.line("}");
        Ok(())
    }

    /// A scalar, or something that can be subscripted.
    pub fn value(&mut self, id: Id) -> Result<String, Refusal> {
        Ok(match self.graph[id] {
            _ if self.graph.is_known_at_load(id) => self.constants.expression(id)?,
            Node::History(recurrence, track) => {
                self.value(past_of(self.graph, recurrence, track))?
            }
            Node::Coordinates { parameter, ref shape, .. } => {
                let place = parameter - self.constants.export.first_argument.0;
                format!("a{place}{}", if shape.is_empty() { "[0]" } else { "" })
            }
            _ => self.places.get(&id).cloned().unwrap_or_else(|| name(id)),
        })
    }

    fn values(&mut self, ids: &[Id]) -> Result<Vec<String>, Refusal> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn element(&mut self, array: Id, at: &[Id]) -> Result<String, Refusal> {
        let (base, indices) = (self.value(array)?, self.values(at)?);
        let Some((first, rest)) = indices.split_first() else { return Ok(base) };
        let extents = self.values(&self.graph.shape(array)[1..])?;
        let position = extents.iter().zip(rest).fold(first.clone(), |outer, (extent, index)| {
            format!("({outer} * {extent} + {index})")
        });
        Ok(format!("{base}[{position}]"))
    }

    pub fn statements(&mut self, statements: &[Statement]) -> Result<(), Refusal> {
        statements.iter().try_for_each(|statement| match statement {
            &Statement::Compute(id) => self.compute(id),
            &Statement::Declare(storage) => self.declare(storage),
            Statement::Write(write) => self.write(write),
            Statement::Loop(Loop { counter, order, body }) => {
                let extent = self.value(self.graph.extent(*counter))?;
                self.block(&loop_heading(*counter, *order, &extent), body)
            }
            Statement::When { condition, body } => {
                let condition = self.value(*condition)?;
                self.block(&format!("if ({condition})"), body)
            }
            Statement::Solve { .. } => Err("it solves an ODE"),
        })
    }

    fn is_kept(&self) -> bool {
        self.keeps_top_level && self.depth == 0
    }

    /// Sets aside an array, and gives what to call it.
    fn reserve(&mut self, name: String, kind: Kind, length: usize) -> String {
        let element = types(kind).1;
        if length <= LARGEST_LOCAL && !self.is_kept() {
            self.line(&format!("{element} {name}[{length}];"));
            return name;
        }
        let threads = if self.depth == 0 { 1 } else { self.threads };
        let place = match threads {
            1 => format!("work->{name}"),
            _ => format!("(work->{name} + thread * {length})"),
        };
        let field = self.fields.entry(name).or_insert((element, 0));
        field.1 = field.1.max(length.saturating_mul(threads));
        place
    }

    fn define(&mut self, id: Id, expression: &str) {
        let kind = self.graph.kind(id);
        if self.is_kept() {
            let place = self.reserve(name(id), kind, 1) + "[0]";
            self.line(&format!("{place} = {expression};"));
            self.places.insert(id, place);
        } else {
            self.line(&format!("{} {} = {expression};", types(kind).0, name(id)));
            self.places.remove(&id);
        }
    }

    fn allocate(&mut self, array: Id) -> Result<String, Refusal> {
        let room = self.constants.room(array)?;
        let place = self.reserve(name(array), self.graph.kind(array), room);
        self.places.insert(array, place.clone());
        Ok(place)
    }

    fn compute(&mut self, id: Id) -> Result<(), Refusal> {
        let expression = match &self.graph[id] {
            Node::History(..) | Node::Coordinates { .. } => return Ok(()),
            Node::Matrix(op, arguments) => return self.matrix(id, *op, arguments),
            Node::Load(array, at) => self.element(*array, at)?,
            _ => {
                let operands = self.values(self.graph.operands(id))?;
                operation(self.graph, id, &operands).ok_or("it draws random numbers")?
            }
        };
        self.define(id, &expression);
        Ok(())
    }

    /// Each routine takes the extents of its operands, the operands, the result and any scratch.
    fn matrix(&mut self, id: Id, op: Matrix, arguments: &[Id]) -> Result<(), Refusal> {
        let (left, right) = (self.graph.shape(arguments[0]), self.graph.shape(id));
        let extents = match op {
            Matrix::Multiply => vec![left[0], left[1], right[1]],
            _ if arguments.len() == 2 => vec![left[0], right[1]],
            _ => vec![left[0]],
        };
        let mut given = [self.values(&extents)?, self.values(arguments)?].concat();
        given.push(self.allocate(id)?);
        if matches!(op, Matrix::Solve | Matrix::Determinant) {
            let room = self.constants.room(arguments[0])?;
            given.push(self.reserve(name(id) + "_factors", Kind::Real, room));
        }
        self.line(&format!("matrix_{}({});", op.name(), given.join(", ")));
        Ok(())
    }

    fn declare(&mut self, storage: Storage) -> Result<(), Refusal> {
        if self.graph.is_scalar(storage.array) {
            self.define(storage.array, &identity(self.graph, storage).unwrap_or("0".into()));
            return Ok(());
        }
        self.declare_array(storage, ["0", "1"])
    }

    /// This thread starts the elements from `first` on, every `step`.
    pub fn declare_array(
        &mut self,
        storage: Storage,
        [first, step]: [&str; 2],
    ) -> Result<(), Refusal> {
        let (place, room) = (self.allocate(storage.array)?, self.constants.room(storage.array)?);
        if let Some(identity) = identity(self.graph, storage) {
            self.line(&format!(
                "for (i64 k = {first}; k < {room}; k += {step}) {place}[k] = {identity};"
            ));
        }
        Ok(())
    }

    fn write(&mut self, Write { to, at, value }: &Write) -> Result<(), Refusal> {
        let (target, value) = (self.element(to.array, at)?, self.value(*value)?);
        self.assign(*to, &target, &value);
        Ok(())
    }

    pub fn assign(&mut self, to: Storage, target: &str, value: &str) {
        let kind = self.graph.kind(to.array);
        let combined = |old: &str| match to.fill {
            Fill::Set => value.into(),
            Fill::Combine(how) => binary(how.into(), kind, old, value).expect("a plain operation"),
        };
        self.line(&match to.fill {
            _ if !self.contended.contains(&to.array) => format!("{target} = {};", combined(target)),
            Fill::SUM if kind == Kind::Real => {
                format!("if ({value} != 0) atomicAdd(&{target}, {value});")
            }
            _ => format!(
                "atomically(&{target}, [&]({} old) {{ return {}; }});",
                types(kind).1,
                combined("old")
            ),
        });
    }

    /// Copies out the results, which are NaN if a check has failed.
    pub fn deliver(
        &mut self,
        (signature, entry): (&Signature, Entry),
        [first, step]: [&str; 2],
    ) -> Result<(), Refusal> {
        let exported = self.constants.exported;
        let failures = self.value(exported.failures)?;
        for &result in entry.results() {
            let root = if result == "value" { exported.value } else { exported.gradient };
            let source = self.value(root)? + if self.graph.is_scalar(root) { "" } else { "[k]" };
            let length = signature.elements(result);
            self.line(&format!("for (i64 k = {first}; k < {length}; k += {step})"));
            self.line(&format!("    {result}[k] = {failures} == 0 ? {source} : NOT_A_NUMBER;"));
        }
        Ok(())
    }
}
