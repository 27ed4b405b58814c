"""Checks and times a gradient of each model in models/ against its Stan twin, on one core.

Needs Linux, numpy and stanli 0.24. The exit status is 1 if any gradient disagrees.
"""

import argparse
import ctypes
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import stanli

from harness import Case, Failed, Session, print_table
from model_data import PROBLEMS, Array, Parameter

MODELS = Path(__file__).parent / "models"
STEP = 1e-5
TOLERANCE = 1e-6


def write(path: Path, values: dict[str, Any]) -> Path:
    path.write_text(json.dumps({name: np.asarray(x).tolist() for name, x in values.items()}))
    return path


def values(point: dict[str, Parameter]) -> dict[str, Array]:
    return {name: parameter.constrain(parameter.free) for name, parameter in point.items()}


class Twin:
    """A model's Stan program, under stanli."""

    def __init__(self, case: Case) -> None:
        code = case.model.with_suffix(".stan").read_text()
        self.model = stanli.Model(stan_code=code, data=case.data)
        self.jacobian = stanli.Model(stan_code=code.split("\nmodel {")[0], data=case.data)

    def free(self, at: dict[str, Array]) -> Array:
        # Stan lists an array with its first index fastest.
        return self.model.unconstrain(
            {name: x.ravel("F").tolist() if x.ndim else float(x) for name, x in at.items()}
        )

    def gradient(self, free: Array) -> Array:
        """In Stan's free coordinates, but without the Jacobian, which `forge eval` leaves out."""
        return self.model.log_prob_grad(free)[1] - self.jacobian.log_prob_grad(free)[1]

    def seconds(self, free: Array) -> float:
        """Of the C entry point that stanli's sampler calls, less the cost of calling from Python."""
        gradient, density = np.empty_like(free), ctypes.c_double()
        handle, pointer = self.model._m, stanli._dptr
        arguments = (handle, pointer(free), ctypes.byref(density), pointer(gradient))
        full, empty = stanli._lib.stanli_grad, stanli._lib["stanli_n_unconstrained"]
        empty.argtypes = full.argtypes
        return fastest(lambda: full(*arguments), 0.2) - fastest(lambda: empty(*arguments), 0.05)


def fastest(call: Callable[[], object], budget: float) -> float:
    """The least time for a call, over batches of a few milliseconds."""
    least, count, end = math.inf, 1, time.thread_time() + budget
    while (start := time.thread_time()) < end:
        for _ in range(count):
            call()
        spent = time.thread_time() - start
        if spent < 0.002:
            count *= 2
        else:
            least = min(least, spent / count)
    return least


def check(session: Session, case: Case, twin: Twin, point: dict[str, Parameter]) -> None:
    """The tools have different free coordinates, so each gives the slope along the same paths."""
    rng, at = np.random.default_rng(2), values(point)
    own, peer = case.evaluate(session, "cpu")["gradient"], twin.gradient(twin.free(at))
    for name, parameter in point.items():
        step = STEP * rng.normal(size=np.shape(parameter.free))
        ahead, behind = (parameter.constrain(parameter.free + move) for move in (step, -step))
        terms = np.asarray(own[name], float) * (ahead - behind)
        expected = peer @ (twin.free({**at, name: ahead}) - twin.free({**at, name: behind}))
        if not abs(terms.sum() - expected) <= TOLERANCE * np.abs(terms).sum():
            raise Failed(f"the slope in {name} is {terms.sum():.9g}, and stanli's {expected:.9g}")


def compare(session: Session, name: str, turns: int) -> tuple[float, float]:
    """The seconds for forge's gradient and for stanli's, each the least of its turns."""
    data, point = PROBLEMS[name](np.random.default_rng(1))
    case = Case(
        name,
        MODELS / f"{name}.bfm",
        write(session.scratch / f"{name}.json", data),
        write(session.scratch / f"{name}.point.json", values(point)),
    )
    twin = Twin(case)
    check(session, case, twin, point)
    options = ["--chains", 1, "--devices", 1, "--backend", "cpu", "--format", "json"]
    own, peer = math.inf, math.inf
    for _ in range(turns):
        report = json.loads(session.forge("bench", *case.files(), "--at", case.point, *options))
        own = min(own, report["seconds_per_gradient"])
        peer = min(peer, twin.seconds(twin.free(values(point))))
    return own, peer


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forge", type=Path)
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=PROBLEMS, metavar="NAME")
    parser.add_argument("--turns", type=int, choices=range(1, 100), default=4, metavar="N")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the data here")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    rows, gains = [], []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.keep or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        session = Session(arguments.forge.resolve(), scratch, time.monotonic() + 3600)
        for name in arguments.only:
            try:
                own, peer = compare(session, name, arguments.turns)
            except Failed as error:
                print(f"error: {name}: {error}", file=sys.stderr)
                continue
            gains.append(peer / own)
            rows.append([name, f"{own * 1e6:.2f}", f"{peer * 1e6:.2f}", f"{peer / own:.1f}"])
    if gains:
        rows.append(["geometric mean", "", "", f"{geometric_mean(gains):.1f}"])
        print_table("One gradient", ["model", "forge, µs", "stanli, µs", "gain"], rows)
    return int(len(gains) < len(arguments.only))


if __name__ == "__main__":
    sys.exit(main())
