#!/usr/bin/env python3
"""Times a step of the helium and LiH examples: forge on one core and on two, and JAX on one.

Needs Linux, and jax and folx in this Python. Prints Markdown.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from correctness import WALKER_EXAMPLES, walker_point
from harness import Session, compare, print_table

# XLA starts a thread for each core that it may use.
ONE_CORE = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]


def measure(session: Session, name: str, walkers: int, repeats: int) -> list[object]:
    model = WALKER_EXAMPLES / f"{name}.bfm"
    point = walker_point(session, model)
    bench = ["bench", model, "--walkers", walkers, "--backend", "cpu", "--format", "json"]

    def forge(devices: int) -> float:
        pinned = ONE_CORE if devices == 1 else []
        report = session.run(*pinned, session.binary, *bench, "--devices", devices)
        return float(json.loads(report)["seconds_per_step"])

    def both() -> list[tuple[float, float]]:
        return [(forge(1), forge(2)) for _ in range(repeats)]

    before, script = both(), Path(__file__).with_name("jax_walkers.py")
    peer = json.loads(session.run(*ONE_CORE, sys.executable, script, name, point, walkers))
    ones, twos = zip(*before, *both(), strict=True)
    one, two = statistics.median(ones), statistics.median(twos)
    agreement = compare(
        peer["at_point"], json.loads(session.forge("eval", model, "--at", point)), 1e-10
    )
    way, best = min(peer["seconds"].items(), key=lambda pair: pair[1])
    times = [f"{seconds * 1e3:.2f}" for seconds in (one, two, best)]
    # Cores that are shared with other work slow down one at a time, and two wait for the slower.
    gains = f"{one / two:.2f}, {min(ones) / min(twos):.2f}"
    return [name, *times, way, f"{best / one:.1f}", gains, agreement]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forge", type=Path, help="the forge binary")
    parser.add_argument("--walkers", type=int, default=4096)
    parser.add_argument("--repeats", type=int, default=3, help="of forge, before JAX and after")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(options.forge.resolve(), Path(scratch), time.monotonic() + 1800)
        rows = [
            measure(session, name, options.walkers, options.repeats) for name in ("helium", "lih")
        ]
    header = ["model", "1 core", "2 cores", "JAX", "JAX's best way", "JAX / 1 core"]
    print_table(
        "Milliseconds for a step", [*header, "1 / 2 cores: median, best", "local energy"], rows
    )


if __name__ == "__main__":
    main()
