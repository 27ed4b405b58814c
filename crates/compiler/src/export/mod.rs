//! The back end for `export fn`: a schedule as C for the host, and as CUDA C++ for GPUs.
//!
//! A library cannot call forge's runtime. But the standard library is written over primitives that
//! have C's meanings, so C's own mathematics library stands in for the kernels. Sizes and data are
//! known when it is built, so whatever depends on them alone is computed here and written out.

mod constants;
mod device;
mod function;
mod header;
mod host;

use std::fmt::Write as _;

use constants::Constants;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Export, Size};
use forge_runtime::cuda::{self, Binary, SCALARS};
pub use header::{WRITTEN_BY, header};

use crate::compile::Exported;
use crate::cpu::Level;
use crate::ir::Interpreter;

const STATUSES: &str = include_str!("c/statuses.h");
const COMMON: &str = include_str!("c/common.h");

/// The three entry points of a function.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryPoint {
    Value,
    Gradient,
    Both,
}

impl EntryPoint {
    const ALL: [EntryPoint; 3] = [EntryPoint::Value, EntryPoint::Gradient, EntryPoint::Both];

    fn results(self) -> &'static [&'static str] {
        match self {
            EntryPoint::Value => &["value"],
            EntryPoint::Gradient => &["gradient"],
            EntryPoint::Both => &["value", "gradient"],
        }
    }

    fn symbol(self, function: &str) -> String {
        format!("{function}_{}", self.results().join("_and_"))
    }
}

/// What a host must know of a function.
pub struct Signature {
    name: String,
    /// Names and shapes.
    arguments: Vec<(String, Vec<usize>)>,
}

impl Signature {
    /// A C parameter list, in which `name` names each argument by its place.
    fn parameters(&self, entry: EntryPoint, name: impl Fn(usize) -> String) -> String {
        let arguments =
            (0..self.arguments.len()).map(|place| format!("const double *{}", name(place)));
        let results = entry.results().iter().map(|result| format!("double *{result}"));
        arguments.chain(results).collect::<Vec<_>>().join(", ")
    }

    fn elements(&self, result: &str) -> usize {
        if result == "value" { 1 } else { self.arguments[0].1.iter().product() }
    }
}

/// A library's sources, to which functions are added one by one.
pub struct Library {
    signatures: Vec<Signature>,
    host: String,
    /// Absent unless it is for GPUs too.
    device: Option<device::DeviceCode>,
}

impl Library {
    pub fn new(level: Level, for_gpus: bool) -> Library {
        let host = host::prelude(level);
        Library { signatures: Vec::new(), host, device: for_gpus.then(device::DeviceCode::default) }
    }

    /// `interpreter` runs the function's graph on its data, from which `length` gives sizes.
    pub fn add<'a>(
        &mut self,
        export: &'a Export,
        exported: &'a Exported,
        interpreter: Interpreter<'a>,
        length: impl Fn(&Size) -> usize,
    ) -> Result<(), Diagnostic> {
        let refuse = |why: &str| {
            let message = format!("`{}` cannot be put in a library: {why}", export.name);
            Diagnostic::error("export::unsupported", message).label(export.span, "exported here")
        };
        let symbols = |name: &str| EntryPoint::ALL.map(|entry| entry.symbol(name));
        let mut taken = self.signatures.iter().flat_map(|other| symbols(&other.name));
        if !export.name.is_ascii() || taken.any(|symbol| symbols(&export.name).contains(&symbol)) {
            return Err(refuse("C needs a name that is ASCII, and makes symbols of its own"));
        }
        let arguments = export.arguments().iter().map(|argument| {
            let shape = export.model[argument.value].shape.iter();
            (argument.name.clone(), shape.map(&length).collect())
        });
        let signature = Signature { name: export.name.clone(), arguments: arguments.collect() };
        if let Some((name, _)) = signature.arguments.iter().find(|(_, shape)| shape.contains(&0)) {
            return Err(refuse(&format!("`{name}` has no elements")));
        }

        let mut constants = Constants::new(export, exported, interpreter, self.signatures.len());
        let host = host::functions(&mut constants, &signature).map_err(refuse)?;
        let _ = write!(self.host, "{}{host}", constants.definitions());
        if let Some(kernels) = &mut self.device {
            kernels.add(&mut constants, &signature).map_err(refuse)?;
        }
        self.signatures.push(signature);
        Ok(())
    }

    /// The kernels, as CUDA C++.
    pub fn device_source(&self) -> Option<String> {
        let kernels = self.device.as_ref()?;
        Some([SCALARS, COMMON, &kernels.source].concat())
    }

    /// The whole library as C, with the kernels compiled for each of these architectures.
    pub fn host_source(&self, architectures: &[u32]) -> Result<String, cuda::Error> {
        let (Some(kernels), Some(source)) = (&self.device, self.device_source()) else {
            return Ok(self.host.clone());
        };
        let binaries = architectures.iter().map(|&number| Binary::compile(&source, number));
        Ok(self.host.clone() + &kernels.launchers(&binaries.collect::<Result<Vec<_>, _>>()?))
    }
}
