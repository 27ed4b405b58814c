//! The signature and documentation of each built-in that is written in Rust.

use super::Expansion::{self, Syntax, Values};
use super::{BuiltIn, arrays, ode, reductions};
use crate::check::distribution::{self, Form};

const fn entry(
    group: &'static str,
    signature: &'static str,
    expansion: Expansion,
    documentation: &'static str,
) -> BuiltIn {
    BuiltIn { signature, group, documentation, expansion }
}

pub const TABLE: &[BuiltIn] = &[
    entry(
        "math",
        "int(x)",
        Values(arrays::to_int),
        "Rounds data down to an int. It is an error if the result does not fit.",
    ),
    entry(
        "arrays",
        "sum(x, over = N, axis = 1)",
        Values(reductions::plain),
        "The sum of all the elements. Like every reduction, it can work along one axis instead, \
         named by its size with `over` or by its position with `axis`.",
    ),
    entry(
        "arrays",
        "prod(x, over = N, axis = 1)",
        Values(reductions::plain),
        "The product of the elements.",
    ),
    entry(
        "arrays",
        "min(x, y..., over = N, axis = 1)",
        Values(reductions::extreme),
        "The smallest element of one array, which must not be empty, or the smallest of several \
         values, element by element. NaN if any is.",
    ),
    entry(
        "arrays",
        "max(x, y..., over = N, axis = 1)",
        Values(reductions::extreme),
        "The largest element of one array, which must not be empty, or the largest of several \
         values, element by element. NaN if any is.",
    ),
    entry(
        "arrays",
        "mean(x, over = N, axis = 1)",
        Values(reductions::in_library),
        "The mean of the elements, or NaN if there are none.",
    ),
    entry(
        "arrays",
        "variance(x, over = N, axis = 1)",
        Values(reductions::in_library),
        "The sample variance, which divides by n − 1.",
    ),
    entry(
        "arrays",
        "sd(x, over = N, axis = 1)",
        Values(reductions::in_library),
        "The square root of the sample variance.",
    ),
    entry(
        "arrays",
        "norm(x, over = N, axis = 1)",
        Values(reductions::in_library),
        "The Euclidean length. Its derivative at zero is zero.",
    ),
    entry(
        "arrays",
        "logsumexp(x, over = N, axis = 1, weights = w)",
        Values(reductions::in_library),
        "log Σ eˣ without overflow, or log |Σ w eˣ| with `weights`. It is `-inf` for no elements.",
    ),
    entry("arrays", "len(x)", Values(arrays::len), "The size of the first axis."),
    entry("arrays", "first(x)", Values(arrays::end), "The first element or row, which must exist."),
    entry("arrays", "last(x)", Values(arrays::end), "The last element or row, which must exist."),
    entry(
        "arrays",
        "concat(a, b...)",
        Values(arrays::concat),
        "Joins arrays along the first axis. A scalar counts as a vector of one element.",
    ),
    entry(
        "arrays",
        "columns(a, b...)",
        Values(arrays::columns),
        "Broadcasts its arguments together and stacks them along a new last axis.",
    ),
    entry(
        "arrays",
        "segment_sum(x, g, size = J)",
        Values(arrays::segment_sum),
        "The sum of the rows of `x` in each group of `g`. There are `size` groups: by default `J` \
         where `g` is an `index(J)`, and otherwise `max(g)`.",
    ),
    entry(
        "arrays",
        "bincount(g, size = J)",
        Values(arrays::segment_sum),
        "How often each group occurs in `g`, with the groups of `segment_sum`.",
    ),
    entry(
        "arrays",
        "fill(value, dims...)",
        Values(arrays::fill),
        "An array of the given sizes, to which `value` is broadcast.",
    ),
    entry("arrays", "zeros(dims...)", Values(arrays::fill), "An array of real zeros."),
    entry("linear_algebra", "eye(size)", Values(arrays::eye), "The identity matrix."),
    entry(
        "dynamics",
        "ode(f, y0, t0, times, args..., rtol = 1e-6, atol = a)",
        Syntax(ode::solve),
        "Solves dy/dt = `f(t, y, args...)` from the vector `y0` at `t0`, and gives `y` at each of \
         the ascending `times`, with shape `[T, D]`. It steps to each switch in `f`. Without \
         `atol`, the error follows the scale of each state.",
    ),
    entry(
        "combinators",
        "logpdf(distribution, x)",
        Syntax(distribution::function_of),
        "The log density, or log probability, of each element of `x`.",
    ),
    entry(
        "combinators",
        "log_cdf(distribution, x)",
        Syntax(distribution::function_of),
        "log P(X ≤ x), element by element.",
    ),
    entry(
        "combinators",
        "log_ccdf(distribution, x)",
        Syntax(distribution::function_of),
        "log P(X > x), element by element.",
    ),
    entry(
        "combinators",
        "draw(distribution, dims...)",
        Syntax(distribution::draw),
        "Random values, in an `output` that the density does not use. They have the shape of the \
         distribution's arguments, or else the given sizes.",
    ),
    entry(
        "combinators",
        "truncated(distribution, lower = a, upper = b)",
        Expansion::Combinator(|| Form::Truncated),
        "The distribution of X given `lower` ≤ X ≤ `upper`. Either bound may be left out.",
    ),
    entry(
        "combinators",
        "censored(distribution, lower = a, upper = b)",
        Expansion::Combinator(|| Form::Censored),
        "The distribution of X clamped to the bounds, so that a value equal to a bound stands for \
         that whole tail. Either bound may be left out.",
    ),
    entry(
        "combinators",
        "zero_inflated(p_zero, distribution)",
        Expansion::Combinator(|| Form::ZeroInflated),
        "Zero with probability `p_zero`, and otherwise a value from the distribution. Any \
         point mass that the distribution has at zero adds to that.",
    ),
    entry(
        "combinators",
        "mixture(weights, distribution)",
        Expansion::Combinator(|| Form::Mixture),
        "Component k with probability `weights[k]`. The components run along the last axis of the \
         distribution's arguments that it does not itself use.",
    ),
];
