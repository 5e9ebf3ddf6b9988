"""What `evaluate` and `certify` share, so that their figures can be compared."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r3jax import attacks
from r3jax.cli.parsing import key_of
from r3jax.datasets import Scaling
from r3jax.errors import whole_number


def box_of(scaling: Scaling) -> attacks.Box:
    """Scaled features stay in [0, 1]. Features that were used as they came have no known range."""
    return None if scaling.is_exactly(0, 1) else (0.0, 1.0)


def some_of(x: np.ndarray, y: np.ndarray, count: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    chosen = np.sort(rng.permutation(len(x))[: whole_number("examples", count)])
    return x[chosen], y[chosen]


def print_noise(
    model: Any, x: Any, y: Any, sigmas: Sequence[float], seed: int, box: attacks.Box
) -> None:
    for sigma in sigmas:
        accuracy = attacks.accuracy_under_noise(key_of(seed), model, x, y, sigma, box=box)
        print(f"Under noise of sigma {sigma:g}: {accuracy:.2%} of {len(x):,}.")
