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
];

const DISTRIBUTIONS: Translations = &[
    ("std_normal", "normal(0, 1)"),
    ("double_exponential", "laplace(mu, sigma)"),
    ("neg_binomial_2", "neg_binomial(mu, phi)"),
    ("neg_binomial_2_log", "neg_binomial_log(eta, phi)"),
    ("lkj_corr lkj_corr_cholesky", "lkj_cholesky(eta)"),
];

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
    if let Some((_, ours)) = table.iter().find(|row| row.0.split(' ').any(|one| one == name)) {
        return Some(format!("write `{ours}`"));
    }
    let (stem, suffix) = name.rsplit_once('_').filter(|(stem, _)| is_distribution(stem))?;
    let (_, function, value) = SUFFIXES.iter().find(|row| row.0 == suffix)?;
    Some(format!("write `{function}({stem}(…){value})`"))
}
