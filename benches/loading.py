"""Times the loading of a large table in each format, and measures the memory that it takes.

    python3 benches/loading.py target/release/forge [ROWS]

Needs Linux, numpy and pyarrow, and 150 bytes a row in the temporary folder.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = "data y: real[N]\ndata X: real[N, 2]\ndata g: index(J)[N]\n"
BYTES_PER_ROW = 4 * 8
CASES = [
    ("CSV", ["rows.csv"]),
    ("CSV, 1% of rows dropped", ["gaps.csv", "--drop-missing"]),
    ("Parquet", ["rows.parquet"]),
    ("JSON", ["rows.json"]),
]


def write(folder: Path, rows: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    random = np.random.default_rng(1)
    y, x = random.normal(size=rows).round(6), random.normal(size=(rows, 2)).round(6)
    towns = pa.array([f"town {number}" for number in range(1000)])
    g = towns.take(random.integers(1000, size=rows))
    table = pa.table({"y": y, "X.1": x[:, 0], "X.2": x[:, 1], "g": g})
    pyarrow.csv.write_csv(table, folder / "rows.csv")
    pyarrow.parquet.write_table(table, folder / "rows.parquet")
    gaps = pa.array(y, mask=random.random(rows) < 0.01)
    pyarrow.csv.write_csv(table.set_column(0, "y", gaps), folder / "gaps.csv")
    with (folder / "rows.json").open("w") as file:
        for opening, name, values in [("{", "y", y), ("],", "X", x), ("],", "g", g)]:
            file.write(f'{opening}"{name}":[')
            for first in range(0, rows, 100_000):
                part = json.dumps(values[first : first + 100_000].tolist())[1:-1]
                file.write(f",{part}" if first else part)
        file.write("]}")


def measure(command: list[str], folder: Path) -> tuple[float, float, int]:
    """The seconds by the clock and on the processor, and the most bytes in memory."""
    began = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main() -> None:
    forge = str(Path(sys.argv[1]).resolve())
    rows = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000_000
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.bfm").write_text(MODEL)
        # A child starts with its parent's peak, so the parent must never hold the data.
        writer = multiprocessing.Process(target=write, args=(folder, rows))
        writer.start()
        writer.join()
        print(f"{rows:,} rows, whose arrays take {rows * BYTES_PER_ROW / 1e6:.0f} MB\n")
        print("| file | MB on disk | seconds | CPU seconds | peak MB | peak over arrays |")
        print("|---|---|---|---|---|---|")
        for title, words in CASES:
            wall, cpu, peak = measure([forge, "check", "model.bfm", "--data", *words], folder)
            disk, ratio = (folder / words[0]).stat().st_size, peak / (rows * BYTES_PER_ROW)
            cells = f"{disk / 1e6:.0f} | {wall:.1f} | {cpu:.1f} | {peak / 1e6:.0f} | {ratio:.2f}"
            print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
