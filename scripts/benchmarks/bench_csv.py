"""Reading a CSV file beside `pandas.read_csv`, each in a new process that has imported both.

python scripts/benchmarks/bench_csv.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import show

READERS = {"r3jax": "datasets.load(path, label=0)", "pandas": "pandas.read_csv(path, header=None)"}
# On Linux, VmHWM is this process's own peak, where ru_maxrss starts from its parent's.
PROGRAM = """
import re, sys, time, pandas
from r3jax import datasets
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
path, before, began = sys.argv[1], peak(), time.perf_counter()
{}
print(time.perf_counter() - began, peak() - before)
"""
rng = np.random.default_rng(0)


def measure(path: Path, reader: str) -> tuple[float, ...]:
    """Seconds and added MiB, in the quicker of two runs."""
    line = [sys.executable, "-c", PROGRAM.format(reader), str(path)]
    return min(tuple(map(float, subprocess.check_output(line).split())) for _ in range(2))


def compare(kind: str, rows: int, columns: int) -> dict[str, object]:
    shape = (1000, columns - 1)
    pixels = rng.integers(0, 256, shape) * (rng.random(shape) < 0.2)
    frame = pd.DataFrame(pixels if kind == "pixels" else rng.normal(size=shape).round(6))
    frame.insert(0, "label", rng.integers(0, 10, len(frame)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_text(frame.to_csv(header=False, index=False) * (rows // len(frame)))
        ours, theirs = (measure(path, reader) for reader in READERS.values())
    return {
        "File": f"{rows:,} × {columns} {kind}",
        "r3jax (s)": ours[0],
        "pandas (s)": theirs[0],
        "Ratio": ours[0] / theirs[0],
        "r3jax (MiB)": ours[1],
        "pandas (MiB)": theirs[1],
    }


files = [("pixels", rows, 785) for rows in (6_000, 60_000, 600_000)]
files += [("reals", 60_000, 785), ("reals", 1_000_000, 12)]
show("Reading a CSV file", [compare(*file) for file in files])
