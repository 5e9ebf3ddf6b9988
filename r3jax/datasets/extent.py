"""Where a data set's features lie, and how far they spread, whatever their units."""

import math
from typing import NamedTuple

import numpy as np

from r3jax.datasets.scaling import Scaling

_MOST_VALUES = 2**22  # a sample of this many says enough


class Extent(NamedTuple):
    """Pixels share one centre and spread. Each column of a table has its own."""

    centre: np.ndarray
    spread: np.ndarray
    distance: float  # of an example from the mean example, in spreads, as a root mean square
    box: tuple[float, float] | None  # the darkest and the brightest pixel

    @classmethod
    def of(cls, x: np.ndarray, scaling: Scaling) -> "Extent":
        """The extent of `scaling.apply(x)`."""
        count = max(_MOST_VALUES // x[0].size, 1024)
        if len(x) > count:
            x = x[np.random.default_rng(0).permutation(len(x))[:count]]
        x = scaling.apply(x)
        mean, variance = x.mean(0, dtype=float), x.var(0, dtype=float)
        box = None
        if are_pixels(x):
            box = float(x.min()), float(x.max())
            # The mean alone would lie just beside a plain background, which noise then crosses.
            centre, spread = (mean.mean() + np.mean(box)) / 2, np.sqrt(variance.mean() + mean.var())
        else:
            centre, spread = mean, np.sqrt(variance)
        spread = np.where(spread > 0, spread, 1.0)
        return cls(np.asarray(centre), spread, math.sqrt(np.sum(variance / spread**2)), box)


def are_pixels(x: np.ndarray) -> bool:
    """Images, or flat rows of a square size in which most features span one range."""
    size = x[0].size
    if x.ndim == 2 and (size < 64 or math.isqrt(size) ** 2 != size):
        return False
    low, high = x.min(0).astype(float), x.max(0).astype(float)
    return bool(np.median(high - low) >= (high.max() - low.min()) / 2)
