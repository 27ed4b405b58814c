//! The entry points that take device pointers. Each is a list of kernels on the caller's stream.
//!
//! An outermost loop of independent iterations is a kernel with a thread for each, and they add to
//! shared totals atomically. What lies between such loops is a kernel of one thread. Values pass
//! from one kernel to the next through the caller's workspace.
//!
//! A model's kernels fix the order of a scatter with an index that is sorted at load, and keep each
//! term. A pair potential has too many terms for that, and its indices may follow the arguments.

use std::fmt::Write as _;

use forge_runtime::cuda::{Binary, THREADS};

use super::constants::Constants;
use super::function::Function;
use super::{EntryPoint, Signature};
use crate::c::{Refusal, Stride, Writer, identity, name, scalar_type};
use crate::ir::Scope;
use crate::schedule::{Loop, Order, OuterWrites, Statement, outer_writes};

/// Beyond this, each thread takes several iterations.
const MOST_THREADS: usize = 1 << 15;
const ACROSS_THREADS: Stride = Stride { first: "thread", step: "threads" };

#[derive(Default)]
pub struct DeviceCode {
    pub source: String,
    /// The C functions that launch them.
    entries: String,
    /// By kernel.
    blocks: Vec<usize>,
}

impl DeviceCode {
    pub fn add(&mut self, constants: &mut Constants, signature: &Signature) -> Result<(), Refusal> {
        let (mut source, mut most_words) = (String::new(), 1);
        for entry in EntryPoint::ALL {
            let (mut function, symbol) = (Function::new(constants), entry.symbol(&signature.name));
            function.is_on_gpu = true;
            let bodies = bodies(&mut function, signature, entry)?;
            let (workspace, words) = function.workspace(&format!("{symbol}_work"))?;
            most_words = most_words.max(words);
            source += &workspace;
            let (parameters, first) =
                (signature.parameters(entry, |place| format!("a{place}")), self.blocks.len());
            for (threads, body) in bodies {
                let number = self.blocks.len();
                let _ = write!(
                    source,
                    "\nKERNEL kernel_{number}({parameters}, {symbol}_work *__restrict__ work) {{
    const i64 thread = (i64)blockIdx.x * THREADS + threadIdx.x, threads = {threads};
    if (thread >= threads) return;
{body}}}
"
                );
                self.blocks.push(threads.div_ceil(THREADS));
            }
            let arguments = (0..signature.arguments.len()).map(|place| format!("&a{place}, "));
            let results = entry.results().iter().map(|result| format!("&{result}, "));
            let (addresses, last) =
                (arguments.chain(results).collect::<String>(), self.blocks.len());
            let _ = write!(
                self.entries,
                "\nint {symbol}_cuda({parameters}, void *workspace, void *stream) {{
    void *parameters[] = {{{addresses}&workspace, NULL}};
    return launch({first}, {last}, parameters, stream);
}}
"
            );
        }
        self.source += &(constants.definitions() + &source);
        let (name, bytes) = (&signature.name, 8 * most_words);
        let _ =
            writeln!(self.entries, "\nsize_t {name}_cuda_workspace(void) {{ return {bytes}; }}");
        Ok(())
    }

    /// The C that holds these binaries, oldest first, and launches their kernels.
    pub fn launchers(&self, binaries: &[Binary]) -> String {
        let mut text = format!("\nenum {{ KERNELS = {} }};\n", self.blocks.len());
        let _ = writeln!(text, "static const unsigned blocks[] = {};", list(&self.blocks));
        let mut rows = String::new();
        for Binary { architecture, cubin, ptx, .. } in binaries {
            for (form, bytes) in [("cubin", cubin), ("ptx", ptx)] {
                let array = format!("{form}{architecture}[] __attribute__((aligned(16)))");
                let _ = writeln!(text, "static const unsigned char {array} = {};", list(bytes));
            }
            let _ =
                write!(rows, "{{{architecture}, {{cubin{architecture}, ptx{architecture}}}}}, ");
        }
        format!("{text}#define BINARIES {rows}\n\n{}{}", include_str!("c/launch.h"), self.entries)
    }
}

fn list(numbers: &[impl ToString]) -> String {
    let line = |line: &[_]| line.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    format!("{{{}}}", numbers.chunks(32).map(line).collect::<Vec<_>>().join(",\n"))
}

/// Each kernel's number of threads, and its text.
fn bodies(
    function: &mut Function,
    signature: &Signature,
    entry: EntryPoint,
) -> Result<Vec<(usize, String)>, Refusal> {
    let mut bodies: Vec<(usize, String)> = Vec::new();
    let mut end = |function: &mut Function| {
        let (threads, text) = (function.threads, std::mem::take(&mut function.body.text));
        match bodies.last_mut() {
            _ if text.is_empty() => {}
            Some((1, earlier)) if threads == 1 => *earlier += &text,
            _ => bodies.push((threads, text)),
        }
        function.threads = 1;
    };
    let threads_for = |iterations: usize| iterations.clamp(1, MOST_THREADS);
    for statement in function.schedule(entry) {
        match statement {
            Statement::Loop(repeat)
                if let iterations @ 2.. =
                    function.constants.most(function.graph.extent(repeat.counter))?
                    && repeat.order == Order::Any =>
            {
                function.threads = threads_for(iterations);
                parallel_loop(function, repeat, iterations)?;
            }
            &Statement::Declare(storage) if function.constants.room(storage.array)? > THREADS => {
                function.threads = threads_for(function.constants.room(storage.array)?);
                function.declare(storage, ACROSS_THREADS)?;
            }
            _ => function.statements(std::slice::from_ref(statement))?,
        }
        end(function);
    }
    let longest = entry.results().iter().map(|result| signature.elements(result)).max();
    function.threads = threads_for(longest.unwrap_or(1));
    function.copy_results(signature, entry, ACROSS_THREADS)?;
    end(function);
    Ok(bodies)
}

/// Each thread keeps its own part of a scalar total, and adds that once.
fn parallel_loop(function: &mut Function, repeat: &Loop, iterations: usize) -> Result<(), Refusal> {
    let (OuterWrites { reduced, .. }, graph) = (outer_writes(repeat), function.graph);
    let (scalars, arrays): (Vec<_>, Vec<_>) =
        reduced.into_iter().partition(|to| graph.is_scalar(to.array));
    let mut totals = Vec::new();
    for &to in &scalars {
        totals.push(function.body.places.remove(&to.array).expect("it has been declared"));
        let start = identity(graph, to).expect("it is combined");
        let kind = scalar_type(graph.kind(to.array));
        function.body.line(&format!("{kind} {} = {start};", name(to.array)));
    }
    function.contended = arrays.iter().map(|to| to.array).collect();
    let heading = ACROSS_THREADS.heading(&name(repeat.counter), &iterations.to_string());
    function.block(&heading, Scope::Loop(repeat.counter), &repeat.body)?;
    function.contended.clear();
    for (to, total) in scalars.into_iter().zip(totals) {
        function.combine_atomically(to, &total, &name(to.array));
        function.body.places.insert(to.array, total);
    }
    Ok(())
}
