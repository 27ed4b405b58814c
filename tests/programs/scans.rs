//! Scans that run in place, lengths that the data fixes or pads, and sums of varying length.

use forge_compiler::compile::{Options, Purpose, compile};
use forge_compiler::lengths::Lengths::{self, AsWritten, Fixed, Padded};
use forge_inference::density::Density;
use serde_json::{Value, json};

use crate::case::{Case, evaluate};
use crate::{assert_agree, assert_close};

/// Compares both gradients with the interpreter, and that with finite differences.
fn assert_right(model: &str, data: &Value) -> Lengths {
    println!("{model}");
    let mut case = Case::of(model, data);
    let compiled = case.compile(true);
    let dimension = case.posterior(&compiled).dimension();
    let [position, direction] = [dimension; 2].map(|length| case.generator.reals(length));
    let (mut posterior, expected) = (case.posterior(&compiled), case.interpreted(&position));
    let lengths = posterior.lengths();
    assert!(posterior.gpus_take_fast_path());
    assert_agree("fast", &evaluate(&posterior, &position), &expected);
    posterior.use_fallback();
    assert_agree("fallback", &evaluate(&posterior, &position), &expected);
    let [ahead, behind] = [1e-6, -1e-6].map(|by| {
        let moved = position.iter().zip(&direction).map(|(x, d)| x + by * d);
        case.interpreted_density(&moved.collect::<Vec<_>>())
    });
    let derivative: f64 = expected.gradient.iter().zip(&direction).map(|(g, d)| g * d).sum();
    assert_close("the directional derivative", &[derivative], &[(ahead - behind) / 2e-6], 1e-6);
    lengths
}

fn waves(length: usize) -> Vec<f64> {
    (0..length).map(|at| (1.0 + at as f64).sin()).collect()
}

const SERIES: &str = "data w: real[N]\ndata A: int\ndata B: int\ndata who: index(N)[T]\n\
    data whom: index(N)[T]\nparam a\nparam b: real[N]\nlet day = [d for d in 1:N]\n";

const UPDATES: &[&str] = &[
    "scan i in A:B from s = b { if day == i { sin(a + sum(s * w)) } else { s } }",
    "scan i in A:B from s = b { if i - 2 != day { s } else { sin(s * w + a) } }",
    "scan i in 2:N from s = b {\n\
        if day == i { sin(sum([s[j] * b[i - j] for j in 1:i - 1]) + sum(s[1:i - 1])) } else { s }\n}",
    "scan i in 2:N from s = b {\n\
        [if j == i { sin(a * sum([s[i - k] * w[k] for k in 1:i - 1])) } else { s[j] } for j in 1:N]\n}",
    "scan i in 2:N - 1 from s = b { if day == i { sin(s[i - 1] * s[i] + a * s[i + 1]) } else { s } }",
    "scan t in 1:T from s = b {\nlet gain = sin(a + s[who[t]] - s[whom[t]])\n\
        s + (if day == who[t] { gain } else { 0 }) - (if day == whom[t] { gain } else { 0 })\n}",
    "scan i in A:B from s = b { if day == N - i { sin(a * s[1]) + s } else { s } }",
    "scan i in A:B from s = b { concat(s[2:N], sin(a + s @ w)) }",
    "scan i in A:B from s = b { concat(sin(a + s @ reverse(b)), s[1:N - 1]) }",
];

fn series(length: usize, [first, last]: [i64; 2]) -> Value {
    let pick = |by: usize| Vec::from_iter((0..7).map(|t| 1 + t * by % length));
    json!({ "w": waves(length), "A": first, "B": last, "who": pick(3), "whom": pick(5) })
}

#[test]
fn a_state_that_is_updated_in_place_keeps_its_every_step() {
    for update in UPDATES {
        let model = format!("{SERIES}output steps = {update}\ntarget += sin(steps * w)\n");
        for (length, range) in [(1, [1, 1]), (9, [3, 2]), (10, [-3, 14]), (21, [4, 17])] {
            assert_right(&model, &series(length, range));
        }
    }
}

#[test]
fn a_matrix_state_may_be_updated_a_row_at_a_time_within_a_loop() {
    let model = "for m in 1:T {\nlet steps = scan i in who[m]:N from s = outer(b, w) {\n\
        [if j == i { sin(a * m + sum(s[1:i - 1], axis = 1)) } else { s[j] } for j in 1:N]\n}\n\
        target += sin(last(steps) @ w)\n}\n";
    assert_right(&format!("{SERIES}{model}"), &series(11, [0, 0]));
}

/// A copy of the state at each step would be an array with two axes.
#[test]
fn no_step_copies_a_state_that_is_updated_in_place() {
    for update in UPDATES {
        let model = format!("{SERIES}target += sin(last({update}))\n");
        let case = Case::of(&model, &series(12, [2, 9]));
        let listing = Some(forge_compiler::compile::Listing::Loops);
        let compiled = compile(&case.model, Options { listing, ..Options::new(Purpose::Sample) });
        let compiled = compiled.unwrap();
        let listing = &case.posterior(&compiled).module().listing;
        let evaluation = listing.split("at load").next().unwrap();
        let is_matrix =
            |line: &&str| line.contains(" = s") && line.contains(" [") && line.contains(',');
        assert_eq!(evaluation.lines().find(is_matrix), None, "{update}");
    }
}

#[test]
fn a_step_may_read_all_that_came_before() {
    let declarations = "data A: int\ndata B: int\nparam a\n";
    let outputs = |scan: &str| {
        let model = format!("{declarations}output z = {scan}\ntarget += sin(z)\n");
        let data = json!({ "A": -1, "B": 4 });
        assert_right(&model, &data);
        let case = Case::of(&model, &data);
        evaluate(&case.posterior(&case.compile(true)), &[1.0]).record[1..].to_vec()
    };
    for range in ["A:B", "3:8"] {
        let doubling = format!("scan t in {range} from s = a {{ sum(earlier(s)) }}");
        assert_eq!(outputs(&doubling), [1.0, 2.0, 4.0, 8.0, 16.0, 32.0]);
        let catalan =
            format!("scan t in {range} from s = 1 {{ earlier(s) @ reverse(earlier(s)) }}");
        assert_eq!(outputs(&format!("a * ({catalan})")), [1.0, 2.0, 5.0, 14.0, 42.0, 132.0]);
    }
    let fibonacci =
        "scan t in 1:B + 2 from s = a { s + (if t > 1 { earlier(s)[t - 1] } else { 0 }) }";
    assert_eq!(outputs(fibonacci), [1.0, 2.0, 3.0, 5.0, 8.0, 13.0]);
    let columns = "last(scan t in 1:B from s = [a, 0] { reverse(sum(earlier(s), axis = 1)) })";
    assert_eq!(outputs(columns), [4.0, 4.0]);
}

#[test]
fn only_a_state_has_earlier_values_and_a_model_may_have_its_own_earlier() {
    let errors = |text: &str| {
        let analysis =
            forge_front::check::analyse("model.bfm", text.into(), &mut |_| unreachable!());
        analysis.model.is_none().then(|| format!("{:?}", analysis.diagnostics))
    };
    for wrong in ["earlier(2)", "scan t in 1:3 from s = 1 { sum(earlier(s + t)) }"] {
        assert!(
            errors(&format!("output z = {wrong}\n")).unwrap().contains("takes a state of a scan")
        );
    }
    assert_eq!(
        errors("fn earlier(t) { t - 1 }\nlet earlier = 2\noutput z = earlier(earlier)\n"),
        None
    );
}

const RAGGED: &str = "data first: int[N]\ndata m: int[N]\ndata y: int[N]\ndata x: real[M]\n\
    data X: real[M, N]\nparam a\nparam b: real[M]\n";

/// The last run ends where the array does.
fn runs(rows: usize, shortest: usize, longest: usize) -> Value {
    let lengths = Vec::from_iter((0..rows).map(|n| longest - n % (1 + longest - shortest)));
    let first =
        Vec::from_iter((0..rows).map(|n| if n + 1 == rows { 51 - lengths[n] } else { 1 + n % 7 }));
    let y = Vec::from_iter((0..rows).map(|n| 1 + n / 3 % (lengths[n] + 1)));
    json!({ "first": first, "m": lengths, "y": y, "x": waves(50), "X": vec![waves(rows); 50] })
}

#[test]
fn ragged_rows_give_the_same_padded_or_not() {
    let statements = [
        "y[n] ~ categorical_logit(cumsum(concat(0, a * n / N - run)))",
        "y[n] ~ ordered_logistic(a, cumsum(exp(run)))",
        "target += log(-diff(concat(1, inv_logit(a - cumsum(exp(run))), 0))[y[n]])",
        "target += sin(sum(run * x[first[n]:first[n] + m[n] - 1]) + prod(run))",
        "target += max(concat(run, a)) - min(concat(reverse(run), run, a)) * a",
        "for k in 1:m[n] { X[k, n] ~ normal(sum(run[1:k]), exp(run[m[n] + 1 - k])) }",
        "target += sin(concat(a, scan k in 1:m[n] from s = a { sin(s * run[k]) })[m[n] + 1])",
        "target += sum(outer(run, run) @ run) + sum(run > a) * a",
    ];
    for statement in statements {
        let run = "let run = b[first[n]:first[n] + m[n] - 1]";
        let model = format!("{RAGGED}for n in 1:N {{\n{run}\n{statement}\n}}\n");
        assert_eq!(assert_right(&model, &runs(131, 0, 3)), Padded(3));
        assert_eq!(assert_right(&model, &runs(30, 7, 10)), Padded(11));
        assert_eq!(assert_right(&model, &runs(3, 2, 4)), AsWritten);
    }
}

#[test]
fn what_cannot_be_padded_is_left_as_written() {
    let model = format!("{RAGGED}for n in 1:N {{ target += sin(cumsum(sort(b[1:m[n]]))) }}\n");
    assert_eq!(assert_right(&model, &runs(40, 0, 3)), AsWritten);
}

#[test]
fn long_sums_may_run_backward_across_columns_or_off_an_end() {
    for term in [
        "b[j] * X[m[n] + 1 - j, n]",
        "b[m[n] + 1 - j] * b[first[n] + j - 1]",
        "outer(b, b)[j, 3] * x[51 - j]",
        "if first[n] + j > 4 { b[first[n] + j - 4] * x[j] } else { a }",
        "if j < 38 { b[38 - j] } else { 0 }",
    ] {
        let sum = format!("sum([{term} for j in 1:m[n]])");
        let model = format!("{RAGGED}for n in 1:N {{ target += sin(a * {sum}) }}\n");
        assert_eq!(assert_right(&model, &runs(45, 0, 41)), AsWritten);
    }
}

const HMM: &str = "data y: real[T]\ndata allowed: real[K, K]\nparam mu: real[K]\n\
    param A: simplex[K, K]\nlet log_lik = [-20 * (y[t] - mu)^2 for t in 1:T]\n\
    let transition = A * allowed\n";

#[test]
fn a_hidden_markov_model_agrees_with_the_forward_algorithm() {
    let built_in = format!("{HMM}target += hmm_marginal(log_lik, transition, mu)\n");
    let by_hand = format!(
        "{HMM}target += logsumexp(last(scan t in 2:T from f = mu + log_lik[1] {{\n\
        log_lik[t] + [logsumexp(f + log(transition[:, k] + 1e-300)) for k in 1:K]\n}}))\n"
    );
    for (states, lengths) in [(1, AsWritten), (2, Fixed(2)), (5, Fixed(5)), (9, AsWritten)] {
        for backward in [1.0, 0.0] {
            let row = |j| Vec::from_iter((0..states).map(|k| if k < j { backward } else { 1.0 }));
            let data = json!({ "y": waves(9), "allowed": Vec::from_iter((0..states).map(row)) });
            let [got, expected] = [&built_in, &by_hand].map(|model| {
                assert_eq!(assert_right(model, &data), lengths);
                Case::of(model, &data).interpreted(&waves(states * states))
            });
            assert_agree("marginal", &got, &expected);
        }
    }
}

#[test]
fn a_softmax_in_each_row_is_compiled_for_its_size() {
    let model = "data y: int[N]\ndata w: real[K]\nparam b: real[K]\n\
        for n in 1:N { y[n] ~ categorical_logit(b * w * n / N) }\n";
    for (size, lengths) in [(3, Fixed(3)), (8, Fixed(8)), (9, AsWritten)] {
        let y = Vec::from_iter((0..133).map(|n| 1 + n % size));
        assert_eq!(assert_right(model, &json!({ "y": y, "w": waves(size) })), lengths);
    }
}

#[test]
fn a_size_may_be_computed_from_many_rows() {
    let model = "data g: index(J)[N]\ndata y: int[N]\nlet m = [max(y * (g == j)) for j in 1:J]\n\
        param b: real[sum(m)] ~ normal(0, 1)\nparam c: real[m[2]] ~ normal(1, 1)\n";
    let g = Vec::from_iter((0..600).map(|n| 1 + n % 3));
    let y = Vec::from_iter((0..600).map(|n| n % 3 * 2 + n / 300));
    let case = Case::of(model, &json!({ "g": g, "y": y }));
    let compiled = case.compile(true);
    let gradient = evaluate(&case.posterior(&compiled), &[0.0; 12]).gradient;
    assert_eq!(gradient, [vec![0.0; 1 + 3 + 5], vec![1.0; 3]].concat());
}
