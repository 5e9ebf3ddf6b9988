"""The fixed bins of a histogram. They cover every float32, so that any two summaries can merge.

From 2⁻⁸⁰ to 2⁴⁸, a value's bin is the top 16 bits of its float32, which makes 128 bins an octave.
Beyond that there are 8 an octave. Exactly 0 has a bin of its own.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

QUANTILE_ERROR = 1 / 128

_FINE_FROM, _FINE_TO, _INFINITY = (127 - 80) * 128, (127 + 48) * 128, 255 * 128
_COARSER = 16


class Bins(ABC):
    @property
    @abstractmethod
    def edges(self) -> Float[np.ndarray, "2 bins"]:
        """The left and the right edge of each bin, in rising order."""

    @abstractmethod
    def count(
        self, values: Float[Array, "rows samples"], counted: Bool[Array, "rows samples"]
    ) -> Float[Array, "rows bins"]: ...


@dataclass(frozen=True)
class NotNegative(Bins):
    @cached_property
    def edges(self) -> np.ndarray:
        top_bits = np.r_[:_FINE_FROM:_COARSER, _FINE_FROM:_FINE_TO, _FINE_TO:_INFINITY:_COARSER]
        left = np.append((top_bits.astype(np.int32) << 16).view(np.float32), np.float32(np.inf))
        right = np.append(left[1:], np.float32(np.inf))
        right[0], right[-2] = 0, np.finfo(np.float32).max
        return np.stack([left, right])

    def count(self, values: jax.Array, counted: jax.Array) -> jax.Array:
        return _tally(_bin_of_size(values), counted, self.edges.shape[1])


@dataclass(frozen=True)
class Signed(Bins):
    @cached_property
    def edges(self) -> np.ndarray:
        positive = NOT_NEGATIVE.edges
        return np.hstack([-positive[::-1, :0:-1], positive])

    def count(self, values: jax.Array, counted: jax.Array) -> jax.Array:
        size, zero = _bin_of_size(values), self.edges.shape[1] // 2
        return _tally(zero + jnp.where(values < 0, -size, size), counted, self.edges.shape[1])


@dataclass(frozen=True)
class YesOrNo(Bins):
    @property
    def edges(self) -> np.ndarray:
        return np.array([[0, 1], [0, 1]], np.float32)

    def count(self, values: jax.Array, counted: jax.Array) -> jax.Array:
        answers = [(counted & (values == each)).sum(-1, dtype=jnp.float32) for each in (0, 1)]
        return jnp.stack(answers, -1)


NOT_NEGATIVE, SIGNED, YES_OR_NO = NotNegative(), Signed(), YesOrNo()


def _bin_of_size(values: jax.Array) -> jax.Array:
    bits = lax.bitcast_convert_type(lax.stop_gradient(values).astype(jnp.float32), jnp.int32)
    top = jnp.minimum(bits >> 16 & 0x7FFF, _INFINITY)
    fine = jnp.clip(top, _FINE_FROM, _FINE_TO) - _FINE_FROM
    return fine + lax.div(top - fine, jnp.int32(_COARSER))


def _tally(bins: jax.Array, counted: jax.Array, size: int) -> jax.Array:
    places = bins + size * jnp.arange(len(bins), dtype=jnp.int32)[:, None]
    zeros = jnp.zeros(len(bins) * size, jnp.int32)
    counts = zeros.at[places.ravel()].add(
        counted.ravel().astype(jnp.int32), mode="promise_in_bounds"
    )
    return counts.reshape(len(bins), size).astype(jnp.float32)
