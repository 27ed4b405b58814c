//! R-hat and effective size for scalars whose draws are not kept, by the method of batch means.
//!
//! A chain keeps sums over batches of draws, and doubles the batch size whenever it runs out of
//! room. While a batch is a single draw, the figures are exactly those of kept draws.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::autocorrelation::effective_size;
use super::estimates::MIN_DRAWS;
use super::{Estimates, Estimator, mean, variance};

/// A chain has room for this many batches, or for `FEWEST_BATCHES` of each scalar if that is more.
const CAPACITY: usize = 1 << 17;
const FEWEST_BATCHES: usize = 8;
/// With fewer batches than this in a chain, each is long enough to count as independent.
const CORRELATED_BATCHES: usize = 16;

/// One chain's batches and moments, for each of some scalars.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BatchMeans {
    count: u64,
    /// A row for each batch. The last may have fewer draws.
    batches: Vec<BatchSums>,
    moments: Vec<CentralMoments>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct BatchSums {
    sum: f64,
    /// The sum of squared distances from the batch's own mean.
    m2: f64,
}

/// A scalar's mean over a chain, and the sums of the 2nd, 3rd and 4th powers of distances from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct CentralMoments {
    mean: f64,
    m2: f64,
    m3: f64,
    m4: f64,
}

impl CentralMoments {
    /// Takes in the `n`th value, by Welford's update and Pébay's extension to higher moments.
    fn push(&mut self, value: f64, n: f64) {
        let step = (value - self.mean) / n;
        let gain = step * step * n * (n - 1.0);
        self.mean += step;
        self.m4 +=
            step * step * (gain * (n * n - 3.0 * n + 3.0) + 6.0 * self.m2) - 4.0 * step * self.m3;
        self.m3 += step * (gain * (n - 2.0) - 3.0 * self.m2);
        self.m2 += gain;
    }

    /// The sum of squares, about their mean, of `n` squared distances from `centre`.
    fn scatter_of_squares(&self, centre: f64, n: f64) -> f64 {
        let offset = self.mean - centre;
        self.m4 - self.m2 * self.m2 / n + 4.0 * offset * (self.m3 + offset * self.m2)
    }
}

impl BatchMeans {
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether it could have come from so many scalars.
    pub fn fits(&self, scalars: usize) -> bool {
        self.count < 1 << 62
            && self.moments.len() == if self.count == 0 { 0 } else { scalars }
            && self.batches.len() == self.count.div_ceil(self.size()) as usize * scalars
    }

    /// The draws in a batch.
    fn size(&self) -> u64 {
        let most = 1 << (CAPACITY / self.moments.len().max(1)).max(FEWEST_BATCHES).ilog2();
        self.count.div_ceil(most).next_power_of_two()
    }

    /// Counts one draw of each scalar.
    pub fn push(&mut self, values: impl Iterator<Item = f64> + Clone) {
        if self.count == 0 {
            self.moments = values.clone().map(|_| CentralMoments::default()).collect();
        }
        let (width, earlier_size) = (self.moments.len(), self.size());
        if width == 0 {
            return;
        }
        self.count += 1;
        if self.size() > earlier_size {
            for at in 0..self.batches.len() / 2 {
                let first = at + at / width * width;
                let (a, b) = (self.batches[first], self.batches[first + width]);
                let between = (a.sum - b.sum).powi(2) / (2 * earlier_size) as f64;
                self.batches[at] = BatchSums { sum: a.sum + b.sum, m2: a.m2 + b.m2 + between };
            }
            self.batches.truncate(self.batches.len() / 2);
        }
        let last = (self.count.div_ceil(self.size()) as usize - 1) * width;
        let earlier = ((self.count - 1) % self.size()) as f64;
        self.batches.resize(last + width, BatchSums::default());
        let places = self.batches[last..].iter_mut().zip(&mut self.moments);
        for ((batch, moments), value) in places.zip(values) {
            if earlier > 0.0 {
                batch.m2 += (value - batch.sum / earlier).powi(2) * earlier / (earlier + 1.0);
            }
            batch.sum += value;
            moments.push(value, self.count as f64);
        }
    }

    /// Whether no scalar has ever changed.
    pub fn is_still(&self) -> bool {
        self.moments.iter().all(|moments| moments.m2 == 0.0)
    }

    /// The mean of a scalar over some of the draws, which are whole batches or reach the end.
    fn mean(&self, scalar: usize, draws: Range<u64>) -> f64 {
        self.average(scalar, draws, |batch, _| batch.sum)
    }

    /// And the mean of its squared distance from `centre`.
    fn mean_square(&self, scalar: usize, draws: Range<u64>, centre: f64) -> f64 {
        self.average(scalar, draws, |batch, n| batch.m2 + n * (batch.sum / n - centre).powi(2))
    }

    /// `total` takes a batch and the number of its draws.
    fn average(
        &self,
        scalar: usize,
        draws: Range<u64>,
        total: impl Fn(BatchSums, f64) -> f64,
    ) -> f64 {
        let size = self.size();
        let totals = (draws.start / size..draws.end.div_ceil(size)).map(|at| {
            let batch = self.batches[at as usize * self.moments.len() + scalar];
            total(batch, size.min(self.count - at * size) as f64)
        });
        totals.sum::<f64>() / (draws.end - draws.start) as f64
    }
}

/// The two variances of a split R-hat.
struct Variances {
    within: f64,
    pooled: f64,
}

impl Variances {
    fn r_hat(&self) -> f64 {
        (self.pooled / self.within).sqrt()
    }
}

/// Summarises one scalar after another, from equally many draws of each chain.
pub struct BatchEstimator<'a> {
    chains: &'a [&'a BatchMeans],
    size: u64,
    length: u64,
    /// Where each batch is one draw.
    exact: Option<Estimator>,
    means: Vec<f64>,
}

impl<'a> BatchEstimator<'a> {
    /// `None` if some chain has too few draws.
    pub fn new(chains: &'a [&'a BatchMeans]) -> Option<Self> {
        let size = chains.iter().map(|chain| chain.size()).max()?;
        let shortest = chains.iter().map(|chain| chain.count).min()?;
        let are_level = chains.iter().all(|chain| chain.count == shortest);
        let length = if are_level { shortest } else { shortest / size * size };
        let exact = (size == 1).then(|| Estimator::new(chains.len(), length as usize));
        let is_enough = length >= (MIN_DRAWS as u64).max(2 * size);
        is_enough.then_some(BatchEstimator { chains, size, length, exact, means: Vec::new() })
    }

    pub fn estimate(&mut self, scalar: usize) -> Estimates {
        let (size, whole) = (self.size, self.length / self.size);
        self.means.clear();
        for chain in self.chains {
            let batch = |at| chain.mean(scalar, at * size..(at + 1) * size);
            self.means.extend((0..whole).map(batch));
        }
        match &mut self.exact {
            Some(estimator) => estimator.estimate(&self.means),
            None => self.estimate_from_sums(scalar),
        }
    }

    /// `mean` is a quantity's mean over some draws of a chain, and `m2` its sum of squared
    /// distances from the whole chain's mean.
    fn variances(
        &self,
        mean: impl Fn(&BatchMeans, Range<u64>) -> f64,
        m2: impl Fn(&BatchMeans) -> f64,
    ) -> Variances {
        let (size, length) = (self.size, self.length);
        let middle = (length + size) / (2 * size) * size;
        let (first, second) = (middle as f64, (length - middle) as f64);
        let (mut halves, mut within) = (Vec::new(), 0.0);
        for chain in self.chains {
            let [a, b] = [mean(chain, 0..middle), mean(chain, middle..length)];
            let between = (a - b).powi(2) * first * second / length as f64;
            within += (m2(chain) - between).max(0.0) / (chain.count - 2) as f64;
            halves.extend([a, b]);
        }
        within /= self.chains.len() as f64;
        let pooled = within * (1.0 - (1.0 / first + 1.0 / second) / 2.0) + variance(&halves);
        Variances { within, pooled }
    }

    /// The larger split R-hat of the values and of their squared distances from the mean, and the
    /// effective size of that mean.
    fn estimate_from_sums(&mut self, scalar: usize) -> Estimates {
        let (size, length) = (self.size, self.length);
        let moments = |chain: &BatchMeans| chain.moments[scalar];
        let constant =
            CentralMoments { mean: moments(self.chains[0]).mean, ..CentralMoments::default() };
        if self.chains.iter().all(|chain| moments(chain) == constant) {
            return Estimates { mean: constant.mean, sd: 0.0, ..Estimates::UNKNOWN };
        }
        let centre = mean(&Vec::from_iter(self.chains.iter().map(|chain| moments(chain).mean)));
        let location =
            self.variances(|chain, draws| chain.mean(scalar, draws), |chain| moments(chain).m2);
        let scale = self.variances(
            |chain, draws| chain.mean_square(scalar, draws, centre),
            |chain| moments(chain).scatter_of_squares(centre, chain.count as f64),
        );
        let pooled = location.pooled;
        let (spread, whole) = (variance(&self.means), (length / size) as usize);
        let independent = match whole {
            ..CORRELATED_BATCHES => self.means.len() as f64,
            _ => effective_size(&mut self.means, whole),
        };
        let mcse_mean =
            (spread / independent * (whole as u64 * size) as f64 / length as f64).sqrt();
        Estimates {
            mean: centre,
            sd: pooled.sqrt(),
            mcse_mean,
            ess_bulk: pooled / mcse_mean.powi(2),
            r_hat: location.r_hat().max(scale.r_hat()),
            ..Estimates::UNKNOWN
        }
    }
}
