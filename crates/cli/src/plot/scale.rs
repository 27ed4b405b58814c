//! An axis, with ticks at round numbers.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub low: f64,
    pub high: f64,
}

impl Scale {
    /// Covers the finite values, and has some length even if they are all alike.
    pub fn around(values: impl IntoIterator<Item = f64>) -> Scale {
        let finite = values.into_iter().filter(|value| value.is_finite());
        // The length must not overflow.
        let finite = finite.map(|value| value.clamp(-1e300, 1e300));
        let ends = finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((0.0, 1.0));
        if high - low > 1e-13 * high.abs() + 1e-300 {
            return Scale { low, high };
        }
        let margin = if low.abs() > 1e-290 { 0.1 * low.abs() } else { 1.0 };
        Scale { low: low - margin, high: high + margin }
    }

    pub fn widened(self, share: f64) -> Scale {
        let margin = share * (self.high - self.low);
        Scale { low: self.low - margin, high: self.high + margin }
    }

    /// 0 at the low end and 1 at the high one.
    pub fn fraction(self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    pub fn covers(self, value: f64) -> bool {
        (0.0..=1.0).contains(&self.fraction(value))
    }

    pub fn at(self, fraction: f64) -> f64 {
        self.low + fraction * (self.high - self.low)
    }

    /// Round values with their labels, `most` of them at most.
    pub fn ticks(self, most: usize) -> Vec<(f64, String)> {
        let least = (self.high - self.low) / (most as f64 - 0.01);
        let power = least.log10().floor() as i32;
        let steps = [(1.0, power), (2.0, power), (5.0, power), (1.0, power + 1)];
        let size = |(digit, power): (f64, i32)| digit * 10_f64.powi(power);
        let (digit, power) =
            steps.into_iter().find(|&step| size(step) >= least).unwrap_or(steps[3]);
        let step = size((digit, power));
        let magnitude = self.low.abs().max(self.high.abs()).log10().floor() as i32;
        let label = |value: f64| match value {
            0.0 => "0".into(),
            _ if (-4..6).contains(&magnitude) => format!("{value:.*}", (-power).max(0) as usize),
            _ => format!("{value:.*e}", (magnitude - power).max(0) as usize),
        };
        let counts = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        let values = counts.take(most).map(|count| count as f64 * step);
        values.map(|value| (value, label(value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: [f64; 2]) -> Vec<String> {
        Scale::around(values).ticks(5).into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round_and_distinct_at_any_size() {
        assert_eq!(labels([-0.13, 0.31]), ["-0.1", "0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels([1990.0, 2024.0]), ["1990", "2000", "2010", "2020"]);
        assert_eq!(labels([1.01e-9, 1.52e-9]), ["1.2e-9", "1.4e-9"]);
        assert_eq!(labels([0.0, 0.0]), ["-1.0", "-0.5", "0", "0.5", "1.0"]);
        assert_eq!(labels([f64::NAN, f64::INFINITY]), ["0", "0.5", "1.0"]);
        assert!(labels([f64::MIN, f64::MAX]).contains(&"5.0e299".into()));
    }
}
