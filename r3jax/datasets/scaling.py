"""The map from a source's own units to features near [0, 1]."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Scaling(NamedTuple):
    """(x − offset) / scale, with one value for all features or one for each."""

    offset: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0

    def apply(self, x: ArrayLike) -> np.ndarray:
        """Scaled float32 features."""
        if self.is_exactly(0, 1):
            return np.asarray(x, np.float32)
        # In float64 first: a feature such as a timestamp has no digits left in float32.
        shifted = np.subtract(np.asarray(x), self.offset, dtype=np.float64)
        return np.divide(shifted, self.scale, out=shifted).astype(np.float32)

    def compact(self, x: np.ndarray) -> np.ndarray:
        """As `apply`, but 8-bit pixels stay as they are, for the device to divide by 255."""
        return x if x.dtype == np.uint8 and self.is_exactly(*PIXELS) else self.apply(x)

    def is_exactly(self, offset: ArrayLike, scale: ArrayLike) -> bool:
        return np.array_equal(self.offset, offset) and np.array_equal(self.scale, scale)


PIXELS = Scaling(0.0, 255.0)


def pixel_scaling(x: np.ndarray) -> Scaling | None:
    """The scaling of `x` to [0, 1], if it holds images of 8 to 16 bits in any type."""
    if x.dtype == np.uint8:
        return PIXELS
    # Flat rows of signed integers may be tokens or counts, which a model needs as they are.
    is_flat_square = x.ndim == 2 and x.shape[1] >= 64 and math.isqrt(x.shape[1]) ** 2 == x.shape[1]
    if not x.size or not (x.ndim in (3, 4) or (is_flat_square and x.dtype.kind != "i")):
        return None
    darkest, brightest = x.min(), x.max()
    if x.dtype == np.uint16:
        return Scaling(0.0, max(2.0 ** int(brightest).bit_length() - 1, 255.0))
    return PIXELS if 0 <= darkest < 32 and 127 < brightest <= 256 else None


def fit_scaling(x: np.ndarray) -> Scaling:
    """Map training features into [0, 1]: pixels by 255, images as a whole, tables by column."""
    if x.min() >= 0 and x.max() == 255 and (x.dtype == np.uint8 or np.all(x == np.round(x))):
        return PIXELS
    axis = 0 if x.ndim == 2 else None
    low, high = (np.asarray(end, np.float64) for end in (x.min(axis), x.max(axis)))
    return Scaling(low, np.where(high > low, high - low, 1.0))
