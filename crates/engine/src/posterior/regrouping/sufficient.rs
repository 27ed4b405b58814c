//! Sufficient statistics. Each group of rows with the same keys becomes a few rows, which hold those
//! keys, the R factor of its other columns, and its count.

use forge_compiler::ir::Field;

use super::groups::Groups;
use super::qr::{RFactor, is_moderate};
use super::rows::{RowReader, width};
use super::{FEWEST_ROWS, Obstacle, RegroupedRows, Regrouping};

/// The table must be this many times shorter than the data.
const LEAST_GAIN: usize = 2;
/// Every process holds the whole table. These bound it, and the time that it takes to form.
const MOST_GROUPS: usize = 1 << 18;
const MOST_WORDS: usize = 1 << 24;
const WIDEST: usize = 256;

pub fn table(rows: RowReader) -> Result<(RegroupedRows, Regrouping), Obstacle> {
    let (key_words, ones) = (width(rows.keys()), usize::from(rows.has_intercept));
    let side = ones + width(rows.values());
    (rows.count >= FEWEST_ROWS).then_some(()).ok_or(Obstacle::Few)?;
    (side <= WIDEST).then_some(()).ok_or(Obstacle::Wide)?;
    let affordable = MOST_WORDS / (1 + key_words + side * side);
    let groups = Groups::of(&rows, (rows.count / LEAST_GAIN).min(MOST_GROUPS).min(affordable));
    let groups = groups.ok_or(Obstacle::Unalike)?;
    let longest: usize = groups.sizes.iter().map(|&size| size.min(side.max(1))).sum();
    (longest <= rows.count / LEAST_GAIN).then_some(()).ok_or(Obstacle::Unalike)?;

    let (mut factors, mut row) = (vec![RFactor::default(); groups.sizes.len()], vec![0.0; side]);
    if side > 0 {
        rows.each(&rows.columns, |words| {
            let (key, values) = words.split_at(key_words);
            row[..ones].fill(1.0);
            row[ones..].copy_from_slice(bytemuck::cast_slice(values));
            row.iter().copied().all(is_moderate).then_some(())?;
            factors[groups.number(key)].add(&mut row, rows.has_intercept);
            Some(())
        })
        .ok_or(Obstacle::Extreme)?;
    }
    let factors: Option<Vec<_>> = factors.into_iter().map(RFactor::finish).collect();
    let factors = factors.ok_or(Obstacle::Cancelling)?;

    // A group's rows are interleaved with the others', so that consecutive rows do not add to the
    // same element of the gradient and stall the pipeline.
    let (mut table, keys) = (RegroupedRows::default(), groups.keys());
    for depth in 0..side.max(1) {
        for ((factor, key), &size) in factors.iter().zip(&keys).zip(&groups.sizes) {
            let Some(row) = factor.get(depth) else { continue };
            let (intercept, values) = bytemuck::cast_slice(row).split_at(ones);
            // No count is 0, which an infinite term would turn into NaN.
            let count = if depth == 0 { size + 1 - factor.len() } else { 1 };
            let words = [key, values].concat();
            let mut put =
                |field, words: &[u64]| table.fields.entry(field).or_default().extend(words);
            rows.columns.iter().for_each(|column| put(column.field, &words[column.place.clone()]));
            put(Field::Intercept, intercept);
            put(Field::Count, &[(count as f64).to_bits()]);
            table.held.end += 1;
        }
    }
    let (rows, groups, into) = (rows.count, groups.sizes.len(), table.held.len());
    let regrouping = match side {
        0 => Regrouping::Merged { rows, into },
        _ => Regrouping::Sufficient { rows, groups, into },
    };
    Ok((table, regrouping))
}
