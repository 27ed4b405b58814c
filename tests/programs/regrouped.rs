//! Merged, reduced and sorted rows give what the interpreter gives from the rows as they are.

use std::mem::discriminant;
use std::sync::Mutex;

use forge_engine::posterior::Obstacle;
use forge_engine::posterior::Regrouping::{self, Merged, Sorted, Sufficient};
use forge_inference::density::Density;
use forge_runtime::random::Stream;
use serde_json::{Value, json};

use crate::assert_agree;
use crate::case::{Case, evaluate, for_each_seed};
use crate::generate::{DECLARATIONS, Generator};

const MERGED: Option<Regrouping> = Some(Merged { rows: 0, into: 0 });
const SUFFICIENT: Option<Regrouping> = Some(Sufficient { rows: 0, groups: 0, into: 0 });
const SORTED: Option<Regrouping> = Some(Sorted { rows: 0, groups: 0, batches: 0 });

pub const DATA: &str = "data x: real[N]\ndata y: real[N]\ndata w: real(lower = 0)[N]\n\
    data X: real[N, K]\ndata dose: real[N]\ndata hit: int(lower = 0, upper = 1)[N]\n\
    data g: index(J)[N]\ndata h: index(H)[N]\ndata region: index(H)[J]\ndata z: real[M]\n\
    param a: real[J]\nparam c: real[H]\nparam b\nparam beta: real[K]\nparam B: real[J, K]\n\
    param s: real(lower = 0)\nparam t: real(lower = 0)[J]\n";

pub fn data(rows: usize) -> Value {
    let mut random = Stream::new(3, 0, 0, 0);
    let mut reals = |n: usize| (0..n).map(|_| random.normal()).collect::<Vec<_>>();
    let [x, y, u, v, w] = [rows; 5].map(&mut reals);
    let (matrix, z): (Vec<_>, _) = ((0..rows).map(|_| reals(3)).collect(), reals(200));
    // Some groups have one row or none.
    let level = |x: &f64, levels: f64| 1.0 + (x.abs() * levels / 4.0).floor().min(levels - 1.0);
    let levels = |reals: &[f64], n| reals.iter().map(|x| level(x, n) as i64).collect::<Vec<_>>();
    json!({
        "x": x, "y": y, "X": matrix, "z": z, "w": w.iter().map(|w| 0.2 + w * w).collect::<Vec<_>>(),
        "dose": levels(&w, 4.0), "hit": x.iter().map(|&x| i64::from(x > 0.3)).collect::<Vec<_>>(),
        "J": 12, "g": levels(&u, 12.0), "H": 5, "h": levels(&v, 5.0), "region": ([1, 2].repeat(6)),
    })
}

/// Gives what became of the rows.
fn assert_right(case: &mut Case) -> Vec<Regrouping> {
    let compiled = case.compile(true);
    let dimension = case.posterior(&compiled).dimension();
    let (position, posterior) = (case.generator.reals(dimension), case.posterior(&compiled));
    assert_agree("regrouped", &evaluate(&posterior, &position), &case.interpreted(&position));
    posterior.regroupings().to_vec()
}

#[test]
fn each_rewrite_fires_however_the_model_is_written() {
    let cases: &[(&str, &[Option<Regrouping>])] = &[
        ("y ~ normal(c[1] + b * x, s)", &[SUFFICIENT]),
        ("for i in 1:N { y[i] - b * x[i] ~ normal(0, s) }", &[SUFFICIENT]),
        ("fn line(u) { (u - mean(u)) / sd(u) * b }\nw ~ lognormal(line(x), s)", &[SUFFICIENT]),
        ("target += -sum((y - X @ beta)^2) / s", &[SUFFICIENT]),
        ("y ~ normal(a[g] + (b + c[h] * hit) * x, t[g])", &[SUFFICIENT]),
        ("for i in 1:N { y[i] ~ normal(B[g[i]] @ X[i], s) }", &[SUFFICIENT]),
        ("y ~ normal(b * x, w)", &[SUFFICIENT]),
        ("y ~ normal(b * x, s / sqrt(w))", &[SUFFICIENT]),
        ("y ~ normal(a[g] + b * x, t[g] * w)", &[SUFFICIENT]),
        ("for i in 1:N { y[i] ~ normal(b * x[i], sqrt(s^2 / w[i])) }", &[SUFFICIENT]),
        ("let spread = 1 / sqrt(s * w)\nw ~ lognormal(X @ beta, spread)", &[SUFFICIENT]),
        ("for i in 1:N { if x[i] > 0 { y[i] ~ normal(b, s * x[i]) } }", &[SUFFICIENT]),
        ("for i in 1:N { if x[i] > 0 { y[i] ~ normal(b, (s * x[i])^-0.5) } }", &[SUFFICIENT]),
        ("for i in 1:N { if hit[i] { y[i] ~ normal(b, s * hit[i] * w[i]) } }", &[SUFFICIENT]),
        ("target += w * logpdf(normal(b * x, s), y)", &[SUFFICIENT]),
        ("y ~ normal(b * exp(-s * dose) + c[1] * x, 1)", &[SUFFICIENT]),
        ("for i in 1:N { if hit[i] { y[i] ~ normal(b * x[i], s) } }", &[SUFFICIENT]),
        ("y ~ normal(if hit { b * x } else { a[g] }, s)", &[SUFFICIENT]),
        ("for i in K + 1:N { y[i] ~ normal(beta @ [y[i - k] for k in 1:K], s) }", &[SUFFICIENT]),
        ("X ~ normal(beta, s)", &[SUFFICIENT]),
        ("hit ~ bernoulli_logit(a[g] + c[h] + b * dose)", &[MERGED]),
        ("dose ~ student_t(4, a[g], s)", &[MERGED]),
        ("dose ~ mixture(softmax(beta), normal(beta, s))", &[MERGED]),
        ("hit ~ poisson_log(a[g] + t[g] * x)", &[SORTED]),
        ("hit ~ bernoulli_logit(t[g] * (c[h] - a[g]) + x)", &[SORTED]),
        ("for i in 1:N { y[i] ~ student_t(4, c[region[g[i]]] + a[g[i]], s) }", &[SORTED]),
        ("for i in 1:N { hit[i] ~ bernoulli_logit(B[g[i]] @ X[i]) }", &[SORTED]),
        ("for i in 1:N { if g[i] < 3 { y[i] ~ cauchy(a[g[i]] * x[i], s) } }", &[SORTED]),
        ("y ~ cauchy(a[g], s)\nz ~ normal(b, s)", &[SORTED, SUFFICIENT]),
        // A negative weight has no square root.
        ("target += x * logpdf(normal(b, s), y)", &[]),
        ("y ~ student_t(4, b * x, s)", &[]),
        ("y ~ student_t(4, b * x, s / sqrt(w))", &[]),
        ("y ~ normal(b * x, sqrt(s^2 + w^2))", &[]),
        ("param e: real[N]\ny ~ normal(e + a[g], s)", &[]),
    ];
    for (statements, expected) in cases {
        println!("{statements}");
        let found = assert_right(&mut Case::of(&format!("{DATA}{statements}\n"), &data(2500)));
        let expected: Vec<_> = expected.iter().flatten().map(discriminant).collect();
        assert!(found.iter().map(discriminant).eq(expected), "{statements}: {found:?}");
    }
}

#[test]
fn random_models_agree_with_the_interpreter_on_data_that_repeats() {
    let found = Mutex::new(Vec::new());
    for_each_seed(60, |seed| {
        let mut generator = Generator::new(7_000_000 + seed, seed % 4 == 0);
        let text = generator.model();
        println!("seed {seed}:\n{}", text.trim_start_matches(DECLARATIONS));
        // What makes every row differ, or reads one in a way that no table serves, has to go.
        let text = text.replace("param e: real[N] ~ normal(0, 1)", "let e = x / 2");
        let text = text.replace("y ~ normal(a, 1 + s)", "y ~ normal(alpha[g], 1 + s)");
        let rows = if seed % 3 == 0 && seed % 4 != 0 { 2100 } else { 70 };
        let mut data = generator.data(rows);
        let repeated: &[&str] = match seed % 3 {
            0 => &[],
            1 => &["x", "X", "hit", "count", "g"],
            _ => &["x", "X", "hit", "count", "g", "y"],
        };
        for &name in repeated {
            data[name] = (0..rows).map(|row| data[name][row * row % 5].clone()).collect();
        }
        let regroupings = assert_right(&mut Case { generator, ..Case::of(&text, &data) });
        found.lock().unwrap().extend(regroupings.iter().map(discriminant));
    });
    let found = found.into_inner().unwrap();
    for kind in [MERGED, SUFFICIENT, SORTED].iter().flatten() {
        assert!(found.contains(&discriminant(kind)), "no model was like {kind:?}");
    }
}

/// Answers to items from so many people that batches are sorted by person too.
pub fn crossed() -> Case {
    crossed_with("ease[item] + slope[item] * ability[person]")
}

fn crossed_with(mean: &str) -> Case {
    let model = "data person: index(P)[N]\ndata item: index(I)[N]\ndata y: real[N]\n\
        param ability: real[P]\nparam ease: real[I]\nparam slope: real[I]\n";
    let column = |of: fn(u32) -> u32| (0..6000).map(of).collect::<Vec<_>>();
    let data = json!({
        "P": 1500, "person": column(|row| row * 37 % 1499 + 1),
        "I": 23, "item": column(|row| row % 23 * (row % 3) / 2 + 1), "y": column(|row| row % 701),
    });
    Case::of(&format!("{model}y ~ cauchy({mean}, 1)\n"), &data)
}

#[test]
fn batches_that_are_sorted_by_a_second_index_keep_every_row() {
    assert!(matches!(assert_right(&mut crossed())[..], [Sorted { rows: 6000, .. }]));
}

#[test]
fn rows_are_sorted_by_whichever_of_two_indices_has_large_groups() {
    for mean in ["ability[person] + ease[item]", "ease[item] + ability[person]"] {
        let found = assert_right(&mut crossed_with(mean));
        assert!(matches!(found[..], [Sorted { groups: 23, .. }]), "{mean}: {found:?}");
    }
    let case = crossed_with("ability[person] + sum(ease) * y^2 + person * slope[1]");
    let obstacles = case.posterior(&case.compile(true)).obstacles().to_vec();
    assert_eq!(obstacles, [Obstacle::Unalike, Obstacle::SmallGroups]);
}

/// Sums of products would lose twelve digits at the first offset, and all sixteen at the second.
#[test]
fn a_regression_keeps_its_digits_far_from_the_origin() {
    let model = "data x: real[N]\ndata y: real[N]\nparam a\nparam b\ny ~ normal(a + b * x, 1)\n";
    let reduced = [Sufficient { rows: 40_000, groups: 1, into: 3 }];
    for (offset, expected) in [(3e5, &reduced[..]), (1e8, &[])] {
        // The residuals are 1, -1, -1, 1 over and over: orthogonal to both columns.
        let rows = 40_000;
        let x: Vec<f64> = (0..rows).map(|row| offset + f64::from(row)).collect();
        let y = x.iter().zip([1.0, -1.0, -1.0, 1.0].iter().cycle()).map(|(x, e)| 5.0 + 3.0 * x + e);
        let case = Case::of(model, &json!({ "x": x, "y": y.collect::<Vec<_>>() }));
        let compiled = case.compile(true);
        let posterior = case.posterior(&compiled);
        assert_eq!(posterior.regroupings(), expected);
        let (rows, at) = (f64::from(rows), evaluate(&posterior, &[4.5, 3.0]));
        let exact = -rows * (1.25 + std::f64::consts::TAU.ln()) / 2.0;
        assert!((at.density - exact).abs() < 1e-9 * rows, "{} is not {exact}", at.density);
        assert!((at.gradient[0] - 0.5 * rows).abs() < 1e-9 * rows, "{:?}", at.gradient);
    }
}

#[test]
fn rows_stay_where_large_columns_cancel_to_a_small_noise() {
    let declarations = "data sent: real[N]\ndata got: real[N]\ndata se: real[N]\n\
        data g: index(3)[N]\nparam lag: real[3]\n";
    // Every number here is exact in binary, and the noise sums to zero in each group and weight.
    let (unit, lag) = (2f64.powi(-16), 0.25);
    let column = |of: &dyn Fn(u32) -> f64| Vec::from_iter((0..2400).map(of));
    let sent = |row| 1.7e9 + f64::from(row) * 0.875;
    for noise in [unit, 0.0] {
        let data = json!({
            "sent": column(&sent), "se": column(&|row| unit * f64::from(1 + row / 2 % 5)),
            "got": column(&|row| sent(row) + lag + if row % 2 == 0 { noise } else { -noise }),
            "g": Vec::from_iter((0..2400).map(|row| 1 + row / 800)),
        });
        for statement in [
            "got ~ normal(sent + lag[1], se)",
            "got ~ normal(sent + lag[g], se)",
            "got ~ normal(sent + lag[1], 1e-5)",
            "got ~ normal(4 * lag[2] * sent + lag[1], se)",
            "target += -((got - lag[1] - sent) / se)^2",
        ] {
            let case = Case::of(&format!("{declarations}{statement}\n"), &data);
            let compiled = case.compile(true);
            let posterior = case.posterior(&compiled);
            assert_eq!(posterior.obstacles()[0], Obstacle::Cancelling, "{statement}");
            // The curvature is over 1e12, so this is a millionth of a standard deviation.
            assert!(evaluate(&posterior, &[lag; 3]).gradient[0].abs() < 1.0, "{statement}");
        }
    }
}

#[test]
fn columns_that_repeat_each_other_are_still_reduced() {
    for statement in [
        "y ~ normal(b + c[1] * hit * x + c[2] * (1 - hit) * x + c[3] * x, s / sqrt(w))",
        "y ~ normal(b + sum(beta) * x + c[1] * dose + c[2] * (4 - dose), s)",
        "y ~ normal(a[g] + b * (0.1 * region[g]), w)",
    ] {
        let found = assert_right(&mut Case::of(&format!("{DATA}{statement}\n"), &data(20_000)));
        assert!(matches!(found[..], [Sufficient { .. }]), "{statement}: {found:?}");
    }
}

#[test]
fn values_whose_squares_would_overflow_or_vanish_are_not_reduced() {
    let model = "data x: real[N]\nparam b\ndata unit: real\ntarget += -(1 - b / unit * x)^2\n";
    for unit in [1e-170, 1e170] {
        let x: Vec<f64> = (0..100).map(|row| unit * f64::from(row) / 64.0).collect();
        assert_eq!(assert_right(&mut Case::of(model, &json!({ "x": x, "unit": unit }))), []);
    }
}

#[test]
fn a_scale_that_is_a_parameter_times_data_is_right_for_any_data() {
    let model = "data w: real[N]\ndata y: real[N]\nparam b\nparam s: real(lower = 0)\n";
    for scale in ["s * w", "s / w", "sqrt(s * w)"] {
        for odd in [0.0, -1.0, 5e-101, 2e100, 1e-320] {
            println!("{scale} with {odd}");
            let w: Vec<f64> = (1..100).map(f64::from).chain([odd]).collect();
            let data = json!({ "w": w, "y": (0..100).collect::<Vec<_>>() });
            let mut case = Case::of(&format!("{model}y ~ normal(b, {scale})\n"), &data);
            if case.interpreted_density(&[0.0; 2]).is_finite() {
                assert_right(&mut case);
            } else {
                let found = evaluate(&case.posterior(&case.compile(true)), &[0.0; 2]);
                assert_eq!(found.density, f64::NEG_INFINITY);
            }
        }
    }
}

#[test]
fn rows_that_stay_as_they_are_come_with_the_reason() {
    for (statements, rows, expected) in [
        ("y ~ normal(b, s)", 10, Obstacle::Few),
        ("param e: real[N]\ny ~ normal(e, s)", 300, Obstacle::Unsummed),
        ("y ~ student_t(4, b * x, s)", 300, Obstacle::Unalike),
        ("target += x * logpdf(normal(b, s), y)", 300, Obstacle::Extreme),
        ("y ~ normal(b, s * w * 1e120)", 300, Obstacle::Unalike),
    ] {
        let case = Case::of(&format!("{DATA}{statements}\n"), &data(rows));
        assert_eq!(case.posterior(&case.compile(true)).obstacles(), [expected], "{statements}");
    }
}
