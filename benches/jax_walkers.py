"""The helium and LiH examples in JAX, with the same step that forge takes.

Prints JSON: the seconds of one step by each way of taking the Laplacian and of laying out the
walkers, and the local energy at the point in POINT.json.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import folx
import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

jax.config.update("jax_enable_x64", True)

MOVES = 10
Parameters = dict[str, Array]
OfWalker = Callable[[Array], Array]

LIH_NUCLEI = jnp.array([[0, 0, 0], [0, 0, 3.015]])


def norm(x: Array) -> Array:
    return jnp.sqrt(jnp.sum(x * x, axis=-1))


def pade(d: Array, b: Any) -> Array:
    return d / (1 + b * d)


def pairs(r: Array) -> list[tuple[int, int, Array]]:
    return [(i, j, norm(r[i] - r[j])) for i in range(len(r)) for j in range(i)]


def jastrow(r: Array, up: int, b: Array) -> Array:
    return sum((0.25 if (i < up) == (j < up) else 0.5) * pade(d, b) for i, j, d in pairs(r))


def helium(p: Parameters, r: Array) -> Array:
    d = norm(r)
    x, u = pade(d, 0.5), pade(norm(r[0] - r[1]), 0.5)
    s, t = jnp.sum(x**2), x[0] * x[1]
    terms = [s, jnp.sum(x**3), t**2, u**2, u**3, s * u**2, (s - 2 * t) ** 2]
    polynomial = sum(p["c"][k] * term for k, term in enumerate(terms))
    return -2 * jnp.sum(d) + jastrow(r, 1, jnp.exp(p["b"])) + polynomial


def helium_potential(r: Array) -> Array:
    return -2 * jnp.sum(1 / norm(r)) + 1 / norm(r[0] - r[1])


def lih(p: Parameters, r: Array) -> Array:
    zeta, mix, c = jnp.exp(p["zeta"]), p["mix"], p["c"]
    li, h = norm(r - LIH_NUCLEI[0]), norm(r - LIH_NUCLEI[1])
    core = jnp.exp(-zeta[0] * li)
    bond = jnp.exp(-zeta[2] * h) + (mix[0] * li + mix[1] * r[:, 2]) * jnp.exp(-zeta[1] * li)
    # Written out, since `slogdet` is much slower on matrices this small.
    up, down = (core[i] * bond[i + 1] - core[i + 1] * bond[i] for i in (0, 2))
    shape = jnp.sum(c[0] * pade(li, 1) ** 2 + c[1] * pade(li, 1) ** 3 + c[2] * pade(h, 1) ** 2)
    return jnp.log(jnp.abs(up)) + jnp.log(jnp.abs(down)) + jastrow(r, 2, jnp.exp(p["b"])) + shape


def lih_potential(r: Array) -> Array:
    attraction = jnp.sum(3 / norm(r - LIH_NUCLEI[0]) + 1 / norm(r - LIH_NUCLEI[1]))
    return sum(1 / d for _, _, d in pairs(r)) - attraction + 3 / 3.015


MODELS = {"helium": (helium, helium_potential), "lih": (lih, lih_potential)}
POSITIVE = ("b", "zeta")


def by_hessian(log_psi: OfWalker, r: Array) -> Array:
    gradient, along = jax.linearize(jax.grad(log_psi), r)
    units = jnp.eye(r.size).reshape(r.size, *r.shape)
    return jnp.trace(jax.vmap(along)(units).reshape(r.size, r.size)) + jnp.sum(gradient**2)


def by_directions(log_psi: OfWalker, r: Array) -> Array:
    def along(unit: Array) -> Array:
        first, second = jax.jvp(lambda x: jax.jvp(log_psi, (x,), (unit,))[1], (r,), (unit,))
        return second + first**2

    return jnp.sum(jax.vmap(along)(jnp.eye(r.size).reshape(r.size, *r.shape)))


def by_forward_laplacian(log_psi: OfWalker, r: Array) -> Array:
    # Its sparse mode fails to trace these models (folx 0.2.31 with JAX 0.10).
    result = folx.forward_laplacian(log_psi)(r)
    return result.laplacian + jnp.sum(result.jacobian.dense_array**2)


LAPLACIANS = {"hessian": by_hessian, "directions": by_directions, "folx": by_forward_laplacian}


def step(
    log_psi: Callable[[Array, Array], Array],
    energy: Callable[[Array, Array], Array],
    axis: int,
    state: tuple[Array, Array, Array, Array],
) -> tuple[Array, Array, Array, Array]:
    """Ten Metropolis moves, the local energies, and stochastic reconfiguration."""
    theta, walkers, width, key = state
    over_walkers = partial(jax.vmap, in_axes=(None, axis))
    amplitude, count = over_walkers(log_psi), walkers.shape[axis]

    def move(carry: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], Array]:
        (r, old), (first, second) = carry, jax.random.split(key)
        # Like forge, it spends 32 random bits on each number.
        shift = jax.random.uniform(first, r.shape, jnp.float32, -1, 1)
        proposal = r + width * shift.astype(jnp.float64)
        new = amplitude(theta, proposal)
        threshold = jnp.log(jax.random.uniform(second, (count,), jnp.float32).astype(jnp.float64))
        takes = 2 * (new - old) > threshold
        r = jnp.where(takes[:, None, None] if axis == 0 else takes, proposal, r)
        return (r, jnp.where(takes, new, old)), jnp.mean(takes)

    keys = jax.random.split(key, MOVES + 1)
    (walkers, _), accepted = jax.lax.scan(move, (walkers, amplitude(theta, walkers)), keys[1:])
    energies = over_walkers(energy)(theta, walkers)
    derivatives = over_walkers(jax.grad(log_psi))(theta, walkers)
    derivatives -= derivatives.mean(axis=0)
    deviations = energies - jnp.median(energies)
    reach = count**0.5 * jnp.mean(jnp.abs(deviations))
    force = jnp.clip(deviations, -reach, reach) @ derivatives / count
    metric = derivatives.T @ derivatives / count
    metric += jnp.diag(1e-3 * jnp.diag(metric) + 1e-4)
    theta -= 0.02 * jnp.linalg.solve(metric, force)
    return theta, walkers, width * jnp.exp(accepted.mean() - 0.5), keys[0]


def seconds(advance: Callable[[Any], Any], state: Any) -> float:
    """The median of 21 steps, after 5 that include compilation."""
    times = []
    for _ in range(26):
        began = time.perf_counter()
        state = jax.block_until_ready(advance(state))
        times.append(time.perf_counter() - began)
    if not bool(jnp.all(jnp.isfinite(state[0]))):
        raise RuntimeError("the parameters are not finite")
    return statistics.median(times[5:])


def main(name: str, point_file: str, count: str) -> None:
    model, potential = MODELS[name]
    point = {k: jnp.array(v, float) for k, v in json.loads(Path(point_file).read_text()).items()}
    r = point.pop("r")
    theta, unravel = ravel_pytree({k: jnp.log(v) if k in POSITIVE else v for k, v in point.items()})

    def log_psi(theta: Array, r: Array) -> Array:
        return model(unravel(theta), r)

    def energy(laplacian: Callable[[OfWalker, Array], Array], theta: Array, r: Array) -> Array:
        return potential(r) - laplacian(partial(log_psi, theta), r) / 2

    start = r + jax.random.normal(jax.random.key(0), (int(count), *r.shape)) / 2
    times = {}
    for way, laplacian in LAPLACIANS.items():
        for axis, layout in ((0, "first"), (2, "last")):
            advance = jax.jit(partial(step, log_psi, partial(energy, laplacian), axis))
            state = (theta, jnp.moveaxis(start, 0, axis), jnp.array(0.3), jax.random.key(1))
            times[f"{way}, walkers {layout}"] = seconds(advance, state)
    at_point = {"log_psi": log_psi(theta, r), "local_energy": energy(by_hessian, theta, r)}
    print(json.dumps({"seconds": times, "at_point": {k: float(v) for k, v in at_point.items()}}))


if __name__ == "__main__":
    main(*sys.argv[1:])
