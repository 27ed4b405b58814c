"""Measures forge on several MPI processes of one machine: their memory, or what a collective costs.

It needs Open MPI, and root for a network namespace that has only loopback. docs/clusters.md has
the results.
"""

import argparse
import ctypes
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = """\
data x: real[N]
data z: real[N]
data y: real[N]
data g: index(J)[N]
param a: real[J] ~ normal(0, 1)
param b ~ normal(0, 1)
param c ~ normal(0, 1)
param s ~ lognormal(0, 1)
y ~ student_t(4, a[g] + b * (x - mean(x)) + c * z, s)
"""
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}
# Runs a command, and appends the most memory that it had, in KiB, to a file.
PEAK = (
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[2:], close_fds=False);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open(sys.argv[1], 'a'));"
    "sys.exit(status)"
)
GROUPS, CHAINS, MOST_RANKS = 7, 4, 1000
# A block's result: the density, and a derivative for each parameter.
WORDS = GROUPS + 4
BURSTS, MANY_WORDS = 100, 10_000
# The seconds for a hop and for a word that crates/engine/src/mesh.rs assumes.
NETWORK = (5e-6, 4e-9)
# As in runtime/src/execute/blocks.rs, for results of a few words.
SMALLEST_BLOCK, GRAIN, MOST_BLOCKS = 1280, 256, 1 << 14


def launch(processes: int, command: list[str]) -> str:
    if processes > 1:
        isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
        command = [*isolated, "timeout", "1800", "mpirun.openmpi", "-np", str(processes), *command]
    return subprocess.check_output(command, env=os.environ | OPEN_MPI, text=True)


def write_data(path: Path, rows: int) -> None:
    """Repeats some thousands of random rows, each time with another `z`, so that none merge."""
    draw, period = random.Random(1), min(rows, 10_000)
    x, y = ([round(draw.gauss(0, 1), 3) for _ in range(period)] for _ in "xy")
    g = [draw.randint(1, GROUPS) for _ in range(period)]
    repeats = range(rows // period)
    if path.suffix == ".csv":
        lines = "".join(f"{x},{{0}},{y},site{g}\n" for x, y, g in zip(x, y, g))
        path.write_text("x,z,y,g\n" + "".join(lines.format(z / 1000) for z in repeats))
        return
    z = [z / 1000 for z in repeats for _ in range(period)]
    columns = {"x": x * len(repeats), "z": z, "y": y * len(repeats), "g": g * len(repeats)}
    if path.suffix == ".json":
        path.write_text(json.dumps(columns))
    else:
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table(columns), path)


def memory(forge: str, work: Path, rows: int, kind: str) -> None:
    """Fails unless each of 4 processes peaks at 40% of one, and they draw the same."""
    data = work / f"rows.{kind}"
    write_data(data, rows)
    peaks = {}
    for processes in (1, 4):
        run = [forge, "run", str(work / "model.bfm"), "--data", str(data), "--seed", "1"]
        run += ["--warmup", "1", "--draws", "2", "--max-depth", "2"]
        log, out = work / f"peaks-{processes}", work / f"fit-{processes}"
        launch(processes, [sys.executable, "-c", PEAK, str(log), *run, "--out", str(out)])
        peaks[processes] = [int(line) >> 10 for line in log.read_text().split()]
    share = max(peaks[4]) / peaks[1][0]
    print(f"{rows} rows of {kind}: {peaks[1][0]} MiB alone, {peaks[4]} MiB on 4, {share:.0%}")
    if len({(work / f"fit-{n}/chain-4.csv").read_bytes() for n in (1, 4)}) != 1 or share > 0.4:
        raise SystemExit("the draws differ, or a process holds too much")


def nodes(blocks: int, ranks: int) -> int:
    """How many partial sums the ranks send in all: aligned runs of a power of two of blocks."""
    count = 0
    for rank in range(ranks):
        first, end = blocks * rank // ranks, blocks * (rank + 1) // ranks
        while first < end:
            first += min(1 << (end - first).bit_length() - 1, first & -first or end)
            count += 1
    return count


def print_limits(row: float, hop: float, word: float) -> None:
    """All in seconds."""
    print(f"\n{row * 1e9:.1f} ns a row, {hop * 1e6:.1f} µs a hop, {word * 1e9:.1f} ns a word\n")
    print("| rows | ranks at 80% | ranks at 50% | fastest | its speed-up | on 1,000 |")
    print("|---|---|---|---|---|---|")
    for rows in (10**power for power in range(4, 10)):
        size = math.ceil(max(SMALLEST_BLOCK, rows / MOST_BLOCKS) / GRAIN) * GRAIN
        blocks, gains = math.ceil(rows / size), {1: 1.0}
        for ranks in range(2, MOST_RANKS + 1):
            own = row * min(rows, math.ceil(blocks / ranks) * size)
            sent = word * WORDS * nodes(blocks, ranks)
            round_time = CHAINS * (own + sent) + hop * math.ceil(math.log2(ranks))
            gains[ranks] = CHAINS * row * rows / round_time
        most = [
            max(n for n, gain in gains.items() if gain >= share * n and n <= blocks)
            for share in (0.8, 0.5)
        ]
        best = max(gains, key=gains.__getitem__)
        cells = [f"{n:,}" for n in (rows, *most, best)]
        print("|", " | ".join([*cells, f"{gains[best]:.0f}", f"{gains[MOST_RANKS]:.1f}"]), "|")


def collectives() -> None:
    """As one of two MPI processes, prints the least seconds to gather a few words, and many."""
    mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    world, byte = mpi.ompi_mpi_comm_world, mpi.ompi_mpi_byte
    mpi.MPI_Init(None, None)

    def seconds(words: int, burst: int) -> float:
        mine, both = (ctypes.c_double * words)(), (ctypes.c_double * (2 * words))()
        size, times = 8 * words, []
        counts, offsets = (ctypes.c_int * 2)(size, size), (ctypes.c_int * 2)(0, size)
        for _ in range(BURSTS):
            began = time.perf_counter()
            for _ in range(burst):
                mpi.MPI_Allgatherv(mine, size, byte, both, counts, offsets, byte, world)
            times.append(time.perf_counter() - began)
        return min(times) / burst

    few, many = seconds(CHAINS * WORDS, 20), seconds(MANY_WORDS, 4)
    if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
        print(json.dumps([few, (many - few) / (2 * MANY_WORDS)]))
    mpi.MPI_Finalize()


def timing(forge: str, work: Path, repeats: int) -> None:
    """Takes processor time, and the least of short bursts, so other work disturbs it little."""
    rows, model, data = 1_000_000, str(work / "model.bfm"), work / "rows.json"
    write_data(data, rows)

    def run(draws: int) -> tuple[float, int]:
        flags = f"--chains 1 --devices 1 --seed 1 --warmup 0 --draws {draws} --max-depth 3 --force"
        command = [forge, "run", model, "--data", str(data), "--out", str(work / "fit")]
        before = os.times().children_user
        subprocess.run(command + flags.split(), check=True, capture_output=True)
        summary = json.loads((work / "fit/summary.json").read_text())
        return os.times().children_user - before, summary["gradients"]

    short, long = (min(run(draws) for _ in range(repeats)) for draws in (1, 60))
    row = (long[0] - short[0]) / (long[1] - short[1]) / rows
    measured = [launch(2, [sys.executable, __file__, "collectives"]) for _ in range(repeats)]
    hop, word = map(min, zip(*map(json.loads, measured)))
    print_limits(row, hop, word)
    print_limits(row, *NETWORK)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["memory", "time"])
    parser.add_argument("forge")
    parser.add_argument("--rows", type=int, default=10_000_000, help="for memory")
    parser.add_argument("--format", choices=["csv", "json", "parquet"], default="csv")
    parser.add_argument("--repeats", type=int, default=5, help="for time, which takes the least")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "model.bfm").write_text(MODEL)
        if args.what == "memory":
            memory(args.forge, work, args.rows, args.format)
        else:
            timing(args.forge, work, args.repeats)


if __name__ == "__main__":
    collectives() if sys.argv[1:] == ["collectives"] else main()
