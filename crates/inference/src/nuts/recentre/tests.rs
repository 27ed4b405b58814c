use forge_runtime::random::Stream;

use super::*;
use crate::density::Fault;
use crate::hierarchy::{Multilevel, PriorShape};
use crate::nuts::trajectory::Point;
use crate::nuts::vector::Vector;

/// The first two coordinates set the scales, and the rest are latent.
const DIMENSION: usize = 26;

/// Each scale is a number times the exponential of a line in those two.
struct Toy(Vec<[f64; 3]>);

impl Multilevel for Toy {
    fn scales(&mut self, x: &[f64], scales: &mut [f64]) -> Result<(), Fault> {
        for (scale, [size, a, b]) in scales.iter_mut().zip(&self.0) {
            *scale = size * (a * x[0] + b * x[1]).exp();
        }
        Ok(())
    }

    fn pull_back(&mut self, x: &[f64], weights: &[f64], gradient: &mut [f64]) -> Result<(), Fault> {
        gradient.fill(0.0);
        for (weight, [size, a, b]) in weights.iter().zip(&self.0) {
            let term = weight * size * (a * x[0] + b * x[1]).exp();
            (gradient[0], gradient[1]) = (gradient[0] + a * term, gradient[1] + b * term);
        }
        Ok(())
    }
}

/// A random walk and two correlated pairs, under a likelihood that couples half of the latents.
fn problem(random: &mut Stream) -> (Toy, TransportMap) {
    let priors = vec![PriorShape { events: 19, size: 1 }, PriorShape { events: 2, size: 2 }];
    let hierarchy = Hierarchy { latents: (2..DIMENSION).rev().collect(), factors: 5, priors };
    let mut scale = |size: f64| [size, 0.3 * random.normal(), 0.3 * random.normal()];
    let mut scales = Vec::from_iter((0..23).map(|k| scale(f64::from(k).sin())));
    scales.extend([1.5; 19].map(&mut scale));
    for _ in 0..2 {
        let (first, shared, second) = (scale(2.0), scale(0.4), scale(1.0));
        scales.extend([first, shared, shared, second]);
    }
    scales.extend([0.8; 6].map(&mut scale));
    let walk = (0..19).flat_map(|k| [(k, k, -0.9), (k, k + 1, 1.0)]);
    let couplings = (12..24).flat_map(|i| (12..i).map(move |j| (i, j, 0.2)));
    let recentring = Recentring {
        hierarchy,
        centre: (0..24).map(|_| random.normal()).collect(),
        factors: vec![0.7; 6],
        jacobian: walk.chain((19..23).map(|k| (k, k + 1, 1.0))).collect(),
        slope: (0..24).map(|_| random.normal()).collect(),
        curvature: (0..24).map(|i| (i, i, 0.5)).chain(couplings).chain([(13, 2, 0.1)]).collect(),
        ridge: vec![1e-3; 24],
        greatest_precisions: (0..23).map(|k| if k < 3 { 0.2 } else { 1e9 }).collect(),
    };
    assert!(recentring.fits(DIMENSION));
    (Toy(scales), TransportMap::new(&recentring, DIMENSION))
}

fn original(position: &[f64]) -> Point {
    let gradient = Vector::from_fn(DIMENSION, |i| position[i].cos());
    Point {
        position: position.to_vec().into(),
        gradient,
        log_density: position.iter().map(|x| x.sin()).sum(),
    }
}

fn assert_near(a: f64, b: f64, tolerance: f64) {
    assert!((a - b).abs() < tolerance * (1.0 + b.abs()), "{a} is not {b}");
}

#[test]
fn the_gradient_and_the_jacobian_match_finite_differences() {
    let mut random = Stream::new(1, 0, 0, 0);
    let (mut model, mut map) = problem(&mut random);
    let y = Vec::from_iter((0..DIMENSION).map(|_| random.normal()));
    let mut at = |i: usize, step: f64| {
        let (mut moved, mut x) = (y.clone(), vec![0.0; DIMENSION]);
        moved[i] += step;
        let log_jacobian = map.forward(&moved, &mut x, &mut model).unwrap();
        let mut point = original(&x);
        map.pull_back(point.gradient.values_mut(), &mut model).unwrap();
        (point, log_jacobian)
    };
    let ((here, log_jacobian), mut columns) = (at(0, 0.0), Vec::new());
    for i in 0..DIMENSION {
        let [(ahead, more), (behind, less)] = [1e-6, -1e-6].map(|step| at(i, step));
        let slope = (ahead.log_density + more - behind.log_density - less) / 2e-6;
        assert_near(here.gradient.values()[i], slope, 1e-7);
        let pairs = ahead.position.values().iter().zip(behind.position.values());
        columns.push(Vector::from(Vec::from_iter(pairs.map(|(a, b)| (a - b) / 2e-6))));
    }
    let gram = crate::nuts::matrix::product_transposed(&columns, &columns);
    let squares = crate::nuts::matrix::Eigen::of(gram).unwrap().values;
    assert_near(log_jacobian, squares.iter().map(|square| square.ln() / 2.0).sum(), 1e-7);
}

#[test]
fn restoring_undoes_recentring() {
    let mut random = Stream::new(2, 0, 0, 0);
    let (mut model, mut map) = problem(&mut random);
    let given = original(&Vec::from_iter((0..DIMENSION).map(|_| random.normal())));
    let mut point = given.clone();
    map.recentre(&mut point, &mut model).unwrap();
    assert_ne!(point.position, given.position);
    map.restore(&mut point, &mut model).unwrap();
    let numbers =
        |of: &Point| [of.position.values(), of.gradient.values(), &[of.log_density]].concat();
    numbers(&point).into_iter().zip(numbers(&given)).for_each(|(a, b)| assert_near(a, b, 1e-12));
}
