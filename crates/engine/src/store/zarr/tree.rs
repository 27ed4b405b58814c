//! The groups, dimensions and names that ArviZ expects.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use forge_inference::columns::Column;
use forge_inference::density::{Axis, Variable};
use forge_inference::nuts::SAMPLER_COLUMNS;
use forge_inference::nuts::column::DEPTH;
use serde_json::json;

use super::store::{DataType, NodePath, ZarrAxis, ZarrWriter, write_texts};
use crate::store::Manifest;

const VERSION: u32 = 1;

/// What ArviZ calls the sampler's columns, in their order.
const STATISTICS: [(&str, DataType); SAMPLER_COLUMNS.len()] = [
    ("lp", DataType::Real),
    ("acceptance_rate", DataType::Real),
    ("step_size", DataType::Real),
    ("tree_depth", DataType::Int),
    ("n_steps", DataType::Int),
    ("diverging", DataType::Bool),
    ("energy", DataType::Real),
];

const REACHED_MAX_DEPTH: &str = "reached_max_treedepth";
const SAMPLE_DIMENSIONS: [&str; 2] = ["chain", "draw"];

/// Those of the variables and of the sampler's statistics.
fn group_names(manifest: &Manifest) -> [&'static str; 2] {
    if manifest.prior { ["prior", "sample_stats_prior"] } else { ["posterior", "sample_stats"] }
}

fn kept(manifest: &Manifest) -> impl Iterator<Item = &Variable> {
    manifest.variables.iter().filter(|variable| manifest.settings.keeps(variable))
}

fn dimension_name(variable: &Variable, index: usize) -> String {
    let name = &variable.axes[index].name;
    // xarray cannot tell two axes of one array apart unless their names differ.
    let repeats = variable.axes[..index].iter().filter(|earlier| earlier.name == *name);
    match name {
        Some(name) => name.clone() + &"_bis".repeat(repeats.count()),
        None => format!("{}_dim_{index}", variable.name),
    }
}

/// Each group of a run's store, with the names that its arrays ask for.
pub fn contents(manifest: &Manifest) -> [(&'static str, Vec<String>); 2] {
    let variables = kept(manifest).flat_map(|variable| {
        let dimensions = (0..variable.axes.len()).map(|index| dimension_name(variable, index));
        dimensions.chain([variable.name.clone()])
    });
    let statistics = STATISTICS.map(|(name, _)| name).into_iter().chain([REACHED_MAX_DEPTH]);
    let (shared, [draws, sampler]) = (SAMPLE_DIMENSIONS.map(String::from), group_names(manifest));
    [
        (draws, variables.chain(shared.clone()).collect()),
        (sampler, statistics.map(String::from).chain(shared).collect()),
    ]
}

/// The draws in one chunk of every array.
#[derive(Clone, Copy)]
pub struct Chunking {
    pub chains: usize,
    pub rows: usize,
}

/// An array over chains and draws.
struct Series {
    node: NodePath,
    kind: DataType,
    rank: usize,
    /// Where a row of a chain file has each element, in row-major order.
    columns: Vec<usize>,
    /// The least value that a `Bool` array takes for true.
    threshold: f64,
}

pub struct DataTree<'a> {
    store: ZarrWriter,
    manifest: &'a Manifest,
    chunking: Chunking,
    /// Of a row of a chain file.
    width: usize,
    series: Vec<Series>,
    /// The variables' dimensions so far: the name each one asked for, its axis and the name it got.
    dimensions: Vec<(String, &'a Axis, String)>,
}

impl<'a> DataTree<'a> {
    /// Writes everything but the draws and the root.
    pub fn create(
        root: PathBuf,
        manifest: &'a Manifest,
        columns: &[Column],
        chunking: Chunking,
    ) -> io::Result<Self> {
        let (store, width) = (ZarrWriter::create(root)?, SAMPLER_COLUMNS.len() + columns.len());
        let mut tree =
            DataTree { store, manifest, chunking, width, series: vec![], dimensions: vec![] };
        tree.add_posterior(columns)?;
        tree.add_statistics()?;
        Ok(tree)
    }

    /// Writes one chunk of every array, from runs of whole rows of the chain files.
    pub fn write_chunks(&mut self, place: [usize; 2], runs: &[&[f64]]) -> io::Result<()> {
        let rows = runs.iter().flat_map(|run| run.chunks_exact(self.width));
        // A chain's last chunk is as long as the others, and readers ignore the excess.
        let padded = rows.cycle().take(self.chunking.chains * self.chunking.rows);
        for series in self.series.iter().filter(|series| !series.columns.is_empty()) {
            let mut place = place.to_vec();
            place.resize(series.rank, 0);
            self.store.chunk(&series.node, &place, |file| {
                padded.clone().try_for_each(|row| series.write_row(file, row))
            })?;
        }
        Ok(())
    }

    /// Returns every file and folder of the store. The `additions` of the `old` one will join it.
    pub fn finish(mut self, old: &Path, additions: &[String]) -> io::Result<Vec<PathBuf>> {
        additions.iter().for_each(|path| self.store.list(old, path));
        self.store.finish(json!({"forge_format_version": VERSION}))
    }

    fn add_posterior(&mut self, columns: &[Column]) -> io::Result<()> {
        let (group, kept) = (self.add_group(group_names(self.manifest)[0])?, kept(self.manifest));
        // Variables have the first choice of names, before dimensions.
        let reserve = |variable: &'a Variable| {
            self.store.reserve(&group, &variable.name).map(|node| (variable, node))
        };
        let variables = kept.map(reserve).collect::<io::Result<Vec<_>>>()?;
        let mut first = 0;
        for (variable, node) in variables {
            let mut places: Vec<_> = (first..first + variable.elements()).collect();
            first += places.len();
            places.sort_unstable_by_key(|&place| columns[place].slot);
            let columns = places.iter().map(|place| place + SAMPLER_COLUMNS.len()).collect();
            let kind = if variable.is_int { DataType::Int } else { DataType::Real };
            let own = self.dimensions_of(&group, variable)?;
            let series = Series { node, kind, rank: 2 + own.len(), columns, threshold: 1.0 };
            self.add_series(series, own)?;
        }
        Ok(())
    }

    fn add_statistics(&mut self) -> io::Result<()> {
        let group = self.add_group(group_names(self.manifest)[1])?;
        let max_depth = self.manifest.settings.tuning.max_depth.into();
        let plain = STATISTICS.into_iter().enumerate().map(|(column, array)| (column, array, 1.0));
        let derived = (DEPTH, (REACHED_MAX_DEPTH, DataType::Bool), max_depth);
        for (column, (name, kind), threshold) in plain.chain([derived]) {
            let node = self.store.reserve(&group, name)?;
            let series = Series { node, kind, rank: 2, columns: vec![column], threshold };
            self.add_series(series, Vec::new())?;
        }
        Ok(())
    }

    fn add_group(&mut self, name: &str) -> io::Result<NodePath> {
        let version = self.manifest.platforms.last().map(|platform| &platform.forge_version);
        let attributes = json!({
            "inference_library": "forge",
            "inference_library_version": version,
            "sample_dims": SAMPLE_DIMENSIONS,
        });
        let group = self.store.group(name, attributes)?;
        for ZarrAxis { name, length, .. } in self.sample_dimensions() {
            self.add_coordinates(&group, &name, Coordinates::Ints((0..length as i64).collect()))?;
        }
        Ok(group)
    }

    fn add_series(&mut self, series: Series, own: Vec<ZarrAxis>) -> io::Result<()> {
        let dimensions: Vec<_> = self.sample_dimensions().into_iter().chain(own).collect();
        self.store.array(&series.node, series.kind, &dimensions)?;
        self.series.push(series);
        Ok(())
    }

    fn sample_dimensions(&self) -> [ZarrAxis; 2] {
        let (settings, Chunking { chains, rows }) = (&self.manifest.settings, self.chunking);
        let [chain, draw] = SAMPLE_DIMENSIONS.map(String::from);
        [
            ZarrAxis { name: chain, length: settings.chains, chunk: chains },
            ZarrAxis { name: draw, length: settings.rows() as usize, chunk: rows },
        ]
    }

    fn dimensions_of(
        &mut self,
        group: &NodePath,
        variable: &'a Variable,
    ) -> io::Result<Vec<ZarrAxis>> {
        let mut dimensions = Vec::new();
        for (index, axis) in variable.axes.iter().enumerate() {
            let wanted = dimension_name(variable, index);
            let known = self.dimensions.iter().find(|known| (&known.0, known.1) == (&wanted, axis));
            let name = match known {
                Some((.., name)) => name.clone(),
                None => self
                    .add_coordinates(group, &wanted, Coordinates::of(axis))
                    .inspect(|name| self.dimensions.push((wanted, axis, name.clone())))?,
            };
            dimensions.push(ZarrAxis { name, length: axis.length, chunk: axis.length });
        }
        Ok(dimensions)
    }

    /// Returns the name that the dimension got.
    fn add_coordinates(
        &mut self,
        group: &NodePath,
        wanted: &str,
        coordinates: Coordinates,
    ) -> io::Result<String> {
        let node = self.store.reserve(group, wanted)?;
        let (kind, length) = match &coordinates {
            Coordinates::Ints(ints) => (DataType::Int, ints.len()),
            Coordinates::Texts(texts) => (DataType::Text, texts.len()),
        };
        let name = node.name().to_owned();
        let axis = ZarrAxis { name: name.clone(), length, chunk: length };
        self.store.array(&node, kind, &[axis])?;
        if length > 0 {
            self.store.chunk(&node, &[0], |file| match coordinates {
                Coordinates::Ints(ints) => {
                    ints.iter().try_for_each(|int| file.write_all(&int.to_le_bytes()))
                }
                Coordinates::Texts(texts) => write_texts(file, texts),
            })?;
        }
        Ok(name)
    }
}

impl Series {
    fn write_row(&self, file: &mut impl Write, row: &[f64]) -> io::Result<()> {
        self.columns.iter().map(|&column| row[column]).try_for_each(|value| match self.kind {
            DataType::Int => file.write_all(&(value as i64).to_le_bytes()),
            DataType::Bool => file.write_all(&[(value >= self.threshold).into()]),
            // Text keeps no NaN's sign or payload, and a resumed run's store must be the same.
            _ => file.write_all(&if value.is_nan() { f64::NAN } else { value }.to_le_bytes()),
        })
    }
}

enum Coordinates<'a> {
    Ints(Vec<i64>),
    Texts(&'a [String]),
}

impl Coordinates<'_> {
    fn of(axis: &Axis) -> Coordinates<'_> {
        let Some(labels) = &axis.labels else {
            return Coordinates::Ints((1..=axis.length as i64).collect());
        };
        // `007` stays text.
        let int = |label: &String| label.parse().ok().filter(|int: &i64| int.to_string() == *label);
        let ints: Option<_> = labels.iter().map(int).collect();
        ints.map_or(Coordinates::Texts(labels), Coordinates::Ints)
    }
}
