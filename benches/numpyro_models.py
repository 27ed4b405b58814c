"""The workloads in NumPyro, tuned for it. Likelihoods leave out constant terms."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from numpyro import factor, sample

Data = dict[str, Any]
Sizes = dict[str, int]


def bernoulli_logit(y: Any, logits: Any) -> Any:
    against = (1.0 - 2 * y) * logits
    return -jnp.sum(jnp.maximum(against, 0) + jnp.log1p(jnp.exp(-jnp.abs(against))))


def linear(data: Data, sizes: Sizes) -> None:
    a, b = sample("a", dist.Normal(0, 10)), sample("b", dist.Normal(0, 10))
    s = sample("s", dist.Exponential(1))
    residual = data["y"] - a - b * data["x"]
    factor("y", -0.5 * jnp.sum(residual**2) / s**2 - residual.size * jnp.log(s))


def logistic(data: Data, sizes: Sizes) -> None:
    a = sample("a", dist.Normal(0, 5))
    beta = sample("beta", dist.Normal(0, 1).expand([sizes["beta"]]))
    factor("y", bernoulli_logit(data["y"], a + data["X"] @ beta))


def multilevel(data: Data, sizes: Sizes) -> None:
    def by_group(name: str) -> Any:
        mu = sample(f"mu_{name}", dist.Normal(0, 5))
        tau = sample(f"tau_{name}", dist.HalfNormal(1))
        return sample(name, dist.Normal(mu, tau).expand([sizes[name]]))[data["group"] - 1]

    log_rate = by_group("a") + by_group("b") * data["x"]
    factor("y", jnp.sum(data["y"] * log_rate - jnp.exp(log_rate)))


def irt(data: Data, sizes: Sizes) -> None:
    def by(index: str, name: str, prior: Any) -> Any:
        return sample(name, prior.expand([sizes[name]]))[data[index] - 1]

    ability = by("person", "ability", dist.Normal(0, 1))
    difficulty = by("item", "difficulty", dist.Normal(0, 2))
    slope = by("item", "discrimination", dist.LogNormal(0, 0.5))
    factor("y", bernoulli_logit(data["y"], slope * (ability - difficulty)))


def mixture(data: Data, sizes: Sizes) -> None:
    mu = sample("mu", dist.ImproperUniform(dist.constraints.ordered_vector, (), (4,)))
    factor("mu_prior", dist.Normal(0, 10).log_prob(mu))
    sigma = sample("sigma", dist.LogNormal(0, 1).expand([4]))
    logits = sample("logits", dist.Normal(0, 1).expand([4]))
    height, bend = jax.nn.log_softmax(logits) - jnp.log(sigma), -0.5 / sigma**2
    # An array for each component lets XLA fuse everything along the rows.
    terms = [height[k] + bend[k] * (data["y"] - mu[k]) ** 2 for k in range(4)]
    peak = jax.lax.stop_gradient(reduce(jnp.maximum, terms))
    factor("y", jnp.sum(peak + jnp.log(sum(jnp.exp(term - peak) for term in terms))))


def curve(data: Data, sizes: Sizes) -> None:
    a, c = sample("a", dist.Normal(0, 10)), sample("c", dist.Normal(0, 10))
    b, s = sample("b", dist.LogNormal(0, 1)), sample("s", dist.Exponential(1))
    nu = sample("nu", dist.Gamma(2, 0.1))
    residual = data["y"] - a * jnp.exp(-b * data["x"]) - c
    height = gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * jnp.log(nu * s**2)
    tails = jnp.sum(jnp.log1p(residual**2 * (1 / (nu * s**2))))
    factor("y", residual.size * height - (nu + 1) / 2 * tails)


MODELS: dict[str, Callable[..., None]] = {
    model.__name__: model for model in (linear, logistic, multilevel, irt, mixture, curve)
}
