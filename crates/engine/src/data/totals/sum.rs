//! How surely one number is the sum of some others, and not just equal to it by coincidence.
//!
//! Evidence is -log10 of the chance of a coincidence: 3 stands for a coincidence of about one in a thousand.

/// How many terms are kept to show how a column's numbers are rounded and spaced.
const SAMPLE: usize = 32;
/// No total is rounded by more than this share of itself.
const MOST_ROUNDING: f64 = 0.02;
/// The share by which two sums of the same terms may differ.
const NOISE: f64 = 1e-9;
/// The most that a match can show if it is no larger than one of its terms, as in a centred column.
const MOST_IF_SMALL: f64 = 3.7;
/// A few terms may add up to the last digit by some law, as the logarithms of 2 and 3 do to that of 6.
const MOST_PER_TERM: f64 = 1.5;

#[derive(Clone, Debug, Default)]
pub struct Sum {
    pub count: usize,
    /// How many of the terms are not zero.
    pub terms: usize,
    /// In magnitude.
    pub largest: f64,
    total: f64,
    squares: f64,
    /// The first terms that are not zero.
    sample: Vec<f64>,
}

impl Sum {
    /// Passes over what is not a finite number, as a spreadsheet does.
    #[inline]
    pub fn add(&mut self, term: f64) {
        if term.is_finite() {
            self.count += 1;
            self.terms += usize::from(term != 0.0);
            self.total += term;
            self.squares += term * term;
            self.largest = self.largest.max(term.abs());
            if self.sample.len() < SAMPLE && term != 0.0 {
                self.sample.push(term);
            }
        }
    }

    /// The evidence that `value` is the total of terms in which everything is counted `times`
    /// times, as subtotals count it twice. `None` if it is not even near that.
    #[inline]
    pub fn evidence(&self, value: f64, times: f64) -> Option<f64> {
        let miss = (value - self.total / times).abs();
        (miss < MOST_ROUNDING * value.abs()).then(|| self.weigh(value.abs(), miss))
    }

    fn weigh(&self, size: f64, miss: f64) -> f64 {
        let unit = self.sample.iter().copied().map(last_place).fold(f64::INFINITY, f64::min);
        let rounding = (unit * (self.count as f64).sqrt()).max(last_place(size) / 2.0);
        // In a series that doubles, every value is about the sum of those before it.
        let doubles = (size - 2.0 * self.largest).abs() <= unit.max(miss).max(NOISE * size);
        if doubles || miss > rounding.max(NOISE * size) {
            return 0.0;
        }
        let mut sizes: Vec<f64> = self.sample.iter().map(|term| term.abs()).chain([size]).collect();
        sizes.sort_by(f64::total_cmp);
        let all = sizes.len();
        sizes.dedup_by(|a, b| *a - *b < NOISE * *a);
        let step = spacing(&sizes).unwrap_or(unit);
        let closeness = (size / step.max(2.0 * miss).max(NOISE * size)).log10();
        let closeness = closeness.clamp(0.0, MOST_PER_TERM * self.terms as f64);
        match size > self.largest * (1.0 + NOISE) {
            // An observation is seldom so much larger than all of so many others.
            true => {
                let many = (self.terms as f64 / 3.0).log10().clamp(0.0, 1.0);
                closeness + 2.0 * (size / self.largest).log10() + many
            }
            false if sizes.len() < all => 0.0,
            false => closeness.min(MOST_IF_SMALL),
        }
    }

    /// The evidence that `value` is the mean of the terms or their standard deviation, or `None` if it is not.
    pub fn evidence_of_moment(&self, value: f64, of_spread: bool) -> Option<f64> {
        let unit = last_place(value).min(1.0).max(NOISE * value.abs());
        let spread = self.sample.iter().map(|term| (term - value).abs()).fold(0.0, f64::max);
        let (count, mean) = (self.count as f64, self.total / self.count as f64);
        let sd = |count: f64| ((self.squares - self.total * mean) / count).sqrt();
        let (moment, range) = match of_spread {
            true => (vec![sd(count - 1.0), sd(count)], value.abs()),
            false => (vec![mean], spread),
        };
        let is_match = moment.iter().any(|moment| (value - moment).abs() <= unit * (0.5 + NOISE));
        is_match.then(|| (range / unit).log10().max(0.0))
    }
}

/// The place of a number's last digit that is not zero: 0.01 for 2.25, and 100 for 1200.
fn last_place(number: f64) -> f64 {
    let spelling = format!("{number:e}");
    let (digits, exponent) = spelling.split_once('e').unwrap_or_default();
    let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
    10_f64.powi(exponent.parse().unwrap_or(0) - decimals)
}

/// The step of a grid, such as doses in steps of 25, on which all of these ascending sizes lie.
fn spacing(sizes: &[f64]) -> Option<f64> {
    let step = sizes.windows(2).map(|pair| pair[1] - pair[0]).fold(sizes[0], f64::min);
    let is_on_grid = |size: &f64| (size / step - (size / step).round()).abs() < 1e-6;
    sizes.iter().all(is_on_grid).then_some(step)
}
