//! The CUDA back end against the CPU's, under the emulator.

use forge_engine::gpu_check::GpuError;
use forge_inference::density::{Density, Query};
use forge_runtime::cuda::open_emulated;
use serde_json::json;

use crate::case::{Case, evaluate, for_each_seed};
use crate::tools::has_program;
use crate::{assert_agree, assert_close};

#[test]
fn kernels_agree_with_the_cpu_and_give_the_same_bits_on_any_number_of_gpus() {
    for_each_seed(if has_program("c++") { 24 } else { 0 }, |seed| {
        let mut case = Case::random(4_000_000 + seed, false, &[0, 1, 33, 129, 1281, 3900]);
        let compiled = case.compile(true);
        let dimension = case.posterior(&compiled).dimension();
        let positions = [0; 3].map(|_| case.generator.reals(dimension));
        let mut posterior = case.posterior(&compiled);
        if seed % 3 == 0 {
            posterior.use_fallback();
        }
        let on_cpu = evaluate(&posterior, &positions[1]);
        let mut gpus = open_emulated("4", 4).unwrap();
        posterior.accelerate(vec![gpus.split_off(3)], 1).unwrap();
        let on_one = evaluate(&posterior, &positions[1]);
        assert_agree("GPU's", &on_one, &on_cpu);

        // Nor do the other chains in a launch matter, or there being more of them than lanes.
        posterior.accelerate(vec![gpus], 2).unwrap();
        let checked = posterior.check_gpus(None);
        assert!(matches!(checked, Ok(()) | Err(GpuError::Unchecked)), "{checked:?}");
        let mut gradients = positions.clone();
        let mut queries: Vec<Query> = positions
            .iter()
            .zip(&mut gradients)
            .map(|(at, gradient)| Query::new(at, gradient))
            .collect();
        posterior.evaluator().gradients(&mut queries);
        assert!(queries[1].answer == Ok(on_one.density) && *queries[1].gradient == on_one.gradient);
    });
}

/// The state has a row for each of the data's, so its adjoint is read and added to in one loop.
#[test]
fn a_recurrence_over_whole_columns_is_right_in_many_blocks() {
    let model = "data y: real[N]\ndata K: int\nparam a\nparam b\n\
        let m = last(scan k in 1:K from m = a * y { sin(m * b + y + mean(m * y)) })\ny ~ normal(m, 1)\n";
    let y: Vec<f64> = (0..3000).map(|row| f64::from(row).sin()).collect();
    let case = Case::of(model, &json!({ "y": y, "K": 3 }));
    let (compiled, position) = (case.compile(true), [0.3, 0.7]);
    let (mut posterior, expected) = (case.posterior(&compiled), case.interpreted(&position));
    assert_close(
        "the gradient",
        &evaluate(&posterior, &position).gradient,
        &expected.gradient,
        1e-10,
    );
    if has_program("c++") {
        posterior.accelerate(vec![open_emulated("2", 2).unwrap()], 1).unwrap();
        assert_agree("GPU's", &evaluate(&posterior, &position), &expected);
    }
}
