//! The CPU back end: a schedule to machine code, through Cranelift.
//!
//! Cranelift has no vectors wider than two doubles. So it does the loops and the cheap arithmetic,
//! a tile of rows at a time, and calls the runtime's wide kernels for what is costly. It fuses no
//! multiplication with an addition, so results do not depend on the processor it compiles for.

mod arrays;
mod emitter;
mod operations;
mod statements;
mod tile;

use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::FunctionBuilderContext;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use forge_runtime::execute::{self, Entry, Layout, Program, Reduction, Routine, Slot};

use crate::ir::{Fill, Graph, Id, Kind, Map};
use crate::schedule::{Order, Pass, Phase, Step, Workload};
use emitter::Emitter;

/// A word of the frame that the host fills in before the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Import {
    /// A scalar, or the address of an array, which has at least one element along each axis.
    Node(Id),
    /// The address of an array in the layout of `execute::tiled`.
    Tiled(Id),
    Position,
}

pub struct Executable {
    pub program: Program,
    pub imports: Vec<(Import, Slot)>,
    /// Where each root is left: a scalar itself, or an array's address.
    pub exports: Vec<Slot>,
    /// Where nodes are left from one step to the next.
    pub slots: Map<Id, Slot>,
    /// The code as text, if that was asked for.
    pub listing: String,
    _code: Code,
}

/// Keeps the program's entries alive.
struct Code(Option<JITModule>);

// SAFETY: once the code is final, nothing touches the module until it is dropped.
unsafe impl Send for Code {}
// SAFETY: as above.
unsafe impl Sync for Code {}

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(module) = self.0.take() {
            // SAFETY: an instance borrows the program, so none outlives the executable.
            unsafe { module.free_memory() }
        }
    }
}

/// What to compile.
pub struct Request<'a> {
    pub steps: &'a [Step],
    pub workload: &'a Workload,
    pub roots: &'a [Id],
    /// Nodes that must have slots, though no function here may read them.
    pub kept: &'a [Id],
    pub phase: Phase,
    pub verify: bool,
    pub listing: Option<Listing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Clif,
    Assembly,
}

/// What a program's functions share.
struct Unit<'a> {
    graph: &'a mut Graph,
    phase: Phase,
    frame: Layout,
    scratch: Layout,
    tile_words: usize,
    solvers: usize,
    /// Where a function leaves a node for later ones. Functions are emitted last to first, so each
    /// knows what is wanted of it.
    slots: Map<Id, Slot>,
    /// Likewise for the length of an array that a pass reduces.
    lengths: Map<Id, Slot>,
    imports: Vec<(Import, Slot)>,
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

/// A step whose functions have no addresses yet.
type Unlinked = Box<dyn FnOnce(&JITModule) -> execute::Step>;

struct Compiler<'a> {
    unit: Unit<'a>,
    module: JITModule,
    builder: FunctionBuilderContext,
    workload: &'a Workload,
    listing: Option<Listing>,
    /// Each function's listing, last first.
    texts: Vec<String>,
}

pub fn compile(graph: &mut Graph, request: &Request) -> Result<Executable, String> {
    // The schedule has placed every value already. Cranelift's optimiser would hoist them across
    // kernel calls, which makes for spills within the hot loops.
    let mut flags = settings::builder();
    let verify = if request.verify { "true" } else { "false" };
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_verifier", verify),
        ("is_pic", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    let isa = cranelift_native::builder()?.finish(settings::Flags::new(flags));
    let module = JITModule::new(JITBuilder::with_isa(
        isa.map_err(|e| e.to_string())?,
        default_libcall_names(),
    ));
    let mut unit = Unit {
        graph,
        phase: request.phase,
        frame: Layout::default(),
        scratch: Layout::default(),
        tile_words: 0,
        solvers: 0,
        slots: Map::default(),
        lengths: Map::default(),
        imports: Vec::new(),
    };
    unit.scratch.take(Routine::WORDS);
    let exports: Vec<Slot> = request.roots.iter().map(|&root| unit.slot(root)).collect();
    for &id in request.kept {
        unit.slot(id);
    }
    let (listing, texts) = (request.listing, Vec::new());
    let mut compiler = Compiler {
        unit,
        module,
        builder: FunctionBuilderContext::new(),
        workload: request.workload,
        listing,
        texts,
    };
    let steps = compiler.steps(request.steps)?;

    let Compiler { unit, mut module, texts, .. } = compiler;
    module.finalize_definitions().map_err(|error| error.to_string())?;
    let mut tiles = Layout::default();
    tiles.take(unit.tile_words);
    let (frame, scratch, solvers) = (unit.frame, unit.scratch, unit.solvers);
    Ok(Executable {
        program: Program { steps: link(steps, &module), frame, scratch, tiles, solvers },
        imports: unit.imports,
        exports,
        slots: unit.slots,
        listing: texts.into_iter().rev().collect::<Vec<_>>().join("\n"),
        _code: Code(Some(module)),
    })
}

fn link(steps: Vec<Unlinked>, module: &JITModule) -> Vec<execute::Step> {
    steps.into_iter().map(|step| step(module)).collect()
}

fn entry(module: &JITModule, function: FuncId) -> Entry {
    // SAFETY: `Emitter::new` gives every function this signature.
    unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(function)) }
}

impl Compiler<'_> {
    fn steps(&mut self, steps: &[Step]) -> Result<Vec<Unlinked>, String> {
        let mut compiled =
            steps.iter().rev().map(|step| self.step(step)).collect::<Result<Vec<_>, _>>()?;
        compiled.reverse();
        Ok(compiled)
    }

    fn step(&mut self, step: &Step) -> Result<Unlinked, String> {
        Ok(match step {
            Step::Serial(statements) => {
                let function = self.function(false, |emitter| emitter.statements(statements))?;
                Box::new(move |module| execute::Step::Serial(entry(module, function)))
            }
            Step::Pass(pass) => self.pass(pass)?,
            Step::When { condition, steps } => {
                let (condition, steps) = (self.unit.slot(*condition), self.steps(steps)?);
                Box::new(move |module| execute::Step::When {
                    condition,
                    steps: link(steps, module),
                })
            }
            Step::Repeat { counter, order, steps } => {
                let extent = self.unit.slot(self.unit.graph.extent(*counter));
                let (counter, backward) = (self.unit.slot(*counter), *order == Order::Backward);
                let steps = self.steps(steps)?;
                Box::new(move |module| execute::Step::Repeat {
                    counter,
                    extent,
                    backward,
                    steps: link(steps, module),
                })
            }
        })
    }

    fn pass(&mut self, pass: &Pass) -> Result<Unlinked, String> {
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
        let number = pass.number;
        let function = self.function(true, |emitter| emitter.pass(pass, &reductions))?;
        Ok(Box::new(move |module| {
            execute::Step::Pass(execute::Pass {
                number,
                entry: entry(module, function),
                rows,
                widest,
                reductions,
            })
        }))
    }

    fn function(
        &mut self,
        is_pass: bool,
        body: impl FnOnce(&mut Emitter),
    ) -> Result<FuncId, String> {
        let mut context = self.module.make_context();
        let mut emitter =
            Emitter::new(&mut context.func, &mut self.builder, &mut self.unit, is_pass);
        body(&mut emitter);
        emitter.finish(self.module.target_config());
        self.texts.extend(
            (self.listing == Some(Listing::Clif)).then(|| context.func.display().to_string()),
        );
        context.set_disasm(self.listing == Some(Listing::Assembly));
        let function = self.module.declare_anonymous_function(&context.func.signature);
        let function = function.map_err(|error| error.to_string())?;
        self.module
            .define_function(function, &mut context)
            .map_err(|error| format!("{error:?}"))?;
        self.texts.extend(context.compiled_code().and_then(|code| code.vcode.clone()));
        Ok(function)
    }
}
