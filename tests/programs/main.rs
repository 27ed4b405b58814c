//! Properties of the compiler, over seeded random models.

mod calibration;
mod case;
mod corners;
mod generate;
mod guards;
mod kernels;
mod matrices;
mod odes;
mod planted;
mod powers;
mod processes;
mod products;
mod promises;
mod regrouped;
mod scans;
mod sizes;
mod speed;
#[path = "../support/tools.rs"]
mod tools;
mod transforms;
mod walkers;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use case::{Case, Results, evaluate, for_each_seed};
use forge_front::shard;
use forge_inference::density::Density;

fn assert_close(what: &str, got: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(got.len(), expected.len(), "{what}");
    let scale = expected.iter().fold(1.0, |largest: f64, x| largest.max(x.abs()));
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!(
            (got - expected).abs() <= tolerance * scale,
            "{what} [{index}] is {got}, not {expected}"
        );
    }
}

fn assert_agree(what: &str, got: &Results, expected: &Results) {
    assert_close(&format!("the {what} density"), &[got.density], &[expected.density], 1e-11);
    assert_close(&format!("the {what} gradient"), &got.gradient, &expected.gradient, 1e-10);
    assert_close(&format!("the {what} record"), &got.record, &expected.record, 1e-11);
}

/// Row counts on either side of a vector, an unrolled loop and a tile.
#[test]
fn compiled_code_agrees_with_the_interpreter_and_finite_differences() {
    for_each_seed(200, |seed| {
        let crosses_rows = seed % 2 == 0;
        let rows: &[usize] =
            if crosses_rows { &[0, 1, 2, 5, 11] } else { &[0, 1, 2, 3, 7, 127, 128, 131] };
        let mut case = Case::random(seed, crosses_rows, rows);
        let compiled = [case.compile(false), case.compile(true)];
        let dimension = case.posterior(&compiled[0]).dimension();
        let (position, direction) =
            (case.generator.reals(dimension), case.generator.reals(dimension));
        let expected = case.interpreted(&position);
        assert_agree("plain", &evaluate(&case.posterior(&compiled[0]), &position), &expected);
        let mut posterior = case.posterior(&compiled[1]);
        assert_agree("optimised", &evaluate(&posterior, &position), &expected);
        posterior.use_fallback();
        assert_agree("fallback", &evaluate(&posterior, &position), &expected);

        let step = 1e-6;
        let density = |by: f64| {
            case.interpreted_density(
                &position.iter().zip(&direction).map(|(x, d)| x + by * d).collect::<Vec<_>>(),
            )
        };
        let slope = (density(step) - density(-step)) / (2.0 * step);
        let derivative: f64 = expected.gradient.iter().zip(&direction).map(|(g, d)| g * d).sum();
        let rounding = 4.0 * f64::EPSILON * expected.density.abs() / step;
        assert_close("the directional derivative", &[derivative], &[slope], 1e-6 + rounding);
    });
}

#[test]
fn many_blocks_add_up_to_what_the_interpreter_gives() {
    for_each_seed(16, |seed| {
        let mut case = Case::random(1_000_000 + seed, false, &[1281, 2600]);
        let compiled = case.compile(true);
        let dimension = case.posterior(&compiled).dimension();
        let position = case.generator.reals(dimension);
        assert_agree(
            "optimised",
            &evaluate(&case.posterior(&compiled), &position),
            &case.interpreted(&position),
        );
    });
}

/// The check on the IR is what fails if the analysis lets through an operation that couples rows.
#[test]
fn a_model_is_refused_or_gives_the_same_bits_on_any_number_of_devices() {
    let [accepted, refused] = [0, 0].map(AtomicUsize::new);
    for_each_seed(160, |seed| {
        let crosses_rows = seed % 4 != 0;
        let mut case = Case::random(2_000_000 + seed, crosses_rows, &[3, 1281, 5003, 10_007]);
        let plan = shard::analyse(&case.model, &case.sources);
        if !plan.faults.is_empty() {
            refused.fetch_add(1, Relaxed);
            return;
        }
        accepted.fetch_add(1, Relaxed);
        forge_compiler::shard_check::verify(&case.model, &plan).unwrap();
        let compiled = case.compile(true);
        let dimension = case.posterior(&compiled).dimension();
        let position = case.generator.reals(dimension);
        let mut posterior = case.posterior(&compiled);
        let whole = evaluate(&posterior, &position);
        for devices in 2..=7 {
            posterior.shard(devices, devices.min(3));
            assert!(evaluate(&posterior, &position) == whole, "{devices} devices differ from one");
        }
    });
    let counts = [accepted, refused].map(AtomicUsize::into_inner);
    assert!(
        counts.iter().all(|count| count * 8 > counts[0] + counts[1]),
        "too few of one kind: {counts:?}"
    );
}
