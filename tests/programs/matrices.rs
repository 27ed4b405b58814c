//! Small matrices and nests of loops, at sizes on both sides of each choice of kernel and of tiling.

use forge_inference::density::Density;
use serde_json::{Value, json};

use crate::case::{Case, evaluate};
use crate::generate::Generator;
use crate::{assert_agree, assert_close};

const DECLARATIONS: &str = "data Y: real[N, K]\ndata x: real[N]\ndata w: real[K]\n\
    data grade: int(lower = 0)[N, K]\nparam a\nparam b: real[K]\nparam c: real[N]\n\
    param Z: real[N, K]\n";

fn data(generator: &mut Generator, [n, k]: [usize; 2]) -> Value {
    let rows: Vec<_> = (0..n).map(|_| generator.reals(k)).collect();
    let grades: Vec<Vec<_>> = (0..n).map(|i| (0..k).map(|j| (i + 3 * j) % 5).collect()).collect();
    json!({ "Y": rows, "x": generator.reals(n), "w": generator.reals(k), "grade": grades })
}

/// Against the interpreter, on one device and on three, and against a finite difference.
fn check(statements: &str, sizes: &[[usize; 2]]) {
    let (text, mut generator) = (format!("{DECLARATIONS}{statements}\n"), Generator::new(1, false));
    let compiled = Case::of(&text, &data(&mut generator, [1, 1])).compile(true);
    for &sizes in sizes {
        let case = Case::of(&text, &data(&mut generator, sizes));
        let (mut posterior, what) = (case.posterior(&compiled), format!("{statements} {sizes:?}"));
        let [position, direction] = [(); 2].map(|()| generator.reals(posterior.dimension()));
        let (got, expected) = (evaluate(&posterior, &position), case.interpreted(&position));
        assert!(got.density.is_finite(), "{what}");
        assert_agree(&what, &got, &expected);
        posterior.shard(3, 2);
        assert!(evaluate(&posterior, &position) == got, "{what}: three devices differ from one");
        posterior.use_fallback();
        assert_agree(&what, &evaluate(&posterior, &position), &expected);

        let density = |by: f64| {
            let moved: Vec<f64> =
                position.iter().zip(&direction).map(|(x, d)| x + by * d).collect();
            evaluate(&posterior, &moved).density
        };
        let slope = (density(1e-6) - density(-1e-6)) / 2e-6;
        let derivative: f64 = got.gradient.iter().zip(&direction).map(|(g, d)| g * d).sum();
        assert_close(&what, &[derivative], &[slope], 1e-6 + 1e-9 * got.density.abs());
    }
}

#[test]
fn factors_and_products_have_the_right_gradients() {
    let factor = "let L = cholesky(exp_quad_cov(x, a, 0.5) + diag(1 + c^2))\n";
    for term in [
        "Y ~ normal(L @ Z, 2)",
        "target += sin(transpose(Z) @ L @ (Z * b))",
        "target += sin(solve_lower(L, Z) @ transpose(Z + Y))",
        "x ~ multi_normal_cholesky(c, L)",
    ] {
        let sizes = [[1, 1], [2, 9], [7, 3], [8, 8], [9, 17], [19, 1], [3, 0]];
        check(&format!("{factor}{term}"), &sizes);
    }
}

#[test]
fn rows_may_share_a_triangle() {
    for term in [
        "Y ~ multi_normal(b, outer(b, b) + eye(K))",
        "Z ~ multi_normal(b * columns(x), outer(b, b) + eye(K))",
        "param R: corr_cholesky[K, K]\ntarget += sin([solve_lower(R + eye(K), Z[i]) for i in 1:N])",
    ] {
        check(term, &[[1, 1], [2, 9], [5, 2], [40, 4], [131, 3]]);
    }
}

#[test]
fn a_shared_triangle_fails_as_a_whole() {
    let text = "data Y: real[N, K]\nparam d: real[K]\n\
        output first = [solve_lower(diag(d), Y[i])[1] for i in 1:N]\n";
    let case = Case::of(text, &json!({ "Y": [[1, 2], [3, 4]] }));
    let compiled = case.compile(true);
    let firsts = |d: [f64; 2]| evaluate(&case.posterior(&compiled), &d).record[2..].to_vec();
    assert_eq!(firsts([2.0, 1.0]), [0.5, 1.5]);
    assert!(firsts([2.0, 0.0]).iter().all(|x| x.is_nan()));
}

#[test]
fn a_nest_gives_the_same_whichever_loop_is_tiled() {
    for term in [
        "Y ~ normal(exp(a * Z), 2)\nZ ~ normal(0, 1)",
        "Y ~ logistic(a * Z, 2)\nx ~ normal(c, 1)\ntarget += if Z > Y { log1p(Z^2) } else { Z }",
        "Y ~ student_t(3, columns(c) * b, 1)",
        "target += sum(log_softmax(Z * b) * Y)",
        "target += [logsumexp(sin(Z[i] + a)) * c[i] for i in 1:N]",
        "target += [[sin(Z[i, j] * (i + j)) for j in 1:K] for i in 1:N]",
        "target += sin(Z[:, 2:K] * Y[:, 1:K - 1])",
    ] {
        check(term, &[[1, 1], [3, 40], [5, 9], [6, 2], [32, 64], [33, 70], [131, 3], [1300, 2]]);
    }
}

#[test]
fn elements_that_are_picked_are_those_of_the_whole_array() {
    let term = "for i in 1:N {\nlet above = inv_logit(c[i] * w - b)\n\
        let g = sum(grade[i]) % (K + 1)\n\
        target += (if g > 0 { above[g] } else { 1 }) * (if g < K { above[g + 1] } else { a })\n}";
    check(term, &[[1, 1], [4, 0], [7, 5], [131, 3]]);
    for chances in [
        "concat(1, above) - concat(above, 0)",
        "-diff(concat(1, above, 0))",
        "concat(above[1:levels // 2], a, 2 * above[levels // 2 + 1:levels])",
    ] {
        let term = format!(
            "for i in 1:N {{\nlet levels = (3 * i) % (K + 1)\n\
            let above = inv_logit(c[i] * w[1:levels] - b[1:levels])\n\
            target += sin(({chances})[1 + sum(grade[i]) % (levels + 1)])\n}}"
        );
        check(&term, &[[1, 1], [4, 0], [7, 5], [131, 3]]);
    }
}

#[test]
fn gathers_from_matrices_reach_the_right_elements() {
    let indices = "let g = [1 + (7 * i) % N for i in 1:N]\nlet h = 1 + grade[:, 1] % K\n";
    for term in [
        "x ~ normal(Z[g, h] + exp(Z)[g, 1] * exp(Z)[1, h], 1)",
        "x ~ logistic(log_inv_logit(a * Z[g, h]), exp(b[h]))",
        "target += [logsumexp(log1p_exp(Z[g[i]]) * x[i]) for i in 1:N]",
        "x ~ logistic([Y[i] @ Z[g[i]] for i in 1:N], 1)",
        "Y ~ logistic([[sin(Z[g[i], 1 + grade[i, j] % K]) for j in 1:K] for i in 1:N], 1)",
        "let W = [[Z[i, j] * b for j in 1:K] for i in 1:N]\n\
            x ~ logistic([sum(W[g[i], h[i]] * W[i, h[i]] * W[g[i], :, h[i]]) for i in 1:N], 1)",
        "let V = exp(transpose(Z))\nY ~ logistic([[V[h[1] + 0 * grade[1, j], i] for j in 1:K] for i in 1:N], 1)",
    ] {
        check(&format!("{indices}{term}"), &[[1, 1], [5, 9], [14, 3], [133, 2], [1300, 2]]);
    }
}

#[test]
fn each_row_may_have_a_tiny_matrix() {
    for side in 1..=5 {
        let term = format!(
            "for i in 1:N {{\nlet v = [sin(j * c[i]) for j in 1:{side}]\n\
            let A = outer(v, v) + diag(fill(2 + a * x[i], {side}))\n\
            v ~ multi_normal(fill(a, {side}), A)\ntarget += sin(solve_lower(A, cholesky(A)))\n}}"
        );
        check(&term, &[[1, 1], [9, 1]]);
    }
}

#[test]
fn a_tiny_factorisation_fails_as_a_whole_and_shares_its_derivative() {
    let text = "param A: real[2, 2]\ntarget += cholesky(A)[2, 1]\noutput L = cholesky(A)\n";
    let case = Case::of(text, &json!({}));
    let compiled = case.compile(true);
    let at = |a: [f64; 4]| evaluate(&case.posterior(&compiled), &a);
    let sound = at([4.0, 2.0, 2.0, 10.0]);
    assert_eq!(sound.record[4..], [2.0, 0.0, 1.0, 3.0]);
    assert_eq!(sound.gradient, [-0.125, 0.25, 0.25, 0.0]);
    for a in [[4.0, 2.0, 2.0, 1.0], [4.0, 2.1, 2.0, 10.0], [4.0, 2.0, 2.0, f64::INFINITY]] {
        assert!(at(a).record[4..].iter().all(|x| x.is_nan()), "{a:?}");
    }
}

#[test]
fn a_function_of_a_gather_ignores_the_elements_that_no_row_reads() {
    let text = "data g: int[N]\nparam p: real[12]\ntarget += log(p[g]) * sqrt(p[g])\n";
    let case = Case::of(text, &json!({ "g": [1, 1, 4] }));
    let (compiled, mut position) = (case.compile(true), [-1.0; 12]);
    (position[0], position[1], position[3]) = (1.0, 0.0, 1.0);
    let (got, mut expected) = (evaluate(&case.posterior(&compiled), &position), [0.0; 12]);
    (expected[0], expected[3]) = (2.0, 1.0);
    assert_eq!((got.density, &got.gradient[..]), (0.0, &expected[..]));
}
