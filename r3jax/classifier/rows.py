"""Weighted rows: their standardisation, and one order for them however they were given."""

import math
from typing import Any, NamedTuple

import numpy as np

from r3jax.datasets import Scaling

_VALUES_AT_ONCE = 2**18


class Rows(NamedTuple):
    x: np.ndarray  # [rows, m]
    y: np.ndarray  # each class's position, or [rows, targets]
    weights: np.ndarray

    def pick(self, index: Any) -> "Rows":
        return Rows(*(each[index] for each in self))


def joined(*parts: Any) -> Any:
    """Named tuples of arrays, one after the other."""
    return parts[0]._make(map(np.concatenate, zip(*parts, strict=True)))


def mean_and_sd(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, in float64. A constant column has exactly no spread, at any size."""
    low, high = x.min(0).astype(float), x.max(0).astype(float)
    span, shares = np.where(high > low, high - low, 1), weights / weights.sum()
    mean, mean_square = np.zeros((2, x.shape[1]))
    for part in _parts(x):
        values = (x[part] - low) / span
        mean += shares[part] @ values
        mean_square += shares[part] @ np.square(values, out=values)
    return low + span * mean, span * np.sqrt(np.maximum(mean_square - mean**2, 0))


def standardised(rows: Rows, scaling: Scaling) -> Rows:
    x = np.empty(rows.x.shape, np.float32)
    for part in _parts(x):
        x[part] = scaling.apply(rows.x[part])
    return rows._replace(x=x)


def keys_of(rows: Rows) -> np.ndarray:
    """A number for each standardised row and its target, which only its repeats share."""
    y = rows.y.reshape(len(rows.y), -1)
    direction = np.random.default_rng(0).standard_normal(rows.x.shape[1] + y.shape[1])
    # Not a matrix product, whose rounding may depend on a row's place.
    keys = [(rows.x[part] * direction[None, y.shape[1] :]).sum(1) for part in _parts(rows.x)]
    return np.concatenate(keys) + (y * direction[None, : y.shape[1]]).sum(1)


def distinct(keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of one row for each key, and its repeats' total weight, in the order of `rank`."""
    different, first, which = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(rank(different), kind="stable")
    return first[order], np.bincount(which, weights)[order]


def rank(keys: np.ndarray) -> np.ndarray:
    """Numbers from 0 to 1 that are as good as random, but that rounding a row hardly moves."""
    return keys * (10 * math.pi) % 1


def _parts(x: np.ndarray) -> list[slice]:
    step = max(_VALUES_AT_ONCE // x.shape[1], 1)
    return [slice(first, first + step) for first in range(0, len(x), step)]
