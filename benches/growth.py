"""Measures how time and memory grow with a model's statements, and with its parameters.

    python3 benches/growth.py target/release/forge [--only NAME...] [--scale FACTOR]

Needs Linux. The growth is the exponent between the first size and the last: 1 is linear, 2 quadratic.
"""

import argparse
import json
import math
import multiprocessing
import os
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness import print_table

ROWS = 50
STATEMENTS = (500, 2000, 4000)
PARAMETERS = (25_000, 100_000, 200_000)
# The depth bounds the gradients of an iteration, so that a larger model is given no more of them.
SHORT_RUN = "--chains 1 --warmup 20 --draws 20 --max-depth 3"
LONG_RUN = "--chains 2 --warmup 150 --draws 50 --max-depth 3"

Data = dict[str, object]
Model = Callable[[int, Data], Iterator[str]]


def normals(count: int) -> list[float]:
    return [round(random.gauss(0, 1), 3) for _ in range(count)]


def column(data: Data, name: str, rows: str = "N", count: int = ROWS) -> str:
    data[name] = normals(count)
    return f"data {name}: real[{rows}]"


def independent(size: int, data: Data) -> Iterator[str]:
    for i in range(size // 4):
        yield column(data, f"y{i}", f"N{i}")
        yield f"param m{i} ~ normal(0, 1)"
        yield f"param s{i} ~ exponential(1)"
        yield f"y{i} ~ normal(m{i}, s{i})"


def scalars(size: int, data: Data) -> Iterator[str]:
    yield "param scale ~ exponential(1)\nparam p0 ~ normal(0, 1)"
    for i in range(1, size - 1):
        yield f"param p{i} ~ normal(p{i - 1} / 2, scale)"


def vectors(size: int, data: Data) -> Iterator[str]:
    data["K"] = 3
    yield "data K: int\nparam v0: real[K] ~ normal(0, 1)"
    for i in range(1, size - 1):
        yield f"param v{i}: real[K] ~ normal(v{i - 1} / 2, 1)"


def scalar_lets(size: int, data: Data) -> Iterator[str]:
    yield "param a ~ normal(0, 1)\nlet x0 = a"
    for i in range(1, size - 2):
        yield f"let x{i} = sin(x{i - 1}) / 2 + a"
    yield f"1 ~ normal(x{size - 3}, 1)"


def array_lets(size: int, data: Data) -> Iterator[str]:
    yield column(data, "x0")
    yield "param a ~ normal(0, 1)"
    for i in range(1, size - 2):
        yield f"let x{i} = sin(x{i - 1}) / 2 + a"
    yield f"x0 ~ normal(x{size - 3}, 1)"


def columns(size: int, data: Data) -> Iterator[str]:
    yield column(data, "y")
    yield "param s ~ exponential(1)\nparam f0 ~ normal(0, 1)"
    for i in range(1, size // 3):
        yield column(data, f"x{i}")
        yield f"param b{i} ~ normal(0, 1)"
        yield f"let f{i} = f{i - 1} + b{i} * x{i}"
    yield f"y ~ normal(f{size // 3 - 1}, s)"


def one_axis(size: int, data: Data) -> Iterator[str]:
    yield column(data, "x")
    yield "param s ~ exponential(1)"
    for i in range(size // 3):
        yield column(data, f"y{i}")
        yield f"param b{i} ~ normal(0, 1)"
        yield f"y{i} ~ student_t(4, b{i} * x, s)"


def loops(size: int, data: Data) -> Iterator[str]:
    yield column(data, "y")
    yield "param a ~ normal(0, 1)"
    for i in range(size // 3):
        yield f"for n in 2:N {{\n  if y[n] > {i / size} {{"
        yield f"    y[n] ~ normal(a * y[n - 1], {i + 1})\n  }}\n}}"


def outputs(size: int, data: Data) -> Iterator[str]:
    yield column(data, "y")
    yield "param m ~ normal(0, 1)\ny ~ normal(m, 1)"
    for i in range(size // 2):
        yield f"output a{i} = mean(y > m + {i / size})"
        yield f"output b{i} = draw(normal(m, {i + 1}))"


def costly(size: int, data: Data) -> Iterator[str]:
    yield column(data, "y")
    yield "param s ~ exponential(1)"
    for i in range(size // 2):
        yield f"param nu{i} ~ gamma(2, s)"
        yield f"y ~ student_t(nu{i}, 0, s)"


def groups(size: int, data: Data) -> Iterator[str]:
    data["g"] = [f"group {row % size}" for row in range(2 * size)]
    yield column(data, "y", count=2 * size)
    yield "data g: index(J)[N]\nparam tau ~ half_normal(1)\nparam z: real[J] ~ normal(0, 1)"
    yield "y ~ normal(tau * z[g], 1)"


def series(size: int, data: Data) -> Iterator[str]:
    yield column(data, "y", count=size)
    yield "param step: real[N] ~ normal(0, 1)"
    yield "y ~ normal(scan n in 1:N from level = 0 { level / 2 + step[n] }, 1)"


def simplex(size: int, data: Data) -> Iterator[str]:
    data["counts"] = [random.randrange(20) for _ in range(size)]
    yield "data counts: int[K]\nparam p: simplex[K] ~ dirichlet(fill(2, K))"
    yield "counts ~ multinomial(p)"


BY_STATEMENTS: Sequence[Model] = (
    *(independent, scalars, vectors, scalar_lets, array_lets),
    *(columns, one_axis, loops, outputs, costly),
)
BY_PARAMETERS: Sequence[Model] = (groups, series, simplex)


def cost(forge: Path, words: str, folder: Path) -> tuple[float, float]:
    """The seconds on the processor, and the most megabytes in memory."""
    with tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(
            [forge, *words.split()], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"forge {words} failed:\n{errors.read(2000)}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def write(model: Model, size: int, folder: Path) -> None:
    random.seed(1)
    data: Data = {}
    (folder / "model.bfm").write_text("\n".join(model(size, data)) + "\n")
    (folder / "data.json").write_text(json.dumps(data))


def rows(
    forge: Path, model: Model, sizes: Sequence[int], commands: Sequence[str]
) -> Iterator[list[str]]:
    costs = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            # A child starts with its parent's peak, so the parent must never hold the data.
            writer = multiprocessing.Process(target=write, args=(model, size, Path(folder)))
            writer.start()
            writer.join()
            costs.append([cost(forge, words, Path(folder)) for words in commands])
    for words, by_size in zip(commands, zip(*costs)):
        row = [model.__name__, words.split()[0]]
        for figures, digits in zip(zip(*by_size), (2, 0)):
            growth = math.log(figures[-1] / figures[0]) / math.log(sizes[-1] / sizes[0])
            row += [", ".join(f"{figure:.{digits}f}" for figure in figures), f"{growth:.1f}"]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forge", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the models to measure")
    parser.add_argument("--scale", type=float, default=1, help="a factor on every size")
    arguments = parser.parse_args()
    forge = arguments.forge.resolve()
    run = "run model.bfm --data data.json --out fit --seed 1 --devices 1"
    for noun, models, usual, commands in [
        ("statements", BY_STATEMENTS, STATEMENTS, [f"{run} {SHORT_RUN}"]),
        (
            "parameters",
            BY_PARAMETERS,
            PARAMETERS,
            [f"{run} {LONG_RUN}", "summary fit", "report fit"],
        ),
    ]:
        sizes = [round(size * arguments.scale) for size in usual]
        chosen = [m for m in models if not arguments.only or m.__name__ in arguments.only]
        print_table(
            f"With {', '.join(map(str, sizes))} {noun}",
            ["model", "command", "CPU seconds", "growth", "peak MB", "growth"],
            (row for model in chosen for row in rows(forge, model, sizes, commands)),
        )


if __name__ == "__main__":
    main()
