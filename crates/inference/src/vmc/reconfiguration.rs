//! The energy's gradient, and the natural gradient of stochastic reconfiguration (Sorella, 1998).
//!
//! With O the derivatives of log|ψ|, the force F = cov(O, local energy) is half the gradient, and
//! S = cov(O, O) measures how far a step moves the wavefunction. S⁻¹F is a step in imaginary time.

use forge_runtime::kernels::{Columns, Kernels, Matrix, MatrixScratch, Product, Turn};

use super::block::PerWalker;
use super::force::Clipping;
use super::{BLOCK, Ensemble};

/// Up to this many parameters S is formed and factorised. Beyond, it is only ever multiplied by.
const MOST_DIRECT: usize = 200;
const MOST_ITERATIONS: usize = 100;
/// Conjugate gradients stop at this relative residual, in the preconditioner's norm.
const TOLERANCE: f64 = 1e-2;
/// Tikhonov regularisation of S: a share of each diagonal entry, and a floor for a parameter of
/// size 1.
const RELATIVE_SHIFT: f64 = 1e-3;
const LEAST_SHIFT: f64 = 1e-4;

/// The derivatives of the last sweep, which are centred in place.
pub struct EnergyGradient<'e, 'a> {
    ensemble: &'e mut Ensemble<'a>,
    /// One over the number of walkers that count.
    weight: f64,
    pub force: Vec<f64>,
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The product of `rows` with one vector.
fn product(rows: &[PerWalker], vector: *mut PerWalker, weights: *mut f64) -> Product<'static> {
    Product {
        inputs: Columns {
            start: rows.as_ptr().cast_mut().cast(),
            stride: BLOCK,
            count: rows.len(),
        },
        outputs: Columns { start: vector.cast(), stride: BLOCK, count: 1 },
        rows: BLOCK,
        weights,
        output_step: 0,
        input_step: 1,
        has_strong_zeros: 0,
        overwrites: 0,
        turn: Some(&Turn::ALONE),
    }
}

/// Adds each row's dot product with `vector` to `into`.
fn add_dots(kernels: Kernels, rows: &[PerWalker], vector: &PerWalker, into: &mut [f64]) {
    assert!(into.len() >= rows.len());
    let product = product(rows, std::ptr::from_ref(vector).cast_mut(), into.as_mut_ptr());
    // SAFETY: the rows are whole tiles, and `into`, which alone is written, has a place for each.
    unsafe { kernels.tile_product_transposed()(&product) };
}

/// The sum of the rows, each times its weight.
fn combination(kernels: Kernels, rows: &[PerWalker], weights: &[f64]) -> PerWalker {
    assert!(weights.len() >= rows.len());
    let mut sum = [0.0; BLOCK];
    let product = product(rows, &raw mut sum, weights.as_ptr().cast_mut());
    // SAFETY: the rows are whole tiles with a weight for each, and `sum` alone is written.
    unsafe { kernels.tile_product()(&product) };
    sum
}

impl<'e, 'a> EnergyGradient<'e, 'a> {
    /// `energies` are those of the walkers that count.
    pub fn new(ensemble: &'e mut Ensemble<'a>, mut energies: Vec<f64>, clip: Option<f64>) -> Self {
        let (dimension, kernels) = (ensemble.wavefunction.dimension(), ensemble.kernels);
        let (weight, clipping) = (1.0 / energies.len() as f64, Clipping::new(&mut energies, clip));
        let sums = ensemble.sum(dimension, |block, sums| {
            add_dots(kernels, &block.results[1..], &[1.0; BLOCK], sums);
        });
        let mut force = ensemble.sum(dimension, |block, force| {
            let counted = block.counted();
            for (row, sum) in block.results[1..].iter_mut().zip(&sums) {
                row.iter_mut().zip(&counted).for_each(|(value, one)| *value -= sum * weight * one);
            }
            // The derivatives are centred, so the energies need not be.
            let clipped = block.results[0].map(|energy| clipping.apply(energy));
            add_dots(kernels, &block.results[1..], &clipped, force);
        });
        force.iter_mut().for_each(|force| *force *= weight);
        EnergyGradient { ensemble, weight, force }
    }

    /// For an optimiser that never asks for the natural gradient.
    pub fn of_force(ensemble: &'e mut Ensemble<'a>, walkers: usize, force: Vec<f64>) -> Self {
        EnergyGradient { ensemble, weight: 1.0 / walkers as f64, force }
    }

    /// S⁻¹F, with S shifted so that what hardly changes the wavefunction hardly moves.
    pub fn natural(&mut self, parameters: &[f64]) -> Vec<f64> {
        let shift = |k: usize, variance: f64| {
            RELATIVE_SHIFT * variance + LEAST_SHIFT / (parameters[k] * parameters[k]).max(1.0)
        };
        if parameters.len() <= MOST_DIRECT { self.factorised(shift) } else { self.iterated(shift) }
    }

    fn factorised(&mut self, shift: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let (n, kernels) = (self.force.len(), self.ensemble.kernels);
        let start = |i: usize| i * (i + 1) / 2;
        let triangle = self.ensemble.sum(start(n), |block, triangle| {
            let rows = &block.results[1..];
            (0..n)
                .for_each(|i| add_dots(kernels, &rows[..=i], &rows[i], &mut triangle[start(i)..]));
        });
        let entry = |i: usize, j: usize| {
            let entry = triangle[start(i.max(j)) + i.min(j)] * self.weight;
            if i == j { entry + shift(i, entry) } else { entry }
        };
        let metric: Vec<f64> = (0..n * n).map(|at| entry(at / n, at % n)).collect();
        let (mut natural, mut scratch) = (vec![0.0; n], MatrixScratch::new(kernels));
        Matrix::Solve.apply([n, n, 1], &metric, &self.force, &mut natural, &mut scratch);
        natural
    }

    /// Conjugate gradients with a Jacobi preconditioner. Every iterate is a descent direction.
    fn iterated(&mut self, shift: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let (n, kernels, weight) = (self.force.len(), self.ensemble.kernels, self.weight);
        let squares = self.ensemble.sum(n, |block, squares| {
            for (k, row) in block.results[1..].iter().enumerate() {
                add_dots(kernels, std::slice::from_ref(row), row, &mut squares[k..]);
            }
        });
        let shifts: Vec<f64> = (0..n).map(|k| shift(k, squares[k] * weight)).collect();
        let scale = |residual: &[f64]| -> Vec<f64> {
            (0..n).map(|k| residual[k] / (squares[k] * weight + shifts[k])).collect()
        };
        let (mut natural, mut residual) = (vec![0.0; n], self.force.clone());
        let mut direction = scale(&residual);
        let mut size = dot(&residual, &direction);
        let enough = TOLERANCE * TOLERANCE * size;
        for _ in (0..MOST_ITERATIONS).take_while(|_| enough > 0.0) {
            let mut product = self.ensemble.sum(n, |block, product| {
                let rows = &block.results[1..];
                add_dots(kernels, rows, &combination(kernels, rows, &direction), product);
            });
            (0..n).for_each(|k| product[k] = product[k] * weight + shifts[k] * direction[k]);
            let length = size / dot(&direction, &product);
            for k in 0..n {
                natural[k] += length * direction[k];
                residual[k] -= length * product[k];
            }
            let scaled = scale(&residual);
            let earlier = std::mem::replace(&mut size, dot(&residual, &scaled));
            if size <= enough {
                break;
            }
            (0..n).for_each(|k| direction[k] = scaled[k] + size / earlier * direction[k]);
        }
        natural
    }
}
