//! Running means and variances, by Welford's update.

use serde::{Deserialize, Serialize};

use crate::nuts::vector::Vector;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    count: f64,
    mean: Vector,
    squares: Vector,
}

impl Moments {
    pub fn new(dimension: usize) -> Moments {
        Moments { count: 0.0, mean: Vector::zeros(dimension), squares: Vector::zeros(dimension) }
    }

    pub fn fits(&self, dimension: usize) -> bool {
        [self.mean.dimension(), self.squares.dimension()] == [dimension; 2]
    }

    pub fn add(&mut self, sample: &Vector) {
        self.count += 1.0;
        let share = 1.0 / self.count;
        for ((mean, squares), &sample) in
            self.mean.iter_mut().zip(&mut *self.squares).zip(&**sample)
        {
            let deviation = sample - *mean;
            *mean += deviation * share;
            *squares += deviation * (sample - *mean);
        }
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    pub fn variance(&self, coordinate: usize) -> f64 {
        self.squares.values()[coordinate] / (self.count - 1.0)
    }
}
