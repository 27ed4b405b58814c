//! Writes one of ArviZ's groups into a store.

use std::io::{self, Write};

use forge_inference::density::Axis;
use serde_json::{Value, json};

use super::store::{DataType, NodePath, ZarrAxis, ZarrWriter, write_texts};
use crate::Error;
use crate::store::Manifest;
use crate::store::arviz::{Coordinates, Group, GroupArray, Kind, SAMPLE_DIMENSIONS};

/// The attribute that lists what forge wrote in a group that it added after the run.
pub const OWN_ARRAYS: &str = "forge_arrays";

/// The names that a group's arrays ask for, coordinates included.
pub fn names_of(arrays: &[GroupArray]) -> Vec<String> {
    let own = arrays.iter().flat_map(|array| {
        array.dimensions().map(|(name, _)| name).chain([array.variable.name.clone()])
    });
    own.chain(SAMPLE_DIMENSIONS.map(String::from)).collect()
}

struct GroupWriter<'a> {
    store: &'a mut ZarrWriter,
    group: &'a Group<'a>,
    node: NodePath,
    /// The chain and the draw, unless the group has neither.
    samples: Vec<ZarrAxis>,
    arrays: Vec<NodePath>,
}

/// It holds at most about `max_numbers` at once. `failed` explains a fault in writing.
pub fn write_group(
    store: &mut ZarrWriter,
    group: &Group,
    manifest: &Manifest,
    max_numbers: usize,
    failed: &impl Fn(io::Error) -> Error,
) -> Result<(), Error> {
    let ([chains, draws], width) = (group.samples.unwrap_or([1, 1]), group.width());
    let chunk = match chains * draws * width > max_numbers {
        true => [1, draws.div_ceil(draws.div_ceil((max_numbers / width).max(1)))],
        false => [chains, draws],
    };
    let mut writer = GroupWriter::create(store, group, manifest, chunk).map_err(failed)?;
    let (mut held, mut read) = (Vec::new(), 0);
    (group.each_row)(&mut |row| {
        let (chain, draw) = (read / draws, read % draws);
        held.extend_from_slice(row);
        read += 1;
        if (chain + 1) % chunk[0] == 0 && (draw + 1 == draws || (draw + 1) % chunk[1] == 0) {
            // A chain's last chunk is as long as the others, and readers ignore the excess.
            held.resize(chunk[0] * chunk[1] * width, 0.0);
            writer.write_chunks([chain / chunk[0], draw / chunk[1]], &held).map_err(failed)?;
            held.clear();
        }
        Ok(())
    })
}

impl<'a> GroupWriter<'a> {
    /// Writes everything but the values.
    fn create(
        store: &'a mut ZarrWriter,
        group: &'a Group,
        manifest: &Manifest,
        chunk: [usize; 2],
    ) -> io::Result<Self> {
        let node = store.group(group.name, attributes(group, manifest))?;
        let mut writer = GroupWriter { store, group, node, samples: vec![], arrays: vec![] };
        let lengths = group.samples.into_iter().flatten();
        for ((name, length), chunk) in SAMPLE_DIMENSIONS.into_iter().zip(lengths).zip(chunk) {
            let name =
                writer.add_coordinates(name, Coordinates::Ints((0..length as i64).collect()))?;
            writer.samples.push(ZarrAxis { name, length, chunk });
        }
        // Variables have the first choice of names, before dimensions.
        for array in &group.arrays {
            writer.arrays.push(writer.store.reserve(&writer.node, &array.variable.name)?);
        }
        // The name that each dimension so far asked for, its axis and the name it got.
        let mut known: Vec<(String, &Axis, String)> = Vec::new();
        for (at, array) in group.arrays.iter().enumerate() {
            let mut axes = writer.samples.clone();
            for (wanted, axis) in array.dimensions() {
                let name = match known.iter().find(|one| (&one.0, one.1) == (&wanted, axis)) {
                    Some((.., name)) => name.clone(),
                    None => (writer.add_coordinates(&wanted, Coordinates::of(axis)))
                        .inspect(|name| known.push((wanted, axis, name.clone())))?,
                };
                axes.push(ZarrAxis { name, length: axis.length, chunk: axis.length });
            }
            let kind = match array.kind {
                Kind::Real => DataType::Real,
                Kind::Int => DataType::Int,
                Kind::Bool => DataType::Bool,
            };
            let attributes = Value::from_iter(array.categories.clone().map(|all| ("labels", all)));
            writer.store.array(&writer.arrays[at], kind, &axes, attributes)?;
        }
        Ok(writer)
    }

    /// Writes one chunk of every array, from whole rows.
    fn write_chunks(&mut self, place: [usize; 2], rows: &[f64]) -> io::Result<()> {
        let (width, mut end) = (self.group.width(), 0);
        for (GroupArray { variable, kind, .. }, node) in self.group.arrays.iter().zip(&self.arrays)
        {
            let own = end..end + variable.elements();
            end = own.end;
            if own.is_empty() {
                continue;
            }
            let mut place = place[..self.samples.len()].to_vec();
            place.resize(place.len() + variable.axes.len(), 0);
            let values = rows.chunks_exact(width).flat_map(|row| &row[own.clone()]);
            self.store.chunk(node, &place, |file| {
                values.copied().try_for_each(|value| match kind {
                    Kind::Int => file.write_all(&(value as i64).to_le_bytes()),
                    Kind::Bool => file.write_all(&[(value != 0.0).into()]),
                    // Text keeps no NaN's sign or payload, and a resumed run's store must be the same.
                    _ => {
                        file.write_all(&if value.is_nan() { f64::NAN } else { value }.to_le_bytes())
                    }
                })
            })?;
        }
        Ok(())
    }

    /// Returns the name that the dimension got.
    fn add_coordinates(&mut self, wanted: &str, coordinates: Coordinates) -> io::Result<String> {
        let node = self.store.reserve(&self.node, wanted)?;
        let (kind, length) = match &coordinates {
            Coordinates::Ints(ints) => (DataType::Int, ints.len()),
            Coordinates::Texts(texts) => (DataType::Text, texts.len()),
        };
        let name = node.name().to_owned();
        let axis = ZarrAxis { name: name.clone(), length, chunk: length };
        self.store.array(&node, kind, &[axis], json!({}))?;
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

fn attributes(group: &Group, manifest: &Manifest) -> Value {
    let version = manifest.platforms.last().map(|platform| &platform.forge_version);
    let mut attributes = json!({
        "inference_library": "forge",
        "inference_library_version": version,
        "sample_dims": &SAMPLE_DIMENSIONS[..group.samples.map_or(0, |both| both.len())],
    });
    if manifest.group_contents().iter().all(|own| own.0 != group.name) {
        attributes[OWN_ARRAYS] = names_of(&group.arrays).into();
    }
    attributes
}
