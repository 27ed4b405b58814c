//! Sizes that the data gives.

use forge_compiler::lengths::Lengths;
use forge_inference::density::Density;
use serde_json::json;

use crate::case::{Case, evaluate};
use crate::{assert_agree, assert_close};

/// With equal values, the order in which the mean is summed decides whether all or none are above it.
#[test]
fn every_program_gives_a_size_the_same_value() {
    for size in ["sum(x > mean(x))", "N * (x[1] > mean(x))", "sum(x < mean(x)) // 2"] {
        let text = format!(
            "data x: real[N]\nparam b: real[{size}] ~ normal(0, 1)\nparam c ~ normal(0, 1)\n\
             output count = {size}\noutput twice = [2 * c for i in 1:{size}]\n"
        );
        for (value, rows) in [(0.1, 20_000), (0.7, 20_000), (0.3, 300), (0.1, 3000), (0.7, 600)] {
            let case = Case::of(&text, &json!({ "x": vec![value; rows] }));
            let compiled = case.compile(true);
            let mut posterior = case.posterior(&compiled);
            let length = posterior.dimension() - 1;
            let position = vec![0.5; length + 1];
            let found = evaluate(&posterior, &position);
            assert_eq!(found.gradient, vec![-0.5; length + 1], "{size} of {rows} × {value}");
            assert_eq!(
                found.record,
                [position.clone(), vec![length as f64], vec![1.0; length]].concat()
            );
            posterior.use_fallback();
            assert_agree("fallback", &evaluate(&posterior, &position), &found);
        }
    }
}

#[test]
fn data_may_be_declared_with_such_a_size() {
    let text = "data x: real[N]\ndata y: real[sum(x > mean(x))]\nparam a\ny ~ normal(a, 1)\n";
    let data = json!({ "x": Vec::from_iter(0..1000), "y": vec![2; 500] });
    let case = Case::of(text, &data);
    let found = evaluate(&case.posterior(&case.compile(true)), &[1.0]);
    assert_close("the gradient", &found.gradient, &[500.0], 1e-12);
}

#[test]
fn the_size_of_each_rows_own_covariance_is_fixed_at_load() {
    let text = "data Y: real[N, D]\nparam s: positive[D]\nparam mu: real[D]\n\
        for i in 1:N { Y[i] ~ multi_normal(mu, outer(Y[i], Y[i]) + diag(s)) }\n";
    for size in [2, 3, 6] {
        let row = |i: usize| Vec::from_iter((0..size).map(|j| ((i * size + j) as f64).sin()));
        let mut case = Case::of(text, &json!({ "Y": Vec::from_iter((0..131).map(row)) }));
        let (compiled, position) = (case.compile(true), case.generator.reals(2 * size));
        let posterior = case.posterior(&compiled);
        assert_eq!(posterior.lengths(), Lengths::Fixed(size));
        assert_agree("optimised", &evaluate(&posterior, &position), &case.interpreted(&position));
    }
}
