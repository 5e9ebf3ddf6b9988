"""A first block for images: the same random filters in every local window, then pooling.

It is still y = sign_split(Wq), for a W whose rows are shifted copies of the filters. Pooling is
linear and follows the split, so it only ties together the readout's weights within a cell.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
from jax import lax

from r3jax import devices, r3net

_STATIC = {"static": True}
_CACHED_VALUES = 2**19
_BRIGHTNESS = 0.3  # the weight of a window's mean, which would otherwise decide most signs


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Windows:
    filters: Any  # [window, window, channels, count]
    image: tuple[int, int] = field(metadata=_STATIC)  # height and width
    grid: tuple[int, int] = field(metadata=_STATIC)  # the cells, down and across

    @property
    def shape(self) -> tuple[int, int]:
        """(n, m), as for a matrix, with n counted after pooling."""
        *_, channels, count = self.filters.shape
        return math.prod(self.grid) * count, math.prod(self.image) * channels

    @property
    def cell(self) -> tuple[int, ...]:
        """The windows in a cell, down and across. The image is padded with zeros to fill them."""
        window = len(self.filters)
        return tuple(
            -(-(side - window + 1) // cells)
            for side, cells in zip(self.image, self.grid, strict=True)
        )


def draw_windows(
    draw: Callable[[int, int], Any], image_shape: Sequence[int], units: int, window: int, grid: int
) -> Windows:
    """At least `units` pooled units, with filters smoothed from `draw(n, m)`.

    A small image shrinks the window and the grid.
    """
    height, width, channels = image_shape
    window = min(window, (min(height, width) + 1) // 2)
    cells = (min(grid, height - window + 1), min(grid, width - window + 1))
    count = -(-units // math.prod(cells))
    # Images hold little at high frequencies, so a filter is a random mix of the low ones.
    frequency = np.hypot(*np.indices((window, window))).ravel()
    strength = 1 / (1 + (2 * frequency / window) ** 4)
    strength[0] *= _BRIGHTNESS
    waves = scipy.fft.dct(np.eye(window), axis=0, norm="ortho")
    basis = strength[:, None] * np.kron(waves, waves)
    mixes = np.asarray(r3net.as_matrix(draw(count, window * window * channels)))
    filters = np.einsum("kfc,fp->pck", mixes.reshape(count, -1, channels), basis) / window
    filters = filters.reshape(window, window, channels, count).astype(np.float32)
    return Windows(filters, (height, width), cells)


def pooled(w: Windows, offsets: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """z and |z|, each summed over a cell and divided by the root of its size: `[rows, n]`."""
    places = _places(w)
    filters = w.filters.reshape(places.shape[-1], -1)

    def of_image(pixels: jax.Array) -> tuple[jax.Array, jax.Array]:
        patches = jnp.append(pixels, 0).at[places].get(mode="promise_in_bounds")
        root = math.sqrt(places.shape[1])

        def respond(each: jax.Array) -> jax.Array:
            return jnp.matmul(each, filters, precision="highest") + offsets[None, None]

        z, magnitude = root * respond(patches.mean(1, keepdims=True)), jnp.abs(respond(patches))
        return z.ravel(), magnitude.sum(1).ravel() / root

    values = places.size // places.shape[-1] * (places.shape[-1] + filters.shape[1])
    group = max((_CACHED_VALUES if devices.on_cpu() else 2**28) // values, 1)
    return lax.map(of_image, x, batch_size=1 << (group.bit_length() - 1))


def norm_bound(w: Windows) -> jax.Array:
    """A bound on the largest singular value of the convolution.

    It is part of a circular convolution on a larger image, whose singular values are those of the
    filters' Fourier transform at each frequency. Pooling has orthonormal rows.
    """
    size = [cells * each + len(w.filters) - 1 for cells, each in zip(w.grid, w.cell, strict=True)]
    return jnp.linalg.svdvals(jnp.fft.rfft2(w.filters, size, (0, 1))).max()


def _places(w: Windows) -> np.ndarray:
    """[cells, windows in a cell, values in a window]: flat positions, with m for the padding."""
    window, _, channels, _ = w.filters.shape
    (down, across), (tall, wide) = w.grid, w.cell
    extra = np.array([down * tall, across * wide]) + window - 1 - w.image
    pixels = np.arange(w.shape[1], dtype=np.int32).reshape(*w.image, channels)
    padding = [*((each // 2, each - each // 2) for each in extra), (0, 0)]
    padded = np.pad(pixels, padding, constant_values=w.shape[1])
    views = np.lib.stride_tricks.sliding_window_view(padded, (window, window, channels))
    by_cell = views.reshape(down, tall, across, wide, -1).swapaxes(1, 2)
    return by_cell.reshape(down * across, tall * wide, -1)
