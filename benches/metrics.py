"""Counts the gradients that an effective draw costs under `--metric auto` and `--metric stan`.

POSTERIORS holds a folder for each posterior, with model.bfm and data.json. Nothing is timed, so the
machine may be busy. The exit status is 1 unless `auto` needs at most half the gradients (geometric
mean), and has no more runs with R-hat above 1.01 and no more with divergences.
"""

import argparse
import json
import math
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

from harness import Failed, Session, Skipped, print_table

METRICS = ("auto", "stan")
MAX_R_HAT = 1.01
PATIENCE = 3600  # seconds for one run


@dataclass(frozen=True)
class Run:
    """Gradients include warm-up. ESS and R-hat are the worst of any parameter."""

    gradients: int
    ess: float
    r_hat: float
    divergences: int


def fit(binary: Path, posterior: Path, metric: str, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "fit"
        Session(binary, out, time.monotonic() + PATIENCE).forge(
            *("run", posterior / "model.bfm", "--data", posterior / "data.json"),
            *("--metric", metric, "--seed", seed, "--out", out),
        )
        variables = json.loads((out / "run.json").read_text())["variables"]
        summary = json.loads((out / "summary.json").read_text())
    parameters = {variable["name"] for variable in variables if variable["is_parameter"]}
    elements = [e for name, e in summary["variables"].items() if name.split("[")[0] in parameters]
    ess, r_hat = ([float(e[figure]) for e in elements] for figure in ("ess_bulk", "r_hat"))
    if any(map(math.isnan, ess + r_hat)):
        raise Failed(f"a parameter of {posterior.name} is stuck with {metric} and seed {seed}")
    return Run(summary["gradients"], min(ess), max(r_hat), summary["divergences"])


def cost(runs: list[Run]) -> float:
    return geometric_mean(run.gradients / run.ess for run in runs)


def unmixed(runs: list[Run]) -> int:
    return sum(run.r_hat > MAX_R_HAT for run in runs)


def divergent(runs: list[Run]) -> int:
    return sum(run.divergences > 0 for run in runs)


def row(name: str, auto: list[Run], stan: list[Run]) -> list[str]:
    costs = [cost(auto), cost(stan), cost(stan) / cost(auto)]
    counts = [f"{count(auto)}, {count(stan)}" for count in (unmixed, divergent)]
    return [name, *(f"{x:,.0f}" if x >= 10 else f"{x:.1f}" for x in costs), *counts]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, metavar="FORGE")
    parser.add_argument("posteriors", type=Path, metavar="POSTERIORS")
    parser.add_argument("--seeds", type=int, default=5, help="runs seeds 1 to this (%(default)s)")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="keeps some posteriors")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="saves each run's counts, and reuses any there"
    )
    args = parser.parse_args()
    names = args.only or sorted(path.parent.name for path in args.posteriors.glob("*/model.bfm"))
    if not names or args.seeds < 1:
        parser.error("there is nothing to run")

    def measure(name: str, metric: str, seed: int) -> Run:
        kept = args.keep and args.keep / f"{name}-{metric}-{seed}.json"
        if kept and kept.exists():
            return Run(**json.loads(kept.read_text()))
        run = fit(args.binary.resolve(), args.posteriors / name, metric, seed)
        print(f"{name}, {metric}, seed {seed}: {run}", file=sys.stderr)
        if kept:
            args.keep.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(asdict(run)))
        return run

    seeds = range(1, args.seeds + 1)
    try:
        runs = {name: [[measure(name, m, s) for s in seeds] for m in METRICS] for name in names}
    except (Failed, Skipped) as error:
        sys.exit(f"error: {error}")
    auto, stan = ([run for each in side for run in each] for side in zip(*runs.values()))
    print_table(
        "Gradients for each effective draw",
        ["posterior", "`auto`", "`stan`", "gain", f"R-hat > {MAX_R_HAT}", "divergences"],
        [*(row(name, *sides) for name, sides in runs.items()), row("all", auto, stan)],
    )
    is_reliable = unmixed(auto) <= unmixed(stan) and divergent(auto) <= divergent(stan)
    return 0 if is_reliable and 2 * cost(auto) <= cost(stan) else 1


if __name__ == "__main__":
    sys.exit(main())
