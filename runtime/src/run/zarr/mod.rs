//! `posterior.zarr`: a finished run's draws as an ArviZ data tree.

mod store;
mod tree;

use super::columns::{self, SAMPLER_COLUMNS};
use super::draws::{Block, Draws, read_rows};
use super::folder::{Durability, Folder, ZARR, chain_file};
use super::{Error, Manifest};
use tree::{Chunking, Tree};

/// Replaces the store whole. Draws that are not in memory are read once, a chunk at a time.
pub fn write(
    folder: &Folder,
    manifest: &Manifest,
    draws: &Draws,
    durability: Durability,
) -> Result<(), Error> {
    let columns = columns::columns(&manifest.variables, &manifest.settings.keep)?;
    let (header, width) = (columns::header(&columns), SAMPLER_COLUMNS.len() + columns.len());
    let (chains, rows) = (manifest.settings.chains, manifest.settings.rows() as usize);
    let chunking = match *draws {
        Draws::Files { max_numbers, .. } if chains * rows * width > max_numbers => {
            let parts = rows.div_ceil((max_numbers / width).max(1));
            Chunking { chains: 1, rows: rows.div_ceil(parts) }
        }
        _ => Chunking { chains, rows },
    };
    let path = folder.path().join(ZARR);
    let failed = Error::writing(&path);
    folder.write_tree(ZARR, durability, |root| {
        let mut tree = Tree::create(root, manifest, &columns, chunking).map_err(&failed)?;
        let mut write = |place, rows: &[&[f64]]| tree.write_chunks(place, rows).map_err(&failed);
        if let Draws::Memory(blocks) = draws {
            write([0, 0], &blocks.iter().map(Block::values).collect::<Vec<_>>())?;
        } else {
            let (mut held, mut read) = (Vec::new(), 0);
            for chain in 0..chains {
                read_rows(
                    &folder.path().join(chain_file(chain)),
                    &header,
                    0..width,
                    rows,
                    |row| {
                        let (draw, is_last) =
                            (read % rows, (chain + 1).is_multiple_of(chunking.chains));
                        held.extend_from_slice(row);
                        read += 1;
                        if is_last && (draw + 1 == rows || (draw + 1).is_multiple_of(chunking.rows))
                        {
                            write([chain / chunking.chains, draw / chunking.rows], &[&held])?;
                            held.clear();
                        }
                        Ok::<_, Error>(())
                    },
                )?;
            }
            if read < chains * rows {
                return Err(Error::damaged(folder.path(), "a chain file has lost draws"));
            }
        }
        tree.finish().map_err(&failed)
    })
}
