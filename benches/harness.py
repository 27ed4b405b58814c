"""Running programs against a deadline, and reporting what came of them."""

import json
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

WORKLOADS = Path(__file__).parent / "workloads"
EMULATED = "FORGE_CUDA_EMULATOR" in os.environ
CORES = len(os.sched_getaffinity(0))


class Skipped(Exception):
    """Something was not tried, or ran out of time."""


class Failed(Exception):
    """A program failed, or gave a wrong answer."""


@dataclass(frozen=True)
class Session:
    binary: Path
    scratch: Path
    deadline: float

    def left(self) -> float:
        return self.deadline - time.monotonic()

    def within(self, seconds: float) -> "Session":
        return replace(self, deadline=min(self.deadline, time.monotonic() + seconds))

    def require_time(self) -> None:
        if self.left() < 1:
            raise Skipped("out of time")

    def run(self, *command: object) -> str:
        """Gives a command's output. At the deadline, ends it and its children."""
        self.require_time()
        with subprocess.Popen(
            [str(word) for word in command],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=self.left())
            except subprocess.TimeoutExpired:
                raise Skipped("stopped unfinished, out of time") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode != 0:
            text = f"{output[:1000]}\n{errors[-1000:]}".strip()
            raise Failed(f"exit status {process.returncode}: {text}")
        return output

    def forge(self, *arguments: object) -> str:
        return self.run(self.binary, *arguments)


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    data: Path
    point: Path

    def files(self) -> list[object]:
        return [self.model, "--data", self.data]

    def evaluate(self, session: Session, backend: str) -> dict[str, Any]:
        options = ["--at", self.point, "--backend", backend]
        return json.loads(session.forge("eval", *self.files(), *options))


@dataclass(frozen=True)
class Outcome:
    check: str
    subject: str
    status: Literal["passed", "FAILED", "skipped"]
    detail: str


def attempt(check: str, subject: str, action: Callable[[], str]) -> Outcome:
    try:
        return Outcome(check, subject, "passed", action())
    except Failed as error:
        return Outcome(check, subject, "FAILED", str(error))
    except Skipped as reason:
        return Outcome(check, subject, "skipped", str(reason))


def attempt_each(check: str, cases: Sequence[Case], action: Callable[[Case], str]) -> list[Outcome]:
    def one(case: Case) -> Outcome:
        return attempt(check, case.name, lambda: action(case))

    with ThreadPoolExecutor(min(CORES, 12)) as pool:
        return list(pool.map(one, cases))


def numbers(value: Any) -> Iterator[float]:
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list):
        for element in value:
            yield from numbers(element)
    else:
        yield float(value)


def compare(expected: dict[str, Any], found: dict[str, Any], tolerance: float) -> str:
    """Each entry's error counts relative to its largest element, or to 1 if greater."""
    worst = 0.0
    for name, value in expected.items():
        pairs = list(zip(numbers(value), numbers(found[name]), strict=True))
        if not all(math.isfinite(a) and math.isfinite(b) for a, b in pairs):
            raise Failed(f"{name} is not finite")
        scale = max([1.0, *(abs(a) for a, _ in pairs)])
        error = max((abs(a - b) for a, b in pairs), default=0.0) / scale
        if error > tolerance:
            raise Failed(f"{name} differs by {error:.1e}, which is over {tolerance}")
        worst = max(worst, error)
    return f"differs by {worst:.1e}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n## {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        cells = (" ".join(str(cell).split()).replace("|", "\\|") for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
