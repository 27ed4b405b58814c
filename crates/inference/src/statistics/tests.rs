use super::*;

/// Autoregressive chains driven by a linear congruential generator, which NumPy can repeat.
fn chains(
    count: usize,
    length: usize,
    memory: f64,
    transform: impl Fn(f64, f64) -> f64,
) -> Vec<f64> {
    let (mut state, mut draws) = (12345_u64, Vec::new());
    for chain in 0..count {
        let mut x = 0.0;
        for _ in 0..length {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            x = memory * x + ((state >> 11) as f64 / (1_u64 << 53) as f64 - 0.5);
            draws.push(transform(chain as f64, x));
        }
    }
    draws
}

fn estimate(count: usize, draws: &[f64]) -> Estimates {
    Estimator::new(count, draws.len() / count).estimate(draws)
}

/// `expected` is ArviZ 0.23's mean, sd, 5% quantile, MCSE, bulk and tail ESS, and R-hat.
#[track_caller]
fn assert_agrees(count: usize, draws: &[f64], expected: [f64; 7]) {
    let e = estimate(count, draws);
    let found = [e.mean, e.sd, e.quantiles[0], e.mcse_mean, e.ess_bulk, e.ess_tail, e.r_hat];
    let close =
        found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-9);
    assert!(close, "{found:?}");
}

fn has_no_convergence_figures(e: Estimates) -> bool {
    [e.mcse_mean, e.ess_bulk, e.ess_tail, e.r_hat].iter().all(|figure| figure.is_nan())
}

#[test]
fn well_mixed_chains_agree_with_arviz() {
    let expected = [
        0.00974629851771,
        0.340505512632,
        -0.54375780289,
        0.00956292606283,
        1234.9491775,
        2290.75507129,
        1.00099637823,
    ];
    assert_agrees(4, &chains(4, 1000, 0.5, |_, x| x), expected);
}

#[test]
fn antithetic_chains_of_odd_length_agree_with_arviz() {
    let expected = [
        0.00226363454052,
        0.124877583389,
        -0.187238123198,
        0.00155482979735,
        6602.05999133,
        1973.19457817,
        1.00173914248,
    ];
    assert_agrees(4, &chains(4, 501, -0.6, |_, x| x * x * x), expected);
}

#[test]
fn slow_chains_agree_with_arviz() {
    let expected = [
        0.547970333472,
        2.73234272247,
        -3.68871585445,
        0.498077299088,
        31.0456129643,
        26.8323261978,
        1.06436793311,
    ];
    assert_agrees(3, &chains(3, 2000, 0.995, |_, x| x), expected);
}

#[test]
fn chains_in_different_places_agree_with_arviz() {
    let expected = [
        0.307463472122,
        0.371363286637,
        -0.306933215576,
        0.112647188023,
        10.9592144322,
        44.2671666225,
        1.2833278808,
    ];
    assert_agrees(4, &chains(4, 400, 0.2, |chain, x| x + 0.2 * chain), expected);
}

#[test]
fn chains_of_different_widths_agree_with_arviz() {
    let expected = [
        0.0164154465119,
        0.817776603025,
        -1.38389717595,
        0.0272564590706,
        903.172438884,
        110.016560129,
        1.21178181087,
    ];
    assert_agrees(4, &chains(4, 400, 0.2, |chain, x| x * (1.0 + chain)), expected);
}

#[test]
fn tied_draws_agree_with_arviz() {
    let expected = [
        -0.773333333333,
        2.30669104886,
        -4.0,
        0.215031516151,
        114.368454869,
        185.594263033,
        1.02796078641,
    ];
    assert_agrees(2, &chains(2, 300, 0.7, |_, x| (6.0 * x).floor()), expected);
}

#[test]
fn very_short_chains_agree_with_arviz() {
    let expected = [
        0.0591635708273,
        0.293051210642,
        -0.323619953687,
        0.0667649682328,
        19.2659197225,
        19.2659197225,
        1.78076609268,
    ];
    assert_agrees(2, &chains(2, 9, 0.1, |_, x| x), expected);
}

#[test]
fn draws_that_differ_only_in_their_last_bits_are_ranked_as_arviz_does() {
    let e = estimate(4, &chains(4, 200, 0.3, |_, x| 1e9 + 1e-3 * x));
    assert!(
        (e.ess_bulk - 480.367774424).abs() < 1e-6 && (e.r_hat - 1.00815969937).abs() < 1e-9,
        "{e:?}"
    );
}

#[test]
fn e_bfmi_agrees_with_arviz() {
    assert!((energy_bfmi(&chains(1, 500, 0.8, |_, x| x)) - 0.4633505030185507).abs() < 1e-12);
}

#[test]
fn constants_have_no_convergence_figures() {
    let constant = estimate(4, &[0.1; 400]);
    assert_eq!((constant.mean, constant.sd, constant.quantiles), (0.1, 0.0, [0.1; 5]));
    assert!(has_no_convergence_figures(constant));
}

#[test]
fn constant_chains_disagree_unless_the_others_are_nearly_so() {
    let apart = estimate(4, &chains(4, 100, 0.0, |c, _| f64::from(c == 2.0)));
    assert!(apart.r_hat == f64::INFINITY && apart.ess_bulk < 10.0, "{apart:?}");
    assert!(estimate(4, &chains(4, 100, 0.0, |c, x| if c == 2.0 { 0.0 } else { x })).r_hat > 1.2);

    // An event so rare that three chains never see it.
    let mut rare = [0.0; 4000];
    (rare[100], rare[700]) = (1.0, 1.0);
    let rare = estimate(4, &rare);
    assert!(rare.r_hat < MAX_R_HAT && rare.least_ess() > 3000.0, "{rare:?}");
}

/// The figures of the first of `scalars` that have the same draws, from four chains.
fn batched(draws: &[f64], scalars: usize) -> Estimates {
    let chains = draws.chunks(draws.len() / 4).map(|chain| {
        let mut batches = BatchMeans::default();
        chain.iter().for_each(|&value| batches.push(std::iter::repeat_n(value, scalars)));
        assert!(batches.fits(scalars) && batches.count() == chain.len() as u64);
        batches
    });
    let chains: Vec<BatchMeans> = chains.collect();
    BatchEstimator::new(&Vec::from_iter(&chains)).unwrap().estimate(scalars - 1)
}

#[test]
fn a_few_unkept_scalars_get_the_figures_of_kept_ones() {
    let draws = chains(4, 1000, 0.5, |c, x| x + c / 9.0);
    assert_eq!(format!("{:?}", batched(&draws, 100)), format!("{:?}", estimate(4, &draws)));
}

/// With a correlation of ρ from one draw to the next, n draws are worth n (1 − ρ) / (1 + ρ).
#[test]
fn batches_of_many_scalars_show_autocorrelation_and_disagreement() {
    // The effective size has an error of √(2 / 27) from seven whole batches a chain.
    for (scalars, tolerance) in [(500, 0.3), (20_000, 0.8)] {
        for rho in [0.0, 0.9] {
            let draws = chains(4, 1000, rho, |_, x| 1e6 + x);
            let (found, kept) = (batched(&draws, scalars), estimate(4, &draws));
            let ratio = found.ess_bulk / (4000.0 * (1.0 - rho) / (1.0 + rho));
            assert!(ratio.ln().abs() < tolerance, "{scalars} {rho}: {found:?}");
            assert!(
                (found.mean - kept.mean).abs() < 1e-6 && (found.sd / kept.sd - 1.0).abs() < 0.01
            );
            assert!((found.r_hat - kept.r_hat).abs() < 0.01, "{found:?} {kept:?}");
        }
        assert!(batched(&chains(4, 1000, 0.0, |c, x| x + c / 4.0), scalars).r_hat > 1.03);
        assert!(batched(&chains(4, 1000, 0.0, |c, _| c / 10.0), scalars).r_hat > 1e6);
        assert!(has_no_convergence_figures(batched(&[0.1; 4000], scalars)));
    }
}

#[test]
fn batches_show_chains_that_differ_only_in_spread() {
    let wide = chains(4, 1000, 0.0, |c, x| 1e6 + if c == 3.0 { 2.0 * x } else { x });
    let mut widening = chains(4, 1000, 0.0, |_, x| x);
    widening.chunks_mut(500).step_by(2).flatten().for_each(|draw| *draw /= 2.0);
    let skewed = chains(4, 1000, 0.0, |c, x| (c + 1.0) * ((6.0 * x).exp() - 3.3));
    for scalars in [500, 20_000] {
        for draws in [&wide, &widening, &skewed] {
            assert!(batched(draws, scalars).r_hat > 1.02);
        }
        // By the definition, from the draws. The halves meet where a batch ends.
        let (centre, middle) = (mean(&skewed), if scalars == 500 { 500 } else { 512 });
        let squares = Vec::from_iter(skewed.iter().map(|draw| (draw - centre).powi(2)));
        let halves = squares.chunks(1000).flat_map(|chain| <[_; 2]>::from(chain.split_at(middle)));
        let means = Vec::from_iter(halves.clone().map(mean));
        let within =
            halves.map(|half| variance(half) * (half.len() - 1) as f64).sum::<f64>() / 3992.0;
        let expected = (0.998 + variance(&means) / within).sqrt();
        assert!((batched(&skewed, scalars).r_hat - expected).abs() < 1e-5);

        let cauchy = chains(4, 1000, 0.0, |_, x| (std::f64::consts::PI * x).tan());
        assert!(batched(&cauchy, scalars).r_hat < MAX_R_HAT);
    }
}

#[test]
fn draws_that_are_not_finite_have_no_convergence_figures() {
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let mut draws = chains(2, 50, 0.0, |_, x| x);
        draws[0] = bad;
        let e = estimate(2, &draws);
        assert!(has_no_convergence_figures(e) && !e.mean.is_finite());
        assert_eq!(e.quantiles[2].is_finite(), !bad.is_nan());
    }
}

#[test]
fn a_few_draws_have_a_mean_at_most() {
    assert!(Estimator::new(0, 0).estimate(&[]).mean.is_nan());
    for length in 1..4 {
        let e = estimate(2, &chains(2, length, 0.0, |_, x| x));
        assert!(e.mean.is_finite() && has_no_convergence_figures(e));
    }
}
