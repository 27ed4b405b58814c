"""Textbook definitions of the scalar library, at 400 digits.

They share no algorithm with `stdlib/`: densities are the plain formulas, and tails are continued
fractions or sums of masses.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from mpmath import mp

mp.dps = 400

Real = Any
Formula = Callable[..., Real]
Tails = tuple[Real, Real]
"""P(X <= x) and P(X > x), each with its own relative accuracy."""

HALF = mp.mpf(1) / 2


def continued_fraction(numerators: Iterable[Real]) -> Real:
    """1 / (1 + d1 / (1 + d2 / (1 + ...))), by Lentz's method."""
    value, above, below = mp.one, mp.one, mp.zero
    settled = 0
    for d in numerators:
        above, below = (1 + d / above) or mp.eps, 1 / ((1 + d * below) or mp.eps)
        value *= above * below
        settled = settled + 1 if abs(above * below - 1) < 1e-80 else 0
        if settled == 2 or d == 0:
            break
    return 1 / value


@cache
def gamma_tails(a: Real, z: Real) -> Tails:
    def lower() -> Iterator[Real]:
        for k in itertools.count():
            yield -(a + k) * z / (a + 2 * k) / (a + 2 * k + 1)
            yield (k + 1) * z / (a + 2 * k + 1) / (a + 2 * k + 2)

    def upper() -> Iterator[Real]:
        for k in itertools.count(1):
            yield k * (a - k) / (z - a + 2 * k - 1) / (z - a + 2 * k + 1)

    kernel = z**a * mp.exp(-z - mp.loggamma(a))
    if z < a + 10:
        p = kernel / a * continued_fraction(lower())
        return p, 1 - p
    q = kernel / (z - a + 1) * continued_fraction(upper())
    return 1 - q, q


@cache
def beta_tails(a: Real, b: Real, x: Real, y: Real) -> Tails:
    """The tails of beta(a, b) at x = 1 - y."""

    def numerators() -> Iterator[Real]:
        for k in itertools.count():
            yield -(a + k) * (a + b + k) * x / (a + 2 * k) / (a + 2 * k + 1)
            yield (k + 1) * (b - k - 1) * x / (a + 2 * k + 1) / (a + 2 * k + 2)

    if x * (b + 10) > y * (a + 10):
        return swapped(beta_tails(b, a, y, x))
    p = x**a * y**b / a * mp.exp(-lbeta(a, b)) * continued_fraction(numerators())
    return p, 1 - p


def swapped(tails: Tails) -> Tails:
    return tails[1], tails[0]


def symmetric(z: Real, beyond: Real) -> Tails:
    """From P(|Z| > |z|)."""
    return (beyond / 2, 1 - beyond / 2) if z < 0 else (1 - beyond / 2, beyond / 2)


def hazard_tails(hazard: Real) -> Tails:
    return -mp.expm1(-hazard), mp.exp(-hazard)


def owens_t(h: Real, a: Real) -> Real:
    """For h, a >= 0."""
    if a > 1:
        p, q = mp.ncdf(-h), mp.ncdf(-a * h)
        return (p + q) / 2 - p * q - owens_t(a * h, 1 / a)
    total, mass = mp.atan(a), mp.exp(-h * h / 2)
    rest = 1 - mass
    for j in itertools.count():
        total -= (-1) ** j * rest * a ** (2 * j + 1) / (2 * j + 1)
        mass *= h * h / 2 / (j + 1)
        rest -= mass
        if rest < 1e10 * mp.eps:
            break
    return total / (2 * mp.pi)


@cache
def skew_normal_tails(z: Real, alpha: Real) -> Tails:
    with mp.extradps(int(z * z * (1 + alpha * alpha) / 4)):
        skew = 2 * mp.sign(alpha) * owens_t(abs(z), abs(alpha))
        return mp.ncdf(z) - skew, mp.ncdf(-z) + skew


def xlogy(x: Real, y: Real) -> Real:
    return mp.zero if x == 0 else x * mp.log(y)


def lgamma(x: Real) -> Real:
    return mp.inf if x <= 0 and mp.isint(x) else mp.loggamma(x).real


def lbeta(a: Real, b: Real) -> Real:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def lchoose(n: Real, k: Real) -> Real:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def inv_logit(x: Real) -> Real:
    return 1 / (1 + mp.exp(-x))


def normal_quantile(p: Real) -> Real:
    if p > HALF:
        return -normal_quantile(1 - p)
    if p == 0:
        return -mp.inf
    if p > 1e-3:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    return mp.findroot(lambda z: mp.log(mp.ncdf(z) / p), -mp.sqrt(-2 * mp.log(p)))


def normal(z: Real) -> Real:
    return -z * z / 2 - mp.log(2 * mp.pi) / 2


def student_t(nu: Real, z: Real) -> Real:
    return -lbeta(HALF, nu / 2) - mp.log(nu) / 2 - (nu + 1) / 2 * mp.log1p(z * z / nu)


def half_student_t_tails(nu: Real, z: Real) -> Tails:
    return beta_tails(HALF, nu / 2, z * z / (nu + z * z), nu / (nu + z * z))


def gamma(x: Real, shape: Real, rate: Real) -> Real:
    return shape * mp.log(rate) - lgamma(shape) + xlogy(shape - 1, x) - rate * x


def binomial(x: Real, n: Real, p: Real, q: Real) -> Real:
    return lchoose(n, x) + xlogy(x, p) + xlogy(n - x, q)


def beta_binomial(x: Real, n: Real, a: Real, b: Real) -> Real:
    return lchoose(n, x) + lbeta(a + x, b + n - x) - lbeta(a, b)


@cache
def beta_binomial_tails(x: Real, n: Real, a: Real, b: Real) -> Tails:
    masses = [mp.exp(beta_binomial(0, n, a, b))]
    for k in range(int(n)):
        masses.append(masses[-1] * (n - k) * (a + k) / (k + 1) / (b + n - k - 1))
    return mp.fsum(masses[: int(x) + 1]), mp.fsum(masses[int(x) + 1 :])


def neg_binomial(x: Real, mu: Real, phi: Real) -> Real:
    return lchoose(x + phi - 1, x) + xlogy(x, mu / (mu + phi)) - phi * mp.log1p(mu / phi)


def neg_binomial_tails(x: Real, mu: Real, phi: Real) -> Tails:
    return beta_tails(phi, x + 1, phi / (mu + phi), mu / (mu + phi))


@dataclass(frozen=True)
class Distribution:
    """`formals` names the value and then the arguments; a name that ends in `#` is an int."""

    formals: str
    log_density: Formula
    tails: Callable[..., Tails] | None


def located(log_density: Formula, tails: Callable[[Real], Tails]) -> Distribution:
    return Distribution(
        "x mu sigma",
        lambda x, mu, sigma: log_density((x - mu) / sigma) - mp.log(sigma),
        lambda x, mu, sigma: tails((x - mu) / sigma),
    )


def halved(log_density: Formula, tails: Callable[[Real], Tails]) -> Distribution:
    return Distribution(
        "x sigma",
        lambda x, sigma: log_density(x / sigma) + mp.log(2 / sigma),
        lambda x, sigma: tails(x / sigma),
    )


DISTRIBUTIONS: dict[str, Distribution] = {
    "normal": located(normal, lambda z: (mp.ncdf(z), mp.ncdf(-z))),
    "student_t": Distribution(
        "x nu mu sigma",
        lambda x, nu, mu, sigma: student_t(nu, (x - mu) / sigma) - mp.log(sigma),
        lambda x, nu, mu, sigma: symmetric(x - mu, half_student_t_tails(nu, (x - mu) / sigma)[1]),
    ),
    "cauchy": located(
        lambda z: student_t(mp.one, z), lambda z: symmetric(z, 2 / mp.pi * mp.atan2(1, abs(z)))
    ),
    "laplace": located(lambda z: -abs(z) - mp.log(2), lambda z: symmetric(z, mp.exp(-abs(z)))),
    "logistic": located(
        lambda z: mp.log(inv_logit(z) * inv_logit(-z)), lambda z: (inv_logit(z), inv_logit(-z))
    ),
    "gumbel": located(lambda z: -z - mp.exp(-z), lambda z: swapped(hazard_tails(mp.exp(-z)))),
    "skew_normal": Distribution(
        "x mu sigma alpha",
        lambda x, mu, sigma, alpha: (
            normal((x - mu) / sigma) + mp.log(2 / sigma * mp.ncdf(alpha * (x - mu) / sigma))
        ),
        lambda x, mu, sigma, alpha: skew_normal_tails((x - mu) / sigma, alpha),
    ),
    "half_normal": halved(normal, lambda z: (mp.erf(z / mp.sqrt(2)), 2 * mp.ncdf(-z))),
    "half_cauchy": halved(
        lambda z: student_t(mp.one, z), lambda z: (2 / mp.pi * mp.atan(z), 2 / mp.pi * mp.acot(z))
    ),
    "half_student_t": Distribution(
        "x nu sigma",
        lambda x, nu, sigma: student_t(nu, x / sigma) + mp.log(2 / sigma),
        lambda x, nu, sigma: half_student_t_tails(nu, x / sigma),
    ),
    "lognormal": Distribution(
        "x mu sigma",
        lambda x, mu, sigma: normal((mp.log(x) - mu) / sigma) - mp.log(x * sigma),
        lambda x, mu, sigma: (mp.ncdf(mp.log(x), mu, sigma), mp.ncdf(mu, mp.log(x), sigma)),
    ),
    "exponential": Distribution(
        "x rate", lambda x, rate: gamma(x, 1, rate), lambda x, rate: hazard_tails(rate * x)
    ),
    "gamma": Distribution(
        "x shape rate", gamma, lambda x, shape, rate: gamma_tails(shape, rate * x)
    ),
    "inv_gamma": Distribution(
        "x shape scale",
        lambda x, shape, scale: gamma(1 / x, shape, scale) - 2 * mp.log(x),
        lambda x, shape, scale: swapped(gamma_tails(shape, scale / x)),
    ),
    "chi_square": Distribution(
        "x nu", lambda x, nu: gamma(x, nu / 2, HALF), lambda x, nu: gamma_tails(nu / 2, x / 2)
    ),
    "weibull": Distribution(
        "x shape scale",
        lambda x, shape, scale: (
            mp.log(shape / scale) + xlogy(shape - 1, x / scale) - (x / scale) ** shape
        ),
        lambda x, shape, scale: hazard_tails((x / scale) ** shape),
    ),
    "pareto": Distribution(
        "x minimum shape",
        lambda x, minimum, shape: mp.log(shape / x) - shape * mp.log(x / minimum),
        lambda x, minimum, shape: hazard_tails(shape * mp.log(x / minimum)),
    ),
    "uniform": Distribution(
        "x lower upper",
        lambda _x, lower, upper: -mp.log(upper - lower),
        lambda x, lower, upper: ((x - lower) / (upper - lower), (upper - x) / (upper - lower)),
    ),
    "beta": Distribution(
        "x a b",
        lambda x, a, b: xlogy(a - 1, x) + xlogy(b - 1, 1 - x) - lbeta(a, b),
        lambda x, a, b: beta_tails(a, b, x, 1 - x),
    ),
    "von_mises": Distribution(
        "x mu kappa",
        lambda x, mu, kappa: kappa * mp.cos(x - mu) - mp.log(2 * mp.pi * mp.besseli(0, kappa)),
        None,
    ),
    "bernoulli": Distribution(
        "x# p", lambda x, p: binomial(x, 1, p, 1 - p), lambda _x, p: (1 - p, p)
    ),
    "bernoulli_logit": Distribution(
        "x# eta",
        lambda x, eta: binomial(x, 1, inv_logit(eta), inv_logit(-eta)),
        lambda _x, eta: (inv_logit(-eta), inv_logit(eta)),
    ),
    "binomial": Distribution(
        "x# n# p",
        lambda x, n, p: binomial(x, n, p, 1 - p),
        lambda x, n, p: beta_tails(n - x, x + 1, 1 - p, p),
    ),
    "binomial_logit": Distribution(
        "x# n# eta",
        lambda x, n, eta: binomial(x, n, inv_logit(eta), inv_logit(-eta)),
        lambda x, n, eta: beta_tails(n - x, x + 1, inv_logit(-eta), inv_logit(eta)),
    ),
    "beta_binomial": Distribution("x# n# a b", beta_binomial, beta_binomial_tails),
    "poisson": Distribution(
        "x# rate",
        lambda x, rate: gamma(rate, x + 1, 1),
        lambda x, rate: swapped(gamma_tails(x + 1, rate)),
    ),
    "poisson_log": Distribution(
        "x# eta",
        lambda x, eta: gamma(mp.exp(eta), x + 1, 1),
        lambda x, eta: swapped(gamma_tails(x + 1, mp.exp(eta))),
    ),
    "neg_binomial": Distribution("x# mu phi", neg_binomial, neg_binomial_tails),
    "neg_binomial_log": Distribution(
        "x# eta phi",
        lambda x, eta, phi: neg_binomial(x, mp.exp(eta), phi),
        lambda x, eta, phi: neg_binomial_tails(x, mp.exp(eta), phi),
    ),
    "geometric": Distribution(
        "x# p",
        lambda x, p: mp.log(p) + xlogy(x, 1 - p),
        lambda x, p: hazard_tails(-(x + 1) * mp.log1p(-p)),
    ),
}

FUNCTIONS: dict[str, Formula] = {
    **{
        name: getattr(mp, name)
        for name in ["exp", "expm1", "log", "log1p", "log10", "sqrt", "erf", "erfc"]
    },
    **{name: getattr(mp, name) for name in ["sin", "cos", "tan", "asin", "acos", "atan", "atan2"]},
    **{
        name: getattr(mp, name)
        for name in ["sinh", "cosh", "tanh", "digamma", "sign", "floor", "ceil"]
    },
    "log2": lambda x: mp.log(x, 2),
    "square": lambda x: x * x,
    "abs": abs,
    "round": lambda x: mp.sign(x) * mp.floor(abs(x) + HALF),
    "min": min,
    "max": max,
    "lgamma": lgamma,
    "lbeta": lbeta,
    "lchoose": lchoose,
    "logit": lambda p: mp.log(p) - mp.log1p(-p),
    "inv_logit": inv_logit,
    "log_inv_logit": lambda x: -mp.log1p(mp.exp(-x)),
    "log1p_exp": lambda x: mp.log1p(mp.exp(x)),
    "log1m_exp": lambda x: mp.log1p(-mp.exp(x)),
    "log_add_exp": lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    "log_diff_exp": lambda a, b: mp.log(mp.exp(a) - mp.exp(b)),
    "normal_cdf": mp.ncdf,
    "normal_quantile": normal_quantile,
}
