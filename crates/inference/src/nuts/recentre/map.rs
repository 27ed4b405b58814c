//! Applies a `Recentring`, and carries gradients through it.
//!
//! With `d = w - centre`, residuals `r + J d`, precisions `Ω`, and the factors `ρ` and noise `λ` as
//! multiples of those at the centre, the log density is roughly
//!
//! ```text
//! -(r + J d)ᵀ Ω (r + J d) / 2  +  λ (slopeᵀ e - eᵀ H e / 2),    e = ρ w - centre.
//! ```
//!
//! So `P = Jᵀ Ω J + λ ρ H ρ`, and its gradient at the centre is `h = -Jᵀ Ω r + λ ρ q`, where
//! `q = slope - H (ρ - 1) centre`. Then `d = L⁻ᵀ (L⁻¹ h + y)`.

use super::cholesky::{Couplings, Pattern};
use super::{Entry, Recentring};
use crate::density::Fault;
use crate::hierarchy::{Hierarchy, Multilevel, PriorShape};
use crate::nuts::trajectory::Point;
use crate::nuts::vector::simd;

/// No map takes more multiplications than this to factorise, or to add up its priors.
pub const MOST_COST: usize = 1 << 22;

/// A scale beyond this, or NaN, is replaced, so that the map exists wherever the density does.
pub const LARGEST: f64 = 1e100;

/// Every vector of latents is in the order of the pattern's columns.
pub struct TransportMap {
    hierarchy: Hierarchy,
    pattern: Pattern,
    coordinates: Vec<usize>,
    centre: Vec<f64>,
    slope: Vec<f64>,
    ridge: Vec<f64>,
    /// By place among the scales.
    limits: Vec<f64>,
    /// The reciprocals of the factors and of the noise at the centre.
    units: Vec<f64>,
    jacobian: Vec<Entry>,
    /// Each with its slot.
    curvature: Vec<(Entry, usize)>,
    /// A slot, a precision's place among the scales, and its multiple in that slot.
    prior_terms: Vec<Entry>,
    at: Evaluation,
}

/// What the latest position gave.
struct Evaluation {
    /// It has the centre in place of the latents.
    position: Vec<f64>,
    scales: Vec<f64>,
    rho: Vec<f64>,
    lambda: f64,
    q: Vec<f64>,
    factor: Vec<f64>,
    /// `L⁻¹ h`
    mean: Vec<f64>,
    d: Vec<f64>,
    by_residual: Vec<f64>,
    by_latent: [Vec<f64>; 4],
    by_slot: Vec<f64>,
    by_scale: Vec<f64>,
    by_coordinate: Vec<f64>,
}

/// Calls `visit` with the two residuals of each precision, and its place among the scales.
#[inline(always)]
fn for_each_precision(hierarchy: &Hierarchy, mut visit: impl FnMut(usize, usize, usize)) {
    let (mut first, mut place) = (0, hierarchy.residuals());
    for &PriorShape { events, size } in &hierarchy.priors {
        if size == 1 {
            (0..events).for_each(|k| visit(first + k, first + k, place + k));
            (first, place) = (first + events, place + events);
            continue;
        }
        for _ in 0..events {
            for k in 0..size {
                (0..size).for_each(|l| visit(first + k, first + l, place + k * size + l));
            }
            (first, place) = (first + size, place + size * size);
        }
    }
}

impl Recentring {
    /// Visits each term of `Jᵀ Ω J`: its two latents, its precision and its multiple. Gives false at
    /// once if they are too many.
    fn for_each_prior_term(&self, mut visit: impl FnMut(usize, usize, usize, f64)) -> bool {
        let (mut rows, mut count) = (vec![Vec::new(); self.hierarchy.residuals()], 0);
        self.jacobian.iter().for_each(|&(row, latent, value)| rows[row].push((latent, value)));
        for_each_precision(&self.hierarchy, |k, l, _| count += rows[k].len() * rows[l].len());
        if count <= MOST_COST {
            for_each_precision(&self.hierarchy, |k, l, place| {
                for &(i, a) in &rows[k] {
                    rows[l]
                        .iter()
                        .filter(|&&(j, _)| j <= i)
                        .for_each(|&(j, b)| visit(i, j, place, a * b));
                }
            });
        }
        count <= MOST_COST
    }

    pub(super) fn prior_couplings(&self) -> Option<Couplings> {
        let mut couplings = Couplings::none(self.centre.len());
        self.for_each_prior_term(|i, j, _, _| couplings.add(i, j)).then_some(couplings)
    }

    pub(super) fn pattern(&self) -> Option<Pattern> {
        let mut couplings = self.prior_couplings()?;
        self.curvature.iter().for_each(|&(i, j, _)| couplings.add(i, j));
        couplings.eliminate(MOST_COST)
    }
}

impl TransportMap {
    /// The recentring fits a model of this dimension.
    pub fn new(of: &Recentring, dimension: usize) -> TransportMap {
        let pattern = of.pattern().expect("it fits");
        let (hierarchy, columns) = (of.hierarchy.clone(), &pattern.columns);
        let ordered = |all: &[f64]| Vec::from_iter(pattern.unknowns.iter().map(|&at| all[at]));
        let mut prior_terms = Vec::new();
        of.for_each_prior_term(|i, j, place, multiple| {
            prior_terms.push((pattern.slot(columns[i], columns[j]), place, multiple));
        });
        let curvature = of.curvature.iter().map(|&(i, j, value)| {
            ((columns[i], columns[j], value), pattern.slot(columns[i], columns[j]))
        });
        let mut limits = vec![LARGEST; hierarchy.first_factor()];
        let (mut first, mut place) = (0, hierarchy.residuals());
        for &PriorShape { events, size } in &hierarchy.priors {
            if size == 1 {
                limits[place..][..events]
                    .copy_from_slice(&of.greatest_precisions[first..][..events]);
            }
            (first, place) = (first + events * size, place + events * size * size);
        }
        let (zeros, latents) = (|length| vec![0.0; length], columns.len());
        let at = Evaluation {
            position: zeros(dimension),
            scales: zeros(hierarchy.scales()),
            rho: vec![1.0; latents],
            lambda: 1.0,
            q: zeros(latents),
            factor: zeros(pattern.slots()),
            mean: zeros(latents),
            d: zeros(latents),
            by_residual: zeros(hierarchy.residuals()),
            by_latent: [latents; 4].map(zeros),
            by_slot: zeros(pattern.slots()),
            by_scale: zeros(hierarchy.scales()),
            by_coordinate: zeros(dimension),
        };
        TransportMap {
            coordinates: pattern.unknowns.iter().map(|&at| hierarchy.latents[at]).collect(),
            centre: ordered(&of.centre),
            slope: ordered(&of.slope),
            ridge: ordered(&of.ridge),
            units: of.factors.iter().map(|factor| factor.recip()).collect(),
            jacobian: of
                .jacobian
                .iter()
                .map(|&(row, at, value)| (row, columns[at], value))
                .collect(),
            curvature: curvature.collect(),
            prior_terms,
            limits,
            hierarchy,
            pattern,
            at,
        }
    }

    /// A rough time for `forward` and `pull_back`, from counts alone.
    pub fn nanoseconds(&self) -> f64 {
        (self.pattern.cost
            + 8 * (self.pattern.slots() + self.prior_terms.len() + self.centre.len()))
            as f64
    }

    /// Sets `original` to the model's coordinates for the sampler's, and gives the log Jacobian.
    pub fn forward(
        &mut self,
        position: &[f64],
        original: &mut [f64],
        model: &mut dyn Multilevel,
    ) -> Result<f64, Fault> {
        let log_jacobian = self.condition_on(position, model)?;
        let Evaluation { d, mean, factor, .. } = &mut self.at;
        for ((d, mean), &at) in d.iter_mut().zip(&*mean).zip(&self.coordinates) {
            *d = mean + position[at];
        }
        self.pattern.solve_transposed(factor, d);
        original.copy_from_slice(position);
        for ((d, centre), &at) in d.iter().zip(&self.centre).zip(&self.coordinates) {
            original[at] = centre + d;
        }
        Ok(log_jacobian)
    }

    /// Turns the model's gradient at the latest position into the sampler's, with the Jacobian's share.
    pub fn pull_back(
        &mut self,
        gradient: &mut [f64],
        model: &mut dyn Multilevel,
    ) -> Result<(), Fault> {
        let Evaluation { by_latent: [a, ..], factor, .. } = &mut self.at;
        a.iter_mut().zip(&self.coordinates).for_each(|(a, &at)| *a = gradient[at]);
        self.pattern.solve(factor, a);
        self.through_scales(model)?;
        let Evaluation { by_latent: [a, ..], by_coordinate, .. } = &self.at;
        gradient.iter_mut().zip(by_coordinate).for_each(|(total, term)| *total += term);
        a.iter().zip(&self.coordinates).for_each(|(a, &at)| gradient[at] = *a);
        Ok(())
    }

    /// Turns a point of the model into one of the sampler.
    pub fn recentre(&mut self, point: &mut Point, model: &mut dyn Multilevel) -> Result<(), Fault> {
        let position = point.position.values_mut();
        point.log_density += self.condition_on(position, model)?;
        let Evaluation { d, mean, factor, by_latent: [y, ..], .. } = &mut self.at;
        for ((d, centre), &at) in d.iter_mut().zip(&self.centre).zip(&self.coordinates) {
            *d = position[at] - centre;
        }
        y.copy_from_slice(d);
        self.pattern.multiply_transposed(factor, y);
        for ((y, mean), &at) in y.iter().zip(&*mean).zip(&self.coordinates) {
            position[at] = y - mean;
        }
        self.pull_back(point.gradient.values_mut(), model)
    }

    /// Undoes `recentre`.
    pub fn restore(&mut self, point: &mut Point, model: &mut dyn Multilevel) -> Result<(), Fault> {
        let (position, gradient) = (point.position.clone(), point.gradient.values_mut());
        point.log_density -= self.forward(position.values(), point.position.values_mut(), model)?;
        let [a, ..] = &mut self.at.by_latent;
        a.iter_mut().zip(&self.coordinates).for_each(|(a, &at)| *a = gradient[at]);
        self.through_scales(model)?;
        let Evaluation { by_latent: [a, ..], by_coordinate, factor, .. } = &mut self.at;
        gradient.iter_mut().zip(&*by_coordinate).for_each(|(total, term)| *total -= term);
        self.pattern.multiply(factor, a);
        a.iter().zip(&self.coordinates).for_each(|(a, &at)| gradient[at] = *a);
        Ok(())
    }

    /// Finds the latents' mean and precision, given the other coordinates. Gives the log Jacobian.
    fn condition_on(&mut self, given: &[f64], model: &mut dyn Multilevel) -> Result<f64, Fault> {
        let Evaluation {
            position,
            scales,
            rho,
            lambda,
            q,
            factor,
            mean: h,
            by_residual,
            by_latent,
            ..
        } = &mut self.at;
        let [shift, work, ..] = by_latent;
        position.copy_from_slice(given);
        self.coordinates.iter().zip(&self.centre).for_each(|(&at, &centre)| position[at] = centre);
        model.scales(position, scales)?;
        let (of_priors, factors) = scales.split_at_mut(self.hierarchy.first_factor());
        for (scale, limit) in of_priors.iter_mut().zip(&self.limits) {
            *scale = if scale.is_nan() { 0.0 } else { scale.min(*limit).max(-LARGEST) };
        }
        let mut ratios =
            factors.iter().zip(&self.units).map(|(factor, unit)| moderate_or(factor * unit, 1.0));
        *lambda = ratios.next_back().expect("the noise is last");
        ratios.zip(&self.pattern.columns).for_each(|(ratio, &column)| rho[column] = ratio);

        q.copy_from_slice(&self.slope);
        if self.hierarchy.factors > 0 {
            for ((shift, rho), centre) in shift.iter_mut().zip(&*rho).zip(&self.centre) {
                *shift = (1.0 - rho) * centre;
            }
            add_product(q, &self.curvature, shift);
        }
        by_residual.fill(0.0);
        for_each_precision(&self.hierarchy, |k, l, place| {
            by_residual[k] += scales[place] * scales[l]
        });
        h.iter_mut().zip(&*rho).zip(&*q).for_each(|((h, rho), q)| *h = *lambda * rho * q);
        self.jacobian.iter().for_each(|&(k, i, value)| h[i] -= value * by_residual[k]);

        factor.fill(0.0);
        self.ridge
            .iter()
            .enumerate()
            .for_each(|(i, &ridge)| factor[self.pattern.diagonal(i)] = ridge);
        for &((i, j, value), slot) in &self.curvature {
            factor[slot] += *lambda * rho[i] * rho[j] * value;
        }
        self.prior_terms
            .iter()
            .for_each(|&(slot, place, multiple)| factor[slot] += multiple * scales[place]);
        self.pattern.factorise(factor, work);
        self.pattern.solve(factor, h);
        Ok(self.pattern.log_determinant(factor))
    }

    /// Given the gradient in `y`, finds what the other coordinates gain by moving the latents and the
    /// Jacobian.
    fn through_scales(&mut self, model: &mut dyn Multilevel) -> Result<(), Fault> {
        let Evaluation {
            ref position,
            ref scales,
            ref rho,
            lambda,
            ref q,
            ref factor,
            ref mean,
            ref d,
            ..
        } = self.at;
        let ([a, c, by_rho, work], by_slot) = (&mut self.at.by_latent, &mut self.at.by_slot);
        let (u, by_scale) = (&mut self.at.by_residual, &mut self.at.by_scale);
        c.copy_from_slice(a);
        self.pattern.solve_transposed(factor, c);
        simd!(self.pattern.pull_back(factor, |i, j| -d[i] * a[j] - c[i] * mean[j], by_slot, work));

        by_scale.fill(0.0);
        self.prior_terms
            .iter()
            .for_each(|&(slot, place, multiple)| by_scale[place] += multiple * by_slot[slot]);
        u.fill(0.0);
        self.jacobian.iter().for_each(|&(k, i, value)| u[k] += value * c[i]);
        for_each_precision(&self.hierarchy, |k, l, place| {
            by_scale[place] -= u[k] * scales[l];
            by_scale[l] -= u[k] * scales[place];
        });

        for ((own, scale), limit) in by_scale.iter_mut().zip(scales).zip(&self.limits) {
            *own = if scale < limit { *own } else { 0.0 };
        }

        // Until the end, `by_rho` leaves out a factor of `λ`.
        let mut by_lambda = 0.0;
        for i in 0..c.len() {
            (by_rho[i], work[i]) = (c[i] * q[i], 0.0);
            c[i] *= rho[i];
            by_lambda += c[i] * q[i];
        }
        for &((i, j, value), slot) in &self.curvature {
            by_lambda += by_slot[slot] * value * rho[i] * rho[j];
        }
        let by_factor = &mut by_scale[self.hierarchy.first_factor()..];
        let (by_noise, by_factor) = by_factor.split_last_mut().expect("the noise is last");
        *by_noise = moderate_or(by_lambda * self.units[by_factor.len()], 0.0);
        if !by_factor.is_empty() {
            for &((i, j, value), slot) in &self.curvature {
                by_rho[i] += by_slot[slot] * value * rho[j];
                by_rho[j] += by_slot[slot] * value * rho[i];
            }
            add_product(work, &self.curvature, c);
            for ((own, unit), &i) in
                by_factor.iter_mut().zip(&self.units).zip(&self.pattern.columns)
            {
                *own = moderate_or(lambda * (by_rho[i] - self.centre[i] * work[i]) * unit, 0.0);
            }
        }
        model.pull_back(position, by_scale, &mut self.at.by_coordinate)
    }
}

fn moderate_or(value: f64, otherwise: f64) -> f64 {
    if value.abs() < LARGEST { value } else { otherwise }
}

/// `total += H x`, for the lower triangle of a symmetric `H`.
fn add_product(total: &mut [f64], lower: &[(Entry, usize)], x: &[f64]) {
    for &((i, j, value), _) in lower {
        total[i] += value * x[j];
        if i != j {
            total[j] += value * x[i];
        }
    }
}
