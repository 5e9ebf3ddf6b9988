"""Summaries of samples: fixed in size, and the same however the samples were grouped."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from r3jax import tuning
from r3jax.errors import InputError, real_number, whole_number
from r3jax.montecarlo.bins import SIGNED, YES_OR_NO, Bins

# A mean is unresolved if one sample has this share of the variance, and moves it by this share.
_DOMINANT_SHARE, _NOTICEABLE_SHARE = 0.1, 1e-3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Binned:
    """Values with the bins for their histogram, or None for a summary without one."""

    values: Any
    bins: Bins | None = field(metadata={"static": True})

    @classmethod
    def of(cls, values: Any) -> "Binned":
        if isinstance(values, Binned):
            return values
        values = jnp.asarray(values)
        return cls(values, YES_OR_NO if values.dtype == bool else SIGNED)

    @property
    def rows(self) -> jax.Array:
        """[quantities, samples], for values whose last axis is the samples."""
        *shape, samples = self.values.shape
        rows = self.values.reshape(math.prod(shape), samples)
        return rows.astype(jnp.promote_types(rows.dtype, jnp.float32))

    def counts(self) -> "Sum | None":
        """The histogram of each of those rows."""
        return Sum.of(self.bins.count(self.rows, self.rows < jnp.inf)) if self.bins else None


class Sum(NamedTuple):
    """A total and its rounding error. In float32 it counts exactly up to 2⁴⁸."""

    high: jax.Array
    low: jax.Array

    @classmethod
    def of(cls, values: jax.Array) -> "Sum":
        return cls(values, jnp.zeros_like(values))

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
    +∞ marks a failure. If there is one, the mean, the spread and the quantiles are NaN.
    """

    n: Sum
    total: Sum
    squares: Sum  # of the distances from the mean
    failed: Sum
    min: jax.Array
    max: jax.Array
    counts: Sum | None  # [..., bins]
    bins: Bins | None = field(metadata={"static": True})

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

    @property
    def failures(self) -> np.ndarray:
        """The number of samples that failed, which `count` leaves out."""
        return self.failed.exact().astype(np.int64)

    @property
    def resolved(self) -> jax.Array:
        """Whether `stderr` can be trusted. It cannot where a few samples decide the mean.

        Nor can it where all samples are 0, or so small that their squares are lost. A yes-or-no
        quantity is always resolved, since its `interval` allows for few events.
        """
        return _moments(self)[3]

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """A confidence interval for the mean, on the host. It is infinite if that is unresolved.

        For a yes-or-no quantity it is Clopper and Pearson's, which holds with few or no events.
        """
        tail = (1 - real_number("level", level, below=1)) / 2
        resolved = np.asarray(self.resolved)
        if self.bins == YES_OR_NO and self.counts:
            from scipy.special import betaincinv  # slow to import

            no, yes = np.moveaxis(self.counts.exact(), -1, 0)
            low = np.where(yes > 0, betaincinv(np.maximum(yes, 1), no + 1, tail), 0)
            high = np.where(no > 0, betaincinv(yes + 1, np.maximum(no, 1), 1 - tail), 1)
        else:
            reach = NormalDist().inv_cdf(1 - tail) * np.where(resolved, self.stderr, 0)
            low, high = np.asarray(self.mean) - reach, np.asarray(self.mean) + reach
        return np.where(resolved, low, -np.inf), np.where(resolved, high, np.inf)

    def quantile(self, p: ArrayLike | Sequence[float]) -> jax.Array:
        """The value below which a share `p` lies. The axes of `p` come last.

        It is within `QUANTILE_ERROR` (0.78%) of the samples' own quantile, for sizes from 2⁻⁸⁰ to
        2⁴⁸, and within an eighth beyond them.
        """
        shares = p if isinstance(p, jax.core.Tracer) else np.asarray(p, float)
        if isinstance(shares, np.ndarray) and not np.all((shares >= 0) & (shares <= 1)):
            raise InputError(f"p must be a share from 0 to 1, not {p}")
        return _quantile(self, *self._edges(), shares)

    def histogram(self, most: int = 100, *, log: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """(counts, edges), as from `numpy.histogram`, in at most `most` nearly equal bins.

        With `log`, they are equal on a logarithmic axis, and hold the positive values only.
        """
        left, right = self._edges()
        counts = np.asarray(self.counts and self.counts.exact(), np.int64)
        if counts.ndim > 1:
            raise InputError("this summary holds an array of quantities: pick one with [index]")
        used = np.flatnonzero(counts * np.isfinite(left) * (left > 0 if log else 1))
        if not len(used):
            return used, np.zeros(1)
        low, high = max(float(self.min), left[used[0]]), min(float(self.max), right[used[-1]])
        if self.bins == YES_OR_NO:
            return counts, np.array([-0.5, 0.5, 1.5])
        # Fine bins are joined into equal ones, so that values near 0 do not take them all.
        spaced: Any = np.geomspace if log else np.linspace
        cuts = spaced(low, high, whole_number("most", most) + 1)[1:-1]
        starts = np.unique([used[0], *np.searchsorted(left, cuts).clip(used[0], used[-1])])
        inner = left[starts[1:]]
        # NumPy's bins hold their left edge. A negative bin here starts just after it.
        inner = np.where(inner < 0, np.nextafter(inner, np.float32(0)), inner)
        edges = np.array([low, *inner, high], np.float64)
        return np.add.reduceat(counts[: used[-1] + 1], starts), edges

    def _edges(self) -> np.ndarray:
        if self.bins is None:
            raise InputError("this summary has no histogram, to save memory: give histograms=True")
        return self.bins.edges

    def __getitem__(self, index: Any) -> "Summary":
        """Index an array of quantities."""
        index = index if isinstance(index, tuple) else (index,)
        return jax.tree.map(lambda a: a[(*index, *[slice(None)] * (a.ndim - self.min.ndim))], self)

    def reshaped(self, shape: Sequence[int]) -> "Summary":
        """The same quantities, as an array of another shape."""
        return jax.tree.map(lambda a: a.reshape((*shape, *a.shape[self.min.ndim :])), self)

    def __repr__(self) -> str:
        def show(name: str) -> str:
            value = getattr(self, name)
            if isinstance(value, jax.core.Tracer):
                return f"{name}={value}"
            return f"{name}={np.array2string(np.asarray(value), precision=6, threshold=8)}"

        names = ["mean", "stderr", "min", "max"]
        if not isinstance(self.resolved, jax.core.Tracer):
            names += ["failures"] * bool(self.failures.any())
            names += ["resolved"] * (not self.resolved.all())
        return f"Summary({', '.join(map(show, names))})"


def summarise(values: ArrayLike | Binned) -> Summary:
    """Summarise `[samples, ...]` along its first axis."""
    given = Binned.of(values)
    samples_last = Binned(jnp.moveaxis(given.values, 0, -1), given.bins)
    return summarise_rows(samples_last).reshaped(given.values.shape[1:])


def summarise_rows(given: Binned) -> Summary:
    *sums, low, high = tuning.choose(given.rows, cpu=_sums_by_case, plain=_masked_sums)
    n, failed, total, squares = map(Sum.of, sums)
    return Summary(n, total, squares, failed, low, high, given.counts(), given.bins)


def _sums_by_case(rows: jax.Array) -> tuple[jax.Array, ...]:
    """Most blocks of samples are all finite, and need none of the masks."""
    return lax.cond(jnp.isfinite(rows.sum()), _unmasked_sums, _masked_sums, rows)


def _unmasked_sums(rows: jax.Array) -> tuple[jax.Array, ...]:
    total = rows.sum(-1)
    n = jnp.full_like(total, rows.shape[-1])
    squares = jnp.square(rows - (total / jnp.maximum(n, 1))[:, None]).sum(-1)
    low, high = rows.min(-1, initial=jnp.inf), rows.max(-1, initial=-jnp.inf)
    return n, jnp.zeros_like(n), total, squares, low, high


def _masked_sums(rows: jax.Array) -> tuple[jax.Array, ...]:
    counted, finite = rows < jnp.inf, jnp.isfinite(rows)
    n, total = counted.sum(-1, dtype=rows.dtype), jnp.where(finite, rows, 0).sum(-1)
    squares = jnp.square(jnp.where(finite, rows - (total / jnp.maximum(n, 1))[:, None], 0)).sum(-1)
    low = jnp.where(counted, rows, jnp.inf).min(-1, initial=jnp.inf)
    high = jnp.where(counted, rows, -jnp.inf).max(-1, initial=-jnp.inf)
    return n, (rows == jnp.inf).sum(-1, dtype=rows.dtype), total, squares, low, high


@jax.jit
def merge(a: Any, b: Any) -> Any:
    """The summary of both groups of samples, for one `Summary` or a pytree of them."""
    return jax.tree.map(_merge, a, b, is_leaf=lambda node: isinstance(node, Summary))


def _merge(a: Summary, b: Summary) -> Summary:
    # Chan, Golub and LeVeque's update, which never subtracts two large sums.
    n = a.n.plus(b.n)
    gap = a.total.high / jnp.maximum(a.n.high, 1) - b.total.high / jnp.maximum(b.n.high, 1)
    between = gap**2 * (a.n.high / jnp.maximum(n.high, 1) * b.n.high)
    squares = a.squares.plus(b.squares).plus(Sum.of(between))
    low, high = jnp.minimum(a.min, b.min), jnp.maximum(a.max, b.max)
    counts = a.counts and b.counts and a.counts.plus(b.counts)
    total, failed = a.total.plus(b.total), a.failed.plus(b.failed)
    return Summary(n, total, squares, failed, low, high, counts, b.bins if counts else None)


def _in_numpy_or_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give `function` its array module. A summary on the host then waits for no compilation."""
    compiled = jax.jit(partial(function, jnp))

    def call(*arguments: Any) -> Any:
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(arguments)):
            return compiled(*arguments)
        with np.errstate(all="ignore"):
            return function(np, *arguments)

    return call


@_in_numpy_or_jax
def _moments(xp: Any, summary: Summary) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    """The mean, the standard deviation, the standard error, and whether they are resolved."""
    n, squares = summary.n.high, summary.squares.high
    mean = summary.total.high / n
    # Rounding may carry the mean of equal values past them.
    overshoot = mean - xp.clip(mean, summary.min, summary.max)
    mean -= overshoot if xp is np else lax.stop_gradient(overshoot)
    is_bounded = summary.min > -xp.inf
    sd = xp.where((n > 1) & is_bounded, xp.sqrt(squares / xp.maximum(n - 1, 1)), xp.inf)
    mean = xp.where(is_bounded, mean, -xp.inf)
    mean, sd = (xp.where(summary.failed.high > 0, xp.nan, each) for each in (mean, sd))

    farthest = xp.maximum(summary.max - mean, mean - summary.min)
    is_dominated = farthest**2 > _DOMINANT_SHARE * squares
    is_dominated &= farthest > _NOTICEABLE_SHARE * n * xp.abs(mean)
    is_tiny = xp.maximum(summary.max, -summary.min) < xp.finfo(mean.dtype).tiny ** 0.4
    resolved = xp.isfinite(sd) & ((summary.bins == YES_OR_NO) | ~(is_dominated | is_tiny))
    return mean, sd, sd / xp.sqrt(n), resolved


@_in_numpy_or_jax
def _quantile(
    xp: Any, summary: Summary, lefts: jax.Array, rights: jax.Array, p: jax.Array
) -> jax.Array:
    def of_one(quantity: Summary) -> jax.Array:
        assert quantity.counts is not None
        shares, counts, last = p.ravel(), quantity.counts.high, len(lefts) - 1
        # Counted from the nearer end, so that a far tail is not lost in a total of 10⁹.
        upper = shares > 0.5
        rising, falling = xp.cumsum(counts), xp.cumsum(counts[::-1])
        rank = xp.where(upper, 1 - shares, shares) * rising[-1]
        from_top = last - xp.searchsorted(falling, rank, side="right")
        at = xp.where(upper, from_top, xp.searchsorted(rising, xp.maximum(rank, 1e-9)))
        at = xp.clip(at, 0, last)  # without samples, the search runs past the end
        under = xp.where(upper, falling[last - at] - rank, rank - rising[at] + counts[at])
        left, right = xp.maximum(lefts[at], quantity.min), xp.minimum(rights[at], quantity.max)
        between = left + (right - left) * xp.clip(under / counts[at], 0, 1)
        value = xp.where(left < right, between, left)
        value = xp.where(shares == 0, quantity.min, xp.where(shares == 1, quantity.max, value))
        return xp.where((rising[-1] == 0) | (quantity.failed.high > 0), xp.nan, value)

    shape = summary.min.shape
    flat = summary.reshaped([math.prod(shape)])
    rows = [of_one(flat[at]) for at in range(len(flat.min))] if xp is np else lax.map(of_one, flat)
    return xp.asarray(rows, summary.min.dtype).reshape(shape + p.shape)
