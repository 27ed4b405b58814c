"""Times the workloads on one GPU, in forge and in NumPyro."""

import json
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import EMULATED, WORKLOADS, Case, Failed, Outcome, Session, Skipped
from harness import attempt, compare, print_table

HERE = Path(__file__).parent
TARGET = 2.0
PEER_TOLERANCE = 1e-8
# Each workload's rows, and the numbers in a row.
SHAPES = {
    "linear": (1_000_000, 2),
    "logistic": (250_000, 33),
    "multilevel": (500_000, 3),
    "irt": (500_000, 3),
    "mixture": (200_000, 1),
    "curve": (500_000, 2),
}


@dataclass
class Timing:
    """Times are seconds for one gradient of one chain."""

    workload: str
    rows: int
    chains: int
    forge: float | None = None
    numpyro: float | None = None
    notes: list[str] = field(default_factory=list)


def workload(session: Session, name: str) -> Case:
    data = session.scratch / f"{name}.csv"
    return Case(name, WORKLOADS / f"{name}.bfm", data, data.with_suffix(".json"))


def generate(session: Session, case: Case, rows: int) -> str:
    script = HERE / "synthetic.py"
    case.point.write_text(session.run(sys.executable, script, case.name, rows, case.data))
    return f"{rows} rows"


def find_peer(session: Session, platform: str) -> str:
    probe = f"import jax, numpyro; print(jax.devices({platform!r})[0].device_kind, end=', ');"
    probe += "print('JAX', jax.__version__, 'and NumPyro', numpyro.__version__)"
    try:
        return session.run(sys.executable, "-c", probe).strip()
    except Failed as error:
        raise Skipped(f"no NumPyro on {platform}: {str(error).splitlines()[-1]}") from None


def measure_bandwidth(session: Session) -> float:
    if EMULATED:
        raise Skipped("the GPU is emulated")
    return float(session.run(sys.executable, HERE / "bandwidth.py"))


def enlarge(case: Case, copies: int) -> Case:
    """Repeating the rows takes a fraction of the time of formatting new ones."""
    header, body = case.data.read_bytes().split(b"\n", 1)
    path = case.data.with_name("enlarged.csv")
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[body] * copies])
    return replace(case, data=path)


def time_forge(session: Session, case: Case, copies: int, timings: list[Timing]) -> str:
    session.require_time()
    case, failures = enlarge(case, copies), []
    for timing in timings:
        options = ["--backend", "cuda", "--devices", 1, "--chains", timing.chains]
        try:
            report = session.forge("bench", *case.files(), *options, "--format", "json")
            timing.forge = json.loads(report)["seconds_per_gradient"]
        except Failed as error:
            timing.notes.append(f"forge: {error}")
            failures.append(f"{timing.chains} chains: {error}")
    if failures:
        raise Failed("; ".join(failures))
    return "timed"


def time_peer(
    session: Session, case: Case, copies: int, timings: list[Timing], platform: str
) -> str:
    sizes = [timings[0].rows // copies, copies, *(timing.chains for timing in timings)]
    script = HERE / "numpyro_peer.py"
    report = json.loads(session.run(sys.executable, script, platform, case.name, *sizes))
    detail = "timed"
    if copies == 1:
        expected = case.evaluate(session, "cpu")["gradient"]
        detail += f"; its gradient {compare(expected, report['gradient'], PEER_TOLERANCE)}"
    for timing in timings:
        timing.numpyro = report["seconds"].get(str(timing.chains))
        if error := report["errors"].get(str(timing.chains)):
            timing.notes.append(f"NumPyro: {error}")
    if not report["seconds"]:
        raise Skipped("it ran with no number of chains; see the notes")
    return detail


def time_both(
    session: Session, case: Case, copies: int, timings: list[Timing], peer: str | None
) -> list[Outcome]:
    subject = f"{case.name} at {copies}x"
    outcomes = [attempt("forge bench", subject, lambda: time_forge(session, case, copies, timings))]
    if peer:
        outcomes.append(
            attempt(
                "NumPyro",
                subject,
                lambda: time_peer(session, case, copies, timings, peer),
            )
        )
    return outcomes


def print_timings(timings: list[Timing], bandwidth: float | None) -> None:
    def cells(timing: Timing) -> list[object]:
        ours, theirs = timing.forge, timing.numpyro
        row: list[object] = [timing.workload, timing.rows, timing.chains]
        row += [f"{seconds * 1e6:.1f}" if seconds else "-" for seconds in (ours, theirs)]
        if ours and theirs:
            row += [f"{theirs / ours:.3g}", f"{theirs / ours / TARGET:.3g}"]
        else:
            row += ["-", "-"]
        size = 8 * SHAPES[timing.workload][1] * timing.rows
        rate = size / (ours * timing.chains) if ours else None
        row.append(f"{rate / 1e9:.3g}" if rate else "-")
        row.append(f"{rate / bandwidth:.1%}" if rate and bandwidth else "-")
        return [*row, "; ".join(timing.notes)]

    header = ["workload", "rows", "chains", "forge µs", "NumPyro µs", "speed-up"]
    header += [f"over the {TARGET:g}x target", "data GB/s", "of bandwidth", "notes"]
    print_table("One gradient of one chain", header, map(cells, timings))
    ratios = [t.numpyro / t.forge for t in timings if t.forge and t.numpyro]
    met = sum(ratio >= TARGET for ratio in ratios)
    print(f"\n{len(ratios)} of {len(timings)} were compared, and {met} met the target.")
