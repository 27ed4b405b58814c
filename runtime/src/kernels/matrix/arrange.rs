//! Copies a matrix, while transposing it, mirroring a triangle or clearing one.

use super::small::LANES;
use crate::kernels::vector::Vector;

/// Where entry (i, j) of a result comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Same,
    Transposed,
    Zero,
}

/// The diagonal goes with the lower triangle, unless that is zero.
#[derive(Clone, Copy)]
pub struct Arrangement {
    pub lower: Source,
    pub upper: Source,
    pub scale: f64,
}

/// The rows of the source and of the result start `from_width` and `to_width` values apart.
#[derive(Clone, Copy)]
pub struct Layout {
    /// Of the result.
    pub sides: [usize; 2],
    pub from_width: usize,
    pub to_width: usize,
}

impl Arrangement {
    pub const COPY: Self = Self::new(Source::Same, Source::Same);
    pub const TRANSPOSE: Self = Self::new(Source::Transposed, Source::Transposed);
    pub const LOWER: Self = Self::new(Source::Same, Source::Zero);
    pub const MIRROR_LOWER: Self = Self::new(Source::Same, Source::Transposed);
    pub const LOWER_TO_UPPER: Self = Self::new(Source::Zero, Source::Transposed);
    pub const UPPER_TO_LOWER: Self = Self::new(Source::Transposed, Source::Zero);

    const fn new(lower: Source, upper: Source) -> Self {
        Self { lower, upper, scale: 1.0 }
    }

    /// How many entries at the start of row `i` count as its lower part.
    #[inline(always)]
    fn lower_in_row(self, i: usize) -> usize {
        i + usize::from(self.lower != Source::Zero)
    }
}

/// `V` has [`LANES`] lanes. The last square along each side overlaps the one before it.
#[inline(always)]
pub fn run<V: Vector>(how: Arrangement, layout: Layout, from: &[f64], to: &mut [f64]) {
    let [n, m] = layout.sides;
    if n < LANES || m < LANES {
        return by_entry(how, layout, from, to);
    }
    let lanes = V::load(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    for down in 0..n.div_ceil(LANES) {
        for across in 0..m.div_ceil(LANES) {
            let (i, j) = ((down * LANES).min(n - LANES), (across * LANES).min(m - LANES));
            let first = if j >= i + LANES { how.upper } else { how.lower };
            let mut rows = square::<V>(first, from, layout.from_width, i, j);
            if how.lower != how.upper && i.abs_diff(j) < LANES {
                let upper = square::<V>(how.upper, from, layout.from_width, i, j);
                let columns = lanes + V::splat(j as i32 as f64);
                let start = how.lower_in_row(i) as i32 as f64;
                for (r, (row, upper)) in rows.iter_mut().zip(upper).enumerate() {
                    *row = V::select(columns.below(start + r as f64), *row, upper);
                }
            }
            let to = &mut to[i * layout.to_width + j..][..(LANES - 1) * layout.to_width + LANES];
            for (r, row) in rows.into_iter().enumerate() {
                let row = if how.scale == 1.0 { row } else { row * V::splat(how.scale) };
                // SAFETY: the slice ends where the last row does.
                unsafe { row.write(to.as_mut_ptr().add(r * layout.to_width)) };
            }
        }
    }
}

/// The square of the result whose first entry is (i, j).
#[inline(always)]
fn square<V: Vector>(source: Source, from: &[f64], width: usize, i: usize, j: usize) -> [V; LANES] {
    let mut rows = [V::splat(0.0); LANES];
    let start = match source {
        Source::Same => i * width + j,
        Source::Transposed => j * width + i,
        Source::Zero => return rows,
    };
    let from = &from[start..][..(LANES - 1) * width + LANES];
    for (r, row) in rows.iter_mut().enumerate() {
        // SAFETY: the slice ends where the last row does.
        *row = unsafe { V::read(from.as_ptr().add(r * width)) };
    }
    if source == Source::Transposed { shuffle(shuffle(shuffle(rows))) } else { rows }
}

/// A perfect shuffle of the 64 entries, which rotates the six bits of each one's place by one.
#[inline(always)]
fn shuffle<V: Vector>(rows: [V; LANES]) -> [V; LANES] {
    let mut shuffled = rows;
    for r in 0..LANES / 2 {
        (shuffled[2 * r], shuffled[2 * r + 1]) = rows[r].interleave(rows[r + LANES / 2]);
    }
    shuffled
}

fn by_entry(how: Arrangement, layout: Layout, from: &[f64], to: &mut [f64]) {
    let Layout { sides: [n, m], from_width, to_width } = layout;
    // Down the columns, since a narrow matrix is the common case.
    for j in 0..m {
        let split = (j + usize::from(how.lower == Source::Zero)).min(n);
        for (source, rows) in [(how.upper, 0..split), (how.lower, split..n)] {
            let (down, start) =
                if source == Source::Same { (from_width, j) } else { (1, j * from_width) };
            for i in rows {
                to[i * to_width + j] =
                    if source == Source::Zero { 0.0 } else { how.scale * from[start + i * down] };
            }
        }
    }
}
