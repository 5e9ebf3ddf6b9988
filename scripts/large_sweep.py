"""Gain against σ, depth and family, each point to a standard error of 1e-5. It resumes if killed.

python scripts/large_sweep.py runs/large-sweep
"""

import sys
from pathlib import Path

import jax
import numpy as np

import r3jax
from r3jax import devices, report

devices.start_hosts()
out = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/large-sweep")
result = r3jax.sweep(
    jax.random.key(0),
    input_dim=64,
    width=128,
    depth=[1, 2, 4],
    weights=["gaussian", "orthonormal"],
    sigma=np.geomspace(0.01, 100, 17),
    samples=10**9,
    stderr=1e-5,
    out=out,
)
if devices.is_main_host():
    report.save_figure(report.plot_sweep(result), out / "sweep.png")
