//! The Cholesky factor `L` of a sparse symmetric matrix, and its reverse-mode derivative.
//!
//! A matrix and its factor are both held as the entries of the lower triangle, in a `Pattern`'s *slots*.

use std::ops::Range;

use crate::nuts::vector::simd;
use crate::statistics::sum_pairs;

/// A pivot is at least this share of its diagonal entry. Below that it is all rounding.
const LEAST_PIVOT: f64 = 1e-15;

/// Which unknowns are coupled, as rows of bits.
#[derive(Clone)]
pub struct Couplings(Vec<Vec<u64>>);

/// The entries of a factor, column by column, each starting at its diagonal.
pub struct Pattern {
    /// The unknown that each column stands for, and the column of each unknown.
    pub unknowns: Vec<usize>,
    pub columns: Vec<usize>,
    /// The multiplications in one factorisation.
    pub cost: usize,
    starts: Vec<usize>,
    rows: Vec<u32>,
    /// For each row, the earlier columns that have an entry in it, in the order of the rows.
    updates: Vec<Update>,
    first_updates: Vec<usize>,
}

/// The slots of a column from some row down. From `dense` on, their rows are the last ones without a gap.
#[derive(Clone, Copy)]
struct Update {
    start: u32,
    dense: u32,
    end: u32,
}

/// A shorter run of rows is not worth a loop of its own.
const SHORTEST_RUN: usize = 8;

fn members(bits: &[u64]) -> impl Iterator<Item = usize> + '_ {
    bits.iter().enumerate().flat_map(|(word, &bits)| {
        let lowest_first =
            std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
        lowest_first
            .take_while(|&bits| bits != 0)
            .map(move |bits| 64 * word + bits.trailing_zeros() as usize)
    })
}

impl Couplings {
    pub fn none(unknowns: usize) -> Couplings {
        Couplings(vec![vec![0; unknowns.div_ceil(64)]; unknowns])
    }

    pub fn add(&mut self, i: usize, j: usize) {
        if i != j {
            self.0[i][j / 64] |= 1 << (j % 64);
            self.0[j][i / 64] |= 1 << (i % 64);
        }
    }

    /// Orders the unknowns by minimum degree. Gives `None` as soon as the cost passes `most`.
    pub fn eliminate(mut self, most: usize) -> Option<Pattern> {
        let degree = |bits: &Vec<u64>| bits.iter().map(|word| word.count_ones()).sum::<u32>();
        let mut degrees: Vec<u32> = self.0.iter().map(degree).collect();
        let (mut unknowns, mut neighbours, mut cost) = (Vec::new(), Vec::new(), 0);
        for _ in 0..degrees.len() {
            let least = *degrees.iter().min()?;
            let next = degrees.iter().position(|&degree| degree == least)?;
            cost += (least as usize + 1) * (least as usize + 2) / 2;
            (cost <= most).then_some(())?;
            let coupled = std::mem::take(&mut self.0[next]);
            for other in members(&coupled) {
                let bits = &mut self.0[other];
                bits.iter_mut().zip(&coupled).for_each(|(bits, more)| *bits |= more);
                [next, other].into_iter().for_each(|own| bits[own / 64] &= !(1 << (own % 64)));
                degrees[other] = degree(bits);
            }
            degrees[next] = u32::MAX;
            unknowns.push(next);
            neighbours.push(Vec::from_iter(members(&coupled)));
        }
        Some(Pattern::new(unknowns, &neighbours, cost))
    }
}

impl Pattern {
    fn new(unknowns: Vec<usize>, neighbours: &[Vec<usize>], cost: usize) -> Pattern {
        let mut columns = vec![0; unknowns.len()];
        unknowns.iter().enumerate().for_each(|(column, &unknown)| columns[unknown] = column);
        let (mut starts, mut rows) = (vec![0], Vec::new());
        let mut updates = vec![Vec::new(); unknowns.len()];
        for (column, neighbours) in neighbours.iter().enumerate() {
            rows.push(column as u32);
            rows.extend(neighbours.iter().map(|&unknown| columns[unknown] as u32));
            rows[starts[column]..].sort_unstable();
            let own = &rows[starts[column]..];
            let run = own
                .iter()
                .rev()
                .zip((0..unknowns.len() as u32).rev())
                .take_while(|&(&a, b)| a == b)
                .count();
            let end = rows.len() as u32;
            for start in starts[column] as u32 + 1..end {
                let run = run.min((end - start) as usize);
                let dense = if run < SHORTEST_RUN { end } else { end - run as u32 };
                updates[rows[start as usize] as usize].push(Update { start, dense, end });
            }
            starts.push(rows.len());
        }
        let mut first_updates = vec![0];
        updates
            .iter()
            .enumerate()
            .for_each(|(row, own)| first_updates.push(first_updates[row] + own.len()));
        Pattern { unknowns, columns, cost, starts, rows, updates: updates.concat(), first_updates }
    }

    pub fn slots(&self) -> usize {
        self.rows.len()
    }

    pub fn slot(&self, i: usize, j: usize) -> usize {
        let column = self.column(i.min(j));
        let place = self.rows[column.clone()].binary_search(&(i.max(j) as u32));
        column.start + place.expect("the two are coupled")
    }

    pub fn diagonal(&self, column: usize) -> usize {
        self.starts[column]
    }

    #[inline(always)]
    fn column(&self, column: usize) -> Range<usize> {
        self.starts[column]..self.starts[column + 1]
    }

    #[inline(always)]
    fn updates(&self, row: usize) -> impl Iterator<Item = [Range<usize>; 2]> + '_ {
        let own = self.updates[self.first_updates[row]..self.first_updates[row + 1]].iter();
        own.map(|&Update { start, dense, end }| {
            [start as usize..dense as usize, dense as usize..end as usize]
        })
    }

    /// The rows and values of some slots.
    #[inline(always)]
    fn entries<'a>(
        &'a self,
        values: &'a [f64],
        slots: Range<usize>,
    ) -> impl Iterator<Item = (usize, f64)> + 'a {
        let rows = self.rows[slots.clone()].iter().map(|&row| row as usize);
        rows.zip(values[slots].iter().copied())
    }

    #[inline(always)]
    fn below<'a>(
        &'a self,
        values: &'a [f64],
        column: usize,
    ) -> impl Iterator<Item = (usize, f64)> + 'a {
        self.entries(values, self.starts[column] + 1..self.starts[column + 1])
    }

    /// Replaces a matrix by its factor, but with the reciprocals of the diagonal. Gives false if a
    /// pivot had to be raised; the result is a regular triangle all the same. `work` has a number for
    /// each row.
    pub fn factorise(&self, values: &mut [f64], work: &mut [f64]) -> bool {
        simd!(self.factorise_columns(values, work))
    }

    #[inline(always)]
    fn factorise_columns(&self, values: &mut [f64], work: &mut [f64]) -> bool {
        let (mut is_definite, count) = (true, work.len());
        for j in 0..count {
            let column = self.column(j);
            let least = (LEAST_PIVOT * values[column.start]).max(f64::MIN_POSITIVE);
            self.entries(values, column.clone()).for_each(|(row, value)| work[row] = value);
            for [sparse, dense] in self.updates(j) {
                let factor = values[sparse.start];
                self.entries(values, sparse).for_each(|(row, value)| work[row] -= factor * value);
                let last = work[count - dense.len()..].iter_mut();
                last.zip(&values[dense]).for_each(|(rest, value)| *rest -= factor * value);
            }
            let is_sound = work[j] >= least;
            let reciprocal = if is_sound { work[j] } else { least }.sqrt().recip();
            // What is left of such a column is rounding too, and would grow from one to the next.
            let scale = if is_sound { reciprocal } else { 0.0 };
            for (value, &row) in values[column.clone()].iter_mut().zip(&self.rows[column.clone()]) {
                *value = work[row as usize] * scale;
            }
            values[column.start] = reciprocal;
            is_definite &= is_sound;
        }
        is_definite
    }

    /// The logarithm of the determinant of `L⁻¹`.
    pub fn log_determinant(&self, factor: &[f64]) -> f64 {
        let (mut logarithm, mut product) = (0.0, 1.0);
        for &slot in &self.starts[..self.unknowns.len()] {
            product *= factor[slot];
            if !(1e-100..1e100).contains(&product) {
                (logarithm, product) = (logarithm + libm::log(product), 1.0);
            }
        }
        logarithm + libm::log(product)
    }

    /// `x ← L⁻¹ x`
    pub fn solve(&self, factor: &[f64], x: &mut [f64]) {
        for j in 0..x.len() {
            let solved = x[j] * factor[self.starts[j]];
            x[j] = solved;
            self.below(factor, j).for_each(|(row, value)| x[row] -= value * solved);
        }
    }

    /// `x ← L⁻ᵀ x`
    pub fn solve_transposed(&self, factor: &[f64], x: &mut [f64]) {
        for j in (0..x.len()).rev() {
            let rest = self.below(factor, j).fold(x[j], |rest, (row, value)| rest - value * x[row]);
            x[j] = rest * factor[self.starts[j]];
        }
    }

    /// `x ← L x`
    pub fn multiply(&self, factor: &[f64], x: &mut [f64]) {
        for j in (0..x.len()).rev() {
            let given = x[j];
            x[j] = given / factor[self.starts[j]];
            self.below(factor, j).for_each(|(row, value)| x[row] += value * given);
        }
    }

    /// `x ← Lᵀ x`
    pub fn multiply_transposed(&self, factor: &[f64], x: &mut [f64]) {
        for j in 0..x.len() {
            let first = x[j] / factor[self.starts[j]];
            x[j] = self.below(factor, j).fold(first, |sum, (row, value)| sum + value * x[row]);
        }
    }

    /// Sets `adjoint` to the derivative in each of the matrix's slots, given that in the factor's. That
    /// is `outer(i, j)`, with the derivative of `log_determinant` added.
    #[inline(always)]
    pub fn pull_back(
        &self,
        factor: &[f64],
        outer: impl Fn(usize, usize) -> f64,
        adjoint: &mut [f64],
        work: &mut [f64],
    ) {
        adjoint.fill(0.0);
        for j in (0..work.len()).rev() {
            let (Range { start, end }, reciprocal) = (self.column(j), factor[self.starts[j]]);
            let mut diagonal = adjoint[start] + outer(j, j) - reciprocal;
            for ((row, value), own) in self.below(factor, j).zip(&mut adjoint[start + 1..end]) {
                *own = (*own + outer(row, j)) * reciprocal;
                work[row] = *own;
                diagonal -= *own * value;
            }
            adjoint[start] = 0.5 * diagonal * reciprocal;
            work[j] = adjoint[start];
            for [sparse, dense] in self.updates(j) {
                let (slot, first, mut sum) = (sparse.start, factor[sparse.start], 0.0);
                for ((row, value), own) in
                    self.entries(factor, sparse.clone()).zip(&mut adjoint[sparse])
                {
                    sum += work[row] * value;
                    *own -= work[row] * first;
                }
                if !dense.is_empty() {
                    let last = &work[work.len() - dense.len()..];
                    sum += sum_pairs(last, &factor[dense.clone()], |a, b| a * b);
                    adjoint[dense].iter_mut().zip(last).for_each(|(own, by)| *own -= by * first);
                }
                adjoint[slot] -= sum;
            }
        }
    }
}
