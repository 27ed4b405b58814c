//! Running means and variances, by Welford's update.

use serde::{Deserialize, Serialize};

use crate::nuts::vector::Vector;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningVariance {
    count: f64,
    mean: Vector,
    sum_of_squares: Vector,
}

impl RunningVariance {
    pub fn new(dimension: usize) -> RunningVariance {
        let zeros = Vector::zeros(dimension);
        RunningVariance { count: 0.0, mean: zeros.clone(), sum_of_squares: zeros }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        [self.mean.dimension(), self.sum_of_squares.dimension()] == [dimension; 2]
    }

    pub fn add(&mut self, sample: &Vector) {
        self.count += 1.0;
        let share = 1.0 / self.count;
        for ((mean, sum_of_squares), &sample) in
            self.mean.iter_mut().zip(&mut *self.sum_of_squares).zip(&**sample)
        {
            let deviation = sample - *mean;
            *mean += deviation * share;
            *sum_of_squares += deviation * (sample - *mean);
        }
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    pub fn mean(&self) -> &Vector {
        &self.mean
    }

    pub fn variance(&self, coordinate: usize) -> f64 {
        self.sum_of_squares.values()[coordinate] / (self.count - 1.0)
    }
}
