//! One pass as one kernel. A warp takes its strip 32 rows at a time, one to a thread.
//!
//! Most control flow is plain C++. Only where the warp must add across its rows, as for the
//! gradient of `X @ beta`, does it stay together: a branch then becomes a mask on what is written.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use forge_runtime::cuda::{Kernel, Role, Site};

use super::expression::{binary, identity, literal, loop_heading, name, operation, types};
use super::operands::{self, Refusal};
use crate::ir::{Fill, Graph, Id, Kind, Map, Node, Set};
use crate::schedule::{Loop, Pass, Statement, Storage, Write, past_of, walk};

/// A row's array of known size up to this is a local variable. Others lie in global memory.
const LARGEST_LOCAL: i64 = 32;

struct Writer<'a> {
    graph: &'a mut Graph,
    pass: &'a Pass,
    defined: Set<Id>,
    roles: BTreeMap<Id, Role>,
    scalars: Vec<Id>,
    sites: Vec<Site<Id>>,
    /// The sites that are one register, by the element that they add to.
    registers: Map<(Id, Vec<Id>), usize>,
    scratch: Id,
    /// The open inner loops.
    loops: Vec<Id>,
    /// How many branches are open.
    branches: usize,
    /// Which lanes take part, while the warp stays together.
    mask: Option<String>,
    /// The mask under which each local storage was declared.
    declared_under: Map<Id, Option<String>>,
    /// What comes before the loop over rows, at the start of each row, within it, and after it.
    before: String,
    row_start: String,
    body: String,
    after: String,
    indent: usize,
}

macro_rules! put {
    ($text:expr, $indent:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        let _ = writeln!($text, "{}{line}", "    ".repeat($indent));
    }};
}

pub fn generate(
    graph: &mut Graph,
    pass: &Pass,
    number: usize,
) -> Result<(String, Kernel<Id>), Refusal> {
    let defined = operands::defined_in(pass);
    let mut writer = Writer {
        roles: operands::roles(graph, pass, &defined)?,
        scratch: graph.int(0),
        graph,
        pass,
        defined,
        scalars: Vec::new(),
        sites: Vec::new(),
        registers: Map::default(),
        loops: Vec::new(),
        branches: 0,
        mask: None,
        declared_under: Map::default(),
        before: String::new(),
        row_start: String::new(),
        body: String::new(),
        after: String::new(),
        indent: 2,
    };
    if writer.needs_warp(&pass.rows.body) {
        writer.mask = Some("is_row".into());
        writer.statements(&pass.rows.body)?;
    } else {
        writer.block("if (is_row)", |writer| writer.statements(&pass.rows.body))?;
    }
    writer.finish(number)
}

impl Writer<'_> {
    fn finish(self, number: usize) -> Result<(String, Kernel<Id>), Refusal> {
        let Writer { graph, pass, scalars, sites, scratch, before, row_start, body, after, .. } =
            self;
        let mut text =
            format!("\nKERNEL pass_{number}(const Table *__restrict__ table, i64 chains) {{\n");
        put!(text, 1, "const Strip strip(table, chains);");
        put!(text, 1, "if (strip.rows <= 0) return;");
        for (place, &id) in scalars.iter().enumerate() {
            let convert = if graph.kind(id) == Kind::Real { "real" } else { "" };
            put!(
                text,
                1,
                "const {} {} = {convert}(strip.scalar({place}));",
                types(graph.kind(id)).0,
                name(id)
            );
        }
        let mut arrays = Vec::new();
        for (place, (id, role)) in self.roles.into_iter().enumerate() {
            let source =
                if matches!(role, Role::Data | Role::DataByRow) { "data" } else { "packed" };
            put!(
                text,
                1,
                "const auto {} = strip.{source}<{}>({place});",
                name(id),
                types(graph.kind(id)).1
            );
            arrays.push(operands::array(graph, id, role)?);
        }
        text += &before;
        put!(text, 1, "for (int done = 0; done < strip.rows; done += WARP) {{");
        put!(text, 2, "const bool is_row = done + strip.lane < strip.rows;");
        put!(
            text,
            2,
            "const i64 {} = strip.start + (is_row ? done + strip.lane : 0);",
            name(pass.rows.counter)
        );
        text += &format!("{row_start}{body}    }}\n{after}}}\n");
        let lengths = pass
            .reduced
            .iter()
            .map(|to| operands::length(graph, to.array))
            .collect::<Result<_, _>>()?;
        Ok((text, Kernel { pass: pass.number, scalars, arrays, sites, lengths, scratch }))
    }

    fn line(&mut self, line: &str) {
        put!(self.body, self.indent, "{line}");
    }

    fn block(
        &mut self,
        heading: &str,
        body: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.line(&format!("{heading} {{"));
        self.indent += 1;
        body(self)?;
        self.indent -= 1;
        self.line("}");
        Ok(())
    }

    fn value(&mut self, id: Id) -> String {
        if let Node::Literal(kind, word) = self.graph[id] {
            return literal(kind, word);
        }
        if !self.defined.contains(&id) && !self.scalars.contains(&id) {
            self.scalars.push(id);
        }
        name(id)
    }

    fn position(&mut self, shape: &[Id], at: &[Id]) -> String {
        let Some((&first, rest)) = at.split_first() else { return "0".into() };
        let first = self.value(first);
        shape[1..].iter().zip(rest).fold(first, |outer, (&extent, &index)| {
            format!("({outer} * {} + {})", self.value(extent), self.value(index))
        })
    }

    fn element(&mut self, array: Id, at: &[Id]) -> String {
        let shape = self.graph.shape(array).to_vec();
        let position = match self.roles.get(&array) {
            _ if at.is_empty() => return name(array),
            Some(Role::DataByRow) => {
                let columns = self.graph.elements(&shape[1..]);
                let (column, columns) = (self.position(&shape[1..], &at[1..]), self.value(columns));
                format!("strip.tiled({}, {column}, {columns})", name(at[0]))
            }
            _ => self.position(&shape, at),
        };
        format!("{}[{position}]", name(array))
    }

    /// Whether all rows add to one element, and which one changes with an inner loop.
    fn adds_across_warp(&self, write: &Write) -> bool {
        let uses = |test: &dyn Fn(&Id) -> bool| {
            write.at.iter().any(|&index| self.graph.free(index).iter().any(test))
        };
        self.pass.reduced.contains(&write.to)
            && !uses(&|&v| v == self.pass.rows.counter)
            && uses(&|v| self.defined.contains(v))
    }

    fn needs_warp(&self, body: &[Statement]) -> bool {
        walk(body).any(|statement| matches!(statement, Statement::Write(write) if self.adds_across_warp(write)))
    }

    fn statements(&mut self, statements: &[Statement]) -> Result<(), Refusal> {
        statements.iter().try_for_each(|statement| match statement {
            &Statement::Compute(id) => self.compute(id),
            &Statement::Declare(storage) => self.declare(storage),
            Statement::Write(write) if self.pass.reduced.contains(&write.to) => self.reduce(write),
            Statement::Write(write) => self.write(write),
            Statement::Loop(inner) => self.repeat(inner),
            Statement::When { condition, body } => self.when(*condition, body),
            Statement::Solve { .. } => unreachable!("`roles` refuses an ODE"),
        })
    }

    fn compute(&mut self, id: Id) -> Result<(), Refusal> {
        let expression = match self.graph[id].clone() {
            Node::History(recurrence, track) => {
                self.line(&format!(
                    "auto &{} = {};",
                    name(id),
                    name(past_of(self.graph, recurrence, track))
                ));
                return Ok(());
            }
            Node::Load(array, at) => self.element(array, &at),
            _ => {
                let operands: Vec<String> =
                    self.graph.operands(id).to_vec().into_iter().map(|id| self.value(id)).collect();
                operation(self.graph, id, &operands).ok_or("it draws random numbers")?
            }
        };
        self.line(&format!("const {} {} = {expression};", types(self.graph.kind(id)).0, name(id)));
        Ok(())
    }

    fn declare(&mut self, storage: Storage) -> Result<(), Refusal> {
        let (array, identity) = (storage.array, identity(self.graph, storage));
        let (kind, variable) = (self.graph.kind(array), name(array));
        let (initial, (scalar, element)) =
            (identity.clone().unwrap_or(literal(kind, 0)), types(kind));
        self.declared_under.insert(array, self.mask.clone());
        if self.graph.is_scalar(array) {
            self.line(&format!("{scalar} {variable} = {initial};"));
            return Ok(());
        }
        let room = operands::room(self.graph, array)?;
        let length = self.value(room);
        if self.graph.as_int(room).is_some_and(|room| room <= LARGEST_LOCAL) {
            self.line(&format!("Local<{element}, {length}> {variable};"));
        } else {
            let offset = self.value(self.scratch);
            self.line(&format!(
                "const auto {variable} = strip.scratch<{element}>({offset}, {length});"
            ));
            self.scratch = self.graph.plus(self.scratch, room);
        }
        if identity.is_some() {
            self.line(&format!("for (i64 k = 0; k < {length}; k++) {variable}[k] = {initial};"));
        }
        Ok(())
    }

    fn assign(&mut self, target: &str, write: &Write, mask: Option<String>) {
        let (kind, value) = (self.graph.kind(write.value), self.value(write.value));
        let new = match write.to.fill {
            Fill::Set if kind == Kind::Bool && !write.at.is_empty() => format!("-(i64){value}"),
            Fill::Set => value,
            Fill::Combine(combine) => {
                binary(combine.into(), kind, target, &value).expect("a plain operation")
            }
        };
        self.line(&format!(
            "{}{target} = {new};",
            mask.map_or(String::new(), |mask| format!("if ({mask}) "))
        ));
    }

    fn write(&mut self, write: &Write) -> Result<(), Refusal> {
        // A lane that is masked out still fills its own arrays, since it goes on to read them.
        let is_own = self.declared_under.get(&write.to.array) == Some(&self.mask);
        let target = self.element(write.to.array, &write.at);
        self.assign(&target, write, self.mask.clone().filter(|_| !is_own));
        Ok(())
    }

    fn reduce(&mut self, write: &Write) -> Result<(), Refusal> {
        let (site, inner) = operands::site(self.graph, self.pass, write, &self.loops)?;
        let (number, mask) = (self.sites.len(), self.mask.clone());
        let (entry, count) = (2 * self.roles.len() + number, self.value(site.terms));
        let extents: Vec<Id> = inner.iter().map(|&counter| self.graph.extent(counter)).collect();
        let term = format!("terms{number}[{}]", self.position(&extents, &inner));
        if site.is_by_row {
            put!(
                self.row_start,
                2,
                "const auto terms{number} = strip.row_terms({entry}, {count}, {});",
                name(self.pass.rows.counter)
            );
            let is_written_once = self.branches == 0 && inner == self.loops;
            if !is_written_once {
                put!(
                    self.row_start,
                    2,
                    "if (is_row) for (i64 k = 0; k < {count}; k++) terms{number}[k] = 0;"
                );
            }
            let fill = if is_written_once { Fill::Set } else { Fill::SUM };
            self.assign(&term, &Write { to: Storage { fill, ..write.to }, ..write.clone() }, mask);
        } else if !inner.is_empty() {
            put!(self.before, 1, "const auto terms{number} = strip.strip_terms({entry}, {count});");
            put!(
                self.before,
                1,
                "for (i64 k = strip.lane; k < {count}; k += WARP) terms{number}[k] = 0;"
            );
            put!(self.before, 1, "__syncwarp();");
            let (value, mask) = (self.value(write.value), mask.expect("the warp is together"));
            self.line(&format!(
                "const double sum{number} = across_warp(SUM, {mask} ? {value} : 0.0);"
            ));
            self.line(&format!("if (strip.lane == 0) {term} += sum{number};"));
        } else {
            let register =
                *self.registers.entry((write.to.array, write.at.clone())).or_insert(number);
            self.assign(&format!("total{register}"), write, mask);
            if register != number {
                return Ok(());
            }
            let how = write.to.fill.to_string().to_uppercase();
            put!(self.before, 1, "double total{number} = identity({how});");
            put!(self.after, 1, "total{number} = across_warp({how}, total{number});");
            put!(
                self.after,
                1,
                "if (strip.lane == 0) strip.strip_terms({entry}, 1)[0] = total{number};"
            );
        }
        self.sites.push(site);
        Ok(())
    }

    fn repeat(&mut self, Loop { counter, order, body }: &Loop) -> Result<(), Refusal> {
        let extent = self.graph.extent(*counter);
        if self.needs_warp(body) && !self.graph.is_known_at_load(extent) {
            return Err("its rows have inner loops of different lengths");
        }
        let heading = loop_heading(*counter, *order, &self.value(extent));
        self.loops.push(*counter);
        self.block(&heading, |this| this.statements(body))?;
        self.loops.pop();
        Ok(())
    }

    fn when(&mut self, condition: Id, body: &[Statement]) -> Result<(), Refusal> {
        let (holds, outer) = (self.value(condition), self.mask.take());
        let holds = outer.as_ref().map_or(holds.clone(), |outer| format!("{outer} && {holds}"));
        let mut heading = format!("if ({holds})");
        if self.needs_warp(body) {
            let mask = format!("mask{}", self.branches);
            heading = format!("if (const bool {mask} = {holds}; __any_sync(ALL_LANES, {mask}))");
            self.mask = Some(mask);
        }
        self.branches += 1;
        self.block(&heading, |this| this.statements(body))?;
        (self.branches, self.mask) = (self.branches - 1, outer);
        Ok(())
    }
}
