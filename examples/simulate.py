"""Writes the data of the simulated examples: `python3 examples/simulate.py`.

Each function starts with the values that generate its data, named as in the model.
"""

import csv
import json
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from pathlib import Path
from random import Random

EXAMPLES = Path(__file__).parent
SEED = 1


def write_csv(example: str, header: str, rows: Iterable[Sequence[object]]) -> None:
    with (EXAMPLES / example / "data.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header.split())
        writer.writerows(rows)


def poisson(rng: Random, rate: float) -> int:
    """Counts the arrivals in one unit of time."""
    count, clock = 0, rng.expovariate(rate)
    while clock < 1:
        count += 1
        clock += rng.expovariate(rate)
    return count


def survival(rng: Random) -> None:
    """A trial of 300 patients, each followed for 12 to 36 months."""
    shape, intercept, b_treated, b_age = 1.5, 3.0, 0.5, -0.2

    rows = []
    for patient in range(300):
        treated, age = patient % 2, rng.randint(40, 80)
        follow_up = rng.randint(12, 36)
        scale = math.exp(intercept + b_treated * treated + b_age * (age - 60) / 10)
        months = math.ceil(100 * rng.weibullvariate(scale, shape)) / 100
        rows.append((treated, age, follow_up, min(months, follow_up)))
    write_csv("survival", "treated age follow_up months", rows)


def phylogeny(rng: Random) -> None:
    """40 species on a random tree of height 1, along which both traits drift."""
    intercept, slope, sigma, signal = -1.0, 0.75, 0.4, 0.7

    count = 40
    # Neighbouring tips i and i + 1 part at splits[i]; any two part at the earliest between them.
    splits = [round(0.95 * math.sqrt(rng.random()), 2) for _ in range(count - 1)]
    shared = [
        [min(splits[min(i, j) : max(i, j)], default=1) for j in range(count)] for i in range(count)
    ]

    def drift(first: int, last: int, time: float, value: float) -> list[float]:
        end = min(splits[first:last], default=1)
        value += rng.gauss(0, math.sqrt(end - time))
        if first == last:
            return [value]
        cut = splits.index(end, first, last)
        return drift(first, cut, end, value) + drift(cut + 1, last, end, value)

    body = [round(2 + 1.5 * value, 3) for value in drift(0, count - 1, 0, 0)]
    residuals = [
        math.sqrt(signal) * inherited + rng.gauss(0, math.sqrt(1 - signal))
        for inherited in drift(0, count - 1, 0, 0)
    ]
    brain = [
        round(intercept + slope * x + sigma * residual, 3)
        for x, residual in zip(body, residuals, strict=True)
    ]
    data = {"log_body": body, "log_brain": brain, "shared": shared}
    text = json.dumps(data, separators=(",", ":")).replace("],", "],\n")
    (EXAMPLES / "phylogeny" / "data.json").write_text(text + "\n")


def ode(rng: Random) -> None:
    """30 days of an epidemic among 10,000 people, solved by Euler's method in tiny steps."""
    beta, gamma, seeded, phi = 0.8, 0.25, 0.001, 20.0

    population, steps = 10_000, 10_000
    susceptible, infected = 1 - seeded, seeded
    rows = []
    for day in range(1, 31):
        for _ in range(steps):
            infections = beta * susceptible * infected / steps
            susceptible -= infections
            infected += infections - gamma * infected / steps
        rate = rng.gammavariate(phi, population * infected / phi)
        rows.append((day, poisson(rng, rate), population))
    write_csv("ode", "day ill population", rows)


def network(rng: Random) -> None:
    """Gifts in both directions between each pair of 20 households."""
    base, sd_give, sd_receive, sd_tie, reciprocity = 2.5, 0.7, 0.5, 0.5, 0.6

    households = "ABCDEFGHIJKLMNOPQRST"
    give = {name: rng.gauss(0, sd_give) for name in households}
    receive = {name: rng.gauss(0, sd_receive) for name in households}
    rows = []
    for a, b in combinations(households, 2):
        tie_ab = rng.gauss(0, sd_tie)
        tie_ba = rng.gauss(reciprocity * tie_ab, sd_tie * math.sqrt(1 - reciprocity**2))
        gifts_ab = poisson(rng, math.exp(base + give[a] + receive[b] + tie_ab))
        gifts_ba = poisson(rng, math.exp(base + give[b] + receive[a] + tie_ba))
        rows.append((a, b, gifts_ab, gifts_ba))
    write_csv("network", "a b gifts_ab gifts_ba", rows)


def neural_network(rng: Random) -> None:
    """50 noisy points on the curve sin(2x)."""
    sigma = 0.4

    xs = sorted(round(rng.uniform(-2, 2), 3) for _ in range(50))
    rows = [(x, round(rng.gauss(math.sin(2 * x), sigma), 3)) for x in xs]
    write_csv("neural_network", "x y", rows)


SIMULATIONS: list[Callable[[Random], None]] = [
    survival,
    phylogeny,
    ode,
    network,
    neural_network,
]

if __name__ == "__main__":
    for simulate in SIMULATIONS:
        simulate(Random(SEED))
