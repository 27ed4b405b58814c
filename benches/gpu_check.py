#!/usr/bin/env python3
"""Checks and times forge's CUDA back end, most important things first.

Prints Markdown and saves JSON. The exit status is 1 if a check fails, or if agreement with the
CPU or repeatability is left unchecked.
"""

import argparse
import importlib.util
import json
import sys
import tempfile
import time
from collections import Counter
from dataclasses import asdict, astuple, dataclass, field
from functools import partial
from pathlib import Path

import correctness
import timing
from harness import EMULATED, Case, Outcome, Session
from harness import attempt, attempt_each, print_table

WALKER_MODELS = sorted(correctness.WALKER_EXAMPLES.glob("*.bfm"))


@dataclass
class Report:
    emulated: bool = EMULATED
    devices: str = ""
    bytes_per_second: float | None = None
    checks: list[Outcome] = field(default_factory=list)
    timings: list[timing.Timing] = field(default_factory=list)

    def add(self, *outcomes: Outcome) -> bool:
        """Shows progress, and tells whether all passed."""
        self.checks += outcomes
        for outcome in outcomes:
            print(*astuple(outcome), sep=": ", file=sys.stderr)
        return all(outcome.status == "passed" for outcome in outcomes)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("forge", type=Path, help="the forge binary")
    add("--budget", type=float, default=450, help="seconds in all (default: 450)")
    add("--out", type=Path, default=Path("runs/gpu-check.json"), help="the JSON report")
    add("--quick", action="store_true", help="tiny: 1x and 2x the rows, 1 and 4 chains")
    add("--rows-factor", type=float, help="scales the rows (default: 1; quick: 0.0005)")
    names = [model.parent.name for model in timing.HERE.parent.glob("examples/*/model.bfm")]
    names = sorted({*names, *timing.SHAPES, *(model.stem for model in WALKER_MODELS)})
    add(
        "--only",
        nargs="+",
        choices=names,
        default=names,
        metavar="NAME",
        help="examples and workloads to keep",
    )
    options = parser.parse_args()
    if options.rows_factor is None:
        options.rows_factor = 0.0005 if options.quick else 1.0
    if not options.forge.is_file():
        parser.error(f"{options.forge} is not a file")
    return options


def check(session: Session, options: argparse.Namespace, report: Report, gpus: int) -> None:
    """Each stage has a share of the budget, so that one that hangs spares the rest."""
    large = correctness.many_blocks(session, 2500 if options.quick else 100_003)
    cases = [c for c in correctness.examples(session) if c.model.parent.name in options.only]
    cases.append(large)
    agree = partial(correctness.agree, session.within(session.left() / 3))
    report.add(*attempt_each("CPU against GPU", cases, agree))
    repeat = partial(correctness.repeat, session.within(session.left() / 4), gpus=gpus)
    report.add(*attempt_each("repeatability", [large], repeat))
    script = [sys.executable, timing.HERE / "library.py", session.binary]
    library = partial(session.within(session.left() / 6).run, *script)
    report.add(attempt("device pointers", "examples/lennard_jones", library))
    stage = session.within(session.left() / 4)
    for model in (model for model in WALKER_MODELS if model.stem in options.only):
        for name, action in (
            ("CPU against GPU", correctness.walkers_agree),
            ("repeatability", partial(correctness.walkers_repeat, gpus=gpus)),
            ("walker step", correctness.walkers_speed),
        ):
            report.add(attempt(name, f"walkers/{model.stem}", partial(action, stage, model)))
    stage = session.within(session.left() / 6)
    for tool in ("memcheck", "synccheck", "racecheck"):
        sanitize = partial(correctness.sanitize, stage, tool=tool)
        report.add(*attempt_each(tool, cases if tool != "racecheck" else [large], sanitize))


def measure(session: Session, options: argparse.Namespace, report: Report) -> None:
    def bandwidth() -> str:
        report.bytes_per_second = timing.measure_bandwidth(session.within(20))
        return f"{report.bytes_per_second / 1e9:.0f} GB/s"

    report.add(attempt("bandwidth", "GPU 0", bandwidth))
    if importlib.util.find_spec("numpy") is None:
        report.add(Outcome("timing", "all workloads", "skipped", "numpy is not installed"))
        return
    rows = {
        name: max(32, round(count * options.rows_factor))
        for name, (count, _) in timing.SHAPES.items()
        if name in options.only
    }
    cases = [timing.workload(session, name) for name in rows]

    def prepare(case: Case) -> str:
        size = timing.generate(session, case, rows[case.name])
        return f"{size}; {correctness.agree(session, case)}"

    report.add(*attempt_each("CPU against GPU", cases, prepare))
    platform = "cpu" if EMULATED else "cuda"
    find = partial(timing.find_peer, session.within(40), platform)
    peer = platform if report.add(attempt("NumPyro", "installed", find)) else None
    scales, counts = ((1, 2), (1, 4)) if options.quick else ((1, 20), (1, 4, 256))
    # The files that take longest to read go last.
    cases.sort(key=lambda case: rows[case.name] * timing.SHAPES[case.name][1])
    for copies in scales:
        for case in cases:
            timings = [timing.Timing(case.name, rows[case.name] * copies, n) for n in counts]
            report.timings += timings
            if case.point.exists():
                report.add(*timing.time_both(session.within(100), case, copies, timings, peer))


def main() -> int:
    options, began, report = parse(), time.monotonic(), Report()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="forge-gpu-check-") as scratch:
        session = Session(options.forge.resolve(), Path(scratch), began + options.budget)
        devices = attempt("devices", "forge", partial(session.forge, "devices"))
        report.devices = devices.detail.strip()
        print(f"# GPU check\n\n```\n{report.devices}\n```", flush=True)
        gpus = sum(line.startswith("cuda ") for line in report.devices.splitlines())
        if devices.status != "passed" or gpus == 0:
            print("\nThere is no GPU to check.")
            return 1
        try:
            check(session, options, report, gpus)
            measure(session, options, report)
        finally:
            options.out.write_text(json.dumps(asdict(report), indent=2) + "\n")
    header = ["check", "subject", "result", "detail"]
    print_table("Checks", header, map(astuple, report.checks))
    if report.timings:
        timing.print_timings(report.timings, report.bytes_per_second)
    if EMULATED:
        print("\nThe GPUs are emulated, so no time here says anything about hardware.")
    totals = Counter(outcome.status for outcome in report.checks)
    summary = ", ".join(f"{count} {status}" for status, count in totals.items())
    print(f"\n{summary}, in {time.monotonic() - began:.0f} s. Saved in {options.out}.")
    # A kernel that hangs only runs out of time, which must not look like success.
    essential = (o for o in report.checks if o.check in ("CPU against GPU", "repeatability"))
    return int("FAILED" in totals or any(outcome.status != "passed" for outcome in essential))


if __name__ == "__main__":
    sys.exit(main())
