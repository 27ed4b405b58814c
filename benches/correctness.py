"""The checks that need nothing but forge and Python's own library."""

import csv
import json
import random
import re
import shutil
from pathlib import Path
from typing import Any

from harness import EMULATED, WORKLOADS, Case, Failed, Session, Skipped, compare

TOLERANCE = 1e-10
SHORT_RUN = ["--seed", 1, "--warmup", 10, "--draws", 5, "--max-depth", 3, "--force"]
WALKER_EXAMPLES = WORKLOADS.parent.parent / "examples" / "walkers"
SHORT_WALK = ["--seed", 1, "--walkers", 300, "--steps", 3, "--burn-in", 2, "--moves", 2, "--force"]


def examples(session: Session) -> list[Case]:
    return [
        Case(
            f"examples/{model.parent.name}",
            model,
            next(model.parent.glob("data.*")),
            session.scratch / f"example-{model.parent.name}.json",
        )
        for model in sorted(WORKLOADS.parent.parent.glob("examples/*/model.bfm"))
    ]


def many_blocks(session: Session, rows: int) -> Case:
    """The examples have too few rows to give each of several GPUs a share."""
    rng, data = random.Random(1), session.scratch / "many-blocks.csv"
    lines = (f"{row % 37 + 1},{rng.gauss(0, 1):.4f},{rng.randrange(6)}\n" for row in range(rows))
    data.write_text("group,x,y\n" + "".join(lines))
    model = WORKLOADS / "multilevel.bfm"
    return Case(f"multilevel, {rows} rows", model, data, data.with_suffix(".json"))


def sample(session: Session, case: Case, *options: object) -> Path:
    folder = case.point.with_suffix(".run")
    session.forge("run", *case.files(), *SHORT_RUN, "--out", folder, *options)
    return folder


def draws(chain: Path) -> list[str]:
    return [line for line in chain.read_text().splitlines() if line[:1] != "#"]


def last_draw(folder: Path) -> dict[str, Any]:
    *_, row = csv.DictReader(draws(folder / "chain-1.csv"))

    def nest(column: str) -> Any:
        if column in row:
            return float(row[column])
        inner = [name for name in row if name.startswith(f"{column}.")]
        places = {int(name[len(column) + 1 :].split(".")[0]) for name in inner}
        return [nest(f"{column}.{place}") for place in sorted(places)]

    variables = json.loads((folder / "run.json").read_text())["variables"]
    return {v["name"]: nest(v["name"]) for v in variables if v["is_parameter"]}


def agree(session: Session, case: Case) -> str:
    if not case.point.exists():
        folder = sample(session, case, "--chains", 1, "--backend", "cpu")
        case.point.write_text(json.dumps(last_draw(folder)))
    cpu, gpu = case.evaluate(session, "cpu"), case.evaluate(session, "cuda")
    # A model with no kernel agrees trivially, so the report gives their number.
    source = session.forge("explain", case.model, "--emit", "cuda")
    return f"{compare(cpu, gpu, TOLERANCE)}; kernels: {source.count('KERNEL pass_')}"


def repeat(session: Session, case: Case, gpus: int) -> str:
    layouts: dict[str, list[object]] = {"one GPU again": ["--devices", 1]}
    if gpus > 1:
        layouts[f"rows over {gpus} GPUs"] = ["--devices", gpus, "--shard", "on"]
        layouts[f"chains over {gpus} GPUs"] = ["--devices", gpus, "--shard", "off"]

    def chains(*layout: object) -> list[list[str]]:
        folder = sample(session, case, "--chains", 2, "--backend", "cuda", *layout)
        return [draws(folder / f"chain-{chain}.csv") for chain in (1, 2)]

    first = chains("--devices", 1)
    for name, layout in layouts.items():
        if chains(*layout) != first:
            raise Failed(f"the draws differ with {name}")
    return f"the same draws with {', '.join(layouts)}"


def walk(session: Session, model: Path, *options: object) -> Path:
    folder = session.scratch / f"{model.stem}.walk"
    session.forge("run", model, *SHORT_WALK, "--out", folder, *options)
    return folder


def walker_point(session: Session, model: Path) -> Path:
    """Parameters from a short run, and a random walker `r`, which each example declares."""
    shape = re.search(r"^walker r: real(\[.*?\])", model.read_text(), re.MULTILINE)
    if shape is None:
        raise Failed(f"{model} has no walker `r`")
    rng, point = random.Random(1), session.scratch / f"{model.stem}.json"

    def normals(lengths: list[int]) -> Any:
        return [normals(lengths[1:]) for _ in range(lengths[0])] if lengths else rng.gauss(0, 1)

    folder = walk(session, model, "--backend", "cpu")
    parameters = json.loads((folder / "parameters.json").read_text())
    point.write_text(json.dumps({**parameters, "r": normals(json.loads(shape[1]))}))
    return point


def walkers_agree(session: Session, model: Path) -> str:
    """Rounding is unlikely to turn any decision in so short a run, so the traces agree too.

    It takes Adam, since conjugate gradients on so few walkers magnify rounding.
    """
    point = walker_point(session, model)

    def results(backend: str) -> dict[str, Any]:
        folder = walk(session, model, "--backend", backend, "--optimiser", "adam")
        rows = csv.DictReader(draws(folder / "trace.csv"))
        at_point = json.loads(session.forge("eval", model, "--at", point, "--backend", backend))
        return {**at_point, "trace": [float(row["energy"]) for row in rows]}

    cpu, gpu = results("cpu"), results("cuda")
    traces = compare({"trace": cpu.pop("trace")}, gpu, 1e-6)
    return f"a point {compare(cpu, gpu, TOLERANCE)}, and the trace {traces}"


def walkers_repeat(session: Session, model: Path, gpus: int) -> str:
    layouts = (["--backend", "cuda", "--devices", devices] for devices in (1, gpus))
    first, second = (draws(walk(session, model, *layout) / "trace.csv") for layout in layouts)
    if first != second:
        raise Failed(f"the trace differs between 1 GPU and {gpus}")
    return f"the same trace on 1 GPU and on {gpus}"


def walkers_speed(session: Session, model: Path) -> str:
    def milliseconds(backend: str) -> float:
        options = ["--walkers", 128 if EMULATED else 16384, "--backend", backend]
        report = json.loads(session.forge("bench", model, *options, "--format", "json"))
        return 1e3 * float(report["seconds_per_step"])

    return f"a step takes {milliseconds('cuda'):.2f} ms, and on the CPU {milliseconds('cpu'):.2f}"


def sanitize(session: Session, case: Case, tool: str) -> str:
    if EMULATED:
        raise Skipped("the GPU is emulated")
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        raise Skipped("compute-sanitizer is not on the path")
    options = ["--chains", 3, "--backend", "cuda", "--force", "--seed", 1]
    options += ["--warmup", 2, "--draws", 2, "--max-depth", 2]
    session.run(
        *[sanitizer, "--tool", tool, "--error-exitcode", 99],
        *[session.binary, "run", *case.files(), *options],
        *["--out", case.point.with_suffix(".run")],
    )
    return "no errors"
