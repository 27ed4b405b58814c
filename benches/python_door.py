"""What the Python package adds to the command line's times. Run it where the wheel is installed."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import forge
import numpy as np
import pandas as pd

EXAMPLE = Path(__file__).parents[1] / "examples/penguins"
MODEL, DATA = EXAMPLE / "model.bfm", EXAMPLE / "data.csv"


def command(*arguments: object) -> bytes:
    words = [str(word) for word in [Path(sys.executable).with_name("forge"), *arguments]]
    return subprocess.run(words, check=True, capture_output=True).stdout


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    frame = pd.read_csv(DATA)
    with tempfile.TemporaryDirectory() as folder:
        run = ["run", MODEL, "--data", DATA, "--seed", 1, "--out", folder, "--force"]
        ways: dict[str, Callable[[], object]] = {
            "the command": lambda: command(*run),
            "Python": lambda: forge.Model(MODEL).sample(frame, seed=1)["slope"],
        }
        # In turn, so that both meet the same noise.
        rounds = [[seconds(work) for work in ways.values()] for _ in range(21)]
    for name, times in zip(ways, zip(*rounds, strict=True), strict=True):
        print(f"a fit from {name}: {1e3 * statistics.median(times):.1f} ms")

    bench = json.loads(command("bench", MODEL, "--data", DATA, "--format", "json"))
    print(f"a gradient in `forge bench`: {1e6 * bench['seconds_per_gradient']:.2f} µs")
    density = forge.Model(MODEL).bind(frame)
    names = {"density": density, "x": np.zeros(density.size)}
    totals = timeit.repeat("density(x)", globals=names, number=50_000, repeat=9)
    print(f"a call of the density: {1e6 * statistics.median(totals) / 50_000:.2f} µs")


if __name__ == "__main__":
    main()
