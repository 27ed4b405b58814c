//! What the compiler promises of particular models: one pass, no allocation, and a right answer
//! wherever the fast path's assumptions fail.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use forge_compiler::compile::{Listing, Options, Purpose, compile};
use forge_inference::density::{Density, Fault};
use serde_json::{Value, json};

use crate::case::Case;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn no_gradient_after_the_first_allocates() {
    crate::case::for_each_seed(20, |seed| {
        let mut case = Case::random(3_000_000 + seed, false, &[40, 3000]);
        let compiled = case.compile(true);
        let dimension = case.posterior(&compiled).dimension();
        let (position, mut gradient) = (case.generator.reals(dimension), vec![0.0; dimension]);
        let posterior = case.posterior(&compiled);
        let mut evaluator = posterior.evaluator();
        // Buffers for the blocks' results trade places, so they settle within a few evaluations.
        let allocations = [0; 8].map(|_| {
            let before = ALLOCATIONS.get();
            evaluator.gradient(&position, &mut gradient).unwrap();
            ALLOCATIONS.get() - before
        });
        assert_eq!(allocations[4..], [0; 4], "{allocations:?}");
    });
}

fn loops_of_gradient(model: &str, data: &Value) -> String {
    let options = Options { listing: Some(Listing::Loops), ..Options::new(Purpose::Sample) };
    let Case { model, .. } = Case::of(model, data);
    let compiled = compile(&model, options).unwrap();
    let listing = &compiled.fast_path(&model, Default::default()).unwrap().listing;
    listing.split("; gradient, at load").next().unwrap().into()
}

#[test]
fn a_kalman_filter_takes_time_in_proportion_to_its_steps() {
    let model = "data y: real[T]\nparam q: real(lower = 0)\n\
        let (m, v) = scan t in 1:T from (m, v) = (0.0, 1.0) {\n\
        (m + v / (v + 1) * (y[t] - m), v / (v + 1) + q)\n}\ny ~ normal(m, sqrt(v))\n";
    let gradient = loops_of_gradient(model, &json!({ "y": [1] }));
    let loops: Vec<&str> = gradient.lines().filter(|line| line.contains(" below ")).collect();
    assert!(loops.iter().any(|line| line.starts_with("backward")), "{gradient}");
    assert!(loops.iter().all(|line| !line.starts_with(' ')), "{gradient}");
}

#[test]
fn a_short_scan_is_straight_line_code() {
    let model = "param v: ordered[3]\ntarget += -sum(v^2)\n";
    let gradient = loops_of_gradient(model, &json!({}));
    assert!(!gradient.contains("forward") && !gradient.contains("backward"), "{gradient}");
}

#[test]
fn value_and_gradient_take_one_pass_over_the_rows() {
    let declarations = "data X: real[N, K]\ndata y: real[N]\ndata n: int[N]\ndata g: index(J)[N]\n\
        param b: real[K]\nparam a: real[J]\nparam s: real(lower = 0)\nlet eta = a[g] + X @ b\n";
    let cases = [
        "y ~ student_t(4, eta, s)",
        "y ~ normal(eta, s)\nn ~ neg_binomial_log(eta, s)",
        "for i in 1:N {\nif n[i] > 0 { y[i] ~ normal(eta[i], s) } else { target += log_cdf(normal(eta[i], s), 0) }\n}",
        "target += sum(n * eta - exp(eta))\ny ~ mixture(softmax(b), normal(b, s))",
    ];
    for statements in cases {
        let data = json!({ "X": [[1]], "y": [1], "n": [1], "g": [1] });
        let gradient = loops_of_gradient(&format!("{declarations}{statements}\n"), &data);
        assert_eq!(gradient.matches("pass for").count(), 1, "{statements}\n{gradient}");
    }
}

fn density_and_slope(model: &str, data: &Value, at: f64) -> Result<(f64, f64), Fault> {
    let case = Case::of(model, data);
    let (compiled, mut gradient) = (case.compile(true), [0.0]);
    let density = case.posterior(&compiled).evaluator().gradient(&[at], &mut gradient)?;
    Ok((density, gradient[0]))
}

#[test]
fn extremes_in_a_row_loop_reach_the_fallback_gradient() {
    // The square of the last residual overflows. A Cauchy density falls as its inverse.
    let model = "data y: real[N]\nparam a\ny ~ student_t(1, a, 1)\n";
    let (density, slope) =
        density_and_slope(model, &json!({ "y": [0, 0, 0, 0, 1e200] }), 1.0).unwrap();
    let expected = -5.0 * std::f64::consts::PI.ln() - 4.0 * 2f64.ln() - 400.0 * 10f64.ln();
    assert!((density - expected).abs() < 1e-11 && (slope + 4.0).abs() < 1e-14, "{density} {slope}");

    // The first row's adjoint is zero where the square root is infinitely steep.
    let model = "data w: real[N]\nparam a\ntarget += w * sqrt(a + w)\n";
    assert_eq!(density_and_slope(model, &json!({ "w": [0, 4, 4, 4, 4] }), 0.0), Ok((32.0, 4.0)));
}

#[test]
fn rows_that_a_branch_skips_may_hold_anything() {
    let model = "data X: real[N, K]\ndata seen: int[N]\nparam a\n\
        let eta = X @ fill(a, K)\ntarget += if seen { eta^2 } else { 0 }\n";
    let data = json!({ "X": [[1, 2], ["nan", "inf"], [0, 1], [1, 0], ["nan", 1]], "seen": [1, 0, 1, 1, 0] });
    assert_eq!(density_and_slope(model, &data, 2.0), Ok((44.0, 44.0)));
}

#[test]
fn an_index_is_checked_only_where_its_branch_is_taken() {
    let model = "data w: real[J]\ndata at: int[N]\nparam a\nif a > 0 { target += a * w[at] }\n";
    for w in [json!([]), json!([1, 2])] {
        let data = json!({ "w": w, "at": [1, 2, 1_000_000_000_000_i64, -5, 1] });
        assert_eq!(density_and_slope(model, &data, -1.0), Ok((0.0, 0.0)));
        assert_eq!(density_and_slope(model, &data, 1.0), Err(Fault::Check));
    }
}
