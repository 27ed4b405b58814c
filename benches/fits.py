"""Times whole fits of the models in posteriors/, at the defaults, on two cores.

DATA is the folder posterior_database/data/data of posteriordb (stan-dev/posteriordb), with its files
zipped or not. A folder with POSTERIOR/data.json for each model serves too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from statistics import median

from harness import print_table

MODELS = Path(__file__).parent / "posteriors"
# The name of each model's data in posteriordb.
DATA = {
    "eight_schools_noncentered": "eight_schools",
    "garch11": "garch",
    "low_dim_gauss_mix": "low_dim_gauss_mix",
    "kidscore_interaction": "kidiq",
    "radon": "radon_all",
}
COLUMNS = {
    "cold s": ".3f",
    "sampling s": ".3f",
    "gradients": ",.0f",
    "least ESS": ",.0f",
    "ESS/s": ",.0f",
    "greatest R-hat": ".3f",
    "divergences": ".0f",
}


def find_data(folder: Path, name: str, scratch: Path) -> Path:
    file = f"{DATA[name]}.json"
    if (archive := folder / f"{file}.zip").exists():
        return Path(zipfile.ZipFile(archive).extract(file, scratch))
    for path in (folder / file, folder / name / "data.json"):
        if path.exists():
            return path
    sys.exit(f"error: {folder} has no {file}.zip, {file} or {name}/data.json")


def fit(forge: Path, name: str, data: Path, seed: int, out: Path) -> list[float]:
    """A figure for each of `COLUMNS`. ESS and R-hat are over the parameters."""
    command = [forge, "run", MODELS / f"{name}.bfm", "--data", data, "--seed", seed, "--out", out]
    began = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    cold = time.perf_counter() - began
    if done.returncode:
        sys.exit(done.stderr)
    summary = json.loads((out / "summary.json").read_text())
    variables = json.loads((out / "run.json").read_text())["variables"]
    parameters = {variable["name"] for variable in variables if variable["is_parameter"]}
    elements = [e for key, e in summary["variables"].items() if key.split("[")[0] in parameters]
    ess, seconds = min(float(e["ess_bulk"]) for e in elements), summary["sampling_seconds"]
    r_hat = max(float(e["r_hat"]) for e in elements)
    return [cold, seconds, summary["gradients"], ess, ess / seconds, r_hat, summary["divergences"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forge", type=Path, metavar="FORGE")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--seeds", type=int, default=5, help="runs seeds 1 to this (%(default)s)")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    def row(name: str) -> list[object]:
        with tempfile.TemporaryDirectory() as folder:
            forge, scratch = args.forge.resolve(), Path(folder)
            data, seeds = find_data(args.data, name, scratch), range(1, args.seeds + 1)
            runs = [fit(forge, name, data, seed, scratch / str(seed)) for seed in seeds]
        return [name, *map(format, map(median, zip(*runs, strict=True)), COLUMNS.values())]

    print_table(f"Medians over {args.seeds} seeds", ["posterior", *COLUMNS], map(row, DATA))


if __name__ == "__main__":
    main()
