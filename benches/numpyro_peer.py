"""Times one workload in NumPyro, and prints JSON.

It is a process of its own, so that JAX holds none of the card while forge is timed.
Arguments: JAX's platform, the workload, its rows, their copies, then numbers of chains.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro.infer.util import log_density, potential_energy

from numpyro_models import MODELS
from synthetic import simulate


def seconds_per_call(call: Callable[[], Any]) -> float:
    """Calls are queued without waiting, as NumPyro's sampler stays on the card."""

    def batch(calls: int) -> float:
        began = time.perf_counter()
        jax.block_until_ready([call() for _ in range(calls)])
        return time.perf_counter() - began

    batch(1)
    calls = 1
    while batch(calls) < 0.025:
        calls *= 2
    return statistics.median(batch(calls) for _ in range(7)) / calls


def main(platform: str, name: str, rows: int, copies: int, counts: list[int]) -> None:
    jax.config.update("jax_platforms", platform)
    jax.config.update("jax_enable_x64", True)
    numpyro.enable_validation(False)
    columns, values = simulate(name, rows)
    data = jax.device_put({k: np.concatenate([v] * copies) for k, v in columns.items()})
    point = {key: np.asarray(value) for key, value in values.items()}
    model = partial(MODELS[name], sizes={key: v.size for key, v in point.items()})

    def density(point: Any, data: Any) -> Any:
        return log_density(model, (data,), {}, point)[0]

    def energy(position: Any, data: Any) -> Any:
        return potential_energy(model, (data,), {}, position)

    report: dict[str, Any] = {"seconds": {}, "errors": {}}
    if copies == 1:
        gradient = jax.jit(jax.grad(density))(point, data)
        report["gradient"] = {key: value.tolist() for key, value in gradient.items()}
    batched = jax.jit(jax.vmap(jax.value_and_grad(energy), in_axes=(0, None)))
    rng = np.random.default_rng(0)
    for chains in counts:
        positions = {k: rng.uniform(-1, 1, (chains, *v.shape)) for k, v in point.items()}
        try:
            call = partial(batched, jax.device_put(positions), data)
            report["seconds"][chains] = seconds_per_call(call) / chains
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            # Many chains of many rows may not fit the card.
            report["errors"][chains] = str(error)[:200]
    print(json.dumps(report))


if __name__ == "__main__":
    rows, copies, *counts = map(int, sys.argv[3:])
    main(sys.argv[1], sys.argv[2], rows, copies, counts)
