//! One pass as one kernel. A warp takes its strip 32 rows at a time, one to a thread.
//!
//! Most control flow is plain C++. Only where the warp must add across its rows, as for the
//! gradient of `X @ beta`, does it stay converged: a branch then becomes a mask on what is written.

use std::collections::BTreeMap;

use forge_runtime::cuda::{Kernel, Role, Site};

use super::operands;
use crate::c::{Body, LARGEST_LOCAL, Refusal, Writer, element_type, literal, name, scalar_type};
use crate::ir::{Fill, Graph, Id, Kind, Map, Node, Scope, Set};
use crate::schedule::{Pass, Statement, Storage, Write, writes};

struct PassKernel<'a> {
    graph: &'a mut Graph,
    pass: &'a Pass,
    defined: Set<Id>,
    roles: BTreeMap<Id, Role>,
    /// Those that the host sends.
    scalars: Vec<Id>,
    sites: Vec<Site<Id>>,
    /// The sites that are one register, by the element that they add to.
    registers: Map<(Id, Vec<Id>), usize>,
    /// The words of global memory that each thread's own arrays take.
    scratch: Id,
    /// Which lanes take part, while the warp stays converged.
    mask: Option<String>,
    /// The mask under which each local storage was declared.
    declared_under: Map<Id, Option<String>>,
    /// What comes before the loop over rows, at the start of each row, within it, and after it.
    before: Body,
    row_start: Body,
    row: Body,
    after: Body,
}

pub fn generate(
    graph: &mut Graph,
    pass: &Pass,
    number: usize,
) -> Result<(String, Kernel<Id>), Refusal> {
    let defined = operands::defined_in(pass);
    let mut kernel = PassKernel {
        roles: operands::roles(graph, pass, &defined)?,
        scratch: graph.int(0),
        graph,
        pass,
        defined,
        scalars: Vec::new(),
        sites: Vec::new(),
        registers: Map::default(),
        mask: None,
        declared_under: Map::default(),
        before: Body::indented(1),
        row_start: Body::indented(2),
        row: Body::indented(2),
        after: Body::indented(1),
    };
    if kernel.needs_warp(&pass.rows.body) {
        kernel.mask = Some("is_row".into());
    } else {
        kernel.row.line("if (!is_row) continue;");
    }
    kernel.statements(&pass.rows.body)?;
    kernel.finish(number)
}

impl Writer for PassKernel<'_> {
    fn graph(&self) -> &Graph {
        self.graph
    }

    fn body(&mut self) -> &mut Body {
        &mut self.row
    }

    /// `finish` declares each scalar and array from outside under its own name.
    fn given(&mut self, id: Id) -> Result<Option<String>, Refusal> {
        if let Node::Literal(kind, word) = self.graph[id] {
            return Ok(Some(literal(kind, word)));
        }
        if self.graph.is_scalar(id) && !self.defined.contains(&id) && !self.scalars.contains(&id) {
            self.scalars.push(id);
        }
        Ok(None)
    }

    fn allocate(&mut self, array: Id) -> Result<String, Refusal> {
        let (variable, element) = (name(array), element_type(self.graph.kind(array)));
        let room = operands::room(self.graph, array)?;
        let length = self.value(room)?;
        if self.graph.as_int(room).is_some_and(|room| room <= LARGEST_LOCAL as i64) {
            self.row.line(&format!("Local<{element}, {length}> {variable};"));
        } else {
            let span = format!("strip.scratch<{element}>({}, {length})", self.value(self.scratch)?);
            self.row.line(&format!("const auto {variable} = {span};"));
            self.scratch = self.graph.plus(self.scratch, room);
        }
        Ok(length)
    }

    fn statement(&mut self, statement: &Statement) -> Result<(), Refusal> {
        match statement {
            Statement::Declare(storage) => {
                self.declared_under.insert(storage.array, self.mask.clone());
                self.sequential(statement)
            }
            Statement::Write(write) if self.pass.reduced.contains(&write.to) => self.reduce(write),
            Statement::Write(write) => {
                // A lane that is masked out still fills its own arrays, since it goes on to read them.
                let is_own = self.declared_under.get(&write.to.array) == Some(&self.mask);
                let target = self.element(write.to.array, &write.at)?;
                self.assign(&target, write, self.mask.clone().filter(|_| !is_own).as_deref())
            }
            Statement::Loop(inner)
                if self.needs_warp(&inner.body)
                    && !self.graph.is_known_at_load(self.graph.extent(inner.counter)) =>
            {
                Err("its rows have inner loops of different lengths")
            }
            Statement::When { condition, body } => self.when(*condition, body),
            _ => self.sequential(statement),
        }
    }

    fn offset(&mut self, array: Id, at: &[Id]) -> Result<String, Refusal> {
        let shape = self.graph.shape(array).to_vec();
        if self.roles.get(&array) != Some(&Role::DataByRow) {
            return self.row_major(&shape, at);
        }
        let columns = self.graph.elements(&shape[1..]);
        let (column, columns) = (self.row_major(&shape[1..], &at[1..])?, self.value(columns)?);
        Ok(format!("strip.tiled({}, {column}, {columns})", name(at[0])))
    }
}

impl PassKernel<'_> {
    fn finish(self, number: usize) -> Result<(String, Kernel<Id>), Refusal> {
        let Self { graph, pass, scalars, sites, scratch, before, row_start, row, after, .. } = self;
        let mut inputs = Body::indented(1);
        for (place, &id) in scalars.iter().enumerate() {
            let convert = if graph.kind(id) == Kind::Real { "real" } else { "" };
            let (kind, name) = (scalar_type(graph.kind(id)), name(id));
            inputs.line(&format!("const {kind} {name} = {convert}(strip.scalar({place}));"));
        }
        let mut arrays = Vec::new();
        for (place, (id, role)) in self.roles.into_iter().enumerate() {
            let source =
                if matches!(role, Role::Data | Role::DataByRow) { "data" } else { "packed" };
            let (element, name) = (element_type(graph.kind(id)), name(id));
            inputs.line(&format!("const auto {name} = strip.{source}<{element}>({place});"));
            arrays.push(operands::array(graph, id, role)?);
        }
        let [inputs, before, row_start, row, after] =
            [inputs, before, row_start, row, after].map(|body| body.text);
        let counter = name(pass.rows.counter);
        let text = format!(
            "
KERNEL pass_{number}(const Arguments *__restrict__ arguments, i64 chains) {{
    const Strip strip(arguments, chains);
    if (strip.rows <= 0) return;
{inputs}{before}    for (int done = 0; done < strip.rows; done += WARP) {{
        const bool is_row = done + strip.lane < strip.rows;
        const i64 {counter} = strip.start + (is_row ? done + strip.lane : 0);
{row_start}{row}    }}
{after}}}
"
        );
        let lengths = pass.reduced.iter().map(|to| operands::length(graph, to.array));
        let lengths = lengths.collect::<Result<_, _>>()?;
        Ok((text, Kernel { pass: pass.number, scalars, arrays, sites, lengths, scratch }))
    }

    /// Whether all rows add to one element, and which one changes with an inner loop.
    fn adds_across_warp(&self, write: &Write) -> bool {
        let variables = || write.at.iter().flat_map(|&index| self.graph.free(index));
        self.pass.reduced.contains(&write.to)
            && variables().all(|&variable| variable != self.pass.rows.counter)
            && variables().any(|variable| self.defined.contains(variable))
    }

    fn needs_warp(&self, body: &[Statement]) -> bool {
        writes(body).any(|write| self.adds_across_warp(write))
    }

    /// Writes an addition to one of the pass's reductions, as terms that `gather` will add up.
    fn reduce(&mut self, write: &Write) -> Result<(), Refusal> {
        let (site, inner) = operands::site(self.graph, self.pass, write, &self.row.scopes)?;
        let (number, mask) = (self.sites.len(), self.mask.clone());
        let (entry, count) = (2 * self.roles.len() + number, self.value(site.terms)?);
        let extents: Vec<Id> = inner.iter().map(|&counter| self.graph.extent(counter)).collect();
        let terms = format!("terms{number}");
        let term = format!("{terms}[{}]", self.row_major(&extents, &inner)?);
        if site.is_by_row {
            // A scatter: each row has terms of its own.
            let span =
                format!("strip.row_terms({entry}, {count}, {})", name(self.pass.rows.counter));
            self.row_start.line(&format!("const auto {terms} = {span};"));
            let is_written_once = self.row.scopes == Scope::loops(&inner);
            if !is_written_once {
                let clear = format!("for (i64 k = 0; k < {count}; k++) {terms}[k] = 0;");
                self.row_start.line(&format!("if (is_row) {clear}"));
            }
            let fill = if is_written_once { Fill::Set } else { Fill::SUM };
            let write = Write { to: Storage { fill, ..write.to }, ..write.clone() };
            self.assign(&term, &write, mask.as_deref())?;
        } else if !inner.is_empty() {
            // The element changes with an inner loop: the warp adds up its rows in each iteration.
            let (value, before) = (self.value(write.value)?, &mut self.before);
            before.line(&format!("const auto {terms} = strip.strip_terms({entry}, {count});"));
            before
                .line(&format!("for (i64 k = strip.lane; k < {count}; k += WARP) {terms}[k] = 0;"));
            before.line("__syncwarp();");
            let own = format!("{} ? {value} : 0.0", mask.expect("the warp is converged"));
            self.row.line(&format!("const double sum{number} = across_warp(SUM, {own});"));
            self.row.line(&format!("if (strip.lane == 0) {term} += sum{number};"));
        } else {
            // One element: each lane has a register, and the warp combines those at the end.
            let register =
                *self.registers.entry((write.to.array, write.at.clone())).or_insert(number);
            let total = format!("total{register}");
            self.assign(&total, write, mask.as_deref())?;
            if register != number {
                return Ok(());
            }
            let (how, after) = (write.to.fill.to_string().to_uppercase(), &mut self.after);
            self.before.line(&format!("double {total} = identity({how});"));
            after.line(&format!("{total} = across_warp({how}, {total});"));
            after
                .line(&format!("if (strip.lane == 0) strip.strip_terms({entry}, 1)[0] = {total};"));
        }
        self.sites.push(site);
        Ok(())
    }

    fn when(&mut self, condition: Id, body: &[Statement]) -> Result<(), Refusal> {
        let (holds, outer) = (self.value(condition)?, self.mask.take());
        let holds = outer.as_ref().map_or(holds.clone(), |outer| format!("{outer} && {holds}"));
        let mut heading = format!("if ({holds})");
        if self.needs_warp(body) {
            let mask = format!("mask{}", self.row.scopes.len());
            heading = format!("if (const bool {mask} = {holds}; __any_sync(ALL_LANES, {mask}))");
            self.mask = Some(mask);
        }
        self.block(&heading, Scope::When(condition), body)?;
        self.mask = outer;
        Ok(())
    }
}
