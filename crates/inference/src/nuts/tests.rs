use super::metric::{Eigenpair, Projected};
use super::metric::{Metric, MetricScratch};
use super::skew::SkewTransform;
use super::trajectory::Point;
use super::vector::Vector;
use super::vector::simd;
use super::*;
use crate::statistics::Estimator;

/// Fills in the gradient and returns the log density.
type Density<'a> = &'a dyn Fn(&[f64], &mut [f64]) -> f64;

fn tuning(metric: MetricKind) -> Tuning {
    Tuning { seed: 1, warmup: 1000, target_accept: 0.8, max_depth: 10, metric }
}

fn chain_from(state: ChainState) -> Chain {
    Chain::new(state, &mut ()).unwrap()
}

fn step(chain: &mut Chain, density: Density) -> Result<Option<Transition>, ChainFailure> {
    let GradientRequest { position, gradient, .. } = chain.request();
    let log_density = density(position, gradient);
    chain.feed(log_density, &mut ())
}

/// Four chains, end to end.
#[derive(Debug, Default)]
struct Fit {
    draws: Vec<Vec<f64>>,
    transitions: Vec<Transition>,
    gradients: u64,
}

fn fit(
    density: Density,
    dimension: usize,
    tuning: Tuning,
    draws: u64,
) -> Result<Fit, ChainFailure> {
    let mut fit = Fit::default();
    for index in 0..4 {
        let mut chain = chain_from(ChainState::new(tuning, index, dimension));
        while chain.state().iteration() < tuning.warmup + draws {
            if let Some(transition) = step(&mut chain, density)?
                && chain.state().iteration() > tuning.warmup
            {
                fit.draws.push(chain.state().position().to_vec());
                fit.transitions.push(transition);
            }
        }
        fit.gradients += chain.state().gradients();
    }
    Ok(fit)
}

impl Fit {
    /// Checks an expectation to four Monte Carlo errors, and returns its effective sample size.
    #[track_caller]
    fn assert_mean(&self, expected: f64, quantity: impl Fn(&[f64]) -> f64) -> f64 {
        let values: Vec<_> = self.draws.iter().map(|draw| quantity(draw)).collect();
        let e = Estimator::new(4, values.len() / 4).estimate(&values);
        assert!(
            (e.mean - expected).abs() < 4.0 * e.mcse_mean && e.ess_bulk > 300.0,
            "expected {expected}: {e:?}"
        );
        e.ess_bulk
    }

    #[track_caller]
    fn assert_standard(&self, quantity: impl Fn(&[f64]) -> f64) -> f64 {
        self.assert_mean(1.0, |x| quantity(x) * quantity(x));
        self.assert_mean(0.0, quantity)
    }
}

fn standard_normal(x: &[f64], gradient: &mut [f64]) -> f64 {
    gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -x);
    -0.5 * x.iter().map(|x| x * x).sum::<f64>()
}

/// Independent standard normals, whose sum is also observed to be 0 with this standard deviation.
fn pinned_sum(noise: f64) -> impl Fn(&[f64], &mut [f64]) -> f64 {
    move |x, gradient| {
        let (prior, sum) = (standard_normal(x, gradient), x.iter().sum::<f64>() / noise);
        gradient.iter_mut().for_each(|gradient| *gradient -= sum / noise);
        prior - 0.5 * sum * sum
    }
}

#[test]
fn every_metric_draws_a_correlated_normal() {
    for metric in MetricKind::ALL {
        let fit = fit(&pinned_sum(0.5), 5, tuning(metric), 10_000).unwrap();
        fit.assert_standard(|x| (x[0] - x[4]) / 2.0_f64.sqrt());
        fit.assert_standard(|x| x.iter().sum::<f64>() * (0.2_f64 + 4.0).sqrt());
        assert!(fit.transitions.iter().all(|transition| !transition.divergent));
    }
}

#[test]
fn a_skewed_posterior_is_drawn_without_bias_at_any_depth_or_step_size() {
    // The logarithm of a gamma(2, 1) variate.
    let density = |x: &[f64], gradient: &mut [f64]| {
        gradient[0] = 2.0 - x[0].exp();
        2.0 * x[0] - x[0].exp()
    };
    for (max_depth, target_accept) in [(1, 0.8), (2, 0.95), (10, 0.6), (10, 0.99)] {
        let fit = fit(
            &density,
            1,
            Tuning { max_depth, target_accept, ..tuning(MetricKind::Auto) },
            25_000,
        )
        .unwrap();
        fit.assert_mean(2.0, |x| x[0].exp());
        fit.assert_mean(6.0, |x| (2.0 * x[0]).exp());
        assert!(fit.transitions.iter().all(|t| t.depth <= max_depth));
    }
}

/// The logarithms of independent exponential variates.
fn log_exponential(x: &[f64], gradient: &mut [f64]) -> f64 {
    gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = 1.0 - x.exp());
    x.iter().map(|x| x - x.exp()).sum()
}

fn warmed_up(density: Density, dimension: usize, index: usize) -> Chain {
    let mut chain = chain_from(ChainState::new(tuning(MetricKind::Auto), index, dimension));
    while chain.state().iteration() < 1000 {
        step(&mut chain, density).unwrap();
    }
    chain
}

fn metric_of(chain: &Chain) -> serde_json::Value {
    serde_json::to_value(chain.state()).unwrap()["metric"].take()
}

fn learnt_metric(density: Density, dimension: usize) -> serde_json::Value {
    metric_of(&warmed_up(density, dimension, 0))
}

#[test]
fn bends_make_a_skewed_posterior_cheaper_and_leave_both_tails_right() {
    let [bent, plain] = [MetricKind::Auto, MetricKind::Diagonal].map(|metric| {
        let fit = fit(&log_exponential, 3, tuning(metric), 25_000).unwrap();
        fit.assert_mean(0.001, |x| f64::from(x[0].exp() < -(0.999_f64.ln())));
        fit.assert_mean(0.001, |x| f64::from(x[1].exp() > 1000.0_f64.ln()));
        fit.assert_mean(1.0, |x| (x[0] + x[1]).exp());
        fit.gradients as f64 / fit.assert_mean(1.0, |x| x[2].exp())
    });
    assert!(1.5 * bent < plain, "{bent} and {plain} gradients for an effective draw");
}

#[test]
fn thousands_of_bends_keep_the_energy_finite() {
    // Far to the right each has a slope of one half.
    let dimension = 5000;
    let skew = |coordinate| SkewTransform { coordinate, centre: -1e9, width: 1.0, asymmetry: -0.5 };
    let skews = (0..dimension).map(skew).collect();
    let metric = Metric::new(Vector::from_fn(dimension, |_| 1.0), Vec::new(), skews);
    let (mut force, mut scratch) = (Projected::zeros(dimension), MetricScratch::new(dimension));
    let potential = metric.force(&Point::origin(dimension), &mut force, &mut scratch);
    assert!((potential - 5000.0 * 2.0_f64.ln()).abs() < 1e-9, "{potential}");
}

/// Seven directions, so that the last group is not full, and a last group of lanes that is not.
fn low_rank_metric() -> Metric {
    let wave = |k: usize| {
        let angle = |i| std::f64::consts::PI * (i as f64 + 0.5) * k as f64 / 21.0;
        Vector::from_fn(21, |i| angle(i).cos() * (2.0_f64 / 21.0).sqrt())
    };
    let directions =
        (1..8).map(|k| Eigenpair { vector: wave(k), variance: 0.01 * (k * k * k) as f64 });
    Metric::new(Vector::from_fn(21, |i| 1.0 + i as f64), directions.collect(), Vec::new())
}

/// The momentum and the position after a kick and a drift.
#[inline(always)]
fn kick_and_drift(metric: &Metric) -> (Projected, Vector) {
    let mut point = Point::origin(21);
    point.gradient = Vector::from_fn(21, |i| (i as f64).sin());
    let [mut momentum, mut force] = [21; 2].map(Projected::zeros);
    let mut scratch = MetricScratch::new(21);
    momentum.vector = Vector::from_fn(21, |i| (3.0 * i as f64).cos());
    metric.project(&mut momentum);
    metric.force(&point, &mut force, &mut scratch);
    momentum.add_scaled(0.3, &force);
    metric.drift(&mut point.position, 0.6, &momentum, &mut scratch);
    (momentum, point.position)
}

#[test]
fn the_components_that_a_momentum_carries_stay_those_of_its_vector() {
    let metric = low_rank_metric();
    let (mut momentum, _) = kick_and_drift(&metric);
    let carried = momentum.components.clone();
    metric.project(&mut momentum);
    assert_eq!(carried.len(), 7);
    for (carried, projected) in carried.iter().zip(&momentum.components) {
        assert!((carried - projected).abs() < 1e-13, "{carried} and {projected}");
    }
}

#[test]
fn a_step_has_the_same_bits_with_the_widest_registers_as_with_the_plainest() {
    let metric = low_rank_metric();
    let (wide, plain) = (simd!(kick_and_drift(&metric)), kick_and_drift(&metric));
    assert_eq!((wide.0.vector, wide.1), (plain.0.vector, plain.1));
}

#[test]
fn straightening_undoes_a_bend_and_differentiates_it() {
    let skew = SkewTransform { coordinate: 0, centre: 3.0, width: 0.5, asymmetry: -0.6 };
    let slope = |f: &dyn Fn(f64) -> f64, y: f64| (f(y + 1e-5) - f(y - 1e-5)) / 2e-5;
    // That of a model whose own log density is `2 * x`.
    let log_density = |y| 2.0 * skew.apply(y) + skew.unskew(skew.apply(y), 0.0).jacobian.ln();
    for y in [-40.0, -0.3, 0.0, 0.7, 12.0] {
        let unskewed = skew.unskew(skew.apply(y), 2.0);
        assert!((unskewed.position - y).abs() < 1e-12);
        assert!((unskewed.jacobian - slope(&|y| skew.apply(y), y)).abs() < 1e-8);
        assert!((unskewed.gradient - slope(&log_density, y)).abs() < 1e-8);
    }
}

#[test]
fn a_skewed_coordinate_on_a_straight_ridge_is_not_bent() {
    let skews = |noise: f64| {
        let density = |x: &[f64], gradient: &mut [f64]| {
            let (skewed, gap) = (log_exponential(&x[..1], gradient), (x[1] - x[0]) / noise);
            gradient.copy_from_slice(&[gradient[0] + gap / noise, -gap / noise]);
            skewed - 0.5 * gap * gap
        };
        let metrics = (0..20).map(|index| metric_of(&warmed_up(&density, 2, index)));
        metrics.map(|metric| metric["skew_transforms"].as_array().unwrap().len()).sum::<usize>()
    };
    assert!(skews(10.0) > 10 && skews(0.1) == 0);
}

#[test]
fn warm_up_mostly_leaves_a_minor_mode() {
    // The starts lie in a mode with a millionth of the mass, behind a barrier of about 6.
    let density = |x: &[f64], gradient: &mut [f64]| {
        let minor = standard_normal(x, gradient);
        let odds = (14.0 + 10.0 * x[0] - 50.0).exp();
        gradient[0] += 10.0 / (1.0 + 1.0 / odds);
        minor + odds.ln_1p()
    };
    let has_left = |&index: &usize| warmed_up(&density, 4, index).state().position()[0] > 5.0;
    assert!((0..100).filter(has_left).count() >= 90);
}

#[test]
fn heavy_tails_are_reached() {
    let cauchy = |x: &[f64], gradient: &mut [f64]| {
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -2.0 * x / (1.0 + x * x));
        -x.iter().map(|x| (x * x).ln_1p()).sum::<f64>()
    };
    let fit = fit(&cauchy, 3, tuning(MetricKind::Auto), 5000).unwrap();
    fit.assert_mean(0.5, |x| f64::from(x[0].abs() > 1.0));
    fit.assert_mean(0.1, |x| f64::from(x[1].abs() > 6.313751514675043));
}

#[test]
fn scales_twelve_orders_apart_are_learnt() {
    let scales = [1e-6, 1e-3, 1.0, 1e3, 1e6];
    let density = |x: &[f64], gradient: &mut [f64]| {
        let z: [f64; 5] = std::array::from_fn(|i| x[i] / scales[i] - 50.0);
        let log_density = standard_normal(&z, gradient);
        gradient.iter_mut().zip(scales).for_each(|(gradient, scale)| *gradient /= scale);
        log_density
    };
    let fit = fit(&density, 5, tuning(MetricKind::Auto), 1000).unwrap();
    for (i, scale) in scales.into_iter().enumerate() {
        fit.assert_standard(|x| x[i] / scale - 50.0);
    }
    assert!(fit.gradients < 8 * 8000, "{}", fit.gradients);
}

#[test]
fn auto_removes_a_near_collinearity_in_small_and_large_models() {
    for dimension in [2, 30, 300] {
        let fit = fit(&pinned_sum(1e-3), dimension, tuning(MetricKind::Auto), 1000).unwrap();
        let ess = fit.assert_standard(|x| (x[0] - x[1]) / 2.0_f64.sqrt());
        fit.assert_standard(|x| x.iter().sum::<f64>() * (1.0 / dimension as f64 + 1e6).sqrt());
        assert!(
            fit.gradients as f64 / ess < 60.0,
            "{} gradients in dimension {dimension}",
            fit.gradients
        );
    }
}

#[test]
fn a_short_warm_up_reaches_a_posterior_that_is_far_from_the_start() {
    // A flat prior on the mean and log sd of 1,000 values with mean 20,000 and sd 5,000.
    let density = |x: &[f64], gradient: &mut [f64]| {
        let (offset, precision) = (x[0] - 2e4, 1000.0 * (-2.0 * x[1]).exp());
        let squares = precision * (offset * offset + 25e6);
        gradient.copy_from_slice(&[-precision * offset, squares - 1000.0]);
        -0.5 * squares - 1000.0 * x[1]
    };
    for seed in 0..10 {
        let fit = fit(&density, 2, Tuning { seed, warmup: 100, ..tuning(MetricKind::Auto) }, 250)
            .unwrap();
        fit.assert_mean(2e4, |x| x[0]);
        fit.assert_mean(25e6 * 1000.0 / 997.0, |x| (2.0 * x[1]).exp());
    }
}

#[test]
fn auto_stays_diagonal_without_evidence() {
    let logistic = |x: &[f64], gradient: &mut [f64]| {
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -(0.5 * x).tanh());
        -2.0 * x.iter().map(|x| (0.5 * x).cosh().ln()).sum::<f64>()
    };
    let metric = learnt_metric(&logistic, 40);
    assert_eq!(metric["covariance_root"], "Identity");
    assert_eq!(metric["skew_transforms"], serde_json::json!([]));
}

#[test]
fn auto_corrects_a_curved_posterior_only_where_it_is_collinear() {
    // Two coordinates with a pinned sum, and four bananas.
    let shape = |noise| {
        let density = |x: &[f64], gradient: &mut [f64]| {
            let mut log_density = pinned_sum(noise)(&x[..2], gradient);
            for (x, gradient) in x.chunks(2).zip(gradient.chunks_mut(2)).skip(1) {
                let gap = x[1] - x[0] * x[0];
                gradient.copy_from_slice(&[2.0 * x[0] * gap - x[0], -gap]);
                log_density -= 0.5 * (x[0] * x[0] + gap * gap);
            }
            log_density
        };
        learnt_metric(&density, 10)["covariance_root"].take()
    };
    assert_eq!(shape(0.4), "Identity");
    assert_ne!(shape(1e-3), "Identity");
}

#[test]
fn any_length_of_warm_up_works() {
    for metric in [MetricKind::Auto, MetricKind::Stan, MetricKind::Dense] {
        for warmup in [0, 1, 5, 19, 20, 21, 33, 149, 150, 151] {
            let fit = fit(&standard_normal, 3, Tuning { warmup, ..tuning(metric) }, 100).unwrap();
            let steps = &fit.transitions[..100];
            assert!(
                steps.iter().all(|t| t.step_size.is_normal() && t.step_size == steps[0].step_size)
            );
            if metric == MetricKind::Auto {
                let fit = self::fit(&standard_normal, 3, Tuning { warmup, ..tuning(metric) }, 1000)
                    .unwrap();
                fit.assert_standard(|x| x[2]);
            }
        }
    }
}

#[test]
fn what_is_not_finite_is_a_divergence() {
    let walls = [
        (f64::NEG_INFINITY, 0.0),
        (f64::INFINITY, 0.0),
        (f64::NAN, 0.0),
        (0.0, f64::NAN),
        (0.0, f64::INFINITY),
    ];
    for (log_density, slope) in walls {
        let half_normal = |x: &[f64], gradient: &mut [f64]| {
            gradient[0] = slope;
            if x[0] < 0.0 { log_density } else { standard_normal(x, gradient) }
        };
        let fit = fit(&half_normal, 1, tuning(MetricKind::Auto), 2000).unwrap();
        fit.assert_mean((2.0 / std::f64::consts::PI).sqrt(), |x| x[0]);
        assert!(fit.transitions.iter().any(|transition| transition.divergent));
    }
}

#[test]
fn an_overflow_does_not_outlast_its_trajectory() {
    let density = |x: &[f64], gradient: &mut [f64]| {
        let log_density = pinned_sum(0.1)(x, gradient);
        gradient[0] = if x[0].abs() > 2.5 { f64::INFINITY } else { gradient[0] };
        log_density
    };
    let fit = fit(&density, 3, tuning(MetricKind::Dense), 1000).unwrap();
    fit.assert_mean(0.0, |x| x[0]);
}

#[test]
fn halved_steps_cross_a_funnel_without_bias() {
    // The logarithm of the width of `x[1]` is `x[0]`, which is standard normal.
    let funnel = |x: &[f64], gradient: &mut [f64]| {
        let precision = (-2.0 * x[0]).exp();
        gradient.copy_from_slice(&[x[1] * x[1] * precision - 1.0 - x[0], -x[1] * precision]);
        -0.5 * (x[0] * x[0] + x[1] * x[1] * precision) - x[0]
    };
    // Long steps, so that many are halved.
    let loose = |metric| Tuning { target_accept: 0.6, ..tuning(metric) };
    let [halved, plain] = [MetricKind::Diagonal, MetricKind::Stan]
        .map(|metric| fit(&funnel, 2, loose(metric), 50_000).unwrap());
    halved.assert_standard(|x| x[0]);
    halved.assert_standard(|x| x[1] * (-x[0]).exp());
    halved.assert_mean(0.022750131948179, |x| f64::from(x[0] < -2.0));
    let divergences = |fit: &Fit| fit.transitions.iter().filter(|t| t.divergent).count();
    assert!(divergences(&halved) == 0 && divergences(&plain) > 100);
}

#[test]
fn a_jump_in_the_density_is_crossed() {
    let stepped = |x: &[f64], gradient: &mut [f64]| {
        standard_normal(x, gradient) - 3.0 * f64::from(x[0] > 0.0)
    };
    let fit = fit(&stepped, 1, tuning(MetricKind::Auto), 5000).unwrap();
    fit.assert_mean(1.0 / (1.0 + 3f64.exp()), |x| f64::from(x[0] > 0.0));
}

#[test]
fn a_chain_that_is_left_behind_starts_again() {
    let two_wells = |x: &[f64], gradient: &mut [f64]| match x[0] < 50.0 {
        true => standard_normal(x, gradient) - 1000.0,
        false => standard_normal(&[x[0] - 100.0], gradient),
    };
    let start = |at: f64| {
        let mut point = Point { position: vec![at].into(), ..Point::origin(1) };
        point.log_density = two_wells(&[at], point.gradient.values_mut());
        start::Start { point, scale: vec![1.0].into() }
    };
    let mut state = ChainState::new(tuning(MetricKind::Auto), 0, 1);
    state.start_from(&start(1.0), Some(start::Restart { below: -30.0, from: start(103.0) }));
    let mut chain = chain_from(state);
    while chain.state().iteration() < 1010 {
        step(&mut chain, &two_wells).unwrap();
    }
    assert!((chain.state().position()[0] - 100.0).abs() < 5.0);
}

#[test]
fn warm_up_reaches_the_target_acceptance() {
    let acceptance =
        |fit: &Fit| fit.transitions.iter().map(|t| t.accept_stat).sum::<f64>() / 4000.0;
    for target_accept in [0.8, 0.95] {
        let round =
            fit(&standard_normal, 10, Tuning { target_accept, ..tuning(MetricKind::Auto) }, 1000)
                .unwrap();
        assert!(
            (acceptance(&round) - target_accept).abs() < 0.2 * (1.0 - target_accept),
            "{}",
            acceptance(&round)
        );
    }
}

#[test]
fn the_search_for_a_start_closes_in_on_zero_and_gives_up() {
    let narrow =
        |x: &[f64], gradient: &mut [f64]| standard_normal(x, gradient) + (1e-10 - x[0] * x[0]).ln();
    assert!(fit(&narrow, 1, tuning(MetricKind::Auto), 1).is_ok());
    assert_eq!(
        fit(&|_, _| f64::NAN, 1, tuning(MetricKind::Auto), 1).unwrap_err(),
        ChainFailure::NoStart
    );
}

#[test]
fn an_improper_posterior_names_the_coordinate_that_runs_away() {
    for metric in [MetricKind::Auto, MetricKind::Stan] {
        for slope in [0.0, 1.0] {
            let density = |x: &[f64], gradient: &mut [f64]| {
                gradient[2] = slope;
                standard_normal(&x[..2], gradient) + slope * x[2]
            };
            let found = fit(&density, 3, tuning(metric), 1000).map(|fit| fit.gradients);
            assert_eq!(
                found,
                Err(ChainFailure::Runaway { coordinate: 2 }),
                "{metric:?} on a slope of {slope}"
            );
        }
        assert!(matches!(
            fit(&|_, _| 0.0, 2, tuning(metric), 1),
            Err(ChainFailure::Runaway { .. })
        ));
    }
}

#[test]
fn a_vast_posterior_is_not_taken_for_an_improper_one() {
    let density = |x: &[f64], gradient: &mut [f64]| {
        let z = x[0] / 1e30 - 100.0;
        gradient[0] = -z / 1e30;
        -0.5 * z * z
    };
    let fit = fit(&density, 1, tuning(MetricKind::Auto), 1000).unwrap();
    fit.assert_standard(|x| x[0] / 1e30 - 100.0);
}

#[test]
fn a_chain_restored_at_any_gradient_goes_on_as_before() {
    let density = pinned_sum(0.1);
    for metric in MetricKind::ALL {
        let state = ChainState::new(Tuning { warmup: 160, ..tuning(metric) }, 0, 6);
        let (mut unbroken, mut restored) = (chain_from(state.clone()), chain_from(state));
        for iteration in 1..200 {
            for _ in 0..iteration % 7 {
                if restored.state().iteration() < iteration {
                    step(&mut restored, &density).unwrap();
                }
            }
            restored = chain_from(
                postcard::from_bytes(&postcard::to_stdvec(restored.state()).unwrap()).unwrap(),
            );
            for chain in [&mut unbroken, &mut restored] {
                while chain.state().iteration() < iteration {
                    step(chain, &density).unwrap();
                }
            }
            assert_eq!(restored.state(), unbroken.state());
        }
    }
}
