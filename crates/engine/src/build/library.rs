//! The `export fn`s as a shared library, which the system's C compiler finishes.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use forge_compiler::compile::{self, Options, Purpose};
use forge_compiler::export::{self, Library};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Dimension, Export, Model};
use forge_front::source::Sources;
use forge_runtime::kernels::Kernels;
use forge_runtime::temporary::{EXECUTABLE, PLAIN, Scratch};

use super::{BuildOptions, OutputFile};
use crate::bind::{BoundModel, load_data};
use crate::data::{Cells, DataSource, Dataset, Supplied, SuppliedArray};
use crate::environment::Environment;
use crate::{Error, Job, Observer};

/// Without contraction, the results are the same for every processor.
const FLAGS: &str = "-std=gnu11 -O3 -fPIC -shared -ffp-contract=off -fno-math-errno \
    -fno-trapping-math -fno-strict-aliasing -o library.so library.c -lm";

pub struct LibraryOptions {
    /// The size of each dimension of the functions' arguments.
    pub dimensions: Vec<(String, u32)>,
    /// Files of data to build in as constants.
    pub data: Vec<PathBuf>,
    /// Whether to leave the generated C and CUDA beside the library.
    pub keep_source: bool,
}

impl LibraryOptions {
    pub(super) fn build(
        &self,
        options: &BuildOptions,
        model: &Model,
        sources: &Sources,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        if model.exports.is_empty() {
            return Err(Error::of(format!("{} has no `export fn`", options.model.display())));
        }
        let (dimensions, architectures) =
            (self.supplied_dimensions(model)?, options.architectures());
        let fail = |errors: &[Diagnostic]| Error::diagnosed(errors, sources);
        let (mut library, kernels) =
            (Library::new(options.cpu, !architectures.is_empty()), Job::ALONE.kernels()?);
        for export in &model.exports {
            let dataset =
                self.load(export, &dimensions, kernels).map_err(|errors| fail(&errors))?;
            observer.show(&dataset.warnings, sources);
            let checks = compile::compile(&export.model, Options::new(Purpose::Check))?;
            let env = Environment::new(&export.model, &dataset, kernels);
            BoundModel::new(env, &checks).map_err(|error| fail(&[error]))?;
            let exported = compile::export(export)?;
            library
                .add(export, &exported, env.interpreter(&exported.graph), |size| env.length(size))
                .map_err(|error| fail(&[error]))?;
        }

        let source = library.host_source(&architectures)?;
        let name = options.out.file_name().unwrap_or_default();
        // A version may follow the extension, as in libfield.so.1.
        let base = match name.to_str().and_then(|name| name.split_once(".so.")) {
            Some((stem, _)) => options.out.with_file_name(format!("{stem}.so")),
            None => options.out.clone(),
        };
        let beside = |extension, text: String| OutputFile {
            path: base.with_extension(extension),
            mode: PLAIN,
            bytes: text.into(),
        };
        let header = beside("h", export::header(&library));
        let mut kept = Vec::new();
        if self.keep_source {
            let texts = [("c", Some(source.clone())), ("cu", library.device_source())];
            kept.extend(texts.into_iter().filter_map(|(extension, text)| {
                Some(beside(extension, format!("{}. */\n{}", export::WRITTEN_BY, text?)))
            }));
        }
        let paths = || [&header].into_iter().chain(&kept).map(|file| &file.path);
        if paths().any(|path| *path == options.out) {
            let message = "⟨out⟩ names the library, such as libfield.so, and not its header";
            return Err(Error::of(message));
        }
        paths().try_for_each(|path| options.require_replaceable(path))?;
        options.require_replaceable(&options.out)?;
        // First, so that the source can be read if the compiler fails.
        options.write(&kept, observer)?;
        let bytes = link(&source, name, !architectures.is_empty())?;
        let linked = OutputFile { path: options.out.clone(), mode: EXECUTABLE, bytes };
        options.write(&[linked, header], observer)
    }

    fn supplied_dimensions(&self, model: &Model) -> Result<Supplied, Error> {
        let mut dimensions = Supplied::new("⟨dim⟩");
        for (place, (name, size)) in self.dimensions.iter().enumerate() {
            let mut known = model.exports.iter().flat_map(|export| &export.model.dimensions);
            if !known.any(|dimension| dimension.name == *name) {
                return Err(Error::of(format!("⟨dim⟩ {name}: no `export fn` has that dimension")));
            }
            if self.dimensions[..place].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::of(format!("⟨dim⟩ {name} is given twice")));
            }
            let size = SuppliedArray::whole(Vec::new(), Cells::ints([i64::from(*size)]));
            dimensions.insert(name, Some(size));
        }
        Ok(dimensions)
    }

    fn load(
        &self,
        export: &Export,
        dimensions: &Supplied,
        kernels: Kernels,
    ) -> Result<Dataset, Vec<Diagnostic>> {
        let model = &export.model;
        // Missing data should be asked for, and not looked for among the dimensions.
        let lacks_files = self.data.is_empty() && !model.data.is_empty();
        let supplied = (!self.dimensions.is_empty() && !lacks_files).then(|| dimensions.clone());
        let source = DataSource {
            supplied: Vec::from_iter(supplied),
            ..DataSource::files(&self.data, Default::default())
        };
        let dataset = load_data(model, &source, kernels)?;
        let shapes = export.arguments().iter().flat_map(|argument| &model[argument.value].shape);
        let mut used = shapes.flat_map(|size| model.dimension_of(size));
        let lacking = used.find(|id| dataset.dimensions[id.0].as_ref().is_none_or(|d| d.size == 0));
        let Some(Dimension { name, span, .. }) = lacking.map(|id| &model[id]) else {
            return Ok(dataset);
        };
        let error = Diagnostic::error("export::dimension", format!("`{name}` has no size"));
        let help =
            format!("a library's shapes are fixed when it is built, as by `⟨dim {name}=10⟩`");
        Err(vec![error.label(*span, "a dimension").help(help)])
    }
}

/// `name` is what programs that link the library will look for.
fn link(source: &str, name: &OsStr, for_gpus: bool) -> Result<Vec<u8>, Error> {
    let folder = Scratch::folder_in(&std::env::temp_dir())
        .and_then(|folder| std::fs::write(folder.path().join("library.c"), source).map(|()| folder))
        .map_err(|cause| Error::cannot("write in", &std::env::temp_dir(), cause))?;
    let compiler = std::env::var("CC").unwrap_or_default();
    let mut words = compiler.split_whitespace();
    let program = words.next().unwrap_or("cc");
    let mut soname = OsString::from("-soname=");
    soname.push(name);
    // It runs in another folder.
    let path = if program.contains('/') { std::path::absolute(program)? } else { program.into() };
    let output = Command::new(path)
        .args(words)
        .args(FLAGS.split(' '))
        .args(["-ldl", "-pthread"].iter().filter(|_| for_gpus))
        .arg("-Xlinker")
        .arg(soname)
        .current_dir(folder.path())
        .output();
    let output = output.map_err(|cause| {
        Error::of(format!("⟨lib⟩ needs a C compiler, and `{program}` cannot be run: {cause}; install one, or name it in CC"))
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::of(format!("`{program}` failed with {}\n{said}", output.status)));
    }
    Ok(std::fs::read(folder.path().join("library.so"))?)
}
