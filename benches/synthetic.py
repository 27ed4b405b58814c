"""Seeded data for the workloads, with the values that generate it."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Values = dict[str, Any]
Simulated = tuple[Values, Values]
DECIMALS = 4


def members(rng: Any, groups: int, rows: int) -> Any:
    """Groups from 0 in random order. None is empty, as forge counts them in the data."""
    return rng.permutation(rows) % groups


def coins(rng: Any, logits: Any) -> Any:
    return rng.binomial(1, 1 / (1 + np.exp(-logits)))


def linear(rng: Any, rows: int) -> Simulated:
    x = rng.normal(size=rows)
    return {"x": x, "y": rng.normal(1.5 - 0.7 * x, 0.8)}, dict(a=1.5, b=-0.7, s=0.8)


def logistic(rng: Any, rows: int) -> Simulated:
    x, beta = rng.normal(size=(rows, 32)), rng.normal(0, 0.25, 32)
    return {"X": x, "y": coins(rng, x @ beta - 0.3)}, dict(a=-0.3, beta=beta)


def multilevel(rng: Any, rows: int) -> Simulated:
    groups = min(2000, rows // 4)
    a, b = rng.normal(1, 0.5, groups), rng.normal(0.3, 0.2, groups)
    group, x = members(rng, groups, rows), rng.normal(size=rows)
    data = {
        "group": group + 1,
        "x": x,
        "y": rng.poisson(np.exp(a[group] + b[group] * x)),
    }
    return data, dict(mu_a=1.0, mu_b=0.3, tau_a=0.5, tau_b=0.2, a=a, b=b)


def irt(rng: Any, rows: int) -> Simulated:
    people, items = min(5000, rows // 4), min(200, rows // 8)
    ability, difficulty = rng.normal(size=people), rng.normal(size=items)
    slope = rng.lognormal(0, 0.3, items)
    person, item = members(rng, people, rows), members(rng, items, rows)
    y = coins(rng, slope[item] * (ability[person] - difficulty[item]))
    point = dict(ability=ability, difficulty=difficulty, discrimination=slope)
    return {"person": person + 1, "item": item + 1, "y": y}, point


def mixture(rng: Any, rows: int) -> Simulated:
    mu, sigma = np.array([-4, -1, 1.5, 5]), np.array([0.8, 0.6, 0.7, 1.2])
    weights = np.array([0.2, 0.3, 0.35, 0.15])
    component = rng.choice(4, rows, p=weights)
    point = dict(mu=mu, sigma=sigma, logits=np.log(4 * weights))
    return {"y": rng.normal(mu[component], sigma[component])}, point


def curve(rng: Any, rows: int) -> Simulated:
    x = rng.uniform(0, 5, rows)
    y = 3 * np.exp(-0.8 * x) + 0.5 + 0.3 * rng.standard_t(4, rows)
    return {"x": x, "y": y}, dict(a=3.0, b=0.8, c=0.5, s=0.3, nu=4.0)


GENERATORS: dict[str, Callable[[Any, int], Simulated]] = {
    generate.__name__: generate for generate in (linear, logistic, multilevel, irt, mixture, curve)
}


def simulate(name: str, rows: int) -> Simulated:
    """The data is rounded, so that a CSV file holds it exactly."""
    data, point = GENERATORS[name](np.random.default_rng(list(name.encode())), rows)
    return (
        {key: np.round(column, DECIMALS) for key, column in data.items()},
        {key: np.asarray(value).tolist() for key, value in point.items()},
    )


def columns(data: Values) -> Values:
    """A matrix becomes the columns X.1, X.2 and so on."""
    named = {}
    for key, values in data.items():
        if values.ndim == 1:
            named[key] = values
        else:
            named |= {f"{key}.{k}": column for k, column in enumerate(values.T, 1)}
    return named


def write(name: str, rows: int, path: Path) -> Values:
    """Writes the data as CSV, and gives the point."""
    data, point = simulate(name, rows)
    named = columns(data)
    formats = ["%d" if values.dtype.kind == "i" else f"%.{DECIMALS}f" for values in named.values()]
    table = np.column_stack(list(named.values()))
    np.savetxt(path, table, formats, ",", header=",".join(named), comments="")
    return point


if __name__ == "__main__":
    print(json.dumps(write(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))))
