//! Data that goes against what the fast path assumes, and long chains of branches.

use forge_compiler::compile::{Listing, Options, Purpose, compile};
use forge_compiler::lengths::Lengths;
use forge_inference::density::Density;
use serde_json::{Value, json};

use crate::assert_agree;
use crate::case::{Case, evaluate};

const DATA: &str = "\
data x: real[N]
data y: real[N]
data seen: int(lower = 0, upper = 1)[N]
data k: int(lower = 0)[N]
data A: int[N, 3]
param a ~ normal(0, 1)
param s ~ lognormal(0, 1)
param p ~ beta(2, 2)
param b: real[3] ~ normal(0, 1)
";

/// `x` has both signs. `y` is positive where it is seen, and elsewhere a vast negative placeholder.
fn data(rows: usize) -> Value {
    let column = |entry: &dyn Fn(usize) -> Value| Vec::from_iter((0..rows).map(entry));
    json!({
        "x": column(&|i| json!((i as f64 + 0.5).sin())),
        "y": column(&|i| json!(if i % 3 == 1 { -1e200 } else { 0.1 + (i % 7) as f64 })),
        "seen": column(&|i| json!(u8::from(i % 3 != 1))),
        "k": column(&|i| json!(if i % 3 == 1 { 0 } else { i % 5 })),
        "A": column(&|i| json!([i % 2, i % 3, 1])),
    })
}

/// Whether guards were waived and zeros made strong, once the fast path has given the interpreter's answer.
fn waived(statements: &str, rows: usize) -> (bool, bool) {
    println!("{statements}, on {rows} rows");
    let mut case = Case::of(&format!("{DATA}{statements}\n"), &data(rows));
    let compiled = case.compile(true);
    let dimension = case.posterior(&compiled).dimension();
    let position = case.generator.reals(dimension);
    let posterior = case.posterior(&compiled);
    assert_agree("optimised", &evaluate(&posterior, &position), &case.interpreted(&position));
    assert!(posterior.fast_path_answers(&position, &mut vec![0.0; dimension]).unwrap());
    (!posterior.waivers().sites.is_empty(), posterior.waivers().strong_zeros)
}

#[test]
fn what_stands_in_a_branch_that_the_data_does_not_take_fails_no_guard() {
    for statements in [
        "for i in 1:N { if seen[i] { y[i] ~ lognormal(a, s) } }",
        "for i in 1:N { if y[i] > 0 { y[i] ~ student_t(4, a, s) } else { target += log(p) } }",
        "target += if seen { logpdf(gamma(s, 1 + p), y) } else { log(p) }",
        "target += if seen { logpdf(cauchy(a * x, s), y) } else { 0 }",
        "let lp = logpdf(lognormal(a, s), y)\ntarget += if seen { lp + sin(lp) } else { 0 }",
        "if N < 0 { y ~ exponential(s) }",
        "for i in 1:N { for j in 1:3 { if seen[i] * A[i, j] { y[i] ~ lognormal(b[j], s) } } }",
    ] {
        for rows in [0, 2, 131, 2500] {
            assert_eq!(waived(statements, rows), (false, false));
        }
    }
}

#[test]
fn a_guard_that_the_data_fails_is_waived_and_the_rest_of_the_fast_path_stays() {
    for statements in [
        "target += log_add_exp(logpdf(lognormal(a, s), x), logpdf(normal(a, 1), x))",
        "target += logsumexp([if n < 4 { -inf } else { sum(logpdf(binomial(n, p), k)) } for n in 1:40])",
        "target += logsumexp([sum(logpdf(binomial(n, p), k)) + logpdf(poisson(s), n) for n in 0:9])",
        "5000 + k ~ binomial(20000, p)",
        "for i in 1:N { target += logsumexp([if A[i, j] { b[j] * x[i] } else { -inf } for j in 1:3]) }",
    ] {
        for rows in [5, 131] {
            assert_eq!(waived(statements, rows), (true, false));
        }
    }
}

#[test]
fn a_guard_still_fails_in_a_branch_that_is_taken() {
    let text = format!("{DATA}for i in 1:N {{ if !seen[i] {{ y[i] ~ lognormal(a, s) }} }}\n");
    let case = Case::of(&text, &data(9));
    let compiled = compile(&case.model, Options::new(Purpose::Sample)).unwrap();
    let env = forge_engine::environment::Environment::new(&case.model, &case.dataset, case.kernels);
    let density = forge_engine::posterior::Posterior::new(env, &compiled)
        .map(|posterior| evaluate(&posterior, &[0.1; 6]).density);
    assert_eq!(density.ok(), None, "the data is refused");

    let text = format!("{DATA}target += if !seen {{ logpdf(lognormal(a, s), y) }} else {{ 0 }}\n");
    let case = Case::of(&text, &data(9));
    let density = evaluate(&case.posterior(&case.compile(true)), &[0.1; 6]).density;
    assert_eq!(density, f64::NEG_INFINITY);
}

#[test]
fn a_zero_that_the_data_puts_under_a_logarithm_needs_no_fallback() {
    for rows in [5, 131] {
        let found = [
            "k ~ binomial(5, p * seen)",
            "k ~ poisson(s * seen)",
            "for i in 1:N { target += logsumexp(log(p * A[i]) + b) }",
        ]
        .map(|statement| waived(statement, rows));
        assert!(found.contains(&(false, true)), "{found:?}");
    }
}

#[test]
fn a_root_of_what_the_data_makes_zero_has_a_gradient() {
    for (root, when) in [
        ("(k[i] / s)^p", "k[i]"),
        ("sqrt(k[i] * s)", "k[i]"),
        ("sqrt(sum((A[i, 1:2] / exp(b[1:2]))^2))", "A[i, 1] + A[i, 2]"),
    ] {
        let statement = |mean: &str| format!("for i in 1:N {{ x[i] ~ normal({mean}, 1) }}");
        let [bare, guarded] = [root, &format!("if {when} > 0 {{ {root} }} else {{ 0 }}")]
            .map(|mean| Case::of(&format!("{DATA}{}\n", statement(mean)), &data(131)));
        let expected = guarded.interpreted(&[0.1; 6]);
        assert!(expected.gradient.iter().all(|x| x.is_finite()));
        assert_agree(root, &evaluate(&bare.posterior(&bare.compile(true)), &[0.1; 6]), &expected);
        assert_eq!(waived(&statement(root), 131), (false, true));
    }
}

#[test]
fn padding_that_fails_a_guard_does_not_keep_gpus_from_the_fast_path() {
    for (last, is_usual) in [("k[i]", true), ("k[i] + 1", false)] {
        let statement = format!(
            "for i in 1:N {{ target += logsumexp([logpdf(binomial(k[i], p), j) + a * j for j in 0:{last}]) }}"
        );
        let case = Case::of(&format!("{DATA}{statement}\n"), &data(131));
        let compiled = case.compile(true);
        let posterior = case.posterior(&compiled);
        assert!(matches!(posterior.lengths(), Lengths::Padded(_)));
        assert_eq!(posterior.gpus_take_fast_path(), is_usual);
        assert_eq!(posterior.unusual_data().is_empty(), is_usual);
        assert_agree(last, &evaluate(&posterior, &[0.1; 6]), &case.interpreted(&[0.1; 6]));
    }
}

#[test]
fn data_is_not_summed_ahead_at_the_cost_of_cancelling_or_overflowing() {
    let density = |term: &str, data: Value, a: f64| {
        let text = format!("data x: real[N]\ndata z: real[N]\nparam a\ntarget += sin({term})\n");
        let case = Case::of(&text, &data);
        evaluate(&case.posterior(&case.compile(true)), &[a]).density
    };
    // Every term is exact, and the sums of the data are not.
    let x = Vec::from_iter((0..1024).map(|i| 1e12 + f64::from(i * i % 97) / 1024.0));
    let near = json!({ "x": x, "z": Vec::from_iter(x.iter().map(|x| x + 1.0 / 8192.0)) });
    for term in ["sum(x * a - z * a)", "sum(x * a - z * sqrt(a / 2))", "sum(x * a - z / 2)"] {
        assert!((density(term, near.clone(), 0.5) - (-0.0625_f64).sin()).abs() < 1e-15, "{term}");
    }
    let vast = json!({ "x": vec![2_f64.powi(1020); 1024], "z": vec![0; 1024] });
    let found = density("sum(x * a) / 1024", vast, 2_f64.powi(-1020));
    assert!((found - 1_f64.sin()).abs() < 1e-15, "{found}");
}

#[test]
fn a_large_origin_cancels_in_each_row() {
    // Times in seconds, whose products with a half are exact.
    let offsets = Vec::from_iter((0..20_000).map(|i| f64::from(i * i % 9973) / 1048576.0));
    let data = json!({ "t": Vec::from_iter(offsets.iter().map(|offset| 1.7e9 + offset)) });
    let total = offsets.iter().sum::<f64>() / 2.0;
    for (term, expected) in [("t * s - t0 * s", total), ("sqrt(sum(t * s - t0 * s))", total.sqrt())]
    {
        let case =
            Case::of(&format!("data t: real[N]\nparam t0\nparam s\ntarget += {term}\n"), &data);
        assert_eq!(evaluate(&case.posterior(&case.compile(true)), &[1.7e9, 0.5]).density, expected);
    }
}

#[test]
fn data_that_is_summed_ahead_meets_an_infinite_coefficient_as_each_term_would() {
    // The coefficient is infinite, and the data has one sign, a zero, both signs or no rows.
    for (term, rows) in [("k + 1", 5), ("k", 5), ("2 * x", 5), ("2 * x", 0)] {
        let statement = format!("target += tanh(sum(({term}) * exp(800 + a)))");
        let case = Case::of(&format!("{DATA}{statement}\n"), &data(rows));
        let density = evaluate(&case.posterior(&case.compile(true)), &[0.1; 6]).density;
        let expected = case.interpreted_density(&[0.1; 6]);
        assert_eq!(expected.is_nan(), rows > 0 && term != "k + 1", "{term}");
        let is_right = if expected.is_nan() {
            density == f64::NEG_INFINITY
        } else {
            (density - expected).abs() < 1e-12
        };
        assert!(is_right, "{term} on {rows} rows gives {density}, not {expected}");
    }
}

fn listing(statements: &str, listing: Listing) -> String {
    let case = Case::of(&format!("{DATA}{statements}\n"), &data(3));
    let options = Options { listing: Some(listing), ..Options::new(Purpose::Sample) };
    let compiled = compile(&case.model, options).unwrap();
    let gradient = compiled.fast_path(&case.model, Default::default()).unwrap();
    format!("{}{}", gradient.listing, compiled.checks.listing)
}

#[test]
fn ints_of_the_data_are_made_real_at_load() {
    for statements in [
        "x ~ normal(A @ b, s)",
        "x ~ normal((columns(x) >= [-0.5, 0, 0.5]) @ b, s)",
        "for i in 1:N { x[i] ~ normal(sum([sin(b[j]) * A[i, j] for j in 1:3]), s) }",
        "for i in 1:N { x[i] ~ normal(A[N + 1 - i] @ b, s) }",
    ] {
        let loops = listing(statements, Listing::Loops);
        assert!(!loops.split(", at load").next().unwrap().contains("toreal"), "{loops}");
        waived(statements, 131);
    }
}

/// Of statements and of values, with conditions on data and on a parameter.
fn chains(arms: usize) -> Vec<String> {
    let chain = |subject: &str, arm: &dyn Fn(usize) -> String| {
        let branch =
            |k| format!("if {subject} < {} {{ {} }}", 2.0 * k as f64 / arms as f64 - 1.0, arm(k));
        Vec::from_iter((1..arms).map(branch)).join(" else ") + &format!(" else {{ {} }}", arm(arms))
    };
    let forms = ["x[i]", "x[i] * p"].map(|subject| {
        [
            chain(subject, &|k| format!("k[i] ~ normal(a * x[i] * {k} + b[1], s)")),
            format!("k[i] ~ normal({}, s)", chain(subject, &|k| format!("exp(a * x[i] / {k})"))),
        ]
    });
    forms.concat().iter().map(|body| format!("for i in 1:N {{ {body} }}")).collect()
}

#[test]
fn a_chain_of_branches_takes_the_first_arm_that_holds() {
    forge_front::deep_stack::on_deep_stack(|| {
        for statements in [5, 8, 9, 23].into_iter().flat_map(chains) {
            waived(&statements, 131);
        }
    })
    .unwrap();
}

#[test]
fn the_code_for_a_chain_of_branches_grows_with_its_length_and_not_its_square() {
    forge_front::deep_stack::on_deep_stack(|| {
        for (short, long) in chains(20).iter().zip(chains(80)) {
            for stage in [Listing::Ir, Listing::Clif] {
                let [short, long] = [short, &long].map(|text| listing(text, stage).lines().count());
                assert!(long < 7 * short, "{stage:?} has {short} lines, and then {long}");
            }
        }
    })
    .unwrap();
}
