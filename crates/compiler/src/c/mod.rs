//! The writer of C and CUDA C++, for the kernels of `cuda` and the libraries of `export`.
//!
//! It turns a schedule's statements into text that is valid in both languages, over the definitions
//! in the runtime's `scalars.h`. Values are named by number, so no text of the user's reaches it.

mod expression;

use std::fmt::Write as _;

pub use expression::{combined, element_type, identity, literal, name, scalar_type};

use crate::ir::{Fill, Graph, Id, Kind, Map, Node, Scope};
use crate::schedule::{Loop, Order, Statement, Storage, Write, past_of};

/// Why some statements cannot be written.
pub type Refusal = &'static str;

/// An array of up to this many elements is a local variable.
pub const LARGEST_LOCAL: usize = 32;

/// A function's body, as far as it is written.
#[derive(Default)]
pub struct Body {
    pub text: String,
    /// How many levels its outermost statements are indented.
    pub margin: usize,
    /// The open loops and branches, outermost first.
    pub scopes: Vec<Scope>,
    /// Where a node is, unless that is a local variable of its own name.
    pub places: Map<Id, String>,
}

impl Body {
    pub fn indented(margin: usize) -> Body {
        Body { margin, ..Body::default() }
    }

    pub fn line(&mut self, line: &str) {
        let _ = writeln!(self.text, "{}{line}", "    ".repeat(self.margin + self.scopes.len()));
    }
}

/// Which iterations of a loop one thread takes.
#[derive(Clone, Copy)]
pub struct Stride {
    pub first: &'static str,
    pub step: &'static str,
}

impl Stride {
    pub const ALL: Stride = Stride { first: "0", step: "1" };

    pub fn heading(self, index: &str, extent: &str) -> String {
        let Stride { first, step } = self;
        format!("for (i64 {index} = {first}; {index} < {extent}; {index} += {step})")
    }
}

/// An implementation says where values lie, and how its threads share their writes. The provided
/// methods are the rest of the translation.
pub trait Writer {
    fn graph(&self) -> &Graph;

    fn body(&mut self) -> &mut Body;

    /// The text of a node that the function is given, rather than computing it.
    fn given(&mut self, id: Id) -> Result<Option<String>, Refusal>;

    /// Sets aside an array, and gives the text of its length.
    fn allocate(&mut self, array: Id) -> Result<String, Refusal>;

    /// Writes the statements that need care on this target, and hands the rest to `sequential`.
    fn statement(&mut self, statement: &Statement) -> Result<(), Refusal>;

    /// Sets aside a place for a scalar that must outlive the function.
    fn persist(&mut self, _scalar: Id) -> Option<String> {
        None
    }

    /// How far into an array an element lies.
    fn offset(&mut self, array: Id, at: &[Id]) -> Result<String, Refusal> {
        let shape = self.graph().shape(array).to_vec();
        self.row_major(&shape, at)
    }

    fn row_major(&mut self, shape: &[Id], at: &[Id]) -> Result<String, Refusal> {
        let Some((&first, rest)) = at.split_first() else { return Ok("0".into()) };
        shape[1..].iter().zip(rest).try_fold(self.value(first)?, |outer, (&extent, &index)| {
            Ok(format!("({outer} * {} + {})", self.value(extent)?, self.value(index)?))
        })
    }

    /// A scalar, or something that can be subscripted.
    fn value(&mut self, id: Id) -> Result<String, Refusal> {
        let text = self.given(id)?.or_else(|| self.body().places.get(&id).cloned());
        Ok(text.unwrap_or_else(|| name(id)))
    }

    fn values(&mut self, ids: &[Id]) -> Result<Vec<String>, Refusal> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn element(&mut self, array: Id, at: &[Id]) -> Result<String, Refusal> {
        let base = self.value(array)?;
        Ok(if at.is_empty() { base } else { format!("{base}[{}]", self.offset(array, at)?) })
    }

    fn statements(&mut self, statements: &[Statement]) -> Result<(), Refusal> {
        statements.iter().try_for_each(|statement| self.statement(statement))
    }

    fn block(&mut self, heading: &str, scope: Scope, body: &[Statement]) -> Result<(), Refusal> {
        self.body().line(&format!("{heading} {{"));
        self.body().scopes.push(scope);
        self.statements(body)?;
        self.body().scopes.pop();
        self.body().line("}");
        Ok(())
    }

    /// Writes a statement for a thread that need not mind any other.
    fn sequential(&mut self, statement: &Statement) -> Result<(), Refusal> {
        match *statement {
            Statement::Compute(id) => self.compute(id),
            Statement::Declare(storage) => self.declare(storage, Stride::ALL),
            Statement::Write(ref write) => {
                let target = self.element(write.to.array, &write.at)?;
                self.assign(&target, write, None)
            }
            Statement::Loop(Loop { counter, order, ref body }) => {
                let (i, extent) = (name(counter), self.value(self.graph().extent(counter))?);
                let heading = match order {
                    Order::Any | Order::Forward => Stride::ALL.heading(&i, &extent),
                    Order::Backward => format!("for (i64 {i} = {extent} - 1; {i} >= 0; {i}--)"),
                };
                self.block(&heading, Scope::Loop(counter), body)
            }
            Statement::When { condition, ref body } => {
                let heading = format!("if ({})", self.value(condition)?);
                self.block(&heading, Scope::When(condition), body)
            }
            Statement::Solve { .. } => Err("it solves an ODE"),
        }
    }

    fn compute(&mut self, id: Id) -> Result<(), Refusal> {
        let expression = match self.graph()[id].clone() {
            Node::History(recurrence, track) => {
                let past = self.value(past_of(self.graph(), recurrence, track))?;
                self.body().places.insert(id, past);
                return Ok(());
            }
            Node::Load(array, at) => self.element(array, &at)?,
            _ => {
                let operands = self.graph().operands(id).to_vec();
                let operands = self.values(&operands)?;
                expression::operation(self.graph(), id, &operands)
                    .ok_or("it draws random numbers")?
            }
        };
        self.define(id, &expression);
        Ok(())
    }

    fn define(&mut self, id: Id, expression: &str) {
        let left = if let Some(place) = self.persist(id) {
            self.body().places.insert(id, place.clone());
            place
        } else {
            self.body().places.remove(&id);
            format!("{} {}", scalar_type(self.graph().kind(id)), name(id))
        };
        self.body().line(&format!("{left} = {expression};"));
    }

    /// `stride` says which of an array's elements this thread initialises.
    fn declare(&mut self, storage: Storage, stride: Stride) -> Result<(), Refusal> {
        let (array, identity) = (storage.array, identity(self.graph(), storage));
        if self.graph().is_scalar(array) {
            self.define(array, identity.as_deref().unwrap_or("0"));
            return Ok(());
        }
        let (length, place) = (self.allocate(array)?, self.value(array)?);
        if let Some(identity) = identity {
            self.body().line(&format!("{} {place}[k] = {identity};", stride.heading("k", &length)));
        }
        Ok(())
    }

    /// Has `target` take in the write's value, where any `mask` holds.
    fn assign(&mut self, target: &str, write: &Write, mask: Option<&str>) -> Result<(), Refusal> {
        let (kind, value) = (self.graph().kind(write.value), self.value(write.value)?);
        let new = match write.to.fill {
            // In an array, true has every bit set.
            Fill::Set if kind == Kind::Bool && !write.at.is_empty() => format!("-(i64){value}"),
            fill => combined(fill, kind, target, &value),
        };
        let guard = mask.map_or(String::new(), |mask| format!("if ({mask}) "));
        self.body().line(&format!("{guard}{target} = {new};"));
        Ok(())
    }
}
