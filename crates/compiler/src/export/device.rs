//! The entry points that take device pointers. Each is a list of kernels on the caller's stream.
//!
//! An outermost loop of independent iterations is a kernel with a thread for each, and they add to
//! shared totals atomically. What lies between such loops is a kernel of one thread. Values pass
//! from one kernel to the next through the caller's workspace.

use std::fmt::Write as _;

use forge_runtime::cuda::Binary;

use super::constants::Constants;
use super::writer::{Refusal, Writer};
use super::{Entry, Signature};
use crate::cuda::expression::{identity, name, types};
use crate::schedule::{Loop, Order, OuterWrites, Statement, outer_writes};

pub const PRELUDE: &str = include_str!("c/device.cuh");

/// As in `device.cuh` and `launch.h`.
const BLOCK: usize = 128;
/// Beyond this, each thread takes several iterations.
const MOST_THREADS: usize = 1 << 15;
const ACROSS_THREADS: [&str; 2] = ["thread", "threads"];

#[derive(Default)]
pub struct Kernels {
    pub source: String,
    /// The C functions that launch them.
    entries: String,
    /// By kernel.
    blocks: Vec<usize>,
}

impl Kernels {
    pub fn add(&mut self, constants: &mut Constants, signature: &Signature) -> Result<(), Refusal> {
        let (mut source, mut most_words) = (String::new(), 1);
        for entry in Entry::ALL {
            let (mut writer, symbol) = (Writer::new(constants), entry.symbol(&signature.name));
            writer.keeps_top_level = true;
            let bodies = bodies(&mut writer, signature, entry)?;
            let (workspace, words) = writer.workspace(&format!("{symbol}_work"))?;
            most_words = most_words.max(words);
            source += &workspace;
            let (parameters, first) =
                (signature.parameters(entry, |place| format!("a{place}")), self.blocks.len());
            for (threads, body) in bodies {
                let number = self.blocks.len();
                let _ = write!(
                    source,
                    "\nKERNEL kernel_{number}({parameters}, {symbol}_work *__restrict__ work) {{
    const i64 thread = (i64)blockIdx.x * BLOCK + threadIdx.x, threads = {threads};
    if (thread >= threads) return;
{body}}}
"
                );
                self.blocks.push(threads.div_ceil(BLOCK));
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
    writer: &mut Writer,
    signature: &Signature,
    entry: Entry,
) -> Result<Vec<(usize, String)>, Refusal> {
    let mut bodies: Vec<(usize, String)> = Vec::new();
    let mut end = |writer: &mut Writer| {
        let (threads, text) = (writer.threads, std::mem::take(&mut writer.text));
        match bodies.last_mut() {
            _ if text.is_empty() => {}
            Some((1, earlier)) if threads == 1 => *earlier += &text,
            _ => bodies.push((threads, text)),
        }
        writer.threads = 1;
    };
    let threads_for = |iterations: usize| iterations.clamp(1, MOST_THREADS);
    for statement in writer.schedule(entry) {
        match statement {
            Statement::Loop(repeat)
                if let iterations @ 2.. =
                    writer.constants.most(writer.graph.extent(repeat.counter))?
                    && repeat.order == Order::Any =>
            {
                writer.threads = threads_for(iterations);
                parallel_loop(writer, repeat, iterations)?;
            }
            &Statement::Declare(storage) if writer.constants.room(storage.array)? > BLOCK => {
                writer.threads = threads_for(writer.constants.room(storage.array)?);
                writer.declare_array(storage, ACROSS_THREADS)?;
            }
            _ => writer.statements(std::slice::from_ref(statement))?,
        }
        end(writer);
    }
    let longest = entry.results().iter().map(|result| signature.elements(result)).max();
    writer.threads = threads_for(longest.unwrap_or(1));
    writer.deliver((signature, entry), ACROSS_THREADS)?;
    end(writer);
    Ok(bodies)
}

/// Each thread keeps its own part of a scalar total, and adds that once.
fn parallel_loop(writer: &mut Writer, repeat: &Loop, iterations: usize) -> Result<(), Refusal> {
    let (OuterWrites { reduced, .. }, graph) = (outer_writes(repeat), writer.graph);
    let (scalars, arrays): (Vec<_>, Vec<_>) =
        reduced.into_iter().partition(|to| graph.is_scalar(to.array));
    let mut totals = Vec::new();
    for to in &scalars {
        let part = name(to.array);
        let identity = identity(graph, *to).expect("it is combined");
        writer.line(&format!("{} {part} = {identity};", types(graph.kind(to.array)).0));
        totals.push(writer.places.insert(to.array, part).expect("it has been declared"));
    }
    writer.contended = arrays.iter().map(|to| to.array).collect();
    let i = name(repeat.counter);
    writer.block(
        &format!("for (i64 {i} = thread; {i} < {iterations}; {i} += threads)"),
        &repeat.body,
    )?;
    for (to, total) in scalars.into_iter().zip(totals) {
        let part = writer.places.insert(to.array, total.clone()).expect("it has been set");
        writer.contended.insert(to.array);
        writer.assign(to, &total, &part);
    }
    writer.contended.clear();
    Ok(())
}
