//! The signature and documentation of each built-in that is written in Rust.

use super::Expansion::{Combinator, Syntax, Values};
use super::{BuiltIn, arrays, ode, reductions, statistics};
use crate::check::distribution::{self, Form};

/// By group. As in the standard library, the comment above a signature is what the manual shows.
macro_rules! table {
    ($($group:ident { $($(#[doc = $line:literal])+ $signature:literal => $how:expr,)* })*) => {
        &[$($(BuiltIn {
            signature: $signature,
            group: stringify!($group),
            documentation: concat!($($line),+),
            expansion: $how,
        },)*)*]
    };
}

pub const TABLE: &[BuiltIn] = table! {
    math {
        /// Rounds data down to an int. It is an error if the result does not fit.
        "int(x)" => Values(arrays::to_int),
    }
    arrays {
        /// The sum of all the elements. Like every reduction, it can work along one axis instead,
        /// named by its size with `over` or by its position with `axis`.
        "sum(x, over = N, axis = 1)" => Values(reductions::plain),
        /// The product of the elements.
        "prod(x, over = N, axis = 1)" => Values(reductions::plain),
        /// The smallest element of one array, which must not be empty, or the smallest of several
        /// values, element by element. NaN if any is.
        "min(x, y..., over = N, axis = 1)" => Values(reductions::extreme),
        /// The largest element of one array, which must not be empty, or the largest of several
        /// values, element by element. NaN if any is.
        "max(x, y..., over = N, axis = 1)" => Values(reductions::extreme),
        /// The mean of the elements, or NaN if there are none.
        "mean(x, over = N, axis = 1)" => Values(reductions::in_library),
        /// The sample variance, which divides by n − 1.
        "variance(x, over = N, axis = 1)" => Values(reductions::in_library),
        /// The square root of the sample variance.
        "sd(x, over = N, axis = 1)" => Values(reductions::in_library),
        /// The Euclidean length. Its derivative at zero is zero.
        "norm(x, over = N, axis = 1)" => Values(reductions::in_library),
        /// log Σ eˣ without overflow, or log |Σ w eˣ| with `weights`. It is `-inf` for no elements.
        "logsumexp(x, over = N, axis = 1, weights = w)" => Values(reductions::in_library),
        /// The correlation of two vectors. Given one matrix, which is a covariance or its Cholesky
        /// factor, the matrix of correlations.
        "correlation(x, y...)" => Values(statistics::correlation),
        /// The positions at which a vector of data is true, in order.
        "which(condition)" => Values(statistics::which),
        /// The size of the first axis.
        "len(x)" => Values(arrays::len),
        /// The first element or row, which must exist.
        "first(x)" => Values(arrays::end),
        /// The last element or row, which must exist.
        "last(x)" => Values(arrays::end),
        /// Joins arrays along the first axis. A scalar counts as a vector of one element.
        "concat(a, b...)" => Values(arrays::concat),
        /// Broadcasts its arguments together and stacks them along a new last axis.
        "columns(a, b...)" => Values(arrays::columns),
        /// The sum of the rows of `x` in each group of `g`. There are `size` groups: by default `J`
        /// where `g` is an `index(J)`, and otherwise `max(g)`.
        "segment_sum(x, g, size = J)" => Values(arrays::segment_sum),
        /// How often each group occurs in `g`, with the groups of `segment_sum`.
        "bincount(g, size = J)" => Values(arrays::segment_sum),
        /// An array of the given sizes, to which `value` is broadcast.
        "fill(value, dims...)" => Values(arrays::fill),
        /// An array of real zeros.
        "zeros(dims...)" => Values(arrays::fill),
    }
    linear_algebra {
        /// The identity matrix.
        "eye(size)" => Values(arrays::eye),
    }
    bases {
        /// The B-splines at `x`, along a new last axis. The `knots` ascend and include both ends, so
        /// there are `len(knots) + degree - 1`, and they sum to 1. Beyond the ends, the outer
        /// polynomials go on.
        "bspline(x, knots, degree = 3)" => Values(statistics::bspline),
        /// The `k` wiggles of a penalised cubic spline over the range of the vector `x`, as `[N, k]`.
        /// With weights that are `normal(0, tau)`, the curve strays from a line by about `tau`. Add
        /// the line itself beside it. Beyond the fit's range, it goes straight on.
        "smooth(x, k = 10)" => Values(statistics::smooth),
    }
    dynamics {
        /// In a step of a `scan`, all the values that a state has had, stacked: its start, and then the
        /// result of each earlier step. The last is `state` itself.
        "earlier(state)" => Values(arrays::earlier),
        /// Solves dy/dt = `f(t, y, args...)` from the vector `y0` at `t0`, and gives `y` at each of
        /// the ascending `times`, with shape `[T, D]`. It steps to each switch in `f`. Without
        /// `atol`, the error follows the scale of each state.
        "ode(f, y0, t0, times, args..., rtol = 1e-6, atol = a)" => Syntax(ode::solve),
    }
    combinators {
        /// The log density, or log probability, of each element of `x`.
        "logpdf(distribution, x)" => Syntax(distribution::function_of),
        /// log P(X ≤ x), element by element.
        "log_cdf(distribution, x)" => Syntax(distribution::function_of),
        /// log P(X > x), element by element.
        "log_ccdf(distribution, x)" => Syntax(distribution::function_of),
        /// Random values, in an `output` that the density does not use. They have the shape of the
        /// distribution's arguments, or else the given sizes.
        "draw(distribution, dims...)" => Syntax(distribution::draw),
        /// The distribution of X given `lower` ≤ X ≤ `upper`. Either bound may be left out.
        "truncated(distribution, lower = a, upper = b)" => Combinator(|| Form::Truncated),
        /// The distribution of X clamped to the bounds, so that a value equal to a bound stands for
        /// that whole tail. Either bound may be left out. With flags in place of bounds, the true
        /// value is above the given one where `right` is 1, and at most that where `left` is; draws
        /// are then of true values.
        "censored(distribution, lower = a, upper = b, right = flag, left = flag)" => Combinator(|| Form::Censored),
        /// Each value counts `weight` times, which is data and at least 0. Draws ignore the weights.
        "weighted(weight, distribution)" => Combinator(|| Form::Weighted),
        /// Zero with probability `p_zero`, and otherwise a value from the distribution. Any point
        /// mass that the distribution has at zero adds to that.
        "zero_inflated(p_zero, distribution)" => Combinator(|| Form::ZeroInflated),
        /// Component k with probability `weights[k]`. The components run along the last axis of the
        /// distribution's arguments that it does not itself use.
        "mixture(weights, distribution)" => Combinator(|| Form::Mixture),
    }
};
