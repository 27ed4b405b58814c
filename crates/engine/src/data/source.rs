//! Where a model's data comes from: files, tables in memory, and the names that they go by.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forge_front::diagnostic::Diagnostic;
use forge_front::model::DataId;

use super::{Missing, Supplied, copy};

/// Its clones share the supplied arrays.
#[derive(Clone, Debug, Default)]
pub struct DataSource {
    pub files: Vec<DataFile>,
    /// Arrays and tables in memory, each of which counts as one more file.
    pub supplied: Vec<Supplied>,
    pub missing: Missing,
    /// Whether factors are sorted and a matrix's columns unnamed, as in a run of the first release.
    pub has_plain_labels: bool,
    /// Where the declarations from this one on are read instead.
    pub later: Option<(DataId, Box<DataSource>)>,
    /// Values to take the place of those that are read, or that are absent.
    pub replaced: Vec<(DataId, Arc<Vec<u64>>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataFile {
    pub path: PathBuf,
    /// What a model calls the table, in place of the file's stem.
    pub name: Option<String>,
}

impl DataFile {
    /// `FILE` or `NAME=FILE`. A file that has the whole text as its name comes first.
    pub fn parse(text: &Path) -> DataFile {
        let is_name = |name: &str| !name.is_empty() && !name.contains(std::path::is_separator);
        match text.to_str().and_then(|text| text.split_once('=')) {
            Some((name, path)) if is_name(name) && !text.exists() => {
                DataFile { path: path.into(), name: Some(name.into()) }
            }
            _ => DataFile { path: text.into(), name: None },
        }
    }

    /// What `parse` takes.
    pub fn argument(&self) -> PathBuf {
        let mut text = self
            .name
            .as_ref()
            .map_or_else(Default::default, |name| std::ffi::OsString::from(format!("{name}=")));
        text.push(&self.path);
        text.into()
    }

    /// The same file, wherever the working directory goes.
    pub fn absolute(&self) -> DataFile {
        let path = std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        DataFile { path, name: self.name.clone() }
    }
}

impl DataSource {
    /// Each is as `DataFile::parse` takes it.
    pub fn files(files: &[PathBuf], missing: Missing) -> Self {
        let files = files.iter().map(|text| DataFile::parse(text)).collect();
        Self { files, missing, ..Self::default() }
    }

    pub fn supplied(arrays: &Supplied) -> Self {
        Self { supplied: vec![arrays.clone()], ..Self::default() }
    }

    /// The same, with any run's copy of its data among the files read into memory. A new run then
    /// keeps a copy of its own, even if it takes the old one's place.
    pub(crate) fn with_copies_read(&self) -> Result<Self, Diagnostic> {
        let (copies, files): (Vec<_>, _) =
            self.files.iter().cloned().partition(|file| copy::is_copy_file(&file.path));
        let mut supplied = self.supplied.clone();
        for DataFile { path, name } in copies {
            let copy = Supplied::open(&path)?;
            supplied.push(Supplied { name: name.or(copy.name.clone()), ..copy });
        }
        Ok(Self { files, supplied, ..self.clone() })
    }

    pub(super) fn missing_in(&self, id: DataId) -> Missing {
        let later = self.later.as_ref().filter(|(first, _)| id.0 >= first.0);
        later.map_or(self.missing, |(_, later)| later.missing)
    }

    /// Whether all of its files are there.
    pub(crate) fn exists(&self) -> bool {
        self.files.iter().all(|file| file.path.exists())
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.supplied.is_empty()
    }
}

/// Such as "a.csv and b.json".
impl fmt::Display for DataSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let files = self.files.iter().map(|file| file.path.display().to_string());
        let supplied = self.supplied.iter().map(|arrays| arrays.origin.clone());
        f.write_str(&Vec::from_iter(files.chain(supplied)).join(" and "))
    }
}
