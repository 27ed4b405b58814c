"""Times a gradient of each model in workloads/ on one core, and how its cost grows with the rows.

Needs Linux, numpy and pyarrow. NumPyro is timed too if it is installed.
"""

import argparse
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from harness import WORKLOADS, print_table
from timing import HERE, SHAPES

CHAINS = (1, 4)
REPEATS = 3


@dataclass(frozen=True)
class Figures:
    """Medians of `REPEATS` runs."""

    seconds: float
    compile_seconds: float
    peak_bytes: float
    regroupings: str


def write(name: str, rows: int, path: Path) -> None:
    """The reals are not rounded, or forge could merge the rows that came out equal."""
    import numpy as np
    import pyarrow.parquet

    from synthetic import GENERATORS, columns

    data, _ = GENERATORS[name](np.random.default_rng(1), rows)
    pyarrow.parquet.write_table(pyarrow.table(columns(data)), path, use_dictionary=False)


def generate(name: str, rows: int, path: Path) -> None:
    # A child starts with its parent's peak memory, so the parent must never hold the data.
    writer = multiprocessing.Process(target=write, args=(name, rows, path))
    writer.start()
    writer.join()
    if writer.exitcode:
        sys.exit(f"error: cannot make the data for {name}")


def measure(forge: Path, name: str, data: Path, chains: int) -> Figures:
    command = [str(forge), "bench", str(WORKLOADS / f"{name}.bfm"), "--data", str(data)]
    command += ["--chains", str(chains), "--devices", "1", "--backend", "cpu", "--format", "json"]
    reports, peaks = [], []
    for _ in range(REPEATS):
        with tempfile.TemporaryFile() as output:
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
            if status:
                sys.exit(f"error: {' '.join(command)} failed")
            output.seek(0)
            reports.append(json.load(output))
        peaks.append(usage.ru_maxrss * 1024)
    return Figures(
        median(report["seconds_per_gradient"] for report in reports),
        median(report["compile_seconds"] for report in reports),
        median(peaks),
        "; ".join(reports[0]["regroupings"]) or "-",
    )


def numpyro_seconds(name: str, rows: int) -> list[float]:
    """For each number of chains, the better of a batch and one chain at a time."""
    command = [sys.executable, HERE / "numpyro_peer.py", "cpu", name, rows, 1, *CHAINS]
    seconds = json.loads(subprocess.check_output([str(word) for word in command]))["seconds"]
    return [min(seconds["1"], seconds[str(chains)]) for chains in CHAINS]


def micros(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-5 else f"{seconds * 1e6:.2f}"


def speed(forge: Path, names: list[str], data: Path, factor: float) -> None:
    def row(name: str) -> list[object]:
        rows = math.ceil(SHAPES[name][0] * factor)
        generate(name, rows, data)
        ours = [measure(forge, name, data, chains) for chains in CHAINS]
        theirs = map(micros, numpyro_seconds(name, rows)) if find_spec("numpyro") else ["-", "-"]
        times = [*(micros(figures.seconds) for figures in ours), *theirs]
        return [name, f"{rows:,}", *times, ours[0].regroupings]

    tools = [f"{tool}, {chains}" for tool in ("forge", "NumPyro") for chains in CHAINS]
    title = "Microseconds for one chain's gradient, by tool and number of chains"
    print_table(title, ["workload", "rows", *tools, "what became of the rows"], map(row, names))


def growth(forge: Path, names: list[str], data: Path, megabytes: float) -> None:
    def costs(name: str, rows: int) -> list[float]:
        generate(name, rows, data)
        found = measure(forge, name, data, 1)
        return [1e9 * found.seconds / rows, found.peak_bytes / rows, 1e3 * found.compile_seconds]

    def row(name: str) -> list[object]:
        rows = math.ceil(megabytes * 1e6 / 8 / SHAPES[name][1])
        pairs = zip(costs(name, rows), costs(name, 10 * rows), strict=True)
        return [name, f"{rows:,}", *(f"{small:.3g} → {large:.3g}" for small, large in pairs)]

    header = ["workload", "rows", "ns a row", "peak bytes a row", "ms to compile"]
    print_table(f"From {megabytes:g} MB of data to ten times that", header, map(row, names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forge", type=Path, metavar="FORGE")
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rows-factor", type=float, default=1, help="scales the rows")
    parser.add_argument(
        "--growth",
        type=float,
        metavar="MB",
        help="compares this much data, which should exceed the cache, with ten times as much",
    )
    args = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as scratch:
        subject = (args.forge.resolve(), args.only, Path(scratch) / "rows.parquet")
        if args.growth:
            growth(*subject, args.growth)
        else:
            speed(*subject, args.rows_factor)


if __name__ == "__main__":
    main()
