//! The low-rank part of a metric: the directions in which a diagonal one fits badly.
//!
//! After scaling, a standard normal has `draw + gradient = 0`. The principal components of that
//! residual span the directions with the largest Fisher divergence. Within their span the best
//! covariance `S` solves `S cov(gradients) S = cov(draws)`.

use std::ops::Range;

use crate::nuts::matrix::{
    Eigen, covariance, orthonormalise, product, product_transposed, remove_components, transpose,
};
use crate::nuts::metric::Eigenpair;
use crate::nuts::trajectory::Point;
use crate::nuts::vector::{Vector, add_scaled};

const MIN_DRAWS: usize = 12;

/// Added to both covariances, so that a direction without evidence keeps a variance of one.
const RIDGE: f64 = 1e-6;

/// A direction is worth correcting if its log variance is further than this from zero.
const WORTHWHILE: f64 = 0.5;

/// A posterior counts as non-normal if the best linear fit leaves this Fisher divergence. Removing
/// its correlations would shorten trajectories, which then mix slowly in its curved directions.
const CURVED: f64 = 5.0;

/// Its correlations are removed all the same if the log variances to be corrected span this much.
const COLLINEAR: f64 = 7.0;

#[derive(Clone, Copy)]
pub enum RankRule {
    /// As many directions as the draws can determine.
    All,
    /// As many as held-out draws confirm.
    Confirmed { max_rank: usize },
}

/// Draws and their gradients as the rows of two matrices.
#[derive(Clone, Copy)]
struct DrawMatrices<'a> {
    draws: &'a [Vector],
    gradients: &'a [Vector],
}

impl DrawMatrices<'_> {
    fn rows(self, rows: Range<usize>) -> Self {
        DrawMatrices { draws: &self.draws[rows.clone()], gradients: &self.gradients[rows] }
    }
}

/// Refits the scales to what the `known` directions leave unexplained. One narrow direction, such as
/// a well-determined sum of effects, would otherwise shrink the scale of everything in it.
pub fn scale_apart_from(known: &[Vector], points: &[Point], scale: &Vector) -> Option<Vector> {
    if known.is_empty() || points.len() < MIN_DRAWS {
        return None;
    }
    // A coordinate that lies within the known directions has nothing left, and keeps its scale.
    let floor = column_squares(known, 0.01 * points.len() as f64);
    let [draws, gradients] = scaled(points, scale).map(|mut rows| {
        remove_components(&mut rows, known);
        column_squares(&rows, 1.0)
    });
    let refitted = Vector::from_fn(scale.dimension(), |i| {
        let [draws, gradients, floor] =
            [&draws, &gradients, &floor].map(|squares| squares.values()[i]);
        scale.values()[i] * ((draws + floor) / (gradients + floor)).sqrt().sqrt()
    });
    refitted.values().iter().all(|scale| scale.is_normal()).then_some(refitted)
}

fn column_squares(rows: &[Vector], factor: f64) -> Vector {
    let mut squares = Vector::zeros(rows[0].dimension());
    for row in rows {
        for (square, &element) in squares.iter_mut().zip(&**row) {
            *square += element * element * factor;
        }
    }
    squares
}

/// Orthogonal directions, worst first, in the coordinates that result from dividing by `scale`.
pub fn find(points: &[Point], scale: &Vector, rank_rule: RankRule) -> Vec<Eigenpair> {
    if points.len() < MIN_DRAWS {
        return Vec::new();
    }
    let dimension = scale.dimension();
    let [mut draws, mut gradients] = scaled(points, scale);
    let (fitted, max_rank) = match rank_rule {
        RankRule::All => (points.len(), dimension),
        RankRule::Confirmed { max_rank } => (points.len() * 2 / 3, max_rank),
    };
    let rank = max_rank.min(fitted * 2 / 3);
    let basis = (rank < dimension).then(|| worst_subspace(&draws[..fitted], &gradients, rank));
    if let Some(basis) = &basis {
        if basis.is_empty() {
            return Vec::new();
        }
        (draws, gradients) =
            (product_transposed(&draws, basis), product_transposed(&gradients, basis));
    }
    let sample = DrawMatrices { draws: &draws, gradients: &gradients };
    let count = match rank_rule {
        RankRule::All => rank,
        RankRule::Confirmed { .. } => match validate(sample, fitted) {
            Validation { confirmed: 0, .. } => return Vec::new(),
            // Within a subspace the divergence would count correlations with the rest too.
            Validation { span, divergence, .. }
                if basis.is_none() && divergence > CURVED && span < COLLINEAR =>
            {
                return Vec::new();
            }
            // With this many draws the milder directions are well determined too.
            _ if basis.is_none() && points.len() >= 5 * dimension => dimension,
            Validation { confirmed, .. } => confirmed,
        },
    };
    let Some(Eigen { values, mut vectors }) = best_covariance(sample) else { return Vec::new() };
    if let Some(basis) = &basis {
        vectors = product(&vectors, basis);
    }
    let mut directions: Vec<_> = vectors
        .into_iter()
        .zip(values)
        .map(|(vector, variance)| Eigenpair { vector, variance })
        .collect();
    let misfit = |direction: &Eigenpair| direction.variance.max(1.0 / direction.variance);
    directions.sort_by(|a, b| misfit(b).total_cmp(&misfit(a)));
    directions.truncate(count);
    directions
}

/// The centred draws and gradients, in the coordinates that result from dividing by `scale`.
fn scaled(points: &[Point], scale: &Vector) -> [Vec<Vector>; 2] {
    let inverse = Vector::from_fn(scale.dimension(), |i| 1.0 / scale.values()[i]);
    [
        centred(points.iter().map(|p| &p.position), &inverse),
        centred(points.iter().map(|p| &p.gradient), scale),
    ]
}

/// The rows less their mean, times `factor`.
fn centred<'a>(rows: impl Iterator<Item = &'a Vector>, factor: &Vector) -> Vec<Vector> {
    let mut rows: Vec<Vector> = rows.cloned().collect();
    let mut mean = Vector::zeros(factor.dimension());
    for row in &rows {
        add_scaled(&mut mean, 1.0 / rows.len() as f64, row);
    }
    for row in &mut rows {
        for ((element, &mean), &factor) in row.iter_mut().zip(&*mean).zip(&**factor) {
            *element = (*element - mean) * factor;
        }
    }
    rows
}

/// An orthonormal basis for the residuals' leading principal components, by subspace iteration.
fn worst_subspace(draws: &[Vector], gradients: &[Vector], rank: usize) -> Vec<Vector> {
    let mut residuals = draws.to_vec();
    for (residual, gradient) in residuals.iter_mut().zip(gradients) {
        add_scaled(residual, 1.0, gradient);
    }
    let mut basis =
        orthonormalise((0..rank).map(|i| residuals[i * residuals.len() / rank].clone()).collect());
    for _ in 0..2 {
        basis = orthonormalise(product(&product_transposed(&basis, &residuals), &residuals));
    }
    basis
}

/// `S = G^(-1/2) (G^(1/2) X G^(1/2))^(1/2) G^(-1/2)`, for covariances `X` of draws and `G` of gradients.
fn best_covariance(sample: DrawMatrices) -> Option<Eigen> {
    let gradients = Eigen::of(covariance(sample.gradients, RIDGE))?;
    let root = gradients.map(|value| value.max(RIDGE).sqrt());
    let inverse_root = gradients.map(|value| 1.0 / value.max(RIDGE).sqrt());
    let middle = Eigen::of(product(&product(&root, &covariance(sample.draws, RIDGE)), &root))?
        .map(|value| value.max(RIDGE * RIDGE).sqrt());
    let best = Eigen::of(product(&product(&inverse_root, &middle), &inverse_root))?;
    best.values.iter().all(|&value| value > 0.0).then_some(best)
}

/// What held-out draws say about a fitted covariance.
#[derive(Default)]
struct Validation {
    /// How many directions are too wide, or too narrow, both in the fit and in these draws.
    confirmed: usize,
    /// The range of their log variances, and of zero.
    span: f64,
    /// The Fisher divergence that the fit leaves, which is zero on a normal posterior.
    divergence: f64,
}

/// Fits the first `fitted` draws, and holds out the rest.
fn validate(sample: DrawMatrices, fitted: usize) -> Validation {
    let (fitted, held_out) = (sample.rows(0..fitted), sample.rows(fitted..sample.draws.len()));
    let mut validation = Validation::default();
    let Some(fit) = best_covariance(fitted) else { return validation };
    let count = held_out.draws.len() as f64;
    let threshold = WORTHWHILE + 1.0 / count.sqrt();
    let along = |rows| transpose(&product_transposed(rows, &fit.vectors));
    let (mut narrowest, mut widest) = (0.0_f64, 0.0_f64);
    let samples = along(held_out.draws).into_iter().zip(along(held_out.gradients));
    for ((mut draws, gradients), &variance) in samples.zip(&fit.values) {
        let claimed = libm::log(variance);
        let found =
            0.5 * libm::log(sum_of_squares(draws.values()) / sum_of_squares(gradients.values()));
        if claimed.abs() > WORTHWHILE && found * claimed.signum() > threshold {
            validation.confirmed += 1;
            (narrowest, widest) = (narrowest.min(found), widest.max(found));
        }
        add_scaled(&mut draws, variance, &gradients);
        validation.divergence += sum_of_squares(draws.values()) / (variance * count);
    }
    Validation { span: widest - narrowest, ..validation }
}

fn sum_of_squares(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| (value - mean) * (value - mean)).sum()
}
