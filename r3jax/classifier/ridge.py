"""A closed-form ridge readout, from sums whose size does not depend on the number of rows."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from r3jax.classifier.features import Features
from r3jax.classifier.model import Basis, Model, from_narrow, narrow, narrow_size
from r3jax.errors import InputError

HELD_OUT = 0.1
PENALTIES = 10.0 ** np.arange(-5, 3)  # in units of a feature's mean sum of squares

_LEAST_PENALTY = 1e-5  # below this, the float32 rounding of the sums would decide the result
_LEAST_HELD_OUT = 5
_DEFAULT = 3  # the penalty that is tried first, and taken if too few rows are held out
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Moments(NamedTuple):
    """Of rows [narrow features, targets], in float64."""

    rows: int
    mean: Any
    scatter: Any  # Σ (row − mean)(row − mean)ᵀ

    def plus(self, other: "Moments") -> "Moments":
        if not (self.rows and other.rows):
            return self if self.rows else other
        count, gap = self.rows + other.rows, np.subtract(other.mean, self.mean, dtype=float)
        scatter = np.add(self.scatter, other.scatter, dtype=float)
        share = other.rows / count
        scatter = scipy.linalg.blas.dger(self.rows * share, gap, gap, a=scatter.T, overwrite_a=1).T
        return Moments(count, self.mean + share * gap, scatter)


class _Stream(NamedTuple):
    """Rows wait until a batch is full, so that how they arrive changes not even the rounding."""

    done: Moments = Moments(0, None, None)
    x: Any = None
    y: Any = None


@dataclass(frozen=True, eq=False)
class Ridge:
    """All that is kept of the rows so far. Every tenth is held out, to choose the penalty."""

    features: Features
    basis: Basis | None
    classes: int
    alpha: float | None
    rows: int = 0
    streams: tuple[_Stream, ...] = field(default=(_Stream(), _Stream()), repr=False)

    @property
    def batch_size(self) -> int:
        return 8192 if narrow_size(self.features) < 4096 else 4096

    def with_rows(self, x: np.ndarray, y: np.ndarray) -> "Ridge":
        streams = self.streams
        for first in range(0, len(x), self.batch_size):
            part = slice(first, first + self.batch_size)
            # Multiples of the golden ratio spread evenly, and follow no period of the labels.
            index = np.arange(self.rows + first, self.rows + first + len(y[part]), dtype=np.uint64)
            held = (index + np.uint64(1)) * _GOLDEN < np.uint64(HELD_OUT * 2**64)
            streams = tuple(
                self._extended(stream, x[part][chosen].astype(np.float32), y[part][chosen])
                for stream, chosen in zip(streams, (~held, held), strict=True)
            )
        return replace(self, rows=self.rows + len(x), streams=streams)

    @cached_property
    def solution(self) -> tuple[Model, float]:
        """The model and its penalty, as `alpha` of scikit-learn's Ridge on the 2n features."""
        kept, held = (each.done.plus(self._moments(each.x, each.y)) for each in self.streams)
        size, everything = narrow_size(self.features), kept.plus(held)
        if not np.isfinite(unit := np.trace(everything.scatter[:size, :size]) / size):
            raise InputError("the features' squares overflow float32: scale X down")
        unit = float(unit) or 1.0
        # The narrow features are √2 times too long, which doubles the penalty.
        penalty = _chosen_penalty(kept, held, size, unit) if self.alpha is None else 2 * self.alpha
        penalty = max(penalty, _LEAST_PENALTY * unit)
        if (weights := _solve(everything, size, penalty)) is None:
            raise InputError("the features are too nearly dependent to solve for: raise alpha")
        intercept = everything.mean[size:] - everything.mean[:size] @ weights
        return from_narrow(self.features, self.basis, weights.T, intercept), penalty / 2

    def _extended(self, stream: _Stream, x: np.ndarray, y: np.ndarray) -> _Stream:
        if stream.x is not None:
            x, y = np.concatenate([stream.x, x]), np.concatenate([stream.y, y])
        if len(x) < (size := self.batch_size):
            return _Stream(stream.done, x, y)
        return _Stream(stream.done.plus(self._moments(x[:size], y[:size])), x[size:], y[size:])

    def _moments(self, x: np.ndarray, y: np.ndarray) -> Moments:
        if not (count := len(x)):
            return Moments(0, None, None)
        # Padded to few sizes, since each is compiled.
        size = self.batch_size if self.rows >= self.batch_size else 1 << (count - 1).bit_length()
        size = max(size, 256, count)
        x, y = np.resize(x, (size, x.shape[1])), np.resize(y, size)
        found = _batch_moments(self.features, self.basis, x, y, count, self.classes)
        return Moments(count, *map(np.asarray, found))


@partial(jax.jit, static_argnums=5)
def _batch_moments(
    features: Features, basis: Basis | None, x: Any, y: Any, count: Any, classes: int
) -> tuple[jax.Array, jax.Array]:
    targets = 2 * jax.nn.one_hot(y, classes, dtype=x.dtype) - 1
    rows = jnp.concatenate([narrow(features, basis, x), targets], 1)
    real = jnp.arange(len(x))[:, None] < count
    # Taken from the first row, so that a constant feature has exactly no spread.
    mean = rows[:1] + jnp.where(real, rows - rows[:1], 0).sum(0, keepdims=True) / count
    centred = jnp.where(real, rows - mean, 0)
    return mean[0], jnp.matmul(centred.T, centred, precision="highest")


def _chosen_penalty(kept: Moments, held: Moments, size: int, unit: float) -> float:
    """Walk downhill through `PENALTIES`, on the held-out rows' squared error."""
    if held.rows < _LEAST_HELD_OUT:
        return PENALTIES[_DEFAULT] * unit

    @cache
    def error(at: int) -> float:
        weights = _solve(kept, size, PENALTIES[at] * unit) if 0 <= at < len(PENALTIES) else None
        if weights is None:
            return np.inf
        residual = np.vstack([weights, -np.eye(weights.shape[1])])
        drift = (held.mean - kept.mean) @ residual
        return np.vdot(residual, held.scatter @ residual) + held.rows * drift @ drift

    best = _DEFAULT
    for direction in (-1, 1):
        while error(best + direction) < error(best):
            best += direction
    return PENALTIES[best] * unit


def _solve(moments: Moments, size: int, penalty: float) -> np.ndarray | None:
    system = np.array(moments.scatter[:size, :size], float).T
    system[np.diag_indices(size)] += penalty
    try:
        factor = scipy.linalg.cho_factor(system, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        return None
    return scipy.linalg.cho_solve(factor, moments.scatter[:size, size:], check_finite=False)
