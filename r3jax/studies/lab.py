"""The measurements that the experiments on the paper's claims share."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import jax
import numpy as np

from r3jax import r3net
from r3jax.studies.estimates import study
from r3jax.studies.figure1 import Cloud, figure1

WEAK, MODERATE, STRONG = 1e-3, (1.6, 4.0), 100.0  # σ, for inputs of size 1


class Lab:
    def __init__(self, key: jax.Array, samples: int) -> None:
        self.key, self.samples = key, samples
        self._blocks = cache(self._study)
        self.sparse_block = cache(self._sparse_block)
        self.isometries = cache(self._isometries)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(jax.random.key_data(self.key).tolist())

    def mean(self, sigma: float, quantity: str, block: int) -> float:
        """In an orthonormal chain of three blocks, with new weights for each pair."""
        return float(np.asarray(getattr(self._blocks(sigma), quantity).mean)[block])

    def pairs(self, size: int, nonzeros: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and differences from weak to strong. Sparse ones are of two sparse inputs."""
        rng, count = self.rng(), min(self.samples, 10**4)
        x, other = rng.standard_normal((2, count, size), np.float32)
        if nonzeros is None:
            return x, other * np.geomspace(WEAK, STRONG, count, dtype=np.float32)[:, None]
        x, other = (each * (rng.random(each.shape).argsort() < nonzeros) for each in (x, other))
        return x, other - x

    @cached_property
    def clouds(self) -> list[Cloud]:
        return figure1(self.key, self.samples)

    @cached_property
    def random_chain(self) -> list[np.ndarray]:
        """Wide enough for each Gaussian block to be near an isometry on all its inputs."""
        return [*map(np.asarray, r3net.init(self.key, 4, (48, 1024)))]

    def _study(self, sigma: float) -> Any:
        setting: dict[str, Any] = {
            "input_dim": 16,
            "widths": (16, 32, 64),
            "weights": "orthonormal",
        }
        return study(self.key, sigma=sigma, samples=self.samples, **setting).blocks

    def _sparse_block(self, size: int, weights: str = "gaussian") -> tuple[np.ndarray, float]:
        """A block for 2-sparse inputs, and its exact isometry constant of order 4."""
        (w,) = r3net.init(self.key, size, [r3net.width_rule(2, size, constant=24)], weights)
        return np.asarray(w), float(r3net.isometry_constant(w, 4))

    def _isometries(self, weights: str) -> list[np.ndarray]:
        return [np.asarray(r3net.as_matrix(w)) for w in r3net.init(self.key, 16, (16, 32), weights)]


def gain_in_float64(matrices: Sequence[Any], x: Any, delta: Any, splits: bool = True) -> np.ndarray:
    """By plain subtraction in NumPy, and so independent of the κ that it is compared with."""
    pair = np.stack([x, np.add(x, delta, dtype=float)])
    for w in matrices:
        z = pair @ np.asarray(w, float).T
        pair = np.maximum(np.concatenate([z, -z], -1) if splits else z, 0)
    return np.square(pair[1] - pair[0]).sum(-1) / np.square(delta, dtype=float).sum(-1)


def exact_delta(w: np.ndarray) -> float:
    """The isometry constant over all inputs, from the singular values."""
    return float(np.abs(np.linalg.svd(w.astype(float), compute_uv=False) ** 2 - 1).max())
