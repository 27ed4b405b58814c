//! Copies a matrix, while transposing it, mirroring a triangle or clearing one.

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

    /// Only a square has triangles that differ. It is inlined so that each use gets its own loop.
    #[inline(always)]
    pub fn apply(self, layout: Layout, from: &[f64], to: &mut [f64]) {
        let Layout { sides: [n, m], from_width, to_width } = layout;
        if n == 0 || m == 0 {
            return;
        }
        let [rows, columns] = if self.lower == Source::Transposed { [m, n] } else { [n, m] };
        assert!(n == m || self.lower == self.upper);
        assert!((rows - 1) * from_width + columns <= from.len());
        assert!((n - 1) * to_width + m <= to.len());
        let mut set = |source, i: usize, j: usize| {
            let at = if source == Source::Same { i * from_width + j } else { j * from_width + i };
            // SAFETY: (i, j) is within the sides, and the last entry of each matrix was checked.
            unsafe {
                *to.get_unchecked_mut(i * to_width + j) =
                    if source == Source::Zero { 0.0 } else { self.scale * from.get_unchecked(at) };
            }
        };
        for i in 0..n {
            if n != m {
                (0..m).for_each(|j| set(self.lower, i, j));
                continue;
            }
            for j in 0..i {
                set(self.lower, i, j);
                set(self.upper, j, i);
            }
            set(if self.lower == Source::Zero { self.upper } else { self.lower }, i, i);
        }
    }
}
