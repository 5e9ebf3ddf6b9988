"""Clocks and tables for the benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from r3jax import report

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the peers need the GPU too
ON_GPU = jax.default_backend() == "gpu"


class Timing(NamedTuple):
    first: float  # seconds, with compilation
    warm: float  # the median of the later calls


def seconds(function: Callable[[], Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - began


def timed(function: Callable[[], Any], budget: float = 1.0) -> Timing:
    """Call once, and then again until `budget` seconds are spent."""
    first, later = seconds(function), [seconds(function)]
    while sum(later) < budget:
        later.append(seconds(function))
    return Timing(first, statistics.median(later))


def command_seconds(*arguments: Any) -> float:
    """`r3jax ARGUMENTS`, from the start of its process to the end."""
    line = [sys.executable, "-m", "r3jax", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def matrix_rate() -> float:
    """Float32 operations a second in a large product, by the quicker of NumPy and JAX."""
    size = 8192 if ON_GPU else 2048
    a = np.random.default_rng(0).random((size, size), np.float32)
    matrices = [jax.device_put(a)] if ON_GPU else [a, jax.device_put(a)]
    return 2 * size**3 / min(timed(lambda m=m: m @ m, 0.4).warm for m in matrices)


def show(title: str, rows: Iterable[dict[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"

    cells = [{name: cell(value) for name, value in row.items()} for row in rows]
    print(f"\n{title}\n\n{report.markdown(cells)}", flush=True)
