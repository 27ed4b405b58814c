//! Measures a `Recentring` by finite differences around the mean of some draws, one latent at a time.

use super::cholesky::Pattern;
use super::map::{LARGEST, MOST_COST};
use super::{Entry, Recentring};
use crate::density::Fault;
use crate::hierarchy::{Hierarchy, Multilevel};
use crate::nuts::moments::RunningVariance;
use crate::nuts::trajectory::Point;

/// In standard deviations.
const STEP: f64 = 1e-5;

/// A share of the precision of the draws.
const RIDGE: f64 = 1e-8;

/// The narrowest prior that a map follows, as a share of the size of the numbers in its residual.
const NARROWEST: f64 = 1e-7;

/// Two latents are coupled by the likelihood if their correlation in it is above this.
const NEGLIGIBLE: f64 = 1e-6;

/// The likelihood's couplings may raise the cost of a factorisation to this, or else to three times
/// that with the priors' alone.
const AFFORDABLE: usize = 100_000;

/// The couplings are multiplied by each of these in turn, until the curvature is positive definite.
const SHRINKAGES: [f64; 8] = [1.0 - 1e-6, 1.0 - 1e-4, 0.997, 0.98, 0.9, 0.75, 0.5, 0.25];

pub struct Probe {
    found: Recentring,
    mean: Vec<f64>,
    /// By latent.
    variances: Vec<f64>,
    steps: Vec<f64>,
    /// The latent that is moved now, once the mean itself has been evaluated.
    moved: Option<usize>,
    at_mean: Vec<f64>,
    scales: Vec<f64>,
    priors: Vec<f64>,
    is_finite: bool,
    pub gradients: u64,
}

impl Probe {
    /// The draws are in the model's coordinates.
    pub fn new(hierarchy: &Hierarchy, draws: &[Point], dimension: usize) -> Probe {
        let [mut positions, mut gradients] = [dimension; 2].map(RunningVariance::new);
        for draw in draws {
            positions.add(&draw.position);
            gradients.add(&draw.gradient);
        }
        let (mean, latents) = (positions.mean().values().to_vec(), || hierarchy.latents.iter());
        let step = |&at: &usize| {
            let variance = positions.variance(at).min(gradients.variance(at).recip());
            (STEP * variance.sqrt()).max(1e-11 * mean[at].abs())
        };
        let found = Recentring {
            hierarchy: hierarchy.clone(),
            centre: latents().map(|&at| mean[at]).collect(),
            factors: Vec::new(),
            jacobian: Vec::new(),
            slope: Vec::new(),
            curvature: Vec::new(),
            greatest_precisions: Vec::new(),
            ridge: latents().map(|&at| RIDGE / positions.variance(at)).collect(),
        };
        Probe {
            is_finite: found.ridge.iter().all(|ridge| ridge.is_normal()),
            found,
            variances: latents().map(|&at| positions.variance(at)).collect(),
            steps: latents().map(step).collect(),
            mean,
            moved: None,
            at_mean: Vec::new(),
            scales: vec![0.0; hierarchy.scales()],
            priors: vec![0.0; dimension],
            gradients: 0,
        }
    }

    /// Where the next gradient is wanted.
    pub fn place(&self, position: &mut [f64]) {
        position.copy_from_slice(&self.mean);
        if let Some(latent) = self.moved {
            position[self.found.hierarchy.latents[latent]] += self.steps[latent];
        }
    }

    /// Takes in the evaluation there. Gives whether it was the last.
    pub fn feed(&mut self, point: &Point, model: &mut dyn Multilevel) -> Result<bool, Fault> {
        let (position, gradient) = (point.position.values(), point.gradient.values());
        model.scales(position, &mut self.scales)?;
        model.prior_gradient(position, &mut self.priors)?;
        self.gradients += 1;
        let Recentring { hierarchy, factors, jacobian, slope, curvature, .. } = &mut self.found;
        let slopes = hierarchy.latents.iter().map(|&at| gradient[at] - self.priors[at]);
        let residuals = &self.scales[..hierarchy.residuals()];
        self.is_finite &= point.log_density.is_finite()
            && slopes.clone().chain(residuals.iter().copied()).all(f64::is_finite);
        if let Some(j) = self.moved {
            let step = position[hierarchy.latents[j]] - self.mean[hierarchy.latents[j]];
            let moves =
                residuals.iter().zip(&self.at_mean).enumerate().filter(|(_, (a, b))| a != b);
            jacobian.extend(moves.map(|(k, (now, before))| (k, j, (now - before) / step)));
            // A dense matrix of this size would not be used, so it is not kept.
            let rows = if curvature.len() < MOST_COST / 16 { usize::MAX } else { 1 };
            let moves =
                slopes.zip(&*slope).enumerate().skip(j).take(rows).filter(|(_, (a, b))| a != *b);
            curvature.extend(moves.map(|(i, (now, before))| (i, j, (before - now) / step)));
        } else {
            (*slope, self.at_mean) = (slopes.collect(), residuals.to_vec());
            *factors = self.scales[hierarchy.first_factor()..].to_vec();
        }
        let next = self.moved.map_or(0, |latent| latent + 1);
        self.moved = Some(next);
        self.is_finite &= jacobian.len() <= MOST_COST;
        Ok(next == hierarchy.latents.len() || !self.is_finite)
    }

    /// One with the likelihood's diagonal alone, and then one with its couplings too. There are fewer if
    /// they would cost too much, and none if the model is undefined at the mean.
    pub fn finish(self) -> Vec<Recentring> {
        let mut found = self.found;
        let Some(mut all) = found.prior_couplings().filter(|_| self.is_finite) else {
            return Vec::new();
        };
        let Some(alone) = all.clone().eliminate(MOST_COST) else { return Vec::new() };
        let mut diagonal = vec![0.0; found.centre.len()];
        for &(i, _, value) in found.curvature.iter().filter(|(i, j, _)| i == j) {
            diagonal[i] = value.max(0.0);
        }
        let is_coupling = |&(i, j, value): &Entry| {
            let both = (diagonal[i] * diagonal[j]).sqrt();
            i != j && both > 0.0 && value.abs() > NEGLIGIBLE * both
        };
        let couplings = Vec::from_iter(found.curvature.drain(..).filter(is_coupling));
        let entries = diagonal.iter().enumerate().filter(|&(_, &value)| value > 0.0);
        found.curvature.extend(entries.map(|(i, &value)| (i, i, value)));
        couplings.iter().for_each(|&(i, j, _)| all.add(i, j));
        let pattern = all.eliminate((3 * alone.cost).clamp(AFFORDABLE, MOST_COST));
        let pattern = pattern.filter(|_| !couplings.is_empty());
        let coupled =
            pattern.and_then(|pattern| shrinkage(&pattern, &diagonal, &couplings)).map(|by| {
                let mut coupled = found.clone();
                coupled.curvature.extend(couplings.iter().map(|&(i, j, value)| (i, j, by * value)));
                coupled
            });
        let mut all = Vec::from_iter([found].into_iter().chain(coupled));
        all.iter_mut().for_each(|one| one.allow_for_rounding(&self.variances, &self.at_mean));
        all
    }
}

impl Recentring {
    /// A latent is computed as its centre plus an offset, which loses what is far smaller than the centre.
    /// So an effect that may be shrunk to 0 is centred there, and any other prior gets a limit.
    fn allow_for_rounding(&mut self, variances: &[f64], residuals: &[f64]) {
        let mut is_plain = vec![None; variances.len()];
        for &(_, latent, value) in &self.jacobian {
            *is_plain[latent].get_or_insert(true) &= (value.abs() - 1.0).abs() < 1e-4;
        }
        let is_near_zero = |i: usize| self.centre[i] * self.centre[i] < 4.0 * variances[i];
        let shift = |i: usize| {
            if is_plain[i] == Some(true) && is_near_zero(i) { self.centre[i] } else { 0.0 }
        };
        let shifts = Vec::from_iter((0..variances.len()).map(shift));
        for &(i, j, value) in &self.curvature {
            self.slope[i] += value * shifts[j];
            self.slope[j] += if i == j { 0.0 } else { value * shifts[i] };
        }
        let (mut squares, mut is_exact) = (vec![0.0; residuals.len()], vec![None; residuals.len()]);
        for &(row, i, value) in &self.jacobian {
            squares[row] += value * value * (self.centre[i] * self.centre[i] + variances[i]);
            is_exact[row] = Some(is_exact[row].is_none() && residuals[row] == shifts[i]);
        }
        let limit = |(squares, is_exact): (f64, Option<bool>)| match is_exact {
            Some(false) => (NARROWEST * NARROWEST * squares).recip().min(LARGEST),
            _ => LARGEST,
        };
        self.greatest_precisions = squares.into_iter().zip(is_exact).map(limit).collect();
        self.centre.iter_mut().zip(shifts).for_each(|(centre, shift)| *centre -= shift);
    }
}

fn shrinkage(pattern: &Pattern, diagonal: &[f64], couplings: &[Entry]) -> Option<f64> {
    let (columns, mut work) = (&pattern.columns, diagonal.to_vec());
    SHRINKAGES.into_iter().find(|shrinkage| {
        let mut matrix = vec![0.0; pattern.slots()];
        for (&column, &value) in columns.iter().zip(diagonal) {
            matrix[pattern.diagonal(column)] = if value > 0.0 { value } else { 1.0 };
        }
        for &(i, j, value) in couplings {
            matrix[pattern.slot(columns[i], columns[j])] = shrinkage * value;
        }
        pattern.factorise(&mut matrix, &mut work)
    })
}
