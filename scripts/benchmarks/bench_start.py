"""Whole commands from a cold and a warm cache, and Figure 1 from a NumPy and Matplotlib script.

python scripts/benchmarks/bench_start.py
"""

import os
import subprocess
import sys
import tempfile

from timing import command_seconds, seconds, show

FIGURE_1_IN_NUMPY = """
import sys
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

rng, figure = np.random.default_rng(0), Figure((10.2, 8), layout="constrained")
panels = figure.subplots(3, 3, sharex=True, sharey=True)
x, noise = rng.standard_normal((2, 10**5, 16, 1), np.float32)
pair, before = np.concatenate([x, x + noise / 4], -1), np.square(noise / 4).sum((1, 2))
for row, n in zip(panels, (8, 16, 32)):
    w = rng.standard_normal((10**5, n, 16), np.float32) / n**0.5
    z = w @ pair
    outputs = [np.concatenate([z, -z], 1), z]
    if n >= 16:
        z = np.linalg.qr(w)[0] @ pair
        outputs.append(np.concatenate([z, -z], 1))
    for panel, y in zip(row, outputs):
        after = np.square(np.diff(y.clip(0))).sum((1, 2))
        cells = {"bins": 120, "range": [(0, 3), (0, 4)], "norm": LogNorm(), "rasterized": True}
        *_, mesh = panel.hist2d(before, after, **cells)
        panel.plot([0, 3], [0, 3], [0, 3], np.polyval(np.polyfit(before, after, 1), [0, 3]))
        panel.set(title=f"{np.mean(after > before):.1%} above", xlabel="input", ylabel="output")
figure.colorbar(mesh, ax=panels)
for suffix in ("png", "pdf"):
    figure.savefig(f"{sys.argv[1]}/figure1.{suffix}", dpi=200)
"""

rows = []
for command in ("figure1", "study", "claims"):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        cold, warm = (command_seconds(command, "--out", f"{folder}/{n}") for n in ("cold", "warm"))
        rows.append({"Program": f"r3jax {command}", "Cold (s)": cold, "Warm (s)": warm})
with tempfile.TemporaryDirectory() as folder:
    line = [sys.executable, "-c", FIGURE_1_IN_NUMPY, folder]
    cold, warm = (seconds(lambda: subprocess.run(line, check=True)) for _ in range(2))
    rows.append({"Program": "Figure 1 in NumPy", "Cold (s)": cold, "Warm (s)": warm})
show("From the start of the process to its end", rows)
