//! What is known of a function when it is built: its sizes, and all that follows from its data.

use std::collections::BTreeMap;

use forge_front::model::Export;

use crate::c::{Refusal, literal};
use crate::compile::Exported;
use crate::ir::{Binary, Id, Interpreter, Kind, Node, Unary};

const TOO_LARGE: Refusal = "it needs an array that is too large";

pub struct Constants<'a> {
    pub export: &'a Export,
    pub exported: &'a Exported,
    interpreter: Interpreter<'a>,
    /// The function's place in the library.
    number: usize,
    /// The definition of each array that has been used.
    tables: BTreeMap<Id, String>,
}

impl<'a> Constants<'a> {
    pub fn new(
        export: &'a Export,
        exported: &'a Exported,
        interpreter: Interpreter<'a>,
        number: usize,
    ) -> Self {
        Self { export, exported, interpreter, number, tables: BTreeMap::new() }
    }

    /// A node that is known at load, as a literal or the name of a table.
    pub fn expression(&mut self, id: Id) -> Result<String, Refusal> {
        let graph = &self.exported.graph;
        let value = self.interpreter.value(id).map_err(|_| TOO_LARGE)?;
        if graph.is_scalar(id) {
            return Ok(literal(graph.kind(id), value.words[0]));
        }
        let name = format!("table{}_{}", self.number, id.number());
        self.tables.entry(id).or_insert_with(|| {
            // An empty array may be read at a clamped index, and ones are valid as indices.
            let room: usize = value.shape.iter().map(|&extent| extent.max(1)).product();
            let words = value.words.iter().chain(std::iter::repeat(&1)).take(room);
            let words: Vec<String> = words.map(|word| format!("{word:#x}")).collect();
            let lines: Vec<String> = words.chunks(4).map(|line| line.join(", ")).collect();
            format!("\nTABLE({room}) {name} = {{{{\n    {}\n}}}};\n", lines.join(",\n    "))
        });
        Ok(format!("{name}.{}", if graph.kind(id) == Kind::Real { "reals" } else { "ints" }))
    }

    pub fn definitions(&self) -> String {
        self.tables.values().map(String::as_str).collect()
    }

    /// The most elements that an array can have, counting one along an empty axis.
    pub fn room(&mut self, array: Id) -> Result<usize, Refusal> {
        let shape = self.exported.graph.shape(array);
        shape.iter().try_fold(1usize, |room, &extent| {
            room.checked_mul(self.most(extent)?.max(1)).ok_or(TOO_LARGE)
        })
    }

    pub fn most(&mut self, extent: Id) -> Result<usize, Refusal> {
        let range =
            self.range(extent).ok_or("one of its arrays has a size that has no plain bound")?;
        Ok(range[1].max(0) as usize)
    }

    /// Bounds on an int, over all iterations of the loops around it.
    fn range(&mut self, id: Id) -> Option<[i64; 2]> {
        let graph = &self.exported.graph;
        let span = |values: &[i64]| Some([*values.iter().min()?, *values.iter().max()?]);
        if graph.is_known_at_load(id) {
            return span(bytemuck::cast_slice(&self.interpreter.value(id).ok()?.words));
        }
        match graph[id] {
            Node::Counter { extent, .. } => Some([0, self.range(extent)?[1].max(1) - 1]),
            Node::Load(array, _) => self.range(array),
            Node::Unary(Unary::Negate, a) => span(&self.range(a)?.map(i64::saturating_neg)),
            Node::Select(_, a, b) => span([self.range(a)?, self.range(b)?].as_flattened()),
            Node::Binary(op, a, b) => {
                let ([a0, a1], [b0, b1]) = (self.range(a)?, self.range(b)?);
                let apply = match op {
                    Binary::Add => i64::saturating_add,
                    Binary::Subtract => i64::saturating_sub,
                    Binary::Multiply => i64::saturating_mul,
                    Binary::FloorDivide if b0 > 0 => i64::div_euclid,
                    Binary::Max => i64::max,
                    Binary::Min => i64::min,
                    _ => return None,
                };
                span(&[apply(a0, b0), apply(a0, b1), apply(a1, b0), apply(a1, b1)])
            }
            _ => None,
        }
    }
}
