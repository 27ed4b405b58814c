//! The normal approximation at the end of a climb, from a Hessian by finite differences.

use super::{Objective, Searched};
use crate::nuts::matrix::Eigen;
use crate::nuts::trajectory::Point;
use crate::nuts::vector::{Vector, add_scaled, dot};

/// In rough standard deviations.
const STEP: f64 = 1e-5;

/// Eigenvalues of the Hessian, scaled to a unit diagonal. Below the first it may be singular, and below
/// the second finite differences cannot tell it from singular.
const NEARLY_FLAT: f64 = 1e-4;
const FLAT: f64 = 1e-7;

pub struct Laplace {
    pub position: Vector,
    pub log_density: f64,
    /// Up to a constant that all modes share.
    pub log_mass: f64,
    pub deviations: Vec<f64>,
    /// Their products with an offset from the mode are standard normal.
    whitening: Vec<Vector>,
    /// The inverse of that.
    axes: Vec<Vector>,
}

#[derive(Default)]
pub struct Curvature {
    /// If the point is a mode.
    pub laplace: Option<Laplace>,
    /// The coordinates that move along the flattest direction, if that is nearly flat.
    pub ridge: Vec<usize>,
}

pub fn examine(
    point: &Point,
    variances: &Vector,
    objective: &mut Objective,
) -> Searched<Curvature> {
    let count = variances.dimension();
    let mut hessian = Vec::new();
    for j in 0..count {
        let (mut position, from) = (point.position.clone(), point.position.values()[j]);
        position.values_mut()[j] += (STEP * variances.values()[j].sqrt()).max(1e-10 * from.abs());
        let step = position.values()[j] - from;
        let Point { gradient, log_density, .. } = objective.at(position)?;
        if !log_density.is_finite() {
            return Ok(Curvature::default());
        }
        let fall = |i: usize| (point.gradient.values()[i] - gradient.values()[i]) / step;
        hessian.push(Vec::from_iter((0..count).map(fall)));
    }
    let units = Vec::from_iter((0..count).map(|i| hessian[i][i].sqrt().recip()));
    let entry = |i: usize, j: usize| 0.5 * (hessian[i][j] + hessian[j][i]) * units[i] * units[j];
    let scaled = (0..count).map(|i| Vector::from_fn(count, |j| entry(i, j)));
    let Some(Eigen { values, vectors }) = Eigen::of(scaled.collect()) else {
        return Ok(Curvature::default());
    };
    let (&least, flattest) = values
        .iter()
        .zip(&vectors)
        .min_by(|a, b| a.0.total_cmp(b.0))
        .expect("there is a coordinate");
    let largest = flattest.values().iter().fold(0.0, |most, x| x.abs().max(most));
    let moves =
        |&i: &usize| least.abs() < NEARLY_FLAT && flattest.values()[i].abs() > 0.1 * largest;
    let ridge = (0..count).filter(moves).collect();

    let (mut deviations, mut whitening, mut remaining) = (vec![0.0; count], Vec::new(), 0.0);
    let mut axes = Vec::new();
    for (value, vector) in values.iter().zip(&vectors) {
        let axis = axes.push_mut(Vector::zeros(count));
        let (mut row, mut slope) = (Vector::zeros(count), 0.0);
        for (at, (unit, along)) in units.iter().zip(vector.values()).enumerate() {
            row.values_mut()[at] = value.sqrt() * along / unit;
            axis.values_mut()[at] = along * unit / value.sqrt();
            deviations[at] += (along * unit) * (along * unit) / value;
            slope += along * unit * point.gradient.values()[at];
        }
        remaining += 0.5 * slope * slope / value;
        whitening.push(row);
    }
    deviations.iter_mut().for_each(|variance| *variance = variance.sqrt());
    let volume = units.iter().zip(&values).map(|(unit, value)| libm::log(unit / value.sqrt()));
    let laplace = (least > FLAT && remaining < 0.1).then(|| Laplace {
        position: point.position.clone(),
        log_density: point.log_density,
        log_mass: point.log_density + volume.sum::<f64>(),
        deviations,
        whitening,
        axes,
    });
    Ok(Curvature { laplace, ridge })
}

impl Laplace {
    pub fn draw(&self, mut normal: impl FnMut() -> f64) -> Vector {
        let mut position = self.position.clone();
        self.axes.iter().for_each(|axis| add_scaled(&mut position, normal(), axis));
        position
    }

    /// Whether a point is so near, and so like the approximation, that a climb from it ends here.
    pub fn attracts(&self, point: &Point) -> bool {
        let drop = self.log_density - point.log_density;
        if drop > 2.0 + self.whitening.len() as f64 / 2.0 {
            return false;
        }
        let from = self.position.values();
        let offset = Vector::from_fn(from.len(), |i| point.position.values()[i] - from[i]);
        let parts = self.whitening.iter().map(|row| dot(row, &offset));
        let expected = 0.5 * parts.map(|part| part * part).sum::<f64>();
        (drop - expected).abs() < 0.5 + 0.3 * drop
    }
}
