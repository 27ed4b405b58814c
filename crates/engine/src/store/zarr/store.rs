//! Zarr version 3, as much as a writer of uncompressed arrays needs.
//!
//! `zarrs` 0.23, with only its `filesystem` feature, adds 49 crates to the build, among them rayon and a
//! C zlib. It would replace only `array` and `write_texts`: the rest settles names that clash,
//! and tracks the files to sync and the groups that a user has added.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

pub const DESCRIPTION: &str = "zarr.json";
/// File systems allow 255 bytes, and a name may gain a suffix.
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DataType {
    Real,
    Int,
    Bool,
    Text,
}

/// The folder of a group or an array, from the store's root. Its metadata may be yet to come.
pub struct NodePath(String);

impl NodePath {
    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct ZarrAxis {
    pub name: String,
    pub length: usize,
    /// How much of it one chunk covers.
    pub chunk: usize,
}

pub struct ZarrWriter {
    root: PathBuf,
    /// Zarr's consolidated metadata: the root repeats every node's, so that a reader opens one
    /// file.
    described: Map<String, Value>,
    written: Vec<PathBuf>,
}

impl ZarrWriter {
    pub fn create(root: PathBuf) -> io::Result<ZarrWriter> {
        fs::create_dir(&root)?;
        Ok(ZarrWriter { written: vec![root.clone()], root, described: Map::new() })
    }

    pub fn group(&mut self, name: &str, attributes: Value) -> io::Result<NodePath> {
        let node = self.claim(name.into())?;
        self.describe(&node, group(attributes))?;
        Ok(node)
    }

    /// Makes room for an array, under the nearest name to `wanted` that Zarr allows and is free.
    pub fn reserve(&mut self, group: &NodePath, wanted: &str) -> io::Result<NodePath> {
        self.claim(format!("{}/{}", group.0, allowed_name(wanted)))
    }

    /// Asks the file system what is free, since some take `K` and `k` for one name.
    fn claim(&mut self, mut path: String) -> io::Result<NodePath> {
        loop {
            match fs::create_dir(self.root.join(&path)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => path.push('_'),
                made => break made?,
            }
        }
        self.written.push(self.root.join(&path));
        Ok(NodePath(path))
    }

    pub fn array(
        &mut self,
        node: &NodePath,
        kind: DataType,
        axes: &[ZarrAxis],
        attributes: Value,
    ) -> io::Result<()> {
        let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
        let texts = json!({"name": "vlen-utf8", "configuration": {}});
        let (data_type, fill_value, codec) = match kind {
            DataType::Real => ("float64", json!("NaN"), bytes),
            DataType::Int => ("int64", json!(0), bytes),
            DataType::Bool => ("bool", json!(false), bytes),
            DataType::Text => ("string", json!(""), texts),
        };
        let each = |field: fn(&ZarrAxis) -> Value| axes.iter().map(field).collect::<Value>();
        let description = json!({
            "zarr_format": 3,
            "node_type": "array",
            "shape": each(|dimension| dimension.length.into()),
            "dimension_names": each(|dimension| dimension.name.as_str().into()),
            "data_type": data_type,
            "fill_value": fill_value,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": each(|dimension| dimension.chunk.max(1).into())},
            },
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [codec],
            "attributes": attributes,
        });
        self.describe(node, description)
    }

    pub fn chunk(
        &mut self,
        node: &NodePath,
        place: &[usize],
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> io::Result<()> {
        let key: String = place.iter().map(|index| format!(".{index}")).collect();
        self.file(&format!("{}/c{key}", node.0), fill)
    }

    /// Adds to the consolidated metadata a node of the store at `other`, and those under it.
    pub fn list(&mut self, other: &Path, path: &str) {
        // What has no description is a plain file or folder, which readers pass over.
        let Some(description) = description(&other.join(path)) else { return };
        let is_group = description["node_type"] == "group";
        self.described.insert(path.into(), description);
        let entries = is_group.then(|| fs::read_dir(other.join(path)).ok()).flatten();
        for entry in entries.into_iter().flatten().flatten() {
            self.list(other, &format!("{path}/{}", entry.file_name().to_string_lossy()));
        }
    }

    /// Writes the root, and returns every file and folder of the store.
    pub fn finish(mut self, attributes: Value) -> io::Result<Vec<PathBuf>> {
        let mut root = group(attributes);
        root["consolidated_metadata"] = json!({"kind": "inline", "must_understand": false});
        root["consolidated_metadata"]["metadata"] = std::mem::take(&mut self.described).into();
        self.file(DESCRIPTION, |file| Ok(serde_json::to_writer(file, &root)?))?;
        Ok(self.written)
    }

    fn describe(&mut self, node: &NodePath, description: Value) -> io::Result<()> {
        let name = format!("{}/{DESCRIPTION}", node.0);
        self.file(&name, |file| Ok(serde_json::to_writer(file, &description)?))?;
        self.described.insert(node.0.clone(), description);
        Ok(())
    }

    fn file(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.root.join(name);
        let mut file = BufWriter::with_capacity(1 << 16, File::create(&path)?);
        fill(&mut file)?;
        self.written.push(path);
        file.flush()
    }
}

pub fn description(node: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(node.join(DESCRIPTION)).ok()?).ok()
}

/// The nearest name that Zarr and file systems allow.
pub fn allowed_name(wanted: &str) -> String {
    // An outcome is named as the model writes it, which may be `y / n`.
    let name = wanted[..wanted.floor_char_boundary(LONGEST_NAME)].replace('/', "÷");
    if name.starts_with("__") { format!("x{name}") } else { name }
}

fn group(attributes: Value) -> Value {
    json!({"zarr_format": 3, "node_type": "group", "attributes": attributes})
}

/// A chunk in the `vlen-utf8` codec: a count, then each text after its length.
pub fn write_texts(file: &mut impl Write, texts: &[String]) -> io::Result<()> {
    let count = |count: usize| u32::try_from(count).map(u32::to_le_bytes).map_err(io::Error::other);
    file.write_all(&count(texts.len())?)?;
    texts.iter().try_for_each(|text| {
        file.write_all(&count(text.len())?)?;
        file.write_all(text.as_bytes())
    })
}
