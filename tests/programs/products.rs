//! Dense layers and other products across rows give what the interpreter gives.

use forge_inference::density::Density;
use forge_runtime::cuda::open_emulated;
use forge_runtime::kernels::{Isa, Kernels};
use forge_runtime::random::Stream;
use serde_json::{Value, json};

use crate::assert_agree;
use crate::case::{Case, evaluate, for_each_seed};
use crate::tools::has_program;

const DECLARATIONS: &str = "data y: real[N]\ndata X: real[N, D]\ndata g: index(J)[N]\n\
    data F: real[H, D]\ndata T: real[N, 3, D]\nparam W: real[D, H]\nparam V: real[H, H]\n\
    param b: real[H]\nparam E: real[J, D]\nparam s: real(lower = 0)\n";

const MODELS: &[&str] = &[
    "y ~ normal(tanh(X @ W + b) @ b, s)",
    "y ~ normal(tanh(dense(tanh(X @ W), V, b)) @ b, s)",
    "for n in 1:N { y[n] ~ normal(logsumexp([b[h] + X[n] @ W[:, h] for h in 1:H] + 0 * s), 1) }",
    "for n in 1:N { y[n] ~ normal(sum(sin([sum(V[h] * tanh(X[n] @ W)) for h in 1:H])), s) }",
    "y ~ normal(sin(X @ (s * W)) @ b, 1)",
    "y ~ normal(sin(log1p(X^2) @ W) @ b, s)",
    "y ~ normal(sin(E[g] @ W) @ b, s)",
    "for n in 1:N { y[n] ~ normal(sum(tanh(F @ (X[n] * E[g[n]]))), s) }",
    "for n in 1:N { if y[n] > 0 { y[n] ~ normal(tanh(V @ tanh(X[n] @ W)) @ b, s) } }",
    "y ~ normal(if y > 0 { tanh(X @ W) @ b } else { s }, 1)",
    "for n in 1:N { y[n] ~ normal(sum([tanh(T[n, t] @ W) @ b for t in 1:3]), s) }",
    "for n in 1:N {\n let h = scan t in 1:3 from h = b { tanh(V @ h + T[n, t] @ W) }\n\
        y[n] ~ normal(sum(h), s) }",
    "y ~ logistic(X @ E[1] * (1 + X @ sin(E[2])), exp(X @ E[3]))",
    "let A = X > 0\ny ~ logistic(A @ exp(E[1]) * y + A @ (s * E[2]), 1)",
    "param U: real[11, 14]\nfor n in 1:N {\n let own = [sin(k * s * y[n]) for k in 1:10]\n\
        y[n] ~ normal(sum(tanh(U @ concat(1, own, [s, s^2, 2]))), 1) }",
    "param U: real[300, 3]\nparam R: real[12, 300]\n\
        for n in 1:N { y[n] ~ normal(sum(sin(R @ tanh(U @ [y[n], s, y[n]^2]) / 20)), 1) }",
];

fn data(rows: usize, inputs: usize, hidden: usize) -> Value {
    let mut random = Stream::new(5, 0, 0, 0);
    let mut matrix = |rows: usize, columns: usize| -> Vec<Vec<f64>> {
        (0..rows).map(|_| (0..columns).map(|_| random.normal() / 2.0).collect()).collect()
    };
    let series: Vec<_> = (0..rows).map(|_| matrix(3, inputs)).collect();
    json!({
        "N": rows, "D": inputs, "H": hidden, "J": 4, "y": matrix(1, rows)[0],
        "X": matrix(rows, inputs), "F": matrix(hidden, inputs), "T": series,
        "g": (0..rows).map(|row| 1 + row % 4).collect::<Vec<_>>(),
    })
}

#[test]
fn every_way_of_writing_a_layer_agrees_with_the_interpreter() {
    let sizes = [[1, 1, 1], [9, 5, 7], [33, 2, 13], [131, 6, 2]];
    for_each_seed(MODELS.len() as u64, |seed| {
        println!("{}", MODELS[seed as usize]);
        let text = format!("{DECLARATIONS}{}", MODELS[seed as usize]);
        let mut cases = sizes.map(|[n, d, h]| Case::of(&text, &data(n, d, h)));
        let compiled = cases[0].compile(true);
        for (case, isa) in cases.iter_mut().zip(Isa::supported().into_iter().cycle()) {
            case.kernels = Kernels::new(isa).unwrap();
            let dimension = case.posterior(&compiled).dimension();
            let position = case.generator.reals(dimension);
            let (expected, mut posterior) =
                (case.interpreted(&position), case.posterior(&compiled));
            assert_agree("optimised", &evaluate(&posterior, &position), &expected);
            posterior.use_fallback();
            assert_agree("fallback", &evaluate(&posterior, &position), &expected);
        }
    });
}

#[test]
fn layers_give_the_same_bits_on_any_number_of_devices() {
    let data = data(2900, 5, 7);
    for_each_seed(MODELS.len() as u64, |seed| {
        let mut case = Case::of(&format!("{DECLARATIONS}{}", MODELS[seed as usize]), &data);
        let compiled = case.compile(true);
        let dimension = case.posterior(&compiled).dimension();
        let (position, mut posterior) =
            (case.generator.reals(dimension), case.posterior(&compiled));
        let whole = evaluate(&posterior, &position);
        posterior.shard(3, 2);
        assert!(evaluate(&posterior, &position) == whole, "{}", MODELS[seed as usize]);
    });
}

#[test]
fn layers_agree_on_the_cuda_emulator() {
    let data = data(131, 5, 7);
    for_each_seed(if has_program("c++") { MODELS.len() as u64 } else { 0 }, |seed| {
        let mut case = Case::of(&format!("{DECLARATIONS}{}", MODELS[seed as usize]), &data);
        let compiled = case.compile(true);
        let dimension = case.posterior(&compiled).dimension();
        let (position, mut posterior) =
            (case.generator.reals(dimension), case.posterior(&compiled));
        let on_cpu = evaluate(&posterior, &position);
        posterior.accelerate(vec![open_emulated("2", 2).unwrap()], 1).unwrap();
        assert_agree(MODELS[seed as usize], &evaluate(&posterior, &position), &on_cpu);
    });
}

/// The rows with an infinite input take the other arm, so their adjoints are zero.
#[test]
fn an_unused_infinite_input_leaves_the_gradient_finite() {
    let text = format!(
        "{DECLARATIONS}let gapped = [if y[n] > 0 {{ X[n] }} else {{ X[n] + inf }} for n in 1:N]\n\
         let out = sum(gapped @ W, axis = 2)\ny ~ normal(if y > 0 {{ out }} else {{ s }}, 1)"
    );
    let mut case = Case::of(&text, &data(40, 3, 9));
    let compiled = case.compile(true);
    let dimension = case.posterior(&compiled).dimension();
    let position = case.generator.reals(dimension);
    let found = evaluate(&case.posterior(&compiled), &position);
    assert_agree("optimised", &found, &case.interpreted(&position));
}
