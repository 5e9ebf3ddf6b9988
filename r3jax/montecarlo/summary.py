"""Summaries of samples: fixed in size, and the same however the samples were grouped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from r3jax.errors import InputError

# A value's bin is the top 16 bits of its float32: 128 bins an octave, from 2⁻⁸⁰ to 2⁴⁸.
BINS = 128 * 128
QUANTILE_ERROR = 1 / 128

_FIRST_BIN = (127 - 80) * 128
_EDGES = ((np.arange(BINS + 1, dtype=np.int32) + _FIRST_BIN) << 16).view(np.float32)


class Sum(NamedTuple):
    """A total and its rounding error. In float32 it counts exactly up to 2⁴⁸."""

    high: jax.Array
    low: jax.Array

    def plus(self, other: "Sum") -> "Sum":
        high = self.high + other.high
        added = high - self.high
        low = (self.high - (high - added)) + (other.high - added) + (self.low + other.low)
        total = high + low
        return Sum(total, low - (total - high))

    def exact(self) -> np.ndarray:
        return np.add(self.high, self.low, dtype=np.float64)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class Summary:
    """The mean, spread, range and histogram of a quantity, or of an array of them.

    NaN marks a sample for which the quantity is undefined. It is left out, and not counted.
    """

    n: Sum
    total: Sum
    squares: Sum  # of the distances from the mean
    bins: Sum  # [..., BINS]
    min: jax.Array
    max: jax.Array

    @property
    def mean(self) -> jax.Array:
        return _moments(self)[0]

    @property
    def sd(self) -> jax.Array:
        """The standard deviation, with n − 1. It is infinite for fewer than two samples."""
        return _moments(self)[1]

    @property
    def stderr(self) -> jax.Array:
        """The standard error of the mean."""
        return _moments(self)[2]

    @property
    def count(self) -> np.ndarray:
        """The number of samples, exactly. It is read on the host, so not under `jit`."""
        return self.n.exact().astype(np.int64)

    def quantile(self, p: ArrayLike | Sequence[float]) -> jax.Array:
        """The value below which a share `p` lies. The axes of `p` come last.

        It is within `QUANTILE_ERROR` (0.78%) of the samples' own quantile. Bins cover the values
        from 0 to 2⁴⁸, with 0 for any under 2⁻⁸⁰. A quantile outside that range is NaN.
        """
        shares = p if isinstance(p, jax.core.Tracer) else np.asarray(p, float)
        if isinstance(shares, np.ndarray) and not np.all((shares >= 0) & (shares <= 1)):
            raise InputError(f"p must be a share from 0 to 1, not {p}")
        return _quantile(self, shares)

    def histogram(self, most: int = 100) -> tuple[np.ndarray, np.ndarray]:
        """(counts, edges), as from `numpy.histogram`, in at most `most` widening bins."""
        counts = self.bins.exact().astype(np.int64)
        if counts.ndim > 1:
            raise InputError("this summary holds an array of quantities: pick one with [index]")
        used = np.flatnonzero(counts)
        if not len(used):
            return used, np.zeros(1)
        first = used[min(1, len(used) - 1)] if used[0] == 0 else used[0]
        step = math.ceil((used[-1] + 1 - first) / max(most - 1, 1))
        starts = np.union1d(used[0], np.arange(first, used[-1] + 1, step))
        edges = np.array([self.min, *_EDGES[starts[1:]], self.max], np.float64)
        return np.add.reduceat(counts, starts), edges

    def __getitem__(self, index: Any) -> "Summary":
        """Index an array of quantities."""
        index = index if isinstance(index, tuple) else (index,)
        return jax.tree.map(lambda a: a[(*index, *[slice(None)] * (a.ndim - self.min.ndim))], self)

    def __repr__(self) -> str:
        def show(name: str) -> str:
            value = getattr(self, name)
            if isinstance(value, jax.core.Tracer):
                return f"{name}={value}"
            return f"{name}={np.array2string(np.asarray(value), precision=6, threshold=8)}"

        return f"Summary({', '.join(map(show, ('mean', 'stderr', 'min', 'max')))})"


def summarise(values: ArrayLike) -> Summary:
    """Summarise `[samples, ...]` along its first axis."""
    values = jnp.asarray(values)
    values = values.astype(jnp.promote_types(values.dtype, jnp.float32))
    shape = values.shape[1:]
    rows = values.reshape(len(values), math.prod(shape)).T
    known = ~jnp.isnan(rows)
    n = known.sum(-1).astype(rows.dtype)
    total = jnp.where(known, rows, 0).sum(-1)
    squares = jnp.square(jnp.where(known, rows - (total / jnp.maximum(n, 1))[:, None], 0)).sum(-1)
    bits = lax.bitcast_convert_type(rows.astype(jnp.float32), jnp.int32)
    places = (
        jnp.clip((bits >> 16) - _FIRST_BIN, 0, BINS - 1) + BINS * jnp.arange(len(rows))[:, None]
    )
    bins = jnp.zeros(len(rows) * BINS, jnp.int32).at[places.ravel()].add(known.ravel().astype("i4"))
    sums = [a.reshape(shape) for a in (n, total, squares)] + [
        bins.reshape(*shape, BINS).astype("f4")
    ]
    n_sum, total_sum, squares_sum, bins_sum = (Sum(a, jnp.zeros_like(a)) for a in sums)
    low = jnp.where(known, rows, jnp.inf).min(-1, initial=jnp.inf).reshape(shape)
    high = jnp.where(known, rows, -jnp.inf).max(-1, initial=-jnp.inf).reshape(shape)
    return Summary(n_sum, total_sum, squares_sum, bins_sum, low, high)


@jax.jit
def merge(a: Any, b: Any) -> Any:
    """The summary of both groups of samples, for one `Summary` or a pytree of them."""
    return jax.tree.map(_merge, a, b, is_leaf=lambda node: isinstance(node, Summary))


def _merge(a: Summary, b: Summary) -> Summary:
    # Chan, Golub and LeVeque's update, which never subtracts two large sums.
    n = a.n.plus(b.n)
    gap = a.total.high / jnp.maximum(a.n.high, 1) - b.total.high / jnp.maximum(b.n.high, 1)
    between = gap**2 * (a.n.high / jnp.maximum(n.high, 1) * b.n.high)
    squares = a.squares.plus(b.squares).plus(Sum(between, jnp.zeros_like(between)))
    low, high = jnp.minimum(a.min, b.min), jnp.maximum(a.max, b.max)
    return Summary(n, a.total.plus(b.total), squares, a.bins.plus(b.bins), low, high)


@jax.jit
def _moments(summary: Summary) -> tuple[jax.Array, jax.Array, jax.Array]:
    n = summary.n.high
    mean = summary.total.high / n
    # Rounding may carry the mean of equal values past them.
    mean += lax.stop_gradient(jnp.clip(mean, summary.min, summary.max) - mean)
    sd = jnp.where(n > 1, jnp.sqrt(summary.squares.high / jnp.maximum(n - 1, 1)), jnp.inf)
    return mean, sd, sd / jnp.sqrt(n)


@jax.jit
def _quantile(summary: Summary, p: jax.Array) -> jax.Array:
    @partial(jnp.vectorize, signature="(b),(),()->(p)")
    def of_one(bins: jax.Array, low: jax.Array, high: jax.Array) -> jax.Array:
        shares, edges = p.ravel(), jnp.asarray(_EDGES)
        # Counted from the nearer end, so that a far tail is not lost in a total of 10⁹.
        upper = shares > 0.5
        rising, falling = jnp.cumsum(bins), jnp.cumsum(bins[::-1])
        rank = jnp.where(upper, 1 - shares, shares) * rising[-1]
        from_top = BINS - 1 - jnp.searchsorted(falling, rank, side="right")
        at = jnp.where(upper, from_top, jnp.searchsorted(rising, jnp.maximum(rank, 1e-9)))
        under = jnp.where(upper, falling[BINS - 1 - at] - rank, rank - rising[at] + bins[at])
        left, right = jnp.maximum(edges[at], low), jnp.minimum(edges[at + 1], high)
        value = left + (right - left) * jnp.clip(under / bins[at], 0, 1)
        value = jnp.where(at == 0, jnp.where(low < 0, jnp.nan, low), value)
        value = jnp.where((at == BINS - 1) | (rising[-1] == 0), jnp.nan, value)
        return jnp.where(shares == 0, low, jnp.where(shares == 1, high, value))

    values = of_one(summary.bins.high, summary.min, summary.max)
    return values.reshape(summary.min.shape + p.shape)
