//! The CPU back end: a schedule to machine code, through Cranelift.
//!
//! Cranelift has no vectors wider than two doubles. So it does the loops, a tile of rows at a
//! time, and calls `wide` loops for cheap arithmetic and the runtime's kernels for what is costly.
//! No multiplication is fused with an addition, so results do not depend on the processor that the
//! code is for.

mod arrays;
mod carry;
mod collapse;
mod emitter;
mod level;
mod link;
mod nest;
mod operations;
mod profile;
mod statements;
mod tile;
mod vectorisation;
mod wide;

use cranelift_codegen::Context;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_frontend::FunctionBuilderContext;
use emitter::Emitter;
use forge_runtime::execute::{self, Code, Entry, Filled, Program, Reduction, Routine, Slot, Slots};
pub use level::Level;
pub use profile::{Cause, Work, profile};
use serde::{Deserialize, Serialize};
use vectorisation::{Obstacle, Vectorisation};

use crate::ir::{Fill, Graph, Id, Kind, Map};
use crate::schedule::{Order, Pass, Phase, Step, Workload};

/// A word of the frame that the host fills in before the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Import {
    /// A scalar, or the address of an array, which has at least one element along each axis.
    Node(Id),
    /// The address of an array in the layout of `execute::tiled`.
    Tiled(Id),
    Position,
}

#[derive(Serialize, Deserialize)]
pub struct Executable {
    pub program: Program,
    pub imports: Vec<(Import, Slot)>,
    /// Where nodes are left for later steps and for the host: a scalar itself, or an array's address.
    pub slots: Map<Id, Slot>,
    /// The code as text, if that was asked for.
    pub listing: String,
    #[serde(skip)]
    vectorisation: Vectorisation,
}

/// What to compile.
pub struct CodeRequest<'a> {
    pub steps: &'a [Step],
    pub workload: &'a Workload,
    /// What the host reads afterwards, and so must have slots.
    pub kept: &'a [Id],
    pub phase: Phase,
    /// Absent for all that this processor has.
    pub level: Option<Level>,
    pub verify: bool,
    pub listing: Option<Listing>,
}

/// A stage whose output can be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Ir,
    Loops,
    Clif,
    Assembly,
    /// No text, but the module's `profile`.
    Profile,
}

/// What a program's functions share.
struct Unit<'a> {
    graph: &'a mut Graph,
    phase: Phase,
    frame: Slots,
    scratch: Slots,
    tile_words: usize,
    solvers: usize,
    /// Where a function leaves a node for later ones. Functions are emitted last to first, as in a
    /// backward liveness analysis, so each knows which of its values are read later.
    slots: Map<Id, Slot>,
    /// Likewise for the length of an array that a pass reduces.
    lengths: Map<Id, Slot>,
    imports: Vec<(Import, Slot)>,
    /// Absent where there are no wide loops.
    width: Option<wide::Width>,
    /// Those that the function at hand calls.
    wide_loops: Vec<wide::Assembled>,
    listing: Option<Listing>,
    vectorisation: Vectorisation,
}

impl Unit<'_> {
    fn import(&mut self, import: Import) -> Slot {
        let known = self.imports.iter().find(|(known, _)| *known == import).map(|&(_, slot)| slot);
        known.unwrap_or_else(|| {
            let slot = self.frame.take(1);
            self.imports.push((import, slot));
            slot
        })
    }

    fn slot(&mut self, id: Id) -> Slot {
        if let Some(&slot) = self.slots.get(&id) {
            return slot;
        }
        let slot = self.frame.take(1);
        self.slots.insert(id, slot);
        if self.phase.is_given(self.graph, id) {
            self.imports.push((Import::Node(id), slot));
        }
        slot
    }
}

struct Compiler<'a> {
    unit: Unit<'a>,
    isa: OwnedTargetIsa,
    bytes: Vec<u8>,
    builder: FunctionBuilderContext,
    workload: &'a Workload,
    /// Each function's listing, last first.
    texts: Vec<String>,
}

pub fn compile(graph: &mut Graph, request: &CodeRequest) -> Result<Executable, String> {
    let isa = level::isa(request.level, request.verify)?;
    let mut unit = Unit {
        graph,
        phase: request.phase,
        frame: Slots::default(),
        scratch: Slots::default(),
        tile_words: 0,
        solvers: 0,
        slots: Map::default(),
        lengths: Map::default(),
        imports: Vec::new(),
        width: level::width(&isa),
        wide_loops: Vec::new(),
        listing: request.listing,
        vectorisation: Vectorisation::default(),
    };
    unit.scratch.take(Routine::WORDS);
    for &id in request.kept {
        unit.slot(id);
    }
    let mut compiler = Compiler {
        unit,
        isa,
        bytes: Vec::new(),
        builder: FunctionBuilderContext::new(),
        workload: request.workload,
        texts: Vec::new(),
    };
    let steps = compiler.steps(request.steps)?;

    let Compiler { unit, bytes, texts, .. } = compiler;
    let mut tiles = Slots::default();
    tiles.take(unit.tile_words);
    let (frame, scratch, solvers) = (unit.frame, unit.scratch, unit.solvers);
    let code =
        Code::new(&bytes).map_err(|error| format!("there is no executable memory: {error}"))?;
    let program = Program { code, steps, frame, scratch, tiles, solvers };
    let listing = texts.into_iter().rev().collect::<Vec<_>>().join("\n");
    Ok(Executable {
        program,
        imports: unit.imports,
        slots: unit.slots,
        listing,
        vectorisation: unit.vectorisation,
    })
}

impl Compiler<'_> {
    fn steps(&mut self, steps: &[Step]) -> Result<Vec<execute::Step>, String> {
        let mut compiled =
            steps.iter().rev().map(|step| self.step(step)).collect::<Result<Vec<_>, _>>()?;
        compiled.reverse();
        Ok(compiled)
    }

    fn step(&mut self, step: &Step) -> Result<execute::Step, String> {
        Ok(match step {
            Step::Serial(statements) => {
                let function = self.function(false, |emitter| emitter.statements(statements))?;
                execute::Step::Serial(function)
            }
            Step::Pass(pass) => self.pass(pass)?,
            Step::When { condition, steps } => {
                let (condition, steps) = (self.unit.slot(*condition), self.steps(steps)?);
                execute::Step::When { condition, steps }
            }
            Step::Repeat { counter, order, steps } => {
                let extent = self.unit.slot(self.unit.graph.extent(*counter));
                let (counter, backward) = (self.unit.slot(*counter), *order == Order::Backward);
                execute::Step::Repeat { counter, extent, backward, steps: self.steps(steps)? }
            }
        })
    }

    fn pass(&mut self, pass: &Pass) -> Result<execute::Step, String> {
        let unit = &mut self.unit;
        let reductions = pass.reduced.iter().map(|storage| {
            let Fill::Combine(combine) = storage.fill else {
                unreachable!("a set element has one writer")
            };
            let is_array = !unit.graph.is_scalar(storage.array);
            Reduction {
                total: unit.slot(storage.array),
                length: is_array.then(|| {
                    *unit.lengths.entry(storage.array).or_insert_with(|| unit.frame.take(1))
                }),
                partial: unit.scratch.take(1),
                combine,
                is_int: unit.graph.kind(storage.array) == Kind::Int,
            }
        });
        let reductions: Vec<Reduction> = reductions.collect();
        let extent = unit.graph.extent(pass.rows.counter);
        let (rows, widest) = (unit.slot(extent), unit.slot(self.workload.axes[&extent].widest));
        let exchange = pass.exchange.as_ref().map(|arrays| {
            let filled = arrays.iter().map(|&(array, axis)| {
                let shape = unit.graph.shape(array).to_vec();
                let shape = shape.into_iter().map(|extent| unit.slot(extent)).collect();
                Filled { address: unit.slot(array), shape, axis }
            });
            filled.collect()
        });
        let (number, depth) = (pass.number, unit.graph.batch_depth(extent));
        let entry = self.function(true, |emitter| emitter.pass(pass, &reductions))?;
        let pass = execute::Pass { number, entry, rows, depth, widest, reductions, exchange };
        Ok(execute::Step::Pass(pass))
    }

    fn function(
        &mut self,
        is_pass: bool,
        body: impl FnOnce(&mut Emitter),
    ) -> Result<Entry, String> {
        let mut context = Context::new();
        context.func.signature.call_conv = self.isa.default_call_conv();
        let mut emitter =
            Emitter::new(&mut context.func, &mut self.builder, &mut self.unit, is_pass);
        body(&mut emitter);
        emitter.finish(self.isa.frontend_config());
        let (listing, loops) = (self.unit.listing, std::mem::take(&mut self.unit.wide_loops));
        let clif = (listing == Some(Listing::Clif)).then(|| context.func.display().to_string());
        context.set_disasm(listing == Some(Listing::Assembly));
        let code = context.compile(&*self.isa, &mut Default::default());
        let code = code.map_err(|error| format!("{:?}", error.inner))?;
        if let Some(text) = clif.or_else(|| code.vcode.clone()) {
            let texts = loops.iter().enumerate().filter_map(|(number, wide)| {
                Some(format!("\nwide loop {number}:\n{}", wide.listing.as_ref()?))
            });
            self.texts.push(text + &texts.collect::<String>());
        }
        link::append(&mut self.bytes, &code.buffer, &loops)
    }
}
