//! Random well-typed models. Their values stay moderate, so that finite differences are accurate.

use forge_runtime::random::Stream;
use serde_json::{Value, json};

pub const DECLARATIONS: &str = "\
data x: real[N]
data y: real[N]
data X: real[N, K]
data hit: int(lower = 0, upper = 1)[N]
data count: int(lower = 0)[N]
data g: index(J)[N]
data w: real[K]
data u: real[J]
param a ~ normal(0, 1)
param s ~ lognormal(0, 1)
param beta: real[K] ~ normal(0, 1)
param alpha: real[J] ~ normal(a, s)
param e: real[N] ~ normal(0, 1)
param v: ordered[3] ~ normal(0, 2)
param p: real[K] ~ dirichlet(fill(2, K))
fn squash(z) { z / sqrt(1 + z^2) }
fn smooth_norm(b: real, c: real) {
  let r = sqrt(1 + b^2 + c^2)
  r
} derivative { (b / r, c / r) }
fn kalman(z: real[M], gain: real) {
  let (m, q) = scan t in 1:M from (m, q) = (0.0, 1.0) {
    (m + q * (z[t] - m) / (q + 1), gain^2 * q / (q + 1) + 0.5)
  }
  m / (1 + q)
}
# The solution is a cubic, which the solver finds exactly whatever its steps.
fn drift(t, z, push) { [z[2], mean(push) + t] }
dist bump(z: real | centre: real) { -smooth_norm(z - centre, centre) }
y ~ normal(a, 1 + s)
";

/// Each form is a template: `{S}` stands for an expression of shape `S`, and `{*}` for one of the
/// shape that is being made. `<N…>` is inside a loop over `N` whose counter is `$`.
type Forms = &'static [&'static str];

const ANY_SHAPE: Forms = &[
    "({*} + {*})",
    "({*} - {})",
    "({*} * {*})",
    "({} * {*})",
    "({*} / (2 + square({*})))",
    "(-{*})",
    "squash({*})",
    "tanh({*})",
    "sin({*})",
    "exp(squash({*}))",
    "log(1 + {*}^2)",
    "log1p_exp({*})",
    "inv_logit({*})",
    "lgamma(2 + square({*}))",
    "(1.5 + cos({*}))^squash({})",
    "(1.5 + sin({}))^squash({*})",
    "(1.5 + squash({*}))^squash({*})",
    "(atan({*}) + tan(squash({*})))",
    "(asin(squash({*}) / 2) * cosh(squash({})) + sinh(acos(squash({*}) / 2)) / 4)",
    "abs({*} + 0.37)",
    "max({*}, {} + 0.11)",
    "atan2({*}, 2 + square({}))",
    "log_add_exp({*}, {*})",
    "(if {*} > 0.13 { {*} } else { {} })",
    "(if {} > 0.13 { {*} } else { exp(squash({*})) })",
    "(if {*} > 0.21 && {} < 0.9 { log1p(square({*})) } else { {*} })",
    "logpdf(student_t(3 + s, {*}, 1 + s), {})",
    "log_cdf(normal({*}, 2), {})",
    "(smooth_norm({*}, {}) - 1)",
    "(({*} + 0.123) % (0.7 + s))",
];

const SCALAR: Forms = &[
    "(sum({N}) / (N + 1))",
    "(sum({NK}) / (N + 1))",
    "sum({K})",
    "mean({J})",
    "logsumexp({K})",
    "logsumexp({3})",
    "max({K})",
    "prod(squash({3}))",
    "prod(squash({K}))",
    "norm({K} + 3)",
    "({K} @ {K})",
    "{3}[2]",
    "{J}[1]",
    "{KK}[K, 1]",
    "log_det({KK} / (4 * K) + 3 * eye(K))",
    "last(scan $ in 1:K from m = {} { <K squash(m * {} + {})> })",
    "sum([sum([<K {} * j> for j in 1:$]) for $ in 1:K]) / K^2",
    "(ode(drift, [{}, {}], squash({}) - 2, [squash({}), 2], {K})[2, 1] / 20)",
    "hmm_marginal(outer({K}, {3}), softmax(outer({3}, v)), log_softmax({3}))",
    "(logsumexp([sum(logpdf(binomial($, inv_logit({})), count)) for $ in 1:4]) / (N + 1))",
    "({3}[1 + sum(w > 0.13) % 3] * sum({K} > 0.13) / K)",
];

const ROWS: Forms = &[
    "({NK} @ {K})",
    "(X @ {K})",
    "{J}[g]",
    "(outer({J}, {K})[g] @ {K})",
    "outer({J}, {K})[g, 1 + count % K]",
    "mean({NK}, over = K)",
    "logsumexp({NK}, axis = 2)",
    "{NK}[:, K]",
    "[<N {}> for $ in 1:N]",
    "(if hit { {N} } else { {N} })",
    "[<N logsumexp(cumsum(concat({}, concat({3}, {})[1 + hit[$]:hit[$] + count[$]], {})))> for $ in 1:N]",
    "[<N sin(sum([{J}[1 + $j % J] * {3}[count[$] + 1 - $j] for $j in 1:count[$]]))> for $ in 1:N]",
    "(columns({N}, {N}, {}) @ {3})",
    "[<N { let $a = tanh({K} * x[$])\n $a[1 + count[$] % K] * $a[K] }> for $ in 1:N]",
    "[<N solve_lower(outer(p, w) + 3 * eye(K), {K}) @ {K}> for $ in 1:N]",
    "logpdf(mixture(p, normal({K}, 1 + s)), {N})",
    "({N} * (count // 2 - hit))",
    "((X > 0.13) @ {K})",
    "(if x > 0.13 { logpdf(lognormal({N}, 1 + s), x) } else { {N} })",
    "log_add_exp(logpdf(exponential(1 + square({N})), x), {N})",
    "[<N if x[$] < -0.71 { {} } else if y[$] < -0.51 { sin({}) } else if e[$] > 0.63 { a } else if hit[$] { s } else if x[$] > 0.81 { exp(a) } else if count[$] == 2 { {} } else if !(e[$] > 0.13) { 2 } else { y[$] }> for $ in 1:N]",
    "{3}[if x > 0.13 { 1 } else { 1 + (count + hit) % 3 }]",
    "[<N if {} > 0.13 { sin({J}[[g[$], 1][1 + (x[$] > 0.21)]]) } else { {} }> for $ in 1:N]",
    "[<N if {} > 0.13 { sin({J}[if hit[$] { max(fill(g[$], K)) } else { 1 }]) } else { {} }> for $ in 1:N]",
];

const ACROSS_ROWS: Forms = &[
    "(cumsum({N}) / (N + 1))",
    "reverse({N})",
    "kalman({N}, {})",
    "[{K} @ {K} * sin($) for $ in 1:N + 30][2:N + 1]",
    "sort({N})",
    "concat([0], {N})[1:N]",
    "concat({N}, [{}])[2:N + 1]",
    "(sum(outer({N}, {N}), axis = 2) / (N + 1))",
    "squash(segment_sum({N}, g))[g]",
    "(scan $ in 1:N from m = {} { <N squash(m + {})> })",
    "last(scan $ in 1:K from $m = {N} { <K squash(sum(earlier($m), axis = 1) * {})> })",
    "[<N {} + {N}[N + 1 - $]> for $ in 1:N]",
    "({N} + squash({N} @ {N}))",
    "({K} @ transpose({NK}))",
];

const INNER: Forms = &[
    "(sum({NK}, over = N) / (N + 1))",
    "softmax({K})",
    "kalman({K}, {})",
    "[<K sum({N}) / (N + 1)> for $ in 1:K]",
    "cumsum({K})",
    "reverse({K})",
    "sort({K})",
    "({KK} @ {K})",
    "({K} @ {KK})",
    "diagonal({KK})",
    "[<K {}> for $ in 1:K]",
    "(scan $ in 1:K from m = {} { <K squash(m * {}) + {}> })",
    "last(scan $ in 1:3 from m = {K} { squash({KK} @ m) })",
    "(scan $ in 1:K from $m = {} { <K squash(earlier($m) @ reverse({K}[1:$])) + {}> })",
    "solve_lower(cholesky(outer(beta, beta) + (1 + square({})) * eye(K)), {K})",
    "solve(squash({KK}) + 2 * K * eye(K), {K})",
];

fn forms(shape: &str) -> (Forms, Forms) {
    match shape {
        "" => (&["a", "s", "0.7", "v[3]", "w[1]"], SCALAR),
        "N" => (&["x", "y", "e", "(count - 1.0)", "alpha[g]"], ROWS),
        "K" => (&["beta", "w", "p"], INNER),
        "J" => (
            &["alpha", "u"],
            &[
                "({J} - mean({J}))",
                "fill({}, J)",
                "last(scan $ in 1:J from $m = {J} {
       if [j for j in 1:J] == $ { squash({} + $m[1:$ - 1] @ reverse({J}[1:$ - 1])) } else { $m }
     })",
                "last(scan $ in 1:K from $m = {J} { <K concat($m[2:J], squash($m @ {J} + {}))> })",
                "last(scan $ in 1:K from $m = {J} {
       <K if [j for j in 1:J] == 1 + $ * $ % J { squash($m + $m[1] * {}) } else { $m }>
     })",
            ],
        ),
        "3" => (
            &["v", "[0.5, -1, a]"],
            &[
                "[{}, {}, {}]",
                "softmax({3})",
                "concat({3}[2:3], [{}])",
                "{3}[[3, 1, 1]]",
                "kalman({3}, {})",
                "cumsum({3})",
                "solve_lower(cholesky(exp_quad_cov({3}, 1, 1 + s) + eye(3)), {3})",
            ],
        ),
        "NK" => (
            &["X"],
            &[
                "({NK} + {K})",
                "({NK} @ {KK} / K)",
                "softmax({NK})",
                "[<N {K}> for $ in 1:N]",
                "(columns({N}) * {NK})",
            ],
        ),
        _ => (
            &["outer(beta, w)"],
            &[
                "outer({K}, {K})",
                "transpose({KK})",
                "({KK} @ {KK} / K)",
                "(transpose({KK}) @ {KK} / K)",
                "cholesky(exp_quad_cov({K}, squash({}), 1 + s) + eye(K))",
                "diag({K})",
                "[<K {K}> for $ in 1:K]",
            ],
        ),
    }
}

const STATEMENTS: Forms = &[
    "y ~ normal({N}, 1 + square({}))",
    "y ~ student_t(2 + s, {N}, exp(squash({N})))",
    "hit ~ bernoulli_logit({N})",
    "count ~ poisson_log(squash({N}))",
    "count ~ zero_inflated(0.2, neg_binomial_log(squash({N}), s))",
    "y ~ mixture(softmax({3}), normal({3}, s + 1))",
    "y ~ truncated(normal({N}, 2), lower = -9)",
    "X ~ multi_normal({K}, outer(beta, beta) + eye(K))",
    "y ~ bump({N})",
    "max(y, -0.3) ~ censored(normal({N}, 1 + s), lower = -0.3)",
    "1 + hit ~ categorical(softmax({3}))",
    "for $ in 1:N { <N 1 + count[$] % 3 ~ categorical_logit({3})> }",
    "let ($m, $v, $c) = scan $ in 1:K from ($m, $v, $c) = ({}, {3}, 1) {
       <K (squash($m * {} + $v[2] / $c), squash($v * $m + {3}), 1 + ($c + ($m > 0.13)) % 3)>
     }
     target += $m * $c + $v[:, 1]",
    "target += {}",
    "target += -square({K})",
    "target += squash({NK})",
    "for $ in 1:N { <N y[$] ~ normal({}, 2)> }",
    "for $ in 1:N { <N if hit[$] { y[$] ~ logistic({}, 1) } else { target += {} }> }",
    "for $ in 1:N { <N if x[$] < -0.71 { target += {} } else if hit[$] { y[$] ~ normal(a, s) } else if e[$] > 0.63 { target += a } else if x[$] > 0.51 { x[$] ~ lognormal({}, 1) } else if count[$] == 2 { target += {} } else { y[$] ~ cauchy({}, 1) }> }",
    "for $ in 1:K { <K target += squash({N}) * {}> }",
    "if {} > 0.1 { y ~ normal({N}, 2) } else { target += {K} }",
];

pub struct Generator {
    stream: Stream,
    crosses_rows: bool,
    /// The open loops, by dimension and counter.
    loops: Vec<(char, String)>,
    /// The names that have been bound, by shape.
    lets: Vec<(&'static str, String)>,
    names: usize,
}

impl Generator {
    pub fn new(seed: u64, crosses_rows: bool) -> Self {
        Self {
            stream: Stream::new(seed, 0, 0, 0),
            crosses_rows,
            loops: Vec::new(),
            lets: Vec::new(),
            names: 0,
        }
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.stream.next_u64() as usize % options.len()].clone()
    }

    pub fn reals(&mut self, length: usize) -> Vec<f64> {
        (0..length).map(|_| 2.0 * self.stream.uniform() - 1.0).collect()
    }

    pub fn model(&mut self) -> String {
        let mut text = String::from(DECLARATIONS);
        for _ in 0..self.pick(&[0, 1, 2]) {
            let (shape, name) = (self.pick(&["", "N", "N", "K", "3", "NK", "KK"]), self.name());
            text += &format!("let {name} = {}\n", self.expression(shape, 2));
            self.lets.push((shape, name));
        }
        for _ in 0..self.pick(&[1, 2]) {
            let (statement, depth) = (self.pick(STATEMENTS), self.pick(&[2, 3, 3]));
            text += &(self.fill(statement, "", depth) + "\n");
        }
        let output = self.pick(&[
            "{}",
            "{N}",
            "{NK}",
            "{3}",
            "draw(normal({N}, 1))",
            "sum(draw(poisson(1 + square({K}))))",
        ]);
        text + &format!("output z = {}\n", self.fill(output, "", 2))
    }

    pub fn data(&mut self, rows: usize) -> Value {
        let (k, j) = (self.pick(&[1, 2, 3, 5, 9]), self.pick(&[1, 4, 11]));
        let mut ints =
            |options: &[usize]| (0..rows).map(|_| self.pick(options)).collect::<Vec<_>>();
        let (hit, count, g) = (ints(&[0, 1]), ints(&[0, 0, 1, 2, 3]), ints(&Vec::from_iter(1..=j)));
        let matrix: Vec<_> = (0..rows).map(|_| self.reals(k)).collect();
        let (x, y, w, u) = (self.reals(rows), self.reals(rows), self.reals(k), self.reals(j));
        json!({ "x": x, "y": y, "X": matrix, "hit": hit, "count": count, "g": g, "w": w, "u": u })
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn in_rows(&self) -> bool {
        self.loops.iter().any(|(dimension, _)| *dimension == 'N')
    }

    fn expression(&mut self, shape: &str, depth: usize) -> String {
        let (leaves, own) = forms(shape);
        if depth == 0 {
            let mut leaves: Vec<String> = leaves.iter().map(|&leaf| leaf.into()).collect();
            leaves.extend(
                self.lets.iter().filter(|known| known.0 == shape).map(|known| known.1.clone()),
            );
            for (dimension, i) in &self.loops {
                let elements: Forms = match (dimension, shape) {
                    ('N', "") => &["x[$]", "y[$]", "e[$]", "alpha[g[$]]", "X[$, 1]"],
                    ('N', "K") => &["X[$]", "X[$]"],
                    ('K', "") => &["beta[$]", "w[$]", "p[$]", "($ / K)"],
                    ('K', "N") => &["X[:, $]"],
                    _ => &[],
                };
                leaves.extend(elements.iter().map(|element| element.replace('$', i)));
            }
            return self.pick(&leaves);
        }
        let across = if shape == "N" && self.crosses_rows { ACROSS_ROWS } else { own };
        let group = self.pick(&[ANY_SHAPE, ANY_SHAPE, own, own, across]);
        let form = self.pick(group);
        // Work on all rows within one row would take too long.
        if self.in_rows() && !shape.starts_with('N') && form.contains("{N") {
            return self.expression(shape, depth - 1);
        }
        format!("({})", self.fill(form, shape, depth))
    }

    fn fill(&mut self, form: &str, shape: &str, depth: usize) -> String {
        let (counter, mut text, mut rest) = (self.name(), String::new(), form);
        while let Some(next) = rest.chars().next() {
            let hole = ["*", "", "N", "K", "J", "3", "NK", "KK"]
                .into_iter()
                .find_map(|hole| Some((hole, rest.strip_prefix(&format!("{{{hole}}}"))?)));
            if let Some((hole, after)) = hole {
                let depth = depth - self.pick(&[1, 1, 1, depth]);
                text += &self.expression(if hole == "*" { shape } else { hole }, depth);
                rest = after;
                continue;
            }
            rest = &rest[1..];
            match (next, rest.chars().next()) {
                ('<', Some(dimension @ ('N' | 'K'))) => {
                    self.loops.push((dimension, counter.clone()));
                    rest = &rest[2..];
                }
                ('>', _) if !text.ends_with(' ') => drop(self.loops.pop()),
                ('$', _) => text += &counter,
                _ => text.push(next),
            }
        }
        text
    }
}
