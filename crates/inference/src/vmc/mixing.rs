//! Tests of stationarity and mixing, which compare the early part of the measuring with the rest.
//!
//! Walkers are independent, so each test has an exact standard error, whatever the autocorrelation.

use super::steps::moments;
use super::{Average, IDENTITIES, TraceRow};

/// The z-score that counts as significant. It is high since there may be thousands of outputs.
const SIGNIFICANT: f64 = 6.0;
/// A walker that is still correlated this strongly after half of the measuring has not mixed.
const LASTING: f64 = 0.5;
/// The lasting coordinates that each output is compared with.
const MOST_COMPARED: usize = 16;

/// The energy, or an element of the outputs by its place among them.
#[derive(Clone, Copy)]
pub enum Observable {
    Energy,
    Output(usize),
}

pub struct Drift {
    pub observable: Observable,
    /// The later mean less the earlier.
    pub change: f64,
}

/// Compares the first eighth and the first half of the measured energies with the second half.
pub fn energy_drift(measured: &[TraceRow], energy: Average) -> Option<Drift> {
    let energies: Vec<f64> = measured.iter().map(|step| step.energy).collect();
    let (all, late) = (energies.len(), &energies[energies.len() / 2..]);
    let change = [all / 8, all / 2].into_iter().filter(|&early| early > 0).find_map(|early| {
        let change = moments(late).0 - moments(&energies[..early]).0;
        // A part of the steps has at most the variance of the whole, over its share of them.
        let noise = energy.mcse * (all as f64 / early as f64 + 2.0).sqrt();
        (change.abs() > SIGNIFICANT * noise + rounding(energy.mean)).then_some(change)
    })?;
    Some(Drift { observable: Observable::Energy, change })
}

fn rounding(mean: f64) -> f64 {
    1e-9 * mean.abs().max(1e-3)
}

/// Each walker's record, with its coordinates and then its totals, part of the way through the
/// measuring and at the end.
pub struct SplitRecords<'a> {
    walkers: Vec<[&'a [f64]; 2]>,
    coordinates: usize,
    outputs: usize,
}

impl<'a> SplitRecords<'a> {
    pub fn new([earlier, last]: [&'a [f64]; 2], width: usize, coordinates: usize) -> Self {
        let walkers = earlier.chunks(width).zip(last.chunks(width)).map(|(a, b)| [a, b]);
        let has_both_parts =
            |[a, b]: &[&[f64]; 2]| 0.0 < a[coordinates] && a[coordinates] < b[coordinates];
        let outputs = width - coordinates - 2 - IDENTITIES;
        SplitRecords { walkers: walkers.filter(has_both_parts).collect(), coordinates, outputs }
    }

    fn observables(&self) -> impl Iterator<Item = Observable> {
        [Observable::Energy].into_iter().chain((0..self.outputs).map(Observable::Output))
    }

    /// Each walker's mean over the early steps, and over the rest.
    fn means(&self, observable: Observable) -> [Vec<f64>; 2] {
        let count = self.coordinates;
        let total = match observable {
            Observable::Energy => count + 1,
            Observable::Output(place) => count + 2 + IDENTITIES + place,
        };
        let means = self
            .walkers
            .iter()
            .map(|[a, b]| (a[total] / a[count], (b[total] - a[total]) / (b[count] - a[count])));
        <(Vec<_>, Vec<_>)>::from_iter(means).into()
    }

    /// The first observable whose mean changed.
    pub fn drift(&self) -> Option<Drift> {
        self.observables().find_map(|observable| {
            let [early, late] = self.means(observable);
            let changes: Vec<f64> = late.iter().zip(&early).map(|(b, a)| b - a).collect();
            let (change, variance) = moments(&changes);
            let noise = (variance / changes.len() as f64).sqrt();
            (change.abs() > SIGNIFICANT * noise + rounding(moments(&late).0))
                .then_some(Drift { observable, change })
        })
    }

    /// The first observable that depends on something which the walkers never changed: its own
    /// level, a coordinate, or a coordinate's distance from the middle. Walkers that keep to one
    /// order of identical particles, or to one of two equal wells, do no harm to what is symmetric.
    pub fn trapped(&self) -> Option<Observable> {
        let features = (0..self.coordinates).flat_map(|coordinate| {
            let at = |time: usize| self.walkers.iter().map(move |walker| walker[time][coordinate]);
            let places = [0, 1].map(|time| centred(at(time).collect()));
            let distances =
                [0, 1].map(|time| centred(places[time].iter().map(|x| x.abs()).collect()));
            [places, distances]
        });
        let lasting = features.filter(|[then, now]| lasts(then, now)).map(|[_, now]| now);
        let lasting: Vec<Vec<f64>> = lasting.take(MOST_COMPARED).collect();
        self.observables().find(|&observable| {
            let means = self.means(observable);
            let (level, variance) = moments(&means[0]);
            let [early, late] = means.map(centred);
            variance.sqrt() > rounding(level)
                && (lasts(&early, &late) || lasting.iter().any(|now| are_related(&early, now)))
        })
    }
}

fn centred(mut values: Vec<f64>) -> Vec<f64> {
    let (mean, _) = moments(&values);
    values.iter_mut().for_each(|value| *value -= mean);
    values
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    crate::statistics::sum_pairs(a, b, |a, b| a * b)
}

/// A z-test of the covariance. Its standard error comes from the products, so it resists outliers.
fn are_related(a: &[f64], b: &[f64]) -> bool {
    let squares = crate::statistics::sum_pairs(a, b, |a, b| (a * b) * (a * b));
    dot(a, b).abs() > SIGNIFICANT * squares.sqrt()
}

fn lasts(then: &[f64], now: &[f64]) -> bool {
    dot(then, now) > LASTING * (dot(then, then) * dot(now, now)).sqrt() && are_related(then, now)
}
