//! What to write for a name from Stan, R or NumPy.

use super::names::Namespace;

/// Other languages' names, separated by spaces, and what takes their place.
type Translations = &'static [(&'static str, &'static str)];

const VALUES: Translations = &[("true True TRUE", "1"), ("false False FALSE", "0")];

const FUNCTIONS: Translations = &[
    ("pow power", "a^b"),
    ("ifelse if_else where", "if condition { a } else { b }"),
    ("dot dot_product matmul", "a @ b"),
    ("rep rep_vector rep_array rep_matrix full ones", "fill(value, N)"),
    ("sigmoid expit plogis", "inv_logit(x)"),
    ("softplus", "log1p_exp(x)"),
    ("Phi pnorm", "normal_cdf(x)"),
    ("inv_Phi qnorm", "normal_quantile(p)"),
    ("size length rows nrow num_elements", "len(x)"),
    ("append_row concatenate", "concat(a, b)"),
    ("append_col cbind", "columns(a, b)"),
    ("cumulative_sum", "cumsum(x)"),
    ("cholesky_decompose chol", "cholesky(M)"),
    ("diag_pre_multiply", "columns(v) * M"),
    ("var", "variance(x)"),
    ("std", "sd(x)"),
    ("log1m", "log1p(-x)"),
    ("log1m_inv_logit", "log_inv_logit(-x)"),
    ("log_sum_exp", "logsumexp(x)"),
    ("log_mix", "mixture([p, 1 - p], distribution)"),
    ("qlogis", "logit(p)"),
    ("inv", "1 / x"),
    ("inv_sqrt", "1 / sqrt(x)"),
    ("inv_square", "1 / x^2"),
    ("cbrt", "x^(1 / 3)"),
    ("fabs", "abs(x)"),
    ("fmin pmin minimum", "min(a, b)"),
    ("fmax pmax maximum", "max(a, b)"),
    ("fmod modulus", "a % b"),
    ("ceiling", "ceil(x)"),
    ("tgamma", "exp(lgamma(x))"),
    ("gammaln", "lgamma(x)"),
    ("binomial_coefficient_log", "lchoose(n, k)"),
    ("c", "[a, b]"),
    ("seq seq_len arange linspace linspaced_vector", "[i for i in 1:N]"),
    ("rev flip", "reverse(x)"),
    ("head", "x[1:n]"),
    ("tail segment", "x[first:last]"),
    ("col", "X[:, k]"),
    ("row", "X[i]"),
    ("sort_asc", "sort(x)"),
    ("sort_desc", "reverse(sort(x))"),
    ("t", "transpose(M)"),
    ("dot_self", "x @ x"),
    ("crossprod", "transpose(X) @ X"),
    ("tcrossprod multiply_lower_tri_self_transpose", "L @ transpose(L)"),
    ("quad_form", "x @ A @ x"),
    ("quad_form_diag", "columns(v) * M * [v]"),
    ("diag_post_multiply", "M * [v]"),
    ("diag_matrix", "diag(v)"),
    ("identity_matrix", "eye(K)"),
    ("rows_dot_product rowSums", "sum(X, axis = 2)"),
    ("colSums", "sum(X, axis = 1)"),
    ("rowMeans", "mean(X, axis = 2)"),
    ("colMeans", "mean(X, axis = 1)"),
    ("trace", "sum(diagonal(M))"),
    ("det determinant", "sign_det(M) * exp(log_det(M))"),
    ("log_determinant slogdet", "log_det(M)"),
    ("mdivide_left mdivide_left_spd", "solve(A, b)"),
    ("mdivide_left_tri_low forwardsolve", "solve_lower(L, b)"),
    ("inverse_spd chol2inv", "inverse(M)"),
    ("cor corrcoef cov2cor", "correlation(x, y)"),
    ("scale", "(x - mean(x)) / sd(x)"),
    ("percentile", "quantile(x, p)"),
    ("tapply rowsum", "segment_sum(x, g)"),
    ("table tabulate", "bincount(g)"),
    ("bs ns splineDesign", "bspline(x, knots)"),
    ("s", "smooth(x)"),
    ("gp_exp_quad_cov cov_exp_quad", "exp_quad_cov(x, amplitude, length)"),
    ("gp_matern32_cov", "matern32_cov(x, amplitude, length)"),
    ("gp_matern52_cov", "matern52_cov(x, amplitude, length)"),
    ("ode_rk45 integrate_ode_rk45 odeint solve_ivp", "ode(f, y0, t0, times)"),
    ("rnorm", "draw(normal(mu, sigma))"),
    ("runif", "draw(uniform(lower, upper))"),
    ("rpois", "draw(poisson(rate))"),
    ("rbinom", "draw(binomial(n, p))"),
    ("dnorm", "exp(logpdf(normal(mu, sigma), x))"),
];

const DISTRIBUTIONS: Translations = &[
    ("std_normal", "normal(0, 1)"),
    ("double_exponential", "laplace(mu, sigma)"),
    ("neg_binomial_2", "neg_binomial(mu, phi)"),
    ("neg_binomial_2_log", "neg_binomial_log(eta, phi)"),
    ("dnorm gaussian", "normal(mu, sigma)"),
    ("dbern", "bernoulli(p)"),
    ("dbin dbinom", "binomial(n, p)"),
    ("dpois", "poisson(rate)"),
    ("dunif", "uniform(lower, upper)"),
    ("dgamma", "gamma(shape, rate)"),
    ("dexp", "exponential(rate)"),
    ("negbinomial negative_binomial", "neg_binomial(mu, phi)"),
    ("student", "student_t(nu, mu, sigma)"),
    ("cumulative", "ordered_logistic(eta, cuts)"),
    ("normal_id_glm", "normal(alpha + X @ beta, sigma)"),
    ("bernoulli_logit_glm", "bernoulli_logit(alpha + X @ beta)"),
    ("poisson_log_glm", "poisson_log(alpha + X @ beta)"),
    ("lkj_corr lkj_corr_cholesky", "lkj_cholesky(eta)"),
];

/// Functions that forge lacks, and what to do without them.
const LACKING: Translations = &[(
    "eigen eig eigh eigenvalues eigenvalues_sym eigenvectors eigenvectors_sym eigendecompose_sym svd",
    "forge has no such decomposition; `cholesky`, `solve` and `log_det` serve most of its uses, and \
     one of data can be given as data",
)];

/// Stan's endings on a distribution's name, and the text before and after its call here.
const SUFFIXES: [(&str, &str, &str); 5] = [
    ("rng", "draw", ""),
    ("lpdf", "logpdf", ", x"),
    ("lpmf", "logpdf", ", x"),
    ("lcdf", "log_cdf", ", x"),
    ("lccdf", "log_ccdf", ", x"),
];

pub fn advice(
    name: &str,
    namespace: Namespace,
    is_distribution: impl Fn(&str) -> bool,
) -> Option<String> {
    let table = match namespace {
        Namespace::Value => VALUES,
        Namespace::Function => FUNCTIONS,
        Namespace::Distribution => DISTRIBUTIONS,
    };
    let find =
        |table: Translations| table.iter().find(|row| row.0.split(' ').any(|one| one == name));
    if let Some((_, ours)) = find(table) {
        return Some(format!("write `{ours}`"));
    }
    if let Some((_, advice)) = find(LACKING).filter(|_| namespace == Namespace::Function) {
        return Some((*advice).into());
    }
    let (stem, suffix) = name.rsplit_once('_').filter(|(stem, _)| is_distribution(stem))?;
    let (_, function, value) = SUFFIXES.iter().find(|row| row.0 == suffix)?;
    Some(format!("write `{function}({stem}(…){value})`"))
}
